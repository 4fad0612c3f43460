import pytest
from playwright.sync_api import expect

from tests.support.server import Server, wait_until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("demo"), command="demo") as server:
        yield server
    assert server.log.read_text().count("\n") == 1  # its address, and no complaint


def test_within_a_minute_the_demo_hands_off_a_dialog_that_can_be_claimed(open_console):
    console = open_console()
    expect(console.page.locator("#header")).to_contain_text("Simulated traffic")
    handed_off = console.rows.filter(has_text="Handed to").first
    dialog_id = handed_off.get_attribute("data-dialog-id", timeout=60_000)
    console.open(dialog_id)
    console.press("c")
    expect(console.row(dialog_id)).to_contain_text("Claimed by you")
    expect(console.banners).not_to_contain_text("alert")


def test_a_watch_list_is_previewed_on_the_simulated_week_and_saved(server, open_console):
    wait_until(lambda: server.get("/v1/dialogs", state="closed", bot_version="1.4")["dialogs"])
    console = open_console()
    page = console.page
    console.go_to("Watch lists")
    page.get_by_label("Name").fill("Refunds")
    examples = page.locator("[name=examples]")
    examples.fill("I want my money back")
    console.button("Save").click()
    expect(console.toast).to_contain_text("Not saved")

    examples.fill("I want my money back\nwhere is my refund\nplease refund me")
    console.button("Preview").click()
    expect(page.get_by_role("heading", name="Just below the threshold")).to_be_visible()
    console.button("Save").click()
    expect(page.get_by_role("heading", name="Refunds")).to_be_visible()
    assert server.get("/v1/watchlists")["watchlists"][0]["examples"][-1] == "please refund me"
