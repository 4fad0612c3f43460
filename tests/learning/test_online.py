import random

import pytest
from msgspec.structs import replace

from tests.learning.traffic import simulate_summary
from tests.support.pipeline import (
    Pipeline,
    make_agent_turn,
    make_bot_turn,
    make_end,
    make_user_turn,
)
from turnwatch.bootstrap.wiring import build_coordinator
from turnwatch_core.events import Labels, Turn
from turnwatch_core.learning.calibration import sigmoid
from turnwatch_core.learning.examples import build_training_example
from turnwatch_core.learning.trace import Trace
from turnwatch_core.messages import Summary, Tick
from turnwatch_core.records import BotCalibration, Erased, LearnerReport
from turnwatch_core.scoring import Prediction
from turnwatch_core.vectors import DialogFeatures, FeatureSpace
from turnwatch_inference.online import BotLearners, buffer, learners
from turnwatch_streams.coordinator import Coordinator


def build_pipeline(**settings):
    return Pipeline(observers=[None, BotLearners()], **settings)


def finish_reviews(pipeline):
    while pipeline.coordinator._learning._learner.is_waiting:
        pipeline.now += 5
        pipeline.submit_to_coordinator(Tick(pipeline.now))
    return pipeline


def send_labelled_dialogs(count, pipeline=None, relabel=None, **parameters):
    """`relabel` gets a random generator and the true label, and returns the one to send."""
    pipeline = pipeline or build_pipeline()
    rng = random.Random(pipeline.offset)
    summaries = [simulate_summary(rng, model="scripted", **parameters) for _ in range(count)]
    for summary in summaries:
        failed = relabel(rng, summary.labels.failed) if relabel else summary.labels.failed
        summary.labels = Labels(outcome="not_solved" if failed else "solved")
    pipeline.submit_to_coordinator(*summaries)
    return finish_reviews(pipeline)


def count_stored_examples(pipeline):
    changes = pipeline.coordinator.collect_changes()
    return sum("example" in key and value is not None for key, value in changes.items())


def score_probe_turn(pipeline, text="risk 0.5", **fields):
    dialog_id = f"probe{pipeline.offset}"
    pipeline.send(make_user_turn(text, dialog_id, **fields))
    return next(turn for turn in pipeline.get_turns() if turn.event.dialog_id == dialog_id)


def get_last_example(pipeline):
    return build_training_example(
        [signal for signal in pipeline.signals if isinstance(signal, Summary)][-1]
    )


def test_the_learner_corrects_an_overconfident_model_and_scores_say_so():
    pipeline = send_labelled_dialogs(700, overconfidence=2)
    turn, report = score_probe_turn(pipeline), pipeline.get_records(LearnerReport)[-1]
    assert turn.prediction.risk == pytest.approx(sigmoid(-2), abs=0.05)
    assert (turn.model_risk, turn.calibration_id) == (0.5, report.calibration_id)
    assert report.learner_loss < 0.7 * report.frozen_loss


def test_each_bot_is_learnt_apart_and_one_without_labels_keeps_the_model():
    pipeline = send_labelled_dialogs(400, overconfidence=2, bot_id="good")
    send_labelled_dialogs(400, pipeline, overconfidence=-2, bot_id="bad")
    good, bad, new = (
        score_probe_turn(pipeline, bot_id=bot_id).prediction.risk
        for bot_id in ("good", "bad", "new")
    )
    assert good < 0.2 and bad > 0.8 and new == 0.5


def test_by_default_a_burst_of_labels_changes_no_score_until_more_follow_an_hour_later():
    pipeline = Pipeline()
    learner = build_coordinator(pipeline.settings, b"key")._learning._learner
    pipeline.coordinator = Coordinator(pipeline.settings, None, learner)
    send_labelled_dialogs(300, pipeline, overconfidence=2, episode=int(pipeline.now))
    assert score_probe_turn(pipeline).prediction.risk == 0.5
    assert "warmup_seconds" in pipeline.get_records(LearnerReport)[-1].obstacle
    pipeline.advance_clock(3600)
    send_labelled_dialogs(30, pipeline, overconfidence=2, episode=int(pipeline.now))
    assert score_probe_turn(pipeline).calibration_id


@pytest.mark.parametrize(
    "relabel",
    [
        None,
        lambda rng, failed: not failed,
        lambda rng, failed: rng.random() < 0.2,
        lambda rng, failed: rng.random() < 0.5,
        lambda rng, failed: True,
    ],
    ids=["the model is right", "inverted", "random at 20%", "random at 50%", "constant"],
)
def test_labels_that_teach_nothing_or_nonsense_change_no_score(relabel):
    pipeline = build_pipeline()
    for _ in range(5):
        send_labelled_dialogs(100, pipeline, relabel)
    assert pipeline.get_records(LearnerReport) and not pipeline.get_records(BotCalibration)


def test_the_learner_steps_down_when_the_model_is_better_again():
    pipeline = send_labelled_dialogs(700, overconfidence=2)
    assert score_probe_turn(pipeline).calibration_id
    send_labelled_dialogs(300, pipeline)
    assert score_probe_turn(pipeline).prediction.risk == 0.5


def test_the_learner_never_suppresses_a_request():
    pipeline = send_labelled_dialogs(500, build_pipeline(), overconfidence=3)
    assert score_probe_turn(pipeline).calibration_id
    assert score_probe_turn(pipeline, "risk 0.01", operator_request=True).handoff
    assert score_probe_turn(pipeline, "fraud").prediction.risk >= 0.99


def test_disabling_the_learner_withdraws_its_weights_and_deletes_its_examples():
    pipeline = send_labelled_dialogs(300, overconfidence=2)
    state = pipeline.coordinator.collect_changes()
    pipeline.coordinator = Coordinator(pipeline.settings, None, BotLearners(is_enabled=False))
    pipeline.coordinator.restore(state)
    pipeline.advance_clock(1)
    assert score_probe_turn(pipeline).calibration_id is None
    assert pipeline.get_records(LearnerReport)[-1].obstacle
    assert sum(value is None for value in pipeline.coordinator.collect_changes().values()) == 300


@pytest.mark.parametrize("policy", [{}, {"risk_threshold": 0.6}])
def test_the_same_risks_reach_the_threshold_after_recalibration(policy):
    pipeline = build_pipeline(policy=policy)
    threshold = policy.get("risk_threshold", pipeline.scorer.threshold)
    send_labelled_dialogs(700, pipeline, overconfidence=2)
    below, above = (
        score_probe_turn(pipeline, f"risk {threshold + delta:.2f}") for delta in (-0.1, 0.1)
    )
    assert (below.handoff, above.handoff) == (False, True)
    assert above.prediction.risk < threshold


def test_a_repeated_label_is_learnt_once_and_a_changed_one_replaces_the_first():
    rng, pipeline = random.Random(0), build_pipeline()
    for _ in range(500):
        dialog = simulate_summary(rng, model="scripted", overconfidence=2)
        pipeline.submit_to_coordinator(
            replace(dialog, labels=Labels(outcome="solved")), dialog, dialog
        )
    assert finish_reviews(pipeline).get_records(LearnerReport)[-1].dialogs == 500
    assert score_probe_turn(pipeline).prediction.risk == pytest.approx(sigmoid(-2), abs=0.05)


def test_an_erased_dialog_leaves_the_checkpoint_and_the_weights():
    pipeline = send_labelled_dialogs(300, overconfidence=2)
    expected_id = score_probe_turn(pipeline).calibration_id
    dialog = simulate_summary(random.Random(1), model="scripted")
    pipeline.submit_to_coordinator(dialog, Erased(dialog.status.dialog_id, 1))
    assert count_stored_examples(finish_reviews(pipeline)) == 300
    assert len(pipeline.get_records(BotCalibration)) == 2
    assert score_probe_turn(pipeline).calibration_id == expected_id


def test_an_erasure_spares_another_bots_dialog_of_the_same_id():
    pipeline, dialog = build_pipeline(), simulate_summary(random.Random(1), model="scripted")
    pipeline.submit_to_coordinator(dialog, Erased(dialog.status.dialog_id, 2, spared_episodes=[1]))
    assert count_stored_examples(pipeline) == 1


def test_examples_expire_with_their_dialogs():
    pipeline = Pipeline(observers=[None, BotLearners(retention_seconds=86_400)])
    send_labelled_dialogs(10, pipeline, episode=int(pipeline.now))
    pipeline.advance_clock(2 * 86_400)
    assert count_stored_examples(pipeline) == 0


def test_state_is_bounded_and_a_busy_bot_does_not_evict_a_quiet_one(monkeypatch):
    monkeypatch.setattr(buffer, "_RESERVED_EXAMPLES", 100)
    monkeypatch.setattr(learners, "MAX_BOTS", 20)
    monkeypatch.setattr(buffer, "MAX_EXAMPLES", 300)
    pipeline = send_labelled_dialogs(200, overconfidence=2, bot_id="oldest")
    assert score_probe_turn(pipeline, bot_id="oldest").calibration_id
    for index in range(30):
        send_labelled_dialogs(2, pipeline, bot_id=f"bot{index}")
    assert score_probe_turn(pipeline, bot_id="oldest").calibration_id is None
    send_labelled_dialogs(600, pipeline, bot_id="busy")
    assert pipeline.get_records(LearnerReport)[-1].dialogs == 300 - 19 * 2
    assert count_stored_examples(pipeline) == 300


def test_a_busy_bot_keeps_its_examples_among_a_thousand_idle_ones():
    example = build_training_example(simulate_summary(random.Random(0)))
    examples = buffer.ExampleBuffer()
    for index in range(10_400):
        bot_id = f"idle{index % 999}" if index < 10_000 else "busy"
        examples.add(replace(example, bot_id=bot_id, episode=index), index)
    assert (examples.count_examples("busy"), len(examples)) == (300, buffer.MAX_EXAMPLES)


def test_verdicts_alone_activate_nothing():
    pipeline, rng = build_pipeline(), random.Random(0)
    for _ in range(300):
        summary = simulate_summary(rng, model="scripted", overconfidence=2)
        summary.labels = Labels(verdict="right_call" if summary.labels.failed else "false_alarm")
        pipeline.submit_to_coordinator(summary)
    assert count_stored_examples(finish_reviews(pipeline)) == 300
    assert score_probe_turn(pipeline).calibration_id is None


def test_a_dialog_that_a_human_rescued_is_the_bots_failure():
    pipeline = Pipeline()
    pipeline.send(
        make_bot_turn(),
        make_user_turn(),
        make_agent_turn(),
        make_user_turn(),
        make_end(outcome="solved"),
    )
    assert (get_last_example(pipeline).failed, len(get_last_example(pipeline).samples)) == (True, 2)


def test_the_holdout_keeps_its_share_with_the_bot_but_never_refuses_a_request():
    pipeline = Pipeline(policy={"mode": "live"}, learning={"holdout": 0.2})
    pipeline.send(*(make_user_turn("risk 0.9", f"d{number}") for number in range(500)))
    holdout_ids = {
        dialog.dialog_id
        for dialog in pipeline.get_dialogs()
        if dialog.mode == "holdout" and dialog.flagged
    }
    assert 70 < len(holdout_ids) < 130
    handed_off = {handoff.dialog_id for handoff in pipeline.get_handoffs()}
    assert len(handed_off) == 500 - len(holdout_ids) and not handed_off & holdout_ids

    requesting_id, remaining_id, *_ = sorted(holdout_ids)
    pipeline.send(
        make_user_turn(dialog_id=requesting_id, operator_request=True),
        make_end(remaining_id, outcome="not_solved"),
    )
    assert requesting_id in {handoff.dialog_id for handoff in pipeline.get_handoffs()}
    assert get_last_example(pipeline).is_fair


def test_a_trace_keeps_rows_of_one_feature_space_only():
    trace, features = Trace(), DialogFeatures(FeatureSpace("encoder", (1,)), b"00")
    for one in (features, features, None, features):
        prediction = Prediction(0.5, features=one)
        trace.add(Turn("d", "user"), prediction, "model", is_call=False, with_human=False)
    assert [snapshot.position for snapshot in trace.snapshots] == [3]


def test_a_long_dialog_is_sampled_throughout_at_a_fixed_size():
    pipeline = Pipeline()
    pipeline.send(
        *[make_user_turn("risk 0.1")] * 100,
        *[make_user_turn("risk 0.7")] * 100,
        make_end(outcome="solved"),
    )
    example = get_last_example(pipeline)
    assert (len(example.samples), len(example.snapshots), example.snapshots[0].position) == (
        8,
        3,
        199,
    )
    assert len({sample[0] for sample in example.samples}) == 2
