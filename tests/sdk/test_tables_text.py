"""Text files as people save them give the numbers of a clean one, or a message that names the cause."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossmap import InputError, LimitError
from lossmap.tables import read_table, select
from tests.tables import SETTINGS, numbers, read

CLEAN = {"x": [1.5, -2.25, 3.0], "y": [1200.0, 7.5, 35000.0]}
ROWS = "1.5,1200\n-2.25,7.5\n3,35000\n"

SAME = {
    "clean": "x,y\n" + ROWS,
    "no header": ROWS,
    "byte-order mark": "\ufeffx,y\n" + ROWS,
    "byte-order mark, no header": "\ufeff" + ROWS,
    "UTF-16": ("x,y\n" + ROWS).replace(",", "\t").encode("utf-16"),
    "CRLF": ("Title\n\n\nx,y\n" + ROWS).replace("\n", "\r\n"),
    "CR": ("Title\n\nx,y\n" + ROWS).replace("\n", "\r"),
    "no last line end": "x,y\n" + ROWS.strip(),
    "titles": "Run 7, second try\nExported 2024-05-01\n\nx,y\n" + ROWS,
    "padded title": "Results,\n,\nx,y\n" + ROWS,
    "title, no header": "Results\n" + ROWS,
    "details": "Operator:,Ann\nSamples:,3\nx,y\n" + ROWS,
    "details without colons": "Operator,Ann\nSamples,3\n\nx,y\n" + ROWS,
    "comments": '# 3.5" disk, 1,2\n#more\nx,y\n1.5,1200\n# 9,9\n-2.25,7.5\n3,35000\n',
    "commented header": "# made today\n# x y\n" + ROWS.replace(",", " "),
    "comment, no header": "# made by the lab today\n" + ROWS,
    "comment of two words": "# exported today\n" + ROWS,
    "comment with a comma": "# second run, March\n" + ROWS,
    "comment with a comma, spaces": "# Monday, again\n" + ROWS.replace(",", " "),
    "commented header with commas": "# x,y\n" + ROWS,
    "units": "x,y\nm,kg\n" + ROWS,
    "blank rows": "\nx,y\n\n1.5,1200\n,\n   \n-2.25,7.5\n3,35000\n,\n\n",
    "spaces": ' x , y \n 1.5 , 1200\n-2.25, "7.5"\n3 ,35000 \n',
    "quotes": '"x","y"\n"1.5","1200"\n"-2.25","7.5"\n"3","35000"\n',
    "trailing separator": "x,y,\n" + ROWS.replace("\n", ",\n"),
    "trailing separator in rows alone": "x,y\n" + ROWS.replace("\n", ",\n"),
    "semicolons": "x;y\n1,5;1200\n-2,25;7,5\n3;35000\n",
    "semicolons, no header": "1,5;1200\n-2,25;7,5\n3;35000\n",
    "separator line": "sep=;\nx;y\n1.5;1200\n-2.25;7.5\n3;35000\n",
    "quoted decimal commas": 'x,y\n"1,5",1200\n"-2,25","7,5"\n3,35000\n',
    "thousands commas": 'x,y\n1.5,"1,200"\n-2.25,7.5\n3,"35,000"\n',
    "thousands points": "x;y\n1,5;1.200\n-2,25;7,5\n3;35.000\n",
    "thousands spaces": "x;y\n1,5;1\u00a0200\n-2,25;7,5\n3;35 000\n",
    "Swiss": "x;y\n1.5;1'200\n−2.25;7.5\n3;35'000\n",
    "bars": "x|y\n" + ROWS.replace(",", "|"),
    "aligned": "Some long title here\n\n    x       y\n  1.5    1200\n-2.25 \t  7.5  # odd\n    3   35000\n",
    "aligned with tabs": "x\t\ty\n1.5\t\t1200\n-2.25\t7.5\n3\t\t35000\n",
    "spaces with decimal commas": "1,5 1200,0\n-2,25 7,5\n3,0 35000,0\n",
    "Fortran": "0.15D+01 1.2E3\n-0.225D+01 7.5\n3. 3.5e+04\n",
    "R": '"x" "y"\n"1" 1.5 1200\n"2" -2.25 7.5\n"3" 3 35000\n',
    "pandas index": ",x,y\n0,1.5,1200\n1,-2.25,7.5\n5,3,35000\n",
    "footer": "x,y\n" + ROWS + "\nSource: the lab\n",
    "totals": "who,x,y\na,1.5,1200\nb,-2.25,7.5\nc,3,35000\nTotal,2.25,36207.5\n",
    "a class called total": "who,x,y\na,1.5,1200\nb,-2.25,7.5\ntotal,3,35000\n",
    "other columns": 'day,x,y,note\n2024-01-01,1.5,1200,"a,\nb"\n2024-01-02,-2.25,7.5\n,3,35000,\0\n',
    "colours": "ink,x,y\n#ff0000,1.5,1200\n#N/A,-2.25,7.5\n#1,3,35000\n",
    "commented row": "who,x,y\na,1.5,1200\n# b,9,9\nb,-2.25,7.5\nc,3,35000\n",
    "lists in a column": "tags,x,y\na;b,1.5,1200\nc;d,-2.25,7.5\ne;f,3,35000\n",
}


@pytest.mark.parametrize("form", SAME)
def test_same_as_clean(tmp_path, form):
    assert numbers(read(tmp_path, SAME[form])) == CLEAN


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1,2,3\n4,5,6\n", {"x1": [1, 4], "x2": [2, 5], "y": [3, 6]}),
        ("0,1\n0.5,1.6\n", {"x": [0, 0.5], "y": [1, 1.6]}),
        ("1,2\n", {"x": [1], "y": [2]}),
        ("Data: y x\n1 2\n3 4\n", {"y": [1, 3], "x": [2, 4]}),
        ("#,x,y\n1,5,2\n2,3,4\n", {"x": [5, 3], "y": [2, 4]}),
        ("t, s;d, m\n1,5;2,5\n3,5;4,5\n", {"t, s": [1.5, 3.5], "d, m": [2.5, 4.5]}),
        ("1 ,2\n3 ,4\n", {"x": [1, 3], "y": [2, 4]}),
        ("x,y\n1 234,5\n2 345,6\n", {"x": [1234, 2345], "y": [5, 6]}),
        ("x,y\n1,2\n3,4\n\x1a", {"x": [1, 3], "y": [2, 4]}),
        ("Temp (°C),µm\n1,2\n".encode("cp1252"), {"Temp (°C)": [1], "µm": [2]}),
        ("1 2\t3\n4 5\t6\n", {"x1": [1, 4], "x2": [2, 5], "y": [3, 6]}),
        ("y\n1\n2\n", {"y": [1, 2]}),
        ("x,y\n1.234,2.500\n3.125,4.750\n", {"x": [1.234, 3.125], "y": [2.5, 4.75]}),
        ("x;y\n1,234;0,5\n3,125;2\n", {"x": [1.234, 3.125], "y": [0.5, 2]}),
        ("x;y\n1.234;0,5\n3.125;2\n", {"x": [1234, 3125], "y": [0.5, 2]}),
        ('x,y\n"1,234",1\n"3,125",2\n', {"x": [1234, 3125], "y": [1, 2]}),
        ('x,y\n"12,34,567",TRUE\n1,FALSE\n', {"x": [1234567, 1], "y": [1, 0]}),
        ("t (s)  y\n1  2\n3  4\n", {"t (s)": [1, 3], "y": [2, 4]}),
        ("x,2020,2021\n1,2,3\n4,5,6\n", {"x": [1, 4], "2020": [2, 5], "2021": [3, 6]}),
        ("t,y\n1700000000001,1\n1700000000002,2\n", {"t": [1700000000001, 1700000000002], "y": [1, 2]}),
        ("Größe;Maß\n1,5;2\n3;4\n".encode("cp1252"), {"Größe": [1.5, 3], "Maß": [2, 4]}),
        ("µ,Δt\n1,2\n3,4\n", {"µ": [1, 3], "Δt": [2, 4]}),
    ],
)
def test_reads(tmp_path, content, expected):
    assert numbers(read(tmp_path, content)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x;y\n1,234;1\n3,125;2\n", r"'x' is ambiguous: '1,234' in row 1 is 1234 .* 1\.234"),
        ("x\ty\n1,234\t1\n3,125\t2\n", "'x' is ambiguous"),
        ("x;y\n1.234;1\n3.125;2\n", "'x' is ambiguous"),
        ("x;y\n1.5;1\n3,5;2\n", "mixes decimal marks: '1.5' in row 1 and '3,5' in row 2"),
        ("x,y\n1,5,2\n3,5,4\n", "line 1 looks like a header of 2 name.* 3 values"),
        ("x,y\n1,2\n3,4\n1,234,5\n6,7\n8,9\n", "line 4 has 3 values"),
        ("x\n1,5\n2,5\n", "line 1 looks like a header of 1 name"),
        ("x  y  z\n1  2  3\n4     6\n7  8  9\n", "line 3 has 2 values"),
        ("dose given effect\n1 2\n3 4\n", "line 1 looks like a header"),
        ('x,y,note\n1,2,a\n3,4,"b\n5,6,c\n', "line 3 opens a quote"),
        ("0,1,2\n0.5,1.5,2.5\n1.5,2.5,3.5\n", "could be a header or a row"),
        ("x,y\n1,2\n3,\n5,6\n", "'y' is missing a value .* in row 2"),
        ("x,y\n1,2\nNA,NA\n5,6\n", "'x' is missing a value .* in row 2"),
        ("x,y\n1,oops\n3,4\n5,6\n", "'y' is only partly numeric: row 1 holds 'oops'"),
        ("oops,3,399900\n1600,3,329900\n2400,3,369000\n", "'x1' is only partly numeric: row 1"),
        ("x,y\n12%,2\n30%,4\n", "unit or a symbol .* '12%'"),
        ("x,y\n1 2,3\n4 5,6\n", "several numbers in a cell"),
        ("x,x,y\n1,2,3\n4,5,6\n", "'x' is the name of more than one column"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
        ("<!DOCTYPE html>\n<html>", "web page"),
        (bytes(range(256)), "not a kind of file"),
    ],
)
def test_refuses(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        numbers(read(tmp_path, content))


def test_a_reading_taken_from_the_rest_of_the_file_is_noted(tmp_path):
    (note,) = select(read(tmp_path, "x;y\n1,234;0,5\n3,125;2\n"), ["x", "y"]).notes
    assert "'1,234' in row 1, which is read as 1.234" in note.message


@pytest.mark.parametrize(
    ("line", "message"),
    [("oops,1,a\n", "'oops'.* row 150001"), ("1,2,a,4\n", "line 150002"), ('1,2,"a\n', "line 150002")],
)
def test_a_fault_far_below_the_sample_is_found(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        numbers(read(tmp_path, "x,y,z\n" + "0.5,1,a\n" * 150_000 + line + "0.5,1,a\n" * 3), ["x"])


def test_numbers_around_a_bad_cell_are_kept(tmp_path):
    table = read(tmp_path, "x,y\n" + "".join(f"{i}.5,1\n" for i in range(200_000)) + "oops,1\n")
    assert np.array_equal(select(table, ["x"], missing="drop").columns["x"], np.arange(200_000) + 0.5)


def test_decimals_that_begin_below_the_sample(tmp_path):
    table = read(tmp_path, "x\ty\n" + "1\t2\n" * 2000 + "1.25\t2,5\n")
    assert [values[-1] for values in numbers(table).values()] == [1.25, 2.5]


@pytest.mark.parametrize("end", ["\n", " \r\n", "  # seen\n"])
def test_aligned_columns_need_no_pass_row_by_row(tmp_path, monkeypatch, end):
    monkeypatch.delattr("lossmap.tables.delimited._Converter.read_rows")
    values = np.random.default_rng(0).normal(0, 100, (30_000, 2))  # More than one block.
    values[5] = [1, np.nan]
    lines = [f"{t:14.6f} \t{mag:12.4f}   C#{end}" for t, mag in values]
    lines[20_000:20_000] = ["\n", "# second night\n"]
    table = read(tmp_path, "# Object: RR Lyr\n#\n#   MJD   mag   band\n" + "".join(lines))
    found = [table.column(name).values for name in ("MJD", "mag")]
    np.testing.assert_array_equal(found, np.loadtxt(lines, usecols=(0, 1), unpack=True))
    assert table.column("band").labels == ("C#",)


@pytest.mark.parametrize("line", ["3  4\n", "3 4 \n", " 3 4\n"])
def test_a_value_that_is_absent_between_spaces_is_refused_far_below_the_sample(tmp_path, line):
    with pytest.raises(InputError, match="line 1502 has 2 values"):
        read(tmp_path, "x y z\n" + "1 2 3\n" * 1500 + line)


def test_limits(tmp_path):
    with pytest.raises(LimitError, match="LOSSMAP_MAX_ROWS"):
        read(tmp_path, "x,y\n" + ROWS, max_rows=2)
    with pytest.raises(LimitError, match="a line is over the limit"):
        read(tmp_path, "1," * 600_000)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    values=st.lists(st.tuples(*[st.floats(-1e9, 1e9, width=32)] * 3), min_size=1, max_size=12),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", "|."]),
    above=st.sampled_from(["", "# a, b; c\n", "Report\n\n"]),
    header=st.booleans(),
    quote=st.sampled_from(["", '"']),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_any_dialect_gives_the_numbers_written(tmp_path_factory, values, dialect, above, header, quote, end):
    delimiter, mark = dialect
    rows = [["x1", "x2", "y"]] * header + [[f"{v:.17e}".replace(".", mark) for v in row] for row in values]
    text = above + "".join(delimiter.join(quote + cell + quote for cell in row) + "\n" for row in rows)
    found = numbers(read(tmp_path_factory.getbasetemp(), text.replace("\n", end)))
    assert found == dict(zip(["x1", "x2", "y"], map(list, zip(*values, strict=True)), strict=True))


PIECES = [*'\n\n\n,,,;\t  ".#-[]{}:\r\0é', "1", "2", "234", "x", "NA", "Total", "true", "2024-01-01"]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_gives_a_table_or_an_input_error(tmp_path_factory, text):
    with contextlib.suppress(InputError):
        table = read(tmp_path_factory.getbasetemp(), text)
        assert all(column["missing"] <= table.rows for column in table.summary())
        assert all(len(table.column(name).values) == table.rows for name in table.names)


@pytest.mark.parametrize(
    ("name", "columns", "options"),
    [
        ("ex1data1.txt", ["x", "y"], {}),
        ("ex1data2.txt", ["x1", "x2", "y"], {}),
        ("ex2data1.txt", ["x1", "x2", "y"], {}),
        ("weight-height.csv", ["Height", "Weight"], {"skiprows": 1, "usecols": (1, 2)}),
    ],
)
def test_course_files(shared, name, columns, options):
    path = shared / "courses" / name
    expected = np.loadtxt(path, delimiter=",", **options).T.tolist()
    assert numbers(read_table(path, SETTINGS)) == dict(zip(columns, expected, strict=True))
