"""The other ways to get a surface, each as an expert would write it. Every one returns a function to time."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from benchmarks.workloads import Workload
from lossmap_kernels.threads import cores
from tests.references import FUNCTIONS

Timed = Callable[[], Any]


def row_loss(work: Workload, functions: dict[str, Any]) -> Callable[..., Any]:
    """The benchmark's own formula as a function of the columns and the parameters."""
    names, (value, loss) = dict(functions), work.steps
    exec(f"def term({', '.join([*work.data, *work.axes])}):\n t = {value}\n return {loss}", names)
    return names["term"]


def _functions(xp: Any, special: Any, **own: Any) -> dict[str, Any]:
    zero = xp.zeros((), dtype=xp.float32)
    shared = {
        name: getattr(xp, name)
        for name in ("exp", "log", "log1p", "sqrt", "abs", "sin", "cos", "tanh", "arctan", "where")
    }
    named = {"erf": special.erf, "sigmoid": special.expit, "max": lambda a, b: xp.maximum(a, b + zero)}
    # Spelt out, since JAX's own softplus is several times slower.
    return shared | named | {"softplus": lambda z: xp.maximum(z, 0.0) + xp.log1p(xp.exp(-xp.abs(z)))} | own


def with_jax(work: Workload) -> dict[str, Timed]:
    """`jit` of nested `vmap`, and of `lax.map` over `vmap`, with the data already on the device."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    term = row_loss(work, _functions(jnp, jax.scipy.special, sigmoid=jax.nn.sigmoid, max=jnp.maximum))
    arguments = [jnp.asarray(values, work.dtype) for values in (*work.data.values(), *work.axes.values())]
    columns = len(work.data)

    def vectorised(first: int) -> Callable[..., Any]:
        def loss(*values: Any) -> Any:
            return jnp.mean(term(*values))

        for axis in range(first, len(work.shape))[::-1]:
            loss = jax.vmap(loss, [0 if place == columns + axis else None for place in range(len(arguments))])
        return loss

    def mapped(depth: int, *values: Any) -> Any:
        """A loop over each of the first axes, the last of them in batches that fill the cache."""
        axis = sum(value.ndim == 0 for value in values)
        if axis == depth:
            return vectorised(depth)(*values)
        batch = 2**21 // (work.rows * math.prod(work.shape[depth:])) if axis == depth - 1 else 0
        before, along, after = values[: columns + axis], values[columns + axis], values[columns + axis + 1 :]
        return jax.lax.map(
            lambda at: mapped(depth, *before, at, *after), along, batch_size=batch if batch > 1 else None
        )

    # The second loop goes as deep as it takes for the rest to fit in the cache.
    depths = range(1, len(work.shape) + 1)
    deep = next((depth for depth in depths if work.rows * math.prod(work.shape[depth:]) < 2**22), depths[-1])
    ways = {}
    for depth in sorted({0, 1, deep}):
        name = f"map {depth} deep" if depth else "vmap"
        compiled = jax.jit(partial(mapped, depth)).lower(*arguments).compile()
        if depth == deep or compiled.memory_analysis().temp_size_in_bytes < 1e9:  # Past that it only pages.
            ways[f"JAX {name}"] = lambda compiled=compiled: np.asarray(compiled(*arguments))
    return ways


def with_broadcasting(work: Workload, xp: Any = np, block: int = 1 << 16, term: Any = None) -> Timed:
    """Broadcasting over blocks of about `block` values: on every core for NumPy, on the card for CuPy."""
    term = term or row_loss(work, FUNCTIONS)
    columns = [xp.asarray(values.astype(work.dtype)) for values in work.data.values()]
    axes = [xp.asarray(values.astype(work.dtype)) for values in work.axes.values()]
    rows = min(work.rows, max(block // 16, block // math.prod(work.shape)))
    extents, room = [], block // rows
    for size in work.shape[::-1]:
        extents.insert(0, min(size, max(1, room)))
        room //= extents[0]
    tiles = list(
        product(
            *(
                [slice(k, k + step) for k in range(0, size, step)]
                for size, step in zip(work.shape, extents, strict=True)
            )
        )
    )

    def run() -> Any:
        surface = xp.zeros(work.shape, dtype=axes[0].dtype)

        def fill(tile: tuple[slice, ...]) -> None:
            mesh = [
                axis[span].reshape(-1, *[1] * (len(tile) - k))
                for k, (axis, span) in enumerate(zip(axes, tile, strict=True))
            ]
            for first in range(0, work.rows, rows):
                surface[tile] += term(*(column[first : first + rows] for column in columns), *mesh).sum(-1)

        with ThreadPoolExecutor(cores() if xp is np else 1) as pool:
            list(pool.map(fill, tiles))
        return surface / work.rows

    return run


def with_brute(work: Workload) -> Timed:
    from scipy.optimize import brute

    term, columns = row_loss(work, FUNCTIONS), list(work.data.values())
    ranges = [slice(axis[0], axis[-1], len(axis) * 1j) for axis in work.axes.values()]
    return lambda: brute(lambda point: term(*columns, *point).mean(), ranges, full_output=True, finish=None)[
        3
    ]


def with_numba(work: Workload) -> Timed:
    """A parallel loop over two axes, with fast-math so that the sum over the rows is vectorised."""
    import numba

    jit = numba.njit(fastmath=True, error_model="numpy")
    term = jit(row_loss(work, {name: getattr(math, name) for name in ("exp", "sin", "tanh", "log1p")}))

    @numba.njit(parallel=True, fastmath=True, error_model="numpy")
    def surface(x, z, y, first, second):
        loss = np.empty((len(first), len(second)))
        for i in numba.prange(len(first)):
            for j in range(len(second)):
                total, a, b = 0.0, first[i], second[j]
                for row in range(len(y)):
                    total += term(x[row], z[row], y[row], a, b)
                loss[i, j] = total / len(y)
        return loss

    return lambda: surface(*work.data.values(), *work.axes.values())


def with_cupy(work: Workload) -> Timed:
    import cupy
    from cupyx.scipy import special

    run = with_broadcasting(work, cupy, 1 << 27, row_loss(work, _functions(cupy, special)))
    return lambda: run().get()


def with_torch(work: Workload) -> Timed:
    """`torch.compile` fuses the sum over the rows, so nothing the size of rows × cells is stored."""
    import torch

    with torch.device("cuda"):
        term = row_loss(work, _functions(torch, torch.special))
        columns = [torch.asarray(values.astype(work.dtype)) for values in work.data.values()]
        axes = [torch.asarray(values.astype(work.dtype)) for values in work.axes.values()]
    mesh = [axis.reshape(-1, *[1] * (len(axes) - k)) for k, axis in enumerate(axes)]
    surface = torch.compile(lambda *values: term(*values).mean(-1), dynamic=False)
    return lambda: surface(*columns, *mesh).cpu().numpy()
