"""An exchange: one customer turn, the model and tool calls that it causes, and one reply."""

import hashlib
from collections import deque
from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

from turnwatch_core.connectors.mapping import build_turn
from turnwatch_core.events import Turn
from turnwatch_core.tool_calls import MAX_TOOL_CALLS
from turnwatch_streams.otlp.conventions import Operation
from turnwatch_streams.otlp.messages import ToolRequest, ToolResult
from turnwatch_streams.otlp.prompts import Prompt, may_hold_context

_MIN_CUSTOMER_PAUSE_SECONDS = 2  # calls closer together than this have no customer between them
_MAX_RETRY_PAUSE_SECONDS = 10
_MAX_TOOL_SECONDS = 300


class ModelCall(NamedTuple):
    span: Operation
    prompt: Prompt
    root: Operation | None  # None if it has not arrived

    @property
    def is_standalone(self) -> bool:
        """The bot opens no span around its calls, so each has a trace of its own."""
        return self.root is self.span

    @property
    def rank(self) -> tuple[float, ...]:
        """Highest for the call that talks to the customer, over guardrails and query rewriters."""
        prompt = self.prompt
        is_agent_step = bool(prompt.step_count or prompt.requests)
        return (
            bool(prompt.reply and self.root and prompt.reply == self.root.output_text),
            bool(prompt.reply or prompt.requests),
            prompt.history_length,
            is_agent_step,
            self.span.start if is_agent_step else len(prompt.reply or ""),
        )


class _ToolOutcome(NamedTuple):
    request: ToolRequest | None  # a stateful call does not repeat it
    result: ToolResult
    time: float
    duration: float | None  # estimated from the pause between two model calls


class Exchange:
    def __init__(
        self, call: ModelCall, turn_fields: dict[str, str], previous: "Exchange | None"
    ) -> None:
        self.first = self.last = self.main = call
        self.turn_fields = turn_fields
        self.is_complete = call.root is not None
        self.key = _select_key(call, previous)  # the turn ids derive from it
        self._previous_persona = previous.main.prompt.persona if previous else None
        self._previous_text = previous and previous._get_question()
        self._span_count = 0
        self._has_agent_call = False  # one with a history or tools; a sub-agent's often has none
        self._requests: deque[ToolRequest] = deque(maxlen=MAX_TOOL_CALLS)
        self._outcomes: deque[_ToolOutcome] = deque(maxlen=MAX_TOOL_CALLS)
        self._tool_spans: deque[Operation] = deque(maxlen=MAX_TOOL_CALLS)
        self._emitted: dict[str, object] = {}
        self.add_call(call)

    def clone(self) -> "Exchange":
        clone = copy(self)
        for name in ("_requests", "_outcomes", "_tool_spans", "_emitted"):
            setattr(clone, name, copy(getattr(self, name)))
        return clone

    def is_sub_agent_call(self, call: ModelCall) -> bool:
        """Whether another agent makes `call` while this one waits for a tool."""
        main, prompt = self.main, call.prompt
        is_same_trace = call.span.trace_id == main.span.trace_id
        return (
            bool(main.prompt.requests)
            and 0 <= call.span.start - main.span.end < _MAX_TOOL_SECONDS
            and not prompt.history_length
            and prompt.question not in (None, main.prompt.question, self.first.prompt.question)
            and (is_same_trace or call.is_standalone or call.root is None)
            and (prompt.persona != main.prompt.persona or (is_same_trace and not prompt.persona))
        )

    def includes(self, call: ModelCall) -> bool:
        if call.span.trace_id == self.last.span.trace_id:
            return bool(call.prompt.step_count) or not self._is_followed_by(call)
        if call.prompt.is_continuation:
            requested_ids = {request.call_id for request in self.main.prompt.requests}
            result_ids = {result.call_id for _, result in call.prompt.results}
            # Some instrumentations record a Responses item's id in place of its call id.
            is_next_step = call.is_standalone and call.span.start >= self.last.span.end
            is_stateful = is_next_step and call.prompt.question is None
            return bool(requested_ids if is_stateful else requested_ids & result_ids)
        return self._is_retry(call) or self._is_auxiliary(call)

    def add_call(self, call: ModelCall) -> None:
        last = self.last
        is_overlapping = call.span.start < last.span.end and last.span.start < call.span.end
        is_same_output = call.prompt.reply == last.prompt.reply
        if call is not last and is_overlapping and is_same_output:
            return  # two instrumentations recorded one call
        self._span_count += 1
        prompt = call.prompt
        self._has_agent_call |= bool(prompt.history_length or prompt.requests or prompt.results)
        self._add_outcomes(call)
        self._requests += call.prompt.requests
        self.first = min(self.first, call, key=lambda item: item.span.start)
        self.last = max(self.last, call, key=lambda item: item.span.end)
        self.main = max(self.main, call, key=lambda item: item.rank)

    def add_tool_span(self, span: Operation) -> None:
        self._span_count += 1
        self._tool_spans.append(span)

    def collect_turns(self) -> Iterator[Turn]:
        """The turns that are new or changed since the last call of this method."""
        main, last = self.main, self.last
        if self._has_customer_turn():
            yield from self._emit_turn("user", self._get_question(), self.first.span.start)
        tool_calls = self._merge_tool_calls()
        if main.prompt.reply:
            yield from self._emit_turn("bot", main.prompt.reply, main.span.end, tool_calls)
        elif last.span.error is not None:
            yield from self._emit_turn("bot", None, last.span.end, tool_calls, status="error")
        elif tool_calls:  # no reply yet: the bot may be in a loop, or have crashed
            turn_id = _build_turn_id(last.span.span_id, f"tools-{len(tool_calls)}")
            self._outcomes.clear()
            self._tool_spans.clear()
            yield build_turn(
                role="bot",
                text=None,
                turn_id=turn_id,
                timestamp=last.span.end or None,
                tool_calls=tool_calls,
                **self.turn_fields,
            )

    def collect_early_turns(self) -> Iterator[Turn]:
        """Before the root span: the turns that are unlikely to come from a pipeline's other calls.

        A later span can revise a turn, but cannot retract the handoff that it caused.
        """
        first, main = self.first.prompt, self.main.prompt
        if not (self._has_customer_turn() and (main.persona or self._has_agent_call)):
            return
        if may_hold_context(question := self._get_question() or ""):
            return
        yield from self._emit_turn("user", question, self.first.span.start)
        is_known_agent = main.history_length and main.persona == self._previous_persona
        has_finished_tools = main.is_continuation and main.question == first.question
        if main.reply and (is_known_agent or has_finished_tools):
            yield from self._emit_turn(
                "bot", main.reply, self.main.span.end, self._merge_tool_calls()
            )

    def _emit_turn(
        self,
        role: str,
        text: str | None,
        timestamp: float,
        tool_calls: list[dict[str, Any]] | None = None,
        status: str | None = None,
    ) -> Iterator[Turn]:
        content = text, status, len(tool_calls or ())
        if self._emitted.get(role) != content:
            self._emitted[role] = content
            yield build_turn(
                role=role,
                text=text,
                turn_id=_build_turn_id(self.key, role),
                revision=self._compute_revision(),
                timestamp=timestamp or None,
                tool_calls=tool_calls,
                status=status,
                **self.turn_fields,
            )

    def _compute_revision(self) -> int:
        """Of two gateways' fragments of one trace, the more informative one overrides the other."""
        tie_break = int.from_bytes(self.first.span.span_id[-1:])
        has_history = bool(self.main.prompt.history_length)
        tier = 4 * self.is_complete + 2 * has_history + self._has_agent_call
        return tier << 24 | min(self._span_count, 0xFFFF) << 8 | tie_break

    def _is_followed_by(self, call: ModelCall) -> bool:
        """Whether `call` answers the next customer turn, in a trace that spans several."""
        main, prompt = self.main.prompt, call.prompt
        pause = call.span.start - self.last.span.end
        if pause < 0 or (not main.reply and _are_related(prompt.question, main.question)):
            return False
        has_paused = pause >= _MIN_CUSTOMER_PAUSE_SECONDS
        quotes_reply = main.reply is not None and prompt.previous_reply == main.reply
        if prompt.persona == main.persona:
            return quotes_reply or has_paused or bool(prompt.persona)
        return quotes_reply and has_paused

    def _is_retry(self, call: ModelCall) -> bool:
        last = self.last
        return (
            last.span.error is not None
            and call.prompt.question == last.prompt.question
            and 0 <= call.span.start - last.span.end < _MAX_RETRY_PAUSE_SECONDS
        )

    def _is_auxiliary(self, call: ModelCall) -> bool:
        """Whether `call` is another stage of this exchange: a classifier, a guardrail, a title."""
        main, prompt = self.main.prompt, call.prompt
        return (
            call.is_standalone
            and self.first.span.start < call.span.end
            and call.span.start - self.last.span.end < _MIN_CUSTOMER_PAUSE_SECONDS
            and (prompt.persona != main.persona or not (main.reply or main.requests))
            and not (main.reply and prompt.previous_reply == main.reply)
            and (
                _are_related(prompt.question, main.question)
                or bool(main.reply and main.reply in (prompt.question or ""))
            )
        )

    def _has_customer_turn(self) -> bool:
        first, prompt = self.first, self.main.prompt
        if first.prompt.is_continuation and (first.is_standalone or first.root is None):
            return False  # the call that opened the exchange reports it
        is_for_customer = prompt.reply or prompt.requests or prompt.history_length
        has_failed = self.last.span.error is not None
        return bool(is_for_customer or has_failed) and self._get_question() is not None

    def _get_question(self) -> str | None:
        prompt = self.first.prompt if self.main.prompt.question is None else self.main.prompt
        if (question := prompt.question) is None:
            return None
        root = self.main.root
        for bare_text in (root and root.input_text, self.first.prompt.question):
            if bare_text and bare_text in question:  # before a template wrapped it
                question = bare_text
        # After a failed call, the history ends with a message that is already a turn.
        earlier = [text for text in prompt.earlier_texts if text not in (self._previous_text or "")]
        return "\n".join([*earlier, question])

    def _add_outcomes(self, call: ModelCall) -> None:
        pause = call.span.start - self.main.span.end
        results = call.prompt.results
        is_timed = self.main.prompt.requests and results and 0 < pause < _MAX_TOOL_SECONDS
        duration = round(pause / len(results), 3) if is_timed else None
        requests = self.main.prompt.requests
        # A Responses item's id may be recorded in place of its call id. Then the order pairs them.
        has_other_ids = len(requests) == len(results) and {r.call_id for r in requests}.isdisjoint(
            result.call_id for _, result in results
        )
        for index, (request, result) in enumerate(results):
            request = request or (requests[index] if has_other_ids else None)
            self._outcomes.append(_ToolOutcome(request, result, call.span.start, duration))

    def _merge_tool_calls(self) -> list[dict[str, Any]]:
        """Results from the messages, with the status and the duration of their spans."""
        spans = sorted(self._tool_spans, key=lambda span: span.start)
        requests = {request.call_id: request for request in self._requests}
        timed_calls = []
        for request, result, time, duration in reversed(self._outcomes):
            unknown = ToolRequest(result.call_id, result.name, None)
            request = request or requests.get(result.call_id, unknown)
            span = _pop_tool_span(spans, request, time)
            name = request.name or (span and span.tool and span.tool.name) or "unknown"
            fields = {"name": name, "arguments": request.arguments, "status": "ok"}
            fields |= _measure_tool_span(span) if span else {"duration": duration}
            if result.value is not None:
                fields |= {"status": "error", "error": result.value}
            timed_calls.append((time, fields))
        timed_calls.reverse()
        if self.is_complete:  # otherwise a later model call may still report their results
            timed_calls += [(span.end, _describe_tool_span(span)) for span in spans]
        return [fields for _, fields in sorted(timed_calls, key=lambda item: item[0])]


def assign_call(
    exchange: Exchange | None, call: ModelCall, turn_fields: dict[str, str]
) -> Exchange | None:
    """Add `call` to `exchange`, or start the next one with it. None for a sub-agent's call."""
    if exchange and exchange.is_sub_agent_call(call):
        return None
    if exchange and exchange.includes(call):
        exchange.add_call(call)
        return exchange
    return Exchange(call, turn_fields, previous=exchange)


def _select_key(call: ModelCall, previous: Exchange | None) -> bytes:
    """The trace id where possible, so that gateways with different spans of it agree on turn ids.

    A trace may span several exchanges, of which only one can have that key.
    """
    is_later = previous is not None and previous.last.span.trace_id == call.span.trace_id
    may_be_later = call.root is None and call.prompt.history_length and call.prompt.reply
    return (
        call.span.trace_id + call.span.span_id if is_later or may_be_later else call.span.trace_id
    )


def _build_turn_id(key: bytes, suffix: str) -> str:
    # Letters only: a long run of digits in an id would be taken for a card number.
    digest = hashlib.sha256(key).digest()[:16]
    return "".join(chr(ord("a") + byte % 26) for byte in digest) + f"-{suffix}"


def _are_related(first: str | None, second: str | None) -> bool:
    return bool(first and second and (first in second or second in first))


def _pop_tool_span(spans: list[Operation], request: ToolRequest, time: float) -> Operation | None:
    """The span with the request's call id, or else the latest of its tool before `time`."""
    tools = [(index, span.tool) for index, span in enumerate(spans) if span.tool]
    indices = [index for index, tool in tools if tool.call_id and tool.call_id == request.call_id]
    indices = indices or [
        index
        for index, tool in tools
        if request.name in (tool.name, None) and spans[index].start <= time
    ]
    return spans.pop(indices[-1]) if indices else None


def _describe_tool_span(span: Operation) -> dict[str, Any]:
    assert span.tool
    fields = {"name": span.tool.name, "arguments": span.tool.arguments, "status": "ok"}
    return fields | _measure_tool_span(span)


def _measure_tool_span(span: Operation) -> dict[str, Any]:
    fields = {"duration": round(span.end - span.start, 3)}
    return fields if span.error is None else fields | {"status": "error", "error": span.error}
