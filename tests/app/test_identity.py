"""Ids, retries and return addresses, through a real server."""

import json
import time

import pytest

from tests.support.pipeline import (
    make_assignment,
    make_bot_turn,
    make_end,
    make_feedback,
    make_request,
    make_user_turn,
)
from tests.support.scripted import ScriptedServer
from tests.support.server import TOKEN, run_turnwatch, wait_until
from turnwatch import Client

REMEMBER_SECONDS = 0.2
CONFIG = f"""
remember_seconds = {REMEMBER_SECONDS}
route_deadline_seconds = 20
[policy]
mode = "live"
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory, receiver):
    with ScriptedServer(tmp_path_factory.mktemp("identity"), CONFIG + receiver.config) as server:
        yield server


def route_turn(server, turn, **headers):
    return server.http.post("/v1/route", json=turn, headers=headers).raise_for_status().json()


def wait_for_dialog(server, dialog_id, check=bool, **query):
    def get_checked_dialog():
        response = server.http.get(f"/v1/dialogs/{dialog_id}", params=query)
        return response.is_success and check(response.json()) and response.json()

    return wait_until(get_checked_dialog)


def wait_until_forgotten(server, dialog_id, **query):
    wait_for_dialog(server, dialog_id, lambda dialog: dialog["state"] == "closed", **query)
    time.sleep(REMEMBER_SECONDS)


def get_texts(dialog):
    return [turn["text"] for turn in dialog["turns"]]


def test_two_bots_dialogs_with_one_id_are_told_apart_by_bot_id(server):
    clients = {bot: Client(server.url, TOKEN, bot_id=bot) for bot in ("shop", "bank")}
    for bot, client in clients.items():
        assert client.route("77", bot, timeout=20, turn_id="1").decision == "continue"
        assert get_texts(wait_for_dialog(server, "77", bot_id=bot)) == [bot]
    for response in (server.http.get("/v1/dialogs/77"), server.http.post("/v1/dialogs/77/handoff")):
        assert (response.status_code, "bank, shop" in response.text) == (409, True)
    server.http.post("/v1/dialogs/77/handoff?bot_id=shop").raise_for_status()
    decisions = [client.route("77", "more", timeout=20).decision for client in clients.values()]
    assert decisions == ["handoff", "continue"]
    wait_until(lambda: server.get("/v1/handoffs", dialog_id="77", bot_id="shop")["handoffs"])
    assert server.get("/v1/handoffs", dialog_id="77", bot_id="bank")["handoffs"] == []

    for bot, client in clients.items():
        client.end("77")
        client.close()
        wait_until_forgotten(server, "77", bot_id=bot)
    server.send(make_feedback("77", bot_id="shop", nps=2))
    wait_for_dialog(server, "77", lambda dialog: dialog["labels"] == {"nps": 2}, bot_id="shop")
    assert server.get("/v1/dialogs/77", bot_id="bank")["labels"] == {}
    lines = [line for line in server.get("/v1/export")["dialogs"] if line["dialog_id"][:2] == "77"]
    assert {line["turns"][0]["text"]: line["labels"] for line in lines} == {
        "shop": {"nps": 2},
        "bank": {},
    }


def test_webhooks_alone_carry_the_id_as_it_was_sent(server, receiver):
    source_id = "sms:+12025550188"
    dialog_id = route_turn(server, make_request(source_id))["dialog_id"]
    wait_until(lambda: receiver.get_calls(dialog_id))
    wait_for_dialog(server, source_id)
    server.http.post(f"/v1/dialogs/{source_id}/cancel").raise_for_status()
    wait_until(lambda: len(receiver.get_calls(dialog_id)) == 2)
    assert [
        (payload["type"], payload["data"]["source_dialog_id"])
        for _, payload, _ in receiver.get_calls(dialog_id)
    ] == [("dialog.handoff", source_id), ("dialog.handoff_cancelled", source_id)]
    stored = server.get("/v1/handoffs"), server.get(f"/v1/dialogs/{dialog_id}")
    assert "5550188" not in json.dumps(stored)


def test_a_retry_gets_its_first_score_and_the_current_decision(server):
    turn, header = make_user_turn("risk 0.5", "retried"), {"Idempotency-Key": "first"}
    first = route_turn(server, turn, **header)
    wait_for_dialog(server, "retried")
    server.http.post("/v1/dialogs/retried/handoff").raise_for_status()
    again = route_turn(server, turn, **header)
    assert (first["decision"], again["decision"]) == ("continue", "handoff")
    assert (again["turn_id"], again["risk"]) == (first["turn_id"], 0.5)
    assert route_turn(server, turn, **{"Idempotency-Key": "second"})["turn"] == 1

    answers = [route_turn(server, turn) for _ in range(2)]
    assert [(answer["probable_retry"], answer["decision"]) for answer in answers] == [
        (False, "handoff"),
        (True, "handoff"),
    ]


def test_each_text_under_one_turn_id_gets_its_own_answer(server):
    def route_text(text, **fields):
        answer = route_turn(server, make_user_turn(text, "revised", turn_id="1", **fields))
        return answer["turn"], answer["risk"]

    assert route_text("risk 0.1", final=False) == (None, None)
    assert route_text("risk 0.2") == (0, 0.2)
    assert route_text("risk 0.3", revision=1) == (0, 0.3)
    assert route_text("risk 0.4", revision=1) == (1, 0.4)
    server.send(make_assignment("a1", "revised"))
    dialog = wait_for_dialog(server, "revised", lambda dialog: dialog["assignments"])
    assert get_texts(dialog) == ["risk 0.3", "risk 0.4"]
    assert [(row["agent_id"], row["turn_count"]) for row in dialog["assignments"]] == [("a1", 2)]


def test_an_overlapping_export_is_stored_once_and_found_by_its_own_time(server, tmp_path):
    yesterday = int(time.time()) - 86_400
    turns = {
        dialog_id: [
            make_user_turn("hi", dialog_id, turn_id="1", timestamp=yesterday + index),
            make_bot_turn("hello", dialog_id, turn_id="2", timestamp=yesterday + index + 1),
        ]
        for index, dialog_id in enumerate(["both", "second"])
    }
    server.send(*turns["both"], make_end("both"))
    wait_until_forgotten(server, "both")
    path = tmp_path / "export.jsonl"
    path.write_text("\n".join(map(json.dumps, turns["both"] + turns["second"])))
    result = run_turnwatch("replay", path, "--url", server.url, "--token", TOKEN, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    wait_until_forgotten(server, "second")
    lines = server.get("/v1/export", since=yesterday, until=yesterday + 60)["dialogs"]
    assert [(line["dialog_id"], len(line["turns"])) for line in lines] == [
        ("both", 2),
        ("second", 2),
    ]


def test_exporting_and_erasing_a_customer_spare_another_bots_dialog_with_their_id(server):
    bots = ("shop", "bank", "post")
    server.send(*(make_request("88", bot_id=bot, customer_id=bot, turn_id="1") for bot in bots))
    export = server.http.post("/v1/customer-exports", json={"customer_id": "post"}).json()
    assert [turn["bot_id"] for turn in export["tables"]["turns"]] == ["post"]
    assert server.http.post("/v1/erasures", json={"dialog_id": "88"}).status_code == 422
    for subject in ({"customer_id": "post"}, {"dialog_id": "88", "bot_id": "bank"}):
        assert server.http.post("/v1/erasures", json=subject).json() == {"erased": ["88"]}
    answer = route_turn(server, make_user_turn("still here", "88", bot_id="shop", turn_id="2"))
    assert answer["decision"] == "handoff"
    dialog = wait_for_dialog(server, "88", lambda dialog: len(dialog["turns"]) == 2)
    assert dialog["bot_id"] == "shop"
    handoffs = server.get("/v1/handoffs", dialog_id="88")["handoffs"]
    assert [handoff["bot_id"] for handoff in handoffs] == ["shop"]
    for bot in ("bank", "post"):
        assert server.http.get(f"/v1/dialogs/88?bot_id={bot}").status_code == 404
