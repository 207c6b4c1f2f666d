"""Calling a user's function by the names of its arguments."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError


@dataclass
class Call:
    """From the parameters' values to a prediction for each row."""

    function: Callable[..., Any]
    columns: Mapping[str, Array]
    """By the name of their argument."""
    parameters: Sequence[str]
    rows: int
    is_proven = False
    """Once it has given the right shape, a wrong one is a solver that gave up, and the model is undefined."""

    def __post_init__(self) -> None:
        arguments = named_arguments(self.function)
        self._by_place = [name for name, each in arguments.items() if each.kind is each.POSITIONAL_ONLY]
        self._takes = set(arguments)

    def __call__(self, values: Array) -> Array:
        given = {
            name: value for name, value in zip(self.parameters, values, strict=True) if name in self._takes
        }
        arguments = {name: each.copy() for name, each in self.columns.items()} | given  # It may change them.
        try:
            result = np.asarray(self.function(*[arguments.pop(name) for name in self._by_place], **arguments))
        except Exception as error:
            error.add_note(f"The model raised this at {_values(given)}. Bounds can keep it from there.")
            raise
        if result.dtype.kind in "biuf" and result.shape in ((), (self.rows,), (1, self.rows), (self.rows, 1)):
            self.is_proven = True
            return np.broadcast_to(result.astype(float).squeeze(), self.rows)
        if self.is_proven:
            return np.full(self.rows, np.nan)
        wanted = f"one real number for each of the {self.rows:,} rows" if self.columns else "one real number"
        raise InputError(
            f"model: at {_values(given)} the function gave {result.dtype} of shape {result.shape}. It must "
            f"return {wanted}. If it is undefined there, give a guess."
        )


def _values(given: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {float(value)!r}" for name, value in given.items())


def named_arguments(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Those that take a column or a parameter. One whose default is no number is an option, and keeps it."""
    try:
        every = inspect.signature(function).parameters
    except ValueError:
        raise InputError("model: the function's arguments have no names. Wrap it in one whose do.") from None
    if spread := [name for name, each in every.items() if each.kind is each.VAR_POSITIONAL]:
        raise InputError(f"model: *{spread[0]} has no names to match. Give each parameter its own argument.")
    bound = getattr(function, "keywords", ())  # Those of a functools.partial.
    return {
        name: each
        for name, each in every.items()
        if each.kind is not each.VAR_KEYWORD
        and name not in bound
        and (each.default is each.empty or is_number(each.default))
    }


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
