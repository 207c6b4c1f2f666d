"""NIST's certified regression problems, with no grid given."""

import pytest

from benchmarks.nist import fit, with_lstsq


@pytest.mark.parametrize("number", range(27))
def test_nonlinear_problems_from_both_starts_and_from_none(nist, number):
    problem = [each for each in nist.values() if each["kind"] == "nonlinear"][number]
    beyond_float64 = problem["name"] == "Lanczos1"  # Its residuals are 1e-13 of its values.
    for start in problem["starts"]:
        parameters, errors, _ = fit(problem, start, descent=[], surface=False)
        assert parameters >= 6, problem["name"]
        assert errors >= (2 if beyond_float64 else 4), problem["name"]
    assert fit(problem, descent=[], surface=False)[2] >= (2 if beyond_float64 else 6), problem["name"]


def test_linear_problems_have_as_many_digits_as_lstsq(nist):
    for problem in (each for each in nist.values() if each["kind"] == "linear"):
        assert fit(problem)[0] >= with_lstsq(problem), problem["name"]
