"""Feeding the drift monitor and the online learner: each dialog once, and each label once."""

from collections.abc import Mapping

from msgspec.structs import replace

from turnwatch_core.learning.examples import TrainingExample, build_training_example
from turnwatch_core.learning.observers import DriftMonitor, OnlineLearner
from turnwatch_core.messages import LateSummary, Summary
from turnwatch_core.records import BotCalibration, Erased
from turnwatch_streams.coordinator.context import CoordinatorContext, evict_oldest, get_episode_key

_MAX_LEARNED_LABELS = 20_000
_DRIFT_KEY = "drift"


class Learning:
    def __init__(
        self, context: CoordinatorContext, drift: DriftMonitor | None, learner: OnlineLearner | None
    ) -> None:
        self._context = context
        self._drift = drift
        self._learner = learner

    @property
    def is_waiting(self) -> bool:
        return any(part and part.is_waiting for part in (self._drift, self._learner))

    def restore(self, state: Mapping[str, bytes]) -> None:
        if self._drift and _DRIFT_KEY in state:
            self._drift.load(state[_DRIFT_KEY])
        if self._learner:
            self._learner.restore(state)

    def collect_changes(self) -> dict[str, bytes | None]:
        changes = self._learner.collect_changes() if self._learner else {}
        return changes | ({_DRIFT_KEY: self._drift.dump()} if self._drift else {})

    def observe_dialog(self, summary: Summary) -> None:
        if self._drift:
            self._drift.observe_dialog(summary, self._context.state.now, self._context)
        if self._learner and summary.trace.samples:
            self._learner.observe_dialog(summary.status)

    def learn_outcome(self, summary: Summary) -> None:
        if (example := build_training_example(summary)) is None:
            return
        if self._record_label(summary, example) and self._learner:
            self._learner.learn(example, self._context.state.now)

    def learn_late_outcome(self, late: LateSummary) -> None:
        summary = late.summary
        earlier = build_training_example(replace(summary, labels=late.earlier))
        if earlier and earlier.failed is not None:
            key = get_episode_key(summary.status.dialog_id, summary.status.episode)
            self._context.state.learned_labels.setdefault(key, (earlier.failed, earlier.is_fair))
        self.learn_outcome(summary)

    def _record_label(self, summary: Summary, example: TrainingExample) -> bool:
        """Returns False if `example` adds nothing to the episode's recorded label."""
        context, failed = self._context, example.failed
        key = get_episode_key(summary.status.dialog_id, summary.status.episode)
        earlier = context.state.learned_labels.get(key)
        if failed is None:
            return earlier is None
        if earlier == (failed, example.is_fair):
            return False
        context.state.learned_labels[key] = failed, example.is_fair
        evict_oldest(context.state.learned_labels, _MAX_LEARNED_LABELS)
        is_correction = earlier == (not failed, example.is_fair)
        # Live outcomes lack the censored dialogs, so going live would look like drift.
        if self._drift and example.is_fair and not (example.is_live or is_correction):
            self._drift.observe_outcome(summary, example, context.state.now, context)
        return True

    def apply_start(self) -> None:
        if self._learner:
            self._learner.schedule_republishing()

    def publish_calibrations(self) -> None:
        if not self._learner:
            return
        context = self._context
        # An earlier release's calibration for all bots serves until a bot's own takes over.
        keeps_shared = self._learner.is_enabled
        for record in self._learner.review(context.state.now):
            context.publish(record)
            if isinstance(record, BotCalibration):
                context.output.broadcasts.append(record)
                keeps_shared = False
        if context.state.serving.calibrations and not keeps_shared:
            context.state.serving = replace(context.state.serving, calibrations={})
            context.publish(context.state.serving)

    def sweep(self) -> None:
        if self._drift:
            self._drift.sweep(self._context.state.now, self._context)

    def forget(self, erased: Erased) -> None:
        if self._drift:
            self._drift.forget(erased.dialog_id)
        if self._learner:
            self._learner.forget(erased)
