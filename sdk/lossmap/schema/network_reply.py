"""What a network's landscape adds to a reply."""

from typing import Literal, Self

from lossmap.schema.base import Floats, Integers, ReplyPart
from lossmap.schema.network import BatchNorm, DirectionKind, Layer
from lossmap_kernels.models.pytorch.graph import Graph
from lossmap_kernels.models.pytorch.outline import Outline

MAX_JSON_WEIGHTS = 10_000
"""Above this, JSON leaves out the tensors, which would dwarf the surface. The npz always has them."""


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
    label: str | None = None
    """Its own name, if it has one."""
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
    """The weights projected on the plane: a row for each kept epoch, a column for each direction."""
    epoch: Integers
    """The epoch of each row of `path`."""
    distance: Floats
    """How far from the plane each row of `path` really was."""


class Density(ReplyPart):
    """The eigenvalues' distribution, as a sum of spikes. Smooth it before reading any one of them."""

    eigenvalues: Floats
    """Ascending."""
    weights: Floats
    """The share of all the eigenvalues that each stands for."""


class Spectrum(ReplyPart):
    """Of the training loss's Hessian at the centre. What was not asked for is null."""

    size: int
    """How many eigenvalues there are: one for each weight that moves."""
    eigenvalues: Floats
    """The largest, descending."""
    lowest: float | None = None
    trace: float | None = None
    trace_stderr: float | None = None
    density: Density | None = None


class NetworkResult(ReplyPart):
    """What a network's landscape adds to the reply.

    The cell (alpha, beta) has the weights `weights + alpha·directions[0] + beta·directions[1]`.
    """

    layers: list[Layer]
    """Empty for a PyTorch module that is no dense chain."""
    size: int
    """The number of weights, biases included."""
    kind: DirectionKind
    """How the directions were chosen."""
    seed: int | None = None
    normalize: str | None = None
    """For `random`, like `seed`."""
    parameters: list[str] | None = None
    """The patterns of the tensors that move, unless all do."""
    batch_norm: BatchNorm | None = None
    """Null if the network has no such layer."""
    label: str | None = None
    """The centre's own name, if it has one."""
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
    curvature: Spectrum | None = None
    barrier: float | None = None
    """On a line between two checkpoints: the most that a cell's loss rises above the chord between theirs."""
    test_barrier: float | None = None
    ends: tuple[Scores, Scores] | None = None
    """On such a line: those of the checkpoints at alpha = 0 and 1."""
    outline: Outline | None = None
    graph: Graph | None = None
    """With `outline`, what a saved landscape of a PyTorch module predicts by. JSON has neither."""
    floors: dict[str, Floats] | None = None
    """The least that each interpolated variance is allowed to be. JSON has them as it has `directions`."""

    def abridged(self) -> Self:
        """This result as JSON carries it."""
        left_out = ["outline", "graph"]
        if self.size > MAX_JSON_WEIGHTS:
            left_out += ["directions", "floors"] if self.training else ["directions", "floors", "weights"]
        return self.model_copy(update=dict.fromkeys(left_out))
