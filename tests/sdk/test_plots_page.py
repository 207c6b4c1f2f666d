"""The exported HTML file, opened from disk in a real browser."""

import numpy as np
import pytest

import lossmap
from lossmap.charts.captions import number
from lossmap.plots import save_plot
from tests.browsers import drag, running_browser, traces, watched_page

pytestmark = pytest.mark.references
expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect

COLUMN, PARAMETER = "</script><b>t</b> <!--", '<a href="#">µ</a>'
T = np.linspace(0, 4, 30)
Y = 3 * np.exp(-0.8 * T) + 0.5 + np.random.default_rng(0).normal(0, 0.2, 30)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    grid = {PARAMETER: (1, 5, 300), "b": (-4, -0.1, 21, "log"), "c": (0, 1, 11)}
    formula = f"`{PARAMETER}`*exp(b*`{COLUMN}`) + c"
    land = lossmap.compute({COLUMN: T, "y": Y}, formula, grid=grid, split={}, polish=True)
    save_plot(land, file := tmp_path_factory.mktemp("page") / "landscape.html")
    with running_browser() as browser, watched_page(browser, file.as_uri()) as opened:
        opened.goto(file.as_uri())
        yield opened


def test_the_file_draws_every_pair_with_names_as_text(page):
    expect(page.locator("#landscape .xtitle")).to_have_text(PARAMETER)
    expect(page.locator("#fit .xtitle")).to_have_text(COLUMN)
    expect(page.locator("main a, main b")).to_have_count(0)
    expect(page.locator("#landscape .caption")).to_contain_text("Lowest loss over c. Thinned")
    assert set(page.locator("#landscape .ytick text").all_text_contents()) == {
        "−2",
        "−1",
        "−0.5",
        "−0.2",
        "−0.1",
    }
    assert traces(page, "fit")[0]["y"] == Y.tolist()

    drag(page, (0.25, 0.25), (0.75, 0.75))
    zoomed = page.locator("#landscape .chart").evaluate("chart => chart.layout.xaxis.range")
    assert zoomed == pytest.approx([2, 4], abs=0.03)
    expect(page.locator("option")).to_have_count(6)
    page.get_by_label("Surface").select_option("b × c, test")
    expect(page.locator("#landscape .ytitle")).to_have_text("c")


def test_the_browser_writes_a_hovered_number_as_python_does(page):
    script = """async (values) => {
        const { number } = await import("charts/words.js");
        return values.map((value) => number(value));
    }"""
    random = np.random.default_rng(0)
    for decades, offset in [(0, 0), (0, 5), (0.1, 1e4), (1, 0), (3, 0), (12, 0), (100, 0)]:
        values = offset + 10 ** (decades * random.normal(size=200).clip(-2, 2))
        assert page.evaluate(script, values.tolist()) == [number(value) for value in values]
