"""Giving each parameter exactly one role: an axis, profiled or fixed."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from lossmap.schema.request import Axis, Request
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.symbolic.slips import name_hint

GIVE_A_ROLE = "put it in grid, fixed or profile"


@dataclass(frozen=True)
class Roles:
    axes: list[Axis]
    profiled: list[str]
    fixed: dict[str, float]

    @property
    def moving(self) -> list[str]:
        """The parameters that a point sets, in its order."""
        return [*(axis.name for axis in self.axes), *self.profiled]


def assign_roles(request: Request, parameters: Sequence[str]) -> Roles:
    declared, used = declared_names(request), set(parameters)
    for name, field in declared.items():
        if name not in used:
            raise InputError(
                f"{field}: the model does not use {name!r}. Its parameters: {listing(parameters)}."
                f"{name_hint(name, parameters) or ' Remove it.'}"
            )
    free = [name for name in parameters if name not in declared]
    if request.grid and free:
        raise InputError(f"grid: these parameters have no role: {listing(free)}. For each, {GIVE_A_ROLE}.")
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
    axes = request.grid or [Axis(name=name) for name in free[:2]]
    roles = Roles(axes, [*request.profile, *free[2:]], request.fixed)
    rangeless = [axis.name for axis in axes if not axis.has_range]
    check_names("guess", request.guess, [*rangeless, *roles.profiled], "profiled or an axis with no range")
    for field, run in request.descents().items():
        check_names(f"{field}.start", run.start, [axis.name for axis in axes], "an axis")
    return roles


def check_names(field: str, names: Iterable[str], allowed: Collection[str], role: str) -> None:
    for name in names:
        if name not in allowed:
            hint = name_hint(name, allowed) or " Remove it."
            raise InputError(f"{field}: {name!r} is not {role}. Those are: {listing(allowed)}.{hint}")


def declared_names(request: Request) -> dict[str, str]:
    """Each declared parameter, and the field that declares it."""
    declared: dict[str, str] = {}
    grid = [axis.name for axis in request.grid or ()]
    for field, names in (("grid", grid), ("profile", request.profile), ("fixed", request.fixed)):
        for name in names:
            if name in declared:
                where = f"in both {declared[name]} and" if declared[name] != field else "twice in"
                raise InputError(f"{field}: parameter {name!r} is {where} {field}. Give it one role.")
            declared[name] = field
    return declared
