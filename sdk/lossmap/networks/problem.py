"""From a request and its table to a network, a loss and the rows."""

from dataclasses import dataclass, replace

import numpy as np

from lossmap.networks.architecture import (
    build_network,
    feature_names,
    input_matrices,
    without_last_activation,
)
from lossmap.schema.network import Layer, Network
from lossmap.schema.reply import ModelSummary, Note
from lossmap.schema.request import Request
from lossmap.settings import Settings
from lossmap.tables import Selection, Table, require_column, select, split_rows
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.network.losses import CrossEntropy, LogLoss, NetworkLoss, Squared
from lossmap_kernels.network.objective import NetworkProblem
from lossmap_kernels.network.rows import Rows

# Each one's scale, and whether it is a mean.
_SQUARED = {"mse": (1.0, True), "half_mse": (0.5, True), "sse": (1.0, False), "chi2": (1.0, False)}


@dataclass(frozen=True)
class Posed:
    problem: NetworkProblem
    summary: ModelSummary
    notes: list[Note]
    rows: int
    test_rows: int | None


def pose(request: Request, model: Network, table: Table, settings: Settings, backend: str) -> Posed:
    given = {"weights": request.weights, "sigma": request.sigma, "target": request.target}
    columns = {field: require_column(table, name, field) for field, name in given.items() if name}
    features = feature_names(model.features, table, {name: field for field, name in columns.items()})
    selection = select(
        table, [*features, *columns.values()], missing=request.missing, label=columns["target"]
    )
    inputs = input_matrices([selection.columns[name] for name in features])
    network = build_network(model.layers, sum(matrix.shape[1] for matrix in inputs), settings)

    last, target, notes = model.layers[-1], _Target(selection, columns["target"]), list(selection.notes)
    name = request.loss.name if request.loss else _default_loss(last, target)
    if name == "chi2" and not request.sigma:
        raise InputError("sigma: chi2 needs a column of standard deviations. Name one, or use mse.")
    if request.sigma and name not in _SQUARED:
        raise InputError(f"sigma: it divides residuals, and {name} has none. Use weights, or a squared loss.")
    loss, targets = _loss(name, last, target)
    if isinstance(loss, LogLoss):
        network = without_last_activation(network)
        if last.activation == "linear":
            message = "The last layer has no sigmoid, so log_loss reads its output as a logit."
            notes.append(Note(code="logits", message=message))

    sizes = {field: selection.sizes(field, columns[field]) for field in columns if field != "target"}
    rows = Rows(inputs, targets, sizes.get("weights"), sizes.get("sigma"))
    parts = (
        [rows.subset(index) for index in split_rows(len(rows), request.split)] if request.split else [rows]
    )
    train, *test = map(_weighed, parts, ("training", "test"))
    problem = NetworkProblem(network, loss, train, test[0] if test else None, request.dtype, backend)
    summary = ModelSummary(
        formula=None,
        columns=features,
        target=target.name,
        loss=name,
        fixed=request.fixed,
        sigma=columns.get("sigma"),
        classes=selection.classes,
    )
    return Posed(problem, summary, notes, len(parts[0]), len(parts[1]) if test else None)


class _Target:
    def __init__(self, selection: Selection, name: str) -> None:
        self.selection, self.name, self.classes = selection, name, selection.classes
        column = selection.columns[name]
        self.values = column.reshape(len(column), -1)
        self.width = self.values.shape[1]

    def is_binary(self) -> bool:
        return bool(((self.values == 0) | (self.values == 1)).all())

    def require(self, good: Array, need: str) -> None:
        self.selection.require("target", self.name, good, need)

    def require_classes(self, count: int, remedy: str) -> None:
        """Text is numbered in sorted order, so with a class missing the others would take wrong numbers."""
        if self.classes is not None and len(self.classes) != count:
            raise InputError(
                f"target: column {self.name!r} has {len(self.classes):,} classes ({listing(self.classes)}), "
                f"but the last layer tells {count:,} apart. {remedy}, or give the classes as numbers."
            )

    def per_output(self, units: int, loss: str) -> Array:
        self.require_classes(2, "Give it a unit for each class and use cross_entropy")
        if self.width != units:
            raise InputError(
                f"target: {loss} compares each output with a value, but the last layer has {units:,} units "
                f"and column {self.name!r} has {self.width:,} in a row. Make them equal, or for class labels "
                "use cross_entropy."
            )
        return self.values

    def class_numbers(self, units: int) -> Array:
        self.require_classes(units, "Give it a unit for each class")
        if self.width == 1:
            labels = self.values[:, 0]
            self.require(
                (labels == labels.round()) & (labels >= 0) & (labels < units),
                f"the last layer's {units:,} units stand for the classes 0 to {units - 1:,}. Number the "
                "classes from 0, and give the layer a unit for each.",
            )
            return labels.astype(np.intp)
        self.require(
            ((self.values == 1).sum(axis=1) == 1)
            & (self.values.astype(bool).sum(axis=1) == 1)
            & (self.width == units),
            f"a two-dimensional target must be one-hot over the {units:,} classes. Give class numbers "
            "instead.",
        )
        return self.values.argmax(axis=1)


def _default_loss(last: Layer, target: _Target) -> str:
    """`mse`, as for any model, wherever it can apply."""
    if last.activation == "softmax" or (last.units > 1 and target.width == 1):
        return "cross_entropy"
    return "log_loss" if target.classes else "mse"


def _loss(name: str, last: Layer, target: _Target) -> tuple[NetworkLoss, Array]:
    """The loss, and the targets in the form that it takes."""
    if name == "cross_entropy" or (name == "log_loss" and last.activation == "softmax"):
        if last.units == 1:
            raise InputError(
                "loss: cross_entropy and softmax need a unit for each class, but the last layer has one. "
                "For two classes, give that unit a sigmoid and use log_loss."
            )
        return CrossEntropy(classifies=True), target.class_numbers(last.units)
    if name == "log_loss":
        if last.activation not in ("sigmoid", "linear"):
            raise InputError(
                f"loss: log_loss needs a probability, which {last.activation} does not give. End the network "
                "with a sigmoid."
            )
        values = target.per_output(last.units, name)
        target.require((values >= 0) & (values <= 1), "log_loss needs values from 0 to 1. Recode the column.")
        return LogLoss(1 / last.units, classifies=target.is_binary()), values
    if name not in _SQUARED:
        raise InputError(
            f"loss: {name} is for formulas. A network takes {', '.join(_SQUARED)}, log_loss or cross_entropy."
        )
    if last.activation == "softmax":
        raise InputError(f"loss: a network that ends in softmax takes cross_entropy, not {name}. Use that.")
    if target.classes and last.activation != "sigmoid":
        raise InputError(
            f"target: column {target.name!r} holds text, which {name} cannot subtract from an output. "
            "Use log_loss or cross_entropy."
        )
    scale, mean = _SQUARED[name]
    classifies = last.activation == "sigmoid" and target.is_binary()
    return Squared(scale / last.units if mean else scale, mean, classifies), target.per_output(
        last.units, name
    )


def _weighed(rows: Rows, part: str) -> Rows:
    """Without the rows of no weight, which could make up a whole mini-batch and leave it no mean."""
    if rows.weights is None or rows.weights.all():
        return rows
    index = np.flatnonzero(rows.weights) if rows.index is None else rows.index[rows.weights[rows.index] > 0]
    if not len(index):
        raise InputError(f"weights: every {part} row has the weight zero. Give some of them more.")
    return replace(rows, index=index)
