"""Prometheus metrics, the same in both runtimes."""

import time

from prometheus_client import Counter, Gauge, Histogram

from turnwatch_core.records import Duplicate, Handoff, ScoredTurn
from turnwatch_streams.machine import Output

ACCEPTED = Counter("turnwatch_events_accepted", "Events made durable")
REJECTED = Counter("turnwatch_rejects", "Requests and records refused", ["reason"])
SCORED = Counter("turnwatch_turns_scored", "Scores emitted")
DUPLICATES = Counter("turnwatch_turns_duplicate", "Turns delivered again and ignored")
OPEN_DIALOGS = Gauge("turnwatch_open_dialogs", "Open dialogs held by this process")
LAG = Gauge("turnwatch_lag_seconds", "How long the oldest unprocessed input has waited")
BATCH_TURNS = Histogram(
    "turnwatch_batch_turns", "Turns scored together", buckets=[4**n for n in range(8)]
)
LATENCY = Histogram("turnwatch_score_latency_seconds", "Arrival to score, for a batch's first turn")
PICKUP = Histogram(
    "turnwatch_pickup_seconds",
    "From a handoff's request to an agent's first turn or assignment",
    buckets=[5, 15, 30, 60, 120, 300, 600, 1800, 3600],
)
ABANDONED = Counter("turnwatch_requests_abandoned", "Requests for a person that nobody answered")


def record_step_metrics(output: Output) -> None:
    scored = [record for record in output.records if isinstance(record, ScoredTurn)]
    DUPLICATES.inc(sum(isinstance(record, Duplicate) for record in output.records))
    if scored:
        SCORED.inc(len(scored))
        BATCH_TURNS.observe(len(scored))
        LATENCY.observe(time.time() - scored[0].event.arrival)


def record_coordinator_metrics(output: Output) -> None:
    handoffs = (record for record in output.records if isinstance(record, Handoff))
    ABANDONED.inc(sum(handoff.status == "abandoned" for handoff in handoffs))
    for seconds in output.pickup_seconds:
        PICKUP.observe(seconds)
