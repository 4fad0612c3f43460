"""Files of a platform's own payloads, read by the parser of its connector."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TextIO

from pydantic import SecretStr

from turnwatch_core.connectors import (
    amazon_connect,
    bot_framework,
    chatwoot,
    dialogflow,
    lex,
    livekit,
    openai,
    rasa,
    retell,
    vapi,
)
from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.errors import InputError
from turnwatch_core.events import Event, Labels, Turn, parse_event, validate
from turnwatch_core.files.builder import DialogPart, TurnEntry, assemble_dialogs
from turnwatch_core.files.json_records import Record, read_records
from turnwatch_core.files.vocabulary import WORDS, get_field, normalise_word
from turnwatch_core.settings import Chatwoot, Rasa

_OPENAI_ROLES = (*openai.ROLES, "system", "developer", "tool", "function", None)


class Platform(NamedTuple):
    format_name: str
    to_events: Callable[[Any], Sequence[Event]]
    signatures: tuple[set[str], ...]  # a record of its has all the keys of one of these


def _map_chatwoot_webhook(fields: dict[str, Any]) -> list[Event]:
    """Only messages name their account, and a file needs no other payload."""
    account = fields.get("account")
    if not (isinstance(account, dict) and "conversation" in fields):
        return []
    account_id = validate(account.get("id"), int)
    settings = Chatwoot.model_construct(account_id=account_id, webhook_secret=SecretStr(""))
    return chatwoot.to_events(fields, settings)


def _map_openai_history(fields: dict[str, Any]) -> list[Event]:
    channel = WORDS["channel"].get(normalise_word(str(fields.get("channel"))))
    history = fields | {"messages": _get_messages(fields), "timestamp": None, "channel": channel}
    labels = {"type": "feedback", "dialog_id": fields["dialog_id"], "labels": fields.get("labels")}
    return [*openai.to_events(history), parse_event(fields | labels | {"timestamp": None})]


_OPENAI = Platform("OpenAI messages", _map_openai_history, ())
_PLATFORMS = (
    Platform(
        "Rasa events",
        partial(rasa.to_events, settings=Rasa()),
        ({"sender_id", "event"}, {"sender_id", "events"}),
    ),
    Platform("Chatwoot webhooks", _map_chatwoot_webhook, ({"event", "account", "conversation"},)),
    Platform(
        "Dialogflow CX interactions",
        dialogflow.to_events,
        ({"conversation_name", "turn_position"}, {"conversationName", "turnPosition"}),
    ),
    Platform("an Amazon Lex log", lex.to_events, ({"sessionId", "messageVersion"},)),
    Platform(
        "Amazon Connect chats",
        amazon_connect.to_events,
        ({"Transcript", "ContactId"}, {"Transcript", "InitialContactId"}),
    ),
    Platform(
        "Bot Framework activities", bot_framework.to_events, ({"type", "from", "conversation"},)
    ),
    Platform(
        "Retell calls",
        retell.to_events,
        ({"event", "call"}, {"transcript_object"}, {"transcript_with_tool_calls"}),
    ),
    Platform("Vapi calls", vapi.to_events, ({"orgId", "id"}, {"artifact", "id"})),
    Platform("LiveKit sessions", livekit.to_events, ({"room", "chat_history"}, {"room", "event"})),
)


def detect_platform(sample: Sequence[Record]) -> Platform | None:
    for _, _, fields in sample:
        if "dialog_id" not in fields:
            message = fields.get("message")
            if isinstance(message, dict) and "call" in message:
                return Platform("Vapi server messages", vapi.to_events, ())
            for platform in _PLATFORMS:
                if any(signature <= fields.keys() for signature in platform.signatures):
                    return platform
    return _OPENAI if all(_is_openai_history(record.fields) for record in sample) else None


def read_platform_file(text: TextIO, platform: Platform) -> Iterator[Dialog]:
    last_lines = {part.dialog_id: part.line for part in _read_parts(text, platform)}
    return assemble_dialogs(_read_parts(text, platform), last_lines)


def _read_parts(text: TextIO, platform: Platform) -> Iterator[DialogPart]:
    for number, location, fields in read_records(text):
        if platform is _OPENAI:
            fields["dialog_id"] = _find_dialog_id(fields) or location.replace(" ", "-")
        try:
            events = platform.to_events(fields)
        except InputError as error:
            raise InputError(f"{location}, read as {platform.format_name}: {error}") from None
        if entries := [TurnEntry(turn, TurnLabels()) for turn in events if isinstance(turn, Turn)]:
            yield DialogPart(number, events[0].dialog_id, entries, bot_id=entries[0].turn.bot_id)
        for event in events:
            if isinstance(event, Labels):
                yield DialogPart(number, event.dialog_id, labels=event, bot_id=event.bot_id)


def _get_messages(fields: dict[str, Any]) -> Any:
    return fields.get("messages", fields.get("items"))


def _is_openai_history(fields: dict[str, Any]) -> bool:
    """Not any list of `messages`: others have their own words for speakers, text and times."""
    messages = _get_messages(fields)
    if not isinstance(messages, list) or not all(
        isinstance(item, dict) and item.get("role") in _OPENAI_ROLES for item in messages
    ):
        return False
    keys = {key for item in messages for key in item}
    has_own_fields = "labels" in keys or "timestamp" in map(get_field, keys)
    is_api_shape = not keys.isdisjoint(("type", "tool_calls"))
    return {"role", "content"} <= keys and (is_api_shape or not has_own_fields)


def _find_dialog_id(fields: dict[str, Any]) -> Any:
    names = [name for name in fields if get_field(name) == "dialog_id"]
    return fields.get(names[0] if names else "id")
