"""The `network` and `torch` models in a request."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from lossmap.schema.base import Name, RequestPart, Seed, short_for
from lossmap.schema.runs import OptimizerSettings
from lossmap_kernels.models.pytorch.graph import Graph
from lossmap_kernels.models.pytorch.outline import Outline
from lossmap_kernels.solvers.optimizers import RunSettings

DirectionKind = Literal["random", "checkpoints", "pca", "hessian", "given"]


class Layer(RequestPart):
    """A dense layer."""

    units: PositiveInt
    activation: Literal["linear", "sigmoid", "tanh", "relu", "gelu", "softmax"] = "linear"
    """`gelu` is the exact one, with erf. `softmax` is for the last layer only."""
    bias: bool = True
    name: Name | Literal[""] | None = None
    """What its tensors' names start with, in place of its number."""


class Training(OptimizerSettings):
    """One run of an optimiser over all the weights."""

    epochs: Annotated[int, Field(ge=0)] = 100
    """Passes over the training rows."""
    seed: Seed = 0
    """Seeds the order of the mini-batches, and the first weights unless the model has its own seed."""

    def settings(self) -> RunSettings:
        return RunSettings(self.rule(), self.epochs, None, self.batch_size, self.seed)

    @model_validator(mode="before")
    @classmethod
    def _not_a_descent(cls, fields: Any) -> Any:
        reasons = {
            "steps": "training is counted in passes over the rows. Give 'epochs'",
            "start": "training starts from the model's 'checkpoint' or 'seed'. Give one of those",
            "tolerance": "it bounds a Newton step, which a network's singular Hessian lacks. Remove it",
        }
        for field, reason in reasons.items():
            if isinstance(fields, dict) and field in fields:
                raise ValueError(f"'{field}' does not apply: {reason}")
        return fields


def _listed(patterns: Any) -> Any:
    return [patterns] if isinstance(patterns, str) else patterns


class DirectionSettings(RequestPart):
    """How to choose the line or plane in the space of weights."""

    kind: DirectionKind = "random"
    seed: Seed = 0
    """For `random`, and for the vector that `hessian` starts its search from."""
    normalize: Literal["filter", "layer", "none"] = "filter"
    """For `random`: scale each unit's slice, or each layer's, to the norm of its weights; or neither."""
    checkpoints: list[Name] = Field(default=[], max_length=1000)
    """Ids of uploads. For `checkpoints`: two for a line or three for a plane, where the model's own
    weights may stand for the first. For `pca`: a trajectory in order, by default that of `train`.
    For `given`: one direction for each axis."""
    parameters: (
        Annotated[list[Name], BeforeValidator(_listed), Field(min_length=1, max_length=1000)] | None
    ) = None
    """Glob patterns for the tensors that move, such as `layer4.*`. By default all do."""

    @model_validator(mode="after")
    def _options_apply(self) -> Self:
        listing = ("checkpoints", "pca", "given")
        takers = {"seed": ("random", "hessian"), "normalize": ("random",), "checkpoints": listing}
        return self._refuse_options(self.kind, takers)

    def checkpoint_ids(self) -> list[str]:
        return self.checkpoints


Directions = Annotated[DirectionSettings, short_for("kind", DirectionKind | DirectionSettings)]


BatchNorm = Literal["frozen", "interpolated", "recomputed"]


class CurvatureSettings(RequestPart):
    """What to measure of the training loss's Hessian at the centre, in the tensors that move."""

    top: Annotated[int, Field(ge=0, le=100)] = 5
    """How many of the largest eigenvalues."""
    lowest: bool = True
    trace: bool = False
    density: bool = False
    tolerance: Annotated[float, Field(gt=0, le=0.1)] | None = None
    """The relative error of an eigenvalue: 1e-5 by default, and 1e-9 in float64."""
    probes: Annotated[int, Field(ge=2, le=100_000)] = 100
    """Random vectors for the trace."""
    density_probes: Annotated[int, Field(ge=1, le=1000)] = 8
    density_steps: Annotated[int, Field(ge=2, le=500)] = 48
    """Of Lanczos's method, from each of `density_probes` vectors."""
    seed: Seed = 0


Curvature = Annotated[
    CurvatureSettings,
    BeforeValidator(lambda given: {} if given is True else given, Literal[True] | CurvatureSettings),
]


class AnyNetwork(RequestPart):
    """What both kinds of network have."""

    checkpoint: Name | None = None
    """The id of an upload with the weights. For dense layers: `0.weight` (outputs × inputs), `0.bias`…"""
    directions: Directions | None = None
    """Filter-normalised random directions by default."""
    project: list[Name] = Field(default=[], max_length=1000)
    """Ids of more checkpoints to place on the plane."""
    labels: Annotated[dict[Name, Name], Field(max_length=2001)] = {}
    """What to call checkpoints, by id."""
    curvature: Curvature | None = None
    batch_norm: BatchNorm | None = None
    """By default `interpolated` for directions between `checkpoints`, and otherwise `frozen`."""

    def checkpoint_ids(self) -> list[str]:
        return [*filter(None, [self.checkpoint]), *self.project, *super().checkpoint_ids()]


class TorchNetwork(AnyNetwork):
    """Any PyTorch module. `lossmap.Client` writes `outline` and `graph` from the module itself."""

    kind: Literal["torch"]
    outline: Outline
    graph: Graph | None = None
    """Only `lossmap.compute`, which has the module, does without it."""
    batch_size: PositiveInt | None = None
    """Rows that go through together, where the answer depends on that. By default all if few, else 128."""

    @model_validator(mode="before")
    @classmethod
    def _not_trained(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "train" in fields:
            raise ValueError(
                "'train' is for a plain chain of dense layers. Train this module yourself, and give copies "
                "of its state_dict as the checkpoints of pca"
            )
        return fields


class Network(AnyNetwork):
    """Dense layers, whose weights come from a checkpoint or from training."""

    kind: Literal["network"]
    features: Annotated[list[Name], Field(min_length=1)] | None = None
    """The input columns in order; a two-dimensional one gives several inputs. By default, the numeric
    columns that have no other role."""
    layers: Annotated[list[Layer], Field(min_length=1, max_length=100)]
    train: Training | None = None
    """Fit the weights first, from `checkpoint` if there is one and else from `seed`."""
    seed: Seed | None = None
    """Seeds the first weights of `train`."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if any(layer.activation == "softmax" for layer in self.layers[:-1]):
            raise ValueError("only the last layer may have the activation softmax. Choose another")
        names = {str(k) if layer.name is None else layer.name for k, layer in enumerate(self.layers)}
        if len(names) < len(self.layers):
            raise ValueError("two layers have the same name. Give each its own")
        if self.seed is not None and (self.train is None or self.checkpoint is not None):
            raise ValueError(
                "'seed' draws the first weights for 'train' when there is no 'checkpoint', so here it would "
                "do nothing. Remove it; random directions have a seed of their own"
            )
        return self
