"""What any sweep has to report, whatever the model: its argmins, and notes on the grid."""

from collections.abc import Iterator, Mapping, Sequence
from math import isfinite, prod

import numpy as np

from lossmap.engine.model import Problem
from lossmap.engine.undefined import why_not_finite
from lossmap.landscape import Landscape
from lossmap.schema.reply import Argmin, DescentPath, Minimum, Note, Run
from lossmap_kernels.arrays import Array, extremes
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.refit import Fit
from lossmap_kernels.sweep import Cell, Summary


class Survey:
    """A swept grid and what has been found on it, which the later stages read and add to."""

    errors: Array | None = None
    """The standard errors, once they are known."""

    def __init__(self, land: Landscape, problem: Problem, grid: Grid, minima: Fit | None = None) -> None:
        self.land, self.problem, self.grid, self.minima = land, problem, grid, minima
        self.objective, self.request = grid.objective, problem.model.request
        self.names = problem.model.roles.moving
        # The best point: the lowest minimum, or else the lowest cell.
        self.point = minima.points[:, 0].copy() if minima else as_point(land.argmin)
        self.loss = minima.loss[0] if minima else land.argmin.loss

    @property
    def prior(self) -> Prior:
        return self.problem.prior(self.grid.free)

    def note(self, code: str, message: str) -> None:
        self.land.notes.append(Note(code=code, message=message))


def first_landscape(
    problem: Problem, grid: Grid, scales: list[str], method: str, summary: Summary, arrays: dict[str, Array]
) -> Landscape:
    """The reply as far as the sweep fills it."""
    roles, best, counts = problem.model.roles, summary["best"], problem.row_counts
    if "loss" not in best:
        why = why_not_finite(problem, "Move or narrow the ranges, and check the data.")
        raise InputError(f"grid: the loss is not finite at any cell. {why}")
    axes = {axis.name: values for axis, values in zip(roles.axes, grid.axes, strict=True)}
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
        scales=dict(zip(axes, scales, strict=True)),
        kind="profile" if roles.profiled else "slice" if len(axes) < problem.model.size else "surface",
        model=problem.summary,
        **arrays,
        profiled=profiled or None,
        argmin=argmins["loss"],
        test_argmin=argmins.get("test_loss"),
        notes=[
            *problem.notes,
            *_non_finite_notes(summary, run.cells),
            *_edge_notes(problem, scales, argmins["loss"]),
            *_refit_notes(summary, run.cells, roles.profiled),
        ],
        run=run,
        **{"descent": [], **problem.findings},
    )
    land._function = problem.model.sources.function
    problem.model.conclude(land)
    return land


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


def _edge_notes(problem: Problem, scales: list[str], argmin: Argmin) -> Iterator[Note]:
    roles, edges = problem.model.roles, {}
    for name, values, scale in zip(argmin.params, problem.ranges, scales, strict=False):
        if values is None:  # A range that was chosen around the optimum has no better fit beyond its edge.
            continue
        at, (low, high) = argmin.params[name], extremes(values)
        least, most = roles.ends(name)
        if low < high and at in (low, high) and least < at < most:
            other = high if at == low else low
            beyond = at * (at / other) if scale == "log" else 2 * at - other
            start, stop = sorted((other, beyond))
            edges[name] = range_text(name, max(start, least), min(stop, most))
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
