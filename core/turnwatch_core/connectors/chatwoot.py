"""Chatwoot's account webhooks."""

import hmac
from typing import Any

from msgspec import Struct

from turnwatch_core.connectors.mapping import MAX_SIGNATURE_AGE_SECONDS, build_turn
from turnwatch_core.errors import InputError
from turnwatch_core.events import Event, parse_event, validate
from turnwatch_core.ratings import convert_stars_to_satisfaction
from turnwatch_core.settings import Chatwoot

_BOT_ID = "chatwoot"
_CONVERSATION_KINDS = (
    "conversation_status_changed",
    "conversation_updated",
    "conversation_opened",
    "conversation_resolved",
)


class _Kind(Struct):
    event: str


class _Entity(Struct):
    id: int
    type: str | None = None
    name: str | None = None


class _Meta(Struct):
    assignee: _Entity | None = None
    assignee_type: str | None = None


class Conversation(Struct):
    """As webhooks and the API both write it."""

    id: int
    status: str | None = None
    inbox_id: int | None = None
    meta: _Meta | None = None
    updated_at: float | None = None

    def get_human_assignee(self, settings: Chatwoot) -> int | None:
        """A `pending` conversation is with the bot, whoever it is assigned to."""
        meta = self.meta or _Meta()
        if self.status != "open" or not meta.assignee or meta.assignee_type == "AgentBot":
            return None
        return None if meta.assignee.id in settings.bot_user_ids else meta.assignee.id


class _Attachment(Struct):
    transcribed_text: str | None = None


class _Message(Struct):
    id: int
    conversation: Conversation
    message_type: str
    account: _Entity | None = None
    inbox: _Entity | None = None
    sender: _Entity | None = None
    content: str | None = None
    content_type: str | None = None
    content_attributes: dict[str, Any] | None = None
    attachments: list[_Attachment] | None = None
    private: bool = False
    created_at: str | float | None = None


class _Choice(Struct):
    title: str | None = None


class _Rating(Struct):
    rating: float | None = None


class _Survey(Struct):
    csat_survey_response: _Rating | None = None


def get_dialog_prefix(settings: Chatwoot) -> str:
    """A conversation's number is unique only within its account."""
    return f"chatwoot-{settings.account_id}-"


def is_signed(body: bytes, timestamp: str, signature: str, secret: str, now: float) -> bool:
    if not (timestamp.isdecimal() and abs(now - float(timestamp)) <= MAX_SIGNATURE_AGE_SECONDS):
        return False
    expected = hmac.digest(secret.encode(), timestamp.encode() + b"." + body, "sha256").hex()
    return hmac.compare_digest(signature.encode(), f"sha256={expected}".encode())


def to_events(payload: object, settings: Chatwoot) -> list[Event]:
    kind = validate(payload, _Kind).event
    if kind in _CONVERSATION_KINDS:
        return _map_conversation(kind, validate(payload, Conversation), settings)
    if kind not in ("message_created", "message_updated"):
        return []
    message = validate(payload, _Message)
    if message.account and message.account.id != settings.account_id:
        raise InputError("field `account.id`: not the `account_id` of `connectors.chatwoot`")
    if message.private:  # a note between agents, or our own
        return []
    dialog_id = f"{get_dialog_prefix(settings)}{message.conversation.id}"
    transcript = " ".join(
        filter(None, (item.transcribed_text for item in message.attachments or ()))
    )
    if kind == "message_updated" and not transcript:
        return _parse_submitted_answer(dialog_id, message)
    role, fields = _identify_speaker(message, settings)
    is_after_end = message.conversation.status == "resolved" and role != "user"
    if is_after_end or message.content_type == "input_csat":  # neither may reopen the dialog
        return []
    fields |= {"turn_id": message.id, "timestamp": message.created_at}
    if transcript:  # a voice note's, which can come after the message
        fields |= {"modality": "speech", "revision": 1}
    text = " ".join(filter(None, (message.content, transcript)))
    turn = build_turn(dialog_id, role, text, **fields, **_get_source_fields(message))
    assignee = message.conversation.get_human_assignee(settings)
    if assignee is None or role != "user":
        return [turn]
    return [turn, _build_assignment(dialog_id, turn.timestamp, assignee)]


def _map_conversation(kind: str, conversation: Conversation, settings: Chatwoot) -> list[Event]:
    dialog_id, time = f"{get_dialog_prefix(settings)}{conversation.id}", conversation.updated_at
    if (assignee := conversation.get_human_assignee(settings)) is not None:
        return [_build_assignment(dialog_id, time, assignee)]
    if kind == "conversation_updated":  # a new label, for example, says nothing of the status
        return []
    event_type = {"resolved": "end", "pending": "assignment"}.get(conversation.status or "")
    return [_build_event(dialog_id, event_type, time)] if event_type else []


def _build_assignment(dialog_id: str, timestamp: float | None, agent_id: int) -> Event:
    """Webhooks do not say who made an assignment, and report Turnwatch's own too."""
    return _build_event(dialog_id, "assignment", timestamp, agent_id=agent_id, may_be_echo=True)


def _build_event(dialog_id: str, type: str, timestamp: float | None, **fields: object) -> Event:
    address = {"dialog_id": dialog_id, "bot_id": _BOT_ID}
    return parse_event({"type": type, "timestamp": timestamp} | address | fields)


def _identify_speaker(message: _Message, settings: Chatwoot) -> tuple[str, dict[str, object]]:
    sender = message.sender
    if message.message_type == "incoming":
        return "user", {
            "customer_id": sender and f"{get_dialog_prefix(settings)}contact-{sender.id}"
        }
    if (message.content_attributes or {}).get("external_echo"):  # staff, in WhatsApp's own app
        return "agent", {}
    if sender is None or message.message_type != "outgoing":  # an automatic notice
        return "bot", {"activity_type": "announcement"}
    if sender.type == "user" and sender.id not in settings.bot_user_ids:
        return "agent", {"agent_id": sender.id}
    return "bot", {}


def _parse_submitted_answer(dialog_id: str, message: _Message) -> list[Event]:
    """A pressed button and a survey answer both come as an update to the question."""
    submitted = (message.content_attributes or {}).get("submitted_values")
    if submitted and message.content_type == "input_select":
        title = validate(submitted, list[_Choice])[0].title
        return [
            build_turn(
                dialog_id,
                "user",
                title,
                turn_id=f"{message.id}-answer",
                **_get_source_fields(message),
            )
        ]
    if submitted and message.content_type == "input_csat":
        response = validate(submitted, _Survey).csat_survey_response
        if response and response.rating is not None:
            label = convert_stars_to_satisfaction(response.rating)
            return [_build_event(dialog_id, "feedback", None, satisfaction=label)]
    return []


def _get_source_fields(message: _Message) -> dict[str, object]:
    return {"bot_id": _BOT_ID, "queue": message.inbox and message.inbox.name}
