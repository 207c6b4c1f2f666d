"""What all objectives share that stand in front of another."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective.bounds import Bounds, Free
from lossmap_kernels.objective.condensation import Condensation, Demand
from lossmap_kernels.objective.prior import Guess, Prior
from lossmap_kernels.objective.protocol import Objective


@dataclass(eq=False)
class Wrapper(Objective):
    """The structure and the rows are those of the objective inside."""

    @property
    @abstractmethod
    def inner(self) -> Objective: ...

    def around(self, inner: Objective) -> Objective:
        """The same loss, given another form of the inner one. A mere shortcut has nothing to add to it."""
        return inner

    @property
    def score_names(self) -> tuple[str, ...]:
        return self.inner.score_names

    @property
    def unpenalised(self) -> Objective | None:
        return self.inner.unpenalised

    @property
    def shortcut(self) -> str:
        return self.inner.shortcut

    @property
    def constraints(self) -> int:
        return self.inner.constraints

    def is_convex(self, free: Free) -> bool:
        return self.inner.is_convex(free)

    def linear_subset(self, candidates: Sequence[int], given: Free = ()) -> Free:
        return self.inner.linear_subset(candidates, given)

    def prior(self, free: Free, bounds: Bounds, guess: Guess) -> Prior:
        return self.inner.prior(free, bounds, guess)

    def residuals(self, point: Array) -> Array:
        return self.inner.residuals(point)

    def as_squares(self) -> Objective:
        return self.inner.as_squares()

    def by_rows(self) -> Objective:
        return self.around(self.inner.by_rows())

    @property
    def unreduced(self) -> Objective:
        return self.around(self.inner.unreduced)

    def over(self, which: Array | slice) -> Any:
        return self.around(self.inner.over(which))

    def thinned(self, rows: int) -> Any:
        return self.around(self.inner.thinned(rows))

    def sketch(self, rows: int) -> Objective:
        return self.around(self.inner.sketch(rows))

    def condensation(self, demand: Demand) -> Condensation | None:
        return self.inner.condensation(demand)

    @property
    def has_kernels(self) -> bool:
        return self.inner.has_kernels

    def choose_backend(self, numpy_seconds: float, kernels: int) -> str:
        return self.inner.choose_backend(numpy_seconds, kernels)
