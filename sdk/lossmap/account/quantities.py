"""The fitted and derived quantities as a table, each with the digits that its error warrants."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import isclose

from lossmap.account.words import percent
from lossmap.schema.landscape import LandscapeFields
from lossmap.schema.reply import Statistics

Ends = tuple[float | None, float | None]
Row = tuple[str, ...]
"""A cell for each column, or one across them all that stands for the rows left out."""

_FINEST = 1e-12
"""An error below this share of its value is rounding noise."""


@dataclass(frozen=True)
class Quantity:
    name: str
    value: float | None
    error: float | None = None
    interval: Ends | None = None
    bounds: Ends = (None, None)

    def text(self, number: float) -> str:
        """The value, the error or an end, to the second digit of the error."""
        resolution, size = self._resolution, abs(self.value or 0)
        if not resolution:
            return f"{number + 0.0:.6g}"
        if resolution < _FINEST * size:
            return f"{number:.{2 if number == self.error else 13}g}"
        last, first = _exponent(resolution) - 1, _exponent(max(size, resolution))
        power = first if first < -3 or last > 3 else 0
        rounded = round(number, -last) + 0.0
        digits = f"{rounded / 10.0**power:.{max(0, power - last)}f}"
        return f"{digits}e{power}" if power else digits

    @property
    def _resolution(self) -> float | None:
        ends = [end for end in self.interval or () if end is not None]
        reaches = [abs(end - self.value) for end in ends if self.value is not None and end != self.value]
        return self.error or min(reaches, default=None)

    def is_bound(self, number: float) -> bool:
        return any(end is not None and isclose(number, end, rel_tol=_FINEST) for end in self.bounds)

    @property
    def value_text(self) -> str:
        if self.value is None:
            return "not finite"
        return f"{self.value + 0.0:.12g}" if self.is_bound(self.value) else self.text(self.value)

    @property
    def error_text(self) -> str:
        if self.error is not None:
            return self.text(self.error)
        return "at bound" if self.value is not None and self.is_bound(self.value) else ""

    def end_text(self, end: float | None) -> str:
        if end is None:
            return "open"
        if self.is_bound(end):
            return f"{end + 0.0:.12g} (bound)"
        # Whether an interval holds zero must not be lost to rounding.
        return self.text(end) if float(self.text(end)) or not end else f"{end:.2g}"


def _exponent(size: float) -> int:
    """The power of ten of a number's first digit, once it is rounded to two."""
    return int(f"{size:.1e}".partition("e")[2])


@dataclass(frozen=True)
class QuantityTable:
    header: Row
    rows: list[Row]


def quantity_table(land: LandscapeFields, most: int = 40) -> QuantityTable:
    """Of at most `most` fitted quantities, and every derived one. Columns that nothing fills are left out."""
    entries = [*_abridged(_fitted(land), most), *_derived(land)]
    shown = [entry for entry in entries if isinstance(entry, Quantity)]
    columns = {"": [each.name for each in shown], "value": [each.value_text for each in shown]}
    if any(errors := [each.error_text for each in shown]):
        columns["standard error"] = errors
    if land.optimum and land.optimum.interval_level:
        columns[f"{percent(land.optimum.interval_level)} interval"] = _interval_texts(shown)
    filled = zip(*columns.values(), strict=True)
    rows = [next(filled) if isinstance(entry, Quantity) else (entry,) for entry in entries]
    return QuantityTable(tuple(columns), rows)


def _interval_texts(shown: list[Quantity]) -> list[str]:
    """Padded, so that every 'to' is under the last."""
    ends = [[each.end_text(end) for end in each.interval or (None, None)] for each in shown]
    left, right = (max(map(len, side)) for side in zip(*ends, strict=True))
    return [
        f"{low:>{left}} to {high:<{right}}" if each.interval else ""
        for each, (low, high) in zip(shown, ends, strict=True)
    ]


def _fitted(land: LandscapeFields) -> list[Quantity]:
    optimum, bounds = land.optimum, land.model.bounds
    errors, intervals = (optimum.stderr or {}, optimum.intervals or {}) if optimum else ({}, {})
    return [
        Quantity(name, value, errors.get(name), intervals.get(name), bounds.get(name, (None, None)))
        for name, value in (optimum or land.argmin).params.items()
    ]


def _derived(land: LandscapeFields) -> Iterator[Quantity]:
    if optimum := land.optimum:
        for name, each in (optimum.derived or {}).items():
            interval = None if each.value is None else (optimum.intervals or {}).get(name)
            yield Quantity(name, each.value, each.stderr, interval)


def _abridged(fitted: list[Quantity], most: int) -> list[Quantity | str]:
    """Shared parameters come first in a fit, and each family of the groups' own keeps its first few."""
    if len(fitted) <= most:
        return [*fitted]
    families: dict[str, list[Quantity]] = defaultdict(list)
    for each in fitted:
        families[each.name.partition("[")[0] if each.name.endswith("]") else each.name].append(each)
    entries: list[Quantity | str] = []
    kept = max(2, min(5, most // len(families) - 1))
    for place, (stem, members) in enumerate(families.items()):
        if len(entries) >= most:
            left = sum(map(len, list(families.values())[place:]))
            return [*entries, f"… and {left:,} more"]
        if len(members) <= kept + 1:
            entries += members
        else:
            values = [each.value or 0.0 for each in members[kept:]]
            reach = f"from {min(values):.4g} to {max(values):.4g}"
            entries += [*members[:kept], f"… and {len(values):,} more of {stem}, {reach}"]
    return entries


def statistics_texts(found: Statistics) -> list[str]:
    """Those that apply."""
    dof = f"{found.dof:,.10g}"
    if found.chi2 is None:
        texts = [f"dof = {dof}"]
    else:
        reduced = f" = {found.chi2 / found.dof:.2f}" if found.dof > 0 else ""
        texts = [f"χ²/dof = {found.chi2:.{1 if found.chi2 >= 10 else 3}f}/{dof}{reduced}"]
    if found.p_value is not None:
        texts.append(f"p = {found.p_value:.2g}" if found.p_value else "p < 1e-300")
    if found.r2 is not None:
        nines = -_exponent(1 - found.r2) if 1e-9 < 1 - found.r2 < 1 else 0
        texts.append(f"R² = {found.r2:.{max(4, nines + 1)}f}")
    if found.scatter is not None:
        texts.append(f"scatter = {found.scatter:.4g}")
    criteria = {"AIC": found.aic, "BIC": found.bic}
    return texts + [f"{name} = {value:.2f}" for name, value in criteria.items() if value is not None]
