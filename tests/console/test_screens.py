"""The screens beside the ranking, in Chromium, starting from an empty installation."""

import csv
import io
import re
import time

import pytest
from playwright.sync_api import expect

from tests.console.floor import CONFIG, HOSTILE, TOKENS, end, turn
from tests.support.scripted import ScriptedServer
from tests.support.server import TOKEN, wait_until

FORMULA = '=HYPERLINK("x", "退款")'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ScriptedServer(tmp_path_factory.mktemp("screens"), CONFIG) as server:
        yield server


def test_an_empty_installation_shows_how_to_connect_and_what_was_refused(server, open_console):
    console = open_console()
    intake = console.page.locator("#intake")
    expect(intake).to_contain_text(f"curl {server.url}/v1/route")
    server.http.post("/v1/events", json={"dialog_id": "first", "role": "customer?"})
    for _ in range(2):
        server.http.post("/v1/route", headers={"authorization": "Bearer wrong"})
    expect(intake).to_contain_text("401/v1/route2 requests")
    expect(intake.get_by_role("listitem").filter(has_text="422/v1/events")).to_contain_text("role")
    server.send(turn("first", 0.1))
    expect(console.row("first")).to_be_visible()


def test_history_is_searched_paged_read_and_exported(server, open_console):
    last_week = {"timestamp": time.time() - 7 * 86_400, "history": True}
    call = {"name": "get_order", "arguments": {"item": HOSTILE}, "status": "error", "error": "slow"}
    server.send(*(event for n in range(52) for event in (turn(f"plain-{n}", 0), end(f"plain-{n}"))))
    server.send(
        turn("-1+1", 0, text=FORMULA, bot_id="shop", **last_week),
        turn("-1+1", 0.9, role="bot", tool_calls=[call], **last_week),
        end("-1+1") | {"outcome": "not_solved"},
    )
    wait_until(lambda: server.get("/v1/dialogs", state="closed", outcome="not_solved")["dialogs"])
    console = open_console(token=TOKENS["wall"])
    page = console.page
    console.go_to("History")
    expect(console.table_rows).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(console.table_rows).to_have_count(3)
    expect(console.table_rows.last).to_contain_text("Not solved")  # dated by when it took place

    page.get_by_label("Search").fill("退款 hyperlink")
    expect(console.table_rows.locator("mark")).to_have_text(["HYPERLINK", "退款"])
    page.get_by_label("Bot", exact=True).select_option("shop")
    page.reload()
    expect(console.table_rows).to_have_count(1)
    console.press("j")
    expect(console.pane).to_contain_text("get_orderFailed: slow")
    expect(console.pane.get_by_role("img", name="Risk went from")).to_be_visible()
    with page.expect_download() as download:
        console.button("Export CSV").click()
    [row] = csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig")))
    assert (row["dialog_id"], row["match"], row["outcome"]) == (
        "'-1+1",
        f"'{FORMULA}",
        "not_solved",
    )

    server.http.post("/v1/erasures", json={"dialog_id": "-1+1"}).raise_for_status()
    expect(console.pane).to_contain_text("This dialog was erased")
    assert "get_order" not in page.content()
    expect(console.table_rows).to_have_count(0)
    page.get_by_label("From").fill("2999-01-01")
    expect(page.locator("#history")).to_contain_text("No dialog matches")


def test_dialogs_are_reviewed_by_keyboard_without_their_scores(server, open_console):
    dialog_ids = ["review-a", "review-b", "review-c"]
    for name in dialog_ids:
        server.send(turn(name, 0.2, bot_id="reviewed"), turn(name, 0.9, role="bot"), end(name))
    wait_until(lambda: len(server.get("/v1/review", bot_id="reviewed")["dialogs"]) == 3)
    console = open_console(token=TOKENS["day"])
    console.go_to("Review")
    screen = console.page.locator("#review")
    screen.get_by_label("Bot", exact=True).select_option("reviewed")
    expected = {}
    for key, outcome in [("3", "not_solved"), ("s", None), ("1", "solved")]:
        expect(screen.locator("h2")).to_have_text(
            re.compile(f"^(?!{'|'.join(expected) or '$'})review-")
        )
        expect(console.turns).to_have_count(2)
        expect(screen.locator(".risk")).to_have_count(0)
        expected[screen.locator("h2").text_content()] = outcome
        console.press(key)
    expect(screen).to_contain_text("Nothing is left to review")
    wait_until(
        lambda: (
            {name: server.wait_for_dialog(name)["labels"].get("outcome") for name in dialog_ids}
            == expected
        )
    )


def test_the_roster_is_edited(server, open_console):
    console = open_console(token=TOKENS["day"])
    console.go_to("Agents")
    for _ in range(2):
        console.button("Add an agent").click()
        console.modal.get_by_label("Agent id").fill("team/one")
        console.modal.get_by_label("Languages").fill("en, es")
        console.press("Enter")
        expect(console.table_rows).to_contain_text("On duty")
    expect(console.modal).to_contain_text("team/one is already on the roster")
    console.press("Escape")
    console.page.set_viewport_size({"width": 820, "height": 1100})  # a tablet
    overflowing = console.table_rows.locator(".identifier, .identifier > *, button").evaluate_all(
        "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.innerText)"
    )
    assert overflowing == []
    console.button("Set away").click()
    console.button("Edit").click()
    console.modal.get_by_label("Capacity").fill("3")
    console.press("Enter")
    expect(console.table_rows).to_contain_text("Away0/3Anyenes")
    console.button("Remove").click()
    console.modal.get_by_role("button", name="Remove").click()
    expect(console.page.locator("#agents")).to_contain_text("The roster is empty")


def test_a_link_shows_no_control_that_the_role_cannot_use(server, open_console):
    grant = {"name": "lead", "role": "supervisor", "bots": ["shop"]}
    lead_token = server.http.post("/v1/tokens", json=grant).json()["token"]
    screens = {TOKENS["wall"]: ["review", "audit"], lead_token: ["watch-lists", "settings"]}
    server.send(turn("linked", 0.1, bot_id="shop"))
    episode = server.wait_for_dialog("linked")["episode"]
    for token, names in screens.items():
        console = open_console(token=token)
        console.go_to("History")
        console.page.evaluate(f"location.hash = '#/dialog?dialog=linked&episode={episode}'")
        expect(console.turns).to_have_count(1)
        for name in names:
            console.go_to("Agents")
            expect(console.page.get_by_role("columnheader")).to_have_count(5)  # without Actions
            console.page.evaluate("name => location.hash = `#/${name}`", name)
            expect(console.page.locator("main")).to_contain_text("This screen needs another role")

    policy = server.get("/v1/policy") | {"risk_threshold": 0.7}
    server.http.put("/v1/policy", json=policy).raise_for_status()
    wait_until(lambda: len(server.get("/v1/actions", kind="set_section")["actions"]) == 2)
    for token, link_count in {TOKEN: 1, TOKENS["day"]: 0}.items():
        console = open_console(token=token)
        console.go_to("Audit")
        expect(console.table_rows.filter(has_text="Create token lead")).to_be_visible()
        expect(console.table_rows.get_by_role("link", name="Settings")).to_have_count(link_count)


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        ("/v1/dialogs?state=closed&bot=shop", "unknown parameter `bot`; this call takes `after`"),
        ("/v1/agents?limit=1", "unknown parameter `limit`; this call takes none"),
        ("/v1/dialogs?q=refund", "need `state=closed`"),
        ("/v1/dialogs?state=closed&after=nonsense", "parameter `after`"),
        ("/v1/insights?bots=shop", "parameter `bots`: expected a JSON array"),
        ("/v1/dialogs.csv?since=yesterday", "parameter `since`"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(server, path, problem):
    response = server.http.get(path)
    assert response.status_code == 422
    assert problem in response.json()["detail"]


def test_platforms_and_links_may_append_parameters(server):
    assert server.http.get("/?utm_source=mail").status_code == 200
    path, body = "/v1/connectors/openai", {"dialog_id": "llm", "messages": []}
    appended, plain = (server.http.post(path + query, json=body) for query in ("?attempt=2", ""))
    assert (appended.status_code, appended.json()) == (plain.status_code, plain.json())
