"""A job's result on disk.

The surfaces are in `.npy` files, so that a slice reads only its own cells. `result.npz` holds the rest of the
landscape. `surfaces.json` has each surface's `StackIndex`, or from format 1 the name of a file of its own.
"""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from math import isclose
from pathlib import Path
from typing import Any

import numpy as np

from lossmap import Landscape
from lossmap.formats import read_npz
from lossmap_kernels.arrays import Array
from lossmap_service.jobs.layers import Layers
from lossmap_service.store.manifests import Manifest, seal

_REST, _SURFACES = "result.npz", "surfaces.json"


def save_result(land: Landscape, home: Path, sweeps: Iterable[Layers]) -> Manifest:
    """A surface that is a layer of one of the `sweeps` stays in its file."""
    mapped = {id(array): layers.places[name] for layers in sweeps for name, array in layers.arrays.items()}
    surfaces = land.surfaces()
    dtypes = {name: surface.dtype.name for name, surface in surfaces.items() if id(surface) not in mapped}
    others = Layers(home, "result", dtypes, tuple(map(len, land.axes.values())))
    for name, array in others.arrays.items():
        array[...] = surfaces[name]
    others.flush()
    places = {name: mapped.get(id(surface)) or others.places[name] for name, surface in surfaces.items()}
    with_surfaces(land, dict.fromkeys(places, np.empty(0))).save(home / _REST)
    (home / _SURFACES).write_text(json.dumps(places))
    return seal(home, {_REST, _SURFACES, *(file for file, _ in places.values())})


def open_result(home: Path) -> Landscape:
    @cache
    def mapped(file: str) -> Array:
        return np.asarray(np.load(home / file, mmap_mode="r"))

    surfaces = {
        name: mapped(place) if isinstance(place, str) else mapped(place[0])[place[1]]
        for name, place in json.loads((home / _SURFACES).read_text()).items()
    }
    return with_surfaces(read_npz(home / _REST, Landscape.model_validate), surfaces)


def is_plausible_result(home: Path) -> bool:
    """Whether it opens, and its surface's lowest cell is its argmin."""
    land = open_result(home)
    return land.loss is None or isclose(np.fmin.reduce(land.loss, axis=None), land.argmin.loss, rel_tol=1e-6)


def with_surfaces(land: Landscape, surfaces: Mapping[str, Array]) -> Landscape:
    """The inverse of `Landscape.surfaces`."""
    fields: dict[str, Any] = {name: surfaces[name] for name in Landscape.model_fields if name in surfaces}
    if land.profiled:
        fields["profiled"] = {name: surfaces[f"profiled_{name}"] for name in land.profiled}
    if land.basins:
        maps = {name: surfaces[f"basins_{name}"] for name, _ in land.basins}
        fields["basins"] = land.basins.model_copy(update=maps)
    return land.model_copy(update=fields)
