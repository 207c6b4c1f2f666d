"""A model with some parameters for each group of the rows, and the rest shared."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from lossmap_kernels.arrays import Array, dots
from lossmap_kernels.objective.bounds import Bounds, Free
from lossmap_kernels.objective.certificate import Enclosure
from lossmap_kernels.objective.condensation import Condensation, Demand
from lossmap_kernels.objective.prior import Guess, Prior
from lossmap_kernels.objective.protocol import Objective, as_scores
from lossmap_kernels.objective.quadratic import reduced
from lossmap_kernels.objective.systems import Arrow, System
from lossmap_kernels.objective.wrapper import handed_on
from lossmap_kernels.threads import check_cancelled, once
from lossmap_kernels.triangles import upper_factor

_FEW = 10
"""Up to this many parameters, one dense system is quicker than a block for each group."""
_MOST_THRESHOLDS = 4
_CERTIFIED_ROWS = 400
"""Each group has a certificate of its own, which smaller ones do not repay."""


class Group(NamedTuple):
    objective: Objective
    places: Array
    """For each of its *slots*, which are its own moving parameters, the place among `Grouped.values`."""
    rows: Array


@dataclass(frozen=True)
class _ByGroup(Condensation):
    parts: list[Condensation | None]


@dataclass(eq=False, kw_only=True)
class Grouped(Objective):
    """Every group has the same objective over its own rows, so one compiled kernel serves them all."""

    pooled: Objective
    """That objective over all the rows, whose last input is the number of their group."""
    places: Array
    fixed: Array
    condensed_groups: list[Group] | None = None

    score_names = handed_on("pooled.score_names")
    choose_backend = handed_on("pooled.choose_backend")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.is_exact = self.condensed_groups is None

    @once
    def groups(self) -> list[Group]:
        """Those that have rows."""
        if self.condensed_groups is not None:
            return self.condensed_groups
        codes = self.rows.take(self.rows.inputs[-1]).astype(int)
        order = np.argsort(codes, kind="stable")
        present, firsts = np.unique(codes[order], return_index=True)
        return [
            Group(
                replace(self.pooled, rows=self.rows.subset(rows), scale=self.scale), self.places[code], rows
            )
            for code, rows in zip(present, np.split(order, firsts[1:]), strict=True)
        ]

    def values(self, points: Array) -> Array:
        """Points with the fixed parameters after the moving ones."""
        return np.vstack([points, np.broadcast_to(self.fixed[:, None], (len(self.fixed), points.shape[1]))])

    def _each(self, points: Array) -> Iterator[tuple[Objective, Array]]:
        values = self.values(points)
        for group in self.groups:
            check_cancelled()
            yield group.objective, values[group.places]

    def _slots(self, free: Sequence[int]) -> tuple[Free, Array]:
        """The slots that hold free parameters, the shared ones first, and their places among those.

        A group in which that parameter is not free has the place after the last.
        """
        positions = np.full(self.moving + len(self.fixed), len(free))
        positions[list(free)] = range(len(free))
        places = positions[[group.places for group in self.groups]]
        used = np.flatnonzero((places < len(free)).any(axis=0))
        slots = used[np.argsort(np.ptp(places[:, used], axis=0) > 0, kind="stable")]
        return tuple(slots.tolist()), places[:, slots]

    def losses(self, points: Array) -> Array:
        return np.sum([part.losses(at) for part, at in self._each(points)], axis=0)

    def scores(self, points: Array) -> dict[str, Array]:
        return as_scores(np.sum([[*part.scores(at).values()] for part, at in self._each(points)], axis=0))

    def slopes(self, points: Array, free: Free) -> tuple[Array, Array]:
        slots, places = self._slots(free)
        losses, gradients = zip(*(part.slopes(at, slots) for part, at in self._each(points)), strict=True)
        return np.sum(losses, axis=0), _summed(gradients, places, len(free))

    def _blocks(self, points: Array, free: Free, exact: bool) -> tuple[Array, Array, Array]:
        slots, places = self._slots(free)
        parts = (part.normal(at, slots, exact) for part, at in self._each(points))
        losses, gradients, blocks = zip(*parts, strict=True)
        return np.sum(losses, axis=0), _summed(gradients, places, len(free)), np.stack(blocks, axis=1)

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        loss, gradient, blocks = self._blocks(points, free, exact)
        matrices = np.zeros((len(loss), len(free) + 1, len(free) + 1))
        for number, places in enumerate(self._slots(free)[1]):
            matrices[:, places[:, None], places] += blocks[:, number]
        return loss, gradient, matrices[:, :-1, :-1]

    def system(self, points: Array, free: Free) -> tuple[Array, Array, System]:
        places = self._slots(free)[1]
        shared = int(np.sum(np.ptp(places, axis=0) == 0))
        own = places[:, shared:][places[:, shared:] < len(free)]
        if len(free) <= _FEW or len(np.unique(own)) < len(own):  # Groups by two columns overlap.
            return super().system(points, free)
        loss, gradient, blocks = self._blocks(points, free, exact=False)
        return loss, gradient, Arrow(blocks, places, shared, len(free))

    def triangles(self, points: Array, free: Free, among: int = 0) -> Array:
        slots, places = self._slots(free)
        height = len(slots) + 1
        table = np.zeros((points.shape[1], max(len(places) * height, len(free) + 1), len(free) + 1))
        for number, (part, at) in enumerate(self._each(points)):
            rows, triangles = slice(number * height, (number + 1) * height), part.triangles(at, slots, among)
            table[:, rows, places[number]] = triangles[:, :, :-1]
            table[:, rows, -1] = triangles[:, :, -1]
        return upper_factor(table)

    def newton(self, points: Array, free: Free) -> tuple[Array, Array]:
        if len(free) <= _FEW or points.shape[1] == 1:
            return super().newton(points, free)
        _, gradient, system = self.system(points, free)
        step = system.step(gradient)
        return step, -dots(gradient, step) / 2

    def kinks(self, point: Array, free: Free) -> Iterator[Array]:
        slots, places = self._slots(free)
        for own, (part, at) in zip(places, self._each(point[:, None]), strict=True):
            for table in part.kinks(at[:, 0], slots):
                yield np.vstack([table[:3], _summed([table[3:]], own[None], len(free))])

    def from_kinks(self, point: Array) -> Array:
        return np.concatenate([part.from_kinks(at[:, 0]) for part, at in self._each(point[:, None])])

    def is_convex(self, free: Free) -> bool:
        return self.pooled.is_convex(self._slots(free)[0])

    def linear_subset(self, candidates: Sequence[int], given: Free = ()) -> Free:
        """A group's own parameters come first, as there are more of them."""
        slots = self.pooled.linear_subset(self._slots(candidates)[0][::-1], self._slots(given)[0])
        linear = set(self.places[:, list(slots)].flat)
        return tuple(k for k in candidates if k in linear)

    def is_solvable(self, free: Free) -> bool:
        return len(free) <= _FEW and super().is_solvable(free)

    def prior(self, free: Free, bounds: Bounds, guess: Guess) -> Prior:
        return GroupedPrior(self, free, bounds, guess)

    def residuals(self, point: Array) -> Array:
        residuals = np.empty(len(self.rows))
        for group, (part, at) in zip(self.groups, self._each(point[:, None]), strict=True):
            residuals[group.rows] = part.residuals(at[:, 0])
        return residuals

    def on(self, backend: str) -> Objective:
        if backend == self.backend:
            return reduced(self)
        pooled, groups = replace(self.pooled, backend=backend), self.condensed_groups
        groups = groups and [group._replace(objective=group.objective.on(backend)) for group in groups]
        return reduced(replace(self, backend=backend, pooled=pooled, condensed_groups=groups))

    def by_rows(self) -> Grouped:
        return self if self.is_exact else replace(self, condensed_groups=None)

    def over(self, which: Array | slice) -> Any:
        return Objective.over(self.by_rows(), which)

    def only(self, score: str) -> Objective:
        return replace(self.by_rows(), pooled=self.pooled.only(score))

    def softened(self, width: float) -> Objective:
        pooled = self.pooled.softened(width)
        return replace(self, kind=pooled.kind, pooled=pooled)

    @property
    def is_analytic(self) -> bool:
        return self.pooled.is_analytic and len(self.rows) >= _CERTIFIED_ROWS * len(self.groups)

    @property
    def operations(self) -> int:
        return self.calls * self.pooled.operations

    @property
    def is_condensable(self) -> bool:
        return self.is_analytic and self.pooled.is_condensable

    def heights(self, parameters: Sequence[Enclosure]) -> Array:
        values = [*parameters, *map(Enclosure.at, self.fixed)]
        return np.asarray(sum(part.heights([values[k] for k in places]) for part, places, _ in self.groups))

    def condensation(self, demand: Demand) -> Condensation | None:
        """For fits alone. A slice is interpolated."""
        if demand.free != self.everything:
            return None
        low, high, near = self.values(np.column_stack([*demand.box, demand.near])).T
        uses, parts, left = np.bincount(self.places.ravel()), [], 0.0
        for part, places, rows in self.groups:
            slots = np.flatnonzero(places < self.moving)
            curvatures = demand.curvatures[places[slots]] / uses[places[slots]]
            loss, box = demand.loss * len(rows) / len(self.rows), Bounds(low[places], high[places])
            own = Demand(box, near[places], loss, demand.tolerance, tuple(slots.tolist()), curvatures)
            parts.append(plan := part.condensation(own))
            left += plan.rows if plan else len(rows)
        return _ByGroup(demand, left, 0, sum(plan.seconds for plan in parts if plan), parts)

    def condensed(self, condensation: Condensation) -> Objective:
        assert isinstance(condensation, _ByGroup)
        pairs = zip(self.groups, condensation.parts, strict=True)
        groups = [
            group._replace(objective=group.objective.condensed(plan)) if plan else group
            for group, plan in pairs
        ]
        return replace(self, condensed_groups=groups)

    def is_certified(self, points: Array) -> bool:
        return not self.is_exact and all(part.is_certified(at) for part, at in self._each(points))

    def thinned(self, rows: int) -> Self:
        """Never, since it could leave a group with too few."""
        return self

    @property
    def calls(self) -> int:
        return len(self.groups)

    @property
    def refit_values(self) -> int:
        """Tiles are larger than a cache would have them, since each step costs a call for every group."""
        return max(self.places.shape[1] ** 2, self.places.size // 4)

    def step_seconds(self, free: Free, points: int) -> float:
        return 4e-5 * self.calls + self.pooled.step_seconds(self._slots(free)[0], points)

    def normal_seconds(self, free: Free, points: int) -> float:
        slots = self._slots(free)[0]
        a_call = 5e-5 + 3e-8 * points * len(slots) ** 2
        return self.calls * a_call + self.pooled.normal_seconds(slots, points)

    def factor_seconds(self, free: Free, points: int) -> float:
        return 3 * self.normal_seconds(free, points) + 3e-10 * points * len(free) ** 3


def _summed(by_group: Sequence[Array], places: Array, size: int) -> Array:
    total = np.zeros((size + 1, by_group[0].shape[1]))
    for own, lines in zip(places, by_group, strict=True):
        total[own] += lines
    return total[:-1]


class GroupedPrior(Prior):
    """It leaves the drawing to each group's own."""

    draws_at_cells = False

    def __init__(self, grouped: Grouped, free: Free, bounds: Bounds, guess: Guess) -> None:
        super().__init__(grouped.rows, free, bounds, guess)
        self.grouped = grouped
        pooled = self.of(grouped.pooled, grouped.places)
        thresholds, self.phases = self._filling(pooled.thresholds), self._filling(pooled.phases)
        self.thresholds = thresholds if len(thresholds) <= _MOST_THRESHOLDS else ()

    def _filling(self, slots: Free) -> Free:
        """The free parameters that fill some slots in any group."""
        return tuple(k for k in np.unique(self.grouped.places[:, list(slots)]).tolist() if k in self.free)

    def of(self, objective: Objective, places: Array, among: Sequence[int] | None = None) -> Prior:
        """For the slots of an objective that stands for some groups, each with a row of `places`."""
        low, high = (np.append(end, self.grouped.fixed)[places] for end in self.bounds)
        is_free = np.isin(places, self.free if among is None else among).any(axis=0)
        guess = {slot: self.guess[k] for row in places for slot, k in enumerate(row) if k in self.guess}
        free = tuple(np.flatnonzero(is_free).tolist())
        bounds = Bounds(low.min(axis=0), high.max(axis=0))
        return objective.prior(free, bounds, {slot: guess[slot] for slot in free if slot in guess})

    def crossings(self, point: Array, k: int) -> Array:
        values, found = self.grouped.values(point[:, None])[:, 0], [np.empty(0)]
        for objective, places, _ in self.grouped.groups:
            for slot in np.flatnonzero(places == k):
                found.append(self.of(objective, places[None]).crossings(values[places], int(slot)))
        return np.unique(np.concatenate(found))
