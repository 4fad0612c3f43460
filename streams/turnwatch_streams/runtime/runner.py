"""The one loop that applies a log to its machines, in both runtimes.

It alone decides the order in which things become durable:

1. the outputs of a batch,
2. a checkpoint that reflects the batch,
3. the committed offset.

Reading resumes at the checkpoint, so a crash between any two repeats outputs and loses nothing.
"""

import asyncio
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from turnwatch_core.errors import UnavailableError
from turnwatch_core.messages import Entry, Tick
from turnwatch_streams.machine import Machine, Output
from turnwatch_streams.runtime.backend import CheckpointStore, Log
from turnwatch_streams.runtime.scheduling import (
    retry_until_available,
    run_periodically,
    wait_for_next_batch,
)

_POLL_INTERVAL_SECONDS = 1
_SHUTDOWN_TIMEOUT_SECONDS = 10

_T = TypeVar("_T")
MachineT = TypeVar("MachineT", bound=Machine[Any])


@dataclass(frozen=True)
class RunnerConfig:
    batch_interval_seconds: float
    checkpoint_interval_seconds: float
    # After a batch with fewer inputs, state is encoded at once, which shortens the next checkpoint.
    encode_early_below: int = 0


@dataclass
class PartitionState(Generic[MachineT]):
    machine: MachineT
    next_offset: int
    checkpoint_offset: int
    backlog_end: int = 0  # where the log ended when reading started
    is_consistent: bool = True  # False after interrupted work: the state matches no offset
    unsaved_changes: dict[str, bytes | None] = field(default_factory=dict)

    @property
    def is_caught_up(self) -> bool:
        return self.next_offset >= self.backlog_end


class MachineAdapter(Protocol[MachineT]):
    """What differs between the dialog step and the coordinator."""

    def build_machine(self) -> MachineT: ...

    def release_machine(self, machine: MachineT) -> None: ...

    def apply_batches(
        self, batches: Sequence[tuple[MachineT, list[Entry[Any]]]], is_stopping: Callable[[], bool]
    ) -> list[Output]:
        """Called in a thread. Once `is_stopping`, it raises UnavailableError instead of waiting."""

    def poll_inputs(self, machine: MachineT) -> Sequence[Any]:
        """What the machine must learn from outside, to be appended to its log. Must not block."""

    def on_state_change(self, partitions: Mapping[int, PartitionState[MachineT]]) -> None:
        """Called on the event loop after each batch, and when reading starts."""


class LogRunner(Generic[MachineT]):
    """Reads nothing until `resume` assigns it partitions."""

    def __init__(
        self,
        log: Log[Any],
        checkpoints: CheckpointStore,
        adapter: MachineAdapter[MachineT],
        config: RunnerConfig,
    ) -> None:
        self._log = log
        self._checkpoints = checkpoints
        self._adapter = adapter
        self._config = config
        self._partitions: dict[int, PartitionState[MachineT]] = {}
        self._is_active = False
        self._checkpoint_lock = asyncio.Lock()  # always acquired before the machine lock
        self._machine_lock = asyncio.Lock()
        # Always the same thread: malloc retains the peak usage of each thread separately.
        self._executor = ThreadPoolExecutor(1)

    async def run(self) -> None:
        """Until cancelled. Raises if a batch or a checkpoint fails."""
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._log.run())
                group.create_task(self._apply_batches())
                group.create_task(self._save_checkpoints_periodically())
                group.create_task(run_periodically(_POLL_INTERVAL_SECONDS, self._append_ticks))
                group.create_task(
                    run_periodically(_POLL_INTERVAL_SECONDS, self._append_polled_inputs)
                )
        finally:
            self._is_active = False  # cancellation does not reach the thread of a batch

    async def resume(self, assigned: Collection[int]) -> None:
        """Take on exactly these partitions, and read each from where its state ends."""
        self._stop_reading()  # at once: a batch that waits out an outage holds the lock
        async with self._checkpoint_lock, self._machine_lock:
            self._stop_reading()
            await self._drop_partitions(assigned)
            for index in set(assigned) - self._partitions.keys():
                self._partitions[index] = await self._restore_partition(index)
            offsets = {index: state.next_offset for index, state in self._partitions.items()}
            backlogs = await retry_until_available(lambda: self._log.start_reading(offsets))
            for index, backlog in backlogs.items():
                self._partitions[index].next_offset = backlog.start
                self._partitions[index].backlog_end = backlog.stop
            self._is_active = True
            self._adapter.on_state_change(self._partitions)

    async def suspend(self) -> None:
        """Stop reading and save checkpoints, so that the next owner has nothing to replay."""
        self._stop_reading()  # at once: a running checkpoint may hold the lock for long
        async with self._checkpoint_lock:
            self._stop_reading()  # again: a `resume` may have held it
            await self._save_checkpoints()

    async def _run_in_thread(self, function: Callable[..., _T], *arguments: object) -> _T:
        return await asyncio.wrap_future(self._executor.submit(function, *arguments))

    def _stop_reading(self) -> None:
        self._is_active = False
        self._log.stop_reading()

    async def _drop_partitions(self, assigned: Collection[int]) -> None:
        """Those that are no longer assigned, or whose state in memory cannot be trusted."""
        for index, state in list(self._partitions.items()):
            is_assigned = index in assigned
            if is_assigned and state.is_consistent and await self._checkpoints.is_current(index):
                continue
            self._adapter.release_machine(self._partitions.pop(index).machine)
            if not is_assigned:
                await self._checkpoints.release_partition(index)

    async def _restore_partition(self, index: int) -> PartitionState[MachineT]:
        checkpoint = await self._checkpoints.load_checkpoint(index)
        machine = await self._run_in_thread(self._adapter.build_machine)
        await self._run_in_thread(machine.restore, checkpoint.state)
        await self._log.commit_offset(index, checkpoint.offset)  # a crash may have skipped this
        return PartitionState(machine, checkpoint.offset, checkpoint.offset)

    async def _apply_batches(self) -> None:
        """A batch is whatever arrived during the previous one."""
        while True:
            await self._log.wait_for_entries()
            started_at = time.monotonic()
            async with self._machine_lock:
                try:
                    if batch := self._log.read_batch():
                        await self._apply_batch(batch)
                except UnavailableError:
                    if self._is_active:  # otherwise, the next owner replays the batch
                        raise
            entry_count = sum(map(len, batch.values()))
            await wait_for_next_batch(started_at, entry_count, self._config.batch_interval_seconds)

    async def _apply_batch(self, batch: Mapping[int, list[Entry[Any]]]) -> None:
        states = [self._partitions[index] for index in batch]
        work = [(self._partitions[index].machine, entries) for index, entries in batch.items()]
        with _mark_inconsistent_on_error(states):
            outputs = await self._run_in_thread(
                self._adapter.apply_batches, work, lambda: not self._is_active
            )
            await self._log.enqueue_outputs(dict(zip(batch, outputs, strict=True)))
            for index, entries in batch.items():
                self._partitions[index].next_offset = entries[-1].offset + 1
            self._adapter.on_state_change(self._partitions)
            input_count = sum(len(entry.inputs) for entries in batch.values() for entry in entries)
            if input_count < self._config.encode_early_below:
                for state in states:
                    state.unsaved_changes |= await self._run_in_thread(
                        state.machine.collect_changes
                    )

    async def _save_checkpoints_periodically(self) -> None:
        while True:
            await asyncio.sleep(self._config.checkpoint_interval_seconds)
            async with self._checkpoint_lock:
                if self._is_active:
                    await self._save_checkpoints()

    async def _save_checkpoints(self) -> None:
        """One partition at a time, so that scoring never pauses for long."""
        for index, state in self._partitions.items():
            with _mark_inconsistent_on_error([state]):
                await self._save_checkpoint(index, state)

    async def _save_checkpoint(self, index: int, state: PartitionState[MachineT]) -> None:
        async with self._machine_lock:
            offset = state.next_offset
            is_due = offset != state.checkpoint_offset or self._checkpoints.is_snapshot_due(index)
            if not (is_due and state.is_consistent):
                return
            changes = state.unsaved_changes | await self._run_in_thread(
                state.machine.collect_changes
            )
            state.unsaved_changes = {}
        await self._log.flush_outputs()
        await retry_until_available(
            lambda: self._checkpoints.save_checkpoint(index, offset, changes)
        )
        state.checkpoint_offset = offset
        await retry_until_available(lambda: self._log.commit_offset(index, offset))

    async def _append_ticks(self) -> None:
        """Time reaches a machine only through its log, so a replay sees the same times."""
        async with self._machine_lock:
            tick_times = {
                index: state.machine.next_tick_at for index, state in self._partitions.items()
            }
        if self._is_active and any(tick_at <= time.time() for tick_at in tick_times.values()):
            watermark = await self._log.get_watermark()
            for index, tick_at in tick_times.items():
                if tick_at <= watermark:
                    await self._log.append_inputs(index, [Tick(watermark)])

    async def _append_polled_inputs(self) -> None:
        async with self._machine_lock:
            polled = {
                index: self._adapter.poll_inputs(state.machine)
                for index, state in self._partitions.items()
            }
        for index, inputs in polled.items():
            if inputs and self._is_active:
                await self._log.append_inputs(index, inputs)


async def suspend_runners(*runners: LogRunner[Any]) -> None:
    """Before a shutdown. It only saves a replay, so it gives up when storage is down."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_SHUTDOWN_TIMEOUT_SECONDS):
            for runner in runners:
                await runner.suspend()


@contextmanager
def _mark_inconsistent_on_error(states: Sequence[PartitionState[Any]]) -> Iterator[None]:
    """Such state is never saved. Either `run` raises, or the next `resume` restores it."""
    try:
        yield
    except BaseException:
        for state in states:
            state.is_consistent = False
        raise
