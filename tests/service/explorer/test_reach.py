"""The page by keyboard, and by finger on a phone."""

import pytest

from tests.browsers import chart_point, watched_page
from tests.service.explorer.driving import PHONE, computed, shown_range, visit

pytestmark = pytest.mark.references
expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect


def test_the_chart_is_a_few_tab_stops_away_and_the_keys_do_what_the_pointer_does(page):
    visit(page)
    page.locator("#skip").focus()
    for _ in range(10):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.matches('#landscape .chart')"):
            break
    expect(page.locator("#landscape .chart")).to_be_focused()
    page.keyboard.press("Shift+ArrowRight")
    page.keyboard.press("ArrowDown")
    with computed(page) as result:
        page.keyboard.press("Enter")
    assert result.request["descent"][0]["start"] == pytest.approx({"a": 2, "b": 1.93})
    with computed(page):
        page.keyboard.press("+")
    assert shown_range(page) == [-1, 4]

    page.get_by_role("button", name="gd", exact=True).focus()
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("button", name="adagrad")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.get_by_label("Learning rate", exact=True)).to_be_focused()


def test_a_finger_reads_a_cell_descends_and_sets_the_rate_beside_the_picture(browser, server):
    with watched_page(browser, server.url, **PHONE, has_touch=True, is_mobile=True) as page:
        with computed(page):
            page.goto(server.url)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        page.touchscreen.tap(*chart_point(page, 0.8, 0.9))
        expect(page.locator("#landscape .readout")).to_contain_text("a = 4, b = 4.8, loss")
        expect(page.locator("#fit .legend")).to_contain_text("This cell")
        with computed(page) as result:
            page.get_by_role("button", name="Descend from here").tap()
        assert result.request["descent"][0]["start"] == pytest.approx({"a": 4, "b": 4.8})

        chart, slider = (page.locator(part).bounding_box() for part in ("#landscape .chart", "#rate"))
        assert slider["y"] + slider["height"] - chart["y"] < PHONE["height"] - 40
        with computed(page) as result:
            page.locator("#rate").tap(position={"x": slider["width"] - 2, "y": 10})
        assert result.request["descent"][0]["learning_rate"] == 10
        expect(page.locator("#notes .note").first).to_contain_text("gd diverged")
