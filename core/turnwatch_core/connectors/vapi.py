"""Vapi's server messages, and the call objects that its API lists."""

from typing import Any

from msgspec import Struct

from turnwatch_core.connectors.mapping import get_caller_id
from turnwatch_core.connectors.openai import ROLES, Function, FunctionCall
from turnwatch_core.connectors.transcripts import TranscriptBuilder, compute_revision
from turnwatch_core.events import Event, parse_event, validate

_KINDS = ("conversation-update", "end-of-call-report")


class _Entry(Struct, rename="camel"):
    role: str
    time: float  # in milliseconds
    message: str | None = None
    confidence: float | None = None
    tool_calls: list[FunctionCall] | None = None
    tool_call_id: str | None = None
    result: Any = None
    error: Any = None


class _Artifact(Struct):
    messages: list[_Entry] | None = None


class _Customer(Struct):
    number: str | None = None


class _Call(Struct, rename="camel"):
    id: str
    assistant_id: str | None = None
    squad_id: str | None = None
    customer: _Customer | None = None

    @property
    def bot_id(self) -> str:
        return self.squad_id or self.assistant_id or "vapi"


class _Report(Struct, rename="camel"):
    """What a server message and a call object have in common."""

    call: _Call | None = None
    messages: list[_Entry] | None = None
    artifact: _Artifact | None = None
    ended_reason: str | None = None
    ended_at: str | None = None


class _Kind(Struct):
    type: str


class _Envelope(Struct):
    message: dict[str, Any] | None = None


def to_events(payload: object) -> list[Event]:
    """Each payload has the whole transcript so far, whose last utterance may still grow."""
    message = validate(payload, _Envelope).message
    if message is not None and validate(message, _Kind).type not in _KINDS:
        return []
    report = validate(message or payload, _Report)
    call = report.call if message else validate(payload, _Call)
    if call is None:  # a chat session
        return []
    entries = report.messages or (report.artifact and report.artifact.messages) or []
    transcript = _build_transcript(call, entries, has_ended=bool(report.ended_reason))
    if not report.ended_reason:
        return [*transcript.turns]
    transcript.flush_calls("last-tools", entries[-1].time / 1000 if entries else None)
    shared = {"dialog_id": call.id, "bot_id": call.bot_id, "timestamp": report.ended_at}
    events: list[Event] = [*transcript.turns]
    if report.ended_reason == "assistant-forwarded-call":
        events.append(parse_event({"type": "assignment", "escalated": True} | shared))
    return [*events, parse_event({"type": "end"} | shared)]


def _build_transcript(call: _Call, entries: list[_Entry], has_ended: bool) -> TranscriptBuilder:
    transcript = TranscriptBuilder(
        call.id,
        channel="ivr",
        bot_id=call.bot_id,
        revision=compute_revision((entry.message for entry in entries), has_ended),
        customer_id=get_caller_id(call.customer.number if call.customer else None),
    )
    turn_count = 0
    for entry in entries:
        time = entry.time / 1000
        for tool_call in entry.tool_calls or ():
            function = tool_call.function or Function()
            transcript.add_call(tool_call.id, function.name, function.arguments, time)
        if entry.tool_call_id:
            result = entry.error or entry.result
            transcript.add_result(entry.tool_call_id, result, bool(entry.error), time)
        elif entry.role in ROLES:
            fields = {"turn_id": str(turn_count), "timestamp": time}
            transcript.add_turn(
                ROLES[entry.role], entry.message, asr_confidence=entry.confidence, **fields
            )
            turn_count += 1
    return transcript
