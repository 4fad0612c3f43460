"""Two runners and an outbox: events, then the step, then the coordinator, then storage."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from turnwatch_core.errors import OverloadedError
from turnwatch_core.events import Turn
from turnwatch_core.journal import Journal
from turnwatch_core.memory import compute_max_open_dialogs
from turnwatch_core.messages import CoordinatorInput, DialogInput, Started
from turnwatch_core.records import Sink
from turnwatch_core.settings import Settings
from turnwatch_streams.coordinator import Coordinator
from turnwatch_streams.delivery.worker import DeliveryWorker, Destination
from turnwatch_streams.machine import COORDINATOR_LOG, STEP_LOG, Output
from turnwatch_streams.runtime.adapters import CoordinatorAdapter, ScorerLoader, StepAdapter
from turnwatch_streams.runtime.embedded.backend import (
    MAX_BATCH_INPUTS,
    PARTITION,
    EmbeddedCheckpointStore,
    EmbeddedLog,
)
from turnwatch_streams.runtime.embedded.outbox import Outbox
from turnwatch_streams.runtime.protocols import Feed
from turnwatch_streams.runtime.runner import LogRunner, RunnerConfig, suspend_runners
from turnwatch_streams.runtime.scheduling import retry_until_available
from turnwatch_streams.step import DialogStep

_MAX_LAG_SECONDS = 30
_ADMISSION_MARGIN = 10_000  # dialogs that one request can open before the next is refused
# Concurrent requests share one sync and one call of the model, and wait only here.
_APPEND_INTERVAL_SECONDS = 0.008
_COORDINATOR_CONFIG = RunnerConfig(batch_interval_seconds=0.004, checkpoint_interval_seconds=10)
# Every dialog is in the one partition, so encoding them all at once would be a long pause.
_STEP_CONFIG = replace(_COORDINATOR_CONFIG, encode_early_below=MAX_BATCH_INPUTS)


class EmbeddedRuntime:
    def __init__(
        self,
        settings: Settings,
        step: DialogStep,
        loader: ScorerLoader,
        coordinator: Coordinator,
        destinations: Sequence[Destination],
        sink: Sink,
        open_journal: Callable[[str], Journal],
    ) -> None:
        self.feed = self.settings_feed = Feed()
        self._max_open_dialogs = settings.max_open_dialogs or compute_max_open_dialogs()
        self._step = step
        self._outbox = Outbox(sink)
        self._delivery_worker = DeliveryWorker(destinations, self.submit_to_coordinator)

        journal = open_journal("dialogs")
        self._dialog_log = EmbeddedLog(
            journal, STEP_LOG, self._outbox, self._route_output, _APPEND_INTERVAL_SECONDS
        )
        self._step_runner = LogRunner(
            self._dialog_log,
            EmbeddedCheckpointStore(journal),
            StepAdapter(lambda: step, loader, lambda _: self._max_open_dialogs + _ADMISSION_MARGIN),
            _STEP_CONFIG,
        )
        journal = open_journal("coordinator")
        self._coordinator_log = EmbeddedLog(
            journal, COORDINATOR_LOG, self._outbox, self._route_output
        )
        self._coordinator_runner = LogRunner(
            self._coordinator_log,
            EmbeddedCheckpointStore(journal),
            CoordinatorAdapter(lambda: coordinator, self._delivery_worker),
            _COORDINATOR_CONFIG,
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._step_runner.resume([PARTITION])
        await self._coordinator_runner.resume([PARTITION])
        async with asyncio.TaskGroup() as group:
            services = [self._outbox.run(), self._step_runner.run(), self._coordinator_runner.run()]
            tasks = [group.create_task(service) for service in services]
            await self._coordinator_log.append_inputs(PARTITION, [Started()])
            yield
            await suspend_runners(self._step_runner, self._coordinator_runner)
            for task in tasks:
                task.cancel()
            await self._delivery_worker.aclose()

    async def submit(self, inputs: Sequence[DialogInput]) -> None:
        if self._step.open_dialogs >= self._max_open_dialogs and any(
            isinstance(item, Turn) and not self._step.has_dialog(item.dialog_id) for item in inputs
        ):
            raise OverloadedError(f"{self._max_open_dialogs} dialogs are open (max_open_dialogs)")
        await self._dialog_log.offer_inputs(inputs)

    async def submit_to_coordinator(self, inputs: Sequence[CoordinatorInput]) -> None:
        await self._coordinator_log.offer_inputs(inputs)

    async def wait_until_stored(self) -> None:
        await self._dialog_log.wait_until_applied()
        await self._outbox.flush()

    def get_lag(self) -> float:
        return max(self._dialog_log.get_lag(), self._coordinator_log.get_lag())

    def get_problems(self) -> list[str]:
        problems = {self._dialog_log.problem, self._coordinator_log.problem, self._outbox.problem}
        if (lag := self.get_lag()) > _MAX_LAG_SECONDS:
            problems.add(f"scoring is {lag:.0f} s behind")
        return sorted(filter(None, problems))

    async def _route_output(self, output: Output) -> None:
        self.feed.publish(output.records)
        if output.signals:
            await retry_until_available(lambda: self._coordinator_log.offer_inputs(output.signals))
        if output.broadcasts:  # past the backlog limit, or two full logs would block each other
            await retry_until_available(
                lambda: self._dialog_log.append_inputs(PARTITION, output.broadcasts)
            )
