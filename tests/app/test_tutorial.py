"""Runs the `sh` blocks of docs/tutorial.md in order, and checks the outputs that the page shows."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.server import build_environment, wait_until

DOCS = Path(__file__).parents[2] / "docs"
READY_MESSAGES = {"turnwatch serve": "Turnwatch is running", "python -u receiver.py": "Listening"}
STRICT_CURL = 'curl() { command curl -sS --fail-with-body -w "\\n" "$@"; }'


class Terminals:
    """One shell for the commands that exit, and a process for each of READY_MESSAGES."""

    def __init__(self, directory):
        self.directory = directory
        self.port = find_free_port()
        self.environment = build_environment(port=self.port, route_deadline_seconds=30)
        self.environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.environment["COLUMNS"] = "200"
        self.assignments = []
        self.processes = {}

    def run_block(self, block):
        script = "\n".join([STRICT_CURL, *self.assignments, block])
        self.assignments += re.findall(r"^[A-Z]+=.*", block, re.MULTILINE)
        result = subprocess.run(
            ["bash", "-ec", script],
            cwd=self.directory,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def restart_process(self, command):
        self.stop_process(command)
        with self._get_log_path(command).open("w") as log:
            process = self.processes[command] = subprocess.Popen(
                command.split(), cwd=self.directory, env=self.environment, stdout=log, stderr=log
            )
        ready_message = READY_MESSAGES[command]
        wait_until(lambda: ready_message in self.read_log(command) or process.poll(), 180)
        assert process.poll() is None, self.read_log(command)

    def stop_process(self, command):
        if process := self.processes.pop(command, None):
            process.terminate()
            process.wait(60)

    def read_log(self, command):
        return self._get_log_path(command).read_text()

    def _get_log_path(self, command):
        return self.directory / f"{command.split()[0]}.log"


@pytest.fixture
def terminals(tmp_path):
    terminals = Terminals(shutil.copytree(DOCS / "tutorial", tmp_path / "tutorial"))
    yield terminals
    for command in READY_MESSAGES:
        terminals.stop_process(command)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def normalize_output(text):
    """Numbers depend on the model, and spaces on the terminal's width."""
    return " ".join(re.sub(r"(?<= )[\d.]+", "0", text).split())


def wait_for_text(terminals, expected_text, command_output):
    """The text is in the last command's output, or will be in the receiver's."""
    expected_line = normalize_output(expected_text.splitlines()[-1].rstrip("…"))
    if "python -u receiver.py" in terminals.processes:
        wait_until(lambda: expected_line in terminals.read_log("python -u receiver.py"))
    else:
        assert expected_line in normalize_output(command_output)


def test_the_tutorial_leads_from_an_export_to_a_pickup(terminals):
    page = (DOCS / "tutorial.md").read_text()
    page = page.replace(":8400", f":{terminals.port}").replace(":9400", f":{find_free_port()}")
    output = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)\n```", page, re.DOTALL):
        if block in READY_MESSAGES:
            terminals.restart_process(block)
        elif language == "sh":
            output = terminals.run_block(block)
        elif language == "json":
            assert json.loads(block).items() <= json.loads(output.splitlines()[-1]).items()
        elif language == "text":
            wait_for_text(terminals, block, output)
        elif language == "csv":
            assert (terminals.directory / "export.csv").read_text().startswith(block)

    token = (terminals.directory / "turnwatch-data" / "token").read_text().strip()
    url = f"http://127.0.0.1:{terminals.port}/v1/handoffs?status=transferred"

    def fetch_picked_up_dialog_ids():
        handoffs = httpx.get(url, headers={"authorization": f"Bearer {token}"}).json()["handoffs"]
        return [handoff["dialog_id"] for handoff in handoffs if handoff["picked_up_at"]]

    assert wait_until(fetch_picked_up_dialog_ids) == ["chat-2"]
