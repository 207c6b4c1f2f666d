"""Formulas in parameters alone: the penalty, and derived quantities."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lossmap.engine.formula.names import parse_among, weight
from lossmap.engine.model import Model
from lossmap.schema.request import Shrinkage
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, about, listing
from lossmap_kernels.models.formula.penalty import read_penalty
from lossmap_kernels.objective.penalty_terms import Penalty
from lossmap_kernels.symbolic.anatomy import leaves
from lossmap_kernels.symbolic.calculus import derivative
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.formula import CONSTANTS
from lossmap_kernels.symbolic.graph import ZERO, Node, apply, constant, parameter, total
from lossmap_kernels.symbolic.slips import name_hint


@dataclass(frozen=True)
class DerivedQuantity:
    graph: Node
    slopes: dict[int, Node]

    def __call__(self, points: Array) -> tuple[Array, Array]:
        value, *slopes = evaluate([self.graph, *self.slopes.values()], (), points)
        gradient = np.zeros(points.shape)
        for k, slope in zip(self.slopes, slopes, strict=True):
            gradient[k] = slope
        return np.broadcast_to(value, points.shape[1]), gradient


def read_derived(model: Model) -> dict[str, DerivedQuantity]:
    """Each may use those before it."""
    known, found = _parameters(model) if model.request.derived else {}, {}
    for name, text in model.request.derived.items():
        if name in known:
            raise InputError(f"derived: {name!r} is a parameter. Give the quantity another name.")
        graph = known[name] = _graph(f"derived.{name}", text, known, model)
        found[name] = DerivedQuantity(graph, {k: derivative(graph, k) for k in leaves([graph], "parameter")})
    return found


def make_penalty(model: Model, reference: Array) -> Penalty:
    given, known = model.request.penalty, _parameters(model)
    if isinstance(given, str):
        return read_penalty(_graph("penalty", given, known, model), reference)
    assert given is not None
    if model.family not in ("linear", "logistic"):
        raise InputError(
            "penalty: l1 and l2 are for the weights of 'linear' and 'logistic'. Write it out, as in "
            "'0.1*(abs(a) + abs(b))'."
        )
    weights = [known[weight(name)] for name in model.columns]
    return read_penalty(
        total([ZERO, *(given.l1 * apply("abs", w) + given.l2 * w**2 for w in weights)]), reference
    )


def penalty_text(given: str | Shrinkage | None) -> str | None:
    if not isinstance(given, Shrinkage):
        return given
    sizes = {"Σ|w|": given.l1, "Σw²": given.l2}
    return " + ".join(f"{size:g}·{term}" for term, size in sizes.items() if size) or None


def _parameters(model: Model) -> dict[str, Node]:
    moving = {name: parameter(k) for k, name in enumerate(model.roles.moving)}
    return moving | {name: constant(value) for name, value in model.roles.fixed.items()}


def _graph(field: str, text: str, known: Mapping[str, Node], model: Model) -> Node:
    with about(field):
        formula = parse_among(text, known, model.sources.settings)
    if formula.target is not None:
        raise InputError(f"{field}: write the right side alone, without '{formula.target} ='.")
    columns = {*model.sources.table.names, *(name for name, _, _ in formula.tests)}
    for name, place in zip(formula.names, formula.places, strict=True):
        if name not in known and name not in CONSTANTS:
            fault = "reads a column, and it may use only parameters" if name in columns else "is no parameter"
            raise InputError(
                f"{field}: {name!r} at column {place} {fault}. Parameters: {listing(known)}."
                f"{'' if name in columns else name_hint(name, known)}"
            )
    return formula.bind([known.get(name) or CONSTANTS[name] for name in formula.names])
