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


def landscape(work: Workload, **fields) -> lossmap.Landscape:
    grid = {name: (values[0], values[-1], len(values)) for name, values in work.axes.items()}
    return lossmap.compute(
        work.data, work.formula, loss=work.loss, grid=grid, dtype=work.dtype, descent=[], **fields
    )


def with_lossmap(work: Workload, **fields) -> peers.Timed:
    return lambda: landscape(work, **fields).loss


def early_calls(work: Workload) -> tuple[float, lossmap.Landscape]:
    """The median of the second to fourth call, each on fresh data, and the first one's result."""
    first, times = landscape(work), []
    for seed in (1, 2, 3):
        fresh = replace(work, seed=seed)
        assert fresh.data and fresh.axes  # Made before the clock starts.
        times.append(seconds_of(partial(landscape, fresh)))
    return statistics.median(times), first


def check(work: Workload, found: np.ndarray, expected: np.ndarray, name: str) -> None:
    tolerance = 1e-9 if work.dtype == "float64" else 2e-3  # Peers sum float32 without blocks.
    np.testing.assert_allclose(found, expected, rtol=tolerance, err_msg=f"{name} on {work.name}")


def _scaled(work: Workload, peer, size: float) -> float:
    """A slow peer's time for the whole grid, from its time for a part."""
    part = work.thinned(size)
    run = peer(part)
    check(part, run(), with_lossmap(part, backend="cpu")(), getattr(peer, "__name__", "direct"))
    return medians(run, runs=2)[0] * prod(work.shape) / prod(part.shape)


def _jax_seconds(work: Workload, surface: np.ndarray) -> float:
    """On at most a part of a large grid, whose cells are among the surface's."""
    part = work.thinned(1.5e9, among=True)
    places = [np.searchsorted(work.axes[name], values - 1e-12) for name, values in part.axes.items()]
    rivals, first = peers.with_jax(part), {}
    for name, rival in reversed(rivals.items()):
        if first and min(first.values()) > 3:  # On the largest problems the deepest loop is the fastest.
            break
        began = time.perf_counter()
        check(work, rival(), surface[np.ix_(*places)], name)
        first[name] = time.perf_counter() - began
    # JAX is compiled beforehand, so a long first run already shows its time.
    close = [rivals[name] for name in first if first[name] < min(2, 2 * min(first.values()))]
    return min(medians(*close, runs=3) or first.values()) * prod(work.shape) / prod(part.shape)


def compare(work: Workload, everyone: bool = False) -> Row:
    seconds, land = early_calls(work)
    times = {"JAX": _jax_seconds(work, land.loss), "NumPy": _scaled(work, peers.with_broadcasting, 6e7)}
    peer = min(times, key=times.get)
    fastest = times.pop(peer)
    if everyone:
        times |= {
            "Numba": _scaled(work, peers.with_numba, 2e8),
            "`brute`": _scaled(work, peers.with_brute, 3e7),
        }
    others = ", ".join(f"{name} {duration(taken)}" for name, taken in times.items())
    by_direct = partial(with_lossmap, method="direct", backend="cpu")
    direct = land.run.method != "direct" and _scaled(work, by_direct, 4e9)
    return Row(work.name, seconds, peer, fastest, work.target, others, f"`{land.run.method}`", direct)


def named() -> Iterator[Row]:
    yield from (compare(work, everyone=True) for work in NAMED)


def larger() -> Iterator[Row]:
    yield from map(compare, LARGER)


def shapes() -> Iterator[Row]:
    yield from map(compare, SHAPES)


def seeded(seed: int, count: int, every: bool) -> Iterator[Row]:
    rows = []
    for work in drawn(seed, count):
        rows.append(compare(work))
        if every:
            yield rows[-1]
    triples = ((row.seconds, row.peer_seconds, row.direct_seconds or row.seconds) for row in rows)
    ours, theirs, direct = map(statistics.geometric_mean, zip(*triples, strict=True))
    yield Row(
        f"{count} draws from seed {seed}: geometric mean", ours, "fastest", theirs, 15, direct_seconds=direct
    )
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
        ours, theirs = with_lossmap(work, backend="numpy", method="direct"), peers.with_broadcasting(work)
        check(work, theirs(), ours(), "NumPy")
        seconds, peer_seconds = medians(ours, theirs, runs=3)
        rows.append(Row(f"`direct` on `numpy` at its worst: {work.name}", seconds, "NumPy", peer_seconds, 1))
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
