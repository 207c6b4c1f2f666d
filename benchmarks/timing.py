"""Timing rivals in turn, and a row of the table."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    workload: str
    seconds: float
    peer: str
    """The fastest peer, which the ratio is against."""
    peer_seconds: float
    target: float
    others: str = ""
    method: str = ""
    direct_seconds: float = 0
    """By `direct`, where the planner took a shortcut."""

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def seconds_of(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def medians(*actions: Callable[[], object], runs: int = 5, budget: float = 2) -> list[float]:
    """The actions take turns, so that a change in the machine's load falls on all of them.

    One that uses up its budget of seconds stops early. A quick one runs several times a turn.
    """
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(runs):
        for action, taken in zip(actions, times, strict=True):
            turn: list[float] = []
            while sum(taken) < budget and sum(turn) < 0.02 and len(turn) < 20:
                turn.append(seconds_of(action))
            taken += turn
    return [statistics.median(taken) for taken in times]


def duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 0.9995 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 20 else f"{ratio:.1f}×"


COLUMNS = ("workload", "lossmap", "fastest peer", "ratio", "target", "method", "by `direct`", "other peers")


def line(row: Row) -> str:
    """A row of a Markdown table."""
    direct = (
        row.direct_seconds
        and f"{duration(row.direct_seconds)}, {_times(row.peer_seconds / row.direct_seconds)}"
    )
    cells = (
        duration(row.seconds),
        f"{row.peer} {duration(row.peer_seconds)}",
        _times(row.ratio) + ("" if row.ratio >= row.target else " **short**"),
        f"{row.target:,g}×",
        row.method,
        direct or "",
    )
    return f"| {' | '.join((row.workload, *cells, row.others))} |"
