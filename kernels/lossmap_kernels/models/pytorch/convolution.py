"""A convolution whose second derivatives run on the same kernels as its first.

Σ g·conv(x, w) is linear in each of g, x and w. Its derivative by one of them is the convolution itself or one
of its two gradients, and those are the only derivatives that any of them has. PyTorch instead swaps the rows
with the channels and convolves, which is slow.
"""

from typing import Any

import torch

_X, _W, _G = range(3)


class _Derivative(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, by: int, window: Any, x: Any, w: Any, g: Any) -> Any:
        """The one that it is taken `by` gives only a shape."""
        ctx.by, ctx.window = by, window
        ctx.save_for_backward(x, w, g)
        stride, padding, dilation, groups = window
        if by == _G:
            return torch.conv2d(x, w, None, stride, padding, dilation, groups)
        wanted = [by == _X, by == _W, False]
        options = (None, stride, padding, dilation, False, [0, 0], groups, wanted)
        return torch.ops.aten.convolution_backward(g, x, w, *options)[by]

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


def conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = (1, 1),
    padding: Any = (0, 0),
    dilation: Any = (1, 1),
    groups: int = 1,
) -> Any:
    if x.ndim != 4:
        return torch.conv2d(x, weight, bias, stride, padding, dilation, groups)
    result = _Derivative.apply(_G, (stride, padding, dilation, groups), x, weight, None)
    return result if bias is None else result.add_(bias[:, None, None])
