"""A fused step gives what NumPy gives for the same code."""

from typing import NamedTuple

import numpy as np
import pytest

from lossmap_kernels.backends import get_backend
from lossmap_kernels.backends.fusion import (
    among,
    curves_more_than,
    fused,
    iterate,
    on_host,
    only,
    repeat,
)

pytestmark = pytest.mark.quick

FLOATS = "numpy"
AWKWARD = np.array([0.0, 1, -1, 0.3, -2.5, 1e-310, 1e308, np.inf, -np.inf, np.nan])


class Pair(NamedTuple):
    values: np.ndarray
    flags: np.ndarray


class Rules(NamedTuple):
    factor: float
    low: np.ndarray

    def elementwise(self, a, b):
        values = [a + b, a - b, a * b, a / b, -a, abs(a), np.sign(a), np.sqrt(a), a**2, self.factor**3 + a]
        values += [np.maximum(a, b), np.minimum(a, b), np.clip(a, self.low[0], 2), np.where(a < b, a, 7)]
        flags = [a < b, a <= b, a > b, a >= b, a == b, a != b, np.isfinite(a), ~(a < 0) & (b > 0) | (a == 1)]
        return Pair(np.stack(values), np.stack(flags))

    def solve(self, matrices, sides):
        solved = np.linalg.solve(matrices.T, sides.T[:, :, None])[:, :, 0].T
        return Pair(solved, np.stack(curves_more_than(matrices.T, 1.0, 4.0)))

    def halve(self, values):
        def turn(values, was_halved):
            is_large = values > 1
            return (values > 2).any(axis=0), np.where(is_large, values / 2, values), was_halved | is_large

        values, was_halved = repeat(turn, 5, values, values < self.low)
        return Pair(np.where(was_halved[0], among(was_halved[0], np.sqrt, values[0]), values), was_halved)

    def pair(self, values, flags):
        return Pair(values, flags != 0)

    def grow(self, pair):
        return Pair(self.factor * pair.values, ~pair.flags)


RULES = Rules(1.5, np.array([[-1.0], [0.5]]))


@pytest.fixture
def place(backend):
    """`numpy` would compare NumPy with itself, so it stands for Python's floats."""
    with np.errstate(all="ignore"), get_backend(backend).session():
        yield backend


def fused_in(place, rules=RULES):
    return fused(rules, get_backend(place), is_alone=place == FLOATS)


def both(place, method, *arrays):
    """Floats take the runs one at a time."""
    runs, call = arrays[0].shape[-1], getattr(fused_in(place), method)
    spans = [slice(k, k + 1) for k in range(runs)] if place == FLOATS else [slice(None)]
    parts = [on_host(call(*(array[..., span] for array in arrays))) for span in spans]
    found = Pair(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))
    expected = getattr(RULES, method)(*arrays)
    assert found.flags.dtype == bool and np.array_equal(found.flags, expected.flags)
    return found.values, expected.values


def test_every_operation_treats_awkward_numbers_as_numpy_does(place):
    a, b = (each.ravel() for each in np.meshgrid(AWKWARD, AWKWARD))
    np.testing.assert_array_equal(*both(place, "elementwise", a, b))


@pytest.mark.parametrize("size", [1, 5])
def test_small_systems_are_solved_and_judged_as_by_lapack(place, size):
    random = np.random.default_rng(size)
    roots = random.normal(size=(70, size + 6, size))
    found, expected = both(place, "solve", (roots.mT @ roots).T, random.normal(size=(size, 70)))
    np.testing.assert_allclose(found, expected, rtol=1e-11)


def test_a_loop_ends_for_each_run_when_that_is_done_or_its_turns_are_up(place):
    values = np.random.default_rng(0).lognormal(1, 2.5, (2, 70))
    assert values.max() > 2**6 and values.max(axis=0).min() < 1
    np.testing.assert_array_equal(*both(place, "halve", values))


def test_a_state_goes_from_step_to_step_and_to_the_host_and_back(place):
    runs = 1 if place == FLOATS else 3
    rules, first = fused_in(place), Pair(np.arange(2.0 * runs).reshape(2, runs), np.ones(runs, bool))
    state, values = iterate(rules.grow, rules.pair(*first), 3, None)
    np.testing.assert_array_equal(values, [1.5**k * first.values for k in (1, 2, 3)])
    last = on_host(state if place == FLOATS else only(state, np.array([runs - 1])))
    assert (last.values.tolist(), last.flags.tolist()) == (values[-1, :, -1:].tolist(), [False])


def test_a_branch_on_a_runs_values_is_refused_and_not_guessed():
    class Branching(NamedTuple):
        def step(self, values):
            return values if values > 0 else -values

    with pytest.raises(TypeError, match="cannot branch"):
        fused_in(FLOATS, Branching()).step(np.ones(1))
