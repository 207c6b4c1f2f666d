"""Where to look for the optimum of a function whose insides are unknown."""

from collections.abc import Callable

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.models.formula.periodogram import fastest_wave, find_peaks, nyquist
from lossmap_kernels.objective import Bounds, Free, Rows
from lossmap_kernels.objective.misfit import attention, precisions
from lossmap_kernels.objective.prior import Guess, Prior

_PROBES = 6
_PEAKS = 4


class CautiousPrior(Prior):
    """Few draws, and no wild ones: a function may be slow, and an ODE solver more so at extreme rates."""

    draws_at_cells = False

    def __init__(
        self, rows: Rows, free: Free, bounds: Bounds, guess: Guess, predict: Callable[[Array], Array] | None
    ) -> None:
        """With `predict`, the parameters that prove to be linear are fitted to the target, and not drawn."""
        super().__init__(rows, free, bounds, guess)
        self.effort, self._predict = 1 / 16 if {*free} <= {*guess} else 1 / 6, predict
        self._linear: list[int] | None = None

    def draw(self, points: Array, redrawn: Array, random: np.random.Generator, residuals: Array) -> Array:
        points, count = points.copy(), points.shape[1]
        for k in self.free:
            if k in self.guess:
                scatter = random.normal(size=count) * random.choice([0.1, 0.4, 1], count)
                values = self.guess[k] * np.exp(scatter) if self.guess[k] else scatter
            elif self.rows.inputs:
                usual = self._scaled_values(random, count, signs=[1])
                values = np.where(random.random(count) < 0.5, usual, self._of_rows(random, count, residuals))
            else:
                values = self._scaled_values(random, count, signs=[1, -1])
            points[k] = np.where(redrawn[k], self._bounded(k, values, random), points[k])
        if self._predict and self._linear is None:
            self._linear = _linear_parameters(self._predict, points[:, :_PROBES], self.free)
        for point in points.T if self._linear else ():
            self._solve(point)
        return points

    def _of_rows(self, random: np.random.Generator, count: int, residuals: Array) -> Array:
        """A place where much is left to explain, a distance or a rate about it, or a wave's pace."""
        along = int(random.integers(len(self.rows.inputs)))
        order = self.rows.order(1 + along)
        places, residuals = self.rows.take(self.rows.inputs[along])[order], residuals[order]
        here = random.choice(places, count, p=attention(residuals) / 2 + 0.5 / len(places))
        distances = np.abs(here - random.choice(places, count)) * 10 ** random.uniform(-1, 0, count)
        distances = np.where(distances > 0, distances, np.ptp(places) or 1)
        band = 0, min(nyquist(places), fastest_wave(places))
        targets = self.rows.take(self.rows.targets)[order]
        peaks = [find_peaks(places, each, np.ones(len(each)), band, 0.5) for each in (targets, residuals)]
        rates = random.choice(np.concatenate([each[:_PEAKS] for each in peaks]), count)
        kinds = [here, distances, 1 / distances, rates, rates / (2 * np.pi), 2 * np.pi / rates]
        return np.choose(random.choice(len(kinds), count, p=[0.35, 0.2, 0.15, 0.1, 0.1, 0.1]), kinds)

    def _solve(self, point: Array) -> None:
        """Move the linear parameters to their least-squares values, if the bounds allow those."""
        assert self._predict and self._linear
        roots, base = np.sqrt(precisions(self.rows)), self._predict(point)
        effects = np.array([self._predict(_scaled(point, [k], 2)) - base for k in self._linear]) * roots
        sizes = np.linalg.norm(effects, axis=1)
        if np.isfinite(sizes).all() and sizes.all():
            left = (self.rows.take(self.rows.targets) - base) * roots
            solved = _scaled(point, self._linear, 1 + np.linalg.lstsq(effects.T / sizes, left)[0] / sizes)
            point[:] = solved if self.bounds.hold(solved) else point


def _scaled(point: Array, which: list[int], factors: Array | float) -> Array:
    moved = point.copy()
    moved[which] *= factors
    return moved


def _linear_parameters(predict: Callable[[Array], Array], probes: Array, free: Free) -> list[int]:
    """Those along which, all together, the prediction is straight wherever it is seen to move."""

    def bends(which: list[int], point: Array) -> float:
        """The share of its change that is not straight; NaN where there is none."""
        first, middle, last = (predict(_scaled(point, which, factor)) for factor in (0.6, 1, 1.4))
        change = np.abs(last - first).max()
        return np.abs(first - 2 * middle + last).max() / change if change > 1e-6 * np.ptp(middle) else np.nan

    def is_straight(which: list[int]) -> bool:
        seen = (bend for point in probes.T if np.isfinite(bend := bends(which, point)))
        return next(seen, 1) < 1e-8 and all(bend < 1e-8 for bend in seen)

    linear: list[int] = []
    for k in free:
        if is_straight([k]) and is_straight([*linear, k]):
            linear.append(k)
    return linear
