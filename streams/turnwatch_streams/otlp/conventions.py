"""Spans and log records by the GenAI, OpenInference and OpenLLMetry conventions."""

from dataclasses import dataclass, field
from typing import Literal

from turnwatch_streams.otlp.messages import (
    Message,
    ToolRequest,
    decode_if_json,
    get_string,
    parse_messages,
    unflatten_attributes,
)
from turnwatch_streams.otlp.prompts import Prompt, build_prompt
from turnwatch_streams.otlp.wire import Attributes, LogRecord, Span

DETAILS_EVENT = "gen_ai.client.inference.operation.details"
CHOICE_EVENT = "gen_ai.choice"
EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}

_ASSOCIATION = "traceloop.association.properties."
# Each field of a turn, and the attributes that may hold it, in order of precedence.
_FIELD_ATTRIBUTES = {
    "dialog_id": (
        "gen_ai.conversation.id",
        "session.id",
        *(_ASSOCIATION + f"{name}_id" for name in ("conversation", "session", "thread", "chat")),
        "langfuse.session.id",
    ),
    "customer_id": ("user.id", "enduser.id", _ASSOCIATION + "user_id"),
    "bot_id": ("turnwatch.bot_id", "service.name"),
    "bot_version": ("turnwatch.bot_version", "service.version"),
    "channel": ("turnwatch.channel",),
    "queue": ("turnwatch.queue",),
    "language": ("turnwatch.language",),
}
_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content")
_MAX_HINT_LENGTH = 4_000


@dataclass(slots=True)
class Operation:
    """What is kept of a span."""

    trace_id: bytes
    span_id: bytes
    parent_id: bytes | None  # None: only its log records have arrived
    kind: Literal["model", "tool", "other"]
    start: float
    end: float
    turn_fields: dict[str, str] = field(default_factory=dict)
    resource_fields: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    has_remote_parent: bool = False
    is_truncated: bool = False
    prompt: Prompt | None = None  # of a model call that has content
    tool: ToolRequest | None = None
    input_text: str | None = None  # a wrapping span's plain-text input and output
    output_text: str | None = None


def parse_span(span: Span) -> Operation:
    attributes = span.attributes
    operation = Operation(
        span.trace_id,
        span.span_id,
        span.parent_id,
        _get_kind(span),
        span.start,
        span.end,
        parse_turn_fields(attributes),
        parse_turn_fields(span.resource),
        get_string(attributes, "error.type") if span.error is None else span.error,
        span.has_remote_parent,
    )
    if operation.kind == "model":
        inputs, outputs = _parse_span_messages(span)
        operation.prompt = parse_prompt(inputs, outputs)
        operation.is_truncated = operation.prompt is None and _is_truncated(span)
    elif operation.kind == "tool":
        operation.tool = ToolRequest(
            get_string(attributes, "gen_ai.tool.call.id", "tool.id", "tool_call.id"),
            get_string(attributes, "gen_ai.tool.name", "tool.name", "traceloop.entity.name")
            or span.name
            or "unknown",
            attributes.get("gen_ai.tool.call.arguments") or get_string(attributes, "input.value"),
        )
    elif not span.parent_id or span.has_remote_parent:
        operation.input_text = _get_plain_text(attributes, "input.value")
        operation.output_text = _get_plain_text(attributes, "output.value")
    return operation


def build_placeholder_span(record: LogRecord) -> Operation:
    """The model call that logged `record`, until its span arrives."""
    fields = parse_turn_fields(record.attributes), parse_turn_fields(record.resource)
    times = record.time, record.time
    return Operation(record.trace_id, record.span_id, None, "model", *times, *fields)


def parse_turn_fields(attributes: Attributes) -> dict[str, str]:
    fields = {}
    for name, keys in _FIELD_ATTRIBUTES.items():
        values = (attributes.get(key) for key in keys)
        value = next((str(v) for v in values if type(v) in (str, int) and v != ""), None)
        if value and not value.startswith("unknown_service"):  # the SDK's default `service.name`
            fields[name] = value
    return fields


def parse_prompt(inputs: list[Message], outputs: list[Message]) -> Prompt | None:
    """None if the instrumentation recorded no content."""
    has_content = any(
        message.text or any(result.value for result in message.results) for message in inputs
    )
    return build_prompt(inputs, outputs) if has_content else None


def parse_event(
    name: str, body: object, attributes: Attributes
) -> tuple[list[Message], list[Message]]:
    """The input and output messages in a GenAI event."""
    if name == DETAILS_EVENT:
        return _parse_genai_messages(attributes)
    body = decode_if_json(body)
    fields = body if isinstance(body, dict) else attributes
    if name == CHOICE_EVENT:
        return [], parse_messages([fields], "assistant")
    return parse_messages([fields], EVENT_ROLES[name]) if name in EVENT_ROLES else [], []


def _get_kind(span: Span) -> Literal["model", "tool", "other"]:
    attributes = span.attributes
    if kind := get_string(attributes, "openinference.span.kind"):
        return "model" if kind == "LLM" else "tool" if kind == "TOOL" else "other"
    name = attributes.get("gen_ai.operation.name")
    if name == "execute_tool" or attributes.get("traceloop.span.kind") == "tool":
        return "tool"
    is_remote_agent = name == "invoke_agent" and span.is_client  # it has no model spans of its own
    is_model = name in _MODEL_OPERATIONS or (
        name is None
        and (
            attributes.get("llm.request.type") in ("chat", "completion")
            or "gen_ai.input.messages" in attributes
        )
    )
    has_messages = "gen_ai.input.messages" in attributes
    return "model" if is_model or (is_remote_agent and has_messages) else "other"


def _parse_span_messages(span: Span) -> tuple[list[Message], list[Message]]:
    attributes = span.attributes
    if "gen_ai.input.messages" in attributes:
        return _parse_genai_messages(attributes)
    # Past the SDK's attribute limit, the flattened keys of the newest messages are the ones lost.
    if not span.has_dropped_attributes:
        for input_prefix, output_prefix in (
            ("llm.input_messages", "llm.output_messages"),
            ("gen_ai.prompt", "gen_ai.completion"),
        ):
            if inputs := unflatten_attributes(attributes, input_prefix):
                outputs = unflatten_attributes(attributes, output_prefix)
                return parse_messages(inputs, "user"), parse_messages(outputs, "assistant")
    if "input.value" in attributes:
        return _parse_provider_messages(attributes)
    events = [parse_event(name, None, fields) for name, fields in span.events]
    return (
        [message for inputs, _ in events for message in inputs],
        [message for _, outputs in events for message in outputs],
    )


def _parse_genai_messages(attributes: Attributes) -> tuple[list[Message], list[Message]]:
    inputs = parse_messages(attributes.get("gen_ai.input.messages"))
    if inputs and (instructions := attributes.get("gen_ai.system_instructions")):
        inputs[:0] = parse_messages([{"content": instructions}], "system")
    return inputs, parse_messages(attributes.get("gen_ai.output.messages"), "assistant")


def _parse_provider_messages(attributes: Attributes) -> tuple[list[Message], list[Message]]:
    """OpenInference also records the request and the response whole."""
    request, response = (decode_if_json(attributes.get(f"{k}.value")) for k in ("input", "output"))
    if isinstance(request, dict):
        request = request.get("messages") or request.get("input")
    if not isinstance(response, dict):
        response = {}
    inputs = parse_messages(request)
    if inputs and (instructions := get_string(response, "instructions")):
        inputs.insert(0, Message("system", instructions))
    outputs = response.get("choices") or response.get("output") or [response]
    return inputs, parse_messages(outputs, "assistant")


def _is_truncated(span: Span) -> bool:
    messages = get_string(span.attributes, "gen_ai.input.messages")
    return span.has_dropped_attributes or isinstance(decode_if_json(messages), str)


def _get_plain_text(attributes: Attributes, key: str) -> str | None:
    text = (get_string(attributes, key) or "").strip()
    return text if 0 < len(text) <= _MAX_HINT_LENGTH and text[0] not in "{[" else None
