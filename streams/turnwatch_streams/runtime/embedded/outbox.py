"""Writes records behind the pipeline, in batches, so that scoring does not wait for inserts."""

import asyncio
from collections.abc import Sequence

from turnwatch_core.errors import UnavailableError
from turnwatch_core.records import Record, Sink
from turnwatch_streams.runtime.batcher import measure_bytes
from turnwatch_streams.runtime.scheduling import retry_until_available

_MAX_RECORDS = 50_000
_MAX_BYTES = 64 * 2**20
_MAX_INSERT_RECORDS = 4000  # an insert takes several times the memory of its records
_INSERT_INTERVAL_SECONDS = 0.4  # ClickHouse prefers a few large inserts to many small ones


class Outbox:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._records: list[Record] = []
        self._put_count = self._written_count = self._byte_count = 0
        self._changed = asyncio.Condition()
        self.problem: str | None = None

    async def put(self, records: Sequence[Record]) -> None:
        async with self._changed:
            await self._changed.wait_for(
                lambda: len(self._records) < _MAX_RECORDS and self._byte_count < _MAX_BYTES
            )
            self._byte_count += measure_bytes(records)
            self._records += records
            self._put_count += len(records)
            self._changed.notify_all()

    async def flush(self) -> None:
        """Return once everything put so far is durable."""
        expected_count = self._put_count
        async with self._changed:
            await self._changed.wait_for(lambda: self._written_count >= expected_count)

    async def run(self) -> None:
        while True:
            async with self._changed:
                await self._changed.wait_for(lambda: self._records)
            await retry_until_available(self._write_batch)
            if len(self._records) < _MAX_INSERT_RECORDS:
                await asyncio.sleep(_INSERT_INTERVAL_SECONDS)

    async def _write_batch(self) -> None:
        batch = self._records[:_MAX_INSERT_RECORDS]
        is_partial = len(batch) < len(self._records)
        batch_bytes = measure_bytes(batch) if is_partial else self._byte_count
        try:
            await asyncio.to_thread(self._sink.write, batch)
        except UnavailableError as error:
            self.problem = str(error)
            raise
        self.problem = None
        async with self._changed:
            del self._records[: len(batch)]
            self._byte_count -= batch_bytes
            self._written_count += len(batch)
            self._changed.notify_all()
