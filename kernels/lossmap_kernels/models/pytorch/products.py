"""Products of a network's Hessian with vectors, by differentiating its gradient."""

from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from lossmap_kernels.models.pytorch.passes import Passes, ReadBatch
from lossmap_kernels.models.pytorch.session import Tensors
from lossmap_kernels.models.pytorch.workload import Portion


def hessian_times(passes: Passes, moving: Tensors, vectors: Any, portion: Portion) -> Any:
    """`moving` requires gradients, and each vector has its tensors in a row."""

    def of_batch(batch: ReadBatch) -> tuple[Any, float]:
        with _TwiceDifferentiable():
            tally = passes.tally(passes.program.at(moving)(batch.read), batch)
        return _products(tally.total, list(moving.values()), vectors), float(tally.count)

    total, count = None, 0.0
    for products, counted in passes.each(of_batch, portion, vectors.nbytes):
        total, count = products if total is None else total.add_(products), count + counted
    assert total is not None
    return total.mul_(passes.scale(count))


class _TwiceDifferentiable(TorchFunctionMode):
    """PyTorch cannot differentiate MobileNetV3's hard sigmoid twice, unless it is written as a clamp."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (functional.hardsigmoid, torch.ops.aten.hardsigmoid.default):
            result = (args[0] / 6 + 0.5).clamp(0, 1)
            return args[0].copy_(result) if kwargs and kwargs.get("inplace") else result
        return function(*args, **(kwargs or {}))


def _products(loss: Any, leaves: list[Any], vectors: Any) -> Any:
    """The vectors share the forward pass and the gradient."""
    products, sizes = torch.zeros_like(vectors), [leaf.numel() for leaf in leaves]
    slopes = (
        torch.autograd.grad(loss, leaves, create_graph=True, allow_unused=True) if loss.requires_grad else ()
    )
    curved = [k for k, slope in enumerate(slopes) if slope is not None and slope.requires_grad]
    for vector, product in zip(vectors, products, strict=True) if curved else ():
        steps = vector.split(sizes)
        along = [steps[k].view_as(leaves[k]) for k in curved]
        bends = torch.autograd.grad(
            [slopes[k] for k in curved], leaves, along, retain_graph=True, allow_unused=True
        )
        for part, bend in zip(product.split(sizes), bends, strict=True):
            if bend is not None:
                part.view_as(bend).copy_(bend)
    return products
