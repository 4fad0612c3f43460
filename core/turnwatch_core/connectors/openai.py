"""An LLM bot's `messages`, in which the history is sent again with every request.

Chat Completions messages, Responses and Realtime items, and the variants of them that LiveKit,
Vapi and Anthropic write. The dialog step drops the turns that it already has.
"""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from turnwatch_core.connectors.transcripts import TranscriptBuilder
from turnwatch_core.errors import InputError
from turnwatch_core.events import Channel, Id, Turn, validate

MAX_MESSAGES = 2_000
ROLES = {"user": "user", "assistant": "bot", "bot": "bot"}
_SPOKEN_PARTS = ("input_audio", "audio_content")


class MessagePart(Struct):
    type: str | None = None
    text: str | None = None
    transcript: str | None = None
    refusal: str | None = None
    # Anthropic's `tool_use` and `tool_result`.
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None


class MessageAudio(Struct):
    transcript: str | None = None


class Function(Struct):
    name: str | None = None
    arguments: Any = None


class FunctionCall(Struct):
    id: str | None = None
    function: Function | None = None
    custom: Function | None = None


class Message(Struct):
    role: str | None = None
    content: str | list[str | MessagePart] | dict[str, Any] | None = None
    message: str | None = None  # Vapi's name for `content`
    refusal: str | None = None
    audio: MessageAudio | None = None  # a spoken reply has no content
    tool_calls: list[FunctionCall] | None = None
    tool_call_id: str | None = None
    # Items of the types `function_call` and `function_call_output` have no role.
    type: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    output: Any = None
    is_error: bool | None = None

    @property
    def parts(self) -> list[MessagePart]:
        parts = self.content if isinstance(self.content, list) else []
        return [MessagePart(text=part) if isinstance(part, str) else part for part in parts]

    @property
    def text(self) -> str | None:
        texts = [part.text or part.transcript or part.refusal for part in self.parts]
        content = self.content if isinstance(self.content, str) else "\n".join(filter(None, texts))
        spoken = self.audio.transcript if self.audio else None
        return content or self.message or self.refusal or spoken


class Conversation(Struct):
    dialog_id: Id | int
    messages: Annotated[list[Message], Meta(max_length=MAX_MESSAGES)]
    bot_id: str | None = None
    bot_version: str | None = None
    queue: str | None = None
    customer_id: str | int | None = None
    language: str | None = None
    channel: Channel | None = None
    timestamp: float | str | None = None  # when the history was sent


def to_events(payload: object) -> list[Turn]:
    conversation = validate(payload, Conversation)
    shared = {name: getattr(conversation, name) for name in Conversation.__struct_fields__[2:]}
    transcript = TranscriptBuilder(str(conversation.dialog_id), resent=True, **shared)
    messages = conversation.messages
    for index, message in enumerate(messages[: _count_transcribed(messages)]):
        has_content = isinstance(message.content, str | list) or message.message is not None
        if message.role == "user" and not has_content:
            raise InputError(f"field `messages[{index}].content`: expected a string or an array")
        add_message(transcript, message, turn_id="resent")
    return transcript.turns


def add_message(
    transcript: TranscriptBuilder, message: Message, time: float | None = None, **fields: object
) -> None:
    """Instructions are not turns, and neither is a reply that only calls tools."""
    results = [part for part in message.parts if part.type == "tool_result"]
    for part in results:
        transcript.add_result(part.tool_use_id, part.content, part.is_error)
    if message.role == "tool":
        transcript.add_result(message.tool_call_id, message.text or message.content)
    elif message.type == "function_call_output":
        transcript.add_result(message.call_id, message.output, message.is_error, time)
    elif message.type == "function_call":
        transcript.add_call(message.call_id, message.name, message.arguments, time)
    elif message.role in ROLES and (message.text or (message.role == "user" and not results)):
        transcript.add_turn(ROLES[message.role], message.text, **fields)
    for call in message.tool_calls or ():
        function = call.function or call.custom or Function()
        transcript.add_call(call.id, function.name, function.arguments)
    for part in message.parts:
        if part.type == "tool_use":
            transcript.add_call(part.id, part.name, part.input)


def _count_transcribed(messages: Sequence[Message]) -> int:
    """A Realtime transcript can come after the reply. Its exchange waits for the next history."""
    for index, message in reversed(list(enumerate(messages))):
        if message.role == "user":
            is_spoken = any(part.type in _SPOKEN_PARTS for part in message.parts)
            return index if is_spoken and not message.text else len(messages)
    return len(messages)
