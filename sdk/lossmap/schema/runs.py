"""The settings of an optimiser's run, which descent, basins and training share."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from lossmap.schema.base import Name, RequestPart, Seed
from lossmap_kernels.solvers.optimizers import Optimizer, RunSettings

Decay = Annotated[float, Field(ge=0, lt=1)]

_TAKERS = {
    "momentum": ("momentum", "nesterov"),
    "alpha": ("rmsprop",),
    "betas": ("adam",),
    "eps": ("adagrad", "rmsprop", "adam"),
}


class OptimizerSettings(RequestPart):
    optimizer: Literal["gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"] = "gd"
    learning_rate: PositiveFloat | None = None
    """Without one, `gd` backtracks and the others take the default of `torch.optim`."""
    momentum: Decay | None = None
    """For `momentum` and `nesterov`; 0.9 by default."""
    alpha: Decay | None = None
    """For `rmsprop`; 0.99 by default."""
    betas: tuple[Decay, Decay] | None = None
    """For `adam`; 0.9 and 0.999 by default."""
    eps: NonNegativeFloat | None = None
    """For `adagrad` (1e-10 by default), `rmsprop` and `adam` (1e-8)."""
    batch_size: PositiveInt | None = None
    """Rows in a mini-batch; all of them by default."""
    seed: Seed = 0
    """Seeds the order of the mini-batches."""

    @model_validator(mode="after")
    def _options_apply(self) -> Self:
        return self._refuse_options(self.optimizer, _TAKERS)

    def rule(self) -> Optimizer:
        options = {option: value for option in _TAKERS if (value := getattr(self, option)) is not None}
        return Optimizer(self.optimizer, self.learning_rate, **options)


class RunFields(OptimizerSettings):
    steps: Annotated[int, Field(ge=0)] = 200
    tolerance: PositiveFloat | None = None
    """Stop once a Newton step would gain less than this share of the loss."""

    def settings(self) -> RunSettings:
        return RunSettings(self.rule(), self.steps, self.tolerance, self.batch_size, self.seed)


class Basins(RunFields):
    """One run's settings, to start from every cell."""


class Descent(RunFields):
    """One run of an optimiser over the grid's parameters."""

    start: dict[Name, float] = {}
    """Where each axis starts; near a corner of the grid by default."""
