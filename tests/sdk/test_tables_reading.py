"""Encodings, and the `read` options for what cannot be guessed."""

import gzip
import io

import numpy as np
import openpyxl
import pytest

import lossmap
from lossmap import InputError
from lossmap.schema.reading import Reading
from lossmap.tables import as_table, read_table
from tests.tables import SETTINGS, numbers

CLEAN = {"x": [1.5, 3], "y": [2, 4]}


def read(folder, content, options=None):
    path = folder / "table"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, SETTINGS, read=Reading.parse(options or {}))


@pytest.mark.parametrize("above", [0, 8000])
@pytest.mark.parametrize("untidy", ["", "# end\n"])
@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["père", "pére"]),
        ("cp1250", ["Łódź", "Gdańsk"]),
        ("cp1251", ["да", "нет"]),
        ("cp932", ["温度", "時間"]),
        ("utf-8", ["père", "温度"]),
        ("utf-16", ["上不", "下"]),
        ("utf-16-le", ["père", "pére"]),
        ("utf-16-be", ["да", "нет"]),
    ],
)
def test_labels_are_as_written_wherever_they_are(tmp_path, above, untidy, encoding, labels):
    text = "x,y\n" + "0.125,other\n" * (1 + above) + "".join(f"1,{label}\n" for label in labels) + untidy
    assert read(tmp_path, text.encode(encoding)).column("y").labels == tuple(sorted(["other", *labels]))


@pytest.mark.parametrize("form", ["x,y\n1,père\n2,pére\n", '{"y": ["père", "pére"]}'])
def test_a_byte_that_has_no_character_is_refused(tmp_path, form):
    with pytest.raises(InputError, match=r"p\\xe8re.*read\.encoding"):
        read(tmp_path, form.encode("cp1252"), {"encoding": "UTF8"})


def test_utf_16_of_no_byte_order_is_not_called_damaged(tmp_path):
    with pytest.raises(InputError, match=r"read\.encoding"):
        read(tmp_path, "x,y\n1,2\n".encode("utf-16-le"), {"encoding": "utf-16"})


def test_another_encoding_far_below_the_first_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"read\.encoding"):
        read(tmp_path, ("x,y\n" + "1,père\n" * 20_000).encode() + "2,père\n".encode("cp1252"))


def test_labels_of_bytes_stay_apart():
    table = as_table({"y": np.array([b"p\xe8re", b"p\xe9re"])}, SETTINGS)
    assert table.column("y").labels == (r"p\xe8re", r"p\xe9re")


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("0,1\n1.5,2\n3,4\n", {"header": 1}, {"0": [1.5, 3], "1": [2, 4]}),
        ("2020,2021\n1.5,2\n", {"header": None}, {"x": [2020, 1.5], "y": [2021, 2]}),
        ("Calibration run\n1.5 2\n3 4\n", {"header": None}, CLEAN),
        ('7,7\n3.5" disk\n"open\nx,y\ns,V\n1.5,2\n3,4\n', {"header": 4}, CLEAN),
        ("9;9;9\n" * 1200 + "# x,y\n1.5,2\n3,4\n", {"header": 1201}, CLEAN),
        ("x:y\n1.5:2\n3:4\n", {"delimiter": ":"}, CLEAN),
        ("x\ty\n1 500\t2\n", {"delimiter": "tab"}, {"x": [1500], "y": [2]}),
        ("x\t\ty\n1.5 2\n3\t4\n", {"delimiter": "space"}, CLEAN),
        ("x;y\n1,500;2\n3,000;4\n", {"decimal": ","}, CLEAN),
        ("x;y\n1,500;2\n3,000;4\n", {"decimal": "."}, {"x": [1500, 3000], "y": [2, 4]}),
        ("x;y\n1.500;2\n3.000;4\n", {"decimal": ","}, {"x": [1500, 3000], "y": [2, 4]}),
        ("x\n1,5\n2,25\n", {"decimal": ","}, {"x": [1.5, 2.25]}),
        ("°C,µm\n1,2\n".encode("cp850"), {"encoding": "cp850"}, {"°C": [1], "µm": [2]}),
        ("\ufeffx,y\n1.5,2\n3,4\n", {"encoding": "utf-8"}, CLEAN),
        ("\ufeff1.5,2\n3,4\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, CLEAN),
        (gzip.compress(b"x:y\n1.5:2\n3:4\n"), {"delimiter": ":"}, CLEAN),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_option_settles_it(tmp_path, content, options, expected):
    table = read(tmp_path, content, options)
    assert numbers(table) == expected
    assert not any(table.column(name).remark for name in table.names)


def test_a_number_with_the_other_mark_is_no_number(tmp_path):
    with pytest.raises(InputError, match=r"row 2 holds '2\.5'"):
        numbers(read(tmp_path, "x;y\n1,5;1\n2.5;2\n", {"decimal": ","}))


def test_with_no_header_a_first_row_of_words_beside_labels_is_a_row(tmp_path):
    assert read(tmp_path, "ann,absent\nbob,3\n", {"header": None}).rows == 2


@pytest.fixture(scope="module")
def book():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append([7, 8])
    for row in [], [], [2020, 2021], ["1,500", 2], [3, 4]:
        (book["runs"] if "runs" in book else book.create_sheet("runs")).append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("sheet", ["runs", 2, "2"])
def test_a_sheet_and_its_row_as_the_spreadsheet_numbers_them(tmp_path, book, sheet):
    table = read(tmp_path, book, {"sheet": sheet, "header": 3, "decimal": ","})
    assert numbers(table) == {"2020": [1.5, 3], "2021": [2, 4]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sheet": "run"}, "no sheet 'run'. Sheets: 'Sheet', 'runs'"),
        ({"sheet": 3}, "no sheet 3"),
        ({"delimiter": ";"}, "read.delimiter: it does not apply to a workbook"),
        ({"sheet": 2, "header": 2}, "line 2 is empty"),
        ({"sheet": 2, "header": 9}, "line 9 is empty"),
        ({"header": 0}, "header: input should be greater than or equal to 1"),
        ({"header": True}, "header: "),
        ({"delimiter": "ab"}, "delimiter: give one sign"),
        ({"encoding": "rot13"}, "encoding: 'rot13' is no encoding"),
        ({"decimal": ";"}, "decimal: "),
    ],
)
def test_an_option_that_cannot_hold_is_refused(tmp_path, book, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, book, options)


def test_options_are_for_files():
    with pytest.raises(InputError, match=r"read\.header: .* not a file"):
        lossmap.compute(CLEAN, read={"header": None})


def test_predictions_bands_and_test_rows_take_options(tmp_path):
    train, test, options = tmp_path / "train.txt", tmp_path / "test.txt", {"delimiter": ":", "decimal": ","}
    train.write_text("x:y\n0:1\n1:3,5\n2:4,5\n3:7\n")
    test.write_text("x:y\n1,500:4\n4:9\n")
    rows = {"x": [0, 1, 2, 3], "y": [1, 3.5, 4.5, 7]}
    for data in (train, rows):
        grid = {"a": (0, 2, 3), "b": (1, 3, 3)}
        land = lossmap.compute(data, "a + b*x", test_data=test, read=options, grid=grid, polish=True)
        assert land.test_loss[1, 1] == pytest.approx(0, abs=1e-20)
    np.testing.assert_allclose(land.predict(test, {"a": 1, "b": 2}, read=options), [4, 9])
    np.testing.assert_array_equal(land.band(test, read=options), land.band({"x": [1.5, 4]}))
    with pytest.raises(InputError, match=r"read\.delimiter: .* not a file"):
        land.predict(rows, read=options)
