"""Columns whose values are the labels of groups."""

import unicodedata
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from lossmap.schema.reply import Note
from lossmap.tables.column import MAX_LABELS, Column
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, LimitError, listing


class Categories(NamedTuple):
    labels: list[str]
    """A column's distinct values, in order."""
    codes: Array
    """Each row's place among them."""


def categorise(column: Column, values: Array) -> Categories:
    present, codes = np.unique(values, return_inverse=True)
    if column.kind == "text":
        return Categories([column.labels[code] for code in present], codes)
    if column.kind == "boolean":
        return Categories([str(bool(value)) for value in present], codes)
    return Categories([repr(float(value) + 0.0).removesuffix(".0") for value in present], codes)


def note_lookalikes(name: str, labels: list[str]) -> list[Note]:
    """They may be slips, or as different as the genotypes AA and aa."""
    by_look = defaultdict(list)
    for text in labels:
        by_look[unicodedata.normalize("NFKC", text).casefold().strip(" .,;")].append(repr(text))
    if not (alike := [" and ".join(texts) for texts in by_look.values() if len(texts) > 1]):
        return []
    message = (
        f"Column {name!r} holds {listing(alike, 3)}, which count as different. If they are one, correct it."
    )
    return [Note(code="data_read", message=message)]


def check_labels(name: str, column: Column) -> None:
    if column.values.ndim > 1:
        raise InputError(f"data: column {name!r} has several values in each row, so they are no labels.")
    if column.kind == "text" and not column.labels:
        raise LimitError(f"data: column {name!r} holds over {MAX_LABELS:,} different texts, too many groups.")
    if column.kind == "mixed" and column.stray:
        raise InputError(
            f"data: column {name!r} mixes numbers with texts such as {column.stray[1]!r}. As labels they "
            "must be all numbers or all words."
        )
