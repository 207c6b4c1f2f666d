"""Surfaces on the CPU, through `lossmap.compute`, beside JAX, NumPy, Numba and SciPy."""

import statistics
import time
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

import lossmap
from benchmarks import peers
from benchmarks.timing import Row, duration, medians, seconds_of
from benchmarks.workloads import LARGER, NAMED, PEAK, SHAPES, Workload, drawn


def with_lossmap(work: Workload, backend: str = "auto") -> peers.Timed:
    grid = {name: (values[0], values[-1], len(values)) for name, values in work.axes.items()}
    fields = {"loss": work.loss, "grid": grid, "dtype": work.dtype, "backend": backend, "descent": []}
    return lambda: lossmap.compute(work.data, work.formula, **fields).loss


def check(work: Workload, found: np.ndarray, expected: np.ndarray, name: str) -> None:
    tolerance = 1e-9 if work.dtype == "float64" else 2e-3  # Peers sum float32 without blocks.
    np.testing.assert_allclose(found, expected, rtol=tolerance, err_msg=f"{name} on {work.name}")


def _scaled(work: Workload, peer, size: float) -> float:
    """A slow peer's time for the whole grid, from its time for a part."""
    part = work.thinned(size)
    run = peer(part)
    check(part, run(), with_lossmap(part)(), peer.__name__)
    return medians(run, runs=2)[0] * prod(work.shape) / prod(part.shape)


def compare(work: Workload, everyone: bool = False) -> Row:
    ours, rivals = with_lossmap(work), peers.with_jax(work)
    expected, first = ours(), {}
    for name, rival in reversed(rivals.items()):
        if first and min(first.values()) > 5:  # On the largest problems the deepest loop is the fastest.
            break
        began = time.perf_counter()
        check(work, rival(), expected, name)
        first[name] = time.perf_counter() - began
    # JAX is compiled beforehand, so a long first run already shows its time.
    close = {name: rivals[name] for name in first if first[name] < min(2, 2 * min(first.values()))}
    for _ in range(30):  # Until `auto` has seen the formula often enough to compile it.
        if seconds_of(ours) > 0.03:
            break
    seconds, *timed = medians(ours, *close.values())
    times = {"JAX": min(timed or first.values()), "NumPy": _scaled(work, peers.with_broadcasting, 6e7)}
    peer = min(times, key=times.get)
    fastest = times.pop(peer)
    if everyone:
        times |= {
            "Numba": _scaled(work, peers.with_numba, 2e8),
            "`brute`": _scaled(work, peers.with_brute, 3e7),
        }
    others = ", ".join(f"{name} {duration(taken)}" for name, taken in times.items())
    return Row(work.name, seconds, peer, fastest, work.target, others)


def named() -> Iterator[Row]:
    yield from (compare(work, everyone=True) for work in NAMED)
    yield from map(compare, LARGER)


def shapes() -> Iterator[Row]:
    yield from map(compare, SHAPES)


def seeded(seed: int, count: int, every: bool) -> Iterator[Row]:
    rows = []
    for work in drawn(seed, count):
        rows.append(compare(work))
        if every:
            yield rows[-1]
    means = [
        statistics.geometric_mean(times)
        for times in zip(*((r.seconds, r.peer_seconds) for r in rows), strict=True)
    ]
    yield Row(f"{count} draws from seed {seed}: geometric mean", means[0], "fastest", means[1], 5)
    worst = min(rows, key=lambda row: row.ratio)
    yield worst._replace(workload=f"the worst of them: {worst.workload}")


def small() -> Iterator[Row]:
    """A formula that nothing has seen, and the `numpy` back end by itself."""
    ours, theirs = [], []
    for k in range(7):
        work = Workload(PEAK.replace("2*exp", f"{3 + k}*exp"), rows=100, shape=(50, 50))
        ours.append(seconds_of(with_lossmap(work)))
        began = time.perf_counter()
        ways = list(peers.with_jax(work).values())
        theirs.append((time.perf_counter() - began) / len(ways) + seconds_of(ways[0]))
        check(work, ways[0](), with_lossmap(work)(), "JAX")
    name = "first answer for a new formula, 100 rows, 50 × 50"
    yield Row(name, statistics.median(ours), "JAX", statistics.median(theirs), 3)
    rows = []
    for work in (replace(each, shape=(96, 96)) for each in NAMED):
        ours, theirs = with_lossmap(work, "numpy"), peers.with_broadcasting(work)
        check(work, theirs(), ours(), "NumPy")
        seconds, peer_seconds = medians(ours, theirs, runs=3)
        rows.append(Row(f"the `numpy` back end at its worst: {work.name}", seconds, "NumPy", peer_seconds, 1))
    yield min(rows, key=lambda row: row.ratio)


def streaming() -> str:
    """The argmin of 10¹⁰ cells, and the most memory that it takes."""
    grid = {"a": (-1, 2, 100_000), "b": (-1, 2, 100_000)}
    ask = partial(lossmap.compute, NAMED[0].data, "a + b*x", grid=grid, surface=False, descent=[])
    land = ask()
    tracemalloc.start()
    ask()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    best = np.polyfit(NAMED[0].data["x"], NAMED[0].data["y"], 1)[::-1]
    np.testing.assert_allclose(list(land.argmin.params.values()), best, atol=1e-4)
    return f"10¹⁰ cells with `surface: false`: {duration(land.run.seconds)}, in {peak / 1e6:.0f} MB."
