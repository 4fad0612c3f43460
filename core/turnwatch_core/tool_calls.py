"""The tool calls that a bot's turn carries, and their parsing."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from turnwatch_core.errors import InputError

MAX_TOOL_CALLS = 32  # per turn; the latest are kept
MAX_NAME_LENGTH = 128
# Applied after masking, which must see whole values.
MAX_ARGUMENTS_LENGTH = 500
MAX_ERROR_LENGTH = 200
_MAX_UNMASKED_LENGTH = 8_000

ToolStatus = Literal["ok", "error"]

_ERROR_TEXT = re.compile(
    r"\W{0,3}(?:(?:\w+ ){0,2}[\w.]{0,60}(?:error|exception)(?: \d{3})?\s*(?:[:(]|$)"
    r"|error\b(?! (?:rate|count|log|code))|an error (?:has )?occurred|traceback \("
    r"|(?:\w+ ){0,3}failed(?: to\b| with\b|[:.]|$)"
    r"|(?:\w+ ){0,2}timed out|(?:http )?5\d\d (?:internal|bad gateway|service|gateway))",
    re.IGNORECASE,
)
# Some frameworks record a dict by its `repr`.
_ERROR_REPR = re.compile(r"'errors?': (?!None|False|\[\]|'')|'(?:success|ok)': False")
_ERROR_STATUSES = ("error", "failed", "failure", "timeout")


class ToolCall(Struct, omit_defaults=True, frozen=True, gc=False):
    """One call and its outcome. A successful call's result is never kept."""

    name: Annotated[str, Meta(min_length=1)]
    status: ToolStatus | None = None
    duration: Annotated[float, Meta(ge=0, le=86_400)] | None = None
    arguments: str | None = None
    error: str | None = None


def normalize_tool_call(fields: object) -> object:
    """A sender's tool call as the fields of `ToolCall`. Invalid values are left for validation.

    `arguments`, `error` and `result` may be any JSON value. Without a `status`, they decide it.
    """
    if not isinstance(fields, dict):
        return fields
    if isinstance(function := fields.get("function"), dict):  # as in an OpenAI message
        fields = fields | function
    name, status = fields.get("name"), fields.get("status")
    error, result = fields.get("error"), fields.get("result")
    if status is None and error:
        status = "error"
    elif status is None and result is not None:
        status = "error" if is_error_result(result) else "ok"
    return {
        "name": name[:MAX_NAME_LENGTH] if isinstance(name, str) else name,
        "status": status,
        "duration": fields.get("duration"),
        "arguments": _format_value(fields.get("arguments")),
        "error": _format_value(error or result) if status == "error" else None,
    }


def is_error_result(result: object) -> bool:
    """Whether a tool's result reports a failure. Most frameworks record it nowhere else.

    >>> is_error_result('{"error": "backend timeout"}'), is_error_result('{"error": null}')
    (True, False)
    """
    value = _decode_if_json(result)
    if isinstance(value, list) and value and isinstance(value[0], dict):  # content blocks
        value = _decode_if_json(value[0].get("text"))
    if isinstance(value, str):
        text = value[:200].strip()
        return bool(_ERROR_REPR.search(text) if text.startswith("{") else _ERROR_TEXT.match(text))
    if not isinstance(value, dict):
        return False
    return (
        any(value.get(key) for key in ("error", "errors", "isError", "is_error", "exception"))
        or any(value.get(key) is False for key in ("success", "ok"))
        or (value.get("status") in _ERROR_STATUSES and len(value) <= 3)  # not a failed payment's
    )


def _decode_if_json(value: object) -> Any:
    if not isinstance(value, str) or not value.lstrip().startswith("{"):
        return value
    try:
        return msgspec.json.decode(value)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return value


def _format_value(value: object) -> str | None:
    """JSON has its keys sorted, so that equal arguments are equal strings."""
    if value is None:
        return None
    value = _decode_if_json(value)
    if not isinstance(value, str):
        try:
            value = msgspec.json.encode(value, order="sorted").decode()
        except RecursionError:
            raise InputError("field `tool_calls`: a value is nested too deeply") from None
    return value[:_MAX_UNMASKED_LENGTH] or None
