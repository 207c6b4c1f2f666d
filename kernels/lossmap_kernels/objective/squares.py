"""A loss that is a few squares of straight lines in the parameters."""

from typing import NamedTuple

from lossmap_kernels.arrays import Array, dots


class Squares(NamedTuple):
    """‖basis·(p − reference) + offset‖². It is plain numbers, so a solver's kernel can hold all of it."""

    basis: Array
    offset: Array
    reference: Array

    def residuals(self, points: Array) -> Array:
        return self.basis.dot(points - self.reference) + self.offset

    def slopes(self, points: Array) -> tuple[Array, Array]:
        residuals = self.residuals(points)
        return dots(residuals, residuals), 2 * self.basis.T.dot(residuals)
