"""Notes on the shape of the valley."""

import numpy as np

from lossmap.charts.captions import number
from lossmap.engine.findings import Survey, as_point, range_text
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import listing
from lossmap_kernels.solvers.curvature import Coarseness, Flat, coarseness, valley

_CRAWL = 1000
"""From this condition number on, plain gradient descent needs thousands of steps."""


def diagnose(survey: Survey) -> None:
    problem, grid, names, point = survey.problem, survey.grid, survey.names, survey.point
    axes = [k for k in grid.free if k in grid.swept]
    if not grid.objective.kind.smooth or not axes or (shape := valley(grid, point)) is None:
        return
    if isinstance(shape, Flat):
        # A step is flat only as far as the next row.
        if {shape.parameter, *shape.partners}.isdisjoint(survey.prior.thresholds):
            survey.note("flat_direction", _flat(names[shape.parameter], [names[k] for k in shape.partners]))
        return
    bowl = shape._replace(floor=point) if survey.minima else shape
    has_given_range = len(problem.rangeless) < len(grid.axes)
    if has_given_range and (coarse := coarseness(grid, bowl, as_point(survey.land.argmin), survey.errors)):
        survey.note("under_resolved", _under_resolved({names[k]: bowl.floor[k] for k in axes}, coarse))
    may_be_narrow = _has_crawled(survey, bowl.floor) and np.isfinite(bowl.inverse).all()
    if may_be_narrow and (ratio := np.linalg.cond(bowl.inverse) ** 2) > _CRAWL:
        survey.note("ill_conditioned", _ill_conditioned(ratio, problem.model.rescalings(grid, point)))


def _has_crawled(survey: Survey, floor: Array) -> bool:
    """Whether a run that was asked for has not arrived, or the default one plainly not on a given grid."""
    land, grid = survey.land, survey.grid
    unfinished = [path for path in land.descent if path.status != "converged"]
    if (survey.request.descent and unfinished) or (land.basins and (land.basins.index < 0).any()):
        return True
    gaps = (np.abs(path.path[-1] - floor[: len(grid.axes)]) for path in unfinished)
    return not survey.problem.rangeless and any((gap > 0.1 * grid.spans).any() for gap in gaps)


def _flat(name: str, partners: list[str]) -> str:
    effect = f"can be undone by changing {listing(partners)}" if partners else "has no effect"
    return (
        f"The valley has a flat direction: at the best fit, a change of {name} {effect}, so the data do not "
        f"settle its value. Fix {name}, or rewrite the model without it."
    )


def _under_resolved(floor: dict[str, float], coarse: Coarseness) -> str:
    sides = zip(floor.items(), coarse.halves, strict=True)
    ranges = (range_text(name, at - half, at + half) for (name, at), half in sides)
    sign = "the 1σ region is narrower than a cell"
    if coarse.losses:
        best, lowest = coarse.losses
        sign = f"the loss falls to {best:.6g} between the cells, where the best cell has {lowest:.6g}"
    return f"The grid is too coarse for the valley: {sign}. Try {' and '.join(ranges)}."


def _ill_conditioned(ratio: float, cures: list[str]) -> str:
    cure = "Momentum gathers speed along such a valley, and rescaling the parameters may widen it."
    if cures:
        verbs = "centre and scale" if any(each.startswith("(") for each in cures) else "scale"
        cure = f"To cure that, {verbs} the data: write {', '.join(cures)}. "
        cure += "The curve stays the same, but the parameters change their meaning."
    return (
        f"The loss curves {number(ratio, 2)} times more steeply across the valley than along it, so plain "
        f"gradient descent crawls. {cure}"
    )
