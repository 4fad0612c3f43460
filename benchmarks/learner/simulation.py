"""The real learner on cached predictions, without a server."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.learner.corpora import ScoredDialog
from turnwatch_core.dialogs import Dialog
from turnwatch_core.events import Labels
from turnwatch_core.learning.calibration import BotWeights
from turnwatch_core.learning.examples import TrainingExample, build_training_example
from turnwatch_core.learning.trace import Trace
from turnwatch_core.messages import Summary
from turnwatch_core.records import BotCalibration, DialogStatus
from turnwatch_core.tallies import Tallies
from turnwatch_inference.evaluation import metrics
from turnwatch_inference.online import BotLearners
from turnwatch_streams.step.calibrations import calibrate_predictions


class Served(NamedTuple):
    risks: list[float]
    threshold: float
    is_learnt: bool


def get_bot_id(dialog: Dialog) -> str:
    return dialog.turns[0].bot_id or ""


def build_example(scored: ScoredDialog) -> TrainingExample | None:
    dialog = scored.dialog
    status = DialogStatus(dialog.dialog_id, 1, 0, 0, bot_id=get_bot_id(dialog))
    trace = _build_trace(scored, [None] * len(dialog.turns))
    return build_training_example(Summary(status, Tallies(), dialog.labels, trace))


def _build_trace(scored: ScoredDialog, learner_risks: Sequence[float | None]) -> Trace:
    """Of the first `len(learner_risks)` turns."""
    trace = Trace()
    for turn, one, risk in zip(
        scored.dialog.turns, scored.predictions, learner_risks, strict=False
    ):
        is_call = turn.channel == "ivr"
        trace.add(turn, one, "model", is_call=is_call, with_human=False, learner_risk=risk)
    return trace


class Simulation:
    def __init__(self, threshold: float) -> None:
        self._threshold, self._learners, self._now = threshold, BotLearners(), 0.0
        self._weights: dict[str, BotWeights | None] = {}

    def learn(self, examples: Iterable[TrainingExample | None]) -> None:
        for example in filter(None, examples):
            self._learners.learn(example, self._now)
        while self._learners.is_waiting:
            self._now += 5
            for record in self._learners.review(self._now):
                if isinstance(record, BotCalibration):
                    self._weights[record.bot_id] = record.weights

    def run_live(self, scored: ScoredDialog, *, is_imputed: bool) -> TrainingExample | None:
        """A handoff ends the dialog, and it gets no label. Unless `is_imputed`, it is dropped."""
        dialog, (risks, threshold, is_learnt) = scored.dialog, self.serve(scored)
        end = next((count for count, risk in enumerate(risks, 1) if risk >= threshold), None)
        status = DialogStatus(dialog.dialog_id, 1, 0, 0, bot_id=get_bot_id(dialog), mode="live")
        status.flagged = end is not None
        if status.flagged and not is_imputed:
            return None
        self._learners.observe_dialog(status)
        trace = _build_trace(scored, [risk if is_learnt else None for risk in risks[:end]])
        labels = Labels() if status.flagged else dialog.labels
        return build_training_example(Summary(status, Tallies(), labels, trace))

    def serve(self, scored: ScoredDialog) -> Served:
        predictions, threshold = scored.predictions, self._threshold
        if weights := self._weights.get(get_bot_id(scored.dialog)):
            threshold, status = weights.map_threshold(threshold), DialogStatus("", 1, 0, 0)
            predictions = calibrate_predictions(weights, predictions, 0, status, threshold)
        return Served([one.risk for one in predictions], threshold, weights is not None)


def compute_metrics(dialogs: Sequence[Dialog], served: Sequence[Served]) -> dict[str, float]:
    failed = np.array([dialog.labels.failed for dialog in dialogs])
    risks = [one.risks for one in served]
    last = np.array([row[-1] for row in risks])
    turn_failed, turn_risks = np.repeat(failed, list(map(len, risks))), np.concatenate(risks)
    early = list(map(metrics.select_early_scores, [dialog.turns for dialog in dialogs], risks))
    values = {
        "AUC": metrics.auc(failed, last),
        "within bot": _compute_auc_within_bots(dialogs, failed, last),
        "halfway": metrics.auc(failed, [row[(len(row) - 1) // 2] for row in risks]),
        "early": metrics.early_auc(failed, early),
        "log loss": -np.log(np.where(turn_failed, turn_risks, 1 - turn_risks).clip(1e-6)).mean(),
        "calibration": metrics.calibration_error(turn_failed, turn_risks),
        "bias": turn_risks.mean() - turn_failed.mean(),
        "flagged": np.mean([max(one.risks) >= one.threshold for one in served]),
        "in charge": np.mean([one.is_learnt for one in served]),
    }
    return {name: np.nan if value is None else float(value) for name, value in values.items()}


def _compute_auc_within_bots(
    dialogs: Sequence[Dialog], failed: np.ndarray, risks: np.ndarray
) -> float:
    """Each bot's AUC, weighted by its number of dialogs."""
    bot_ids = np.array(list(map(get_bot_id, dialogs)))
    masks = [bot_ids == bot_id for bot_id in np.unique(bot_ids)]
    aucs = [(metrics.auc(failed[mask], risks[mask]), mask.sum()) for mask in masks]
    values, sizes = zip(*(pair for pair in aucs if pair[0] is not None), strict=True)
    return float(np.average(values, weights=sizes))
