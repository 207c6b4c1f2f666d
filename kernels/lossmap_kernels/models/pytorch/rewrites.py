"""Changes to a graph's steps that leave its values as they are, up to rounding, and save time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import isclose, pi, sqrt
from typing import Any

import torch

from lossmap_kernels.models.pytorch.convolution import convolution
from lossmap_kernels.models.pytorch.operators import GETITEM
from lossmap_kernels.models.pytorch.steps import BATCH_NORM, GraphStep, Ref

_CONVOLUTION, _ADD, _MUL = "aten.convolution.default", "aten.add.Tensor", "aten.mul.Tensor"
_FRESH = (_CONVOLUTION, _ADD, "aten.linear.default", "aten.addmm.default")
"""Their results share memory with nothing."""
_CUBIC, _SCALE = 0.044715, sqrt(2 / pi)
_GELU = (
    _MUL,
    (_MUL, Ref, 0.5),
    (
        _ADD,
        (
            "aten.tanh.default",
            (_MUL, (_ADD, Ref, (_MUL, ("aten.pow.Tensor_Scalar", Ref, 3), _CUBIC)), _SCALE),
        ),
        1,
    ),
)
"""As GPT-2 writes it out, where `Ref` is its argument."""


class _Uses:
    """Who makes and who reads each value."""

    def __init__(self, steps: Sequence[GraphStep], results: set[str], varying: set[str]) -> None:
        self.makers = {step.name: step for step in steps}
        self.varying = varying
        self._readers = Counter([*results, *(name for step in steps for name in step.reads)])

    def private(self, argument: Any, ops: Sequence[str]) -> GraphStep | None:
        """The step that made an argument, if it is one of these and has no other reader."""
        maker = self.makers.get(argument.name) if isinstance(argument, Ref) else None
        return maker if maker and maker.op in ops and self._readers[maker.name] == 1 else None


Rewrite = Callable[[GraphStep, _Uses], Iterator[GraphStep]]
"""Gives the steps that take the place of one, the last under its name; or none, to leave it."""


def sped_up(
    steps: list[GraphStep], results: set[str], varying: set[str], purpose: str, dtype: str
) -> list[GraphStep]:
    """`varying` has the values that are made anew for each batch of each cell."""
    rewrites: list[Rewrite] = [] if purpose == "statistics" else [_fold_batch_norm]
    if dtype == "float32":  # There is no kernel for that layout in float64.
        rewrites.append(_channels_last)
    if purpose == "derivatives":
        rewrites.append(_own_convolution)
    else:
        rewrites += [_shorten_gelu, _work_in_place]
    for rewrite in rewrites:
        uses = _Uses(steps, results, varying)
        steps = [new for step in steps for new in list(rewrite(step, uses)) or [step]]
    return steps


def _fold_batch_norm(step: GraphStep, uses: _Uses) -> Iterator[GraphStep]:
    """With fixed statistics it scales and shifts each channel, which the convolution before it can do."""
    norm = uses.private(step.args[0], [BATCH_NORM]) if step.op == GETITEM and step.args[1:] == [0] else None
    before = norm and len(norm.args) == 7 and uses.private(norm.args[0], [_CONVOLUTION])
    if not (norm and before and before.name in uses.varying and _is_forward_convolution(before)):
        return
    x, weight, own_bias, *window = before.args
    _, gain, shift, mean, variance, _, eps = norm.args
    scale, scaled, bias = (Ref(f"{step.name}:{part}") for part in ("scale", "weight", "bias"))
    yield GraphStep(scale.name, BATCH_NORM, _channel_scale, [gain, variance, eps])
    yield GraphStep(scaled.name, BATCH_NORM, _scaled_filters, [weight, scale])
    yield GraphStep(bias.name, BATCH_NORM, _shifted_bias, [own_bias, mean, scale, shift])
    yield replace(before, name=step.name, args=[x, scaled, bias, *window])


def _is_forward_convolution(step: GraphStep) -> bool:
    """The seventh argument says whether it is transposed."""
    return step.op == _CONVOLUTION and step.args[6:7] == [False]


def _channel_scale(gain: Any, variance: Any, eps: float) -> Any:
    return torch.rsqrt(variance + eps) * (1 if gain is None else gain)


def _scaled_filters(weight: Any, scale: Any) -> Any:
    return weight * scale.reshape(-1, *[1] * (weight.ndim - 1))


def _shifted_bias(bias: Any, mean: Any, scale: Any, shift: Any) -> Any:
    return ((0 if bias is None else bias) - mean) * scale + (0 if shift is None else shift)


def _channels_last(step: GraphStep, _: _Uses) -> Iterator[GraphStep]:
    """In the usual layout, every convolution first copies its input into another, and its output back."""
    if _is_forward_convolution(step):
        images, filters = Ref(f"{step.name}:images"), Ref(f"{step.name}:filters")
        yield GraphStep(images.name, step.op, _by_pixel, step.args[:1])
        yield GraphStep(filters.name, step.op, _by_pixel, step.args[1:2])
        yield replace(step, args=[images, filters, *step.args[2:]])


def _by_pixel(tensor: Any) -> Any:
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def _own_convolution(step: GraphStep, _: _Uses) -> Iterator[GraphStep]:
    if step.op == _CONVOLUTION and step.call is not _by_pixel:
        yield replace(step, call=convolution)


def _shorten_gelu(step: GraphStep, uses: _Uses) -> Iterator[GraphStep]:
    arguments: list[Any] = []
    if step.op == "aten.gelu.default" and step.kwargs == {"approximate": "tanh"}:
        yield replace(step, call=_gelu, kwargs={})
    elif _matches(Ref(step.name), _GELU, uses, arguments) and len(set(arguments)) == 1:
        yield replace(step, call=_gelu, args=arguments[:1])


def _matches(argument: Any, pattern: Any, uses: _Uses, leaves: list[Any]) -> bool:
    if pattern is Ref:
        leaves.append(argument)
        return isinstance(argument, Ref)
    if not isinstance(pattern, tuple):
        return isinstance(argument, int | float) and isclose(argument, pattern, rel_tol=1e-15)
    op, *parts = pattern
    maker = uses.makers.get(argument.name) if isinstance(argument, Ref) else None
    if maker is None or maker.op != op or maker.kwargs or len(maker.args) != len(parts):
        return False
    return all(_matches(*pair, uses, leaves) for pair in zip(maker.args, parts, strict=True))


def _gelu(x: Any) -> Any:
    """(1 + tanh u)/2 is the sigmoid of 2u, which takes a third of the time."""
    doubled = torch.addcmul(x.new_full((), 2 * _SCALE), x, x, value=2 * _SCALE * _CUBIC)
    return doubled.mul_(x).sigmoid_().mul_(x)


def _work_in_place(step: GraphStep, uses: _Uses) -> Iterator[GraphStep]:
    """Over an argument that nothing else will read, and that is still in the cache."""
    spare = [uses.private(argument, _FRESH) for argument in step.args]
    places = [k for k, maker in enumerate(spare) if maker and maker.name in uses.varying]
    if places and step.op == "aten.relu.default":
        yield replace(step, call=torch.relu_)
    elif places and step.op == _ADD and len(step.args) == 2 and not step.kwargs:
        yield replace(step, call=_add_into, args=[step.args[places[0]], step.args[1 - places[0]]])


def _add_into(spare: Any, other: Any) -> Any:
    fits = isinstance(other, torch.Tensor) and (other.shape, other.dtype) == (spare.shape, spare.dtype)
    return spare.add_(other) if fits else spare + other
