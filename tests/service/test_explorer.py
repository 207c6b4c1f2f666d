"""The explorer, in a real browser against a real server."""

import csv
import io
import json
import re
import shlex

import numpy as np
import pytest
from PIL import Image

import lossmap
from tests.browsers import chart_point, drag, running_browser, traces, watched_page
from tests.servers import running_server, wait_for

pytestmark = pytest.mark.references
expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect

X = np.linspace(1, 4, 13)
Y = 2 + 0.5 * X + np.resize([0.2, -0.1, -0.15], 13)


@pytest.fixture(scope="module")
def browser():
    with running_browser() as started:
        yield started


@pytest.fixture(scope="module")
def tab(browser, server):
    """Loading Plotly takes longer than most tests, so they share one page."""
    with watched_page(browser, server.url) as opened:
        opened.context.grant_permissions(["clipboard-read", "clipboard-write"])
        with computed(opened):
            opened.goto(server.url)
        expect(opened.locator("#landscape .legend")).to_contain_text("gd, converged")
        yield opened


@pytest.fixture
def page(tab):
    tab.set_viewport_size({"width": 1400, "height": 860})
    tab.get_by_role("button", name="Contours", include_hidden=True).dispatch_event("click")
    with computed(tab):
        tab.select_option("#example", index=0)
    return tab


class computed:
    """Wait for the landscape that the block asks for to be drawn, and keep its request and reply."""

    def __init__(self, page):
        self.page, self.waiting = page, page.expect_response(self.is_landscape)

    @staticmethod
    def is_landscape(reply):
        return reply.url.endswith("/v1/landscapes?format=chart")

    def __enter__(self):
        self.event = self.waiting.__enter__()
        return self

    def __exit__(self, *failure):
        self.waiting.__exit__(*failure)
        if failure[0] is None:
            self.request = self.event.value.request.post_data_json
            self.land = self.event.value.json()["landscape"]
            expect(self.page.locator("#board")).to_have_attribute("aria-busy", "false")


def table_file(names, *columns, file_name="rows.csv"):
    text = io.StringIO()
    csv.writer(text).writerows([names, *zip(*(column.tolist() for column in columns), strict=True)])
    return {"name": file_name, "mimeType": "text/csv", "buffer": text.getvalue().encode()}


def upload(page, file):
    with computed(page) as result:
        page.set_input_files("#file", file)
    return result


def type_formula(page, formula):
    page.fill("#formula", formula)
    page.press("#formula", "Enter")


def download(page, name):
    with page.expect_download() as event:
        page.get_by_role("button", name=name, exact=True).click()
    return event.value.path()


def copied(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    expect(page.locator("#status")).to_have_text(f"Copied the request as {name}")
    return page.evaluate("navigator.clipboard.readText()")


def shown_range(page):
    return page.locator("#landscape .chart").evaluate("chart => chart.layout.xaxis.range")


def test_every_example_is_drawn_with_its_fit(page):
    names = page.locator("#example option").all_text_contents()
    assert len(names) == 5
    for name in [*names[1:], names[0]]:
        with computed(page) as result:
            page.select_option("#example", label=name)
        expect(page.locator(".messages .error")).to_have_count(0)
        assert page.locator("#landscape .contourlevel").count() > 10
        rows, fit = traces(page, "fit")
        misses = np.interp(rows["x"], fit["x"], fit["y"]) - rows["y"]
        if result.land["model"]["loss"] == "mse":
            best = result.land["optimum"] or result.land["argmin"]
            assert np.mean(misses**2) == pytest.approx(best["loss"], rel=0.01), name
        kind = result.land["kind"].capitalize()
        expect(page.locator("#landscape .caption")).to_contain_text(kind)


def test_a_formula_may_name_the_target_or_a_kind(page):
    upload(page, table_file(["u", "note", "v"], X, np.resize(["p", "q"], 13), Y))
    with computed(page) as result:
        type_formula(page, "u ~ a + b*v")
    assert (result.land["model"]["target"], result.land["model"]["formula"]) == ("u", "a + b*v")
    expect(page.locator("#target")).to_have_value("u")
    expect(page.locator("#target")).to_be_disabled()

    with computed(page) as result:
        type_formula(page, "linear")
    slope, intercept = np.polyfit(Y, X, 1)
    assert result.land["optimum"]["params"] == pytest.approx({"intercept": intercept, "w_v": slope})
    expect(page.locator("#target")).to_be_enabled()


def test_hovering_draws_the_cell_and_a_click_descends_from_it(page):
    page.mouse.move(*chart_point(page, 0.8, 0.9))  # a from −4 to 6, b from −1.5 to 5.5
    expect(page.locator("#landscape .readout")).to_contain_text("a = 4, b = 4.8, loss")
    expect(page.locator("#fit .legend")).to_contain_text("This cell")
    curve = traces(page, "fit")[-1]
    np.testing.assert_allclose(curve["y"], 4 + 4.8 * np.array(curve["x"]))

    with computed(page):
        page.mouse.click(*chart_point(page, 0.8, 0.9))
    paths = [trace for trace in traces(page, "landscape") if trace.get("name") == "path"]
    assert len(paths) == 3
    assert all((path["x"][0], path["y"][0]) == pytest.approx((4, 4.8)) for path in paths)

    with computed(page) as result:
        page.locator("#rate").fill("0.5")
    assert [run["learning_rate"] for run in result.request["descent"]] == [3.2] * 3
    expect(page.locator("#landscape .legend")).to_contain_text("gd, diverged")
    expect(page.locator("#descent-messages .note")).not_to_have_count(0)
    assert shown_range(page) == [-4, 6]


def test_hovering_draws_the_network_of_the_cell_and_stores_nothing(page, server):
    def stored():
        return [server.http.get(f"/v1/{kind}").json() for kind in ("datasets", "checkpoints", "jobs")]

    before = stored()
    with computed(page) as result:
        page.select_option("#example", label="A small network")
    with page.expect_request("**/v1/predictions") as asked:
        page.mouse.move(*chart_point(page, 0.9, 0.2))  # Of 71 × 71 cells.
    assert "train" not in asked.value.post_data_json["model"]
    loss = result.land["loss"][63][14]
    expect(page.locator("#fit .legend")).to_contain_text(f"This cell, loss {loss:.4g}")
    alpha, beta = (axis["values"][k] for axis, k in zip(result.land["axes"], (63, 14), strict=True))
    centre, (first, second) = result.land["network"]["weights"], result.land["network"]["directions"]
    w = {
        name: centre[name] + alpha * np.array(first[name]) + beta * np.array(second[name]) for name in centre
    }
    curve = traces(page, "fit")[-1]
    hidden = np.tanh(np.outer(curve["x"], w["0.weight"]) + w["0.bias"])
    np.testing.assert_allclose(curve["y"], hidden @ w["1.weight"][0] + w["1.bias"], atol=1e-12)
    assert stored() == before
    page.mouse.move(0, 0)


def test_a_fit_that_cannot_be_drawn_says_why_in_its_card(page):
    def without_fit(route):
        reply = route.fetch().json()
        reply["chart"]["fit"] = {"caption": "The fit cannot be drawn. <b>Why</b>"}
        route.fulfill(json=reply)

    page.route("**/v1/landscapes?format=chart", without_fit, times=1)
    with computed(page):
        page.select_option("#example", index=1)
    page.mouse.move(*chart_point(page, 0.5, 0.5))
    expect(page.locator("#fit").get_by_text("The fit cannot be drawn. <b>Why</b>")).to_be_visible()
    expect(page.locator("#fit .chart")).to_be_hidden()
    with computed(page):
        page.select_option("#example", index=0)
    expect(page.locator("#fit .chart")).to_be_visible()
    page.mouse.move(0, 0)


def test_zooming_recomputes_the_visible_range(page):
    with computed(page) as result:
        drag(page, (0.4, 0.3), (0.7, 0.6))
    a, b = (axis["values"] for axis in result.land["axes"])
    assert len(a) == len(b) == 101
    assert (a[0], a[-1], b[0], b[-1]) == pytest.approx((0, 3, 0.6, 2.7), abs=0.06)
    assert traces(page, "landscape")[0]["x"] == a
    assert float(page.get_by_label("a from").input_value()) == a[0]
    with computed(page):
        page.get_by_label("Reset zoom").click()
    assert shown_range(page) == [-4, 6]


def test_a_late_reply_does_not_overwrite_a_newer_one(page):
    # The first reply has reached the page, so aborting cannot stop it, but is slow to be read.
    page.evaluate("""() => {
        const read = Response.prototype.json;
        Response.prototype.json = async function () {
            const content = await read.call(this);
            if (content.chart && !window.release) await new Promise((resolve) => (window.release = resolve));
            return content;
        };
    }""")
    page.get_by_label("a from").fill("-40")
    page.wait_for_function("() => 'release' in window")
    with computed(page):
        page.get_by_label("a from").fill("-9")
    page.evaluate("async () => { release(); await new Promise((resolve) => setTimeout(resolve, 300)); }")
    assert shown_range(page) == [-9, 6]


def test_an_upload_gets_a_row_for_each_parameter(page):
    result = upload(page, table_file(["Dose (mg)", "response"], X, Y))
    slope, intercept = np.polyfit(X, Y, 1)
    assert result.land["optimum"]["params"] == pytest.approx({"a": intercept, "b": slope})
    expect(page.locator("#source-size")).to_have_text("13 rows, 2 columns")
    assert traces(page, "fit")[0]["y"] == Y.tolist()

    with computed(page):
        type_formula(page, "a + b*`Dose (mg)` + c*`dose (MG)`^2")
    curve = traces(page, "fit")[1]
    np.testing.assert_allclose(curve["y"], np.polyval(np.polyfit(X, Y, 2), curve["x"]), rtol=1e-6)
    expect(page.locator(".parameter .name")).to_have_text(["a", "b", "c"])
    expect(page.locator("#landscape .caption")).to_have_text("Profile: c refitted at every cell")
    with computed(page):
        page.get_by_label("c role").select_option("Fixed")
    expect(page.locator("#landscape .caption")).to_contain_text("Slice: c = ")
    with computed(page):
        page.get_by_label("b role").select_option("Refitted")
    expect(page.locator("#landscape .legend")).to_contain_text("95.45% confidence")
    expect(page.get_by_role("button", name="3-D")).to_be_hidden()


def test_a_compared_text_column_has_a_curve_for_each_value(page):
    site = np.resize(["north", "south"], 13)
    upload(page, table_file(["site", "x", "y"], site, X, Y + (site == "south")))
    with computed(page):
        type_formula(page, 'a + b*x + c*(site == "south")')
    a, b, c = np.linalg.lstsq(np.c_[np.ones(13), X, site == "south"], Y + (site == "south"))[0]
    for curve, offset in zip(traces(page, "fit")[1:3], (a, a + c), strict=True):
        np.testing.assert_allclose(curve["y"], offset + b * np.array(curve["x"]), rtol=1e-6)
    page.mouse.move(*chart_point(page, 0.3, 0.3))
    expect(page.locator("#fit .legend li")).to_contain_text(["north", "south", "Best fit", "This cell"])


def test_a_dropped_file_with_a_text_target_is_classified(page):
    text = "hours,result\n1,fail\n2,fail\n3,pass\n4,fail\n5,pass\n6,pass\n"
    script = """(text) => {
        const carried = new DataTransfer();
        carried.items.add(new File([text], "exam.csv"));
        return carried;
    }"""
    with computed(page) as result:
        page.dispatch_event("#landscape", "drop", {"dataTransfer": page.evaluate_handle(script, text)})
    assert (result.request["model"], result.request["loss"]) == ("sigmoid(a + b*hours)", "log_loss")
    assert traces(page, "fit")[0]["y"] == [0, 0, 1, 0, 1, 1]
    expect(page.locator("#data-messages .note")).to_contain_text("pass")


def test_two_columns_give_a_boundary_for_classes_and_else_predicted_by_observed(page):
    u = np.resize([0.0, 2, 1, 3, 1], 13)
    upload(page, table_file(["x", "u", "y"], X, u, np.resize([0, 1, 1, 0], 13)))
    with computed(page):
        type_formula(page, "a*x + b*u")
    expect(page.locator("#fit .ytitle")).to_have_text("predicted y")
    fit, columns = traces(page, "fit")[1], np.column_stack([X, u])
    np.testing.assert_allclose(fit["y"], columns @ np.linalg.lstsq(columns, fit["x"])[0])

    with computed(page):
        type_formula(page, "sigmoid(a*x + b*u)")
    with computed(page) as result:
        page.select_option("#loss", "log_loss")
    expect(page.locator("#fit .legend")).to_contain_text("y = 1")
    fit, best = traces(page, "fit")[1], result.land["optimum"]["params"]
    logits = np.add.outer(best["b"] * np.array(fit["y"]), best["a"] * np.array(fit["x"]))
    np.testing.assert_allclose(fit["z"], 1 / (1 + np.exp(-logits)))


def test_errors_appear_beside_their_fields_and_go_once_mended(page):
    type_formula(page, "a + b*expp(x)")
    expect(page.locator("#model-messages")).to_contain_text("Did you mean 'exp'?")
    expect(page.locator("#formula")).to_have_attribute("aria-invalid", "true")
    expect(page.locator("#board")).to_have_class(re.compile("stale"))
    with computed(page):
        type_formula(page, "a + b*x")
    expect(page.locator(".messages .error, [aria-invalid], .stale")).to_have_count(0)

    page.get_by_label("a to").fill("1,5")
    expect(page.locator("#parameters-messages")).to_contain_text("not a number")
    page.set_input_files("#file", {"name": "empty.csv", "mimeType": "text/csv", "buffer": b""})
    expect(page.locator("#data-messages .error")).to_be_visible()
    expect(page.locator("#source-name")).to_have_text("A line")


def test_every_loss_works_and_a_start_that_became_undefined_is_given_up(page):
    for loss in ("mae", "quantile", "huber", "sse"):
        with computed(page) as result:
            page.select_option("#loss", loss)
        assert result.land["model"]["loss"] == loss
        assert ("tolerance" in result.request["descent"][0]) == (loss in ("huber", "sse"))
        expect(page.locator("#sigma-field")).to_be_hidden()
    with computed(page):
        type_formula(page, "sqrt(a + c) + b*x")
    with computed(page):
        page.get_by_label("c role").select_option("Fixed")
    with computed(page):
        page.get_by_label("c value").fill("5")
    with computed(page):
        page.mouse.click(*chart_point(page, 0.1, 0.5))  # a = −3
    page.get_by_label("c value").fill("0")
    expect(page.locator("#landscape .legend")).to_contain_text("Loss not finite")
    expect(page.locator(".messages .error")).to_have_count(0)


def test_the_menu_has_the_losses_of_formulas_and_asks_for_sigma_where_one_needs_it(page):
    captions = page.locator("#loss option").all_text_contents()
    assert len(captions) == 9
    assert "cross-entropy" not in captions
    upload(page, table_file(["x", "error", "y"], X, X / 10, Y))
    with computed(page) as result:
        page.select_option("#loss", label="χ²")
    expect(page.locator("#sigma-field")).to_be_visible()
    assert result.request["sigma"] == "error"
    expect(page.locator("#steps .ytitle")).to_have_text("χ²")


def test_downloads_and_copies_give_the_landscape_on_the_screen(page, server):
    with computed(page) as result:
        page.get_by_label("a points").fill("7")
    loss = np.array(result.land["loss"])
    np.testing.assert_array_equal(np.load(download(page, "npz"))["loss"], loss)
    rows = np.genfromtxt(download(page, "CSV"), delimiter=",", names=True)
    np.testing.assert_array_equal(rows["loss"], loss.ravel())
    np.testing.assert_array_equal(rows["a"][::101], result.land["axes"][0]["values"])
    with Image.open(download(page, "PNG")) as picture:
        assert picture.format == "PNG"

    scope = {}
    exec(copied(page, "Python"), scope)
    np.testing.assert_allclose(scope["land"].loss, loss)
    words = shlex.split(copied(page, "curl"))
    assert words[:2] == ["curl", f"{server.url}/v1/landscapes"]
    again = server.http.post("/v1/landscapes", content=words[-1]).json()
    assert again["loss"] == result.land["loss"]
    paths = [trace["x"] for trace in traces(page, "landscape") if trace.get("name") == "path"]
    assert [[a for a, _ in run["path"]] for run in again["descent"]] == paths


def test_the_keyboard_does_what_the_pointer_does(page):
    page.locator("#landscape .chart").focus()
    page.keyboard.press("Shift+ArrowRight")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#landscape .readout")).to_contain_text("a = 2, b = 1.93, loss")
    with computed(page) as result:
        page.keyboard.press("Enter")
    assert result.request["descent"][0]["start"] == pytest.approx({"a": 2, "b": 1.93})
    with computed(page):
        page.keyboard.press("+")
    assert shown_range(page) == [-1, 4]

    page.get_by_role("button", name="3-D").press("Enter")
    expect(page.locator("#landscape canvas").first).to_be_visible()
    page.set_viewport_size({"width": 360, "height": 740})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")


def test_long_work_shows_progress_and_can_be_cancelled(page, server):
    x = np.linspace(0, 1, 50_000)
    upload(page, table_file(["x", "y"], x, np.sin(x)))
    for name, text in {"a from": "0", "a to": "1", "b from": "0", "b to": "1"}.items():
        page.get_by_label(name).fill(text)
    for name in "ab":
        page.get_by_label(f"{name} points").fill("1001")
    with page.expect_response("**/v1/jobs") as submitted:
        type_formula(page, "sin(a*x + b*sin(a*x + floor(99*(a + b + x))))")  # Steps allow no shortcut.
    expect(page.locator("#status")).to_contain_text("% ")
    with page.expect_response(lambda reply: reply.request.method == "DELETE"):
        page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#status")).to_have_text("Cancelled")
    expect(page.get_by_role("button", name="Compute")).to_be_visible()
    assert server.http.get(f"/v1/jobs/{submitted.value.json()['id']}").status_code == 404


def test_a_refused_file_is_read_again_with_options(page, tmp_path, monkeypatch):
    content = b"2020,2021\n1,3\n2,5.5\n4,8\n"
    page.set_input_files("#file", {"name": "years.csv", "mimeType": "text/csv", "buffer": content})
    expect(page.locator("#data-messages .error")).to_contain_text("read.header")
    page.get_by_text("How to read the file").click()
    header = page.get_by_label("Header line")
    for typed, rows in ("1", 3), ("none", 4):
        with computed(page) as result:
            header.fill(typed)
            header.press("Enter")
        assert result.land["run"]["rows"] == rows
    monkeypatch.chdir(tmp_path)
    (tmp_path / "years.csv").write_bytes(content)
    exec(copied(page, "Python"), scope := {})
    assert scope["land"].run.rows == 4
    header.fill("")
    header.press("Enter")
    expect(page.locator("#data-messages .error")).to_be_visible()


def test_names_stay_text_everywhere(page, tmp_path, monkeypatch):
    column, target, parameter = "<b>x</b> &amp; $a^$", '<a href="/docs">it\'s</a>', '=1+1,"%{x}"'
    file = table_file([column, target], X, Y, file_name="<i>it's $(date).csv")
    upload(page, file)
    with computed(page) as result:
        type_formula(page, f"`{parameter}` + __proto__*`{column}`")
    expect(page.locator("#source-name")).to_have_text(file["name"])
    expect(page.locator("#fit .xtitle")).to_have_text(column)
    expect(page.locator("#fit .ytitle")).to_have_text(target)
    expect(page.locator("#landscape .xtitle")).to_have_text(parameter)
    expect(page.locator("#landscape .legend")).to_contain_text("__proto__ = 0.4")
    expect(page.locator("#board a, #board b, #controls a, #controls i")).to_have_count(0)

    with download(page, "CSV").open(newline="") as saved:
        assert next(csv.reader(saved)) == [f"'{parameter}", "__proto__", "loss"]
    assert json.loads(shlex.split(copied(page, "curl"))[-1]) == result.request
    monkeypatch.chdir(tmp_path)
    (tmp_path / file["name"]).write_bytes(file["buffer"])
    exec(copied(page, "Python"), scope := {})
    assert isinstance(scope["land"], lossmap.Landscape)
    assert list(scope["land"].axes) == [parameter, "__proto__"]


def test_the_page_asks_for_the_key_and_works_through_jobs(browser, tmp_path):
    settings = {"LOSSMAP_API_KEY": "sesame", "LOSSMAP_MAX_REQUEST_SECONDS": 1e-9}
    with running_server(tmp_path, **settings) as locked, watched_page(browser, locked.url) as page:
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        page.goto(locked.url)
        page.fill("#key", "barley")
        page.press("#key", "Enter")
        expect(page.get_by_text("The server refused that key.")).to_be_visible()
        page.fill("#key", "sesame")
        page.press("#key", "Enter")
        expect(page.locator("#fit .legend")).to_contain_text("Best fit")
        expect(page.locator("#board")).to_have_attribute("aria-busy", "false")
        command = copied(page, "curl")
        assert "$LOSSMAP_API_KEY" in command
        assert "sesame" not in command

        (job,) = locked.http.get("/v1/jobs").json()
        assert np.load(download(page, "npz"))["loss"].shape == (101, 101)
        assert locked.http.get("/v1/jobs").json() == [job]  # The download computed nothing again.
        page.goto(f"{locked.url}/healthz")
        wait_for(lambda: locked.http.get("/v1/jobs").json() == [])
