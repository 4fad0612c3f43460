"""The console in Chromium, against a server whose scores the tests dictate."""

import re
import signal
import time

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests.console.floor import CONFIG, HOSTILE, TOKENS, clear_floor, end, expect_ranking, turn
from tests.support.scripted import STALL, ScriptedServer
from tests.support.server import wait_until
from turnwatch_core.records import Alert, DialogStatus
from turnwatch_storage.database import Database
from turnwatch_storage.writer import Writer


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory, receiver):
    with ScriptedServer(tmp_path_factory.mktemp("console"), CONFIG + receiver.config) as server:
        yield server


@pytest.fixture
def server(shared_server):
    """Each test leaves the floor empty."""
    yield shared_server
    clear_floor(shared_server)


@pytest.fixture
def storage(server):
    return Database(server.get_clickhouse_url())


def test_signing_in_and_what_each_role_may_do(server, open_console):
    server.send(turn("linked", 0.9))
    console = open_console(token=None, dialog="linked")
    page = console.page
    for token, problem in [("wrong", "not accepted"), (TOKENS["bot"], "only send events")]:
        page.get_by_label("Access token").fill(token)
        console.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(problem)
    page.get_by_label("Access token").fill(TOKENS["wall"])
    console.press("Enter")

    expect(console.turns).to_have_count(1)
    expect(page.locator("#header")).to_contain_text("viewer")
    expect(page.locator("#header")).to_contain_text("Shadow mode in part")
    expect(page.locator("#header")).not_to_contain_text("Simulated")
    expect(page.get_by_role("button", name=re.compile("Claim|Hand off|Kill|Right"))).to_have_count(
        0
    )
    console.button("Sign out").click()
    expect(page.get_by_label("Access token")).to_be_visible()
    assert TOKENS["wall"] not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    assert server.http.get("/v1/live", headers={"authorization": ""}).status_code == 401


def test_a_link_opens_a_closed_dialog_and_the_token_leaves_the_address(server, open_console):
    risks = [0.05, 0.75, 0.2, 0.7, 0.85]  # the first rise is steeper, but it passes
    unheard = {"channel": "ivr", "asr_confidence": 0.31, "status": "no_match"}
    server.send(*(turn("over/100%", risk, **(unheard if risk == 0.7 else {})) for risk in risks))
    server.send(end("over/100%"))
    console = open_console(token=TOKENS["day"], dialog="over/100%")

    expect(console.pane).to_contain_text("Ended")
    assert console.page.url == f"{server.url}/#dialog=over%2F100%25"
    expect(console.turns.locator(".risk")).to_have_text(["5", "75", "20", "70", "85"])
    wrong = console.turns.filter(has_text="Where it went wrong")
    expect(wrong).to_contain_text(re.compile(r"risk 0\.7.*Not understood.*ASR 31%"))
    expect(console.button("Claim")).to_have_count(0)
    console.button("False alarm").click()
    expect(console.button("False alarm")).to_have_attribute("aria-pressed", "true")
    assert server.get("/v1/dialogs/over%2F100%25")["labels"] == {"verdict": "false_alarm"}

    console.page.goto(f"{server.url}/#dialog=unknown")
    expect(console.pane).to_contain_text("No such dialog")


def test_hostile_text_stays_text(server, storage, open_console):
    names = dict.fromkeys(["bot_id", "queue", "language", "agent_id", "text"], HOSTILE)
    server.send(turn(HOSTILE, 0, **names), turn(HOSTILE, 0, role="agent", **names))
    server.send(turn("__proto__", 0, text="w" * 30_000))
    alert = Alert(alert_id="x", kind="drift", title=HOSTILE, detail=HOSTILE, since=time.time())
    alert = replace(alert, examples=[HOSTILE], evidence={"words": [{HOSTILE: 0.12345}]})
    alert.revision = int(time.time() * 1e6)
    Writer(storage).write([alert])
    console = open_console()
    page = console.page

    console.banners.locator("summary").click()
    expect(console.banners).to_contain_text(f"{HOSTILE}: 0.123")
    expect(console.banners.get_by_role("link")).to_have_text([HOSTILE, HOSTILE])  # id and quote
    console.banners.get_by_role("link").first.click()
    expect(console.turns.locator("p")).to_have_text([HOSTILE, HOSTILE])
    console.button("Claim").click()
    expect(console.row(HOSTILE)).to_contain_text("Claimed by you")
    expect(page.locator("img:not(#navigation img)")).to_have_count(0)
    console.open("__proto__")
    assert page.evaluate("document.documentElement.scrollWidth === innerWidth")
    assert console.errors == []
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")
    page.close()  # or its report of that breach could still arrive
    console.errors.clear()

    Writer(storage).write([replace(alert, state="resolved", revision=alert.revision + 1)])


def test_of_two_supervisors_claiming_at_once_one_wins(server, open_console):
    server.send(turn("contested", 0.5))
    consoles = {
        name: open_console(token=TOKENS[name], dialog="contested") for name in ("day", "night")
    }
    held = []
    for console in consoles.values():
        expect(console.turns).to_have_count(1)
        console.page.route("**/claim?*", lambda route: held.append(route))
        console.button("Claim").click()
    wait_until(lambda: console.page.wait_for_timeout(1) or len(held) == 2)
    for route in held:
        route.continue_()

    def get_toasts():
        texts = {name: console.toast.text_content() for name, console in consoles.items()}
        return any(texts.values()) and texts

    def get_audit_trail():
        actions = server.get("/v1/actions", dialog_id="contested")["actions"]
        return len(actions) == 2 and sorted(
            actions, key=lambda action: action["refusal"] is not None
        )

    toast_texts = wait_until(
        get_toasts
    )  # first, as a toast may be gone before storage has the trail
    winner, loser = (action["actor"] for action in wait_until(get_audit_trail))
    expect(consoles[winner].pane).to_contain_text("Claimed by you")
    assert toast_texts[loser] == f"Not claimed: claimed by {winner}"
    expect(consoles[loser].button("Claim")).to_be_disabled()
    consoles[winner].button("Release").click()
    expect(consoles[loser].button("Claim")).to_be_enabled()


def test_rows_do_not_move_under_the_pointer(server, open_console):
    server.send(turn("top", 0.4), turn("aimed-at", 0.3), turn("bottom", 0.2))
    console = open_console()
    expect_ranking(console, "top", "aimed-at", "bottom")
    console.row("aimed-at").hover()
    server.send(turn("new", 0.9), turn("bottom", 0.7), turn("aimed-at", 0.1))

    expect_ranking(console, "new", "aimed-at", "bottom", "top")  # the others, once it is still
    console.page.mouse.down()
    console.page.mouse.up()
    expect(console.pane.locator("h2")).to_have_text("aimed-at")

    move_pointer = (
        "row => setInterval(() => row.dispatchEvent(new PointerEvent('pointermove', %s)), 50)"
    )
    at = {"bubbles": 1, "clientY": console.row("aimed-at").bounding_box()["y"] + 9}
    timer = console.row("aimed-at").evaluate(move_pointer % at)
    expect(console.page.locator("#list-note")).to_have_text("Order held")
    server.send(turn("top", 0.99))
    expect(console.row("top").locator(".risk")).to_have_text("99")
    assert console.ranking() == ["new", "aimed-at", "bottom", "top"]
    console.page.evaluate(f"clearInterval({timer})")
    console.page.mouse.move(0, 0)
    expect_ranking(console, "top", "new", "bottom", "aimed-at")


def test_a_long_list_is_drawn_in_part_and_filtered_in_whole(server, open_console):
    server.send(*(turn(f"many-{number}", 0.7 - number / 1000, "order") for number in range(500)))
    server.send(turn("the-call", 0.01, "billing", channel="ivr"))
    console = open_console()
    page = console.page
    expect(page.locator("#list-note")).to_have_text("501 listed")
    assert console.rows.count() < 30
    page.locator("#ranking").evaluate("list => list.scrollTop = list.scrollHeight")
    expect(console.row("the-call")).to_be_in_viewport()

    page.get_by_label("Channel").select_option("Call")
    expect_ranking(console, "the-call")
    page.get_by_label("Topic").select_option("Order")
    console.button("Clear the filters").click()
    console.press("/")
    page.keyboard.type("ORDER many-499")
    expect_ranking(console, "many-499")
    console.press("Enter")
    expect(console.pane.locator("h2")).to_have_text("many-499")


def test_by_keyboard_a_dialog_is_dismissed_and_returns_when_worse(server, open_console):
    server.send(turn("first", 0.6), turn("second", 0.5))
    console = open_console()
    expect_ranking(console, "first", "second")
    console.press("j", "j")
    expect(console.turns).to_contain_text("risk 0.5")
    console.press("d")
    expect_ranking(console, "first")
    server.send(turn("second", 0.55))
    expect(console.turns).to_have_count(2)
    assert console.ranking() == ["first"]
    console.press("6")
    expect_ranking(console, "second")
    console.press("1")
    server.send(turn("second", 0.7))
    expect(console.row("second")).to_contain_text("Worse since dismissed")


def test_shadow_mode_waiting_and_the_kill_switch(server, open_console):
    server.http.put("/v1/agents/billing-1", json={"skills": ["billing"]})
    server.http.put("/v1/agents/orders-1", json={"skills": ["order"]})
    server.send(turn("shadowed", 0.9, "billing"))
    console = open_console(token=TOKENS["day"])
    expect(console.row("shadowed")).to_contain_text("Would hand offSuggested: billing-1")
    console.open("shadowed")
    console.press("h")
    console.page.get_by_role("radio", name="orders-1").check()
    console.press("Enter")
    expect(console.row("shadowed")).to_contain_text("Handed to orders-1")

    server.send(turn("served", 0.95, bot_id="live-bot"), turn("queued", 0.9, bot_id="live-bot"))
    expect(console.row("queued")).to_contain_text("Waiting for an agent")
    expect(console.page.locator("#roster")).to_contain_text("Nobody is free")
    expect(console.page).to_have_title("1 unattended · Turnwatch")
    console.button("Kill switch").click()
    console.button("Hold handoffs").click()
    expect(console.banners).to_contain_text("Kill switch on")
    expect(console.row("queued")).to_contain_text("Handoff held")
    console.button("Resume handoffs").click()
    console.button("Resume").click()
    expect(console.notices).to_have_count(0)


def test_an_undelivered_handoff_is_retried_or_cancelled(server, receiver, open_console):
    receiver.status = 503
    server.send(*(turn(name, 0.9, bot_id="live-bot") for name in ("retried", "cancelled")))
    console = open_console(token=TOKENS["day"])
    console.open("cancelled")
    expect(console.row("cancelled")).to_contain_text("Not delivered", timeout=15_000)
    console.button("Cancel handoff").click()
    console.button("Stop waiting").click()
    expect(console.row("cancelled")).to_contain_text("With the bot")
    console.open("retried")
    console.button("Retry now").click()
    expect(console.pane).to_contain_text("day: Retry handoff")
    receiver.status = 204
    expect(console.row("retried")).to_contain_text("Handed to the queue", timeout=15_000)


def test_an_erased_dialog_leaves_the_page_even_under_the_pointer(server, open_console):
    server.send(turn("private", 0.5, "secretword"))
    console = open_console()
    console.open("private")
    server.http.post("/v1/erasures", json={"dialog_id": "private"}).raise_for_status()
    expect(console.pane).to_contain_text("This dialog was erased")
    assert "secretword" not in console.page.content().lower()


def test_silence_never_looks_healthy(server, storage, open_console):
    console = open_console()
    health = console.page.locator(".health")
    expect(console.banners).to_contain_text("No dialog is open and no turn is arriving")

    # In storage and not on the feed, as is a turn published just before a console connects.
    quiet = DialogStatus("quiet", int(time.time()), time.time() - 400, time.time() - 300)
    Writer(storage).write([quiet])
    expect(console.banners).to_contain_text("No turn has arrived since")
    expect(health).to_have_text("No traffic")
    Writer(storage).write([replace(quiet, state="closed", revision=1)])

    server.send(turn("heard", 0.2))
    expect(health).to_have_text("Connected")
    expect(console.notices).to_have_count(0)


def test_lag_and_a_frozen_server_show_and_clear(server, open_console):
    server.send(turn("steady", 0.2))
    console = open_console()
    expect(console.row("steady")).to_be_visible()
    (server.directory / STALL).touch()
    try:
        server.send(turn("slow", 0.3))
        expect(console.banners).to_contain_text(re.compile(r"LaggingScoring is \d+ s behind"))
        server.process.send_signal(signal.SIGSTOP)  # the connection stays open, and says nothing
        expect(console.banners).to_contain_text("Disconnected")
        expect(console.page).to_have_title("Disconnected · Turnwatch")
    finally:
        server.process.send_signal(signal.SIGCONT)
        (server.directory / STALL).unlink()
    expect_ranking(console, "slow", "steady")
    expect(console.notices).to_have_count(0)


def test_failing_storage_shows_while_the_feed_goes_on(server, storage, open_console):
    storage.execute("RENAME TABLE attention TO mislaid")
    try:
        console = open_console()
        expect(console.banners).to_contain_text("Pipeline trouble")
        server.send(turn("still-heard", 0.2))
        expect(console.row("still-heard")).to_be_visible()
    finally:
        storage.execute("RENAME TABLE mislaid TO attention")
    expect(console.notices).to_have_count(0)


def test_the_server_stops_cleanly_and_the_console_finds_it_again(server, open_console):
    server.send(turn("survivor", 0.4))
    console = open_console()
    expect(console.row("survivor")).to_be_visible()
    assert server.stop() == 0
    log = server.log.read_text()
    try:
        expect(console.banners).to_contain_text("Disconnected")
    finally:
        server.start()
    assert "Traceback" not in log
    server.send(turn("newcomer", 0.5))
    expect_ranking(console, "newcomer", "survivor")


def test_the_theme_follows_the_system_until_it_is_switched(open_console):
    console = open_console(color_scheme="dark")
    body = console.page.locator("body")
    expect(body).to_have_css("background-color", "rgb(14, 16, 20)")
    console.button("Switch between light and dark").click()
    console.page.reload()
    expect(body).to_have_css("background-color", "rgb(246, 247, 249)")
