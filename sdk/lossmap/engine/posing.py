"""From a request and its data to a checked problem."""

from dataclasses import replace

import numpy as np

from lossmap.engine import checks
from lossmap.engine.formula.intent import find_target
from lossmap.engine.formula.quantities import make_penalty, penalty_text, read_derived
from lossmap.engine.grids import axis_values, grid_shape
from lossmap.engine.kinds import find_kind
from lossmap.engine.model import Model, Problem, Sources
from lossmap.schema.reply import ModelSummary
from lossmap.schema.request import Loss, Request, kind_of
from lossmap.tables import Selection, require_column, split_rows
from lossmap_kernels.arrays import Array, extremes
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective import Parts, Rows
from lossmap_kernels.objective.penalised import Penalised
from lossmap_kernels.symbolic.losses import LossKind


def pose(request: Request, sources: Sources) -> Problem:
    """The objectives that result are on the `numpy` back end."""
    taken = _taken_columns(request, sources)
    model = find_kind(kind_of(request.model))(request, sources, taken)
    axes = model.roles.axes
    shape = grid_shape(axes, request.surface, sources.settings, model.is_slow)
    ranges = [axis_values(axis) if axis.has_range else None for axis in axes]
    checks.check_fields(request, model)

    loss = model.choose_loss(sources.table.column(taken["target"]) if "target" in taken else None)
    kind, selection = model.loss_kind(loss), model.select()
    checks.check_columns(model, selection, kind)
    split = _split(model, selection, kind)
    parts = _objectives(model, split, loss, ranges)
    checks.check_loss(parts.train.kind, request)
    checks.check_runs(request, parts.train.kind, model.roles, sources.settings)
    counts, summary = [len(rows) for rows in split.values()], _summary(model, kind, selection)
    return Problem(model, shape, ranges, parts, counts, summary, selection.notes, derived=read_derived(model))


def _taken_columns(request: Request, sources: Sources) -> dict[str, str]:
    """The column that each of target, sigma and weights names."""
    if request.objective is not None:
        checks.check_objective(request, sources)
        return {}
    given = {"sigma": request.sigma, "weights": request.weights}
    target = find_target(request, sources) if request.may_have_target else None
    taken = {} if target is None else {"target": target}
    return taken | {
        field: require_column(sources.table, name, field) for field, name in given.items() if name
    }


def _split(model: Model, selection: Selection, kind: LossKind) -> dict[str, Rows]:
    """The training rows and any test rows, by the words that a message has for them."""
    sizes = {field: selection.sizes(field, name) for field, name in model.taken.items() if field != "target"}
    rows = Rows(*model.arrays(selection, kind), sizes.get("weights"), sizes.get("sigma"))
    if not model.request.split:
        return {"rows": rows}
    training, test = split_rows(len(rows), model.request.split)
    return {"training rows": rows.subset(training), "test rows": rows.subset(test)}


def _objectives(model: Model, split: dict[str, Rows], loss: Loss, ranges: list[Array | None]) -> Parts:
    # Linear parameters are measured from the value nearest zero, which keeps any cancellation the user wrote.
    nearest = [0.0 if values is None else sorted([0.0, *extremes(values)])[1] for values in ranges]
    reference = np.array([*nearest, *[0.0] * len(model.roles.profiled)])
    train, *test = (model.objective(_weighed(rows, words), loss, reference) for words, rows in split.items())
    if model.roles.bounds:
        train = replace(train, limits=model.roles.limits)
    if penalty_text(model.request.penalty) is not None:
        train = Penalised.of(train, make_penalty(model, reference))
    return Parts(train, *test)


def _weighed(rows: Rows, words: str) -> Rows:
    """Without the rows of no weight, where the model need not even be defined."""
    if rows.weights is None:
        return rows
    if not 0 < (total := rows.total_weight()) < np.inf:
        raise InputError(f"weights: they sum to {total:g} over the {words}. Rescale or replace them.")
    weights = rows.take(rows.weights)
    return rows if weights.all() else rows.subset(np.flatnonzero(weights))


def _summary(model: Model, kind: LossKind, selection: Selection) -> ModelSummary:
    request, roles = model.request, model.roles
    return ModelSummary(
        formula=model.formula,
        family=model.family,
        columns=list(dict.fromkeys([*model.columns, *model.categorical])),
        target=model.taken.get("target"),
        loss=kind.name,
        fixed=roles.fixed,
        profile=roles.profiled,
        sigma=model.taken.get("sigma"),
        classes=selection.classes,
        weights=model.taken.get("weights"),
        loss_formula=request.loss.formula if request.loss else None,
        loss_parameters=list(model.loss_parameters),
        penalty=penalty_text(request.penalty),
        bounds=dict(roles.bounds),
        labels={name: labels for name, (labels, _) in selection.categories.items()},
    )
