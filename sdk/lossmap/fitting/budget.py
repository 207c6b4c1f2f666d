"""What each stage of a request will cost on one back end."""

from dataclasses import dataclass
from math import prod

from lossmap.fitting.optimum import CANDIDATES
from lossmap.fitting.paths import step_seconds
from lossmap.fitting.problem import Problem
from lossmap.schema.request import Request
from lossmap.schema.runs import Descent
from lossmap_kernels.backends import get_backend
from lossmap_kernels.fitting.descent import DEFAULT_TOLERANCE
from lossmap_kernels.fitting.search import is_convex, search_seconds
from lossmap_kernels.objective import Objective
from lossmap_kernels.surfaces.planner import Plan, plan
from lossmap_kernels.tiles import MIN_SECONDS

_BEFORE_CONVERGING = 0.4
"""The share of its steps that a run with a tolerance is expected to take."""

_SLOW_SECONDS = 0.2
"""The default run may add a quarter to a request, or to one that takes this long."""


@dataclass(frozen=True)
class Budget:
    train: Objective
    test: Objective | None
    plans: tuple[Plan, ...]
    runs: list[Descent]
    seconds: dict[str, float]
    """By stage. A stage that the request does not need is absent."""

    @property
    def total(self) -> float:
        return sum(self.seconds.values())


def budget(request: Request, problem: Problem, backend: str) -> Budget:
    train, test = problem.train.on(backend), problem.test and problem.test.on(backend)
    shape, threads, free = problem.shape, get_backend(backend).threads, train.everything
    profiled = free[len(shape) :]
    plans = tuple(
        plan(part, shape, request.dtype) for part in ((train, test) if test and not profiled else (train,))
    )

    def shared(seconds: float) -> float:
        return max(seconds / threads, min(seconds, MIN_SECONDS))

    seconds = {"surface": shared(sum(each.seconds for each in plans))}
    if test and profiled:
        seconds["surface"] += shared(test.step_seconds((), prod(shape)))
    rangeless = sum(values is None for values in problem.ranges)
    if rangeless or (profiled and plans[0].method == "direct"):
        seconds["search"] = search_seconds(train, free) + 20 * rangeless * train.normal_seconds(free, 2)
    if request.polish or rangeless:
        candidates = 1 if is_convex(train, free) else min(CANDIDATES // 8, prod(shape))
        seconds["polish"] = 15 * shared(
            train.normal_seconds(free, candidates)
        ) + 6 * problem.train.factor_seconds(free, 1)
        if not train.kind.smooth:
            seconds["polish"] += 0.08  # Its linear programs.
    if request.basins:
        seconds["basins"] = (
            _BEFORE_CONVERGING
            * request.basins.steps
            * shared(step_seconds(train, len(shape), request.basins, prod(shape)))
        )
    runs = request.descent
    if runs is None:
        allowed = max(sum(seconds.values()), _SLOW_SECONDS) / 4 / step_seconds(train, len(shape), Descent())
        runs = [Descent(steps=max(1, int(min(200, allowed))), tolerance=DEFAULT_TOLERANCE)]
    for number, run in enumerate(runs):
        seconds[f"descent[{number}]"] = (
            (_BEFORE_CONVERGING if run.tolerance else 1) * run.steps * step_seconds(train, len(shape), run)
        )
    return Budget(train, test, plans, runs, seconds)
