"""Real Apache Kafka on loopback, without Docker: `python -m tools.broker`."""

import argparse
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from turnwatch_core.errors import UnavailableError

_POM = Path(__file__).with_name("kafka-pom.xml")
_CLUSTER_ID = "dHVybndhdGNoLWxvY2FsAA"
_START_TIMEOUT_SECONDS = 180
_JAVA = [
    "java",
    # The quick compiler and the simple collector leave the cores to Turnwatch.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-Xms128m",
    "-Xmx512m",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
]


def find_missing_programs() -> list[str]:
    return [program for program in ("java", "mvn") if not shutil.which(program)]


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Broker:
    """A context manager. `listeners` gives further ports by their security protocol."""

    def __init__(
        self,
        directory: Path,
        port: int = 0,
        listeners: Mapping[str, int] = {},
        properties: Mapping[str, object] = {},
        controller_port: int = 0,
    ) -> None:
        port = port or find_free_port()
        controller = f"127.0.0.1:{controller_port or find_free_port()}"
        ports = {"PLAINTEXT": port, **listeners}
        advertised = ",".join(f"{name}://127.0.0.1:{number}" for name, number in ports.items())
        protocols = ",".join(f"{name}:{name}" for name in ports)
        self.address = f"127.0.0.1:{port}"
        self._directory = directory.absolute()
        self._log = self._directory / "kafka.log"
        self._properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"{advertised},CONTROLLER://{controller}",
            "advertised.listeners": advertised,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": self._directory / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 16 * 2**20,
            "num.network.threads": 1,
            "num.io.threads": 2,
            **properties,
        }

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self.spawn_process()
        self.wait_until_started()

    def spawn_process(self) -> None:
        java = [*_JAVA, "-cp", f"{_fetch_jars()}/*"]
        config = self._directory / "server.properties"
        self._directory.mkdir(parents=True, exist_ok=True)
        config.write_text("".join(f"{name}={value}\n" for name, value in self._properties.items()))
        if not (self._directory / "data" / "meta.properties").exists():
            _run_command(
                [*java, "kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", str(config)]
            )
        with self._log.open("w") as output:
            self.process = subprocess.Popen(
                [*java, "kafka.Kafka", str(config)],
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C must not stop it before its clients
            )

    def wait_until_started(self) -> None:
        log, deadline = self._log, time.monotonic() + _START_TIMEOUT_SECONDS
        try:
            while "Kafka Server started" not in log.read_text():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise UnavailableError(f"Kafka did not start: {log.read_text()[-1500:]}")
                time.sleep(0.1)
        except BaseException:
            self.stop(signal.SIGKILL)
            raise

    def stop(self, signal_number: signal.Signals = signal.SIGTERM) -> None:
        self.process.send_signal(signal_number)
        self.process.wait()


@contextmanager
def start_brokers(directory: Path, count: int) -> Iterator[list[Broker]]:
    """One replicated cluster. Each node is a broker and a controller; ids count from 1."""
    ports = {node_id: find_free_port() for node_id in range(1, count + 1)}
    shared = {
        "controller.quorum.voters": ",".join(
            f"{node_id}@127.0.0.1:{port}" for node_id, port in ports.items()
        ),
        "offsets.topic.replication.factor": count,
        "min.insync.replicas": max(1, count - 1),
    }
    brokers = [
        Broker(
            directory / str(node_id), properties=shared | {"node.id": node_id}, controller_port=port
        )
        for node_id, port in ports.items()
    ]
    with ExitStack() as stack:
        for broker in brokers:  # together: none starts without a quorum
            broker.spawn_process()
            stack.callback(broker.stop, signal.SIGKILL)  # the last cannot stop cleanly, alone
        for broker in brokers:
            broker.wait_until_started()
        yield brokers


def _fetch_jars() -> Path:
    """Kafka and its dependencies, which Maven fetches into the user's cache on first use."""
    if missing := find_missing_programs():
        raise UnavailableError(f"Kafka needs Java 17 and Maven; not found: {', '.join(missing)}")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "turnwatch"
    jars = cache / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    if not jars.exists():
        print("Fetching Apache Kafka with Maven", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as build_directory:
            pom = shutil.copy(_POM, build_directory)
            _run_command(["mvn", "-B", "-q", "-f", pom, "dependency:copy-dependencies"])
            if not jars.exists():  # unless another process was quicker
                Path(build_directory, "target", "dependency").rename(jars)
    return jars


def _run_command(command: list[str]) -> None:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise UnavailableError(f"{command[0]} failed: {(result.stdout + result.stderr)[-1500:]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--data-dir", type=Path, default=Path("turnwatch-data/kafka"))
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Broker(arguments.data_dir, arguments.port) as broker:
        print(f"Kafka is running: TURNWATCH_KAFKA={broker.address}", flush=True)
        broker.process.wait()


if __name__ == "__main__":
    try:
        main()
    except UnavailableError as error:
        sys.exit(str(error))
