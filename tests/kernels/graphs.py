"""From a formula to the kernels' own objects, without the SDK."""

import numpy as np

from lossmap_kernels.objective import Objective
from lossmap_kernels.surfaces.planner import Surface, plan
from lossmap_kernels.sweep import Execution, TileTask, run_sweep
from lossmap_kernels.symbolic.formula import CONSTANTS, parse
from lossmap_kernels.symbolic.graph import ONE, column, parameter
from lossmap_kernels.symbolic.losses import LOSSES, row_loss


def graph(text, parameters, columns=("y", "x", "z")):
    leaves = {name: parameter(k) for k, name in enumerate(parameters)}
    leaves |= {name: column(k) for k, name in enumerate(columns)} | CONSTANTS
    formula = parse(text)
    return formula.bind([leaves[name] for name in formula.names])


def objective(text, data, moving, backend, loss="mse", fixed=None):
    fixed, names = fixed or {}, ["y", *(name for name in data if name != "y")]
    rows = row_loss(loss, None, graph(text, [*moving, *fixed], names), column(0), ONE, ONE)
    columns = tuple(np.asarray(data[name], float) for name in names)
    values = np.array([0.0] * len(moving) + list(fixed.values()))
    return Objective(rows, LOSSES[loss], columns, values, len(moving), 1 / len(columns[0]), backend).on(
        backend
    )


def surface(text, data, axes, backend, loss="mse", dtype="float64", fixed=None, chosen=None):
    train = objective(text, data, list(axes), backend, loss, fixed)
    chosen = chosen or plan(train, tuple(map(len, axes.values())), dtype)
    return Surface(train, None, [np.asarray(values, float) for values in axes.values()], dtype, (chosen,))


def sweep(of, tiling=None, execution=None):
    execution = execution or Execution()
    return run_sweep("test", TileTask(of, tiling or of.tiling(execution.workers)), execution, 1)
