"""Insights as its users meet it: in Chromium, through the API and from the command line."""

import json
import re
import time

import lxml.html
import pytest
from playwright.sync_api import expect

from tests.console.floor import CONFIG, TOKENS
from tests.insights.traffic import BAD_PROMPT, DAY, SPECIAL_BOT, store_traffic
from tests.support.scripted import ScriptedServer
from tests.support.server import TOKEN, run_turnwatch, wait_until
from turnwatch_storage.database import Database

MAY_5 = 1_777_939_200  # 2026, at midnight UTC


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ScriptedServer(tmp_path_factory.mktemp("insights"), CONFIG) as server:
        yield server


def test_an_empty_installation_says_how_to_get_figures(open_console):
    console = open_console()
    console.go_to("Insights")
    expect(console.page.locator("#insights")).to_contain_text("turnwatch replay")
    console.page.evaluate("location.hash = '#/insights?since=soon'")
    expect(console.page.locator("#insights")).to_contain_text("parameter `since`")


def test_replayed_history_is_reported_on_the_day_it_took_place(server, tmp_path):
    turns = [{"role": "user", "text": "hello", "timestamp": MAY_5 - 3600, "bot_id": "archive"}]
    (tmp_path / "old.jsonl").write_text(json.dumps({"dialog_id": "old", "turns": turns}))
    address = "--url", server.url, "--token", TOKEN
    assert run_turnwatch("replay", "old.jsonl", *address, cwd=tmp_path).returncode == 0
    wait_until(lambda: server.get("/v1/dialog-count", bot_id="archive")["count"])
    assert server.get("/v1/insights", bot_id="archive")["figures"]["dialogs"]["value"] == 0

    period = "--since", "2026-05-05", "--until", "2026-05-06", "--time-zone", "Asia/Tokyo"
    result = run_turnwatch("insights", *period, *address, cwd=tmp_path)
    assert "on 1 dialogs to insights.html" in result.stdout, result.stderr
    link = lxml.html.parse(tmp_path / "insights.html").xpath("//a/@href")[0]
    since = MAY_5 - 9 * 3600
    assert link == f"{server.url}/#/history?since={since}&until={since + DAY}"


def test_a_number_opens_as_many_dialogs_in_history(server, open_console):
    store_traffic(Database(server.get_clickhouse_url()), int(time.time()), dialog_count=300)
    console = open_console(token=TOKENS["wall"], timezone_id="Asia/Kolkata")
    page = console.page
    console.go_to("Insights")

    def get_row(panel, text):
        return page.get_by_role("region", name=panel).get_by_role("row").filter(has_text=text)

    links = [
        page.locator("[data-figure=failed] .number"),
        get_row("Prompts that fail most", BAD_PROMPT).locator(".number"),
        get_row("Versions that fail most", SPECIAL_BOT).locator(".number"),
        get_row("Bots", "No bot id").locator(".number"),
        page.locator(".groups .number"),
        get_row("What the handoffs achieved", "Holdout").locator(".number"),
    ]
    for link in links:
        expected = link.first.get_attribute("title").removeprefix("List ")
        link.first.click()
        expect(page.locator("#history output")).to_have_text(expected)
        expect(console.table_rows).to_have_count(min(50, int(expected.split()[0])))
        page.go_back()

    page.locator(".groups .example").first.click()
    expect(console.turns.first).to_be_visible()
    page.get_by_role("button", name="Remove the filter: One subject").click()
    expect(page.locator("#history .chip")).to_have_count(3)
    console.go_to("Insights")

    get_row("Bots", "shop").get_by_role("link", name="shop").click()
    page.get_by_role("link", name="30 days").click()
    page.get_by_role("link", name="At risk").click()
    page.reload()
    expect(page).to_have_url(re.compile(r"#/insights\?bot=shop&period=30d&chart=at_risk$"))
    expect(page.locator(".buckets a")).to_have_count(30)
    expect(page.locator("#insights h3")).to_contain_text(["Risk is up", "Over", "shop"])
    with page.expect_download() as download:
        console.button("Download").click()
    assert "Insights: shop" in lxml.html.parse(download.value.path()).getroot().text_content()
