"""Changes of the parameters that leave a formula as it is. The graph proposes them, and the rows decide."""

from collections import defaultdict
from functools import lru_cache
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.models.formula.curve import Curve
from lossmap_kernels.objective import Free
from lossmap_kernels.symbolic.anatomy import leaves
from lossmap_kernels.symbolic.calculus import jacobian
from lossmap_kernels.symbolic.chains import terms
from lossmap_kernels.symbolic.graph import Node, mask, parameter, rewrite, walk

_MOST = 200
_PROBES = 200
"""Rows on which two points are compared."""


class Swap(NamedTuple):
    first: Free
    second: Free

    def of(self, point: Array) -> Array:
        swapped = point.copy()
        swapped[[*self.first, *self.second]] = point[[*self.second, *self.first]]
        return swapped

    def only_renames(self, model: Node) -> bool:
        """Whether it exchanges whole terms, such as two peaks, and so changes nothing but their names."""
        first, second = mask(self.first), mask(self.second)
        return not any(term.parameters & first and term.parameters & second for term in terms(model))


@lru_cache(maxsize=256)
def sign_changes(model: Node, shaping: Free) -> list[Free]:
    """Sets of parameters to negate: each alone, all that share a node, and each pair."""
    shared = [tuple(k for k in shaping if node.parameters >> k & 1) for node in walk([model])]
    pairs = islice(combinations(shaping, 2), _MOST)
    return list(dict.fromkeys([*combinations(shaping, 1), *filter(None, shared), *pairs]))


@lru_cache(maxsize=256)
def swaps(model: Node, shaping: Free) -> list[Swap]:
    """Parameters to exchange: each pair, and those of two parts of the same shape."""
    found = [Swap((j,), (k,)) for j, k in islice(combinations(shaping, 2), _MOST)]
    alike = defaultdict(list)
    for part in walk([model]):
        if (part.parameters & mask(shaping)).bit_count() > 1:
            alike[_shape(part)].append(leaves([part], "parameter"))
    for group in alike.values():
        for first, second in islice(combinations(group, 2), _MOST):
            pairs = [(j, k) for j, k in zip(first, second, strict=True) if j != k and {j, k} <= set(shaping)]
            if pairs:
                found.append(Swap(*zip(*pairs, strict=True)))
    return list(dict.fromkeys(found))


def _shape(part: Node) -> Node:
    """With its parameters numbered as they come."""
    numbers = {k: place for place, k in enumerate(leaves([part], "parameter"))}
    return rewrite([part], lambda node: parameter(numbers[node.value]) if node.op == "parameter" else node)[0]


def alike(curve: Curve, linear: Free, point: Array, proposals: Array) -> Array:
    """The proposals that predict as the point does, once their linear parameters are solved for."""
    probes = np.unique(np.linspace(0, len(curve.columns[0]) - 1, _PROBES).astype(int))
    wanted = np.broadcast_to(curve.at([curve.model], point, probes)[0], len(probes))
    points = proposals.copy()
    points[list(linear)] = 0
    nodes = [curve.model, *jacobian(curve.model, linear)]
    table = np.empty((points.shape[1], len(probes), len(nodes)))
    for place, values in enumerate(curve.at(nodes, points[:, :, None], probes)):
        table[:, :, place] = values
    left = np.nan_to_num(wanted[:, None] - table[:, :, :1], nan=np.inf)
    sizes = np.abs(table[:, :, 1:]).max(axis=1, keepdims=True, initial=1e-300)
    basis = np.nan_to_num(table[:, :, 1:] / sizes)
    solved = np.linalg.pinv(basis) @ left
    points[list(linear)] = (solved / sizes.mT)[:, :, 0].T
    return points[:, np.abs(left - basis @ solved).max(axis=(1, 2)) <= 1e-6 * np.ptp(wanted)]
