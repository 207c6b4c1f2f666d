"""The `network` model in a request and in a reply."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from lossmap.schema.base import Floats, Integers, Name, ReplyPart, RequestPart, Seed, short_for
from lossmap.schema.runs import OptimizerSettings
from lossmap_kernels.solvers.optimizers import RunSettings

MAX_JSON_WEIGHTS = 10_000
"""Above this, JSON leaves out the tensors, which would dwarf the surface. The npz always has them."""

DirectionKind = Literal["random", "checkpoints", "pca", "hessian", "given"]


class Layer(RequestPart):
    """A dense layer."""

    units: PositiveInt
    activation: Literal["linear", "sigmoid", "tanh", "relu", "gelu", "softmax"] = "linear"
    """`gelu` is the exact one, with erf. `softmax` is for the last layer only."""
    bias: bool = True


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

    @model_validator(mode="after")
    def _options_apply(self) -> Self:
        listing = ("checkpoints", "pca", "given")
        takers = {"seed": ("random", "hessian"), "normalize": ("random",), "checkpoints": listing}
        return self._refuse_options(self.kind, takers)

    def checkpoint_ids(self) -> list[str]:
        return self.checkpoints


Directions = Annotated[DirectionSettings, short_for("kind", DirectionKind | DirectionSettings)]


class Network(RequestPart):
    """Dense layers, whose weights come from a checkpoint or from training."""

    kind: Literal["network"]
    features: Annotated[list[Name], Field(min_length=1)] | None = None
    """The input columns in order; a two-dimensional one gives several inputs. By default, the numeric
    columns that have no other role."""
    layers: Annotated[list[Layer], Field(min_length=1, max_length=100)]
    checkpoint: Name | None = None
    """The id of an upload with the weights: `0.weight` (outputs × inputs), `0.bias`, `1.weight`…"""
    train: Training | None = None
    """Fit the weights first, from `checkpoint` if there is one and else from `seed`."""
    seed: Seed | None = None
    """Seeds the first weights of `train`."""
    directions: Directions | None = None
    """Filter-normalised random directions by default."""
    project: list[Name] = Field(default=[], max_length=1000)
    """Ids of more checkpoints to place on the plane."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if any(layer.activation == "softmax" for layer in self.layers[:-1]):
            raise ValueError("only the last layer may have the activation softmax. Choose another")
        if self.seed is not None and (self.train is None or self.checkpoint is not None):
            raise ValueError(
                "'seed' draws the first weights for 'train' when there is no 'checkpoint', so here it would "
                "do nothing. Remove it; random directions have a seed of their own"
            )
        return self

    def checkpoint_ids(self) -> list[str]:
        return [*filter(None, [self.checkpoint]), *self.project, *super().checkpoint_ids()]


class Scores(ReplyPart):
    """How the network does at one set of weights. Null where that is not finite or does not apply."""

    loss: float | None
    test_loss: float | None = None
    accuracy: float | None = None
    test_accuracy: float | None = None


class Projection(Scores):
    """A checkpoint's place on the plane. Its loss is its own, not that of the surface beneath it."""

    name: str
    """Where the request named it, such as `directions.checkpoints[1]`."""
    params: dict[str, float]
    """The coordinates of the nearest point of the plane."""
    distance: float
    """The Euclidean distance from that point, over all the weights."""


class TrainingHistory(ReplyPart):
    """Entry k of `loss` and its like is over all the rows after k epochs."""

    status: Literal["max_steps", "diverged"]
    loss: Floats
    test_loss: Floats | None = None
    accuracy: Floats | None = None
    test_accuracy: Floats | None = None
    path: Floats
    """The weights projected on the plane: a row for each kept epoch, a column for each axis."""
    epoch: Integers
    """The epoch of each row of `path`."""
    distance: Floats
    """How far from the plane each row of `path` really was."""


class NetworkResult(ReplyPart):
    """What a network's landscape adds to the reply.

    The cell (alpha, beta) has the weights `weights + alpha·directions[0] + beta·directions[1]`.
    """

    layers: list[Layer]
    size: int
    """The number of weights, biases included."""
    kind: DirectionKind
    """How the directions were chosen."""
    centre: Scores
    """At `weights`, where every coordinate is zero."""
    weights: dict[str, Floats] | None = None
    """In JSON, only if they were trained here or number at most 10,000. Always in the npz."""
    directions: list[dict[str, Floats]] | None = None
    """Tensors for each axis, named like the weights. In JSON, only up to 10,000 weights."""
    explained_variance: Floats | None = None
    """For `pca`: each direction's share of the trajectory's variance."""
    eigenvalues: Floats | None = None
    """For `hessian`: the training loss's curvature along each direction, largest first."""
    points: list[Projection] = []
    """The checkpoints of `directions`, then those of `project`, then the model's if it is off centre."""
    training: TrainingHistory | None = None

    def abridged(self) -> Self:
        """This result as JSON carries it."""
        if self.size <= MAX_JSON_WEIGHTS:
            return self
        return self.model_copy(
            update={"directions": None, "weights": self.weights if self.training else None}
        )
