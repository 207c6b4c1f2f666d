"""A landscape's account, worded once for `print`, the command, a notebook and the exported page."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import ceil, isfinite, log10

from lossmap.account.networks import network_entries, scores_text
from lossmap.account.quantities import Ends, QuantityTable, quantity_table, statistics_texts
from lossmap.account.verdict import verdict
from lossmap.account.words import count, percent
from lossmap.schema.landscape import LandscapeFields
from lossmap.schema.reply import DescentPath, ModelSummary
from lossmap_kernels.errors import listing

Entry = tuple[str, str | QuantityTable]
"""A heading, empty to go on under the last one, and what stands beside it."""

_MOST_BOUNDS = 6
_MOST_MINIMA = 5
_ENDINGS = {"converged": "converged in", "max_steps": "had not converged after", "diverged": "diverged after"}


def account(land: LandscapeFields) -> Iterator[Entry]:
    yield from _problem(land)
    yield from _grid(land)
    yield from network_entries(land.network) if land.network else ()
    yield from _argmins(land)
    yield from _optimum(land)
    yield from _confidence(land)
    yield from _minima(land)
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


def _point(land: LandscapeFields, params: Mapping[str, float]) -> str:
    def step(name: str) -> float | None:
        axis = land.axes.get(name)
        return None if axis is None or len(axis) < 2 else float(axis[1] - axis[0])

    shown = (f"{name} = {_number(value, step(name))}" for name, value in params.items())
    return listing(shown, 12 if len(params) <= 12 else 6)


def _short(formula: str) -> str:
    line = " ".join(formula.split())
    return line if len(line) <= 300 else f"{line[:298]} …"


def _problem(land: LandscapeFields) -> Iterator[Entry]:
    model, run = land.model, land.run
    formula = _short(model.formula or "a network")
    if model.loss == "objective":
        yield "Objective", formula
    else:
        heading = "Density" if model.loss == "nll" else "Model"
        yield heading, f"{model.target} ~ {formula}" if model.target else formula
        tested = f"{run.rows:,} training rows, with {run.test_rows:,} for testing" if run.test_rows else None
        sizes = {"errors": model.sigma, "weights": model.weights}
        columns = "".join(f"; {what} in column {name}" for what, name in sizes.items() if name)
        loss = f"the mean of {_short(model.loss_formula)}" if model.loss_formula else model.loss
        yield "Loss", f"{loss} over {tested or count(run.rows, 'row')}{columns}"
    if model.penalty:
        yield "Penalty", _short(model.penalty)
    yield from _under("Bounds", _bounds(model))


def _bounds(model: ModelSummary) -> list[str]:
    """A line for the parameters that share their bounds."""
    sharing: dict[Ends, list[str]] = defaultdict(list)
    for name, ends in model.bounds.items():
        sharing[ends].append(name)
    lines = []
    for (low, high), names in sharing.items():
        sides = [
            f"{words} {end:.12g}" for words, end in (("at least", low), ("at most", high)) if end is not None
        ]
        if sides:
            lines.append(f"{listing(names, 4)}: {', '.join(sides)}")
    return _first(lines, _MOST_BOUNDS)


def _first(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"and {len(lines) - most:,} more"]


def _grid(land: LandscapeFields) -> Iterator[Entry]:
    model = land.model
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
        yield "", f"refitting {listing(model.profile, 8)} at every cell"


def _argmins(land: LandscapeFields) -> Iterator[Entry]:
    argmin = land.argmin
    yield "Argmin", f"loss {_number(argmin.loss)} at {_point(land, argmin.params)}, cell {list(argmin.index)}"
    if scores := scores_text(argmin, ("accuracy", "test_loss", "test_accuracy")):
        yield "", scores
    if test := land.test_argmin:
        yield "Test", f"lowest test loss {_number(test.loss)} at {_point(land, test.params)}"


def _optimum(land: LandscapeFields) -> Iterator[Entry]:
    if optimum := land.optimum:
        penalised = " with the penalty" if land.model.penalty else ""
        tested = "" if optimum.test_loss is None else f", test loss {_number(optimum.test_loss)}"
        called = verdict(land)
        yield called.heading, f"loss {_number(optimum.loss)}{penalised}{tested}{called.caveat}"
        yield "", quantity_table(land)
        if optimum.statistics:
            yield "Fit", ", ".join(statistics_texts(optimum.statistics))


def _minima(land: LandscapeFields) -> Iterator[Entry]:
    lines = [f"loss {_number(each.loss)} at {_point(land, each.params)}" for each in land.minima or ()]
    if len(lines) > 1:
        yield from _under("Minima", _first(lines, _MOST_MINIMA))
    if land.basins is not None:
        index = land.basins.index
        shares = [f"{(index == k).mean():.1%}" for k in range(len(lines[:_MOST_MINIMA]))]
        reached = f"{', '.join(shares)} of the cells reach the minima in that order; " if shares else ""
        yield "Basins", f"{reached}{(index < 0).mean():.1%} do not converge"


def _confidence(land: LandscapeFields) -> Iterator[Entry]:
    levels, intervals = land.confidence or [], []
    for level in levels:
        if level.interval:
            low, high = level.interval
            span = None if low is None or high is None else high - low
            name = next(name for name, values in land.axes.items() if values.min() < values.max())
            start, stop = (_end(end, span, land.model.bounds.get(name)) for end in (low, high))
            intervals.append(f"{percent(level.probability)}: {name} from {start} to {stop}")
    yield from _under("Interval", intervals)
    if levels and not intervals and (best := land.optimum):
        bounds = (
            f"{percent(at.probability)}: loss to {_number(at.loss, at.loss - best.loss)}" for at in levels
        )
        yield "Region", "; ".join(bounds)


def _end(end: float | None, span: float | None, bounds: Ends | None) -> str:
    if end is None:
        return "beyond the grid"
    return _number(end, span) + " (bound)" * (end in (bounds or ()))


def _descent(land: LandscapeFields, run: DescentPath) -> str:
    steps = count(int(run.step[-1]) if len(run.step) else 0, "step")
    losses = f"loss {_number(run.loss[0])} to {_number(run.loss[-1])} " if len(run.loss) else ""
    return f"{run.optimizer} {_ENDINGS[run.status]} {steps}: {losses}at {_point(land, run.params)}"
