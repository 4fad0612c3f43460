"""The embedded runtime's promise, against real kills."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.dialogs import write_dialogs
from tests.support.pipeline import make_user_turn
from tests.support.receiver import Receiver
from tests.support.server import TOKEN, Server, build_environment, run_turnwatch, wait_until
from turnwatch_core.errors import UnavailableError
from turnwatch_storage.database import Database


def count_rows(database, sql):
    try:
        return database.execute(f"SELECT count() FROM {sql}")[0][0]
    except UnavailableError:
        return 0


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


def test_kill_9_during_a_replay_loses_nothing_and_changes_no_score(tmp_path):
    file = tmp_path / "dialogs.jsonl"
    dialogs = write_dialogs(file, copies=10)
    offline = [
        json.loads(line) for line in run_turnwatch("score", file, "--json").stdout.splitlines()
    ]
    with Server(tmp_path / "server", 'policy.mode = "live"') as server:
        command = [sys.executable, "-m", "turnwatch", "replay", file, "--url", server.url]
        replay = subprocess.Popen(
            [*command, "--rate", "350"], env=build_environment(api_token=TOKEN)
        )
        try:
            for table in ("turns", "checkpoints WHERE lane LIKE '%dialogs'"):
                url = server.get_clickhouse_url()
                database = Database(url)
                wait_until(lambda: count_rows(database, table), 60)  # noqa: B023
                assert replay.poll() is None
                server.kill()
                wait_until(lambda: not is_listening(url))  # noqa: B023
                server.start()
            assert replay.wait(120) == 0
        finally:
            replay.kill()
        database = Database(server.get_clickhouse_url())
        wait_until(
            lambda: count_rows(database, "dialogs FINAL WHERE state = 'closed'") == len(dialogs)
        )
        rows = database.execute("SELECT dialog_id, turn, risk FROM turns FINAL")
        expected = {(score["dialog_id"], score["turn"]): score["risk"] for score in offline}
        assert len(rows) == len(expected) == sum(len(dialog["turns"]) for dialog in dialogs)
        assert {row[:2]: row[2] for row in rows} == pytest.approx(expected, abs=1e-5)

        fired = sorted((score["dialog_id"], score["turn"]) for score in offline if score["handoff"])
        wait_until(lambda: count_rows(database, "handoffs FINAL") >= len(fired) > 0)
        assert sorted(database.execute("SELECT dialog_id, turn FROM handoffs FINAL")) == fired
        assert count_rows(database, "handoffs WHERE status != 'shadow'") == 0  # it is history


def test_the_roster_and_a_pending_webhook_survive_kill_9(tmp_path, clickhouse_url):
    with Receiver() as receiver:
        config = '[policy]\nmode = "live"\n' + receiver.config
        with Server(tmp_path, config, clickhouse=clickhouse_url) as server:
            receiver.status = 503
            server.http.put("/v1/agents/a1").raise_for_status()
            server.send(make_user_turn(operator_request=True))
            wait_until(lambda: receiver.calls)
            server.kill()
            receiver.status = 204
            server.start()
            wait_until(lambda: receiver.calls[-1][2] == 204)
            assert len({webhook_id for webhook_id, _, _ in receiver.calls}) == 1
            server.send(make_user_turn(dialog_id="next", operator_request=True))
            wait_until(lambda: server.get("/v1/handoffs", status="waiting")["handoffs"])
    assert not (tmp_path / "turnwatch-data" / "clickhouse").exists()


def test_one_instance_with_its_own_token_outlives_its_database(tmp_path):
    with Server(tmp_path, api_token="", idle_seconds=2) as server:
        token_file = tmp_path / "turnwatch-data" / "token"
        token = token_file.read_text().strip()
        assert token_file.stat().st_mode & 0o777 == 0o600
        assert token not in server.log.read_text()
        assert str(token_file) in server.log.read_text()
        server.http.headers["authorization"] = f"Bearer {token}"

        second = run_turnwatch("serve", "--port", 0, cwd=tmp_path)
        assert second.returncode == 2
        assert "already using the data directory" in second.stderr

        # The command finds the port and the token in the data directory.
        assert run_turnwatch("models", cwd=tmp_path).returncode == 0

        server.send(make_user_turn())
        pid = server.process.pid
        [child] = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        os.kill(int(child), signal.SIGKILL)
        wait_until(
            lambda: (
                server.http.post("/v1/events", json=make_user_turn(turn_id="2")).status_code == 202
            )
        )
        wait_until(lambda: server.http.get("/v1/dialogs/d").json().get("closed_by") == "idle")
        wait_until(lambda: server.http.get("/readyz").is_success)
        url = server.get_clickhouse_url()
        assert server.stop() == 0
        assert not is_listening(url)
