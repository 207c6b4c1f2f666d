"""Refusing what has no meaning, the same way whatever the model."""

from lossmap.engine.model import Model, Sources
from lossmap.engine.roles import Roles
from lossmap.schema.request import Request
from lossmap.settings import Settings
from lossmap.tables import Selection
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.symbolic.losses import LOSSES, LossKind


def check_fields(request: Request, model: Model) -> None:
    for field in ("directions", "curvature", "batch_norm"):
        if getattr(request, field) and model.is_fitted:
            raise InputError(f"{field}: such settings are for networks, and this model is none. Remove it.")
    if request.split and request.split.last and request.missing == "drop":
        raise InputError(
            "missing: dropping rows would move the start of a separate test set. Drop them beforehand."
        )


def check_objective(request: Request, sources: Sources) -> None:
    fields = ["loss", "sigma", "weights", "split", "target", *([] if sources.function else ["model"])]
    unused = [name for name in fields if name in request.model_fields_set and getattr(request, name)]
    if request.missing == "drop":
        unused.append("missing")
    if sources.table.names:
        unused.append("data")
    if unused:
        raise InputError(
            f"objective: it is itself the loss, in parameters alone, so it takes no {listing(unused)}. To "
            "fit data, give a model instead."
        )


def check_columns(model: Model, selection: Selection, kind: LossKind) -> None:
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


def check_loss(kind: LossKind, request: Request) -> None:
    if kind.needs_sigma and not request.sigma:
        raise InputError(f"sigma: {kind.name} needs a column of standard deviations. Name one.")
    if request.sigma and kind.target != "number":
        raise InputError(f"sigma: {kind.name} has no residuals to divide. Remove it, or use weights.")


def _kinked(kind: LossKind) -> str:
    if kind.name not in LOSSES:
        return f"the {kind.caption}"
    return "the penalty" if LOSSES[kind.name].smooth else kind.name


def check_runs(request: Request, kind: LossKind, roles: Roles, settings: Settings) -> None:
    for field, run in {**request.descents(), "basins": request.basins}.items():
        if run is None:
            continue
        settings.check("max_steps", run.steps, field + ".steps: it is {}", "Take fewer")
        if not kind.smooth and (run.tolerance or field == "basins"):
            raise InputError(
                f"{field}: {_kinked(kind)} has kinks, so no Newton step can tell that a run has "
                f"converged. Remove {'basins' if field == 'basins' else 'tolerance'}, or use huber."
            )
        if run.batch_size and request.objective is not None:
            raise InputError(f"{field}: an objective has no rows to make batches of. Remove batch_size.")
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
