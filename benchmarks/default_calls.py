"""The call that people make, with no grid and no guess, beside one plain fit."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from inspect import signature
from typing import NamedTuple

import numpy as np

import lossmap
from benchmarks.timing import Row, medians, seconds_of


class Curve(NamedTuple):
    formula: str
    function: Callable
    truth: tuple[float, ...]
    start: tuple[float, ...]
    """Of `curve_fit`: 20% off the answer, but for a period, which it has to be given."""
    span: tuple[float, float] = (0, 10)
    noise: float = 0.1

    @property
    def names(self) -> list[str]:
        return list(signature(self.function).parameters)[1:]


def _stretched(columns, a, b, d, c):
    x, _ = columns
    return a * np.exp(-((b * x) ** d)) + c


def _two_columns(columns, a, b, c, d):
    x, z = columns
    return a * np.exp(-b * x) + c * np.tanh(d * z)


def _period(columns, a, period, p, c):
    x, _ = columns
    return a * np.sin(2 * np.pi * (x - 2_459_500) / period + p) + c


STRETCHED = Curve("a*exp(-(b*x)^d) + c", _stretched, (3, 0.4, 1.5, 0.5), (3.6, 0.48, 1.8, 0.6))
TWO_COLUMNS = Curve("a*exp(-b*x) + c*tanh(d*z)", _two_columns, (2, 0.5, 1, 1.5), (2.4, 0.6, 1.2, 1.8))
PERIOD = Curve(
    "a*sin(2*pi*x/P + p) + c", _period, (0.3, 3.7, 1, 12), (0.36, 3.7, 1.2, 14.4), (2_459_000, 2_460_000), 1
)


def measure() -> Iterator[Row]:
    yield from (curve(STRETCHED, rows) for rows in (100_000, 1_000_000))
    yield from (curve(each, 1_000_000) for each in (TWO_COLUMNS, PERIOD))
    yield from (logistic(), huber(), median_plane())


def _early_calls(data_of, model, **fields):
    """The median of the second to fourth, each on fresh data, and the first one's result."""
    first = lossmap.compute(data_of(0), model, **fields)
    calls = (partial(lossmap.compute, data_of(seed), model, **fields) for seed in (1, 2, 3))
    return statistics.median(map(seconds_of, calls)), first


def curve(of: Curve, rows: int) -> Row:
    from scipy.optimize import curve_fit

    def data_of(seed):
        random = np.random.default_rng(seed)
        columns = {"x": random.uniform(*of.span, rows), "z": random.normal(size=rows)}
        return columns | {"y": of.function(columns.values(), *of.truth) + random.normal(0, of.noise, rows)}

    seconds, land = _early_calls(data_of, of.formula)
    *inputs, y = data_of(0).values()
    fit = partial(curve_fit, of.function, np.array(inputs), y, of.start)
    best = fit()[0]
    if of is not PERIOD:  # Its phase is measured from another origin.
        np.testing.assert_allclose([*map(land.optimum.params.get, of.names)], best, rtol=1e-5)
    loss = np.mean((of.function(inputs, *best) - y) ** 2)
    np.testing.assert_allclose(land.optimum.loss, loss, rtol=1e-7)
    words = f"no grid, `{of.formula}`, {rows:,} rows"
    return Row(words, seconds, "25 of `curve_fit`", 25 * medians(fit)[0], 1, method=f"`{land.run.method}`")


def logistic(features: int = 100, rows: int = 10_000) -> Row:
    """Beside the quickest of scikit-learn's two solvers, on one thread or on all, held to six digits."""
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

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
    with threadpool_limits(1):
        peer = min(medians(*fits))
    peer = min(peer, *medians(*fits))
    words = f"no grid, `logistic`, {features} features, {rows:,} rows"
    return Row(words, seconds, "50 of scikit-learn", 50 * peer, 1, method=f"`{land.run.method}`")


def _among_outliers(model: Callable, rows: int, seed: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    x, z = random.uniform(0, 10, rows), random.normal(size=rows)
    return {"x": x, "z": z, "y": model((x, z)) + 0.3 * random.standard_t(3, rows)}


def huber(of: Curve = STRETCHED, rows: int = 1_000_000) -> Row:
    from scipy.optimize import least_squares

    data_of = partial(_among_outliers, lambda columns: of.function(columns, *of.truth), rows)
    seconds, land = _early_calls(data_of, of.formula, loss="huber")
    *inputs, y = data_of(0).values()
    fit = partial(least_squares, lambda values: of.function(inputs, *values) - y, of.start, loss="huber")
    np.testing.assert_allclose(land.optimum.loss, fit().cost / rows, rtol=1e-7)
    words = f"no grid, `{of.formula}`, huber, {rows:,} rows"
    return Row(
        words, seconds, "25 of `least_squares`", 25 * medians(fit)[0], 1, method=f"`{land.run.method}`"
    )


def median_plane(rows: int = 10_000) -> Row:
    from sklearn.linear_model import QuantileRegressor

    data_of = partial(_among_outliers, lambda columns: 2 + columns[0] / 2 - columns[1], rows)
    seconds, land = _early_calls(data_of, "linear", loss="mae")
    *inputs, y = data_of(0).values()
    fit = partial(QuantileRegressor(alpha=0, solver="highs-ipm").fit, np.transpose(inputs), y)
    np.testing.assert_allclose([land.optimum.params[name] for name in ("w_x", "w_z")], fit().coef_, rtol=1e-7)
    words = f"no grid, `linear`, mae, 2 features, {rows:,} rows"
    return Row(words, seconds, "25 of scikit-learn", 25 * medians(fit)[0], 1, method=f"`{land.run.method}`")
