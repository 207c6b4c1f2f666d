"""Solvers keep their state on the card: a further step costs launches, and neither a copy nor a wait."""

from dataclasses import replace

import numpy as np
import pytest

from lossmap_kernels.models.formula.penalty import read_penalty
from lossmap_kernels.objective import Bounds, Parts
from lossmap_kernels.objective.penalised import Penalised
from lossmap_kernels.solvers.descent import descend, step_seconds
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.optimizers import Optimizer, RunSettings
from lossmap_kernels.solvers.refit import refit
from lossmap_kernels.solvers.starts import Starts
from lossmap_kernels.solvers.tangent import Tangent
from lossmap_kernels.surfaces.basins import BasinSweep
from lossmap_kernels.surfaces.planner import Planner
from lossmap_kernels.surfaces.surface import Surface
from tests.kernels.graphs import graph, objective, surface
from tests.kernels.graphs import rows as made_up_rows

pytestmark = [pytest.mark.gpu, pytest.mark.quick]

X = np.linspace(0, 4, 20)
DATA = {"x": X, "y": 2 * np.exp(-0.7 * X) + 0.05 * np.cos(9 * X)}
AXES = [np.linspace(1, 3, 16), np.linspace(0.2, 1.2, 17)]
START = np.array([1.0, 0.2])


def decay(backend, form="plain"):
    plain = objective("a*exp(-b*x)", DATA, "ab", backend)
    if form == "bounded":
        return replace(plain, limits=Bounds(np.array([0, 0.0]), np.array([1.8, 9])))
    if form == "penalised":
        return Penalised.of(plain, read_penalty(graph("0.01*a^2 + 0.02*abs(b)", "ab"), plain.reference))
    return plain


def counted(card, work):
    """What the card gives the second time, with the counts of that alone, and what `numpy` gives."""
    with np.errstate(all="ignore"):
        work("cuda")
        card.forget()
        found = work("cuda")
        assert not card.counts["modules"]
        return found, card.counts.copy(), work("numpy")


def trips(counts):
    return counts["uploads"] + counts["downloads"]


@pytest.mark.parametrize(
    ("rule", "form"),
    [(Optimizer(), "plain"), (Optimizer("adam", 0.01), "bounded"), (Optimizer("gd", 0.05), "penalised")],
)
def test_a_run_of_descent(card, rule, form):
    settings = RunSettings(rule, 120)
    path, counts, expected = counted(card, lambda on: descend(Grid(decay(on, form), AXES), settings, START))
    np.testing.assert_allclose(path.points, expected.points, rtol=1e-7)
    np.testing.assert_allclose(path.loss, expected.loss, rtol=1e-9)
    passes = len(card.launches_of("sums"))
    assert passes > 120 and counts["launches"] <= 4 * passes + 20
    assert trips(counts) <= 24 and counts["synchronisations"] <= 12


def test_other_settings_compile_nothing(card):
    grid = Grid(decay("cuda", "bounded"), AXES)
    descend(grid, RunSettings(Optimizer("adam", 0.01), 2), START)
    card.forget()
    descend(grid, RunSettings(Optimizer("adam", 0.3, betas=(0.5, 0.6)), 3), START)
    assert not card.counts["modules"]


@pytest.mark.parametrize("model", ["a*exp(-b*x)", "a - b*x"])
def test_basins(card, model):
    def work(on):
        grid = Grid(objective(model, DATA, "ab", on).on(on), AXES)
        return BasinSweep(grid, RunSettings(Optimizer(), 96, 1e-9)).evaluate((slice(0, 16), slice(0, 17)))

    found, counts, expected = counted(card, work)
    assert np.array_equal(found["steps"], expected["steps"]) and len(np.unique(found["steps"])) > 10
    np.testing.assert_allclose(found["end_1"], expected["end_1"], rtol=1e-9)
    tries = len(card.launches_of("step"))
    assert tries > 64 and counts["downloads"] < tries / 5


@pytest.mark.parametrize("form", ["plain", "bounded", "penalised"])
def test_refits(card, form):
    starts = np.random.default_rng(0).uniform(0.1, 1.7, (2, 40))
    fit, counts, expected = counted(card, lambda on: refit(decay(on, form), starts, (0, 1)))
    assert fit.converged.all()
    np.testing.assert_allclose(fit.points, expected.points, rtol=1e-6)
    np.testing.assert_allclose(fit.loss, expected.loss, rtol=1e-12)
    assert trips(counts) <= 20


def test_more_iterations_of_a_refit_cost_no_copy(card):
    """With no minimum to find, it uses all that it is given."""
    fit, start = objective("exp(-a*x) + b*x", {"x": X + 1, "y": X + 1}, "ab", "cuda"), np.ones((2, 3))
    counts = []
    for iterations in (9, 9, 15):
        card.forget()
        assert not refit(fit, start, (0, 1), iterations=iterations, tolerance=0).converged.any()
        counts.append(card.counts.copy())
    more = counts[2] - counts[1]
    assert not (trips(more) or more["synchronisations"])
    assert 0 < more["launches"] <= 6 * 16


@pytest.mark.parametrize("rows", [200, 100_000])
def test_tiles_of_basins_and_of_a_profile_fill_the_card_whatever_the_host(card, rows):
    fit = objective("a*exp(-b*x) + sin(c*x)", made_up_rows(rows), "abc", "cuda")
    grid = Grid(fit, [np.linspace(0, 1, 512)] * 2, Starts(Tangent(np.ones((3, 1)), np.zeros((1, 2)))))
    profile = Surface(grid, Parts(fit), "float64", (Planner(grid.shape, None, "float64").method(fit),))
    basins = BasinSweep(Grid(fit, [np.linspace(0, 1, 64)] * 3), RunSettings(Optimizer(), 100_000))
    seconds = 100_000 * step_seconds(fit, 3, basins.settings, 64**3)
    card.runs_kernels = False
    for tilings in (
        {profile.tiling(cores) for cores in (2, 128)},
        {basins.tiling(seconds, n) for n in (2, 128)},
    ):
        (tiling,) = tilings
        card.forget()
        fit.sums((fit.loss.term,), np.ones((3, np.prod(tiling.extents))))
        assert card.launches_of("sums")[0].blocks >= 8 * card.multiprocessors


def test_tiles_of_a_shortcut_do_not_follow_the_hosts_cores(card):
    axes = {name: np.linspace(0, 1, 4096) for name in "ab"}
    separable = surface("a*exp(-b*x)", made_up_rows(1_000_000), axes, "cuda")
    assert separable.name == "separable"
    assert separable.tiling(2) == separable.tiling(128) and len(separable.tiling(128)) <= 8
