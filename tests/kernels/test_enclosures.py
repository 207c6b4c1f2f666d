"""Each operator's enclosure, against its values at sampled complex points."""

import numpy as np
import pytest
from scipy import special

from lossmap_kernels.symbolic.enclosures import Enclosure
from lossmap_kernels.symbolic.evaluation import enclose, evaluate
from lossmap_kernels.symbolic.graph import apply, parameter
from lossmap_kernels.symbolic.operators import OPERATORS

CASES, SAMPLES = 4000, 40


def compared(test):
    return lambda u, v: test(u.real, v.real) + 0j


def softplus(z):
    return np.where(z.real > 0, z + np.log(1 + np.exp(-z)), np.log(1 + np.exp(z)))


def angle(y, x):
    return np.where(x.real > 0, np.arctan(y / x), np.arctan2(y.real, x.real))


# Each function continued off the real axis. One that has pieces is continued piece by piece.
CONTINUED = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "times": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "pow": np.power,
    "abs": lambda z: z * np.sign(z.real),
    "arctan2": angle,
    "erf": special.erf,
    "erfc": special.erfc,
    "lgamma": special.loggamma,
    "sign": lambda z: np.sign(z.real) + 0j,
    "side": lambda z: np.sign(z.real) + 0j,
    "tilt": lambda z: np.sign(z.real) + 0j,
    "floor": lambda z: np.floor(z.real) + 0j,
    "relu": lambda z: z * (z.real > 0),
    "min": lambda u, v: np.where(u.real < v.real, u, v),
    "max": lambda u, v: np.where(u.real > v.real, u, v),
    "where": lambda c, u, v: np.where(c != 0, u, v),
    "lt": compared(np.less),
    "le": compared(np.less_equal),
    "gt": compared(np.greater),
    "ge": compared(np.greater_equal),
    "eq": compared(np.equal),
    "ne": compared(np.not_equal),
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "softplus": softplus,
    "logit_loss": lambda z, y: softplus(z) - y * z,
    "nan_to_zero": lambda z: z,
}


def rectangles(random):
    """Of many sizes. Some are real, some are points, and some end exactly on zero."""
    low = random.normal(size=CASES) * 10 ** random.uniform(-1.5, 1.3, CASES) * (random.random(CASES) > 0.1)
    width, height = 10 ** random.uniform(-3, 0.8, (2, CASES)) * (random.random((2, CASES)) > 0.2)
    return Enclosure(low, low + width, height)


def points_in(z, random):
    """Many of them on the sides and at the corners."""
    across, up = np.clip(random.uniform(-0.4, 1.4, (2, SAMPLES, CASES)), 0, 1)
    return np.minimum(z.low + across * (z.high - z.low), z.high) + 1j * (2 * up - 1) * z.height


def assert_holds(enclosure, values):
    certain = np.broadcast_to(enclosure.certain_height < np.inf, CASES)
    assert certain.mean() > 0.15
    slack = 1e-13 * (1 + np.abs(values))
    inside = (enclosure.low - slack <= values.real) & (values.real <= enclosure.high + slack)
    assert (inside & (np.abs(values.imag) <= enclosure.height + slack))[:, certain].all()


@pytest.mark.parametrize("op", sorted(set(OPERATORS) - {"polygamma"}))
def test_an_enclosure_holds_the_complex_values(op):
    random, arity = np.random.default_rng(0), OPERATORS[op].arity
    node, given = apply(op, *map(parameter, range(arity))), [rectangles(random) for _ in range(arity)]
    points = [points_in(z, random) for z in given]
    with np.errstate(all="ignore"):
        found = enclose([node], {}, given)[0]
        assert_holds(found, (CONTINUED.get(op) or getattr(np, op))(*points))
        assert_holds(found, evaluate([node], (), [z.real for z in points])[0] + 0j)


@pytest.mark.parametrize("exponent", [2, 3, 4, -2, 0.5, -1.5])
def test_powers_that_are_written_out(exponent):
    random = np.random.default_rng(1)
    z = rectangles(random)
    with np.errstate(all="ignore"):
        assert_holds(enclose([parameter(0) ** exponent], {}, [z])[0], points_in(z, random) ** exponent)


def test_the_slope_of_lgamma():
    random = np.random.default_rng(2)
    z = rectangles(random)
    with np.errstate(all="ignore"):
        found = enclose([apply("polygamma", 0, parameter(0))], {}, [z])[0]
        assert_holds(found, special.digamma(points_in(z, random)))


@pytest.mark.parametrize(
    ("op", "singularity"),
    [
        *[(op, 0) for op in ("log", "log2", "log10", "sqrt", "abs", "relu", "sign", "side", "lgamma")],
        *[("log1p", -1), ("arcsin", 1), ("arccos", -1), ("arctan", 1j), ("floor", 3), ("tan", -1.5 * np.pi)],
        *[("tanh", 0.5j * np.pi), ("sigmoid", 1j * np.pi), ("softplus", 1j * np.pi)],
    ],
)
def test_nothing_is_certain_around_a_singularity(op, singularity):
    left, right, above = 10 ** np.random.default_rng(3).uniform(-9, 1, (3, CASES))
    z = Enclosure(singularity.real - left, singularity.real + right, singularity.imag + above)
    assert (enclose([apply(op, parameter(0))], {}, [z])[0].certain_height == np.inf).all()


@pytest.mark.parametrize("op", sorted(set(OPERATORS) - {"polygamma"}))
def test_no_operator_makes_the_uncertain_certain(op):
    arity, sound = OPERATORS[op].arity, Enclosure(0.3, 0.4, 0.01)
    for parts in ([np.nan, 0.4, 0.01], [np.nan, np.nan, 0.0], [0.3, 0.4, np.nan], [np.nan, 0.4, np.nan]):
        given = [Enclosure(*map(np.float64, parts)), *[sound] * (arity - 1)]
        assert enclose([apply(op, *map(parameter, range(arity)))], {}, given)[0].certain_height == np.inf


def test_softplus_is_certain_far_above_its_poles_if_it_is_to_one_side_of_them():
    random = np.random.default_rng(1)
    low, height = random.normal(0, 8, CASES), random.uniform(2, 40, CASES)
    z = Enclosure(low, low + 3, height)
    found = enclose([apply("softplus", parameter(0))], {}, [z])[0]
    assert_holds(found, softplus(points_in(z, random)))
    assert np.array_equal(found.certain_height == np.inf, (z.nearest == 0) & (height >= 3.1))
