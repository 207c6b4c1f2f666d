"""Reading a file, the roles that its columns are given, and the names in a formula."""

import re

import numpy as np
import pytest

from tests.browsers import press
from tests.service.explorer.driving import (
    X,
    Y,
    computed,
    held,
    leave,
    run_python,
    table_file,
    type_in,
    upload,
    visit,
    visit_table,
)

pytestmark = pytest.mark.references
expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect


GUESS = """async (columns) => {
    const { firstGuess, guessSigma } = await import("./static/guess.js");
    const { target, formula } = firstGuess(columns);
    return [target, formula, guessSigma(columns, target) ?? null];
}"""


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Time,Signal,Error", ["Signal", "a + b*Time", "Error"]),
        ("x,dx,y,dy", ["y", "a + b*x", "dy"]),
        ("V,V_err,I,I_err", ["I", "a + b*V", "I_err"]),
        ("t (s),Counts,Std. dev.", ["Counts", "a + b*`t (s)`", "Std. dev."]),
        ("dose,sigma,effect", ["effect", "a + b*dose", "sigma"]),
        ("mjd,flux,fluxErr,airmass", ["flux", "a + b*mjd", "fluxErr"]),
        ("xerr,x,y", ["y", "a + b*x", None]),
        ("Terrain,Berries,Design", ["Design", "a + b*Terrain", None]),
        ("Epoch,Error", ["Error", "a + b*Epoch", None]),
        ("id,Height,Weight", ["Weight", "a + b*Height", None]),
        ("t,A,B,C", ["C", "p + q*t", None]),
    ],
)
def test_columns_get_their_roles_by_name(tab, names, expected):
    columns = [{"name": name, "type": "number", "min": 1, "max": 2} for name in names.split(",")]
    assert tab.evaluate(GUESS, columns) == expected


def test_chi_squared_takes_the_errors_and_asks_where_there_are_none(page, server):
    leave(page)
    upload(page, table_file({"Time": X, "Signal": Y, "Error": X / 10}))
    with computed(page) as result:
        page.select_option("#loss", label="χ²")
    _, covariance = np.polyfit(X, Y, 1, w=10 / X, cov="unscaled")
    errors = dict(zip("ba", np.sqrt(covariance.diagonal()), strict=True))
    assert result.land["optimum"]["stderr"] == pytest.approx(errors)

    page.select_option("#target", "Error")
    expect(page.locator("#loss-messages")).to_have_text(re.compile("^Choose the column"))


def test_only_an_exact_name_is_a_column_and_near_matches_are_offered(page, server):
    table = {"time": X, "A": 3 * np.exp(-X) + 1, "B": X**2, "C": Y}
    result = visit_table(page, server, table, target="A", formula="k*exp(-r*time) + c")
    assert result.land["optimum"]["params"] == pytest.approx({"k": 3, "r": 1, "c": 1})
    expect(page.locator("#columns .read")).to_have_text(["time"])
    expect(page.locator("#model-messages .note")).to_contain_text("Did you mean the column C?")
    with computed(page):
        press(page, "Keep as a parameter")
    expect(page.locator("#model-messages .note")).to_have_count(0)

    type_in(page, "Formula", "k*B + r*tme")
    expect(page.locator("#model-messages .error")).to_contain_text("tme is read as a parameter")
    with computed(page) as result:
        press(page, "Use time")
    assert result.request["model"] == "k*B + r*time"
    expect(page.locator("#columns .read")).to_have_text(["B", "time"])


def test_a_formula_may_name_the_target_or_a_kind(page, server):
    table = {"u": X, "note": np.resize(["p", "q"], 13), "v": Y}
    result = visit_table(page, server, table, target="v", formula="u ~ a + b*v")
    assert (result.land["model"]["target"], result.land["model"]["formula"]) == ("u", "a + b*v")
    expect(page.locator("#target")).to_have_value("u")
    expect(page.locator("#target")).to_be_disabled()

    with computed(page) as result:
        type_in(page, "Formula", "linear")
    slope, intercept = np.polyfit(Y, X, 1)
    assert result.land["optimum"]["params"] == pytest.approx({"intercept": intercept, "w_v": slope})
    expect(page.locator("#target")).to_be_enabled()


def test_a_dropped_file_with_a_text_target_is_classified(page):
    text = "hours,result\n1,fail\n2,fail\n3,pass\n4,fail\n5,pass\n6,pass\n"
    script = """(text) => {
        const carried = new DataTransfer();
        carried.items.add(new File([text], "exam.csv"));
        return carried;
    }"""
    with computed(page) as result:
        page.dispatch_event("main", "drop", {"dataTransfer": page.evaluate_handle(script, text)})
    assert (result.request["model"], result.request["loss"]) == ("sigmoid(a + b*hours)", "log_loss")
    expect(page.locator("#data-messages .note")).to_contain_text("pass")


def test_a_refused_file_is_read_again_with_options_that_a_link_keeps(page, tmp_path, monkeypatch):
    content = b"2020,2021\n1,3\n2,5.5\n4,8\n"
    page.set_input_files("#file", {"name": "years.csv", "mimeType": "text/csv", "buffer": content})
    expect(page.locator("#data-messages .error")).to_contain_text("Set Header line to 1 or to none")
    for typed, rows in ("1", 3), ("none", 4):
        with computed(page) as result:
            type_in(page, "Header line", typed)
        assert result.land["run"]["rows"] == rows
    leave(page)
    with computed(page):
        page.go_back()
    expect(page.get_by_label("Header line")).to_have_value("none")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "years.csv").write_bytes(content)
    assert run_python(page).run.rows == 4
    page.get_by_label("Header line").evaluate("field => (field.value = '')")


def test_an_edit_does_not_stop_a_file_on_its_way(page):
    visit(page)
    with computed(page) as result, held(page, "v1/datasets") as await_request:
        page.set_input_files("#file", table_file({"p": X, "q": Y}))
        await_request()
        type_in(page, "a from", "-5")
    assert result.request["target"] == "q"
