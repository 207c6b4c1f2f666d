"""What all objectives share that stand in front of another."""

from abc import abstractmethod
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective.protocol import Objective


def handed_on(path: str) -> Any:
    """A property or method that is another object's. The base class has its type."""
    return property(attrgetter(path))


@dataclass(eq=False)
class Wrapper(Objective):
    """The structure and the rows are those of the objective inside."""

    score_names = handed_on("inner.score_names")
    unpenalised = handed_on("inner.unpenalised")
    shortcut = handed_on("inner.shortcut")
    constraints = handed_on("inner.constraints")
    is_convex = handed_on("inner.is_convex")
    linear_subset = handed_on("inner.linear_subset")
    prior = handed_on("inner.prior")
    residuals = handed_on("inner.residuals")
    as_squares = handed_on("inner.as_squares")
    condensation = handed_on("inner.condensation")
    has_kernels = handed_on("inner.has_kernels")
    choose_backend = handed_on("inner.choose_backend")

    @property
    @abstractmethod
    def inner(self) -> Objective: ...

    def around(self, inner: Objective) -> Objective:
        """The same loss, given another form of the inner one. A mere shortcut has nothing to add to it."""
        return inner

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

    def likeness(self, near: Array) -> Objective | None:
        inner = self.inner.likeness(near)
        return inner and self.around(inner)
