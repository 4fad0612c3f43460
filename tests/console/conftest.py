import os

import pytest

from tests.console.chromium import Console, chromium, find_chromium


@pytest.fixture(scope="module")  # Playwright's event loop must be gone before other tests start one
def browser():
    if not find_chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_console(browser, server):
    consoles = []

    def open_console(**options):
        consoles.append(Console(browser, server.url, **options))
        return consoles[-1]

    yield open_console
    for console in consoles:
        console.page.context.close()
    assert [error for console in consoles for error in console.errors] == []
