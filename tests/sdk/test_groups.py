"""Text in formulas, and parameters that each group has of its own."""

import numpy as np
import pytest
from scipy.optimize import curve_fit, least_squares

import lossmap

HILL = "bottom + (top[arm] - bottom)/(1 + (ec50[arm]/dose)^h)"
ARMS = ["control", "high dose", "treated"]


def hill(dose, arm, bottom, h, *own):
    top, ec50 = np.reshape(own, (2, -1))[:, arm]
    return bottom + (top - bottom) / (1 + (ec50 / dose) ** h)


def trial():
    arm, dose = np.arange(72) % 3, np.repeat(np.geomspace(1e-9, 1e-4, 12), 6)
    y = hill(dose, arm, 5, 1.2, 100, 60, 80, 3e-8, 4e-6, 2e-7) + np.random.default_rng(0).normal(0, 2, 72)
    return arm, {"dose": dose, "arm": np.array(ARMS)[arm], "y": y}


def test_a_shared_fit_is_curve_fits(backend):
    arm, data = trial()
    truth = np.array([5, 1.2, 100, 60, 80, 3e-8, 4e-6, 2e-7])
    shares, covariance = curve_fit(
        lambda x, *p: hill(x, arm, *(p * truth)), data["dose"], data["y"], np.ones(8), ftol=1e-15
    )
    land = lossmap.compute(data, HILL, derived={"ratio": "ec50[treated]/ec50[control]"}, backend=backend)
    assert [*land.optimum.params] == [
        "bottom",
        "h",
        *(f"{stem}[{each}]" for stem in ("top", "ec50") for each in ARMS),
    ]
    np.testing.assert_allclose([*land.optimum.params.values()], shares * truth, rtol=1e-6)
    np.testing.assert_allclose(
        [*land.optimum.stderr.values()], np.sqrt(covariance.diagonal()) * truth, rtol=1e-4
    )
    assert land.optimum.derived["ratio"].value == pytest.approx(shares[7] * 2e-7 / (shares[5] * 3e-8))
    np.testing.assert_allclose(land.predict(data), hill(data["dose"], arm, *(shares * truth)), rtol=1e-6)
    assert land.notes == [] and land.model.labels == {"arm": ARMS}


def test_a_name_stands_for_all_its_groups_unless_one_has_its_own_entry(backend):
    arm, data = trial()
    fixed = {"top": 90, "top[high dose]": 50, "ec50": 1e-7, "h": 1}
    grid = {"bottom": (0, 10, 4), "ec50[treated]": (1e-8, 1e-6, 5, "log")}
    land = lossmap.compute(data, HILL, grid=grid, fixed=fixed, descent=[], backend=backend)
    for (i, j), loss in np.ndenumerate(land.loss):
        curve = hill(
            data["dose"],
            arm,
            land.axes["bottom"][i],
            1,
            90,
            50,
            90,
            1e-7,
            1e-7,
            land.axes["ec50[treated]"][j],
        )
        assert loss == pytest.approx(np.mean((curve - data["y"]) ** 2))


def test_bounds_guesses_and_penalties_reach_the_groups():
    fields = {"bounds": {"top": (0, 85)}, "guess": {"ec50": 1e-7}, "penalty": "1e6*(top[treated] - 70)^2"}
    found = lossmap.compute(trial()[1], HILL, grid={"h": {"num": 3}}, profile="rest", **fields).optimum.params
    assert found["top[control]"] == 85 and found["top[treated]"] == pytest.approx(70, abs=1e-4)


def peaks(x, group, width, *own):
    height, place = np.reshape(own, (2, -1))[:, group]
    return height * np.exp(-(((x - place) / width) ** 2))


@pytest.mark.parametrize("count", [2, 30])
def test_groups_that_differ_widely_are_each_found(count):
    random = np.random.default_rng(count)
    group, x = np.repeat(np.arange(count), 40), np.tile(np.linspace(0, 100, 40), count)
    truth = [4, *random.uniform(1, 5, count), *random.uniform(10, 90, count)]
    y = peaks(x, group, *truth) + random.normal(0, 0.05, len(x))
    best, covariance = curve_fit(lambda x, *p: peaks(x, group, *p), x, y, truth, ftol=1e-14)
    land = lossmap.compute(
        {"x": x, "g": group, "y": y},
        "a[g]*exp(-((x - m[g])/w)^2)",
        grid={"w": {"num": 5}},
        profile="rest",
        intervals=0.6827,
    )
    np.testing.assert_allclose([*land.optimum.params.values()], best, rtol=1e-6)
    np.testing.assert_allclose(
        np.ptp([*land.optimum.intervals.values()], axis=1) / 2, np.sqrt(covariance.diagonal()), rtol=0.03
    )
    edge = curve_fit(lambda x, *p: peaks(x, group, land.axes["w"][0], *p), x, y, best[1:], full_output=True)[
        2
    ]
    assert land.loss[0] == pytest.approx(np.mean(edge["fvec"] ** 2))


def test_a_constraint_among_many_groups():
    random = np.random.default_rng(1)
    group, x = np.repeat(np.arange(15), 8), np.tile(np.linspace(0, 3, 8), 15)
    y = (1 + group) * np.exp(-0.9 * x) + random.normal(0, 0.1, 120)

    def residuals(p):
        return np.r_[p[1:][group] * np.exp(-p[0] * x) - y, 30 * (p[0] - 1), 2 * (p[4] - 3)]

    penalty, grid = "(30*(k - 1))^2 + 4*(a[3] - 3)^2", {"a[0]": {"num": 3}}
    data = {"g": group, "x": x, "y": y}
    land = lossmap.compute(data, "a[g]*exp(-k*x)", loss="sse", penalty=penalty, grid=grid, profile="rest")
    best = least_squares(residuals, np.ones(16), ftol=1e-14)
    assert land.optimum.loss == pytest.approx(2 * best.cost) == land.loss[1]


def test_two_columns_of_groups_are_a_regression_on_their_indicators():
    random = np.random.default_rng(0)
    site, day, x = random.integers(9, size=300), random.integers(5, size=300), random.normal(size=300)
    y = site + np.sqrt(day) * x + random.normal(size=300)
    land = lossmap.compute({"site": site, "day": day / 2, "x": x, "y": y}, "a[site] + b[day]*x")
    expected = np.linalg.lstsq(np.hstack([np.eye(9)[site], np.eye(5)[day] * x[:, None]]), y)[0]
    np.testing.assert_allclose([*land.optimum.params.values()], expected)
    assert land.run.method == "quadratic" and "b[1.5]" in land.optimum.params


def test_a_group_whose_rows_are_all_dropped_has_no_parameter():
    data = {"g": ["a", "a", "b", None, "c", "c"], "y": [1, 3, np.nan, 9, 5, 7]}
    assert lossmap.compute(data, "m[g]", missing="drop").optimum.params == pytest.approx(
        {"m[a]": 2, "m[c]": 6}
    )


@pytest.mark.parametrize(
    "model", ['a + b*(site == "north")', "a + b - b*('north' != site)", "where(SITE == “north”, a + b, a)"]
)
def test_a_text_column_is_compared(backend, model):
    data = {"site": ["north", "south", "north", "east"], "y": [5, 1, 7, 3]}
    land = lossmap.compute(data, model, backend=backend)
    assert land.optimum.params == pytest.approx({"a": 2, "b": 4})
    np.testing.assert_allclose(land.predict({"site": ["west", "north"]}), [2, 6])


def test_a_column_may_have_brackets_in_its_name():
    assert lossmap.compute({"t[s]": [1, 2], "y": [3, 6]}, "v*t[s]").optimum.params == pytest.approx({"v": 3})


@pytest.mark.parametrize(
    ("model", "fields", "message"),
    [
        (
            HILL,
            {"fixed": {"top[traeted]": 1}},
            r"fixed: there is no group 'traeted'.*Did you mean 'top\[treated\]'",
        ),
        (HILL, {"grid": {"top": None}, "profile": "rest"}, "grid: 'top' is one parameter for each group"),
        (HILL, {"grid": {"h": None}, "profile": ["bottom", "top"]}, r"no role: ec50\[control\]"),
        (
            HILL,
            {"derived": {"r": "top[placebo]"}},
            r"derived.r: 'top\[placebo\]' at column 1 is no parameter",
        ),
        ("a[arms]*dose", {}, "model: there is no column 'arms'"),
        ("a[arm]*dose + a", {}, "'a' is used both as"),
        ('a*(arm == "Control")', {}, "model: no row of column 'arm' holds 'Control'.*Did you mean 'control'"),
        ('a*arm == "control"', {}, "model: the text .* is not arithmetic"),
        ("a*arm", {}, "holds text, not numbers"),
    ],
)
def test_bad_input_names_the_field_and_the_cause(model, fields, message):
    with pytest.raises(lossmap.InputError, match=message):
        lossmap.compute(trial()[1], model, **fields)


def test_too_many_groups_and_unknown_ones_are_refused():
    with pytest.raises(
        lossmap.LimitError, match=r"model: 'id' splits the rows into 5,000 groups.*MAX_GROUPS"
    ):
        lossmap.compute({"id": np.arange(5000), "y": np.zeros(5000)}, "m[id]")
    land = lossmap.compute({"g": ["a", "a", "b"], "y": [1, 2, 3]}, "m[g]")
    with pytest.raises(lossmap.InputError, match=r"unknown group, so m\[z\]"):
        land.predict({"g": ["a", "z"]})


@pytest.mark.parametrize("model", ["m[g]", 'm*(g == "north")'])
def test_labels_that_look_alike_get_a_note(model):
    land = lossmap.compute({"g": ["north", "North.", "south", "south"], "y": [1, 2, 3, 4]}, model)
    assert land.notes[0].code == "data_read" and "'North.' and 'north'" in land.notes[0].message


@pytest.mark.parametrize("label", ["a\0b", "long" * 60])
def test_a_label_that_can_be_no_name_is_refused(label):
    with pytest.raises(lossmap.InputError, match="model: a group's parameter would be called"):
        lossmap.compute({"g": [label, "b", "b"], "y": [1, 2, 3]}, "m[g]")
