"""What the parts of the request and of the reply have in common."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
)

from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, did_you_mean

MAX_NAME = 200
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME, pattern=r"^[^\x00]*$")]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class RequestPart(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def parse(cls, fields: object) -> Self:
        """Validate plain data, with pydantic's findings as one `InputError`."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(" ".join(map(cls._describe, error.errors()[:3]))) from None

    def _refuse_options(self, kind: str, takers: Mapping[str, Sequence[str]]) -> Self:
        """`takers` lists the kinds that each option belongs to."""
        for option, kinds in takers.items():
            if kind not in kinds and getattr(self, option) != type(self).model_fields[option].default:
                raise ValueError(f"'{option}' is an option of {', '.join(kinds)}, not of {kind}")
        return self

    def checkpoint_ids(self) -> list[str]:
        """Every upload of weights that this part, or one within it, names."""
        parts = (part for part in vars(self).values() if isinstance(part, RequestPart))
        return list(dict.fromkeys(name for part in parts for name in part.checkpoint_ids()))

    @classmethod
    def _describe(cls, problem: Any) -> str:
        # Steps in angle brackets are the tags of unions, which the user never wrote.
        steps = [step for step in problem["loc"] if not str(step).startswith("<")]
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
        place = place.removeprefix(".") or "request"
        if problem["type"] == "extra_forbidden":
            known = {name for part in _parts(RequestPart) for name in part.model_fields} - {steps[-1]}
            return f"{place}: unknown field.{did_you_mean(str(steps[-1]), known)}"
        message = problem["msg"].removeprefix("Value error, ")
        return f"{place}: {message[0].lower()}{message[1:]}."


def short_for(field: str, either: Any) -> BeforeValidator:
    """Lets a bare word stand for an object with this one field."""
    return BeforeValidator(lambda given: {field: given} if isinstance(given, str) else given, either)


def _parts(base: type[RequestPart]) -> list[type[RequestPart]]:
    return [part for child in base.__subclasses__() for part in (child, *_parts(child))]


class ReplyPart(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)


def _floats(value: Any) -> Array:
    return value if isinstance(value, np.ndarray) else np.array(value, dtype=np.float64)  # null becomes NaN.


Floats = Annotated[
    Array,
    PlainValidator(_floats),
    WithJsonSchema({"type": "array", "items": {"type": ["number", "array", "null"]}}),
]
Integers = Annotated[
    Array,
    PlainValidator(lambda value: np.asarray(value)),
    WithJsonSchema({"type": "array", "items": {"type": ["integer", "array"]}}),
]
