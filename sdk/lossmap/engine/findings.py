"""What any sweep has to report, whatever the model: its argmins, and notes on the grid."""

from collections.abc import Iterator, Mapping, Sequence
from math import isfinite, prod
from typing import Any

import numpy as np

from lossmap.engine.model import Problem
from lossmap.engine.roles import Roles
from lossmap.landscape import Landscape
from lossmap.schema.reply import Argmin, DescentPath, Minimum, Note, Run
from lossmap_kernels.arrays import Array, extremes
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.sweep import Cell, Summary


def first_landscape(
    problem: Problem, grid: Grid, scales: list[str], method: str, summary: Summary, arrays: dict[str, Array]
) -> Landscape:
    """The reply as far as the sweep fills it."""
    roles, best, counts = problem.model.roles, summary["best"], problem.row_counts
    if "loss" not in best:
        raise InputError(
            f"grid: the loss is not finite at any cell. {why_not_finite(problem)} Move or narrow the ranges, "
            "and check the data."
        )
    axes = {axis.name: values for axis, values in zip(roles.axes, grid.axes, strict=True)}
    scale_of: dict[str, Any] = dict(zip(axes, scales, strict=True))
    # A range that was chosen around the optimum has no better fit beyond its edge.
    given = {
        name: axes[name] for name, values in zip(axes, problem.ranges, strict=True) if values is not None
    }
    argmins = {layer: _argmin(cell, layer, axes, roles.profiled) for layer, cell in best.items()}
    profiled = {name: arrays.pop(f"profiled_{k}") for k, name in enumerate(roles.profiled) if arrays}
    run = Run(
        backend=problem.model.device or summary["backend"],
        method=method,
        dtype=problem.model.request.dtype,
        rows=counts[0],
        test_rows=counts[1] if problem.parts.test else None,
        cells=prod(problem.shape),
        seconds=0,
    )
    land = Landscape(
        axes=axes,
        scales=scale_of,
        kind="profile" if roles.profiled else "slice" if len(axes) < problem.model.size else "surface",
        model=problem.summary,
        **arrays,
        profiled=profiled or None,
        argmin=argmins["loss"],
        test_argmin=argmins.get("test_loss"),
        notes=[
            *problem.notes,
            *_non_finite_notes(summary, run.cells),
            *_edge_notes(given, scale_of, argmins["loss"], roles),
            *_refit_notes(summary, run.cells, roles.profiled),
        ],
        run=run,
        **{"descent": [], **problem.findings},
    )
    land._function = problem.model.sources.function
    problem.model.conclude(land)
    return land


def why_not_finite(problem: Problem) -> str:
    if problem.summary.loss == "nll":
        return "The density is negative, zero or undefined in some row, and must be above zero in all."
    return "The model overflows or is undefined, as the logarithm of a negative number is."


def _argmin(cell: Cell, layer: str, axes: Mapping[str, Array], profiled: Sequence[str]) -> Argmin:
    values = {name: value for name, value in cell["values"].items() if isfinite(value)}
    params = {name: float(axis[at]) for (name, axis), at in zip(axes.items(), cell["index"], strict=True)}
    params |= {name: values[f"profiled_{k}"] for k, name in enumerate(profiled)}
    others = {name: values.get(name) for name in ("test_loss", "accuracy", "test_accuracy")}
    return Argmin(index=tuple(cell["index"]), params=params, loss=values[layer], **others)


def as_point(found: Argmin | Minimum | DescentPath) -> Array:
    return np.array(list(found.params.values()))


def range_text(name: str, start: float, stop: float) -> str:
    """A range to suggest, with as few digits as keep its ends apart."""
    digits = 3
    while digits < 15 and max(abs(start), abs(stop)) > abs(stop - start) * 10 ** (digits - 2):
        digits += 1
    return f"{name} from {float(f'{start:.{digits}g}'):.15g} to {float(f'{stop:.{digits}g}'):.15g}"


def _non_finite_notes(summary: Summary, cells: int) -> Iterator[Note]:
    for layer, words in (("loss", "loss"), ("test_loss", "test loss")):
        if count := summary["counts"].get(layer):
            message = (
                f"The {words} is not finite in {count:,} of {cells:,} cells, where the model is undefined or "
                "overflows. They are null, and the argmin is the best of the rest."
            )
            yield Note(code="non_finite_cells", message=message)


def _edge_notes(
    axes: Mapping[str, Array], scales: Mapping[str, str], argmin: Argmin, roles: Roles
) -> Iterator[Note]:
    edges = {}
    for name, values in axes.items():
        at, (low, high) = argmin.params[name], extremes(values)
        least, most = roles.ends(name)
        if low < high and at in (low, high) and least < at < most:
            other = high if at == low else low
            beyond = at * (at / other) if scales[name] == "log" else 2 * at - other
            edges[name] = range_text(name, *np.clip(sorted((other, beyond)), least, most))
    if edges:
        message = (
            f"The lowest cell is on the edge of the grid in {' and '.join(edges)}, so the best fit may lie "
            f"outside it. Try {' and '.join(edges.values())}."
        )
        yield Note(code="minimum_on_edge", message=message)


def _refit_notes(summary: Summary, cells: int, profiled: Sequence[str]) -> Iterator[Note]:
    if count := summary["counts"].get("unconverged"):
        message = (
            f"The refit of {listing(profiled)} did not converge in {count:,} of {cells:,} cells, whose loss "
            "may be too high. Often a parameter runs off to infinity there."
        )
        yield Note(code="not_converged", message=message)
