"""Turns a second from a Kafka topic into ClickHouse, against a batched Quix Streams app.

Each system has a process for each core, and reads the same records after the same warm-up.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import uvloop
from aiokafka import AIOKafkaProducer
from kafka import KafkaAdminClient
from kafka.admin import NewTopic

from benchmarks.speed import systems
from benchmarks.speed.tables import print_table
from benchmarks.speed.traffic import Dialogs, TrafficGenerator, count_turns
from tests.support.server import wait_until
from turnwatch_core.events import Event
from turnwatch_storage.database import Database
from turnwatch_storage.server import LocalServer

OPEN_DIALOGS, EVENTS, WARMUP_EVENTS = 1000, 30_000, 2000
PROCESS_COUNT = min(os.cpu_count() or 1, systems.PARTITIONS)
LOGGED_TOPICS = ("dialogs", "coordinator", "scores")
QUIX, QUIX_CACHE_SIZE = "quixstreams==3.28.1", 32_768  # as many texts as our scorer caches
QUIX_TABLE = """
    CREATE TABLE turns (
        dialog_id String, turn_id String, position UInt32, role String, text String, risk Float32
    ) ENGINE = ReplacingMergeTree ORDER BY (dialog_id, turn_id)
"""


class Pipeline(NamedTuple):
    broker: str
    topic: str
    group: str
    database: Database


class Result(NamedTuple):
    rate: float
    cpu_by_role: dict[str, float]  # µs a turn


def run(dialogs: Dialogs, scale: float) -> None:
    traffic = iter(TrafficGenerator(dialogs, int(OPEN_DIALOGS * scale)))
    warmup, timed = (list(islice(traffic, int(n * scale))) for n in (WARMUP_EVENTS, EVENTS))
    logging.getLogger("aiokafka").setLevel(logging.ERROR)  # it retries while leaders are elected
    with systems.start_kafka() as (broker, kafka_directory):
        with systems.start_cluster(broker, workers=PROCESS_COUNT) as cluster:
            database, prefix = systems.open_database(cluster), cluster.prefix
            pipeline = Pipeline(broker, f"{prefix}.turns", f"{prefix}-workers", database)
            ours = measure_pipeline(pipeline, warmup, timed)
            storage_usage = format_storage_usage(database, kafka_directory, warmup + timed)
        results = {"Turnwatch": ours}
        for name, cache_size in {"with a text cache": QUIX_CACHE_SIZE, "without it": 0}.items():
            with start_quix(broker, cache_size) as pipeline:
                results[f"Quix Streams, {name}"] = measure_pipeline(pipeline, warmup, timed)
    print_table(
        ["", "turns/s", "Turnwatch's ratio", "CPU µs a turn"],
        (
            [name, f"{rate:,.0f}", f"{ours.rate / rate:.1f}x", systems.format_by_role(cpu_by_role)]
            for name, (rate, cpu_by_role) in results.items()
        ),
    )
    print(f"\nBytes a turn: {storage_usage}")


def measure_pipeline(pipeline: Pipeline, warmup: list[Event], timed: list[Event]) -> Result:
    wait_until(lambda: is_group_complete(pipeline), 180)
    uvloop.run(process_events(pipeline, warmup, count_turns(warmup)))
    turn_count, before, started = count_turns(timed), systems.get_cpu_seconds(), time.perf_counter()
    uvloop.run(process_events(pipeline, timed, count_turns(warmup) + turn_count))
    rate = turn_count / (time.perf_counter() - started)
    return Result(rate, systems.measure_cpu_per_turn(before, turn_count))


def format_storage_usage(database: Database, kafka_directory: Path, events: list[Event]) -> str:
    parts = "system.parts WHERE active AND table != 'recent_dialogs'"  # which keeps only a day
    [(stored,)] = database.execute(f"SELECT sum(bytes) FROM {parts}")
    # Not the changelogs, which are compacted, nor the input topic, which HTTP does not use.
    logs = (kafka_directory.glob(f"data/*.{name}-?/*.log") for name in LOGGED_TOPICS)
    logged, turn_count = sum(path.stat().st_size for path in chain(*logs)), count_turns(events)
    return f"ClickHouse {stored / turn_count:,.0f}, Kafka {logged / turn_count:,.0f}"


def is_group_complete(pipeline: Pipeline) -> bool:
    with KafkaAdminClient(bootstrap_servers=pipeline.broker) as admin:
        group = admin.describe_groups([pipeline.group])[pipeline.group]
    return group["group_state"] == "Stable" and len(group["members"]) == PROCESS_COUNT


async def process_events(pipeline: Pipeline, events: list[Event], expected_row_count: int) -> None:
    """Filling the topic is timed too. It takes about a second, during which reading begins."""
    async with AIOKafkaProducer(bootstrap_servers=pipeline.broker, max_batch_size=2**19) as kafka:
        for event in events:
            await kafka.send(pipeline.topic, msgspec.json.encode(event), event.dialog_id.encode())
    await systems.wait_for_stored_turns(pipeline.database, expected_row_count)


@contextmanager
def start_quix(broker: str, cache_size: int) -> Iterator[Pipeline]:
    name = f"quix-{cache_size}"
    with KafkaAdminClient(bootstrap_servers=broker) as admin:
        admin.create_topics([NewTopic(name, systems.PARTITIONS, 1)])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([install_quix(), *sys.path])}
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        url = stack.enter_context(LocalServer(Path(directory, "clickhouse"))).url
        database = Database(url)
        database.create()
        database.execute(QUIX_TABLE)
        script = Path(__file__).absolute().with_name("baselines") / "quix_app.py"
        for _ in range(PROCESS_COUNT):
            command = [sys.executable, script, broker, name, url, str(cache_size)]
            state_directory = tempfile.mkdtemp(dir=directory)
            process = subprocess.Popen(command, env=environment, cwd=state_directory)
            stack.callback(process.wait)
            stack.callback(process.kill)
        yield Pipeline(broker, name, name, database)


def install_quix() -> str:
    """Apart from ours, whose versions it need not share."""
    directory = Path("build", QUIX).absolute()
    if not directory.exists():
        install = ["uv", "pip", "install", "--quiet", "--python", sys.executable, "--target"]
        subprocess.run([sys.executable, "-m", *install, directory, QUIX], check=True)
    return str(directory)
