"""Settings that bind every computation, read from `LOSSMAP_*` variables."""

from functools import cache
from typing import Literal, Self

from pydantic import PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings

from lossmap_kernels.errors import InputError, LimitError

BackendName = Literal["auto", "cuda", "cpu", "numpy"]


class Settings(BaseSettings, env_prefix="LOSSMAP_", env_ignore_empty=True, use_attribute_docstrings=True):
    backend: BackendName = "auto"
    """The back end of a request that leaves the choice to `auto`."""
    scheduler: str | None = None
    """The address of a Dask scheduler to run tiles on."""
    max_cells: PositiveInt = 250_000_000
    """Cells in a grid whose surface is returned."""
    max_streamed_cells: PositiveInt = 10**12
    """Cells in a grid with `surface: false`."""
    max_axis_points: PositiveInt = 20_000_000
    """Points along one axis."""
    max_rows: PositiveInt = 200_000_000
    """Rows in a data set."""
    max_unpacked_bytes: PositiveInt = 8 << 30
    """Bytes that a file unpacks to."""
    max_steps: PositiveInt = 10_000_000
    """Steps in one run of descent or training."""
    max_formula_length: PositiveInt = 10_000
    """Characters in a formula."""
    max_formula_depth: PositiveInt = 50
    """Levels of nesting in a formula."""
    max_features: PositiveInt = 1_000
    """Features of a `linear` or `logistic` model."""
    max_groups: PositiveInt = 1_000
    """Groups of rows that have parameters of their own. There may be twice as many such parameters."""
    max_weights: PositiveInt = 20_000_000
    """Weights in a network or a checkpoint. It does not bind a module that `compute` is given."""
    max_graph_nodes: PositiveInt = 20_000
    """Operations in a PyTorch module's graph."""
    max_activation_bytes: PositiveInt = 2 << 30
    """Bytes that a graph makes of its smallest batch, and bytes of its constants."""
    max_replay_bytes: PositiveInt = 8 << 30
    """Memory of a server's process that replays a graph, beyond PyTorch and the data."""
    max_batch_seconds: PositiveFloat = 60
    """Seconds that such a process may take over one batch."""

    def check(self, limit: str, amount: int, what: str, remedy: str) -> None:
        """Refuse an amount over the limit of that name. `what` gives the field, and has {} for the amount."""
        if amount > (most := getattr(self, limit)):
            cause = what.format(f"{amount:,}")
            raise LimitError(f"{cause}, over the limit of {most:,} (LOSSMAP_{limit.upper()}). {remedy}.")

    @classmethod
    def from_environment(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0]).upper()
            raise InputError(f"LOSSMAP_{name}: {fault['msg']}. Correct or unset it.") from None


@cache
def default_settings() -> Settings:
    """The environment's settings, read once."""
    return Settings.from_environment()
