"""Spreadsheets as laboratories lay them out, saved as xlsx and as CSV."""

import io

import numpy as np
import openpyxl
import pytest

import lossmap
from lossmap import InputError
from tests.tables import numbers, read

DOSES = [0.1, 0.5, 2.5, 12.5, 62.5]
WELLS = [[dose, *(100 / (1 + ec50 / dose) + slip for ec50 in (1, 4) for slip in (-1, 1))] for dose in DOSES]
TITLES = [["Dose and response, compound 7"], ["Operator:", "Ann"], []]


def xlsx(rows, merged=()):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(file)
    return file.getvalue()


def csv(rows, merged=()):
    """As a German Excel saves it: with decimal commas, padded, and with a merged cell's value only once."""
    width = max(map(len, rows))
    padded = ([*row, *[None] * (width - len(row))] for row in rows)
    lines = (";".join("" if cell is None else str(cell).replace(".", ",") for cell in row) for row in padded)
    return "".join(line + "\r\n" for line in lines).encode("cp1252")


@pytest.mark.parametrize("save", [xlsx, csv])
@pytest.mark.parametrize("replicates", [["Rep 1", "Rep 2"], [1, 2]])
@pytest.mark.parametrize("corner", [["Dose", None], [None, "Dose"]])
@pytest.mark.parametrize("units", [[], [["µM", "%", "%", "%", "%"]]])
def test_replicates_under_merged_cells_are_named_by_both(tmp_path, save, replicates, corner, units):
    head = [[corner[0], "Control", None, "Treated"], [corner[1], *replicates, *replicates], *units]
    table = read(tmp_path, save([*TITLES, *head, *WELLS], ["B4:C4", "D4:E4"]))
    names = ["Dose", *(f"{group}_{each}" for group in ("Control", "Treated") for each in replicates)]
    expected = dict(zip(names, np.transpose(WELLS), strict=True))
    assert numbers(table) == {name: pytest.approx(values, rel=1e-14) for name, values in expected.items()}


@pytest.mark.parametrize("save", [xlsx, csv])
def test_a_plate_is_named_by_its_numbers(tmp_path, save):
    table = read(tmp_path, save([["Plate 1"], [None, 1, 2, 3], ["A", 0.5, 1.5, 2.5], ["B", 3.5, 4.5, 5.5]]))
    assert numbers(table) == {"1": [0.5, 3.5], "2": [1.5, 4.5], "3": [2.5, 5.5]}


@pytest.mark.parametrize("save", [xlsx, csv])
@pytest.mark.parametrize("margin", [[], [None]])
def test_footnotes_are_left_out_and_a_last_empty_well_is_not(tmp_path, save, margin):
    rows = [["rat", "y"], ["rat 1", 0.5], ["rat 2", 1.5], ["rat 3"], [], ["* not dosed"], ["LOQ = 1 nM"]]
    table = read(tmp_path, save([margin + row for row in rows]))
    assert table.column("rat").labels == ("rat 1", "rat 2", "rat 3")


def test_a_cell_merged_downwards_holds_for_its_rows(tmp_path):
    rows = [[None, None, None, well] for row in WELLS for well in row[1:3]]
    rows += [[None, None, None, well] for row in WELLS for well in row[3:]]
    rows[0][1], rows[10][1] = "control", "treated"
    for row, dose in zip(rows[::2], DOSES * 2, strict=True):
        row[2] = dose
    rows[0][3], rows[1][3] = "<LOQ", None
    merged = ["B3:B12", "B13:B22", "A1:A30", *(f"C{top}:C{top + 1}" for top in range(3, 23, 2))]
    (path := tmp_path / "assay.xlsx").write_bytes(xlsx([[], [None, "arm", "dose", "y"], *rows], merged))
    with pytest.raises(InputError, match=r"'<LOQ'.* row 1"):
        lossmap.compute(path, "100/(1 + ec50[arm]/dose)")
    land = lossmap.compute(path, "100/(1 + ec50[arm]/dose)", missing="drop", backend="numpy")
    assert land.best_params == pytest.approx({"ec50[control]": 1, "ec50[treated]": 4})
