"""Notes on the shape of the valley, read off its curvature at the best point."""

import numpy as np

from lossmap.findings import range_text
from lossmap.fitting.scene import Scene
from lossmap.schema.reply import Note, Optimum
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import listing
from lossmap_kernels.symbolic.calculus import jacobian
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.formula import spell
from lossmap_kernels.symbolic.graph import Node, parameter, rewrite
from lossmap_kernels.triangles import eliminate

_CRAWL = 1000
"""From this condition number on, plain gradient descent needs thousands of steps."""


def diagnose(scene: Scene, optimum: Optimum | None, descends: bool) -> list[Note]:
    objective, free, count = scene.objective, scene.box[1], len(scene.surface.axes)
    axes = [k for k in free if k < count]
    if not objective.kind.smooth or not axes:
        return []
    point = scene.lowest if optimum is None else np.array(list(optimum.params.values()))
    triangle = objective.triangles(point[:, None], free)
    if not np.isfinite(triangle).all():
        return []
    coefficients, _, redundant = eliminate(triangle, len(free))
    if redundant.any():
        return [_flat(scene, triangle, int(redundant[0].argmax()))]
    target = point.copy()
    if optimum is None:
        target[list(free)] -= coefficients[0, :, 0]
    # The axes' block of the inverse Hessian is the inverse of the Hessian along the profiled surface.
    inverse = np.linalg.inv(triangle[0, :-1, :-1])[: len(axes)]
    notes = _under_resolved(scene, axes, target, inverse, optimum)
    if (
        (descends or optimum)
        and np.isfinite(inverse).all()
        and (ratio := np.linalg.cond(inverse) ** 2) > _CRAWL
    ):
        notes.append(_ill_conditioned(scene, point, ratio))
    return notes


def _flat(scene: Scene, triangle: Array, first: int) -> Note:
    free, lengths = scene.box[1], np.linalg.norm(triangle[0], axis=0)
    shares = np.abs(eliminate(triangle, first)[0][0, :, 0]) * lengths[:first]
    name = scene.names[free[first]]
    partners = [scene.names[free[k]] for k in range(first) if shares[k] > 1e-6 * lengths[first]]
    effect = f"can be undone by changing {listing(partners)}" if partners else "has no effect"
    message = (
        f"The valley has a flat direction: at the best fit, a change of {name} {effect}, so the data do not "
        f"settle its value. Fix {name}, or rewrite the model without it."
    )
    return Note(code="flat_direction", message=message)


def _under_resolved(
    scene: Scene, axes: list[int], target: Array, inverse: Array, optimum: Optimum | None
) -> list[Note]:
    """The true minimum lies cells away from the argmin, or its confidence region slips between the cells."""
    objective, bounds = scene.objective, scene.box[0]
    if not ((bounds.low < target) & (target < bounds.high))[axes].all():
        return []
    gaps, cells_between = [], 0
    for k in axes:
        values, (low, high) = scene.surface.axes[k], sorted((target[k], scene.lowest[k]))
        cells_between = max(cells_between, int(((low < values) & (values < high)).sum()))
        gaps.append(values[values > target[k]].min() - values[values <= target[k]].max())
    errors = np.array([optimum.stderr[scene.names[k]] for k in axes]) if optimum and optimum.stderr else None
    unseen = errors is not None and ((errors > 1e-9 * np.array(gaps)) & (2 * errors < gaps)).any()
    if not cells_between and not unseen:
        return []
    best, lowest = objective.losses(np.column_stack([target, scene.lowest]))
    if not unseen and not best < lowest * (1 - 0.02):
        return []
    halves = (
        4 * errors
        if unseen and errors is not None
        else 1.5 * np.sqrt((lowest - best) * np.vecdot(inverse, inverse))
    )
    ranges = [
        range_text(scene.names[k], target[k] - h, target[k] + h) for k, h in zip(axes, halves, strict=True)
    ]
    if unseen:
        sign = "the 68% region is narrower than a cell"
    else:
        sign = f"the loss falls to {best:.6g} between the cells, where the best cell has {lowest:.6g}"
    message = f"The grid is too coarse for the valley: {sign}. Try {' and '.join(ranges)}."
    return [Note(code="under_resolved", message=message)]


def _ill_conditioned(scene: Scene, point: Array, ratio: float) -> Note:
    cures, sample = [], scene.objective.over(slice(None, None, 1 + scene.objective.rows // 20_000))
    for name, leaf in list(scene.problem.features.items())[:8]:
        values, text = sample.columns[leaf.value], spell(name)
        mean, deviation = float(values.mean()), float(values.std())
        if 0 < deviation < np.inf and (abs(mean) > 2 * deviation or not 0.1 < deviation < 10):
            shifts, scales = _absorbs(scene, point, leaf)
            if shifts:
                digits = 3 + int(np.log10(1 + abs(mean) / deviation))
                text = f"({text} {'-' if mean > 0 else '+'} {float(f'{abs(mean):.{digits}g}'):.15g})"
            if scales:
                text += f"/{deviation if shifts else np.hypot(mean, deviation):.3g}"
            cures += [f"{text} for {spell(name)}"] * (shifts or scales)
    cure = "Rescale the parameters, or use adam."
    if cures:
        verbs = "Centre and scale" if any(each.startswith("(") for each in cures) else "Scale"
        cure = f"{verbs} the data: write {', '.join(cures)}."
    message = (
        f"The loss curves {ratio:.2g} times more steeply across the valley than along it, so plain gradient "
        f"descent crawls. {cure}"
    )
    return Note(code="ill_conditioned", message=message)


def _absorbs(scene: Scene, point: Array, leaf: Node) -> list[bool]:
    """Whether the parameters can make up for a shift of a column, and for a scaling.

    Otherwise that change would make another model: centring x ruins a*x**b. They can where ∂f/∂x, and
    x·∂f/∂x, lie in the span of the model's derivatives by them.
    """
    objective = scene.objective
    columns = [column[:: 1 + objective.rows // 200] for column in objective.columns]
    values, x = [*point, *objective.values[len(point) :]], columns[leaf.value]
    model = rewrite([scene.problem.graph], lambda node: parameter(len(values)) if node is leaf else node)[0]
    slopes = evaluate(jacobian(model, (*scene.box[1], len(values))), columns, [*values, x])
    table = np.column_stack(np.broadcast_arrays(x, *slopes, slopes[-1] * x)[1:])
    table = np.nan_to_num(table / np.linalg.norm(table, axis=0), posinf=0, neginf=0)
    basis, changes = table[:, :-2], table[:, -2:]
    left = changes - basis @ np.linalg.lstsq(basis, changes, rcond=1e-15)[0]
    return (np.linalg.norm(left, axis=0) < 1e-9).tolist()
