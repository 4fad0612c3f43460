"""A `Journal` as a log with one partition, and as its checkpoint store.

A journal's offsets name the last entry applied, and a runner's the next one to read.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Generic

from turnwatch_core.errors import UnavailableError
from turnwatch_core.formats import Format
from turnwatch_core.journal import Journal, LogRow
from turnwatch_core.messages import Entry, InputT
from turnwatch_streams.machine import Output
from turnwatch_streams.runtime.backend import Changes, Checkpoint
from turnwatch_streams.runtime.batcher import AppendBatcher, check_backlog
from turnwatch_streams.runtime.embedded.outbox import Outbox
from turnwatch_streams.runtime.scheduling import run_periodically

PARTITION = 0
MAX_BATCH_INPUTS = 2048
_MAX_BATCH_BYTES = 2**20
_PROBE_INTERVAL_SECONDS = 1


class EmbeddedLog(Generic[InputT]):
    """A `Log`. Records go to `outbox`; `route_output` durably passes on the rest of an output."""

    def __init__(
        self,
        journal: Journal,
        log_format: Format[list[InputT]],
        outbox: Outbox,
        route_output: Callable[[Output], Awaitable[None]],
        append_interval_seconds: float = 0,
    ) -> None:
        self.problem: str | None = None
        self._journal = journal
        self._format = log_format
        self._outbox = outbox
        self._route_output = route_output
        self._batcher = AppendBatcher(self._write_entry, append_interval_seconds)
        self._write_lock = asyncio.Lock()
        self._end_offset = 0
        self._is_reading = False
        self._unread: deque[Entry[InputT]] = deque()
        self._has_entries = asyncio.Event()
        self._batch: list[Entry[InputT]] = []  # read, and being applied
        self._batch_applied = asyncio.Event()
        self._unapplied_count = 0  # inputs in `_unread` and `_batch`
        self._unapplied_bytes = 0
        self._entry_sizes: dict[int, int] = {}  # their bytes, by offset

    def get_lag(self) -> float:
        entries = self._batch or self._unread
        return time.time() - entries[0].at if entries else 0.0

    async def offer_inputs(self, inputs: Sequence[InputT]) -> None:
        """As `append_inputs`, but raises OverloadedError while the backlog is full."""
        check_backlog(
            self._unapplied_count + self._batcher.pending_count,
            self._unapplied_bytes + self._batcher.pending_bytes,
        )
        await self._batcher.append(inputs)

    async def wait_until_applied(self) -> None:
        """Return once the outputs of every entry appended so far are enqueued."""
        end_offset = self._end_offset
        while not self._is_reading or (
            (entries := self._batch or self._unread) and entries[0].offset < end_offset
        ):
            self._batch_applied.clear()
            await self._batch_applied.wait()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._batcher.run())
            group.create_task(run_periodically(_PROBE_INTERVAL_SECONDS, self._probe_journal))

    async def append_inputs(self, partition: int, inputs: Sequence[InputT]) -> None:
        await self._batcher.append(inputs)

    async def get_watermark(self) -> float:
        return time.time()

    async def start_reading(self, offsets: Mapping[int, int]) -> dict[int, range]:
        offset = offsets[PARTITION]
        async with self._write_lock:
            rows = await asyncio.to_thread(self._journal.read_rows)
            self._is_reading = True
            self._release_batch()  # an interrupted batch is read again
            for row in rows:
                if row.offset >= offset:
                    entry = Entry(row.offset, row.at, self._format.decode(row.payload))
                    self._buffer_entry(entry, len(row.payload))
            backlog_end = self._unread[-1].offset + 1 if self._unread else offset
            self._end_offset = max(self._end_offset, backlog_end)
        return {PARTITION: range(offset, backlog_end)}

    def stop_reading(self) -> None:
        self._is_reading = False
        while self._unread:
            self._release_entry(self._unread.pop())
        self._has_entries.clear()

    async def wait_for_entries(self) -> None:
        await self._has_entries.wait()

    def read_batch(self) -> dict[int, list[Entry[InputT]]]:
        self._release_batch()
        input_count = byte_count = 0
        while self._unread and input_count < MAX_BATCH_INPUTS and byte_count < _MAX_BATCH_BYTES:
            self._batch.append(entry := self._unread.popleft())
            input_count += len(entry.inputs)
            byte_count += self._entry_sizes[entry.offset]
        if not self._unread:
            self._has_entries.clear()
        return {PARTITION: self._batch} if self._batch else {}

    async def enqueue_outputs(self, outputs: Mapping[int, Output]) -> None:
        await self._outbox.put(outputs[PARTITION].records)
        await self._route_output(outputs[PARTITION])
        self._release_batch()
        self._batch_applied.set()

    async def flush_outputs(self) -> None:
        await self._outbox.flush()

    async def commit_offset(self, partition: int, offset: int) -> None:
        await asyncio.to_thread(self._journal.trim_log, offset - 1)

    async def _write_entry(self, inputs: list[InputT]) -> None:
        async with self._write_lock:
            entry = Entry(self._end_offset, time.time(), inputs)
            self._end_offset += 1  # also on failure: the row may have been written
            row = LogRow(entry.offset, entry.at, self._format.encode(inputs))
            try:
                await asyncio.to_thread(self._journal.append, row)
            except UnavailableError as error:
                self.problem = str(error)
                raise
            self.problem = None
            if self._is_reading:
                self._buffer_entry(entry, len(row.payload))

    def _buffer_entry(self, entry: Entry[InputT], byte_count: int) -> None:
        self._unread.append(entry)
        self._entry_sizes[entry.offset] = byte_count
        self._unapplied_bytes += byte_count
        self._unapplied_count += len(entry.inputs)
        self._has_entries.set()

    def _release_entry(self, entry: Entry[InputT]) -> None:
        self._unapplied_count -= len(entry.inputs)
        self._unapplied_bytes -= self._entry_sizes.pop(entry.offset)

    def _release_batch(self) -> None:
        for entry in self._batch:
            self._release_entry(entry)
        self._batch = []

    async def _probe_journal(self) -> None:
        """An unready server gets no traffic, so nothing else would clear `problem`."""
        if self.problem:
            await self._batcher.append([])


class EmbeddedCheckpointStore:
    """A `CheckpointStore`. No other process shares the journal."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def load_checkpoint(self, partition: int) -> Checkpoint:
        last_offset, state = await asyncio.to_thread(self._journal.open_checkpoint)
        return Checkpoint(last_offset + 1, state)

    async def save_checkpoint(self, partition: int, offset: int, changes: Changes) -> None:
        await asyncio.to_thread(self._journal.save_checkpoint, offset - 1, changes)

    def is_snapshot_due(self, partition: int) -> bool:
        return False

    async def is_current(self, partition: int) -> bool:
        return True

    async def release_partition(self, partition: int) -> None:
        """It holds nothing in memory."""
