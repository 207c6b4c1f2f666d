"""Tuning a wave to the periodogram of all the rows, which shows what is too faint or fast for a sample."""

import numpy as np

from lossmap_kernels.arrays import Array, with_values
from lossmap_kernels.objective import Objective
from lossmap_kernels.objective.bounds import without
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.refit import Fit, refit
from lossmap_kernels.solvers.rounds import plausible_points
from lossmap_kernels.solvers.uncertainty import noise

_DETUNINGS = np.array([0.137, 0.71, 7.3])
_LEADERS = 3


def detuned(objective: Objective, prior: Prior, point: Array, k: int) -> tuple[Array, float]:
    """A point at which one of the frequencies fits nothing, so that its wave is left out; and its loss."""
    points = plausible_points(objective, prior, with_values(point, k, point[k] * _DETUNINGS))[0]
    losses = objective.losses(points)
    worst = np.nan_to_num(losses, nan=-np.inf, posinf=-np.inf).argmax()
    return points[:, worst], losses[worst]


def retuned(objective: Objective, prior: Prior, point: Array, k: int) -> Fit:
    """The best fits with a frequency at the peaks of what the rest of the model leaves unexplained."""
    values = prior.resonances(point, k, objective.residuals(detuned(objective, prior, point, k)[0]))
    if not len(values):
        return Fit.at(np.empty((len(point), 0)), 0)
    # The phases come into step first, or they could drag the frequency off its peak.
    others = without(prior.free, prior.frequencies)
    held = refit(objective, with_values(point, k, values), others, prior.bounds, iterations=6, tolerance=1e-8)
    leaders = held.points[:, np.argsort(held.loss)[:_LEADERS]]
    return refit(objective, leaders, prior.free, prior.bounds, iterations=30)


def false_alarm(objective: Objective, prior: Prior, point: Array, k: int) -> float:
    """About how often noise alone gains as much at some frequency, by Rice's count of the high peaks."""
    loss = objective.losses(point[:, None])[0]
    spread = noise(objective, loss, len(prior.free))
    gain = max(detuned(objective, prior, point, k)[1] - loss, 0) / (spread.unit + objective.rounding)
    at_one = (
        np.exp(-gain / 2) if spread.freedom is None else (1 + gain / spread.freedom) ** (-spread.freedom / 2)
    )
    return float(-np.expm1(-at_one * (1 + prior.cycles(point, k) * np.sqrt(gain / 2))))
