"""What a formula's graph says of its parameters."""

from functools import partial

import numpy as np

from lossmap_kernels.arrays import Array, with_values
from lossmap_kernels.models.formula.curve import Curve
from lossmap_kernels.models.formula.draws import Drawer, solve_for
from lossmap_kernels.models.formula.periodogram import fastest_wave, nyquist
from lossmap_kernels.models.formula.recipe import BREAKS_AT_ZERO, COMPARISONS, Step, recipe
from lossmap_kernels.models.formula.symmetries import alike, sign_changes, swaps
from lossmap_kernels.models.formula.waves import Frequency, Waves
from lossmap_kernels.objective import Bounds, Free, Rows
from lossmap_kernels.objective.misfit import precisions
from lossmap_kernels.objective.prior import Guess, Oddness, Prior
from lossmap_kernels.symbolic.anatomy import leaves, slope_in_column
from lossmap_kernels.symbolic.calculus import derivative, linear_subset
from lossmap_kernels.symbolic.graph import Node, apply, mask, walk
from lossmap_kernels.threads import once

_ALIAS_HANDICAP = 25
"""How much better, as Δχ², a wave that is too fast for the rows must fit to be believed."""
_BLIND = 0.04
"""The share of the draws that ignore the recipe, for whatever it has misread."""


class FormulaPrior(Prior):
    def __init__(self, rows: Rows, free: Free, bounds: Bounds, guess: Guess, curve: Curve) -> None:
        super().__init__(rows, free, bounds, guess)
        self.curve, self.model = curve, curve.model
        written = [k for k in leaves([self.model], "parameter") if k in free]
        self.linear = linear_subset(self.model, written)
        self.shaping = tuple(k for k in written if k not in self.linear)
        self.waves, self._edges = Waves(curve, self.shaping, guess), _edges(self.model)
        self.phases = tuple(self.waves.phases)
        self.thresholds = tuple(k for k in self.shaping if k in leaves(self._edges, "parameter"))

    @property
    def _steps(self) -> tuple[Step, ...]:
        return recipe(self.model, mask(self.free), mask(self.linear))

    @once
    def frequencies(self) -> Free:
        return tuple(step.parameter for step in self._steps if step.goal == "frequency")

    def draw(self, points: Array, redrawn: Array, random: np.random.Generator, residuals: Array) -> Array:
        points, count = points.copy(), points.shape[1]
        drawer = Drawer(self.curve, residuals, random, count)
        for step in self._steps:
            values = drawer.values(step, points)
            blind = ~np.isfinite(values) | (random.random(count) < _BLIND)
            values = np.where(blind, self._any_values(random, count), values)
            self._put(points, step.parameter, values, redrawn[step.parameter], random)
        for k in set(self.free) - {*self.linear, *self.shaping}:  # Only the loss reads these.
            self._put(points, k, self._any_values(random, count), redrawn[k], random)
        return points

    def resonances(self, point: Array, k: int, residuals: Array) -> Array:
        if not (waves := self._harmonics(k)):
            return np.empty(0)
        weights, band = precisions(self.rows), self._band(point, k)
        peaks = self.waves.strongest(waves[0].column, residuals / np.sqrt(weights), weights, band)
        values = np.concatenate([solve_for(partial(self._rates, wave, point, k), peaks) for wave in waves])
        return values[(self.bounds.low[k] <= values) & (values <= self.bounds.high[k])]

    def cycles(self, point: Array, k: int) -> float:
        if not (waves := self._harmonics(k)):
            return 0
        (slowest, fastest), places = self._band(point, k), self.curve.ascending(waves[0].column)
        if not any(self.waves.too_fast(point)):  # Then the faster ones, with their handicap, were no rivals.
            fastest = max(slowest, min(fastest, nyquist(places)))
        return float((fastest - slowest) * np.ptp(places) / (2 * np.pi))

    def _harmonics(self, k: int) -> list[Frequency]:
        return [wave for wave in self.waves.frequencies if wave.rate.parameters >> k & 1]

    def _rates(self, wave: Frequency, point: Array, k: int, values: Array) -> Array:
        return np.abs(self.curve.at([wave.rate], with_values(point, k, values))[0])

    def _band(self, point: Array, k: int) -> tuple[float, float]:
        """The slowest and the fastest wave that the rows and a parameter's bounds allow."""
        waves, ends = self._harmonics(k), np.array([max(self.bounds.low[k], 0), self.bounds.high[k]])
        rates = np.concatenate([self._rates(wave, point, k, ends) for wave in waves])
        fastest = fastest_wave(self.curve.ascending(waves[0].column))
        if not (ends[1] > 0 and rates.min() < rates.max()):
            return 0, fastest
        return min(rates.min(), fastest), min(rates.max(), fastest)

    def crossings(self, point: Array, k: int) -> Array:
        found = []
        for edge in self._edges:
            if edge.parameters >> k & 1:
                value, slope = self.curve.at([edge, derivative(edge, k)], point)
                found.append(np.ravel(point[k] - value / slope))
        values = np.unique(np.concatenate(found))
        return values[np.isfinite(values)]

    def handicap(self, points: Array, losses: Array) -> Array:
        share = np.expm1(_ALIAS_HANDICAP / max(1, len(self.rows) - len(self.free)))
        return share * np.where(self._is_aliased(points), np.abs(losses), 0)

    def _is_aliased(self, points: Array) -> Array:
        """Whether the model swings faster than the rows can follow, and than the request allows for."""
        aliased, guessed = np.zeros(points.shape[1], bool), np.full(len(points), np.nan)
        guessed[list(self.guess)] = list(self.guess.values())
        bounded = mask(np.flatnonzero(np.isfinite(self.bounds.high)).tolist())
        waves = zip(self.waves.frequencies, *map(self.waves.too_fast, (points, guessed)), strict=True)
        for frequency, too_fast, was_guessed in waves:
            if not (frequency.rate.parameters & bounded or was_guessed):
                aliased |= too_fast
        return aliased

    def wrapped(self, points: Array) -> Array:
        for k, (turns, turn) in self.waves.turns(points).items():
            turned = points.copy()
            turned[k] -= turn * np.rint(turns)
            points = np.where(self._allows(points, turned), turned, points)
        return points

    def twins(self, point: Array) -> Array:
        turns = {k: turn for k, (_, turn) in self.waves.turns(point).items()}
        proposals = [swap.of(point) for swap in swaps(self.model, self.shaping)]
        for negated in ((), *sign_changes(self.model, self.shaping)):
            flipped = point.copy()
            flipped[list(negated)] *= -1
            proposals.append(flipped)
            proposals += [flipped + turn / 2 * (np.arange(len(point)) == k) for k, turn in turns.items()]
        return self._alike(point, proposals)

    def exchanges(self, point: Array) -> Array:
        moves = [swap for swap in swaps(self.model, self.shaping) if not swap.only_renames(self.model)]
        # Peaks within one term are still told apart by their order along the data.
        found = self._alike(point, [swap.of(point) for swap in moves if not {*swap.first} & {*self._places}])
        return found[:, ~np.isclose(found, point[:, None], 1e-6, 0)[list(self.shaping)].all(axis=0)]

    def _alike(self, point: Array, proposals: list[Array]) -> Array:
        points = self.wrapped(np.array(proposals).reshape(-1, len(point)).T)
        twins = alike(self.curve, self.linear, point, points)
        return twins[:, self._allows(point[:, None], twins)]

    def distance(self, point: Array) -> float:
        distances, phases = {k: self._from_guess(point, k) for k in self.guess}, self.waves.turns(point)
        distances |= {k: float(turns) ** 2 for k, (turns, _) in phases.items() if k in distances}
        if places := [k for k in self._places if k in self.guess]:  # These have no natural zero.
            span = np.ptp([*point[self._places], *(self.guess[k] for k in places)]) or 1
            distances |= {k: (3 * (point[k] - self.guess[k]) / span) ** 2 for k in places}
        # Nobody needs to guess a linear parameter with care.
        return round(sum(each * (1e-3 if k in self.linear else 1) for k, each in distances.items()), 9)

    def oddness(self, point: Array) -> Oddness:
        turns = {k: float(turns) for k, (turns, _) in self.waves.turns(point).items()}
        negative = [k for k in (*self.shaping, *self.linear) if point[k] < 0 and k not in turns]
        # Peaks go from left to right, and decays from fast to slow.
        paces = np.abs(self.curve.at(self._paces, point))
        others = [abs(turns.get(k, point[k])) for k in self.shaping]
        return Oddness(
            distance=self.distance(point) if self.guess else 0,
            aliases=sum(map(int, self.waves.too_fast(point))),
            negatives=sum(1 if k in self.linear else 0.5 if k in self._places else 2 for k in negative),
            turns=sum(abs(each) > 0.5 for each in turns.values()),
            order=tuple(float(f"{value:.7g}") for value in (*point[self._places], *-paces, *others)),
        )

    @once
    def _places(self) -> list[int]:
        places = [step.parameter for step in self._steps if step.goal == "cancel"]
        return [k for k in places if k not in self.phases]

    @once
    def _paces(self) -> list[Node]:
        """The rate of each exponential, in the order that their parameters are written."""
        lines = [slope_in_column(node.args[0]) for node in walk([self.model]) if node.op == "exp"]
        slopes = [line[1] for k in self.shaping for line in lines if line and line[1].parameters >> k & 1]
        return list(dict.fromkeys(slopes))


def _edges(model: Node) -> list[Node]:
    """The expressions in rows and parameters that are zero at a step or a kink."""
    edges = []
    for node in (node for node in walk([model]) if node.has_rows and node.parameters):
        if node.op in COMPARISONS:
            edges.append(node.args[0] - node.args[1])
        elif node.op in BREAKS_AT_ZERO:
            edges.append(node.args[0])
        elif node.op == "floor":
            edges.append(node.args[0] - apply("floor", node.args[0] + 0.5))
    return edges
