"""The result of a computation."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import PrivateAttr

from lossmap import formats
from lossmap.account.entries import account
from lossmap.account.plain_text import beside_headings
from lossmap.schema.agreement import check_agreement
from lossmap.schema.landscape import LandscapeFields
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import NotInstalledError, require

if TYPE_CHECKING:
    import xarray


class Landscape(LandscapeFields):
    """The loss over a grid of parameters, and what was found on it."""

    _data: Any = PrivateAttr(default=None)
    """The data as the caller gave it, for plots of the fit. It is never saved or sent."""
    _function: Any = PrivateAttr(default=None)
    """Likewise the model, where that is a Python function or a PyTorch module."""

    @property
    def best_params(self) -> dict[str, float]:
        """The optimum if it was polished, else the argmin, with the fixed parameters."""
        return {**(self.optimum or self.argmin).params, **self.model.fixed}

    def predict(self, data: Any, params: Mapping[str, float] | None = None, *, read: Any = None) -> Array:
        """The model's prediction for each row of `data`, at the best parameters but for those given.

        `read` says how to read a file, as in `compute`.
        """
        from lossmap.engine.prediction import predict_from

        return predict_from(self, data, {**self.best_params, **(params or {})}, read)

    def band(
        self,
        data: Any,
        level: float = 0.95,
        kind: Literal["confidence", "prediction"] = "confidence",
        *,
        read: Any = None,
    ) -> tuple[Array, Array]:
        """For each row, the low and the high end of the fit's uncertainty, or with that of a new row's."""
        from lossmap.engine.prediction import band_from

        return band_from(self, data, level, kind, read)

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """Draw the landscape with matplotlib, and return the axes."""
        from lossmap.plots import plot

        return plot(self, kind, **options)

    def _repr_html_(self) -> str | None:
        try:
            from lossmap.plots import summary_html
        except NotInstalledError:
            return None  # The notebook then shows the plain repr.
        return summary_html(self)

    def __repr__(self) -> str:
        grid = " × ".join(f"{name}[{len(values)}]" for name, values in self.axes.items())
        best = ", ".join(f"{name}={self.argmin.params[name]:.6g}" for name in self.axes)
        what = f"{self.model.loss} {self.kind}"
        return f"<Landscape: {what} over {grid}, lowest {self.argmin.loss:.6g} at {best}>"

    def __str__(self) -> str:
        """The account of the fit, as `lossmap run` prints it."""
        return beside_headings(account(self))

    def to_json(self) -> bytes:
        """The JSON reply of the REST API."""
        return b"".join(self.json_chunks())

    def json_chunks(self) -> Iterator[bytes]:
        abridged = self.model_copy(update={"network": self.network.abridged()}) if self.network else self
        return formats.json_chunks(abridged.model_dump())

    def npz_chunks(self) -> Iterator[formats.Chunk]:
        if self._function and self.network and self.network.graph is None:
            from lossmap.engine.prediction import add_graph

            add_graph(self)
        return formats.npz_chunks(self.model_dump())

    def save(self, path: str | PathLike[str]) -> None:
        """Write an npz file that `lossmap.load` and `numpy.load` open."""
        formats.save(self.npz_chunks(), Path(path))

    def to_xarray(self) -> xarray.Dataset:
        """The surfaces as variables over the axes."""
        require("to_xarray", "xarray", extra="xarray")
        import xarray

        variables = {name: (list(self.axes), values) for name, values in self.surfaces().items()}
        return xarray.Dataset(variables, coords=self.axes, attrs={"kind": self.kind})

    def surfaces(self) -> dict[str, Array]:
        """Every array that has a value at each cell, under its name in the npz."""
        found = {name: getattr(self, name) for name in ("loss", "test_loss", "accuracy", "test_accuracy")}
        found |= {f"profiled_{name}": values for name, values in (self.profiled or {}).items()}
        found |= {f"basins_{name}": values for name, values in self.basins or ()}
        return {name: values for name, values in found.items() if values is not None}


def load(source: formats.Source) -> Landscape:
    """Open a landscape that `Landscape.save`, `lossmap run -o` or a server wrote."""
    return formats.read_npz(source, _checked)


def _checked(fields: Any) -> Landscape:
    land = Landscape.model_validate(fields)
    check_agreement(land, land.surfaces())
    return land
