"""The columns and rows that a request uses, as finite numbers."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from math import ceil

import numpy as np

from lossmap.schema.reply import Note
from lossmap.schema.request import Split
from lossmap.tables.categories import Categories, categorise, check_labels, note_lookalikes
from lossmap.tables.column import MAX_LABELS, Column
from lossmap.tables.table import Table
from lossmap_kernels.arrays import Array
from lossmap_kernels.claims import claim_memory
from lossmap_kernels.errors import InputError, listing


@dataclass(frozen=True)
class Selection:
    columns: dict[str, Array]
    """C-contiguous and finite; float64, but a two-dimensional column may be float32."""
    notes: list[Note]
    classes: list[str] | None = None
    """For a text label: the values that stand for 0, 1, …"""
    kept: Array | None = None
    """The table's index of each row, if any were dropped."""
    categories: dict[str, Categories] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        """One, if there are no columns."""
        arrays = [*self.columns.values(), *(codes for _, codes in self.categories.values())]
        return len(arrays[0]) if arrays else 1

    def groups(self, columns: Iterable[str]) -> tuple[Array, Array]:
        """Of the rows that agree in these columns: each group's first row, and each row's group."""
        firsts, membership = np.zeros(1, int), np.zeros(self.rows, int)
        for labels, codes in map(self.categories.__getitem__, columns):
            _, firsts, membership = np.unique(membership * len(labels) + codes, True, True)
        return firsts, membership

    def row_number(self, index: int) -> int:
        """The number by which the user knows a selected row. The first row of values is 1."""
        return int(index if self.kept is None else self.kept[index]) + 1

    def require(self, field: str, name: str, good: Array, need: str) -> None:
        """Refuse the first row of a column that is not `good` throughout."""
        if not good.all():
            row = int(good.reshape(len(good), -1).all(axis=1).argmin())
            found = listing(f"{value:g}" for value in np.ravel(self.columns[name][row]))
            number = self.row_number(row)
            raise InputError(f"{field}: column {name!r} holds {found} in row {number}, but {need}")

    def require_flat(self) -> None:
        for name, values in self.columns.items():
            if values.ndim > 1:
                raise InputError(
                    f"data: column {name!r} has {values.shape[1]} values in each row, which only a network "
                    "can read. Give each its own column."
                )

    def sizes(self, field: str, name: str) -> Array:
        """The column of `weights` or of `sigma`."""
        values = self.columns[name]
        if values.ndim > 1:
            raise InputError(f"{field}: column {name!r} is two-dimensional. Give one number for each row.")
        good, need = (values >= 0, "zero or more") if field == "weights" else (values > 0, "above zero")
        self.require(field, name, good, f"every value must be {need}. Correct it.")
        return values


def select(
    table: Table,
    names: Iterable[str],
    *,
    missing: str = "error",
    label: str | None = None,
    categorical: Collection[str] = (),
    as_they_are: Collection[str] = (),
) -> Selection:
    """The named columns. The one that is `label` may be text, whose sorted values become 0, 1, …

    Those that are `categorical` may be text too, and are given as `categories`. The columns that are to be
    `as_they_are` keep their type, so that nothing is copied.
    """
    numeric = dict.fromkeys((*names, *([label] if label else [])))
    columns = {name: table.column(name) for name in (*numeric, *categorical)}
    notes, gaps = [Note(code="data_read", message=remark) for remark in table.remarks], {}
    for name, column in columns.items():
        if column.problem:
            raise InputError(f"data: column {name!r} {column.problem}.")
        if name in numeric:
            _check_kind(name, column, name == label)
        if name in categorical:
            check_labels(name, column)
        usable = column.usable()
        if not usable.all():
            if missing != "drop":
                raise _first_gap(name, column, usable)
            gaps[name] = usable
        if column.remark:
            notes.append(Note(code="data_read", message=f"Column {name!r} {column.remark}."))

    copied = sum(_copied_bytes(each, bool(gaps), name not in as_they_are) for name, each in columns.items())
    claim_memory(copied + 32 * table.rows * len(categorical))  # Labels are sorted to be numbered.
    kept = _complete_rows(gaps, notes) if gaps else None
    values = {name: each.values if kept is None else each.values[kept] for name, each in columns.items()}
    classes, categories = None, {name: categorise(columns[name], values[name]) for name in categorical}
    notes += [note for name, each in categories.items() for note in note_lookalikes(name, each.labels)]
    if label and columns[label].kind == "text":
        present, values[label] = np.unique(values[label], return_inverse=True)
        classes = [columns[label].labels[code] for code in present]
        meaning = listing(f"{text!r} is {code}" for code, text in enumerate(classes))
        notes.append(Note(code="classes", message=f"In column {label!r}, {meaning}."))
    taken = {name: values[name] if name in as_they_are else _floats(values[name]) for name in numeric}
    return Selection(taken, notes, classes, kept, categories)


def _copied_bytes(column: Column, drops_rows: bool, converts: bool) -> int:
    """Numbers are used where they lie, if they are all wanted and of the right type."""
    values, wanted = column.values, _float_type(column.values)
    size = values.nbytes + 8 * len(values) if drops_rows else 0
    is_ready = values.flags.c_contiguous and values.dtype == wanted
    return size + (values.size * wanted.itemsize if converts and not is_ready else 0)


def _float_type(values: Array) -> np.dtype[np.floating]:
    narrow = values.ndim == 2 and np.can_cast(values.dtype, np.float32)
    return np.dtype(np.float32 if narrow else np.float64)


def _floats(values: Array) -> Array:
    return np.ascontiguousarray(values, _float_type(values))


def _check_kind(name: str, column: Column, is_label: bool) -> None:
    if column.kind != "text" or (is_label and column.labels):
        return
    index, text = column.stray or (0, "")
    if is_label:
        raise InputError(
            f"target: column {name!r} holds over {MAX_LABELS:,} different texts, too many to be classes. "
            "Choose another column."
        )
    raise InputError(
        f"data: column {name!r} holds text, not numbers: row {index + 1} is {text!r}. Use another column, "
        "or code it as numbers. Text may be the target of log_loss or cross_entropy, be compared as in "
        'site == "north", or group the rows as in top[site].'
    )


def _first_gap(name: str, column: Column, usable: Array) -> InputError:
    index = int(usable.argmin())
    if column.stray and column.stray[0] == index:
        fault = f"holds {column.stray[1]!r}, which is not a number,"
    elif np.isinf(column.values[index]).any():
        fault = "is infinite"
    else:
        fault = "is missing a value (empty or NaN)"
    others = len(usable) - int(np.count_nonzero(usable)) - 1
    more = f", and has no usable value in {others:,} more" if others else ""
    return InputError(
        f"data: column {name!r} {fault} in row {index + 1} (the first row of values is 1){more}. "
        "Correct the data, or set missing to 'drop' to leave such rows out."
    )


def _complete_rows(gaps: dict[str, Array], notes: list[Note]) -> Array:
    complete = np.logical_and.reduce(list(gaps.values()))
    kept, rows = np.flatnonzero(complete), len(complete)
    where = listing(f"{rows - np.count_nonzero(usable):,} in {name!r}" for name, usable in gaps.items())
    if not len(kept):
        raise InputError(
            f"data: no rows are left once those with a missing or non-numeric value are dropped ({where}). "
            "Fill them in, or use other columns."
        )
    message = f"Dropped {rows - len(kept):,} of {rows:,} rows for a missing or non-numeric value: {where}."
    notes.append(Note(code="rows_dropped", message=message))
    return kept


def split_rows(rows: int, split: Split) -> tuple[Array, Array]:
    """The training and the test rows, as and in the order that scikit-learn's `train_test_split` picks."""
    claim_memory(8 * rows)
    if split.last:
        if split.last >= rows:
            raise InputError(
                f"split: the last {split.last:,} of {rows:,} rows leave none to train on. Lower it."
            )
        return np.arange(rows - split.last), np.arange(rows - split.last, rows)
    tested = ceil(split.test_size * rows)
    if tested >= rows:
        raise InputError(
            f"split: a test_size of {split.test_size:g} takes all {rows:,} rows and leaves none to train on. "
            "Lower it, or give more rows."
        )
    order = np.random.RandomState(split.seed).permutation(rows)
    return order[tested:], order[:tested]
