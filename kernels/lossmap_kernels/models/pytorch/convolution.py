"""A convolution whose second derivatives run on the same kernels as its first.

Σ g·conv(x, w) is linear in each of g, x and w. Its derivative by one of them is the convolution itself or one
of its two gradients, and those are the only derivatives that any of them has. PyTorch instead swaps the rows
with the channels and convolves, which is slow.
"""

from math import prod
from typing import Any

import torch

_X, _W, _G = range(3)


class _Derivative(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, by: int, window: Any, x: Any, w: Any, g: Any) -> Any:
        """The one that it is taken `by` gives only a shape."""
        ctx.by, ctx.window = by, window
        ctx.save_for_backward(x, w, g)
        if by == _G:
            return torch.convolution(x, w, None, *window)
        if by == _W and prod(w.shape[2:]) == 1 and prod(window[0]) > 1:
            # With few channels that lie last, oneDNN overruns its memory for a strided 1 × 1 filter.
            x, w, g = (each.clone(memory_format=torch.contiguous_format) for each in (x, w, g))
        return torch.ops.aten.convolution_backward(g, x, w, None, *window, [by == _X, by == _W, False])[by]

    @staticmethod
    def backward(ctx: Any, upstream: Any) -> tuple[Any, ...]:
        tensors = [upstream if k == ctx.by else tensor for k, tensor in enumerate(ctx.saved_tensors)]
        slopes = (
            _derivative(k, ctx.window, tensors) if ctx.needs_input_grad[2 + k] else None for k in (_X, _W, _G)
        )
        return None, None, *slopes


def _derivative(by: int, window: Any, tensors: list[Any]) -> Any:
    return _Derivative.apply(
        by, window, *(each.detach() if k == by else each for k, each in enumerate(tensors))
    )


def convolution(x: Any, weight: Any, bias: Any, *window: Any) -> Any:
    """As `torch.convolution`, whose arguments from the stride on are the `window`."""
    result = _Derivative.apply(_G, window, x, weight, None)
    return result if bias is None else result.add_(bias.reshape(-1, *[1] * (x.ndim - 2)))
