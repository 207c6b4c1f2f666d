"""How well a model fits, in the numbers by which people compare models."""

from math import log, pi

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Objective
from lossmap_kernels.objective.misfit import precisions
from lossmap_kernels.solvers.uncertainty import has_likelihood, observations


def statistics(objective: Objective, point: Array, fitted: int) -> dict[str, float]:
    """Those that apply and are finite. An estimated variance does not count as a parameter."""
    from scipy.special import chdtrc

    rows, kind, count = objective.rows, objective.kind, observations(objective)
    fitted -= int(np.sum(point[list(objective.kinked)] == 0))  # A lasso has not fitted its zeros.
    total = objective.losses(point[:, None])[0] / objective.scale
    found = {"dof": count + objective.constraints * has_likelihood(objective) - fitted}
    if kind.likelihood == "normal":
        squares = (objective.unpenalised or objective).losses(point[:, None])[0] / objective.scale
        found["r2"] = 1 - squares / _squares_about_the_mean(objective)
    if has_likelihood(objective):
        if kind.likelihood == "normal" and rows.sigma is not None:
            found |= {"chi2": total, "p_value": chdtrc(found["dof"], total)}
        elif kind.likelihood == "normal":
            found["scatter"] = np.sqrt(total / np.float64(found["dof"]))
        deviance = _minus_twice_the_log_likelihood(objective, total)
        found |= {"aic": deviance + 2 * fitted, "bic": deviance + fitted * log(count)}
    found = {name: float(value) for name, value in found.items() if np.isfinite(value)}
    return found | {"dof": int(found["dof"])} if found["dof"].is_integer() else found


def _squares_about_the_mean(objective: Objective) -> float:
    targets, weights = objective.rows.take(objective.rows.targets), precisions(objective.rows)
    return weights @ (targets - np.average(targets, weights=weights)) ** 2


def _minus_twice_the_log_likelihood(objective: Objective, total: float) -> float:
    """The sum over the rows, with the constants that the loss leaves out."""
    from scipy.special import gammaln, xlogy

    rows, kind, weights = objective.rows, objective.kind, precisions(objective.rows)
    targets, count = rows.take(rows.targets), len(rows)
    if kind.likelihood == "normal":
        misfit = total if rows.sigma is not None else count * (np.log(total / count) + 1)
        return misfit + count * log(2 * pi) - np.log(weights).sum()
    if kind.likelihood == "deviance":
        return total - 2 * weights @ (xlogy(targets, targets) - targets - gammaln(targets + 1))
    if kind.target == "probability":  # A share is so many successes among as many trials as its weight.
        ways = gammaln(weights + 1) - gammaln(weights * targets + 1) - gammaln(weights * (1 - targets) + 1)
        return 2 * (total - ways.sum())
    return 2 * total
