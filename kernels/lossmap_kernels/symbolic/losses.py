"""The one table of losses. The schema, the networks, the plots and the page all read it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from math import nan
from typing import Any, Literal

from lossmap_kernels.symbolic.chains import factors
from lossmap_kernels.symbolic.graph import ONE, ZERO, Node, apply, constant, rewrite
from lossmap_kernels.symbolic.kinks import rounded_off, soft_size, tests_of


@dataclass(frozen=True)
class RowLoss:
    """One row's term ℓ, seen as a function of the predictor f: the model, or its logit or logarithm."""

    term: Node
    predictor: Node
    slope: Node
    """∂ℓ/∂f."""
    curvature: Node
    """A stand-in for ∂²ℓ/∂f² that is never negative, which Gauss-Newton steps weigh the rows by."""
    residual: Node | None = None
    """For a squared loss, the root of the term."""
    hit: Node | None = None
    """For a classifier, the row's weight where it is classed rightly, and otherwise 0."""
    sides: tuple[Node, Node] | None = None
    """For a loss with a kink at f = 0, its slopes below and above."""
    model: Node = ONE
    """What predicts the target."""

    def rewritten(self, leaves: Mapping[Node, Node]) -> "RowLoss":
        """With expressions in place of some leaves."""

        def rewritten(part: Any) -> Any:
            if isinstance(part, tuple):
                return tuple(map(rewritten, part))
            return part and rewrite([part], lambda node: leaves.get(node, node))[0]

        return RowLoss(**{name: rewritten(part) for name, part in vars(self).items()})

    @classmethod
    def general(cls, term: Node, model: Node = ONE) -> "RowLoss":
        """One of no known shape, for which Newton's steps take the place of Gauss-Newton's."""
        return cls(term, term, ONE, ZERO, model=model)

    @property
    def is_general(self) -> bool:
        return self.curvature is ZERO

    def weighted(self, weight: Node) -> "RowLoss":
        return replace(
            self,
            term=weight * self.term,
            slope=weight * self.slope,
            curvature=weight * self.curvature,
            hit=self.hit and weight * self.hit,
            sides=self.sides and (weight * self.sides[0], weight * self.sides[1]),
        )

    def softened(self, width: Node) -> "RowLoss":
        """With its kinks rounded off over a width."""
        if self.sides is None:
            return RowLoss.general(rounded_off(self.term, width), self.model)
        (below, above), f = self.sides, self.predictor
        middle, half, size = 0.5 * (above + below), 0.5 * (above - below), soft_size(f, width)
        inverse = 1 / size
        slope, curvature = half * (f * inverse) + middle, half * inverse * (width * inverse) ** 2
        return RowLoss(half * size + middle * f, f, slope, curvature, model=self.model)

    @property
    def kink_tests(self) -> tuple[Node, ...]:
        """What is zero at each of those kinks."""
        return tests_of(self.term) if self.sides is None else (self.predictor,)

    @property
    def scored(self) -> tuple[Node, ...]:
        return (self.term,) if self.hit is None else (self.term, self.hit)


@dataclass(frozen=True)
class Option:
    name: str
    default: float
    meaning: str
    limits: dict[str, Any]


@dataclass(frozen=True, eq=False)
class LossKind:
    name: str
    caption: str
    rows: Callable[[Node, Node, Node, float], RowLoss] | None
    """From the model, the target, 1/sigma and the option. None where a row needs several outputs."""
    target: Literal["number", "probability", "count", "class", "anything", "none"] = "number"
    """What the target holds. Only a `number` has a residual for sigma to divide."""
    likelihood: Literal["normal", "deviance", "log"] | None = None
    """How the sum relates to a likelihood: squared errors, −2·log or −log of it."""
    mean: bool = True
    factor: float = 1
    smooth: bool = True
    needs_sigma: bool = False
    option: Option | None = None


def _squared(f: Node, y: Node, scale: Node, _: float) -> RowLoss:
    residual = (f - y) * scale
    return RowLoss(apply("mul", residual, residual), residual, 2 * residual, 2 * ONE, residual)


def _kinked(residual: Node, term: Node, below: float, above: float) -> RowLoss:
    """The curvature is that of a parabola that touches it from above, as in reweighted least squares."""
    middle, half = (above + below) / 2, (above - below) / 2
    slope, curvature = half * apply("side", residual) + middle, half / (apply("abs", residual) + 1e-150)
    return RowLoss(term, residual, slope, curvature, sides=(constant(below), constant(above)))


def _absolute(f: Node, y: Node, scale: Node, _: float) -> RowLoss:
    residual = (f - y) * scale
    return _kinked(residual, apply("abs", residual), -1, 1)


def _quantile(f: Node, y: Node, scale: Node, alpha: float) -> RowLoss:
    residual = (f - y) * scale
    return _kinked(residual, apply("relu", residual) - alpha * residual, -alpha, 1 - alpha)


def _huber(f: Node, y: Node, scale: Node, delta: float) -> RowLoss:
    residual = (f - y) * scale
    slope = apply("min", delta, apply("max", -delta, residual))
    curvature = delta / apply("max", delta, apply("abs", residual))
    return RowLoss(slope * (residual - 0.5 * slope), residual, slope, curvature)


def says_one(p: Node) -> Node:
    """Whether a probability puts a row in the class 1."""
    return apply("gt", p.args[0], 0) if p.op == "sigmoid" else apply("gt", p, 0.5)


def _log_loss(p: Node, y: Node, _scale: Node, _: float) -> RowLoss:
    hit = says_one(p) * (2 * apply("gt", y, 0.5) - 1) + apply("le", y, 0.5)
    if p.op == "sigmoid":
        return RowLoss(apply("logit_loss", p.args[0], y), p.args[0], p - y, p * (1 - p), hit=hit)
    likelihood = apply("times", apply("log", p), y) + apply("times", apply("log1p", -p), 1 - y)
    term = apply("where", apply("ge", p * (1 - p), 0), -likelihood, nan)
    slope = apply("times", 1 / (1 - p), 1 - y) - apply("times", 1 / p, y)
    return RowLoss(term, p, slope, 1 / (p * (1 - p) + 1e-150), hit=hit)


def _poisson(mean: Node, y: Node, _scale: Node, _: float) -> RowLoss:
    log_y = apply("where", apply("gt", y, 0), apply("log", y), 0)
    if mean.op == "exp":
        return RowLoss(2 * (y * (log_y - mean.args[0]) + (mean - y)), mean.args[0], 2 * (mean - y), 2 * mean)
    # A count of zero allows a mean of zero, and its curvature must not hold a fit there.
    logged, weighed = (mean + apply("eq", y, 0) * tiny for tiny in (1e-37, 1e-9))
    term = 2 * (y * (log_y - apply("log", logged)) + (mean - y))
    return RowLoss(term, mean, 2 * (1 - y / logged), 2 / weighed)


def _negative_log(density: Node, _y: Node, _scale: Node, _: float) -> RowLoss:
    """Exponential factors go straight into the logarithm, where no outlier can make them underflow."""
    exponent, rest = ZERO, ONE
    for factor, power in factors(density):
        if factor.op == "exp":
            exponent += power * factor.args[0]
        else:
            rest = rest * factor if power == 1 else rest / factor
    return RowLoss.general(-(exponent + apply("log", rest)))


_DELTA = Option("delta", 1, "where it turns from square to linear", {"gt": 0})
_ALPHA = Option("alpha", 0.5, "which one", {"ge": 0, "le": 1})
_KINDS = (
    LossKind("mse", "mean squared error", _squared, likelihood="normal"),
    LossKind("half_mse", "half mean squared error", _squared, likelihood="normal", factor=0.5),
    LossKind("sse", "sum of squared errors", _squared, likelihood="normal", mean=False),
    LossKind("chi2", "χ²", _squared, likelihood="normal", mean=False, needs_sigma=True),
    LossKind("mae", "mean absolute error", _absolute, smooth=False),
    LossKind("huber", "Huber loss", _huber, option=_DELTA),
    LossKind("quantile", "quantile loss", _quantile, smooth=False, option=_ALPHA),
    LossKind("log_loss", "log loss", _log_loss, "probability", "log"),
    LossKind("poisson", "mean Poisson deviance", _poisson, "count", "deviance"),
    LossKind("nll", "negative log-likelihood", _negative_log, "none", "log", mean=False),
    LossKind("cross_entropy", "cross-entropy", None, "class", "log"),
)
LOSSES = {kind.name: kind for kind in _KINDS}

OWN_LOSS = LossKind("formula", "loss", None, "anything")
OBJECTIVE = LossKind("objective", "objective", None, "none", mean=False)
"""The two whose terms a request writes out."""


@lru_cache(maxsize=256)
def row_loss(name: str, option: float | None, model: Node, y: Node, sigma: Node, weight: Node) -> RowLoss:
    """The named loss of one row. `sigma` and `weight` are columns, or `ONE`."""
    kind = LOSSES[name]
    assert kind.rows is not None
    if option is None:
        option = kind.option.default if kind.option else 0
    if kind.likelihood == "normal":  # The weight goes into the residual, so the loss stays a sum of squares.
        scale = (weight if weight is ONE else apply("sqrt", weight)) / sigma
        return replace(kind.rows(model, y, scale, option), model=model)
    return replace(kind.rows(model, y, ONE / sigma, option), model=model).weighted(weight)
