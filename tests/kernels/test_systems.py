"""The linear systems of Newton steps."""

import numpy as np
import pytest

from lossmap_kernels.objective.systems import Arrow, roots


@pytest.mark.parametrize("seed", range(20))
def test_an_arrow_is_the_dense_sum_of_its_blocks(seed):
    random = np.random.default_rng(seed)
    groups, shared, own, points = random.integers([2, 0, 1, 1], [7, 4, 4, 5])
    size = shared + groups * own - 1  # The last group lacks its last parameter.
    numbers = np.append(random.permutation(size), size)
    places = np.hstack([np.tile(numbers[:shared], (groups, 1)), numbers[shared:].reshape(groups, own)])
    slopes = random.normal(size=(points, groups, 9, shared + own))
    blocks, added = slopes.mT @ slopes, random.random(size)
    dense = np.zeros((points, size + 1, size + 1))
    for group, at in enumerate(places):
        dense[:, at[:, None], at] += blocks[:, group]
    dense = dense[:, :-1, :-1] + np.diag(added)

    arrow = Arrow(blocks, places, shared, size).plus(added)
    gradient, damping = random.normal(size=(size, points)), random.random((size, points))
    held = random.random((size, points)) < 0.2
    step = arrow.step(gradient, damping, held)
    for k, (matrix, moves) in enumerate(zip(dense, ~held.T, strict=True)):
        np.testing.assert_allclose(arrow.times(gradient)[:, k], matrix @ gradient[:, k])
        damped = (matrix + np.diag(damping[:, k]))[np.ix_(moves, moves)]
        np.testing.assert_allclose(step[moves, k], np.linalg.solve(damped, -gradient[moves, k]))
    assert not step[held].any()


def test_roots_keep_a_bowl_in_any_units_and_turn_a_saddle_up():
    units = np.array([1e-12, 1, 1e9])
    bowl = np.array([[4, 1, 0.5], [1, 3, -1], [0.5, -1, 2]]) * units * units[:, None]
    factors = roots(np.array([bowl, np.diag([2.0, -8, 0])]))
    np.testing.assert_allclose(factors.mT @ factors, [bowl, np.diag([2, 8, 0])], rtol=1e-12)
