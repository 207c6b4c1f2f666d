"""Measuring a column from its middle, where its origin is far away, as that of calendar years is.

In sin(w*t + p) or C*exp(-r*t), a small change of the rate then moves the whole curve, unless p or C makes
up for it. That leaves a valley too thin and too curved to follow. So p and C are replaced by the values
that they would have if t were measured from the middle of the data.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Free
from lossmap_kernels.symbolic.anatomy import leaves, slope_in_column
from lossmap_kernels.symbolic.calculus import derivative, is_linear
from lossmap_kernels.symbolic.chains import factors, terms
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import ZERO, Node, apply, parameter, total, walk

_SUMS, _PRODUCTS = ("add", "sub"), ("mul", "div", "neg")

Changes = dict[Node, Node]


class Origins:
    def __init__(self, model: Node, columns: Sequence[Array], moving: int, fixed: Array) -> None:
        ends = {k: (columns[k].min(), columns[k].max()) for k in leaves([model], "column")}
        middles = {k: low / 2 + high / 2 for k, (low, high) in ends.items()}
        far = {k: middles[k] for k, (low, high) in ends.items() if abs(middles[k]) > 5 * (high - low)}
        self.model, self.far, self.first = model, tuple(far), moving + len(fixed)
        self.fixed = np.append(fixed, list(far.values()))
        """With the middles of the far columns at their end."""

    def changes(self, free: Free) -> tuple[Changes, Changes]:
        """The free parameters that make up for a far origin: as written from the new ones, and back."""
        return _changes(self.model, free, self.far, self.first) if self.far else ({}, {})

    def changed(self, changes: Changes, points: Array) -> Array:
        moved = points.copy()
        moved[[leaf.value for leaf in changes]] = evaluate([*changes.values()], (), [*points, *self.fixed])
        return moved


@lru_cache(maxsize=256)
def _changes(model: Node, free: Free, far: Free, first: int) -> tuple[Changes, Changes]:
    """The middles of the `far` columns stand as further parameters, numbered from `first`."""
    middles = {column: parameter(first + place) for place, column in enumerate(far)}
    nodes = walk([model])[::-1]
    uses = Counter(arg for node in nodes for arg in node.args)
    lone = [parameter(k) for k in free if uses[parameter(k)] == 1]

    def at_middle(node: Node) -> Node:
        """How far the origin's distance alone moves a straight line that has a parameter in its slope."""
        line = slope_in_column(node) if _from_origin(node) else None
        return line[1] * middles[line[0]] if line and line[0] in middles and line[1].parameters else ZERO

    written, new = {}, {}
    for chain in _whole(nodes, _SUMS):
        offsets = [(leaf, term) for term in terms(chain) for leaf in lone if _is_offset(term, leaf.value)]
        if offsets and (shift := total([at_middle(term) for term in terms(chain)])) is not ZERO:
            leaf, term = offsets[0]
            shift = shift / derivative(term, leaf.value)
            written[leaf], new[leaf] = leaf - shift, leaf + shift
    for chain in _whole(nodes, _PRODUCTS):
        powers = dict(factors(chain))
        scales = [leaf for leaf in lone if leaf in powers and leaf not in new]
        shifts = [power * at_middle(part.args[0]) for part, power in powers.items() if part.op == "exp"]
        if scales and shifts and (shift := total(shifts)) is not ZERO:
            leaf, growth = scales[0], powers[scales[0]] * shift
            written[leaf], new[leaf] = leaf * apply("exp", -growth), leaf * apply("exp", growth)
    return written, new


def _whole(nodes: list[Node], ops: tuple[str, ...]) -> list[Node]:
    """The chains of these operators that are not part of a longer one."""
    parts = {arg for node in nodes if node.op in ops for arg in node.args}
    return [node for node in nodes if node.op in ops and node not in parts]


def _from_origin(line: Node) -> bool:
    """Whether a line is measured from the column's own origin, unlike (x - m)/s."""
    return all(part.op == "column" or not part.has_rows for part, _ in factors(line))


def _is_offset(term: Node, k: int) -> bool:
    return term.parameters == 1 << k and not term.has_rows and is_linear(term, 1 << k)
