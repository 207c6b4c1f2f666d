"""Checking a request against its data, the same way whatever the model."""

from dataclasses import replace

import numpy as np

from lossmap.engine.formula.intent import find_target
from lossmap.engine.formula.quantities import make_penalty, penalty_text, read_derived
from lossmap.engine.grids import axis_values, grid_shape
from lossmap.engine.kinds import find_kind
from lossmap.engine.model import Model, Problem, Sources
from lossmap.engine.roles import Roles
from lossmap.schema.reply import ModelSummary
from lossmap.schema.request import Request, kind_of
from lossmap.settings import Settings
from lossmap.tables import Selection, require_column, split_rows
from lossmap_kernels.arrays import extremes
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.objective import Parts, Rows
from lossmap_kernels.objective.penalised import Penalised
from lossmap_kernels.symbolic.losses import LOSSES, LossKind


def pose(request: Request, sources: Sources) -> Problem:
    """The objectives that result are on the `numpy` back end."""
    table, taken = sources.table, _taken_columns(request, sources)
    model, target = find_kind(kind_of(request.model))(request, sources, taken), taken.get("target")
    roles, shape = model.roles, grid_shape(model.roles.axes, request.surface, sources.settings, model.is_slow)
    ranges = [axis_values(axis) if axis.has_range else None for axis in roles.axes]
    if request.directions and model.is_fitted:
        raise InputError("directions: they choose a plane through a network's weights. Remove them.")

    loss = model.choose_loss(table.column(target) if target else None)
    kind, selection = model.loss_kind(loss), model.select()
    _check_columns(model, selection, kind)
    sizes = {field: selection.sizes(field, name) for field, name in taken.items() if field != "target"}
    rows = Rows(*model.arrays(selection, kind), sizes.get("weights"), sizes.get("sigma"))
    split = {"rows": rows}
    if request.split:
        training, test = split_rows(len(rows), request.split)
        split = {"training rows": rows.subset(training), "test rows": rows.subset(test)}

    # Linear parameters are measured from the value nearest zero, which keeps any cancellation the user wrote.
    nearest = [0.0 if values is None else sorted([0.0, *extremes(values)])[1] for values in ranges]
    reference = np.array([*nearest, *[0.0] * len(roles.profiled)])
    train, *tested = (
        model.objective(_weighed(part, words), loss, reference) for words, part in split.items()
    )
    if roles.bounds:
        train = replace(train, limits=roles.limits)
    if penalty_text(request.penalty) is not None:
        train = Penalised.of(train, make_penalty(model, reference))
    _check_loss(train.kind, request, roles.profiled)
    _check_runs(request, train.kind, roles, sources.settings)
    parts, counts = Parts(train, *tested), [*map(len, split.values())]
    summary = _summary(model, kind, selection)
    return Problem(model, shape, ranges, parts, counts, summary, selection.notes, derived=read_derived(model))


def _taken_columns(request: Request, sources: Sources) -> dict[str, str]:
    """The column that each of target, sigma and weights names."""
    if request.objective is not None:
        _check_objective(request, sources)
        return {}
    given = {"sigma": request.sigma, "weights": request.weights}
    target = find_target(request, sources) if request.may_have_target else None
    taken = {} if target is None else {"target": target}
    return taken | {
        field: require_column(sources.table, name, field) for field, name in given.items() if name
    }


def _check_objective(request: Request, sources: Sources) -> None:
    fields = ["loss", "sigma", "weights", "split", "target", *([] if sources.function else ["model"])]
    unused = [name for name in fields if name in request.model_fields_set and getattr(request, name)]
    if unused := unused + ["data"] * bool(sources.table.names):
        raise InputError(
            f"objective: it is itself the loss, in parameters alone, so it takes no {listing(unused)}. To "
            "fit data, give a model instead."
        )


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


def _check_columns(model: Model, selection: Selection, kind: LossKind) -> None:
    target, names = model.taken.get("target"), listing(model.sources.table.names)
    if target is None:
        if model.request.objective is None and not (model.columns or model.loss_columns):
            raise InputError(
                f"model: with no target it must read a column, and it reads none. Columns: {names}."
            )
        return
    _check_target(selection, kind, target)
    if target in (*model.columns, *model.categorical):
        raise InputError(
            f"model: it reads the target {target!r}, so it would predict that from itself. Columns: "
            f"{names}. Take it out, or choose another target. To name the target in a formula, put it "
            "before '~'."
        )


def _check_loss(kind: LossKind, request: Request, profiled: list[str]) -> None:
    if kind.needs_sigma and not request.sigma:
        raise InputError(f"sigma: {kind.name} needs a column of standard deviations. Name one.")
    if request.sigma and kind.target != "number":
        raise InputError(f"sigma: {kind.name} has no residuals to divide. Remove it, or use weights.")
    if profiled and not kind.smooth:
        raise InputError(
            f"profile: {_kinked(kind)} has kinks, so {listing(profiled)} cannot be refitted at every cell. "
            "Put each in grid or fixed, or use huber."
        )


def _kinked(kind: LossKind) -> str:
    if kind.name not in LOSSES:
        return f"the {kind.caption}"
    return "the penalty" if LOSSES[kind.name].smooth else kind.name


def _check_runs(request: Request, kind: LossKind, roles: Roles, settings: Settings) -> None:
    for field, run in {**request.descents(), "basins": request.basins}.items():
        if run is None:
            continue
        settings.check("max_steps", run.steps, field + ".steps: it is {}", "Take fewer")
        if not kind.smooth and (run.tolerance or field == "basins"):
            raise InputError(
                f"{field}: {_kinked(kind)} has kinks, so no Newton step can tell that a run has "
                f"converged. Remove {'basins' if field == 'basins' else 'tolerance'}, or use huber."
            )
        if run.batch_size and run.rule().rate is None:
            raise InputError(f"{field}: backtracking needs every row at each step. Give a learning_rate.")
        if run.batch_size and roles.profiled:
            raise InputError(
                f"{field}: a profile is refitted to every row at each step, so it has no mini-batches. "
                "Remove batch_size, or fix the profiled parameters."
            )
    if request.basins and not request.surface:
        raise InputError("basins: its result is a map of the whole grid. Set surface to true.")


def _check_target(selection: Selection, kind: LossKind, target: str) -> None:
    values = selection.columns[target]
    if selection.classes is not None and len(selection.classes) != 2 and kind.target != "class":
        raise InputError(
            f"target: {kind.name} needs exactly two classes, but column {target!r} holds "
            f"{listing(map(repr, selection.classes))}. Choose another column, or use cross_entropy and a "
            "network with a unit for each class."
        )
    if kind.target == "probability":
        need = f"{kind.name} needs values from 0 to 1. Recode the column."
        selection.require("target", target, (values >= 0) & (values <= 1), need)
    if kind.target == "count":
        need = f"{kind.name} needs counts that are not negative. Correct it."
        selection.require("target", target, values >= 0, need)


def _weighed(rows: Rows, words: str) -> Rows:
    """Without the rows of no weight, where the model need not even be defined."""
    if rows.weights is None:
        return rows
    if not 0 < (total := rows.total_weight()) < np.inf:
        raise InputError(f"weights: they sum to {total:g} over the {words}. Rescale or replace them.")
    weights = rows.take(rows.weights)
    return rows if weights.all() else rows.subset(np.flatnonzero(weights))
