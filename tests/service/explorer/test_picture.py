"""The examples, and what the pointer and the keys do to the request."""

import numpy as np
import pytest

from tests.browsers import chart_point, drag, press, traces
from tests.service.explorer.driving import (
    X,
    cell_curve,
    computed,
    download,
    held,
    shown_range,
    type_in,
    visit,
    visit_table,
)

pytestmark = pytest.mark.references
expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect


def test_every_example_is_drawn_with_its_fit(page):
    names = page.locator("#example > option").all_text_contents()
    assert len(names) == 7
    for name in names:
        with computed(page) as result:
            page.select_option("#example", label=name)
        expect(page.locator(".messages .error")).to_have_count(0)
        assert page.locator("#landscape .contourlevel").count() > 10
        land = result.land
        expect(page.locator("#landscape .caption")).to_contain_text(land["kind"].capitalize())
        if land["model"]["loss"] == "mse":
            (rows,), (fit,) = traces(page, "fit", "rows"), traces(page, "fit", "best")
            misses = np.interp(rows["x"], fit["x"], fit["y"]) - rows["y"]
            best = land["optimum"] or land["argmin"]
            assert np.mean(misses**2) == pytest.approx(best["loss"], rel=0.01), name


def test_hovering_draws_the_cell_and_a_click_descends_from_it(page):
    visit(page)
    page.mouse.move(*chart_point(page, 0.8, 0.9))  # a from −4 to 6, b from −1.5 to 5.5
    expect(page.locator("#fit .legend")).to_contain_text("This cell")
    x, y = cell_curve(page)
    np.testing.assert_allclose(y, 4 + 4.8 * x)

    with computed(page) as result:
        page.mouse.click(*chart_point(page, 0.8, 0.9))
    assert result.land["run"]["cells"] == 9  # The surface is kept.
    paths = traces(page, "landscape", "path")
    assert len(paths) == 3
    assert all((path["x"][0], path["y"][0]) == pytest.approx((4, 4.8)) for path in paths)
    assert np.load(download(page, "npz"))["loss"].shape == (101, 101)


def test_hovering_draws_the_network_of_the_cell_and_stores_nothing(page, server):
    def stored():
        lists = (server.http.get(f"/v1/{kind}").json() for kind in ("datasets", "checkpoints", "jobs"))
        return {each["id"] for listed in lists for each in listed}

    before, land = stored(), visit(page, "network").land
    with page.expect_request("**/v1/predictions") as asked:
        page.mouse.move(*chart_point(page, 0.9, 0.2))  # Of 71 × 71 cells.
    assert "train" not in asked.value.post_data_json["model"]
    expect(page.locator("#fit .legend")).to_contain_text(f"This cell, loss {land['loss'][63][14]:.4g}")
    alpha, beta = (axis["values"][k] for axis, k in zip(land["axes"], (63, 14), strict=True))
    centre, (first, second) = land["network"]["weights"], land["network"]["directions"]
    w = {
        name: centre[name] + alpha * np.array(first[name]) + beta * np.array(second[name]) for name in centre
    }
    x, y = cell_curve(page)
    hidden = np.tanh(np.outer(x, w["0.weight"]) + w["0.bias"])
    np.testing.assert_allclose(y, hidden @ w["1.weight"][0] + w["1.bias"], atol=1e-12)
    assert stored() <= before


def test_two_columns_give_a_boundary_for_classes_and_else_predicted_by_observed(page, server):
    table = {"x": X, "u": np.resize([0.0, 2, 1, 3, 1], 13), "y": np.resize([0, 1, 1, 0], 13)}
    visit_table(page, server, table, formula="a*x + b*u")
    (fit,), columns = traces(page, "fit", "best"), np.c_[X, table["u"]]
    np.testing.assert_allclose(fit["y"], columns @ np.linalg.lstsq(columns, fit["x"])[0])

    land = visit_table(page, server, table, formula="sigmoid(a*x + b*u)", loss="log_loss").land
    (fit,), best = traces(page, "fit", "best"), land["optimum"]["params"]
    logits = best["a"] * np.array(fit["x"]) + best["b"] * np.array(fit["y"])
    np.testing.assert_allclose(fit["z"], 1 / (1 + np.exp(-logits)))


def test_zooming_recomputes_the_visible_range(page):
    visit(page)
    with computed(page) as result:
        drag(page, (0.4, 0.3), (0.7, 0.6))
    a, b = (axis["values"] for axis in result.land["axes"])
    assert len(a) == len(b) == 101
    assert (a[0], a[-1], b[0], b[-1]) == pytest.approx((0, 3, 0.6, 2.7), abs=0.06)
    assert float(page.get_by_label("a from").input_value()) == a[0]
    assert [page.get_by_label(f"{name} start").input_value() for name in "ab"] == ["-3.2", "2.2"]

    with computed(page), held(page):
        press(page, "Reset zoom")
        press(page, "Zoom out")
    assert shown_range(page) == [-9, 11]


def test_a_zoom_runs_the_descents_again_only_if_their_paths_could_change(page):
    runs = visit(page, "rosenbrock", steps=50).land["descent"]
    with computed(page) as result:
        press(page, "Zoom in")
    assert result.request["descent"] == []
    drawn = [np.c_[path["x"], path["y"]].tolist() for path in traces(page, "landscape", "path")]
    assert drawn == [run["path"] for run in runs]
    expect(page.locator("#landscape .legend")).to_contain_text(f"gd, loss {runs[0]['loss'][-1]:.4g} after 50")
    expect(page.locator("#notes")).to_contain_text("crawls")

    with computed(page) as result:
        drag(page, (0.1, 0.1), (0.3, 0.3))  # The optimum is left out.
    assert len(result.request["descent"]) == 2
    with computed(page) as result:
        press(page, "Reset zoom")  # The paths that were cut come back whole.
    for again, run in zip(result.land["descent"], runs, strict=True):
        np.testing.assert_allclose(again["path"], run["path"])


def test_a_zoom_while_an_example_loads_is_of_that_example(page):
    visit(page, "decay", optimizers="")
    with computed(page), held(page):
        page.select_option("#example", label="A line")
        press(page, "Zoom out")
    assert shown_range(page) == [-9, 11]


def test_zooming_out_many_times_leaves_numbers_in_the_ranges(page):
    visit(page, "decay", optimizers="", c__role="fixed", c__value=0.5, a__points=11, b__points=11)
    with computed(page), held(page):
        page.locator("#landscape .chart").focus()
        for _ in range(14):
            page.keyboard.press("-")
    low, high = (float(page.get_by_label(f"b {end}").input_value()) for end in ("from", "to"))
    assert 0 < low < 1e-9 < 1e9 < high < np.inf
    expect(page.locator(".messages .error")).to_have_count(0)


def test_a_late_reply_does_not_overwrite_a_newer_one(page):
    visit(page)
    # The first reply has reached the page, so aborting cannot stop it, but is slow to be read.
    page.evaluate("""() => {
        const read = Response.prototype.json;
        Response.prototype.json = async function () {
            const content = await read.call(this);
            if (content.chart && !window.release) await new Promise((resolve) => (window.release = resolve));
            return content;
        };
    }""")
    with computed(page):
        type_in(page, "a from", "-40")
        page.wait_for_function("() => 'release' in window")
        type_in(page, "a from", "-9")
    page.evaluate("async () => { release(); await new Promise((resolve) => setTimeout(resolve)); }")
    assert shown_range(page) == [-9, 6]


def test_an_edit_keeps_the_board_busy_and_is_computed_once(page):
    visit(page, optimizers="gd", a__points=9, b__points=9)
    with computed(page) as result:
        page.get_by_label("a from").fill("-5")
    with held(page, "v1/"):
        page.keyboard.press("Enter")
        assert page.get_attribute("#board", "aria-busy") == "false"
    assert result.request["grid"][0]["start"] == -5

    slide = """(slider) => [-3, -2.5, -2].map((power) => {
        slider.value = power;
        slider.dispatchEvent(new Event("input", { bubbles: true }));
    })"""
    with computed(page) as result:
        page.locator("#rate").evaluate(slide)  # Faster than replies come, and not yet let go.
    assert result.request["descent"][0]["learning_rate"] == 0.01


def test_a_large_surface_is_thinned_in_relief_and_the_view_is_in_the_address(page):
    visit(page, optimizers="", a__points=1001, b__points=1001, **{"view-tab": "3-D"})
    expect(page.locator("#landscape canvas").first).to_be_visible()
    cells = "chart => chart.data.find(({ type }) => type === 'surface').z.flat().length"
    assert 1000 < page.locator("#landscape .chart").evaluate(cells) < 100_000
    visit(page)
    expect(page.get_by_role("button", name="Contours")).to_have_attribute("aria-pressed", "true")
