"""Bot platforms. Each `to_events` is a pure mapping from one payload to contract events.

The API's connectors and the file readers share them.
A payload of a kind that holds no turn gives no events; a malformed one raises InputError.
Mapping a payload again gives the same turn ids, so any gateway may take a retry.
"""
