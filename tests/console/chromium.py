"""The system's Chromium, and a console open in it."""

import shutil
from contextlib import contextmanager
from urllib.parse import quote

from playwright.sync_api import expect, sync_playwright

from tests.support.server import TOKEN

LAPTOP = {"width": 1366, "height": 768}

expect.set_options(timeout=45_000)  # the live board may read storage only every 30 s


def find_chromium():
    return shutil.which("chromium")


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium())


class Console:
    """One supervisor's browser. `errors` gathers exceptions and breaches of the page's policy."""

    def __init__(self, browser, url, token=TOKEN, dialog=None, context=None, **options):
        """With `context`, another tab of that browser."""
        context = context or browser.new_context(**{"viewport": LAPTOP} | options)
        self.page = context.new_page()
        self.errors = []
        self.page.on("pageerror", self.errors.append)
        self.page.on("console", self._record_policy_violation)
        link = {"token": token, "dialog": dialog}
        self.page.goto(url + "/#" + "&".join(f"{k}={quote(v, '')}" for k, v in link.items() if v))
        self.rows = self.page.locator(".row:not(.unlisted)")
        self.pane = self.page.locator("#dialog")
        self.turns = self.page.locator(".turn")
        self.header = self.page.locator("#header")
        self.banners = self.page.locator("#banners")
        self.notices = self.banners.locator("> .banner")  # all but alerts
        self.toast = self.page.locator("#toasts")
        self.modal = self.page.get_by_role("dialog")
        self.table_rows = self.page.locator("tbody tr")

    def _record_policy_violation(self, message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            self.errors.append(message.text)

    def row(self, dialog_id):
        return self.rows.filter(has=self.page.get_by_text(dialog_id, exact=True))

    def button(self, name):
        return self.page.get_by_role("button", name=name).last

    def get_view_count(self, name):
        return self.page.locator(f"[data-view={name}] b")

    def go_to(self, screen):
        self.page.get_by_label("Screens").get_by_role("link", name=screen).click()

    def open(self, dialog_id):
        self.row(dialog_id).click()
        expect(self.pane.locator("h2")).to_have_text(dialog_id)
        expect(self.turns.first).to_be_visible()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def ranking(self):
        """The ids in sight, from top to bottom."""
        return self.rows.evaluate_all(
            "rows => rows.sort((a, b) => a.ariaPosInSet - b.ariaPosInSet)"
            ".map(row => row.dataset.dialogId)"
        )
