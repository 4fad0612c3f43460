"""Ingress for producers that write to Kafka: validate, redact, and key by dialog."""

import asyncio
import time
from collections.abc import Iterator

from turnwatch_core.connectors import rasa
from turnwatch_core.errors import InputError
from turnwatch_core.events import Event, Turn, decode_json, parse_event
from turnwatch_core.ingress import redact_and_stamp_events, select_old_turns
from turnwatch_core.records import DeadLetter
from turnwatch_core.settings import Settings
from turnwatch_streams import metrics
from turnwatch_streams.machine import Output
from turnwatch_streams.runtime.cluster import wire
from turnwatch_streams.runtime.cluster.client import Publisher
from turnwatch_streams.runtime.cluster.dead_letters import (
    build_dead_letter,
    get_record_id,
    publish_or_dead_letter,
)
from turnwatch_streams.runtime.cluster.follower import DialogLogFollower
from turnwatch_streams.runtime.cluster.stored_turns import StoredTurnLookup
from turnwatch_streams.runtime.cluster.topics import Topics
from turnwatch_streams.runtime.cluster.wire import IncomingRecord, OutgoingRecord

_MAX_VALUE_BYTES = 16 * 2**20  # decompressed; the same as a request


def parse_source_item(settings: Settings, topic: str, item: object) -> list[Event]:
    """What one JSON value on an input topic stands for."""
    if topic == settings.connectors.rasa.topic:
        return rasa.to_events(item, settings.connectors.rasa)
    return [parse_event(item)]


class Forwarder:
    """Stamps come from the record, so forwarding it again gives the same events."""

    def __init__(
        self,
        settings: Settings,
        hash_key: bytes,
        publisher: Publisher,
        lookup: StoredTurnLookup | None,
    ) -> None:
        self._lookup = lookup
        self._topics = Topics(settings)
        self._settings = settings
        self._hash_key = hash_key
        self._publisher = publisher
        self._follower = DialogLogFollower(settings)
        self._has_input = asyncio.Event()

    async def follow_dialogs(self) -> None:
        """Only from the first input on: most workers never forward anything."""
        await self._has_input.wait()
        await self._follower.run()

    async def forward(self, records: list[IncomingRecord]) -> None:
        is_current = True
        if records:
            self._has_input.set()
            is_current = await self._follower.catch_up()
        accepted, outgoing = await asyncio.to_thread(self._convert_records, records, is_current)
        await publish_or_dead_letter(self._publisher, self._topics, outgoing)
        metrics.ACCEPTED.inc(accepted)

    def _convert_records(
        self, records: list[IncomingRecord], is_context_current: bool
    ) -> tuple[int, list[OutgoingRecord]]:
        accepted: list[Event] = []
        old_turns: list[Turn] = []
        rejected = Output()
        for record in records:
            events: list[Event] = []
            for item in self._parse_record(record):
                if isinstance(item, DeadLetter):
                    rejected.records.append(item)
                else:
                    events.append(item)
            arrival = self._get_arrival(record)
            old_turns += select_old_turns(events, arrival - self._settings.remember_seconds)
            revisions = redact_and_stamp_events(
                events,
                arrival,
                get_record_id(record),
                self._hash_key,
                masker=self._follower.masker,
                is_context_current=is_context_current,
            )
            accepted += events + revisions
        if self._lookup and old_turns:
            self._lookup.stamp_turns(old_turns)
        outgoing = wire.encode_dialog_inputs(self._topics, accepted)
        return len(accepted), outgoing + wire.encode_output(self._topics, 0, rejected)

    def _get_arrival(self, record: IncomingRecord) -> float:
        """Our topic has the broker's time. Rasa's may have that of a producer with a bad clock."""
        now = time.time()
        return record.at if record.topic == self._topics.turns or 0 < record.at < now else now

    def _parse_record(self, record: IncomingRecord) -> Iterator[Event | DeadLetter]:
        """A producer gets no response, so one bad item does not reject its whole array."""
        try:
            if len(record.value) > _MAX_VALUE_BYTES:
                raise InputError(f"the record is larger than {_MAX_VALUE_BYTES // 2**20} MiB")
            document = decode_json(record.value)
        except InputError as error:
            yield build_dead_letter(record, error)
            return
        items = enumerate(document) if isinstance(document, list) else [(None, document)]
        for index, item in items:
            try:
                yield from parse_source_item(self._settings, record.topic, item)
            except InputError as error:
                yield build_dead_letter(record, error, item, index)
