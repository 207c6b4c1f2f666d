"""Refits from many points, on every back end, against SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import least_squares

from lossmap_kernels.objective import Bounds
from lossmap_kernels.solvers.refit import refit
from tests.kernels.graphs import objective

X = np.linspace(0, 4, 30)
MODEL = "a*exp(-b*x) + sqrt(c + x)"


def residuals(point, y):
    a, b, c = point
    return a * np.exp(-b * X) + np.sqrt(c + X) - y


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_each_start_ends_at_the_minimum_within_the_bounds(backend, seed, is_warm):
    random = np.random.default_rng(seed)
    truth = random.uniform(1, 2, 3)
    y = residuals(truth, 0) + random.normal(0, 0.01, len(X))
    low = np.where(random.random(3) < seed / 4, truth * 1.05, -np.inf)
    high = np.where(random.random(3) < seed / 4, truth * 1.1, np.inf)
    exact = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}
    expected = least_squares(residuals, np.maximum(truth, 1.01 * low), args=(y,), bounds=(low, high), **exact)
    fitted = replace(objective(MODEL, {"x": X, "y": y}, "abc", backend, "sse"), limits=Bounds(low, high))
    starts = truth[:, None] * random.uniform(0.7, 1.3, (3, 9))
    starts[1, 4] = np.nan
    with np.errstate(all="ignore"):
        fit = refit(fitted, starts, (0, 1, 2), is_warm=is_warm)
        alone = refit(fitted, starts[:, 7:8], (0, 1, 2), is_warm=is_warm)
    assert fit.converged.tolist() == np.isfinite(fit.loss).tolist() == [k != 4 for k in range(9)]
    np.testing.assert_allclose(fit.loss[fit.converged], 2 * expected.cost, rtol=1e-9)
    np.testing.assert_allclose(fit.points.T[fit.converged], np.tile(expected.x, (8, 1)), rtol=1e-6)
    if backend != "numpy":  # Whose order of summing follows an array's shape.
        assert all(map(np.array_equal, alone, fit.of([7])))


def test_no_points_give_no_fits(backend):
    fit = refit(objective(MODEL, {"x": X, "y": X}, "abc", backend), np.empty((3, 0)), (0, 1, 2))
    assert [part.shape for part in fit] == [(3, 0), (0,), (0,)]


@pytest.mark.parametrize("rows", [77, 200])
def test_an_exact_fit_arrives_at_once_though_its_linear_parameters_are_a_few_roundings_off(backend, rows):
    x = np.linspace(0, 10, rows)
    wave = objective("a*sin(w*x + p) + c", {"x": x, "y": 2 * np.sin(3 * x + 0.5) + 1}, "awpc", backend)
    with np.errstate(all="ignore"):
        for free in ((2, 3), (0, 2, 3)):
            assert refit(wave, np.array([[2, 3, 0.5, 1]]).T, free, iterations=2).converged
