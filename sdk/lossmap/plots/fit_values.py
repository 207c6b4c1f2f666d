"""The fitted values on a figure: a table beside it, or lines of its legend."""

from typing import Any

from lossmap.account.quantities import Row, quantity_table, statistics_texts
from lossmap.account.verdict import verdict
from lossmap.charts.marks import INK, MUTED, Mark
from lossmap.landscape import Landscape
from lossmap.plots.style import literal, shorten

_LEADING, _LETTER, _GAP = 13.5, 5.7, 12  # Points.
_CELL = {"size": 9, "xycoords": "axes fraction", "textcoords": "offset points", "in_layout": False}
_MOST_FITTED, _MOST_ROWS, _MOST_IN_LEGEND = 12, 16, 6


def table_width(land: Landscape) -> float:
    """In inches."""
    rows = _rows(land)
    across = (_LETTER * len(row[0]) for row in rows if len(row) == 1)
    return max(sum(_column_widths(rows)), *across) / 72


def draw_table(ax: Any, land: Landscape) -> None:
    rows = _rows(land)
    widths = _column_widths(rows)
    ax.set_axis_off()
    for line, row in enumerate(rows):
        colour = MUTED if line == 0 or len(row) == 1 else INK
        for column, cell in enumerate(row):
            # A value ends where its error begins, and an interval's low end where the rest does.
            is_right = column % 2
            x, side = (sum(widths[: column + 1]) - 3, "right") if is_right else (sum(widths[:column]), "left")
            place = {"xytext": (x, -_LEADING * (line + 0.6)), "ha": side}
            ax.annotate(literal(cell, 84), (0, 1), color=colour, **place, **_CELL)


def legend_lines(land: Landscape) -> list[Mark]:
    if land.network:  # A place on its plane says nothing of the fit.
        return []
    rows = _quantities(land, _MOST_IN_LEGEND, _MOST_IN_LEGEND + 2)[1:]
    labels = (f"{row[0]} = {' '.join(row[1:3])}".strip() if len(row) > 1 else row[0] for row in rows)
    return [Mark("none", label=label) for label in labels]


def _rows(land: Landscape) -> list[Row]:
    found = land.optimum.statistics if land.optimum else None
    statistics = statistics_texts(found) if found else []
    return [*_quantities(land, _MOST_FITTED, _MOST_ROWS), ("",), *((_signed(line),) for line in statistics)]


def _quantities(land: Landscape, most_fitted: int, most: int) -> list[Row]:
    """A header, and then a name, a value, an error and an interval's two ends in each row."""
    table = quantity_table(land, most_fitted)
    interval = table.header[-1] if table.header[-1].endswith("interval") else ""
    rows: list[Row] = [(verdict(land).fit, "", "", *interval.partition(" ")[::2])]
    for row in table.rows[:most]:
        cells = dict(zip(table.header, row, strict=False))
        if len(row) == 1:
            rows.append((shorten(row[0], 48),))
            continue
        error, ends = cells.get("standard error", ""), cells[interval].strip() if interval else ""
        error = f"± {error}" if error[:1].isdigit() else error and f"({error})"
        low, to, high = ends.partition(" to ")
        numbers = cells["value"], error, low, (to + high).strip()
        rows.append((shorten(row[0], 24), *map(_signed, numbers)))
    return rows + [("…",)] * (len(table.rows) > most)


def _signed(text: str) -> str:
    return text.replace("-", "−")


def _column_widths(rows: list[Row]) -> list[float]:
    columns = zip(*(row for row in rows if len(row) > 1), strict=True)
    gaps = (_GAP, 3, _GAP, 3, 0)
    return [_LETTER * max(map(len, column)) + gap for column, gap in zip(columns, gaps, strict=True)]
