"""Notes on whatever speaks against taking an optimum at its word."""

import numpy as np

from lossmap.engine.findings import Survey, as_point
from lossmap.engine.prediction import predict_from
from lossmap.schema.reply import Minimum
from lossmap_kernels.arrays import nudged
from lossmap_kernels.errors import listing
from lossmap_kernels.objective.densities import Support
from lossmap_kernels.objective.misfit import misfit
from lossmap_kernels.solvers.choice import is_same, plainest
from lossmap_kernels.solvers.minima import rival_rise
from lossmap_kernels.solvers.runaway import Runaway
from lossmap_kernels.solvers.tuning import false_alarm
from lossmap_kernels.solvers.uncertainty import has_likelihood

_CHANCE = 1e-4
"""A fit is called poor where a right model would be so bad less often than this."""
_SURE_STRUCTURE = 4.5
_MOST_RIVALS = 8
_FALSE_ALARM = 0.01


def _values(params: dict[str, float]) -> str:
    return listing((f"{name} = {value:.6g}" for name, value in params.items()), 6)


def note_no_optimum(survey: Survey, runaway: Runaway) -> None:
    moves, rows = [], survey.objective.rows
    for which, one, several in (
        (runaway.growing, "grows without bound", "grow without bound"),
        (runaway.vanishing, "tends to zero", "tend to zero"),
    ):
        if which:
            moves.append(f"{listing(survey.names[k] for k in which)} {one if len(which) == 1 else several}")
    cause, remedy = "", "The data show only that limit of the model: fix a parameter, or fit a simpler model."
    if survey.request.objective is not None:
        remedy = "Bounds would give it one."
    elif survey.land.model.loss == "nll":
        remedy = "Check that the density integrates to 1 at any parameters, and bound widths and shares."
    elif survey.objective.kind.target == "probability" and not np.ptp(rows.take(rows.targets)):
        cause, remedy = "Every row is of the same class. ", "It takes rows of both classes."
    elif survey.objective.kind.target == "probability":
        cause = "The classes are separated, in all or some of the rows. "
        remedy = "The boundary between them can still be used, but not the probabilities."
    message = (
        f"{cause}There is no optimum: the loss never rises as {' and '.join(moves)}. The values given are "
        f"only a point on the way, and have no standard errors. {remedy}"
    )
    survey.note("no_optimum", message)


def note_rivals(survey: Survey) -> None:
    """Other minima that the data cannot tell from the optimum, and that mean something else."""
    land, objective, prior, best = survey.land, survey.objective, survey.prior, survey.point
    errors = 0 if survey.errors is None else 3 * survey.errors
    equal = nudged(survey.loss, 1e-7) + objective.negligible
    level = equal + (rival_rise(objective, survey.loss, len(survey.grid.free)) if land.confidence else 0)
    for minimum in [each for each in (land.minima or [])[1:] if each.loss <= level][:_MOST_RIVALS]:
        point = as_point(minimum)
        is_exchanged = any(is_same(point, twin) for twin in prior.exchanges(best).T)
        if is_exchanged or not is_same(plainest(prior, best), plainest(prior, point), errors):
            pairs = zip(minimum.params.items(), best, strict=True)
            differing = {name: value for (name, value), own in pairs if not is_same(value, own)}
            doubt = " The data cannot choose between them, and the standard errors do not allow for that."
            message = (
                f"Another fit is {'exactly' if minimum.loss <= equal else 'almost'} as good: "
                f"{_values(differing)}.{doubt * bool(land.confidence)} It is among the minima; a guess or a "
                "range picks one."
            )
            survey.note("rival_optimum", message)
            return


def note_chance_waves(survey: Survey) -> None:
    """Among very many frequencies one always fits the noise, with errors that look small."""
    if not survey.land.confidence or survey.objective.kind.target != "number":
        return
    for k in (prior := survey.prior).frequencies:
        chance = false_alarm(survey.objective, prior, survey.point, k)
        if chance > _FALSE_ALARM and k not in prior.guess:
            message = (
                f"The wave of {survey.names[k]} may be noise: among all the frequencies that were tried, "
                f"noise alone fits this well about {chance:.0%} of the time. Its standard errors take the "
                "wave for real."
            )
            survey.note("false_alarm", message)
            return


def why_poor(survey: Survey) -> str | None:
    """The words of a note, if the fit is poor."""
    from scipy.special import chdtrc

    objective, point, free = survey.objective, survey.point, survey.grid.free
    if objective.unpenalised and not has_likelihood(objective):
        return None  # It is meant to fit less well.
    kind, rows, freedom = objective.kind, objective.rows, len(objective.rows) - len(free)
    freedom += objective.constraints
    if freedom < 1 or not survey.prior.bounds.inside(point, free):
        return None
    known_noise = kind.likelihood == "deviance" or (kind.likelihood == "normal" and rows.sigma is not None)
    total = survey.loss / objective.scale
    # The deviance of small counts is up to a sixth above χ², so it takes a clear excess.
    if known_noise and rows.weights is None and total > 1.5 * freedom and chdtrc(freedom, total) < _CHANCE:
        name, noise = "χ²", "sigma is too small"
        if kind.likelihood == "deviance":
            name, noise = "The deviance", "the counts scatter more than Poisson's"
        return (
            f"The fit is poor: {name}/dof is {total / freedom:.3g}, where a right model gives about 1. "
            f"Either the model is wrong or {noise}. In both cases the standard errors are too small."
        )
    if kind.target == "number" and misfit(objective.thinned(20_000), point, surely=True) > _SURE_STRUCTURE:
        return (
            "The fit is poor: the residuals run above and below it in stretches, as noise does not. Either "
            "the model misses something or the noise is correlated. In both cases any standard errors are "
            "too small."
        )
    return None


def lower_elsewhere(survey: Survey) -> Minimum | None:
    """The lowest point known beyond the grid and within the bounds, if the best inside is a side valley."""
    land, grid, objective = survey.land, survey.grid, survey.objective
    if not (land.descent or land.minima) or not grid.is_inside(survey.point):
        return None  # On an edge it is no valley, and has a note of its own.
    runs = [path for path in land.descent if path.status != "diverged"]
    known = [*(Minimum(params=path.params, loss=path.loss[-1]) for path in runs), *(land.minima or ())]
    level = nudged(survey.loss, -1e-6) - objective.negligible
    lower = [each for each in known if each.loss < level and objective.bounds.hold(as_point(each))]
    outside = [each for each in lower if not grid.bounds.hold(as_point(each))]
    return min(outside, key=lambda each: each.loss, default=None)


def rules_out(survey: Survey, lower: Minimum) -> bool:
    """Whether the data prefer a lower point so clearly that errors about the optimum would mean nothing."""
    objective, gain = survey.objective, survey.loss - lower.loss
    return has_likelihood(objective) and gain > rival_rise(objective, lower.loss, len(survey.grid.free))


def note_lower(survey: Survey, lower: Minimum, is_ruled_out: bool) -> None:
    lack = " That is only a side valley, so it has no standard errors or confidence levels." * is_ruled_out
    message = (
        f"A lower point lies outside the grid: the loss is {lower.loss:.6g} at {_values(lower.params)}, "
        f"against {survey.loss:.6g} within it.{lack} Move or widen the ranges to hold it, or rule it out "
        "with bounds."
    )
    survey.note("lower_outside", message)


def note_unnormalised(survey: Survey) -> None:
    """For a density of one column, over the span of which it should come to nearly 1."""
    land, rows = survey.land, survey.problem.parts.train.rows
    if land.model.loss != "nll" or len(land.model.columns) != 1 or land.model.labels or len(rows) < 20:
        return
    support = Support(rows.take(rows.inputs[0]), 2000)
    area = support.area(predict_from(land, {land.model.columns[0]: support.places}, land.best_params))
    if area > 1.05 or (area < 0.5 and not support.is_discrete):
        message = (
            f"The density is not normalised: over the span of the rows it integrates to {area:.3g}. If the "
            "missing factor depends on the parameters, the fit is wrong."
        )
        survey.note("not_normalised", message)
