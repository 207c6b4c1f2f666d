"""Every snippet of the docs runs as it stands, and every link between pages leads somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import running_server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SETS_UP = re.compile(r"^(\w+=\S+ )*(make|pip|docker|dask|lossmap serve)\b", re.MULTILINE)
"""Commands that install something or never return."""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("data")) as server:
        yield server.url


def snippets(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return "\n".join(block for block in blocks if not SETS_UP.search(block))


@pytest.mark.parametrize(
    ("page", "language"),
    [
        pytest.param(page, language, id=f"{page.stem}-{language}")
        for page in PAGES
        for language in ("python", "sh")
        if snippets(page, language)
    ],
)
def test_snippets_run(page, language, url, tmp_path):
    script = snippets(page, language).replace("http://127.0.0.1:8000", url).replace("curl ", "curl --fail ")
    (tmp_path / "points.csv").write_text("x,y\n0,3.1\n1,1.9\n2,1.2\n3,0.8\n")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-c"] if language == "python" else ["sh", "-ec"]
    env = os.environ | {"PATH": path, "MPLBACKEND": "agg"}
    done = subprocess.run([*command, script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", text.lower().replace(" ", "-")) for text in headings]
