"""Packing the least recently used dialogs changes no output, and keeps no erased text."""

import random
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings

from tests.streams.step.test_properties import SETTINGS, generate_log, seeds
from tests.support.pipeline import Pipeline, make_user_turn
from tests.support.scorer import ScriptedScorer
from turnwatch_storage.spill_file import SpillFile
from turnwatch_streams.step import DialogStep, capacity, store


def apply_with_checkpoints(step, entries):
    return [(step.apply([entry]), step.collect_changes()) for entry in entries]


class CountingStore(dict):
    write_count = 0

    def __setitem__(self, key, value):
        self.write_count += 1
        super().__setitem__(key, value)


@pytest.mark.parametrize("max_open_dialogs", [float("inf"), 2])
@settings(max_examples=8)
@given(seed=seeds)
def test_packing_changes_no_output_or_checkpoint(seed, max_open_dialogs):
    blobs, scorer = CountingStore(), ScriptedScorer()
    packing, plain = DialogStep(scorer, SETTINGS, blobs), DialogStep(ScriptedScorer(), SETTINGS)
    packing.limit_unpacked_dialogs(0)
    results = []
    for step in (packing, plain):
        step.capacity.max_open_dialogs = max_open_dialogs
        results.append(apply_with_checkpoints(step, generate_log(random.Random(seed))))
    assert results[0] == results[1]
    assert blobs.write_count > 10
    assert (blobs, scorer.cached) == ({}, {})


def test_a_forgotten_dialog_leaves_the_store(monkeypatch):
    monkeypatch.setattr(capacity, "_MIN_REMEMBERED", 0)
    monkeypatch.setattr(capacity, "_REMEMBERED_PER_DIALOG", 0)
    blobs = CountingStore()
    step = DialogStep(ScriptedScorer(), SETTINGS, blobs)
    step.limit_unpacked_dialogs(0)
    step.capacity.max_open_dialogs = 1
    for entry in generate_log(random.Random(0)):
        apply_with_checkpoints(step, [entry])
        assert all(map(step.has_dialog, blobs))
    assert blobs.write_count and not blobs


def test_packed_dialogs_that_are_due_together_close_over_several_ticks(monkeypatch):
    monkeypatch.setattr(store, "_MAX_UNPACKED_PER_TICK", 4)
    pipeline, open_counts = Pipeline(), []
    pipeline.step.limit_unpacked_dialogs(0)
    pipeline.send(*(make_user_turn("hello", f"d{index}") for index in range(10)))
    pipeline.step.collect_changes()
    pipeline.submit()
    pipeline.now += pipeline.settings.idle_seconds
    for _ in range(3):
        pipeline.advance_clock(1)
        open_counts.append(pipeline.step.open_dialogs)
    assert open_counts == [6, 2, 0]


def test_a_popped_value_is_overwritten_in_the_file(tmp_path):
    path, values = tmp_path / "spill", {key: key.encode() * 5000 for key in ("kept", "erased")}
    path.write_bytes(b"left by a crash")
    with closing(SpillFile(path)) as spill_file:
        for key, value in values.items():
            spill_file[key] = value
        assert spill_file.pop("erased") == values["erased"]
        assert [text in path.read_bytes() for text in (b"kept", b"erased")] == [True, False]
    assert not path.exists()


def test_values_stay_in_memory_while_the_disk_is_full(tmp_path, monkeypatch, caplog):
    def connect_with_size_limit(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 8")
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_size_limit)
    values = {str(index): bytes([index]) * 7000 for index in range(20)}
    with closing(SpillFile(tmp_path / "spill")) as spill_file:
        for key, value in values.items():
            spill_file[key] = value
        assert {key: spill_file.pop(key) for key in values} == values
    assert caplog.text.count("disk is full") == 1
