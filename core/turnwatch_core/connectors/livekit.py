"""LiveKit Agents' session events and session reports, which the agent forwards."""

from msgspec import Struct

from turnwatch_core.connectors.openai import Message, add_message
from turnwatch_core.connectors.transcripts import TranscriptBuilder
from turnwatch_core.events import Channel, Event, parse_event, validate


class Item(Message):
    id: str | None = None
    created_at: float | None = None
    transcript_confidence: float | None = None


class ChatHistory(Struct):
    items: list[Item]


class SessionEvent(Struct):
    type: str | None = None
    created_at: float | None = None
    item: Item | None = None
    function_calls: list[Item] = []
    function_call_outputs: list[Item | None] = []


class Session(Struct):
    """One `event` of a room, or a session report, which has `chat_history`."""

    room: str
    event: SessionEvent | None = None
    chat_history: ChatHistory | None = None
    bot_id: str = "livekit"
    customer_id: str | None = None
    channel: Channel = "ivr"


def to_events(payload: object) -> list[Event]:
    session = validate(payload, Session)
    event = session.event or SessionEvent()
    transcript = TranscriptBuilder(
        session.room,
        bot_id=session.bot_id,
        customer_id=session.customer_id,
        channel=session.channel,
    )
    history = session.chat_history.items if session.chat_history else []
    items = [*history, event.item, *event.function_calls, *event.function_call_outputs]
    for item in filter(None, items):
        fields = {"turn_id": item.id, "timestamp": item.created_at}
        confidence = item.transcript_confidence or None  # 0 stands for unknown
        add_message(transcript, item, item.created_at, asr_confidence=confidence, **fields)
    if last := next(filter(None, reversed(items)), None):
        transcript.flush_calls(last.id, last.created_at)
    events: list[Event] = [*transcript.turns]
    if event.type == "close" or session.chat_history:
        end = {"type": "end", "dialog_id": session.room, "timestamp": event.created_at}
        events.append(parse_event(end | {"bot_id": session.bot_id}))
    return events
