"""A job's result on disk, and slices of it.

Each surface is a `.npy` file, so that a slice reads only its own cells. `result.npz` holds the rest of the
landscape, and `surfaces.json` says which file is which surface.
"""

import json
import re
from collections.abc import Iterable, Mapping
from math import isclose
from pathlib import Path
from typing import Any

import numpy as np

from lossmap import InputError, Landscape, load
from lossmap.formats import write_npy_header
from lossmap.schema.reply import Note
from lossmap_kernels.arrays import Array
from lossmap_service.jobs.layers import LayerFile
from lossmap_service.store.manifests import Manifest, seal

_REST, _SURFACES = "result.npz", "surfaces.json"
_NUMBER = r"\s*(-?[0-9]{1,18})?\s*"
_SPAN = re.compile(f"{_NUMBER}:{_NUMBER}(?::{_NUMBER})?")


def save_result(land: Landscape, home: Path, layers: Iterable[LayerFile]) -> Manifest:
    """A surface that is one of the `layers` stays in its file."""
    paths = {id(layer.cells): layer.path for layer in layers}
    names = {}
    for number, (name, surface) in enumerate(land.surfaces().items()):
        if (path := paths.get(id(surface))) is None:
            path, surface = home / f"surface-{number}.npy", np.ascontiguousarray(surface)
            # NumPy's own writing would hide the errno of a full disk.
            with path.open("wb") as file:
                write_npy_header(file, surface)
                file.write(surface.data)
        names[name] = path.name
    _with_surfaces(land, dict.fromkeys(names, np.empty(0))).save(home / _REST)
    (home / _SURFACES).write_text(json.dumps(names))
    return seal(home, [_REST, _SURFACES, *names.values()])


def open_result(home: Path) -> Landscape:
    names = json.loads((home / _SURFACES).read_text())
    surfaces = {name: np.asarray(np.load(home / file, mmap_mode="r")) for name, file in names.items()}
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
