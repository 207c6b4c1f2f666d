"""Descent, basins and profiles, beside NumPy, JAX and iminuit."""

from collections.abc import Iterator

import numpy as np

import lossmap
from benchmarks.timing import Row, medians
from benchmarks.workloads import PEAK


def measure() -> Iterator[Row]:
    yield descent()
    yield basins()
    yield profile(("m", "s"), "centre and width", 30)
    yield profile(("h", "c"), "height and offset", 10)
    yield exact_data()
    yield from intervals()
    yield groups()


def descent() -> Row:
    x, y = np.arange(5.0), np.array([1.0, 3, 7, 13, 21])
    design = np.column_stack([np.ones(5), x])
    run = {"learning_rate": 0.01, "steps": 1000, "start": {"a": 0, "b": 0}}

    def ours():
        grid = {"a": (-5, 5, 11), "b": (0, 10, 11)}
        return (
            lossmap.compute({"x": x, "y": y}, "a + b*x", loss="half_mse", grid=grid, descent=[run])
            .descent[0]
            .path
        )

    def loop():
        point, path, losses = np.zeros(2), [], []
        for _ in range(1001):
            residuals = design @ point - y
            path.append(point)
            losses.append(residuals @ residuals / 10)
            point = point - 0.01 / 5 * (residuals @ design)
        return np.array(path)

    np.testing.assert_allclose(ours(), loop(), atol=1e-12)
    seconds, peer = medians(ours, loop)
    return Row("1,000 descent steps, 5 rows, one start", seconds, "NumPy loop", peer, 1)


def peak_data(offset: float) -> dict[str, np.ndarray]:
    x = np.linspace(-4, 4, 1000)
    return {
        "x": x,
        "y": 2 * np.exp(-((x - 0.3) ** 2) / 2) + offset + np.random.default_rng(0).normal(0, 0.2, 1000),
    }


def basins() -> Row:
    """The rate is so low that hardly a run ends early, which would flatter lossmap."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    data, rate, grid = peak_data(0), 0.05, {"a": np.linspace(-2, 2, 64), "b": np.linspace(0.5, 2.5, 64)}
    x, y = jnp.asarray(data["x"]), jnp.asarray(data["y"])
    gradient = jax.vmap(
        jax.grad(lambda p: jnp.mean((2 * jnp.exp(-((x - p[0]) ** 2) / (2 * p[1] * p[1])) - y) ** 2))
    )
    scan = jax.jit(
        lambda points: jax.lax.scan(lambda p, _: (p - rate * gradient(p), None), points, length=200)[0]
    )
    starts = jnp.stack(jnp.meshgrid(*grid.values(), indexing="ij"), axis=-1).reshape(-1, 2)
    run = {"learning_rate": rate, "steps": 200}

    def ours():
        return lossmap.compute(data, PEAK, grid=grid, basins=run | {"tolerance": 1e-20}, descent=[])

    assert (ours().basins.steps == 200).mean() > 0.99
    some = [run | {"start": {"a": a, "b": b}} for a, b in starts[::100].tolist()]
    ends = [each.path[-1] for each in lossmap.compute(data, PEAK, grid=grid, descent=some).descent]
    np.testing.assert_allclose(ends, scan(starts)[::100], rtol=1e-8)
    seconds, peer = medians(ours, lambda: scan(starts).block_until_ready(), runs=3)
    return Row("4,096 starts × 200 steps, 1,000 rows, the peak", seconds, "JAX `scan`", peer, 2)


def peak_cost(x, y, sigma=1.0):
    """χ² and its gradient, as an expert would write them for iminuit."""

    def cost(h, m, s, c):
        residuals = h * np.exp((x - m) ** 2 * (-0.5 / (s * s))) + c - y
        return residuals @ residuals / sigma**2

    def gradient(h, m, s, c):
        t = (x - m) / s
        bump = np.exp(-0.5 * t * t)
        twice = 2 / sigma**2 * (h * bump + c - y)
        moment = twice * bump * t
        return twice @ bump, h / s * moment.sum(), h / s * (moment @ t), twice.sum()

    return cost, gradient


def profile(axes: tuple[str, str], words: str, target: float) -> Row:
    """Times are for a cell. iminuit gets the gradient, and starts each cell from the one before."""
    from iminuit import Minuit

    data, ranges = peak_data(0.5), {"h": (1.5, 2.5), "m": (0, 0.6), "s": (0.7, 1.3), "c": (0.3, 0.7)}
    x, y, grid = data["x"], data["y"], {name: (*ranges[name], 256) for name in axes}

    def ours():
        refitted = [name for name in ranges if name not in axes]
        return lossmap.compute(
            data, "h*exp(-(x-m)**2/(2*s*s)) + c", loss="sse", grid=grid, profile=refitted, descent=[]
        )

    cost, gradient = peak_cost(x, y)

    def minuit():
        fit = Minuit(cost, h=2, m=0.3, s=1, c=0.5, grad=gradient)
        fit.errordef, fit.strategy, fit.fixed[axes] = 0.04, 0, True
        surface = np.empty((32, 32))
        for i, j in np.ndindex(surface.shape):
            fit.values[axes] = land.axes[axes[0]][8 * i], land.axes[axes[1]][8 * j]
            surface[i, j] = fit.migrad(iterate=1).fval
        return surface

    land = ours()
    np.testing.assert_allclose(minuit(), land.loss[::8, ::8], rtol=1e-5)
    seconds, peer = medians(ours, minuit, runs=3)
    return Row(
        f"profile of a peak over {words}, 1,000 rows, a cell",
        seconds / 256**2,
        "iminuit",
        peer / 32**2,
        target,
    )


def exact_data() -> Row:
    """A loss at the level of rounding should end a search as soon as any other minimum does."""
    x = np.linspace(0, 10, 1000)
    exact = 2 * np.sin(3 * x + 0.5) + 1
    noisy = exact + np.random.default_rng(0).normal(0, 0.1, 1000)

    def fit(y):
        return lossmap.compute({"x": x, "y": y}, "a*sin(w*x + p) + c")

    assert fit(exact).optimum.loss < 1e-12
    assert fit(noisy).optimum.loss <= np.mean((noisy - exact) ** 2)
    seconds, peer = medians(lambda: fit(exact), lambda: fit(noisy), runs=3)
    return Row("default fit of a noiseless sine, 1,000 rows", seconds, "the same with noise", peer, 1)


def intervals() -> Iterator[Row]:
    """iminuit gets the gradient. The second row is a whole fit, from a box or a start near the answer."""
    from iminuit import Minuit

    data, level = peak_data(0.5) | {"e": np.full(1000, 0.2)}, 0.6826894921370859
    x, y = data["x"], data["y"]
    box = {"h": [1.5, 2.6], "m": [0, 0.7], "s": [0.7, 1.4], "c": [0.3, 0.8]}
    fields = {"loss": "chi2", "sigma": "e", "grid": box, "polish": True, "descent": []}

    def ours(intervals=level):
        return lossmap.compute(data, "h*exp(-(x-m)**2/(2*s*s)) + c", intervals=intervals, **fields).optimum

    def fitted():
        cost, gradient = peak_cost(x, y, 0.2)
        return Minuit(cost, **{name: ends[0] for name, ends in box.items()}, grad=gradient).migrad()

    expected = [(end.min + end.lower, end.min + end.upper) for end in fitted().minos().merrors.values()]
    np.testing.assert_allclose([*ours().intervals.values()], expected, rtol=1e-3)
    # A difference of two times needs both equally warm, so a turn starts with one that does not count.
    rivals = ours, ours, lambda: ours(False), lambda: fitted().minos(), fitted
    _, whole, bare, peer_whole, peer_bare = medians(*rivals, runs=50)
    words = "68% intervals of a peak's four parameters, 1,000 rows"
    yield Row(words, whole - bare, "MINOS", peer_whole - peer_bare, 2)
    yield Row("the same with the fit", whole, "MIGRAD and MINOS", peer_whole, 1)


def groups() -> Row:
    """The search, 21 × 21 refits and the standard errors."""

    def fit(count):
        random = np.random.default_rng(count)
        group, dose = np.repeat(np.arange(count), 24), np.tile(np.geomspace(0.01, 100, 24), count)
        top, middle = random.uniform(50, 100, count)[group], 10 ** random.uniform(-1, 1, count)[group]
        noise = random.normal(0, 2, len(dose))
        data = {"g": group, "x": dose, "y": 5 + top / (1 + (middle / dose) ** 1.3) + noise}
        grid = {"b": {"num": 21}, "h": {"num": 21}}
        land = lossmap.compute(data, "b + top[g]/(1 + (ec50[g]/x)^h)", grid=grid, profile="rest")
        assert land.optimum.loss <= np.mean(noise**2)

    many, one = medians(lambda: fit(200), lambda: fit(1), runs=2)
    return Row("a dose curve's fit with 200 groups, a group", many / 200, "one group alone", one, 1)
