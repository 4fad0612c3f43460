"""Rasa's tracker events, as its event brokers publish them, and whole trackers."""

import re
from typing import Any

from msgspec import Struct

from turnwatch_core.connectors.mapping import build_turn, compute_turn_id
from turnwatch_core.events import PLACEHOLDER_DIALOG_ID, Event, Turn, parse_event, validate
from turnwatch_core.settings import Rasa

_ROLES = ("user", "bot", "agent")
_BOUNDARIES = ("session_started", "session_ended", "restart")
_ASSIGNMENTS = ("pause", "resume")  # a bot pauses itself when a person takes over
_VOICE_VENDORS = ("audiocodes", "genesys", "jambonz", "signalwire", "vonage")
_VOICE_CHANNELS = ("twilio_voice", "twilio_media_streams", *_VOICE_VENDORS)  # not `twilio`: SMS
_REPROMPTS = ("utter_default", "utter_ask_rephrase")
_COMMAND = re.compile(r"/(\w+)(?:\{.*\})?", re.DOTALL)


class _Kind(Struct):
    event: str


class _Tracker(Struct):
    sender_id: str | int | None = None
    events: list[dict[str, Any]] | None = None


class _Intent(Struct):
    name: str | None = None
    confidence: float | None = None


class _Parse(Struct):
    intent: _Intent | None = None


class _Metadata(Struct):
    assistant_id: str | None = None
    is_external: bool | None = None
    model_id: str | None = None
    utter_action: str | None = None


class _TrackerEvent(Struct):
    event: str
    sender_id: str | int
    timestamp: float
    text: str | None = None
    parse_data: _Parse | None = None
    input_channel: str | None = None
    metadata: _Metadata | None = None


def to_events(payload: object, settings: Rasa) -> list[Event]:
    tracker = validate(payload, _Tracker)
    if tracker.events is None:
        return _map_event(payload, settings)
    sender = {"sender_id": tracker.sender_id}
    return [event for fields in tracker.events for event in _map_event(fields | sender, settings)]


def _map_event(payload: object, settings: Rasa) -> list[Event]:
    """Unkeyed events reach us out of order, so every one carries Rasa's timestamp."""
    kind = validate(payload, _Kind).event.strip().lower()
    if kind not in _ROLES + _BOUNDARIES + _ASSIGNMENTS:
        return []
    event = validate(payload, _TrackerEvent)
    event.event = kind
    command = _parse_command(event)
    metadata = event.metadata or _Metadata()
    fields = {"dialog_id": event.sender_id, "timestamp": event.timestamp}
    if metadata.assistant_id:  # without one, the event joins whichever bot has this sender
        fields["bot_id"] = settings.get_bot_id(metadata.assistant_id)
    if event.event in _BOUNDARIES or command == "session_end":  # ends the session, if one is open
        return [parse_event(fields | {"type": "end"})]
    if event.event in _ASSIGNMENTS:
        return [parse_event(fields | {"type": "assignment", "escalated": event.event == "pause"})]
    if event.event == "user" and (metadata.is_external or _is_injected(event.text)):
        return []  # a reminder, or our own handoff
    if command == "session_start":  # `session_started` follows, and would end a one-turn dialog
        return []
    return [_convert_to_turn(event, command, metadata, settings)]


def _parse_command(event: _TrackerEvent) -> str | None:
    """The intent that a button, or the channel itself, sent in the customer's name."""
    match = _COMMAND.fullmatch(event.text or "") if event.event == "user" else None
    return match[1] if match else None


def _is_injected(text: str | None) -> bool:
    return (text or "").startswith("EXTERNAL: ")


def _convert_to_turn(
    event: _TrackerEvent, command: str | None, metadata: _Metadata, settings: Rasa
) -> Turn:
    text = command.replace("_", " ") if command else event.text
    is_silence = command == "silence_timeout"
    if is_silence:
        text = None
    is_shared = event.sender_id == PLACEHOLDER_DIALOG_ID  # a transfer could reach anyone
    return build_turn(
        str(event.sender_id),
        event.event,
        text,
        turn_id=compute_turn_id(f"{event.event} {event.timestamp}", text),
        timestamp=event.timestamp,
        bot_id=settings.get_bot_id(metadata.assistant_id),
        bot_version=metadata.model_id,
        customer_id=None if is_shared else event.sender_id,
        history=is_shared or None,
        activity=metadata.utter_action,
        activity_type="reprompt" if metadata.utter_action in _REPROMPTS else None,
        **(_get_nlu_fields(event, is_silence) if event.event == "user" else {}),
    )


def _get_nlu_fields(event: _TrackerEvent, is_silence: bool) -> dict[str, object]:
    fields: dict[str, object] = {}
    if (event.input_channel or "").startswith(_VOICE_CHANNELS):
        fields |= {"channel": "ivr", "modality": "speech"}
    intent = (event.parse_data and event.parse_data.intent) or _Intent()
    if is_silence:
        fields["status"] = "no_input"
    elif intent.name == "nlu_fallback":  # its confidence is the configured threshold, not a score
        fields["status"] = "no_match"
    elif intent.name:
        confidence = intent.confidence and min(1.0, max(0.0, intent.confidence))  # float32 noise
        fields |= {"status": "ok", "intent": intent.name, "intent_confidence": confidence}
    return fields
