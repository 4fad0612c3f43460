"""Amazon Lex's conversation logs, versions 1 and 2: one exchange each."""

from msgspec import Struct

from turnwatch_core.connectors.mapping import build_turn
from turnwatch_core.events import Event, validate

_MODALITIES = {"Speech": "speech", "DTMF": "dtmf"}


class _Bot(Struct, rename="camel"):
    name: str | None = None
    version: str | None = None
    locale_id: str | None = None


class _Intent(Struct):
    name: str | None = None


class _SessionState(Struct):
    intent: _Intent | None = None


class _Message(Struct, rename="camel"):
    content: str | None = None
    content_type: str | None = None


class _Entry(Struct, rename="camel"):
    session_id: str
    request_id: str | None = None
    timestamp: str | None = None
    input_transcript: str | None = None
    missed_utterance: bool | None = None
    # Version 1.
    bot_name: str | None = None
    bot_version: str | None = None
    bot_response: str | None = None
    input_dialog_mode: str | None = None
    intent: str | None = None
    user_id: str | None = None
    # Version 2.
    bot: _Bot | None = None
    messages: list[_Message] | None = None
    input_mode: str | None = None
    session_state: _SessionState | None = None


def to_events(payload: object) -> list[Event]:
    entry = validate(payload, _Entry)
    bot = entry.bot or _Bot(entry.bot_name, entry.bot_version)
    modality = _MODALITIES.get(entry.input_mode or entry.input_dialog_mode or "")
    shared = {
        "timestamp": entry.timestamp,
        "channel": "ivr" if modality else "chat",
        "bot_id": bot.name or "lex",
        "bot_version": bot.version,
        "language": bot.locale_id,
        "customer_id": entry.user_id,
    }
    reply = entry.bot_response or _join_messages(entry.messages or [])
    turns: list[tuple[str, str, dict[str, object]]] = [("bot", reply, {})]
    if entry.input_transcript or (modality and entry.missed_utterance):
        turns.insert(0, ("user", entry.input_transcript or "", _get_nlu_fields(entry, modality)))
    return [
        build_turn(
            entry.session_id,
            role,
            text,
            turn_id=entry.request_id and f"{entry.request_id}-{role}",
            **fields | shared,
        )
        for role, text, fields in turns
        if text or fields
    ]


def _join_messages(messages: list[_Message]) -> str:
    return " ".join(
        message.content
        for message in messages
        if message.content and message.content_type != "CustomPayload"
    )


def _get_nlu_fields(entry: _Entry, modality: str | None) -> dict[str, object]:
    state = entry.session_state
    intent = state.intent.name if state and state.intent else entry.intent
    if not entry.input_transcript:
        return {"status": "no_input"}
    if entry.missed_utterance or intent == "FallbackIntent":
        return {"status": "no_match", "modality": modality}
    return {"intent": intent, "modality": modality}
