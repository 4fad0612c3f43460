"""Backtests of a changed policy, and each model's figures, on stored dialogs."""

import time

import pytest

from tests.support.pipeline import Pipeline, make_end, make_request, make_user_turn
from tests.support.scorer import ScriptedScorer
from turnwatch.services.learning.policy_backtest import Sample, compare_policies, extract_dialogs
from turnwatch_core.records import ThresholdMapping
from turnwatch_core.settings import Policies
from turnwatch_inference.engine.predicting import predict_dialogs
from turnwatch_storage.history import History
from turnwatch_storage.model_quality import list_model_quality
from turnwatch_storage.writer import Writer

STORED_POLICY = {"bots": {"bank": {"mode": "live"}}}


@pytest.fixture
def stored_database(database):
    """Two bots use the id `high`. The model's threshold is 0.8."""
    pipeline = Pipeline(time.time() - 60, policy=STORED_POLICY)
    for dialog_id, bot_id, risk, outcome in [
        ("low", "shop", 0.1, "solved"),
        ("missed", "shop", 0.5, "not_solved"),
        ("doubtful", "shop", 0.6, "solved"),
        ("high", "shop", 0.9, "not_solved"),
        ("high", "bank", 0.85, "solved"),
    ]:
        pipeline.send(make_user_turn(f"risk {risk}", dialog_id, bot_id=bot_id))
        pipeline.send(make_end(dialog_id, bot_id=bot_id, outcome=outcome))
        pipeline.advance_clock(1)
    pipeline.send(make_request("asks", bot_id="shop"), make_end("asks"))
    Writer(database).write(pipeline.records)
    return database


def test_a_backtest_compares_volumes_and_judges_only_unhandled_dialogs(stored_database):
    stored = History(stored_database).list_latest_dialogs(100, "state = 'closed'")
    statuses, dialogs = extract_dialogs(stored)
    predictions = [scores for _, scores in predict_dialogs(ScriptedScorer(), dialogs)]
    sample = Sample(statuses, dialogs, predictions, ScriptedScorer.threshold)

    def run_backtest(mappings=(), **candidate):
        return compare_policies(sample, Policies(**STORED_POLICY), Policies(**candidate), mappings)

    lower = run_backtest(mode="live", risk_threshold=0.4)
    assert (lower.dialogs, lower.current.sent, lower.current.shadow) == (6, 1, 2)
    assert (lower.candidate.sent, lower.candidate.shadow, lower.changed) == (5, 0, 4)
    figures = [lower.current.alarms, lower.candidate.alarms]
    assert [(one.caught, one.failing, one.false_alarms, one.good) for one in figures] == [
        (1, 2, 0, 2),
        (2, 2, 1, 2),
    ]
    higher = run_backtest(mode="live", risk_threshold=0.88, on_request=False)
    assert (higher.candidate.sent, higher.truncated, lower.truncated) == (1, 1, 0)
    mapped = run_backtest(
        [ThresholdMapping(0.88, 0.55)], mode="live", bots={"shop": {"risk_threshold": 0.88}}
    )
    assert mapped.candidate.sent == 4


def test_a_models_quality_leaves_out_outcomes_that_a_handoff_may_have_changed(stored_database):
    [quality] = list_model_quality(stored_database, since=0)
    assert (quality.version, quality.dialogs, quality.at_risk) == ("scripted", 6, 2)
    assert (quality.caught, quality.failing, quality.false_alarms, quality.good) == (1, 2, 0, 2)
    assert quality.auc == 0.75
