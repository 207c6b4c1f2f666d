"""What a user does on the page, and what the tests read off it."""

import csv
import io
from contextlib import contextmanager
from urllib.parse import urlencode

import numpy as np
import pytest

LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 667}

X = np.linspace(1, 4, 13)
NOISE = np.resize([0.2, -0.1, -0.15], 13)
Y = 2 + 0.5 * X + NOISE


class Shown:
    """The last chart to arrive. A pause in typing may have asked for an earlier one."""

    reply = None

    @property
    def request(self):
        return self.reply.request.post_data_json

    @property
    def land(self):
        return self.reply.json()["landscape"]


@contextmanager
def computed(page):
    """Wait for the landscape that the block asks for to be drawn, and keep its request and reply."""
    shown = Shown()

    def is_chart(reply):
        return reply.url.endswith("?format=chart") and reply.ok

    def keep(reply):
        if is_chart(reply):
            shown.reply = reply

    page.on("response", keep)
    try:
        with page.expect_response(is_chart):
            yield shown
        settle(page)
    finally:
        page.remove_listener("response", keep)


def settle(page):
    page.wait_for_function("() => document.getElementById('board').ariaBusy === 'false'")


def follow(page, settings):
    """Paste a link into the address bar. In a setting's name, `__` stands for the dot."""
    query = urlencode({key.replace("__", "."): text for key, text in settings.items()})
    if page.url.endswith(f"#{query}"):  # The browser would do nothing.
        page.evaluate("history.replaceState(null, '', '#')")
    page.goto(f"{page.url.partition('#')[0]}#{query}")


def visit(page, example="line", **settings):
    with computed(page) as result:
        follow(page, {"example": example} | settings)
    return result


def leave(page):
    """Close the work in hand, which is quicker than drawing any other."""
    follow(page, {"example": "none"})
    page.locator("#board").wait_for(state="hidden")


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


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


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


def named_traces(page, card, name):
    script = "(chart, name) => chart.data.filter((trace) => trace.name === name)"
    return page.locator(f"#{card} .chart").first.evaluate(script, name)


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
_HOLD = """(ending) => {
    const send = window.fetch;
    const { promise: released, resolve } = Promise.withResolvers();
    const hold = (window.hold = { caught: 0 });
    hold.release = () => resolve((window.fetch = send));
    window.fetch = async (url, options) => {
        if (url.endsWith(ending)) {
            hold.caught += 1;
            await released;
        }
        return send(url, options);
    };
}"""


@contextmanager
def held(page, path="v1/landscapes?format=chart"):
    """Keep the requests for a path from the server until the block ends. It gives a way to wait for one."""
    page.evaluate(_HOLD, path)
    try:
        yield lambda: page.wait_for_function("() => hold.caught > 0")
    finally:
        page.evaluate("hold.release()")
