"""The client against a loopback server that can be down, slow or refusing."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import MappingProxyType

import numpy
import pydantic
import pytest

from tests.support.server import wait_until
from turnwatch import Client, Decision
from turnwatch.client import sender


class FakeServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status, self.response_body = 202, b"{}"
        self.responding = threading.Event()
        self.responding.set()
        self.received, self.accepted = [], []


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        items, status = body if isinstance(body, list) else [body], self.server.status
        self.server.received += items
        self.server.responding.wait()
        self.server.accepted += items * (status == 202)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(self.server.response_body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with FakeServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.responding.set()
        server.shutdown()


@pytest.fixture
def client(server):
    client = Client(server.url, "token", bot_id="shop")
    yield client
    client.close(0)


def test_events_survive_an_outage_in_order_and_with_the_same_ids(server, client):
    server.status = 503
    for number in range(200):
        client.turn("d", "user", str(number))
    client.end("d", outcome="solved")
    wait_until(lambda: server.received)
    server.status = 202
    assert client.flush(30)
    *turns, end = server.accepted
    assert [turn["text"] for turn in turns] == list(map(str, range(200)))
    assert turns[0] == server.received[0]
    assert (turns[0]["bot_id"], end["outcome"], client.dropped) == ("shop", "solved", 0)


def test_a_server_that_hangs_costs_a_route_only_its_timeout(server, client):
    server.responding.clear()
    client.turn("d", "bot", "Hello")
    assert client.route("d", "help", timeout=0.2) == Decision("no_decision")
    server.responding.set()
    assert client.flush(30)
    assert len({turn["turn_id"] for turn in server.accepted if turn["text"] == "help"}) == 1


def test_an_answer_that_is_not_a_decision_is_no_decision(server, client):
    server.response_body = b"<html>"
    assert client.route("d", "help").decision == "no_decision"


def test_a_bad_event_is_logged_and_costs_no_other(server, client, caplog):
    client.turn("d", "robot", "a")
    client.turn("d", "user", object())
    client.turn("d", "user", "\ud800")
    client.turn("d", "user", numpy.str_("b"), asr_confidence=numpy.float32(0.5))
    assert client.flush(30)
    assert [(turn["text"], turn["asr_confidence"]) for turn in server.accepted] == [("b", 0.5)]
    assert client.dropped == 3
    assert "field `role`" in caplog.text


def test_a_rejected_payload_does_not_block_the_queue(server, client):
    server.status = 422
    client.twilio({"CallSid": ""})
    assert client.flush(30)
    assert client.dropped == 1


def test_the_queue_is_bounded(server, client, monkeypatch):
    monkeypatch.setattr(sender, "_MAX_QUEUED_BYTES", 10_000)
    server.responding.clear()
    for _ in range(100):
        client.turn("d", "user", "x" * 900)
    assert client.dropped == 91


def test_libraries_objects_are_sent_as_json(server, client):
    message = pydantic.create_model("Message", role=str, content=str)
    client.messages("d", [message(role="assistant", content="Hi")])
    client.twilio(MappingProxyType({"CallSid": "CA1"}), "Hi")
    assert client.flush(30)
    assert server.accepted[0]["messages"] == [{"role": "assistant", "content": "Hi"}]
    assert server.accepted[1]["form"] == {"CallSid": "CA1"}


def test_a_forking_script_delivers_before_it_exits_and_stays_light(server):
    script = f"""
import os, sys
from turnwatch import Client
client = Client("{server.url}", "token")
child = os.fork()
client.turn("d", "user", "parent" if child else "child")
assert not {{"torch", "numpy", "fastapi"}} & set(sys.modules)
if child:
    os.wait()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
    assert sorted(turn["text"] for turn in server.accepted) == ["child", "parent"]
