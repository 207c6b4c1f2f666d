"""A job's result on disk, and slices of it.

The surfaces are in `.npy` files, so that a slice reads only its own cells. `result.npz` holds the rest of the
landscape. `surfaces.json` has each surface's `StackIndex`, or from format 1 the name of a file of its own.
"""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cache
from math import isclose
from pathlib import Path
from typing import Any

import numpy as np

from lossmap import InputError, Landscape, load
from lossmap.formats import write_npy_header
from lossmap.schema.reply import Note
from lossmap_kernels.arrays import Array
from lossmap_service.jobs.layers import Layers, StackIndex
from lossmap_service.store.manifests import Manifest, seal

_REST, _SURFACES = "result.npz", "surfaces.json"
_NUMBER = r"\s*(-?[0-9]{1,18})?\s*"
_SPAN = re.compile(f"{_NUMBER}:{_NUMBER}(?::{_NUMBER})?")


def save_result(land: Landscape, home: Path, sweeps: Iterable[Layers]) -> Manifest:
    """A surface that is a layer of one of the `sweeps` stays in its file."""
    mapped = {id(array): layers.places[name] for layers in sweeps for name, array in layers.arrays.items()}
    places = {
        name: mapped.get(id(surface)) or _write(home / f"surface-{number}.npy", surface)
        for number, (name, surface) in enumerate(land.surfaces().items())
    }
    _with_surfaces(land, dict.fromkeys(places, np.empty(0))).save(home / _REST)
    (home / _SURFACES).write_text(json.dumps(places))
    return seal(home, {_REST, _SURFACES, *(file for file, _ in places.values())})


def _write(path: Path, surface: Array) -> StackIndex:
    """Not by NumPy's own writing, which would hide the errno of a full disk."""
    stack = np.ascontiguousarray(surface)[None]
    with path.open("wb") as file:
        write_npy_header(file, stack)
        file.write(stack.data)
    return path.name, 0


def open_result(home: Path) -> Landscape:
    @cache
    def mapped(file: str) -> Array:
        return np.asarray(np.load(home / file, mmap_mode="r"))

    surfaces = {
        name: mapped(place) if isinstance(place, str) else mapped(place[0])[place[1]]
        for name, place in json.loads((home / _SURFACES).read_text()).items()
    }
    return _with_surfaces(load(home / _REST), surfaces)


def is_plausible_result(home: Path) -> bool:
    """Whether it opens, and its surface's lowest cell is its argmin."""
    land = open_result(home)
    return land.loss is None or isclose(np.fmin.reduce(land.loss, axis=None), land.argmin.loss, rel_tol=1e-6)


def _with_surfaces(land: Landscape, surfaces: Mapping[str, Array]) -> Landscape:
    """The inverse of `Landscape.surfaces`."""
    fields: dict[str, Any] = {name: surfaces[name] for name in Landscape.model_fields if name in surfaces}
    if land.profiled:
        fields["profiled"] = {name: surfaces[f"profiled_{name}"] for name in land.profiled}
    if land.basins:
        maps = {name: surfaces[f"basins_{name}"] for name, _ in land.basins}
        fields["basins"] = land.basins.model_copy(update=maps)
    return land.model_copy(update=fields)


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
    land = _with_surfaces(land, {name: surface[index] for name, surface in land.surfaces().items()})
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
