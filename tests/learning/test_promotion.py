"""A promotion keeps the budget that a `risk_threshold` sets."""

from tests.learning.test_backtest import TransformedScorer, build_dialog
from tests.support.pipeline import Pipeline, make_user_turn
from tests.support.scorer import ScriptedScorer
from turnwatch.services.learning.volumes import build_mappings, forecast_volumes
from turnwatch_core.messages import Promote, RollBack
from turnwatch_core.records import Serving, StoredModel, ThresholdMapping
from turnwatch_core.settings import Policies
from turnwatch_storage.models import ModelStore
from turnwatch_storage.writer import Writer

DIALOGS = [
    build_dialog(f"{bot_id}{index}", [0.0, (index + 0.5) / 200], bot_id=bot_id)
    for bot_id in ("shop", "bank")
    for index in range(200)
]
POLICY = Policies(
    risk_threshold=0.9, bots={"bank": {"risk_threshold": 0.7}, "idle": {"risk_threshold": 1}}
)


def test_each_threshold_is_mapped_to_the_same_share_across_two_promotions():
    first, second = TransformedScorer(lambda risk: risk**0.5), TransformedScorer(lambda r: r / 2)
    changes = forecast_volumes(DIALOGS, POLICY, ScriptedScorer(), (), first)
    assert [change.configured for change in changes] == [0.7, 0.9, 1]
    assert [change.unadjusted.share for change in changes] == [0.51, 0.19, 0]
    later = forecast_volumes(DIALOGS, POLICY, first, build_mappings(changes), second)
    for volumes in changes, later:
        assert [change.serving.share for change in volumes] == [0.3, 0.1, 0]
        assert [change.candidate.share for change in volumes] == [0.3, 0.1, 0]
    assert build_mappings(later) == (ThresholdMapping(0.7, 0.35), ThresholdMapping(0.9, 0.45))


def test_without_a_configured_threshold_or_enough_dialogs_nothing_is_mapped():
    candidate = TransformedScorer(lambda risk: risk**0.5)
    [change] = forecast_volumes(DIALOGS, Policies(), ScriptedScorer(), (), candidate)
    assert (change.serving.share, change.candidate.share) == (0.2, 0.36)
    assert build_mappings([change]) == ()
    assert forecast_volumes(DIALOGS[:99], POLICY, ScriptedScorer(), (), candidate) == []


def test_a_threshold_that_flagged_no_dialog_gets_a_budget_of_one_percent():
    serving, policy = TransformedScorer(lambda risk: risk / 2), Policies(risk_threshold=0.9)
    [change] = forecast_volumes(DIALOGS, policy, serving, (), ScriptedScorer())
    assert (change.serving.share, change.unadjusted.share, change.candidate.share) == (0, 0.1, 0.01)
    assert build_mappings(forecast_volumes(DIALOGS, policy, serving, (), serving)) == ()


def test_mappings_are_stored_with_their_promotion(database):
    serving = Serving([StoredModel("new", "digest", (ThresholdMapping(0.7, 0.35),))], revision=1)
    Writer(database).write([serving])
    assert ModelStore(database).get_serving() == serving


def test_a_mapping_applies_with_its_model_and_only_to_its_own_threshold():
    policy = {"risk_threshold": 0.7, "bots": {"other": {"risk_threshold": 0.6}}}
    pipeline = Pipeline(policy=policy)
    pipeline.run_command(Promote, StoredModel("new", "digest", (ThresholdMapping(0.7, 0.9),)))
    pipeline.restart()
    pipeline.send(make_user_turn("risk 0.8", "a"), make_user_turn("risk 0.8", "b", bot_id="other"))
    pipeline.run_command(RollBack, "new")
    pipeline.send(make_user_turn("risk 0.8", "c"))
    assert [dialog.threshold for dialog in pipeline.get_dialogs()] == [0.9, 0.6, 0.7]
    assert [handoff.dialog_id for handoff in pipeline.get_handoffs()] == ["b", "c"]
