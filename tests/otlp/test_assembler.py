"""Turns from spans: recorded exports of real instrumentation, and shapes that those lack."""

import gzip
import json
import math
import random
from itertools import count

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.otlp.frameworks import (
    EXPECTED_TURNS,
    NO_CONTENT,
    RECORDED,
    SCENARIOS,
    merge_tool_turns,
    summarize_turns,
)
from turnwatch_streams.otlp.assembler import IDLE_TIMEOUT_SECONDS, TraceAssembler
from turnwatch_streams.otlp.prompts import extract_question
from turnwatch_streams.otlp.wire import PROTOBUF, LogRecord, Span, decode_log_records, decode_spans

SYSTEM = {"role": "system", "content": "You are a support agent."}
QUESTION, REPLY = "Where is my order?", "It ships tomorrow."
EXCHANGE = [("user", QUESTION, []), ("bot", REPLY, [])]
CALL = {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "get_order"}}]}
FAILURE = {"role": "tool", "tool_call_id": "c1", "content": "Error: timeout"}
_span_numbers = count(1)


def read_recording(name):
    spans = decode_spans(
        gzip.decompress((RECORDED / f"{name}.traces.pb.gz").read_bytes()), PROTOBUF
    )
    path = RECORDED / f"{name}.logs.pb.gz"
    logs = gzip.decompress(path.read_bytes()) if path.exists() else b""
    return list(spans), list(decode_log_records(logs, PROTOBUF))


def send_requests(requests, assemblers=None):
    """The assemblers take turns. Each request is a list of spans or of log records."""
    assemblers, results = assemblers or [TraceAssembler()], []
    for index, items in enumerate(filter(None, requests)):
        assembler = assemblers[index % len(assemblers)]
        is_logs = isinstance(items[0], LogRecord)
        results.append((assembler.add_log_records if is_logs else assembler.add_spans)(items, 0))
    return results + [assembler.expire(math.inf) for assembler in assemblers]


def get_transcript(results):
    """As the step keeps it: each id's highest revision that changed it, in time order."""
    latest = {}
    for turn in (turn for result in results for turn in result.turns):
        known = latest.setdefault(turn.turn_id, turn)
        assert (known.revision, True) != (turn.revision, known.text != turn.text), "an id conflict"
        if (known.text, known.tool_calls) != (turn.text, turn.tool_calls):
            latest[turn.turn_id] = max(known, turn, key=lambda item: item.revision)
    turns = sorted(latest.values(), key=lambda turn: turn.time)
    return [{"text": None, "tool_calls": []} | msgspec.to_builtins(turn) for turn in turns]


def get_turns(*requests, assemblers=None):
    return summarize_turns(merge_tool_turns(get_transcript(send_requests(requests, assemblers))))


def list_questions(turns):
    return [text for role, text, _ in turns if role == "user"]


def get_problem_kinds(results):
    return {problem.kind for result in results for problem in result.rejected}


def make_span(start, end, attributes, parent=None, trace=None, **fields):
    span_id = next(_span_numbers).to_bytes(8)
    trace_id = parent.trace_id if parent else trace or span_id * 2
    attributes = {"gen_ai.conversation.id": "d"} | attributes
    parent_id = parent.span_id if parent else b""
    return Span(trace_id, span_id, parent_id, "span", start, end, attributes, {}, **fields)


def make_call(start, inputs, output, parent=None, **fields):
    """A string among `inputs` is a user message, and `output` may be the reply's text."""
    inputs = [{"role": "user", "content": m} if isinstance(m, str) else m for m in inputs]
    output = make_reply(output) if isinstance(output, str) else output
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(inputs),
        "gen_ai.output.messages": json.dumps([output] if output else []),
    }
    return make_span(start, start + 0.5, attributes, parent, **fields)


def make_reply(text):
    return {"role": "assistant", "content": text}


def make_system(text):
    return {"role": "system", "content": text}


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_recording_gives_its_dialog_however_it_is_batched_and_retried(name):
    spans, logs = read_recording(name)
    singles = [[span] for span in spans]
    assert get_turns(spans, logs) == EXPECTED_TURNS
    assert get_turns(logs, logs, *singles, *singles) == EXPECTED_TURNS
    assert get_turns(*singles, *([record] for record in logs)) == EXPECTED_TURNS


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_retry_after_a_restart_gives_the_same_turns(name):
    first, second = (get_transcript(send_requests(read_recording(name))) for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    ("name", "gateway_count"),
    [
        *((name, 1) for name in SCENARIOS if name.endswith("openllmetry")),
        ("agents-openinference", 1),
        ("agents-openinference", 2),
        ("langgraph-openinference", 2),
        ("langgraph-openllmetry", 2),
    ],
)
def test_split_traces_neither_double_nor_invent_turns(name, gateway_count):
    """One gateway receives the requests out of order. Two receive every other request."""
    spans, _ = read_recording(name)
    for seed in range(20):
        generator = random.Random(seed)
        cuts = sorted(generator.sample(range(len(spans)), 6))
        requests = [spans[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        if gateway_count == 1:
            generator.shuffle(requests)
        turns = get_turns(*requests, assemblers=[TraceAssembler() for _ in range(gateway_count)])
        assert [turn[:2] for turn in turns] == [turn[:2] for turn in EXPECTED_TURNS], seed


def test_default_instrumentation_is_diagnosed_and_gives_no_turn():
    spans, logs = read_recording(NO_CONTENT)
    for requests in ([spans], [spans, logs]):
        results = send_requests(requests)
        assert {problem.kind for problem in results[0].suspected} == {"otlp_no_content"}
        assert (get_transcript(results), get_problem_kinds(results)) == ([], {"otlp_no_content"})


@pytest.mark.parametrize(
    ("attributes", "kind"),
    [
        ({"gen_ai.conversation.id": None}, "otlp_no_conversation_id"),
        ({"gen_ai.input.messages": '[{"role": "user", "content": "Whe'}, "otlp_truncated"),
        ({"turnwatch.channel": "fax"}, "otlp_invalid"),
    ],
)
def test_a_bad_span_is_rejected_at_once_and_alone(attributes, kind):
    bad, good = (make_call(start, [QUESTION], REPLY) for start in (1, 100))
    bad.attributes.update(attributes)
    result = TraceAssembler().add_spans([bad, good], 0)
    assert get_problem_kinds([result]) == {kind}
    assert summarize_turns(get_transcript([result])) == EXCHANGE


def test_past_the_attribute_limit_an_old_message_is_not_taken_for_the_newest():
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "Hello",
    }
    whole = {
        "input.value": json.dumps({"messages": [{"role": "user", "content": QUESTION}]}),
        "output.value": json.dumps({"choices": [{"message": make_reply(REPLY)}]}),
    }
    assert get_turns([make_span(1, 2, attributes | whole, has_dropped_attributes=True)]) == EXCHANGE
    results = send_requests([[make_span(1, 2, attributes, has_dropped_attributes=True)]])
    assert (get_transcript(results), get_problem_kinds(results)) == ([], {"otlp_truncated"})


def test_older_openllmetry_attributes_and_span_events_are_read():
    flattened = {
        "llm.request.type": "chat",
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": json.dumps([{"type": "text", "text": QUESTION}]),
        "gen_ai.completion.0.content": REPLY,
    }
    events = (("gen_ai.user.message", {"content": QUESTION}), ("gen_ai.choice", {"content": REPLY}))
    assert get_turns([make_span(1, 2, flattened)]) == EXCHANGE
    assert (
        get_turns([make_span(1, 2, {"gen_ai.operation.name": "chat"}, events=events)]) == EXCHANGE
    )


@pytest.mark.parametrize("has_root", [True, False])
@pytest.mark.parametrize("is_batched", [True, False])
def test_a_pipelines_other_model_calls_are_no_turns(has_root, is_batched):
    root = make_span(1, 9, {}) if has_root else None
    spans = [
        make_call(1, [make_system("Say billing or shipping."), QUESTION], "shipping", root),
        make_call(2, [make_system("Rewrite as a query."), QUESTION], "order status", root),
        make_call(3, [SYSTEM, f"Orders ship in a day. Answer this: {QUESTION}"], REPLY, root),
        make_call(4, [make_system("Is it safe?"), REPLY], '{"is_safe": true}', root),
        make_call(5, [make_system("Write a title."), f"{QUESTION} {REPLY}"], "Late order", root),
        *([root] if root else []),
    ]
    assert get_turns(*([spans] if is_batched else ([span] for span in spans))) == EXCHANGE


@pytest.mark.parametrize("window_size", [0, 2, 100])
@pytest.mark.parametrize("is_one_trace", [True, False])
def test_a_customer_who_repeats_a_message_gets_a_turn_each_time(window_size, is_one_trace):
    root = make_span(1, 99, {}) if is_one_trace else None
    history = [QUESTION, make_reply(REPLY)]
    spans = [
        make_call(1 + index, [SYSTEM, *(history * index)[:window_size], QUESTION], REPLY, root)
        for index in range(5)
    ]
    assert get_turns(spans) == EXCHANGE * 5


@pytest.mark.parametrize("name", SCENARIOS)
def test_no_early_turn_is_invented(name):
    spans, logs = read_recording(name)
    results = send_requests([logs, *([span] for span in spans)])
    texts = {turn.text for result in results for turn in result.turns}
    assert texts - {None} == {text for _, text, _ in EXPECTED_TURNS}


def test_a_crash_after_any_span_loses_no_question():
    requests = [[span] for span in read_recording("agents-openinference")[0]]
    for index in range(1, len(requests)):
        before = send_requests(requests[:index])[:-1]  # without `expire`
        turns = summarize_turns(get_transcript(before + send_requests(requests[index:])))
        assert list_questions(turns) == list_questions(EXPECTED_TURNS), index


def test_each_turn_under_a_root_that_never_ends_is_sent_with_its_span():
    assembler, root, history, results = TraceAssembler(), make_span(1, 99, {}), [SYSTEM], []
    for index in range(6):
        history += [f"Question {index}", make_reply(f"Reply {index}")]
        call = make_call(1 + 3 * index, history[:-1], history[-1], root)
        results.append(assembler.add_spans([call], 0))
        expected = [f"Question {index}", f"Reply {index}"] if index else ["Question 0"]
        assert [turn.text for turn in results[-1].turns][-2:] == expected
    results.append(assembler.add_spans([root], 0))
    assert len(get_transcript(results)) == 12


@pytest.mark.parametrize(
    "inputs",
    [
        [f"Does this customer ask for a person? {QUESTION}"],
        [SYSTEM, f"For returns, ask for a person.\n\n{QUESTION}"],
    ],
)
def test_a_possible_template_is_not_sent_early(inputs):
    call = make_call(1, inputs, "No, it does not.", make_span(1, 9, {}))
    assert TraceAssembler().add_spans([call], 0).turns == []


def test_a_root_that_never_ends_delays_turns_only_until_the_timeout():
    assembler, root = TraceAssembler(), make_span(1, 99, {})
    assert not assembler.add_spans([make_call(1, [QUESTION], REPLY, root)], 0).turns
    assert not assembler.expire(IDLE_TIMEOUT_SECONDS - 1).turns
    assert summarize_turns(get_transcript([assembler.expire(IDLE_TIMEOUT_SECONDS)])) == EXCHANGE


def test_a_slow_root_still_supplies_the_conversation_id():
    assembler, root = TraceAssembler(), make_span(1, 60, {})
    call = make_call(1, [QUESTION], REPLY, root)
    del call.attributes["gen_ai.conversation.id"]
    results = [
        assembler.add_spans([call], 0),
        assembler.expire(59),
        assembler.add_spans([root], 60),
    ]
    assert (summarize_turns(get_transcript(results)), get_problem_kinds(results)) == (
        EXCHANGE,
        set(),
    )


def test_a_tool_loop_is_reported_before_any_reply():
    spans = [
        make_call(1 + index, [SYSTEM, QUESTION, *[CALL, FAILURE] * index], CALL)
        for index in range(4)
    ]
    turns = summarize_turns(get_transcript(send_requests([span] for span in spans)))
    assert turns == [("user", QUESTION, []), *[("bot", None, [("get_order", "error")])] * 3]


def test_after_a_crash_the_rest_of_a_trace_gives_the_exchange():
    root = make_span(1, 9, {})
    spans = [make_call(2, [SYSTEM, QUESTION, CALL, FAILURE], REPLY, root), root]
    assert get_turns(spans) == [EXCHANGE[0], ("bot", REPLY, [("get_order", "error")])]


def test_a_stateful_result_with_another_id_gets_its_tools_name():
    spans = [make_call(1, [QUESTION], CALL), make_call(2, [FAILURE | {"tool_call_id": "x"}], REPLY)]
    assert get_turns(spans) == [EXCHANGE[0], ("bot", REPLY, [("get_order", "error")])]


def test_a_failed_model_call_is_an_error_until_its_retry_succeeds():
    failed, retry = make_call(1, [QUESTION], None, error="500"), make_call(3, [QUESTION], REPLY)
    assert [row.get("status") for row in get_transcript(send_requests([[failed]]))] == [
        None,
        "error",
    ]
    assert summarize_turns(get_transcript(send_requests([[failed], [retry]]))) == EXCHANGE


def test_unanswered_messages_are_reported_once():
    failed = make_call(1, ["Hello?"], None, error="500")
    answered = make_call(30, ["Hello?", "It is urgent.", QUESTION], REPLY)
    texts = [text for _, text, _ in get_turns([failed], [answered])]
    assert texts == ["Hello?", f"It is urgent.\n{QUESTION}", REPLY]


def test_two_instrumentations_of_one_call_give_one_turn():
    root = make_span(1, 9, {})
    calls = [(1, [SYSTEM, QUESTION], CALL), (2, [SYSTEM, QUESTION, CALL, FAILURE], REPLY)]
    spans = [make_call(start + lag, *rest, root) for start, *rest in calls for lag in (0, 0.01)]
    assert get_turns([*spans, root]) == [EXCHANGE[0], ("bot", REPLY, [("get_order", "error")])]


@pytest.mark.parametrize(
    "inputs",
    [
        [f"Use the following context to answer.\n\nA\n\nQuestion: {QUESTION}\nHelpful Answer:"],
        [f"Question: {QUESTION}\nContext: Orders ship in a day.\nAnswer:"],
        [f"<context>Orders ship in a day.</context>\n{QUESTION}"],
        [f"{QUESTION}\n\n<documents>Orders ship in a day.</documents>"],
        [f"{QUESTION}\n\nRelevant context:\nOrders ship in a day."],
        [f"### Sources\nOrders ship in a day.\n### User query\n{QUESTION}"],
        ["Context: Orders ship in a day.", QUESTION],
        [QUESTION, "Retrieved documents:\nOrders ship in a day."],
    ],
)
def test_retrieved_context_is_not_the_customers_text(inputs):
    assert get_turns([make_call(1, inputs, REPLY)]) == EXCHANGE


@pytest.mark.parametrize(
    "text",
    ["I sent the documents: ID and a bill.", "Hi\nQuestion: is 3 < 4?", "For context: a < b"],
)
def test_a_customers_own_words_are_kept_whole(text):
    assert extract_question(text) == text


_KEYS = st.sampled_from(
    ["role", "content", "parts", "type", "text", "tool_calls", "message", "id", "name", "0"]
)
_LEAVES = st.sampled_from(["user", "assistant", "tool", "text", "tool_call", "tool_result", ""])
_VALUES = st.recursive(
    _LEAVES | st.none() | st.floats() | st.integers(-1, 1),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(_KEYS, values, max_size=4),
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(_KEYS, _VALUES | _LEAVES), max_size=4), _VALUES)
def test_no_attribute_value_fails_the_request(inputs, value):
    genai = {"gen_ai.input.messages": inputs, "gen_ai.output.messages": value}
    keys = ("input.value", "output.value", "llm.input_messages.0.message.content", "session.id")
    spans = [
        make_span(1, 2, genai),
        make_span(3, 4, dict.fromkeys(keys, value) | {"openinference.span.kind": "LLM"}),
        make_call(100, [QUESTION], REPLY),
    ]
    assert [text for _, text, _ in get_turns(spans)[-2:]] == [QUESTION, REPLY]
