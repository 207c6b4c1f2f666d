"""How long a zoom takes in the explorer, from the pointer's release to the frame that shows the new cells.

Run from the repository's root, with Playwright installed and Chromium on PATH: python -m benchmarks.zoom
"""

import statistics
import tempfile
from typing import Any

from tests.browsers import drag, running_browser, watched_page
from tests.servers import running_server

ROUNDS = 9

# Timed in the page, so that Playwright's own round trips do not count.
_STOPWATCH = """() => {
    const board = document.getElementById("board");
    window.timed = new Promise((resolve) => {
        let began;
        addEventListener("pointerup", () => (began = performance.now()), { capture: true, once: true });
        const watcher = new MutationObserver(() => {
            if (board.getAttribute("aria-busy") !== "false") return;
            watcher.disconnect();
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - began)));
        });
        watcher.observe(board, { attributeFilter: ["aria-busy"] });
    });
}"""


def zoom_milliseconds(page: Any, inset: float) -> float:
    page.wait_for_selector("#board[aria-busy=false]")
    page.evaluate(_STOPWATCH)
    drag(page, (inset, inset), (1 - inset, 1 - inset))
    taken = page.evaluate("() => window.timed")
    assert page.locator(".messages .error").count() == 0, page.locator(
        ".messages .error"
    ).first.text_content()
    page.get_by_label("Reset zoom").click()
    return taken


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        running_server(folder) as server,
        running_browser() as browser,
        watched_page(browser, server.url) as page,
    ):
        page.goto(server.url)
        print("| example | median, ms | slowest, ms |\n| --- | --- | --- |")
        for name in page.locator("#example > option").all_text_contents():
            page.select_option("#example", label=name)
            times = [zoom_milliseconds(page, 0.1 + 0.03 * k) for k in range(ROUNDS)]
            print(f"| {name} | {statistics.median(times):.0f} | {max(times):.0f} |")


if __name__ == "__main__":
    main()
