"""Take the pictures in docs/images from the running demo.

python -m tests.console.screenshots
"""

import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.console.chromium import Console, chromium
from tests.support.server import Server

IMAGES = Path(__file__).parents[2] / "docs" / "images"
FEATURED = "simulated-0012"  # a call in which a street name is misheard


def main():
    with (
        tempfile.TemporaryDirectory() as directory,
        chromium() as browser,
        Server(Path(directory), command="demo") as server,
    ):
        console = Console(browser, server.url, dialog=FEATURED, device_scale_factor=1.5)
        page = console.page
        expect(console.pane).to_contain_text("Handed to", timeout=90_000)
        console.press("c")
        expect(console.pane).to_contain_text("admin: Claim")
        for scheme, name in [("dark", "console-dark.png"), ("light", "console.png")]:
            page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
            page.screenshot(path=IMAGES / name)

        page.goto(f"{server.url}/#/history?q=order")
        console.table_rows.filter(has_text="Not solved").last.click()
        expect(console.turns.first).to_be_visible()
        page.screenshot(path=IMAGES / "console-history.png")

        console.go_to("Settings")
        page.get_by_label("Hand off when the risk reaches").fill("50")
        console.button("Backtest and save").click()
        expect(console.modal).to_contain_text("Backtest on")
        page.screenshot(path=IMAGES / "policy-backtest.png")

        page.set_viewport_size({"width": 1366, "height": 1180})
        console.go_to("Insights")
        expect(page.locator(".groups")).to_be_visible()
        page.screenshot(path=IMAGES / "console-insights.png")


if __name__ == "__main__":
    main()
