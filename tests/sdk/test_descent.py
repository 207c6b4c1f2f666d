import re

import numpy as np
import pytest

import lossmap
from lossmap.engine.paths import kept_descent
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.optimizers import Optimizer, RunSettings
from lossmap_kernels.sweep import Execution
from tests.kernels.graphs import objective

FIVE = {"x": np.arange(5.0), "y": np.array([1.0, 3, 7, 13, 21])}
GRID = {"a": (-5, 5, 11), "b": (0, 10, 11)}
ORIGIN = {"a": 0, "b": 0}


def note(land, code):
    (message,) = (each.message for each in land.notes if each.code == code)
    return message


def run(model="a + b*x", data=FIVE, fields=None, **settings):
    land = lossmap.compute(data, model, **{"grid": GRID, "descent": [settings], **(fields or {})})
    return land, land.descent[0]


@pytest.mark.parametrize("model", ["a + b*x", "a + max(b, -9)*x"])
def test_a_thousand_steps_of_plain_descent(backend, model):
    land, path = run(
        model, fields={"loss": "half_mse", "backend": backend}, learning_rate=0.01, steps=1000, start=ORIGIN
    )
    assert (land.loss[5, 0], path.loss[0]) == pytest.approx((66.9, 66.9), rel=1e-14)
    np.testing.assert_allclose(path.path[[0, -1]], [[0, 0], [-0.87654355, 4.95669381]], atol=1e-8)
    assert (path.status, path.step.tolist()) == ("max_steps", list(range(1001)))


OPTIMIZERS = [
    ("gd", {}, "SGD", {}),
    ("momentum", {}, "SGD", {"momentum": 0.9}),
    ("nesterov", {"momentum": 0.8}, "SGD", {"momentum": 0.8, "nesterov": True}),
    ("adagrad", {}, "Adagrad", {}),
    ("rmsprop", {"alpha": 0.9}, "RMSprop", {"alpha": 0.9}),
    ("adam", {}, "Adam", {}),
    ("adam", {"betas": (0.5, 0.9), "eps": 1e-3}, "Adam", {"betas": (0.5, 0.9), "eps": 1e-3}),
]


@pytest.mark.parametrize("batch_size", [None, 2])
@pytest.mark.parametrize("model", ["a + b*x", "a*x + sin(b*x)"])
@pytest.mark.parametrize(("name", "options", "rule", "theirs"), OPTIMIZERS)
@pytest.mark.references
def test_optimizers_follow_torch_step_for_step(backend, name, options, rule, theirs, model, batch_size):
    torch = pytest.importorskip("torch")
    settings = {
        "learning_rate": 0.003,
        "steps": 60,
        "start": {"a": 1, "b": 2},
        "batch_size": batch_size,
        "seed": 3,
    }
    _, path = run(model, fields={"backend": backend}, optimizer=name, **options, **settings)
    point, random = (
        torch.tensor([1.0, 2.0], dtype=torch.float64, requires_grad=True),
        np.random.default_rng(3),
    )
    optimizer, expected = getattr(torch.optim, rule)([point], lr=0.003, **theirs), [[1, 2]]
    batches = [
        part for _ in range(60) for part in np.split(random.permutation(5), [2, 4] if batch_size else [])
    ]
    for batch in batches[:60]:
        x, y = (torch.tensor(FIVE[column][batch]) for column in "xy")
        optimizer.zero_grad()
        ((eval(model, {"a": point[0], "b": point[1], "x": x, "sin": torch.sin}) - y) ** 2).mean().backward()
        optimizer.step()
        expected.append(point.tolist())
    np.testing.assert_allclose(path.path, expected, rtol=1e-10)


@pytest.mark.parametrize("steps", [15, 5000])
@pytest.mark.parametrize("model", ["a + b*x", "a + b*x + 1e-9*sin(a)"])
def test_a_rate_too_high_diverges_and_is_told_one_that_works(backend, model, steps):
    land, path = run(model, fields={"backend": backend}, learning_rate=0.2, steps=steps, start=ORIGIN)
    assert path.status == "diverged"
    assert np.isfinite(path.path).all() and np.isfinite(path.loss).all() and path.loss[-1] > path.loss[0]
    rate = float(re.search(r"Try a learning rate of (.*)\.", note(land, "diverged"))[1])
    assert run(model, learning_rate=rate, steps=5000, start=ORIGIN)[1].status == "converged"
    if "sin" not in model:
        assert f"{2 / np.linalg.eigvalsh([[2, 4], [4, 12]])[-1]:.6g}" in note(land, "diverged")


@pytest.mark.parametrize("rate", [1, 3])
def test_a_run_that_leaps_to_a_plateau_has_overshot_and_not_diverged(rate):
    t = np.linspace(0, 6, 40)
    fields = {"grid": {"a": (0.5, 5, 11), "b": (0.1, 5, 11)}, "profile": ["c"]}
    problem = "a*exp(-b*t) + c", {"t": t, "y": 3 * np.exp(-0.8 * t) + 0.5}, fields
    land, path = run(*problem, learning_rate=rate, steps=60, start={"a": 4.55, "b": 0.22})
    assert path.loss[0] < path.loss[-1] <= path.loss[-2] and path.status != "diverged"
    advised = float(
        re.search(r"ended above its start. Try a learning rate of (.*)\.", note(land, "overshot"))[1]
    )
    land, path = run(*problem, learning_rate=advised, steps=60, start={"a": 4.55, "b": 0.22})
    assert path.loss[-1] < path.loss[0] and "overshot" not in [each.code for each in land.notes]


def test_a_run_that_swings_above_its_start_for_ever_has_diverged():
    run = {"learning_rate": 3, "start": {"x": 0.1}}
    land = lossmap.compute(objective="sqrt(1 + x^2)", grid={"x": (-3, 3, 7)}, descent=[run])
    assert land.descent[0].status == "diverged" and np.abs(land.descent[0].path).max() < 3


def test_a_tolerance_stops_at_the_first_step_that_meets_it():
    _, whole = run(learning_rate=0.05, steps=600, start=ORIGIN)
    _, short = run(learning_rate=0.05, steps=600, start=ORIGIN, tolerance=1e-6)
    assert (whole.status, short.status, len(whole.step)) == ("converged", "converged", 601)
    assert short.step[-1] == np.argmax(whole.loss - 2.8 <= 1e-6 * whole.loss)


def test_a_long_path_is_thinned_and_keeps_both_ends():
    _, path = run(learning_rate=1e-4, steps=20_001, start=ORIGIN)
    assert len(path.step) <= 2000 and (path.step[0], path.step[-1]) == (0, 20_001)
    np.testing.assert_array_equal(
        path.path[10], run(learning_rate=1e-4, steps=path.step[10], start=ORIGIN)[1].path[-1]
    )


@pytest.mark.parametrize("model", ["a + b*x", "a + b*x + 1e-30*exp(sin(b))"])
@pytest.mark.parametrize("offset", [1000, 1.7e12])
def test_the_default_run_goes_downhill_but_a_crawl_is_not_convergence(backend, model, offset):
    data = {"x": FIVE["x"] + offset, "y": FIVE["y"]}
    land = lossmap.compute(data, model, grid=GRID, backend=backend)
    path = land.descent[0]
    assert (np.diff(path.loss) <= 0).all() and 10 < path.loss[-1] < 1e-3 * path.loss[0]
    assert path.status == "max_steps"
    assert "centre and scale" in note(land, "ill_conditioned")


def test_centring_as_the_note_says_cures_the_crawl():
    data = {"x": FIVE["x"] + 1000, "y": FIVE["y"]}
    advice = note(lossmap.compute(data, "a + b*x", descent=[{}]), "ill_conditioned")
    assert "the parameters change their meaning" in advice
    cure = re.search(r"write (.*) for x", advice)[1]
    assert lossmap.compute(data, f"a + b*{cure}").descent[0].status == "converged"


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        ("exp(a + b*x)", "centre and scale the data: write (x - 70)/6.06 for x."),
        ("a*x**b", ", scale the data: write x/70.3 for x."),
        ("a + b*sqrt(x + 9)", "crawls. Momentum gathers speed"),
    ],
)
def test_the_cure_for_a_crawl_never_changes_the_model(model, advice):
    x = np.linspace(60, 80, 21)
    land = lossmap.compute({"x": x, "y": (x / 13) ** 3 + np.cos(x)}, model, descent=[{}])
    assert advice in note(land, "ill_conditioned")


def test_a_plain_fit_gets_no_advice_on_descent():
    assert lossmap.compute({"x": FIVE["x"] + 1000, "y": FIVE["y"]}, "a + b*x").notes == []


def test_a_plateau_is_not_convergence():
    _, path = run(
        "exp(-(x - a)**2/b**2)", learning_rate=0.1, steps=50, start={"a": -5, "b": 1}, tolerance=1e-6
    )
    assert path.status == "max_steps"


def test_an_exact_fit_converges():
    _, path = run(data={"x": [-1, 0, 1], "y": [-1, 1, 3]}, steps=2000, tolerance=1e-9)
    assert (path.status, path.params) == ("converged", pytest.approx({"a": 1, "b": 2}))


def test_a_run_follows_the_profiled_surface(backend):
    fields = {"grid": {"b": (0, 10, 11)}, "profile": ["a"], "backend": backend}
    _, path = run(fields=fields, learning_rate=0.1, steps=5, start={"b": 0})
    slopes = 5 - 5 * 0.6 ** np.arange(6)  # With the intercept refitted, the loss is 2·(b − 5)² + 2.8.
    np.testing.assert_allclose(path.path[:, 0], slopes, atol=1e-12)
    np.testing.assert_allclose(path.profiled["a"], 9 - 2 * slopes, atol=1e-12)
    np.testing.assert_allclose(path.loss, 2 * (slopes - 5) ** 2 + 2.8)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"learning_rate": 0.02, "steps": 400},
        {"optimizer": "momentum", "learning_rate": 0.002, "steps": 600},
    ],
)
def test_basins_agree_with_single_runs(backend, settings):
    x = np.linspace(0, 4, 40)
    data, grid = {"x": x, "y": np.sin(2 * x) + 0.1 * np.cos(9 * x)}, {"w": np.linspace(0.2, 6, 15)}
    runs = [settings | {"start": {"w": w}, "tolerance": 1e-6} for w in grid["w"]]
    land = lossmap.compute(data, "sin(w*x)", grid=grid, basins=settings, descent=runs, backend=backend)
    assert len(set(land.basins.index)) > 2
    assert [each.loss for each in land.minima] == sorted(each.loss for each in land.minima)
    for index, steps, path in zip(land.basins.index, land.basins.steps, land.descent, strict=True):
        assert (index >= 0) == (path.status == "converged")
        assert index < 0 or land.minima[index].params == pytest.approx(path.params, abs=0.01)
        assert steps == path.step[-1] or "optimizer" in settings  # Momentum swings through the minimum.


def test_basins_of_a_double_well_split_at_the_ridge(backend):
    grid = {"a": [-2, -0.5, 0.3, 1.5], "b": [-1, 1]}
    land = lossmap.compute(
        {"x": [-1, 1], "y": [1, 1]}, "a*a + b*x", grid=grid, basins={}, descent=[], backend=backend
    )
    reached = np.array([each.params["a"] for each in land.minima])[land.basins.index]
    np.testing.assert_allclose(reached, [[-1, -1], [-1, -1], [1, 1], [1, 1]])
    assert len(land.minima) == 2


def test_basins_that_do_not_converge_are_marked():
    land = lossmap.compute(FIVE, "a + b*x", grid=GRID, basins={"learning_rate": 1.0}, descent=[])
    assert np.count_nonzero(land.basins.index == 0) == 1  # The cell that is the minimum already.
    assert "120 of 121" in note(land, "not_converged")


@pytest.mark.parametrize("steps", [1, 5, 21])
def test_a_basins_run_takes_no_more_steps_than_it_is_given(steps):
    fields = {"grid": {"a": (-4, 0, 4), "b": (4, 6, 3)}, "polish": False}
    settings = {"steps": steps, "tolerance": 0.01}
    land = lossmap.compute(FIVE, "a + b*x", basins=settings, descent=[], **fields)
    for (i, j), taken in np.ndenumerate(land.basins.steps):
        start = {"a": land.axes["a"][i], "b": land.axes["b"][j]}
        path = run(fields=fields, start=start, **settings)[1]
        assert (taken, land.basins.index[i, j] >= 0) == (path.step[-1], path.status == "converged")


class Keeping(Execution):
    """It keeps every state, and resumes from the one that it is given."""

    def __init__(self, state=None):
        self.state, self.states, self.told = state, [], []
        self.watcher = self.told.append

    def recall(self, stage):
        return self.state

    def remember(self, stage, state, *, now=False):
        self.states.append({name: array.copy() for name, array in state().items()})


@pytest.mark.parametrize(
    ("model", "axes", "settings"),
    [
        ("a + b*x", 2, RunSettings(Optimizer("momentum", 1e-5), 4500)),
        ("a + b*x", 1, RunSettings(Optimizer("adam", 0.01), 600)),
        ("a*exp(b*x)", 2, RunSettings(Optimizer(), 150, 1e-12)),
        ("a*exp(b*x)", 2, RunSettings(Optimizer("adam", 0.01), 600, batch_size=2)),
    ],
)
def test_a_run_tells_its_progress_and_resumes_to_the_same_path(backend, model, axes, settings):
    grid = Grid(objective(model, FIVE, "ab", backend).on(backend), [np.linspace(0, 2, 5)] * axes)
    whole = kept_descent(grid, settings, np.ones(2), first := Keeping(), 6)
    assert len(first.states) >= 3 and sum(first.told) == pytest.approx(6) and max(first.told) < 3
    for kept in (len(first.states) // 2, len(first.states) - 1):
        resumed = kept_descent(grid, settings, np.ones(2), second := Keeping(first.states[kept]), 6)
        assert all(map(np.array_equal, resumed, whole))
        assert len(second.states) == len(first.states) - kept - 1 and sum(second.told) == pytest.approx(6)


def test_a_run_on_a_profile_is_the_same_whatever_the_origin_of_time():
    days = np.linspace(-20, 20, 81)
    y, paths = 2 * np.sin(0.6 * days + 1) + 0.1 * np.cos(7 * days), []
    for origin in (0, 2_459_000):
        fields = {"grid": {"w": (0.55, 0.65, 5)}, "profile": ["a", "p"]}
        data, settings = (
            {"x": days + origin, "y": y},
            {"learning_rate": 1e-3, "steps": 8, "start": {"w": 0.58}},
        )
        paths.append(run("a*sin(w*x + p)", data, fields, **settings)[1].path)
    assert abs(paths[0][-1, 0] - 0.6) < 1e-3
    np.testing.assert_allclose(paths[1], paths[0], rtol=1e-7)


def test_a_bound_holds_a_run_alike_whether_or_not_the_model_is_linear():
    fields = {"bounds": {"b": (0, 4.5)}, "grid": {"a": (-5, 5, 3), "b": (0, 4.5, 3)}}
    settings = {"optimizer": "adam", "learning_rate": 1, "steps": 12, "start": {"a": -5, "b": 4.5}}
    linear, bent = (run(model, FIVE, fields, **settings)[1].path for model in ("a + b*x", "a + max(b, -9)*x"))
    assert linear[1, 1] == 4.5 > linear[:, 1].min()
    np.testing.assert_allclose(linear, bent, rtol=1e-9)
