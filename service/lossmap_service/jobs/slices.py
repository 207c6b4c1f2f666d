"""A part of a landscape's grid, chosen as in NumPy."""

import re

from lossmap import InputError, Landscape
from lossmap.schema.reply import Note
from lossmap_service.jobs.results import with_surfaces

_NUMBER = r"\s*(-?[0-9]{1,18})?\s*"
_SPAN = re.compile(f"{_NUMBER}:{_NUMBER}(?::{_NUMBER})?")


def take_slice(land: Landscape, text: str) -> Landscape:
    """Cut the axes and the surfaces as NumPy would for `[text]`. The surfaces are views."""
    parts = text.split(",")
    if len(parts) > len(land.axes):
        raise InputError(
            f"slice: it has {len(parts)} parts, and the grid has {len(land.axes)} axes. Give one part for "
            "each axis, such as 0:100:2 or 5."
        )
    parts += [":"] * (len(land.axes) - len(parts))
    cuts = {name: _cut(part, name, len(land.axes[name])) for part, name in zip(parts, land.axes, strict=True)}
    last = list(cuts)[-1]
    if all(isinstance(cut, int) for cut in cuts.values()) and isinstance(place := cuts[last], int):
        cuts[last] = slice(place, place + 1)  # One cell is still a surface, with one axis.
    axes = {name: land.axes[name][cut].copy() for name, cut in cuts.items() if isinstance(cut, slice)}
    held = [f", at {name} = {land.axes[name][cut]:.17g}" for name, cut in cuts.items() if name not in axes]
    message = (
        f"The axes and surfaces are the part [{text}] of the grid{''.join(held)}. The argmin and the other "
        "findings are those of the whole grid."
    )
    index = tuple(cuts.values())
    land = with_surfaces(land, {name: surface[index] for name, surface in land.surfaces().items()})
    notes = [*land.notes, Note(code="sliced", message=message)]
    return land.model_copy(update={"axes": axes, "scales": {n: land.scales[n] for n in axes}, "notes": notes})


def _cut(part: str, name: str, size: int) -> int | slice:
    if (single := re.fullmatch(_NUMBER, part)) and single[1]:
        if not -size <= int(single[1]) < size:
            raise InputError(f"slice: axis {name!r} has no point {single[1]}. Give one from 0 to {size - 1}.")
        return int(single[1]) % size
    shown = repr(part[:40])
    if not (span := _SPAN.fullmatch(part)):
        raise InputError(f"slice: {shown} is neither an index nor start:stop:step. Write it as in NumPy.")
    cut = slice(*(None if number is None else int(number) for number in span.groups()))
    if cut.step == 0 or not range(size)[cut]:
        raise InputError(f"slice: {shown} takes none of the {size:,} points of axis {name!r}. Widen it.")
    return cut
