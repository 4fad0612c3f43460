"""Masking by context and its commands, through a running server in each runtime."""

import json
import time

import pytest

from tests.support.cluster import Cluster
from tests.support.pipeline import make_bot_turn, make_user_turn
from tests.support.server import TOKEN, Server, run_turnwatch, wait_until
from turnwatch_storage.database import Database


@pytest.fixture(scope="module")
def server(new_server, tmp_path_factory):
    directory = tmp_path_factory.mktemp("masking")
    with new_server(directory, "", module="tests.support.scripted") as server:
        yield server


def run_command(server, *arguments):
    return run_turnwatch(*arguments, "--url", server.url, "--token", TOKEN)


def get_answers(server, dialog_id, turn_count):
    turns = server.wait_for_dialog(dialog_id, turn_count)["turns"]
    return [turn["text"] for turn in turns if turn["role"] == "user"]


def test_questions_outlive_a_crash(server):
    server.send(make_bot_turn("Password?", "password"), make_bot_turn("Order number?", "order"))
    server.kill()
    server.start()
    server.send(make_user_turn("sunshine", "password"), make_user_turn("48213", "order"))
    assert get_answers(server, "password", 2) == ["[password]"]
    assert get_answers(server, "order", 2) == ["48213"]


@pytest.fixture
def second_gateway(server, tmp_path):
    if not isinstance(server, Cluster):
        pytest.skip("the embedded runtime is one process")
    gateway = Server(tmp_path, **server.settings | {"port": 0})
    gateway.module = server.module
    with gateway:
        wait_until(lambda: gateway.http.get("/readyz").is_success)
        yield gateway


def test_question_and_answer_may_reach_different_processes(server, second_gateway):
    exchanges = [
        (server.send, "What is your order number?", server.produce, "48213"),
        (server.produce, "What is your password?", server.send, "sunshine"),
        (server.send, "Who am I speaking with?", server.produce, "zebulon"),
    ]
    for index, (send_question, question, send_answer, answer) in enumerate(exchanges):
        send_question(make_bot_turn(question, "shared"))
        server.wait_for_dialog("shared", 2 * index + 1)
        send_answer(make_user_turn(answer, "shared"))
        answers = get_answers(server, "shared", 2 * index + 2)
    assert answers == ["48213", "[password]", "[name]"]

    for question, answer in (("Order number?", "48213"), ("Password?", "summer")):
        server.send(make_bot_turn(question, "gateways"))
        second_gateway.send(make_user_turn(answer, "gateways"))  # with no pause
    assert get_answers(server, "gateways", 4) == ["48213", "[password]"]


def test_an_answer_is_masked_in_storage_when_its_question_arrives_later(server):
    now = time.time()
    server.send(make_user_turn("it is sunshine", "late", timestamp=now))
    assert get_answers(server, "late", 1) == ["it is sunshine"]
    server.send(make_bot_turn("What is your password?", "late", timestamp=now - 5))
    wait_until(lambda: get_answers(server, "late", 2) == ["it is [password]"])
    wait_until(lambda: "sunshine" not in repr(server.wait_for_dialog("late", 2)))


def test_remask_masks_what_an_earlier_release_stored(server):
    database, now = Database(server.get_clickhouse_url()), time.time()
    key = {"dialog_id": "old", "episode": int(now) - 7200}
    turns = [
        key | {"turn_id": str(index), "turn": index, "role": role, "text": text, "arrival": now}
        for index, (role, text) in enumerate([("bot", "Your PIN?"), ("user", "it is 59183")])
    ]
    database.insert("turns", turns)
    times = {"started_at": now, "updated_at": now}
    database.insert("dialogs", [key | times | {"last_message": "it is 59183"}])
    database.insert("handoffs", [key | {"requested_at": now, "recent_turns": turns}])
    letter = {"letter_id": "old", "at": now, "value": json.dumps(turns[1])}
    database.insert("dead_letters", [letter])

    assert "masked more in 1 turns" in run_command(server, "remask").stdout
    for table, column in [
        *(("turns", "text"), ("handoffs", "recent_turns")),
        *(("dialogs", "last_message"), ("recent_dialogs", "last_message")),
    ]:
        rows = repr(database.execute(f"SELECT {column} FROM {table} WHERE dialog_id = 'old'"))
        assert "it is [digits]" in rows
        assert "59183" not in rows
    [(value,)] = database.execute("SELECT value FROM dead_letters WHERE letter_id = 'old'")
    assert json.loads(value) == turns[1] | {"text": "it is [digits]"}


def test_a_customer_is_previewed_and_exported_under_another_spelling(server):
    server.send(make_user_turn("marzipan", "exported", customer_id="+12025550143"))
    preview = run_command(server, "erase", "--customer", "+1 202 555 0143", "--dry-run")
    assert preview.stdout == "Would erase exported\n"
    export = json.loads(run_command(server, "export-customer", "+1 (202) 555-0143").stdout)
    assert [turn["text"] for turn in export["tables"]["turns"]] == ["marzipan"]


def test_finding_nothing_has_its_own_exit_status_and_is_audited(server):
    assert run_command(server, "erase", "--customer", "nobody").returncode == 3
    [action] = server.get("/v1/actions", kind="erase", refused=True)["actions"]
    assert action["detail"]["customer_id"].startswith("anon-")
