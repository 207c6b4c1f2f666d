"""The expressions to sum over the rows for a loss's derivatives."""

from functools import lru_cache

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends.base import Backend
from lossmap_kernels.objective import Free
from lossmap_kernels.symbolic.calculus import derivative, is_linear, jacobian
from lossmap_kernels.symbolic.graph import Node, apply, mask, rewrite
from lossmap_kernels.symbolic.losses import LossKind, RowLoss


@lru_cache(maxsize=256)
def derivative_terms(loss: RowLoss, free: Free, order: int) -> tuple[Node, ...]:
    """The loss and its gradient, and from order 2 an upper triangle.

    That is Gauss-Newton's; at 3 the Hessian's; and at 4 the Hessian's with a parabola over each kink.
    """
    slopes = jacobian(loss.predictor, free)
    gradient = [loss.slope * slope for slope in slopes]
    pairs = list(zip(*np.triu_indices(len(free) if order > 1 else 0), strict=True))
    if order > 2:
        bent = gradient if order == 3 else rewrite(gradient, _tilted)
        matrix = [apply("nan_to_zero", derivative(bent[j], free[k])) for j, k in pairs]
    else:
        matrix = [loss.curvature * slopes[j] * slopes[k] for j, k in pairs]
    return loss.term, *gradient, *matrix


def _tilted(node: Node) -> Node:
    return apply("tilt", *node.args) if node.op == "side" else node


@lru_cache(maxsize=64)
def symmetric_places(size: int) -> Array:
    """For each entry of a symmetric matrix, its place in the upper triangle."""
    places = np.zeros((size, size), int)
    places[np.triu_indices(size)] = range(size * (size + 1) // 2)
    return np.maximum(places, places.T)


@lru_cache(maxsize=256)
def normal_places(summed: Free, free: Free, backend: Backend) -> DeviceArray:
    """Among the `derivative_terms` in some parameters: the loss, and the gradient and matrix in fewer."""
    size, chosen = len(summed), np.array([summed.index(k) for k in free], int)
    matrix = symmetric_places(size)[np.ix_(chosen, chosen)]
    return backend.to_device(np.concatenate([[0], 1 + chosen, 1 + size + matrix.ravel()]))


@lru_cache(maxsize=256)
def factor_columns(loss: RowLoss, free: Free) -> tuple[Node, ...]:
    """The columns whose triangle is Gauss-Newton's model of the loss."""
    if loss.residual is None:
        root = apply("sqrt", 0.5 * loss.curvature + 1e-300)
        return *(root * slope for slope in jacobian(loss.predictor, free)), 0.5 * loss.slope / root
    if is_linear(loss.residual, mask(free)):  # Then a NaN in a slope is the model's own, and stays.
        return *(derivative(loss.residual, k) for k in free), loss.residual
    return *jacobian(loss.residual, free), loss.residual


def scaled_residual(loss: RowLoss, kind: LossKind) -> Node:
    """With no likelihood to scale it by, it is the row's pull on the fit. Those balance, however skewed."""
    return factor_columns(loss, ())[0] if kind.likelihood else loss.slope
