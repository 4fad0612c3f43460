"""The parts of benchmarks/papers that a wrong figure could hide in."""

import numpy as np
import pytest

from benchmarks.papers.exchanges import ENHANCED, Exchanges
from benchmarks.papers.selection import evolve, gain_ratio
from benchmarks.papers.simulated import simulated_calls
from benchmarks.papers.svm import CrossValidation, Model


def test_gain_ratio_runs_from_nothing_to_everything():
    outcomes = ["solved", "not_solved"] * 50
    assert gain_ratio([0.0, 1.0] * 50, outcomes) == pytest.approx(1)
    assert gain_ratio(["a", "a", "b", "b"] * 25, outcomes) == pytest.approx(0)
    assert gain_ratio([f"unique {index}" for index in range(100)], outcomes) == 0


def test_the_genetic_search_finds_a_planted_subset():
    expected = frozenset("abcd")
    assert evolve(list("abcdefgh"), lambda subset: -len(subset ^ expected), seed=0) == expected


def test_features_at_a_turn_do_not_see_what_follows():
    whole, cut = simulated_calls(1, seed=0)[0], simulated_calls(1, seed=0)[0]
    del cut.turns[10:]
    features = Exchanges([whole, cut]).features(ENHANCED, 5, 5, np.arange(2)).toarray()
    assert features.any()
    assert (features[0] == features[1]).all()


def test_the_svm_tells_three_simulated_outcomes_apart_and_respects_costs():
    folds = CrossValidation(Exchanges(simulated_calls(60, seed=0)), np.arange(180), 9, 3, seed=0)
    assert folds.judge(Model(ENHANCED)).mean_recall > 0.45
    assert folds.judge(Model(["turn_number"])).auc == pytest.approx(0.5, abs=0.05)
    low_cost, high_cost = (
        folds.judge(Model(ENHANCED, miss_cost=cost)).margins[:, 1] for cost in (1, 10)
    )
    assert (high_cost > 0).sum() > (low_cost > 0).sum()
