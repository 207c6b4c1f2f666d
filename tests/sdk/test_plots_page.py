"""The exported HTML file and its viewer, opened from disk in a real browser."""

import io
import re
from functools import cache

import numpy as np
import pytest

import lossmap
from lossmap.charts.captions import number
from lossmap.charts.content import explorer_json
from lossmap.plots import save_plot
from tests.browsers import chart_point, drag, press, running_browser, traces, watched_page

pytestmark = pytest.mark.references
expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect

COLUMN, PARAMETER = "</script><b>t</b> <!--", '<a href="#">µ</a>'
T = np.linspace(0, 4, 30)
Y = 3 * np.exp(-0.8 * T) + 0.5 + np.random.default_rng(0).normal(0, 0.2, 30)

# Loading Plotly takes longer than most tests, so they put their own board in the one page. What it tells
# its owner is kept in `heard`, and it predicts a line.
NEW_BOARD = """async ([text, options]) => {
    const { Board } = await import("charts/board.js");
    document.querySelectorAll(".js-plotly-plot").forEach((chart) => Plotly.purge(chart));
    for (const id of ["landscape", "fit", "steps", "values"]) document.getElementById(id).replaceChildren();
    document.getElementById("landscape").style = "";
    scrollTo(0, 0);
    window.chart = JSON.parse(text);
    window.heard = [];
    window.board = new Board({
        predict: async ({ a, b }) => Object.values(chart.fit.inputs)[0].map((t) => a + b * t),
        onPick: ({ params }) => heard.push(params),
        onZoom: (ranges) => heard.push(ranges && Object.fromEntries(ranges)),
    });
    await board.show({ chart }, options);
}"""


@pytest.fixture(scope="module")
def browser():
    with running_browser() as running:
        yield running


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    grid = {PARAMETER: (1, 5, 300), "b": (-4, -0.1, 21, "log"), "c": (0, 1, 11)}
    formula = f"`{PARAMETER}`*exp(b*`{COLUMN}`) + c"
    land = lossmap.compute({COLUMN: T, "y": Y}, formula, grid=grid, polish=True)
    save_plot(land, file := tmp_path_factory.mktemp("page") / "landscape.html")
    return file.as_uri()


@pytest.fixture(scope="module")
def page(browser, exported):
    with watched_page(browser, exported, width=1100, height=760) as opened:
        opened.goto(exported)
        yield opened


def show(page, land, *, frozen=False):
    page.mouse.move(0, 0)
    page.evaluate(NEW_BOARD, [explorer_json(land, land._data).decode(), {"frozen": frozen}])


def layout(page, card="landscape"):
    return page.locator(f"#{card} .chart").evaluate("chart => chart.layout")


def readout(page):
    """Its numbers, by their names."""
    text = page.locator(".readout").text_content().replace("−", "-").replace("\xa0", " ")
    return {name: float(value) for name, value in re.findall(r"(\w[\w ]*?)(?: =)? (-?\d[\d.e-]*)", text)}


@cache
def line():
    run = {"learning_rate": 0.05, "steps": 3, "start": {"a": 20, "b": 4}}
    grid = {"a": (-10, 30, 41), "b": (-5, 5, 41)}
    return lossmap.compute({"t": T, "y": Y}, "a + b*t", grid=grid, descent=[run], polish=True)


def mse(a, b):
    return np.mean((a + b * T - Y) ** 2)


def test_the_file_draws_every_pair_with_names_as_text(page):
    if page.evaluate("'heard' in window"):
        page.reload()
    expect(page.locator("#landscape .xtitle")).to_have_text(PARAMETER)
    expect(page.locator("#fit .xtitle")).to_have_text(COLUMN)
    expect(page.locator("main a, main b")).to_have_count(0)
    expect(page.locator("#landscape .caption")).to_contain_text("Lowest loss over c. Thinned")
    ticks = page.locator("#landscape .ytick text").all_text_contents()
    assert set(ticks) == {"−2", "−1", "−0.5", "−0.2", "−0.1"}
    assert traces(page, "fit", "rows")[0]["y"] == Y.tolist()

    drag(page, (0.25, 0.25), (0.75, 0.75))
    assert layout(page)["xaxis"]["range"] == pytest.approx([2, 4], abs=0.03)
    page.get_by_label("Slice at c").fill("8")
    expect(page.locator("#landscape .caption")).to_contain_text("Slice: c = 0.8 held fixed")
    assert layout(page)["xaxis"]["range"] == pytest.approx([2, 4], abs=0.03)
    page.mouse.move(*chart_point(page, 0.3, 0.6))
    expect(page.locator(".readout")).to_contain_text("c = 0.8")
    a, b, c, loss = map(
        float, re.findall(r"-?[\d.]+", page.locator(".readout").text_content().replace("−", "-"))
    )
    assert loss == pytest.approx(np.mean((a * np.exp(b * T) + c - Y) ** 2), rel=1e-3)
    page.get_by_label("Axes").select_option("b × c")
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


def test_groups_have_their_colours_bands_and_a_log_axis(page):
    dose, arm = np.append(0, np.geomspace(0.01, 100, 29)), np.array([COLUMN, "b"] * 15)
    data = {"dose": dose, "arm": arm, "y": (1 + (arm == "b")) * np.log1p(dose) + Y}
    land = lossmap.compute(data, "c + slope[arm]*log(1 + dose)", grid={"c": {"num": 9}}, profile="rest")
    show(page, land)
    *bands, rows, first, second = traces(page, "fit")
    assert len(bands) == 2 and rows["marker"]["color"][:2] == [
        each["line"]["color"] for each in (first, second)
    ]
    best = land.best_params
    np.testing.assert_allclose(second["y"], best["c"] + best["slope[b]"] * np.log1p(second["x"]))
    assert page.locator("#fit .xtick text").all_text_contents() == ["0", "0.01", "0.1", "1", "10", "100"]
    expect(page.locator("#fit .legend")).to_contain_text(COLUMN)
    expect(page.locator("#values tr").nth(2)).to_contain_text(f"slope[{COLUMN}]")
    expect(page.locator("main b")).to_have_count(0)


def test_a_density_has_its_histogram_and_negative_losses_their_curve(page):
    x = np.random.default_rng(0).exponential(0.01, 200)
    land = lossmap.compute(
        {"x": x}, "exp(-x/tau)/tau", loss="nll", grid={"tau": (2e-4, 0.05, 99)}, polish=True
    )
    show(page, land)
    (bins,) = traces(page, "fit", "rows")
    assert np.trapezoid(bins["y"], bins["x"]) == pytest.approx(1, abs=0.011)
    axis, heights = layout(page)["yaxis"], np.array(traces(page, "landscape")[0]["y"])
    labelled, order = [float(text.replace("−", "-")) for text in axis["ticktext"]], land.loss.argsort()
    assert labelled[0] < 0 and len(labelled) > 3
    ranks = np.searchsorted(heights[order], axis["tickvals"])
    assert ranks.tolist() == np.searchsorted(land.loss[order], labelled).tolist()
    np.testing.assert_allclose(traces(page, "steps")[0]["y"], land.descent[0].loss)


def test_a_fit_has_its_table_error_bars_and_residuals(page):
    errors = np.linspace(0.1, 0.3, 30)
    options = {"sigma": "e", "intervals": True, "derived": {"root": "-a/b"}}
    show(page, lossmap.compute({"t": T, "y": Y, "e": errors}, "a + b*t", **options))
    (b, a), covariance = np.polyfit(T, Y, 1, w=1 / errors, cov="unscaled")
    error = covariance[1, 1] ** 0.5
    ends = f"{a - 1.96 * error:.3f} to {a + 1.96 * error:.3f}"
    expect(page.locator("#values tr").nth(1).locator("td")).to_have_text([f"{a:.3f}", f"{error:.3f}", ends])
    expect(page.locator("#values tr").last).to_contain_text(f"root{-a / b:.3f}")
    pulls = (Y - a - b * T) / errors
    expect(page.locator(".statistics")).to_contain_text(f"χ²/dof = {pulls @ pulls:.1f}/28")
    assert traces(page, "fit", "rows")[0]["error_y"]["array"] == errors.tolist()
    assert not traces(page, "fit", "residuals")
    press(page, "Residuals")
    np.testing.assert_allclose(traces(page, "fit", "residuals")[0]["y"], pulls, atol=1e-9)


def test_the_keyboard_reads_a_cell_whose_curve_stays_in_view(page):
    show(page, line())
    page.locator("#landscape .chart").focus()
    for key in ("Shift+ArrowRight", "Shift+ArrowUp", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    assert readout(page) == pytest.approx({"a": 20, "b": 2.75, "loss": mse(20, 2.75)}, rel=1e-4)
    assert page.evaluate("heard") == [{"a": 20, "b": 2.75}]
    expect(page.locator("#fit .legend")).to_contain_text("This cell")
    for height in (700, 760):  # The ring keeps to its cell as the chart changes its size.
        page.locator("#landscape").evaluate(f"card => (card.style.height = '{height}px')")
        centre, ring = chart_point(page, 0.75, 0.775), page.locator(".cursor circle").first.bounding_box()
        assert (ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2) == pytest.approx(centre, abs=1)
    low, high = layout(page, "fit")["yaxis"]["range"]
    assert low < Y.min() and high > 20 + 2.75 * 2


def test_zooms_go_on_from_the_ranges_that_are_coming_and_stay_finite(page):
    land = lossmap.compute(objective="a + b", grid={"a": (-1, 1, 3), "b": (-10, -0.1, 3, "log")}, descent=[])
    show(page, land)
    page.locator("#landscape .chart").focus()
    for _ in range(12):
        page.keyboard.press("-")
    assert page.evaluate("heard.at(-1)") == {"a": [-4096, 4096], "b": pytest.approx([-1e300, -1e-300], abs=0)}
    page.keyboard.press("0")
    page.keyboard.press("-")
    assert page.evaluate("heard.slice(12)") == [None]
    page.evaluate("board.show({ chart })")
    page.wait_for_function("() => heard.length === 14")
    assert page.evaluate("heard.at(-1)") == {"a": [-2, 2], "b": pytest.approx([-100, -0.01])}


def test_a_blow_up_hides_neither_the_start_nor_the_first_step(page):
    start = {"a": 1, "b": 3.5}
    runs = [
        {"optimizer": name, "learning_rate": 10, "steps": 30, "start": start} for name in ("adagrad", "adam")
    ]
    grid = {"a": (0.5, 5, 21), "b": (0.1, 5, 21, "log")}
    land = lossmap.compute(
        {"t": T, "y": Y}, "a*exp(-b*t) + c", grid=grid, profile=["c"], descent=runs, polish=True
    )
    show(page, land)
    assert np.nanmax(land.descent[1].loss) > 1e20
    *drawn, floor = (trace["y"][0] for trace in traces(page, "steps"))
    assert [floor, *drawn] == [land.optimum.loss, *(run.loss[0] for run in land.descent)]
    assert [path["y"][:2] for path in traces(page, "landscape", "path")] == [[3.5, 0.1]] * 2


def test_train_is_beside_test(page):
    land = lossmap.compute({"t": T, "y": Y}, "a + b*t", grid={"a": (0, 4, 21), "b": (-2, 2, 21)}, split={})
    show(page, land)
    expect(page.locator(".pane .heading")).to_have_text(
        [f"Training, {land.run.rows} rows", f"Test, {30 - land.run.rows} rows"]
    )
    left, right = chart_point(page, 1, 1), chart_point(page, 0, 1, pane=1)
    assert left[1] == right[1] and left[0] < right[0]
    page.mouse.move(*chart_point(page, 0.5, 0.75, pane=1))
    expect(page.locator(".readout")).to_contain_text("test loss")
    cell = {"a": 2, "b": 1, "loss": land.loss[10, 15], "test loss": land.test_loss[10, 15]}
    assert readout(page) == pytest.approx(cell, rel=1e-4)


def test_an_objective_has_its_basins_and_no_fit(page):
    grid = {"x": (-2, 2, 20), "y": (-1, 1, 11)}
    land = lossmap.compute(
        objective="(x^2 - 1)^2 + x/4 + y^2", grid=grid, basins={"learning_rate": 0.02, "steps": 600}
    )
    show(page, land)
    expect(page.locator("#fit")).to_be_hidden()
    press(page, "Basins")
    assert page.evaluate("board.choices.view") == {"tab": "Basins"}
    for across, x in zip((0.1, 0.9), np.sort(np.roots([4, 0, -4, 0.25]))[::2], strict=True):
        page.mouse.move(*chart_point(page, across, 0.5))
        expect(page.locator(".readout")).to_contain_text(f"reaches loss {number((x**2 - 1) ** 2 + x / 4, 5)}")


def test_play_draws_the_path_step_by_step_over_the_cells(page):
    show(page, line())
    watch = """() => {
        const [readout, paths] = [".readout", ".overlay .paths"].map((name) => document.querySelector(name));
        const bands = () => document.querySelectorAll("#landscape .contourfill path").length;
        const state = () => [readout.textContent, paths.firstChild.getAttribute("d"), bands()];
        const note = () => paths.firstChild && heard.push(state());
        new MutationObserver(note).observe(paths, { childList: true });
    }"""
    page.evaluate(watch)
    press(page, "Play")
    page.wait_for_function("() => heard.length && document.querySelector('.play').textContent === 'Play'")
    for text, path, bands in page.evaluate("heard"):
        step = path.count("L")
        assert text == f"Loss at step {step}: gd {number(line().descent[0].loss[step])}" and bands > 10
    assert traces(page, "landscape", "path")[0]["x"] == line().descent[0].path[:, 0].tolist()


def test_a_saved_network_is_drawn_without_its_data(page):
    layers = [{"units": 3, "activation": "tanh"}, {"units": 1}]
    network = {"kind": "network", "layers": layers, "train": {"epochs": 5}}
    grid = {"alpha": (-1, 1, 9), "beta": (-1, 1, 9)}
    land = lossmap.compute({"t": T, "y": Y}, network, grid=grid)
    show(page, lossmap.load(io.BytesIO(b"".join(land.npz_chunks()))), frozen=True)
    expect(page.locator("#fit")).to_be_hidden()
    expect(page.locator("#values")).to_contain_text(f"loss {land.network.centre.loss:.6g}")
    expect(page.locator("#landscape .legend")).to_contain_text("The model")
    drag(page, (0.5, 0.5), (0.99, 0.99))
    press(page, "Zoom out")
    assert layout(page)["xaxis"]["range"] == pytest.approx([-1, 1], abs=0.05) and not page.evaluate("heard")


def test_a_large_surface_in_three_dimensions_is_thinned_read_truly_and_reset(page):
    grid = {"a": (-2, 2, 1001), "b": (-10, -0.1, 1001, "log")}
    show(page, lossmap.compute(objective="a^2 + log(-b)^2", grid=grid, descent=[]), frozen=True)
    press(page, "3-D")
    chart = page.locator("#landscape .chart")
    scene = "document.querySelector('#landscape .chart')._fullLayout.scene?._scene"
    # The traces are keyed by random ids, so they come in any order.
    surface = f"Object.values({scene}?.traces ?? {{}}).find((trace) => trace.surface)?.surface"
    drawn = page.wait_for_function(f"() => {surface}?.shape")
    assert drawn.json_value() == [251, 251]
    # What lies under the pointer is known once a frame has been rendered at the chart's final size.
    page.evaluate("async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame); }")
    box, title = chart.bounding_box(), page.get_by_text("Height: objective").bounding_box()
    assert box["x"] <= title["x"] and box["y"] <= title["y"]
    chart.evaluate(
        "chart => chart.on('plotly_hover', ({ points: [{ x, y }] }) => heard.push([x, -(10 ** y)]))"
    )
    x, y = box["x"] + 0.5 * box["width"], box["y"] + 0.6 * box["height"]
    page.mouse.move(x, y)
    expect(page.locator(".readout")).to_contain_text("loss")
    a, b, loss = readout(page).values()
    assert [a, b] == pytest.approx(page.evaluate("heard.at(-1)"), rel=0.02, abs=0.02) and -9 < b < -0.11
    assert loss == pytest.approx(a**2 + np.log(-b) ** 2, rel=1e-3)

    # Plotly turns on at a drag's speed until the next frame. Sideways, that may come full circle.
    height = f"{scene}.getCamera().eye.z"
    first = page.evaluate(height)
    page.mouse.down()
    page.mouse.move(x, y + 90, steps=3)
    page.mouse.up()
    page.wait_for_function(f"(z) => {height} > z + 0.2", arg=first)
    press(page, "Reset zoom")
    page.wait_for_function(f"(z) => Math.abs({height} - z) < 1e-6", arg=first)
    press(page, "Contours")


def test_fingers_read_a_cell_descend_and_zoom(browser, exported):
    with watched_page(browser, exported, 390, 844, has_touch=True, is_mobile=True) as phone:
        phone.goto(exported)
        phone.evaluate(NEW_BOARD, [explorer_json(line(), line()._data).decode(), {}])
        session = phone.context.new_cdp_session(phone)

        def slide(*fingers):
            for kind, share in ("touchStart", 0), ("touchMove", 0.5), ("touchMove", 1):
                spots = (
                    chart_point(phone, *np.add(start, share * np.subtract(stop, start)))
                    for start, stop in fingers
                )
                points = [{"x": float(x), "y": float(y)} for x, y in spots]
                session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

        expect(phone.locator(".readout")).to_contain_text("Pinch to zoom")
        phone.touchscreen.tap(*chart_point(phone, 0.5, 0.75))
        expect(phone.locator("#fit .legend")).to_contain_text(f"This cell, loss {number(mse(10, 2.5))}")
        slide([(0.5, 0.5), (0.75, 0.5)])
        expect(phone.locator(".readout")).to_contain_text(f"a = 20, b = 0, loss {number(mse(20, 0), 5)}")
        assert phone.evaluate("heard") == []
        phone.get_by_role("button", name="Descend from here").tap()
        slide([(0.5, 0.4), (0.5, 0.1)], [(0.5, 0.6), (0.5, 0.9)])
        phone.wait_for_function("() => heard.length === 2")
        start, ranges = phone.evaluate("heard")
        assert start == {"a": 20, "b": 0}
        np.testing.assert_allclose([ranges["a"], ranges["b"]], [[5, 15], [-1.25, 1.25]], atol=0.15)
        assert phone.evaluate("[scrollY, visualViewport.scale, document.documentElement.scrollWidth]") == [
            0,
            1,
            390,
        ]
