"""A token that is limited to some bots, against every route of a running server."""

import json
import re
import time
from unittest.mock import MagicMock

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from tests.otlp.test_receiver import build_json_export
from tests.support.server import wait_until
from turnwatch.api import create_app
from turnwatch.api.access import Requirement
from turnwatch_core.errors import InputError
from turnwatch_core.settings import load_settings
from turnwatch_storage.bot_filters import TABLE_FILTERS

OWN, FOREIGN = "own", "foreign"  # each is part of its bot's ids and texts
OWN_BOT = "own's \\ bot"
GRANTS = {
    "supervisor": ("supervisor", [OWN_BOT]),
    "sender": ("ingest", [OWN_BOT]),
    "two-bots": ("ingest", [OWN_BOT, "second"]),
}
CONFIG = '[policy]\nmode = "live"\n' + "".join(
    f'[tokens.{name}]\nrole = "{role}"\nbots = {json.dumps(bots)}\ntoken = "{name}-limited-token"\n'
    for name, (role, bots) in GRANTS.items()
)
# They return no dialog's data. The two webhooks check their platform's signature.
ROUTES_WITHOUT_CALLER = {
    *("/", "/console/{name:path}", "/openapi.json", "/healthz", "/readyz", "/metrics"),
    *("/v1/connectors/retell", "/v1/connectors/chatwoot"),
    *("/auth/options", "/auth/sign-in", "/auth/callback", "/auth/sign-out"),
}
QUERIES = (
    {},
    {"bot_id": FOREIGN},
    {"dialog_id": f"{FOREIGN}-open"},
    {"q": "text"},
    {"state": "closed"},
    {"state": "closed", "q": "text", "handoff": "transferred", "outcome": "not_solved"},
    {"state": "closed", "q": f"{FOREIGN}-closed"},
)


def iter_requirements(dependant):
    if isinstance(dependant.call, Requirement):
        yield dependant.call
    for dependency in dependant.dependencies:
        yield from iter_requirements(dependency)


def list_routes():
    """The method, the path and the requirements of each."""
    return [
        (method, route.path, list(iter_requirements(dependant)) if dependant else [])
        for route in iter_route_contexts(
            create_app(MagicMock(settings=load_settings()), lambda: False).routes
        )
        for dependant in [getattr(route, "dependant", None)]
        for method in sorted(route.methods - {"HEAD"})
    ]


def send_dialog(server, owner, dialog_id):
    """Only its first turn names the bot."""
    first = {"bot_id": OWN_BOT if owner == OWN else FOREIGN, "bot_version": f"{owner}-version"}
    turn = {"dialog_id": dialog_id, "role": "user", "text": f"risk 0.9 {owner}-topic text"}
    reply = {
        "role": "bot",
        "activity": f"{owner}-prompt",
        "tool_calls": [{"name": f"{owner}-tool"}],
    }
    server.send(turn | first, turn | reply, turn | {"operator_request": True})


@pytest.fixture(scope="module")
def server(new_server, tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    with new_server(directory, CONFIG, module="tests.support.scripted") as server:
        for owner, bot_id in ((OWN, OWN_BOT), (FOREIGN, FOREIGN)):
            body = {
                "examples": [f"{owner} example {index}" for index in range(3)],
                "bot_id": bot_id,
            }
            server.http.put(f"/v1/watchlists/{owner}", json=body).raise_for_status()
            for state in ("closed", "open"):
                send_dialog(server, owner, f"{owner}-{state}")
                server.wait_for_dialog(f"{owner}-{state}", 3)
            server.http.post(f"/v1/dialogs/{owner}-open/claim").raise_for_status()
            labels = {"outcome": "not_solved", "label_source": "system"}
            server.send({"type": "end", "dialog_id": f"{owner}-closed"} | labels)
            turn = {"dialog_id": f"{owner}-open", "bot_id": bot_id, "role": "bot", "turn_id": "1"}
            server.send(turn | {"text": "one"}, turn | {"text": "two"})  # raises an alert
        wait_until(lambda: len(server.get("/v1/dialogs", state="closed")["dialogs"]) == 2)
        wait_until(lambda: len(server.get("/v1/handoffs")["handoffs"]) == 4)
        wait_until(lambda: len(server.get("/v1/alerts")["alerts"]) >= 2)
        yield server


def call_as(server, name, method, path, **options):
    headers = {"authorization": f"Bearer {name}-limited-token", "content-type": "application/json"}
    return server.http.request(method, path, headers=headers, **options)


def test_every_route_has_a_caller_or_is_known_to_need_none():
    unguarded = {path for _, path, requirements in list_routes() if not requirements}
    assert unguarded == ROUTES_WITHOUT_CALLER


def test_every_table_with_a_bot_id_has_a_filter(database):
    sql = "SELECT table FROM system.columns WHERE database = currentDatabase() AND name = 'bot_id'"
    views = database.execute("SELECT name FROM system.tables WHERE engine = 'MaterializedView'")
    assert {table for (table,) in set(database.execute(sql)) - set(views)} == set(TABLE_FILTERS)


def test_a_route_that_applies_no_limit_refuses_a_limited_caller(server):
    refused_count = 0
    for method, path, requirements in list_routes():
        if not all(requirement.applies_bot_limit for requirement in requirements):
            for name in GRANTS:
                response = call_as(server, name, method, re.sub(r"\{.*?\}", "x", path))
                assert response.status_code == 403, (name, method, path)
            refused_count += 1
    assert refused_count > 10


def test_no_route_shows_or_changes_another_bot(server):
    [alert_id, *_] = (
        alert["alert_id"]
        for alert in server.get("/v1/alerts")["alerts"]
        if alert["bot_id"] == FOREIGN
    )
    episode = server.wait_for_dialog(f"{FOREIGN}-open")["episode"]
    body = {"dialog_id": f"{FOREIGN}-open", "episode": episode, "outcome": "solved"}
    revealing_paths = set()
    for method, template, requirements in list_routes():
        if not any(requirement.applies_bot_limit for requirement in requirements):
            continue
        if template == "/v1/live" or "ingest" in requirements[0].roles:
            continue  # they have tests of their own
        path = re.sub(r"\{.*?\}", f"{FOREIGN}-open", template.replace("{alert_id}", alert_id))
        if method != "GET":
            assert call_as(server, "supervisor", method, path, json=body).status_code == 404, path
            continue
        for query in QUERIES:
            response = call_as(server, "supervisor", "GET", path, params=query)
            assert response.status_code in (200, 404, 422), (path, query, response.text)
            is_echo = query.get("bot_id") == FOREIGN  # a report may repeat its `bot_id`
            assert (f"{FOREIGN}-" if is_echo else FOREIGN) not in response.text, (path, query)
            if FOREIGN in (unlimited := server.http.get(path, params=query).text):
                revealing_paths.add(template)
            if f"{OWN}-" in unlimited:
                assert f"{OWN}-" in response.text, (path, query)
    # An admin finds the other bot there, so its absence is the limit's doing.
    names = ["actions", "alerts", "alerts/{alert_id}/examples", "dialog-filters", "dialogs"]
    names += ["dialogs.csv", "handoffs", "review", "watchlists"]
    assert revealing_paths >= {f"/v1/{name}" for name in names}


def test_no_figure_counts_another_bot(server):
    period = {"since": time.time() - 3600, "until": time.time()}
    limited = call_as(server, "supervisor", "GET", "/v1/insights", params=period).json()
    own, everything = (
        server.get("/v1/insights", **period | one) for one in ({"bot_id": OWN_BOT}, {})
    )
    limited_values, own_values, all_values = (
        {name: figure["value"] for name, figure in report["figures"].items()}
        for report in (limited, own, everything)
    )
    assert limited_values == own_values != all_values


def test_a_limited_supervisor_works_on_the_own_bot(server):
    send_dialog(server, OWN, "own-work")
    server.wait_for_dialog("own-work", 3)
    dialog = call_as(server, "supervisor", "GET", "/v1/dialogs/own-work").json()
    assert len(dialog["turns"]) == 3
    claim = call_as(server, "supervisor", "POST", "/v1/dialogs/own-work/claim")
    assert claim.json()["actor"] == "supervisor"


def test_the_stream_carries_only_the_own_bot(server):
    headers = {"authorization": "Bearer supervisor-limited-token"}
    with httpx.stream("GET", f"{server.url}/v1/live", headers=headers, timeout=60) as response:
        lines = response.iter_lines()

        def read_until(pattern):
            for line in lines:
                assert FOREIGN not in line
                if re.search(pattern, line):
                    return
            pytest.fail("the stream ended")

        read_until(f'"reset":true.*{OWN}-open')
        for owner in (FOREIGN, OWN):
            send_dialog(server, owner, f"{owner}-live")
            episode = server.wait_for_dialog(f"{owner}-live", 3)["episode"]
            path = f"/v1/dialogs/{owner}-live/handoff?episode={episode}"
            if owner == FOREIGN:  # the gateway now has it in memory
                assert call_as(server, "supervisor", "POST", path).status_code == 404
            server.http.post(path, json={"team": "second line"}).raise_for_status()
        read_until(rf'"hand_offs":\[.*{OWN}-live')
        server.send(*({"type": "end", "dialog_id": f"{owner}-live"} for owner in (FOREIGN, OWN)))
        read_until(rf'"gone":.*{OWN}-live')


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("events", [{"role": "user", "bot_id": OWN_BOT}, {"role": "user", "bot_id": FOREIGN}]),
        ("events", {"type": "end", "bot_id": FOREIGN}),
        ("route", {"role": "user", "bot_id": FOREIGN}),
        ("connectors/openai", {"bot_id": FOREIGN, "messages": [{"role": "user", "content": "a"}]}),
        ("connectors/rasa", {"event": "user", "sender_id": "a", "text": "a", "timestamp": 1e9}),
    ],
)
def test_a_sender_cannot_write_to_another_bot(server, path, body):
    address = {"dialog_id": f"{FOREIGN}-open"}
    body = [item | address for item in body] if isinstance(body, list) else body | address
    response = call_as(server, "sender", "POST", f"/v1/{path}", json=body)
    assert response.status_code == 403, response.text
    assert f"this token is limited to: {OWN_BOT}" in response.json()["detail"]


def test_an_event_without_a_bot_id_does_not_join_another_bot(server):
    send_dialog(server, FOREIGN, "shared")
    turn = {"dialog_id": "shared", "role": "user", "text": "risk 0.1"}
    refusal = call_as(server, "two-bots", "POST", "/v1/events", json=turn)
    assert (refusal.status_code, "is missing" in refusal.text) == (403, True)
    assert call_as(server, "sender", "POST", "/v1/events", json=turn).status_code == 202
    wait_until(lambda: server.http.get("/v1/dialogs/shared").status_code == 409)
    dialog = call_as(server, "supervisor", "GET", "/v1/dialogs/shared").json()
    assert (dialog["bot_id"], len(dialog["turns"]), len(dialog["episodes"])) == (OWN_BOT, 1, 1)

    label = [{"dialog_id": f"{FOREIGN}-closed", "outcome": "solved"}]
    assert call_as(server, "sender", "POST", "/v1/labels", json=label).json()["accepted"] == 0


def test_spans_of_another_bot_are_rejected(server):
    def export_span(dialog_id, bot_id):
        export = json.loads(build_json_export(dialog_id))
        attribute = {"key": "service.name", "value": {"stringValue": bot_id}}
        export["resourceSpans"][0]["resource"] = {"attributes": [attribute]}
        return call_as(server, "sender", "POST", "/v1/traces", json=export).json()

    assert "not allowed" in export_span("rejected", FOREIGN)["partialSuccess"]["errorMessage"]
    export_span("traced", OWN_BOT)
    assert server.wait_for_dialog("traced", 2)["bot_id"] == OWN_BOT
    assert server.http.get("/v1/dialogs/rejected").status_code == 404


@pytest.mark.parametrize(
    "grant", [{"role": "admin", "bots": ["a"]}, {"role": "viewer", "bots": []}]
)
def test_a_limit_that_would_not_hold_is_refused(grant):
    with pytest.raises(InputError, match="bots"):
        load_settings(tokens={"a": grant | {"token": "x" * 16}})
