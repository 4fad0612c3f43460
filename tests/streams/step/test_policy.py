import pytest

from tests.support.pipeline import (
    START,
    Pipeline,
    make_agent_turn,
    make_assignment,
    make_bot_turn,
    make_user_turn,
)


def get_trigger_positions(pipeline):
    return [turn.position for turn in pipeline.get_turns() if turn.handoff]


def test_one_handoff_per_episode_and_in_shadow_by_default():
    pipeline = Pipeline()
    pipeline.send(
        make_user_turn(),
        make_user_turn("risk 0.9"),
        make_user_turn(),
        make_user_turn("risk 0.99 failure"),
    )
    [handoff] = pipeline.get_handoffs()
    assert (get_trigger_positions(pipeline), handoff.turn, handoff.status) == ([1], 1, "shadow")
    assert [turn.text for turn in handoff.recent_turns] == ["hello", "risk 0.9"]
    assert pipeline.coordinator.deliveries == {}


@pytest.mark.parametrize(
    ("policy", "turn", "triggers"),
    [
        ({}, make_user_turn(operator_request=True), ["request"]),
        ({"on_request": False}, make_user_turn(operator_request=True), []),
        ({}, make_user_turn("fraud"), ["request"]),
        ({"on_urgent": False}, make_user_turn("fraud"), []),
        ({"on_urgent": False}, make_user_turn("fraud, risk 0.9"), ["risk"]),
        ({"nps_below": 10}, make_user_turn(), ["nps"]),
        ({"risk_threshold": 0.05}, make_user_turn(), ["risk"]),
        ({"risk_threshold": 0.95}, make_user_turn("risk 0.9"), []),
    ],
)
def test_triggers(policy, turn, triggers):
    pipeline = Pipeline(policy=policy)
    pipeline.send(turn)
    assert [handoff.trigger for handoff in pipeline.get_handoffs()] == triggers


def test_an_ignored_urgent_subject_leaves_no_trace_in_the_score():
    pipeline = Pipeline(policy={"bots": {"fraud-line": {"on_urgent": False}}})
    pipeline.send(
        make_user_turn("fraud", "shop", bot_id="shop"),
        make_user_turn("fraud", "line", bot_id="fraud-line"),
    )
    shop, line = (turn.prediction for turn in pipeline.get_turns())
    assert (shop.risk, shop.urgent, len(shop.reasons)) == (0.99, True, 1)
    assert (line.risk, line.urgent, line.reasons) == (0.1, False, [])


def test_a_queue_outranks_a_bot_and_both_inherit_the_rest():
    policy = {
        "risk_threshold": 0.9,
        "bots": {"shop": {"mode": "live", "risk_threshold": 0.7}},
        "queues": {"vip": {"risk_threshold": 0.3}},
    }
    pipeline = Pipeline(policy=policy)
    pipeline.send(
        make_user_turn("risk 0.8", "other"),
        make_user_turn("risk 0.5", "shop", bot_id="shop"),
        make_bot_turn(dialog_id="vip", bot_id="shop", queue="vip"),
        make_user_turn("risk 0.5", "vip"),
    )
    assert [(handoff.dialog_id, handoff.status) for handoff in pipeline.get_handoffs()] == [
        ("vip", "transferred")
    ]


def test_a_late_turn_neither_retracts_nor_repeats_a_handoff():
    pipeline = Pipeline()
    pipeline.send(make_user_turn("risk 0.9", timestamp=START + 5))
    pipeline.send(make_user_turn("risk 0.95", timestamp=START))
    assert (get_trigger_positions(pipeline), len(pipeline.get_handoffs())) == ([1], 1)


def test_a_dialog_with_a_human_stays_ranked_and_is_not_handed_off():
    pipeline = Pipeline()
    pipeline.send(make_agent_turn(), make_bot_turn("an agent joined", activity_type="announcement"))
    pipeline.advance_clock(60)
    pipeline.send(make_user_turn("risk 0.9 failure", operator_request=True))
    [dialog] = pipeline.get_dialogs()
    assert (dialog.with_human, dialog.risk, pipeline.get_handoffs()) == (True, 0.9, [])


def test_after_a_hand_back_only_new_failures_count():
    pipeline = Pipeline()
    pipeline.send(
        make_user_turn("risk 0.9"),
        make_agent_turn("risk 0.9"),
        make_assignment(None),
        make_bot_turn("risk 0.9"),
    )
    pipeline.send(make_user_turn("risk 0.9 failure"))  # still cooling down
    pipeline.advance_clock(31)
    pipeline.send(make_user_turn("risk 0.9"))  # only the old failure
    assert get_trigger_positions(pipeline) == [0]
    pipeline.send(make_user_turn("risk 0.9 failure"))
    assert get_trigger_positions(pipeline) == [0, 5]
    assert [handoff.ordinal for handoff in pipeline.get_handoffs()] == [1, 2]


def test_a_request_delayed_until_after_the_hand_back_does_not_fire_again():
    pipeline = Pipeline()
    pipeline.send(make_user_turn("risk 0.9", timestamp=START), make_agent_turn(timestamp=START + 2))
    pipeline.send(
        make_assignment(None, timestamp=START + 3),
        make_user_turn(operator_request=True, timestamp=START + 1),
    )
    assert len(pipeline.get_handoffs()) == 1


def test_a_bot_with_a_fast_clock_does_not_hide_a_takeover():
    pipeline = Pipeline()
    pipeline.send(make_bot_turn(timestamp=START + 7200))
    pipeline.advance_clock(5)
    pipeline.send(make_agent_turn(timestamp=pipeline.now), make_user_turn(operator_request=True))
    assert (pipeline.get_dialogs()[0].with_human, pipeline.get_handoffs()) == (True, [])
