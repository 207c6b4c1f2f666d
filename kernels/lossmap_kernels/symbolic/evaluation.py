"""Evaluating a graph with NumPy, on numbers or on enclosures."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.symbolic.enclosures import Enclosure
from lossmap_kernels.symbolic.graph import Node, walk
from lossmap_kernels.symbolic.lowering import expand, expand_for_enclosures
from lossmap_kernels.symbolic.operators import OPERATORS
from lossmap_kernels.threads import check_cancelled

Operation = tuple[Node, Callable[..., Any], tuple[Node, ...], Node | None, tuple[Node, ...]]
"""A node, its function and arguments, the argument whose memory it may take, and those that die with it."""


def schedule(nodes: Sequence[Node], kept: Sequence[Node], shape: Callable[[Node], object]) -> list[Operation]:
    """Steps that compute `nodes` in order, reusing the memory of all but the `kept` ones.

    `shape` gives equal values for nodes whose arrays have the same shape, and a false one for scalars.
    """
    last_use = {arg: node for node in nodes for arg in node.args}
    spare = set(nodes) - set(kept)
    steps = []
    for node in nodes:
        function = OPERATORS[node.op].numpy
        assert function is not None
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


@lru_cache(maxsize=256)
def _prepared(roots: tuple[Node, ...]) -> tuple[tuple[Node, ...], list[Node], list[Operation]]:
    roots = expand(roots)
    nodes = walk(roots)
    steps = schedule([node for node in nodes if node.args], roots, lambda node: None)
    return roots, [node for node in nodes if not node.args], steps


def evaluate(
    roots: Sequence[Node], columns: Sequence[Array] | Mapping[int, Array], parameters: Sequence[Any] | Array
) -> list[Array]:
    """The value of each root, with columns and parameters broadcast against each other."""
    expanded, leaves, steps = _prepared(tuple(roots))
    sources: dict[str, Any] = {"column": columns, "parameter": parameters}
    values: dict[Node, Any] = {
        leaf: np.float64(leaf.value) if leaf.op == "constant" else sources[leaf.op][leaf.value]
        for leaf in leaves
    }
    with np.errstate(all="ignore"):
        run(steps, values)
    return [values[root] for root in expanded]


@lru_cache(maxsize=256)
def _in_order(roots: tuple[Node, ...]) -> tuple[tuple[Node, ...], list[Node], dict[Node, Node]]:
    """With the node that is the last to read each of the others."""
    roots = expand_for_enclosures(roots)
    nodes = walk(roots)
    return roots, nodes, {arg: node for node in nodes for arg in node.args if arg not in roots}


def enclose(
    roots: Sequence[Node], columns: Mapping[int, Enclosure], parameters: Sequence[Enclosure]
) -> list[Enclosure]:
    """Where each root's values lie, for any columns and parameters within theirs."""
    expanded, nodes, last_reader = _in_order(tuple(roots))
    sources: dict[str, Any] = {"column": columns, "parameter": parameters}
    found: dict[Node, Enclosure] = {}
    with np.errstate(all="ignore"):
        for node in nodes:
            check_cancelled()
            if node.op == "constant":
                found[node] = Enclosure.at(np.float64(node.value))
            elif not node.args:
                found[node] = sources[node.op][node.value]
            else:
                rule = OPERATORS[node.op].enclosure
                assert rule is not None
                found[node] = rule(*(found[arg] for arg in node.args))
                for arg in {arg for arg in node.args if last_reader.get(arg) is node}:
                    del found[arg]
    return [found[root] for root in expanded]
