"""Profiles of a predictor that is linear in its parameters, against Newton's method at each cell."""

import numpy as np
import pytest
from scipy.special import expit, xlogy

from lossmap import compute

AROUND = {"w0": {"num": 61}, "w1": {"num": 61}}


def rows(count=4000, shared=0.0, features=14):
    random = np.random.default_rng(count)
    inputs = random.normal(size=(count, features)) + shared * random.normal(size=(count, 1))
    return inputs, inputs @ random.normal(0, 0.15, features), random


def refitted(inputs, y, held, is_count, ridge):
    """The least loss with the first coefficients held, and the others there."""
    w, rest = np.append(held, np.zeros(inputs.shape[1] - len(held))), slice(len(held), None)
    for _ in range(40):
        mean = np.exp(inputs @ w) if is_count else expit(inputs @ w)
        slope, bend = (2 * (mean - y), 2 * mean) if is_count else (mean - y, mean * (1 - mean))
        hessian = (inputs.T * bend) @ inputs / len(y) + 2 * ridge * np.eye(len(w))
        step = np.linalg.solve(hessian[rest, rest], (slope @ inputs / len(y) + 2 * ridge * w)[rest])
        w[rest] -= step / max(1, 2 * np.abs(step).max())
    z = inputs @ w
    terms = 2 * (xlogy(y, y) - y * z + np.exp(z) - y) if is_count else np.logaddexp(0, z) - y * z
    return terms.mean() + ridge * w @ w, w[rest]


def check(inputs, y, grid, is_count=False, ridge=0.0):
    numbers = range(inputs.shape[1])
    line, squares = " + ".join(f"w{k}*x{k}" for k in numbers), " + ".join(f"w{k}^2" for k in numbers)
    model, loss = (f"exp({line})", "poisson") if is_count else (f"sigmoid({line})", "log_loss")
    fields = {"loss": loss, "grid": grid, "profile": "rest", "descent": [], "backend": "numpy"}
    data = {f"x{k}": inputs[:, k] for k in numbers} | {"y": y}
    land = compute(data, model, **fields | ({"penalty": f"{ridge}*({squares})"} if ridge else {}))
    shape = np.array(land.loss.shape)
    for cell in [
        0 * shape,
        shape - 1,
        land.argmin.index,
        *np.random.default_rng(0).integers(shape, size=(4, len(shape))),
    ]:
        held = [values[at] for values, at in zip(land.axes.values(), cell, strict=True)]
        least, best = refitted(inputs, y, held, is_count, ridge)
        assert land.loss[*cell] == pytest.approx(least, rel=1e-9)
        np.testing.assert_allclose([each[*cell] for each in land.profiled.values()], best, atol=1e-6)
    return land.run.method


@pytest.mark.parametrize(("shared", "ridge", "features"), [(0, 0, 5), (1.5, 0, 14), (0, 0.02, 11)])
def test_logistic(shared, ridge, features):
    inputs, z, random = rows(shared=shared, features=features)
    assert check(inputs, 1.0 * (random.logistic(size=len(z)) < z), AROUND, ridge=ridge) == "interpolated"


def test_counts_along_one_axis_in_no_order():
    inputs, z, random = rows()
    grid = {"w0": random.uniform(-0.1, 0.1, 300) + np.linalg.lstsq(inputs, z)[0][0]}
    assert check(inputs, 1.0 * random.poisson(np.exp(z)), grid, is_count=True) == "interpolated"


def test_a_far_row_whose_class_turns_between_the_knots():
    inputs, z, random = rows(600)
    inputs[0] = [3000, *[0] * 13]
    grid = {"w0": (-0.02, 0.05, 150)}
    assert check(inputs, 1.0 * (random.logistic(size=len(z)) < z), grid) == "direct"


def test_a_grid_so_wide_that_one_hessian_does_not_serve():
    inputs, z, random = rows(600)
    assert check(inputs, 1.0 * (random.logistic(size=len(z)) < z), {"w0": (-9, 9, 150)}) == "direct"


@pytest.mark.parametrize("features", [2, 12])
@pytest.mark.parametrize("cells", [7, 41])
def test_features_far_from_zero_leave_no_refit_stalled_on_a_saturated_sigmoid(features, cells):
    inputs, z, random = rows(700, features=features)
    y = 1.0 * (random.logistic(size=len(z)) < z)
    data = {f"x{k}": values + 300 * (k + 1) for k, values in enumerate(inputs.T)} | {"y": y}
    land = compute(data, "logistic", grid={"w_x0": {"num": cells}, "w_x1": {"num": cells}}, profile="rest")
    assert not land.notes
    centred = np.column_stack([inputs, np.ones(len(y))])
    for i, j in [(0, 0), (0, -1), (-1, 2)]:
        held = [land.axes["w_x0"][i], land.axes["w_x1"][j]]
        assert land.loss[i, j] == pytest.approx(refitted(centred, y, held, False, 0)[0], rel=1e-9)
