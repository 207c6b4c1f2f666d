"""Dividing a grid into the pieces that take the least time, without spending long on finding them."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from lossmap_kernels.objective import Objective
from lossmap_kernels.surfaces.exact import exact_method
from lossmap_kernels.surfaces.interpolation import Span
from lossmap_kernels.surfaces.pieces import Way
from lossmap_kernels.surfaces.prospects import Prospect
from lossmap_kernels.threads import check_cancelled

LOOK_SECONDS = 1.5e-3
"""About what the prospects of one box take to work out, for each 25 operations."""

_MOST_LOOKS = 100
_AT_RISK, _AT_RISK_IF_PROMISING, _OF_SAVINGS = 0.005, 0.12, 0.15
"""Looking may take these shares of the time that it might save, and of what it has saved so far."""
_UNDER_KINKS = 0.2
"""Only this much of that goes to a loss with kinks, which gains less and less surely."""
_MOST_KNOTS = 1 << 19
_FEW_CELLS = 40
"""Compiled code sums so many in less time than condensing takes, and they are not worth dividing."""
_SURE_GAIN = 1.3
_MOST_PARTED = 0.6
"""Of the exact time. Parting runs on one thread, and a sample misjudges the share of restless rows."""
_SERIES_SECONDS = 8e-4
_PARTING_SECONDS = 1e-8
"""For each operation and row."""


@dataclass
class _Part:
    prospect: Prospect
    way: Way
    halves: list[_Part] | None = None

    def best_ways(self) -> list[Way]:
        divided = [way for half in self.halves or () for way in half.best_ways()]
        return divided if divided and _seconds(divided) < 0.9 * self.way.seconds else [self.way]


def _seconds(ways: list[Way]) -> float:
    return sum(way.seconds for way in ways)


def look_seconds(objective: Objective) -> float:
    return LOOK_SECONDS * max(1, objective.operations / 25)


def _allowed(objective: Objective, seconds: float) -> float:
    """For looking. An estimate must come quickly too, so a very long formula gets no look at all."""
    return min(seconds * (1 if objective.is_analytic else _UNDER_KINKS), _MOST_LOOKS * LOOK_SECONDS)


def is_worth_a_look(objective: Objective, seconds: float) -> bool:
    return 2 * look_seconds(objective) < _allowed(objective, seconds)


def divide(objective: Objective, whole: Prospect, dtype: str) -> list[Way]:
    """Halve the costliest piece again and again. A pole may take several cuts before any of them gains."""

    def part(prospect: Prospect) -> _Part:
        check_cancelled()
        return _Part(prospect, _best_way(objective, prospect, dtype))

    root = part(whole)
    at_risk = _AT_RISK_IF_PROMISING if _is_promising(objective, root, dtype) else _AT_RISK
    leaves, spent = [root], 0.0
    while True:
        costliest = max(leaves, key=lambda leaf: leaf.way.seconds)
        shape, saved = costliest.prospect.shape, root.way.seconds - _seconds([leaf.way for leaf in leaves])
        axes = sorted((k for k, size in enumerate(shape) if size > 1), key=lambda k: -shape[k])[:3]
        one_cut = 2 * len(axes) * look_seconds(objective)
        affordable = _allowed(objective, at_risk * root.way.seconds + _OF_SAVINGS * max(saved, 0))
        is_slight = prod(shape) <= _FEW_CELLS or costliest.way.seconds < 4 * one_cut
        if is_slight or (spent := spent + one_cut) > affordable:
            return root.best_ways()
        cuts = [[*map(part, costliest.prospect.halves(k))] for k in axes]
        # Along the longest axis, unless another gains.
        costliest.halves = min(
            cuts, key=lambda cut: min(_seconds([half.way for half in cut]), 0.9 * costliest.way.seconds)
        )
        leaves = [*(leaf for leaf in leaves if leaf is not costliest), *costliest.halves]


def _is_promising(objective: Objective, whole: _Part, dtype: str) -> bool:
    """Whether an eighth of the grid, near its middle, would take far less than its share of the time."""
    if not objective.is_analytic:  # A smaller box always has more steady rows.
        return True
    if whole.way.seconds < 16 * look_seconds(objective) or whole.prospect.cells < 8 * _FEW_CELLS:
        return False
    eighth = whole.prospect
    for side in (0, 1, 1):
        eighth = eighth.halves(eighth.shape.index(max(eighth.shape)))[side]
    return 8 * _best_way(objective, eighth, dtype).seconds < 0.6 * whole.way.seconds


def _best_way(objective: Objective, prospect: Prospect, dtype: str) -> Way:
    exact = Way([*map(Span, prospect.axes)], exact_method(objective, prospect.shape, dtype).seconds)
    if not is_worth_a_look(objective, exact.seconds) or not prospect.is_finite:
        return exact
    ways = [exact if dtype == "float64" else exact._replace(summing=2.5 * exact.summing)]
    by_cell, rows = objective.step_seconds((), prospect.cells), len(objective.rows)
    if objective.is_analytic and (way := _interpolating(objective, prospect, prospect.spans)):
        ways.append(way)
    may_condense = min(way.seconds for way in ways) > 2 * look_seconds(objective) + 8e-8 * rows
    if may_condense and prospect.cells > _FEW_CELLS and (plan := prospect.condensation):
        missed = by_cell * prospect.share_below(plan.floor) + 2 * objective.step_seconds((), 1)
        for way in list(ways):
            summing = 1.2 * way.summing * plan.rows / rows + missed
            ways.append(
                way._replace(summing=summing, preparing=way.preparing + plan.seconds, condensation=plan)
            )
    if objective.has_steady_rows and (way := _parting(objective, prospect, exact.seconds)):
        ways.append(way)
    best = min(ways, key=lambda way: way.seconds)
    return best if _SURE_GAIN * best.seconds < exact.seconds else exact


def _interpolating(objective: Objective, prospect: Prospect, spans: list[Span]) -> Way | None:
    knots = tuple(span.nodes or len(span.values) for span in spans)
    if knots == prospect.shape or prod(knots) > _MOST_KNOTS:
        return None
    missed = prospect.share_below(1.5 * prospect.error / prospect.tolerance)
    summing = exact_method(objective, knots, "float64").seconds
    summing += missed * objective.step_seconds((), prospect.cells)
    return Way(spans, summing, _SERIES_SECONDS, _product_seconds(spans), prospect.error)


def _parting(objective: Objective, prospect: Prospect, exact_seconds: float) -> Way | None:
    """Interpolating the steady rows, and summing the restless ones at every cell."""
    share = prospect.restless_share
    if share > _MOST_PARTED or not (way := _interpolating(objective, prospect, prospect.steady_spans)):
        return None
    parting = _SERIES_SECONDS + _PARTING_SECONDS * objective.operations * len(objective.rows)
    way = way._replace(preparing=way.preparing + parting, restless=share * exact_seconds)
    return way if way.seconds < _MOST_PARTED * exact_seconds else None


def _product_seconds(spans: list[Span]) -> float:
    """Each axis in turn goes from its nodes to its values."""
    seconds, size = 0.0, prod(span.nodes or len(span.values) for span in spans)
    for span in spans:
        if span.nodes:
            size = size // span.nodes * len(span.values)
            seconds += (8e-9 + 2e-9 * span.nodes) * len(span.values)
        seconds += size * (1.2e-9 + 7e-11 * span.nodes)
    return seconds
