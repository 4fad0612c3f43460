"""A gateway's side of the cluster. It holds nothing that a restart would lose."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition

from turnwatch_core.errors import OverloadedError, UnavailableError
from turnwatch_core.events import Turn
from turnwatch_core.messages import CoordinatorInput, DialogInput
from turnwatch_core.records import SectionRevision
from turnwatch_core.settings import Settings
from turnwatch_streams.runtime.batcher import AppendBatcher, check_backlog
from turnwatch_streams.runtime.cluster import wire
from turnwatch_streams.runtime.cluster.admin import Admin
from turnwatch_streams.runtime.cluster.client import (
    MAX_FETCH_RECORDS,
    Publisher,
    RecordRejectedError,
    build_client_options,
    check_consumer_tasks,
    translate_kafka_errors,
)
from turnwatch_streams.runtime.cluster.dead_letters import decode_known_items
from turnwatch_streams.runtime.cluster.follower import DialogLogFollower
from turnwatch_streams.runtime.cluster.health import STATUS_INTERVAL_SECONDS
from turnwatch_streams.runtime.cluster.wire import RECORDS, IncomingRecord, OutgoingRecord
from turnwatch_streams.runtime.protocols import Feed
from turnwatch_streams.runtime.scheduling import retry_until_available

_COMMIT_POLL_INTERVAL_SECONDS = 0.25
_SECTION_TAG = msgspec.json.encode(SectionRevision.__struct_config__.tag)


class ClusterRuntime:
    """`fetch_open_ids` is called only while `max_open_dialogs` dialogs are open."""

    def __init__(
        self, settings: Settings, admin: Admin, fetch_open_ids: Callable[[], set[str]]
    ) -> None:
        self.feed = Feed()
        self.settings_feed = Feed()
        self.follower = DialogLogFollower(settings)
        self._settings = settings
        self._admin = admin
        self._topics = admin.topics
        self._fetch_open_ids = fetch_open_ids
        self._publisher = Publisher(settings)
        self._batcher = AppendBatcher(self._publish_inputs)
        self._admitted_ids: set[str] | None = None
        self._max_open_dialogs: int | None = None
        self._lag = 0.0
        self._problems = ["starting"]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with (
            self._publisher,
            self._open_scores_consumer() as scores,
            asyncio.TaskGroup() as group,
        ):
            services = [
                self._batcher.run(),
                self.follower.run(),
                self._publish_scores(scores),
                self._poll_cluster_status(),
            ]
            tasks = [group.create_task(service) for service in services]
            yield
            for task in tasks:
                task.cancel()

    async def submit(self, inputs: Sequence[DialogInput]) -> None:
        check_backlog(self._batcher.pending_count, self._batcher.pending_bytes)
        if (admitted := self._admitted_ids) is not None and any(
            isinstance(item, Turn) and item.dialog_id not in admitted for item in inputs
        ):
            raise OverloadedError(f"{self._max_open_dialogs} dialogs are open (max_open_dialogs)")
        await self._batcher.append(inputs)

    async def submit_to_coordinator(self, inputs: Sequence[CoordinatorInput]) -> None:
        await self._publish_records(wire.encode_coordinator_inputs(self._topics, inputs))

    async def wait_until_stored(self) -> None:
        """Stage by stage: each commits an offset only once its output for it is durable."""
        topics = self._topics
        for group, names in (
            (topics.forwarders, topics.sources),
            (topics.workers, [topics.dialogs]),
            (topics.sinks, [topics.scores]),
        ):
            await retry_until_available(partial(self._wait_until_consumed, group, names))

    def get_lag(self) -> float:
        return self._lag

    def get_problems(self) -> list[str]:
        return self._problems

    async def _wait_until_consumed(self, group: str, names: Sequence[str]) -> None:
        end_offsets = await asyncio.to_thread(self._admin.fetch_end_offsets, names)
        while not await asyncio.to_thread(self._admin.has_committed, group, end_offsets):
            await asyncio.sleep(_COMMIT_POLL_INTERVAL_SECONDS)

    async def _publish_inputs(self, inputs: list[DialogInput]) -> None:
        await self._publish_records(wire.encode_dialog_inputs(self._topics, inputs))

    async def _publish_records(self, records: Sequence[OutgoingRecord]) -> None:
        try:
            await self._publisher.publish(records)
        except RecordRejectedError as error:  # requests share records, so no caller is at fault
            raise UnavailableError(str(error)) from error

    @asynccontextmanager
    async def _open_scores_consumer(self) -> AsyncIterator[AIOKafkaConsumer]:
        """A consumer that will see whatever is published from now on."""
        consumer = AIOKafkaConsumer(**build_client_options(self._settings), fetch_max_wait_ms=200)
        topics = self._topics
        partitions = [TopicPartition(topics.scores, index) for index in range(topics.partitions)]
        try:
            with translate_kafka_errors():
                await consumer.start()
                ends = await consumer.end_offsets(partitions)
            consumer.assign(partitions)
            for partition, end in ends.items():
                consumer.seek(partition, end)
            yield consumer
        finally:
            await consumer.stop()

    async def _publish_scores(self, scores: AIOKafkaConsumer) -> None:
        while True:
            check_consumer_tasks(scores)
            batch = await scores.getmany(timeout_ms=10_000, max_records=MAX_FETCH_RECORDS)
            for fetched in batch.values():
                for record in map(IncomingRecord.from_client_record, fetched):
                    if _SECTION_TAG in record.value:
                        self.settings_feed.publish(decode_known_items(record, RECORDS))
                    if self.feed.has_listeners:  # or every gateway would decode every score
                        self.feed.publish(decode_known_items(record, RECORDS))
                await asyncio.sleep(0)

    async def _poll_cluster_status(self) -> None:
        while True:
            await asyncio.to_thread(self._refresh_status)
            await asyncio.sleep(STATUS_INTERVAL_SECONDS)

    def _refresh_status(self) -> None:
        try:
            status = self._admin.fetch_cluster_status()
            self._lag, self._problems = status.get_lag(), status.get_problems()
        except UnavailableError as error:
            self._problems = [str(error)]
            return
        try:
            limit = self._settings.max_open_dialogs or status.get_max_open_dialogs()
            is_full = limit is not None and status.count_open_dialogs() >= limit
            self._max_open_dialogs = limit
            self._admitted_ids = self._fetch_open_ids() if is_full else None
        except UnavailableError:  # better too many dialogs than refusing those in progress
            self._admitted_ids = None
