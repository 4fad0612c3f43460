"""The turns of a trace whose root span has not arrived, to be durable before the response.

They come from copies of the exchanges. The whole trace later gives the same turn ids, with a higher
revision.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from turnwatch_core.errors import InputError
from turnwatch_core.events import Turn
from turnwatch_streams.otlp.exchanges import Exchange, ModelCall, assign_call
from turnwatch_streams.otlp.traces import TraceBuffer

# Early turns are sent twice. The masker must still have their context, of 8 turns, the second time.
MAX_EXCHANGES = 3


def preview_exchanges(
    trace: TraceBuffer, get_latest_exchange: Callable[[dict[str, str]], Exchange | None]
) -> dict[Exchange, list[bytes]]:
    """The exchanges that the pending spans would form, each with its model calls' span ids."""
    exchanges: dict[Exchange, list[bytes]] = defaultdict(list)
    current = trace.exchange and trace.exchange.clone()
    for span in sorted(trace.list_pending(), key=lambda span: span.start):
        fields = trace.get_turn_fields(span)
        if span.tool and current:
            current.add_tool_span(span)
        if not span.prompt or "dialog_id" not in fields or trace.may_be_remote_sub_agent(span):
            continue
        call = ModelCall(span, span.prompt, trace.find_root(span))
        if current and _may_be_inside_tool(call, current):
            continue
        latest = None if current else get_latest_exchange(fields)
        if exchange := assign_call(current or (latest and latest.clone()), call, fields):
            exchange.key = trace.sent_keys.get(span.span_id, exchange.key)
            exchanges[exchange].append(span.span_id)
            current = exchange
    return exchanges


def collect_turns(trace: TraceBuffer, exchanges: dict[Exchange, list[bytes]]) -> list[Turn]:
    """The early turns that are new or changed. `trace` records them."""
    turns = []
    for exchange, span_ids in exchanges.items():
        with suppress(InputError):  # reported once the trace is processed
            for turn in exchange.collect_early_turns():
                trace.sent_keys |= dict.fromkeys(span_ids, exchange.key)
                if trace.sent_texts.get(turn.turn_id) != turn.text:
                    trace.sent_texts[turn.turn_id] = turn.text
                    turns.append(turn)
    return turns


def _may_be_inside_tool(call: ModelCall, exchange: Exchange) -> bool:
    """A tool's span arrives after the calls inside it, whatever their system prompt."""
    main = exchange.main.prompt
    has_other_question = call.prompt.question not in (None, main.question)
    return bool(main.requests) and has_other_question and not call.prompt.history_length
