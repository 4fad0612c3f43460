"""The contract that a `LogRunner` keeps on either backend."""

import asyncio
import time

import pytest

from tests.streams.runtime.backends import POISON, EmbeddedBackend, KafkaBackend, wait_until
from turnwatch_core.errors import UnavailableError
from turnwatch_core.messages import Tick
from turnwatch_core.records import Duplicate

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["embedded", "kafka"])
def backend(request, tmp_path):
    if request.param == "kafka":
        return KafkaBackend()
    return EmbeddedBackend(request.getfixturevalue("database"), tmp_path / "logs")


async def apply_entries(process, count):
    end_offset = process.adapter.progress[-1][0] + count
    await process.append_entries(count)
    await process.wait_for_offset(end_offset)


@pytest.mark.parametrize("encode_early_below", [0, 100])
async def test_a_restart_restores_the_checkpoint_and_replays_the_rest(backend, encode_early_below):
    async with backend.start_process(encode_early_below=encode_early_below) as process:
        await apply_entries(process, 3)
        await process.runner.suspend()
        await process.runner.resume({0})
        await apply_entries(process, 2)
    async with backend.start_process() as successor:
        await successor.wait_for_offset(5)
        await apply_entries(successor, 1)
        assert successor.adapter.progress[0] == (3, False)
        assert successor.adapter.machine.offsets == [0, 1, 2, 3, 4, 5]


async def test_nothing_is_checkpointed_or_committed_before_the_output_is_durable(backend):
    backend.accepts_outputs = False
    async with backend.start_process(checkpoint_interval_seconds=0.01) as process:
        await apply_entries(process, 1)
        await asyncio.sleep(0.3)
        assert await backend.read_checkpoint_offset() == 0
        assert await backend.read_committed_offset(process) == 0
        backend.accepts_outputs = True
        await process.runner.suspend()
        assert backend.stored_outputs == [Duplicate("d", "0")]
        assert await backend.read_checkpoint_offset() == 1
        await process.runner.resume({0})
        assert await backend.read_committed_offset(process) == 1


async def test_nothing_is_committed_before_its_checkpoint_is_durable(backend, monkeypatch):
    async with backend.start_process() as process:
        await apply_entries(process, 2)
        await wait_until(lambda: len(backend.stored_outputs) == 2)
        assert await backend.read_committed_offset(process) == 0

        async def fail_to_save(*arguments):
            raise ArithmeticError

        monkeypatch.setattr(process.runner._checkpoints, "save_checkpoint", fail_to_save)
        with pytest.raises(ArithmeticError):
            await process.runner.suspend()
        await process.runner.resume({0})
        await process.wait_for_offset(2)
        assert await backend.read_committed_offset(process) == 0


async def test_state_that_a_failed_batch_has_touched_is_never_stored(backend):
    async with backend.start_process() as process:
        await apply_entries(process, 5)
        await process.runner.suspend()
        await process.runner.resume({0})
        await apply_entries(process, 8)
        await process.log.append_inputs(0, [POISON])
        with pytest.RaisesGroup(ArithmeticError):
            await process.runner_task
        await process.runner.suspend()
    async with backend.start_process() as successor:
        assert successor.adapter.machine.offsets == [0, 1, 2, 3, 4]
        assert successor.adapter.progress[0] == (5, False)


async def test_a_batch_that_a_suspension_interrupts_is_replayed(backend, monkeypatch):
    async with backend.start_process() as process:
        await apply_entries(process, 2)

        def apply_and_wait(batches, is_stopping):
            for machine, entries in batches:
                machine.apply(entries)
            while not is_stopping():
                time.sleep(0.01)
            raise UnavailableError("the inference worker is down")

        monkeypatch.setattr(process.adapter, "apply_batches", apply_and_wait)
        await process.append_entries(1)
        await wait_until(lambda: 2 in process.adapter.machine.offsets)
        await process.runner.suspend()
        monkeypatch.undo()
        await process.runner.resume({0})
        await process.wait_for_offset(3)
        assert process.adapter.machine.offsets == [0, 1, 2]


async def test_checkpoints_continue_after_one_was_cancelled(backend):
    backend.accepts_outputs = False
    async with backend.start_process() as process:
        await apply_entries(process, 1)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(process.runner.suspend(), 0.2)
        backend.accepts_outputs = True
        await process.runner.resume({0})
        await process.wait_for_offset(1)
        await apply_entries(process, 2)
        await process.runner.suspend()
        assert process.adapter.machine.offsets == [0, 1, 2]
    assert await backend.read_checkpoint_offset() == 3


async def test_a_suspended_runner_applies_nothing_and_catches_up_when_resumed(backend):
    async with backend.start_process() as process:
        await process.runner.suspend()
        await process.append_entries(3)
        await asyncio.sleep(0.1)
        assert process.adapter.progress == [(0, True)]
        await process.runner.resume({0})
        await process.wait_for_offset(3)
        *behind, last = process.adapter.progress[1:]
        assert behind and not any(is_caught_up for _, is_caught_up in behind)
        assert (last, process.adapter.machine.offsets) == ((3, True), [0, 1, 2])


async def test_a_tick_is_appended_only_once_it_is_due(backend):
    async with backend.start_process() as process:
        machine = process.adapter.machine
        machine.next_tick_at = time.time() + 1.5
        await wait_until(lambda: machine.inputs)
        assert isinstance(machine.inputs[0], Tick)
        assert machine.inputs[0].now >= machine.next_tick_at


async def test_polled_inputs_reach_the_machine_through_its_log(backend):
    async with backend.start_process() as process:
        process.adapter.polled_inputs = [Tick(7)]
        await wait_until(lambda: process.adapter.machine.inputs)
    async with backend.start_process() as successor:
        await wait_until(lambda: successor.adapter.machine.inputs)
        assert successor.adapter.machine.inputs[0] == Tick(7)
