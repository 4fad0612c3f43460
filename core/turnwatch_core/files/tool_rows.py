"""A table's rows whose speaker is a tool. Each holds the result of one call."""

from typing import Any

from msgspec.structs import replace

from turnwatch_core.events import Turn
from turnwatch_core.tool_calls import MAX_TOOL_CALLS, normalize_tool_call

_SHARED_FIELDS = ("dialog_id", "channel", "bot_id", "timestamp", "position")


def convert_tool_row(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a bot's turn that has the call and no text."""
    call = {
        "name": fields.get("tool_name", "unknown"),
        "result": fields.get("text", ""),
        "status": "error" if fields.get("status") == "error" else None,
        "duration": fields.get("duration"),
    }
    shared = {name: fields[name] for name in _SHARED_FIELDS if name in fields}
    return shared | {"role": "bot", "tool_calls": [normalize_tool_call(call)]}


def merge_tool_calls(earlier: Turn, later: Turn) -> None:
    """Move the calls of `earlier` to `later`. A result completes the oldest call that has none."""
    calls = list(earlier.tool_calls)
    for call in later.tool_calls:
        index = next((index for index, other in enumerate(calls) if other.status is None), None)
        if index is None or call.status is None or call.arguments:
            calls.append(call)
        else:
            calls[index] = replace(call, name=calls[index].name, arguments=calls[index].arguments)
    later.tool_calls = tuple(calls[-MAX_TOOL_CALLS:])
