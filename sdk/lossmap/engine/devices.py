"""Under `auto`, giving each stage to the GPU or to the host, whichever would finish it sooner."""

from dataclasses import replace

from lossmap.engine.model import Problem
from lossmap.engine.plan import Plan, kernels_of, kind_of_stage, make_plan
from lossmap_kernels.backends import get_backend, is_started, probe
from lossmap_kernels.backends.base import Backend
from lossmap_kernels.models.formula.compiling import compile_seconds, total_gain
from lossmap_kernels.surfaces.planner import Planner

_START_SECONDS = 2
"""A guess at importing CuPy, opening the card and trying it."""


def host_backend() -> str:
    return "cpu" if isinstance(probe("cpu"), Backend) else "numpy"


def plan_on(problem: Problem, backend: str, planners: list[Planner] | None = None) -> Plan:
    """A stage for the card keeps the name `auto`, so that each of a cluster's workers takes its own best."""
    if backend != "auto" or problem.model.device:
        return make_plan(problem, backend, planners)
    on_host = make_plan(problem, host_backend(), planners)
    if not (is_started("cuda") or total_gain("card", on_host.row_seconds) >= _START_SECONDS):
        return on_host
    on_card = make_plan(problem, "auto", on_host.planners)
    return _quicker_by_stage(on_host, on_card) if get_backend().name == "cuda" else on_card


def _quicker_by_stage(on_host: Plan, on_card: Plan) -> Plan:
    card, parts, summary = get_backend(), on_host.problem.parts, on_host.problem.summary
    tables = (part.rows for part in parts.by_prefix.values())
    upload = card.upload_seconds(sum(8 * len(rows) * (1 + len(rows.inputs)) for rows in tables))
    gains = {stage: seconds - on_card.stages[stage] for stage, seconds in on_host.stages.items()}
    total = sum(max(gain, 0) for gain in gains.values())
    if total <= upload:
        return on_host

    def goes_to_card(stage: str) -> bool:
        kind, gain = kind_of_stage(stage), gains[stage] * (1 - upload / total)
        cost = compile_seconds(parts.train.operations, kernels_of(stage), card.compile_seconds)
        return gain > 0 and total_gain((summary.formula, summary.loss, kind), gain) >= cost

    plans = {stage: on_card if goes_to_card(stage) else on_host for stage in gains}
    stages = {stage: plan.stages[stage] for stage, plan in plans.items()}
    elsewhere = {stage: plan.problem for stage, plan in plans.items() if plan is not plans["surface"]}
    return replace(plans["surface"], stages=stages, elsewhere=elsewhere)
