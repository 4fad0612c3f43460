"""Each way in, against a real server."""

import asyncio
import hmac
import json
import re
import threading
import time
from base64 import b64encode
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from tests.support.platforms import CHATWOOT_CONFIG, PLATFORMS, make_chatwoot_message
from tests.support.server import TOKEN, Server, wait_until
from turnwatch import Client, load_model
from turnwatch.services import resumed_dialogs
from turnwatch_core.errors import InputError
from turnwatch_core.events import Turn
from turnwatch_core.redaction import Masker
from turnwatch_core.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"
each_platform = pytest.mark.parametrize("platform", PLATFORMS, ids=lambda platform: platform.name)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = f'{CHATWOOT_CONFIG}[connectors.retell]\napi_key = "retell-api-key-for-tests"'
    with Server(tmp_path_factory.mktemp("in"), config, route_deadline_seconds=20) as server:
        yield server


def wait_for_texts(server, dialog_id, turns):
    return [turn["text"] for turn in server.wait_for_dialog(dialog_id, turns)["turns"]]


@each_platform
def test_a_platforms_dialog_is_scored(server, platform):
    dialog_id, payloads = platform.build_payloads(1, [("my parcel", "Say again?")] * 2)
    for payload in payloads * 2:
        assert server.http.post(platform.path, json=payload).status_code == 202
    turns = server.wait_for_dialog(dialog_id, 4)["turns"]
    assert [turn["text"] for turn in turns] == ["my parcel", "Say again?"] * 2
    assert all(0 <= turn["risk"] <= 1 for turn in turns)


@each_platform
def test_a_request_without_a_token_is_rejected(server, platform):
    _, payloads = platform.build_payloads(2, [("a", "b")])
    response = httpx.post(f"{server.url}/v1/connectors/{platform.name}", json=payloads[0])
    assert response.status_code == 401


@each_platform
@pytest.mark.parametrize(
    ("body", "status"),
    [(b"{", 422), (b"3", 422), (b"[" * 100_000, 422), (b" " * (2**24 + 1), 413)],
    ids=["broken", "scalar", "nested", "large"],
)
def test_bad_bodies_are_rejected(server, platform, body, status):
    assert server.http.post(platform.path, content=body).status_code == status


def test_chatwoots_signature_replaces_a_token(server):
    def post(secret):
        body, now = json.dumps(make_chatwoot_message(1, "hi", 3)).encode(), str(int(time.time()))
        signature = hmac.new(secret, f"{now}.".encode() + body, "sha256").hexdigest()
        headers = {"x-chatwoot-timestamp": now, "x-chatwoot-signature": f"sha256={signature}"}
        return httpx.post(f"{server.url}/v1/connectors/chatwoot", content=body, headers=headers)

    assert post(b"another secret").status_code == 401
    assert post(b"chatwoot-webhook-secret").status_code == 202


def test_retells_signature_replaces_a_token(server):
    def post(key):
        call = {"call_id": "retell-1", "transcript_object": [{"role": "user", "content": "hi"}]}
        body, now = json.dumps({"event": "call_ended", "call": call}), int(time.time() * 1000)
        signature = f"v={now},d={hmac.new(key, f'{body}{now}'.encode(), 'sha256').hexdigest()}"
        headers = {"x-retell-signature": signature}
        return httpx.post(f"{server.url}/v1/connectors/retell", content=body, headers=headers)

    assert post(b"another key").status_code == 401
    assert post(b"retell-api-key-for-tests").status_code == 202
    assert wait_for_texts(server, "retell-1", 1) == ["hi"]


def test_twilios_signature_is_required_once_its_token_is_set(tmp_path):
    form, url = {"CallSid": "CA1", "Digits": "1"}, "https://ivr.example.com/gather"
    signature = b64encode(hmac.digest(b"twilio-token", f"{url}CallSidCA1Digits1".encode(), "sha1"))
    server = Server(tmp_path, '[connectors.twilio]\nauth_token = "twilio-token"')
    server.module = "tests.support.scripted"
    with server:
        for sent_signature, status in (("", 422), (signature.decode(), 202)):
            callback = {"form": form, "url": url, "signature": sent_signature}
            assert server.http.post("/v1/connectors/twilio", json=callback).status_code == status


def test_a_trimmed_history_joins_the_stored_transcript(server):
    words = ["card 4111 1111 1111 1111", "Thanks", "and now?", "Wait", "ok", "Done"]
    history = [
        {"role": ("user", "assistant")[i % 2], "content": word} for i, word in enumerate(words)
    ]
    with Client(server.url, TOKEN) as client:
        for end in (2, 4, 6):
            client.messages("+12025550199", history[:end][-4:])
            server.wait_for_dialog("+12025550199", end)
    assert wait_for_texts(server, "+12025550199", 6) == ["card [card]", *words[1:]]


def test_questions_that_are_routed_and_then_resent_count_once(server):
    texts = [
        "I lost my card",
        "What is your PIN?",
        "4821",
        "Thanks",
        "and now?",
        "Wait",
        "ok",
        "Done",
    ]
    history = []
    with Client(server.url, TOKEN) as client:
        for question, reply in zip(texts[::2], texts[1::2], strict=True):
            client.route("routed", question, 30)
            history.append({"role": "user", "content": f"Context: our FAQ.\nQuestion: {question}"})
            history.append({"role": "assistant", "content": reply})
            client.messages("routed", history)
    stored = wait_for_texts(server, "routed", 8)
    assert stored[:2] + stored[3:] == texts[:2] + texts[3:]


def test_a_resumed_thread_adds_only_its_new_turns_unless_storage_hangs(monkeypatch):
    def get_dialog(*_):
        is_storage_up.wait()
        return SimpleNamespace(state="closed", episode=1, bot_id=None)

    def list_new_texts():
        history = [Turn("d", "user", text, "resent", resent=True) for text in ("old", "new")]
        return [
            turn.text for turn in asyncio.run(resumed_dialogs.drop_stored_turns(gateway, history))
        ]

    is_storage_up = threading.Event()
    rows = [{"role": "user", "text": "old", "turn_id": "1"}]
    queries = SimpleNamespace(get_dialog=get_dialog, get_transcript=lambda *_: rows)
    gateway = SimpleNamespace(queries=queries, get_public_id=str, hash_key=b"key")
    gateway.masker, gateway.settings = Masker(), Settings()
    try:
        assert list_new_texts() == ["old", "new"]
    finally:
        is_storage_up.set()
    monkeypatch.setattr(resumed_dialogs, "_TIMEOUT_SECONDS", 30)
    assert list_new_texts() == ["new"]
    gateway.masker.mask_turns([Turn("d", "user", "old", arrival=time.time())])
    gateway.queries = None  # the step remembers a recent dialog
    assert list_new_texts() == ["old", "new"]


def test_the_client_and_the_notebook_get_the_same_risk(server):
    turns = [
        {"role": "bot", "text": "How can I help?", "timestamp": time.time()},
        {"role": "user", "text": "useless, mail me@example.com", "timestamp": time.time() + 2},
    ]
    with Client(server.url, TOKEN) as client:
        client.turn("same", **turns[0])
        answer = client.route("same", turns[1]["text"], 30, timestamp=turns[1]["timestamp"])
    assert answer.decision == "continue"
    assert answer.risk == pytest.approx(load_model().score(turns)[1]["risk"], abs=1e-5)


def test_the_notebook_names_bad_input():
    with pytest.raises(InputError, match="turn 0: field `role`"):
        load_model().score([{"role": "robot"}])


def test_the_examples_in_the_docs_run(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TURNWATCH_API_TOKEN", TOKEN)
    monkeypatch.chdir(tmp_path)
    pages = "".join((DOCS / page).read_text() for page in ("connecting.md", "files.md"))
    Path("export.csv").write_text(re.search(r"```csv\n(.*?)```", pages, re.DOTALL)[1])
    names = {}
    for example in re.findall(r"```python\n(.*?)```", pages, re.DOTALL):
        exec(example.replace("http://127.0.0.1:8400", server.url), names)
    names["monitor"].close(30)
    assert names["monitor"].dropped == 0
    wait_until(lambda: server.wait_for_dialog("chat-17", 3)["state"] == "closed")
    assert len(wait_for_texts(server, "thread-31", 2)) == 2
    assert len(wait_for_texts(server, names["form"]["CallSid"], 2)) == 2
    assert len(names["scores"]) == len(names["from_file"]) == 3
