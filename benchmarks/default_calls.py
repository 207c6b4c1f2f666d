"""The call that people make, with no grid and no guess, beside one plain fit."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np

import lossmap
from benchmarks.timing import Row, medians, seconds_of


def measure() -> Iterator[Row]:
    yield from (stretched(rows) for rows in (100_000, 1_000_000))
    yield logistic()


def _early_calls(data_of, model, **fields):
    """The median of the second to fourth, each on fresh data, and the first one's result."""
    first = lossmap.compute(data_of(0), model, **fields)
    calls = (partial(lossmap.compute, data_of(seed), model, **fields) for seed in (1, 2, 3))
    return statistics.median(map(seconds_of, calls)), first


def stretched(rows: int) -> Row:
    """`curve_fit` starts 20% off the answer."""
    from scipy.optimize import curve_fit

    truth = np.array([3, 0.4, 1.5, 0.5])

    def model(x, a, b, d, c):
        return a * np.exp(-((b * x) ** d)) + c

    def data_of(seed):
        random = np.random.default_rng(seed)
        x = random.uniform(0, 10, rows)
        return {"x": x, "y": model(x, *truth) + random.normal(0, 0.1, rows)}

    seconds, land = _early_calls(data_of, "a*exp(-(b*x)^d) + c")
    fit = partial(curve_fit, model, *data_of(0).values(), 1.2 * truth)
    np.testing.assert_allclose([land.optimum.params[name] for name in "abdc"], fit()[0], rtol=1e-6)
    words = f"no grid, `a*exp(-(b*x)^d) + c`, {rows:,} rows: the search, 10,201 refits and the errors"
    return Row(words, seconds, "25 of `curve_fit`", 25 * medians(fit)[0], 1, method=f"`{land.run.method}`")


def logistic(features: int = 100, rows: int = 10_000) -> Row:
    """Beside the quicker of scikit-learn's two solvers, held to six digits."""
    from sklearn.linear_model import LogisticRegression

    def arrays(seed):
        random = np.random.default_rng(seed)
        inputs = random.normal(size=(rows, features))
        return inputs, 1.0 * (random.logistic(size=rows) < inputs @ random.normal(0, 0.2, features))

    def data_of(seed):
        inputs, y = arrays(seed)
        return {f"x{k}": values.copy() for k, values in enumerate(inputs.T)} | {"y": y}

    seconds, land = _early_calls(data_of, "logistic")
    solvers = (LogisticRegression(C=np.inf, solver=name, tol=1e-8) for name in ("lbfgs", "newton-cholesky"))
    fits = [partial(solver.fit, *arrays(0)) for solver in solvers]
    for fit in fits:
        found = [land.optimum.params[f"w_x{k}"] for k in range(features)]
        np.testing.assert_allclose(found, fit().coef_[0], atol=1e-6)
    words = f"no grid, `logistic`, {features} features, {rows:,} rows"
    return Row(words, seconds, "50 of scikit-learn", 50 * min(medians(*fits)), 1)
