"""Remake the pictures of the docs. From the repository's root, after `make references`:

.venv/bin/python -m docs.pictures
"""

import runpy
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from PIL import Image

from tests.browsers import chart_point, running_browser, watched_page
from tests.servers import running_server

DOCS = Path(__file__).resolve().parent
EXAMPLES = ("rosenbrock", "dose_response", "peak", "lasso_ridge", "two_networks")


def keep(name: str, size: tuple[int, int]) -> None:
    """Put a picture of the current folder among the docs, as a small file."""
    with Image.open(f"{name}.png") as whole:
        picture = whole.convert("RGB")
    picture.thumbnail(size)
    picture.quantize(255, Image.Quantize.MAXCOVERAGE).save(DOCS / f"{name}.png", optimize=True)


def photograph_explorer(folder: str) -> None:
    with (
        running_server(folder) as server,
        running_browser() as browser,
        watched_page(browser, server.url) as page,
    ):
        page.goto(f"{server.url}/#example=decay")
        page.wait_for_selector("#board[aria-busy=false]")
        page.reload()  # The time that it shows is then without the compiling.
        page.wait_for_selector("#board[aria-busy=false]")
        page.mouse.move(*chart_point(page, 0.35, 0.3))
        page.get_by_text("This cell").wait_for()
        page.screenshot(path="explorer.png", animations="disabled")


def main() -> None:
    matplotlib.use("agg")
    with TemporaryDirectory() as folder, chdir(folder):
        photograph_explorer(folder)
        keep("explorer", (1400, 860))
        for name in EXAMPLES:
            runpy.run_path(str(DOCS.parent / "examples" / f"{name}.py"))
            keep(name, (1100, 760))


if __name__ == "__main__":
    main()
