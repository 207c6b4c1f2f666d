"""Ranges that hold only a side valley, which no run leaves."""

import numpy as np
import pytest
from scipy.optimize import least_squares

import lossmap
from lossmap.account.verdict import verdict

T = np.sort(np.random.default_rng(0).uniform(-3, 3, 40))
Y = np.sin(3 * T + 0.6) + np.random.default_rng(1).normal(0, 0.3, 40)


def fit(model, grid):
    data = {"t": T, "y": Y, "site": np.resize(["a", "b"], len(T))}
    land = lossmap.compute(data, model, grid=grid, profile="rest", descent=[], polish=True)
    return land, {note.code: note.message for note in land.notes}


def test_a_poor_fit_within_the_ranges_is_held_against_a_search_beyond_them():
    land, notes = fit("sin(w*t + p)", {"w": (5, 6, 31), "p": (-2.5, 3.5, 31)})
    lowest = least_squares(lambda at: np.sin(at[0] * T + at[1]) - Y, [3, 0.6], xtol=1e-12)
    assert 5 < land.optimum.params["w"] < 6
    assert verdict(land).point == "Local minimum" and land.optimum.stderr is None
    assert f"{np.mean(lowest.fun**2):.6g}" in notes["lower_outside"]


def test_groups_are_searched_too():
    land, notes = fit("sin(w*t + p[site])", {"w": (5, 6, 31)})
    assert verdict(land).point == "Local minimum" and "lower_outside" in notes


def test_a_poor_fit_that_nothing_beats_is_still_the_optimum():
    land, notes = fit("0.2*sin(w*t + p)", {"w": (2, 4, 31), "p": (-2.5, 3.5, 31)})
    lowest = least_squares(lambda at: 0.2 * np.sin(at[0] * T + at[1]) - Y, [3, 0.6], xtol=1e-12)
    assert "lower_outside" not in notes and verdict(land).point == "Optimum"
    assert land.optimum.loss == pytest.approx(np.mean(lowest.fun**2))
