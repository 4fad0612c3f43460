import pytest

from tests.support.pipeline import Pipeline, make_user_turn
from turnwatch_core.isolation import MODEL_FAILED


def inject_model_failure(pipeline, should_fail):
    score = pipeline.scorer.score

    def score_or_fail(requests):
        if any(should_fail(turn.text) for request in requests for turn in request.turns):
            raise IndexError
        return score(requests)

    pipeline.scorer.score = score_or_fail
    return pipeline


@pytest.mark.parametrize("dialogs", [1, 2, 9])
def test_a_dialog_that_breaks_the_model_says_so_and_harms_no_other(dialogs):
    pipeline = inject_model_failure(Pipeline(), lambda text: text == "poison")
    others = [make_user_turn("risk 0.9", f"d{number}") for number in range(1, dialogs)]
    pipeline.send(*others[::2], make_user_turn("poison", "d0"), *others[1::2])
    pipeline.send(make_user_turn("a person, please", "d0", operator_request=True))
    scores = [(turn.event.dialog_id, turn.prediction) for turn in pipeline.get_turns()]
    assert [prediction.reasons for name, prediction in scores if name == "d0"] == [
        [MODEL_FAILED]
    ] * 2
    assert [prediction.risk for name, prediction in scores if name != "d0"] == [0.9] * (dialogs - 1)
    assert len(pipeline.get_handoffs()) == dialogs


def test_a_model_that_fails_on_everything_raises():
    with pytest.raises(IndexError):
        inject_model_failure(Pipeline(), lambda text: True).send(make_user_turn())
