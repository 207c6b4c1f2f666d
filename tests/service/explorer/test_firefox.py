"""A newcomer's first minute, in Firefox."""

from tests.firefox import firefox_tab
from tests.service.explorer.driving import LAPTOP, X, Y, table_file


def test_a_file_is_fitted_and_survives_a_reload(server, tmp_path):
    (path := tmp_path / "line.csv").write_bytes(table_file({"x": X, "y": Y})["buffer"])
    with firefox_tab(tmp_path) as tab:
        tab.command("browsingContext.setViewport", viewport=LAPTOP)
        tab.command("browsingContext.navigate", url=server.url, wait="complete")
        tab.wait_for_text("#landscape .legend", "gd, converged")
        tab.click("#landscape .nsewdrag")
        tab.wait_for_text("#fit .legend", "This cell")
        tab.wait_for_text("#example", "A line, changed")

        tab.command("input.setFiles", element=tab.element("#file"), files=[str(path)])
        tab.wait_for_text("#status", "13 rows")
        tab.click("#formula")
        tab.type(" + c*x^2")
        tab.command("browsingContext.reload", wait="complete")
        tab.wait_for_text("#landscape .caption", "c refitted at every cell")
        assert tab.evaluate("document.getElementById('formula').value") == "a + b*x + c*x^2"
