"""From a request to a computation that can be estimated and run."""

from collections.abc import Callable, Mapping
from typing import Protocol

from lossmap.fitting.computation import FormulaComputation
from lossmap.landscape import Landscape
from lossmap.schema.network import Network
from lossmap.schema.reply import Estimate
from lossmap.schema.request import Request
from lossmap.settings import Settings
from lossmap.tables import Table
from lossmap_kernels.arrays import Array
from lossmap_kernels.sweep import Execution

Checkpoints = Callable[[str], Mapping[str, Array]]
"""Gives the tensors of the checkpoint with an id."""


class Computation(Protocol):
    """A request that has been checked against its data and the limits, and has computed nothing yet."""

    @property
    def backend(self) -> str:
        """The back end it will use. A job that resumes passes it back to `prepare`."""

    @property
    def estimate(self) -> Estimate: ...

    def run(self, execution: Execution) -> Landscape: ...


def prepare(
    request: Request, table: Table, settings: Settings, checkpoints: Checkpoints, backend: str | None = None
) -> Computation:
    """Check a request whose data is `table`, and plan it."""
    if isinstance(request.model, Network):
        from lossmap.networks import prepare_network

        return prepare_network(request, table, settings, checkpoints, backend)
    return FormulaComputation(request, table, settings, backend)
