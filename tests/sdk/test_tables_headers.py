"""What instruments, archives and programs write above and between the values."""

import numpy as np
import pytest

from lossmap import InputError
from tests.tables import numbers, read

X, Y = [k / 4 for k in range(1, 13)], [1 + k / 2 for k in range(1, 13)]


def rows(form):
    return "".join(form.format(k=k, x=x, y=y) for k, (x, y) in enumerate(zip(X, Y, strict=True), 1))


COMMAS, TABS, SPACES = rows("{x},{y}\n"), rows("{x}\t{y}\n"), rows("{x} {y}\n")
NAMED = rows("sn{k}\t{x}\t{y}\n")

# The text, and the names of the columns that hold X and Y.
FILES = {
    "numbered channels": ("x-axis,1,2\nsecond,Volt,Volt\n" + rows("{x:+.3E},{y:+.5E},0.5\n"), "x-axis", "1"),
    "one numbered channel": ("x-axis,3\nsecond,Ampere\n" + COMMAS, "x-axis", "3"),
    "numbered channels, no units": ("t,1,2\n" + rows("{x},{y},0.5\n"), "t", "1"),
    "wavelengths": ("t,260,280\ns,AU,AU\n" + rows("{x},0.5,{y}\n"), "t", "280"),
    "units with settings": (
        "X,CH1,Start,Increment,\nSequence,Volt,-1e-3,1e-6,\n" + rows("{x},{y},\n"),
        "X",
        "CH1",
    ),
    "settings above units": ("Model,DS7\nInterval,0.01\nSecond,Volt\n" + COMMAS, "Second", "Volt"),
    "units and a rule": ("d\tf\nkpc\tJy\n------\t-----\n" + TABS, "d", "f"),
    "unknown units and a rule": ("d\tf\nfurlong\tfirkin\n------\t-----\n" + TABS, "d", "f"),
    "some units": ("name;d;f\n;;mag\n----;-;---\n" + rows("a{k};{x};{y}\n"), "d", "f"),
    "units in brackets": ("t y\n[s] [a.u.]\n" + SPACES, "t", "y"),
    "fewer units than names": ("n t y\n  s kg\n" + rows("{k} {x} {y}\n"), "t", "y"),
    "units of a date": ("day,q,h\nYYYY-MM-DD,m3/s,m\n" + rows("2024-01-{k:02},{x},{y}\n"), "q", "h"),
    "repeated unknown units": ("a,b\nfurlong,furlong\n" + COMMAS, "a", "b"),
    "types": ("# data\nsite\tq\th\n5s\t14n\t14n\n" + NAMED, "q", "h"),
    "a rule": ("x y\n=== ===\n" + SPACES, "x", "y"),
    "no units": ("x,y\n-,-\n" + COMMAS, "x", "y"),
    "one long rule": ("Run 7\n--------\nt  v\n--------\n" + SPACES, "t", "v"),
    "Markdown": ("| t | v |\n|:--|--:|\n" + rows("| {x} | {y} |\n"), "t", "v"),
    "a logger": (
        '"TOA5","mast","CR6","71"\n"TIME","RECORD","T","RH"\n"TS","RN","Deg C","%"\n"","","Avg","Smp"\n'
        + rows('"2024-01-01 10:{k:02}:00",{k},{x},{y}\n'),
        *("T", "RH"),
    ),
    "commented names and units": ("#YY  WSPD GST\n#yr  m/s  m/s\n" + rows("2024 {x} {y}\n"), "WSPD", "GST"),
    "comments, units and a rule": ("# A run\n# t v\n# s mV\n# -----\n" + SPACES, "t", "v"),
    "a title above commented names": ("Second run\n# n t v\n" + rows("{k} {x} {y}\n"), "t", "v"),
    "commented names above a gap": (
        "# t,v,w\n" + rows("{x},{y},1\n").replace(",1\n", ",n.d.\n", 1),
        "t",
        "v",
    ),
    "a sentence above names like units": ("Made by the lab\nV A\n" + SPACES, "V", "A"),
    "a comment and a blank line": ("# t v\n\n" + SPACES, "x", "y"),
    "settings above times": ("Interval,10\n\nclock,x,y\n" + rows("10:{k:02},{x},{y}\n"), "x", "y"),
    "settings of the table's width": (
        "Samples\t12\t12\nEnd\t\t\nt\tv\tw\tNote\n" + rows("{x}\t{y}\t1\n"),
        "t",
        "v",
    ),
    "a setting one cell short": ("Operator;Ann\nid;t;V\n" + rows("a{k};{x};{y}\n"), "t", "V"),
    "a setting above units": ("Operator,Ann\nt,v\ns,mV\n--,--\n" + COMMAS, "t", "v"),
    "a setting above names like units": ("Operator:,Ann\nV,A\n--,--\n" + COMMAS, "V", "A"),
    "a setting above doubled tabs": ("Site\t\tOslo\nt\t\tv\n" + rows("{x}\t\t{y}\n"), "t", "v"),
    "a site above names like units": ("Site\t\tOslo\nV\t\tA\n" + rows("{x}\t\t{y}\n"), "V", "A"),
    "a date above no header": ("Date:,2024-01-01\n" + COMMAS, "x", "y"),
    "a comment above labels": ("# made today\n" + rows("a{k} {x} {y}\n"), "x2", "y"),
    "units for names and units": ("t,V,A\ns,mV,mA\n" + rows("{x},{y},1\n"), "t", "V"),
    "a title with commas": ("Run 7, second try, in March\nt,v,w\n" + rows("{x},{y},1\n"), "t", "v"),
    "a title of as many words": ("Second calibration run\nt v w\n" + rows("{x} {y} 1\n"), "t", "v"),
    "a title above spaced names": ("My run\nWave length   Flux (Jy)\n" + SPACES, "Wave length", "Flux (Jy)"),
    "a title with a number": ("Run 7 of 12\n" + SPACES, "x", "y"),
    "a title above tabs": ("Calibration run\n" + TABS, "x", "y"),
    "a marker": ("Spectrometer: A1\nPixels: 12\n>>>>>Begin Data<<<<<\n" + TABS, "x", "y"),
    "groups above the names": ("left,,right\nt,v,w\n" + rows("{x},{y},1\n"), "t", "v"),
    "names that are units": ("Run 7\nV,A\n" + COMMAS, "V", "A"),
    "R, commas": ('"t","v"\n' + rows('"rat {k}",{x},{y}\n'), "t", "v"),
    "R, numbered": ('"t","v"\n' + rows('"{k}7",{x},{y}\n'), "t", "v"),
    "R, spaces": ('"t" "v"\n' + rows('"rat {k}" {x} {y}\n'), "t", "v"),
    "R, tabs, no quotes": ("t\tv\n" + rows("{k}\t{x}\t{y}\n"), "t", "v"),
    "R, decimal commas": ('"t";"v"\n' + rows('"rat {k}";{x};{y}\n').replace(".", ","), "t", "v"),
    "R, units": ("t\tv\ns\tmV\n" + NAMED, "t", "v"),
    "tabs doubled once": ("#name  z  mu\n" + NAMED.replace("sn8", "sn8\t"), "z", "mu"),
    "tabs doubled early": ("name\tz\tmu\n" + NAMED.replace("sn2", "sn2\t"), "z", "mu"),
    "tabs doubled mostly": (
        "name\t\tz\tmu\n" + NAMED.replace("\t", "\t\t").replace("1\t\t", "1\t"),
        "z",
        "mu",
    ),
    "tabs doubled in the rows": ("t\tv\n" + rows("{x}\t\t{y}\n"), "t", "v"),
    "tabs doubled in the header": ("Time (s)\t\tv\n" + TABS, "Time (s)", "v"),
    "tabs doubled, spaces in labels": (
        "name\t\tz\tmu\n" + rows("sn {k}\t\t{x}\t{y}\n").replace("8\t\t", "8\t"),
        "z",
        "mu",
    ),
    "spaces above tabs": ("name z mu\n" + NAMED, "z", "mu"),
    "a title above names like units": ("Light curve\nMJD mag\n" + SPACES, "MJD", "mag"),
    "a sentence above commented names": ("Light curve\n# MJD mag\n" + SPACES, "MJD", "mag"),
    "comments above names like units": (
        "# Object: RR Lyr\n# Light curve\n# MJD mag\n" + SPACES,
        "MJD",
        "mag",
    ),
    "commented names above tabs": ("# MJD mag err\n" + rows("{x}\t{y}\t0.5\n"), "MJD", "mag"),
    "names between empty comments": ("#\n# t v w\n#\n" + rows("{x} {y} 1\n"), "t", "v"),
    "commas above spaces": ("# t, v, w\n" + rows("{x} {y} 1\n"), "t", "v"),
    "aligned names in a comment": ("# BJD - 2450000   v   w\n" + rows("{x} {y} 1\n"), "BJD - 2450000", "v"),
    "aligned settings in a comment": ("# RA = 1  Dec = 2  z = 3\n" + rows("{x} {y} 1\n"), "x1", "x2"),
    "MATLAB's comment": ("% t v\n" + SPACES, "t", "v"),
    "a comment above names like units": ("# made today\nV A\n" + SPACES, "V", "A"),
    "a comment under the names": ("t v\n\n# first series\n" + SPACES, "t", "v"),
    "aligned unknown units": ("d   f   n\nell firkin  each\n" + rows("{x} {y} 1\n"), "d", "f"),
    "a title of as many words, no header": ("Run 7, again\n" + rows("a{k} {x} {y}\n"), "x2", "y"),
    "an index under numbers": (",0,1,2\n" + rows("{k},{x},{y},1\n"), "0", "1"),
    "R, unknown units": ("t\tv\nfurlong\tfirkin\n" + NAMED, "t", "v"),
    "an empty column": ("t\tnote\tv\n" + rows("{x}\t\t{y}\n"), "t", "v"),
}


@pytest.mark.parametrize("form", FILES)
@pytest.mark.parametrize("end", ["\n", "\r\n"], ids=["LF", "CRLF"])
def test_the_values_are_found_under_their_names(tmp_path, form, end):
    text, x, y = FILES[form]
    assert numbers(read(tmp_path, text.replace("\n", end)), [x, y]) == {x: X, y: Y}


@pytest.mark.parametrize("word", ["", "n.d.", "absent", "<0.5", "-", "NA", "#DIV/0!", "not done"])
@pytest.mark.parametrize("columns", [["y"], ["x", "y"]])
@pytest.mark.parametrize("delimiter", ",\t")
def test_a_first_row_with_words_for_gaps_is_a_row(tmp_path, word, columns, delimiter):
    cells = [[name, *[value] * len(columns)] for name, value in zip("abcd", [word, *"345"], strict=True)]
    table = read(tmp_path, "".join(delimiter.join(row) + "\n" for row in [["name", *columns], *cells]))
    assert table.rows == 4
    assert numbers(table, ["y"], missing="drop") == {"y": [3, 4, 5]}


@pytest.mark.parametrize(
    ("details", "header", "label"),
    [
        ("Operator,Ann\n", "name,y", "{}"),
        ("Operator,Ann\nInstrument,X7\n", "fruit,y", "{}"),
        ("Site,Oslo\n", "name,y", "{}"),
        ("Site,Oslo\n", "Fruit,y", "{}"),
        ("Site:,Oslo\n", "fruit,y", "{}"),
        ("Plate,left\n", "well,y", "{}1"),
    ],
)
@pytest.mark.parametrize("values", [["pending", "3", "4"], ["2", "3", "4"]])
def test_details_above_two_columns_with_labels_are_not_the_header(tmp_path, details, header, label, values):
    body = "".join(f"{label.format(name)},{value}\n" for name, value in zip("abc", values, strict=True))
    table = read(tmp_path, f"{details}{header}\n{body}")
    assert (table.names, table.rows) == (tuple(header.split(",")), 3)


@pytest.mark.parametrize("head", ["name,y\n-,firkin\n", "Samples,2\n\nname,y\n", "Samples,2\n\n# name,y\n"])
def test_units_and_counts_above_labels_are_no_rows(tmp_path, head):
    assert numbers(read(tmp_path, head + "ann,3.5\nbob,4.5\n")) == {"y": [3.5, 4.5]}


def test_a_count_under_the_header_is_a_row(tmp_path):
    assert numbers(read(tmp_path, "name,y\nsamples,3\nblanks,4\n")) == {"y": [3, 4]}


@pytest.mark.parametrize(("head", "name"), [("Operator,Ann\nwho,y\n", "who"), ("Operator,y\n", "Operator")])
def test_a_table_of_labels_alone(tmp_path, head, name):
    table = read(tmp_path, head + "Ann,pass\nBob,fail\nAnn,fail\nBob,pass\n")
    assert (table.names, table.rows) == ((name, "y"), 4)


@pytest.mark.parametrize("text", ["sex,y\nm,A\nf,B\nf,A\n", "sex,y\nm,\nf,2\nf,3\n"])
def test_a_first_row_whose_labels_look_like_units_is_a_row(tmp_path, text):
    assert read(tmp_path, text).column("sex").labels == ("f", "m")


def test_a_first_row_with_a_gap_is_kept_where_there_is_no_header(tmp_path):
    table = read(tmp_path, "ann,n.d.,3\nbob,1,4\ncy,2,5\n")
    assert numbers(table, ["y"]) == {"y": [3, 4, 5]}


@pytest.mark.parametrize(
    ("top", "names", "count"), [("rat0,NA", "x,y", 3), ("name,missing", "name,missing", 2)]
)
def test_a_label_beside_a_gap_is_a_header_only_if_unlike_the_rows(tmp_path, top, names, count):
    table = read(tmp_path, f"{top}\nrat1,2\nrat2,3\n")
    assert (",".join(table.names), table.rows) == (names, count)


def test_a_name_for_labels_is_no_detail_above_whole_numbers(tmp_path):
    assert read(tmp_path, "Lab,Oslo\nsample,y\n1,2.5\n2,3.5\n").names == ("sample", "y")


def test_a_first_row_of_one_value_is_no_title(tmp_path):
    assert numbers(read(tmp_path, "171,\n2.5,3\n4.5,5\n"), ["x"]) == {"x": [171, 2.5, 4.5]}


def test_unknown_words_under_the_header_are_noted(tmp_path):
    (remark,) = read(tmp_path, FILES["repeated unknown units"][0]).remarks
    assert remark.startswith("Line 2 has no values")


def test_row_names_without_quotes_are_noted(tmp_path):
    assert "one name short" in read(tmp_path, "t\tv\n" + NAMED).remarks[0]
    assert not read(tmp_path, FILES["R, commas"][0]).remarks


@pytest.mark.parametrize("units", ["", "mV\n"])
@pytest.mark.parametrize("delimiter", ",;\t ")
def test_a_lone_letter_above_row_numbers_names_the_values(tmp_path, units, delimiter):
    body = rows("{k}" + delimiter + "{x}\n")
    assert numbers(read(tmp_path, f"x\n{units}{body}")) == {"x": X}
    assert numbers(read(tmp_path, f"results\n{body}"), ["y"]) == {"y": X}


def test_a_decimal_comma_is_not_taken_for_row_names(tmp_path):
    with pytest.raises(InputError, match="header of 2 name"):
        read(tmp_path, "name,y\nann,1,5\nbob,2,25\n")


def test_a_quote_that_only_another_delimiter_would_open(tmp_path):
    table = read(tmp_path, 'note,y\n"a, b;",1\n' + ("c" * 300 + ",2\n") * 600)
    assert numbers(table) == {"y": [1] + [2] * 600}


def test_a_tab_doubled_far_below_the_sample(tmp_path):
    table = read(tmp_path, "x\ty\n" + "1\t2\n" * 1500 + "3\t\t4\n")
    assert [values[-1] for values in numbers(table).values()] == [3, 4]


def test_tabs_around_missing_values_stay(tmp_path):
    table = read(tmp_path, "a\tb\tc\n1\t\t3\n4\t5\t\n\t8\t9\n1\t2\t3\n")
    found = [table.column(name).values for name in "abc"]
    np.testing.assert_array_equal(found, [[1, 4, np.nan, 1], [np.nan, 5, 8, 2], [3, np.nan, 9, 3]])


@pytest.mark.parametrize("seed", range(150))
def test_any_mix_of_titles_units_rules_and_labels(tmp_path, seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    delimiter, mark = pick(",.", ";.", ";,", "\t.", "\t,", " .", "|.")
    names = ["time", "flux", "Temp", "p_1"][: pick(2, 3, 4)]
    values = random.normal(0, 100, (pick(3, 8, 40), len(names))).round(2)
    cells = [[f"{value:.2f}".replace(".", mark) for value in row] for row in values]
    units = [[pick("s", "mV", "[cd]", "m/s", "°C") for _ in names]] * pick(0, 1)
    head = [names, *units, *[["-----"] * len(names)] * pick(0, 1)]
    if label := pick("", "rat{}", "2024-01-01T10:{:02}"):
        head = [[corner, *row] for corner, row in zip(["id", "-", "--"], head, strict=False)]
        cells = [[label.format(k), *row] for k, row in enumerate(cells)]
    above = pick("", "Results\n", "Second run\n\n", "# 3, 4; 5\n", "Made on 1 May 2024, by the lab\n")
    text = above + "".join(delimiter.join(row) + "\n" for row in head + cells)
    table = read(tmp_path, text.encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252")))
    assert numbers(table, names) == dict(zip(names, values.T.tolist(), strict=True))
