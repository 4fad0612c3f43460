"""Connecting to the brokers, publishing records and reading a partition."""

import asyncio
import ssl
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import aiokafka.errors
import kafka.errors
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.conn import AIOKafkaConnection, CloseReason, create_conn

from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.settings import Cluster, Settings
from turnwatch_streams.runtime.cluster.oauth import AsyncTokenProvider
from turnwatch_streams.runtime.cluster.topics import MAX_RECORD_BYTES, Topics
from turnwatch_streams.runtime.cluster.wire import IncomingRecord, OutgoingRecord
from turnwatch_streams.runtime.scheduling import retry_until_available

REQUEST_TIMEOUT_SECONDS = 10
MAX_FETCH_RECORDS = 64  # packed ones. The limits of a fetch count only compressed bytes
# Unlike an outage or a missing permission, these follow the record, so no retry can succeed.
_REJECTIONS = (
    aiokafka.errors.MessageSizeTooLargeError,
    aiokafka.errors.RecordListTooLargeError,
    aiokafka.errors.RecordTooLargeError,
)


class RecordRejectedError(RuntimeError):
    """Kafka will never accept one of the records. The others may have been written."""


def _guard_against_closed_transports() -> None:
    """uvloop raises RuntimeError for a write to a closed socket, and aiokafka expects OSError.

    That would end the client's metadata task unnoticed, and its consumer would hang for good.
    """
    send = AIOKafkaConnection.send

    def send_if_open(connection: Any, *args: Any, **kwargs: Any) -> Any:
        if connection._writer is not None and connection._writer.is_closing():
            connection.close(reason=CloseReason.CONNECTION_BROKEN)  # so `send` raises a KafkaError
        return send(connection, *args, **kwargs)

    AIOKafkaConnection.send = send_if_open


_guard_against_closed_transports()


def check_consumer_tasks(consumer: AIOKafkaConsumer) -> None:
    """aiokafka does not notice when one of its tasks ends. Its consumer then hangs for good.

    The error ends the process, which its process manager starts again.
    """
    tasks = {"metadata": consumer._client._sync_task, "fetch": consumer._fetcher._fetch_task}
    for name, task in tasks.items():
        if task and task.done() and not consumer._closed:
            cause = None if task.cancelled() else task.exception()
            raise RuntimeError(f"the Kafka client's {name} task has ended") from cause


def build_client_options(
    settings: Settings, build_token_provider: Callable[[list[str]], object] = AsyncTokenProvider
) -> dict[str, Any]:
    """Keyword arguments for aiokafka or, with its own kind of token provider, kafka-python."""
    cluster = settings.cluster
    protocol = "SSL" if cluster.uses_tls else "PLAINTEXT"
    options: dict[str, Any] = {
        "bootstrap_servers": _parse_brokers(settings.kafka),
        "client_id": "turnwatch",
        "security_protocol": protocol,
        "ssl_context": _build_tls_context(cluster) if cluster.uses_tls else None,
    }
    if cluster.sasl_password:
        options |= {
            "security_protocol": f"SASL_{protocol}",
            "sasl_mechanism": cluster.sasl_mechanism,
            "sasl_plain_username": cluster.sasl_username,
            "sasl_plain_password": cluster.sasl_password.get_secret_value(),
        }
    elif cluster.sasl_token_command:
        options |= {
            "security_protocol": f"SASL_{protocol}",
            "sasl_mechanism": "OAUTHBEARER",
            "sasl_oauth_token_provider": build_token_provider(cluster.sasl_token_command),
        }
    return options


@contextmanager
def translate_kafka_errors() -> Iterator[None]:
    """Either client's failures as RecordRejectedError or, with timeouts, UnavailableError."""
    try:
        yield
    except _REJECTIONS as error:
        raise RecordRejectedError(f"Kafka rejected a record: {type(error).__name__}") from error
    except (aiokafka.errors.KafkaError, kafka.errors.KafkaError, OSError) as error:
        raise UnavailableError(f"Kafka: {_describe_error(error)}") from error


async def check_connection(settings: Settings) -> None:
    """The clients report a refused password or certificate only as a timeout. This names it."""
    options, failures = build_client_options(settings), []
    for broker in options.pop("bootstrap_servers"):
        host, _, port = broker.rpartition(":")
        try:
            connecting = create_conn(host.strip("[]"), int(port), **options)
            (await asyncio.wait_for(connecting, REQUEST_TIMEOUT_SECONDS)).close()
        except (aiokafka.errors.KafkaError, OSError) as error:
            failures.append(f"{broker}: {_describe_error(error)}")
        else:
            return
    raise UnavailableError(f"Kafka: cannot connect to {'; '.join(failures)}")


def _describe_error(error: Exception) -> str:
    if isinstance(error, aiokafka.errors.CommitFailedError | aiokafka.errors.IllegalStateError):
        return "the consumer group is rebalancing"
    return "no answer in time" if isinstance(error, TimeoutError) else str(error) or repr(error)


def _parse_brokers(setting: str | None) -> list[str]:
    brokers = [broker.strip() for broker in (setting or "").split(",")]
    for broker in brokers:
        host, _, port = broker.rpartition(":")
        if not host or "/" in host or not port.isdecimal() or int(port) > 65_535:
            raise InputError("set TURNWATCH_KAFKA to the brokers, as host:port[,host:port]")
    return brokers


def _build_tls_context(cluster: Cluster) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=cluster.ca_file)
        if cluster.cert_file:
            context.load_cert_chain(cluster.cert_file, cluster.key_file)
    except OSError as error:
        raise InputError(f"`cluster.ca_file`, `cert_file` or `key_file`: {error}") from None
    return context


class Publisher:
    """An asynchronous context manager. Within a partition, records keep their order."""

    def __init__(self, settings: Settings) -> None:
        topics = Topics(settings)
        self._compressing = _Producer(settings, "zstd")
        # Others read the outputs, perhaps without zstd.
        self._producers = dict.fromkeys(topics.outputs, _Producer(settings, None))
        # Checkpoints are compressed already, and so large that turns must not queue behind them.
        changelogs = map(Topics.get_changelog, (topics.dialogs, topics.coordinator))
        self._producers |= dict.fromkeys(changelogs, _Producer(settings, None))

    async def __aenter__(self) -> Self:
        await self._compressing.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        for producer in {self._compressing, *self._producers.values()}:
            await producer.aclose()

    async def publish(self, records: Sequence[OutgoingRecord]) -> None:
        """Return once all are on every in-sync replica."""
        batches: dict[_Producer, list[OutgoingRecord]] = {self._compressing: []}
        for record in records:
            producer = self._producers.get(record.topic, self._compressing)
            batches.setdefault(producer, []).append(record)
        for producer, batch in batches.items():
            if batch:
                await producer.publish(batch)

    async def publish_with_retry(self, records: Sequence[OutgoingRecord]) -> None:
        """Retries through any outage. Raises RecordRejectedError."""
        await retry_until_available(lambda: self.publish(records))


class _Producer:
    """An aiokafka producer that is replaced after any failure."""

    def __init__(self, settings: Settings, compression_type: str | None) -> None:
        self._options = build_client_options(settings) | {"compression_type": compression_type}
        self._producer: AIOKafkaProducer | None = None
        self._connect_lock = asyncio.Lock()

    async def aclose(self) -> None:
        await self._discard_producer(self._producer)

    async def publish(self, records: Sequence[OutgoingRecord]) -> None:
        producer = self._producer or await self.connect()
        futures = []
        try:
            with translate_kafka_errors():
                async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                    for topic, partition, value, key in records:
                        futures.append(await producer.send(topic, value, key, partition))
                    await asyncio.gather(*futures)
        except (UnavailableError, RecordRejectedError):
            asyncio.gather(*futures, return_exceptions=True)  # or each logs the same failure
            await self._discard_producer(producer)
            raise

    async def connect(self) -> AIOKafkaProducer:
        async with self._connect_lock:
            if self._producer is None:
                producer = AIOKafkaProducer(
                    **self._options,
                    enable_idempotence=True,
                    request_timeout_ms=REQUEST_TIMEOUT_SECONDS * 1000,
                    max_batch_size=2**20,
                    max_request_size=MAX_RECORD_BYTES,
                )
                try:
                    with translate_kafka_errors():
                        async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                            await producer.start()
                except BaseException:
                    await producer.stop()
                    raise
                self._producer = producer
            return self._producer

    async def _discard_producer(self, producer: Any) -> None:
        """An idempotent producer retries for ever, so what it holds might arrive at any time."""
        if self._producer is not None and producer is self._producer:
            self._producer = None
            await producer._sender.close()
            await producer.client.close()
            producer._closed = True  # `stop` would first wait until all is sent


def publish_blocking(settings: Settings, batches: Iterable[Sequence[OutgoingRecord]]) -> None:
    """For callers without an event loop."""

    async def publish() -> None:
        async with Publisher(settings) as publisher:
            for records in batches:
                await publisher.publish(records)

    asyncio.run(publish())


def read_partition(
    settings: Settings, topic: str, partition: int = 0, offset: int = 0
) -> Iterator[IncomingRecord]:
    """What the partition holds now, from `offset` on."""
    batches = _read_batches(settings, TopicPartition(topic, partition), offset)

    async def read_next_batch() -> list[IncomingRecord] | None:
        async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
            return await anext(batches, None)

    with translate_kafka_errors(), asyncio.Runner() as runner:
        try:
            while batch := runner.run(read_next_batch()):
                yield from batch
        finally:
            runner.get_loop().run_until_complete(batches.aclose())


async def _read_batches(
    settings: Settings, topic_partition: TopicPartition, offset: int
) -> AsyncGenerator[list[IncomingRecord], None]:
    options = build_client_options(settings) | {
        "auto_offset_reset": "earliest",
        "fetch_max_wait_ms": 20,
    }
    async with AIOKafkaConsumer(**options) as consumer:
        consumer.assign([topic_partition])
        consumer.seek(topic_partition, offset)
        end = (await consumer.end_offsets([topic_partition]))[topic_partition]
        while await consumer.position(topic_partition) < end:
            if records := (await consumer.getmany(timeout_ms=100)).get(topic_partition):
                yield [IncomingRecord.from_client_record(record) for record in records]
