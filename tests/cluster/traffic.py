"""Seeded traffic for the fault suite, and the comparison of its results with the offline step."""

import itertools
import json
import random
import threading
import time
from dataclasses import dataclass
from importlib.resources import files

import httpx

from turnwatch_core.errors import UnavailableError
from turnwatch_core.events import Turn, parse_event
from turnwatch_core.ingress import redact_and_stamp_events
from turnwatch_core.messages import Entry, HandoffRequest
from turnwatch_core.records import ScoredTurn
from turnwatch_core.redaction import could_be_same_text
from turnwatch_storage.database import Database
from turnwatch_streams.runtime.cluster.client import publish_blocking
from turnwatch_streams.runtime.cluster.wire import RECORDS, OutgoingRecord
from turnwatch_streams.step import DialogStep

TOLERANCE = 1e-5
_OPEN_DIALOG_COUNT = 300
_DEMO = [
    json.loads(line)["turns"]
    for line in (files("turnwatch") / "demo" / "dialogs.jsonl").read_text().splitlines()
]


class Sender(threading.Thread):
    """Sends like a careful bot: in order, and again until it is told that a batch is accepted."""

    def __init__(self, name, deliver, seed, turns_per_second):
        super().__init__(name=name, daemon=True)
        self.dialogs = []  # each one's events
        self.turns = 0
        self.sent = []
        self.finishing = threading.Event()
        self._deliver = deliver
        self._random = random.Random(f"{name} {seed}")
        self._batch_size = max(1, turns_per_second // 4)

    def run(self):
        open_dialogs = []
        while open_dialogs or not self.finishing.is_set():
            started_at, batch = time.monotonic(), []
            for _ in range(self._batch_size * (10 if self.finishing.is_set() else 1)):
                if len(open_dialogs) < _OPEN_DIALOG_COUNT and not self.finishing.is_set():
                    open_dialogs.append(self._generate_dialog())
                if open_dialogs:
                    index = self._random.randrange(len(open_dialogs))
                    batch.append(open_dialogs[index].pop(0))
                    if not open_dialogs[index]:
                        del open_dialogs[index]
            self.send(batch)
            self.sent.append(batch)
            time.sleep(max(0, started_at + 0.25 - time.monotonic()))

    def send(self, batch):
        while True:
            try:
                return self._deliver(batch)
            except (httpx.HTTPError, UnavailableError):
                time.sleep(0.3)

    def _generate_dialog(self):
        """Demo dialogs spliced together; some are longer than the model's context."""
        generator, dialog_id = self._random, f"{self.name}-{len(self.dialogs)}"
        parts = generator.choices(_DEMO, k=generator.choice([1, 1, 1, 2, 2, 3, 12]))
        turns = [turn for part in parts for turn in part if generator.random() < 0.9] or parts[0]
        events, started_at = [], time.time()
        for index, turn in enumerate(turns):
            stamps = {
                "dialog_id": dialog_id,
                "turn_id": f"t{index}",
                "timestamp": started_at + index,
            }
            event = {name: value for name, value in turn.items() if name != "labels"} | stamps
            if turn.get("text") and generator.random() < 0.05:
                event["text"] += f" risk {generator.random():.2f}"  # for the scripted scorer
            events.append(event)
        self.turns += len(events)
        self.dialogs.append([*events, {"type": "end", "dialog_id": dialog_id}])
        return list(self.dialogs[-1])


def build_senders(cluster, seed, turns_per_second):
    """Half of the dialogs come through the gateway, and half straight to Kafka, with no key."""
    http = httpx.Client(base_url=cluster.url, headers=cluster.http.headers, timeout=60)
    settings, topic = cluster.build_kafka_settings(), f"{cluster.prefix}.turns"

    def post(batch):
        http.post("/v1/events", json=batch).raise_for_status()

    def produce(batch):
        publish_blocking(
            settings, [[OutgoingRecord(topic, 0, json.dumps(event).encode()) for event in batch]]
        )

    rate = turns_per_second // 2
    return [Sender("http", post, seed, rate), Sender("kafka", produce, seed, rate)]


@dataclass
class Comparison:
    turns: int
    lost_turns: int
    extra_turns: int
    remasked_turns: int  # with other placeholders than offline: a restart forgets the values
    differing_scores: int  # in ClickHouse, or in any copy that was ever published
    largest_difference: float
    repeated_scores: int
    handoff_requests: int
    differing_requests: int

    @property
    def is_exact(self):
        wrong = self.lost_turns + self.extra_turns + self.differing_scores
        return wrong + self.differing_requests == 0


def compare_results(cluster, dialogs, scorer, settings):
    dialog_ids = {events[0]["dialog_id"] for events in dialogs}
    database = Database(cluster.get_clickhouse_url())
    masked_dialogs = list(map(_mask_offline, dialogs))
    remasked_count = _adopt_stored_placeholders(masked_dialogs, database)
    expected, requests = _score_offline(masked_dialogs, scorer, settings)
    columns = "dialog_id, turn_id, turn, handoff, risk, handoff_probability, nps"
    rows = [
        row
        for row in database.execute(f"SELECT {columns} FROM turns FINAL")
        if row[0] in dialog_ids
    ]
    stored = [(row[:2], row[2:]) for row in rows]
    published = [
        _get_keyed_score(record)
        for value in cluster.read_values("scores")
        for record in RECORDS.decode(value)
        if isinstance(record, ScoredTurn) and record.event.dialog_id in dialog_ids
    ]
    differences = [
        (key, _get_max_difference(score, expected[key]))
        for key, score in stored + published
        if key in expected
    ]
    handoffs = database.execute("SELECT dialog_id, ordinal, turn, trigger FROM handoffs FINAL")
    stored_requests = [handoff for handoff in handoffs if handoff[0] in dialog_ids]
    found = expected.keys() & {key for key, _ in stored}
    return Comparison(
        turns=len(expected),
        lost_turns=len(expected) - len(found),
        extra_turns=len(stored) - len(found),
        remasked_turns=remasked_count,
        differing_scores=len({key for key, difference in differences if difference > TOLERANCE}),
        largest_difference=max(difference for _, difference in differences),
        repeated_scores=len(published) - len(found),
        handoff_requests=len(requests),
        differing_requests=len(set(stored_requests) ^ requests)
        + len(stored_requests)
        - len(set(stored_requests)),
    )


def _mask_offline(dialog):
    events = list(map(parse_event, dialog))
    redact_and_stamp_events(events, 0.0, "offline", b"key")
    return events


def _adopt_stored_placeholders(dialogs, database):
    """Returns the number of turns changed. Any other difference in a text still counts."""
    rows = database.execute("SELECT dialog_id, turn_id, text FROM turns FINAL")
    stored_texts = {(dialog_id, turn_id): text for dialog_id, turn_id, text in rows}
    changed_count = 0
    for turn in (event for event in itertools.chain(*dialogs) if isinstance(event, Turn)):
        stored = stored_texts.get((turn.dialog_id, turn.turn_id))
        if stored and turn.text and stored != turn.text and could_be_same_text(stored, turn.text):
            turn.text = stored
            changed_count += 1
    return changed_count


def _score_offline(dialogs, scorer, settings):
    scores, requests = {}, set()
    for start in range(0, len(dialogs), 200):
        events = list(itertools.chain(*dialogs[start : start + 200]))
        output = DialogStep(scorer, settings).apply([Entry(0, 0.0, events)])
        scores.update(
            _get_keyed_score(record) for record in output.records if isinstance(record, ScoredTurn)
        )
        handoffs = (
            signal.handoff for signal in output.signals if isinstance(signal, HandoffRequest)
        )
        first_requests = {handoff.handoff_id: handoff for handoff in reversed(list(handoffs))}
        requests.update(
            (handoff.dialog_id, handoff.ordinal, handoff.turn, handoff.trigger)
            for handoff in first_requests.values()
        )
    return scores, requests


def _get_keyed_score(record):
    figures = [record.format_score()[name] for name in ("risk", "handoff_probability", "nps")]
    key = record.event.dialog_id, record.event.turn_id
    return key, (record.position, record.handoff, *figures)


def _get_max_difference(one, other):
    pairs = [(a, b) for a, b in zip(one, other, strict=True) if a != b]
    return max((1.0 if None in (a, b) else abs(a - b) for a, b in pairs), default=0.0)
