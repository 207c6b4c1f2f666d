"""A landscape as another would have come out: on its test rows, or with one axis held still."""

from typing import Any

from lossmap.landscape import Landscape
from lossmap_kernels.arrays import Array


def as_tested(land: Landscape) -> Landscape:
    """What was found on the training rows has no place on the test surface, and nor has a penalty."""
    found: dict[str, Any] = {"loss": land.test_loss, "argmin": land.test_argmin, "descent": []}
    found |= dict.fromkeys(("test_loss", "test_argmin", "optimum", "confidence"))
    if network := land.network:
        centre, *points = (
            each.model_copy(update={"loss": each.test_loss}) for each in (network.centre, *network.points)
        )
        found["network"] = network.model_copy(update={"centre": centre, "points": points})
    return land.model_copy(update=found | {"model": land.model.model_copy(update={"penalty": None})})


def held_at(land: Landscape, name: str, index: int) -> Landscape:
    """The slice at one value of an axis. Its best point is still that of the whole."""

    def cut(surface: Array | None) -> Array | None:
        return None if surface is None else surface.take([index], list(land.axes).index(name))

    found = {
        "axes": land.axes | {name: land.axes[name][[index]]},
        "loss": cut(land.loss),
        "test_loss": cut(land.test_loss),
        "profiled": {other: cut(values) for other, values in (land.profiled or {}).items()},
    }
    return land.model_copy(update=found)
