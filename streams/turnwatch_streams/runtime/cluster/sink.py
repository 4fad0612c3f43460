"""From the scores topic into storage. Nothing upstream waits for it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from turnwatch_core.records import DeadLetter, Sink
from turnwatch_core.settings import Settings
from turnwatch_streams.runtime.cluster.consumer import GroupConsumer
from turnwatch_streams.runtime.cluster.dead_letters import decode_or_dead_letter
from turnwatch_streams.runtime.cluster.topics import Topics
from turnwatch_streams.runtime.cluster.wire import RECORDS, IncomingRecord

_INSERT_INTERVAL_SECONDS = 0.4  # ClickHouse prefers a few large inserts to many small ones
_LARGE_INSERT_RECORDS = 5000


class SinkService:
    def __init__(self, settings: Settings, sink: Sink) -> None:
        topics = Topics(settings)
        self._sink = sink
        self._consumer = GroupConsumer(settings, topics.sinks, [topics.scores], self._store_batch)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as group:
            task = group.create_task(self._consumer.run())
            yield
            task.cancel()

    def get_lag(self) -> float:
        return self._consumer.health.get_lag()

    def get_stall_seconds(self) -> float:
        return self._consumer.health.get_stall_seconds()

    def get_problems(self) -> list[str]:
        return self._consumer.health.get_problems("sink")

    async def _store_batch(self, batch: list[IncomingRecord]) -> None:
        if await asyncio.to_thread(self._write_records, batch) < _LARGE_INSERT_RECORDS:
            await asyncio.sleep(_INSERT_INTERVAL_SECONDS)

    def _write_records(self, batch: list[IncomingRecord]) -> int:
        dead_letters: list[DeadLetter] = []
        records = [
            record
            for packed in batch
            for record in decode_or_dead_letter(packed, RECORDS, dead_letters)
        ]
        self._sink.write([*records, *dead_letters])
        return len(records)
