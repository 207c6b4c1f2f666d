"""Condensed rows sum polynomials as the real ones do, and a certificate's bound holds."""

import numpy as np
import pytest
from numpy.polynomial import chebyshev

from lossmap_kernels.models.formula.quadrature import Weighted, gauss_rows
from lossmap_kernels.objective.certificate import Ellipses
from lossmap_kernels.symbolic.evaluation import enclose, evaluate
from lossmap_kernels.symbolic.graph import apply, parameter


@pytest.mark.parametrize("seed", range(12))
def test_a_rule_sums_polynomials_as_its_rows_do(seed):
    random = np.random.default_rng(seed)
    rows, centres = random.choice([5, 40, 3000, 40_000]), random.uniform(-1, 1, random.choice([1, 3, 300]))
    x = np.clip(random.choice(centres, rows) + random.normal(size=rows) * 10 ** random.uniform(-12, 0), -1, 1)
    y, weights = 5 + x + random.normal(size=rows), 10 ** random.uniform(-seed, seed, rows)
    edges, is_smooth = np.array([-1, -0.3, 0.5, 1]), np.array([True, seed % 2 == 0, True])
    (places, targets, totals), _ = gauss_rows(Weighted(x, y, weights), edges, is_smooth, 16)
    assert (totals > 0).all()
    assert x.min() - 1e-12 <= places.min() <= places.max() <= x.max() + 1e-12
    for degree, real, few in ((31, weights, totals), (15, weights * y, totals * targets)):
        expected = real.astype(np.longdouble) @ chebyshev.chebvander(x.astype(np.longdouble), degree)
        found = few @ chebyshev.chebvander(places, degree)
        assert np.abs(found - expected).max() < 1e-12 * np.abs(real).sum()


def test_repeats_merge_exactly_however_many_rows_there_are():
    random = np.random.default_rng(0)
    x, y = 1.0 * random.integers(9, size=600_000), random.normal(size=600_000)
    (places, targets, totals), _ = gauss_rows(Weighted(x, y, None), np.array([0.0, 8]), np.array([False]), 16)
    np.testing.assert_array_equal([places, totals], np.unique(x, return_counts=True))
    np.testing.assert_allclose(targets, [y[x == value].mean() for value in places], atol=1e-13)


@pytest.mark.parametrize("op", ["exp", "sin", "tanh", "arctan", "erf", "softplus"])
@pytest.mark.parametrize("scale", [0.5, 3])
def test_the_bound_holds_and_is_not_wasteful(op, scale):
    graph, ellipses = apply(op, scale * parameter(0) + 0.3), Ellipses([1.2, 1.35, 1.5, 2, 3, 6, 12, 40], 7)
    heights = enclose([graph], {}, [ellipses.around(np.array([-1.0]), np.array([1.0]))])[0].certain_height
    series = chebyshev.chebinterpolate(lambda x: evaluate([graph], (), [x])[0], 150)
    tails = np.abs(np.where(np.abs(series) > 1e-13 * np.abs(series).max(), series, 0))[::-1].cumsum()[::-1]
    assert all(tails[terms] <= ellipses.errors(heights, terms)[0] for terms in range(1, 60))
    assert ellipses.terms(heights, 1e-10)[0] <= 2 * np.argmax(tails < 1e-10)
    assert np.abs(
        chebyshev.chebval(np.linspace(-1, 1, 999), chebyshev.chebder(series))
    ).max() <= ellipses.slopes(heights)
