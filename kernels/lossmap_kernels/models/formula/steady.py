"""Parting a formula's rows into the steady and the restless, by enclosing what its kinks are applied to.

The steady rows' loss reads one more column: each row's *sides*, a bit for each kink, or −1 if it is restless.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective.certificate import Enclosure
from lossmap_kernels.symbolic.evaluation import enclose
from lossmap_kernels.symbolic.graph import ZERO, Node, apply, column, rewrite, walk
from lossmap_kernels.tiles import spans_of

_KINKS: dict[str, Callable[..., tuple[Node, Node, Node]]] = {
    "abs": lambda u: (u, u, -u),
    "relu": lambda u: (u, u, ZERO),
    "max": lambda u, v: (u - v, u, v),
    "min": lambda u, v: (u - v, v, u),
}
"""A test, and the value where that is above and below zero. At a step, rounding could misjudge a row."""

_MOST_KINKS = 16
_BLOCK = 1 << 13


class Sided(NamedTuple):
    term: Node
    """With each kink's side read from a column."""
    tests: tuple[Node, ...]


@lru_cache(maxsize=256)
def sided(term: Node, moving: int, place: int) -> Sided | None:
    """If some parameters, in a mask, move its kinks. The column of sides has this place."""

    def is_kink(node: Node) -> bool:
        return node.op in _KINKS and bool(node.parameters & moving)

    tests = tuple(_KINKS[node.op](*node.args)[0] for node in walk([term]) if is_kink(node))
    sides, bits = column(place), count()

    def on_its_side(node: Node) -> Node:
        if not is_kink(node):
            return node
        shifted = apply("floor", sides / 2 ** next(bits))
        return apply("where", shifted - 2 * apply("floor", shifted / 2), *_KINKS[node.op](*node.args)[1:])

    if not 0 < len(tests) <= _MOST_KINKS:
        return None
    return Sided(apply("where", apply("ge", sides, 0), rewrite([term], on_its_side)[0], 0), tests)


def find_sides(tests: Sequence[Node], columns: Sequence[Array], parameters: Sequence[Enclosure]) -> Array:
    """For each row, a bit for each test that stays above zero; or −1 if one may cross it."""
    sides = np.zeros(len(columns[0]))
    for block in spans_of(0, len(sides), _BLOCK):
        found = enclose(
            tests, {k: Enclosure.at(values[block]) for k, values in enumerate(columns)}, parameters
        )
        for bit, test in enumerate(found):
            sides[block] += np.where(test.low >= 0, 2**bit, np.where(test.high <= 0, 0, -np.inf))
    return np.maximum(sides, -1, out=sides)
