"""The examples run as they stand, and find what they say they find."""

import runpy
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from scipy.optimize import curve_fit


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
