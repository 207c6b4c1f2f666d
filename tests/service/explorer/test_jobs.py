"""Long work, keys, and landscapes that were computed elsewhere."""

import numpy as np
import pytest

import lossmap
from tests.browsers import chart_point, press, watched_page
from tests.servers import running_server, wait_for
from tests.service.explorer.driving import (
    X,
    Y,
    computed,
    copied,
    download,
    leave,
    shown_range,
    type_in,
    upload,
    visit_table,
)

pytestmark = pytest.mark.references
expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect


NETWORK = {
    "kind": "network",
    "features": ["x"],
    "layers": [{"units": 3, "activation": "tanh"}, {"units": 1}],
    "train": {"optimizer": "adam", "epochs": 5},
}


def test_long_work_shows_progress_and_can_be_cancelled(page, server):
    x = np.linspace(0, 1, 50_000)
    ranges = {"a__from": 0, "a__to": 1, "b__from": 0, "b__to": 1}
    visit_table(page, server, {"x": x, "y": np.sin(x)}, **ranges)
    for name in "ab":
        page.get_by_label(f"{name} points").evaluate("field => (field.value = 1001)")
    with page.expect_response("**/v1/jobs") as submitted:
        type_in(page, "Formula", "sin(a*x + b*sin(a*x + floor(99*(a + b + x))))")  # Steps allow no shortcut.
    expect(page.locator("#status")).to_contain_text("% ")
    job = f"/v1/jobs/{submitted.value.json()['id']}"
    with page.expect_response(lambda reply: reply.request.method == "DELETE" and reply.url.endswith(job)):
        press(page, "Cancel")
    expect(page.locator("#status")).to_have_text("Cancelled")
    expect(page.get_by_role("button", name="Compute")).to_be_visible()
    assert server.http.get(job).status_code == 404


def test_a_networks_job_is_opened_from_the_list_and_left_on_the_server(page, server):
    grid = [{"name": name, "start": -1, "stop": 1, "num": 9} for name in ("alpha", "beta")]
    request = {"data": {"x": X.tolist(), "y": Y.tolist()}, "model": NETWORK, "grid": grid}
    id = server.http.post("/v1/jobs", json=request).json()["id"]
    press(page, "Earlier files and jobs")
    with computed(page):
        press(page, "A network")
    assert f"job={id}" in page.url
    expect(page.locator("#formula")).to_be_hidden()
    expect(page.get_by_role("button", name="Python")).to_be_disabled()
    page.mouse.move(*chart_point(page, 0.3, 0.3))
    expect(page.locator("#fit .legend")).to_contain_text("This cell")
    result = server.http.get(f"/v1/jobs/{id}/result").json()
    np.testing.assert_array_equal(np.load(download(page, "npz"))["loss"], result["loss"])
    leave(page)
    assert server.http.delete(f"/v1/jobs/{id}").is_success


def test_a_saved_landscape_opens_and_comes_back_and_data_in_an_npz_is_still_data(page, tmp_path):
    land = lossmap.compute({"x": X, "y": Y}, "a + b*x", grid={"a": (0, 4, 9), "b": (0, 1, 5)})
    land.save(tmp_path / "line.npz")
    upload(page, tmp_path / "line.npz")
    assert shown_range(page) == [0, 4]

    np.savez(tmp_path / "table.npz", x=X, meta=Y)
    assert upload(page, tmp_path / "table.npz").request["target"] == "meta"
    with computed(page):
        page.go_back()
    expect(page.locator("#source-name")).to_have_text("line.npz")
    rows = np.genfromtxt(download(page, "CSV"), delimiter=",", names=True)
    np.testing.assert_array_equal(rows["loss"], land.loss.ravel())


def test_the_page_asks_for_the_key_and_works_through_jobs(browser, tmp_path):
    settings = {"LOSSMAP_API_KEY": "sesame", "LOSSMAP_MAX_REQUEST_SECONDS": 1e-9}
    clipboard = {"permissions": ["clipboard-read", "clipboard-write"]}
    with (
        running_server(tmp_path, **settings) as locked,
        watched_page(browser, locked.url, **clipboard) as page,
    ):
        with computed(page):
            page.goto(locked.url)
            page.locator("#key").wait_for()
            page.keyboard.press("Escape")
            press(page, "Try again")
            type_in(page, "Key", "barley")
            expect(page.get_by_text("The server refused that key.")).to_be_visible()
            type_in(page, "Key", "sesame")
        command = copied(page, "curl")
        assert "$LOSSMAP_API_KEY" in command
        assert "sesame" not in command

        (job,) = locked.http.get("/v1/jobs").json()
        assert np.load(download(page, "npz"))["loss"].shape == (101, 101)
        assert locked.http.get("/v1/jobs").json() == [job]  # The download computed nothing again.
        page.goto(f"{locked.url}/healthz")
        wait_for(lambda: locked.http.get("/v1/jobs").json() == [])
