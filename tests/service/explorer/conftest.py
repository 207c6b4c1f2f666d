import pytest

from tests.browsers import running_browser, watched_page
from tests.service.explorer.driving import LAPTOP, computed, settle


@pytest.fixture(scope="package")
def browser():
    """Not for the session: while Playwright runs, no other test could start an event loop."""
    with running_browser() as started:
        yield started


@pytest.fixture(scope="package")
def tab(browser, server):
    """Loading Plotly takes longer than most tests, so they share one page."""
    with watched_page(browser, server.url, permissions=["clipboard-read", "clipboard-write"]) as opened:
        with computed(opened):
            opened.goto(server.url)
        yield opened


@pytest.fixture
def page(tab):
    """It shows whatever the last test left, but remembers none of it."""
    settle(tab)
    tab.set_viewport_size(LAPTOP)
    tab.mouse.move(0, 0)
    tab.evaluate("localStorage.clear()")
    return tab
