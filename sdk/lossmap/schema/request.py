"""The request: the same fields for REST, `Client`, `compute` and the command line."""

from math import inf
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    NonNegativeFloat,
    PositiveInt,
    Tag,
    create_model,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from lossmap.schema.base import Name, RequestPart, Seed, short_for
from lossmap.schema.network import BatchNorm, Curvature, Directions, Network, TorchNetwork
from lossmap.schema.reading import Reading
from lossmap.schema.runs import Basins, Descent
from lossmap.settings import BackendName
from lossmap_kernels.symbolic.losses import LOSSES


class Axis(RequestPart):
    """One dimension of the grid: a range, listed values, or a name alone for a range around the optimum."""

    name: Name
    start: float | None = None
    stop: float | None = None
    """Included, like `start`."""
    num: PositiveInt | None = None
    scale: Literal["linear", "log"] = "linear"
    values: Annotated[list[float], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        ends = (self.start, self.stop)
        if self.values is not None and (ends != (None, None) or self.num is not None):
            raise ValueError(f"axis {self.name!r} has both 'values' and a range. Give one of them")
        if ends != (None, None) and None in (*ends, self.num):
            raise ValueError(f"axis {self.name!r} needs all of 'start', 'stop' and 'num'")
        given = self.values or [end for end in ends if end is not None]
        if self.scale == "log" and given and min(given) <= 0 <= max(given):
            raise ValueError(
                f"log axis {self.name!r} runs from {given[0]:g} to {given[-1]:g}, which touches or crosses "
                "zero. Keep it on one side, or use a linear scale"
            )
        return self

    @property
    def has_range(self) -> bool:
        return self.values is not None or self.start is not None


class LinearModel(RequestPart):
    """`intercept` plus `w_<column>` times each feature; `logistic` passes that through a sigmoid."""

    kind: Literal["linear", "logistic"]
    features: list[Name] | None = None
    """By default, the numeric columns that have no other role."""


class OtherModel(RequestPart, extra="allow"):
    """A kind that is added to the engine's table, and checks its own fields."""

    kind: Name


def kind_of(model: Any) -> str:
    if isinstance(model, str):
        return "formula"
    return str(model.get("kind") if isinstance(model, dict) else getattr(model, "kind", None))


def expand_kind(model: Any) -> Any:
    """`"linear"` and `"logistic"` are short for those kinds, and are no formulas."""
    word = model.strip().lower() if isinstance(model, str) else None
    return {"kind": word} if word in ("linear", "logistic") else model


_TAGS = {
    "linear": "<linear>",
    "logistic": "<linear>",
    "network": "<network>",
    "torch": "<torch>",
    "formula": None,
    "None": None,
}


def _model_tag(model: Any) -> str | None:
    return "<formula>" if isinstance(model, str) else _TAGS.get(kind_of(model), "<other>")


ModelField = Annotated[
    Annotated[str, Tag("<formula>")]
    | Annotated[LinearModel, Tag("<linear>")]
    | Annotated[Network, Tag("<network>")]
    | Annotated[TorchNetwork, Tag("<torch>")]
    | Annotated[SkipJsonSchema[OtherModel], Tag("<other>")],
    Discriminator(
        _model_tag,
        custom_error_type="model",
        custom_error_message="Give a formula, or an object with a 'kind'",
    ),
    BeforeValidator(expand_kind),
]

LossName: Any = Literal[*LOSSES]

_TAKERS = {kind.option.name: [name] for name, kind in LOSSES.items() if kind.option}
_OPTIONS: dict[str, Any] = {
    option.name: (
        Annotated[float, Field(**option.limits)] | None,
        Field(None, description=f"For `{name}`: {option.meaning}; {option.default} by default."),
    )
    for name, kind in LOSSES.items()
    if (option := kind.option)
}


class Loss(create_model("Fields", __base__=RequestPart, name=(LossName | None, None), **_OPTIONS)):  # type: ignore[misc]
    formula: str | None = None
    """In place of a name: one row's term, in `prediction`, `target`, columns and parameters."""

    @model_validator(mode="after")
    def _options_apply(self) -> Self:
        if (self.name is None) == (self.formula is None):
            raise ValueError("give either a 'name' or a 'formula'")
        return self._refuse_options(self.name or "a formula", _TAKERS)

    @property
    def option(self) -> float | None:
        return next((value for name in _OPTIONS if (value := getattr(self, name)) is not None), None)


class Shrinkage(RequestPart):
    """l1·Σ|w| + l2·Σw² over the weights of a linear or logistic model, without its intercept."""

    l1: NonNegativeFloat = 0
    l2: NonNegativeFloat = 0


PenaltyField = Annotated[
    Annotated[str, Tag("<formula>")] | Annotated[Shrinkage, Tag("<shrinkage>")],
    Discriminator(lambda given: "<formula>" if isinstance(given, str) else "<shrinkage>"),
]
Probability = Annotated[float, Field(gt=0, lt=1, strict=True)]


def _in_order(ends: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low, high = ends
    if low is not None and high is not None and low >= high:
        remedy = "To hold a parameter, put it in fixed" if low == high else "Give the lower one first"
        raise ValueError(f"the low bound {low:g} is not below the high bound {high:g}. {remedy}")
    return ends


def _open_ends(ends: Any) -> Any:
    """Python's way to say that there is no bound is infinity."""
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        return ends
    return [
        None if isinstance(end, float) and end == far else end
        for end, far in zip(ends, (-inf, inf), strict=True)
    ]


Bound = Annotated[tuple[float | None, float | None], BeforeValidator(_open_ends), AfterValidator(_in_order)]


class Split(RequestPart):
    """The rows that scikit-learn's `train_test_split` would pick, or the last ones."""

    test_size: Annotated[float, Field(gt=0, lt=1)] = 0.25
    seed: Seed = 0
    last: PositiveInt | None = None
    """In place of those two: test on so many rows at the end of the data."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.last and (self.test_size, self.seed) != (0.25, 0):
            raise ValueError("give either 'last', or 'test_size' and 'seed'")
        return self


class DataSource(RequestPart):
    data: dict[str, list[Any]] | None = None
    """Columns by name."""
    dataset: str | None = None
    """The id of an upload, in place of `data`."""
    read: Reading | None = None
    """How to read a file that comes with the request, where guessing will not do."""


EXAMPLE: dict[str, Any] = {
    "data": {"x": [0, 1, 2, 3, 4], "y": [1, 3, 7, 13, 21]},
    "model": "theta0 + theta1*x",
    "loss": "half_mse",
    "grid": [
        {"name": "theta0", "start": -5, "stop": 5, "num": 11},
        {"name": "theta1", "start": 0, "stop": 10, "num": 21},
    ],
    "descent": [{"learning_rate": 0.05, "steps": 50, "start": {"theta0": 0, "theta1": 0}}],
}


class Request(DataSource, json_schema_extra={"examples": [EXAMPLE]}):
    """Over this grid of parameters, how well does this model fit this data?"""

    target: Name = "y"
    """The column to predict, unless the formula names it, as in `y ~ a + b*x`."""
    model: ModelField = LinearModel(kind="linear")
    """A formula in columns and parameters, `"linear"`, `"logistic"`, or a model of a kind."""
    objective: str | None = None
    """In place of data and a model: a formula in parameters alone, which is itself the loss."""
    loss: Annotated[Loss, short_for("name", LossName | Loss)] | None = None
    """`mse` by default, but `log_loss` for a logistic model."""
    penalty: PenaltyField | None = None
    """A formula in parameters that is added to the training loss, or `l1` and `l2` for a linear model."""
    sigma: Name | None = None
    """A column of standard deviations, which divide the residuals."""
    weights: Name | None = None
    """A column of row weights."""
    grid: Annotated[list[Axis], Field(min_length=1, max_length=8)] | None = None
    """By default the first two free parameters, around the optimum, with the rest profiled."""
    fixed: dict[Name, float] = {}
    """Parameters held at a value, which gives a slice."""
    profile: Annotated[
        Annotated[list[Name], Tag("<names>")] | Annotated[Literal["rest"], Tag("<rest>")],
        Discriminator(lambda given: "<rest>" if isinstance(given, str) else "<names>"),
    ] = []
    """Parameters refitted at every cell, which gives a profile. `"rest"` is all that have no other role."""
    guess: dict[Name, float] = {}
    """Where the search starts. Of equal optima, the nearest is reported."""
    bounds: dict[Name, Bound] = {}
    """`[low, high]`, either of them null. No fit, interval or chosen range goes beyond them."""
    descent: Annotated[list[Descent], Field(max_length=64)] | None = None
    """By default one backtracking `gd` run from near a corner; `[]` for none."""
    basins: Basins | None = None
    directions: Directions | None = None
    """For a network: the same as the model's own `directions`."""
    curvature: Curvature | None = None
    """Likewise: the eigenvalues, trace and spectral density of the Hessian."""
    batch_norm: BatchNorm | None = None
    """Likewise: where BatchNorm's statistics come from."""
    polish: bool = False
    """Find the optimum between the cells, the distinct minima and the confidence levels."""
    levels: Annotated[list[Probability], Field(min_length=1, max_length=16)] | None = None
    """The probabilities of `confidence`; by default those of 1, 2 and 3σ."""
    intervals: Annotated[
        Annotated[bool, Tag("<switch>")] | Annotated[Probability, Tag("<level>")],
        Discriminator(lambda given: "<switch>" if isinstance(given, bool) else "<level>"),
    ] = False
    """A probability, or `true` for 0.95, at which to find the profile interval of every quantity."""
    derived: Annotated[dict[Name, str], Field(max_length=100)] = {}
    """Quantities to report with their errors, each a formula in parameters."""
    split: Split | None = None
    missing: Literal["error", "drop"] = "error"
    """What to do with a row whose value in a used column is missing or not a number."""
    surface: bool = True
    """`false` returns everything but the arrays, and never holds them."""
    method: Literal["auto", "direct"] = "auto"
    """`direct` takes no shortcut, and sums every row at every cell."""
    dtype: Literal["float64", "float32"] = "float64"
    backend: BackendName = "auto"

    @property
    def may_have_target(self) -> bool:
        """A PyTorch module that brings its own loss has a target only if its outline says so."""
        return not isinstance(self.model, TorchNetwork) or self.model.outline.target is not None

    @property
    def wants_optimum(self) -> bool:
        return bool(self.polish or self.levels or self.intervals or self.derived)

    def descents(self) -> dict[str, Descent]:
        """Each by the field that a message calls it."""
        return {f"descent[{number}]": run for number, run in enumerate(self.descent or ())}


class PredictionRequest(DataSource):
    """A model's predictions for some rows, at given parameters."""

    model: ModelField = LinearModel(kind="linear")
    params: dict[Name, float] = {}
