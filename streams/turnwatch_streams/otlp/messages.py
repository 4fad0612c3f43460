"""Chat messages in the shapes that instrumentations record, read into one type.

Those are the GenAI conventions' `parts`, OpenInference's and OpenLLMetry's flattened attributes,
and the providers' own JSON. A value of an unexpected type is skipped.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turnwatch_core.errors import InputError
from turnwatch_core.events import decode_json
from turnwatch_streams.otlp.wire import Attributes

_REDACTED = "__REDACTED__"  # OpenInference's value for hidden content
_MAX_KEY_DEPTH = 12
_ROLE_ALIASES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system"}
_TEXT_TYPES = (None, "text", "input_text", "output_text", "refusal")
_REQUEST_TYPES = ("tool_call", "tool_use", "function_call")
_RESULT_TYPES = ("tool_call_response", "tool_result", "function_call_output")


class ToolRequest(NamedTuple):
    call_id: str | None
    name: str | None
    arguments: object


class ToolResult(NamedTuple):
    call_id: str | None
    name: str | None
    value: object


@dataclass(slots=True)
class Message:
    role: str
    text: str = ""
    requests: list[ToolRequest] = field(default_factory=list)
    results: list[ToolResult] = field(default_factory=list)


def parse_messages(items: object, default_role: str = "") -> list[Message]:
    return [_parse_message(item, default_role) for item in _iter_objects(items)]


def decode_if_json(value: object) -> Any:
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return value
    try:
        return decode_json(value)
    except InputError:
        return value


def get_string(fields: Attributes, *keys: str) -> str | None:
    """The first of `keys` whose value is a non-empty string."""
    values = (fields.get(key) for key in keys)
    return next((v for v in values if v and isinstance(v, str) and v != _REDACTED), None)


def unflatten_attributes(attributes: Attributes, prefix: str) -> list[Any]:
    """The list that keys such as `PREFIX.0.message.role` spell out."""
    tree: Attributes = {}
    for key, value in attributes.items():
        if key.startswith(prefix + "."):
            *path, leaf = key[len(prefix) + 1 :].split(".", _MAX_KEY_DEPTH)
            node = tree
            for name in path:
                if not isinstance(node.get(name), dict):
                    node[name] = {}
                node = node[name]
            node[leaf] = value
    return _list_indexed_values(tree)


def _list_indexed_values(tree: Attributes) -> list[Any]:
    indices = sorted(filter(str.isdecimal, tree), key=lambda index: (len(index), index))
    return [tree[index] for index in indices]


def _iter_objects(value: object) -> Iterator[Attributes]:
    """The objects in a list, without the wrapper that a convention puts around each."""
    value = decode_if_json(value)
    if isinstance(value, dict):
        value = _list_indexed_values(value)
    for item in value if isinstance(value, list) else ():
        if isinstance(item, str):
            yield {"text": item}
        elif isinstance(item, dict):
            for wrapper in ("message", "message_content", "tool_call", "function"):
                if isinstance(item.get(wrapper), dict):
                    item = item | item[wrapper]
            yield item


def _parse_message(fields: Attributes, default_role: str) -> Message:
    role = get_string(fields, "role") or default_role
    message = Message(_ROLE_ALIASES.get(role, role))
    content = fields.get("content")
    if fields.get("type") in (*_REQUEST_TYPES, *_RESULT_TYPES):  # a Responses API item
        parts = [fields]
    elif isinstance(content, str) and not _is_block_list(content):
        parts = [{"text": content}]
    else:
        parts = list(_iter_objects(content or fields.get("parts") or fields.get("contents")))
    texts = []
    for part in parts:
        if part.get("type") in _REQUEST_TYPES:
            message.requests.append(_parse_request(part))
        elif part.get("type") in _RESULT_TYPES:
            message.results.append(_parse_result(part))
        elif part.get("type") in _TEXT_TYPES:
            texts.append(get_string(part, "text", "content", "refusal"))
    message.text = "\n".join(filter(None, texts)) or get_string(fields, "refusal") or ""
    if tool_calls := list(_iter_objects(fields.get("tool_calls"))):
        message.requests = list(map(_parse_request, tool_calls))
    if message.role == "tool" and not message.results:
        message.results.append(_parse_result(fields | {"content": message.text or content}))
        message.text = ""
    if message.requests:
        message.role = "assistant"
    elif message.results:  # Anthropic sends them in the user's role
        message.role = "tool"
    return message


def _is_block_list(content: str) -> bool:
    """Whether `content` is a provider's content blocks, serialised into one attribute."""
    blocks = decode_if_json(content) if content.startswith('[{"') else None
    known_types = (*_TEXT_TYPES[1:], *_REQUEST_TYPES, *_RESULT_TYPES)
    return isinstance(blocks, list) and any(
        isinstance(block, dict) and block.get("type") in known_types for block in blocks
    )


def _parse_request(fields: Attributes) -> ToolRequest:
    arguments = fields.get("arguments", fields.get("input"))
    return ToolRequest(get_string(fields, "call_id", "id"), get_string(fields, "name"), arguments)


def _parse_result(fields: Attributes) -> ToolResult:
    keys = ("response", "result", "output", "content")
    value = next((fields[key] for key in keys if fields.get(key) is not None), None)
    if fields.get("is_error") is True:
        value = {"error": value or True}
    call_id = get_string(fields, "tool_call_id", "tool_use_id", "call_id", "id")
    return ToolResult(call_id, get_string(fields, "name"), value)
