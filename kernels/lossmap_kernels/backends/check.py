"""Trying each back end on this machine: its answers, its speed, or what it lacks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from time import perf_counter

from lossmap_kernels.backends import NAMES, comparison, probe
from lossmap_kernels.backends.base import Backend
from lossmap_kernels.backends.comparison import Outcome
from lossmap_kernels.backends.program import Program

_ROWS, _FIRST_SIDE = 10_000, 8
_LONG_ENOUGH, _LARGEST_SIDE = 0.05, 2048
_REMEDIES = {"cpu": "It needs llvmlite: run `pip install .` at the top of a clone of lossmap"}
"""The reasons that `cuda` gives hold their own."""


@dataclass(frozen=True)
class Finding:
    backend: str
    absence: str | None = None
    """Why it is not available, and what to do."""
    facts: dict[str, str] = field(default_factory=dict)
    outcomes: list[Outcome] = field(default_factory=list)
    speeds: dict[str, float] = field(default_factory=dict)
    """Rows times cells a second, by precision. A back end that is wrong is not timed."""

    @property
    def is_wrong(self) -> bool:
        if self.absence:
            return self.absence.startswith(comparison.FAILED_TRIAL)
        return any(outcome.fault for outcome in self.outcomes)


def _speed(backend: Backend, surface: Program) -> float:
    """The grid grows until it takes long enough to time."""
    with backend.session():
        kernel, side = comparison.bound(backend, surface, _ROWS), _FIRST_SIDE
        while True:
            grid = comparison.points(surface.outer, side), comparison.points(surface.inner, side)
            start = perf_counter()
            backend.to_host(kernel(*grid))
            seconds = perf_counter() - start
            if seconds > _LONG_ENOUGH or side >= _LARGEST_SIDE:
                return _ROWS * side**2 / seconds
            side *= 2


def _examine(name: str) -> Finding:
    backend = probe(name)
    if isinstance(backend, str):
        return Finding(name, f"{backend}. {_REMEDIES[name]}" if name in _REMEDIES else backend)
    cases = () if name == "numpy" else comparison.all_cases()
    outcomes = [comparison.compare(backend, case) for case in cases]
    finding = Finding(name, None, backend.facts(), outcomes)
    if not finding.is_wrong:
        finding.speeds.update({dtype: _speed(backend, each) for dtype, each in comparison.SURFACES.items()})
    return finding


def findings() -> Iterator[Finding]:
    """One for each back end, as it is ready."""
    return map(_examine, NAMES)
