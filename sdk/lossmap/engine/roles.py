"""Giving each parameter exactly one role: an axis, profiled or fixed."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TypeVar

import numpy as np

from lossmap.schema.request import Axis, Request
from lossmap_kernels.errors import InputError, did_you_mean, listing
from lossmap_kernels.objective import Bounds
from lossmap_kernels.symbolic.slips import name_hint

Value = TypeVar("Value")

GIVE_A_ROLE = "put it in grid, fixed or profile"

Families = Mapping[str, Sequence[str]]
"""For a name that stands for one parameter in each group, those parameters."""


@dataclass(frozen=True)
class Roles:
    axes: list[Axis]
    profiled: list[str]
    fixed: dict[str, float]
    guess: Mapping[str, float]
    bounds: Mapping[str, tuple[float | None, float | None]]

    @property
    def moving(self) -> list[str]:
        """The parameters that a point sets, in its order."""
        return [*(axis.name for axis in self.axes), *self.profiled]

    def ends(self, name: str) -> tuple[float, float]:
        low, high = self.bounds.get(name, (None, None))
        return -np.inf if low is None else low, np.inf if high is None else high

    @property
    def limits(self) -> Bounds:
        return Bounds(*np.array([self.ends(name) for name in self.moving], float).T)


def takes_leftovers(request: Request) -> bool:
    """Whether a name that is no column is a parameter, though nothing declares it."""
    return not request.grid or request.profile == "rest"


def assign_roles(
    request: Request, parameters: Sequence[str], families: Families = MappingProxyType({})
) -> Roles:
    declared = declared_names(request)
    for name, where in declared.items():
        _require_parameter(where, name, parameters, families)
    # A group's own entry counts before that of its family.
    members = {
        member: name for name in declared for member in families.get(name, ()) if member not in declared
    }
    fixed = {name: value for name, value in request.fixed.items() if name not in families}
    fixed |= {member: request.fixed[name] for member, name in members.items() if name in request.fixed}
    profiled = [name for name, where in declared.items() if where == "profile" and name not in families]
    profiled += [member for member, name in members.items() if declared[name] == "profile"]
    free = [name for name in parameters if name not in declared and name not in members]
    _check_leftovers(request, parameters, free)
    axes = request.grid or [Axis(name=name) for name in free[:2]]
    profiled += free if request.grid else free[2:]

    guess = _for_each("guess", request.guess, parameters, families)
    for stem in request.guess.keys() & families.keys():  # It passes over fixed members, unless all are.
        if not fixed.keys() >= {*families[stem]}:
            guess = {name: guess[name] for name in guess if name in request.guess or name not in fixed}
    roles = Roles(axes, profiled, fixed, guess, _for_each("bounds", request.bounds, parameters, families))
    check_names("guess", guess, roles.moving, "an axis or profiled")
    for where, run in request.descents().items():
        check_names(f"{where}.start", run.start, [axis.name for axis in axes], "an axis")
    if roles.bounds:
        _check_bounds(roles)
    return roles


def _require_parameter(where: str, name: str, parameters: Sequence[str], families: Families) -> None:
    if name in families and where == "grid":
        raise InputError(
            f"grid: {name!r} is one parameter for each group. Name one: {listing(families[name])}."
        )
    if name in parameters or name in families:
        return
    stem, _, group = name.removesuffix("]").partition("[")
    if stem in families:
        hint = did_you_mean(name, families[stem])
        raise InputError(
            f"{where}: there is no group {group!r}. The data give {listing(families[stem])}.{hint}"
        )
    raise InputError(
        f"{where}: the model does not use {name!r}. Its parameters: {listing(parameters)}."
        f"{name_hint(name, [*parameters, *families]) or ' Remove it.'}"
    )


def _for_each(
    where: str, given: Mapping[str, Value], parameters: Sequence[str], families: Families
) -> dict[str, Value]:
    for name in given:
        _require_parameter(where, name, parameters, families)
    of_families = {member: value for name, value in given.items() for member in families.get(name, ())}
    return of_families | {name: value for name, value in given.items() if name not in families}


def _check_leftovers(request: Request, parameters: Sequence[str], free: Sequence[str]) -> None:
    if free and not takes_leftovers(request):
        raise InputError(
            f"grid: these parameters have no role: {listing(free)}. For each, {GIVE_A_ROLE}, or set profile "
            "to 'rest'."
        )
    if not parameters:
        raise InputError(
            "grid: the model has no parameter, since every name in it is a column. Write each coefficient, "
            "as in 'a + b*x', or use the model 'linear' with its 'features'."
        )
    if not request.grid and not free:
        raise InputError(
            "grid: the model has no parameter left to be an axis. Name one in the formula that is not a "
            "column, and is not in fixed or profile."
        )


def _check_bounds(roles: Roles) -> None:
    spans = {("guess", name): [value] for name, value in roles.guess.items()}
    spans |= {("fixed", name): [value] for name, value in roles.fixed.items()}
    spans |= {
        ("grid", axis.name): axis.values or [axis.start or 0, axis.stop or 0]
        for axis in roles.axes
        if axis.has_range
    }
    for (where, name), values in spans.items():
        low, high = roles.ends(name)
        if name in roles.bounds and (max(values) < low or min(values) > high):
            given = " to ".join(dict.fromkeys(f"{end(values):g}" for end in (min, max)))
            raise InputError(
                f"{where}: {name} is {given}, outside its bounds, {low:g} to {high:g}. Change either."
            )


def check_names(field: str, names: Iterable[str], allowed: Collection[str], role: str) -> None:
    for name in names:
        if name not in allowed:
            hint = name_hint(name, allowed) or " Remove it."
            raise InputError(f"{field}: {name!r} is not {role}. Those are: {listing(allowed)}.{hint}")


def declared_names(request: Request) -> dict[str, str]:
    """Each declared parameter, and the field that declares it."""
    declared: dict[str, str] = {}
    grid = [axis.name for axis in request.grid or ()]
    profile = () if request.profile == "rest" else request.profile
    for field, names in (("grid", grid), ("profile", profile), ("fixed", request.fixed)):
        for name in names:
            if name in declared:
                where = f"in both {declared[name]} and" if declared[name] != field else "twice in"
                raise InputError(f"{field}: parameter {name!r} is {where} {field}. Give it one role.")
            declared[name] = field
    return declared
