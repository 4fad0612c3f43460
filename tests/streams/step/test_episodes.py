import pytest

from tests.support.pipeline import (
    START,
    Pipeline,
    make_bot_turn,
    make_end,
    make_feedback,
    make_user_turn,
)
from turnwatch_core.errors import InputError
from turnwatch_core.messages import Erase
from turnwatch_core.records import Alert, Duplicate, Labelled
from turnwatch_streams.step import seen


def get_states(pipeline):
    return [
        dialog.state for dialog in sorted(pipeline.get_dialogs(), key=lambda dialog: dialog.episode)
    ]


def test_the_same_id_is_one_turn_and_the_same_text_is_two():
    pipeline = Pipeline()
    pipeline.send(
        make_user_turn("yes", turn_id="1"),
        make_user_turn("yes", turn_id="1"),
        make_user_turn("yes"),
        make_user_turn("yes"),
    )
    assert [turn.position for turn in pipeline.get_turns()] == [0, 1, 2]
    assert pipeline.get_records(Duplicate) == [Duplicate("d", "1", START, START)]


def test_a_bots_turn_older_than_the_window_is_stored_unscored():
    pipeline = Pipeline()
    pipeline.send(*(make_user_turn(timestamp=START + n) for n in range(1, 41)))
    pipeline.send(make_bot_turn("ancient", timestamp=START))
    [late] = [turn for turn in pipeline.get_turns() if turn.event.text == "ancient"]
    assert (late.position, late.format_score()["risk"]) == (None, None)
    assert pipeline.get_dialogs()[0].turn_count == 40


def test_a_new_message_reopens_a_dialog_and_a_retried_one_does_not():
    pipeline = Pipeline()
    pipeline.send(make_user_turn(turn_id="1"), make_end())
    pipeline.send(make_user_turn(turn_id="1"))
    assert get_states(pipeline) == ["closed"]
    pipeline.send(make_user_turn(turn_id="2"), make_user_turn(turn_id="1"))
    assert get_states(pipeline) == ["closed", "open"]
    assert [turn.position for turn in pipeline.get_turns()] == [0, 0]


def test_a_dialog_that_returns_after_days_gets_a_new_handoff_id():
    pipeline = Pipeline()
    for _ in range(2):
        pipeline.send(make_user_turn("risk 0.9"), make_end())
        pipeline.advance_clock(3 * 86_400)
    assert len(pipeline.get_handoffs()) == 2


def test_a_turn_overtaken_by_the_end_is_inserted_in_order():
    pipeline = Pipeline()
    pipeline.send(make_user_turn(timestamp=START), make_end(timestamp=START + 5))
    pipeline.send(make_bot_turn("risk 0.9", timestamp=START + 2))
    assert [turn.position for turn in pipeline.get_turns()] == [0, 1]
    assert (get_states(pipeline), pipeline.get_handoffs()) == (["closed"], [])


def test_a_retried_end_neither_closes_nor_labels_the_next_episode():
    pipeline = Pipeline()
    first_end = make_end(timestamp=START + 1, outcome="solved")
    pipeline.send(
        make_user_turn(timestamp=START), first_end, make_user_turn(timestamp=START + 9), first_end
    )
    assert get_states(pipeline) == ["closed", "open"]
    assert {labelled.episode for labelled in pipeline.get_records(Labelled)} == {START}


def test_an_end_repeated_with_its_first_arrival_leaves_the_next_episode_open():
    pipeline = Pipeline()
    pipeline.send(make_user_turn(), make_end())
    pipeline.advance_clock(5)
    pipeline.send(make_user_turn())
    pipeline.send(make_end(), arrival=START)
    assert get_states(pipeline) == ["closed", "open"]


def test_an_end_dated_before_the_first_turn_closes_nothing():
    pipeline = Pipeline()
    pipeline.send(make_user_turn(timestamp=START), make_end(timestamp=START - 1))
    assert get_states(pipeline) == ["open"]


def test_a_wrong_clock_neither_pins_a_dialog_open_nor_closes_others():
    pipeline = Pipeline(idle_seconds=100)
    pipeline.send(
        make_user_turn(dialog_id="past", timestamp=1),
        make_user_turn(dialog_id="future", timestamp=4e9),
    )
    pipeline.advance_clock(99)
    assert get_states(pipeline) == ["open", "open"]
    pipeline.advance_clock(1)
    assert [dialog.closed_by for dialog in pipeline.get_dialogs()] == ["idle", "idle"]


def test_an_end_from_a_fast_clock_does_not_absorb_the_next_message():
    pipeline = Pipeline()
    pipeline.send(make_user_turn(timestamp=START), make_end(timestamp=START + 7200))
    pipeline.advance_clock(300)
    pipeline.send(make_user_turn(timestamp=pipeline.now))
    assert get_states(pipeline) == ["closed", "open"]


def test_feedback_is_kept_however_late_and_opens_nothing():
    pipeline = Pipeline()
    pipeline.send(make_feedback(nps=3))
    [labelled] = pipeline.get_records(Labelled)
    assert (labelled.late, labelled.labels.nps, pipeline.get_dialogs()) == (True, 3, [])


def test_state_stays_the_same_size_in_an_endless_dialog(monkeypatch):
    monkeypatch.setattr(seen, "MAX_SEEN_TURNS", 400)
    pipeline, sizes = Pipeline(), []
    for _ in range(4):
        pipeline.send(*(make_user_turn() for _ in range(480)))
        sizes.append(len(pipeline.step.collect_changes()["d"]))
    assert max(sizes) < 1.1 * min(sizes)


def test_erasing_leaves_no_text_and_a_retry_brings_none_back():
    pipeline = Pipeline()
    pipeline.send(make_user_turn("risk 0.9 secret", turn_id="1"))
    assert pipeline.run_command(Erase, "d", pipeline.now, via=pipeline.submit) is None
    pipeline.send(make_user_turn("risk 0.9 secret", turn_id="1"))
    pipeline.submit_to_coordinator(*pipeline.signals[:1])  # a worker replays its request
    state = pipeline.step.collect_changes() | pipeline.coordinator.collect_changes()
    assert not any(b"secret" in value for value in state.values())


def test_state_from_a_newer_release_is_refused():
    with pytest.raises(InputError, match="format 99"):
        Pipeline().step.restore({"d": b'{"format":99,"data":{}}'})


def test_a_source_that_sends_one_side_raises_an_alert_until_it_is_fixed():
    pipeline = Pipeline()
    for n in range(30):
        pipeline.send(
            make_user_turn(dialog_id=str(n)), make_user_turn(dialog_id=str(n)), make_end(str(n))
        )
    pipeline.send(make_user_turn(), make_bot_turn(), make_end())
    alerts = [(alert.kind, alert.state) for alert in pipeline.get_records(Alert)]
    assert alerts == [("data_quality", "firing"), ("data_quality", "resolved")]


def test_one_dialog_id_for_everybody_raises_an_alert():
    pipeline = Pipeline()
    pipeline.send(*(make_user_turn(customer_id=f"c{n}") for n in range(20)))
    [alert] = pipeline.get_records(Alert)
    assert (alert.kind, alert.examples) == ("data_quality", ["d"])
