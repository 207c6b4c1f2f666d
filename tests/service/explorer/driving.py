"""What a user does on the page, and what the tests read off it."""

import csv
import io
from contextlib import contextmanager
from urllib.parse import urlencode

import numpy as np
import pytest

from tests.browsers import press

LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 667}

X = np.linspace(1, 4, 13)
NOISE = np.resize([0.2, -0.1, -0.15], 13)
Y = 2 + 0.5 * X + NOISE


class Shown:
    """The last chart to arrive, and the request for it, whether that was computed at once or as a job."""

    request = reply = None

    def hear(self, reply):
        if reply.ok and reply.url.endswith(("/v1/landscapes?format=chart", "/v1/jobs")):
            self.request = reply.request.post_data_json
        if reply.ok and reply.url.endswith("?format=chart"):
            self.reply = reply

    @property
    def land(self):
        return self.reply.json()["landscape"]


@contextmanager
def computed(page):
    """Wait for the landscape that the block asks for to be drawn, and keep its request and reply."""
    settle(page)  # Or the reply to an earlier step would pass for it.
    shown = Shown()
    page.on("response", shown.hear)
    try:
        with page.expect_response(lambda reply: reply.ok and reply.url.endswith("?format=chart")):
            yield shown
        settle(page)
    finally:
        page.remove_listener("response", shown.hear)


def settle(page):
    """The board is busy from an edit until its outcome is on the screen, so no timer or reply outlasts it."""
    page.wait_for_function("() => !document.querySelector('#board[aria-busy=true]')")


def follow(page, settings):
    """Paste a link into the address bar, and wait for what it opens. In a setting's name, `__` is the dot."""
    settle(page)
    query = urlencode({key.replace("__", "."): text for key, text in settings.items()})
    if page.evaluate("location.hash") == f"#{query}":  # The browser would do nothing.
        page.evaluate("history.replaceState(null, '', '#')")
    page.goto(f"{page.url.partition('#')[0]}#{query}")
    settle(page)


def visit(page, example="line", **settings):
    with computed(page) as result:
        follow(page, {"example": example} | settings)
    return result


def leave(page):
    """Close the work in hand, which is quicker than drawing any other."""
    follow(page, {"example": "none"})


def table_file(columns, name="rows.csv"):
    text = io.StringIO()
    csv.writer(text).writerows([columns, *zip(*map(list, columns.values()), strict=True)])
    return {"name": name, "mimeType": "text/csv", "buffer": text.getvalue().encode()}


def visit_table(page, server, columns, **settings):
    """Follow a link to a table that is on the server, with nothing kept from the work before."""
    stored = server.http.post("/v1/datasets", files={"file": ("rows.csv", table_file(columns)["buffer"])})
    with computed(page) as result:
        follow(page, {"dataset": stored.json()["id"]} | settings)
    return result


def upload(page, file):
    with computed(page) as result:
        page.set_input_files("#file", file)
    return result


def type_in(page, label, text):
    field = page.get_by_label(label, exact=True)
    field.fill(text)
    field.press("Enter")


def download(page, name):
    with page.expect_download() as event:
        press(page, name)
    return event.value.path()


def copied(page, name):
    page.evaluate("document.getElementById('status').textContent = ''")
    press(page, name)
    page.get_by_text("Copied ").wait_for()
    return page.evaluate("navigator.clipboard.readText()")


def run_python(page):
    """The landscape that the copied script computes."""
    exec(copied(page, "Python"), scope := {})
    return scope["land"]


def shown_range(page):
    return page.locator("#landscape .chart").first.evaluate("chart => chart.layout.xaxis.range")


def cell_curve(page):
    """The x and y of the hovered cell's curve, read back from its pixels."""
    script = """(card) => {
        const { xaxis, yaxis } = card.querySelector(".chart").layout;
        const [area, overlay] = [".nsewdrag", ".overlay"].map((part) => card.querySelector(part));
        const boxes = [area, overlay].map((part) => part.getBoundingClientRect().toJSON());
        return [overlay.querySelector("path").getAttribute("d"), boxes, xaxis.range, yaxis.range];
    }"""
    path, (area, overlay), (left, right), (bottom, top) = page.locator("#fit").evaluate(script)
    assert overlay == pytest.approx(area, abs=0.1)
    across, down = np.array([point.split(",") for point in path[1:].split("L")], float).T
    return left + (right - left) * across / area["width"], top + (bottom - top) * down / area["height"]


# In the page, not by Playwright's routes: Chromium loses a request that starts just as those are turned off.
_HOLD = """([pattern, isLost]) => {
    const send = window.fetch;
    const { promise: released, resolve } = Promise.withResolvers();
    const hold = (window.hold = { caught: 0 });
    hold.release = () => resolve((window.fetch = send));
    window.fetch = async (url, options) => {
        if (url.match(pattern)) {
            hold.caught += 1;
            await released;
            if (isLost) throw new TypeError("Failed to fetch");
        }
        return send(url, options);
    };
}"""


@contextmanager
def held(page, pattern="format=chart$", *, lost=False):
    """Keep some requests back until the block ends, or for good. It gives a way to wait for one."""
    page.evaluate(_HOLD, [pattern, lost])
    try:
        yield lambda: page.wait_for_function("() => hold.caught > 0")
    finally:
        page.evaluate("hold.release()")
