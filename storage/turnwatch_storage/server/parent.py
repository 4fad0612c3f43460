"""Starting, watching and stopping the child server."""

import hashlib
import logging
import socket
import subprocess
import sys
import threading
import time
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Self
from xml.etree import ElementTree

from turnwatch_core.data_dir import load_or_create_secret, read_secret, write_private_file
from turnwatch_core.errors import UnavailableError

log = logging.getLogger(__name__)

READER = "grafana"
_START_TIMEOUT_SECONDS = 120


class LocalServer:
    """A context manager. A server that dies is started again."""

    def __init__(self, directory: Path, port: int = 0) -> None:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._directory = directory
        self.port = port or _find_free_port()
        self._password = load_or_create_secret(directory / "password")
        self.reader_password = load_or_create_secret(directory / "grafana-password")
        self.url = _build_url(self._password, self.port)

    def __enter__(self) -> Self:
        self._write_config()
        self._stopping = threading.Event()
        self.process = self._spawn_process()
        self._wait_for_port()
        self._watcher = threading.Thread(target=self._restart_on_exit, daemon=True)
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._watcher.join()
        self._stop_process()

    def _write_config(self) -> None:
        values = {
            "port": self.port,
            "writer_hash": hashlib.sha256(self._password.encode()).hexdigest(),
            "reader_hash": hashlib.sha256(self.reader_password.encode()).hexdigest(),
        }
        for name in ("config.xml", "users.xml"):
            template = Template((files(__package__) / name).read_text())
            write_private_file(self._directory / name, template.substitute(values))

    def _spawn_process(self) -> subprocess.Popen[bytes]:
        with (self._directory / "server.log").open("w") as output:
            return subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("child.py"))],
                cwd=self._directory,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                process_group=0,  # Ctrl-C must not stop it before the last write
            )

    def _wait_for_port(self) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.02)
        self._stop_process()
        output = (self._directory / "server.log").read_text()[-1000:]
        raise UnavailableError(f"the embedded ClickHouse did not start: {output}")

    def _restart_on_exit(self) -> None:
        while not self._stopping.wait(0.5):
            if self.process.poll() is not None:
                log.error("The embedded ClickHouse stopped; starting it again")
                self._stop_process()
                self.process = self._spawn_process()

    def _stop_process(self) -> None:
        self.process.communicate()  # closes its input, which ends it


def read_server_url(directory: Path) -> str:
    """The URL of the server that another process runs in `directory`."""
    if not (directory / "config.xml").exists():
        raise UnavailableError(f"no embedded ClickHouse in {directory}: set TURNWATCH_CLICKHOUSE")
    port = int(ElementTree.parse(directory / "config.xml").findtext("tcp_port", ""))
    return _build_url(read_secret(directory / "password"), port)


def _build_url(password: str, port: int) -> str:
    return f"clickhouse://turnwatch:{password}@127.0.0.1:{port}/turnwatch"


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
