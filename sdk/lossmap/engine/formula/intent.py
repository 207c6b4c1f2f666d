"""Reading a formula that is to be fitted, and refusing one that cannot mean what it says.

With no grid any unknown name is a parameter, so a mistake would be fitted, with error bars, and not noticed.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from lossmap.engine.formula.names import Leftovers, Reading, parse_among, read_formula
from lossmap.engine.model import Sources
from lossmap.engine.roles import GIVE_A_ROLE, declared_names, takes_leftovers
from lossmap.schema.request import Request
from lossmap.tables import Table, find_column, require_column
from lossmap_kernels.errors import InputError, about, listing
from lossmap_kernels.symbolic.formula import Formula
from lossmap_kernels.symbolic.operators import FUNCTIONS
from lossmap_kernels.symbolic.slips import bare, is_slip, name_hint, swaps_letters

_INSIST = f"If a name is meant as a parameter, {GIVE_A_ROLE}, or give it a guess."
_MODEL_WORDS = (
    *("linear", "logistic", "network", "quadratic", "cubic", "polynomial", "exponential", "logarithmic"),
    *("gaussian", "lorentzian", "powerlaw", "regression"),
)
_USUAL_PARAMETERS = (
    *("alpha", "beta", "gamma", "delta", "epsilon", "theta", "kappa", "lambda", "sigma", "omega", "tau"),
    *("phi", "rho", "amp", "amplitude", "baseline", "center", "centre", "intercept", "mean", "offset"),
    *("period", "phase", "rate", "scale", "shape", "shift", "slope"),
)
_MOST_COMPARISONS = 200_000
"""Of a name with a column. It bounds the time that thousands of each would take."""


def find_target(request: Request, sources: Sources) -> str | None:
    """The column that the formula's left side names, or else the `target` field. A density has none."""
    table, named, loss = sources.table, None, request.loss

    def parsed(text: str) -> Formula:
        return parse_among(text, [*table.names, *declared_for_reading(request, table)], sources.settings)

    if isinstance(request.model, str):
        named = named_target(parsed(request.model), table)
    is_given = named is not None or "target" in request.model_fields_set
    if loss and loss.name == "nll":
        if is_given:
            raise InputError(
                "target: under nll the model is a density of the rows, with no target. Remove it."
            )
        return None
    if loss and loss.formula is not None and not is_given:
        with about("loss"):
            if not {"target", request.target} & {*parsed(loss.formula).names}:
                return None
    if named is None:
        return require_column(table, request.target, "target")
    if "target" in request.model_fields_set and find_column(table, request.target, "target") != named:
        raise InputError(
            f"target: it is {request.target!r}, but the formula's left side is the column {named!r}. "
            f"Columns: {listing(table.names)}. Remove one of the two, or make them agree."
        )
    return named


def named_target(formula: Formula, table: Table) -> str | None:
    if formula.target is None:
        return None
    if (found := find_column(table, formula.target, "model")) is None:
        raise InputError(
            f"model: its left side names the target, but there is no column {formula.target!r}. Columns: "
            f"{listing(table.names)}.{name_hint(formula.target, table.names) or ' Write one of them there.'}"
        )
    return found


def declared_for_reading(request: Request, table: Table) -> Collection[str]:
    """With no grid a guess too says that a name is a parameter, though it gives it no role."""
    guessed = [name for name in request.guess if name not in table.names] if takes_leftovers(request) else []
    return dict.fromkeys([*declared_names(request), *guessed])


def read_as_requested(text: str, request: Request, sources: Sources, known: Sequence[str] = ()) -> Reading:
    """The parameters are the names that are `known` or declared, and with no grid any other unknown ones."""
    declared = dict.fromkeys([*known, *declared_for_reading(request, sources.table)])
    leftovers: Leftovers = "refused" if takes_leftovers(request) else None
    remedy = f" If it is a parameter, {GIVE_A_ROLE}."
    return read_formula(text, sources.table, declared, sources.settings, leftovers=leftovers, remedy=remedy)


def read_for_fitting(text: str, request: Request, sources: Sources, taken: Mapping[str, str]) -> Reading:
    reading, table = read_as_requested(text, request, sources), sources.table
    if request.objective is not None:
        if _formula(reading).target is not None:
            raise InputError(f"model: write the right side alone, without '{_formula(reading).target} ='.")
        return reading
    declared = declared_for_reading(request, table)
    undeclared = [name for name in reading.parameters if name not in declared]
    _refuse_quoted(reading, undeclared, table)
    refuse_mistyped_columns(reading, undeclared, table, taken.values(), _INSIST)
    refuse_no_column(reading, undeclared, table, _INSIST)
    return reading


def _refuse_quoted(reading: Reading, undeclared: Sequence[str], table: Table) -> None:
    for name in undeclared:
        if name in _formula(reading).quoted:
            raise InputError(
                f"model: {_mention(reading, name)} is in backticks, but is no column. Columns: "
                f"{listing(table.names)}.{name_hint(name, table.names)} {_INSIST}"
            )


def refuse_mistyped_columns(
    reading: Reading, undeclared: Sequence[str], table: Table, taken: Collection[str], remedy: str
) -> None:
    for name, near in mistyped_columns(reading, undeclared, table, taken):
        raise InputError(
            f"model: {_mention(reading, name)} is no column, but is very like one. Columns: "
            f"{listing(table.names)}. Did you mean {' or '.join(map(repr, near[:3]))}? {remedy}"
        )


def mistyped_columns(
    reading: Reading, undeclared: Sequence[str], table: Table, taken: Collection[str]
) -> Iterator[tuple[str, list[str]]]:
    """Each name that is too like some columns', and too long, for that to be an accident.

    A parameter is often named after a column that the formula reads, so for those only swapped letters count.
    """
    plain = (name for name in undeclared if name not in reading.grouped)
    suspects = [name for name in plain if len(bare(name)) > 2 and bare(name) not in _USUAL_PARAMETERS]
    if not suspects or not table.names:
        return
    columns = {column: bare(column) for column in table.names if column not in taken}
    read = set(reading.columns)
    for name in suspects[: _MOST_COMPARISONS // len(table.names)]:
        word = bare(name)
        near = [column for column, meant in columns.items() if is_slip(word, meant)]
        if near := [column for column in near if column not in read or swaps_letters(word, columns[column])]:
            yield name, near


def refuse_no_column(reading: Reading, undeclared: Sequence[str], table: Table, remedy: str = "") -> None:
    """One unknown alone is a constant model. The data could not tell several apart."""
    if reading.columns or reading.categorical:
        return
    if len(undeclared) > 1:
        raise InputError(
            f"model: the formula reads no column, so {listing(undeclared)} would all be parameters of one "
            f"constant. Columns: {listing(table.names)}. Write a column's name exactly, and products with *. "
            f"{remedy}".strip()
        )
    if undeclared and _formula(reading).graph.op == "parameter" and _names_a_model(undeclared[0]):
        raise InputError(
            f"model: {undeclared[0]!r} would be fitted as one constant, and reads no column. Columns: "
            f"{listing(table.names)}. Write the model out, such as 'a + b*x', or give 'linear' or 'logistic' "
            f"alone. {remedy}".strip()
        )


def _names_a_model(name: str) -> bool:
    return name in FUNCTIONS or any(is_slip(bare(name), word) for word in _MODEL_WORDS)


def _formula(reading: Reading) -> Formula:
    assert reading.formula
    return reading.formula


def _mention(reading: Reading, name: str) -> str:
    formula = _formula(reading)
    return f"{name!r} at column {formula.places[formula.names.index(name)]}"
