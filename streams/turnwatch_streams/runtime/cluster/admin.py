"""Blocking work on the brokers: creating topics, and reading the consumers' statuses."""

import asyncio
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import msgspec
from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import ConfigResource, OffsetSpec

from turnwatch_core.errors import InputError
from turnwatch_core.formats import NewerFormatError
from turnwatch_core.settings import Settings
from turnwatch_streams.runtime.cluster import health, provisioning
from turnwatch_streams.runtime.cluster.client import (
    REQUEST_TIMEOUT_SECONDS,
    build_client_options,
    check_connection,
    translate_kafka_errors,
)
from turnwatch_streams.runtime.cluster.health import (
    CONSUMER_STATUS,
    ConsumerStatus,
    ConsumerStatuses,
)
from turnwatch_streams.runtime.cluster.oauth import BlockingTokenProvider
from turnwatch_streams.runtime.cluster.topics import Topics


class ClusterStatus(NamedTuple):
    """The latest statuses of all three kinds of consumer."""

    forwarders: ConsumerStatuses
    workers: ConsumerStatuses
    sinks: ConsumerStatuses

    def get_lag(self) -> float:
        return health.get_max_lag([*self.forwarders.values(), *self.workers.values()])

    def count_open_dialogs(self) -> int:
        return sum(status.open_dialogs for status in self.workers.values() if status)

    def get_max_open_dialogs(self) -> int | None:
        """Dialogs spread evenly, so the partition with the least memory sets the limit."""
        limits = [status.max_open_dialogs for status in self.workers.values() if status]
        limits = list(filter(None, limits))
        return min(limits) * len(limits) if limits else None

    def get_problems(self) -> list[str]:
        workers = health.find_problems("worker", {**self.forwarders, **self.workers})
        return workers + health.find_problems("sink", self.sinks)


class Admin:
    """A context manager. Its methods raise UnavailableError when Kafka fails them."""

    def __init__(self, settings: Settings) -> None:
        self.topics = Topics(settings)
        asyncio.run(check_connection(settings))
        self._options = build_client_options(settings, BlockingTokenProvider)
        self._client: KafkaAdminClient | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._discard_client()

    def create_topics(self) -> None:
        """Create the missing topics, and check the others. Several processes may do so at once."""
        layouts = self.topics.layouts
        missing = layouts.keys() - self.get_partition_counts(list(layouts)).keys()
        with self._use_client() as client:
            for name in sorted(missing):
                provisioning.create_topic(client, name, layouts[name])
            client.wait_for_topics(list(missing))
            provisioning.complete_configs(client, layouts)
        self.check_partitions()

    def check_partitions(self) -> None:
        """Another count would send a dialog's turns to a partition without its window."""
        topics = self.topics
        logs = [topics.dialogs, topics.coordinator]
        fixed = [topics.scores, *logs, *map(topics.get_changelog, logs)]
        for name, count in self.get_partition_counts(fixed).items():
            if count != (expected := topics.layouts[name].partitions):
                raise InputError(
                    f"{name} has {count} partitions, not {expected}: `cluster.partitions` is fixed "
                    "when the topics are created. Set it back, or choose a new `cluster.prefix`"
                )

    def count_live_brokers(self) -> int:
        with self._use_client() as client:
            brokers = client.describe_cluster()["brokers"]
        return sum(not broker.get("is_fenced") for broker in brokers)

    def describe_topics(self, names: Sequence[str]) -> dict[str, list[dict[str, Any]]]:
        """The partitions of those topics that exist."""
        with self._use_client() as client:
            found = client.describe_topics(list(names))
        return {topic["name"]: topic["partitions"] for topic in found if topic["partitions"]}

    def get_partition_counts(self, names: Sequence[str]) -> dict[str, int]:
        return {name: len(partitions) for name, partitions in self.describe_topics(names).items()}

    def fetch_configs(self, names: Sequence[str]) -> dict[str, dict[str, str]]:
        """A topic's entry is empty without the permission DescribeConfigs."""
        with self._use_client() as client:
            resources = [ConfigResource("topic", name) for name in names]
            found = client.describe_configs(resources, config_filter="all")["topic"]
        return {name: {key: entry["value"] for key, entry in found[name].items()} for name in names}

    def fetch_cluster_status(self) -> ClusterStatus:
        topics = self.topics
        return ClusterStatus(
            self.fetch_statuses(topics.forwarders, topics.sources),
            self.fetch_statuses(topics.workers, [topics.dialogs, topics.coordinator]),
            self.fetch_statuses(topics.sinks, [topics.scores]),
        )

    def fetch_statuses(self, group: str, names: Sequence[str]) -> ConsumerStatuses:
        with self._use_client() as client:
            committed = client.list_group_offsets(group)[group]
        return {
            (name, partition): _decode_status(committed.get(TopicPartition(name, partition)))
            for name, count in self.get_partition_counts(names).items()
            for partition in range(count)
        }

    def fetch_end_offsets(self, names: Sequence[str]) -> dict[TopicPartition, int]:
        specs = {
            TopicPartition(name, partition): OffsetSpec.LATEST
            for name, count in self.get_partition_counts(names).items()
            for partition in range(count)
        }
        with self._use_client() as client:
            ends = client.list_partition_offsets(specs)
        return {partition: end.offset for partition, end in ends.items()}

    def has_committed(self, group: str, offsets: Mapping[TopicPartition, int]) -> bool:
        """Whether `group` has committed at least these offsets."""
        with self._use_client() as client:
            committed = client.list_group_offsets(group)[group]
        return all(
            offset == 0 or (partition in committed and committed[partition].offset >= offset)
            for partition, offset in offsets.items()
        )

    @contextmanager
    def _use_client(self) -> Iterator[KafkaAdminClient]:
        """A client that fails is replaced: it would keep a group's former coordinator for good."""
        with self._lock, translate_kafka_errors():
            self._client = self._client or KafkaAdminClient(
                **self._options,
                bootstrap_timeout_ms=REQUEST_TIMEOUT_SECONDS * 1000,
                request_timeout_ms=REQUEST_TIMEOUT_SECONDS * 1000,
                reconnect_backoff_max_ms=1000,
            )
            try:
                yield self._client
            except Exception:
                self._discard_client()
                raise

    def _discard_client(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()


def _decode_status(committed: Any) -> ConsumerStatus | None:
    try:
        return CONSUMER_STATUS.decode(committed.metadata.encode()) if committed else None
    except (msgspec.DecodeError, NewerFormatError):  # set by an operator, or a later release
        return None
