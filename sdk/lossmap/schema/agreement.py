"""Whether the parts of a saved landscape, each valid alone, belong together."""

from collections.abc import Iterator, Mapping
from itertools import product, zip_longest

from lossmap.schema.landscape import LandscapeFields
from lossmap_kernels.arrays import Array


def check_agreement(land: LandscapeFields, surfaces: Mapping[str, Array]) -> None:
    """Raise a ValueError that names the first part that does not fit the rest."""
    grid = tuple(values.size for values in land.axes.values())
    is_part = any(note.code == "sliced" for note in land.notes)  # Its findings are the whole grid's.
    for best in filter(None, (land.argmin, land.test_argmin)):
        is_cell = is_part or all(0 <= at < size for at, size in zip_longest(best.index, grid, fillvalue=-1))
        if not (is_cell and land.scales.keys() == land.axes.keys() <= best.params.keys()):
            raise ValueError("its argmin or its scales are those of other axes")
    layers = [(name, surface, grid) for name, surface in surfaces.items()]
    for name, array, shape in (*layers, *_other_arrays(land)):
        if array is not None and (array.shape != shape or array.dtype.kind not in "fiu"):
            raise ValueError(f"{name} is {array.dtype.name} of shape {array.shape}, not numbers of {shape}")
    if land.basins and land.basins.index.max() >= len(land.minima or ()):
        raise ValueError("one of its basins has no minimum")


def _other_arrays(land: LandscapeFields) -> Iterator[tuple[str, Array | None, tuple[int, ...]]]:
    """Each by its name in the npz, with the shape that the rest give it."""
    axes = len(land.argmin.index)
    yield from ((f"axis_{name}", values, (values.size,)) for name, values in land.axes.items())
    for number, run in enumerate(land.descent):
        yield f"descent_{number}_path", run.path, (run.step.size, axes)
        along = {f"profiled_{name}": values for name, values in (run.profiled or {}).items()}
        for name, values in {"loss": run.loss, "test_loss": run.test_loss, **along}.items():
            yield f"descent_{number}_{name}", values, (run.step.size,)
    if land.optimum:
        yield "optimum_covariance", land.optimum.covariance, (len(land.optimum.params),) * 2
    if (network := land.network) and network.weights and (directions := network.directions):
        for (number, direction), name in product(enumerate(directions), network.weights):
            yield f"network_directions_{number}_{name}", direction.get(name), network.weights[name].shape
        if training := network.training:  # It moves along a direction that is fixed, too.
            yield "network_training_path", training.path, (training.epoch.size, len(directions))
