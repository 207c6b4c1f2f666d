"""The system's Chromium, driven by Playwright, for tests and benchmarks."""

import shutil
from contextlib import contextmanager

import pytest

FLAGS = [
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--enable-unsafe-swiftshader",  # WebGL without a GPU, for the 3-D view.
]


@contextmanager
def running_browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("there is no Chromium on PATH")
    playwright.expect.set_options(timeout=30_000)  # A bound on a hang, not a measure of speed.
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def watched_page(browser, home, width=1400, height=860, **options):
    """A page that fails its test on a script error, a blocked resource, or a request outside `home`."""
    context = browser.new_context(viewport={"width": width, "height": height}, **options)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.stack or error.message))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith((home, "data:", "blob:")) or faults.append(sent.url))
    try:
        yield page
    finally:
        context.close()
    assert not faults, faults


# A chart whose card has changed its size follows in the next frame, which a busy machine may put off.
_SETTLED_AREA = """(pane) => {
    const charts = [...document.querySelectorAll(".js-plotly-plot")].filter((chart) => chart.clientWidth);
    const fits = ({ layout, clientWidth, clientHeight }) =>
        layout.width === clientWidth && layout.height === clientHeight;
    const area = document.querySelectorAll("#landscape .nsewdrag")[pane];
    return charts.every(fits) && area?.getBoundingClientRect().toJSON();
}"""


def chart_point(page, across, up, pane=0):
    """The pixel at those shares of the landscape's plotting area."""
    box = page.wait_for_function(_SETTLED_AREA, arg=pane).json_value()
    return box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"]


def drag(page, start, stop):
    page.mouse.move(*chart_point(page, *start))
    page.mouse.down()
    page.mouse.move(*chart_point(page, *stop), steps=3)
    page.mouse.up()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def traces(page, card, name=None):
    """Those of a card's first chart, or only those of a name."""
    script = "(chart, name) => chart.data.filter((trace) => !name || trace.name === name)"
    return page.locator(f"#{card} .chart").first.evaluate(script, name)
