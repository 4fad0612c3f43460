"""The embedded runtime under overload, restarts and storage failures, on real ClickHouse."""

import asyncio
import time
from dataclasses import replace

import pytest

from tests.streams.runtime.backends import wait_until
from tests.support.pipeline import Pipeline, make_user_turn
from tests.support.scorer import ScriptedLoader, ScriptedScorer
from turnwatch_core.errors import OverloadedError, UnavailableError
from turnwatch_core.events import Turn
from turnwatch_core.journal import LogRow
from turnwatch_core.messages import Delivered, SetKillSwitch, Tick
from turnwatch_core.settings import Settings
from turnwatch_storage.journal import LogFile, TableJournal
from turnwatch_storage.writer import Writer
from turnwatch_streams.coordinator import Coordinator
from turnwatch_streams.machine import COORDINATOR_LOG
from turnwatch_streams.runtime import batcher
from turnwatch_streams.runtime.batcher import MAX_BACKLOG
from turnwatch_streams.runtime.embedded import EmbeddedRuntime, outbox
from turnwatch_streams.runtime.embedded import runtime as runtime_module
from turnwatch_streams.step import DialogStep

pytestmark = pytest.mark.anyio


class RecordingDestination:
    name = "recorder"

    def __init__(self):
        self.dialog_ids = []

    def accepts(self, record):
        return True

    async def send(self, http, delivery_id, record):
        self.dialog_ids.append(record.dialog_id)


@pytest.fixture
def open_journal(database, tmp_path):
    log_file = LogFile(tmp_path / "logs")
    return lambda name, journal_type=TableJournal: journal_type(database, log_file, name)


def build_runtime(database, open_journal, destinations=(), **settings):
    settings = Settings(**settings)
    step, coordinator = DialogStep(ScriptedScorer(), settings), Coordinator(settings)
    return EmbeddedRuntime(
        settings, step, ScriptedLoader(), coordinator, destinations, Writer(database), open_journal
    )


def make_turn(dialog_id, turn_id="1"):
    return Turn(dialog_id, "user", turn_id=turn_id, arrival=time.time())


async def wait_until_processed(runtime):
    await wait_until(lambda: not runtime.get_lag())


async def test_it_starts_with_a_full_backlog_and_refuses_only_until_that_is_done(
    database, open_journal
):
    ticks = [Tick(0)] * MAX_BACKLOG
    open_journal("coordinator").append(LogRow(0, time.time(), COORDINATOR_LOG.encode(ticks)))
    runtime = build_runtime(database, open_journal)
    async with runtime.running():
        await wait_until_processed(runtime)
        submissions = map(runtime.submit_to_coordinator, [ticks, []])
        results = await asyncio.gather(*submissions, return_exceptions=True)
        assert list(map(type, results)) == [type(None), OverloadedError]
        await wait_until_processed(runtime)
        await runtime.submit_to_coordinator([])


async def test_while_storage_is_down_long_turns_are_refused_by_their_bytes(
    database, open_journal, monkeypatch
):
    def fail_write(*_):
        raise UnavailableError("down")

    monkeypatch.setattr(batcher, "MAX_BACKLOG_BYTES", 100_000)
    monkeypatch.setattr(outbox, "_MAX_BYTES", 100_000)
    runtime = build_runtime(database, open_journal)
    async with runtime.running():
        with monkeypatch.context() as outage, pytest.raises(OverloadedError, match="bytes"):
            outage.setattr(Writer, "write", fail_write)
            for index in range(40):
                await runtime.submit(
                    [Turn(str(index), "user", "x" * 20_000, "1", arrival=time.time())]
                )
                await asyncio.sleep(0.01)
        await runtime.wait_until_stored()
        assert database.execute("SELECT count() FROM turns FINAL") == [(index,)]
        await runtime.submit([make_turn("accepted again")])


@pytest.mark.parametrize("later_input", ["kill switch", "delivery report", None])
async def test_a_replay_delivers_only_what_the_whole_log_leaves_pending(
    database, open_journal, later_input
):
    pipeline = Pipeline(now=time.time(), policy={"mode": "live"})
    pipeline.send(make_user_turn("risk 0.9"))
    [delivery_id] = pipeline.coordinator.deliveries
    last_entry = {
        "kill switch": [SetKillSwitch(True, action_id="1", actor="supervisor-1")],
        "delivery report": [Delivered(delivery_id, "delivered")],
        None: [],
    }[later_input]
    several_batches = [[Tick(0)] * 5000] * 3
    for offset, inputs in enumerate([pipeline.signals, *several_batches, last_entry]):
        row = LogRow(offset, pipeline.now, COORDINATOR_LOG.encode(inputs))
        open_journal("coordinator").append(row)

    destination = RecordingDestination()
    runtime = build_runtime(database, open_journal, [destination], policy={"mode": "live"})
    async with runtime.running():
        await wait_until_processed(runtime)
        await wait_until(lambda: later_input or destination.dialog_ids)
    assert destination.dialog_ids == ([] if later_input else ["d"])


async def test_stopping_while_a_checkpoint_is_being_retried_loses_no_state(
    database, open_journal, monkeypatch
):
    config = replace(runtime_module._STEP_CONFIG, checkpoint_interval_seconds=0.05)
    monkeypatch.setattr(runtime_module, "_STEP_CONFIG", config)
    refused_offsets = []

    class FlakyJournal(TableJournal):
        def save_checkpoint(self, offset, changes):
            if "d" in changes and len(refused_offsets) < 3:
                refused_offsets.append(offset)
                raise UnavailableError("a short outage")
            super().save_checkpoint(offset, changes)

    runtime = build_runtime(database, lambda name: open_journal(name, FlakyJournal))
    async with runtime.running():
        await runtime.submit([make_turn("d")])
        await wait_until(lambda: len(refused_offsets) == 3)
    journal = open_journal("dialogs")
    _, state = journal.load_checkpoint()
    assert "d" in state or journal.read_rows()


async def test_a_failed_append_is_reported_until_the_log_is_writable_again(database, open_journal):
    class FailingJournal(TableJournal):
        is_failing = False

        def append(self, row):
            if self.is_failing:
                raise UnavailableError("the disk is full")
            super().append(row)

    runtime = build_runtime(database, lambda name: open_journal(name, FailingJournal))
    async with runtime.running():
        FailingJournal.is_failing = True
        with pytest.raises(UnavailableError, match="disk"):
            await runtime.submit([make_turn("d")])
        assert runtime.get_problems() == ["the disk is full"]
        FailingJournal.is_failing = False
        await wait_until(lambda: not runtime.get_problems())


async def test_past_the_limit_only_new_dialogs_are_refused(database, open_journal):
    runtime = build_runtime(database, open_journal, max_open_dialogs=1)
    async with runtime.running():
        await runtime.submit([make_turn("first")])
        await wait_until_processed(runtime)
        await runtime.submit([make_turn("first", "2")])
        with pytest.raises(OverloadedError, match="max_open_dialogs"):
            await runtime.submit([make_turn("second")])
