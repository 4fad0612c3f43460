"""The spans and log records of one trace that a gateway has received."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, islice

from turnwatch_streams.otlp.conventions import Operation, parse_prompt
from turnwatch_streams.otlp.exchanges import Exchange
from turnwatch_streams.otlp.messages import Message

_MAX_SPANS = 2_000
_MAX_DEPTH = 64


@dataclass(slots=True)
class LoggedContent:
    """One model call's messages. They are keyed, so that a retried request adds none."""

    inputs: dict[object, list[Message]] = field(default_factory=dict)
    outputs: list[Message] = field(default_factory=list)
    is_complete: bool = False


@dataclass(slots=True)
class TraceBuffer:
    updated_at: float
    pending_since: float = 0.0
    spans: dict[bytes, Operation] = field(default_factory=dict)
    pending: dict[bytes, Operation] = field(default_factory=dict)  # not yet in any exchange
    logged: dict[bytes, LoggedContent] = field(default_factory=dict)  # by span id
    turn_fields: dict[str, str] = field(default_factory=dict)  # from any span
    exchange: Exchange | None = None  # the latest
    early_tools: list[Operation] = field(default_factory=list)  # before the first model call
    # For the turns that were sent before the root span: exchange keys by span id, texts by turn id.
    sent_keys: dict[bytes, bytes] = field(default_factory=dict)
    sent_texts: dict[str, str | None] = field(default_factory=dict)

    def add_span(self, span: Operation) -> None:
        """A retried span is ignored. One that is known only by its log records is replaced."""
        known = self.spans.get(span.span_id)
        if known and (known.parent_id is not None or span.parent_id is None):
            return
        self.spans[span.span_id] = span
        self.turn_fields = span.turn_fields | self.turn_fields
        if span.kind == "other":
            if known:  # the instrumentation logged under its caller's span
                span.kind, span.prompt = "model", None
            else:
                return
        if not known or span.span_id in self.pending:
            self.pending_since = self.pending_since if self.pending else self.updated_at
            self.pending[span.span_id] = span

    def find_root(self, span: Operation) -> Operation | None:
        """The trace's root, or the service's if the span's own call shows that it has a history.

        Under a remote parent, a call without a history may be another service's sub-agent.
        """
        *_, top = span, *self._iter_ancestors(span)
        is_top_level = span.kind == "tool" or _has_history(span)
        return top if top.parent_id == b"" or (top.has_remote_parent and is_top_level) else None

    def may_be_remote_sub_agent(self, span: Operation) -> bool:
        *_, top = span, *self._iter_ancestors(span)
        return top.has_remote_parent and self.find_root(span) is None

    def get_turn_fields(self, span: Operation) -> dict[str, str]:
        fields = span.resource_fields | self.turn_fields
        for operation in reversed([span, *self._iter_ancestors(span)]):
            fields |= operation.turn_fields
        return fields

    def is_ready(self) -> bool:
        """Whether each pending span has its content and all its ancestors."""
        self.attach_logged_content(is_final=False)
        return all(
            (span.kind == "tool" or span.prompt or span.is_truncated) and self.find_root(span)
            for span in self.pending.values()
        )

    def attach_logged_content(self, *, is_final: bool) -> None:
        for span_id, content in list(self.logged.items()):
            span = self.pending.get(span_id)
            if span is None:
                del self.logged[span_id]
            elif is_final or content.is_complete or span.error is not None:
                inputs = [message for group in content.inputs.values() for message in group]
                span.prompt = span.prompt or parse_prompt(inputs, content.outputs)

    def take_pending(self) -> list[Operation]:
        self.attach_logged_content(is_final=True)
        taken = self.list_pending()
        self.pending.clear()
        self.logged.clear()
        return taken

    def list_pending(self) -> list[Operation]:
        """The pending spans, without model calls inside a tool call: those are a sub-agent's."""
        # Some instrumentations do not make the tool's span their parent, so time is compared too.
        tools = sorted((s.start, s.end) for s in self.spans.values() if s.kind == "tool")
        starts = [start for start, _ in tools]
        latest_ends = [0.0, *accumulate((end for _, end in tools), max)]
        spans = []
        for span in self.pending.values():
            ancestors = self._iter_ancestors(span)
            tool_names = [ancestor.tool.name for ancestor in ancestors if ancestor.tool]
            if span.tool:
                is_nested = span.tool.name in tool_names  # recorded by two instrumentations
            else:
                is_during_tool = span.end < latest_ends[bisect_right(starts, span.start)]
                is_nested = bool(tool_names) or (is_during_tool and not _has_history(span))
            if not is_nested:
                spans.append(span)
        return spans

    def trim(self) -> None:
        """Call it once the pending spans are in their exchanges."""
        for span_id in list(islice(self.spans, max(0, len(self.spans) - _MAX_SPANS))):
            del self.spans[span_id]
        self.sent_keys.clear()
        self.sent_texts.clear()

    def _iter_ancestors(self, span: Operation) -> Iterator[Operation]:
        for _ in range(_MAX_DEPTH):
            if not span.parent_id or span.parent_id not in self.spans:
                return
            span = self.spans[span.parent_id]
            yield span


def _has_history(span: Operation) -> bool:
    return bool(span.prompt and span.prompt.history_length)
