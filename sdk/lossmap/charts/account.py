"""A landscape in a few lines of text, for the terminal, a notebook and the exported page."""

import textwrap
from collections.abc import Iterator, Mapping
from math import ceil, isfinite, log10

from lossmap.charts.captions import count
from lossmap.landscape import Landscape
from lossmap.schema.reply import Argmin, DescentPath
from lossmap_kernels.errors import listing

Entry = tuple[str, str]
"""A heading, empty to go on under the last one, and its text."""

_MOST_MINIMA = 5
_ENDINGS = {"converged": "converged in", "max_steps": "had not converged after", "diverged": "diverged after"}


def account(land: Landscape) -> Iterator[Entry]:
    yield from _problem(land)
    yield from _best(land)
    yield from _under("Descent", [_descent(land, run) for run in land.descent])
    yield from (("Note", note.message) for note in land.notes)
    run = land.run
    yield "Run", f"{run.method} on {run.backend}, {run.dtype}, {run.seconds:.2g} s"


def _under(heading: str, lines: list[str]) -> list[Entry]:
    return [("" if place else heading, line) for place, line in enumerate(lines)]


def _number(value: float, resolution: float | None = None) -> str:
    """Six digits, or as many as it takes to show a change of `resolution`."""
    digits = 6
    if resolution and value and isfinite(ratio := abs(value / resolution)) and ratio > 1:
        digits = min(17, max(digits, ceil(log10(ratio)) + 2))
    return f"{value:.{digits}g}"


def _point(land: Landscape, params: Mapping[str, float]) -> str:
    def step(name: str) -> float | None:
        axis = land.axes.get(name)
        return None if axis is None or len(axis) < 2 else float(axis[1] - axis[0])

    return listing(f"{name} = {_number(value, step(name))}" for name, value in params.items())


def _problem(land: Landscape) -> Iterator[Entry]:
    model, run = land.model, land.run
    formula = textwrap.shorten(model.formula or "a network", 300, placeholder=" …")
    yield "Model", f"{model.target} ~ {formula}"
    rows = f"{run.rows:,} training rows, with {run.test_rows:,} for testing" if run.test_rows else None
    yield "Loss", f"{model.loss} over {rows or f'{run.rows:,} rows'}"
    axes = [
        f"{name} ({_number(values[0], span)} to {_number(values[-1], span)}, {len(values):,} points"
        f"{', log' * (land.scales[name] == 'log')})"
        for name, values in land.axes.items()
        for span in [float(values[-1] - values[0])]
    ]
    yield land.kind.capitalize(), " × ".join(axes)
    if model.fixed:
        yield "", f"holding {_point(land, model.fixed)}"
    if model.profile:
        yield "", f"refitting {', '.join(model.profile)} at every cell"


def _scores(cell: Argmin) -> str:
    scores = [] if cell.accuracy is None else [f"accuracy {cell.accuracy:.1%}"]
    scores += [] if cell.test_loss is None else [f"test loss {_number(cell.test_loss)}"]
    scores += [] if cell.test_accuracy is None else [f"test accuracy {cell.test_accuracy:.1%}"]
    return ", ".join(scores)


def _best(land: Landscape) -> Iterator[Entry]:
    argmin = land.argmin
    yield "Argmin", f"loss {_number(argmin.loss)} at {_point(land, argmin.params)}, cell {list(argmin.index)}"
    if scores := _scores(argmin):
        yield "", scores
    if test := land.test_argmin:
        yield "Test", f"lowest test loss {_number(test.loss)} at {_point(land, test.params)}"
    if optimum := land.optimum:
        tested = "" if optimum.test_loss is None else f", test loss {_number(optimum.test_loss)}"
        yield "Optimum", f"loss {_number(optimum.loss)}{tested}"
        width = max(map(len, optimum.params))
        for name, value in optimum.params.items():
            error = (optimum.stderr or {}).get(name)
            spread = "" if error is None else f" ± {error:.3g}"
            yield "", f"{name:<{width}} = {_number(value, error)}{spread}"
    yield from _confidence(land)
    minima = land.minima or []
    shown = [f"loss {_number(each.loss)} at {_point(land, each.params)}" for each in minima[:_MOST_MINIMA]]
    if len(minima) > 1:
        yield from _under("Minima", shown)
    if len(minima) > len(shown):
        yield "", f"and {len(minima) - len(shown):,} more"
    if land.basins is not None:
        index = land.basins.index
        shares = [f"{(index == k).mean():.1%}" for k in range(len(shown))]
        reached = f"{', '.join(shares)} of the cells reach the minima in that order; " if shares else ""
        yield "Basins", f"{reached}{(index < 0).mean():.1%} do not converge"


def _confidence(land: Landscape) -> Iterator[Entry]:
    levels, intervals = land.confidence or [], []
    for level in levels:
        if level.interval:
            low, high = level.interval
            span = None if low is None or high is None else high - low
            start, stop = ("beyond the grid" if end is None else _number(end, span) for end in (low, high))
            intervals.append(f"{level.probability:.1%}: {next(iter(land.axes))} from {start} to {stop}")
    yield from _under("Interval", intervals)
    if levels and not intervals and (best := land.optimum):
        bounds = (f"{at.probability:.1%}: loss to {_number(at.loss, at.loss - best.loss)}" for at in levels)
        yield "Region", "; ".join(bounds)


def _descent(land: Landscape, run: DescentPath) -> str:
    steps = count(int(run.step[-1]) if len(run.step) else 0, "step")
    losses = f"loss {_number(run.loss[0])} to {_number(run.loss[-1])} " if len(run.loss) else ""
    return f"{run.optimizer} {_ENDINGS[run.status]} {steps}: {losses}at {_point(land, run.params)}"
