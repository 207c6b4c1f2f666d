"""The seeded trials of the families that people fit."""

import pytest
from scipy import stats

import lossmap
from benchmarks.families import FAMILIES
from benchmarks.success import Answer, run_trial
from benchmarks.trials import ERROR_BARS, make_trial


@pytest.mark.parametrize("name", FAMILIES)
def test_a_fit_from_the_truth_has_the_chi2_of_the_noise(name):
    for seed, error_bars in enumerate(ERROR_BARS):
        trial = make_trial(name, seed, error_bars=error_bars)
        count = len(trial.truth)
        at_truth, fitted = trial.chi2(trial.truth), trial.chi2(trial.fit_from_truth())
        low, high = stats.chi2.interval(1 - 1e-6, len(trial.y) - count)
        assert low < fitted < high
        # Fitting gains a χ² with one degree of freedom for each parameter.
        assert 0 < at_truth - fitted < stats.chi2.isf(1e-6, count)


def on_a_small_grid(trial):
    first, *others = trial.truth
    fields = {"grid": {first: {"num": 3}}, "profile": others, "descent": [], **trial.fields}
    return Answer(lossmap.compute(trial.data, trial.family.formula, **fields).optimum.params)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_search_finds_the_plain_optimum(name):
    assert run_trial(make_trial(name, 7), on_a_small_grid).reason == ""
