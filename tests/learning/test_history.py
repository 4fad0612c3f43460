"""Reading dialogs back from ClickHouse: for late labels, and for export."""

import time
from types import SimpleNamespace

import msgspec
import pytest

from tests.support.pipeline import (
    Pipeline,
    make_agent_turn,
    make_bot_turn,
    make_end,
    make_feedback,
    make_user_turn,
)
from turnwatch.cli import export
from turnwatch.services.learning.export import build_dialog_line
from turnwatch.services.learning.late_labels import build_late_summaries
from turnwatch_core.files import read_dialogs
from turnwatch_core.learning.calibration import Calibration
from turnwatch_core.records import DialogTrace, Serving
from turnwatch_storage import history as history_module
from turnwatch_storage.history import History
from turnwatch_storage.models import Arm, ModelStore
from turnwatch_storage.writer import Writer

DAY = 86_400


class RecordingLearner(list):
    is_enabled, is_waiting = True, False

    def observe_dialog(self, status):
        pass

    def learn(self, example, now):
        self.append(example)

    def review(self, now):
        return []

    def __bool__(self):
        return True


class StoredPipeline(Pipeline):
    def __init__(self, database, **settings):
        self.examples = RecordingLearner()
        super().__init__(time.time() - 10 * DAY, observers=[None, self.examples], **settings)
        self.writer, self.history = Writer(database), History(database)

    def write_records(self):
        self.writer.write(self.records)
        self.records = []

    def poll_late_labels(self, limit=100):
        self.write_records()
        labels = self.history.list_late_labels(limit)
        lease_seconds = self.settings.routing.lease_seconds
        self.submit_to_coordinator(*build_late_summaries(self.history, labels, lease_seconds))
        if labels:
            self.history.save_late_label_cursor(labels[-1].cursor)
        return len(labels)

    def export_lines(self):
        self.write_records()
        return [
            build_dialog_line(dialog)
            for dialog in self.history.list_closed_dialogs((0, ""), 2**32 - 1, 100)
        ]


@pytest.fixture(autouse=True)
def disable_visibility_delay(monkeypatch):
    monkeypatch.setattr(history_module, "_VISIBILITY_DELAY_SECONDS", 0)


def test_a_label_days_late_meets_the_models_own_scores_of_the_time(database):
    pipeline = StoredPipeline(database)
    pipeline.submit(Serving([], {"scripted": Calibration("c", [0.1], 0, [0, 1])}, revision=1))
    turns = [make_user_turn(f"risk 0.{index % 9 + 1}") for index in range(30)]
    pipeline.send(
        make_bot_turn(channel="ivr", activity="hi"),
        make_user_turn(status="no_match"),
        *turns,
        make_agent_turn(),
        make_end(),
    )
    [live] = pipeline.get_records(DialogTrace)
    pipeline.advance_clock(3 * DAY)
    pipeline.send(
        make_feedback(outcome="not_solved"), make_feedback("never seen", outcome="solved")
    )
    pipeline.advance_clock(DAY)
    pipeline.send(
        make_user_turn("risk 0.5"), make_end()
    )  # a later episode, which the label is not about
    assert pipeline.examples == []

    assert pipeline.poll_late_labels() == 2
    [example] = pipeline.examples
    assert (example.samples, example.snapshots) == (live.trace.samples, live.trace.snapshots)
    assert example.failed and example.snapshots
    assert pipeline.poll_late_labels() == 0


def test_only_changed_late_labels_are_learnt_even_without_coordinator_state(database):
    pipeline = StoredPipeline(database)
    for dialog_id in ("same", "changed"):
        pipeline.send(make_user_turn(dialog_id=dialog_id), make_end(dialog_id, outcome="solved"))
    pipeline.write_records()
    pipeline = StoredPipeline(database)
    pipeline.advance_clock(DAY)
    pipeline.send(
        make_feedback("same", nps=9), make_feedback("changed", satisfaction="unsatisfied")
    )
    assert [pipeline.poll_late_labels(limit=1) for _ in range(3)] == [1, 1, 0]
    assert [example.failed for example in pipeline.examples] == [True]


def test_an_export_reads_back_with_each_episode_and_its_latest_labels(database, tmp_path):
    pipeline = StoredPipeline(database)
    spoken = make_user_turn('say "hi"\\\n', channel="ivr", asr_confidence=0.25, status="no_match")
    pipeline.send(make_bot_turn(), spoken, make_end(outcome="solved", nps=3))
    pipeline.advance_clock(DAY)
    pipeline.send(make_feedback(outcome="not_solved"))
    pipeline.advance_clock(1)
    pipeline.send(make_user_turn("again"), make_end(), make_user_turn(dialog_id="still open"))
    path = tmp_path / "out.jsonl.gz"
    assert export.write_dialog_file(pipeline.export_lines(), path) == 2
    first, second = read_dialogs(path)
    assert (first.labels.outcome, first.labels.nps, second.failed) == ("not_solved", 3, None)
    assert spoken.items() <= msgspec.to_builtins(first.turns[1]).items()
    assert [turn.text for turn in second.turns] == ["again"]
    assert path.stat().st_mode & 0o077 == 0


def test_the_holdout_shows_what_handoffs_gain(database):
    pipeline = StoredPipeline(database, policy={"mode": "live"}, learning={"holdout": 0.5})
    pipeline.send(
        *(make_user_turn("risk 0.9", f"d{index}") for index in range(40)),
        make_user_turn(dialog_id="calm"),
    )
    modes = {dialog.dialog_id: dialog.mode for dialog in pipeline.get_dialogs()}
    outcomes = {"holdout": "not_solved", "live": "solved"}
    pipeline.send(*(make_end(name, outcome=outcomes[mode]) for name, mode in modes.items()))
    pipeline.write_records()
    holdout_count = sum(mode == "holdout" for name, mode in modes.items() if name != "calm")
    assert ModelStore(database).get_holdout_arms() == {
        "holdout": Arm(holdout_count, holdout_count),
        "live": Arm(40 - holdout_count, 0),
    }


def test_dialogs_of_one_second_are_fetched_oldest_first_across_pages():
    pages = iter(
        [
            {"dialogs": [{"occurred_at": 1.7}], "next": "1:a"},
            {"dialogs": [{"occurred_at": 1.3}, {"occurred_at": 2.0}], "next": None},
        ]
    )
    remote = SimpleNamespace(call=lambda *_: next(pages))
    assert [line["occurred_at"] for line in export.fetch_dialog_lines(remote, None, None)] == [
        1.3,
        1.7,
        2.0,
    ]
