"""Buffers each trace until its root span arrives, and then turns its calls into turns.

A span is exported when it ends, so children arrive before the parents that hold the conversation
id and that tell a sub-agent from the bot. Meanwhile `early_turns` gives the turns that are already
clear. The caller supplies the time.
"""

import hashlib
from collections import Counter, OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from turnwatch_core.errors import InputError
from turnwatch_core.events import Turn
from turnwatch_core.messages import ProblemKind
from turnwatch_core.tool_calls import MAX_TOOL_CALLS
from turnwatch_streams.otlp import conventions, early_turns
from turnwatch_streams.otlp.conventions import Operation
from turnwatch_streams.otlp.exchanges import Exchange, ModelCall, assign_call
from turnwatch_streams.otlp.traces import LoggedContent, TraceBuffer
from turnwatch_streams.otlp.wire import LogRecord, Span

IDLE_TIMEOUT_SECONDS = 10  # twice the SDK's export interval
MAX_PENDING_SECONDS = 30
RETENTION_SECONDS = 120  # for late spans, and for a root that has the conversation id
_MAX_ENTRIES = 20_000  # of traces, and of dialogs


class Problem(NamedTuple):
    kind: ProblemKind
    bot_id: str | None


@dataclass
class Assembled:
    turns: list[Turn] = field(default_factory=list)
    rejected: Counter[Problem] = field(default_factory=Counter)  # spans or log records
    suspected: set[Problem] = field(default_factory=set)  # a later request may still resolve these


class _DialogState(NamedTuple):
    exchange: Exchange
    updated_at: float


_K = TypeVar("_K")
_V = TypeVar("_V", TraceBuffer, _DialogState)


class TraceAssembler:
    """Not safe to call from two threads at once."""

    def __init__(self) -> None:
        # Both are ordered by their latest update.
        self._traces: OrderedDict[bytes, TraceBuffer] = OrderedDict()
        self._dialogs: OrderedDict[tuple[str | None, str], _DialogState] = OrderedDict()
        self._pending_traces: dict[bytes, TraceBuffer] = {}
        self._has_logged_content = False

    def add_spans(self, spans: Iterable[Span], now: float) -> Assembled:
        operations = [conventions.parse_span(span) for span in spans]  # may raise: change nothing
        result, touched = Assembled(), {}
        for span in operations:
            if span.trace_id and span.span_id:
                touched[span.trace_id] = trace = self._touch_trace(span.trace_id, now)
                trace.add_span(span)
            elif span.kind != "other":
                result.rejected[Problem("otlp_invalid", span.resource_fields.get("bot_id"))] += 1
        self._process_ready_traces(touched, now, result)
        return result

    def add_log_records(self, records: Iterable[LogRecord], now: float) -> Assembled:
        names = (conventions.DETAILS_EVENT, conventions.CHOICE_EVENT, *conventions.EVENT_ROLES)
        result, touched = Assembled(), {}
        for record in [record for record in records if record.name in names]:
            if not record.span_id:  # without tracing, only a self-contained event can be read
                own_id = hashlib.sha256(repr(record).encode()).digest()[:16]
                record = record._replace(trace_id=own_id, span_id=own_id)
            touched[record.trace_id] = trace = self._touch_trace(record.trace_id, now)
            self._add_log_record(trace, record, result)
        self._process_ready_traces(touched, now, result)
        return result

    def expire(self, now: float) -> Assembled:
        """Process the traces whose missing spans are overdue. At `math.inf`, all of them."""
        result = Assembled()
        overdue = {
            trace_id: trace
            for trace_id, trace in self._pending_traces.items()
            if _is_overdue(trace, now)
        }
        self._process_traces(overdue, now, result)
        self._evict_entries(now, result)
        return result

    def _touch_trace(self, trace_id: bytes, now: float) -> TraceBuffer:
        trace = self._traces.setdefault(trace_id, TraceBuffer(now))
        self._traces.move_to_end(trace_id)
        trace.updated_at = now
        return trace

    def _add_log_record(self, trace: TraceBuffer, record: LogRecord, result: Assembled) -> None:
        inputs, outputs = conventions.parse_event(record.name, record.body, record.attributes)
        span = conventions.build_placeholder_span(record)
        is_last = record.name not in conventions.EVENT_ROLES
        if any(message.text for message in inputs):
            self._has_logged_content = True
        elif record.name == "gen_ai.user.message" and not record.body:
            result.rejected[Problem("otlp_no_content", span.resource_fields.get("bot_id"))] += 1
        trace.add_span(span)
        trace.turn_fields = span.turn_fields | trace.turn_fields
        if (known := trace.spans[span.span_id]).parent_id is None:
            known.end = max(known.end, record.time)
        content = trace.logged.setdefault(record.span_id, LoggedContent())
        content.inputs[record.time, record.name, hash(repr(record.body))] = inputs
        content.outputs = content.outputs or outputs
        content.is_complete |= is_last

    def _process_ready_traces(
        self, touched: dict[bytes, TraceBuffer], now: float, result: Assembled
    ) -> None:
        ready = {trace_id: trace for trace_id, trace in touched.items() if trace.is_ready()}
        self._pending_traces |= touched
        self._process_traces(ready, now, result)
        for trace_id, trace in touched.items():
            if trace.pending:
                self._add_early_turns(trace_id, trace, now, result)
            for span in trace.pending.values():
                is_empty = span.kind == "model" and not span.prompt and span.parent_id is not None
                if is_empty and not self._has_logged_content:
                    result.suspected.update(_diagnose_span(span, trace.get_turn_fields(span)))
        self._evict_entries(now, result)

    def _add_early_turns(
        self, trace_id: bytes, trace: TraceBuffer, now: float, result: Assembled
    ) -> None:
        exchanges = early_turns.preview_exchanges(trace, self._get_latest_exchange)
        if len(exchanges) > early_turns.MAX_EXCHANGES:
            self._process_traces({trace_id: trace}, now, result)
        else:
            result.turns += early_turns.collect_turns(trace, exchanges)

    def _process_traces(
        self, traces: dict[bytes, TraceBuffer], now: float, result: Assembled
    ) -> None:
        """Together and in time order, because one exchange may have a trace for each call."""
        spans = [(span, trace) for trace in traces.values() for span in trace.take_pending()]
        changed: dict[Exchange, None] = {}
        for span, trace in sorted(spans, key=lambda item: item[0].start):
            fields = trace.get_turn_fields(span)
            if span.kind == "tool":
                exchange = self._add_tool_span(span, trace, fields)
            elif problems := _diagnose_span(span, fields):
                result.rejected[problems[0]] += 1
                result.rejected.update(dict.fromkeys(problems[1:], 0))
                continue
            else:
                exchange = self._add_model_span(span, trace, fields, now)
            if exchange:
                exchange.is_complete |= trace.find_root(span) is not None
                changed[exchange] = None
        for trace_id, trace in traces.items():
            self._pending_traces.pop(trace_id, None)
            trace.trim()
        for exchange in changed:
            try:
                result.turns += list(exchange.collect_turns())
            except InputError:
                result.rejected[Problem("otlp_invalid", exchange.turn_fields.get("bot_id"))] += 1

    def _add_tool_span(
        self, span: Operation, trace: TraceBuffer, fields: dict[str, str]
    ) -> Exchange | None:
        if trace.exchange:
            trace.exchange.add_tool_span(span)
        elif span.parent_id:
            trace.early_tools = [*trace.early_tools[-MAX_TOOL_CALLS:], span]
        elif (latest := self._get_latest_exchange(fields)) and latest.main.prompt.requests:
            latest.add_tool_span(span)  # the next model call reports it
        return trace.exchange

    def _add_model_span(
        self, span: Operation, trace: TraceBuffer, fields: dict[str, str], now: float
    ) -> Exchange | None:
        assert span.prompt
        call = ModelCall(span, span.prompt, trace.find_root(span))
        latest = self._get_latest_exchange(fields)
        if (exchange := assign_call(trace.exchange or latest, call, fields)) is None:
            return None
        exchange.key = trace.sent_keys.get(span.span_id, exchange.key)
        trace.exchange = exchange
        while trace.early_tools:
            exchange.add_tool_span(trace.early_tools.pop(0))
        if latest is None or latest.first.span.start <= exchange.first.span.start:
            key = fields.get("bot_id"), fields["dialog_id"]
            self._dialogs[key] = _DialogState(exchange, now)
            self._dialogs.move_to_end(key)
        return exchange

    def _get_latest_exchange(self, fields: dict[str, str]) -> Exchange | None:
        state = self._dialogs.get((fields.get("bot_id"), fields.get("dialog_id", "")))
        return state and state.exchange

    def _evict_entries(self, now: float, result: Assembled) -> None:
        for trace_id, trace in _pop_expired(self._traces, now):
            self._process_traces({trace_id: trace}, now, result)
        _pop_expired(self._dialogs, now)


def _pop_expired(entries: OrderedDict[_K, _V], now: float) -> list[tuple[_K, _V]]:
    expired = []
    while entries and (
        len(entries) > _MAX_ENTRIES
        or next(iter(entries.values())).updated_at <= now - RETENTION_SECONDS
    ):
        expired.append(entries.popitem(last=False))
    return expired


def _is_overdue(trace: TraceBuffer, now: float) -> bool:
    fields = next((trace.get_turn_fields(span) for span in trace.pending.values()), {})
    if "dialog_id" not in fields and not all(map(trace.find_root, trace.pending.values())):
        return now - trace.pending_since >= RETENTION_SECONDS  # the root may still bring the id
    return (
        now - trace.updated_at >= IDLE_TIMEOUT_SECONDS
        or now - trace.pending_since >= MAX_PENDING_SECONDS
    )


def _diagnose_span(span: Operation, fields: dict[str, str]) -> list[Problem]:
    kinds: list[ProblemKind] = []
    if span.prompt is None:
        kinds.append("otlp_truncated" if span.is_truncated else "otlp_no_content")
    if "dialog_id" not in fields:
        kinds.append("otlp_no_conversation_id")
    return [Problem(kind, fields.get("bot_id")) for kind in kinds]
