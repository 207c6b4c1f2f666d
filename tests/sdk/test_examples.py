"""The examples run as they stand, and find what they say they find."""

import runpy
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from iminuit import Minuit
from scipy.optimize import curve_fit
from sklearn.linear_model import Lasso, Ridge


@pytest.fixture
def example(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)

    def run(name):
        found = runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        return found

    return run


def test_the_unknown_flower_is_red(example, capsys):
    assert example("flowers")["land"].network.centre.accuracy == 1
    assert "The unknown flower is red" in capsys.readouterr().out


def test_adam_arrives_at_the_least_squares_line(example):
    found = example("height_weight")
    expected = np.polyfit(found["height"], found["weight"], 1)
    np.testing.assert_allclose([found["slope"], found["intercept"]], expected, 1e-6)


def test_the_digit_classifier_generalises(example):
    land = example("digits")["land"]
    assert land.network.centre.test_accuracy > 0.95
    assert land.test_argmin.params == pytest.approx({"alpha": 0, "beta": 0}, abs=0.15)


@pytest.mark.references
def test_two_networks_have_a_barrier_between_them(example):
    pytest.importorskip("torch")
    line = example("two_networks")["line"]
    assert all(point.test_accuracy > 0.9 for point in line.network.points)
    assert line.loss[len(line.loss) // 2] > 2 * max(point.loss for point in line.network.points)


def test_centring_cures_the_crawl(example, capsys):
    found = example("crawl")
    raw, centred = (found[name].descent[0] for name in ("raw", "centred"))
    lowest = np.polyfit(*found["people"].values(), 1, full=True)[1][0] / 500
    assert (raw.status, centred.status) == ("max_steps", "converged")
    assert raw.loss[-1] > 3 * lowest and centred.loss[-1] == pytest.approx(lowest, rel=1e-5)
    assert "centre and scale" in capsys.readouterr().out


def test_the_peak_is_curve_fits(example):
    def peak(energy, mass, width, height, level, slope):
        return height * np.exp(-((energy - mass) ** 2) / (2 * width**2)) + level + slope * energy

    found = example("peak")
    energy, events, error = found["points"].values()
    best, covariance = curve_fit(peak, energy, events, [125, 2, 90, 800, -4], error, absolute_sigma=True)
    optimum = found["land"].optimum
    np.testing.assert_allclose(list(optimum.params.values()), best, rtol=1e-4)
    np.testing.assert_allclose(list(optimum.stderr.values()), np.sqrt(covariance.diagonal()), rtol=1e-3)


def test_the_ec50s_interval_is_that_of_minos(example, capsys):
    found = example("dose_response")
    drug, dose, response, sem = found["wells"].values()

    def chi2(bottom, top, hill, candidate, reference):
        ec50 = np.where(drug == "reference", reference, candidate)
        return np.sum(((bottom + (top - bottom) / (1 + (ec50 / dose) ** hill) - response) / sem) ** 2)

    ends = (peer := Minuit(chi2, 4, 96, 1, 9, 120).migrad().minos("candidate", cl=0.95)).merrors["candidate"]
    low, high = peer.values["candidate"] + np.array([ends.lower, ends.upper])
    assert (found["low"], found["high"]) == pytest.approx((low, high), rel=1e-3)
    assert f"(95%: {low:.1f} to {high:.1f})" in capsys.readouterr().out


def test_lasso_drops_the_weight_that_ridge_only_shrinks(example):
    found = example("lasso_ridge")
    *features, y = found["data"].values()
    for name, peer in {"lasso": Lasso(2 / 2, tol=1e-12), "ridge": Ridge(1 * len(y))}.items():
        expected = peer.fit(np.column_stack(features), y).coef_
        np.testing.assert_allclose(found["weights"](found[name]), expected, rtol=1e-7)
        assert (expected[1] == 0) == (name == "lasso")
