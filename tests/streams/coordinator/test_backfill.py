"""History that is sent under the id of a live dialog, as when the id is a phone number."""

import pytest

from tests.support.pipeline import (
    START,
    Pipeline,
    make_agent_turn,
    make_assignment,
    make_bot_turn,
    make_end,
    make_request,
    make_user_turn,
)

YESTERDAY = START - 86_400
RECORDINGS = [
    [make_user_turn("old"), make_bot_turn("old"), make_end()],
    [make_user_turn("old"), make_agent_turn(agent_id="a")],
    [make_user_turn("old"), make_assignment("a")],
    [make_request()],
]
STYLES = [
    {"history": True},
    {"history": True, "timestamp": YESTERDAY},
    {"history": True, "timestamp": START - 3600},
    {"timestamp": YESTERDAY},
]


def send_live(pipeline, *events):
    pipeline.advance_clock(40)
    pipeline.send(*(event | {"timestamp": pipeline.now} for event in events))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("recording", RECORDINGS)
@pytest.mark.parametrize("need", [make_request(), make_user_turn("risk 0.9 failure")])
@pytest.mark.parametrize("is_need_first", [False, True])
def test_a_recording_does_not_keep_a_customer_from_a_person(style, recording, need, is_need_first):
    pipeline = Pipeline(policy={"mode": "live"})
    send_live(pipeline, need if is_need_first else make_user_turn())
    pipeline.advance_clock(1)
    pipeline.send(*(event | style for event in recording))
    if not is_need_first:
        send_live(pipeline, make_bot_turn())
        send_live(pipeline, need)
    [handoff] = [handoff for handoff in pipeline.get_handoffs() if handoff.status != "shadow"]
    assert (handoff.occupies_agent, handoff.picked_up_at) == (True, None)
    assert (handoff.trigger == "request") == ("operator_request" in need)
    assert list(pipeline.get_message_ids()) == ["d"]


@pytest.mark.parametrize("style", STYLES)
def test_a_recording_does_not_take_a_dialog_from_its_agent(style):
    pipeline = Pipeline(policy={"mode": "live"})
    send_live(pipeline, make_agent_turn(agent_id="a"))
    pipeline.send(make_agent_turn("old", agent_id="a") | style)
    send_live(pipeline, make_request())
    assert pipeline.get_handoffs() == []


@pytest.mark.parametrize(("bot_lag_seconds", "state"), [(0, "open"), (300, "closed")])
def test_a_delayed_end_does_not_end_what_the_customer_wrote_since(bot_lag_seconds, state):
    pipeline = Pipeline(policy={"mode": "live"})
    pipeline.send(make_bot_turn(timestamp=START - bot_lag_seconds))
    pipeline.advance_clock(310)
    pipeline.send(make_request(timestamp=pipeline.now))
    pipeline.advance_clock(1)
    pipeline.send(make_end(timestamp=START + 10))
    assert [dialog.state for dialog in pipeline.get_dialogs()] == [state]


@pytest.mark.parametrize("age_seconds", [300, 86_400])
def test_an_old_end_closes_the_undated_transcript_that_it_came_with(age_seconds):
    pipeline = Pipeline(policy={"mode": "live"})
    pipeline.send(make_request(), make_end(timestamp=START - age_seconds))
    assert (pipeline.get_dialogs()[0].state, pipeline.get_message_ids()) == ("closed", {})
