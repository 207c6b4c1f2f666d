"""Confidence and prediction bands, from the covariance of the optimum."""

from collections.abc import Callable

import numpy as np

from lossmap.landscape import Landscape
from lossmap.schema.reply import Optimum
from lossmap.tables import Table, find_column, select
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.symbolic.losses import LOSSES

Predict = Callable[[dict[str, float]], Array]

_REASONS = ("no_uncertainty", "no_optimum", "optimum_at_bound", "lower_outside")
_STEP = 1e-3
"""Of a standard error."""


def band(land: Landscape, table: Table, predict: Predict, level: float, kind: str) -> tuple[Array, Array]:
    """A probability's is even in its logit, and a mean count's or a density's in its logarithm."""
    from scipy import special

    optimum = _checked(land, level, kind)
    assert optimum.statistics is not None
    target, scatter = LOSSES[land.model.loss].target, optimum.statistics.scatter
    tail = (1 - level) / 2
    width = -(special.ndtri(tail) if scatter is None else special.stdtrit(optimum.statistics.dof, tail))
    with np.errstate(all="ignore"):
        centre, variance = predict({}), _variance(optimum, predict)
        if target == "number":
            variance += _noise(land, table, scatter) if kind == "prediction" else 0
            return centre - width * np.sqrt(variance), centre + width * np.sqrt(variance)
        if kind == "prediction":  # Counts about an uncertain mean are negative binomial.
            from scipy import stats  # It is slow to import.

            size = np.minimum(centre**2 / variance, 1e9 * (1 + centre))
            low, high = stats.nbinom.ppf([[tail], [1 - tail]], size, size / (size + centre))
            return np.where(centre == 0, 0, low), np.where(centre == 0, 0, high)
        is_chance = target == "probability"
        link, inverse = (special.logit, special.expit) if is_chance else (np.log, np.exp)
        half = np.nan_to_num(width * np.sqrt(variance) / (centre * (1 - centre * is_chance)), posinf=0)
        return inverse(link(centre) - half), inverse(link(centre) + half)


def _checked(land: Landscape, level: float, kind: str) -> Optimum:
    if not 0 < level < 1:
        raise InputError(f"level: it is a probability, such as 0.95, not {level!r}.")
    if kind not in ("confidence", "prediction"):
        raise InputError(f"kind: it is 'confidence' or 'prediction', not {kind!r}.")
    if land.optimum is None or land.optimum.covariance is None or land.optimum.statistics is None:
        reasons = (note.message for note in land.notes if note.code in _REASONS)
        raise InputError(f"band: it needs standard errors. {next(reasons, 'Compute the fit with polish.')}")
    if kind == "prediction" and LOSSES[land.model.loss].target not in ("number", "count"):
        raise InputError(f"kind: under {land.model.loss} a new row has no scatter to add. Use 'confidence'.")
    return land.optimum


def _variance(optimum: Optimum, predict: Predict) -> Array:
    """Summed over the principal directions, so that the errors of correlated parameters need not cancel."""
    assert optimum.covariance is not None
    best, errors = np.array([*optimum.params.values()]), np.sqrt(optimum.covariance.diagonal())
    units = np.where(errors > 0, errors, 1)
    sizes, directions = np.linalg.eigh(optimum.covariance / units / units[:, None])
    variance = np.zeros(1)
    for step in (_STEP * units[:, None] * directions * np.sqrt(sizes.clip(0))).T:
        above = predict(dict(zip(optimum.params, (best + step).tolist(), strict=True)))
        below = predict(dict(zip(optimum.params, (best - step).tolist(), strict=True)))
        variance = variance + ((above - below) / (2 * _STEP)) ** 2
    return variance


def _noise(land: Landscape, table: Table, scatter: float | None) -> Array | float:
    """The variance of a new row. One with no weight given has the weight 1."""
    sizes: dict[str, Array] = {}
    for field, name in (("sigma", land.model.sigma), ("weights", land.model.weights)):
        if name and (found := find_column(table, name, "data")):
            sizes[field] = select(table, [found]).sizes(field, found)
    if scatter is None and "sigma" not in sizes:
        raise InputError(
            f"data: a prediction band needs each new row's error, in column {land.model.sigma!r}."
        )
    return (sizes["sigma"] if scatter is None else scatter) ** 2 / sizes.get("weights", 1)
