"""PyTorch's own settings while lossmap uses it, and its errors as lossmap's."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, LimitError, LossmapError

Tensors = dict[str, Any]
CPU = torch.device("cpu")

exclusive = threading.RLock()
"""PyTorch has its own threads, its settings are the whole process's, and a module that runs holds a cell's
tensors in place of its own. So one thread at a time uses it."""


def choose_device(backend: str) -> Any:
    if backend == "cuda" and not torch.cuda.is_available():
        raise InputError("backend: this PyTorch sees no CUDA device. Use 'auto'.")
    return torch.device("cuda" if backend in ("auto", "cuda") and torch.cuda.is_available() else "cpu")


def reseed(device: Any, seed: int) -> None:
    """Only the generators that a `session` puts back."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def on_device(array: Array, device: Any, dtype: str | None = None) -> Any:
    """On the CPU it may share the array's memory."""
    return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(device)


@contextmanager
def session(device: Any, gradients: bool = False) -> Iterator[None]:
    """Full precision, whatever mode the caller is in. Everything is put back afterwards."""
    is_cuda, backends = device.type == "cuda", torch.backends
    with exclusive, ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        stack.enter_context(torch.autocast(device.type, enabled=False))
        stack.enter_context(torch.random.fork_rng([device] if is_cuda else []))
        # The fused encoder zeroes padded positions, unlike the one that was trained and that has gradients.
        stack.callback(backends.mha.set_fastpath_enabled, backends.mha.get_fastpath_enabled())
        backends.mha.set_fastpath_enabled(False)
        if gradients:  # Fused attention has no second derivative, and nor have cuDNN's recurrent layers.
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        if is_cuda:
            stack.enter_context(backends.cudnn.flags(enabled=not gradients, allow_tf32=False))
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        yield


@contextmanager
def blaming(subject: str, remedy: str = "") -> Iterator[None]:
    """A module may raise anything. `subject` has the field and what failed."""
    try:
        yield
    except LossmapError:
        raise
    except Exception as error:
        raise failure(subject, error, remedy) from error


def failure(subject: str, error: Exception, remedy: str = "") -> InputError:
    words = " ".join(str(error).split())
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in words:
        return LimitError(
            f"{subject}: there is not enough memory for it (on a server, LOSSMAP_MAX_REPLAY_BYTES). Use a "
            "smaller network or shorter rows."
        )
    return InputError(f"{subject}: {type(error).__name__}: {words[:400].rstrip('.')}. {remedy}".rstrip())
