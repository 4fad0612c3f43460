"""The Faust app: an agent and a table for each log. No other module imports Faust.

Faust finds the partitions' owners, recovers the tables and delivers records. It can also drop
records around a rebalance, and acknowledges them whether or not their results were written, so
each `KafkaLog` keeps its own positions. Allowing that requires private API.
"""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import cached_property
from typing import Any

import faust
import faust.auth
import mode
from aiokafka import AIOKafkaConsumer, TopicPartition
from faust.transport.drivers import aiokafka as faust_kafka
from mode.threads import WorkerThread

from turnwatch_core.settings import Settings
from turnwatch_streams.runtime.cluster.backend import TopicReader
from turnwatch_streams.runtime.cluster.checkpoints import Table
from turnwatch_streams.runtime.cluster.client import (
    MAX_FETCH_RECORDS,
    build_client_options,
    check_consumer_tasks,
    translate_kafka_errors,
)
from turnwatch_streams.runtime.cluster.consumer import HEARTBEAT_SECONDS, SESSION_SECONDS
from turnwatch_streams.runtime.cluster.health import ConsumerStatus
from turnwatch_streams.runtime.cluster.topics import Topics
from turnwatch_streams.runtime.cluster.wire import IncomingRecord
from turnwatch_streams.runtime.runner import LogRunner

_FETCH_WAIT_MS = 100  # a seek or a resumed partition waits for the fetch before it
_CALL_TIMEOUT_SECONDS = 5


class _DaemonThread(WorkerThread):
    """Without a broker the consumer never stops, which must not keep the process alive."""

    def start(self) -> None:
        self.daemon = True
        super().start()

    def stop(self) -> None:
        self.join(_CALL_TIMEOUT_SECONDS)


class _ConsumerThread(faust_kafka.AIOKafkaConsumerThread):
    Worker = _DaemonThread
    shutdown_timeout = _CALL_TIMEOUT_SECONDS

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        consumer = super()._create_worker_consumer(transport)
        consumer._fetch_max_wait_ms = _FETCH_WAIT_MS
        return consumer


class _Consumer(faust_kafka.Consumer):
    """Seeks happen between two fetches, and no fetch outlives a rebalance."""

    app: "FaustApp"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pending_seeks: dict[TopicPartition, int] = {}
        self._fetching: asyncio.Future[Any] | None = None

    def call(
        self, operation: Callable[[AIOKafkaConsumer], Awaitable[Any]]
    ) -> "asyncio.Future[Any]":
        """Use aiokafka's consumer in its thread. Unlike Faust's calls, these can be cancelled."""

        async def run() -> Any:
            check_consumer_tasks(consumer := self._thread._ensure_consumer())
            return await operation(consumer)

        return asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(run(), self._thread.thread_loop)
        )

    async def on_partitions_revoked(self, revoked: Any) -> None:
        self.stop_flow()
        await self.app.suspend_runners()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: Any, generation_id: int = 0) -> None:
        self.stop_flow()  # again: a recovery that ended during the rebalance has resumed it
        await self.app.suspend_runners()
        await super().on_partitions_assigned(assigned, generation_id)

    def stop_flow(self) -> None:
        super().stop_flow()
        if self._fetching:
            self._fetching.cancel()

    async def perform_seek(self) -> None:
        """The logs seek, to their checkpoints."""

    def on_buffer_full(self, tp: Any) -> None:
        """A full queue holds the fetcher back. Pausing partitions as well only adds stalls."""

    def verify_event_path(self, now: float, tp: Any) -> None:
        """This would warn that nothing is acknowledged."""

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def _wait_next_records(self, timeout: float) -> Any:
        requested = frozenset(self._get_active_partitions())
        if not self.flow_active or not requested:
            await asyncio.sleep(_FETCH_WAIT_MS / 1000)
            return None, requested
        seeks, self.pending_seeks = self.pending_seeks, {}
        for tp in seeks:
            self._read_offset.pop(faust.types.TP(*tp), None)

        async def fetch(consumer: AIOKafkaConsumer) -> Any:
            for tp in seeks.keys() & consumer.assignment():
                consumer.seek(tp, seeks[tp])
            partitions = (TopicPartition(*tp) for tp in requested)
            return await consumer.getmany(
                *partitions, timeout_ms=_FETCH_WAIT_MS * 2, max_records=MAX_FETCH_RECORDS
            )

        self._fetching = fetching = self.call(fetch)
        await asyncio.wait([fetching])
        if fetching.cancelled() or not self.flow_active:
            return None, requested
        fetched = {faust.types.TP(*tp): records for tp, records in fetching.result().items()}
        return fetched, requested


class FaustApp(faust.App):
    """Around each rebalance, it suspends and resumes the runners of its topics."""

    consumer: _Consumer

    def __init__(self, settings: Settings) -> None:
        options = build_client_options(settings)
        data_directory = tempfile.TemporaryDirectory()  # Faust requires one, and leaves it empty
        super().__init__(
            Topics(settings).workers,
            broker=[f"kafka://{broker}" for broker in options["bootstrap_servers"]],
            broker_credentials=_build_credentials(options),
            broker_session_timeout=SESSION_SECONDS,
            broker_heartbeat_interval=HEARTBEAT_SECONDS,
            broker_request_timeout=30,
            broker_rebalance_timeout=25,
            consumer_max_fetch_size=256 * 2**10,
            key_serializer="raw",
            value_serializer="raw",
            store="memory://",
            table_standby_replicas=0,
            stream_buffer_maxsize=64,
            stream_wait_empty=False,
            agent_supervisor=mode.CrashingSupervisor,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,  # it would serve the tables to anyone
            datadir=data_directory.name,
            loop=asyncio.get_running_loop(),
        )
        self.transport.Consumer = _Consumer  # type: ignore[misc]
        self.runners: dict[str, LogRunner[Any]] = {}  # by topic
        self._data_directory = data_directory
        self._rebalance_lock = asyncio.Lock()

    def open_topic(self, topic: str) -> TopicReader:
        return _FaustTopicReader(self, topic)

    async def consume_topics(self) -> None:
        """Until cancelled, and then leave the group. Raises whatever crashes Faust."""
        with self._data_directory:
            try:
                with translate_kafka_errors():
                    await self.start()
                    await self.wait_until_stopped()
                    raise self.crash_reason or RuntimeError("Faust stopped")
            finally:
                await self.stop()

    async def suspend_runners(self) -> None:
        async with self._rebalance_lock:
            await asyncio.gather(*(runner.suspend() for runner in self.runners.values()))

    def on_rebalance_end(self) -> None:
        super().on_rebalance_end()
        self.add_future(self._resume_runners(self.consumer.assignment()))

    async def _resume_runners(self, assigned: Collection[faust.types.TP]) -> None:
        async with self._rebalance_lock:
            for topic, runner in self.runners.items():
                await runner.resume({tp.partition for tp in assigned if tp.topic == topic})


class _FaustTopicReader:
    """A `TopicReader`: one agent and one table."""

    def __init__(self, app: FaustApp, topic: str) -> None:
        self.topic = topic
        self._app = app
        self._table = app.Table(
            topic,
            key_type=bytes,
            value_type=bytes,
            changelog_topic=self._declare_topic(Topics.get_changelog(topic)),
            recovery_buffer_size=16,
        )

    @cached_property
    def table(self) -> Table:
        """Written directly: Faust does not notice when its own write to a changelog fails."""
        store: Any = self._table.data
        return store.data  # type: ignore[no-any-return]

    def subscribe(self, receive_record: Callable[[IncomingRecord], Awaitable[None]]) -> None:
        async def read_stream(stream: faust.StreamT[bytes]) -> None:
            async for event in stream.events():
                message = event.message
                location = message.topic, message.partition, message.offset
                value = message.value or b""
                await receive_record(IncomingRecord(*location, message.timestamp, value))

        self._app.agent(self._declare_topic(self.topic), name=self.topic)(read_stream)

    def seek(self, partition: int, offset: int) -> None:
        self._app.consumer.pending_seeks[TopicPartition(self.topic, partition)] = offset

    async def fetch_start_offsets(self, partitions: Collection[int]) -> dict[int, int]:
        return await self._fetch_offsets(AIOKafkaConsumer.beginning_offsets, partitions)

    async def fetch_end_offsets(self, partitions: Collection[int]) -> dict[int, int]:
        return await self._fetch_offsets(AIOKafkaConsumer.end_offsets, partitions)

    async def commit_offsets(self, offsets: Mapping[int, tuple[int, ConsumerStatus]]) -> None:
        commits = {
            TopicPartition(self.topic, partition): (offset, status.encode_metadata())
            for partition, (offset, status) in offsets.items()
        }
        if commits:
            await self._call_consumer(lambda consumer: consumer.commit(commits))

    def _declare_topic(self, name: str) -> faust.TopicT:
        return self._app.topic(name, key_type=bytes, value_type=bytes, acks=False, allow_empty=True)

    async def _fetch_offsets(self, fetch: Any, partitions: Collection[int]) -> dict[int, int]:
        if not partitions:
            return {}
        requested = [TopicPartition(self.topic, partition) for partition in partitions]
        offsets = await self._call_consumer(lambda consumer: fetch(consumer, requested))
        return {tp.partition: offset for tp, offset in offsets.items()}

    async def _call_consumer(self, operation: Callable[[AIOKafkaConsumer], Awaitable[Any]]) -> Any:
        with translate_kafka_errors():
            # Not `wait_for`, which can swallow a cancellation.
            async with asyncio.timeout(_CALL_TIMEOUT_SECONDS):
                return await self._app.consumer.call(operation)


def _build_credentials(options: Mapping[str, Any]) -> Any:
    if provider := options.get("sasl_oauth_token_provider"):
        return faust.auth.OAuthCredentials(oauth_cb=provider, ssl_context=options["ssl_context"])
    if "sasl_mechanism" in options:
        return faust.SASLCredentials(
            username=options["sasl_plain_username"],
            password=options["sasl_plain_password"],
            mechanism=options["sasl_mechanism"],
            ssl_context=options["ssl_context"],
        )
    return options["ssl_context"] and faust.SSLCredentials(options["ssl_context"])
