"""What the best point of a landscape may truly be called."""

from typing import NamedTuple

from lossmap.schema.landscape import LandscapeFields


class Verdict(NamedTuple):
    point: str
    """Its name on a surface."""
    fit: str
    """That of its curve over the data."""
    heading: str
    caveat: str = ""
    """With `heading`, for the account."""


_CELL = Verdict("Lowest cell", "Lowest cell", "Argmin")
_OPTIMUM = Verdict("Optimum", "Best fit", "Optimum")
_LOCAL = Verdict("Local minimum", "Local minimum", "Local", ", a minimum but not the lowest")
_STOPPED = Verdict("Best in range", "Best in range", "In range", ", the best up to the edge of the grid")
_ENDLESS = Verdict("Lowest found", "Lowest found", "Lowest", ", on the way to no optimum")


def verdict(land: LandscapeFields) -> Verdict:
    if land.optimum is None:
        return _CELL
    codes = {note.code for note in land.notes}
    if "no_optimum" in codes:
        return _ENDLESS
    if any(_is_stopped(land, name, land.optimum.params[name]) for name in land.axes):
        return _STOPPED
    return _LOCAL if "lower_outside" in codes else _OPTIMUM


def _is_stopped(land: LandscapeFields, name: str, value: float) -> bool:
    """By an end of its axis that is no bound."""
    low, high = land.axes[name].min(), land.axes[name].max()
    return low < high and not low < value < high and value not in land.model.bounds.get(name, ())
