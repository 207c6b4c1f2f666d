"""The first call of a module, which shows what it gives."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from lossmap_kernels.arrays import Array
from lossmap_kernels.models.pytorch.module import ModuleProgram
from lossmap_kernels.models.pytorch.outline import TARGET, Ending, Outline
from lossmap_kernels.models.pytorch.passes import take_batch
from lossmap_kernels.models.pytorch.session import blaming, choose_device, on_device, session
from lossmap_kernels.models.pytorch.workload import Workload

_RESHAPES = re.compile("(Unsafe)?View|Reshape|Squeeze|Unsqueeze|Permute|Transpose|Clone|Alias")
_ENDINGS: dict[str, Ending] = {"SigmoidBackward0": "sigmoid", "SoftmaxBackward0": "softmax"}


class Probed(NamedTuple):
    outline: Outline
    """With its `output` and `ending`."""
    rows: Any
    """The first tensor that it was called with."""
    is_tensor: bool = False
    """Whether the prediction is the whole of its output."""


def probe(workload: Workload, weights: Array) -> Probed:
    device = choose_device(workload.backend)
    outline, batch = workload.outline, take_batch(workload, workload.rows, slice(3), device)
    inputs = [value for key, value in batch.items() if key != TARGET]
    shown = ", ".join(
        f"{feed.keyword or 'a tensor'} of {feed.dtype} {tuple(x.shape)}"
        for feed, x in zip(outline.inputs, inputs, strict=True)
    )
    with session(device, gradients=True), blaming(f"model: it fails when called with {shown}"):
        state = outline.tensor_map().split(on_device(weights, device, outline.dtype))
        for name in outline.tensor_map().weight_names:
            state[name] = state[name].clone().requires_grad_()
        outputs = ModuleProgram(workload.network, outline, {}, device).at(state)(batch)
    prediction = outputs.get("prediction")
    if prediction is None or len(prediction) != len(inputs[0]):
        return Probed(outline, inputs[0])
    last = prediction.grad_fn
    while last and _RESHAPES.match(last.name()):
        last = last.next_functions[0][0]
    ending = _ENDINGS.get(last.name()) if last else None
    outline = replace(outline, output=tuple(prediction.shape[1:]), ending=ending)
    return Probed(outline, inputs[0], outputs["is_tensor"])
