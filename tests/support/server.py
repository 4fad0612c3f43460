"""Turnwatch as its users run it: a process of its own, reached over HTTP."""

import os
import re
import subprocess
import sys
import time

import httpx

TOKEN = "test-token-with-all-rights"


def wait_until(check, seconds=60):
    """The first truthy result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.05)
    return result


def build_environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("TURNWATCH_")}
    return inherited | {f"TURNWATCH_{name.upper()}": str(value) for name, value in settings.items()}


def run_turnwatch(*arguments, cwd=None, **settings):
    """Run a command to its end."""
    command = [sys.executable, "-m", "turnwatch", *map(str, arguments)]
    return subprocess.run(
        command,
        env=build_environment(**settings),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )


class Server:
    """`turnwatch serve` in `directory`. `config` is its turnwatch.toml; `settings`, variables."""

    module = "turnwatch"

    def __init__(self, directory, config="", command="serve", **settings):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "turnwatch.toml").write_text(config)
        self.directory = directory
        self.log = directory / "server.log"
        self.command = command
        self.settings = {"api_token": TOKEN, "port": 0} | settings

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """A restart keeps the port."""
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", self.module, self.command],
                env=build_environment(**self.settings),
                cwd=self.directory,
                stdout=log,
                stderr=log,
            )
        self.url, self.settings["port"] = wait_until(self._find_address, 180).groups()
        headers = {"authorization": f"Bearer {TOKEN}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60)
        return self

    def _find_address(self):
        assert self.process.poll() is None, self.log.read_text()
        return re.search(r"Console: (http://[^/]+:(\d+))/", self.log.read_text())

    def stop(self):
        self.http.close()
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def get(self, path, **parameters):
        return self.http.get(path, params=parameters).raise_for_status().json()

    def send(self, *events):
        response = self.http.post("/v1/events", json=list(events))
        assert response.status_code == 202, response.text

    def wait_for_dialog(self, dialog_id, turns=1):
        """The dialog, once that many of its turns are stored."""

        def stored():
            found = self.http.get(f"/v1/dialogs/{dialog_id}").json()
            return found if found.get("turn_count", 0) >= turns else None

        return wait_until(stored)

    def get_clickhouse_url(self):
        directory = self.directory / "turnwatch-data" / "clickhouse"
        port = re.search(r"<tcp_port>(\d+)", (directory / "config.xml").read_text())[1]
        password = (directory / "password").read_text().strip()
        return f"clickhouse://turnwatch:{password}@127.0.0.1:{port}/turnwatch"
