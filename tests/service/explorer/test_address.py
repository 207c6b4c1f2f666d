"""Work survives a reload, Back, a look at an example and being sent as a link."""

import re
from urllib.parse import quote

import numpy as np
import pytest

from tests.browsers import drag, press
from tests.service.explorer.driving import (
    NOISE,
    X,
    Y,
    computed,
    copied,
    follow,
    leave,
    run_python,
    table_file,
    type_in,
    upload,
    visit,
)

pytestmark = pytest.mark.references
expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect


FORMULA = "k*exp(-r*t) + c"
DECAY = {"t": X, "y": 3 * np.exp(-0.8 * X) + 0.5 + NOISE / 20}


def test_a_chosen_file_and_its_settings_survive_a_reload_and_an_example(page, tmp_path):
    leave(page)
    (path := tmp_path / "decay.csv").write_bytes(table_file(DECAY)["buffer"])
    with page.expect_file_chooser() as chooser:
        page.locator(".drop").click()
    with computed(page):
        chooser.value.set_files(path)
    with computed(page):
        page.fill("#formula", FORMULA)
        page.get_by_role("button", name="adam").click()
    with computed(page) as work:
        drag(page, (0.2, 0.2), (0.8, 0.8))
    request = work.request
    assert (request["model"], request["profile"], len(request["descent"])) == (FORMULA, ["c"], 2)

    with computed(page):
        page.select_option("#example", label="A line")
    with computed(page) as again:
        page.go_back()
    assert again.request == request
    with computed(page) as again:
        page.reload()
    assert again.request == request
    expect(page.locator("#source-name")).to_have_text("decay.csv")
    with computed(page) as result:
        press(page, "Reset zoom")
    assert result.request["grid"] == [{"name": name, "num": 101} for name in "kr"]


def test_half_typed_work_survives_leaving_the_page(page, server):
    follow(page, {"example": "line", "steps": 0})  # Nothing need be drawn.
    expect(page.get_by_label("Most steps")).to_have_value("0")
    page.fill("#formula", "a + b*(x")
    expect(page).to_have_url(re.compile(re.escape(quote("(x"))))
    page.goto(f"{server.url}/healthz")
    page.go_back()
    expect(page.locator("#formula")).to_have_value("a + b*(x")
    expect(page.get_by_label("a from")).to_have_value("-4")
    expect(page.locator("#example option:checked")).to_have_text("A line, your formula")
    follow(page, {"example": "line", "steps": 0})
    expect(page.locator("#example option:checked")).to_have_text("A line, changed")
    page.select_option("#example", label="A line, your formula")
    expect(page.locator("#formula")).to_have_value("a + b*(x")


def test_a_link_shows_momentum_beating_plain_descent_on_rosenbrock(page):
    with computed(page):
        page.select_option("#example", label="Rosenbrock’s valley")
        type_in(page, "Learning rate", "0.0012")
    link = copied(page, "link")
    expect(page.locator("#status")).to_contain_text("works on this computer only")
    leave(page)
    with computed(page) as result:
        page.goto(link)

    def slope(x, y):
        return np.array([2 * (x - 1) - 400 * x * (y - x**2), 200 * (y - x**2)])

    for run, inertia in zip(result.land["descent"], (0, 0.9), strict=True):
        point, velocity = np.array([-1.2, 1]), 0
        for _ in range(1000):
            velocity = inertia * velocity + slope(*point)
            point = point - 0.0012 * velocity
        assert run["path"][-1] == pytest.approx(point)
    plain, momentum = (run["loss"][-1] for run in result.land["descent"])
    assert momentum < plain / 1000
    expect(page.locator("#fit, #target, #loss").filter(visible=True)).to_have_count(0)
    assert run_python(page).optimum.params == pytest.approx({"x": 1, "y": 1})


def test_an_earlier_upload_is_reopened_deleted_and_taken_up_again(page, server):
    file = table_file({"u": X, "v": Y + 1}, "earlier.csv")
    leave(page)
    dataset = upload(page, file).request["dataset"]
    type_in(page, "Formula", "a*u^n")
    leave(page)
    press(page, "Earlier files and jobs")
    with computed(page) as result:
        press(page, "earlier.csv")
    assert result.request["model"] == "a*u^n"

    press(page, "Earlier files and jobs")
    page.once("dialog", lambda question: question.accept())
    press(page, "Delete earlier.csv")
    expect(page.locator("#data-messages")).to_contain_text("no longer on the server")
    assert server.http.get(f"/v1/datasets/{dataset}").status_code == 404
    press(page, "Close")
    expect(page.locator("#board")).to_be_hidden()
    assert upload(page, file).request["model"] == "a*u^n"


def test_a_garbled_link_is_reported_or_passed_over(page):
    follow(page, {"example": "nothing"})
    expect(page.locator("#result-messages")).to_contain_text("Choose one from the menu")
    result = visit(page, loss="nonsense", a__role="nonsense", optimizers="gd,nonsense", nonsense=1)
    assert (result.request["loss"], len(result.request["descent"])) == ("mse", 1)
