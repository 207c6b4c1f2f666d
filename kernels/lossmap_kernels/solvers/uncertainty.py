"""How sure a fit is: its covariance, and the levels of its confidence regions."""

from dataclasses import dataclass
from math import erfc, sqrt

import numpy as np

from lossmap_kernels.arrays import Array, or_worst, with_values
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.bounds import without
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.refit import refit
from lossmap_kernels.triangles import is_deficient

TAILS = tuple(erfc(sigmas / sqrt(2)) for sigmas in (1, 2, 3))
"""What the 68.27, 95.45 and 99.73% regions leave out."""

_NEAR_ROWS = 64


@dataclass(frozen=True)
class Noise:
    unit: float
    """The rise of the loss that is worth Δχ² = 1."""
    freedom: int | None = None
    """Where the variance is estimated from the residuals, their degrees of freedom."""

    def rise(self, axes: int, tail: float) -> float:
        """How far above the minimum the joint region of some axes ends."""
        from scipy.special import chdtri, fdtri

        quantile = chdtri(axes, tail) if self.freedom is None else axes * fdtri(axes, self.freedom, 1 - tail)
        return float(self.unit * quantile)


def has_likelihood(objective: Objective) -> bool:
    """A penalty is a part of one only where the loss is itself χ² or −log L."""
    kind, is_penalised = objective.kind, objective.unpenalised is not None
    takes_constraints = kind.name in ("chi2", "nll") and kind.smooth and not objective.kinked
    return kind.likelihood is not None and (takes_constraints or not is_penalised)


def observations(objective: Objective) -> float:
    """Weights count rows, unless they say how precise a number or a share is."""
    rows, kind = objective.rows, objective.kind
    has_shares = kind.target == "probability" and bool(np.any(rows.take(rows.targets) % 1))
    return rows.total_weight() if kind.likelihood in ("deviance", "log") and not has_shares else len(rows)


def noise(objective: Objective, loss: float, fitted: int) -> Noise:
    """A loss with no likelihood behind it is treated like squared error, which serves to choose ranges."""
    likelihood, freedom = objective.kind.likelihood, max(1, len(objective.rows) - fitted)
    if likelihood == "deviance" or (likelihood == "normal" and objective.rows.sigma is not None):
        return Noise(objective.scale)
    return Noise(objective.scale / 2) if likelihood == "log" else Noise(abs(loss) / freedom, freedom)


def unit_covariance(objective: Objective, point: Array, free: Free) -> Array | None:
    """(RᵀR)⁻¹, with zeros for those that are held; None if R is singular. `Noise.unit` scales it."""
    triangle = objective.triangles(point[:, None], free)
    if not np.isfinite(triangle).all() or is_deficient(triangle[0, :-1, :-1]):
        return None
    inverse = np.zeros((len(point), len(free)))
    inverse[list(free)] = np.linalg.inv(triangle[0, :-1, :-1])
    return inverse @ inverse.T


def threshold_error(objective: Objective, prior: Prior, point: Array, k: int, unit: float) -> float:
    """The spread of the likelihood of a step's place, which is level between one row and the next."""
    crossings = prior.crossings(point, k)
    first = max(0, int(np.searchsorted(crossings, point[k])) - _NEAR_ROWS)
    crossings = crossings[first : first + 2 * _NEAR_ROWS]
    middles, widths = crossings[1:] / 2 + crossings[:-1] / 2, np.diff(crossings)
    others = without(prior.free, prior.thresholds)
    losses = or_worst(refit(objective, with_values(point, k, middles), others).loss)
    chances = widths * np.exp((losses.min(initial=np.inf) - losses) / (2 * unit + 1e-300))
    return float(np.sqrt(chances @ ((middles - point[k]) ** 2 + widths**2 / 12) / chances.sum()))
