import msgspec
import pytest

from tests.support.pipeline import START, Pipeline, make_end, make_feedback, make_user_turn
from turnwatch_core.connectors.openai import to_events
from turnwatch_core.messages import Erase
from turnwatch_core.records import Labelled, ScoredTurn
from turnwatch_streams.step.erasures import hash_turn_id

LONG_ID = "message-0f3a9918"
NEXT_MONTH = START + 30 * 86_400


@pytest.fixture
def pipeline():
    """A month after the dialog was erased, and after a restart."""
    pipeline = Pipeline()
    hashes = [hash_turn_id("1"), hash_turn_id(LONG_ID)]
    assert pipeline.run_command(Erase, "d", pipeline.now, hashes, via=pipeline.submit) is None
    pipeline.advance_clock(NEXT_MONTH - START)
    pipeline.restart()
    return pipeline


@pytest.mark.parametrize(
    "fields",
    [
        {"timestamp": START - 1},
        {"turn_id": LONG_ID},
        {"turn_id": "1", "timestamp": NEXT_MONTH, "history": True},
        {"turn_id": LONG_ID, "timestamp": NEXT_MONTH},
        {"turn_id": "numbered by the export", "history": True},
    ],
)
def test_an_erased_turn_is_never_stored_again(pipeline, fields):
    pipeline.send(make_user_turn("secret", **fields), make_end(category="secret"))
    assert pipeline.get_records(ScoredTurn) == pipeline.get_records(Labelled) == []


@pytest.mark.parametrize(
    "fields", [{}, {"turn_id": "1"}, {"timestamp": 5}, {"turn_id": "1", "timestamp": NEXT_MONTH}]
)
def test_a_customer_who_comes_back_is_heard(pipeline, fields):
    pipeline.send(make_user_turn("hello", **fields), make_end(nps=9))
    assert len(pipeline.get_records(ScoredTurn)) == len(pipeline.get_records(Labelled)) == 1


def erase_dialog(pipeline, turn_ids=(), spared=None):
    arguments = "d", pipeline.now, list(map(hash_turn_id, turn_ids)), spared or {}
    assert pipeline.run_command(Erase, *arguments, via=pipeline.submit) is None
    pipeline.records.clear()


def test_a_retry_soon_after_the_erasure_is_dropped():
    pipeline = Pipeline()
    erase_dialog(pipeline, ["1"])
    pipeline.advance_clock(600)
    pipeline.send(make_user_turn("secret", turn_id="1"))
    assert pipeline.get_turns() == []


@pytest.mark.parametrize("delay_seconds", [10, 86_400])
def test_a_resent_history_does_not_bring_erased_turns_back(delay_seconds):
    pipeline = Pipeline()

    def send_history(*texts):
        roles = ["user", "assistant"] * len(texts)
        messages = [{"role": roles[index], "content": text} for index, text in enumerate(texts)]
        pipeline.send(*msgspec.to_builtins(to_events({"dialog_id": "d", "messages": messages})))

    send_history("secret", "noted")
    erase_dialog(pipeline, [turn.event.turn_id for turn in pipeline.get_turns()])
    pipeline.advance_clock(delay_seconds)
    send_history("secret", "noted", "again", "yes")
    send_history("secret", "noted", "again", "yes", "thanks", "bye")
    assert [turn.event.text for turn in pipeline.get_turns()] == ["again", "yes", "thanks", "bye"]


@pytest.mark.parametrize("bot_id", ["kept", None])
@pytest.mark.parametrize(("age_seconds", "episode"), [(10, int(START)), (86_400, None)])
def test_another_bots_late_labels_outlive_an_erasure(bot_id, age_seconds, episode):
    pipeline = Pipeline()
    pipeline.send(make_user_turn(bot_id="kept"), make_end())
    pipeline.advance_clock(age_seconds)
    erase_dialog(pipeline, spared={"kept": [int(START)]})
    pipeline.advance_clock(5)
    pipeline.send(make_feedback(bot_id=bot_id, nps=9))
    assert [labelled.episode for labelled in pipeline.get_records(Labelled)] == [episode]
