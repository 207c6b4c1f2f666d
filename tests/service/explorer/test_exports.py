"""What is downloaded or copied is of the controls as they are."""

import csv
import json
import shlex

import numpy as np
import pytest
from PIL import Image

from tests.browsers import press
from tests.servers import wait_for
from tests.service.explorer.driving import (
    X,
    Y,
    computed,
    copied,
    download,
    held,
    leave,
    run_python,
    table_file,
    type_in,
    upload,
    visit,
)

pytestmark = pytest.mark.references
expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect


def test_downloads_and_copies_give_the_landscape_on_the_screen(page, server):
    result = visit(page, a__points=7)
    loss = np.array(result.land["loss"])
    np.testing.assert_array_equal(np.load(download(page, "npz"))["loss"], loss)
    rows = np.genfromtxt(download(page, "CSV"), delimiter=",", names=True)
    np.testing.assert_array_equal(rows["loss"], loss.ravel())
    np.testing.assert_array_equal(rows["a"][::101], result.land["axes"][0]["values"])

    np.testing.assert_allclose(run_python(page).loss, loss)
    words = shlex.split(copied(page, "curl"))
    assert words[:2] == ["curl", f"{server.url}/v1/landscapes"]
    assert json.loads(words[-1]) == result.request


def test_an_export_waits_for_the_formula_that_was_just_typed(page):
    visit(page)
    with page.expect_download() as saved, held(page) as await_request:
        page.fill("#formula", "a + slope*x")
        press(page, "CSV")
        press(page, "Python")
        await_request()
    assert saved.value.path().read_text().startswith("a,slope,loss")
    wait_for(lambda: "a + slope*x" in page.evaluate("navigator.clipboard.readText()"))


def test_nothing_is_exported_after_a_bad_formula_or_a_refused_file(page):
    visit(page)
    saved = []
    page.on("download", note := lambda file: saved.append(file))
    with held(page, "v1/formulas"):
        page.fill("#formula", "a +")
        press(page, "CSV")
    expect(page.locator("#status")).to_have_text("There is no result to export")
    page.remove_listener("download", note)
    assert not saved

    with computed(page):
        type_in(page, "Formula", "a + b*x")
    page.set_input_files("#file", {"name": "empty.csv", "mimeType": "text/csv", "buffer": b""})
    expect(page.locator("#exports button:enabled")).to_have_count(0)
    with computed(page):
        press(page, "Go on with A line")
    expect(page.locator("#exports button:disabled")).to_have_count(0)


def test_neither_another_download_nor_an_edit_loses_a_download(page):
    visit(page, a__points=9, b__points=9, optimizers="")
    saving = page.expect_download(lambda file: file.suggested_filename.endswith(".png"))
    with saving as saved, held(page, "format=png") as await_request:
        press(page, "PNG")
        await_request()
        assert np.load(download(page, "npz"))["loss"].shape == (9, 9)
        with computed(page):
            type_in(page, "a points", "5")
    with Image.open(saved.value.path()) as picture:
        assert picture.format == "PNG"


def test_names_stay_text_everywhere(page, tmp_path, monkeypatch):
    column, target, parameter = "<b>x</b> &amp; $a^$", '<a href="/docs">it\'s</a>', '=1+1,"%{x}"#&'
    file = table_file({column: X, target: Y}, "<i>it's $(date).csv")
    upload(page, file)
    with computed(page):
        type_in(page, "Formula", f"`{parameter}` + __proto__*`{column}`")
    link = copied(page, "link")
    leave(page)
    with computed(page) as result:
        page.goto(link)
    expect(page.locator("#source-name")).to_have_text(file["name"])
    expect(page.locator("#fit")).to_contain_text(column)
    expect(page.locator("#fit")).to_contain_text(target)
    expect(page.locator("#landscape .xtitle")).to_have_text(parameter)
    expect(page.locator("#board a, #board b, #controls a, #controls i")).to_have_count(0)
    assert list(result.request["descent"][0]["start"]) == [parameter, "__proto__"]

    with download(page, "CSV").open(newline="") as saved:
        assert next(csv.reader(saved)) == [f"'{parameter}", "__proto__", "loss"]
    assert json.loads(shlex.split(copied(page, "curl"))[-1])["model"] == result.request["model"]
    monkeypatch.chdir(tmp_path)
    (tmp_path / file["name"]).write_bytes(file["buffer"])
    assert list(run_python(page).axes) == [parameter, "__proto__"]
