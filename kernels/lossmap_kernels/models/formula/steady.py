"""Parting a formula's rows into the steady and the restless, by enclosing what its kinks are applied to.

The steady rows' loss reads one more column: each row's *sides*, a bit for each kink, or −1 if it is restless.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective.certificate import Enclosure
from lossmap_kernels.symbolic.evaluation import enclose
from lossmap_kernels.symbolic.graph import Node, apply, column, rewrite
from lossmap_kernels.symbolic.kinks import kink_at, tests_of
from lossmap_kernels.tiles import spans_of

_MOST_KINKS = 16
_BLOCK = 1 << 13


class Sided(NamedTuple):
    term: Node
    """With each kink's side read from a column."""
    tests: tuple[Node, ...]


@lru_cache(maxsize=256)
def sided(term: Node, moving: int, place: int) -> Sided | None:
    """If some parameters, in a mask, move its kinks. The column of sides has this place.

    A step is no kink, since rounding could misjudge a row at one.
    """
    tests = tests_of(term, moving)
    sides, bits = column(place), count()

    def on_its_side(node: Node) -> Node:
        if (kink := kink_at(node, moving)) is None:
            return node
        shifted = apply("floor", sides / 2 ** next(bits))
        return apply("where", shifted - 2 * apply("floor", shifted / 2), kink.above, kink.below)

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
