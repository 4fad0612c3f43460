"""Retell's call webhooks, and the call objects that its API lists."""

import hmac
import re
from typing import Any

from msgspec import Struct

from turnwatch_core.connectors.mapping import MAX_SIGNATURE_AGE_SECONDS, get_caller_id
from turnwatch_core.connectors.transcripts import TranscriptBuilder, compute_revision
from turnwatch_core.events import Event, parse_event, validate

_ROLES = {"user": "user", "agent": "bot", "transfer_target": "agent", "sms": "user"}
_TRANSFER_REASONS = ("call_transfer", "transfer_bridged")
_SIGNATURE = re.compile(r"v=([0-9]{1,15}),d=([0-9a-f]{64})")


class _Word(Struct):
    start: float | None = None


class _Entry(Struct):
    role: str
    content: str | None = None
    words: list[_Word] | None = None
    digit: str | None = None
    tool_call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    successful: bool | None = None


class _Analysis(Struct):
    call_successful: bool | None = None


class _Call(Struct):
    call_id: str
    agent_id: str = "retell"
    agent_version: int | str | None = None
    direction: str | None = None
    from_number: str | None = None
    to_number: str | None = None
    start_timestamp: float | None = None  # this and the end are in milliseconds
    end_timestamp: float | None = None
    disconnection_reason: str | None = None
    transcript_object: list[_Entry] | None = None
    transcript_with_tool_calls: list[_Entry] | None = None
    call_analysis: _Analysis | None = None


class _Webhook(Struct):
    event: str | None = None
    call: _Call | None = None
    transcript_with_tool_calls: list[_Entry] | None = None


def is_signed(body: bytes, signature: str, api_key: str, now: float) -> bool:
    match = _SIGNATURE.fullmatch(signature)
    if not match or abs(now - int(match[1]) / 1000) > MAX_SIGNATURE_AGE_SECONDS:
        return False
    expected = hmac.digest(api_key.encode(), body + match[1].encode(), "sha256").hex()
    return hmac.compare_digest(match[2], expected)


def to_events(payload: object) -> list[Event]:
    """Each payload has the whole transcript so far, whose last utterance may still grow."""
    webhook = validate(payload, _Webhook)
    call = webhook.call if webhook.event else validate(payload, _Call)
    if call is None:
        return []
    entries = (
        webhook.transcript_with_tool_calls
        or call.transcript_with_tool_calls
        or call.transcript_object
        or []
    )
    transcript = _build_transcript(call, entries)
    if call.end_timestamp is None:
        return [*transcript.turns]
    ended_at = call.end_timestamp / 1000
    transcript.flush_calls("last-tools", ended_at)
    shared = {"dialog_id": call.call_id, "bot_id": call.agent_id, "timestamp": ended_at}
    events: list[Event] = [*transcript.turns]
    if call.disconnection_reason in _TRANSFER_REASONS:
        events.append(parse_event({"type": "assignment", "escalated": True} | shared))
    is_solved = call.call_analysis and call.call_analysis.call_successful
    outcome = None if is_solved is None else "solved" if is_solved else "not_solved"
    labels = {"outcome": outcome, "label_source": outcome and "judge"}
    return [*events, parse_event({"type": "end"} | labels | shared)]


def _build_transcript(call: _Call, entries: list[_Entry]) -> TranscriptBuilder:
    number = call.to_number if call.direction == "outbound" else call.from_number
    transcript = TranscriptBuilder(
        call.call_id,
        channel="ivr",
        bot_id=call.agent_id,
        bot_version=call.agent_version,
        customer_id=get_caller_id(number),
        revision=compute_revision((entry.content for entry in entries), bool(call.end_timestamp)),
    )
    offset, turn_count = 0.0, 0
    for entry in entries:
        if entry.role == "tool_call_invocation":
            transcript.add_call(entry.tool_call_id, entry.name, entry.arguments)
        elif entry.role == "tool_call_result":
            transcript.add_result(entry.tool_call_id, entry.content, entry.successful is False)
        elif entry.role in _ROLES or entry.digit:
            offset = max(offset, (entry.words[0].start if entry.words else None) or 0)
            transcript.add_turn(
                _ROLES.get(entry.role, "user"),
                entry.digit or entry.content,
                turn_id=str(turn_count),
                timestamp=call.start_timestamp and call.start_timestamp / 1000 + offset,
                modality="dtmf" if entry.digit else None,
            )
            turn_count += 1
    return transcript
