"""What is particular to each platform."""

import hmac
import json
import random
from base64 import b64encode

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
from turnwatch_core.connectors import chatwoot, dialogflow, rasa, twilio
from turnwatch_core.errors import InputError
from turnwatch_core.events import End, Feedback
from turnwatch_core.settings import Rasa


def map_rasa_event(*arguments, **fields):
    return rasa.to_events(make_rasa_event(*arguments, **fields), Rasa())


def map_chatwoot_message(*arguments, **fields):
    return chatwoot.to_events(make_chatwoot_message(*arguments, **fields), CHATWOOT)


def map_twilio_callback(form, **fields):
    return twilio.to_events({"form": {"CallSid": "CA1"} | form} | fields)


def get_episode_texts(events):
    pipeline = Pipeline()
    for event in events:
        pipeline.send(msgspec.to_builtins(event))
    turns = pipeline.get_turns()
    numbers = sorted({turn.episode for turn in turns})
    return [[turn.event.text for turn in turns if turn.episode == number] for number in numbers]


def test_a_rasa_fallback_is_no_match_without_a_confidence():
    [turn] = map_rasa_event(
        "user", parse_data={"intent": {"name": "nlu_fallback", "confidence": 0.7}}
    )
    assert (turn.status, turn.intent, turn.intent_confidence) == ("no_match", None, None)


def test_rasa_events_that_we_or_a_reminder_injected_are_not_turns():
    assert map_rasa_event("user", text="EXTERNAL: turnwatch_handoff") == []
    assert map_rasa_event("user", text="x", metadata={"is_external": True}) == []


def test_a_rasa_button_keeps_its_name_and_loses_its_values():
    assert map_rasa_event("user", text='/request_human{"name": "x"}')[0].text == "request human"


def test_a_rasa_restart_opens_one_new_episode():
    events = map_rasa_event("session_started") + map_rasa_event("user", 1, text="a")
    events += map_rasa_event("restart", 2) + map_rasa_event("session_started", 3)
    assert get_episode_texts(events + map_rasa_event("user", 4, text="b")) == [["a"], ["b"]]


def test_a_rasa_channel_that_opens_the_session_makes_no_dialog_of_it():
    events = map_rasa_event("session_started") + map_rasa_event("user", 1, text="/session_start")
    events += map_rasa_event("session_started", 2) + map_rasa_event("bot", 3, text="Hello")
    assert get_episode_texts(events) == [["Hello"]]


def test_a_rasa_hang_up_or_closed_session_is_the_end():
    end = End(dialog_id="web-1", timestamp=AT)
    assert map_rasa_event("user", text="/session_end") == map_rasa_event("session_ended") == [end]
    assert map_rasa_event("bot", text="/session_end")[0].text == "/session_end"


@pytest.mark.parametrize("channel", ["twilio_media_streams", "audiocodes_stream", "jambonz_stream"])
def test_silence_on_a_rasa_call_is_no_input(channel):
    parse = {"intent": {"name": "silence_timeout", "confidence": 1.0}}
    [turn] = map_rasa_event(
        "user", text="/silence_timeout", parse_data=parse, input_channel=channel
    )
    assert (turn.channel, turn.status, turn.text, turn.intent) == ("ivr", "no_input", None, None)


@pytest.mark.parametrize("seed", range(5))
def test_unkeyed_rasa_events_are_put_back_in_order(seed):
    events = map_rasa_event("session_started", -1)
    events += [map_rasa_event("user", at, text=text)[0] for at, text in enumerate("abcd")]
    random.Random(seed).shuffle(events)
    assert get_episode_texts(events) == [list("abcd")]


def test_chatwoot_tells_people_from_bots_and_notices():
    def identify_speaker(sender, settings=CHATWOOT, kind="outgoing"):
        message = make_chatwoot_message(1, "hi", message_type=kind, sender=sender)
        [turn] = chatwoot.to_events(message, settings)
        return turn.role, turn.agent_id, turn.activity_type

    person = {"id": 9, "type": "user"}
    assert identify_speaker(person) == ("agent", "9", None)
    assert identify_speaker(person, CHATWOOT.model_copy(update={"bot_user_ids": [9]}))[0] == "bot"
    assert identify_speaker(None, kind="template") == ("bot", None, "announcement")


def test_chatwoot_notes_surveys_and_our_status_change_are_not_turns():
    assert map_chatwoot_message(1, "note", message_type="outgoing", private=True) == []
    assert (
        map_chatwoot_message(1, "Rate us", message_type="template", content_type="input_csat") == []
    )
    opened = {"event": "conversation_status_changed", "id": 1, "status": "open"}
    assert chatwoot.to_events(opened, CHATWOOT) == []


def test_a_resolved_chatwoot_conversation_can_reopen():
    resolved = {"event": "conversation_status_changed", "id": 1, "status": "resolved"}
    end = chatwoot.to_events(resolved | {"updated_at": AT + 2}, CHATWOOT)
    assert get_episode_texts(map_chatwoot_message(1, "a") + end + map_chatwoot_message(5, "b")) == [
        ["a"],
        ["b"],
    ]


def test_chatwoot_answers_come_as_updates():
    def map_update(content_type, values):
        fields = {"content_type": content_type, "content_attributes": {"submitted_values": values}}
        return map_chatwoot_message(
            1, "?", event="message_updated", message_type="template", **fields
        )

    assert map_update("input_csat", {"csat_survey_response": {"rating": 2}}) == [
        Feedback(dialog_id="chatwoot-3-1", bot_id="chatwoot", satisfaction="unsatisfied")
    ]
    [turn] = map_update("input_select", [{"title": "Returns", "value": "r"}])
    assert (turn.role, turn.text) == ("user", "Returns")
    assert map_update("text", None) == []


def test_another_chatwoot_account_is_refused():
    with pytest.raises(InputError, match="account"):
        map_chatwoot_message(1, "a", account={"id": 4})


def test_a_chatwoot_signature_covers_the_body_and_expires():
    signature = "sha256=" + hmac.new(b"secret", b"1000.{}", "sha256").hexdigest()
    assert chatwoot.is_signed(b"{}", "1000", signature, "secret", now=1100)
    assert not chatwoot.is_signed(b"[]", "1000", signature, "secret", now=1100)
    assert not chatwoot.is_signed(b"{}", "1000", signature, "secret", now=2000)
    assert not chatwoot.is_signed(b"{}", "9" * 5000, "é", "secret", now=1100)


@pytest.mark.parametrize(
    ("url", "confidence", "is_signed"),
    [
        ("https://ivr.example.com/gather", "0.41", True),
        ("https://ivr.example.com:443/gather", "0.41", True),
        ("https://ivr.example.com/gather", "0.99", False),
        ("https://ivr.example.com/other", "0.41", False),
        ("https://[:x", "0.41", False),
    ],
)
def test_a_twilio_signature_covers_the_url_and_the_form(url, confidence, is_signed):
    form = {
        "SpeechResult": "talk to a person",
        "CallSid": "CA0123456789abcdef0123456789abcdef",
        "CallStatus": "in-progress",
        "Confidence": confidence,
        "From": "+12025550143",
    }
    callback = twilio.TwilioCallback(form, url=url, signature="kj9CdutGNAYuZVvk32xDFYwhY94=")
    assert twilio.is_signed(callback, ["example-token"]) == is_signed


@pytest.mark.parametrize(
    ("url", "signed_suffix", "algorithm", "is_signed"),
    [
        ("https://ivr.example.com/", "CallSidCA1Digits1", "sha256", True),
        ("https://ivr.example.com/?CallSid=CA1&Digits=1", "", "sha1", True),
        ("https://ivr.example.com/?CallSid=CA1&Digits=2", "", "sha1", False),
        ("https://ivr.example.com/", "", "sha256", False),
    ],
)
def test_twilio_signs_with_a_shared_key_and_signs_a_get_by_its_url(
    url, signed_suffix, algorithm, is_signed
):
    signature = b64encode(hmac.digest(b"key", (url + signed_suffix).encode(), algorithm)).decode()
    callback = twilio.TwilioCallback(
        {"CallSid": "CA1", "Digits": "1"}, url=url, signature=signature
    )
    assert twilio.is_signed(callback, ["token", "key"]) == is_signed


def test_twilio_silence_differs_from_the_first_request():
    assert [turn.role for turn in map_twilio_callback({}, reply="Welcome")] == ["bot"]
    assert [turn.status for turn in map_twilio_callback({}, after_gather=True)] == ["no_input"]


def test_twilio_keys_partial_results_and_hang_ups():
    [turn] = map_twilio_callback({"Digits": "012"})
    assert (turn.text, turn.modality, turn.channel) == ("012", "dtmf", "ivr")
    assert map_twilio_callback({"UnstableSpeechResult": "tal"}, after_gather=True) == []
    hung_up = {"CallStatus": "completed", "Digits": "hangup"}
    assert map_twilio_callback(hung_up, after_gather=True) == [
        End(dialog_id="CA1", bot_id="twilio")
    ]


@pytest.mark.parametrize(
    ("form", "customer"),
    [
        ({"From": "+12025550143", "To": "+12025550100"}, "+12025550143"),
        (
            {"From": "+12025550100", "To": "+12025550143", "Direction": "outbound-api"},
            "+12025550143",
        ),
        ({"From": "Anonymous"}, None),
        ({"From": "+266696687"}, None),
        ({"From": ""}, None),
        ({"From": "client:Anonymous"}, None),
        ({"From": "sip:anonymous@sip.example.com"}, None),
        ({"From": "sip:x@anonymous.invalid;transport=tls"}, None),
        ({"From": "client:anonymous-7"}, "client:anonymous-7"),
    ],
)
def test_the_twilio_customer_is_the_far_end_unless_withheld(form, customer):
    assert map_twilio_callback(form, reply="Welcome")[0].customer_id == customer


def test_dialogflow_spellings_agree():
    messages = [{"outputAudioText": {"ssml": "<speak>Q &amp; A<break/>next</speak>"}}]
    row = make_dialogflow_row(1, transcript="eh", match={"matchType": 4}, responseMessages=messages)
    result = {
        "transcript": "eh",
        "match": {"match_type": "NO_MATCH"},
        "response_messages": [{"output_audio_text": {"text": "Q & A next"}}],
    }
    exported = row | {
        "turn_position": "1",
        "request_time": "2026-09-21 14:13:21.412000 UTC",
        "response": json.dumps({"query_result": result}),
    }
    user, bot = dialogflow.to_events(row)
    assert (user.status, user.channel, bot.text) == ("no_match", "ivr", "Q & A next")
    assert dialogflow.to_events(exported) == [user, bot]


def test_empty_dialogflow_markers_count():
    markers = [{"conversationSuccess": {}}, {"endInteraction": {}}]
    [end] = dialogflow.to_events(make_dialogflow_row(1, triggerEvent="x", responseMessages=markers))
    assert (type(end), end.outcome) == (End, "solved")


def test_dialogflow_silence_errors_and_partial_responses():
    row = make_dialogflow_row(1, match={"matchType": "NO_INPUT"}, webhookStatuses=[{"code": 4}])
    assert [turn.status for turn in dialogflow.to_events(row)] == ["no_input", "error"]
    row["response"]["responseType"] = "PARTIAL"
    assert dialogflow.to_events(row) == []
