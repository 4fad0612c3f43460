"""Several tabs, several supervisors and a changing roster, embedded and on Kafka."""

import re
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from tests.console.floor import CONFIG, TOKENS, clear_floor, end, expect_ranking, turn
from tests.support.scripted import ScriptedServer
from tests.support.server import wait_until

ARABIC = "البداية " + "لم يصل طلبي حتى الآن وأريد استرداد المبلغ " * 4
# Whether the characters from `start` to `end` of the element's text are painted inside it.
IS_TEXT_VISIBLE = """(element, [start, end]) => {
    const range = new Range(), box = element.closest(".cell").getBoundingClientRect();
    range.setStart(element.firstChild, start);
    range.setEnd(element.firstChild, end);
    const text = range.getBoundingClientRect();
    return text.left >= box.left - 1 && text.right <= box.right + 1;
}"""


@pytest.fixture(scope="module")
def shared_server(new_server, tmp_path_factory):
    directory = tmp_path_factory.mktemp("supervision")
    with new_server(directory, CONFIG, module=ScriptedServer.module) as server:
        yield server


@pytest.fixture
def server(shared_server):
    yield shared_server
    clear_floor(shared_server)


def list_actions(server, dialog_id):
    actions = server.get("/v1/actions", dialog_id=dialog_id)["actions"]
    return [(action["kind"], action["refusal"]) for action in reversed(actions)]


def find_storage_process(server):
    """Among this test run's own child processes."""
    port = urlsplit(server.get_clickhouse_url()).port
    return next(
        child
        for child in psutil.Process().children(recursive=True)
        if any(c.status == "LISTEN" and c.laddr.port == port for c in child.net_connections())
    )


def test_tabs_share_one_stream_and_sign_out_together(server, open_console):
    server.send(turn("shared", 0.3))
    first = open_console(token=TOKENS["day"])
    expect(first.row("shared")).to_be_visible()
    tabs = [open_console(token=TOKENS["day"], context=first.page.context) for _ in range(6)]
    tabs[-1].open("shared")

    first.page.close()  # the one that reads the stream
    server.send(turn("after-leader", 0.2))
    for tab in tabs:
        expect_ranking(tab, "shared", "after-leader")

    tabs[0].button("Sign out").click()
    for tab in tabs:
        expect(tab.page.get_by_label("Access token")).to_be_visible()


def test_an_old_link_or_a_proxys_refusal_leaves_the_session(server, open_console):
    server.send(turn("linked-again", 0.3))
    console = open_console(token=TOKENS["day"])
    page = console.page
    expect(console.header).to_contain_text("day")
    page.goto(f"{server.url}/#token=an-expired-token&dialog=linked-again")
    expect(console.toast).to_contain_text("you stay signed in")
    expect(console.turns).to_have_count(1)

    page.route("**/v1/live", lambda route: route.fulfill(status=403, body="<h1>No</h1>"), times=1)
    page.reload()
    expect(console.banners).to_contain_text("Disconnected")
    expect(console.row("linked-again")).to_be_visible()
    expect(console.header).to_contain_text("day")


def test_urls_hold_the_state_and_long_text_stays_legible(server, open_console):
    first_id, second_id = (f"tenant-emea-production-web-widget-session-{end}" for end in "ab")
    server.send(turn(first_id, 0.4), turn(second_id, 0, text=ARABIC))
    server.send(*(turn(f"of-bot-{index}", 0, bot_id=f"bot-{index:03}") for index in range(210)))
    console = open_console()
    page = console.page
    page.get_by_label("Bot", exact=True).select_option("bot-209")
    expect_ranking(console, "of-bot-209")
    expect(page.locator("#overview")).to_contain_text("and 202 more")
    page.reload()
    expect_ranking(console, "of-bot-209")

    page.goto(f"{server.url}/#q=tenant")
    console.open(first_id)
    console.open(second_id)
    page.go_back()
    expect(console.pane.locator("h2")).to_have_text(first_id)
    page.go_back()
    expect(console.pane).to_have_count(0)
    expect(page.get_by_label("Search")).to_have_value("tenant")

    row = console.row(second_id)
    assert row.locator(".excerpt").evaluate(IS_TEXT_VISIBLE, [0, 7])
    assert row.locator(".identifier > :last-child").evaluate(IS_TEXT_VISIBLE, [0, 8])
    page.set_viewport_size({"width": 3840, "height": 2160})
    get_font_size = "row => parseFloat(getComputedStyle(row).fontSize)"
    assert row.evaluate(get_font_size) >= 26
    console.press("w")
    wait_until(lambda: row.evaluate(get_font_size) >= 44)


def test_a_claim_holds_on_a_double_click_and_before_storage_has_the_dialog(server, open_console):
    console = open_console(token=TOKENS["day"])
    expect(console.get_view_count("open")).to_have_text("0")
    console.page.route("**/v1/dialogs/brand-new?*", lambda route: route.fulfill(status=404))
    server.send(turn("brand-new", 0.3))
    console.row("brand-new").click()
    console.button("Claim").click()
    expect(console.button("Release")).to_be_visible()
    console.page.mouse.down(click_count=2)
    console.page.mouse.up(click_count=2)
    console.button("Dismiss").click()
    expected = [("claim", None), ("dismiss", None)]
    wait_until(lambda: list_actions(server, "brand-new") == expected)


def test_a_handoff_warns_of_a_claim_and_of_an_agent_who_cannot_take_it(server, open_console):
    for agent_id in ("leaving-1", "holding-1", "staying-1"):
        server.http.put(f"/v1/agents/{agent_id}", json={}).raise_for_status()
    server.send(turn("moved", 0.2), turn("moved", 0.2, role="agent", agent_id="holding-1"))
    claimant = open_console(token=TOKENS["night"], dialog="moved")
    console = open_console(token=TOKENS["day"], dialog="moved")
    confirm = console.modal.get_by_role("button", name="Hand off")
    console.button("Hand off").click()
    claimant.button("Claim").click()
    expect(console.modal).to_contain_text("night has claimed this dialog")

    console.modal.get_by_role("radio", name="leaving-1").check()
    server.http.put("/v1/agents/leaving-1", json={"present": False})
    expect(console.modal).to_contain_text("leaving-1 has gone away")
    expect(confirm).to_be_disabled()
    console.modal.get_by_role("radio", name="holding-1").check()
    expect(console.modal).to_contain_text("holding-1 already has this dialog")
    expect(confirm).to_be_disabled()
    assert server.http.post("/v1/dialogs/moved/handoff", json={"agent_id": "holding-1"}).is_error

    console.modal.get_by_role("radio", name="staying-1").check()
    confirm.click()
    expect(claimant.toast).to_contain_text("day handed off moved to staying-1")
    expect(console.row("moved")).to_contain_text("Not yet picked up")
    expect(console.get_view_count("waiting")).to_have_text("1")
    expect(console.toast).to_be_empty()
    server.send(turn("moved", 0.2, role="agent", agent_id="staying-1"))
    expect(console.get_view_count("waiting")).to_have_text("0")


def test_a_returning_id_has_a_timeline_and_a_verdict_of_its_own(server, open_console):
    server.send(turn("returning", 0.9))
    console = open_console(token=TOKENS["day"])
    console.open("returning")
    console.press("c", "f")
    expect(console.button("False alarm")).to_have_attribute("aria-pressed", "true")
    server.send(end("returning"))
    expect(console.pane).to_contain_text("Ended")
    console.page.mouse.move(0, 0)

    server.send(turn("returning", 0.95))
    console.open("returning")
    earlier = console.pane.get_by_role("link", name="Earlier episode")
    expect(earlier).to_be_visible()
    expect(console.button("False alarm")).to_have_attribute("aria-pressed", "false")
    expect(console.pane).not_to_contain_text("day:")
    earlier.click()
    expect(console.pane).to_contain_text("day: Verdict false alarm")
    expect(console.button("Right call")).to_be_disabled()


def test_hung_storage_shows_as_unknown_and_stale(server, open_console):
    server.send(turn("before-hang", 0.3))
    server.http.put("/v1/kill-switch", json={"on": True}).raise_for_status()
    wait_until(lambda: server.get("/v1/kill-switch")["on"])
    storage_process = find_storage_process(server)
    storage_process.suspend()
    try:
        console = open_console()
        expect(console.header).to_contain_text("Handoff state unknown")
        expect(console.get_view_count("open")).to_have_text("–")  # noqa: RUF001
        expect(console.banners).to_contain_text("ClickHouse has not answered")
        expect(console.header).to_contain_text("Handoff state unknown")
        storage_process.resume()
        expect(console.header).to_contain_text("Automatic handoffs held")
        expect(console.notices).to_have_count(1)

        storage_process.suspend()
        expect(console.banners).to_contain_text(re.compile(r"last complete at .*, 0:\d\d ago"))
        expect(console.page.locator(".split")).to_have_css("filter", "grayscale(1)")
    finally:
        storage_process.resume()
        server.http.put("/v1/kill-switch", json={"on": False}).raise_for_status()


def test_the_audit_screen_shows_the_kill_switch_and_refusals(server, open_console):
    server.send(turn("too-late", 0.2), end("too-late"))
    wait_until(lambda: server.wait_for_dialog("too-late")["state"] == "closed")
    for on in (True, False):
        server.http.put("/v1/kill-switch", json={"on": on}).raise_for_status()
    assert server.http.post("/v1/dialogs/too-late/handoff").status_code == 409
    wait_until(lambda: list_actions(server, "too-late") == [("hand_off", "the dialog is not open")])
    console = open_console(token=TOKENS["day"])
    expect(console.header).to_contain_text("day")
    console.press("g", "u")

    console.page.get_by_label("Action").select_option("Kill switch")
    expect(console.table_rows.nth(0)).to_contain_text("adminKill switch off")
    expect(console.table_rows.nth(1)).to_contain_text("adminKill switch on")
    console.page.get_by_label("Action").select_option("All actions")
    console.page.get_by_label("Result").select_option("Refused")
    expect(console.table_rows.first).to_contain_text("the dialog is not open")
    console.table_rows.get_by_role("link", name="too-late").click()
    expect(console.pane).to_contain_text("admin: Hand off, refused")

    first_page = server.get("/v1/actions", limit=2)
    second_page = server.get("/v1/actions", limit=1, after=first_page["next"])
    expected = server.get("/v1/actions", limit=3)["actions"]
    assert first_page["actions"] + second_page["actions"] == expected
