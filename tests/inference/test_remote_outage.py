"""A runner whose inference worker is down: real sockets, the real step, and Kafka in memory."""

import asyncio
import socket
import threading
from contextlib import asynccontextmanager, suppress

import pytest

from tests.streams.runtime.backends import KafkaBackend, wait_until
from tests.support.pipeline import make_user_turn
from tests.support.scorer import ScriptedScorer
from tests.support.server import TOKEN
from turnwatch_core.events import parse_event
from turnwatch_core.records import ScoredTurn
from turnwatch_core.settings import Settings
from turnwatch_inference.manifest import STARTER
from turnwatch_inference.remote.client import RemoteScorer
from turnwatch_inference.remote.server import InferenceServer
from turnwatch_streams.runtime.adapters import StepAdapter
from turnwatch_streams.runtime.runner import LogRunner, RunnerConfig
from turnwatch_streams.step import DialogStep

pytestmark = pytest.mark.anyio


class InterruptibleListener:
    """While it is down, it drops every connection, as a worker that is restarting does."""

    def __init__(self):
        self.dropped_count = 0
        self.is_down = False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._accepted = []
        self.address = self._listener.getsockname()

    def accept(self):
        while True:
            sock, address = self._listener.accept()
            if not self.is_down:
                self._accepted.append(sock)
                return sock, address
            sock.close()
            self.dropped_count += 1

    def fileno(self):
        return self._listener.fileno()

    def start_outage(self):
        self.is_down = True
        for sock in self._accepted:
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)


class Worker:
    def __init__(self):
        self.listener, self._kafka = InterruptibleListener(), KafkaBackend()
        server = InferenceServer(lambda _: ScriptedScorer(), TOKEN)
        threading.Thread(target=server.run, args=[self.listener], daemon=True).start()
        scorer = RemoteScorer(self.listener.address, TOKEN, STARTER)
        self._log, checkpoints, self._deliver_records = self._kafka.open_log()
        adapter = StepAdapter(lambda: DialogStep(scorer, Settings()), loader=None)
        self.runner = LogRunner(self._log, checkpoints, adapter, RunnerConfig(0, 3600))

    @asynccontextmanager
    async def run_into_outage(self):
        """Turn 0 is scored, and the runner is retrying turn 1."""
        await self.runner.resume({0})
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(run()) for run in (self.runner.run, self._deliver_records)]
            try:
                await self.send_turn("0", risk=0.1)
                await wait_until(self.get_risks)
                self.listener.start_outage()
                await self.send_turn("1", risk=0.2)
                await wait_until(lambda: self.listener.dropped_count)
                yield
            finally:
                for task in tasks:
                    task.cancel()

    async def send_turn(self, turn_id, risk):
        await self._log.append_inputs(
            0, [parse_event(make_user_turn(f"risk {risk}", turn_id=turn_id))]
        )

    def get_risks(self):
        turns = (record for record in self._kafka.stored_outputs if isinstance(record, ScoredTurn))
        return [(turn.event.turn_id, turn.prediction.risk) for turn in turns]


async def test_an_outage_delays_turns_and_repeats_none():
    worker = Worker()
    async with worker.run_into_outage():
        await worker.send_turn("2", risk=0.3)
        worker.listener.is_down = False
        await wait_until(lambda: len(worker.get_risks()) == 3)
    assert worker.get_risks() == [("0", 0.1), ("1", 0.2), ("2", 0.3)]


@pytest.mark.parametrize("method", ["suspend", "resume"])
async def test_an_outage_does_not_block_a_rebalance_and_loses_no_turn(method):
    worker = Worker()
    async with worker.run_into_outage():
        async with asyncio.timeout(5):
            if method == "suspend":
                await worker.runner.suspend()
            await worker.runner.resume({0})
        await worker.send_turn("2", risk=0.3)
        worker.listener.is_down = False
        await wait_until(lambda: "2" in dict(worker.get_risks()))
    assert set(worker.get_risks()) == {("0", 0.1), ("1", 0.2), ("2", 0.3)}


async def test_a_cancelled_runner_stops_retrying():
    worker = Worker()
    async with worker.run_into_outage():
        pass
    await asyncio.wait_for(asyncio.get_running_loop().shutdown_default_executor(), 5)
