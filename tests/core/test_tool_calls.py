import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnwatch_core.errors import InputError
from turnwatch_core.events import Turn, parse_event
from turnwatch_core.ingress import redact_and_stamp_events
from turnwatch_core.scoring import Prediction, ScoreRequest, context_start, raise_for_urgent_subject
from turnwatch_core.tallies import Tallies
from turnwatch_core.tool_calls import MAX_ARGUMENTS_LENGTH, MAX_TOOL_CALLS, ToolCall
from turnwatch_core.tool_risk import (
    ERROR_REASON,
    FALSE_SUCCESS_REASON,
    REPEAT_REASON,
    WAIT_REASON,
    add_tool_risk,
)

MODEL_RISK, THRESHOLD = 0.2, 0.72
USER = Turn("d", "user", "Please cancel order 7")
FAILED, CANCELLED = (ToolCall("cancel_order", status, 1, "7") for status in ("error", "ok"))
FAILED_LOOKUP, LOOKUP = (ToolCall("getOrder", status, 1, "7") for status in ("error", "ok"))
CLAIM, NEUTRAL = "Your order has been cancelled.", "One moment, please."


def parse_calls(*calls):
    return parse_event({"dialog_id": "d", "role": "bot", "tool_calls": list(calls)})


def make_reply(text, *calls, **fields):
    return Turn("d", "bot", text, tool_calls=calls, **fields)


def predict(*turns):
    request = ScoreRequest(("d", 0, 0), 0, Tallies(), list(turns), 0)
    return add_tool_risk(request, [Prediction(MODEL_RISK) for _ in turns])


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ({"error": "503 upstream timeout"}, "error"),
        ('{"success": false}', "error"),
        ({"isError": True, "content": []}, "error"),
        ({"status": "error", "message": "no such order"}, "error"),
        ("Error: order not found", "error"),
        ("Error 503", "error"),
        ("An error occurred while running the tool.", "error"),
        ("TimeoutError('no answer')", "error"),
        ("Request timed out", "error"),
        ("The payment failed: card declined", "error"),
        ("{'error': 'timeout'}", "error"),
        ([{"type": "text", "text": "Error: no such order"}], "error"),
        ("{'error': None, 'order': 7}", "ok"),
        ("Failed payments this month: 0", "ok"),
        ({"error": None, "order": 7}, "ok"),
        ({"id": 7, "amount": 5, "currency": "EUR", "status": "failed"}, "ok"),
        ("Error code E4 on the display means that the filter is blocked.", "ok"),
        ("No errors were found.", "ok"),
        ([], "ok"),
        (None, None),
    ],
)
def test_the_result_decides_a_missing_status(result, status):
    [call] = parse_calls({"name": "tool", "result": result}).tool_calls
    assert call.status == status
    assert (call.error is not None) == (status == "error")


def test_equal_arguments_become_equal_strings():
    first, second = parse_calls(
        {"name": "tool", "arguments": {"a": 1, "b": 2}},
        {"function": {"name": "tool", "arguments": '{"b": 2, "a": 1}'}},
    ).tool_calls
    assert first == second


@pytest.mark.parametrize(
    ("call", "field"), [({}, "name"), ({"name": "t", "status": "bad"}, "status"), (7, r"\[0\]")]
)
def test_an_invalid_call_is_refused_with_its_field(call, field):
    with pytest.raises(InputError, match=f"tool_calls.*{field}"):
        parse_calls(call)


def test_deeply_nested_arguments_are_refused():
    arguments = []
    for _ in range(100_000):
        arguments = [arguments]
    with pytest.raises(InputError, match="nested too deeply"):
        parse_calls({"name": "tool", "arguments": arguments})


def test_calls_are_masked_before_they_are_truncated():
    card = "4539148803436467"
    arguments = {"note": "x" * (MAX_ARGUMENTS_LENGTH - 25) + f" {card} " + "y" * 100}
    turn = parse_calls(*[{"name": "pay", "arguments": arguments, "error": f"bad {card}"}] * 100)
    redact_and_stamp_events([turn], 1.0, "source", b"key")
    assert len(turn.tool_calls) == MAX_TOOL_CALLS
    assert len(turn.tool_calls[0].arguments) == MAX_ARGUMENTS_LENGTH
    assert card[:6] not in repr(turn)


@pytest.mark.parametrize(
    ("turns", "reasons", "hands_off"),
    [
        ([make_reply(NEUTRAL, *[FAILED] * 12)], {ERROR_REASON, REPEAT_REASON, WAIT_REASON}, True),
        ([make_reply(None, FAILED)] * 6, {ERROR_REASON, REPEAT_REASON}, True),
        ([make_reply(NEUTRAL, *[LOOKUP] * 9)], {REPEAT_REASON}, True),
        ([make_reply(NEUTRAL, ToolCall("search", "ok", 45))], {WAIT_REASON}, False),
        ([make_reply(NEUTRAL, ToolCall("search", "ok", 7), channel="ivr")], {WAIT_REASON}, False),
        ([make_reply(NEUTRAL, FAILED)], {ERROR_REASON}, False),
        ([make_reply(CLAIM, FAILED)], {ERROR_REASON, FALSE_SUCCESS_REASON}, True),
        ([make_reply(CLAIM, FAILED, LOOKUP)], {ERROR_REASON, FALSE_SUCCESS_REASON}, True),
        (
            [make_reply(NEUTRAL, FAILED), USER, make_reply(CLAIM)],
            {ERROR_REASON, FALSE_SUCCESS_REASON},
            True,
        ),
        ([make_reply(CLAIM, CANCELLED, FAILED_LOOKUP)], {ERROR_REASON}, False),
    ],
)
def test_findings_raise_risk_with_their_reasons(turns, reasons, hands_off):
    prediction = predict(USER, *turns)[-1]
    assert set(prediction.reasons) == reasons
    assert prediction.risk > MODEL_RISK
    assert (prediction.risk >= THRESHOLD) == hands_off


@pytest.mark.parametrize(
    "turns",
    [
        [make_reply(CLAIM)],
        [make_reply(CLAIM, FAILED, CANCELLED)],
        [make_reply(CLAIM, FAILED_LOOKUP, ToolCall("find_order_by_email", "ok"), CANCELLED)],
        [make_reply("That failed.", FAILED), USER, make_reply(CLAIM, CANCELLED)],
        [make_reply(NEUTRAL, *(ToolCall("get_order", "ok", 0.5, str(n)) for n in range(12)))],
        [make_reply(NEUTRAL, *[ToolCall("get_user", "ok", 0.5, '{"email":"[email]"}')] * 5)],
        [make_reply(NEUTRAL, *[FAILED] * 12), Turn("d", "agent", "I will take over.")],
    ],
)
def test_normal_tool_use_keeps_the_models_prediction(turns):
    assert predict(USER, *turns)[-1] == Prediction(MODEL_RISK)


@pytest.mark.parametrize(
    ("reply", "is_false_claim"),
    [
        ("Done! I\u2019ve cancelled it. Anything else?", True),
        ("Sorry for the wait. Your refund is processed. Don't hesitate to write again.", True),
        ("Ihre Bestellung wurde storniert.", True),
        ("Su pedido ha sido cancelado.", True),
        ("I couldn't cancel it. A ticket has been created.", False),
        ("Your order has not been cancelled.", False),
        ("Once it is cancelled, you get an email.", False),
        ("Do you know whether it was shipped?", False),
    ],
)
def test_only_an_unqualified_claim_is_a_false_success(reply, is_false_claim):
    reasons = predict(USER, make_reply(reply, FAILED))[-1].reasons
    assert (FALSE_SUCCESS_REASON in reasons) == is_false_claim


def test_an_urgent_subject_stays_the_first_reason():
    urgent = raise_for_urgent_subject(Prediction(MODEL_RISK))
    request = ScoreRequest(("d", 0, 0), 0, Tallies(), [make_reply(CLAIM, *[FAILED] * 30)], 0)
    [prediction] = add_tool_risk(request, [urgent])
    assert prediction.reasons[0] == urgent.reasons[0]
    assert prediction.routine_risk > THRESHOLD


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(
        st.sampled_from(
            [USER, make_reply(CLAIM), make_reply(None, FAILED), make_reply(NEUTRAL, *[LOOKUP] * 7)]
        ),
        min_size=70,
        max_size=120,
    )
)
def test_turn_by_turn_on_a_trimmed_window_equals_the_whole_dialog(turns):
    for position, expected in enumerate(predict(*turns)):
        start = context_start(position)
        request = ScoreRequest(("d", 0, 0), start, Tallies(), turns[start : position + 1], position)
        assert add_tool_risk(request, [Prediction(MODEL_RISK)]) == [expected]
