"""The policy editor, the roster's undo and the models, in Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.console.floor import CONFIG, HOSTILE, TOKENS, turn
from tests.support.scripted import ScriptedServer
from tests.support.server import wait_until
from turnwatch.services.learning.archives import pack_model
from turnwatch_core.settings import Policy

THRESHOLD = "Hand off when the risk reaches"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ScriptedServer(tmp_path_factory.mktemp("settings"), CONFIG) as server:
        yield server


def confirm(console, label):
    console.modal.get_by_role("button", name=label).click()
    expect(console.modal).to_have_count(0)


def test_a_supervisor_backtests_but_cannot_save(server, open_console):
    console = open_console(token=TOKENS["day"])
    console.go_to("Settings")
    fields = console.page.evaluate(
        "import('./console/screens/settings/policy/fields.js').then((module) => module.FIELDS)"
    )
    assert {field["name"]: field["defaultValue"] for field in fields} == Policy().model_dump()
    console.page.get_by_label(THRESHOLD).fill("7")
    console.button("Backtest").click()
    expect(console.modal).to_contain_text("The model's own → 7")
    expect(console.modal).to_contain_text("No dialog has ended yet")
    expect(console.modal.get_by_role("button")).to_have_text(["Close"])


def test_an_edit_keeps_a_colleagues_change_and_is_undone(server, open_console):
    console = open_console()
    page, original = console.page, server.get("/v1/policy")
    console.go_to("Settings")
    console.button("Add an exception").click()
    page.get_by_label("Name").fill(HOSTILE)
    confirm(console, "Continue")
    page.get_by_label(f"Differs here: {THRESHOLD}").check()
    page.get_by_label(THRESHOLD, exact=True).fill("57")
    console.button("Backtest and save").click()
    colleagues = original | {"cooldown_seconds": 5}
    expect(console.modal).to_contain_text("Inherited → 57")
    server.http.put("/v1/policy", json=colleagues).raise_for_status()
    confirm(console, "Save")
    expect(console.toast).to_contain_text("Not saved: admin changed the policy meanwhile")

    history = page.get_by_role("region", name="History")
    expect(history).to_contain_text("Seconds without a handoff after a transfer: 30 → 5")
    console.button("Backtest and save").click()
    confirm(console, "Save")
    expected_bots = original["bots"] | {HOSTILE: {"risk_threshold": 0.57}}
    assert server.get("/v1/policy") == colleagues | {"bots": expected_bots}
    expect(history).to_contain_text(f"Bot {HOSTILE}. {THRESHOLD}: Inherited → 57")
    console.button("Undo").click()
    confirm(console, "Go back")
    wait_until(lambda: server.get("/v1/policy") == colleagues)


def test_shadow_mode_warns_of_the_customers_who_are_waiting(server, open_console):
    server.http.put("/v1/agents/absent", json={"present": False}).raise_for_status()
    server.send(turn("waiting", 0.1, bot_id="live-bot", operator_request=True))
    console = open_console()
    expect(console.get_view_count("waiting")).to_have_text("1")
    console.go_to("Settings")
    console.page.get_by_role("link", name="Bot live-bot").click()
    console.button("Remove exception").click()
    console.button("Backtest and save").click()
    expect(console.modal).to_contain_text("1 customer waiting for a person will stay with the bot")


def test_changes_to_an_agent_are_undone(server, open_console):
    def find_agent():
        agents = server.get("/v1/agents")["agents"]
        return next((one for one in agents if one["agent_id"] == "agent-1"), {})

    def undo_change(text):
        changes = console.page.get_by_label("Latest changes").get_by_role("listitem")
        changes.filter(has_text=text).get_by_role("button").click()
        confirm(console, "Undo")

    for body in {"capacity": 2, "languages": ["fr"]}, {"capacity": 9}, {"present": False}:
        server.http.put("/v1/agents/agent-1", json=body).raise_for_status()
    console = open_console(token=TOKENS["day"])
    console.go_to("Agents")
    undo_change("capacity 9")
    wait_until(lambda: (find_agent().get("capacity"), find_agent().get("present")) == (2, False))
    server.http.delete("/v1/agents/agent-1").raise_for_status()
    wait_until(lambda: not find_agent())
    undo_change("Remove agent")
    assert wait_until(find_agent)["languages"] == ["fr"]


def test_a_model_is_promoted_and_rolled_back(server, open_console):
    archive = pack_model(Path(__file__).parents[1] / "formats" / "v1" / "model")
    version = server.http.post("/v1/models", content=archive).raise_for_status().json()["version"]
    console = open_console()
    console.go_to("Settings")
    console.page.get_by_role("link", name="Models").click()
    row = console.table_rows.filter(has_text=version)
    for label, expected_promotions in ("Promote", [version]), ("Roll back", []):
        row.get_by_role("button", name=label).click()
        confirm(console, label)
        expect(row.get_by_text("Serving")).to_have_count(len(expected_promotions))
        assert server.get("/v1/models")["promoted"] == expected_promotions
