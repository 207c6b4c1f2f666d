"""Whether a column may be centred or scaled without making another model of a formula."""

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.models.formula.objective import FormulaObjective
from lossmap_kernels.objective import Free
from lossmap_kernels.symbolic.calculus import jacobian
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import Node, parameter, rewrite


def absorbs(objective: FormulaObjective, model: Node, leaf: Node, point: Array, free: Free) -> list[bool]:
    """Whether the parameters can make up for a shift of a column, and for a scaling.

    Centring x ruins a*x**b. They can where ∂f/∂x, and x·∂f/∂x, lie in the span of the derivatives by them.
    """
    columns = [column[:: 1 + len(column) // 200] for column in objective.columns]
    values, x = [*point, *objective.fixed], columns[leaf.value]
    model = rewrite([model], lambda node: parameter(len(values)) if node is leaf else node)[0]
    slopes = evaluate(jacobian(model, (*free, len(values))), columns, [*values, x])
    table = np.column_stack(np.broadcast_arrays(x, *slopes, slopes[-1] * x)[1:])
    table = np.nan_to_num(table / np.linalg.norm(table, axis=0), posinf=0, neginf=0)
    basis, changes = table[:, :-2], table[:, -2:]
    left = changes - basis @ np.linalg.lstsq(basis, changes, rcond=1e-15)[0]
    return (np.linalg.norm(left, axis=0) < 1e-9).tolist()
