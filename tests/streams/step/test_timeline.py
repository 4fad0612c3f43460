"""Changing the model under a running step."""

import pytest

from tests.support.pipeline import START, Pipeline, make_end, make_user_turn
from tests.support.scorer import ScriptedLoader, ScriptedScorer
from turnwatch_core.events import Turn
from turnwatch_core.learning.calibration import Calibration
from turnwatch_core.messages import Entry, ModelLoaded, Promote, RollBack
from turnwatch_core.records import Alert, ScoredTurn, Serving, StoredModel
from turnwatch_core.settings import Settings
from turnwatch_streams.runtime.adapters import StepAdapter
from turnwatch_streams.step import DialogStep

NEW = StoredModel("new", "digest")
HALVING = Calibration("c1", [0.5], 0.0, [0.0, 1.0])


def make_entry(offset, *inputs, dialog_id="d"):
    turn = Turn(dialog_id, "user", "risk 0.2", str(offset), arrival=START)
    return Entry(offset, START, [*inputs, turn])


LOG = [
    make_entry(0),
    make_entry(1, Serving([NEW], {}, revision=1)),
    make_entry(2, ModelLoaded(NEW)),
    make_entry(3),
    make_entry(4, Serving([NEW], {"new": HALVING}, revision=2)),
    make_entry(5, Serving([NEW], {}, revision=1)),  # repeated by a replay of the coordinator
    make_entry(6, Serving([], {"new": HALVING}, revision=3)),
    make_entry(7, ModelLoaded(NEW)),  # overtaken by the rollback
    make_entry(8),
]
OLD_MODEL, NEW_MODEL, CALIBRATED = ("scripted", None), ("new", None), ("new", "c1")
VERSIONS = [OLD_MODEL] * 3 + [NEW_MODEL] * 2 + [CALIBRATED] * 2 + [OLD_MODEL] * 2


def build_adapter(loader):
    scorer = ScriptedScorer()
    return StepAdapter(lambda: DialogStep(scorer, Settings()), loader)


def get_versions(output):
    turns = (record for record in output.records if isinstance(record, ScoredTurn))
    return [(turn.model_version, turn.calibration_id) for turn in turns]


def apply_entries(adapter, step, entries):
    return get_versions(*adapter.apply_batches([(step, entries)]))


@pytest.mark.parametrize("is_preloaded", [True, False])
@pytest.mark.parametrize("restart_at", range(len(LOG) + 1))
def test_the_log_picks_the_model_across_any_batch_restart_or_load_time(restart_at, is_preloaded):
    adapter = build_adapter(ScriptedLoader())
    before = apply_entries(adapter, step := adapter.build_machine(), LOG[:restart_at])
    adapter = build_adapter(ScriptedLoader(is_ready=is_preloaded))
    restarted = adapter.build_machine()
    restarted.restore(step.collect_changes())
    assert before + apply_entries(adapter, restarted, LOG) == VERSIONS


def test_steps_at_different_offsets_each_keep_their_model():
    adapter = build_adapter(ScriptedLoader())
    ahead, behind = adapter.build_machine(), adapter.build_machine()
    outputs = adapter.apply_batches([(ahead, LOG), (behind, [make_entry(0, dialog_id="other")])])
    assert list(map(get_versions, outputs)) == [VERSIONS, [OLD_MODEL]]


def test_the_old_model_scores_until_the_new_one_has_loaded():
    adapter = build_adapter(loader := ScriptedLoader(is_ready=False))
    step = adapter.build_machine()
    assert set(apply_entries(adapter, step, [*LOG[:2], *LOG[3:6]])) == {OLD_MODEL}
    assert (adapter.poll_inputs(step), loader.wait_count) == ([], 0)
    loader.is_ready = True
    entries = [make_entry(6, *adapter.poll_inputs(step)), make_entry(7)]
    assert apply_entries(adapter, step, entries) == [OLD_MODEL, CALIBRATED]
    assert adapter.poll_inputs(step) == []


def test_a_model_that_fails_to_load_is_waited_for_once_and_used_when_it_loads():
    adapter = build_adapter(loader := ScriptedLoader(is_ready=False, is_broken=True))
    step = adapter.build_machine()
    versions = [apply_entries(adapter, step, [entry]) for entry in LOG[:5]]
    assert (versions, loader.wait_count) == ([[OLD_MODEL]] * 5, 1)
    loader.is_ready = True
    assert apply_entries(adapter, step, LOG[5:6]) == [CALIBRATED]


def test_promotions_stack_and_a_repeated_rollback_goes_back_once():
    pipeline = Pipeline()
    pipeline.send(make_user_turn())
    assert pipeline.run_command(Promote, NEW) is None
    assert "already serving" in pipeline.run_command(Promote, NEW)
    pipeline.send(make_user_turn())
    assert not pipeline.scorer.cached
    pipeline.run_command(Promote, StoredModel("newer", "other"))
    assert pipeline.run_command(RollBack, "newer") is None
    assert pipeline.run_command(RollBack, "newer")
    assert pipeline.get_records(Serving)[-1].promoted == [NEW]
    pipeline.send(make_user_turn(dialog_id="later"))
    assert pipeline.get_records(ScoredTurn)[-1].model_version == "new"
    pipeline.send(make_end(outcome="solved"))
    assert pipeline.signals[-1].trace.model_version is None  # two models' scores train neither


@pytest.mark.parametrize("remedy", ["loading", "rollback"])
def test_a_promotion_that_does_not_load_raises_one_alert_until_it_is_fixed(remedy):
    pipeline = Pipeline()
    pipeline.loader.is_ready = False

    def get_alerts_after_a_dialog(delay_seconds):
        pipeline.advance_clock(delay_seconds)
        pipeline.send(make_user_turn(dialog_id=str(pipeline.now)), make_end(str(pipeline.now)))
        return [(alert.kind, alert.state) for alert in pipeline.get_records(Alert)]

    firing, resolved = ("model", "firing"), ("model", "resolved")
    pipeline.run_command(Promote, NEW)
    assert get_alerts_after_a_dialog(60) == []
    assert get_alerts_after_a_dialog(90) == get_alerts_after_a_dialog(900) == [firing]
    if remedy == "rollback":
        pipeline.run_command(RollBack, "new")
    else:
        pipeline.loader.is_ready = True
        assert get_alerts_after_a_dialog(60) == [firing]  # another worker may lack it
    assert get_alerts_after_a_dialog(600) == [firing, resolved]
