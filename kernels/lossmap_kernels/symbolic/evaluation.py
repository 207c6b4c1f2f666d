"""Evaluating a graph with NumPy, on numbers or on enclosures."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.symbolic.enclosures import Enclosure
from lossmap_kernels.symbolic.graph import Node, walk
from lossmap_kernels.symbolic.lowering import expand
from lossmap_kernels.symbolic.operators import OPERATORS
from lossmap_kernels.threads import check_cancelled

Operation = tuple[Node, Callable[..., Any], tuple[Node, ...], Node | None, tuple[Node, ...]]
"""A node, its function and arguments, the argument whose memory it may take, and those that die with it."""


def schedule(
    nodes: Sequence[Node], kept: Sequence[Node], shape: Callable[[Node], object], form: str = "numpy"
) -> list[Operation]:
    """Steps that compute `nodes` in order, reusing the memory of all but the `kept` ones.

    `shape` gives equal values for nodes whose arrays have the same shape, and a false one for scalars.
    `form` is the field of each `Operator` that computes it.
    """
    last_use = {arg: node for node in nodes for arg in node.args}
    spare = set(nodes) - set(kept)
    steps = []
    for node in nodes:
        function = getattr(OPERATORS[node.op], form)
        dying = tuple(arg for arg in dict.fromkeys(node.args) if arg in spare and last_use[arg] is node)
        in_place = isinstance(function, np.ufunc) and shape(node)
        donor = next((arg for arg in dying if in_place and shape(arg) == shape(node)), None)
        steps.append((node, function, node.args, donor, dying))
    return steps


def run(steps: Sequence[Operation], values: dict[Node, Any]) -> None:
    for node, function, args, donor, dying in steps:
        check_cancelled()
        operands = [values[arg] for arg in args]
        values[node] = function(*operands) if donor is None else function(*operands, out=values[donor])
        for arg in dying:
            del values[arg]


@lru_cache(maxsize=512)
def _prepared(roots: tuple[Node, ...], form: str) -> tuple[tuple[Node, ...], list[Node], list[Operation]]:
    roots = expand(roots, form)
    nodes = walk(roots)
    steps = schedule([node for node in nodes if node.args], roots, lambda node: None, form)
    return roots, [node for node in nodes if not node.args], steps


def _values(roots: Sequence[Node], form: str, number: Callable[[Any], Any], **sources: Any) -> list[Any]:
    expanded, leaves, steps = _prepared(tuple(roots), form)
    with np.errstate(all="ignore"):
        values = {leaf: sources[leaf.op][leaf.value] for leaf in leaves if leaf.op != "constant"}
        values |= {leaf: number(np.float64(leaf.value)) for leaf in leaves if leaf.op == "constant"}
        run(steps, values)
    return [values[root] for root in expanded]


def evaluate(
    roots: Sequence[Node], columns: Sequence[Array] | Mapping[int, Array], parameters: Sequence[Any] | Array
) -> list[Array]:
    """The value of each root, with columns and parameters broadcast against each other."""
    return _values(roots, "numpy", np.float64, column=columns, parameter=parameters)


def enclose(
    roots: Sequence[Node], columns: Mapping[int, Enclosure], parameters: Sequence[Enclosure]
) -> list[Enclosure]:
    """Where each root's values lie, for any columns and parameters within theirs."""
    return _values(roots, "enclosure", Enclosure.at, column=columns, parameter=parameters)
