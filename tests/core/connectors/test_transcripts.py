"""Payloads of the platforms that send whole transcripts or logs, and the events they stand for."""

import hmac

import pytest

from turnwatch_core.connectors import (
    amazon_connect,
    bot_framework,
    lex,
    livekit,
    openai,
    retell,
    vapi,
)
from turnwatch_core.errors import InputError
from turnwatch_core.events import Assignment, End, Labels

AT = 1_790_000_000
QUESTION, REPLY = ("user", "Refund?"), ("bot", "Done.")
REPLY_AFTER_ERROR = ("bot", "Done.", "refund error")


def summarize_events(events):
    def summarize(event):
        if isinstance(event, End):
            return "end", event.outcome
        if isinstance(event, Assignment):
            return "escalated" if event.escalated else "returned"
        calls = (f"{call.name} {call.status}" for call in event.tool_calls)
        return event.role, event.text, *calls

    return [summarize(event) for event in events]


USER, ASSISTANT = {"role": "user", "content": "Refund?"}, {"role": "assistant", "content": "Done."}
TOOL_CALL = {"id": "c1", "function": {"name": "refund", "arguments": "{}"}}
CALL_ITEM = {"type": "function_call", "id": "i2", "call_id": "c1", "name": "refund"}
OUTPUT_ITEM = {"type": "function_call_output", "id": "i3", "call_id": "c1", "output": "Error: 500"}
SPOKEN = {"role": "user", "content": [{"type": "input_audio", "transcript": "Refund?"}]}


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (
            [
                {"role": "developer", "content": "Be brief."},
                USER | {"content": [{"type": "text", "text": "Refund?"}, {"type": "image_url"}]},
                {"role": "assistant", "content": None, "tool_calls": [TOOL_CALL]},
                {"role": "tool", "tool_call_id": "c1", "content": '{"error": "timeout"}'},
                ASSISTANT,
            ],
            [QUESTION, REPLY_AFTER_ERROR],
        ),
        ([USER, CALL_ITEM, OUTPUT_ITEM, ASSISTANT], [QUESTION, REPLY_AFTER_ERROR]),
        ([CALL_ITEM, OUTPUT_ITEM, USER], [("bot", None, "refund error"), QUESTION]),
        ([USER, CALL_ITEM, OUTPUT_ITEM], [QUESTION]),
        (
            [
                ASSISTANT | {"content": [{"type": "tool_use", "id": "c1", "name": "refund"}]},
                USER
                | {"content": [{"type": "tool_result", "tool_use_id": "c1", "is_error": True}]},
                ASSISTANT,
            ],
            [REPLY_AFTER_ERROR],
        ),
        ([{"role": "assistant", "refusal": "Done."}], [REPLY]),
        ([{"role": "assistant", "audio": {"id": "a1", "transcript": "Done."}}], [REPLY]),
        (
            [SPOKEN, ASSISTANT | {"content": [{"type": "output_audio", "transcript": "Done."}]}],
            [QUESTION, REPLY],
        ),
        (
            [SPOKEN, ASSISTANT, USER | {"content": [{"type": "input_audio"}]}, ASSISTANT],
            [QUESTION, REPLY],
        ),
        ([USER | {"content": ["Refund?"]}], [QUESTION]),
        (
            [{"role": "user", "message": "Refund?"}, {"role": "bot", "message": "Done."}],
            [QUESTION, REPLY],
        ),
    ],
    ids=[
        *("chat", "responses", "customer before reply", "reply pending", "anthropic", "refusal"),
        *("audio", "realtime", "transcript pending", "livekit", "vapi"),
    ],
)
def test_openai(messages, expected):
    assert summarize_events(openai.to_events({"dialog_id": 7, "messages": messages})) == expected


def test_a_message_whose_text_is_not_found_is_rejected():
    with pytest.raises(InputError, match=r"messages\[0\].content"):
        openai.to_events({"dialog_id": 7, "messages": [{"role": "user", "words": "Refund?"}]})


ITEM = {"id": "i1", "type": "message", "role": "user", "content": ["Refund?"], "created_at": AT}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"event": {"type": "conversation_item_added", "item": ITEM}}, [QUESTION]),
        ({"event": {"type": "conversation_item_added", "item": {"type": "agent_handoff"}}}, []),
        ({"event": {"type": "user_input_transcribed", "transcript": "Ref"}}, []),
        (
            {"event": {"function_calls": [CALL_ITEM], "function_call_outputs": [OUTPUT_ITEM]}},
            [("bot", None, "refund error")],
        ),
        ({"event": {"type": "close", "reason": "user_initiated"}}, [("end", None)]),
        (
            {"chat_history": {"items": [ITEM, CALL_ITEM, OUTPUT_ITEM, ASSISTANT]}},
            [QUESTION, REPLY_AFTER_ERROR, ("end", None)],
        ),
    ],
)
def test_livekit(fields, expected):
    assert summarize_events(livekit.to_events({"room": "r"} | fields)) == expected


RETELL_ENTRIES = [
    USER | {"words": [{"word": "Refund?", "start": 1.5}]},
    {"role": "tool_call_invocation", "tool_call_id": "c1", "name": "refund", "arguments": "{}"},
    {"role": "node_transition", "new_node_name": "Refund"},
    {"role": "tool_call_result", "tool_call_id": "c1", "content": "", "successful": False},
    {"role": "agent", "content": "Done."},
]
RETELL_CALL = {"call_id": "c", "agent_id": "a", "start_timestamp": AT * 1000}
RETELL_ENDED = RETELL_CALL | {"end_timestamp": AT * 1000 + 9000}


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ({"event": "call_started", "call": RETELL_CALL}, []),
        ({"event": "chat_started", "chat": {}}, []),
        (
            {
                "event": "transcript_updated",
                "call": RETELL_CALL | {"transcript_with_tool_calls": RETELL_ENTRIES},
            },
            [QUESTION, REPLY_AFTER_ERROR],
        ),
        (
            {
                "event": "call_ended",
                "call": RETELL_ENDED | {"disconnection_reason": "call_transfer"},
            },
            ["escalated", ("end", None)],
        ),
        (
            RETELL_ENDED
            | {"transcript_object": [USER, {"role": "transfer_target", "content": "Hello."}]}
            | {"call_analysis": {"call_successful": False}},
            [QUESTION, ("agent", "Hello."), ("end", "not_solved")],
        ),
    ],
)
def test_retell(payload, expected):
    assert summarize_events(retell.to_events(payload)) == expected


def test_retells_analysis_does_not_replace_a_persons_label():
    [end] = retell.to_events(RETELL_ENDED | {"call_analysis": {"call_successful": True}})
    assert Labels(outcome="not_solved").merge_newer(end).outcome == "not_solved"


def test_a_retell_signature_covers_the_body_and_expires():
    signature = "v=1000000,d=" + hmac.new(b"key", b"{}1000000", "sha256").hexdigest()
    assert retell.is_signed(b"{}", signature, "key", now=1100)
    assert not retell.is_signed(b"[]", signature, "key", now=1100)
    assert not retell.is_signed(b"{}", signature, "key", now=2000)
    assert not retell.is_signed(b"{}", "é", "key", now=1100)


VAPI_ENTRIES = [
    entry | {"time": (AT + index) * 1000}
    for index, entry in enumerate(
        [
            {"role": "system", "message": "Be brief."},
            {"role": "user", "message": "Refund?"},
            {"role": "tool_calls", "message": "", "toolCalls": [TOOL_CALL]},
            {"role": "tool_call_result", "toolCallId": "c1", "result": "Error: 500"},
            {"role": "bot", "message": "Done."},
        ]
    )
]
VAPI_ENDED = {"artifact": {"messages": VAPI_ENTRIES}, "endedReason": "assistant-forwarded-call"}
VAPI_UPDATE = {"type": "conversation-update", "call": {"id": "c"}}


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ({"message": VAPI_UPDATE | {"type": "transcript", "transcript": "Ref"}}, []),
        ({"message": VAPI_UPDATE | {"messages": VAPI_ENTRIES}}, [QUESTION, REPLY_AFTER_ERROR]),
        (
            {"message": VAPI_UPDATE | {"type": "end-of-call-report"} | VAPI_ENDED},
            [QUESTION, REPLY_AFTER_ERROR, "escalated", ("end", None)],
        ),
        (
            {"id": "c", "messages": VAPI_ENTRIES[:2], "endedReason": "customer-ended-call"},
            [QUESTION, ("end", None)],
        ),
    ],
)
def test_vapi(payload, expected):
    assert summarize_events(vapi.to_events(payload)) == expected


@pytest.mark.parametrize(
    ("fields", "expected", "statuses"),
    [
        ({"inputTranscript": "Refund?", "botResponse": "Done."}, [QUESTION, REPLY], [None, None]),
        ({"inputTranscript": "", "botResponse": "Done."}, [REPLY], [None]),
        ({"inputMode": "Speech", "missedUtterance": True}, [("user", None)], ["no_input"]),
        (
            {
                "inputTranscript": "Refund?",
                "sessionState": {"intent": {"name": "FallbackIntent"}},
                "messages": [
                    {"content": "Done."},
                    {"contentType": "CustomPayload", "content": "1"},
                ],
            },
            [QUESTION, REPLY],
            ["no_match", None],
        ),
    ],
)
def test_lex(fields, expected, statuses):
    turns = lex.to_events({"sessionId": "s"} | fields)
    assert (summarize_events(turns), [turn.status for turn in turns]) == (expected, statuses)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"from": {"role": "user"}, "text": "Refund?"}, [QUESTION]),
        ({"from": {"id": "u"}, "recipient": {"role": "bot"}, "text": "Refund?"}, [QUESTION]),
        ({"from": {"role": "skill"}, "speak": "Done."}, [REPLY]),
        ({"type": "typing", "from": {"role": "bot"}}, []),
        ({"type": "event", "name": "handoff.initiate"}, ["escalated"]),
    ],
)
def test_bot_framework(fields, expected):
    activity = {"type": "message", "conversation": {"id": "c"}} | fields
    assert summarize_events(bot_framework.to_events(activity)) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"ParticipantRole": "CUSTOMER", "Content": "Refund?"}, [QUESTION]),
        ({"ParticipantRole": "SYSTEM", "Content": "Done."}, [REPLY]),
        ({"ParticipantRole": "AGENT", "Content": "Hello."}, [("agent", "Hello.")]),
        ({"ParticipantRole": "AGENT", "Type": "EVENT"}, []),
    ],
)
def test_amazon_connect(fields, expected):
    contact = {"ContactId": "c", "Transcript": [{"Type": "MESSAGE"} | fields]}
    assert summarize_events(amazon_connect.to_events(contact)) == expected
