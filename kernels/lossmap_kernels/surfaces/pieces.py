"""The `condensed` and `interpolated` methods: a grid in pieces, each by its quickest certified way."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import isqrt, prod
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.blas import one_blas_thread
from lossmap_kernels.objective import Objective
from lossmap_kernels.objective.condensation import Condensation
from lossmap_kernels.objective.condensed import Condensed
from lossmap_kernels.surfaces.exact import exact_method
from lossmap_kernels.surfaces.interpolation import Interpolant, Span, box_of
from lossmap_kernels.surfaces.knots import KnotWork, losses_on
from lossmap_kernels.threads import check_cancelled
from lossmap_kernels.tiles import Method, cells_per_tile, fill_extents

_LEAST_SQUARE = 64 * 64
_LONGEST_SIDE = 4096
"""Of a tile with several long axes. It takes the polynomials for each value along them."""


class Way(NamedTuple):
    """How to fill a box."""

    spans: list[Span]
    summing: float
    """The seconds of the kernels."""
    preparing: float = 0
    """Those of condensing, and of finding the series."""
    products: float = 0
    error: float = 0
    """What interpolating leaves out."""
    condensation: Condensation | None = None
    restless: float | None = None
    """If only the steady rows are interpolated: the seconds of summing the others at every cell."""

    @property
    def seconds(self) -> float:
        return self.summing + self.preparing + self.products + (self.restless or 0)

    @property
    def interpolates(self) -> bool:
        return any(span.nodes for span in self.spans)

    @property
    def is_exact(self) -> bool:
        return not (self.interpolates or self.condensation)


class _Piece:
    def __init__(self, objective: Objective, way: Way, dtype: str, tolerance: float, work: KnotWork) -> None:
        self.spans, self.is_exact, self.dtype = way.spans, way.is_exact, dtype
        self.objective = summed = _condensed(objective, way.condensation)
        self.offset, self.floor, self.restless, identity = 0.0, 0.0, np.empty(0), b""
        if isinstance(summed, Condensed):
            self.offset, self.floor, summed = summed.offset, summed.floor, summed.few
            identity = summed.rows.targets.tobytes()
        elif way.restless is not None:
            summed, self.restless = objective.parted(box_of([span.values for span in way.spans]))
            identity = self.restless.tobytes()
        knots = [span.knots for span in way.spans]
        self.source: Method | Interpolant
        self.source = exact_method(summed, tuple(map(len, knots)), dtype if way.is_exact else "float64")
        if way.interpolates:
            losses = work.losses(self.source, knots, objective.backend, identity)
            self.source = Interpolant(way.spans, losses + self.offset)
            error = way.error + self.source.rounding + self.source.shorten(way.error / 4)
            self.floor = np.maximum(self.floor, error / tolerance)

    def holds(self, axes: list[Array]) -> list[Array]:
        pairs = zip(self.spans, axes, strict=True)
        return [
            np.flatnonzero((span.values[0] <= values) & (values <= span.values[-1])) for span, values in pairs
        ]

    def losses(self, axes: list[Array]) -> Array:
        """A cell whose loss is too near zero for the error is summed after all."""
        if isinstance(self.source, Interpolant):
            losses = self.source(axes)
        else:
            losses = losses_on(self.source, axes, self.objective.backend) + self.offset
        if len(self.restless):
            losses += self._of_restless_rows(axes)
        if not (self.is_exact or losses.min() >= self.floor):
            doubted = np.nonzero(~(np.abs(losses) >= self.floor))
            points = np.array([values[at] for values, at in zip(axes, doubted, strict=True)])
            losses[doubted] = self.objective.losses(points)
        return losses

    def _of_restless_rows(self, axes: list[Array]) -> Array:
        """They are gathered for each tile, since those of all the pieces can be several times the data."""
        sample, shape = self.objective.over(self.restless), tuple(len(span.values) for span in self.spans)
        estimate = losses_on(exact_method(sample, shape, self.dtype), axes, sample.backend)
        return estimate * (len(sample.rows) / len(self.objective.rows))


def _condensed(objective: Objective, plan: Condensation | None) -> Objective:
    """Clumped rows may not come to as few as planned, and a weighted row costs more than a plain one."""
    condensed = objective.condensed(plan) if plan else objective
    is_no_gain = isinstance(condensed, Condensed) and len(condensed.few.rows) > 0.8 * len(objective.rows)
    return objective if is_no_gain else condensed


def _box_at(places: list[Array]) -> tuple[Array | slice, ...]:
    """As slices wherever the axes are in order, which is ten times as fast."""
    if all(at[-1] - at[0] == len(at) - 1 for at in places):
        return tuple(slice(at[0], at[-1] + 1) for at in places)
    return np.ix_(*places)


@dataclass(eq=False)
class Pieces(Method):
    objective: Objective
    """With the loss as its only score."""
    ways: list[Way]
    dtype: str
    tolerance: float
    accuracy: Method | None
    """A count is not smooth, so it has a pass of its own over the rows."""
    exact_seconds: float
    _pieces: list[_Piece] = field(default_factory=list)

    is_exact = False

    @property
    def name(self) -> str:
        """Until it is built, by the plan."""
        built = [isinstance(piece.objective, Condensed) for piece in self._pieces]
        if any(built or (way.condensation for way in self.ways)):
            return "condensed"
        return "interpolated" if any(way.interpolates for way in self.ways) else "direct"

    @property
    def kernel_seconds(self) -> float:
        """A faster back end may also do without any shortcut."""
        summing = sum(way.summing + (way.restless or 0) for way in self.ways)
        summing += self.accuracy.seconds if self.accuracy else 0
        return max(summing, self.seconds - self.exact_seconds / 6)

    def build(self, work: KnotWork) -> None:
        """It must come before any tile."""
        with one_blas_thread():
            for way in self.ways[len(self._pieces) :]:
                check_cancelled()
                self._pieces.append(_Piece(self.objective, way, self.dtype, self.tolerance, work))

    def evaluate(self, axes: list[Array]) -> dict[str, DeviceArray]:
        with one_blas_thread():
            layers = {"loss": self._losses(axes)}
        if self.accuracy:
            layers["accuracy"] = losses_on(self.accuracy, axes, self.objective.backend)
            layers["accuracy"][~np.isfinite(layers["loss"])] = np.nan
        return layers

    def _losses(self, axes: list[Array]) -> Array:
        if len(self._pieces) == 1:
            return self._pieces[0].losses(axes)
        losses = np.empty(tuple(map(len, axes)))
        for piece in self._pieces:
            if all(map(len, places := piece.holds(axes))):
                losses[_box_at(places)] = piece.losses(
                    [values[at] for values, at in zip(axes, places, strict=True)]
                )
        return losses

    def extents(self, seconds: float, workers: int, most: int) -> tuple[int, ...]:
        seconds -= sum(way.preparing + way.summing * way.interpolates for way in self.ways)
        if isinstance(source := self._pieces[0].source, Method) and len(self.ways) == 1 and not self.accuracy:
            return source.extents(seconds, workers, most)
        cells = cells_per_tile(prod(self.shape), seconds, workers, most)
        if prod(self.shape) <= 16 * max(self.shape):
            return fill_extents(self.shape, cells)
        if not (self.accuracy or any(way.restless for way in self.ways)):
            return _even_extents(self.shape, _LONGEST_SIDE, cells)
        # In a squarer tile more rows are settled, and the others are summed with more hoisted.
        cells = max(cells, _LEAST_SQUARE)
        return _even_extents(self.shape, isqrt(cells), cells)


def _even_extents(shape: tuple[int, ...], longest: int, cells: int) -> tuple[int, ...]:
    return fill_extents([fill_extents([size], longest)[0] for size in shape], cells)
