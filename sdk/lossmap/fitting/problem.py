"""A request and its table as arrays and an expression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lossmap.fitting.formulas import Model, weight
from lossmap.fitting.roles import Roles, assign_roles
from lossmap.grids import axis_values, grid_shape
from lossmap.schema.reply import ModelSummary, Note
from lossmap.schema.request import LinearModel, Loss, Request
from lossmap.settings import Settings
from lossmap.tables import Selection, Table, require_column, select, split_rows
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.objective import Objective
from lossmap_kernels.symbolic.graph import ONE, Node, column, parameter
from lossmap_kernels.symbolic.losses import LOSSES, row_loss

_FEW_FEATURES = 3


@dataclass(frozen=True)
class Problem:
    roles: Roles
    shape: tuple[int, ...]
    ranges: list[Array | None]
    """Each axis's values, where the request gives them."""
    train: Objective
    test: Objective | None
    graph: Node
    features: dict[str, Node]
    """The model, and the columns that it reads."""
    summary: ModelSummary
    weighted: bool
    notes: list[Note]


def pose(request: Request, table: Table, settings: Settings) -> Problem:
    """Check the request against the data. The objectives that result are on the `numpy` back end."""
    loss = _loss(request)
    target = require_column(table, request.target, "target")
    sigma, weights = (
        name and require_column(table, name, field)
        for field, name in (("sigma", request.sigma), ("weights", request.weights))
    )
    model, roles = assign_roles(request, table, (target, sigma, weights), settings)
    shape = grid_shape(roles.axes, request.surface, settings)
    ranges = [axis_values(axis) if axis.has_range else None for axis in roles.axes]
    used = [name for name in (target, *model.columns, sigma, weights) if name]
    selection = numbers(table, used, request.missing, target if loss.name == "log_loss" else None)
    _check_target(selection, loss.name, target)

    arrays = [selection.columns[target]]

    def leaf(values: Array) -> Node:
        arrays.append(values)
        return column(len(arrays) - 1)

    features, offset = _fold_fixed(model, roles, selection)
    fixed = [name for name in model.parameters if name in roles.fixed]
    parameters = {name: parameter(k) for k, name in enumerate([*roles.moving, *fixed])}
    columns = {name: leaf(selection.columns[name]) for name in features}
    graph = model.graph(parameters, columns, None if offset is None else leaf(offset))
    scaling = [
        leaf(selection.sizes(field, name)) if name else ONE
        for field, name in (("sigma", sigma), ("weights", weights))
    ]
    rows = row_loss(loss.name, loss.option, graph, column(0), *scaling)
    # Linear parameters are measured from the value nearest zero, which keeps any cancellation the user wrote.
    reference = [0.0 if axis is None else min(max(0.0, axis.min()), axis.max()) for axis in ranges]
    values = np.array([*reference, *[0.0] * len(roles.profiled), *(roles.fixed[name] for name in fixed)])

    def objective(part: Array | slice, words: str) -> Objective:
        kind, taken = LOSSES[loss.name], tuple(array[part] for array in arrays)
        mass = taken[-1].sum() if weights else len(taken[0])
        if not 0 < mass < np.inf:
            raise InputError(
                f"weights: column {weights!r} sums to {mass:g} over the {words}. Rescale or replace it."
            )
        scale = kind.factor / float(mass) if kind.mean else kind.factor
        return Objective(rows, kind, taken, values, len(roles.moving), scale, "numpy")

    if request.split:
        training, testing = split_rows(len(arrays[0]), request.split)
        train, test = objective(training, "training rows"), objective(testing, "test rows")
    else:
        train, test = objective(slice(None), "rows"), None
    summary = ModelSummary(
        formula=model.text,
        family=model.family,
        columns=list(model.columns),
        target=target,
        loss=loss.name,
        fixed=roles.fixed,
        profile=roles.profiled,
        sigma=sigma,
        classes=selection.classes,
    )
    return Problem(roles, shape, ranges, train, test, graph, columns, summary, bool(weights), selection.notes)


def numbers(
    table: Table, names: Sequence[str], missing: str = "error", label: str | None = None
) -> Selection:
    """The named columns, each with one number a row."""
    selection = select(table, names, missing=missing, label=label)
    for name, values in selection.columns.items():
        if values.ndim > 1:
            raise InputError(
                f"data: column {name!r} has {values.shape[1]} values in each row, which only a network can "
                "read. Give each its own column."
            )
    return selection


def _loss(request: Request) -> Loss:
    logistic = isinstance(request.model, LinearModel) and request.model.kind == "logistic"
    loss = request.loss or Loss(name="log_loss" if logistic else "mse")
    if request.directions:
        raise InputError("directions: they choose a plane through a network's weights. Remove them.")
    if loss.name == "cross_entropy":
        raise InputError(
            "loss: cross_entropy needs a logit for each class, which only a network gives. For two classes, "
            "use log_loss."
        )
    if loss.name == "chi2" and not request.sigma:
        raise InputError("sigma: chi2 divides each residual by its standard deviation. Name their column.")
    if loss.name in ("log_loss", "poisson") and request.sigma:
        raise InputError(f"sigma: {loss.name} has no residuals to divide. Remove it, or use weights.")
    return loss


def _check_target(selection: Selection, loss: str, target: str) -> None:
    if selection.classes is not None and len(selection.classes) != 2:
        raise InputError(
            f"target: log_loss needs exactly two classes, but column {target!r} holds "
            f"{listing(map(repr, selection.classes))}. Choose another column, or use a network."
        )
    y = selection.columns[target]
    if loss == "log_loss":
        selection.require(
            "target", target, (y >= 0) & (y <= 1), "log_loss needs values from 0 to 1. Recode the column."
        )
    if loss == "poisson":
        selection.require("target", target, y >= 0, "poisson needs counts that are not negative. Correct it.")


def _fold_fixed(model: Model, roles: Roles, selection: Selection) -> tuple[Sequence[str], Array | None]:
    """The columns that stay in the graph, and the sum of a linear model's many fixed terms as one more."""
    held = [name for name in model.columns if model.family and weight(name) in roles.fixed]
    if len(held) <= _FEW_FEATURES:
        return model.columns, None
    with np.errstate(all="ignore"):
        offset = sum(roles.fixed[weight(name)] * selection.columns[name] for name in held)
    return [name for name in model.columns if weight(name) not in roles.fixed], np.asarray(offset)
