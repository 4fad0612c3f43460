"""A worker: some of the dialogs, perhaps the coordinator, and a share of the forwarding."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from turnwatch_core.formats import Format
from turnwatch_core.memory import compute_max_open_dialogs
from turnwatch_core.messages import CoordinatorInput
from turnwatch_core.settings import Settings
from turnwatch_streams.coordinator import Coordinator
from turnwatch_streams.delivery.worker import DeliveryWorker, Destination
from turnwatch_streams.machine import COORDINATOR_LOG, STEP_LOG
from turnwatch_streams.runtime.adapters import CoordinatorAdapter, ScorerLoader, StepAdapter
from turnwatch_streams.runtime.cluster import wire
from turnwatch_streams.runtime.cluster.admin import Admin
from turnwatch_streams.runtime.cluster.backend import KafkaCheckpointStore, KafkaLog
from turnwatch_streams.runtime.cluster.client import Publisher
from turnwatch_streams.runtime.cluster.consumer import GroupConsumer
from turnwatch_streams.runtime.cluster.faust_app import FaustApp
from turnwatch_streams.runtime.cluster.forwarder import Forwarder
from turnwatch_streams.runtime.cluster.health import get_watermark
from turnwatch_streams.runtime.cluster.stored_turns import StoredTurnLookup
from turnwatch_streams.runtime.runner import (
    LogRunner,
    MachineAdapter,
    RunnerConfig,
    suspend_runners,
)
from turnwatch_streams.runtime.scheduling import retry_until_available
from turnwatch_streams.step import DialogStep

# Gateways form the batches. A longer interval here would only add a second wait.
_RUNNER_CONFIG = RunnerConfig(batch_interval_seconds=0.005, checkpoint_interval_seconds=5)


class Worker:
    """Must be constructed on the event loop that will run it."""

    def __init__(
        self,
        settings: Settings,
        admin: Admin,
        hash_key: bytes,
        build_step: Callable[[], DialogStep],
        loader: ScorerLoader,
        build_coordinator: Callable[[], Coordinator],
        destinations: Sequence[Destination],
        lookup: StoredTurnLookup | None,
        start_inputs: Sequence[CoordinatorInput],
    ) -> None:
        self._start_inputs = start_inputs
        self._admin = admin
        self._topics = topics = admin.topics
        self._publisher = Publisher(settings)
        self._delivery_worker = DeliveryWorker(destinations, self._submit_to_coordinator)
        self._faust_app = FaustApp(settings)
        self._forwarder = forwarder = Forwarder(settings, hash_key, self._publisher, lookup)
        self._forwarding_consumer = GroupConsumer(
            settings, topics.forwarders, topics.sources, forwarder.forward
        )
        self._consumer_healths = [self._forwarding_consumer.health]

        self._configured_limit = settings.max_open_dialogs
        self._memory_limit = compute_max_open_dialogs()
        steps = StepAdapter(build_step, loader, self._get_closing_limit)
        coordinator = CoordinatorAdapter(build_coordinator, self._delivery_worker)
        self._runners = [
            self._add_runner(
                topics.dialogs,
                STEP_LOG,
                steps,
                steps.count_open_dialogs,
                lambda: self._get_dialog_share(steps.count_partitions()),
            ),
            self._add_runner(topics.coordinator, COORDINATOR_LOG, coordinator, lambda _: 0),
        ]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._publisher, asyncio.TaskGroup() as group:
            await retry_until_available(lambda: self._submit_to_coordinator(self._start_inputs))
            services = [self._faust_app.consume_topics(), self._forwarding_consumer.run()]
            services.append(self._forwarder.follow_dialogs())
            services += [runner.run() for runner in self._runners]
            tasks = [group.create_task(service) for service in services]
            yield
            await suspend_runners(*self._runners)
            for task in tasks:
                task.cancel()
            await self._delivery_worker.aclose()

    def get_lag(self) -> float:
        return max(health.get_lag() for health in self._consumer_healths)

    def get_stall_seconds(self) -> float:
        return max(health.get_stall_seconds() for health in self._consumer_healths)

    def get_problems(self) -> list[str]:
        healths = self._consumer_healths
        return [problem for health in healths for problem in health.get_problems("worker")]

    def _add_runner(
        self,
        topic: str,
        log_format: Format[list[Any]],
        adapter: MachineAdapter[Any],
        count_open_dialogs: Callable[[int], int],
        get_max_open_dialogs: Callable[[], int] = lambda: 0,
    ) -> LogRunner[Any]:
        reader, publisher = self._faust_app.open_topic(topic), self._publisher
        log = KafkaLog(
            self._topics,
            log_format,
            reader,
            publisher,
            self._fetch_watermark,
            count_open_dialogs,
            get_max_open_dialogs,
        )
        runner = LogRunner(log, KafkaCheckpointStore(reader, publisher), adapter, _RUNNER_CONFIG)
        self._faust_app.runners[topic] = runner
        self._consumer_healths.append(log.health)
        return runner

    def _get_dialog_share(self, owned_count: int) -> int:
        """One partition's part of `max_open_dialogs`."""
        if self._configured_limit:
            return math.ceil(self._configured_limit / self._topics.partitions)
        return math.ceil(self._memory_limit / max(1, owned_count))

    def _get_closing_limit(self, owned_count: int) -> float:
        """Above the share by more than chance, so that gateways refuse new dialogs first."""
        share = self._get_dialog_share(owned_count)
        return 1.1 * share + 4 * math.sqrt(share)

    async def _submit_to_coordinator(self, inputs: Sequence[CoordinatorInput]) -> None:
        await self._publisher.publish(wire.encode_coordinator_inputs(self._topics, inputs))

    async def _fetch_watermark(self) -> float:
        """A tick must not overtake turns that have yet to be forwarded."""
        group, sources = self._topics.forwarders, self._topics.sources
        return get_watermark(await asyncio.to_thread(self._admin.fetch_statuses, group, sources))
