"""Both backends behind one test interface, and a machine that records what it is given.

The embedded backend runs on real SQLite and ClickHouse. The Kafka backend runs on a broker in
memory, which can be stopped at moments that a real one cannot; `tests/cluster` uses a real one.
"""

import asyncio
import math
import time
from contextlib import asynccontextmanager
from typing import NamedTuple

from turnwatch_core.errors import UnavailableError
from turnwatch_core.messages import Tick
from turnwatch_core.records import Duplicate
from turnwatch_core.settings import Settings
from turnwatch_storage.journal import LogFile, TableJournal
from turnwatch_streams.machine import STEP_LOG, Output
from turnwatch_streams.runtime.cluster.backend import KafkaCheckpointStore, KafkaLog
from turnwatch_streams.runtime.cluster.topics import Topics
from turnwatch_streams.runtime.cluster.wire import RECORDS, IncomingRecord
from turnwatch_streams.runtime.embedded.backend import EmbeddedCheckpointStore, EmbeddedLog
from turnwatch_streams.runtime.embedded.outbox import Outbox
from turnwatch_streams.runtime.runner import LogRunner, RunnerConfig

TOPICS = Topics(Settings())
POISON = Tick(-1)


async def wait_until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


class RecordingMachine:
    """Its state is the offsets that it has applied. Each entry has one output record."""

    next_tick_at = math.inf

    def restore(self, state):
        self.offsets, self.inputs = list(state.get("offsets", b"")), []

    def apply(self, entries):
        self.offsets += [entry.offset for entry in entries]
        self.inputs += [item for entry in entries for item in entry.inputs]
        if POISON in self.inputs:
            raise ArithmeticError
        return Output([Duplicate("d", str(entry.offset)) for entry in entries])

    def collect_changes(self):
        return {"offsets": bytes(self.offsets)}


class RecordingAdapter:
    def __init__(self):
        self.polled_inputs = []
        self.progress = []  # the next offset, and whether it is caught up

    def build_machine(self):
        self.machine = RecordingMachine()
        return self.machine

    def release_machine(self, machine):
        pass

    def apply_batches(self, batches, is_stopping):
        return [machine.apply(entries) for machine, entries in batches]

    def poll_inputs(self, machine):
        return self.polled_inputs

    def on_state_change(self, partitions):
        self.progress += [(state.next_offset, state.is_caught_up) for state in partitions.values()]


class Process(NamedTuple):
    runner: LogRunner
    log: EmbeddedLog | KafkaLog
    adapter: RecordingAdapter
    runner_task: asyncio.Task

    async def append_entries(self, count):
        for _ in range(count):
            await self.log.append_inputs(0, [Tick(0)])

    async def wait_for_offset(self, offset):
        await wait_until(lambda: self.adapter.progress[-1][0] == offset)


class Backend:
    """Durable storage, which outlives the processes that `start_process` runs on it."""

    def __init__(self):
        self.accepts_outputs = True
        self.stored_outputs = []

    @asynccontextmanager
    async def start_process(self, checkpoint_interval_seconds=3600, encode_early_below=0):
        """Leaving the block is a crash: nothing is saved."""
        log, checkpoints, run_services = self.open_log()
        adapter = RecordingAdapter()
        config = RunnerConfig(0, checkpoint_interval_seconds, encode_early_below)
        runner = LogRunner(log, checkpoints, adapter, config)
        await runner.resume({0})
        tasks = [asyncio.create_task(runner.run()), asyncio.create_task(run_services())]
        try:
            yield Process(runner, log, adapter, tasks[0])
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def read_checkpoint_offset(self):
        _, checkpoints, _ = self.open_log()
        return (await checkpoints.load_checkpoint(0)).offset


class EmbeddedBackend(Backend):
    def __init__(self, database, path):
        super().__init__()
        self.journal = TableJournal(database, LogFile(path), "dialogs")

    def open_log(self):
        async def route_output(output):
            pass

        outbox = Outbox(sink=self)
        log = EmbeddedLog(self.journal, STEP_LOG, outbox, route_output)
        return log, EmbeddedCheckpointStore(self.journal), outbox.run

    def write(self, records):
        if not self.accepts_outputs:
            raise UnavailableError("the sink is down")
        self.stored_outputs += records

    async def read_committed_offset(self, process):
        """The first that has not been trimmed."""
        rows = self.journal.read_rows()
        return rows[0].offset if rows else process.adapter.progress[-1][0]


class KafkaBackend(Backend):
    """It is also the publisher."""

    def __init__(self):
        super().__init__()
        self.values, self.table = [], {}
        self.start_offset = self.committed_offset = 0

    def open_log(self):
        async def fetch_watermark():
            return time.time()

        self.reader = reader = MemoryTopicReader(self)
        log = KafkaLog(TOPICS, STEP_LOG, reader, self, fetch_watermark, lambda _: 0)
        return log, KafkaCheckpointStore(reader, self), reader.deliver_records

    async def publish(self, records):
        for record in records:
            if record.topic == TOPICS.dialogs:
                self.values.append(record.value)
            elif record.topic == TOPICS.scores:
                await wait_until(lambda: self.accepts_outputs)
                self.stored_outputs += RECORDS.decode(record.value)

    publish_with_retry = publish

    async def read_committed_offset(self, process):
        await process.log.send_commits()
        return self.committed_offset


class MemoryTopicReader:
    topic = TOPICS.dialogs

    def __init__(self, kafka):
        self.table = kafka.table
        self.seek_offsets = []
        self._kafka = kafka

    def subscribe(self, receive_record):
        self._receive_record = receive_record

    def seek(self, partition, offset):
        self.seek_offsets.append(offset)
        self._position = offset

    async def fetch_start_offsets(self, partitions):
        return dict.fromkeys(partitions, self._kafka.start_offset)

    async def fetch_end_offsets(self, partitions):
        return dict.fromkeys(partitions, len(self._kafka.values))

    async def commit_offsets(self, offsets):
        self._kafka.committed_offset, _ = offsets[0]

    async def deliver_records(self):
        while True:
            await wait_until(lambda: self._position < len(self._kafka.values))
            offset, self._position = self._position, self._position + 1
            await self.deliver_record(offset, self._kafka.values[offset])

    async def deliver_record(self, offset, value=b'{"format":1,"data":[]}'):
        await self._receive_record(IncomingRecord(self.topic, 0, offset, time.time(), value))
