"""A plain consumer group, for work without state: handle a batch, and only then commit."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import IllegalStateError

from turnwatch_core.errors import UnavailableError
from turnwatch_core.settings import Settings
from turnwatch_streams.runtime.cluster.client import (
    build_client_options,
    check_consumer_tasks,
    translate_kafka_errors,
)
from turnwatch_streams.runtime.cluster.health import (
    STATUS_INTERVAL_SECONDS,
    ConsumerHealth,
    ConsumerStatus,
)
from turnwatch_streams.runtime.cluster.wire import IncomingRecord
from turnwatch_streams.runtime.scheduling import retry_until_available, run_periodically

SESSION_SECONDS = 6  # the least that brokers allow by default; it bounds a takeover
HEARTBEAT_SECONDS = 1
_TIMEOUT_SECONDS = 5
_MAX_BATCH_BYTES = 4 * 2**20
_RECORDS_PER_CALL = 16


class GroupConsumer:
    """`handle` is tried again for as long as it raises UnavailableError.

    It also gets an empty batch at the start and while the topics are idle, as a health check.
    """

    def __init__(
        self,
        settings: Settings,
        group: str,
        topics: Sequence[str],
        handle: Callable[[list[IncomingRecord]], Awaitable[None]],
    ) -> None:
        self._consumer = AIOKafkaConsumer(
            *topics,
            **build_client_options(settings),
            group_id=group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            session_timeout_ms=SESSION_SECONDS * 1000,
            heartbeat_interval_ms=HEARTBEAT_SECONDS * 1000,
            max_poll_interval_ms=2**31 - 1,  # an outage behind `handle` is no reason to leave
            max_partition_fetch_bytes=256 * 2**10,
            fetch_max_wait_ms=200,
            metadata_max_age_ms=30_000,
        )
        self._handle = handle
        self._offsets: dict[TopicPartition, int] = {}
        self._processed_until: dict[TopicPartition, float] = {}
        self._problem: str | None = None
        self.health = ConsumerHealth(", ".join(topics))

    async def run(self) -> None:
        try:
            with translate_kafka_errors():
                await self._consumer.start()
            async with asyncio.TaskGroup() as group:
                group.create_task(run_periodically(STATUS_INTERVAL_SECONDS, self._report_progress))
                async for records in self._read_batches():
                    await retry_until_available(partial(self._handle_batch, records))
        finally:
            with suppress(UnavailableError):
                await self._commit_offsets()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._consumer.stop(), _TIMEOUT_SECONDS)

    async def _read_batches(self) -> AsyncIterator[list[IncomingRecord]]:
        """Asking for the next batch marks the last one as done."""
        consumer, next_probe_at = self._consumer, 0.0
        while True:
            fetched = await self._fetch_batch()
            positions = {tp: records[-1].offset + 1 for tp, records in fetched.items()}
            for tp in consumer.assignment() - fetched.keys():
                with suppress(IllegalStateError):  # it has just been taken away
                    positions[tp] = await consumer.position(tp)
            for tp, records in fetched.items():
                self._processed_until[tp] = min(records[0].timestamp / 1000, time.time())
            if fetched or time.monotonic() > next_probe_at:
                next_probe_at = time.monotonic() + _TIMEOUT_SECONDS
                first_offsets = {tp: records[0].offset for tp, records in fetched.items()}
                self._offsets = positions | first_offsets
                yield list(map(IncomingRecord.from_client_record, chain(*fetched.values())))
            self._offsets = positions

    async def _fetch_batch(self) -> dict[TopicPartition, list[ConsumerRecord]]:
        """A few records at a time, since the client's own limits count compressed bytes."""
        batch: dict[TopicPartition, list[ConsumerRecord]] = {}
        byte_count = 0
        with translate_kafka_errors():
            while byte_count < _MAX_BATCH_BYTES and (
                fetched := await self._consumer.getmany(
                    timeout_ms=0 if batch else 500, max_records=_RECORDS_PER_CALL
                )
            ):
                for tp, records in fetched.items():
                    batch.setdefault(tp, []).extend(records)
                    byte_count += sum(len(record.value or b"") for record in records)
        return batch

    async def _handle_batch(self, records: list[IncomingRecord]) -> None:
        try:
            await self._handle(records)
        except UnavailableError as error:
            self._problem = str(error)
            raise
        self._problem = None

    async def _report_progress(self) -> None:
        check_consumer_tasks(self._consumer)
        await self._commit_offsets()

    async def _commit_offsets(self) -> None:
        with translate_kafka_errors():
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                now, assigned = time.time(), self._consumer.assignment() & self._offsets.keys()
                ends = await self._consumer.end_offsets(list(assigned))
                offsets = {tp: offset for tp, offset in self._offsets.items() if tp in ends}
                self._processed_until |= {tp: now for tp in offsets if offsets[tp] >= ends[tp]}
                statuses = {
                    tp: ConsumerStatus(now, self._processed_until.get(tp), problem=self._problem)
                    for tp in offsets
                }
                if statuses:
                    await self._consumer.commit(
                        {tp: (offsets[tp], statuses[tp].encode_metadata()) for tp in statuses}
                    )
        self.health.record_commit(statuses)
