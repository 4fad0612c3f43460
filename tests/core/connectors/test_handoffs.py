"""Who has a dialog, by what its platform reports: from payloads to handoffs, in live mode."""

from functools import partial

import msgspec
import pytest

from tests.support.pipeline import Pipeline
from tests.support.platforms import (
    AT,
    CHATWOOT,
    make_chatwoot_message,
    make_dialogflow_row,
    make_rasa_event,
)
from turnwatch_core.connectors import chatwoot, dialogflow, rasa, retell, vapi
from turnwatch_core.messages import Delivered, SetAgent
from turnwatch_core.records import AgentProfile, Alert, Labelled
from turnwatch_core.settings import Rasa

REQUEST = "a person, please"
TAKEN = {"id": 1, "status": "open", "meta": {"assignee": {"id": 7}, "assignee_type": "User"}}
map_rasa_event = partial(rasa.to_events, settings=Rasa())
map_chatwoot_webhook = partial(chatwoot.to_events, settings=CHATWOOT)


def run_payloads(to_events, payloads, pipeline=None):
    """The scripted scorer reads no words, so `REQUEST` is marked as a request here."""
    pipeline = pipeline or Pipeline(now=AT + 30, policy={"mode": "live"})
    for payload in payloads:
        events = msgspec.to_builtins(to_events(payload))
        pipeline.send(
            *(event | {"operator_request": event.get("text") == REQUEST} for event in events)
        )
    return pipeline


def make_chatwoot_update(conversation, event="conversation_updated"):
    return conversation | {"event": event, "updated_at": AT + 2}


@pytest.mark.parametrize(("kinds", "count"), [([], 1), (["pause"], 0), (["pause", "resume"], 1)])
def test_a_paused_rasa_bot_has_handed_over(kinds, count):
    payloads = [make_rasa_event("user", text="hi")]
    payloads += [make_rasa_event(kind, at) for at, kind in enumerate(kinds, 1)]
    pipeline = run_payloads(map_rasa_event, [*payloads, make_rasa_event("user", 5, text=REQUEST)])
    assert len(pipeline.get_message_ids()) == count


def test_the_case_of_a_rasa_events_type_does_not_matter():
    events = [map_rasa_event(make_rasa_event(kind, text="hi")) for kind in ("user", "User")]
    assert events[0] == events[1] != []


def test_rasas_default_sender_raises_an_alert_and_is_not_transferred():
    pipeline = run_payloads(map_rasa_event, [make_rasa_event("user", 0, "default", text=REQUEST)])
    assert pipeline.get_message_ids() == {}
    assert [alert.kind for alert in pipeline.get_records(Alert)] == ["data_quality"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["shop", "bank", "rasa"]),
        ({"bot_id": "all"}, ["all", "all", "all"]),
        ({"url": "http://rasa.test", "assistants": {"bank": {}}}, ["rasa", "bank", "rasa"]),
    ],
)
def test_rasa_bots_are_told_apart_by_their_assistant_id(settings, expected):
    payloads = [
        make_rasa_event("bot", metadata={"assistant_id": id}) for id in ("shop", "bank", None)
    ]
    assert [rasa.to_events(event, Rasa(**settings))[0].bot_id for event in payloads] == expected


ECHO = {"message_type": "outgoing", "sender": None, "content_attributes": {"external_echo": True}}
GREETING, ASKS = make_chatwoot_message(0, "hi"), make_chatwoot_message(5, REQUEST)
PENDING = make_chatwoot_update(TAKEN | {"status": "pending"}, "conversation_status_changed")


@pytest.mark.parametrize(
    ("payloads", "count"),
    [
        ([GREETING, ASKS], 1),
        ([ASKS | {"conversation": TAKEN}], 0),
        ([GREETING, make_chatwoot_update(TAKEN), ASKS], 0),
        ([GREETING | {"conversation": TAKEN}, PENDING, ASKS], 1),
        (
            [
                ASKS
                | {"conversation": TAKEN | {"meta": TAKEN["meta"] | {"assignee_type": "AgentBot"}}}
            ],
            1,
        ),
        ([GREETING, make_chatwoot_message(1, "Hello", **ECHO), ASKS], 0),
    ],
    ids=["bot", "assigned", "updated", "handed back", "bot assignee", "echo"],
)
def test_a_chatwoot_conversation_that_a_person_has_is_not_transferred(payloads, count):
    assert len(run_payloads(map_chatwoot_webhook, payloads).get_message_ids()) == count


def test_a_chatwoot_assignee_answers_a_handoff_that_is_under_way():
    payloads = [GREETING | {"content": REQUEST}, make_chatwoot_update(TAKEN)]
    [handoff] = run_payloads(map_chatwoot_webhook, payloads).get_handoffs()
    assert (handoff.agent_id, handoff.picked_up_at is None) == ("7", False)


@pytest.mark.parametrize(("answers", "expected"), [(True, "7"), (False, "9")])
def test_chatwoots_echo_of_an_offer_is_no_pickup(answers, expected):
    pipeline = Pipeline(now=AT + 30, policy={"mode": "live", "reports_pickup": True})
    pipeline.run_command(SetAgent, AgentProfile(agent_id="7"))
    run_payloads(map_chatwoot_webhook, [GREETING | {"content": REQUEST}], pipeline)
    pipeline.submit_to_coordinator(Delivered(*pipeline.coordinator.deliveries, "delivered"))
    pipeline.run_command(SetAgent, AgentProfile(agent_id="9"))
    agent = {"message_type": "outgoing", "sender": {"id": 7, "type": "user"}}
    payloads = [
        make_chatwoot_update(TAKEN),
        make_chatwoot_message(5, "hi?") | {"conversation": TAKEN},
    ]
    payloads += [make_chatwoot_message(6, "Hello", **agent)] * answers
    run_payloads(map_chatwoot_webhook, payloads, pipeline)
    pipeline.advance_clock(pipeline.settings.routing.pickup_seconds)
    [handoff] = pipeline.get_handoffs()
    assert (handoff.agent_id, handoff.picked_up_at is not None) == (expected, answers)


def test_a_chatwoot_goodbye_after_the_end_leaves_the_rating_to_the_real_episode():
    resolved = {"id": 1, "status": "resolved"}
    goodbye = make_chatwoot_message(5, "Bye", message_type="outgoing", sender=None)
    answer = {"submitted_values": {"csat_survey_response": {"rating": 1}}}
    survey = {
        "event": "message_updated",
        "content_type": "input_csat",
        "content_attributes": answer,
    }
    end = make_chatwoot_update(resolved, "conversation_status_changed")
    payloads = [GREETING, end, goodbye | {"conversation": resolved}, goodbye | survey]
    pipeline = run_payloads(map_chatwoot_webhook, payloads)
    [dialog], [labelled] = pipeline.get_dialogs(), pipeline.get_records(Labelled)
    assert (labelled.episode, labelled.labels.satisfaction) == (dialog.episode, "unsatisfied")


def test_a_chatwoot_voice_note_is_read_once_it_is_transcribed():
    note = make_chatwoot_message(1, None, attachments=[{"transcribed_text": ""}])
    update = note | {"event": "message_updated", "attachments": [{"transcribed_text": "my parcel"}]}
    pipeline = run_payloads(map_chatwoot_webhook, [note, update, update])
    assert [turn.event.text for turn in pipeline.get_turns()] == ["my parcel"]


def test_a_growing_utterance_is_one_turn():
    def make_update(text):
        messages = [{"role": "user", "message": text, "time": AT * 1000}]
        return {
            "message": {"type": "conversation-update", "call": {"id": "c"}, "messages": messages}
        }

    pipeline = run_payloads(vapi.to_events, map(make_update, ["my", "my parcel", "my"]))
    assert [turn.event.text for turn in pipeline.get_turns()] == ["my parcel"]


@pytest.mark.parametrize(("ending", "count"), [({}, 1), ({"end_timestamp": (AT + 25) * 1000}, 0)])
def test_a_call_that_is_reported_after_its_end_is_not_transferred(ending, count):
    call = {"call_id": "c", "start_timestamp": AT * 1000} | ending
    call["transcript_object"] = [{"role": "user", "content": REQUEST}]
    pipeline = run_payloads(retell.to_events, [call, call])
    assert (len(pipeline.get_message_ids()), len(pipeline.get_turns())) == (count, 1)


def test_a_dialogflow_button_is_a_turn_and_its_handoff_an_escalation():
    row = make_dialogflow_row(
        1,
        triggerIntent="projects/p/intents/7",
        match={"intent": {"displayName": "order.status"}},
        responseMessages=[{"liveAgentHandoff": {}}],
    )
    pipeline = run_payloads(dialogflow.to_events, [row])
    [turn], [dialog] = pipeline.get_turns(), pipeline.get_dialogs()
    assert (turn.event.text, dialog.with_human, dialog.state) == ("order status", True, "closed")
