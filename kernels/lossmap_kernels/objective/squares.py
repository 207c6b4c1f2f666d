"""A loss that is a few squares of straight lines in the parameters."""

from typing import NamedTuple

from lossmap_kernels.arrays import Array, dots
from lossmap_kernels.triangles import is_deficient


class Squares(NamedTuple):
    """‖basis·(p − reference) + offset‖². It is plain numbers, so a solver's kernel can hold all of it."""

    basis: Array
    """An upper triangle, over a row of zeros."""
    offset: Array
    reference: Array

    def residuals(self, points: Array) -> Array:
        return self.basis.dot(points - self.reference) + self.offset

    def gains(self, points: Array) -> Array | None:
        """By how much each loss is above the least, unless a parameter repeats the others."""
        if is_deficient(self.basis[:-1]):
            return None
        reducible = self.residuals(points)[:-1]
        return dots(reducible, reducible)

    def slopes(self, points: Array) -> tuple[Array, Array]:
        residuals = self.residuals(points)
        return dots(residuals, residuals), 2 * self.basis.T.dot(residuals)
