"""A customer who needs a person reaches one, whatever is in the way at first."""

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
from turnwatch_core.events import parse_event
from turnwatch_core.messages import (
    CancelHandoff,
    Delivered,
    HandOff,
    RemoveAgent,
    RetryHandoff,
    SetAgent,
    SetKillSwitch,
    Tick,
)
from turnwatch_core.records import Agent, AgentProfile, Alert, RouteDecision

HOUR = 3600
LIVE = {"mode": "live"}
WITH_PICKUP = LIVE | {"reports_pickup": True}


def build_pipeline(*agent_ids, policy=LIVE, **settings):
    pipeline = Pipeline(policy=policy, **settings)
    for agent_id in agent_ids:
        set_agent(pipeline, agent_id)
    return pipeline


def set_agent(pipeline, agent_id, **profile):
    pipeline.run_command(SetAgent, AgentProfile(agent_id=agent_id, **profile))


def hand_off(pipeline, agent_id=None, team=None):
    return pipeline.run_command(HandOff, "d", pipeline.now, agent_id, team, via=pipeline.submit)


def report_deliveries(pipeline, outcome="delivered", is_permanent=False):
    keys = pipeline.coordinator.deliveries
    pipeline.submit_to_coordinator(*(Delivered(key, outcome, None, is_permanent) for key in keys))


def get_handoff(pipeline, dialog_id="d"):
    handoffs = [handoff for handoff in pipeline.get_handoffs() if handoff.dialog_id == dialog_id]
    return max(handoffs, key=lambda handoff: handoff.ordinal)


def get_state(pipeline, dialog_id="d"):
    """The status, with the cause of a wait or else the agent."""
    handoff = get_handoff(pipeline, dialog_id)
    return handoff.status, handoff.cause or handoff.agent_id


def get_loads(pipeline):
    agents = pipeline.get_latest(Agent, lambda agent: agent.agent_id)
    return {agent_id: agent.load for agent_id, agent in agents.items() if agent.load}


def route_turn(pipeline, turn):
    pipeline.send(turn | {"turn_id": (turn_id := f"routed{pipeline.offset}")})
    [answer] = [
        record for record in pipeline.get_records(RouteDecision) if record.turn_id == turn_id
    ]
    return answer.decision, answer.cause or answer.agent_id


def test_a_failed_delivery_is_retried_under_one_id_until_it_arrives():
    pipeline = build_pipeline("a")
    pipeline.send(make_request())
    message_ids, keys = pipeline.get_message_ids(), set()
    for _ in range(20):
        keys |= pipeline.coordinator.deliveries.keys()
        report_deliveries(pipeline, "failed")
        assert (get_handoff(pipeline).delivery, pipeline.get_message_ids()) == ("failed", {})
        pipeline.advance_clock(120)
        assert pipeline.get_message_ids() == message_ids
    pipeline.submit_to_coordinator(*(Delivered(key, "failed") for key in keys))  # late reports
    report_deliveries(pipeline)
    assert (get_state(pipeline), get_handoff(pipeline).delivery) == (
        ("transferred", "a"),
        "delivered",
    )


def test_a_refused_delivery_frees_the_agent_until_a_supervisor_retries():
    pipeline = build_pipeline("a")
    pipeline.send(make_request())
    report_deliveries(pipeline, "failed", is_permanent=True)
    pipeline.advance_clock(300)
    assert (get_state(pipeline), get_loads(pipeline)) == (("held", "undelivered"), {})
    assert pipeline.run_command(RetryHandoff, "d", int(START)) is None
    report_deliveries(pipeline)
    assert get_state(pipeline) == ("transferred", "a")
    assert pipeline.run_command(RetryHandoff, "d", int(START)) == "no delivery is outstanding"


def test_a_cancelled_need_frees_its_agent_and_the_customer_can_ask_again():
    pipeline = build_pipeline("a")
    pipeline.send(make_request())
    assert pipeline.run_command(CancelHandoff, "d", int(START)) is None
    pipeline.submit_to_coordinator(*pipeline.signals)  # a replay
    assert (get_loads(pipeline), pipeline.get_message_ids()) == ({}, {})
    assert route_turn(pipeline, make_user_turn("risk 0.99 failure")) == ("continue", None)
    assert route_turn(pipeline, make_request()) == ("handoff", "a")
    assert [handoff.status for handoff in pipeline.get_handoffs()] == ["cancelled", "transferred"]


def test_a_request_that_crosses_the_cancellation_reopens_the_need():
    pipeline = build_pipeline()
    pipeline.send(make_request())
    cancel = CancelHandoff("d", int(START), action_id="1", actor="supervisor-1")
    pipeline.coordinator.apply([pipeline._make_entry([cancel])])  # the step is not told
    pipeline.now += 1
    assert route_turn(pipeline, make_request()) == ("handoff", None)


def test_cancelling_a_prediction_does_not_cancel_a_request_that_is_still_in_the_backlog():
    pipeline = build_pipeline()
    pipeline.send(make_user_turn("risk 0.9"))
    pipeline.now += 30
    cancel = CancelHandoff("d", int(START), action_id="1", actor="supervisor-1")
    pipeline.coordinator.apply([pipeline._make_entry([cancel])])  # the step is behind
    pipeline.send(make_request(), arrival=START + 10)
    assert list(pipeline.get_message_ids()) == ["d"]


def test_a_request_waits_out_the_kill_switch_without_another_turn():
    pipeline = build_pipeline()
    pipeline.run_command(SetKillSwitch, True)
    assert route_turn(pipeline, make_request()) == ("wait", "kill_switch")
    assert route_turn(pipeline, make_user_turn("risk 0.9", "predicted")) == ("continue", None)
    pipeline.advance_clock(800)
    pipeline.run_command(SetKillSwitch, False)
    assert list(pipeline.get_message_ids()) == ["d"]
    assert get_state(pipeline, "predicted") == ("held", "stale")
    assert route_turn(pipeline, make_user_turn("risk 0.9", "predicted")) == ("handoff", None)


@pytest.mark.parametrize(("agent_id", "has_new_id"), [("b", False), ("a", True)])
def test_a_withdrawn_offer_keeps_its_id_only_for_the_same_agent(agent_id, has_new_id):
    pipeline = build_pipeline("a", "b")
    pipeline.send(make_request())
    message_ids = pipeline.get_message_ids()
    pipeline.run_command(SetKillSwitch, True)
    assert (get_state(pipeline), get_handoff(pipeline).released_at) == (
        ("held", "kill_switch"),
        None,
    )
    assert hand_off(pipeline, agent_id) is None
    assert (pipeline.get_message_ids() != message_ids) == has_new_id


def test_asking_again_after_no_answer_is_a_new_need_for_another_agent():
    pipeline = build_pipeline("a", "b")
    pipeline.send(make_request())
    report_deliveries(pipeline)
    pipeline.advance_clock(599)
    assert (route_turn(pipeline, make_request()), pipeline.get_message_ids()) == (
        ("handoff", "b"),
        {},
    )
    pipeline.advance_clock(1)
    assert [route_turn(pipeline, make_request()) for _ in range(2)] == [("handoff", "a")] * 2
    assert (len(pipeline.get_handoffs()), get_loads(pipeline)) == (2, {"a": 1})


def list_deliveries(pipeline):
    """Whether each is an offer, its agent, and for how long it may be retried."""
    return [
        (each.record.status == "transferred", each.record.agent_id, each.expires_at - pipeline.now)
        for each in pipeline.coordinator.deliveries.values()
    ]


@pytest.mark.parametrize("is_delivered", [False, True])
@pytest.mark.parametrize(
    "move_offer",
    [
        lambda pipeline: hand_off(pipeline, "a"),
        lambda pipeline: set_agent(pipeline, "b", present=False),
        lambda pipeline: pipeline.run_command(RemoveAgent, "b"),
    ],
)
def test_an_offer_is_cancelled_before_it_goes_to_another_agent(is_delivered, move_offer):
    pipeline = build_pipeline("a", "b", policy=WITH_PICKUP)
    pipeline.send(make_request())
    if is_delivered:
        report_deliveries(pipeline)
    move_offer(pipeline)
    assert list_deliveries(pipeline) == [(False, "b", 5), (True, "a", 120)]


def test_an_offer_that_is_repeated_to_its_team_is_not_cancelled():
    pipeline = build_pipeline(policy=WITH_PICKUP | {"team": "billing"})
    pipeline.send(make_request())
    report_deliveries(pipeline)
    pipeline.advance_clock(120)
    assert list_deliveries(pipeline) == [(True, None, 120)]


def test_a_request_counts_although_its_gateways_clock_is_behind():
    pipeline = build_pipeline()
    pipeline.run_command(SetKillSwitch, True)
    pipeline.send(make_bot_turn("risk 0.9"))
    pipeline.send(make_request(), arrival=pipeline.now - 0.5)
    pipeline.send(make_user_turn("hello?"))
    pipeline.run_command(SetKillSwitch, False)
    assert list(pipeline.get_message_ids()) == ["d"]


def test_an_offer_that_nobody_picks_up_is_made_again():
    pipeline = build_pipeline("a", "b", policy=WITH_PICKUP)
    pipeline.send(make_request())
    offers = []
    for _ in range(3):
        offers.append((get_handoff(pipeline).agent_id, pipeline.get_message_ids()["d"]))
        report_deliveries(pipeline)
        pipeline.advance_clock(120)
    agent_ids, message_ids = zip(*offers, strict=True)
    assert (agent_ids, len(set(message_ids))) == (("b", "a", "b"), 3)
    report_deliveries(pipeline)
    pipeline.send(make_assignment("a"))
    pipeline.advance_clock(300)
    handoff = get_handoff(pipeline)
    assert (handoff.picked_up_at - handoff.requested_at, pipeline.get_message_ids()) == (360, {})


@pytest.mark.parametrize("is_removed", [False, True])
@pytest.mark.parametrize(
    ("policy", "is_delivered", "moves_by_itself"),
    [(LIVE, False, True), (WITH_PICKUP, True, True), (LIVE, True, False)],
)
def test_an_offer_to_an_agent_who_left_moves(policy, is_delivered, moves_by_itself, is_removed):
    pipeline = build_pipeline("a", "b", policy=policy)
    pipeline.send(make_request())
    if is_delivered:
        report_deliveries(pipeline)
    if is_removed:
        pipeline.run_command(RemoveAgent, "b")
    else:
        set_agent(pipeline, "b", present=False)
    if not moves_by_itself:
        assert (get_state(pipeline), hand_off(pipeline)) == (("transferred", "b"), None)
    assert get_state(pipeline) == ("transferred", "a")
    assert pipeline.get_message_ids()["d"].endswith("-1-2")


def test_replayed_commands_do_not_move_a_handoff_again():
    pipeline = build_pipeline("a", "b")
    pipeline.send(make_user_turn())
    assert [hand_off(pipeline, agent_id) for agent_id in "aba"] == [None] * 3
    message_ids = pipeline.get_message_ids()
    pipeline.submit_to_coordinator(*pipeline.signals)
    assert (pipeline.get_message_ids(), get_loads(pipeline)) == (message_ids, {"a": 1})


def test_a_handoff_to_a_named_agent_waits_for_them_while_they_are_on_the_roster():
    pipeline = build_pipeline("a", "b")
    pipeline.send(make_agent_turn(dialog_id="other", agent_id="a"), make_user_turn())
    hand_off(pipeline, "a")
    assert get_handoff(pipeline).note == "waiting for a, who is busy"
    set_agent(pipeline, "a", present=False)
    assert get_handoff(pipeline).note == "waiting for a, who is away"
    pipeline.run_command(RemoveAgent, "a")
    assert get_state(pipeline) == ("transferred", "b")


def test_a_team_bypasses_the_roster():
    pipeline = build_pipeline("a", policy=LIVE | {"queues": {"vip": {"team": "premium"}}})
    pipeline.send(make_request(queue="vip"))
    assert (get_handoff(pipeline).team, get_loads(pipeline)) == ("premium", {})
    assert hand_off(pipeline, team="premium") == "it has already been handed off"
    assert hand_off(pipeline, "a") is None
    assert (get_handoff(pipeline).team, get_loads(pipeline)) == (None, {"a": 1})


def test_the_cause_of_a_wait_follows_the_roster():
    pipeline = build_pipeline("a")
    pipeline.send(make_agent_turn(dialog_id="other", agent_id="a"))
    assert route_turn(pipeline, make_request()) == ("wait", "all_busy")
    set_agent(pipeline, "a", present=False)
    assert get_state(pipeline) == ("waiting", "nobody_on_duty")
    set_agent(pipeline, "a")
    pipeline.advance_clock(600)  # the other dialog's lease
    assert get_state(pipeline) == ("transferred", "a")


def test_requests_go_by_their_wait_and_before_predictions():
    pipeline = build_pipeline("a")
    for turn in (make_request("served"), make_user_turn("risk 0.99", "risky"), make_request("z")):
        pipeline.send(turn)
        pipeline.now += 1
    pipeline.send(make_request("a"), make_end("served"))
    assert list(pipeline.get_message_ids()) == ["z"]


def test_the_storm_brake_holds_no_request():
    pipeline = build_pipeline()
    pipeline.send(*(make_request(str(index)) for index in range(140)), make_user_turn("risk 0.9"))
    assert (len(pipeline.get_message_ids()), get_state(pipeline)) == (140, ("held", "storm"))
    assert route_turn(pipeline, make_request()) == ("handoff", None)


def test_a_predicted_need_follows_the_customers_risk():
    pipeline = build_pipeline()
    set_agent(pipeline, "a", present=False)
    pipeline.send(make_user_turn("risk 0.9"), make_bot_turn())
    assert get_state(pipeline) == ("waiting", "nobody_on_duty")
    pipeline.send(make_user_turn("thanks"))
    set_agent(pipeline, "a")
    assert get_state(pipeline) == ("cancelled", None)
    assert route_turn(pipeline, make_user_turn("risk 0.9")) == ("handoff", "a")
    assert len(pipeline.get_handoffs()) == 1


def test_going_live_releases_only_dialogs_that_are_active():
    pipeline = build_pipeline(policy={})
    pipeline.send(make_request())
    pipeline.advance_clock(300)
    pipeline.send(make_request("active"), make_request("past", history=True))
    pipeline.restart(policy=LIVE)
    assert list(pipeline.get_message_ids()) == ["active"]
    assert route_turn(pipeline, make_request()) == ("handoff", None)
    pipeline.restart(policy={})
    assert (get_state(pipeline), pipeline.get_message_ids()) == (("shadow", None), {})


@pytest.mark.parametrize(("channel", "limit_seconds"), [("chat", 4 * HOUR), ("ivr", 600)])
def test_a_request_is_abandoned_at_the_wait_limit(channel, limit_seconds):
    pipeline = build_pipeline(idle_seconds=100)
    set_agent(pipeline, "a", present=False)
    pipeline.send(make_request(channel=channel))
    pipeline.advance_clock(limit_seconds - 10)
    [dialog] = pipeline.get_dialogs()
    assert (dialog.state, get_handoff(pipeline).status) == ("open", "waiting")
    assert pipeline.now - dialog.updated_at <= 100
    pipeline.advance_clock(10)
    assert (pipeline.get_dialogs()[0].closed_by, get_handoff(pipeline).status) == (
        "idle",
        "abandoned",
    )


def test_a_dialog_idles_from_its_transfer():
    pipeline = build_pipeline()
    set_agent(pipeline, "a", present=False)
    pipeline.send(make_request())
    pipeline.advance_clock(1799)
    set_agent(pipeline, "a")
    report_deliveries(pipeline)
    pipeline.advance_clock(899)
    assert pipeline.get_dialogs()[0].state == "open"
    pipeline.advance_clock(1)
    assert (pipeline.get_dialogs()[0].state, get_handoff(pipeline).status) == (
        "closed",
        "transferred",
    )


def test_a_request_in_a_long_backlog_is_delivered_late():
    pipeline, turn = build_pipeline(), parse_event(make_request(turn_id="1"))
    turn.arrival = START - HOUR
    pipeline.submit(turn, Tick(START))
    assert (get_state(pipeline), get_handoff(pipeline).late) == (("transferred", None), True)


@pytest.mark.parametrize(
    ("events", "status", "is_late"),
    [
        ([make_request(timestamp=START - 60)], "transferred", False),
        ([make_request(timestamp=START - 240)], "transferred", True),
        ([make_request(timestamp=START - 240), make_end()], "cancelled", True),
        ([make_request(timestamp=START - 240), make_agent_turn()], "cancelled", True),
        ([make_user_turn("risk 0.9", timestamp=START - 240)], "held", False),
        ([make_request(timestamp=START - 601, channel="ivr")], "shadow", False),
        ([make_request(timestamp=START - 24 * HOUR)], "shadow", False),
        ([make_request(history=True)], "shadow", False),
    ],
)
def test_late_is_not_past(events, status, is_late):
    pipeline = build_pipeline()
    pipeline.send(*events)
    assert (get_handoff(pipeline).status, get_handoff(pipeline).late) == (status, is_late)
    assert bool(pipeline.get_message_ids()) == (status == "transferred")
    assert pipeline.get_turns()[0].prediction


def test_history_takes_no_capacity_starts_no_storm_and_answers_no_need():
    pipeline = build_pipeline("a")
    pipeline.send(*(make_request(str(index), history=True) for index in range(100)))
    pipeline.send(make_agent_turn(dialog_id="0", agent_id="a", history=True))
    assert (get_loads(pipeline), pipeline.get_records(Alert)) == ({}, [])
    assert route_turn(pipeline, make_request("1")) == ("handoff", "a")
    pipeline.send(make_agent_turn(dialog_id="1", history=True))
    assert get_handoff(pipeline, "1").picked_up_at is None


@pytest.mark.parametrize("takeover", [make_agent_turn(agent_id="a"), make_assignment("a")])
def test_a_bot_that_talks_beside_an_agent_has_not_got_the_dialog_back(takeover):
    pipeline = build_pipeline("a", "b")
    pipeline.send(make_user_turn(), takeover)
    pipeline.advance_clock(599)
    pipeline.send(make_bot_turn(), make_user_turn("risk 0.9 failure"), make_request())
    assert (pipeline.get_handoffs(), get_loads(pipeline)) == ([], {"a": 1})
    pipeline.advance_clock(1)
    pipeline.send(make_bot_turn())
    assert (pipeline.get_dialogs()[0].with_human, get_loads(pipeline)) == (False, {})


def test_a_request_to_an_agent_who_has_long_been_silent_is_a_new_need():
    pipeline = build_pipeline("a")
    pipeline.send(make_agent_turn(agent_id="a"))
    pipeline.advance_clock(600)
    assert route_turn(pipeline, make_request()) == ("handoff", "a")


def test_a_delayed_agent_turn_does_not_undo_a_hand_back():
    pipeline = build_pipeline("a")
    pipeline.send(make_agent_turn(agent_id="a", timestamp=START - 9), make_assignment(None))
    pipeline.send(make_agent_turn(agent_id="a", timestamp=START - 5))
    assert (pipeline.get_dialogs()[0].with_human, get_loads(pipeline)) == (False, {})
