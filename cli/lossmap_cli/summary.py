"""A landscape in a few lines of text."""

import textwrap
from collections.abc import Iterator, Mapping
from math import ceil, isfinite, log10

from lossmap import Landscape
from lossmap.schema.reply import Argmin, DescentPath

Entry = tuple[str, str]
"""A heading, empty to go on under the last one, and its text."""

_TIED_EQUALS = "\u00a0=\u00a0"  # No line breaks between a name and its value.
_MOST_MINIMA = 5
_MOST_PARAMETERS = 12


def summary(land: Landscape) -> str:
    entries = [*_problem(land), *_best(land), *_descents(land)]
    entries += [("Note", note.message) for note in land.notes]
    run = land.run
    entries.append(("Run", f"{run.method} on {run.backend}, {run.dtype}, {run.seconds:.2g} s"))
    return "\n".join(
        textwrap.fill(
            text.replace(" = ", _TIED_EQUALS),
            110,
            initial_indent=f"{heading:<10}",
            subsequent_indent=" " * 10,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for heading, text in entries
    ).replace(_TIED_EQUALS, " = ")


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

    shown = [f"{name} = {_number(value, step(name))}" for name, value in params.items()]
    more = f" and {len(shown) - _MOST_PARAMETERS} more" if len(shown) > _MOST_PARAMETERS else ""
    return ", ".join(shown[:_MOST_PARAMETERS]) + more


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
            yield (
                "",
                f"{name:<{width}} = {_number(value, error)}" + ("" if error is None else f" ± {error:.3g}"),
            )
    yield from _confidence(land)
    if land.minima and len(land.minima) > 1:
        for place, minimum in enumerate(land.minima[:_MOST_MINIMA]):
            yield "" if place else "Minima", f"loss {_number(minimum.loss)} at {_point(land, minimum.params)}"
        if len(land.minima) > _MOST_MINIMA:
            yield "", f"and {len(land.minima) - _MOST_MINIMA:,} more"
    if land.basins is not None:
        index = land.basins.index
        shares = [f"{(index == k).mean():.1%}" for k in range(min(len(land.minima or ()), _MOST_MINIMA))]
        reached = f"{', '.join(shares)} of the cells reach the minima in that order; " if shares else ""
        yield "Basins", f"{reached}{(index < 0).mean():.1%} do not converge"


def _confidence(land: Landscape) -> Iterator[Entry]:
    levels = land.confidence or []
    intervals = [(level.probability, level.interval) for level in levels if level.interval]
    for place, (probability, (low, high)) in enumerate(intervals):
        span = None if low is None or high is None else high - low
        ends = ["beyond the grid" if end is None else _number(end, span) for end in (low, high)]
        yield (
            "" if place else "Interval",
            f"{probability:.1%}: {next(iter(land.axes))} from {' to '.join(ends)}",
        )
    if levels and not intervals and land.optimum:
        best = land.optimum.loss
        bounds = [
            f"{level.probability:.1%}: loss to {_number(level.loss, level.loss - best)}" for level in levels
        ]
        yield "Region", "; ".join(bounds)


def _descents(land: Landscape) -> Iterator[Entry]:
    for place, run in enumerate(land.descent):
        yield "" if place else "Descent", f"{_outcome(run)}: {_ending(land, run)}"


def _outcome(run: DescentPath) -> str:
    steps = int(run.step[-1]) if len(run.step) else 0
    verb = {"converged": "converged in", "max_steps": "had not converged after", "diverged": "diverged after"}
    return f"{run.optimizer} {verb[run.status]} {steps:,} step{'s' * (steps != 1)}"


def _ending(land: Landscape, run: DescentPath) -> str:
    losses = f"loss {_number(run.loss[0])} to {_number(run.loss[-1])} " if len(run.loss) else ""
    return f"{losses}at {_point(land, run.params)}"
