"""The API of a real server, with the starter model."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.pipeline import make_assignment, make_bot_turn, make_end, make_user_turn
from tests.support.server import Server, wait_until

ROLES = ("ingest", "viewer", "supervisor")
CONFIG = """
route_deadline_seconds = 20
[policy.bots.live]
mode = "live"
[tokens.second]
role = "supervisor"
token = "token-of-the-second"
""" + "".join(
    f'[tokens.{role}]\nrole = "{role}"\ntoken = "token-of-the-{role}"\n' for role in ROLES
)


@pytest.fixture(scope="module")
def server(tmp_path_factory, receiver):
    with Server(tmp_path_factory.mktemp("api"), CONFIG + receiver.config) as server:
        yield server


def build_auth_headers(name):
    return {"authorization": f"Bearer token-of-the-{name}"}


def route_turn(server, turn):
    return server.http.post("/v1/route", json=turn).raise_for_status().json()


def build_operator_request(dialog_id, **fields):
    return make_user_turn(
        "operator", dialog_id, operator_request=True, **{"bot_id": "live"} | fields
    )


def test_everything_under_v1_needs_a_token(server):
    paths = httpx.get(f"{server.url}/openapi.json").json()["paths"]
    calls = [(method, path) for path in paths if path.startswith("/v1") for method in paths[path]]
    assert len(calls) > 15
    for method, path in calls:
        for headers in ({}, build_auth_headers("stranger"), {"authorization": "Bearer é".encode()}):
            assert (
                server.http.request(
                    method, path, headers={"authorization": ""} | headers
                ).status_code
                == 401
            )


@pytest.mark.parametrize(
    ("method", "path", "allowed"),
    [
        ("POST", "/v1/events", {"ingest"}),
        ("GET", "/v1/dialogs", {"viewer", "supervisor"}),
        ("POST", "/v1/dialogs/nobody/claim", {"supervisor"}),
        ("PUT", "/v1/kill-switch", {"supervisor"}),
        ("GET", "/v1/actions", {"supervisor"}),
    ],
)
def test_roles(server, method, path, allowed):
    responses = {
        role: server.http.request(method, path, headers=build_auth_headers(role)) for role in ROLES
    }
    assert {role for role, answer in responses.items() if answer.status_code != 403} == allowed


def test_a_bad_item_rejects_its_request_and_harms_nothing(server):
    response = server.http.post(
        "/v1/events", json=[make_user_turn(dialog_id="bad"), {"role": "user"}]
    )
    assert response.status_code == 422
    assert response.json() == {"detail": "item 1: Object missing required field `dialog_id`"}
    server.send(make_user_turn(dialog_id="good/with?odd#id"))
    server.wait_for_dialog("good%2Fwith%3Fodd%23id")
    assert server.http.get("/v1/dialogs/bad").status_code == 404
    assert server.get("/readyz") == {"status": "ready"}
    assert 'turnwatch_rejects_total{reason="invalid"}' in server.http.get("/metrics").text


def test_a_body_past_the_limit_is_rejected(server):
    chunks = (b" " * 2**20 for _ in range(17))
    assert server.http.post("/v1/events", content=chunks).status_code == 413


def test_route_answers_a_retry_as_it_answered_the_turn(server):
    calm = route_turn(
        server, make_user_turn("what are your opening hours?", "routed", bot_id="live")
    )
    assert (calm["decision"], calm["turn"], calm["handoff"]) == ("continue", 0, False)
    first, again = (
        route_turn(server, build_operator_request("routed", turn_id="t")) for _ in range(2)
    )
    for answer in (first, again):
        assert (answer["decision"], answer["turn"], answer["handoff"]) == ("handoff", 1, True)
    assert again["risk"] == pytest.approx(first["risk"], abs=1e-5)


def test_route_reports_a_handoff_that_an_earlier_turn_caused(server):
    server.send(build_operator_request("earlier"))
    assert route_turn(server, make_user_turn("hello?", "earlier"))["decision"] == "handoff"


def test_in_shadow_mode_nothing_acts(server, receiver):
    answer = route_turn(server, build_operator_request("shadowed", bot_id="other"))
    assert (answer["decision"], answer["handoff"]) == ("continue", True)
    [handoff] = wait_until(lambda: server.get("/v1/handoffs", dialog_id="shadowed")["handoffs"])
    assert (handoff["status"], receiver.get_calls("shadowed")) == ("shadow", [])


def test_a_webhook_is_retried_under_one_id(server, receiver):
    receiver.status = 500
    server.send(make_bot_turn(dialog_id="hooked"), build_operator_request("hooked"))
    wait_until(lambda: receiver.get_calls("hooked"))
    receiver.status = 204
    wait_until(lambda: receiver.get_calls("hooked")[-1][2] == 204)
    ids, payloads, _ = zip(*receiver.get_calls("hooked"), strict=True)
    handoff = payloads[-1]["data"]
    assert set(ids) == {handoff["handoff_id"]}
    assert handoff["reasons"]
    assert [turn["role"] for turn in handoff["recent_turns"]] == ["bot", "user"]
    list_handoffs = lambda: server.get("/v1/handoffs", dialog_id="hooked")["handoffs"]  # noqa: E731
    wait_until(lambda: [handoff["delivery"] for handoff in list_handoffs()] == ["delivered"])


def test_a_hanging_receiver_does_not_hold_up_scoring(server, receiver):
    receiver.answering.clear()
    try:
        server.send(build_operator_request("hanging"))
        wait_until(lambda: receiver.get_calls("hanging"))
        assert route_turn(server, make_user_turn(dialog_id="meanwhile"))["decision"] == "continue"
    finally:
        receiver.answering.set()


def test_the_roster_and_the_kill_switch_work_without_a_restart(server):
    server.http.put("/v1/agents/a1", json={"capacity": 1}).raise_for_status()
    assert route_turn(server, build_operator_request("first"))["agent_id"] == "a1"
    assert route_turn(server, build_operator_request("second"))["decision"] == "wait"
    server.http.put("/v1/kill-switch", json={"on": True}).raise_for_status()
    server.send(make_end("first"))
    answer = route_turn(server, build_operator_request("third"))
    assert (answer["decision"], answer["cause"]) == ("wait", "kill_switch")
    wait_until(lambda: [agent["load"] for agent in server.get("/v1/agents")["agents"]] == [0])
    server.http.put("/v1/kill-switch", json={"on": False}).raise_for_status()
    assert route_turn(server, make_user_turn("hello?", "second"))["agent_id"] == "a1"
    server.http.delete("/v1/agents/a1").raise_for_status()
    assert route_turn(server, make_user_turn("hello?", "third"))["decision"] == "handoff"


def test_a_roster_update_keeps_the_fields_that_it_omits(server):
    server.http.put("/v1/agents/a2", json={"capacity": 3, "skills": ["billing"]})
    server.http.put("/v1/agents/a2", json={"present": False}).raise_for_status()
    [agent] = wait_until(
        lambda: [agent for agent in server.get("/v1/agents")["agents"] if not agent["present"]]
    )
    assert (agent["capacity"], agent["skills"]) == (3, ["billing"])
    assert server.http.put("/v1/agents/a2", json=[]).status_code == 422
    server.http.delete("/v1/agents/a2").raise_for_status()


def test_a_handoff_is_retried_moved_and_picked_up(server, receiver):
    def post_command(name, **body):
        return server.http.post(f"/v1/dialogs/moved/{name}", json=body).status_code

    def get_handoff():
        return server.get("/v1/handoffs", dialog_id="moved")["handoffs"][0]

    receiver.status = 410
    server.send(build_operator_request("moved"))
    server.wait_for_dialog("moved")
    wait_until(lambda: server.get("/v1/handoffs", dialog_id="moved", status="held")["handoffs"])
    receiver.status = 204
    assert post_command("retry") == 200
    wait_until(lambda: get_handoff()["delivery"] == "delivered")
    assert post_command("retry") == 409
    assert post_command("handoff", agent_id="a1", team="billing") == 422
    assert post_command("handoff", team="billing") == 200
    wait_until(lambda: len(receiver.get_calls("moved")) == 4)
    ids, payloads, _ = zip(*receiver.get_calls("moved"), strict=True)
    assert ids[0] == ids[1] and len(set(ids)) == 3
    assert payloads[2]["type"] == "dialog.handoff_cancelled"
    assert payloads[3]["data"]["team"] == "billing"
    server.send(make_assignment("a9", "moved"))
    assert wait_until(lambda: get_handoff()["picked_up_at"]) > get_handoff()["requested_at"]
    assert post_command("cancel") == 409
    assert "turnwatch_pickup_seconds_count 1.0" in server.http.get("/metrics").text


def test_a_claim_has_one_winner_and_a_verdict_becomes_a_label(server):
    server.send(make_user_turn(dialog_id="claimed"))
    server.wait_for_dialog("claimed")

    def claim(name):
        return server.http.post(
            "/v1/dialogs/claimed/claim", headers=build_auth_headers(name)
        ).status_code

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(claim, ["supervisor", "second"])) == [200, 409]
    server.http.post("/v1/dialogs/claimed/verdict", json={"verdict": "false_alarm"})
    wait_until(lambda: server.wait_for_dialog("claimed")["labels"] == {"verdict": "false_alarm"})
    wait_until(lambda: len(server.get("/v1/actions", dialog_id="claimed")["actions"]) == 3)
    actors = {
        action["actor"] for action in server.get("/v1/actions", dialog_id="claimed")["actions"]
    }
    assert actors == {"admin", "supervisor", "second"}
