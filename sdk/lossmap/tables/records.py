"""JSON files: columns by name, records, rows, JSON Lines, and the forms that pandas writes."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from operator import mul
from pathlib import Path
from typing import Any

import numpy as np

from lossmap.schema.reading import AUTOMATIC, Reading
from lossmap.settings import Settings
from lossmap.tables.memory import from_columns
from lossmap.tables.sheet import from_sheet
from lossmap.tables.table import Table, check_size
from lossmap_kernels.claims import claim_memory
from lossmap_kernels.errors import InputError
from lossmap_kernels.threads import check_cancelled

_SPACE = re.compile(r"(\s*+(```|//|#).*+)*+\s*+")  # With comment lines and Markdown's fences.
_SIZES = {",": 48, "[": 96, "{": 160, '"': 24}
"""Bytes for each value, list, dict and end of a string."""
_SHAPES = 'Write columns, as {"x": [1, 2], "y": [3, 5]}, or records, as [{"x": 1, "y": 3}, {"x": 2, "y": 5}].'


def count_signs(text: bytes, signs: Iterable[str]) -> list[int]:
    """How often each occurs. NumPy is several times as quick at it as `bytes.count`."""
    check_cancelled()
    blocks = np.array_split(np.frombuffer(text, np.uint8), 1 + (len(text) >> 21))
    return [sum(int(np.count_nonzero(block == ord(sign))) for block in blocks) for sign in signs]


def parsed_size(text: bytes) -> int:
    """About how many bytes Python's values take for this JSON, with the columns that are made of them."""
    return len(text) + sum(map(mul, _SIZES.values(), count_signs(text, _SIZES)))


def read_json(path: Path, encoding: str, read: Reading, settings: Settings) -> Table:
    read.allow("JSON", "encoding")
    claim_memory(2 * path.stat().st_size)
    content = path.read_bytes()
    claim_memory(parsed_size(content))
    text = content.decode(encoding).removeprefix("\ufeff")
    # The standard library's parser, since Python programs write NaN, which strict parsers refuse.
    decoder, values, place = json.JSONDecoder(object_pairs_hook=_object), [], 0
    try:
        while (place := _SPACE.match(text, place).end()) < len(text):  # type: ignore[union-attr]
            check_cancelled()
            value, place = decoder.raw_decode(text, place)
            values.append(value)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"data: the JSON is invalid at {where}: {error.msg}. Correct it.") from None
    except RecursionError:
        raise InputError(f"data: the JSON is nested too deeply to be a table. {_SHAPES}") from None
    return _table(values[0] if len(values) == 1 else values, settings)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    check_cancelled()
    members = dict(pairs)
    if len(members) < len(pairs):
        name = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise InputError(f"data: a JSON object has the key {name!r} more than once. Give each its own name.")
    return members


def _all(values: Any, kind: type) -> bool:
    return all(isinstance(value, kind) for value in values)


def _table(value: Any, settings: Settings) -> Table:
    if isinstance(value, list):
        return _from_items(value, settings)
    if isinstance(value.get("columns"), list) and _is_rows(value.get("data"), len(value["columns"])):
        check_size(len(value["data"]), len(value["columns"]), settings)
        return from_columns(zip(value["columns"], zip(*value["data"], strict=True), strict=True), settings)
    inner = [member for member in value.values() if _is_table(member)]
    if len(inner) == 1 and not any(isinstance(m, list) for m in value.values() if m is not inner[0]):
        return _table(inner[0], settings)
    if isinstance(value.get("data"), dict) and _is_table(value["data"]):  # A request's body.
        return _table(value["data"], settings)
    if value and _all(value.values(), dict):
        records = list(value.values())
        if all(key.isdecimal() for key in value):  # Keyed by row.
            return _from_items(records, settings)
        labels = _keys(records)
        _check_cells(len(labels), len(value), settings)
        return from_columns(((name, list(map(cells.get, labels))) for name, cells in value.items()), settings)
    columns = [(name, member) for name, member in value.items() if isinstance(member, list)]
    return from_columns(columns, settings) if columns or not value else _from_items([value], settings)


def _check_cells(rows: int, columns: int, settings: Settings) -> None:
    """Records with different keys make more cells than the text has values."""
    check_size(rows, columns, settings)
    claim_memory(8 * rows * columns)


def _is_rows(value: Any, width: int) -> bool:
    return isinstance(value, list) and all(isinstance(row, list) and len(row) == width for row in value)


def _is_table(value: Any) -> bool:
    if isinstance(value, dict):
        return bool(value) and _all(value.values(), list)
    return isinstance(value, list) and bool(value) and _all(value, dict)


def _keys(records: list[dict[str, Any]]) -> list[str]:
    return list({key: None for record in records for key in record})


def _from_items(items: list[Any], settings: Settings) -> Table:
    if _all(items, dict):
        names = _keys(items)
        _check_cells(len(items), len(names), settings)
        return from_columns(((name, [item.get(name) for item in items]) for name in names), settings)
    if isinstance(items[0], list) and _is_rows(items, len(items[0])):
        return from_sheet(items, AUTOMATIC, settings)
    width = len(items[0]) if isinstance(items[0], list) else None
    alike = [isinstance(item, dict) if width is None else _is_rows([item], width) for item in items]
    odd = alike.index(False) + 1
    raise InputError(f"data: item {odd} of the JSON array is not a record or a row like the rest. {_SHAPES}")
