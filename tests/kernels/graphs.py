"""From a formula to the kernels' own objects, without the SDK."""

import numpy as np

from lossmap_kernels.models.formula.direct import Direct
from lossmap_kernels.models.formula.objective import FormulaObjective
from lossmap_kernels.objective import Parts, Rows
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.surfaces.planner import Planner
from lossmap_kernels.surfaces.surface import Surface
from lossmap_kernels.sweep import Execution, TileTask, run_sweep
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.formula import CONSTANTS, parse
from lossmap_kernels.symbolic.graph import ONE, column, parameter
from lossmap_kernels.symbolic.losses import LOSSES, row_loss


def rows(count, seed=0):
    random = np.random.default_rng(seed)
    return {
        "y": random.normal(size=count),
        "x": random.uniform(0.1, 2, count),
        "z": random.normal(size=count),
    }


def value(node, x=2.0, parameters=(3.0, 5.0)):
    return evaluate([node], [np.float64(0), np.float64(x), np.float64(x) / 3], np.array(parameters))[0]


def graph(text, parameters, columns=("y", "x", "z")):
    leaves = {name: parameter(k) for k, name in enumerate(parameters)}
    leaves |= {name: column(k) for k, name in enumerate(columns)} | CONSTANTS
    formula = parse(text)
    return formula.bind([leaves[name] for name in formula.names])


def objective(text, data, moving, backend, loss="mse", fixed=None):
    fixed, names = fixed or {}, ["y", *(name for name in data if name != "y")]
    row = row_loss(loss, None, graph(text, [*moving, *fixed], names), column(0), ONE, ONE)
    targets, *inputs = (np.asarray(data[name], float) for name in names)
    rows, held = Rows(tuple(inputs), targets), np.array(list(fixed.values()), float)
    return FormulaObjective(rows, LOSSES[loss], np.zeros(len(moving)), backend, loss=row, fixed=held)


def surface(text, data, axes, backend, loss="mse", dtype="float64", fixed=None, chosen=None):
    """By the `direct` method in a chosen layout, or else as the planner likes."""
    plain = objective(text, data, list(axes), backend, loss, fixed)
    grid = Grid(plain.on(backend), [np.asarray(values, float) for values in axes.values()])
    if chosen:
        method = Direct(grid.shape, 1, plain, plain.loss.scored, dtype, chosen)
    else:
        method = Planner(grid.shape, None, dtype).method(grid.objective)
    return Surface(grid, Parts(grid.objective), dtype, (method,))


def sweep(of, tiling=None, execution=None):
    execution = execution or Execution()
    return run_sweep("test", TileTask(of, tiling or of.tiling(execution.workers)), execution, 1)[:2]
