"""Inputs and outputs as Kafka records.

Kafka's clients cost per record, so the internal topics pack many items into each.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from turnwatch_core.events import Event
from turnwatch_core.formats import Format
from turnwatch_core.messages import CoordinatorInput, DialogInput
from turnwatch_core.records import Alert, DeadLetter, Handoff, Record
from turnwatch_streams.machine import COORDINATOR_LOG, STEP_LOG, Output
from turnwatch_streams.runtime.cluster.topics import Topics

RECORDS: Format[list[Record]] = Format("the scores topic", list[Record], version=1)

_MAX_PACKED_BYTES = 512 * 2**10
_T = TypeVar("_T")


class OutgoingRecord(NamedTuple):
    topic: str
    partition: int | None  # None: by the key
    value: bytes | None
    key: bytes | None = None


class IncomingRecord(NamedTuple):
    topic: str
    partition: int
    offset: int
    at: float
    value: bytes
    key: bytes | None = None

    @classmethod
    def from_client_record(cls, record: Any) -> "IncomingRecord":
        """From a record of kafka-python or aiokafka."""
        at = record.timestamp / 1000
        return cls(
            record.topic, record.partition, record.offset, at, record.value or b"", record.key
        )

    @property
    def location(self) -> str:
        return f"{self.topic}/{self.partition}/{self.offset}"


def encode_input_events(topics: Topics, events: Iterable[Event]) -> list[OutgoingRecord]:
    """As any bot might write them."""
    return [_encode_public_record(topics.turns, event.dialog_id, event) for event in events]


def encode_dialog_inputs(topics: Topics, inputs: Iterable[DialogInput]) -> list[OutgoingRecord]:
    by_partition = defaultdict(list)
    for item in inputs:
        by_partition[topics.get_partition(item.dialog_id)].append(item)
    return [
        record
        for partition, items in by_partition.items()
        for record in pack_items(topics.dialogs, partition, STEP_LOG, items)
    ]


def encode_coordinator_inputs(
    topics: Topics, inputs: Sequence[CoordinatorInput]
) -> list[OutgoingRecord]:
    return pack_items(topics.coordinator, 0, COORDINATOR_LOG, inputs)


def encode_output(topics: Topics, partition: int, output: Output) -> list[OutgoingRecord]:
    """The records for the output of one log partition."""
    outgoing = pack_items(topics.scores, partition % topics.partitions, RECORDS, output.records)
    for record in output.records:
        match record:
            case Handoff():
                outgoing.append(_encode_public_record(topics.handoffs, record.dialog_id, record))
            case Alert():
                outgoing.append(_encode_public_record(topics.alerts, record.alert_id, record))
            case DeadLetter():
                outgoing.append(
                    _encode_public_record(topics.dead_letters, record.letter_id, record)
                )
    outgoing += encode_coordinator_inputs(topics, output.signals)
    for target in range(topics.partitions if output.broadcasts else 0):
        outgoing += pack_items(topics.dialogs, target, STEP_LOG, output.broadcasts)
    return outgoing


def pack_items(
    topic: str, partition: int, log_format: Format[list[_T]], items: Sequence[_T]
) -> list[OutgoingRecord]:
    """The items, in order, in records of a moderate size."""
    if not items:
        return []
    value = log_format.encode(list(items))
    if len(value) <= _MAX_PACKED_BYTES or len(items) == 1:
        return [OutgoingRecord(topic, partition, value)]
    chunk_size = max(1, len(items) // (len(value) // _MAX_PACKED_BYTES + 1))
    chunks = (items[start : start + chunk_size] for start in range(0, len(items), chunk_size))
    return [
        record for chunk in chunks for record in pack_items(topic, partition, log_format, chunk)
    ]


def _encode_public_record(topic: str, key: str, item: Struct) -> OutgoingRecord:
    return OutgoingRecord(topic, None, msgspec.json.encode(item), key.encode())
