"""The profile of a linear predictor, from refits at a few knots.

The best parameters at some cells give a polynomial *sheet*. Along it the loss and its gradient are analytic,
so both are interpolated under the certificate. The gradient bounds how far the sheet lies above the profile.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Protocol, cast, runtime_checkable

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.blas import one_blas_thread
from lossmap_kernels.objective import Objective
from lossmap_kernels.objective.certificate import TOLERANCES, Ellipses
from lossmap_kernels.objective.penalised import Penalised
from lossmap_kernels.solvers.chord import Chord
from lossmap_kernels.solvers.sheet import Sheet
from lossmap_kernels.solvers.starts import Starts
from lossmap_kernels.solvers.tangent import Tangent
from lossmap_kernels.surfaces.interpolation import LEBESGUE, Interpolant, Span, in_turn, series_through
from lossmap_kernels.tiles import Method, cells_per_tile, fill_extents, mesh

_ELLIPSES = Ellipses([1.5, 2, 2.5, 3, 4, 5, 6, 8, 11, 16, 30], rectangles=1)
_LINES = (5, 8, 12)
"""Along each axis, for the sheets that are tried in turn."""
_USUAL_NODES, _MOST_NODES = 14, 60
_LEAST_GAIN = 3
_ERROR = 1e-12
"""Of interpolating, and again of the gradient's doing so, as a share of the least loss."""
_FIXED_SECONDS = 0.015
_ACCURACY_COST = 0.06
"""Of a cell's, as a share of a refit's step."""


@runtime_checkable
class AlongSheets(Protocol):
    def heights_along(self, directions: Array, reaches: Array, heights: Array) -> tuple[Array, Array]:
        """As `Objective.heights`, of the loss and of each entry of its gradient, at sums of some directions.

        The factor of each has a real part within ± its reach, and an imaginary part within ± its height.
        """


@dataclass(frozen=True)
class _PolynomialSheet:
    spans: list[Span]
    series: Array
    """With the parameters along its last dimension."""

    @classmethod
    def through(cls, spans: list[Span], points: Array) -> _PolynomialSheet:
        table = points.T.reshape(*(span.nodes for span in spans), -1)
        return cls(spans, np.moveaxis(series_through(spans, table), 0, -1))

    def __call__(self, axes: list[Array]) -> Array:
        bases = [span.basis(values) for span, values in zip(self.spans, axes, strict=True)]
        points = in_turn(self.series, bases).reshape(self.series.shape[-1], -1)
        points[: len(axes)] = mesh(axes)
        return points


@dataclass(eq=False)
class PolynomialProfile(Method):
    loss: Interpolant
    sheet: _PolynomialSheet
    starts: Starts
    """For refits between the cells."""

    is_exact = False
    name = "interpolated"

    def evaluate(self, axes: list[Array]) -> dict[str, DeviceArray]:
        with one_blas_thread():
            fitted = {f"profiled_{k}": row for k, row in enumerate(self.sheet(axes)[len(axes) :])}
            return {"loss": self.loss(axes), **fitted}

    def extents(self, seconds: float, workers: int, most: int) -> tuple[int, ...]:
        """A squarer tile settles more of an accuracy's rows."""
        side = cells_per_tile(prod(self.shape), seconds, workers, most) ** (1 / len(self.shape))
        return tuple(fill_extents([size], int(side))[0] for size in self.shape)


def polynomial_seconds(objective: Objective, shape: tuple[int, ...]) -> float | None:
    """For estimates: if it should apply."""
    profiled, knots = objective.everything[len(shape) :], _USUAL_NODES ** len(shape)
    has_rest = isinstance(objective, Penalised) and objective.penalty.rest is not None
    is_linear = isinstance(objective.unpenalised or objective, AlongSheets)
    applies = is_linear and not has_rest and Chord.may_serve(objective, profiled)
    if not applies or _LEAST_GAIN * knots > prod(shape):
        return None
    return _FIXED_SECONDS + objective.step_seconds(profiled, 2 * knots) + _cell_seconds(objective, shape)


def _cell_seconds(objective: Objective, shape: tuple[int, ...]) -> float:
    return objective.step_seconds((), int(_ACCURACY_COST * prod(shape)))


def polynomial_profile(objective: Objective, axes: list[Array], optimum: Array) -> PolynomialProfile | None:
    """If one Hessian serves the whole grid, and a sheet of low degree is certain to be close enough."""
    whole, shape = [Span(np.unique(values)) for values in axes], tuple(map(len, axes))
    chord = Chord.at(objective, optimum, objective.everything[len(axes) :])
    if chord is None or any(span.log_sign or not span.has_room for span in whole):
        return None
    tangent = Tangent.at(objective, optimum, len(axes))
    least = float(objective.losses(tangent.optimum)[0])
    for sheet in _ever_closer_sheets(objective, chord, whole, tangent):
        nodes = _nodes(objective, chord, sheet, _ERROR * least)
        if nodes is None or _LEAST_GAIN * prod(nodes) > prod(shape):
            return None
        spans = [replace(span, nodes=count) for span, count in zip(whole, nodes, strict=True)]
        losses, stepped, excess = chord.step(objective, sheet([span.knots for span in spans]))
        loss = Interpolant(spans, losses.reshape(nodes))
        between_knots = (np.sqrt(excess.max()) * LEBESGUE ** len(axes) + np.sqrt(_ERROR * least)) ** 2
        if between_knots + _ERROR * least + loss.rounding < TOLERANCES["float64"] * least:
            closest, lattice = _PolynomialSheet.through(spans, stepped), [span.knots[::-1] for span in spans]
            starts = Starts(tangent, sheet=Sheet.through(objective, lattice, closest(lattice)), chord=chord)
            return PolynomialProfile(shape, _cell_seconds(objective, shape), loss, closest, starts)
    return None


def _ever_closer_sheets(
    objective: Objective, chord: Chord, whole: list[Span], tangent: Tangent
) -> Iterator[_PolynomialSheet]:
    """Through the refits on finer and finer lattices, unless the one Hessian fails."""
    sheet = None
    for lines in _LINES:
        spans, is_first = [replace(span, nodes=lines) for span in whole], sheet is None
        knots = [span.knots for span in spans]
        starts = sheet(knots) if sheet else tangent.starts(objective, mesh(knots))
        fit = chord.refit(objective, starts, 1e-17)
        sheet = _PolynomialSheet.through(spans, fit.points)
        corners = [span.values[[0, -1]] for span in spans]
        if not fit.converged.all() or (is_first and not chord.suits(objective, sheet(corners))):
            return
        yield sheet


def _nodes(objective: Objective, chord: Chord, sheet: _PolynomialSheet, error: float) -> list[int] | None:
    """As many along each axis as keep the loss along a sheet, and its gradient's effect, within an error."""
    *lines, moving = sheet.series.shape
    degrees = np.indices(lines).reshape(len(lines), -1).T
    # In each case one axis leaves the real line. On the ellipse ρ, Tₘ is cosh(m·log ρ + i·m·θ).
    growth = (degrees[:, None, :] * np.log(_ELLIPSES.sizes)[:, None]).reshape(len(degrees), -1)
    data = cast(AlongSheets, objective.unpenalised or objective)
    found = data.heights_along(sheet.series.reshape(-1, moving), np.cosh(growth), np.sinh(growth))
    of_loss, of_gradient = found[0], np.sqrt([*map(chord.excess, found[1].T)])
    share = 2 * len(lines) * LEBESGUE ** (len(lines) - 1)
    counts = [
        _ELLIPSES.terms(heights.reshape(-1, 1, len(lines)), allowed / share)
        for heights, allowed in ((of_loss, error), (of_gradient, np.sqrt(error)))
    ]
    # A penalty's squares are then a polynomial that the knots hold exactly.
    nodes = np.max([*counts, 2 * np.array(lines) - 1], axis=0)
    return nodes.astype(int).tolist() if nodes.max() <= _MOST_NODES else None
