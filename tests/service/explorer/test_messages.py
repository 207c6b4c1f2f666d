"""Errors and notes: in sight, and in the page's own words."""

import ast
import re
from pathlib import Path

import pytest

import lossmap
import lossmap_kernels
import lossmap_service
from tests.browsers import press
from tests.service.explorer.driving import (
    X,
    Y,
    computed,
    follow,
    held,
    leave,
    table_file,
    type_in,
    visit,
)

pytestmark = pytest.mark.references
expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect


API_WORDS = re.compile(r"\w\[\d\]|'drop'|read\.|null|argmin|\bin grid|_")


def in_sight(page, kind):
    """The text of the one message of a kind that the window shows whole."""
    script = """(kind) => {
        const seen = [...document.querySelectorAll(`.messages .${kind}`)].filter((each) => {
            const { left, top, bottom } = each.getBoundingClientRect();
            return [top + 4, bottom - 4].every((y) => each.contains(document.elementFromPoint(left + 9, y)));
        });
        return seen.length === 1 && seen[0].firstChild.textContent;
    }"""
    text = page.wait_for_function(script, arg=kind).json_value()
    assert not API_WORDS.search(text)
    return text


@pytest.mark.parametrize("size", [(1280, 800), (1366, 625)])
def test_a_divergence_and_an_error_are_in_sight(page, size):
    page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    visit(page, optimizers="gd", rate=3)
    assert in_sight(page, "note").startswith("gd diverged at a learning rate of 3.")

    type_in(page, "b to", "1,5")
    page.locator("#controls").evaluate("controls => controls.scrollTo(0, 0)")
    assert in_sight(page, "error").startswith("An end of b is not a number.")
    expect(page.get_by_label("b to")).to_have_attribute("aria-invalid", "true")
    expect(page.locator("#board")).to_have_class(re.compile("stale"))
    with computed(page):
        type_in(page, "b to", "5")
    expect(page.locator(".messages .error, [aria-invalid], .stale")).to_have_count(0)


@pytest.mark.parametrize(
    ("settings", "opening"),
    [
        ({"formula": "a + b*expp(x)"}, "Unknown function 'expp' at character 7"),
        ({"b.from": 7, "b.to": 9, "b.high": 3}, "b is 7 to 9, outside its bounds"),
        ({"b.log": 1}, "On a log scale, the range of b cannot"),
        ({"loss": "log_loss"}, "Column 'y' holds"),
        ({"loss": "mae", "basins": 1}, "The mean absolute error has kinks"),
        ({"derived": "ratio = a/z"}, "ratio: 'z' at character 3 is no parameter"),
    ],
)
def test_a_refusal_is_in_the_words_of_the_page(page, settings, opening):
    follow(page, {"example": "line"} | settings)
    expect(page.locator("#controls .error")).to_contain_text(opening)
    assert in_sight(page, "error").startswith(opening)


def test_every_phrase_that_the_page_rewords_is_still_the_servers(tab):
    phrases = tab.evaluate("async () => Object.keys((await import('./static/wording.js')).PHRASES)")
    folders = (Path(package.__file__).parent for package in (lossmap, lossmap_kernels, lossmap_service))
    files = (file for folder in folders for file in folder.rglob("*.py"))
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text("utf-8"))))
    texts = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    assert [phrase for phrase in phrases if phrase not in texts] == []


def test_a_missing_value_comes_with_its_remedy(page):
    page.set_input_files("#file", table_file({"x": X, "gappy": [*Y[:-1], "NA"]}))
    expect(page.locator("#data-messages")).to_contain_text("set Missing values to “Drop the row”")
    with computed(page) as result:
        press(page, "Drop such rows")
    assert result.land["run"]["rows"] == 12


def test_a_server_that_does_not_answer_can_be_tried_again(page):
    leave(page)
    with held(page, "v1/datasets", lost=True) as await_request:
        page.set_input_files("#file", table_file({"x": X, "late": Y}))
        await_request()
    expect(page.locator("#result-messages")).to_contain_text("The server does not answer")
    with computed(page) as result:
        press(page, "Try again")
    assert result.request["target"] == "late"


def test_a_start_that_became_undefined_is_given_up(page):
    settings = {"a__from": -4, "a__to": 6, "b__from": -1, "b__to": 5, "a__start": -3, "b__start": 2}
    result = visit(page, formula="sqrt(a) + b*x", optimizers="gd", **settings)
    assert result.land["descent"][0]["path"][0][0] >= 0
    assert "They are left blank" in page.locator("#notes").text_content()
