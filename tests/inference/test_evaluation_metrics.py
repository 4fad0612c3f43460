import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import (
    accuracy_score,
    brier_score_loss,
    f1_score,
    roc_auc_score,
    root_mean_squared_error,
)

from turnwatch_core.events import Turn
from turnwatch_inference.evaluation import metrics
from turnwatch_inference.evaluation.alarms import compute_alarm_figures, find_lowest_threshold
from turnwatch_inference.evaluation.metrics import measure_metric

quick_settings = settings(max_examples=40, deadline=None, derandomize=True)
tenths = st.integers(0, 10).map(lambda n: n / 10)  # coarse, so that ties are common


@quick_settings
@given(st.lists(st.tuples(st.booleans(), tenths), max_size=30))
def test_auc_agrees_with_scikit_learn(pairs):
    gold, scores = zip(*pairs, (True, 0.5), (False, 0.5), strict=True)
    assert metrics.auc(gold, scores) == pytest.approx(roc_auc_score(gold, scores))


@quick_settings
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abcd")), min_size=1))
def test_macro_f1_agrees_with_scikit_learn(pairs):
    gold, predicted = zip(*pairs, strict=True)
    expected = f1_score(gold, predicted, average="macro")
    assert metrics.macro_f1(gold, predicted) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "reference", "predictions"),
    [
        (metrics.accuracy, accuracy_score, st.booleans()),
        (metrics.f1, f1_score, st.booleans()),
        (metrics.brier, brier_score_loss, tenths),
        (metrics.rmse, root_mean_squared_error, tenths),
    ],
)
@quick_settings
@given(data=st.data())
def test_other_metrics_agree_with_scikit_learn(metric, reference, predictions, data):
    pairs = data.draw(st.lists(st.tuples(st.booleans(), predictions), max_size=30))
    gold, predicted = zip(*pairs, (True, True), (False, False), strict=True)
    assert metric(gold, predicted) == pytest.approx(reference(gold, predicted))


def test_bootstrap_agrees_with_scipy():
    values = np.random.default_rng(1).exponential(size=200)
    rng = np.random.default_rng(0)
    expected = stats.bootstrap([values], np.mean, method="percentile", random_state=rng)
    actual = metrics.bootstrap(lambda indices: values[indices].mean(), len(values), 9999)
    assert actual == pytest.approx(expected.confidence_interval, abs=0.01)


@pytest.mark.parametrize(
    "name",
    ["accuracy", "f1", "macro_f1", "auc", "early_auc", "rmse", "brier", "calibration_error"],
)
def test_no_data_gives_none(name):
    assert getattr(metrics, name)([], []) is None


def test_errors_match_worked_examples():
    assert metrics.rmse([0, 10], [3, 6]) == pytest.approx(math.sqrt(12.5))
    assert metrics.brier([1, 0], [0.5, 0.1]) == pytest.approx(0.13)
    assert metrics.calibration_error([1, 0, 0, 1], [0.25, 0.25, 0.25, 1]) == pytest.approx(1 / 16)


@pytest.mark.parametrize(
    ("gold", "predicted", "tolerance", "expected"),
    [
        ([0, 0], [0, 0], 1, 1),
        ([0, 1], [0, 0], 1, 0),
        ([0, 0], [1, 0], 3, 0),
        ([0, 0, 1], [1, 0, 0], 2, math.exp(-0.5)),
        ([1, 0, 0, 1], [1, 0, 1, 0], 1, (1 + math.exp(-0.5)) / 2),
    ],
)
def test_golden_transfer(gold, predicted, tolerance, expected):
    assert metrics.golden_transfer(gold, predicted, tolerance) == pytest.approx(expected)


def test_early_auc_gains_nothing_from_length_or_ending():
    def build_early_scores(exchanges, ending):
        turns = [Turn("d", role) for role in ("bot", "user") * exchanges]
        scores = [*range(len(turns) - 4), *[ending] * 4]
        return metrics.select_early_scores(turns, scores)

    assert build_early_scores(6, 99)[:2] == [5, 7]
    assert np.isnan(build_early_scores(6, 99)[2:]).all()
    assert (
        metrics.early_auc([True, False], [build_early_scores(12, 99), build_early_scores(6, -1)])
        == 0.5
    )


def test_interval_matches_the_binomial_one():
    low, high = measure_metric(metrics.accuracy, [1] * 400, [1, 0] * 200).interval
    assert (low, high) == pytest.approx((0.451, 0.549), abs=0.006)


def test_turns_are_resampled_a_dialog_at_a_time():
    predicted = [1] * 300 + [0] * 100
    by_dialog = measure_metric(metrics.accuracy, [1] * 400, predicted, turns_per_dialog=[300, 100])
    assert (by_dialog.value, by_dialog.interval) == (0.75, (0, 1))


def test_alarm_figures():
    failing = [(True, 2, 10), (True, 4, 5), (True, 0, 3), (True, None, 8)]
    figures = compute_alarm_figures([*failing, (False, 0, 4), *[(False, None, 4)] * 9])
    assert (figures.caught, figures.caught_share, figures.median_warning) == (3, 0.75, 2)
    assert (figures.false_alarms, figures.false_alarms_per_1000) == (1, 100)


@quick_settings
@given(st.lists(tenths, min_size=1), st.integers(0, 8))
def test_matched_threshold_is_the_lowest_within_the_allowance(peaks, allowed):
    threshold = find_lowest_threshold(peaks, allowed)
    assert sum(peak >= threshold for peak in peaks) <= allowed
    assert threshold == 0 or sum(peak >= threshold - 1e-9 for peak in peaks) > allowed
