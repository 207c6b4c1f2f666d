"""How often a fit with no grid and no guess finds the plain optimum, beside SciPy's global searches."""

import argparse
import statistics
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import differential_evolution, least_squares
from scipy.signal import find_peaks, lombscargle
from scipy.stats import qmc

import lossmap
from benchmarks.families import FAMILIES
from benchmarks.timing import duration
from benchmarks.trials import Frame, Trial, make_trial

TOLERANCE = 1e-6
STARTS = 40


class Answer(NamedTuple):
    params: dict[str, float]
    has_stderr: bool = False
    notes: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Outcome:
    reason: str
    """Why the trial failed; empty if it succeeded."""
    reached_loss: bool
    seconds: float
    answer: Answer

    @property
    def succeeded(self) -> bool:
        return not self.reason


def with_lossmap(trial: Trial) -> Answer:
    land = lossmap.compute(trial.data, trial.family.formula, **trial.fields)
    notes = frozenset(note.code for note in land.notes)
    return Answer(land.optimum.params, land.optimum.stderr is not None, notes)


class Box:
    """A trial as an expert would hand it to SciPy, with the unit cube for its parameters.

    The expert knows what each parameter means, but not the truth. So x is measured from its origin, each
    parameter is in units of the data's spread, a prefactor is taken where the data are, and a phase is
    wrapped at the end. Bounds are those of each `Kind`, and positive ones are searched in the logarithm.
    Frequencies end at the Nyquist frequency of the mean spacing, and in half of the starting points they
    are the periodogram's highest peaks. lossmap is told none of this.
    """

    def __init__(self, trial: Trial):
        self.trial, self.waves = trial, trial.family.having("frequency", "period")
        self.frame = Frame(trial.family, trial.frame.x, np.ptp(trial.y), np.median(trial.y))
        self.sigma = trial.data.get("dy", self.frame.size)
        self.most_cycles = (len(trial.y) - 1) / 2
        bounds = np.array([kind.bounds for kind in trial.family.parameters.values()], float)
        bounds[self.waves, 1] = self.most_cycles
        self.in_logarithm = bounds[:, 0] > 0
        bounds[self.in_logarithm] = np.log(bounds[self.in_logarithm])
        self.low, self.high = bounds.T

    def reduced(self, points: np.ndarray) -> np.ndarray:
        values = self.low + points * (self.high - self.low)
        return np.where(self.in_logarithm, np.exp(values), values)

    def residuals(self, points: np.ndarray) -> np.ndarray:
        """For one point or a row of them. Outside the formula's domain they are large, but finite."""
        curves = self.frame.curve(self.reduced(points).T[..., None])
        return np.nan_to_num((curves - self.trial.y) / self.sigma, nan=1e30).clip(-1e30, 1e30)

    def starts(self, count: int) -> np.ndarray:
        random = np.random.default_rng(self.trial.seed)
        points = qmc.LatinHypercube(len(self.low), rng=random).random(count)
        for wave in np.flatnonzero(self.waves):
            cycles = random.choice(self.strongest_cycles(), count // 2)
            points[: count // 2, wave] = (np.log(cycles) - self.low[wave]) / (self.high - self.low)[wave]
        return points

    def strongest_cycles(self) -> np.ndarray:
        x = (self.frame.x - self.frame.origin) / self.frame.span
        detrended = self.trial.y - np.polyval(np.polyfit(x, self.trial.y, 1), x)
        cycles = np.arange(0.5, min(self.most_cycles, 250), 0.2)
        power = lombscargle(x, detrended, 2 * np.pi * cycles)
        peaks = find_peaks(np.pad(power, 1))[0] - 1
        return cycles[peaks[np.argsort(power[peaks])[-3:]]]

    def descend(self, point: np.ndarray, tolerance: float = 1e-8):
        return least_squares(self.residuals, point, method="lm", ftol=tolerance, xtol=tolerance, max_nfev=200)

    def polished(self, point: np.ndarray) -> Answer:
        return Answer(self.frame.params(self.reduced(self.descend(point, 1e-13).x)))


def with_evolution(trial: Trial) -> Answer:
    """`differential_evolution` in the `Box`, vectorised, and polished by `least_squares`.

    The population has the default size. The default `tol` would stop it on the plateau of a missed peak.
    """
    box = Box(trial)
    found = differential_evolution(
        lambda points: np.sum(box.residuals(points.T) ** 2, axis=-1),
        [(0, 1)] * len(box.low),
        init=box.starts(15 * len(box.low)),
        tol=1e-3,
        polish=False,
        vectorized=True,
        updating="deferred",
        rng=trial.seed,
    )
    return box.polished(found.x)


def with_many_starts(trial: Trial) -> Answer:
    """The best of `STARTS` Levenberg-Marquardt runs, which start in the `Box` and may leave it."""
    box = Box(trial)
    best = min(map(box.descend, box.starts(STARTS)), key=lambda found: found.cost)
    return box.polished(best.x)


def oddities(trial: Trial, params: dict[str, float]) -> list[str]:
    """The ways in which an optimum is not the plain one."""
    found, truth = [], trial.truth
    for (name, kind), true_cycles in zip(trial.family.parameters.items(), trial.reduced, strict=True):
        value = params[name]
        if kind.role == "width" and value <= 0:
            found.append(f"the width {name} is {value:.3g}")
        elif kind.role == "phase" and abs(value) > 2 * np.pi:
            found.append(f"the phase {name} is {value:.3g}")
        elif kind.role in ("frequency", "period") and trial.spacing == "even":
            times_truth = value / truth[name] if kind.role == "frequency" else truth[name] / value
            times_nyquist = abs(times_truth) * true_cycles / ((len(trial.y) - 1) / 2)
            if times_nyquist > 1:
                found.append(f"{name} is at {times_nyquist:.3g} times the Nyquist frequency")
    return found


def run_trial(trial: Trial, fit: Callable[[Trial], Answer] = with_lossmap) -> Outcome:
    """Fit a trial, and judge the parameters by a loss that is computed here."""
    began = time.perf_counter()
    try:
        answer = fit(trial)
    except Exception as error:
        return Outcome(f"{type(error).__name__}: {error}", False, time.perf_counter() - began, Answer({}))
    seconds = time.perf_counter() - began
    params = {name: np.float64(value) for name, value in answer.params.items()}  # These overflow quietly.
    found, wanted = trial.chi2(params), trial.chi2(trial.fit_from_truth())
    reached_loss = found <= wanted * (1 + TOLERANCE)
    reasons = oddities(trial, params) if reached_loss else [f"χ² is {found:.8g}, not {wanted:.8g}"]
    return Outcome("; ".join(reasons), reached_loss, seconds, answer)


def failure_line(trial: Trial, outcome: Outcome) -> str:
    design = [f"{len(trial.y)} {trial.spacing} rows", f"error bars: {trial.error_bars}", trial.calendar]
    return f"- {trial.name}, seed {trial.seed} ({', '.join(filter(None, design))}): {outcome.reason}"


def share(count: int, total: int) -> str:
    return f"{count} of {total} ({count / max(total, 1):.1%})"


def print_scores(outcomes: dict[str, list[Outcome]]) -> None:
    print("\n| search | reaches the loss | and is plain | median time |", "| --- " * 4 + "|", sep="\n")
    for search, each in outcomes.items():
        reached = share(sum(outcome.reached_loss for outcome in each), len(each))
        plain = share(sum(outcome.succeeded for outcome in each), len(each))
        seconds = statistics.median(outcome.seconds for outcome in each)
        print(f"| {search} | {reached} | {plain} | {duration(seconds)} |")


def print_candour(outcomes: list[Outcome]) -> None:
    """Whether lossmap's failures looked like successes, and its successes like failures."""
    failures = [outcome for outcome in outcomes if not outcome.succeeded]
    confident = [outcome for outcome in failures if outcome.answer.has_stderr]
    worse = sum(not outcome.reached_loss for outcome in confident)
    print(
        f"\nFailures with standard errors: {share(len(confident), len(failures))}, {worse} at a worse loss."
    )
    successes = [outcome for outcome in outcomes if outcome.succeeded]
    print("\n| note | on successes |", "| --- " * 2 + "|", sep="\n")
    for code, count in Counter(code for each in successes for code in each.answer.notes).most_common():
        print(f"| `{code}` | {share(count, len(successes))} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.success", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of each family's first trial; the rest count up")
    parser.add_argument("--trials", type=int, default=1, help="for each family")
    parser.add_argument("--only", action="append", choices=FAMILIES, metavar="NAME", help="may be repeated")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    peers = {
        "`differential_evolution`": with_evolution,
        f"`least_squares`, {STARTS} starts": with_many_starts,
    }
    searches = {"lossmap": with_lossmap} | ({} if options.no_peers else peers)
    outcomes: dict[str, list[Outcome]] = {search: [] for search in searches}
    for name in options.only or FAMILIES:
        for seed in range(options.seed, options.seed + options.trials):
            trial = make_trial(name, seed)
            for search, fit in searches.items():
                with np.errstate(all="ignore"):
                    outcomes[search].append(run_trial(trial, fit))
            if not (ours := outcomes["lossmap"][-1]).succeeded:
                print(failure_line(trial, ours), flush=True)
    print_scores(outcomes)
    print_candour(outcomes["lossmap"])


if __name__ == "__main__":
    main()
