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
def browser():
    with running_browser() as running:
        yield running


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a landscape's page."""
    file = tmp_path / "landscape.html"
    with watched_page(browser, file.as_uri()) as page:

        def open_page(land):
            save_plot(land, file)
            page.goto(file.as_uri())
            expect(page.locator("#landscape .xtitle")).to_be_visible()
            return page

        yield open_page


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    grid = {PARAMETER: (1, 5, 300), "b": (-4, -0.1, 21, "log"), "c": (0, 1, 11)}
    formula = f"`{PARAMETER}`*exp(b*`{COLUMN}`) + c"
    land = lossmap.compute({COLUMN: T, "y": Y}, formula, grid=grid, split={}, polish=True)
    save_plot(land, file := tmp_path_factory.mktemp("page") / "landscape.html")
    with watched_page(browser, file.as_uri()) as opened:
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
    assert traces(page, "fit")[1]["y"] == Y.tolist()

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


def test_groups_have_their_colours_bands_and_a_log_axis(opened):
    dose, arm = np.append(0, np.geomspace(0.01, 100, 29)), np.array([COLUMN, "b"] * 15)
    data = {"dose": dose, "arm": arm, "y": (1 + (arm == "b")) * np.log1p(dose) + Y}
    land = lossmap.compute(data, "c + slope[arm]*log(1 + dose)", grid={"c": {"num": 9}}, profile="rest")
    page = opened(land)
    *bands, rows, first, second = traces(page, "fit")
    assert len(bands) == 2 and rows["marker"]["color"][:2] == [
        each["line"]["color"] for each in (first, second)
    ]
    best = land.best_params
    np.testing.assert_allclose(second["y"], best["c"] + best["slope[b]"] * np.log1p(second["x"]))
    assert page.locator("#fit .xtick text").all_text_contents() == ["0", "0.01", "0.1", "1", "10", "100"]
    expect(page.locator("#fit .legend")).to_contain_text(COLUMN)
    expect(page.locator(".quantities tr").nth(2)).to_contain_text(f"slope[{COLUMN}]")
    expect(page.locator("main b")).to_have_count(0)


def test_a_density_has_its_histogram_and_negative_losses_their_curve(opened):
    x = np.random.default_rng(0).exponential(0.01, 200)
    land = lossmap.compute(
        {"x": x}, "exp(-x/tau)/tau", loss="nll", grid={"tau": (2e-4, 0.05, 99)}, polish=True
    )
    page = opened(land)
    bins = traces(page, "fit")[1]
    assert np.trapezoid(bins["y"], bins["x"]) == pytest.approx(1, abs=0.011)
    axis = page.locator("#landscape .chart").evaluate("chart => chart.layout.yaxis")
    labelled = np.array([float(text.replace("−", "-")) for text in axis["ticktext"]])
    (base,) = np.unique((labelled - axis["tickvals"]).round(6))
    assert axis["type"] == "log" and labelled[0] < 0
    np.testing.assert_allclose(np.add(traces(page, "landscape")[0]["y"], base), land.loss, atol=1e-5)
    np.testing.assert_allclose(traces(page, "steps")[1]["y"], land.descent[0].loss)
