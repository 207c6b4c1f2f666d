"""The controls that reach the rest of the engine."""

import numpy as np
import pytest

from tests.browsers import chart_point
from tests.service.explorer.driving import X, Y, computed, download, type_in, visit, visit_table

pytestmark = pytest.mark.references
expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect


LINE = {"x": X, "y": Y}
DESIGN = np.c_[np.ones(13), X]


def test_a_new_parameter_is_refitted_and_may_be_fixed_or_put_on_a_slider(page, server):
    result = visit_table(page, server, LINE, formula="a + b*x + c*x^2", target="y")
    best = dict(zip("cba", np.polyfit(X, Y, 2), strict=True))
    assert result.land["optimum"]["params"] == pytest.approx(best)
    expect(page.locator("#landscape .caption")).to_have_text("Profile: c refitted at every cell")
    with computed(page) as result:
        page.get_by_label("c role").select_option("Fixed")
    assert result.request["fixed"] == pytest.approx({"c": best["c"]}, rel=1e-5)

    page.get_by_label("c role").select_option("On the grid")
    expect(page.locator("#parameters-messages")).to_contain_text("Put the third on a slider")
    with computed(page) as result:
        page.get_by_label("a role").select_option("On a slider")
    axes = [(axis["name"], axis["num"]) for axis in result.request["grid"]]
    assert axes == [("b", 101), ("c", 101), ("a", 21)]
    expect(page.locator("#landscape").get_by_role("slider")).not_to_have_count(0)


def test_the_slider_of_a_ridge_penalty_and_a_bound_move_the_optimum(page, server):
    visit_table(page, server, LINE)
    expect(page.get_by_label("Penalty", exact=True)).to_be_hidden()
    page.get_by_text("More", exact=True).click()
    with computed(page):
        page.select_option("#penalty", "ridge")
    with computed(page) as result:
        page.get_by_label("Penalty strength slider").fill("0")
    ridge = np.linalg.solve(DESIGN.T @ DESIGN / 13 + np.eye(2), DESIGN.T @ Y / 13)
    assert list(result.land["optimum"]["params"].values()) == pytest.approx(ridge)

    page.get_by_label("b at most").fill("1e")
    page.select_option("#penalty", "")
    expect(page.locator("#bounds-messages")).to_contain_text("A bound of b is not a number")
    with computed(page) as result:
        type_in(page, "b at most", "0.2")
    assert result.land["optimum"]["params"] == pytest.approx({"a": np.mean(Y - 0.2 * X), "b": 0.2})


def test_weights_intervals_derived_quantities_and_the_direct_method(page, server):
    more = {"weights": "n", "intervals": 1, "direct": 1, "derived": "root = -a/b; twice = 2*root"}
    land = visit_table(page, server, {"x": X, "n": X**2, "y": Y}, **more).land
    expect(page.get_by_label("Row weights")).to_be_visible()
    slope, intercept = np.polyfit(X, Y, 1, w=X)
    assert land["optimum"]["derived"]["twice"]["value"] == pytest.approx(-2 * intercept / slope)
    assert (land["run"]["method"], land["optimum"]["interval_level"]) == ("direct", 0.95)
    expect(page.locator("#values")).to_contain_text("twice")


def test_on_many_rows_a_run_converges_only_well_within_the_standard_errors(page, server):
    x = np.linspace(-1, 1, 20_000)
    land = visit_table(page, server, {"x": x, "y": x + np.resize([1, -1], len(x))}).land
    (run,), optimum = land["descent"], land["optimum"]
    assert run["status"] == "converged"
    assert all(abs(run["params"][k] - optimum["params"][k]) < optimum["stderr"][k] / 5 for k in "ab")


def test_a_split_shows_train_beside_test(page):
    land = visit(page, test=0.5).land
    expect(page.locator("#landscape .chart")).to_have_count(2)
    rows = np.genfromtxt(download(page, "CSV"), delimiter=",", names=True)
    np.testing.assert_array_equal(rows["test_loss"], np.ravel(land["test_loss"]))


def test_the_basins_of_himmelblaus_function(page):
    visit(page, "himmelblau", x__points=21, y__points=21)
    page.get_by_text("More", exact=True).click()
    with computed(page) as result:
        page.get_by_label("Map the basins").check()
    assert set(np.ravel(result.land["basins"]["index"])) >= {0, 1, 2, 3}
    expect(page.get_by_role("button", name="Basins")).to_have_attribute("aria-pressed", "true")


@pytest.mark.parametrize(
    ("sites", "rows"),
    [(2, ["b", "a[s0]", "a[s1]"]), (9, ["b", "a[s0]", "a[s1]", "a[7 more]"])],
)
def test_each_group_has_a_parameter(page, server, sites, rows):
    x, codes = np.tile(X, sites), np.repeat(np.arange(sites), 13)
    table = {"site": [f"s{code}" for code in codes], "x": x, "y": np.tile(Y, sites) + codes}
    land = visit_table(page, server, table, formula="a[site] + b*x", target="y").land
    expect(page.locator(".parameter .name")).to_have_text(rows)
    slope, intercept = np.polyfit(X, Y, 1)
    expected = {"b": slope} | {f"a[s{code}]": intercept + code for code in range(sites)}
    assert land["optimum"]["params"] == pytest.approx(expected)
    page.mouse.move(*chart_point(page, 0.3, 0.3))
    expect(page.locator("#fit .legend")).to_contain_text("This cell")


def test_a_loss_may_have_an_option_kinks_or_no_target(page, server):
    result = visit_table(
        page, server, LINE, formula="a", target="y", loss="quantile", option=0.9, optimizers="gd"
    )
    assert result.land["optimum"]["params"]["a"] == pytest.approx(np.quantile(Y, 0.9, method="inverted_cdf"))
    assert "tolerance" not in result.request["descent"][0]

    with computed(page) as result:
        page.fill("#formula", "k*exp(-k*x)")
        page.select_option("#loss", "nll")
    assert result.land["optimum"]["params"]["k"] == pytest.approx(1 / X.mean())
    expect(page.locator("#target, #option").filter(visible=True)).to_have_count(0)
