"""Which columns a module is called with, and which is its target."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from lossmap.tables import Table, find_column, require_column, select
from lossmap.tables.batches import TARGET, Batched
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.models.pytorch.outline import Dtype, Feed, Outline
from lossmap_kernels.models.pytorch.workload import Workload
from lossmap_kernels.objective import Rows

_SAMPLE_ROWS = 8


def find_target(module: Any, data: Batched, fields: Mapping[str, Any]) -> str | None:
    """With neither a loss nor a target there is none, and the module is to give its own loss."""
    table = data.table
    if isinstance(named := fields.get("target"), str):
        return require_column(table, named, "target")
    found = find_column(table, TARGET, "target")
    label = next((name for name in ("labels", "label") if name in table.names), None)
    if fields.get("loss") is not None:
        return found or require_column(table, label or TARGET, "target")
    keywords, takes_any = _keywords(module)
    if data.positional == () and not takes_any:  # A batch's labels are no argument, so they are the target.
        found = found or label
    return None if not data.positional and found in keywords else found


def feed_of(table: Table, name: str, dtype: Any, keyword: str | None = None) -> Feed:
    """A column in its own shape and type, but for the precision of real numbers."""
    column = table.column(name)
    own: Any = "int64" if column.kind == "text" else column.values.dtype.name
    taken: Any = dtype if own.startswith("float") else own if own in get_args(Dtype) else "int64"
    return Feed((name,), column.row_shape or column.values.shape[1:], taken, keyword)


def ways_to_call(
    module: Any, data: Batched, taken: Sequence[str], features: Sequence[str] | None, dtype: Any
) -> list[tuple[Feed, ...]]:
    """The arguments to try in turn. Only a table leaves a doubt, of its columns' types and roles."""
    table = data.table
    if features is None and data.positional:
        return [tuple(feed_of(table, name, dtype) for name in data.positional if name not in taken)]
    names = table.feature_names(taken) if features is None else features
    if not (names := [require_column(table, name, "model.features") for name in names]):
        raise InputError(f"model: no numeric column is left to be an input. Columns: {listing(table.names)}.")
    keywords, takes_any = _keywords(module)
    by_name = tuple(feed_of(table, name, dtype, name) for name in names)
    is_dict_batch = data.positional is not None and features is None
    if is_dict_batch and len(names) == 1 and not (takes_any or names[0] in keywords):
        return [(replace(by_name[0], keyword=None),)]
    if is_dict_batch or (len(names) > 1 and set(names) <= keywords):
        return [by_name]
    if len(names) > 1:
        width = sum(table.column(name).values[0].size for name in names)
        joined: tuple[Feed, ...] = (Feed(tuple(names), (width,), dtype),)
        named = tuple(feed for feed in by_name if feed.keyword in keywords)
        if features is not None:
            return [joined]
        return [by_name] * takes_any + [joined] + [named] * (len(named) > 1)
    own = by_name[0] if names[0] in keywords else replace(by_name[0], keyword=None)
    real = replace(own, shape=own.shape or (1,), dtype=dtype)
    return [(real,)] if own.dtype == dtype else [(own,), (real,)]


def _keywords(module: Any) -> tuple[set[str], bool]:
    """The names of its arguments, and whether it takes others too."""
    with suppress(TypeError, ValueError):
        arguments = inspect.signature(module.forward).parameters
        return set(arguments), any(each.kind is each.VAR_KEYWORD for each in arguments.values())
    return set(), False


def sample_workload(outline: Outline, call: Any, table: Table, **fields: Any) -> Workload:
    """A few complete rows from all over the table."""
    columns, target = outline.columns(), outline.target.columns[0] if outline.target else None
    names = [*columns, *filter(None, [target])]
    selection = select(table, names, missing="drop", label=target, as_they_are=names)
    targets = selection.columns[target] if target else np.zeros(selection.rows)
    picks = np.linspace(0, selection.rows - 1, min(selection.rows, _SAMPLE_ROWS)).astype(int)
    rows = Rows(tuple(selection.columns[name] for name in columns), targets, index=picks)
    return Workload(outline, call, columns, rows, **fields)
