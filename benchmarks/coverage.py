"""How often profile intervals hold the truth, beside what they claim."""

import argparse
import math

import lossmap
from benchmarks.trials import Trial, make_trial

AXES = {
    "decay": "k",
    "gaussian": "s",
    "michaelis_menten": "Km",
    "logistic": "t0",
    "power_law": "b",
}
CLAIMS = (0.6827, 0.9545)
# Few rows, since that is where an estimated sigma and a curved model would show.
MOST_ROWS = 60


def holds_truth(trial: Trial, axis: str) -> list[bool] | None:
    """For each claim. None if lossmap gave no interval. An open end holds all that lies beyond."""
    fields = {"grid": {axis: {"num": 3}}, "profile": "rest", "descent": [], **trial.fields}
    held = []
    for claim in CLAIMS:
        found = lossmap.compute(trial.data, trial.family.formula, intervals=claim, **fields).optimum.intervals
        if found is None:
            return None
        (low, high), truth = found[axis], trial.truth[axis]
        held.append((low is None or low <= truth) and (high is None or truth <= high))
    return held


def table_line(words: str, results: list[list[bool] | None]) -> str:
    """A missing interval counts as a miss. The binomial error is that of an interval that is honest."""
    cells = []
    for level, claim in enumerate(CLAIMS):
        held = sum(result is not None and result[level] for result in results) / len(results)
        error = math.sqrt(claim * (1 - claim) / len(results))
        verdict = " **off**" if abs(held - claim) > 3 * error else ""
        cells.append(f"{held:.1%} ± {error:.1%}{verdict}")
    return f"| {words} | {len(results)} | {' | '.join(cells)} | {results.count(None)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first repeat; the rest count up")
    parser.add_argument("--repeats", type=int, default=80, help="for each line of the table")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.repeats)
    claims = " | ".join(f"{claim:.2%}" for claim in CLAIMS)
    print(f"| family | sigma | repeats | {claims} | no interval |", "| --- " * 6 + "|", sep="\n")
    for error_bars, sigma in (("none", "estimated"), ("varying", "given")):
        pooled = []
        for name, axis in AXES.items():
            trials = (make_trial(name, seed, error_bars=error_bars, most_rows=MOST_ROWS) for seed in seeds)
            results = [holds_truth(trial, axis) for trial in trials]
            print(table_line(f"{name}, `{axis}` | {sigma}", results), flush=True)
            pooled += results
        print(table_line(f"**all** | {sigma}", pooled), flush=True)


if __name__ == "__main__":
    main()
