"""A loss over some rows as a function of the moving parameters: all that a solver knows of a model.

*Points* are an array with a row for each moving parameter and a column for each point. `free` names the
parameters to differentiate by. A matrix for each point has the points as its first dimension.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from lossmap_kernels.arrays import EPSILON, Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.objective.bounds import Bounds, Free
from lossmap_kernels.objective.certificate import Enclosure
from lossmap_kernels.objective.condensation import Condensation, Demand
from lossmap_kernels.objective.prior import Guess, Prior
from lossmap_kernels.objective.rows import Rows
from lossmap_kernels.objective.squares import Squares
from lossmap_kernels.objective.systems import System, roots, upward, with_slope
from lossmap_kernels.symbolic.losses import LossKind
from lossmap_kernels.threads import Once, once
from lossmap_kernels.tiles import Method
from lossmap_kernels.triangles import eliminate, upper_factor


@dataclass(eq=False)
class Objective(ABC, Once):
    """Only `losses` is required. The rest falls back on it, and a model overrides what it can do better."""

    rows: Rows
    kind: LossKind
    reference: Array
    """A point to measure steps from: the axes first, then the profiled parameters."""
    backend: str = "numpy"
    scale: float = 0
    """What turns the weighted sum over the rows into the loss; by default as its kind says."""
    limits: Bounds | None = field(default=None, kw_only=True)

    reads_rows = True
    """False where the rows have been reduced once and for all, so that a point costs next to nothing."""
    has_closed_form = False
    """True where, besides, the loss is no more than a few squares."""
    is_exact = True
    """False where a shortcut may have cost the last digits of a loss."""
    shortcut = "condensed"
    """The method that it is then reported as."""
    is_pointwise = True
    """False where the last digits at a point depend on which others are taken with it."""
    farthest = np.inf
    """How many times its own size a parameter may be moved, just to see what happens there."""

    def __post_init__(self) -> None:
        if not self.scale:
            self.scale, outputs = self.kind.factor, self.rows.targets[0].size
            if self.kind.mean:
                self.scale = self.scale / outputs / self.rows.total_weight()

    @property
    def basics(self) -> tuple[Rows, LossKind, Array, str, float]:
        """The first fields of any objective that stands for the same loss."""
        return self.rows, self.kind, self.reference, self.backend, self.scale

    @property
    def moving(self) -> int:
        return len(self.reference)

    @once
    def everything(self) -> Free:
        return tuple(range(len(self.reference)))

    @once
    def bounds(self) -> Bounds:
        """No fit goes beyond them."""
        return self.limits or Bounds.none(self.moving)

    def complete(self, cells: Array, rest: Array | None = None) -> Array:
        """Points from the axes' values and the profiled parameters', which default to the reference."""
        points = np.empty((self.moving, cells.shape[1]))
        points[: len(cells)] = cells
        points[len(cells) :] = self.reference[len(cells) :, None] if rest is None else rest
        return points

    # Values and derivatives.

    @abstractmethod
    def losses(self, points: Array) -> Array: ...

    def scores(self, points: Array) -> dict[str, Array]:
        """Each of `score_names`."""
        return {"loss": self.losses(points)}

    def slopes(self, points: Array, free: Free) -> tuple[Array, Array]:
        """The loss and its gradient."""
        return self.losses(points), self._differences(self.losses, points, free, 6e-6)

    @property
    def closed_form(self) -> Squares:
        """The whole loss, if it `has_closed_form`."""
        raise NotImplementedError

    def workplace(self, free: Free, wants_matrices: bool = False) -> str:
        """The back end on which a solver should keep its state.

        `slopes`, and if so wanted `normal` and `system`, take points in its memory and answer in kind.
        """
        name = get_backend(self.backend).name
        return "numpy" if name == "cuda" else name

    def precise_gradient(self, point: Array, free: Free) -> Array:
        """At one point, with as little rounding as can be."""
        return self.slopes(point[:, None], free)[1][:, 0]

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        """The loss, its gradient, and the Hessian if `exact`, or else a stand-in that never curves down."""
        hessians = self._differences(lambda moved: self.slopes(moved, free)[1], points, free, 1e-4).T
        hessians = (hessians + hessians.mT) / 2
        loss, gradient = self.slopes(points, free)
        return loss, gradient, hessians if exact else upward(hessians, gradient, points[list(free)])

    def system(self, points: Array, free: Free) -> tuple[Array, Array, System]:
        """`normal`, with its matrices in the form that is quickest to solve."""
        loss, gradient, matrices = self.normal(points, free)
        return loss, gradient, System(matrices)

    def triangles(self, points: Array, free: Free, among: int = 0) -> Array:
        """At each point the R for which the loss, a step d away, is ‖R·(d, 1)‖² up to a constant.

        That is Gauss-Newton's model of it. For a squared loss that is linear in `free` it is exact.
        Points that are a tile's part of `among` in all are treated alike whatever the tile's size.
        """
        return triangles_of(*self.normal(points, free, exact=True)[1:])

    def newton(self, points: Array, free: Free) -> tuple[Array, Array]:
        """The Gauss-Newton step and what it should gain, accurate however ill-conditioned the problem."""
        triangles = self.triangles(points, free)
        coefficients = eliminate(triangles, len(free))[0]
        explained = triangles[:, :, :-1] @ coefficients
        return -coefficients[:, :, 0].T, (explained * explained).sum(axis=(1, 2))

    def kinks(self, point: Array, free: Free) -> Iterator[Array]:
        """For a loss that has them, a block of rows at a time.

        A block has lines for the residual, the loss's slope below and above the kink, and the Jacobian.
        """
        return iter(())

    def from_kinks(self, point: Array) -> Array:
        """How far a point is from each of those that `softened` rounds off, in the units of its width."""
        return np.empty(0)

    def _differences(
        self, function: Callable[[Array], Array], points: Array, free: Free, share: float
    ) -> Array:
        """Central differences over this share of each parameter's size, or one-sided ones at a bound."""
        slopes = []
        for k in free:
            step = share * np.maximum(np.abs(points[k]), self.least_size(k))
            below, above = points.copy(), points.copy()
            below[k] = np.maximum(points[k] - step, np.minimum(points[k], self.bounds.low[k]))
            above[k] = np.minimum(points[k] + step, np.maximum(points[k], self.bounds.high[k]))
            slopes.append((function(above) - function(below)) / (above[k] - below[k]))
        return np.array(slopes)

    def least_size(self, k: int) -> float:
        """A parameter that is nearer zero than this is so by accident, and not for its units."""
        return 1e-2

    # Structure.

    @property
    def kinked(self) -> Free:
        """The parameters in which the loss has a kink at zero. There its gradient is the gentlest one."""
        return ()

    @property
    def unpenalised(self) -> Objective | None:
        """The loss without its penalty, if it has one."""
        return None

    @property
    def constraints(self) -> int:
        """How many measurements of parameters the loss holds, besides the rows."""
        return 0

    @property
    def score_names(self) -> tuple[str, ...]:
        """`loss` and, for a classifier, `accuracy`."""
        return ("loss",)

    def is_convex(self, free: Free) -> bool:
        """Whether there is certainly only one basin."""
        return False

    def linear_subset(self, candidates: Sequence[int], given: Free = ()) -> Free:
        """As many candidates as leave the loss quadratic along with `given`, preferring earlier ones."""
        return ()

    def is_quadratic(self, free: Free) -> bool:
        return self.linear_subset(free) == free

    def is_solvable(self, free: Free) -> bool:
        """Whether their best values come straight from `triangles`."""
        is_bounded = self.limits is not None and len(self.limits.unbounded(free)) < len(free)
        return not is_bounded and self.is_quadratic(free)

    def prior(self, free: Free, bounds: Bounds, guess: Guess) -> Prior:
        return Prior(self.rows, free, bounds, guess)

    def residuals(self, point: Array) -> Array:
        """Each row's, in proportion to its noise; zeros if the model cannot tell them."""
        return np.zeros(len(self.rows))

    @once
    def rounding(self) -> float:
        """A loss that is as good as zero."""
        rows = self.rows
        if self.kind.target != "number":
            return 1e-13
        sizes = EPSILON * np.abs(rows.take(rows.targets))
        if rows.sigma is not None:
            sizes /= rows.take(rows.sigma)
        terms = sizes**2 if self.kind.smooth else sizes
        total = self.scale * np.sum(terms if rows.weights is None else terms * rows.take(rows.weights))
        return float(total) if total < np.inf else 0

    @property
    def negligible(self) -> float:
        """A difference between two losses that may be nothing but rounding."""
        return 1e4 * self.rounding

    # The same loss in other forms.

    def on(self, backend: str) -> Objective:
        """On a back end, in the form that takes the fewest passes over the rows."""
        return self if backend == self.backend else replace(self, backend=backend)

    def by_rows(self) -> Objective:
        """Without shortcuts, for the last digits. Only this form has `precise_gradient` and `kinks`."""
        return self

    @property
    def unreduced(self) -> Objective:
        """In the form that sums every row at every point, on the same back end."""
        return self

    def only(self, score: str) -> Objective:
        """With one of its scores as the loss, and no other."""
        return self

    def as_squares(self) -> Objective:
        """The model under a squared loss, by which its linear parameters can be solved for."""
        return self

    def softened(self, width: float) -> Objective:
        """Of a smooth kind, with the kinks rounded off over this width."""
        return self

    def recentred(self, free: Free) -> Frame:
        """In coordinates that hold the model in place at the middle of the data, by changing `free` ones."""
        return Frame(self, np.copy, np.asarray)

    def over(self, which: Array | slice) -> Self:
        """An unbiased estimate from some of the rows."""
        rows = self.rows.subset(which)
        return replace(self, rows=rows, scale=self.scale * len(self.rows) / len(rows))

    def thinned(self, rows: int) -> Self:
        """The estimate from at most this many rows, drawn the same way each time."""
        if len(self.rows) <= rows:
            return self
        return self.over(np.sort(np.random.default_rng(0).choice(len(self.rows), rows, replace=False)))

    def sketch(self, rows: int) -> Objective:
        """A stand-in for a search to explore. It may lack a constant, and costs no more than `thinned`."""
        return self.thinned(rows)

    def likeness(self, near: Array) -> Objective | None:
        """A far cheaper loss, equal at one point and close wherever the model is broad. It is uncertified."""
        return None

    def epoch(self, size: int, shuffle: Callable[[int], Array]) -> Iterator[Self]:
        """The estimates from the rows in a fresh order, cut into batches, the last of which may be short."""
        if size >= len(self.rows):
            return iter([self])
        order = shuffle(len(self.rows))
        return (self.over(order[first : first + size]) for first in range(0, len(order), size))

    # What the certified shortcuts ask. A model that cannot bound itself off the real axis has neither.

    @property
    def is_analytic(self) -> bool:
        """Whether `heights` or `condensation` may come to anything."""
        return False

    @property
    def operations(self) -> int:
        """About how many a certificate has to enclose."""
        return 0

    @property
    def is_condensable(self) -> bool:
        """Whether condensing is likely to work, wherever the parameters turn out to be."""
        return False

    def heights(self, parameters: Sequence[Enclosure]) -> Array:
        """The most that |Im loss| reaches, for complex parameters; infinity unless the loss is analytic."""
        return np.array(np.inf)

    @property
    def has_steady_rows(self) -> bool:
        """Whether it has kinks, and can tell which rows stay on one side of them all throughout a box."""
        return False

    def steady_heights(self, parameters: Sequence[Enclosure]) -> Array:
        """As `heights`, of those rows' part of the loss, whichever they are."""
        raise NotImplementedError

    def parted(self, box: Bounds) -> tuple[Objective, Array]:
        """The steady rows' part of the loss, which is smooth, and the numbers of the *restless* others."""
        raise NotImplementedError

    def condensation(self, demand: Demand) -> Condensation | None:
        """What condensing the rows for a demand would come to. It costs little to ask."""
        return None

    def condensed(self, condensation: Condensation) -> Objective:
        return self

    def is_certified(self, points: Array) -> bool:
        """Whether it has condensed its rows for boxes that hold all the points."""
        return False

    # Speed. Seconds are those of one thread.

    def grid_method(self, shape: tuple[int, ...], dtype: str) -> Method | None:
        """A way to score a grid that is faster than listing its cells as points."""
        return None

    @property
    def has_kernels(self) -> bool:
        """Whether `choose_backend` has left `numpy` for this model before, and so will again."""
        return False

    def choose_backend(self, numpy_seconds: float, kernels: int) -> str:
        """Where `auto` should run stages that would take NumPy so long in all. It may be `LATER`."""
        return "numpy"

    @property
    def calls(self) -> int:
        """How many passes over some rows one evaluation takes."""
        return 1

    @property
    def refit_values(self) -> int:
        """How many numbers a refit holds for each point."""
        return self.moving**2

    def prepare(self) -> None:
        """Do now, on every core, what all the tiles would otherwise wait for."""

    def step_seconds(self, free: Free, points: int) -> float:
        """For `slopes`."""
        return (1 + 2 * len(free)) * (2e-5 + 1e-8 * len(self.rows) * points)

    def normal_seconds(self, free: Free, points: int) -> float:
        """For `normal`, with the solve that follows it."""
        return (1 + 2 * len(free)) * self.step_seconds(free, points)

    def factor_seconds(self, free: Free, points: int) -> float:
        """For `triangles`."""
        return self.normal_seconds(free, points)


class Frame(NamedTuple):
    """An objective in other coordinates, with the maps of points to and from them."""

    objective: Objective
    inward: Callable[[Array], Array]
    outward: Callable[[Array], Array]

    def moved(self, points: Array, which: Sequence[int], values: Array) -> Array:
        """Points with new values for some parameters, and the others following as the frame has them."""
        inner = np.broadcast_to(self.inward(points), (len(points), values.shape[-1])).copy()
        inner[list(which)] = values
        return self.outward(inner)


def triangles_of(gradient: Array, hessians: Array) -> Array:
    """Those whose quadratic models have these derivatives, and no constant."""
    table = np.zeros((len(hessians), len(gradient) + 1, len(gradient) + 1))
    table[:, :-1, :-1] = roots(hessians / 2)
    return with_slope(upper_factor(table), gradient)


def as_scores(means: DeviceArray) -> dict[str, DeviceArray]:
    """A stack of the loss and any accuracy, by name. There is no accuracy where the loss is not finite."""
    if len(means) > 1:
        means[1][~np.isfinite(means[0])] = np.nan
    return dict(zip(("loss", "accuracy"), means, strict=False))
