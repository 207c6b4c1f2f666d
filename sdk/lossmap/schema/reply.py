"""The parts of a reply."""

from typing import Literal

from lossmap.schema.base import Floats, Integers, ReplyPart


class Argmin(ReplyPart):
    """The lowest finite cell; the first in C order where values tie."""

    index: tuple[int, ...]
    params: dict[str, float]
    """The axes' values there, then those of any profiled parameters."""
    loss: float
    test_loss: float | None = None
    """With `split`: the test loss at the training argmin."""
    accuracy: float | None = None
    test_accuracy: float | None = None


class DescentPath(ReplyPart):
    optimizer: str
    status: Literal["converged", "max_steps", "diverged"]
    """`converged` means that a Newton step would gain less than `tolerance` × loss."""
    params: dict[str, float]
    """Where the run ended."""
    path: Floats
    """A row for each kept point, the start first; a column for each axis."""
    loss: Floats
    step: Integers
    """Each kept point's step number."""
    test_loss: Floats | None = None
    profiled: dict[str, Floats] | None = None
    """The refitted parameters at each kept point."""


class BasinMap(ReplyPart):
    index: Integers
    """Which of `minima` the run from each cell reached; −1 where it did not converge."""
    steps: Integers


class Minimum(ReplyPart):
    params: dict[str, float]
    loss: float


class Derived(ReplyPart):
    value: float | None
    """Null where the formula is not finite."""
    stderr: float | None = None


class Statistics(ReplyPart):
    """In statsmodels' conventions. One that does not apply is null."""

    dof: int | float
    r2: float | None = None
    chi2: float | None = None
    p_value: float | None = None
    """The chance that a right model would give a larger χ²."""
    aic: float | None = None
    bic: float | None = None
    scatter: float | None = None
    """Where the noise is estimated: its standard deviation, in a row of weight 1."""


class Optimum(Minimum):
    """The best fit inside the grid's ranges, between the cells."""

    stderr: dict[str, float] | None = None
    covariance: Floats | None = None
    """Rows and columns in the order of `params`."""
    eigenvalues: Floats | None = None
    """Of the loss's Hessian, ascending."""
    condition_number: float | None = None
    test_loss: float | None = None
    intervals: dict[str, tuple[float | None, float | None]] | None = None
    """From the profile of each fitted and derived quantity. An end is a bound, or null if there is none."""
    interval_level: float | None = None
    derived: dict[str, Derived] | None = None
    statistics: Statistics | None = None


class ConfidenceLevel(ReplyPart):
    probability: float
    loss: float
    """The cells at or below this loss form the joint region."""
    interval: tuple[float | None, float | None] | None = None
    """For one axis: where the region ends, null on a side that is open within the grid."""


class Note(ReplyPart):
    code: str
    message: str


class Run(ReplyPart):
    backend: str
    method: str
    dtype: str
    rows: int
    """The rows that the loss is summed over: with `split`, the training rows."""
    cells: int
    seconds: float
    test_rows: int | None = None


class ModelSummary(ReplyPart):
    """What was evaluated: enough to predict from a saved landscape."""

    formula: str | None
    """Null for a network."""
    family: str | None = None
    """The model's kind, such as `linear`, where the formula was written out from one."""
    columns: list[str]
    """The columns that the model reads."""
    target: str | None
    """Null for an objective or a density."""
    loss: str
    """Its name; `formula` for one that the request wrote out, and `objective` where there is no data."""
    fixed: dict[str, float] = {}
    profile: list[str] = []
    sigma: str | None = None
    classes: list[str] | None = None
    """For a text target: the labels that stand for 0, 1, …"""
    weights: str | None = None
    loss_formula: str | None = None
    loss_parameters: list[str] = []
    """Those that only the loss reads."""
    penalty: str | None = None
    bounds: dict[str, tuple[float | None, float | None]] = {}
    labels: dict[str, list[str]] = {}
    """The values of each column that groups the rows, or is compared with a text."""


class Estimate(ReplyPart):
    cells: int
    method: str
    bytes: int
    """The size of the arrays in the result."""
    seconds: float
