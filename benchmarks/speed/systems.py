"""Turnwatch in either runtime, with default settings and on loopback, and load to put on it."""

import asyncio
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Self

import aiohttp
import msgspec
import psutil

from tests.support.cluster import Cluster
from tests.support.server import TOKEN, Server
from tools.broker import Broker
from turnwatch_core.events import Event
from turnwatch_storage.database import Database
from turnwatch_storage.server import LocalServer

PARTITIONS = 6
_EVENTS_PER_REQUEST = 500
_SENDER_COUNT = 4
_SEQUENCE_SENDER_COUNT = 32
_SAMPLE_INTERVAL_SECONDS = 0.25
_POST_TIMEOUT_SECONDS = 300
_STORAGE_TIMEOUT_SECONDS = 300


@contextmanager
def start_embedded(config: str = "") -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as directory, Server(Path(directory), config) as server:
        yield server


@contextmanager
def start_kafka() -> Iterator[tuple[str, Path]]:
    """Its address and its directory."""
    with tempfile.TemporaryDirectory() as directory, Broker(Path(directory)) as broker:
        yield broker.address, Path(directory)


@contextmanager
def start_cluster(broker: str, config: str = "", workers: int = 1) -> Iterator[Cluster]:
    """A gateway, the workers, a sink and ClickHouse."""
    partitions = {"cluster__partitions": PARTITIONS, "cluster__input_partitions": PARTITIONS}
    with (
        tempfile.TemporaryDirectory() as directory,
        LocalServer(Path(directory, "clickhouse")) as store,
        Cluster(Path(directory), broker, store.url, config, workers, **partitions) as server,
    ):
        yield server


def open_session(server: Server) -> aiohttp.ClientSession:
    headers = {"authorization": f"Bearer {TOKEN}", "content-type": "application/json"}
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
    return aiohttp.ClientSession(server.url, headers=headers, connector=connector)


async def post_with_retry(http: aiohttp.ClientSession, path: str, body: object) -> bytes:
    """Retries on 429, as a bot should."""
    data = msgspec.json.encode(body)
    async with asyncio.timeout(_POST_TIMEOUT_SECONDS):
        while True:
            async with http.post(path, data=data) as response:
                if response.status != 429:
                    response.raise_for_status()
                    return await response.read()
            await asyncio.sleep(1)


async def send_unthrottled(http: aiohttp.ClientSession, events: Iterable[Event]) -> None:
    """As fast as they are taken."""
    remaining = iter(events)

    async def send() -> None:
        while batch := list(islice(remaining, _EVENTS_PER_REQUEST)):
            await post_with_retry(http, "/v1/events", batch)

    await asyncio.gather(*(send() for _ in range(_SENDER_COUNT)))


async def post_sequences(server: Server, path: str, sequences: Iterable[Iterable[object]]) -> None:
    """Several sequences at a time, and each one's bodies in order."""
    remaining = iter(sequences)

    async def send() -> None:
        for sequence in remaining:
            for body in sequence:
                await post_with_retry(http, path, body)

    async with open_session(server) as http:
        await asyncio.gather(*(send() for _ in range(_SEQUENCE_SENDER_COUNT)))


async def send_at_rate(
    events: Iterable[Event], rate: float, seconds: float, send: Callable[[Event, float], Awaitable]
) -> None:
    """Open loop: `send` gets each event at its due time, however slow the earlier ones are."""
    started = time.perf_counter()
    async with asyncio.TaskGroup() as group:
        for index, event in enumerate(islice(events, int(rate * seconds))):
            due = started + index / rate
            await asyncio.sleep(due - time.perf_counter())
            group.create_task(send(event, due))


def open_database(server: Server) -> Database:
    return Database(server.get_clickhouse_url())


async def wait_for_stored_turns(database: Database, turn_count: int) -> None:
    async with asyncio.timeout(_STORAGE_TIMEOUT_SECONDS):
        while database.execute("SELECT count() FROM turns")[0][0] < turn_count:
            await asyncio.sleep(0.2)


def get_cpu_seconds() -> dict[str, float]:
    """Of every process that this one has started, by its role."""
    used: dict[str, float] = {}
    for process in psutil.Process().children(recursive=True):
        role = _get_role(process)
        used[role] = used.get(role, 0) + sum(process.cpu_times()[:2])
    return used


def measure_cpu_per_turn(before: dict[str, float], turn_count: int) -> dict[str, float]:
    """In µs, since `get_cpu_seconds` returned `before`."""
    used = get_cpu_seconds()
    return {role: (used[role] - seconds) / turn_count * 1e6 for role, seconds in before.items()}


def format_by_role(values: dict[str, float]) -> str:
    parts = ", ".join(f"{role} {value:,.0f}" for role, value in values.items())
    return f"{sum(values.values()):,.0f} ({parts})"


def get_resident_megabytes() -> dict[str, float]:
    children = psutil.Process().children(recursive=True)
    return {_get_role(process): process.memory_info().rss / 1e6 for process in children}


class PeakMemory:
    """A context manager that samples the sum of `get_resident_megabytes` in a thread."""

    def __enter__(self) -> Self:
        self.megabytes = sum(get_resident_megabytes().values())
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._sample_periodically)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def _sample_periodically(self) -> None:
        while not self._stopping.wait(_SAMPLE_INTERVAL_SECONDS):
            self.megabytes = max(self.megabytes, sum(get_resident_megabytes().values()))


def _get_role(process: psutil.Process) -> str:
    command = process.cmdline()
    if "turnwatch" in command:
        return command[command.index("turnwatch") + 1]
    if "kafka.Kafka" in command:
        return "Kafka"
    return "ClickHouse" if command[-1].endswith("child.py") else "Quix"
