"""Handoffs through two real Rasa servers. `make test-rasa` installs Rasa and runs this file.

Only the customer's chat window and the bot's action server are imitations.
"""

import json
import os
import shutil
import subprocess
import threading
from collections import defaultdict
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest

from tests.support.server import TOKEN, Server, wait_until
from tools.broker import find_free_port
from turnwatch_core.files import read_dialogs

ROOT = Path(__file__).parents[2]
ASSISTANTS = ("shop", "bank")
RASA_TOKEN = "rasa-token"
REQUEST = "I want to talk to a real person"
TRANSFER_REPLY = "Transferring you to billing-1."
BOT_CONFIG = {
    "recipe": "default.v1",
    "language": "en",
    "pipeline": [{"name": "KeywordIntentClassifier"}, {"name": "FallbackClassifier"}],
    "policies": [{"name": "RulePolicy"}],
}


class Peers(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = defaultdict(list)  # by assistant and sender id


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, answer = json.loads(self.rfile.read(int(self.headers["content-length"]))), {}
        if self.path == "/action":
            entities = body["tracker"]["latest_message"]["entities"]
            [agent] = [item["value"] for item in entities if item["entity"] == "turnwatch_agent"]
            reply = {"text": f"Transferring you to {agent}."}
            answer = {"events": [{"event": "pause"}], "responses": [reply]}
        else:
            self.server.replies[self.path.strip("/"), body["recipient_id"]].append(body["text"])
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


class RasaServer:
    def __init__(self, directory, assistant_id):
        self.directory = shutil.copytree(ROOT / "tests/rasa/bot", directory / assistant_id)
        self.assistant_id = assistant_id
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, params={"token": RASA_TOKEN}, timeout=60)

    def start(self, turnwatch_url, peers_url, stack):
        broker = {"type": "turnwatch_broker.TurnwatchBroker", "url": turnwatch_url, "token": TOKEN}
        files = {
            "config": BOT_CONFIG | {"assistant_id": self.assistant_id},
            "credentials": {"rest": None, "callback": {"url": f"{peers_url}/{self.assistant_id}"}},
            "endpoints": {
                "action_endpoint": {"url": f"{peers_url}/action"},
                "event_broker": broker,
            },
        }
        for name, content in files.items():
            (self.directory / f"{name}.yml").write_text(json.dumps(content))
        rasa = os.environ["RASA_COMMAND"]
        overrides = {"RASA_TELEMETRY_ENABLED": "false", "PYTHONPATH": str(ROOT / "deploy/rasa")}
        options = {"cwd": self.directory, "env": os.environ | overrides}
        subprocess.run([rasa, "train", "--data", "data.yml"], check=True, **options)
        address = ["--interface", "127.0.0.1", "--port", str(self.port)]
        self.process = subprocess.Popen(
            [rasa, "run", "--enable-api", "--auth-token", RASA_TOKEN, *address], **options
        )
        stack.callback(self.process.wait)
        stack.callback(self.process.kill)

    def is_ready(self):
        assert self.process.poll() is None
        with suppress(httpx.TransportError):
            return self.http.get("/status").is_success

    def send_message(self, sender_id, text, channel="callback"):
        message = {"sender": sender_id, "message": text}
        self.http.post(f"/webhooks/{channel}/webhook", json=message).raise_for_status()


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rasa")
    bots = {name: RasaServer(directory, name) for name in ASSISTANTS}
    config = '[policy]\nmode = "live"\n' + "".join(
        f'[connectors.rasa.assistants.{name}]\nurl = "{bot.url}"\ntoken = "{RASA_TOKEN}"\n'
        for name, bot in bots.items()
    )
    with ExitStack() as stack:
        peers = stack.enter_context(Peers())
        threading.Thread(target=peers.serve_forever, daemon=True).start()
        stack.callback(peers.shutdown)
        server = stack.enter_context(Server(directory / "turnwatch", config))
        server.http.put("/v1/agents/billing-1", json={"capacity": 20}).raise_for_status()
        for bot in bots.values():
            bot.start(server.url, peers.url, stack)
        for bot in bots.values():
            wait_until(bot.is_ready, 600)
        yield server, bots, peers.replies


def list_handoffs(server, sender_id):
    return server.get("/v1/handoffs", dialog_id=sender_id)["handoffs"]


@pytest.mark.parametrize("sender_id", ["web-1", "auth0|abc123", "a/b%20c", "sms:+12025550143"])
def test_a_customer_who_asks_is_transferred_once(deployment, sender_id):
    server, bots, replies = deployment
    bots["shop"].send_message(sender_id, "hello")
    bots["shop"].send_message(sender_id, REQUEST)
    wait_until(lambda: TRANSFER_REPLY in replies["shop", sender_id])
    [handoff] = wait_until(
        lambda: [row for row in list_handoffs(server, sender_id) if row["picked_up_at"]]
    )
    assert (handoff["bot_id"], handoff["agent_id"]) == ("shop", "billing-1")
    assert replies["shop", sender_id] == [
        "Hello. How can I help?",
        "Sorry, I did not understand that.",
        TRANSFER_REPLY,
    ]


def test_two_bots_with_one_sender_id_each_transfer_their_own_customer(deployment):
    _, bots, replies = deployment
    bots["shop"].send_message("both", "hello")
    bots["bank"].send_message("both", REQUEST)
    wait_until(lambda: TRANSFER_REPLY in replies["bank", "both"])
    assert replies["shop", "both"] == ["Hello. How can I help?"]


def test_a_paused_conversation_stays_with_its_agent(deployment):
    server, bots, _ = deployment
    bots["shop"].send_message("paused", "hello")
    bots["shop"].http.post("/conversations/paused/tracker/events", json={"event": "pause"})
    bots["shop"].send_message("paused", REQUEST)
    assert server.wait_for_dialog("paused", 3)["with_human"]
    assert list_handoffs(server, "paused") == []


@pytest.mark.parametrize(
    ("sender_id", "channel", "cause"),
    [("rest-1", "rest", "channel `rest`"), ("pat example", "callback", "does not decode")],
)
def test_a_transfer_that_cannot_reach_the_customer_says_why(deployment, sender_id, channel, cause):
    server, bots, _ = deployment
    bots["shop"].send_message(sender_id, REQUEST, channel)
    wait_until(lambda: cause in str(list_handoffs(server, sender_id)))


def test_the_default_sender_raises_an_alert_and_is_not_transferred(deployment):
    server, bots, replies = deployment
    bots["shop"].send_message("default", REQUEST)
    wait_until(lambda: "many customers" in str(server.get("/v1/alerts")))
    server.wait_for_dialog("default", 2)
    assert {row["status"] for row in list_handoffs(server, "default")} <= {"shadow"}
    assert TRANSFER_REPLY not in replies["shop", "default"]


def test_a_tracker_is_read_as_a_file(deployment, tmp_path):
    _, bots, _ = deployment
    bots["bank"].send_message("exported", "hello")
    path = tmp_path / "tracker.json"
    path.write_text(bots["bank"].http.get("/conversations/exported/tracker").text)
    [dialog] = read_dialogs(path)
    assert [(turn.role, turn.bot_id) for turn in dialog.turns] == [
        ("user", "bank"),
        ("bot", "bank"),
    ]
