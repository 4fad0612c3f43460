"""Evaluation metrics, and their bootstrap intervals. An undefined metric is None, never NaN.

An interval calls its metric 1,000 times, and scikit-learn's input validation makes each call 10 to
400 times as slow. So these are written in NumPy, and the tests compare them with scikit-learn's.
"""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from turnwatch_core.events import Turn

EARLY_TURNS = range(3, 9)
LAST_TURNS_CUT = 2  # the last turns leak the outcome
CALIBRATION_BINS = 10

Metric = Callable[[ArrayLike, ArrayLike], float | None]


class Measure(Struct):
    value: float | None
    interval: tuple[float, float] | None  # 95%, resampling dialogs
    baseline: float | None = None
    baseline_name: str | None = None


def accuracy(gold: ArrayLike, predicted: ArrayLike) -> float | None:
    return _mean_or_none(np.asarray(gold) == np.asarray(predicted))


def f1(gold: ArrayLike, predicted: ArrayLike) -> float | None:
    """F1 of the positive class."""
    expected, actual = np.asarray(gold, bool), np.asarray(predicted, bool)
    total = expected.sum() + actual.sum()
    return float(2 * (expected & actual).sum() / total) if total else None


def macro_f1(gold: ArrayLike, predicted: ArrayLike) -> float | None:
    """Mean F1 over the classes that either side has."""
    expected, actual = np.asarray(gold), np.asarray(predicted)
    return _mean_or_none(
        [f1(expected == label, actual == label) or 0 for label in np.union1d(expected, actual)]
    )


def golden_transfer(gold: ArrayLike, predicted: ArrayLike, tolerance: int) -> float:
    """One dialog's GT-T (λ = 0), from a flag per turn. Tolerances 1 to 3 are GT-I to GT-III."""
    expected, actual = np.flatnonzero(gold), np.flatnonzero(predicted)
    if not (expected.size and actual.size):
        return float(expected.size == actual.size)
    distance = np.abs(actual[:, None] - expected).min(axis=1)
    return float(np.exp(-(distance**2) / (2 * tolerance**2)).mean())


def auc(gold: ArrayLike, scores: ArrayLike) -> float | None:
    """The probability that a positive outscores a negative, with a tie counting half."""
    is_positive, values = np.asarray(gold, bool), np.asarray(scores, float)
    positives, negatives = np.sort(values[is_positive]), np.sort(values[~is_positive])
    if not (positives.size and negatives.size):
        return None
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(below.mean() / (2 * negatives.size))


def select_early_scores(turns: Sequence[Turn], scores: Sequence[float]) -> list[float]:
    """A dialog's score after customer turns 3 to 8; NaN where fewer than two more follow."""
    user_scores = [score for turn, score in zip(turns, scores, strict=True) if turn.role == "user"]
    return [
        user_scores[k - 1] if len(user_scores) >= k + LAST_TURNS_CUT else np.nan
        for k in EARLY_TURNS
    ]


def early_auc(gold: ArrayLike, early: ArrayLike) -> float | None:
    """Mean AUC over those turns, from a row of `select_early_scores` per dialog.

    Dialogs are compared at the same turn and before their end, so neither length nor ending helps.
    """
    is_positive = np.asarray(gold, bool)
    columns = np.asarray(early, float).reshape(-1, len(EARLY_TURNS)).T
    by_turn = [auc(is_positive[~np.isnan(column)], column[~np.isnan(column)]) for column in columns]
    return _mean_or_none([value for value in by_turn if value is not None])


def rmse(gold: ArrayLike, predicted: ArrayLike) -> float | None:
    squared = _mean_or_none((np.asarray(gold, float) - np.asarray(predicted, float)) ** 2)
    return None if squared is None else float(np.sqrt(squared))


def brier(gold: ArrayLike, probabilities: ArrayLike) -> float | None:
    return _mean_or_none((np.asarray(gold, float) - np.asarray(probabilities, float)) ** 2)


def compute_calibration_bins(
    gold: ArrayLike, probabilities: ArrayLike
) -> list[tuple[float, float, int]]:
    """(mean probability, positive rate, count) for each occupied tenth of the scale."""
    targets, values = np.asarray(gold, float), np.asarray(probabilities, float)
    bins = np.minimum((values * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    predicted_sum, observed_sum = np.bincount(bins, values), np.bincount(bins, targets)
    return [
        (float(predicted_sum[index] / count), float(observed_sum[index] / count), int(count))
        for index, count in enumerate(np.bincount(bins))
        if count
    ]


def calibration_error(gold: ArrayLike, probabilities: ArrayLike) -> float | None:
    """Expected calibration error (ECE)."""
    bins = compute_calibration_bins(gold, probabilities)
    gaps = sum(count * abs(predicted - observed) for predicted, observed, count in bins)
    return gaps / sum(count for *_, count in bins) if bins else None


def bootstrap(
    statistic: Callable[[NDArray[np.intp]], float | None], dialog_count: int, resamples: int = 1000
) -> tuple[float, float] | None:
    """A seeded 95% percentile interval. `statistic` gets the indices of resampled dialogs."""
    if dialog_count < 2:
        return None
    generator = np.random.default_rng(0)
    values = [
        statistic(generator.integers(dialog_count, size=dialog_count)) for _ in range(resamples)
    ]
    defined = [value for value in values if value is not None]
    if not defined:
        return None
    low, high = np.percentile(defined, [2.5, 97.5])
    return float(low), float(high)


def measure_metric(
    metric: Metric,
    gold: ArrayLike,
    predicted: ArrayLike,
    baseline: tuple[str, ArrayLike] | None = None,
    turns_per_dialog: Sequence[int] | None = None,
) -> Measure:
    """Rows are dialogs or, given `turns_per_dialog`, turns to resample a dialog at a time."""
    expected, actual = np.asarray(gold), np.asarray(predicted)
    sizes = np.ones(len(expected), int) if turns_per_dialog is None else np.array(turns_per_dialog)
    ends = sizes.cumsum()

    def evaluate_resample(dialogs: NDArray[np.intp]) -> float | None:
        sampled_sizes = sizes[dialogs]
        rows = np.arange(sampled_sizes.sum()) + (ends[dialogs] - sampled_sizes.cumsum()).repeat(
            sampled_sizes
        )
        return metric(expected[rows], actual[rows])

    value = metric(expected, actual)
    interval = None if value is None else bootstrap(evaluate_resample, len(sizes))
    if baseline is None:
        return Measure(value, interval)
    name, baseline_predicted = baseline
    return Measure(value, interval, metric(expected, baseline_predicted), name)


def measure_mean(values: Sequence[float], baseline: tuple[str, ArrayLike] | None = None) -> Measure:
    """The mean of one figure per dialog."""
    return measure_metric(
        lambda _, figures: float(np.asarray(figures).mean()), values, values, baseline
    )


def _mean_or_none(values: ArrayLike) -> float | None:
    array = np.asarray(values, float)
    return float(array.mean()) if array.size else None
