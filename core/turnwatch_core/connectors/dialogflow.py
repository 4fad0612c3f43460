"""Dialogflow CX's interaction rows: one exchange each."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from turnwatch_core.connectors.mapping import build_turn, compute_turn_id
from turnwatch_core.errors import InputError
from turnwatch_core.events import MAX_TEXT_LENGTH, Event, decode_json, parse_event, validate
from turnwatch_core.unwrapping import unwrap_text

_STATUSES = {"NO_MATCH": "no_match", 4: "no_match", "NO_INPUT": "no_input", 5: "no_input"}
_WELCOME_INTENT_ID = "00000000-0000-0000-0000-000000000000"
_MAX_FIELD_DEPTH = 5
_SEPARATORS = re.compile(r"[._]+")
_CAPITAL = re.compile(r"[A-Z]")


class _Row(Struct):
    conversation_name: str
    turn_position: int | str  # BigQuery's JSON quotes integers
    request_time: str | float
    response: dict[str, Any] | str | None = None
    agent_id: str | None = None
    language_code: str | None = None


class _Named(Struct):
    display_name: str | None = None


class _Match(Struct):
    match_type: str | int | None = None
    intent: _Named | None = None
    confidence: float | None = None


class _Keys(Struct):
    digits: str | None = None


class _Texts(Struct):
    text: list[str] = []


class _Speech(Struct):
    text: str | None = None
    ssml: str | None = None


class _Message(Struct):
    """A marker is an object, and may be an empty one."""

    text: _Texts | None = None
    output_audio_text: _Speech | None = None
    conversation_success: dict[str, Any] | None = None
    end_interaction: dict[str, Any] | None = None
    live_agent_handoff: dict[str, Any] | None = None
    telephony_transfer_call: dict[str, Any] | None = None


class _WebhookStatus(Struct):
    code: int = 0


class _Result(Struct):
    text: str | None = None
    transcript: str | None = None
    dtmf: _Keys | None = None
    trigger_intent: str | None = None
    match: _Match | None = None
    response_messages: list[_Message] = []
    webhook_statuses: list[_WebhookStatus] = []
    current_page: _Named | None = None


class _Response(Struct):
    query_result: _Result | None = None
    response_type: str | int | None = None


def to_events(payload: object) -> list[Event]:
    row = validate(_convert_to_snake_case(payload, 1), _Row)
    raw_response = decode_json(row.response) if isinstance(row.response, str) else row.response
    response = validate(_convert_to_snake_case(raw_response or {}, _MAX_FIELD_DEPTH), _Response)
    result = response.query_result
    if result is None or response.response_type in ("PARTIAL", 1):
        return []
    session, time = row.conversation_name.rpartition("/")[2], _parse_timestamp(row.request_time)
    is_call = result.transcript is not None or result.dtmf is not None
    shared = {
        "timestamp": time,
        "channel": "ivr" if is_call else "chat",
        "bot_id": row.agent_id or "dialogflow",
        "language": row.language_code,
    }
    exchange = f"{row.turn_position} {time:.3f}"  # a reused session counts from 1 again
    events: list[Event] = []
    for role, (text, fields) in (("user", _parse_input(result)), ("bot", _parse_reply(result))):
        if text or fields.get("status") in ("no_input", "error"):
            fields["turn_id"] = compute_turn_id(f"{exchange} {role}", None)
            events.append(build_turn(session, role, text, **fields, **shared))
    address = {"dialog_id": session, "bot_id": shared["bot_id"], "timestamp": time}
    markers = _parse_markers(result.response_messages)
    return events + [parse_event(marker | address) for marker in markers]


def _parse_input(result: _Result) -> tuple[str | None, dict[str, object]]:
    match = result.match or _Match()
    fields: dict[str, object] = {}
    if match.match_type:
        fields["status"] = _STATUSES.get(match.match_type, "ok")
    if match.intent:
        fields |= {"intent": match.intent.display_name, "intent_confidence": match.confidence}
    if result.dtmf:
        return result.dtmf.digits, fields | {"modality": "dtmf"}
    if result.transcript is not None:
        return result.transcript, fields | {"modality": "speech"}
    if result.trigger_intent and not result.trigger_intent.endswith(_WELCOME_INTENT_ID):
        name = match.intent and match.intent.display_name  # of the button that was pressed
        return _SEPARATORS.sub(" ", name or "button"), fields
    return result.text, fields


def _parse_reply(result: _Result) -> tuple[str, dict[str, object]]:
    messages = result.response_messages
    written = [line for message in messages if message.text for line in message.text.text]
    spoken = [
        _get_spoken_text(message.output_audio_text)
        for message in messages
        if message.output_audio_text
    ]
    return " ".join(written or spoken), {
        "activity": result.current_page and result.current_page.display_name,
        "status": "error" if any(status.code for status in result.webhook_statuses) else None,
    }


def _get_spoken_text(speech: _Speech) -> str:
    ssml = (speech.ssml or "")[:MAX_TEXT_LENGTH]
    return speech.text or unwrap_text(ssml)


def _parse_markers(messages: list[_Message]) -> Iterator[dict[str, object]]:
    is_solved = any(message.conversation_success is not None for message in messages)
    is_escalated = any(
        message.live_agent_handoff is not None or message.telephony_transfer_call is not None
        for message in messages
    )
    if is_escalated:
        yield {"type": "assignment", "escalated": True}
    labels = {"outcome": "solved", "label_source": "system"} if is_solved else {}
    if is_escalated or any(message.end_interaction is not None for message in messages):
        yield {"type": "end", **labels}
    elif is_solved:
        yield {"type": "feedback", **labels}


def _parse_timestamp(time: str | float) -> float:
    """BigQuery writes `2026-09-21 14:13:20.412 UTC`, or seconds in a string."""
    try:
        if isinstance(time, str) and ":" in time:
            moment = datetime.fromisoformat(time.removesuffix(" UTC"))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return float(time)
    except ValueError:
        raise InputError("field `request_time`: expected a timestamp") from None


def _convert_to_snake_case(value: object, depth: int) -> object:
    """Google's tools write either `queryResult` or `query_result`."""
    if depth and isinstance(value, list):
        return [_convert_to_snake_case(item, depth - 1) for item in value]
    if depth and isinstance(value, dict):
        return {
            _CAPITAL.sub(lambda match: f"_{match[0].lower()}", name): _convert_to_snake_case(
                item, depth - 1
            )
            for name, item in value.items()
        }
    return value
