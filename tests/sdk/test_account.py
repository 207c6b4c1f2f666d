"""Profile intervals, derived quantities, statistics and bands, beside iminuit and statsmodels."""

import re

import numpy as np
import pytest
import statsmodels.api as sm
from iminuit import Minuit
from scipy import stats
from scipy.optimize import brentq

import lossmap

ONE_SIGMA = 0.6826894921370859
PEAK = "a*exp(-(x - m)^2/(2*s^2)) + c"


def assert_minos(land, cost, start, errordef=1, limits=None, level=ONE_SIGMA):
    """To a thousandth of each interval's half."""
    peer = Minuit(cost, **start)
    peer.errordef, peer.tol, peer.strategy = errordef, 1e-5, 2
    for name, ends in (limits or {}).items():
        peer.limits[name] = ends
    peer.migrad().minos(cl=level)
    for name, end in peer.merrors.items():
        expected = end.min + end.lower, end.min + end.upper
        assert land.optimum.intervals[name] == pytest.approx(expected, abs=5e-4 * np.ptp(expected)), name


def peak(x, a, m, s, c):
    return a * np.exp(-((x - m) ** 2) / (2 * s**2)) + c


def peak_data(noise):
    x = np.linspace(-5, 5, 80)
    return {
        "x": x,
        "y": peak(x, 3, 0.5, 0.8, 1) + np.random.default_rng(4).normal(0, noise, 80),
        "e": np.full(80, noise),
    }


@pytest.mark.parametrize(("noise", "level"), [(0.2, ONE_SIGMA), (0.9, ONE_SIGMA), (0.6, 0.99)])
def test_a_peaks_intervals_are_minoss(backend, noise, level):
    data, area = peak_data(noise), {"area": "a*s*sqrt(2*pi)"}
    fields = {"grid": {"m": {"num": 5}}, "profile": "rest", "backend": backend}
    land = lossmap.compute(data, PEAK, loss="chi2", sigma="e", intervals=level, derived=area, **fields)

    def chi2(a, m, s, c):
        return np.sum(((peak(data["x"], a, m, s, c) - data["y"]) / noise) ** 2)

    def by_area(area, m, s, c):
        return chi2(area / s / np.sqrt(2 * np.pi), m, s, c)

    assert_minos(land, chi2, {"a": 3, "m": 0.5, "s": 0.8, "c": 1}, level=level)
    assert_minos(land, by_area, {"area": 6, "m": 0.5, "s": 0.8, "c": 1}, level=level)
    assert land.optimum.statistics.p_value == pytest.approx(stats.chi2.sf(land.optimum.loss, 76))


def test_an_unbinned_likelihoods_intervals_are_minoss():
    random = np.random.default_rng(5)
    x = np.concatenate([random.normal(5, 0.4, 60), random.uniform(0, 10, 200)])
    density = "f*exp(-(x - m)^2/(2*s^2))/(s*sqrt(2*pi)) + (1 - f)/10"
    land = lossmap.compute({"x": x}, density, loss="nll", bounds={"f": (0, 1)}, intervals=ONE_SIGMA)

    def nll(f, m, s):
        return -np.log(f * stats.norm.pdf(x, m, s) + (1 - f) / 10).sum()

    assert_minos(land, nll, {"f": 0.2, "m": 5, "s": 0.4}, errordef=0.5)


def test_a_background_of_no_counts_has_an_upper_limit():
    shape, counts = np.array([0, 0, 0.1, 0.4, 0.4, 0.1, 0, 0]), np.array([0, 0, 2, 9, 7, 1, 0, 0])
    fields = {
        "loss": "poisson",
        "bounds": {"b": (0, None)},
        "intervals": ONE_SIGMA,
        "derived": {"all": "8*b"},
    }
    land = lossmap.compute({"g": shape, "y": counts}, "s*g + b", **fields)
    assert land.optimum.params == pytest.approx({"s": 19, "b": 0}) and land.optimum.intervals["b"][0] == 0

    def nll(s, b):
        return -stats.poisson.logpmf(counts, s * shape + b).sum()

    assert_minos(land, nll, {"s": 19, "b": 0.1}, errordef=0.5, limits={"b": (0, None)})
    assert land.optimum.intervals["all"] == pytest.approx(8 * np.array(land.optimum.intervals["b"]))
    assert land.axes["b"][0] == 0 and [note.code for note in land.notes] == ["optimum_at_bound"]


def test_no_counts_at_all():
    land = lossmap.compute({"y": [0, 0, 0, 0]}, "b", loss="poisson", bounds={"b": (0, None)}, intervals=True)
    assert land.optimum.intervals["b"] == (0, pytest.approx(stats.chi2.ppf(0.95, 1) / 8))


def test_an_interval_stops_at_a_bound_that_the_optimum_is_clear_of():
    land = lossmap.compute(
        {"y": [0.5], "e": [1]}, "m", sigma="e", bounds={"m": (0, None)}, intervals=ONE_SIGMA
    )
    assert land.optimum.intervals["m"] == pytest.approx((0, 1.5)) == land.confidence[0].interval


def test_an_end_that_the_data_do_not_give_is_null():
    data = {"x": np.arange(5.0), "y": [2, 0.12, -0.05, 0.03, 0], "e": np.full(5, 0.1)}
    land = lossmap.compute(
        data, "2*exp(-k*x)", sigma="e", loss="chi2", intervals=True, derived={"life": "1/k"}
    )

    def above(k):
        return (
            np.sum(((2 * np.exp(-k * data["x"]) - data["y"]) / 0.1) ** 2)
            - land.optimum.loss
            - stats.chi2.ppf(0.95, 1)
        )

    low = brentq(above, 0.1, land.optimum.params["k"])
    assert land.optimum.intervals["k"] == (pytest.approx(low), None)
    assert land.optimum.intervals["life"] == pytest.approx((0, 1 / low), abs=1e-3)
    bounded = lossmap.compute(data, "2*exp(-k*x)", sigma="e", intervals=True, bounds={"k": (0, 1e15)})
    assert bounded.optimum.intervals["k"] == pytest.approx((low, 1e15))


def test_a_ratio_whose_denominator_may_be_zero_is_open_on_one_side():
    data = {"x": [0, 1, 2, 3], "y": [1, 1.3, 0.9, 1.4]}
    found = lossmap.compute(data, "a + b*x", intervals=True, derived={"root": "-a/b"}).optimum
    peer = sm.OLS(data["y"], sm.add_constant(data["x"])).fit()
    end = brentq(lambda root: peer.t_test([1, root]).pvalue - 0.05, -12, 0)  # Fieller's.
    assert found.intervals["root"] == (None, pytest.approx(end, rel=1e-3))


@pytest.mark.parametrize("floor", [1.02, 1.5])
def test_intervals_beside_a_parameter_on_its_bound_are_minoss(floor):
    data, fields = (
        peak_data(0.2),
        {"grid": {"m": {"num": 3}}, "profile": "rest", "bounds": {"c": (floor, None)}},
    )
    land = lossmap.compute(data, PEAK, loss="chi2", sigma="e", intervals=ONE_SIGMA, **fields)

    def chi2(a, m, s, c):
        return np.sum(((peak(data["x"], a, m, s, c) - data["y"]) / 0.2) ** 2)

    assert land.optimum.params["c"] == floor
    assert_minos(land, chi2, {"a": 3, "m": 0.5, "s": 0.8, "c": floor + 0.1}, limits={"c": (floor, None)})


def test_a_product_that_the_data_settle_has_an_interval_though_its_factors_have_none():
    data = {"x": [1, 2, 3], "y": [2.1, 3.9, 6.2], "e": [0.1] * 3}
    found = lossmap.compute(data, "a*b*x", sigma="e", intervals=ONE_SIGMA, derived={"slope": "a*b"}).optimum
    assert found.intervals["slope"] == pytest.approx(28.5 / 14 + np.array([-0.1, 0.1]) / 14**0.5)
    assert None in found.intervals["a"]


def line(origin=0):
    random = np.random.default_rng(6)
    x, weights = np.linspace(0, 10, 15), random.uniform(0.2, 5, 15)
    return {"x": x + origin, "y": 1 + 0.5 * x + random.normal(size=15) / np.sqrt(weights), "w": weights}


@pytest.mark.parametrize("weights", [None, "w"])
def test_least_squares_is_statsmodels(backend, weights, tmp_path):
    data, fresh = line(), {"x": np.array([-3, 4, 20.0]), "w": np.array([1, 2, 0.5])}
    peer = sm.WLS(data["y"], sm.add_constant(data["x"]), data["w"] if weights else 1).fit()
    derived = {"at_four": "a + 4*b", "twice": "2*at_four"}
    lossmap.compute(data, "a + b*x", weights=weights, intervals=True, derived=derived, backend=backend).save(
        tmp_path / "fit"
    )
    land = lossmap.load(tmp_path / "fit")
    found, numbers = land.optimum, land.optimum.statistics
    np.testing.assert_allclose([*found.stderr.values()], peer.bse)
    np.testing.assert_allclose([found.intervals[name] for name in "ab"], peer.conf_int(0.05))
    expected = peer.df_resid, peer.rsquared, peer.aic, peer.bic, None
    assert (numbers.dof, numbers.r2, numbers.aic, numbers.bic, numbers.chi2) == pytest.approx(expected)

    predicted = peer.get_prediction(sm.add_constant(fresh["x"]), weights=fresh["w"] if weights else None)
    np.testing.assert_allclose(np.transpose(land.band(fresh, 0.9)), predicted.conf_int(alpha=0.1))
    np.testing.assert_allclose(
        np.transpose(land.band(fresh, kind="prediction")), predicted.conf_int(obs=True)
    )
    assert found.derived["twice"].stderr == pytest.approx(2 * predicted.se_mean[1])
    np.testing.assert_allclose(found.intervals["at_four"], predicted.conf_int()[1])


def test_intervals_hold_with_timestamps():
    near, far = (lossmap.compute(line(origin), "a + b*x", intervals=True).optimum for origin in (0, 1.7e9))
    assert far.intervals["b"] == pytest.approx(near.intervals["b"], rel=1e-5)
    assert np.ptp(far.intervals["a"]) == pytest.approx(1.7e9 * np.ptp(near.intervals["b"]), rel=1e-4)


def glm_cases():
    x, counts = np.arange(8.0), np.array([20, 25, 18, 30, 22, 19, 27, 24])
    design, hits, binomial = (
        sm.add_constant(x),
        np.array([1, 3, 5, 12, 13, 15, 24, 23]),
        sm.families.Binomial(),
    )
    ones, events = np.array([0, 1, 0, 0, 1, 0, 1, 1]), np.array([2, 1, 4, 3, 7, 6, 12, 15])
    yield (
        "sigmoid",
        "log_loss",
        hits / counts,
        counts,
        sm.GLM(np.column_stack([hits, counts - hits]), design, binomial),
    )
    yield (
        "sigmoid",
        "log_loss",
        ones,
        counts,
        sm.GLM(ones, design, sm.families.Binomial(), freq_weights=counts),
    )
    yield "exp", "poisson", events, counts, sm.GLM(events, design, sm.families.Poisson(), freq_weights=counts)


@pytest.mark.parametrize(("link", "loss", "y", "counts", "model"), [*glm_cases()])
def test_weights_count_rows_as_in_statsmodels(link, loss, y, counts, model):
    data, peer = {"x": np.arange(8.0), "y": y, "n": counts}, model.fit(tol=1e-12)
    land = lossmap.compute(data, f"{link}(a + b*x)", loss=loss, weights="n")
    numbers = land.optimum.statistics
    np.testing.assert_allclose([*land.optimum.stderr.values()], peer.bse, rtol=1e-6)
    assert (numbers.dof, numbers.aic, numbers.bic) == pytest.approx((peer.df_resid, peer.aic, peer.bic_llf))
    np.testing.assert_allclose(np.transpose(land.band(data)), peer.get_prediction().conf_int(), rtol=1e-6)


def test_a_prediction_band_of_counts_holds_its_share_of_new_ones():
    x, random = np.linspace(0, 3, 200), np.random.default_rng(7)
    land = lossmap.compute({"x": x, "y": random.poisson(np.exp(3 + x))}, "exp(a + b*x)", loss="poisson")
    (low, high), fresh = land.band({"x": x}, 0.9, "prediction"), random.poisson(np.exp(3 + x), (100, 200))
    assert 0.9 < np.mean((low <= fresh) & (fresh <= high)) < 0.93


def test_levels_are_those_asked_for():
    land = lossmap.compute(peak_data(0.2), PEAK, loss="chi2", sigma="e", levels=[0.5, 0.9])
    found = [(each.probability, each.loss - land.optimum.loss) for each in land.confidence]
    np.testing.assert_allclose(found, [(level, stats.chi2.ppf(level, 2)) for level in (0.5, 0.9)])


def test_asking_for_the_account_implies_polish():
    land = lossmap.compute(
        line(), "a + b*x", grid={"a": (-5, 5, 5), "b": (0, 1, 5)}, derived={"root": "-a/b"}
    )
    assert land.optimum.derived["root"].value == pytest.approx(
        np.roots(np.polyfit(line()["x"], line()["y"], 1))[0]
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"intervals": 95}, "intervals: input should be less than 1"),
        ({"levels": [0.5, 0]}, r"levels\[1\]: input should be greater than 0"),
        ({"derived": {"a": "2*b"}}, "derived: 'a' is a parameter"),
        ({"derived": {"top": "a + b*x"}}, "derived.top: 'x' at column 7 reads a column"),
    ],
)
def test_bad_input_names_the_field_and_the_cause(fields, message):
    with pytest.raises(lossmap.InputError, match=message):
        lossmap.compute(line(), "a + b*x", **fields)


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"loss": "mae"}, {}, "band: it needs standard errors. The mae loss is not a likelihood"),
        ({"sigma": "w"}, {"kind": "prediction"}, "data: a prediction band needs each new row's error"),
        ({}, {"level": 95}, "level: it is a probability"),
        ({}, {"kind": "credible"}, "kind: it is 'confidence' or 'prediction'"),
    ],
)
def test_a_band_that_has_no_meaning_is_refused(fields, options, message):
    with pytest.raises(lossmap.InputError, match=message):
        lossmap.compute(line(), "a + b*x", **fields).band({"x": [1]}, **options)


@pytest.mark.parametrize("bounds", [(None, 1.8), (2.2, None)])
def test_a_quantity_of_a_parameter_on_its_bound_has_that_ones_interval(bounds):
    x = np.linspace(0, 5, 30)
    data = {"x": x, "y": 2 * np.exp(-x) + np.random.default_rng(0).normal(0, 0.05, 30)}
    fields = {"bounds": {"a": bounds}, "derived": {"grown": "exp(a)"}, "surface": False, "descent": []}
    land = lossmap.compute(
        data, "a*exp(-b*x)", grid={"b": {"num": 5}}, profile="rest", intervals=0.8, **fields
    )
    low, high = land.optimum.intervals["a"]
    assert low < high and land.optimum.intervals["grown"] == pytest.approx(np.exp([low, high]), rel=1e-6)


def also_allowed(land, name):
    (message,) = (note.message for note in land.notes if note.code == "split_interval")
    side, end = re.search(rf"{name} (above|below) (\S+?)[,.]?(?: |$)", message).groups()
    return side, float(end)


@pytest.mark.parametrize("seed", [0, 1, 5, 6])
def test_a_ratio_that_goes_round_infinity_has_both_of_fiellers_pieces(seed):
    random = np.random.default_rng(seed)
    x, y = random.uniform(0, 10, 60), random.normal(3, 1, 60)
    land = lossmap.compute({"x": x, "y": y}, "a + b*x", intervals=True, derived={"root": "-a/b"})
    (b, a), covariance = np.polyfit(x, y, 1, cov=True)
    (bb, ab), (_, aa) = stats.t.ppf(0.975, 58) ** 2 * covariance
    below, above = np.sort(np.roots([b * b - bb, 2 * (a * b - ab), a * a - aa]))
    (low, high), (side, other) = land.optimum.intervals["root"], also_allowed(land, "root")
    assert (high if -a / b > 0 else low, side) == (None, "below" if -a / b > 0 else "above")
    assert sorted([low or high, other]) == pytest.approx([below, above], rel=1e-5)


def test_a_saturation_that_the_rows_do_not_reach_may_lie_on_either_side():
    random = np.random.default_rng(1)
    x = random.uniform(0, 10, 60)
    y = 2 * x + random.normal(0, 0.3, 60)
    land = lossmap.compute({"x": x, "y": y}, "v*x/(k + x)", intervals=True)
    level = 60 * land.optimum.loss * (1 + stats.f.ppf(0.95, 1, 58) / 58)
    (end,) = (end for end in land.optimum.intervals["k"] if end is not None)
    other = also_allowed(land, "k")[1]
    assert end * other < 0
    for k in (end, other):
        assert np.linalg.lstsq((x / (k + x))[:, None], y)[1] == pytest.approx(level, rel=1e-6)


def test_overflow_is_no_end_of_an_interval():
    x = np.linspace(0.5, 5, 21)
    data = {"x": x, "y": 3 * np.exp(-x / 2) + 0.02 * np.sin(40 * x), "g": ["lone"] + ["rest"] * 20}
    grid = {"a[rest]": {"num": 3}}
    land = lossmap.compute(data, "a[g]*exp(-b[g]*x)", grid=grid, profile="rest", intervals=True)
    assert land.optimum.intervals["b[lone]"] == (None, None)


def test_a_rate_that_only_the_first_row_would_feel_has_no_upper_end():
    data = {"x": np.arange(1.0, 8), "y": [2.0, 1.3, 0.9, 1.2, 0.8, 1.1, 0.9]}
    land = lossmap.compute(data, "a*exp(-b*x) + c", intervals=True)
    in_the_limit = 6 * np.var(data["y"][1:]) / 7
    assert in_the_limit < land.optimum.loss * (1 + stats.f.ppf(0.95, 1, 4) / 4)
    assert land.optimum.intervals["b"][1] is None
