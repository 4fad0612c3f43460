"""A Kafka topic as a log, and a Faust table as its checkpoint store.

Faust can drop or repeat records around a rebalance. The log therefore keeps its own positions:
it ignores a repeated offset, and seeks back after a gap.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol

from turnwatch_core.formats import Format
from turnwatch_core.messages import Entry, InputT
from turnwatch_core.records import DeadLetter
from turnwatch_streams.machine import Output
from turnwatch_streams.runtime.backend import Changes, Checkpoint
from turnwatch_streams.runtime.cluster import wire
from turnwatch_streams.runtime.cluster.checkpoints import PartitionCheckpoints, Table
from turnwatch_streams.runtime.cluster.client import Publisher
from turnwatch_streams.runtime.cluster.dead_letters import (
    decode_or_dead_letter,
    publish_or_dead_letter,
)
from turnwatch_streams.runtime.cluster.health import (
    STATUS_INTERVAL_SECONDS,
    ConsumerHealth,
    ConsumerStatus,
)
from turnwatch_streams.runtime.cluster.topics import Topics
from turnwatch_streams.runtime.cluster.wire import IncomingRecord, OutgoingRecord
from turnwatch_streams.runtime.scheduling import run_periodically

log = logging.getLogger(__name__)

_MAX_BATCH_BYTES = 512 * 2**10
# Faust delivers a fetch record by record. Without this, the first would be a batch of its own.
_LINGER_SECONDS = 0.002


class TopicReader(Protocol):
    """The consumer's side of one topic, by partition. Its coroutines raise UnavailableError."""

    @property
    def topic(self) -> str: ...

    @property
    def table(self) -> Table:
        """The topic's changelog, as recovered for the assigned partitions."""

    def subscribe(self, receive_record: Callable[[IncomingRecord], Awaitable[None]]) -> None: ...

    def seek(self, partition: int, offset: int) -> None: ...

    async def fetch_start_offsets(self, partitions: Collection[int]) -> dict[int, int]: ...

    async def fetch_end_offsets(self, partitions: Collection[int]) -> dict[int, int]: ...

    async def commit_offsets(self, offsets: Mapping[int, tuple[int, ConsumerStatus]]) -> None: ...


@dataclass
class _Position:
    committed_offset: int = 0
    applied_offset: int = 0
    expected_offset: int = 0
    has_gap: bool = False  # a record beyond `expected_offset` has arrived
    processed_until: float | None = None


class KafkaLog(Generic[InputT]):
    """A `Log`. It commits once a second, with a `ConsumerStatus` for each partition."""

    def __init__(
        self,
        topics: Topics,
        log_format: Format[list[InputT]],
        reader: TopicReader,
        publisher: Publisher,
        fetch_watermark: Callable[[], Awaitable[float]],
        count_open_dialogs: Callable[[int], int],
        get_max_open_dialogs: Callable[[], int] = lambda: 0,
    ) -> None:
        self.health = ConsumerHealth(reader.topic)
        self._topics = topics
        self._format = log_format
        self._reader = reader
        self._publisher = publisher
        self._fetch_watermark = fetch_watermark
        self._count_open_dialogs = count_open_dialogs
        self._get_max_open_dialogs = get_max_open_dialogs
        self._positions: dict[int, _Position] = {}
        self._is_reading = False
        self._unread: dict[int, list[IncomingRecord]] = {}
        self._unread_bytes = 0
        self._has_entries, self._has_space = asyncio.Event(), asyncio.Event()
        self._batch: dict[int, list[IncomingRecord]] = {}  # read, and being applied
        self._dead_letters: list[DeadLetter] = []  # from that batch
        self._publish_task: asyncio.Task[None] | None = None
        reader.subscribe(self._receive_record)

    async def run(self) -> None:
        await run_periodically(STATUS_INTERVAL_SECONDS, self.send_commits)

    async def append_inputs(self, partition: int, inputs: Sequence[InputT]) -> None:
        records = wire.pack_items(self._reader.topic, partition, self._format, inputs)
        await self._publisher.publish(records)

    async def get_watermark(self) -> float:
        return await self._fetch_watermark()

    async def start_reading(self, offsets: Mapping[int, int]) -> dict[int, range]:
        self._positions = {index: self._positions.get(index, _Position()) for index in offsets}
        for index, position in self._positions.items():
            position.applied_offset = position.expected_offset = offsets[index]
        end_offsets = await self._reader.fetch_end_offsets(offsets)
        await self._seek_to_expected(self._positions)
        self._is_reading = True
        return {
            index: range(position.expected_offset, end_offsets[index])
            for index, position in self._positions.items()
        }

    def stop_reading(self) -> None:
        self._is_reading = False
        self._take_unread()

    async def wait_for_entries(self) -> None:
        if not self._has_entries.is_set():
            await self._has_entries.wait()
            await asyncio.sleep(_LINGER_SECONDS)

    def read_batch(self) -> dict[int, list[Entry[InputT]]]:
        self._batch, self._dead_letters = self._take_unread(), []
        return {index: list(map(self._decode, records)) for index, records in self._batch.items()}

    async def enqueue_outputs(self, outputs: Mapping[int, Output]) -> None:
        """One batch is published while the next is applied."""
        outgoing = wire.encode_output(self._topics, 0, Output(list(self._dead_letters)))
        for index, output in outputs.items():
            outgoing += wire.encode_output(self._topics, index, output)
        await self.flush_outputs()
        self._publish_task = asyncio.create_task(
            publish_or_dead_letter(self._publisher, self._topics, outgoing)
        )
        for index, records in self._batch.items():
            self._positions[index].applied_offset = records[-1].offset + 1
            self._positions[index].processed_until = records[-1].at

    async def flush_outputs(self) -> None:
        if self._publish_task:
            await asyncio.shield(self._publish_task)

    async def commit_offset(self, partition: int, offset: int) -> None:
        self._positions.setdefault(partition, _Position()).committed_offset = offset

    async def send_commits(self) -> None:
        if not self._is_reading:
            return
        positions, now = dict(self._positions), time.time()
        await self._seek_to_expected(
            {index: position for index, position in positions.items() if position.has_gap}
        )
        end_offsets = await self._reader.fetch_end_offsets(positions)
        commits = {}
        for index, position in positions.items():
            if position.applied_offset >= end_offsets[index]:
                position.processed_until = now
            status = ConsumerStatus(now, position.processed_until, self._count_open_dialogs(index))
            status.max_open_dialogs = self._get_max_open_dialogs()
            commits[index] = position.committed_offset, status
        await self._reader.commit_offsets(commits)
        self.health.record_commit(
            {(self._reader.topic, index): status for index, (_, status) in commits.items()}
        )

    async def _receive_record(self, record: IncomingRecord) -> None:
        """Waits while a full batch is buffered, which holds the consumer back."""
        while self._unread_bytes >= _MAX_BATCH_BYTES:
            self._has_space.clear()
            await self._has_space.wait()
        position = self._positions.get(record.partition)
        if not self._is_reading or position is None or record.offset < position.expected_offset:
            return
        position.has_gap = record.offset > position.expected_offset
        if not position.has_gap:
            position.expected_offset += 1
            position.processed_until = position.processed_until or record.at
            self._unread.setdefault(record.partition, []).append(record)
            self._unread_bytes += len(record.value)
            self._has_entries.set()

    def _take_unread(self) -> dict[int, list[IncomingRecord]]:
        unread, self._unread, self._unread_bytes = self._unread, {}, 0
        self._has_entries.clear()
        self._has_space.set()
        return unread

    def _decode(self, record: IncomingRecord) -> Entry[InputT]:
        inputs = decode_or_dead_letter(record, self._format, self._dead_letters)
        return Entry(record.offset, record.at, inputs)

    async def _seek_to_expected(self, positions: Mapping[int, _Position]) -> None:
        start_offsets = await self._reader.fetch_start_offsets(positions)
        for index, position in positions.items():
            if (expired_count := start_offsets[index] - position.expected_offset) > 0:
                topic = self._reader.topic
                log.error("%d records of %s expired before they were read", expired_count, topic)
                position.applied_offset = position.expected_offset = start_offsets[index]
            position.has_gap = False
            self._reader.seek(index, position.expected_offset)


class KafkaCheckpointStore:
    """A `CheckpointStore`."""

    def __init__(self, reader: TopicReader, publisher: Publisher) -> None:
        self._reader = reader
        self._publisher = publisher
        self._partitions: dict[int, PartitionCheckpoints] = {}

    async def load_checkpoint(self, partition: int) -> Checkpoint:
        checkpoints = await asyncio.to_thread(PartitionCheckpoints, self._reader.table, partition)
        self._partitions[partition] = checkpoints
        return Checkpoint(checkpoints.head.offset, await asyncio.to_thread(checkpoints.read_state))

    async def save_checkpoint(self, partition: int, offset: int, changes: Changes) -> None:
        """Retries each write itself: preparing a snapshot again would leave pieces behind."""
        checkpoints = self._partitions[partition]
        pending = await asyncio.to_thread(checkpoints.prepare_checkpoint, offset, changes)
        topic = Topics.get_changelog(self._reader.topic)
        for key, piece in pending.pieces.items():
            await self._publisher.publish_with_retry([OutgoingRecord(topic, partition, piece, key)])
        tombstones = [OutgoingRecord(topic, partition, None, key) for key in pending.obsolete]
        await self._publisher.publish_with_retry(tombstones)
        checkpoints.mark_stored(pending)

    def is_snapshot_due(self, partition: int) -> bool:
        return self._partitions[partition].is_snapshot_due

    async def is_current(self, partition: int) -> bool:
        return await asyncio.to_thread(self._partitions[partition].is_current)

    async def release_partition(self, partition: int) -> None:
        await asyncio.to_thread(self._partitions.pop(partition).release_memory)
