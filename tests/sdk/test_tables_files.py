"""Workbooks, Parquet, npz, JSON and archives; stored and sent tables."""

import contextlib
import datetime
import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from lossmap import InputError, LimitError
from lossmap.tables import as_table, open_table, read_table, save_table, select, table_file
from tests.tables import SETTINGS, numbers, read

CLEAN = {"x": [1.5, -2.25, 3.0], "y": [1200.0, 7.0, 35000.0]}
FRAME = pd.DataFrame({"who": ["a", "b", None], **CLEAN})
MATRIX = np.array(list(CLEAN.values())).T


def written(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


DAY = datetime.date(2024, 5, 1)
SAME = {
    "xlsx": written(FRAME.to_excel),
    "xlsx without a header": workbook(data=MATRIX.tolist()),
    "xlsx, untidy": workbook(
        cover=[["Notes"], ["Version", 2]],
        data=[
            ["Report"],
            [],
            [None, " x", "y ", "day"],
            [None, 1.5, "1200", DAY],
            [],
            [None, "-2,25", 7, "#DIV/0!"],
            [None, 3, 35000],
        ],
    ),
    "parquet": written(FRAME.set_axis([7, 3, 9]).to_parquet),
    "npz": written(np.savez_compressed, **CLEAN, version=2, odd=np.array([{}, {}, {}])),
    "npz of a matrix": written(np.savez, MATRIX),
    "npy": written(np.save, MATRIX),
    "npy of records": written(np.save, pd.DataFrame(CLEAN).to_records(index=False)),
    "gzip": gzip.compress(FRAME.to_csv().encode()),
    "zip": zipped(table=FRAME.to_csv()),
    "JSON columns": json.dumps({"title": "a run", **CLEAN}),
    "JSON in UTF-16": json.dumps(CLEAN).encode("utf-16"),
    "JSON request": json.dumps({"data": CLEAN, "grid": [{"name": "a"}]}),
    "JSON rows": json.dumps([["x", "y"], *MATRIX.tolist()]),
    "JSON Lines": "// exported\n" + FRAME.to_json(orient="records", lines=True),
    "JSON in a fence": f"```json\n{json.dumps(CLEAN)}\n```\n",
    **{f"pandas {form}": FRAME.to_json(orient=form) for form in ("records", "columns", "index", "split")},
    "pandas table": FRAME.to_json(orient="table", index=False),
}


@pytest.mark.parametrize("form", SAME)
def test_same_as_clean(tmp_path, form):
    assert numbers(read(tmp_path, SAME[form])) == CLEAN


@pytest.mark.parametrize("form", ["xlsx", "parquet", "npz", "npy", "gzip", "zip"])
def test_damage_gives_a_table_or_an_input_error(tmp_path, form):
    content, random = SAME[form], np.random.default_rng(0)
    with pytest.raises(InputError, match="damaged or cut short"):
        read(tmp_path, content[: len(content) // 2])
    for place in random.integers(0, len(content), 40):
        with contextlib.suppress(InputError):
            read(tmp_path, content[:place] + random.bytes(1) + content[place + 1 :]).summary()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"x": [1, 2], "y": [1]}', "'x' has 2 rows and 'y' has 1"),
        ('{"x": [1, NaN], "y": [1, 2]}', "'x' is missing a value .* in row 2"),
        ('{"x": [1, 1e999]}', "'x' is infinite in row 2"),
        ('{"x": [1], "x": [2]}', "key 'x' more than once"),
        ('[{"x": 1}, {"y": 2}]', "'x' is missing a value .* in row 2"),
        ('[{"x": 1}, 7]', "item 2 of the JSON array"),
        ("[[1, 2], [3]]", "item 2 of the JSON array"),
        ('{"x": [1, 2,]}', "invalid at line 1"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "no rows"),
        ("{}", "no columns"),
        (workbook(data=[["x"], [1], ["#DIV/0!"], [3]]), "row 2 holds '#DIV/0!'"),
        (workbook(data=[]), "no rows"),
        (written(np.savez, x=np.array([{}])), "pickle"),
        (zipped(a="1,2", b="3,4"), "other than one table"),
        (zipped(a="1,2", b="3,4").replace(b"aPK", b"\0PK"), "other than one table"),  # A member of no name.
        (b"\xd0\xcf\x11\xe0" + bytes(99), "xls"),
        (b"SIMPLE  =                    T".ljust(2880), "a FITS file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refuses(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        numbers(read(tmp_path, content))


def test_a_path_that_is_no_file(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match="cannot open"):
            read_table(path, SETTINGS)


def test_other_sheets_are_noted(tmp_path):
    table = read(tmp_path, workbook(first=MATRIX.tolist(), second=(2 * MATRIX).tolist()))
    assert numbers(table) == CLEAN
    assert "not 'second'" in select(table, ["x"]).notes[0].message


ZEROS = np.zeros(200_000)


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(b"0,0\n" * 300_000),
        zipped(table="0,0\n" * 300_000),
        written(np.savez_compressed, x=ZEROS),
        written(pd.DataFrame({"x": ZEROS}).to_parquet),
        zipped(**{"xl/workbook.xml": " " * 2_000_000}),
    ],
    ids=["gzip", "zip", "npz", "parquet", "xlsx"],
)
def test_the_limit_is_on_the_unpacked_size(tmp_path, content):
    assert len(content) < 10_000
    with pytest.raises(LimitError, match="LOSSMAP_MAX_UNPACKED_BYTES"):
        read(tmp_path, content, max_unpacked_bytes=1_000_000)


def test_a_workbook_that_understates_its_size(tmp_path):
    size = (2_000_000).to_bytes(4, "little")
    content = zipped(**{"xl/workbook.xml": " " * 2_000_000}).replace(size, (10).to_bytes(4, "little"))
    with pytest.raises(LimitError, match="LOSSMAP_MAX_UNPACKED_BYTES"):
        read(tmp_path, content, max_unpacked_bytes=1_000_000)


def test_a_cell_in_the_far_corner_of_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    with pytest.raises(LimitError, match="row 1,048,576 and column 16,384"):
        read(tmp_path, written(book.save))


VARIED = {
    "../x": np.array([1, 2, 3], np.int8),
    "bad": [1, "oops", None],
    "colour": ["red", "blue", "red"],
    "day": [DAY] * 3,
    "pixels": np.arange(12, dtype=np.float32).reshape(4, 3).T,
}


@pytest.mark.parametrize("way", ["stored", "sent"])
def test_a_table_survives_with_its_messages(tmp_path, way):
    table = as_table(VARIED, SETTINGS)
    save_table(table, tmp_path / "stored")
    copy = open_table(tmp_path / "stored") if way == "stored" else read(tmp_path, b"".join(table_file(table)))
    assert copy.summary() == table.summary()
    assert numbers(copy, ["../x", "pixels"], label="colour") == {
        "../x": [1, 2, 3],
        "pixels": VARIED["pixels"].tolist(),
        "colour": [1, 0, 1],
    }
    with pytest.raises(InputError, match=r"'oops'.* row 2"):
        select(copy, ["bad"])
    assert b"".join(table_file(copy)) == b"".join(table_file(table))


def test_a_stored_column_is_mapped_and_not_copied(tmp_path):
    save_table(as_table(VARIED, SETTINGS), tmp_path)
    assert isinstance(select(open_table(tmp_path), ["../x"]).columns["../x"].base, np.memmap)


def test_a_sent_table_is_not_trusted(tmp_path):
    arrays = dict(np.load(io.BytesIO(b"".join(table_file(as_table(VARIED, SETTINGS))))))
    with pytest.raises(InputError, match="'colour' does not match"):
        read(tmp_path, written(np.savez, **{**arrays, "2": np.array([0, 1, 7])}))
