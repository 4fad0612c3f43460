"""`turnwatch grafana push`, against a stand-in for Grafana's HTTP API on loopback."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.server import run_turnwatch

TOKEN = "glsa_secret"
CLICKHOUSE = {"name": "Scores", "uid": "abc", "type": "grafana-clickhouse-datasource"}


class Grafana(HTTPServer):
    """Served under /grafana, as behind a proxy."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/grafana"
        self.datasources = [{"name": "Metrics", "uid": "p", "type": "prometheus"}, CLICKHOUSE]
        self.folders, self.dashboards, self.groups = {}, {}, {}

    def handle_request(self, method, path, body):
        match method, path.removeprefix("/grafana/api/").split("/"):
            case "GET", ["datasources"]:
                return 200, self.datasources
            case "GET", ["folders", uid] if uid in self.folders:
                return 200, self.folders[uid]
            case "POST", ["folders"] if body["uid"] not in self.folders:
                self.folders[body["uid"]] = body
                return 200, body
            case "GET", ["dashboards", "uid", uid] if uid in self.dashboards:
                return 200, self.dashboards[uid]
            case "POST", ["dashboards", "db"] if body["folderUid"] in self.folders:
                uid = body["dashboard"]["uid"]
                version = (
                    self.dashboards[uid]["dashboard"]["version"] if uid in self.dashboards else 0
                )
                if version and not body["overwrite"]:
                    return 412, {"message": "version mismatch"}
                saved = body["dashboard"] | {"id": 7, "version": version + 1}
                self.dashboards[uid] = {
                    "dashboard": saved,
                    "meta": {"folderUid": body["folderUid"]},
                }
                return 200, {"status": "success"}
            case "PUT", ["v1", "provisioning", "folder", uid, "rule-groups", name] if (
                uid in self.folders
            ):
                self.groups[name] = body
                return 200, body
        return 404, {"message": "not found"}

    def push(self, *options, token=TOKEN):
        return run_turnwatch("grafana", "push", self.url, "--token", token, *options)

    def dump_contents(self):
        return json.dumps([self.folders, self.dashboards, self.groups])


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        status, answer = 401, {"message": "Invalid API key"}
        if self.headers["authorization"] == f"Bearer {TOKEN}":
            status, answer = self.server.handle_request(self.command, self.path, body)
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def grafana():
    with Grafana() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def test_pushing_twice_changes_nothing(grafana):
    assert grafana.push().stdout.count("created") == 5
    assert len(grafana.groups["turnwatch"]["rules"]) == 3
    pushed = grafana.dump_contents()
    assert '"uid": "abc"' in pushed and '"datasourceUid": "abc"' in pushed
    assert "turnwatch-clickhouse" not in pushed

    assert grafana.push().stdout.count("unchanged") == 5
    assert grafana.dump_contents() == pushed


def test_an_update_leaves_a_moved_dashboard_where_it_is(grafana):
    grafana.push()
    grafana.folders["team"] = {}
    grafana.dashboards["turnwatch-floor"]["meta"]["folderUid"] = "team"
    assert "Live floor: updated" in grafana.push("--console-url", "https://example.com").stdout
    assert grafana.dashboards["turnwatch-floor"]["meta"]["folderUid"] == "team"
    assert "https://example.com/#dialog=" in grafana.dump_contents()


def test_the_data_source_is_never_guessed(grafana):
    grafana.datasources.append(CLICKHOUSE | {"name": "Logs", "uid": "def"})
    refused = grafana.push()
    assert (refused.returncode, "--datasource: Scores, Logs" in refused.stderr) == (2, True)
    assert not grafana.folders
    assert grafana.push("--datasource", "Logs").returncode == 0
    assert '"datasourceUid": "def"' in grafana.dump_contents()


def test_failures_name_their_cause_and_not_the_token(grafana):
    def push_and_get_error(**options):
        result = grafana.push(**options)
        assert "Traceback" not in result.stderr and "glsa" not in result.stderr
        return f"{result.returncode} {result.stderr}"

    assert push_and_get_error(token="glsa_wrong").startswith(
        "2 turnwatch: Grafana refused: Unauthorized"
    )
    assert push_and_get_error(token="glsa_\nbroken").startswith("2 turnwatch: the token")
    grafana.datasources = []
    assert push_and_get_error().startswith("2 turnwatch: Grafana has no data source")
    grafana.handle_request = lambda *_: (200, "<html>Sign in</html>")
    assert push_and_get_error().startswith("2 turnwatch: that address does not answer as Grafana")
    grafana.handle_request = lambda *_: (502, {"message": "Bad Gateway"})
    assert push_and_get_error().startswith("1 turnwatch: Grafana: Server Error 502")
    grafana.handle_request = lambda *_: 1 / 0  # drops the connection
    assert push_and_get_error().startswith("1 turnwatch: Grafana: ")
    grafana.url = grafana.url.removeprefix("http://")
    assert push_and_get_error().startswith("2 turnwatch: Grafana's address must look like")


def test_nothing_else_needs_the_extra(grafana, tmp_path):
    def run_without_extra(*arguments):
        program = (
            "import sys; sys.modules['grafana_client'] = None; import turnwatch.cli as c; c.main()"
        )
        command = [sys.executable, "-c", program, "grafana", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run_without_extra("write", "out").returncode == 0
    refused = run_without_extra("push", grafana.url, "--token", TOKEN)
    assert (refused.returncode, "[grafana]" in refused.stderr) == (2, True)
