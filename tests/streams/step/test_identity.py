"""Which dialog an event belongs to, and when a turn is a retry, a revision or new."""

import pytest

from tests.support.pipeline import (
    START,
    Pipeline,
    make_assignment,
    make_bot_turn,
    make_end,
    make_feedback,
    make_request,
    make_user_turn,
)
from turnwatch_core.events import Turn
from turnwatch_core.messages import CancelHandoff, Claim, Delivered, Erase, HandOff, SetAgent
from turnwatch_core.records import (
    AgentProfile,
    Alert,
    Assigned,
    DeadLetter,
    Duplicate,
    Labelled,
    RouteDecision,
)
from turnwatch_core.return_address import decrypt_address

LIVE = {"mode": "live"}


def get_texts(pipeline):
    """Of each episode, in order."""
    episodes = {}
    for turn in pipeline.get_turns():
        episodes.setdefault(turn.episode, []).append(turn.event.text)
    return list(episodes.values())


def get_alert_titles(pipeline):
    return [alert.title for alert in pipeline.get_records(Alert) if alert.state == "firing"]


def get_deliveries(pipeline):
    return [delivery.record for delivery in pipeline.coordinator.deliveries.values()]


@pytest.fixture
def two_bots():
    pipeline = Pipeline(policy=LIVE)
    pipeline.send(*(make_user_turn(bot, "77", bot_id=bot, turn_id="1") for bot in ("shop", "bank")))
    return pipeline


def test_two_bots_with_one_id_have_separate_transcripts_and_handoffs(two_bots):
    two_bots.restart()
    two_bots.send(*(make_request("77", bot_id=bot) for bot in ("shop", "bank")))
    transcripts = {
        handoff.bot_id: handoff.recent_turns[0].text for handoff in get_deliveries(two_bots)
    }
    assert transcripts == {"shop": "shop", "bank": "bank"}
    two_bots.send(make_end("77", bot_id="shop"))
    assert [handoff.bot_id for handoff in get_deliveries(two_bots)] == ["bank"]


def test_commands_reach_only_the_episode_that_they_name(two_bots):
    shop, bank = sorted(dialog.episode for dialog in two_bots.get_dialogs())
    assert two_bots.run_command(Claim, "77", shop, actor="first") is None
    assert two_bots.run_command(Claim, "77", bank, actor="second") is None
    assert two_bots.run_command(Claim, "77", shop, actor="second") == "claimed by first"
    two_bots.run_command(HandOff, "77", START, None, None, bank, via=two_bots.submit)
    assert [handoff.bot_id for handoff in two_bots.get_handoffs()] == ["bank"]


@pytest.mark.parametrize(
    "event", [make_user_turn("whose?", "77"), make_end("77"), make_assignment("a1", "77")]
)
def test_an_ambiguous_event_is_a_dead_letter_and_raises_an_alert(two_bots, event):
    before = two_bots.get_dialogs()
    two_bots.send(event)
    [letter] = two_bots.get_records(DeadLetter)
    assert '"dialog_id":"77"' in letter.value and "bot_id" in letter.reason
    assert two_bots.get_dialogs() == before
    assert "without a bot_id" in get_alert_titles(two_bots)[0]


def test_an_event_without_a_bot_joins_the_one_open_dialog(two_bots):
    two_bots.send(make_end("77", bot_id="bank"), make_user_turn("more", "77"))
    assert get_texts(two_bots) == [["shop", "more"], ["bank"]]


def test_feedback_labels_its_own_bots_dialog_after_the_end(two_bots):
    two_bots.send(*(make_end("77", bot_id=bot) for bot in ("shop", "bank")))
    two_bots.send(make_feedback("77", bot_id="shop", nps=1), make_feedback("77", nps=9))
    assert [(row.episode, row.labels.nps) for row in two_bots.get_records(Labelled)] == [(START, 1)]
    assert len(two_bots.get_records(DeadLetter)) == 1


def test_erasing_one_bots_dialog_leaves_the_others_handoff(two_bots):
    two_bots.send(*(make_request("77", bot_id=bot) for bot in ("shop", "bank")))
    two_bots.submit(Erase("77", START, spared={"bank": []}, action_id="erase", actor="admin"))
    assert [handoff.bot_id for handoff in get_deliveries(two_bots)] == ["bank"]
    assert b'"text":"shop"' not in two_bots.step.collect_changes()["77"]
    two_bots.send(make_user_turn("more", "77", bot_id="bank"))
    assert get_texts(two_bots)[-1] == ["bank", "a person, please", "more"]


def test_a_dialog_may_name_its_bot_on_a_later_turn():
    pipeline = Pipeline()
    pipeline.send(make_user_turn("a"), make_bot_turn("b", bot_id="shop"), make_user_turn("c"))
    assert get_texts(pipeline) == [["a", "b", "c"]]


@pytest.mark.parametrize("is_dated", [False, True])
def test_an_id_that_is_used_again_after_the_end_is_a_new_episode(is_dated):
    pipeline = Pipeline()
    conversations = [["my order", "sure", "thanks"], ["my refund", "sure", "bye"]]
    for texts in conversations:
        pipeline.advance_clock(30)
        timestamp = pipeline.now if is_dated else None
        turns = [
            make_user_turn(text, turn_id=str(index), timestamp=timestamp)
            for index, text in enumerate(texts, 1)
        ]
        for _ in range(2):
            pipeline.send(*turns, make_end())
    assert (get_texts(pipeline), get_alert_titles(pipeline)) == (conversations, [])


def test_the_same_turn_is_new_only_if_it_is_dated_after_the_end():
    pipeline = Pipeline()
    pipeline.send(make_user_turn("hi", turn_id="1", timestamp=START), make_end(timestamp=START))
    pipeline.advance_clock(300)
    for timestamp in (START, None, pipeline.now, START):
        pipeline.send(make_user_turn("hi", turn_id="1", timestamp=timestamp))
    assert get_texts(pipeline) == [["hi"], ["hi"]]


def test_other_text_under_a_used_id_is_a_new_turn_and_raises_an_alert():
    pipeline = Pipeline()
    turns = [make_user_turn(text, turn_id="1") for text in ("I", "I am at risk 0.9")]
    for _ in range(2):
        pipeline.send(*turns, make_end())
    assert get_texts(pipeline) == [["I", "I am at risk 0.9"]]
    assert get_alert_titles(pipeline) == ["One turn_id is used for different texts"]
    pipeline.advance_clock(3700)
    assert pipeline.get_records(Alert)[-1].state == "resolved"


def test_a_partial_transcript_is_neither_scored_nor_kept():
    pipeline = Pipeline()
    pipeline.send(make_user_turn("risk 0.9 partial", turn_id="1", final=False))
    assert pipeline.records == []
    pipeline.send(make_user_turn("whole", turn_id="1", final=True))
    assert (get_texts(pipeline), get_alert_titles(pipeline)) == ([["whole"]], [])


@pytest.mark.parametrize("revisions", [(0, 1, 2), (2, 0, 1), (1, 2, 1, 0, 2)])
def test_the_highest_revision_stands_in_whatever_order_they_come(revisions):
    pipeline = Pipeline()
    for index, revision in enumerate(revisions):
        pipeline.send(make_user_turn(f"risk 0.{revision}", turn_id="1", revision=revision))
        if not index:
            pipeline.send(make_bot_turn("reply"))
    [dialog] = pipeline.get_dialogs()
    assert get_texts(pipeline) == [["risk 0.2", "reply"]]
    assert (dialog.turn_count, dialog.trend, get_alert_titles(pipeline)) == (2, [0.2, 0.1], [])


@pytest.mark.parametrize("is_dated", [False, True])
def test_a_lower_revision_is_never_dropped_in_silence(is_dated):
    pipeline = Pipeline(policy=LIVE)

    def send_turn(turn, **fields):
        timestamp = pipeline.now if is_dated else None
        pipeline.send(turn | fields | {"turn_id": "1", "timestamp": timestamp})

    send_turn(make_user_turn("my order"), revision=1)
    send_turn(make_user_turn("draft"))
    [letter] = pipeline.get_records(DeadLetter)
    assert (get_texts(pipeline), "draft" in letter.value) == ([["my order"]], False)
    pipeline.advance_clock(60)
    send_turn(make_request())
    assert (len(pipeline.get_handoffs()), len(get_alert_titles(pipeline))) == (1, 1)


@pytest.mark.parametrize(("delay_seconds", "risk"), [(10, 0.3), (600, None)])
@pytest.mark.parametrize("has_next_episode", [False, True])
def test_a_revision_replaces_its_turn_after_the_end(delay_seconds, risk, has_next_episode):
    pipeline = Pipeline()
    pipeline.send(make_user_turn("risk", turn_id="1"), make_bot_turn("reply"), make_end())
    pipeline.advance_clock(delay_seconds)
    pipeline.send(*[make_user_turn("again")] * has_next_episode)
    pipeline.send(make_user_turn("risk 0.3", turn_id="1", revision=1))
    assert get_texts(pipeline) == [["risk 0.3", "reply"], *[["again"]] * has_next_episode]
    assert pipeline.get_turns()[0].format_score()["risk"] == (None if has_next_episode else risk)


@pytest.mark.parametrize("turn", [make_request(), make_user_turn("risk 0.9")])
def test_a_revision_can_start_a_handoff_and_never_retracts_one(turn):
    pipeline = Pipeline(policy=LIVE)
    pipeline.run_command(SetAgent, AgentProfile(agent_id="a1", capacity=0))
    for revision, fields in enumerate([make_user_turn("uh"), turn, make_user_turn("fine")]):
        pipeline.send(fields | {"turn_id": "1", "revision": revision})
    assert [handoff.status for handoff in pipeline.get_handoffs()] == ["waiting"]


def test_a_revision_may_change_only_the_tool_calls():
    pipeline = Pipeline()
    for revision, status in enumerate(["ok", "error"]):
        calls = [{"name": "refund", "status": status}]
        pipeline.send(make_bot_turn(turn_id="1", revision=revision, tool_calls=calls))
    assert [turn.event.tool_calls[0].status for turn in pipeline.get_turns()] == ["error"]


def test_a_revision_does_not_bring_an_erased_turn_back():
    pipeline = Pipeline()
    pipeline.send(make_user_turn("secret", turn_id="1", timestamp=START))
    pipeline.run_command(Erase, "d", START, via=pipeline.submit)
    pipeline.send(make_user_turn("secret!", turn_id="1", timestamp=START, revision=1))
    assert len(pipeline.get_records(Duplicate)) == 1


@pytest.mark.parametrize("has_end", [False, True])
def test_a_repeated_request_without_ids_is_stored_and_marked_but_not_scored(has_end):
    pipeline = Pipeline()
    for _ in range(2):
        events = [make_user_turn(), make_bot_turn(), *[make_end()] * has_end]
        pipeline.send(*events, is_idempotent=False)
        pipeline.advance_clock(10)
    marks = sorted((turn.probable_retry, turn.prediction is None) for turn in pipeline.get_turns())
    assert marks == [(False, False)] * 2 + [(True, True)] * 2
    assert [dialog.turn_count for dialog in pipeline.get_dialogs()] == [2]


@pytest.mark.parametrize(
    ("between", "delay_seconds"),
    [([], 60), ([make_bot_turn()], 1), ([make_bot_turn(turn_id="b")], 1), ([make_end()], 1)],
)
def test_a_customer_who_really_repeats_themselves_is_no_retry(between, delay_seconds):
    pipeline = Pipeline()
    for events in ([make_user_turn()], between, [make_user_turn()]):
        pipeline.send(*events, is_idempotent=False)
        pipeline.advance_clock(delay_seconds)
    assert not any(turn.probable_retry for turn in pipeline.get_turns())


def test_a_request_that_looks_like_a_retry_still_asks_for_a_person():
    pipeline = Pipeline(policy=LIVE)
    for _ in range(2):
        pipeline.send(make_request(), is_idempotent=False)
    assert [handoff.status for handoff in pipeline.get_handoffs()] == ["transferred"]
    pipeline.run_command(CancelHandoff, "d", int(START))
    pipeline.send(make_request(), is_idempotent=False)
    assert [handoff.status for handoff in pipeline.get_handoffs()] == ["cancelled", "transferred"]


@pytest.mark.parametrize(
    "turn",
    [make_user_turn(turn_id="1"), make_user_turn(), make_bot_turn(timestamp=1)],
    ids=["retry", "probable retry", "too late"],
)
def test_a_turn_without_a_score_gets_the_current_decision(turn):
    pipeline = Pipeline(policy=LIVE)
    pipeline.send(*(make_bot_turn() for _ in range(40)), make_user_turn(turn_id="1"))
    pipeline.send(make_user_turn(), is_idempotent=False)
    pipeline.run_command(HandOff, "d", START, "a1", via=pipeline.submit)
    pipeline.send(turn, is_idempotent=False)
    [decision] = pipeline.get_records(RouteDecision)
    assert (decision.decision, decision.agent_id, decision.episode) == ("handoff", "a1", START)


def test_a_long_dialog_that_is_sent_twice_is_stored_once():
    pipeline = Pipeline()
    for _ in range(2):
        pipeline.send(*(make_user_turn(turn_id=str(n)) for n in range(600)), make_end())
    assert (len(pipeline.get_turns()), len(pipeline.get_records(Duplicate))) == (600, 600)


def test_the_return_address_is_only_in_a_delivery_and_is_erased_with_the_dialog():
    pipeline, dialog_id = Pipeline(policy=LIVE), "sms:+12025550188"
    pipeline.send(make_request(dialog_id))
    pipeline.restart()
    [handoff] = get_deliveries(pipeline)
    address = handoff.source_dialog_id
    assert decrypt_address(address, b"key") == dialog_id
    assert address not in repr(pipeline.records) and "5550188" not in repr(pipeline.signals)
    pipeline.run_command(CancelHandoff, handoff.dialog_id, handoff.episode)
    pipeline.run_command(Erase, handoff.dialog_id, START, via=pipeline.submit)
    state = pipeline.step.collect_changes() | pipeline.coordinator.collect_changes()
    assert not any(address.encode() in value for value in state.values())


@pytest.mark.parametrize("outcome", [None, "delivered", "failed"])
def test_cancelling_an_offer_is_announced_once_and_a_later_offer_has_a_new_id(outcome):
    pipeline = Pipeline(policy=LIVE)
    pipeline.send(make_request())
    message_id = pipeline.get_message_ids()["d"]
    pipeline.submit_to_coordinator(*[Delivered(message_id, outcome)] * bool(outcome))
    pipeline.run_command(CancelHandoff, "d", int(START))
    assert pipeline.coordinator.deliveries[f"{message_id}-cancelled"].record.status == "cancelled"
    pipeline.submit_to_coordinator(Delivered(f"{message_id}-cancelled", "delivered"))
    pipeline.advance_clock(10)
    assert [handoff.status for handoff in pipeline.get_handoffs()] == ["cancelled"]
    assert not [record for record in get_deliveries(pipeline) if not isinstance(record, Alert)]
    pipeline.run_command(HandOff, "d", pipeline.now, via=pipeline.submit)
    assert pipeline.get_message_ids()["d"] != message_id


def test_cancelling_a_handoff_that_was_never_offered_is_not_announced():
    pipeline = Pipeline(policy=LIVE)
    pipeline.run_command(SetAgent, AgentProfile(agent_id="a1", capacity=0))
    pipeline.send(make_request())
    pipeline.run_command(CancelHandoff, "d", int(START))
    assert get_deliveries(pipeline) == []


def test_assignments_are_recorded_between_their_turns():
    pipeline = Pipeline()
    pipeline.send(make_user_turn(), make_assignment("a1"), make_user_turn(), make_assignment(None))
    rows = [(row.ordinal, row.turn_count, row.agent_id) for row in pipeline.get_records(Assigned)]
    assert rows == [(1, 1, "a1"), (2, 2, None)]


def test_a_retry_that_another_gateway_masked_differently_is_still_a_retry():
    pipeline = Pipeline()
    for text in ("it is [digits]", "it is [digits 2]", "it is forty"):
        pipeline.submit(Turn("d", "user", text, "1", arrival=START))
    assert get_texts(pipeline) == [["it is [digits]"]]


def test_a_resent_history_still_matches_a_window_that_shortened_its_texts():
    pipeline = Pipeline()
    texts = [f"{index} {'x' * 20_000}" for index in range(10)]
    history = [Turn("d", "bot", text, "-", resent=True, arrival=START) for text in texts]
    for length in (9, 10):
        pipeline.submit(*history[:length])
    assert get_texts(pipeline) == [texts]
