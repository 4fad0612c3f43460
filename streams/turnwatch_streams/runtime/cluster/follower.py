"""Keeping one process's masking context current with what all processes have accepted."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

from aiokafka import AIOKafkaConsumer, TopicPartition

from turnwatch_core.errors import UnavailableError
from turnwatch_core.redaction import Masker
from turnwatch_core.settings import Settings
from turnwatch_streams.machine import STEP_LOG
from turnwatch_streams.runtime.batcher import AppendBatcher
from turnwatch_streams.runtime.cluster.client import build_client_options, translate_kafka_errors
from turnwatch_streams.runtime.cluster.dead_letters import decode_known_items
from turnwatch_streams.runtime.cluster.topics import Topics
from turnwatch_streams.runtime.cluster.wire import IncomingRecord
from turnwatch_streams.runtime.scheduling import retry_until_available

log = logging.getLogger(__name__)

_LOOKBACK_RECORDS = 2000  # of each partition, at the start
_CATCH_UP_TIMEOUT_SECONDS = 2
_STOP_TIMEOUT_SECONDS = 2
# Requests that share a look-up continue together, so this also sizes a gateway's batches.
# Each batch costs the broker and every consumer a round trip.
_LOOKUP_INTERVAL_SECONDS = 0.02


class DialogLogFollower:
    """Reads the dialogs topic, whose turns are masked, into `masker`. It commits nothing."""

    def __init__(self, settings: Settings) -> None:
        self.masker = Masker.from_settings(settings)
        self._options = build_client_options(settings)
        topics = Topics(settings)
        self._partitions = [TopicPartition(topics.dialogs, n) for n in range(topics.partitions)]
        self._positions: dict[TopicPartition, int] = {}
        self._has_advanced = asyncio.Event()
        self._requests: AppendBatcher[None] = AppendBatcher(
            self._wait_for_end, _LOOKUP_INTERVAL_SECONDS
        )
        self._offset_client: AIOKafkaConsumer

    async def run(self) -> None:
        # A broker answers one connection in order, so offsets would wait behind a long poll.
        self._offset_client = AIOKafkaConsumer(**self._options)
        reader = AIOKafkaConsumer(**self._options, auto_offset_reset="earliest")
        try:
            await retry_until_available(lambda: self._start_clients(reader))
            async with asyncio.TaskGroup() as group:
                group.create_task(self._requests.run())
                await self._read_records(reader)
        finally:
            with suppress(TimeoutError):
                async with asyncio.timeout(_STOP_TIMEOUT_SECONDS):
                    await asyncio.gather(reader.stop(), self._offset_client.stop())

    async def catch_up(self) -> bool:
        """Whether `masker` has now seen every turn that was accepted before this call."""
        try:
            async with asyncio.timeout(_CATCH_UP_TIMEOUT_SECONDS):
                await self._requests.append([None])
        except (TimeoutError, UnavailableError):
            return False
        return True

    async def _start_clients(self, reader: AIOKafkaConsumer) -> None:
        with translate_kafka_errors():
            await self._offset_client.start()
            beginnings = await self._offset_client.beginning_offsets(self._partitions)
            ends = await self._offset_client.end_offsets(self._partitions)
            await reader.start()
        reader.assign(self._partitions)
        for partition, end in ends.items():
            self._positions[partition] = max(beginnings[partition], end - _LOOKBACK_RECORDS)
            reader.seek(partition, self._positions[partition])

    async def _read_records(self, reader: AIOKafkaConsumer) -> None:
        while True:
            fetched = await reader.getmany(timeout_ms=10_000, max_records=200)
            records = map(IncomingRecord.from_client_record, chain(*fetched.values()))
            await asyncio.to_thread(self._apply_records, records)
            self._positions |= {key: batch[-1].offset + 1 for key, batch in fetched.items()}
            self._has_advanced.set()

    def _apply_records(self, records: Iterable[IncomingRecord]) -> None:
        for record in records:
            self.masker.apply_accepted(decode_known_items(record, STEP_LOG))

    async def _wait_for_end(self, _: list[None]) -> None:
        """Concurrent requests share one look-up of the end offsets."""
        try:
            with translate_kafka_errors():
                async with asyncio.timeout(_CATCH_UP_TIMEOUT_SECONDS):
                    ends = await self._offset_client.end_offsets(self._partitions)
                    while any(self._positions[key] < end for key, end in ends.items()):
                        self._has_advanced.clear()
                        await self._has_advanced.wait()
        except UnavailableError as error:
            log.warning("masking without the latest turns of other processes: %s", error)
            raise
