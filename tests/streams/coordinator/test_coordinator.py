import random
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.pipeline import (
    START,
    Pipeline,
    make_agent_turn,
    make_assignment,
    make_bot_turn,
    make_end,
    make_feedback,
    make_user_turn,
)
from turnwatch_core.events import Labels
from turnwatch_core.messages import (
    Claim,
    Delivered,
    Dismiss,
    HandOff,
    LateSummary,
    Release,
    SetAgent,
    SetKillSwitch,
)
from turnwatch_core.records import Agent, AgentProfile, Alert, Handoff
from turnwatch_streams.coordinator import Coordinator, context, quality, roster, storm


def build_live_pipeline(agents=None, **settings):
    pipeline = Pipeline(**{"policy": {"mode": "live"}} | settings)
    for agent_id, profile in (agents or {}).items():
        set_agent(pipeline, agent_id, **profile)
    return pipeline


def set_agent(pipeline, agent_id, **profile):
    pipeline.run_command(SetAgent, AgentProfile(agent_id=agent_id, **profile))


def hand_off(pipeline, agent_id=None):
    return pipeline.run_command(HandOff, "d", pipeline.now, agent_id, via=pipeline.submit)


def get_assignments(pipeline):
    return {
        handoff.dialog_id: handoff.agent_id
        for handoff in pipeline.get_handoffs()
        if handoff.occupies_agent
    }


def count_statuses(pipeline):
    return Counter(handoff.status for handoff in pipeline.get_handoffs())


def get_agents(pipeline):
    return pipeline.get_latest(Agent, lambda agent: agent.agent_id)


def test_without_a_roster_the_platform_picks_the_agent():
    pipeline = build_live_pipeline()
    pipeline.send(make_user_turn("risk 0.9"))
    assert get_assignments(pipeline) == {"d": None}
    assert list(pipeline.coordinator.deliveries) == [pipeline.get_handoffs()[0].handoff_id]


def test_routing_follows_expertise_presence_and_language():
    pipeline = build_live_pipeline(
        {
            "away": {"skills": ["billing"], "present": False},
            "billing": {"skills": ["billing"], "capacity": 5, "languages": ["en"]},
            "german": {"skills": ["delivery"], "capacity": 5, "languages": ["de"]},
        }
    )
    pipeline.send(
        make_user_turn("risk 0.9 billing", "a", language="en-GB"),
        make_user_turn("risk 0.9 billing", "b", language="de"),
        make_user_turn("risk 0.9 delivery", "c"),
        make_user_turn("risk 0.9 billing", "d", language="fr"),
    )
    assert get_assignments(pipeline) == {"a": "billing", "b": "german", "c": "german"}
    assert [handoff.note for handoff in pipeline.get_handoffs() if handoff.status == "waiting"] == [
        "no suitable agent is on duty"
    ]


def test_expertise_is_counted_from_outcomes_and_corrected_by_late_ones():
    pipeline = build_live_pipeline({"a": {}, "b": {}})
    pipeline.send(make_agent_turn(dialog_id="1", agent_id="a"), make_end("1", category="refund"))
    assert get_agents(pipeline)["a"].expertise["refund"] > 0
    pipeline.send(make_feedback("1", outcome="not_solved"))
    assert get_agents(pipeline)["a"].expertise == {}
    [*_, summary] = pipeline.signals
    pipeline.submit_to_coordinator(
        LateSummary(replace(summary, labels=Labels(category="refund")), summary.labels)
    )
    pipeline.send(make_user_turn("risk 0.9 refund"))
    assert get_assignments(pipeline) == {"d": "a"}


def test_the_riskiest_go_first_and_capacity_is_exact():
    pipeline = build_live_pipeline({"a": {"present": False}}, routing={"storm_per_minute": 1000})
    for n in random.Random(0).sample(range(200), 200):
        pipeline.send(make_user_turn(f"risk {0.8 + n / 1000:.3f}", str(n)))
    for agent_id in "abc":
        set_agent(pipeline, agent_id, capacity=2)
    assert set(get_assignments(pipeline)) == {str(n) for n in range(194, 200)}
    assert count_statuses(pipeline) == {"transferred": 6, "waiting": 194}
    pipeline.send(make_end("199"))
    assert set(get_assignments(pipeline)) == {str(n) for n in range(193, 199)}


def test_capacity_is_released_on_hand_back_and_when_the_lease_expires():
    pipeline = build_live_pipeline({"a": {"capacity": 3}}, routing={"lease_seconds": 100})
    pipeline.send(*(make_user_turn("risk 0.9", name) for name in ("back", "silent", "busy")))
    pipeline.submit_to_coordinator(
        *(Delivered(key, "delivered") for key in pipeline.coordinator.deliveries)
    )
    pipeline.send(make_agent_turn(dialog_id="back"), make_assignment(None, "back"))
    assert set(get_assignments(pipeline)) == {"silent", "busy"}
    for _ in range(3):
        pipeline.advance_clock(40)
        pipeline.send(make_agent_turn(dialog_id="busy", agent_id="a"))
    assert (get_assignments(pipeline), get_agents(pipeline)["a"].load) == ({"busy": "a"}, 1)


def test_a_dialog_going_badly_with_one_human_can_go_to_another():
    profiles = {"a": {"skills": ["billing"], "capacity": 9}, "b": {}}
    pipeline = build_live_pipeline(profiles, policy={"mode": "live", "reroute_humans": True})
    pipeline.send(make_user_turn("risk 0.9 billing"), make_agent_turn(agent_id="a"))
    pipeline.advance_clock(60)
    pipeline.send(make_user_turn("risk 0.9 billing failure"))
    assert (get_assignments(pipeline), get_agents(pipeline)["a"].load) == ({"d": "b"}, 0)


def test_a_backlog_sends_no_handoff_unless_the_dialog_is_still_going():
    pipeline = build_live_pipeline()
    for name in ("over", "going"):
        pipeline.send(make_user_turn("risk 0.9", name), arrival=START - 300)
    pipeline.send(make_end("over"), arrival=START - 290)
    assert pipeline.coordinator.deliveries == {}
    pipeline.send(make_user_turn("risk 0.9", "going"))
    assert get_assignments(pipeline) == {"going": None}


def test_the_kill_switch_holds_new_and_undelivered_handoffs_but_not_a_supervisors():
    pipeline = build_live_pipeline()
    pipeline.send(make_user_turn("risk 0.9", "undelivered"))
    [first_delivery] = pipeline.coordinator.deliveries
    pipeline.run_command(SetKillSwitch, True)
    pipeline.send(make_user_turn("risk 0.9"))
    assert (count_statuses(pipeline), pipeline.coordinator.deliveries) == ({"held": 2}, {})
    assert hand_off(pipeline) is None
    assert get_assignments(pipeline) == {"d": None}
    pipeline.run_command(SetKillSwitch, False)
    pipeline.advance_clock(30)
    pipeline.send(make_user_turn("risk 0.9", "undelivered"))
    assert set(get_assignments(pipeline)) == {"d", "undelivered"}
    assert pipeline.get_message_ids()["undelivered"] == first_delivery


def test_an_outage_is_one_incident_and_spares_other_bots():
    pipeline = build_live_pipeline()
    for n in range(2000):
        pipeline.send(make_user_turn("risk 0.9", str(n), bot_id="shop"))
        pipeline.now += 0.1
    pipeline.send(make_user_turn("risk 0.9", bot_id="bank"))
    pipeline.advance_clock(180)
    assert count_statuses(pipeline) == {"transferred": 51, "held": 1950}
    alerts = [(alert.kind, alert.bot_id, alert.state) for alert in pipeline.get_records(Alert)]
    assert alerts == [("storm", "shop", "firing"), ("storm", "shop", "resolved")]


def test_a_busy_new_bot_is_not_held_for_long():
    pipeline = build_live_pipeline()
    for second in range(180):
        pipeline.send(
            make_user_turn("risk 0.9", f"bad{second}"), make_user_turn(dialog_id=f"a{second}")
        )
        pipeline.send(
            make_user_turn(dialog_id=f"b{second}"), make_end(f"a{second}"), make_end(f"b{second}")
        )
        pipeline.now += 1
    assert [alert.state for alert in pipeline.get_records(Alert)] == ["firing", "resolved"]
    assert count_statuses(pipeline)["held"] < 20


def test_a_supervisor_can_hand_off_in_shadow_mode_but_only_once():
    pipeline = build_live_pipeline({"a": {"skills": ["billing"]}, "b": {}}, policy={})
    pipeline.send(make_user_turn("risk 0.9 billing"))
    assert [(handoff.status, handoff.agent_id) for handoff in pipeline.get_handoffs()] == [
        ("shadow", "a")
    ]
    assert get_agents(pipeline)["a"].load == 0
    assert hand_off(pipeline, "b") is None
    assert hand_off(pipeline, "b") == hand_off(pipeline) == "it has already been handed off"
    assert (get_assignments(pipeline), len(pipeline.get_handoffs())) == ({"d": "b"}, 1)
    pipeline.send(make_end())
    assert hand_off(pipeline) == "the dialog is not open"


def test_only_one_supervisor_wins_a_claim():
    pipeline, dialog = build_live_pipeline(), ("d", int(START))
    assert pipeline.run_command(Claim, *dialog, actor="first") is None
    assert pipeline.run_command(Claim, *dialog, actor="second") == "claimed by first"
    assert pipeline.run_command(Dismiss, *dialog, 0.5, actor="second") == "claimed by first"
    assert pipeline.run_command(Release, *dialog, actor="first") is None
    assert pipeline.run_command(Claim, *dialog, actor="second") is None


def test_a_failed_delivery_raises_an_alert_that_the_next_success_resolves():
    pipeline = build_live_pipeline()
    pipeline.send(make_user_turn("risk 0.9", "a"), make_user_turn("risk 0.9", "b"))
    first, second = pipeline.coordinator.deliveries
    pipeline.submit_to_coordinator(
        Delivered(first, "failed", "answered 500"), Delivered(second, "delivered")
    )
    assert sorted(handoff.delivery for handoff in pipeline.get_handoffs()) == [
        "delivered",
        "failed",
    ]
    assert [alert.state for alert in pipeline.get_records(Alert)] == ["firing", "resolved"]


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_restarts_and_replayed_signals_never_double_a_transfer_or_break_capacity(seed):
    rng, pipeline = random.Random(seed), build_live_pipeline({"a": {"capacity": 2}, "b": {}})
    for _ in range(200):
        dialog_id, signal_count = rng.choice("uvwxyz"), len(pipeline.signals)
        turn = rng.choice([make_user_turn, make_user_turn, make_bot_turn, make_agent_turn])(
            rng.choice(["ok", "risk 0.9 failure"]), dialog_id
        )
        pipeline.send(make_end(dialog_id) if rng.random() < 0.1 else turn)
        if rng.random() < 0.2:
            pipeline.submit_to_coordinator(
                *pipeline.signals[max(0, signal_count - rng.randrange(10)) :]
            )
        if rng.random() < 0.1:
            checkpoint = pipeline.coordinator.collect_changes()
            pipeline.coordinator = Coordinator(pipeline.settings)
            pipeline.coordinator.restore(checkpoint)
        pipeline.advance_clock(rng.choice([0, 1, 20]))
        loads = Counter(get_assignments(pipeline).values())
        assert all(
            loads[name] == agent.load <= agent.capacity
            for name, agent in get_agents(pipeline).items()
        )
    transfers = {
        (handoff.handoff_id, handoff.transferred_at)
        for handoff in pipeline.get_records(Handoff)
        if handoff.transferred_at
    }
    assert len(transfers) == len(dict(transfers)) > 3


def test_state_is_bounded_however_many_bots_and_agents_are_named(monkeypatch):
    for module, name in [
        (storm, "_MAX_BOTS"),
        (quality, "_MAX_BOTS"),
        (roster, "_MAX_AGENTS"),
        (context, "_MAX_CLOSED_EPISODES"),
    ]:
        monkeypatch.setattr(module, name, 20)
    pipeline, sizes = build_live_pipeline(), []
    for index in range(1000, 1400):
        name = str(index)
        pipeline.send(
            make_user_turn(dialog_id=name, bot_id=name), make_end(name, agent_id=name, category="a")
        )
        sizes.append(len(pipeline.coordinator.collect_changes()["coordinator"]))
    assert max(sizes[200:]) < 1.05 * max(sizes[:100])


def test_a_storm_resolves_even_if_its_bot_was_evicted(monkeypatch):
    monkeypatch.setattr(storm, "_MAX_BOTS", 2)
    pipeline = build_live_pipeline(routing={"storm_per_minute": 2})
    pipeline.send(*(make_user_turn("risk 0.9", name, bot_id="shop") for name in "abc"))
    pipeline.send(*(make_user_turn("risk 0.9", name, bot_id=name) for name in "uvwxyz"))
    pipeline.advance_clock(180)
    assert [alert.state for alert in pipeline.get_records(Alert)] == ["firing", "resolved"]
