"""A whole cluster on loopback, without Docker: `python -m tools.cluster`. Ctrl-C stops it."""

import argparse
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from tools.broker import Broker
from turnwatch_core import data_dir
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_storage.server import LocalServer


def run_cluster(directory: Path, port: int, kafka_port: int, workers: int) -> None:
    with ExitStack() as stack:
        stack.enter_context(data_dir.lock_directory(directory))
        broker = stack.enter_context(Broker(directory / "kafka", kafka_port))
        clickhouse = stack.enter_context(LocalServer(directory / "clickhouse"))
        token = data_dir.load_or_create_secret(directory / "token")
        settings = {
            "TURNWATCH_KAFKA": broker.address,
            "TURNWATCH_CLICKHOUSE": clickhouse.url,
            "TURNWATCH_API_TOKEN": token,
            "TURNWATCH_PORT": str(port),
        }
        exports = directory / "settings.sh"
        data_dir.write_private_file(
            exports, "".join(f"export {name}={value}\n" for name, value in settings.items())
        )
        print(f"For other commands, such as doctor and replay: . {exports}")
        fragment = f"#token={token}" if sys.stdout.isatty() else ""
        print(f"Console: http://127.0.0.1:{port}/{fragment}", flush=True)

        processes: list[subprocess.Popen[bytes]] = []
        stack.callback(_stop_processes, processes)
        for command, service_port in [("serve", port), ("sink", 0), *[("worker", 0)] * workers]:
            arguments = [sys.executable, "-m", "turnwatch", command, "--port", str(service_port)]
            processes.append(
                subprocess.Popen(arguments, env=os.environ | settings, start_new_session=True)
            )
        while all(process.poll() is None for process in [broker.process, *processes]):
            time.sleep(0.5)
        raise UnavailableError("a process of the cluster has stopped")


def _stop_processes(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    for process in processes:
        process.wait()


def _interrupt_once(*_: object) -> None:
    """A second interruption would leave Kafka running."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8400)
    parser.add_argument("--kafka-port", type=int, default=9092)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--data-dir", type=Path, default=Path("turnwatch-data/cluster"))
    arguments = parser.parse_args()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt_once)
    with suppress(KeyboardInterrupt):
        run_cluster(arguments.data_dir, arguments.port, arguments.kafka_port, arguments.workers)


if __name__ == "__main__":
    try:
        main()
    except (InputError, UnavailableError) as error:
        sys.exit(str(error))
