"""Every kind of kernel, on one back end and on `numpy`: whether they agree."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.backends.base import Backend, Kernel
from lossmap_kernels.backends.fusion import fused, repeat
from lossmap_kernels.backends.numpy import NumpyBackend
from lossmap_kernels.backends.program import Program, program
from lossmap_kernels.errors import UnavailableError
from lossmap_kernels.symbolic.calculus import jacobian
from lossmap_kernels.symbolic.graph import apply, column, parameter
from lossmap_kernels.symbolic.operators import FUNCTIONS, OPERATORS

FAILED_TRIAL = "it failed the trial"
"""How the reason begins where a back end is present, and wrong."""

_TOLERANCES = {"float64": 1e-12, "float32": 1e-4}
"""Relative, of each value. No sum here has terms of both signs."""

_X, _Y, _A, _B, _FIXED = column(0), column(1), parameter(0), parameter(1), parameter(2)
_RESIDUAL = _FIXED * apply("exp", -_A * _X) + apply("tanh", _A * _X + apply("sqrt", _B * _X)) + _Y
_SQUARE = _RESIDUAL * _RESIDUAL
"""It has something to hoist at each level."""
_LOG_LOSS = apply("softplus", _A * _X - _B * _Y)

SURFACES = {dtype: program((_SQUARE,), (0,), (1,), False, dtype) for dtype in _TOLERANCES}
FIT = program((_SQUARE, *(slope * slope for slope in jacobian(_RESIDUAL, (0, 1)))), (), (0, 1), True)

_WIDE_SIZES = (300, 35, 37), (70, 5, 11)
_TALL_SIZES = (4200, 2, 3), (70, 1, 5)
"""Rows, outer and inner points: ragged, for several chunks and blocks and for part of one."""


@dataclass(frozen=True)
class Case:
    name: str
    answer: Callable[[Backend], Array]
    dtype: str = "float64"


@dataclass(frozen=True)
class Outcome:
    name: str
    error: float
    """The largest relative difference from `numpy`."""
    fault: str | None = None
    """Why it failed, if it did."""


def points(parameters: tuple[int, ...], count: int) -> Array:
    """Values for these parameters, at which every function is defined."""
    values = [np.linspace(0.1 + 0.1 * k, 0.9 - 0.2 * k, count) for k in parameters]
    return np.array(values) if values else np.empty((0, 1))


def bound(backend: Backend, sums: Program, rows: int, is_streamed: bool = False) -> Kernel:
    """A kernel over made-up rows, which are the same every time."""
    columns = list(np.random.default_rng(0).uniform(0.1, 1, (2, rows)))
    return backend.bind(sums, columns if is_streamed else backend.hold(columns), np.array([0, 0, 1.5]))


def _sums(sums: Program, backend: Backend, is_streamed: bool = False) -> Array:
    found = []
    for rows, outers, inners in _TALL_SIZES if sums.tall else _WIDE_SIZES:
        kernel = bound(backend, sums, rows, is_streamed)
        found.append(backend.to_host(kernel(points(sums.outer, outers), points(sums.inner, inners))))
    return np.concatenate(found, axis=None)


def _product(dtype: str, backend: Backend) -> Array:
    matrix = backend.to_device(np.random.default_rng(0).uniform(0.1, 1, (33, 70)).astype(dtype))
    return backend.to_host(matrix @ matrix.T)


def _lowest(backend: Backend) -> Array:
    layer = backend.to_device(np.random.default_rng(0).uniform(0.1, 1, (70, 90)))
    return np.array([int(layer.argmin()), float(layer.max())])


class _Stepper(NamedTuple):
    """With a small solve and a loop, as a refit has."""

    damping: float

    def step(self, values: Array) -> Array:
        def turn(values: Array) -> tuple[Array, Array]:
            matrices = values.T[:, :, None] * values.T[:, None] + self.damping * np.eye(len(values))
            solved = np.sqrt(np.linalg.solve(matrices, values.T[:, :, None])[:, :, 0].T)
            return solved[0] > 0, np.where(values < 2, solved, np.nan)

        return repeat(turn, 3, values)[0]


def _step(backend: Backend) -> Array:
    return backend.to_host(fused(_Stepper(0.5), backend).step(points((0, 1, 2), 70)))


def _of_sums(name: str, sums: Program) -> Case:
    return Case(f"{name}, {sums.dtype}", partial(_sums, sums), sums.dtype)


def short_cases() -> Iterator[Case]:
    """Four kernels, a matrix product and a reduction."""
    yield from (_of_sums("wide, hoisted", surface) for surface in SURFACES.values())
    yield Case("a fit's sums", partial(_sums, FIT))
    yield Case("a solver's step", _step)
    yield Case("matrix product, float64", partial(_product, "float64"))
    yield Case("lowest cell", _lowest)


def all_cases() -> Iterator[Case]:
    yield from short_cases()
    functions = tuple(apply(name, *(_A * _X, _B * _Y, _X)[: OPERATORS[name].arity]) for name in FUNCTIONS)
    for dtype in _TOLERANCES:
        yield _of_sums("wide", program((_SQUARE,), (), (0, 1), False, dtype))
        yield _of_sums("tall, hoisted", program((_SQUARE,), (0,), (1,), True, dtype))
        yield _of_sums("tall", program((_SQUARE,), (), (0, 1), True, dtype))
        yield _of_sums("log-loss", program((_LOG_LOSS,), (0,), (1,), False, dtype))
        yield _of_sums("every function", program(functions, (), (0, 1), True, dtype))
    yield Case("rows sent from the host", partial(_sums, FIT, is_streamed=True))
    yield Case("matrix product, float32", partial(_product, "float32"), "float32")


def compare(backend: Backend, case: Case) -> Outcome:
    expected = case.answer(NumpyBackend())
    try:
        with backend.session():
            found = case.answer(backend)
    except Exception as error:  # Drivers and compilers fail in ways that share no base class.
        return Outcome(case.name, np.nan, f"{type(error).__name__}: {' '.join(str(error).split())}")
    difference = float(np.max(np.abs(found - expected) / np.where(expected == 0, 1, np.abs(expected))))
    agrees = difference <= _TOLERANCES[case.dtype]  # NaN does not.
    return Outcome(case.name, difference, None if agrees else f"it differs from numpy by {difference:.1e}")


def require_agreement(backend: Backend) -> None:
    for case in short_cases():
        if fault := compare(backend, case).fault:
            raise UnavailableError(f"{FAILED_TRIAL} {case.name!r} on {backend.device}: {fault}")
