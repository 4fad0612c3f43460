"""Amazon Connect's chat transcripts: one contact each."""

from msgspec import Struct

from turnwatch_core.connectors.mapping import build_turn
from turnwatch_core.events import Event, validate

# Flows and Lex bots speak as SYSTEM.
_ROLES = {"CUSTOMER": "user", "SYSTEM": "bot", "CUSTOM_BOT": "bot"}
_ROLES |= dict.fromkeys(("AGENT", "SUPERVISOR"), "agent")


class _Item(Struct, rename="pascal"):
    type: str = "MESSAGE"
    id: str | None = None
    absolute_time: str | None = None
    content: str | None = None
    participant_role: str | None = None


class _Contact(Struct, rename="pascal"):
    transcript: list[_Item]
    contact_id: str = ""
    initial_contact_id: str | None = None  # the same across transfers


def to_events(payload: object) -> list[Event]:
    contact = validate(payload, _Contact)
    return [
        build_turn(
            contact.initial_contact_id or contact.contact_id,
            _ROLES[item.participant_role],
            item.content,
            turn_id=item.id,
            timestamp=item.absolute_time,
        )
        for item in contact.transcript
        if item.type == "MESSAGE" and item.participant_role in _ROLES
    ]
