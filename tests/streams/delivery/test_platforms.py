"""The senders, against loopback imitations of the two APIs."""

import asyncio
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from tests.support.platforms import CHATWOOT
from turnwatch_core.errors import UnavailableError
from turnwatch_core.records import Alert, Handoff
from turnwatch_core.redaction import compute_pseudonym
from turnwatch_core.settings import Connectors
from turnwatch_streams.delivery.destinations import build_platform_destinations


class Platforms(ThreadingHTTPServer):
    """Carries out every call, but answers the one numbered `failing_call` with a 502."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.calls, self.failing_call = 0, None
        self.triggered, self.notes = [], []
        self.status, self.assignee, self.team = "pending", None, None
        self.may_read = True
        self.tracker = {"events": [{"event": "user"}], "latest_input_channel": "socketio"}

    def handle_rasa(self, path, query, body):
        assert query["token"] == ["rasa-token"]
        if path.endswith("/trigger_intent"):
            assert query["output_channel"] == ["latest"]
            self.triggered.append((path, body))
        return 200, self.tracker | {"triggered": self.triggered}

    def handle_chatwoot(self, action, body):
        if action == "toggle_status":
            self.status = body.get("status") or {"open": "resolved"}.get(self.status, "open")
        elif action == "assignments" and "assignee_id" in body:
            self.assignee = body["assignee_id"] if body["assignee_id"] in (7, 8, 9) else None
            return 200, self.assignee and {"id": self.assignee}
        elif action == "assignments":
            self.team = body["team_id"] if body["team_id"] < 10 else None
            return 200, self.team and {"id": self.team}
        elif body:
            self.notes.append(body)
        elif not self.may_read:
            return 401, {}
        elif action == "assignable_agents":
            return 200, {"payload": [{"id": 7}, {"id": 9}]}
        elif action == "12":
            meta = {"assignee": self.assignee and {"id": self.assignee}}
            return 200, {"id": 12, "inbox_id": 8, "status": self.status, "meta": meta}
        return 200, {"payload": self.notes}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        url = urlsplit(self.path)
        if url.path.startswith("/api/v1/accounts/3/"):
            assert self.headers["api-access-token"] == "chatwoot-token"
            status, answer = self.server.handle_chatwoot(url.path.rpartition("/")[2], body)
        else:
            status, answer = self.server.handle_rasa(url.path, parse_qs(url.query), body)
        self.server.calls += 1
        self.send_response(502 if self.server.calls == self.server.failing_call else status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def platforms():
    with Platforms() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def make_handoff(dialog_id, **fields):
    fixed = {"episode": 1, "ordinal": 0, "turn": 3, "requested_at": 0, "risk": 0.91}
    fixed |= {"handoff_id": "h1", "trigger": "risk", "status": "transferred"}
    return Handoff(dialog_id=dialog_id, **fixed | fields)


def deliver_record(platforms, record, attempts=3, delivery_id="h1", team_id=4, **rasa):
    """The names of the destinations that accepted the record."""
    url = f"http://127.0.0.1:{platforms.server_port}"
    chatwoot = CHATWOOT.model_dump() | {
        "url": url,
        "api_token": "chatwoot-token",
        "team_id": team_id,
    }
    server = {"url": url, "token": "rasa-token"} | rasa
    assistants = {"shop": server | {"url": f"{url}/shop"}}
    settings = Connectors(rasa=server | {"assistants": assistants}, chatwoot=chatwoot)
    accepting = [
        destination
        for destination in build_platform_destinations(settings)
        if destination.accepts(record)
    ]

    async def send():
        async with httpx.AsyncClient() as http:
            for destination in accepting * attempts:
                try:
                    await destination.send(http, delivery_id, record)
                except httpx.HTTPStatusError as error:
                    assert error.response.status_code == 502

    asyncio.run(send())
    return [destination.name for destination in accepting]


@pytest.mark.parametrize("failing_call", [None, 1, 2])
def test_rasa_is_triggered_once_however_often_it_is_tried(platforms, failing_call):
    platforms.failing_call = failing_call
    assert deliver_record(
        platforms, make_handoff("web:1", bot_id="rasa", agent_id="billing-1")
    ) == ["Rasa"]
    [(path, body)] = platforms.triggered
    assert path == "/conversations/web:1/trigger_intent"
    assert (body["name"], body["entities"]["turnwatch_agent"]) == ("turnwatch_handoff", "billing-1")


@pytest.mark.parametrize(
    ("sender_id", "bot_id", "path"),
    [
        ("model?x#", "rasa", "/conversations/model%3Fx%23"),
        ("auth0|abc", "rasa", "/conversations/auth0|abc"),
        ("sms:+12025550143", "shop", "/shop/conversations/sms:+12025550143"),
    ],
)
def test_a_conversation_is_addressed_on_its_own_server(platforms, sender_id, bot_id, path):
    deliver_record(platforms, make_handoff("anon", bot_id=bot_id, source_dialog_id=sender_id))
    assert [call[0] for call in platforms.triggered] == [f"{path}/trigger_intent"]


@pytest.mark.parametrize(
    ("tracker", "message"),
    [({"latest_input_channel": "rest"}, "channel `rest`"), ({"events": []}, "no conversation")],
)
def test_a_transfer_that_rasa_would_lose_fails_with_the_cause(platforms, tracker, message):
    platforms.tracker |= tracker
    with pytest.raises(UnavailableError, match=message):
        deliver_record(platforms, make_handoff("web:1", bot_id="rasa"))
    assert platforms.triggered == []


def test_a_transfer_action_that_needs_no_reply_runs_on_any_channel(platforms):
    platforms.tracker["latest_input_channel"] = "rest"
    deliver_record(platforms, make_handoff("web:1", bot_id="rasa"), require_output_channel=False)
    assert len(platforms.triggered) == 1


def test_a_paused_rasa_conversation_stays_with_its_agent(platforms):
    platforms.tracker["paused"] = True
    deliver_record(platforms, make_handoff("web:1", bot_id="rasa"))
    assert platforms.triggered == []


@pytest.mark.parametrize(
    "sender_id", ["..", "../../model", compute_pseudonym("+12025550143", b"key")]
)
def test_a_sender_that_cannot_be_addressed_fails_the_delivery(platforms, sender_id):
    with pytest.raises(UnavailableError, match="sender id"):
        deliver_record(platforms, make_handoff(sender_id, bot_id="rasa"))
    assert platforms.calls == 0


@pytest.mark.parametrize("failing_call", [None, 1, 2, 3, 4, 5, 6])
def test_chatwoot_ends_open_assigned_and_with_one_note(platforms, failing_call):
    platforms.failing_call = failing_call
    assert deliver_record(platforms, make_handoff("chatwoot-3-12", agent_id="9")) == ["Chatwoot"]
    assert (platforms.status, platforms.assignee, platforms.team) == ("open", 9, None)
    assert [note["private"] for note in platforms.notes] == [True]


@pytest.mark.parametrize("agent_id", [None, "77", "billing-1"])
def test_the_team_gets_what_no_chatwoot_agent_does(platforms, agent_id):
    platforms.may_read = False
    deliver_record(platforms, make_handoff("chatwoot-3-12", agent_id=agent_id), attempts=1)
    assert (platforms.assignee, platforms.team, len(platforms.notes)) == (None, 4, 1)


@pytest.mark.parametrize(("status", "expected"), [("open", 7), ("pending", 9)])
def test_an_open_chatwoot_conversation_stays_with_its_assignee(platforms, status, expected):
    platforms.status, platforms.assignee = status, 7
    deliver_record(platforms, make_handoff("chatwoot-3-12", agent_id="9"))
    assert platforms.assignee == expected


def test_a_second_transfer_moves_what_the_first_assigned(platforms):
    deliver_record(platforms, make_handoff("chatwoot-3-12", agent_id="7"))
    deliver_record(platforms, make_handoff("chatwoot-3-12", agent_id="9"), delivery_id="h1-2")
    assert platforms.assignee == 9


@pytest.mark.parametrize(
    ("status", "change", "ending", "expected"),
    [
        ("pending", {}, {}, "pending"),
        ("open", {}, {}, "open"),
        ("pending", {"assignee": 7}, {}, "open"),
        ("pending", {"status": "resolved"}, {}, "resolved"),
        ("pending", {"reply": {"sender": {"type": "user", "id": 9}}}, {}, "open"),
        ("pending", {}, {"handoff_id": "h0"}, "open"),
        ("pending", {}, {"status": "abandoned"}, "open"),
    ],
    ids=["unanswered", "no bot", "taken", "resolved", "answered", "superseded", "abandoned"],
)
def test_a_cancellation_returns_only_an_unanswered_transfer_to_the_bot(
    platforms, status, change, ending, expected
):
    platforms.status = status
    deliver_record(platforms, make_handoff("chatwoot-3-12", agent_id="9"), attempts=1)
    vars(platforms).update(change)
    platforms.notes += filter(None, [change.get("reply")])
    cancelled = make_handoff("chatwoot-3-12", agent_id="9", **{"status": "cancelled"} | ending)
    deliver_record(platforms, cancelled, attempts=1, delivery_id="h1-cancelled")
    assert platforms.status == expected


def test_a_cancellation_does_not_trigger_rasas_transfer(platforms):
    assert deliver_record(platforms, make_handoff("web:1", bot_id="rasa", status="cancelled")) == []


def test_an_agent_outside_the_inbox_is_replaced_by_the_team(platforms):
    deliver_record(platforms, make_handoff("chatwoot-3-12", agent_id="8"))
    assert (platforms.assignee, platforms.team) == (None, 4)


@pytest.mark.parametrize(("team_id", "message"), [(None, "agent 8 is not"), (44, "no team 44")])
def test_a_transfer_that_reaches_nobody_fails_with_the_cause(platforms, team_id, message):
    with pytest.raises(UnavailableError, match=message):
        deliver_record(platforms, make_handoff("chatwoot-3-12", agent_id="8"), team_id=team_id)
    assert (platforms.status, platforms.assignee, platforms.notes) == ("open", None, [])


def test_a_handoffs_own_team_outranks_the_configured_one(platforms):
    deliver_record(platforms, make_handoff("chatwoot-3-12", team="7"))
    assert (platforms.assignee, platforms.team) == (None, 7)


def test_a_note_holds_no_markup(platforms):
    reason = 'said "{{contact.email}} [x](mention://user/1/x) <b>"'
    deliver_record(platforms, make_handoff("chatwoot-3-12", reasons=[reason]))
    first, quoted = platforms.notes[0]["content"].splitlines()
    assert "91%" in first
    assert not set(quoted) & set("{}[]()<>/")


def test_other_platforms_dialogs_and_alerts_are_not_accepted(platforms):
    alert = Alert(kind="drift", title="", detail="", since=0, bot_id="rasa")
    for record in (make_handoff("d", bot_id="bank"), make_handoff("chatwoot-4-12"), alert):
        assert deliver_record(platforms, record) == []


def test_a_second_transfer_of_one_handoff_reaches_the_platform_once(platforms):
    for delivery_id in ("h1", "h1-2"):
        deliver_record(platforms, make_handoff("web:1", bot_id="rasa"), delivery_id=delivery_id)
        deliver_record(platforms, make_handoff("chatwoot-3-12"), delivery_id=delivery_id)
    assert (len(platforms.triggered), len(platforms.notes)) == (2, 2)


def test_a_transfer_that_the_first_release_delivered_is_not_repeated(platforms):
    platforms.triggered.append("tw-" + hashlib.sha256(b"h1").hexdigest()[:12])
    deliver_record(platforms, make_handoff("web:1", bot_id="rasa"))
    assert len(platforms.triggered) == 1
