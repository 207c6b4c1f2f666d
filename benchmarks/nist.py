"""NIST's regression problems with no grid, beside SciPy: python -m benchmarks.nist PATH/nist.json"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

import lossmap
from benchmarks.timing import seconds_of
from tests.references import FUNCTIONS


def digits(found, certified) -> float:
    """The fewest right digits among some values."""
    error = np.abs(np.subtract(found, certified)) / np.where(np.equal(certified, 0), 1, np.abs(certified))
    return float(np.nan_to_num(-np.log10(np.maximum(error, 1e-15))).min().clip(0))


def fit(problem, start=None, **fields):
    """The right digits of lossmap's parameters, standard errors and sum of squares."""
    names = problem["parameters"]
    guess = start and dict(zip(names, start, strict=True))
    best = lossmap.compute(problem["columns"], problem["formula"], loss="sse", guess=guess, **fields).optimum
    return (
        digits([best.params[name] for name in names], problem["certified_values"]),
        digits([best.stderr[name] for name in names], problem["certified_standard_deviations"])
        if best.stderr
        else 0,
        digits(best.loss, problem["certified_rss"]),
    )


def _model(problem, values):
    names = {name: np.array(column, float) for name, column in problem["columns"].items()}
    return eval(problem["formula"], FUNCTIONS | names | dict(zip(problem["parameters"], values, strict=True)))


def with_scipy(problem, start):
    """The right digits of the parameters and the sum of squares from `least_squares`, with its defaults."""
    with np.errstate(all="ignore"):
        try:
            found = least_squares(lambda values: _model(problem, values) - problem["columns"]["y"], start)
        except ValueError:  # The residuals are not finite at the start.
            return 0, 0
    return digits(found.x, problem["certified_values"]), digits(2 * found.cost, problem["certified_rss"])


def with_lstsq(problem):
    design = np.column_stack([_model(problem, unit) for unit in np.eye(len(problem["parameters"]))])
    scales = np.linalg.norm(design, axis=0)
    return digits(
        np.linalg.lstsq(design / scales, problem["columns"]["y"])[0] / scales, problem["certified_values"]
    )


def main(problems):
    nonlinear = [each for each in problems if each["kind"] == "nonlinear"]
    seconds = sum(seconds_of(partial(fit, each)) for each in nonlinear)
    print(f"With no guess, all {len(nonlinear)} take {seconds:.1f} s.\n")
    print("| problem | parameters | SciPy | standard errors | no guess: sum of squares | SciPy from ones |")
    print("| --- " * 6 + "|")
    for problem in nonlinear:
        ours = [fit(problem, start) for start in problem["starts"]]
        theirs = [with_scipy(problem, start) for start in problem["starts"]]
        pairs = [
            ", ".join(f"{run[k]:.1f}" for run in runs) for runs, k in ((ours, 0), (theirs, 0), (ours, 1))
        ]
        blind = fit(problem)[2], with_scipy(problem, np.ones(len(problem["parameters"])))[1]
        print(f"| {problem['name']} | {' | '.join(pairs)} | {blind[0]:.1f} | {blind[1]:.1f} |", flush=True)
    print("\n| problem | parameters | `lstsq` on scaled columns |\n| --- | --- | --- |")
    for problem in (each for each in problems if each["kind"] == "linear"):
        print(f"| {problem['name']} | {fit(problem)[0]:.1f} | {with_lstsq(problem):.1f} |")


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
