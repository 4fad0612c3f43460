"""The dialog step and the coordinator as a `LogRunner` sees them: two `MachineAdapter`s."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Protocol

import tenacity

from turnwatch_core.errors import UnavailableError
from turnwatch_core.isolation import score_in_isolation
from turnwatch_core.messages import CoordinatorInput, Entry, ModelLoaded, StepInput
from turnwatch_core.records import StoredModel
from turnwatch_core.scoring import Scorer
from turnwatch_streams import metrics
from turnwatch_streams.coordinator import Coordinator
from turnwatch_streams.delivery.worker import DeliveryWorker
from turnwatch_streams.machine import Output
from turnwatch_streams.runtime.runner import PartitionState
from turnwatch_streams.step import DialogStep, apply_together
from turnwatch_streams.step.table import MAX_UNPACKED_DIALOGS

log = logging.getLogger(__name__)

_SCORING_TIMEOUT_SECONDS = 600
_SCORING_RETRY_SECONDS = 0.2


class ScorerLoader(Protocol):
    def get_scorer(self, model: StoredModel, *, wait: bool) -> Scorer | None:
        """None while it loads, or if it cannot be loaded. Even with `wait`, the wait is bounded."""


class StepAdapter:
    """It waits for promoted models and for the inference worker, which the step may not.

    `get_dialog_limit` takes the number of partitions that this process owns. It returns the open
    dialogs on each beyond which the idlest are closed.
    """

    def __init__(
        self,
        build_step: Callable[[], DialogStep],
        loader: ScorerLoader,
        get_dialog_limit: Callable[[int], float] = lambda _: math.inf,
    ) -> None:
        self._get_dialog_limit = get_dialog_limit
        self.build_machine = build_step
        self._loader = loader
        self._failed_models: set[StoredModel] = set()
        self._open_dialog_counts: dict[int, int] = {}

    def count_open_dialogs(self, partition: int) -> int:
        return self._open_dialog_counts.get(partition, 0)

    def count_partitions(self) -> int:
        return len(self._open_dialog_counts)

    def release_machine(self, machine: DialogStep) -> None:
        machine.drop_caches()

    def apply_batches(
        self,
        batches: Sequence[tuple[DialogStep, list[Entry[StepInput]]]],
        is_stopping: Callable[[], bool] = lambda: False,
    ) -> list[Output]:
        for step, entries in batches:
            for model in step.get_missing_models(entries):
                self._load_model(step, model)
        # Only scoring is retried: by then, the step has already added the turns to its windows.
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, UnavailableError) and not is_stopping()
            ),
            stop=tenacity.stop_after_delay(_SCORING_TIMEOUT_SECONDS),
            wait=tenacity.wait_fixed(_SCORING_RETRY_SECONDS),
            reraise=True,
        )
        outputs = apply_together(batches, partial(retrying, score_in_isolation))
        for output in outputs:
            metrics.record_step_metrics(output)
        return outputs

    def poll_inputs(self, machine: DialogStep) -> list[StepInput]:
        model = machine.pending_model
        return [ModelLoaded(model)] if model and self._loader.get_scorer(model, wait=False) else []

    def on_state_change(self, partitions: Mapping[int, PartitionState[DialogStep]]) -> None:
        self._open_dialog_counts = {
            index: state.machine.open_dialogs for index, state in partitions.items()
        }
        metrics.OPEN_DIALOGS.set(sum(self._open_dialog_counts.values()))
        for state in partitions.values():
            state.machine.limit_unpacked_dialogs(MAX_UNPACKED_DIALOGS // len(partitions))
            capacity = state.machine.capacity
            capacity.max_open_dialogs = self._get_dialog_limit(len(partitions))
            if count := capacity.closed_count:
                capacity.closed_count = 0
                metrics.REJECTED.labels("closed_early").inc(count)
                log.warning("Closed the %d idlest dialogs early (max_open_dialogs)", count)

    def _load_model(self, step: DialogStep, model: StoredModel) -> None:
        """Waits only once for a model that fails to load; the previous one scores meanwhile."""
        if scorer := self._loader.get_scorer(model, wait=model not in self._failed_models):
            self._failed_models.discard(model)
            step.add_scorer(model, scorer)
        else:
            self._failed_models.add(model)


class CoordinatorAdapter:
    def __init__(
        self, build_coordinator: Callable[[], Coordinator], delivery_worker: DeliveryWorker
    ) -> None:
        self.build_machine = build_coordinator
        self._delivery_worker = delivery_worker

    def release_machine(self, machine: Coordinator) -> None:
        """It holds nothing outside itself."""

    def apply_batches(
        self,
        batches: Sequence[tuple[Coordinator, list[Entry[CoordinatorInput]]]],
        is_stopping: Callable[[], bool],
    ) -> list[Output]:
        outputs = [coordinator.apply(entries) for coordinator, entries in batches]
        for output in outputs:
            metrics.record_coordinator_metrics(output)
        return outputs

    def poll_inputs(self, machine: Coordinator) -> list[CoordinatorInput]:
        return []

    def on_state_change(self, partitions: Mapping[int, PartitionState[Coordinator]]) -> None:
        """Deliver nothing until caught up: the backlog may complete or cancel a delivery."""
        state = partitions.get(0)
        deliveries = state.machine.deliveries if state and state.is_caught_up else {}
        self._delivery_worker.sync_tasks(deliveries)
