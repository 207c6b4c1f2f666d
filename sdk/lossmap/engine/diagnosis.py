"""Notes on the shape of the valley."""

import numpy as np

from lossmap.charts.captions import number
from lossmap.engine.findings import as_point, range_text
from lossmap.engine.model import Problem
from lossmap.landscape import Landscape
from lossmap.schema.reply import Note
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import listing
from lossmap_kernels.solvers.curvature import Coarseness, Flat, coarseness, valley
from lossmap_kernels.solvers.grid import Grid

_CRAWL = 1000
"""From this condition number on, plain gradient descent needs thousands of steps."""


def diagnose(land: Landscape, problem: Problem, grid: Grid) -> list[Note]:
    names, axes = problem.model.roles.moving, [k for k in grid.free if k in grid.swept]
    optimum, argmin = land.optimum, as_point(land.argmin)
    point = as_point(optimum) if optimum else argmin
    if not grid.objective.kind.smooth or not axes or (shape := valley(grid, point)) is None:
        return []
    if isinstance(shape, Flat):
        if {shape.parameter, *shape.partners} & set(problem.prior(grid.free).thresholds):
            return []  # It is flat only as far as the next row.
        return [_flat(names[shape.parameter], [names[k] for k in shape.partners])]
    notes, bowl = [], shape._replace(floor=point) if optimum else shape
    errors = np.array(list(optimum.stderr.values())) if optimum and optimum.stderr else None
    has_given_range = any(values is not None for values in problem.ranges)
    if has_given_range and (coarse := coarseness(grid, bowl, argmin, errors)):
        notes.append(_under_resolved({names[k]: bowl.floor[k] for k in axes}, coarse))
    if _has_crawled(land, problem, grid, bowl.floor) and np.isfinite(bowl.inverse).all():
        ratio = np.linalg.cond(bowl.inverse) ** 2
        notes += [_ill_conditioned(ratio, problem.model.rescalings(grid, point))] if ratio > _CRAWL else []
    return notes


def _has_crawled(land: Landscape, problem: Problem, grid: Grid, floor: Array) -> bool:
    """Whether a run that was asked for has not arrived, or the default one plainly not on a given grid."""
    request, unfinished = problem.model.request, [path for path in land.descent if path.status != "converged"]
    if (request.descent and unfinished) or (land.basins and (land.basins.index < 0).any()):
        return True
    if any(values is None for values in problem.ranges):
        return False
    gaps = [np.abs(path.path[-1] - floor[: len(grid.axes)]) for path in unfinished]
    return any((gap > 0.1 * grid.spans).any() for gap in gaps)


def _flat(name: str, partners: list[str]) -> Note:
    effect = f"can be undone by changing {listing(partners)}" if partners else "has no effect"
    message = (
        f"The valley has a flat direction: at the best fit, a change of {name} {effect}, so the data do not "
        f"settle its value. Fix {name}, or rewrite the model without it."
    )
    return Note(code="flat_direction", message=message)


def _under_resolved(floor: dict[str, float], coarse: Coarseness) -> Note:
    sides = zip(floor.items(), coarse.halves, strict=True)
    ranges = (range_text(name, at - half, at + half) for (name, at), half in sides)
    sign = "the 1σ region is narrower than a cell"
    if coarse.losses:
        best, lowest = coarse.losses
        sign = f"the loss falls to {best:.6g} between the cells, where the best cell has {lowest:.6g}"
    message = f"The grid is too coarse for the valley: {sign}. Try {' and '.join(ranges)}."
    return Note(code="under_resolved", message=message)


def _ill_conditioned(ratio: float, cures: list[str]) -> Note:
    cure = "Momentum gathers speed along such a valley, and rescaling the parameters may widen it."
    if cures:
        verbs = "centre and scale" if any(each.startswith("(") for each in cures) else "scale"
        cure = f"To cure that, {verbs} the data: write {', '.join(cures)}. "
        cure += "The curve stays the same, but the parameters change their meaning."
    message = (
        f"The loss curves {number(ratio, 2)} times more steeply across the valley than along it, so plain "
        f"gradient descent crawls. {cure}"
    )
    return Note(code="ill_conditioned", message=message)
