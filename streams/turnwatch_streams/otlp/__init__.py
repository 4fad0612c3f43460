"""OpenTelemetry spans and log records to turns. No I/O and no clock.

`wire` decodes a request. `conventions` reads each span as an `Operation`. `assembler` buffers a
trace until its root arrives, and `exchanges` groups its model calls into turns.
"""
