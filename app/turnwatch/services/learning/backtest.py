"""What each threshold would have done: the model scores once, and the real step decides."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from turnwatch_core.dialogs import Dialog
from turnwatch_core.errors import InputError
from turnwatch_core.messages import HandoffRequest
from turnwatch_core.records import ThresholdMapping
from turnwatch_core.scoring import CacheKey, Prediction, Scorer, ScoreRequest
from turnwatch_core.settings import Settings
from turnwatch_inference.censoring import extract_bot_part, extract_bot_parts
from turnwatch_inference.engine.predicting import predict_dialogs
from turnwatch_inference.evaluation.alarms import AlarmFigures, compute_alarm_figures
from turnwatch_streams.offline import run_offline

_DIALOG_BATCH_SIZE = 500


class Trial(Struct):
    threshold: float
    handoffs: int
    handoff_share: float
    agent_hours_per_1000: float  # dialogs
    agents_in_busiest_hour: float | None  # None if the dialogs have no dates
    alarms: AlarmFigures  # on the dialogs whose outcome is known


class Backtest(Struct):
    model_version: str
    model_threshold: float
    dialogs: int
    trials: list[Trial]
    within_budget: float | None = None
    cheapest: float | None = None
    mappings: list[ThresholdMapping] = []  # in force since this model's promotion


class _DialogResult(NamedTuple):
    failed: bool | None
    turns: int
    hour: int | None
    handoffs: list[int | None]  # the turn, at each threshold


class RecordedScorer:
    """A `Scorer` that replays recorded predictions."""

    version = "recorded"

    def __init__(
        self, scored: list[tuple[Dialog, list[Prediction]]], threshold: float = 1.0
    ) -> None:
        self.threshold = threshold
        self._predictions = {dialog.dialog_id: predictions for dialog, predictions in scored}

    def score(self, requests: Sequence[ScoreRequest]) -> list[list[Prediction]]:
        return [
            self._predictions[request.key[0]][
                request.first_new : request.start + len(request.turns)
            ]
            for request in requests
        ]

    def forget(self, keys: Iterable[CacheKey]) -> None:
        pass


def select_dialogs(dialogs: Iterable[Dialog], *, include_live: bool) -> Iterator[Dialog]:
    """Their bot parts. A live one ends at its handoff, so it cannot show a higher threshold."""
    if include_live:
        yield from extract_bot_parts(dialogs)[0]
        return
    is_empty = True
    for dialog in dialogs:
        if dialog.handling.mode != "live":
            is_empty = False
            yield extract_bot_part(dialog)
    if is_empty:
        raise InputError(
            "none of these dialogs ran in shadow mode or in the holdout. Set learning.holdout, or "
            "give --include-live, which understates handoffs at thresholds above the live one"
        )


def run_backtest(
    dialogs: Iterable[Dialog],
    scorer: Scorer,
    settings: Settings,
    thresholds: list[float],
    handle_minutes: float,
) -> Backtest:
    variants = [_override_threshold(settings, threshold) for threshold in thresholds]
    scored, results = predict_dialogs(scorer, dialogs), []
    while batch := list(islice(scored, _DIALOG_BATCH_SIZE)):
        results += _simulate_batch(batch, thresholds, variants)
    trials = [
        _summarise_trial(results, index, threshold, handle_minutes / 60)
        for index, threshold in enumerate(thresholds)
    ]
    return Backtest(scorer.version, scorer.threshold, len(results), trials)


def find_threshold_within_budget(trials: list[Trial], share: float) -> float | None:
    """The lowest threshold that hands off no more than this share of dialogs."""
    return min((trial.threshold for trial in trials if trial.handoff_share <= share), default=None)


def find_cheapest_threshold(trials: list[Trial], cost_ratio: float) -> float:
    """When a missed failure costs `cost_ratio` false alarms. A tie goes to fewer handoffs."""
    if not (trials[0].alarms.failing and trials[0].alarms.good):
        raise InputError("--cost-ratio needs both failing and good dialogs, by their labels")

    def compute_cost(trial: Trial) -> tuple[float, float]:
        missed = trial.alarms.failing - trial.alarms.caught
        return missed * cost_ratio + trial.alarms.false_alarms, -trial.threshold

    return min(trials, key=compute_cost).threshold


def _override_threshold(settings: Settings, threshold: float) -> Settings:
    """The same policy in shadow mode, with this threshold for every bot and queue."""
    policy, changes = settings.policy, {"risk_threshold": threshold, "mode": "shadow"}
    overrides = {
        kind: {
            name: override.model_copy(update=changes)
            for name, override in getattr(policy, kind).items()
        }
        for kind in ("bots", "queues")
    }
    return settings.model_copy(update={"policy": policy.model_copy(update=changes | overrides)})


def _simulate_batch(
    batch: list[tuple[Dialog, list[Prediction]]], thresholds: list[float], variants: list[Settings]
) -> list[_DialogResult]:
    recorded = RecordedScorer(batch)
    results = [
        _DialogResult(dialog.failed, len(dialog.turns), _get_start_hour(dialog), [])
        for dialog, _ in batch
    ]
    turns_over: dict[str, int] = {}
    handoffs: dict[str, int] = {}
    for threshold, settings in zip(thresholds, variants, strict=True):
        # A dialog whose same turns reach this threshold would go the same way again.
        changed = []
        for dialog, predictions in batch:
            count = sum(prediction.risk >= threshold for prediction in predictions)
            if turns_over.get(dialog.dialog_id) != count:
                turns_over[dialog.dialog_id] = count
                handoffs.pop(dialog.dialog_id, None)
                changed.append(dialog)
        for output in run_offline(changed, recorded, settings):
            for signal in output.signals:
                if isinstance(signal, HandoffRequest):
                    handoffs.setdefault(signal.handoff.dialog_id, signal.handoff.turn)
        for (dialog, _), result in zip(batch, results, strict=True):
            result.handoffs.append(handoffs.get(dialog.dialog_id))
    return results


def _get_start_hour(dialog: Dialog) -> int | None:
    started_at = dialog.turns[0].timestamp
    return None if started_at is None or dialog.relative_time else int(started_at // 3600)


def _summarise_trial(
    results: list[_DialogResult], index: int, threshold: float, handle_hours: float
) -> Trial:
    by_hour = Counter(result.hour for result in results if result.handoffs[index] is not None)
    share, is_dated = (
        by_hour.total() / len(results),
        all(result.hour is not None for result in results),
    )
    busiest = max(by_hour.values(), default=0) * handle_hours if is_dated else None
    known = (
        (result.failed, result.handoffs[index], result.turns)
        for result in results
        if result.failed is not None
    )
    hours = 1000 * share * handle_hours
    return Trial(threshold, by_hour.total(), share, hours, busiest, compute_alarm_figures(known))
