"""Senders' clocks that disagree with ours or with each other, and what late turns may cost."""

import pytest

from tests.support.pipeline import (
    START,
    Pipeline,
    make_agent_turn,
    make_assignment,
    make_bot_turn,
    make_end,
    make_request,
    make_user_turn,
)
from turnwatch_core.records import Alert, ScoredTurn

LIVE = {"mode": "live"}
HOUR = 3600


def send_live(pipeline, turns, offsets, interval_seconds=8):
    """One by one, each dated by its role's clock."""
    for turn in turns:
        pipeline.advance_clock(interval_seconds)
        pipeline.send(turn | {"timestamp": pipeline.now + offsets.get(turn.get("role"), 0)})


def make_exchanges(count, **fields):
    makers = [make_user_turn, make_bot_turn] * count
    return [make(str(index), **fields) for index, make in enumerate(makers)]


def get_statuses(pipeline):
    return [handoff.status for handoff in pipeline.get_handoffs()]


def get_texts(pipeline):
    return [turn.event.text for turn in pipeline.get_turns()]


def get_alert_titles(pipeline):
    return [alert.title for alert in pipeline.get_records(Alert)]


@pytest.mark.parametrize("channel", ["chat", "ivr"])
@pytest.mark.parametrize("offset_seconds", [-130, -HOUR, -8 * HOUR])
def test_a_slow_clock_does_not_hold_a_prediction(channel, offset_seconds):
    pipeline = Pipeline(policy=LIVE)
    turns = [*make_exchanges(2, channel=channel), make_user_turn("risk 0.9")]
    send_live(pipeline, turns, dict.fromkeys(("user", "bot"), offset_seconds))
    assert get_statuses(pipeline) == ["transferred"]
    assert get_alert_titles(pipeline) == ["Turns are steadily dated long before they arrive"]


def test_a_request_that_passed_for_history_goes_out_once_the_clock_is_known():
    pipeline = Pipeline(policy=LIVE)
    turns = [make_request(channel="ivr"), make_user_turn("hello?"), make_user_turn("anyone?")]
    send_live(pipeline, turns, {"user": -HOUR})
    assert get_statuses(pipeline) == ["transferred"]


@pytest.mark.parametrize(
    ("age_seconds", "arrival_interval", "fields", "status"),
    [
        (300, 0.01, {}, "held"),
        (300, 3, {}, "held"),
        (24 * HOUR, 10, {}, "shadow"),
        (300, 10, {"history": True}, "shadow"),
    ],
    ids=["a burst", "a draining backlog", "yesterday at its own pace", "marked as history"],
)
def test_a_backlog_does_not_pass_for_a_slow_clock(age_seconds, arrival_interval, fields, status):
    pipeline = Pipeline(policy=LIVE)
    for index, turn in enumerate([*make_exchanges(3), make_user_turn("risk 0.9")]):
        pipeline.advance_clock(arrival_interval)
        pipeline.send(turn | fields | {"timestamp": START - age_seconds + 10 * index})
    assert (get_statuses(pipeline), get_alert_titles(pipeline)) == ([status], [])


@pytest.mark.parametrize("offset_seconds", [-300, -60, -10, 10, 60, 300])
@pytest.mark.parametrize("is_one_request", [False, True])
def test_an_offset_between_roles_does_not_reorder_turns(offset_seconds, is_one_request):
    pipeline, turns = Pipeline(), make_exchanges(30)
    if is_one_request:
        for index, turn in enumerate(turns):
            turn["timestamp"] = START - 500 + 8 * index + offset_seconds * (turn["role"] == "bot")
        pipeline.send(*turns)
    else:
        send_live(pipeline, turns, {"bot": offset_seconds})
    assert get_texts(pipeline) == [turn["text"] for turn in turns]
    assert "The clocks that date a dialog's turns disagree" in get_alert_titles(pipeline)


@pytest.mark.parametrize(
    "arrival_order",
    [[0, 2, 4, 6, 1, 3, 5, 7], [0, 2, 1, 3, 4, 6, 5, 7], [0, 1, 3, 2, 5, 4, 7, 6]],
    ids=["one role is delayed", "roles are sent in batches", "replies overtake"],
)
def test_delays_are_repaired_and_raise_no_alert(arrival_order):
    pipeline, turns = Pipeline(), make_exchanges(4)
    for index in arrival_order:
        pipeline.send(turns[index] | {"timestamp": START - 60 + 5 * index})
    assert get_texts(pipeline) == [turn["text"] for turn in turns]
    assert get_alert_titles(pipeline) == []


@pytest.mark.parametrize("exchange_count", [1, 30])
def test_a_request_dated_an_hour_back_is_handed_off(exchange_count):
    pipeline = Pipeline(policy=LIVE)
    send_live(pipeline, make_exchanges(exchange_count), {})
    pipeline.send(make_request(timestamp=pipeline.now - HOUR))
    assert [(handoff.status, handoff.late) for handoff in pipeline.get_handoffs()] == [
        ("transferred", True)
    ]


@pytest.mark.parametrize("delay_seconds", [1, 100])
def test_a_request_dated_just_before_the_end_opens_an_episode_and_is_handed_off(delay_seconds):
    pipeline = Pipeline(policy={"bots": {"shop": LIVE}})
    pipeline.send(make_bot_turn(bot_id="shop", timestamp=START - 9), make_end(timestamp=START))
    pipeline.advance_clock(delay_seconds)
    pipeline.send(make_user_turn("bye", timestamp=START - 3))
    assert len(pipeline.get_dialogs()) == 1
    for _ in range(2):
        pipeline.send(make_request(turn_id="ask", timestamp=START - 2))
    assert (get_statuses(pipeline), len(pipeline.get_turns())) == (["transferred"], 3)


def test_a_request_that_comes_with_the_end_pages_nobody():
    pipeline = Pipeline(policy=LIVE)
    pipeline.send(make_bot_turn(timestamp=START - 9))
    pipeline.send(make_end(timestamp=START), make_request(timestamp=START - 2))
    assert get_statuses(pipeline) == []


@pytest.mark.parametrize("offset_seconds", [-30, -HOUR])
@pytest.mark.parametrize("exchange_count", [2, 30])
def test_an_agent_with_a_slow_clock_keeps_the_dialog(offset_seconds, exchange_count):
    pipeline = Pipeline(policy=LIVE)
    takeover = [make_agent_turn(agent_id="a1"), make_bot_turn("risk 0.9"), make_request()]
    send_live(pipeline, make_exchanges(exchange_count) + takeover, {"agent": offset_seconds})
    assert (get_statuses(pipeline), pipeline.get_dialogs()[0].with_human) == ([], True)


def test_a_slow_clock_hides_neither_a_hand_back_nor_the_next_takeover():
    pipeline = Pipeline(policy=LIVE)
    send_live(pipeline, [make_agent_turn(agent_id="a1"), make_assignment(None)], {None: -30})
    assert not pipeline.get_dialogs()[0].with_human
    send_live(pipeline, [make_agent_turn(agent_id="a2")], {"agent": -30})
    assert pipeline.get_dialogs()[0].with_human


def test_a_customer_with_a_slow_clock_can_ask_just_after_a_hand_back():
    pipeline = Pipeline(policy=LIVE)
    send_live(pipeline, [make_agent_turn()] * 9 + [make_assignment(None), make_bot_turn()], {})
    send_live(pipeline, [make_request()], {"user": -30})
    assert get_statuses(pipeline) == ["transferred"]


def test_a_dialog_took_place_at_its_first_timestamp():
    pipeline = Pipeline()
    for dialog_id, timestamp in (("old", START - 86_400), ("future", START + 900), ("offset", 5)):
        pipeline.send(make_user_turn(dialog_id=dialog_id, timestamp=timestamp))
    times = {dialog.dialog_id: dialog.occurred_at for dialog in pipeline.get_dialogs()}
    assert times == {"old": START - 86_400, "future": START, "offset": START}


@pytest.mark.parametrize("text_length", [100, 1900, 32_000])
def test_late_turns_cost_a_bounded_multiple_of_their_request(text_length):
    pipeline = Pipeline()
    turns = [make_bot_turn("x" * text_length, timestamp=START) for _ in range(32)]
    turns += [make_user_turn(f"order {n}", timestamp=START - 60 + n / 10) for n in range(300)]
    pipeline.send(*turns)
    stored = [turn.event.text for turn in pipeline.get_records(ScoredTurn)]
    assert sum(map(len, stored)) < 10 * sum(len(turn["text"]) + 100 for turn in turns)
    assert all(turn.prediction for turn in pipeline.get_turns())
    assert sorted(get_texts(pipeline)) == sorted(turn["text"] for turn in turns)


def test_a_window_is_bounded_in_characters_and_storage_gets_the_whole_text():
    pipeline = Pipeline()
    pipeline.send(*(make_user_turn("x" * 32_000, timestamp=START + n) for n in range(90)))
    pipeline.send(make_user_turn("x" * 32_000, timestamp=START + 88.5))
    assert len(pipeline.step.collect_changes()["d"]) < 300_000
    assert {len(text) for text in get_texts(pipeline)} == {32_000}
