"""The learner on the starter model's features, through the step and the coordinator."""

import random

import pytest
from msgspec.structs import replace

from tests.learning.test_online import build_pipeline, finish_reviews
from tests.support.pipeline import make_bot_turn, make_end, make_user_turn
from turnwatch_core.messages import Promote, Started
from turnwatch_core.records import BotCalibration, ScoredTurn, StoredModel
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_inference.online import BotLearners
from turnwatch_streams.coordinator import Coordinator
from turnwatch_streams.step import DialogStep

# This bot fails whenever it mentions the warehouse, which no general model could know.
FAILING_REPLY, GOOD_REPLY = "I have passed that to our warehouse.", "It will be with you on Monday."


def make_turns(dialog_id, reply, item="lamp"):
    return [
        make_bot_turn("Hello, how can I help?", dialog_id, bot_id="shop"),
        make_user_turn(f"When will my {item} arrive?", dialog_id),
        make_bot_turn(reply, dialog_id),
        make_user_turn("Okay.", dialog_id),
    ]


@pytest.fixture(scope="module")
def scorer():
    return load_scorer()


def teach_dialogs(pipeline, count):
    rng, events = random.Random(pipeline.offset), []
    for index in range(count):
        dialog_id, is_failing = f"d{pipeline.offset}-{index}", rng.random() < 0.4
        item = rng.choice(["lamp", "sofa", "desk", "chair", "order"])
        events += make_turns(dialog_id, FAILING_REPLY if is_failing else GOOD_REPLY, item)
        events.append(make_end(dialog_id, outcome="not_solved" if is_failing else "solved"))
    pipeline.send(*events)
    return finish_reviews(pipeline)


@pytest.fixture
def pipeline(scorer):
    pipeline = build_pipeline()
    pipeline.step = DialogStep(scorer, pipeline.settings)
    yield teach_dialogs(pipeline, 80)
    pipeline.step.drop_caches()


def score_dialog(pipeline, reply, is_batched=True):
    turns = make_turns(f"probe{pipeline.offset}", reply, "mirror")
    for batch in [turns] if is_batched else [[turn] for turn in turns]:
        pipeline.send(*batch)
    return pipeline.get_records(ScoredTurn)[-len(turns) :]


def get_risks(turns):
    return [turn.prediction.risk for turn in turns]


def test_it_learns_what_fails_for_this_bot_and_names_the_turn(pipeline):
    failing, good = (score_dialog(pipeline, reply) for reply in (FAILING_REPLY, GOOD_REPLY))
    assert get_risks(failing)[-1] > 0.7 and get_risks(good)[-1] < 0.2
    assert get_risks(failing)[:2] == pytest.approx(get_risks(good)[:2], abs=1e-5)
    assert "turn 3" in failing[-1].prediction.reasons[-1] and not good[-1].prediction.reasons


def test_scores_are_the_same_turn_by_turn_and_after_a_restart(pipeline, scorer):
    expected = get_risks(score_dialog(pipeline, FAILING_REPLY))
    state = pipeline.step.collect_changes()
    pipeline.step = DialogStep(scorer, pipeline.settings)
    pipeline.step.restore({key: value for key, value in state.items() if value})
    actual = get_risks(score_dialog(pipeline, FAILING_REPLY, is_batched=False))
    assert actual == pytest.approx(expected, abs=1e-5)


def test_a_restarted_coordinator_announces_the_same_weights(pipeline):
    state = pipeline.coordinator.collect_changes()
    pipeline.coordinator = Coordinator(pipeline.settings, None, BotLearners())
    pipeline.coordinator.restore(state)
    pipeline.submit_to_coordinator(Started())
    first, last = finish_reviews(pipeline).get_records(BotCalibration)
    assert last.weights == first.weights


class PromotedScorer:
    """The starter under another version and, with `space`, as if with another encoder."""

    def __init__(self, scorer, space=None):
        self.version, self.threshold, self.forget = "promoted", scorer.threshold, scorer.forget
        self._scorer, self._space = scorer, space

    def score(self, requests):
        results = self._scorer.score(requests)
        for prediction in (one for row in results for one in row if self._space):
            space = replace(prediction.features.space, space_id=self._space)
            prediction.features = replace(prediction.features, space=space)
        return results


@pytest.mark.parametrize("space", [None, "other encoder"])
def test_after_a_promotion_it_is_refitted_and_keeps_the_examples_of_its_encoder(
    pipeline, scorer, space
):
    pipeline.loader.get_scorer = lambda model, wait: PromotedScorer(scorer, space)
    pipeline.run_command(Promote, StoredModel("promoted", "digest"))
    last = score_dialog(pipeline, FAILING_REPLY)[-1]
    assert (last.model_version, last.calibration_id) == ("promoted", None)
    assert pipeline.get_dialogs()[-1].threshold == scorer.threshold
    assert get_risks(score_dialog(teach_dialogs(pipeline, 60), FAILING_REPLY))[-1] > 0.7
    assert len(pipeline.coordinator._learning._learner._buffer.select_examples("shop")) == (
        60 if space else 140
    )
