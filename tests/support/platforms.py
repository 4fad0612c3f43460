"""One exchange as each platform reports it, written from its documentation and source."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from turnwatch_core.connectors import chatwoot, dialogflow, livekit, openai, rasa, twilio, vapi
from turnwatch_core.settings import Chatwoot, Rasa

AT = 1_790_000_000.5
CHATWOOT = Chatwoot(account_id=3, webhook_secret="chatwoot-webhook-secret")


def make_rasa_event(kind, at=0, sender="web-1", **fields):
    return {"sender_id": sender, "event": kind, "timestamp": AT + at} | fields


def make_chatwoot_message(id, content, conversation=1, **fields):
    return {
        "event": "message_created",
        "id": id,
        "content": content,
        "content_type": "text",
        "content_attributes": {},
        "message_type": "incoming",
        "private": False,
        "created_at": f"2026-09-21T14:13:{20 + id}.000Z",
        "account": {"id": 3, "name": "Example Shop"},
        "inbox": {"id": 8, "name": "Web"},
        "sender": {"id": 551, "name": "visitor", "email": "visitor@example.com"},
        "conversation": {"id": conversation, "status": "pending"},
    } | fields


def make_dialogflow_row(position, session="s-1", **result):
    return {
        "conversation_name": f"projects/p/locations/global/agents/a/sessions/{session}",
        "turn_position": position,
        "request_time": f"2026-09-21T14:13:{20 + position}.412Z",
        "language_code": "en",
        "response": {"queryResult": result},
    }


def _build_rasa_payloads(number, exchanges):
    event = partial(make_rasa_event, sender=f"web-{number}")
    payloads = [event("session_started", -1)]
    for index, (question, reply) in enumerate(exchanges):
        parse = {"text": question, "intent": {"name": "track_parcel", "confidence": 0.9}}
        payloads += [
            event("user", 2 * index, text=question, parse_data=parse, input_channel="rest"),
            event("slot", 2 * index, name="said", value=question),
            event("bot", 2 * index + 1, text=reply, metadata={"utter_action": "utter_status"}),
            event("action", 2 * index + 1, name="action_listen"),
        ]
    return f"web-{number}", payloads


def _build_chatwoot_payloads(number, exchanges):
    as_bot = {"message_type": "outgoing", "sender": {"id": 2, "type": "agent_bot"}}
    payloads = []
    for index, (question, reply) in enumerate(exchanges):
        payloads.append(make_chatwoot_message(2 * index, question, number))
        payloads.append(make_chatwoot_message(2 * index + 1, reply, number, **as_bot))
    return f"chatwoot-3-{number}", payloads


def _build_openai_payloads(number, exchanges):
    history, payloads = [{"role": "system", "content": "Be brief."}], []
    for question, reply in exchanges:
        history += [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]
        fields = {"dialog_id": f"thread-{number}", "bot_id": "llm", "customer_id": "c-1"}
        payloads.append(fields | {"messages": list(history)})
    return f"thread-{number}", payloads


def _build_twilio_payloads(number, exchanges):
    form = {"CallSid": f"CA{number:032x}", "CallStatus": "in-progress", "From": "+12025550143"}
    return form["CallSid"], [
        {
            "form": form | {"SpeechResult": question, "Confidence": "0.41"},
            "reply": reply,
            "idempotency_token": f"token-{index}",
        }
        for index, (question, reply) in enumerate(exchanges)
    ]


def _build_dialogflow_payloads(number, exchanges):
    match = {"matchType": "INTENT", "intent": {"displayName": "parcel"}, "confidence": 0.9}
    row = partial(make_dialogflow_row, session=f"s-{number}", match=match)
    return f"s-{number}", [
        row(index, text=question, responseMessages=[{"text": {"text": [reply]}}])
        for index, (question, reply) in enumerate(exchanges)
    ]


def _build_vapi_payloads(number, exchanges):
    call, messages, payloads = {"id": f"call-{number}", "assistantId": "a-1"}, [], []
    for role, text in (
        pair for texts in exchanges for pair in zip(("user", "bot"), texts, strict=True)
    ):
        messages = [*messages, {"role": role, "message": text, "time": 1000 * (AT + len(messages))}]
        payloads.append(
            {"message": {"type": "conversation-update", "call": call, "messages": messages}}
        )
    return call["id"], payloads


def _build_livekit_payloads(number, exchanges):
    texts = [text for exchange in exchanges for text in exchange]
    items = [
        {"id": f"item_{index}", "role": ("user", "assistant")[index % 2], "content": [text]}
        for index, text in enumerate(texts)
    ]
    events = [{"type": "conversation_item_added", "item": item} for item in items]
    return f"room-{number}", [{"room": f"room-{number}", "event": event} for event in events]


class Platform(NamedTuple):
    name: str
    to_events: Callable
    build_payloads: Callable  # (a number, [(question, reply)]) to (the dialog's id, its payloads)

    @property
    def path(self):
        secret = CHATWOOT.webhook_secret.get_secret_value()
        return f"/v1/connectors/{self.name}" + (f"?secret={secret}" * (self.name == "chatwoot"))


RASA = Platform("rasa", partial(rasa.to_events, settings=Rasa()), _build_rasa_payloads)
PLATFORMS = [
    RASA,
    Platform("chatwoot", partial(chatwoot.to_events, settings=CHATWOOT), _build_chatwoot_payloads),
    Platform("openai", openai.to_events, _build_openai_payloads),
    Platform("twilio", twilio.to_events, _build_twilio_payloads),
    Platform("dialogflow", dialogflow.to_events, _build_dialogflow_payloads),
    Platform("vapi", vapi.to_events, _build_vapi_payloads),
    Platform("livekit", livekit.to_events, _build_livekit_payloads),
]

CHATWOOT_CONFIG = """
[connectors.chatwoot]
account_id = 3
webhook_secret = "chatwoot-webhook-secret"
"""


def replace_each_value(document, value):
    """Copies of a JSON document, each with one of its parts replaced by `value`."""
    yield value
    if isinstance(document, dict):
        for name, part in document.items():
            yield from (document | {name: changed} for changed in replace_each_value(part, value))
    elif isinstance(document, list):
        for index, part in enumerate(document):
            for changed in replace_each_value(part, value):
                yield [*document[:index], changed, *document[index + 1 :]]
