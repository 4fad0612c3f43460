"""Turns from a platform's flat list of messages, tool calls and tool results."""

from collections.abc import Iterable
from typing import Any

from turnwatch_core.connectors.mapping import build_turn
from turnwatch_core.events import Turn

_FINAL_REVISION = 10**9


def compute_revision(texts: Iterable[str | None], has_ended: bool) -> int:
    """For a call's transcript, which is sent again as it grows and is corrected."""
    return _FINAL_REVISION if has_ended else sum(len(text or "") for text in texts)


class TranscriptBuilder:
    """A finished tool call goes on the bot's next turn, or on its own if the customer is first."""

    def __init__(self, dialog_id: str, **shared: object) -> None:
        self.turns: list[Turn] = []
        self._dialog_id = dialog_id
        self._shared = shared
        self._running_calls: dict[str | None, tuple[dict[str, Any], float | None]] = {}
        self._finished_calls: list[dict[str, Any]] = []

    def add_turn(self, role: str, text: str | None, **fields: object) -> None:
        if role != "bot":
            turn_id = fields.get("turn_id")
            self.flush_calls(turn_id and f"{turn_id}-tools", fields.get("timestamp"))
        elif self._finished_calls:
            fields["tool_calls"], self._finished_calls = self._finished_calls, []
        self.turns.append(build_turn(self._dialog_id, role, text, **self._shared | fields))

    def add_call(
        self, call_id: str | None, name: str | None, arguments: object, time: float | None = None
    ) -> None:
        self._running_calls[call_id] = {"name": name or "unknown", "arguments": arguments}, time

    def add_result(
        self,
        call_id: str | None,
        result: object,
        is_error: bool | None = None,
        time: float | None = None,
    ) -> None:
        """Without `is_error`, the result's content decides. A trimmed-off call is left out."""
        if call_id not in self._running_calls:
            return
        call, started_at = self._running_calls.pop(call_id)
        call |= {"result": result or "", "status": "error" if is_error else None}
        if time is not None and started_at is not None and time >= started_at:
            call["duration"] = time - started_at
        self._finished_calls.append(call)

    def flush_calls(self, turn_id: object = None, timestamp: object = None) -> None:
        """For finished calls that no reply will follow."""
        if self._finished_calls:
            self.add_turn("bot", None, turn_id=turn_id, timestamp=timestamp)
