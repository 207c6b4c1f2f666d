"""The memory that a computation takes for its rows, beside the data itself and the result."""

from lossmap.engine.plan import Plan

# In arrays as long as a column, from the peaks of each kind of request on millions of rows.
_SUMMING, _FITTING, _GROUPING = 3, 8, 6


def working_bytes(plan: Plan) -> int:
    """Sorted and condensed rows, residuals, and the columns that a split, weights or groups gather."""
    problem, summary = plan.problem, plan.problem.summary
    if not problem.model.is_fitted:  # A network takes its rows in batches, by their numbers.
        return 8 * _SUMMING * sum(problem.row_counts)
    train = problem.parts.train.unpenalised or problem.parts.train
    arrays = _FITTING if plan.stages.keys() & {"search", "polish"} or train.has_steady_rows else _SUMMING
    if summary.labels or summary.weights or problem.parts.test:
        arrays += len(summary.columns) + 3 + _GROUPING * bool(summary.labels)
    return 8 * arrays * sum(problem.row_counts)
