"""What any sweep has to report, whatever the model: its argmins, and notes on the grid."""

from collections.abc import Mapping, Sequence
from math import isfinite, prod

from lossmap.schema.reply import Argmin, Note
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.sweep import Cell, Summary


def read_argmins(
    summary: Summary, axes: Mapping[str, Array], profiled: Sequence[str] = ()
) -> tuple[Argmin, Argmin | None]:
    """The lowest cells of the training and the test surface."""
    if "loss" not in summary["best"]:
        raise InputError(
            "grid: the loss is not finite at any cell. The model overflows there or is undefined, as the "
            "logarithm of a negative number is. Move or narrow the ranges, and check the data."
        )

    def argmin(cell: Cell, layer: str) -> Argmin:
        values = {
            name: value for name, value in cell["values"].items() if value is not None and isfinite(value)
        }
        params = {name: float(axis[at]) for (name, axis), at in zip(axes.items(), cell["index"], strict=True)}
        params |= {name: values[f"profiled_{k}"] for k, name in enumerate(profiled)}
        others = {name: values.get(name) for name in ("test_loss", "accuracy", "test_accuracy")}
        return Argmin(index=tuple(cell["index"]), params=params, loss=values[layer], **others)

    best = summary["best"]
    return argmin(best["loss"], "loss"), argmin(
        best["test_loss"], "test_loss"
    ) if "test_loss" in best else None


def range_text(name: str, start: float, stop: float) -> str:
    """A range to suggest, with as few digits as keep its ends apart."""
    digits = 3
    while digits < 15 and max(abs(start), abs(stop)) > abs(stop - start) * 10 ** (digits - 2):
        digits += 1
    return f"{name} from {float(f'{start:.{digits}g}'):.15g} to {float(f'{stop:.{digits}g}'):.15g}"


def grid_notes(
    summary: Summary, axes: Mapping[str, Array], scales: Mapping[str, str], argmin: Argmin
) -> list[Note]:
    notes, cells = [], prod(map(len, axes.values()))
    for layer, words in (("loss", "loss"), ("test_loss", "test loss")):
        if count := summary["counts"].get(layer):
            message = (
                f"The {words} is not finite in {count:,} of {cells:,} cells, where the model is undefined or "
                "overflows. They are null, and the argmin is the best of the rest."
            )
            notes.append(Note(code="non_finite_cells", message=message))
    edges = {}
    for name, values in axes.items():
        at, low, high = argmin.params[name], float(values.min()), float(values.max())
        if low < high and at in (low, high):
            other = high if at == low else low
            beyond = at * (at / other) if scales[name] == "log" else 2 * at - other
            edges[name] = range_text(name, *sorted((other, beyond)))
    if edges:
        message = (
            f"The lowest cell is on the edge of the grid in {' and '.join(edges)}, so the best fit may lie "
            f"outside it. Try {' and '.join(edges.values())}."
        )
        notes.append(Note(code="minimum_on_edge", message=message))
    return notes
