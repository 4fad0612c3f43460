"""An admin's way from an empty list to an e-mail, and back by its link."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.conftest import browser, open_console  # noqa: F401
from tests.notifications.services import SMTP_PASSWORD
from tests.support.pipeline import make_user_turn
from tests.support.scripted import ScriptedServer
from tests.support.server import wait_until


@pytest.fixture(scope="module")
def server(tmp_path_factory, mailpit):
    with ScriptedServer(tmp_path_factory.mktemp("console")) as server:
        yield server


def test_a_target_is_added_corrected_tested_and_links_to_its_alert(server, mailpit, open_console):  # noqa: F811
    console = open_console()
    page, modal = console.page, console.modal
    console.go_to("Settings")
    page.get_by_role("link", name="Notifications").click()
    console.button("Add target").click()
    modal.get_by_label("Name", exact=True).fill("Team leads")
    modal.get_by_label("Webhook URL").fill("https://example.com/hook")
    console.button("Save").click()
    expect(modal.get_by_role("alert")).to_contain_text("incoming webhook")

    modal.get_by_label("Service").select_option("email")
    fields = {"To": "leads@example.com", "From": "turnwatch@example.com", "Password": "wrong"}
    fields |= {"SMTP server": "127.0.0.1", "Port": str(mailpit.smtp_port), "User name": "turnwatch"}
    for label, value in fields.items():
        modal.get_by_label(label, exact=True).fill(value)
    modal.get_by_label("Insights digest").select_option("friday")
    console.button("Save").click()
    card = page.get_by_role("article", name="Team leads")
    expect(card).to_contain_text("Digest every Friday at 08:00")
    console.button("Send a test").click()
    expect(card).to_contain_text(re.compile("Failed.*535"))

    console.button("Edit").click()
    expect(modal.get_by_label("Password")).to_be_empty()
    modal.get_by_label("Password").fill(SMTP_PASSWORD)
    console.button("Save").click()
    expect(page.get_by_label("History")).to_contain_text("Team leads: the secret changed")
    console.button("Send a test").click()
    expect(card).to_contain_text("Sent")

    server.send(*(make_user_turn(text, turn_id="1", bot_id="shop") for text in ("one", "two")))
    [message] = wait_until(lambda: mailpit.list_messages("leads@example.com")[1:])
    page.goto(message["Text"].split()[-1])
    expect(page.locator("#alert")).to_contain_text("Give each turn its own turn_id")
