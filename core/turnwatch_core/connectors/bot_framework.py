"""Microsoft Bot Framework activities, as in a `.transcript` file."""

from typing import Any

from msgspec import Struct, field

from turnwatch_core.connectors.mapping import build_turn
from turnwatch_core.errors import InputError
from turnwatch_core.events import Event, parse_event, validate

# Copilot Studio writes numbers.
_ROLES: dict[str | int | None, str] = {
    "user": "user",
    1: "user",
    "bot": "bot",
    "skill": "bot",
    0: "bot",
}
_VOICE_CHANNELS = ("telephony", "directlinespeech")


class _Account(Struct):
    id: str | None = None
    role: str | int | None = None


class _Activity(Struct, rename="camel"):
    type: str
    conversation: _Account
    sender: _Account | None = field(default=None, name="from")
    recipient: _Account | None = None
    id: str | None = None
    timestamp: str | float | None = None
    channel_id: str | None = None
    locale: str | None = None
    name: str | None = None
    text: str | None = None
    speak: str | None = None
    value: Any = None


def to_events(payload: object) -> list[Event]:
    activity = validate(payload, _Activity)
    dialog_id = activity.conversation.id or ""
    if activity.type == "handoff" or activity.name == "handoff.initiate":
        fields = {"type": "assignment", "escalated": True, "timestamp": activity.timestamp}
        return [parse_event(fields | {"dialog_id": dialog_id})]
    if activity.type != "message":
        return []
    role = _identify_speaker(activity)
    # A card's button sends a `value` and no text.
    value = activity.value if isinstance(activity.value, str) else None
    turn = build_turn(
        dialog_id,
        role,
        activity.text or activity.speak or value,
        turn_id=activity.id,
        timestamp=activity.timestamp,
        channel="ivr" if activity.channel_id in _VOICE_CHANNELS else "chat",
        language=activity.locale,
        customer_id=activity.sender.id if activity.sender and role == "user" else None,
    )
    return [turn]


def _identify_speaker(activity: _Activity) -> str:
    if role := _ROLES.get(activity.sender.role if activity.sender else None):
        return role
    if recipient := _ROLES.get(activity.recipient.role if activity.recipient else None):
        return "user" if recipient == "bot" else "bot"
    raise InputError("field `from.role`: expected user or bot")
