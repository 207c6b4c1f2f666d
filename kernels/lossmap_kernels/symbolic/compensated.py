"""Evaluating a graph together with its rounding error, which doubles the digits of its arithmetic.

Extended precision would do the same, but on Windows and on Apple's processors there is none.
"""

from collections.abc import Mapping, Sequence
from math import fsum
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import ZERO, Node, walk
from lossmap_kernels.symbolic.lowering import expand
from lossmap_kernels.symbolic.operators import OPERATORS
from lossmap_kernels.threads import check_cancelled

_BLOCK_VALUES = 1 << 21
"""Every node keeps its values and its errors, so a long formula takes few rows at a time."""


def precise_sums(roots: Sequence[Node], columns: Sequence[Array], parameters: Array) -> Array:
    """Each root's sum over the rows. Only the functions, such as exp, round as they usually do."""
    roots = expand(tuple(roots))
    nodes = walk(roots)
    slopes = {node: OPERATORS[node.op].slopes(node, *node.args) for node in nodes if node.args}
    wanted = [*nodes, *(slope for each in slopes.values() for slope in each)]
    rows, step = len(columns[0]), max(256, _BLOCK_VALUES // len(wanted))
    terms, corrections = np.empty((2, len(roots), rows))
    for block in (slice(start, start + step) for start in range(0, rows, step)):
        found = evaluate(wanted, [column[block] for column in columns], parameters)
        values = dict(zip(wanted, found, strict=True))
        errors = _errors(slopes, values)
        for k, root in enumerate(roots):
            terms[k, block], corrections[k, block] = values[root], errors.get(root, 0)
    return np.array(list(map(_sum, terms))) + corrections.sum(axis=1)


def _errors(slopes: Mapping[Node, Sequence[Node]], values: Mapping[Node, Any]) -> dict[Node, Any]:
    """What each node has lost: by its own rounding, and by that of its arguments."""
    errors: dict[Node, Any] = {}
    for node, node_slopes in slopes.items():
        check_cancelled()
        error = _rounding(node.op, values[node], *(values[arg] for arg in node.args))
        for arg, slope in zip(node.args, node_slopes, strict=True):
            if arg in errors and slope is not ZERO:
                error = error + values[slope] * errors[arg]
        errors[node] = np.where(np.isfinite(error), error, 0)
    return errors


def _sum(values: Array) -> float:
    return fsum(values.tolist()) if np.abs(values).sum() < np.inf else np.nan


def _rounding(op: str, result: Any, *args: Any) -> Any:
    """What an operation lost (Knuth's and Dekker's error-free transformations)."""
    if op in ("add", "sub"):
        first, second = args[0], args[1] if op == "add" else -args[1]
        taken = result - first
        return (first - (result - taken)) + (second - taken)
    if op == "mul":
        (a, a_low), (b, b_low) = map(_halves, args)
        return ((a * b - result) + a * b_low + a_low * b) + a_low * b_low
    if op == "div":
        back = result * args[1]
        return ((args[0] - back) - _rounding("mul", back, result, args[1])) / args[1]
    return 0.0


def _halves(value: Any) -> tuple[Any, Any]:
    scaled = (2.0**27 + 1) * value
    high = scaled - (scaled - value)
    return high, value - high
