"""Each head of a model against the labels that a file has for it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from turnwatch_core.dialogs import Dialog
from turnwatch_core.scoring import Prediction
from turnwatch_inference.evaluation import metrics, rule
from turnwatch_inference.evaluation.metrics import Measure, measure_mean, measure_metric
from turnwatch_inference.evaluation.scored import ScoredDialog

ERROR_COUNT_BASELINE = "error count"
GOLDEN_TRANSFER_TOLERANCES = {"gt_1": 1, "gt_2": 2, "gt_3": 3}


class Head(Struct):
    dialogs: int  # that have both the label and a prediction
    metrics: dict[str, Measure]


def judge_heads(scored: Sequence[ScoredDialog]) -> dict[str, Head]:
    """The heads for which there is something to compare."""
    heads = {
        "risk": _evaluate_risk([entry for entry in scored if entry.dialog.failed is not None]),
        "handoff": _evaluate_handoff(scored),
        "asks_for_human": _evaluate_requests(scored),
        "sentiment": _evaluate_sentiment(scored),
        "satisfaction": _evaluate_classes(
            _collect_final_pairs(scored, "satisfaction", "satisfaction")
        ),
        "completion": _evaluate_completion(scored),
        "category": _evaluate_classes(_collect_final_pairs(scored, "category", "categories")),
        "nps": _evaluate_nps(_collect_final_pairs(scored, "nps", "nps")),
    }
    return {name: head for name, head in heads.items() if head}


def _evaluate_risk(scored: Sequence[ScoredDialog]) -> Head | None:
    if not scored:
        return None
    failed = [bool(entry.dialog.failed) for entry in scored]
    counts = [rule.error_counts(entry.dialog.turns) for entry in scored]
    peaks = [max(entry.risks) for entry in scored]
    measures = {
        "auc": measure_metric(
            metrics.auc, failed, peaks, (ERROR_COUNT_BASELINE, [row[-1] for row in counts])
        ),
        "early_auc": _measure_early_auc(scored, failed, lambda prediction: prediction.risk),
    }
    if with_outcome := [entry for entry in scored if entry.dialog.labels.outcome]:
        measures["early_auc_not_solved"] = _measure_early_auc(
            with_outcome, _flag_unsolved(with_outcome), lambda prediction: prediction.risk
        )
    targets = np.concatenate([entry.risk_targets for entry in scored])
    risks = np.concatenate([entry.risks for entry in scored])
    sizes = [len(entry.predictions) for entry in scored]
    base_rate = ("base rate", np.full(len(targets), targets.mean()))
    measures["brier"] = measure_metric(metrics.brier, targets, risks, base_rate, sizes)
    measures["calibration_error"] = measure_metric(
        metrics.calibration_error, targets, risks, None, sizes
    )
    return Head(len(scored), measures)


def _measure_early_auc(
    scored: Sequence[ScoredDialog], gold: Sequence[bool], score: Callable[[Prediction], float]
) -> Measure:
    early, counts = [], []
    for dialog, predictions in scored:
        early.append(metrics.select_early_scores(dialog.turns, list(map(score, predictions))))
        counts.append(metrics.select_early_scores(dialog.turns, rule.error_counts(dialog.turns)))
    return measure_metric(metrics.early_auc, gold, early, (ERROR_COUNT_BASELINE, counts))


def _flag_unsolved(scored: Sequence[ScoredDialog]) -> list[bool]:
    return [entry.dialog.labels.outcome == "not_solved" for entry in scored]


def _evaluate_completion(scored: Sequence[ScoredDialog]) -> Head | None:
    if head := _evaluate_classes(_collect_final_pairs(scored, "outcome", "completion")):
        with_outcome = [
            entry
            for entry in scored
            if entry.dialog.labels.outcome and entry.predictions[-1].completion
        ]
        head.metrics["early_auc"] = _measure_early_auc(
            with_outcome,
            _flag_unsolved(with_outcome),
            lambda prediction: (prediction.completion or {}).get("not_solved", 0.0),
        )
    return head


def _collect_final_pairs(
    scored: Sequence[ScoredDialog], label: str, output: str
) -> list[tuple[Any, Any]]:
    """(label, prediction after the last turn), wherever a dialog has both."""
    pairs = [
        (getattr(entry.dialog.labels, label), getattr(entry.predictions[-1], output))
        for entry in scored
    ]
    return [pair for pair in pairs if None not in pair]


def _evaluate_classes(pairs: Sequence[tuple[str, dict[str, float]]]) -> Head | None:
    if not pairs:
        return None
    names = [
        (label, max(probabilities, key=probabilities.__getitem__)) for label, probabilities in pairs
    ]
    gold, predicted = np.unique(names, return_inverse=True)[1].reshape(-1, 2).T
    majority = ("majority", np.full(len(gold), np.bincount(gold).argmax()))
    measures = {
        "accuracy": measure_metric(metrics.accuracy, gold, predicted, majority),
        "macro_f1": measure_metric(metrics.macro_f1, gold, predicted, majority),
    }
    return Head(len(pairs), measures)


def _evaluate_nps(pairs: Sequence[tuple[float, float]]) -> Head | None:
    if not pairs:
        return None
    gold, predicted = np.array(pairs).T
    mean = ("mean", np.full(len(gold), gold.mean()))
    return Head(len(pairs), {"rmse": measure_metric(metrics.rmse, gold, predicted, mean)})


def _collect_labelled_turns(
    scored: Sequence[ScoredDialog], label: str, output: str
) -> list[tuple[Dialog, list[int], list[Any], list[Any]]]:
    """(dialog, positions, labels, predictions) over the turns that have both."""
    rows = []
    for dialog, predictions in scored:
        gold = [getattr(labels, label) for labels in dialog.turn_labels]
        predicted = [getattr(prediction, output) for prediction in predictions]
        pairs = enumerate(zip(gold, predicted, strict=True))
        if positions := [index for index, pair in pairs if None not in pair]:
            gold = [gold[index] for index in positions]
            predicted = [predicted[index] for index in positions]
            rows.append((dialog, positions, gold, predicted))
    return rows


def _evaluate_handoff(scored: Sequence[ScoredDialog]) -> Head | None:
    rows = []  # per dialog, a flag per turn from the labels, the model and the baseline
    labelled = _collect_labelled_turns(scored, "handoff", "transferable")
    for dialog, positions, gold, predicted in labelled:
        errors = np.diff(rule.error_counts(dialog.turns), prepend=0)[positions] > 0
        flags = np.zeros((3, len(dialog.turns)), bool)
        flags[:, positions] = [np.array(gold) >= 0.5, predicted, errors]
        rows.append((flags, positions))
    if not rows:
        return None
    name = "error flags"
    sizes = [len(positions) for _, positions in rows]
    expected, actual, baseline_flags = np.hstack([flags[:, positions] for flags, positions in rows])
    measures = {
        "f1": measure_metric(metrics.f1, expected, actual, (name, baseline_flags), sizes),
        "macro_f1": measure_metric(
            metrics.macro_f1, expected, actual, (name, baseline_flags), sizes
        ),
    }
    for key, tolerance in GOLDEN_TRANSFER_TOLERANCES.items():
        model, baseline = (
            [metrics.golden_transfer(flags[0], flags[side], tolerance) for flags, _ in rows]
            for side in (1, 2)
        )
        measures[key] = measure_mean(model, (name, baseline))
    return Head(len(rows), measures)


def _evaluate_requests(scored: Sequence[ScoredDialog]) -> Head | None:
    if not (rows := _collect_labelled_turns(scored, "asks_for_human", "asks_for_human")):
        return None
    _, positions, gold, predicted = zip(*rows, strict=True)
    phrases = [
        rule.asks_for_human(dialog.turns[index])
        for dialog, indices, *_ in rows
        for index in indices
    ]
    f1 = measure_metric(
        metrics.f1,
        np.concatenate(gold),
        np.concatenate(predicted),
        ("phrase list", phrases),
        list(map(len, positions)),
    )
    return Head(len(rows), {"f1": f1})


def _evaluate_sentiment(scored: Sequence[ScoredDialog]) -> Head | None:
    if not (rows := _collect_labelled_turns(scored, "sentiment", "sentiment")):
        return None
    _, positions, gold, predicted = zip(*rows, strict=True)
    negative, sizes = np.concatenate(gold) == "negative", list(map(len, positions))
    auc = measure_metric(metrics.auc, negative, -np.concatenate(predicted), None, sizes)
    return Head(len(rows), {"auc_negative": auc})
