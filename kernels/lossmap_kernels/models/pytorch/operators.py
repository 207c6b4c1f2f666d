"""The operators that a graph may use. Each is a pure function of its arguments.

Core ATen would not do as the list: it has `empty`, which shows stale memory, `as_strided` and `resize_`,
which reach outside a tensor, and `rand`. An export writes every convolution as `convolution`.
"""

import operator
from collections.abc import Callable
from math import ceil, floor, sqrt, trunc
from typing import Any

_LAYERS = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d
    adaptive_max_pool3d avg_pool1d avg_pool2d avg_pool3d max_pool1d max_pool2d max_pool3d
    max_pool2d_with_indices convolution bilinear embedding linear gru gru_cell lstm lstm_cell rnn_relu
    rnn_tanh rnn_relu_cell rnn_tanh_cell scaled_dot_product_attention _native_batch_norm_legit_no_training
    _native_batch_norm_legit group_norm instance_norm layer_norm rms_norm _weight_norm im2col col2im
    pixel_shuffle pixel_unshuffle upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d
    upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d
"""
_ACTIVATIONS = """
    celu elu gelu glu hardsigmoid hardswish hardtanh leaky_relu log_sigmoid log_softmax _log_softmax mish
    prelu relu relu6 selu sigmoid silu softmax _softmax softplus tanh threshold
"""
_LOSSES = """
    binary_cross_entropy binary_cross_entropy_with_logits cosine_similarity cross_entropy_loss huber_loss
    kl_div l1_loss mse_loss nll_loss nll_loss_nd poisson_nll_loss smooth_l1_loss
"""
_ARITHMETIC = """
    abs acos add addcdiv addcmul asin atan atan2 ceil clamp clamp_max clamp_min cos cosh div erf erfc exp
    expm1 floor floor_divide fmod lerp lgamma log log10 log1p log2 logaddexp maximum minimum mul nan_to_num
    neg pow reciprocal remainder round rsqrt rsub sign sin sinh sqrt square sub tan trunc xlogy
    addmm baddbmm bmm dot einsum matmul mm mv outer
"""
_LOGIC = """
    __and__ __or__ __xor__ bitwise_and bitwise_not bitwise_or bitwise_xor eq ge gt isfinite isinf isnan le
    logical_and logical_not logical_or lt masked_fill ne where
"""
_REDUCTIONS = """
    all amax amin any argmax argmin cumprod cumsum diff linalg_vector_norm logsumexp max mean min prod sort
    std sum topk var var_mean
"""
_SHAPES = """
    _to_copy _unsafe_view alias cat chunk clone constant_pad_nd copy detach diagonal expand flip gather index
    index_add index_put index_select narrow one_hot pad permute repeat reshape roll scatter scatter_add select
    select_scatter slice slice_scatter split split_with_sizes squeeze stack sym_numel sym_size t transpose
    tril triu unbind unfold unsqueeze view
"""
_MAKERS = """
    arange eye fill full full_like linspace new_full new_ones new_zeros ones ones_like scalar_tensor zeros
    zeros_like
"""
ATEN = frozenset(
    name
    for group in (_LAYERS, _ACTIVATIONS, _LOSSES, _ARITHMETIC, _LOGIC, _REDUCTIONS, _SHAPES, _MAKERS)
    for name in group.split()
)
"""In a graph they are `aten.<name>.<overload>`. No overload that writes to an argument is run."""

SCALAR: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "truediv", "mod", "neg")},
    **{"sym_max": max, "sym_min": min, "sym_float": float, "sym_sqrt": sqrt},
    **{"ceil": ceil, "floor": floor, "trunc": trunc},
}
"""Arithmetic on sizes."""

GETITEM = "getitem"
"""Takes one of an operator's several results."""


def is_allowed(name: str) -> bool:
    parts = name.split(".")
    is_aten = len(parts) == 3 and parts[0] == "aten" and parts[1] in ATEN
    return is_aten or name in SCALAR or name == GETITEM
