"""The learner in live mode without a holdout, where handoffs censor the riskiest outcomes."""

import random

import pytest

from tests.learning.test_online import (
    build_pipeline,
    count_stored_examples,
    finish_reviews,
    get_last_example,
    score_probe_turn,
)
from tests.learning.traffic import simulate_summary
from tests.support.pipeline import Pipeline, make_end, make_feedback, make_user_turn
from turnwatch_core.events import Labels
from turnwatch_core.learning.calibration import sigmoid
from turnwatch_core.learning.examples import build_training_example
from turnwatch_inference.online.imputing import impute_targets

THRESHOLD = 0.7


def send_live_dialogs(count, label_share, handoff_labels):
    """The model is too high by 1.5 logits, and hands off a fifth of the dialogs."""
    pipeline = build_pipeline(policy={"mode": "live", "risk_threshold": THRESHOLD})
    rng, summaries = random.Random(0), []
    for _ in range(count):
        summary = simulate_summary(rng, model="scripted", overconfidence=1.5, mode="live")
        if sigmoid(summary.trace.peak[0]) >= THRESHOLD:
            summary.status.flagged = summary.status.intervened = True
            summary.labels = handoff_labels(summary.labels.failed)
        elif rng.random() >= label_share:
            summary.labels = Labels()
        summaries.append(summary)
    pipeline.submit_to_coordinator(*summaries)
    return finish_reviews(pipeline)


@pytest.mark.parametrize("label_share", [1, 0.3])
@pytest.mark.parametrize(
    "handoff_labels",
    [
        lambda failed: Labels(),
        lambda failed: Labels(outcome="solved"),
        lambda failed: Labels(verdict="right_call" if failed else "false_alarm"),
    ],
    ids=["unlabelled", "solved by the agent", "verdicts"],
)
def test_risks_and_budget_are_unbiased_however_handoffs_are_labelled(label_share, handoff_labels):
    pipeline = send_live_dialogs(int(600 / label_share), label_share, handoff_labels)
    below, above = (score_probe_turn(pipeline, f"risk {risk}") for risk in (0.62, 0.77))
    assert (below.handoff, above.handoff) == (False, True)
    assert below.prediction.risk == pytest.approx(sigmoid(0.49 - 1.5), abs=0.08)
    assert above.prediction.risk == pytest.approx(sigmoid(1.21 - 1.5), abs=0.1)


def test_a_bot_without_labels_stores_no_examples():
    assert count_stored_examples(send_live_dialogs(100, 0, lambda failed: Labels())) == 0


def test_a_handed_off_dialog_ends_at_the_handoff_and_only_a_verdict_gives_its_outcome():
    pipeline = Pipeline(policy={"mode": "live"})
    pipeline.send(*(make_user_turn(f"risk {risk}") for risk in (0.1, 0.9, 0.2)), make_end())
    example = get_last_example(pipeline)
    assert (example.failed, example.is_censored, example.snapshots[0].position) == (None, True, 1)
    pipeline.send(make_feedback(outcome="solved"))
    assert get_last_example(pipeline).failed is None
    pipeline.send(make_feedback(verdict="right_call"))
    assert get_last_example(pipeline).failed is True


def test_a_handoff_by_the_learner_is_imputed_with_the_learners_risk():
    pipeline = send_live_dialogs(300, 1, lambda failed: Labels())
    turn = score_probe_turn(pipeline, "risk 0.9")
    pipeline.send(make_end(turn.event.dialog_id))
    observed = build_training_example(simulate_summary(random.Random(0), model="scripted"))
    targets = impute_targets([observed, get_last_example(pipeline)])
    assert turn.calibration_id and list(targets) == [observed.failed, turn.prediction.risk]
