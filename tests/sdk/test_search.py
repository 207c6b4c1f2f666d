"""With no grid and no guess, a fit finds the plain optimum or says why there is none."""

import numpy as np
import pytest
from scipy.optimize import brentq, curve_fit, minimize_scalar

import lossmap
from lossmap_kernels.sweep import Execution


def fit(data, model, **fields):
    return lossmap.compute(data, model, **{"descent": [], **fields})


def noise(size, rows, seed=0):
    return np.random.default_rng(seed).normal(0, size, rows)


def notes(land):
    return {note.code: note.message for note in land.notes}


def values(land, names):
    return [land.optimum.params[name] for name in names.split()]


def from_truth(model, data, truth):
    return curve_fit(model, data["x"], data["y"], truth, xtol=1e-14, ftol=1e-14)[0]


@pytest.mark.parametrize("period", [2.3, 20, 77])
def test_an_evenly_sampled_wave_gives_no_alias(period):
    def wave(x, a, period, phase):
        return a * np.sin(2 * np.pi * x / period + phase)

    x = np.arange(150.0)
    data = {"x": x, "y": wave(x, 2, period, 0.7) + noise(0.2, 150)}
    land = fit(data, "a*sin(2*pi*x/period + phase)")
    assert values(land, "a period phase") == pytest.approx(from_truth(wave, data, [2, period, 0.7]))
    assert notes(land) == {}


def test_a_guess_may_ask_for_an_alias():
    x = np.arange(60.0)
    land = fit({"x": x, "y": np.sin(0.9 * x)}, "a*sin(w*x)", guess={"w": 7.2})
    assert values(land, "a w") == pytest.approx([1, 0.9 + 2 * np.pi])


def test_peaks_have_positive_widths_and_go_from_left_to_right_unless_guessed_otherwise():
    x = np.linspace(-10, 10, 200)
    data = {"x": x, "y": 3 * np.exp(-((x + 4) ** 2) / 2) + np.exp(-((x - 2) ** 2) / 8)}
    model = "a*exp(-(x - m)^2/(2*s^2)) + b*exp(-(x - n)^2/(2*t^2))"
    small = {"grid": {"a": {"num": 5}}, "profile": ["m", "s", "b", "n", "t"]}
    assert values(fit(data, model, **small), "m s n t") == pytest.approx([-4, 1, 2, 2])
    assert values(fit(data, model, guess={"m": 1, "n": -1}, **small), "m s n t") == pytest.approx(
        [2, 2, -4, 1]
    )


def test_rates_that_can_swap_give_both_fits_and_a_note():
    x = np.linspace(0.2, 24, 30)
    data = {"x": x, "y": 10 * 1.2 / (1.2 - 0.2) * (np.exp(-0.2 * x) - np.exp(-1.2 * x))}
    model = "dose*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))"
    land = fit(data, model)
    found = sorted([each.params[name] for name in ("dose", "ka", "ke")] for each in land.minima[:2])
    np.testing.assert_allclose(found, [[10, 1.2, 0.2], [60, 0.2, 1.2]], rtol=1e-6)
    assert "exactly as good" in notes(land)["rival_optimum"]
    assert values(fit(data, model, guess={"ka": 0.1, "ke": 2}), "ka ke") == pytest.approx([0.2, 1.2])


def test_julian_dates_give_the_loss_of_days_from_the_first_night():
    days = np.sort(np.random.default_rng(3).uniform(0, 90, 80))
    data = {"x": days, "y": np.sin(2 * np.pi * days / 6.3 + 1) + noise(0.1, 80)}
    near = fit(data, "a*sin(2*pi*x/p + phase)")
    far = fit({**data, "x": days + 2_460_000}, "a*sin(2*pi*x/p + phase)")
    assert far.optimum.loss == pytest.approx(near.optimum.loss, rel=1e-6)
    assert values(far, "a p") == pytest.approx(values(near, "a p"), rel=1e-6)
    assert abs(far.optimum.params["phase"]) <= np.pi


@pytest.mark.parametrize(("x_unit", "y_unit", "sigma"), [(1e-9, 1, None), (3600, 1e12, None), (1, 1e-7, 40)])
def test_units_and_a_constant_sigma_change_no_fit(x_unit, y_unit, sigma):
    def model(x, b, tau, a, m, s):
        return b * np.exp(-x / tau) + a * np.exp(-(((x - m) / s) ** 2))

    x = np.linspace(1, 250, 250)
    data = {"x": x, "y": model(x, 100, 90, 40, 170, 6) + noise(2, 250)}
    expected = from_truth(model, data, [100, 90, 40, 170, 6]) * [y_unit, x_unit, y_unit, x_unit, x_unit]
    scaled = {"x": x * x_unit, "y": data["y"] * y_unit, "dy": np.full(250, sigma or 1)}
    land = fit(scaled, "b*exp(-x/tau) + a*exp(-((x - m)/s)^2)", sigma=sigma and "dy")
    np.testing.assert_allclose(values(land, "b tau a m s"), expected, rtol=1e-6)


def test_a_constant_in_the_formula_hides_no_scale():
    kelvin = np.linspace(280, 420, 25)
    land = fit({"x": kelvin, "y": 3e9 * np.exp(-8e-20 / (1.38e-23 * kelvin))}, "a*exp(-E/(1.38e-23*x))")
    np.testing.assert_allclose(values(land, "a E"), [3e9, 8e-20], rtol=1e-8)


def test_growth_on_calendar_years():
    def growth(x, top, rate, middle):
        return top / (1 + np.exp(-rate * (x - middle)))

    years = np.arange(1900.0, 2021, 4)
    data = {"x": years, "y": growth(years, 300, 0.06, 1965) + noise(3, len(years))}
    top, rate, middle = from_truth(growth, data, [300, 0.06, 1965])
    land = fit(data, "K/(1 + C*exp(-r*x))")
    assert values(land, "K r C") == pytest.approx([top, rate, np.exp(rate * middle)], rel=1e-5)


def test_a_narrow_line_among_many_rows_is_found():
    x = np.linspace(0, 1000, 30_000)
    data = {"x": x, "y": 1 + 0.6 * np.exp(-(((x - 713) / 0.2) ** 2)) + noise(0.05, len(x))}
    land = fit(data, "c + a*exp(-((x - m)/s)^2)", grid={"a": {"num": 3}}, profile=["c", "m", "s"])
    assert values(land, "m s") == pytest.approx([713, 0.2], abs=0.03)


@pytest.mark.parametrize("model", ["a + b*(x > t)", "where(x < t, a, a + b)", "a + b*(1 + sign(x - t))/2"])
def test_a_step_lies_where_trying_every_gap_puts_it(model):
    x = np.sort(np.random.default_rng(1).uniform(0, 1000, 300))
    y = 2 + 0.8 * (x > 871) + noise(0.4, 300)
    losses = [(k * y[:k].var() + (300 - k) * y[k:].var()) / 300 for k in range(1, 300)]
    gap = np.argmin(losses)
    land = fit({"x": x, "y": y}, model)
    assert land.optimum.loss == pytest.approx(losses[gap])
    assert land.optimum.params["t"] == pytest.approx(x[gap : gap + 2].mean())
    assert 0 < land.optimum.stderr["t"] < 30 and "flat_direction" not in notes(land)


def test_a_kinked_valley_has_one_minimum():
    grid = {"a": (-2, 2, 101), "b": (-1, 3, 101)}
    model = "u*10*(b - a^2) + (1 - u)*(1 - a)"
    land = fit({"u": [1, 0], "y": [0, 0]}, model, loss="mae", grid=grid, polish=True)
    assert [each.params for each in land.minima] == [pytest.approx({"a": 1, "b": 1})]


def test_a_chosen_range_ends_just_beyond_the_region_on_each_side():
    x = np.linspace(0, 4, 12)
    data = {"x": x, "y": 2 * np.exp(-1.5 * x) + noise(0.2, 12), "s": np.full(12, 0.2)}
    land = fit(data, "a*exp(-k*x)", loss="chi2", sigma="s", grid={"k": None}, profile=["a"])
    rises, best = land.loss - land.optimum.loss, land.optimum.params["k"]
    assert 9 < rises[0] < 25 and 9 < rises[-1] < 25
    assert land.axes["k"][0] > 0 and land.axes["k"][-1] - best > 2 * (best - land.axes["k"][0])


def test_an_interval_is_the_piece_that_holds_the_optimum_and_a_note_gives_the_other():
    def chi2(a):
        return np.sum((a * a + 0.02 * a * x - y) ** 2)

    x, y = np.array([1.0, 2, 3]), np.array([4.0, 4.1, 4.2])
    land = fit(
        {"x": x, "y": y, "s": [1, 1, 1]},
        "a*a + 0.02*a*x",
        loss="chi2",
        sigma="s",
        grid={"a": (-4, 4, 101)},
        polish=True,
    )
    best = minimize_scalar(chi2, (1, 2, 3))
    ends = [brentq(lambda a: chi2(a) - best.fun - 1, *sides) for sides in ((0, best.x), (best.x, 4))]
    assert land.confidence[0].interval == pytest.approx(ends)
    assert "also allow a from -2." in notes(land)["split_interval"]


SEPARATED = {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}


@pytest.mark.parametrize(
    ("data", "fields"),
    [
        (SEPARATED, {}),
        ({"x": [-2, -1, 0, 0, 1, 2], "y": [0, 0, 0, 1, 1, 1]}, {}),
        (SEPARATED, {"grid": {"intercept": (-3, 3, 21), "w_x": (0, 10, 21)}}),
        (SEPARATED, {"grid": {"intercept": (-1, 1, 3)}, "profile": ["w_x"]}),
    ],
)
def test_separated_classes_are_named_and_no_wider_range_is_advised(data, fields):
    land = fit(data, "logistic", **fields)
    assert list(notes(land)) == ["no_optimum"] and "separated" in notes(land)["no_optimum"]
    assert land.optimum is None or land.optimum.stderr is None


def test_classes_that_overlap_by_one_row_have_an_optimum():
    land = fit({"x": [-2, -1, 0.1, -0.1, 1, 2], "y": [0, 0, 0, 1, 1, 1]}, "logistic")
    assert land.optimum.stderr and notes(land) == {}


@pytest.mark.parametrize(
    ("data", "model", "loss"),
    [
        ({"x": [0, 0, 0, 1, 1, 1], "y": [0, 0, 0, 3, 4, 2]}, "exp(a + b*x)", "poisson"),
        ({"x": [0, 1, 2, 3, 4], "y": [5, -0.1, 0.05, -0.05, 0]}, "a*exp(-k*x)", "mse"),
    ],
)
def test_an_optimum_at_infinity_is_named(data, model, loss):
    land = fit(data, model, loss=loss)
    assert "without bound" in notes(land)["no_optimum"] and land.optimum.stderr is None


def test_minima_and_the_default_descent_depend_on_the_request_alone(monkeypatch):
    x = np.linspace(0, 30, 400)
    data, grid = {"x": x, "y": np.sin(2 * x + 1) + noise(0.3, 400)}, {"w": (0, 9, 400), "p": (-9, 9, 200)}
    found = []
    for workers, backend in ((1, "cpu"), (64, "cpu"), (4, "numpy")):
        monkeypatch.setattr(Execution, "workers", workers)
        land = lossmap.compute(data, "sin(w*x + p)", grid=grid, polish=True, backend=backend)
        found.append((land.minima, int(land.descent[0].step[-1])))
    assert found[0] == found[1]
    assert (len(found[2][0]), found[2][1]) == (len(found[0][0]), found[0][1])


@pytest.mark.parametrize("model", ["a + b*level + c*x", "a[level] + c*x"])
def test_rows_that_are_sorted_by_the_target_make_no_fit_poor(model):
    random = np.random.default_rng(0)
    x, level = random.uniform(0, 10, 600), random.integers(0, 3, 600)
    y = level + x / 5 + random.normal(size=600)
    order = np.argsort(y)
    assert not notes(fit({"x": x[order], "level": level[order], "y": y[order]}, model))


@pytest.mark.parametrize(
    ("model", "loss", "target"),
    [("logistic", "log_loss", 0), ("logistic", "log_loss", 1), ("exp(a + b*x)", "poisson", 0)],
)
def test_rows_that_are_all_of_one_class_or_count_nothing_have_no_optimum(model, loss, target):
    land = fit({"x": np.linspace(0.1, 10, 40), "y": np.full(40, target)}, model, loss=loss)
    assert "grows without bound" in notes(land)["no_optimum"]
    assert land.optimum.stderr is None


def test_a_poor_fit_gets_a_note_with_or_without_error_bars():
    x = np.linspace(0, 10, 50)
    data = {"x": x, "y": x + np.sin(x), "s": np.full(50, 0.07)}
    expected = np.polyfit(x, data["y"], 1, full=True)[1][0] / 0.07**2 / 48
    assert f"χ²/dof is {expected:.3g}" in notes(fit(data, "a + b*x", sigma="s"))["poor_fit"]
    assert "in stretches" in notes(fit(data, "a + b*x"))["poor_fit"]
    assert notes(fit({**data, "y": x + noise(0.07, 50)}, "a + b*x", sigma="s")) == {}


def test_a_zoom_into_a_side_valley_says_that_a_lower_point_is_known():
    x = np.linspace(0, 10, 50)
    run = {"optimizer": "adam", "learning_rate": 0.1, "steps": 300, "start": {"w": 2.3, "a": 0.8}}
    grid = {"w": (2.3, 2.9, 41), "a": (-1, 1, 41)}
    land = fit({"x": x, "y": np.sin(2 * x)}, "a*sin(w*x)", grid=grid, polish=True, descent=[run])
    assert land.optimum.loss > 0.4 and "w = 2," in notes(land)["lower_outside"]


def test_exact_data_converges_everywhere():
    x = np.linspace(0, 10, 200)
    land = fit({"x": x, "y": 2 * np.sin(3 * x + 0.5) + 1}, "a*sin(w*x + p) + c")
    assert values(land, "a w p c") == pytest.approx([2, 3, 0.5, 1], rel=1e-12)
    assert "not_converged" not in notes(land)


@pytest.mark.parametrize("model", ["a*(1 - exp(-k*x))", "a*(1 - exp(-x/tau))", "a*exp(-k*x) + c"])
def test_an_exact_line_is_only_the_limit_of_a_curve(model):
    x = np.linspace(0, 10, 20)
    land = fit({"x": x, "y": 2e-3 * x}, model, grid={"a": {"num": 3}}, profile="rest")
    assert "grow" in notes(land)["no_optimum"] and land.optimum.stderr is None


def test_a_peak_that_runs_off_towards_an_exact_exponential_keeps_its_fit():
    x = np.linspace(0.5, 10, 20)
    model = "h*exp(-(x - m)^2/(2*s^2)) + c"
    land = fit({"x": x, "y": np.exp(0.3 * x)}, model, grid={"h": {"num": 3}, "m": {"num": 3}}, profile="rest")
    assert land.optimum.loss < 1e-4
