"""Tables from memory, finding and selecting their columns, and the split."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import train_test_split

from lossmap import InputError
from lossmap.schema.request import Split
from lossmap.tables import as_table, find_column, require_column, select, split_rows
from tests.tables import SETTINGS, numbers


def table_of(**columns):
    return as_table(columns, SETTINGS)


def test_arrays_are_not_copied():
    x = np.arange(5.0)
    assert select(table_of(x=x), ["x"]).columns["x"] is x


def test_plain_columns_load_no_library_of_frames():
    code = """
import sys
from lossmap.settings import Settings
from lossmap.tables import as_table
as_table({"x": [1, None], "y": ["a", "b"]}, Settings()).summary()
print(sorted({"pandas", "pyarrow", "chardet"} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize(
    "values",
    [
        [1, 0, 1],
        (True, False, True),
        [1.0, False, Decimal(1)],
        ["1", " 0.0", 1],
        ["true", "FALSE", "True"],
        np.array([1, 9, 0, 9, 1], ">i2")[::2],
        np.array([[1], [0], [1]], np.float16),
        np.array([b"1", b"0", b"1"]),
        np.array([1, 0, 1], np.longdouble),
        pd.Series([1, 0, 1], index=[5, 4, 3], dtype="category"),
        pd.Series([1, 0, 1], dtype="int64[pyarrow]"),
        pd.array([True, False, True]),
        pl.Series([1, 0, 1], dtype=pl.Decimal(5, 2)),
        pl.Series([True, False, True]),
        pa.array([7, 1, 0, 1]).slice(1),
    ],
    ids=lambda column: type(column).__name__,
)
def test_any_kind_of_numbers(values):
    x = select(table_of(x=values), ["x"]).columns["x"]
    assert (x.tolist(), x.dtype, x.flags.c_contiguous) == ([1, 0, 1], np.float64, True)


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 0],
        [1, float("nan"), 0],
        [1, "n/a", 0],
        [1, 10**400, 0],
        [1, {}, 0],
        np.ma.array([1, 5, 0], mask=[0, 1, 0]),
        pd.Series([1, None, 0], dtype="Int64"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([1, pd.NA, 0], dtype=object),
        pd.Series(["1", None, "0"], dtype="string"),
        pl.Series([1, None, 0]),
        pl.Series([True, None, False]),
    ],
    ids=lambda values: repr(values)[:40],
)
def test_a_gap_is_refused_by_row_or_dropped(values):
    table = table_of(x=values, y=[4, 5, 6])
    assert numbers(table, ["y"]) == {"y": [4, 5, 6]}
    with pytest.raises(InputError, match=r"column 'x' .* in row 2"):
        select(table, ["x", "y"])
    chosen = select(table, ["x", "y"], missing="drop")
    assert [values.tolist() for values in chosen.columns.values()] == [[1, 0], [4, 6]]
    assert chosen.row_number(1) == 3
    assert [(note.code, note.message[:19]) for note in chosen.notes] == [
        ("rows_dropped", "Dropped 1 of 3 rows")
    ]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.array(["2024-01-01", "NaT"], "M8[ns]"), "dates or times"),
        (np.array([1, 2], "m8[ns]"), "dates or times"),
        (pd.Series(pd.date_range("2024", periods=2, tz="UTC")), "dates or times"),
        (pl.Series([1, 2], dtype=pl.Date), "dates or times"),
        (np.array([1j, 2]), "complex"),
        ([[1, 2], [3]], "unequal length"),
        ([{}, {}], "type dict"),
        (["a", "b"], "text, not numbers: row 1 is 'a'"),
        (["1,234", "5"], "ambiguous"),
        ([None, None], "no value in row 1"),
    ],
)
def test_a_column_is_a_problem_only_when_used(values, message):
    table = table_of(x=values, y=[1, 2])
    assert numbers(table, ["y"]) == {"y": [1, 2]}
    with pytest.raises(InputError, match=f"column 'x' .*{message}"):
        select(table, ["x"], missing="drop")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1, 2], "y": [1]}, "'x' has 2 rows and 'y' has 1"),
        ({"x": []}, "no rows"),
        (pl.DataFrame({"x": []}), "no rows"),
        ({}, "no columns"),
        ({"x": 1.0}, "'x' is a value of type float"),
        ({"x": "123"}, "'x' is a value of type str"),
        ({"x": {1, 2}}, "'x' is a value of type set"),
        (np.ones((3, 2)), "ndarray is not a table"),
        (None, "not a table"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(InputError, match=message):
        as_table(data, SETTINGS)


def test_dropping_every_row():
    with pytest.raises(InputError, match="no rows are left"):
        select(table_of(x=[1, None], y=[None, 1]), ["x", "y"], missing="drop")


def test_frame_labels():
    frame = pd.DataFrame([[1, 2, 3, 4, 5]], columns=[0, ("a", "b"), " y ", "twice", "twice"])
    table = as_table(frame, SETTINGS)
    assert numbers(table, ["0", "a_b", "y"]) == {"0": [1], "a_b": [2], "y": [3]}
    with pytest.raises(InputError, match="more than one column"):
        select(table, ["twice"])


def test_integers_that_float64_cannot_hold_are_noted():
    table = table_of(ms=[1_700_000_000_001], ns=[1_700_000_000_000_000_001])
    assert select(table, ["ms"]).notes == []
    assert "rounded" in select(table, ["ns"]).notes[0].message


PIXELS = np.arange(8, dtype=np.float32).reshape(2, 4)


@pytest.mark.parametrize(
    "data",
    [
        {"x": PIXELS},
        {"x": PIXELS.astype(np.uint8).reshape(2, 2, 2)},
        {"x": PIXELS.tolist()},
        pd.DataFrame({"x": list(PIXELS)}),
        pl.DataFrame({"x": PIXELS}),
    ],
)
def test_two_dimensional_columns(data):
    assert numbers(as_table(data, SETTINGS)) == {"x": PIXELS.tolist()}


COLOURS = ["red", " blue", None, "red", "green"]


@pytest.mark.parametrize(
    "labels",
    [
        COLOURS,
        pd.Series(COLOURS),
        pd.Series(COLOURS, dtype="category"),
        pl.Series(COLOURS),
        pl.Series(COLOURS, dtype=pl.Enum(["7", "red", "green", " blue"])),
    ],
)
def test_text_labels_are_numbered_in_sorted_order(labels):
    chosen = select(table_of(x=[1, 2, 3, 4, None], y=labels), ["x", "y"], missing="drop", label="y")
    assert chosen.columns["y"].tolist() == [1, 0, 1]
    assert chosen.classes == ["blue", "red"]
    assert "'red' is 1" in chosen.notes[-1].message


def test_default_features():
    table = table_of(a=[1, 2], who=["p", "q"], flag=[True, False], y=[1, 2], half=[1, "two"])
    assert table.feature_names(["y", "half"]) == ["a", "flag"]
    with pytest.raises(InputError, match="'half' is only partly numeric: row 2 holds 'two'"):
        table.feature_names(["y"])


def test_summary():
    assert table_of(x=[3, None, -1], who=["p", "", "q"]).summary() == [
        {"name": "x", "type": "number", "min": -1, "max": 3, "missing": 1},
        {"name": "who", "type": "text", "min": None, "max": None, "missing": 1},
    ]


def test_finding_columns():
    table = table_of(Height=[1], ab=[1], AB=[1])
    assert [find_column(table, name, "model") for name in ("height", "AB", "c")] == ["Height", "AB", None]
    with pytest.raises(InputError, match="model: 'Ab' matches several"):
        find_column(table, "Ab", "model")
    with pytest.raises(InputError, match=r"target: .* Did you mean 'Height'"):
        require_column(table, "hieght", "target")


@pytest.mark.parametrize(
    ("rows", "size", "seed"), [(506, 0.2, 10), (2, 0.5, 0), (100, 0.07, 1), (10, 0.9, 3)]
)
def test_split_is_scikit_learns(rows, size, seed):
    expected = train_test_split(np.arange(rows), test_size=size, random_state=seed)
    found = split_rows(rows, Split(test_size=size, seed=seed))
    assert [part.tolist() for part in found] == [part.tolist() for part in expected]


def test_split_leaves_rows_to_train_on():
    with pytest.raises(InputError, match="none to train on"):
        split_rows(3, Split(test_size=0.9))
