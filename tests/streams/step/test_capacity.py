"""Past its limits, the step closes the idlest dialogs, and still scores every turn."""

from tests.support.pipeline import Pipeline, make_end, make_request, make_user_turn
from turnwatch_streams.step import capacity


def build_pipeline(max_open_dialogs):
    pipeline = Pipeline(policy={"mode": "live"})
    pipeline.step.capacity.max_open_dialogs = max_open_dialogs
    return pipeline


def send_dialogs(pipeline, count, text="hello"):
    for index in range(count):
        pipeline.now += 1
        pipeline.send(make_user_turn(text, f"d{index}"))


def get_open_ids(pipeline):
    return {dialog.dialog_id for dialog in pipeline.get_dialogs() if dialog.state == "open"}


def test_the_idlest_close_first_and_a_waiting_customer_never():
    pipeline = build_pipeline(20)
    pipeline.send(make_request("waiting"))
    send_dialogs(pipeline, 100)
    open_ids = get_open_ids(pipeline)
    assert 19 <= len(open_ids) == pipeline.step.open_dialogs <= 20
    assert open_ids == {"waiting", *(f"d{index}" for index in range(101 - len(open_ids), 100))}
    assert (len(pipeline.get_turns()), set(pipeline.get_message_ids())) == (101, {"waiting"})
    pipeline.send(make_request("d0"))
    assert "d0" in pipeline.get_message_ids()


def test_requests_in_the_entry_that_passes_the_limit_are_all_delivered():
    pipeline = build_pipeline(5)
    pipeline.send(*(make_request(f"d{index}") for index in range(30)))
    assert len(pipeline.get_message_ids()) == 30


def test_long_texts_count(monkeypatch):
    monkeypatch.setattr(capacity, "_MIN_CHARACTERS", 0)
    pipeline = build_pipeline(10)
    send_dialogs(pipeline, 8, "word " * 6000)
    assert get_open_ids(pipeline) <= {"d4", "d5", "d6", "d7"}


def test_closed_dialogs_are_forgotten_early(monkeypatch):
    monkeypatch.setattr(capacity, "_MIN_REMEMBERED", 0)
    pipeline = build_pipeline(4)
    for index in range(60):
        pipeline.now += 1
        pipeline.send(make_user_turn("hello", f"d{index}"), make_end(f"d{index}"))
    stored = {key for key, value in pipeline.step.collect_changes().items() if value}
    assert len(stored) <= 20 and {"d58", "d59"} <= stored
    pipeline.advance_clock(10_000)
    assert not any(pipeline.step.collect_changes().values())
