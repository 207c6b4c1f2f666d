"""The one table that `print`, a notebook, the exported page and the command show."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import lossmap
from lossmap.account.quantities import Quantity
from lossmap.account.words import percent
from lossmap.plots.summary import findings_html

X = np.linspace(0, 5, 20)
Y = 0.1 + 2 * X + np.random.default_rng(0).normal(0, 0.5, 20)
DATA = {"x": X, "y": Y, "e": np.full(20, 0.5)}


def table_lines(land):
    return re.search(r"^Optimum.*\n((?: .*\n)+)", str(land), re.MULTILINE)[1].splitlines()


def table(land):
    return [re.split(r"(?<!to)  +(?! *to )", line.strip()) for line in table_lines(land)]


def test_the_table_is_statsmodels():
    land = lossmap.compute(DATA, "a + b*x", intervals=0.9, derived={"twice": "2*b"})
    peer = sm.OLS(Y, sm.add_constant(X)).fit()
    (a, b), (error_a, error_b), (ends_a, ends_b) = peer.params, peer.bse, peer.conf_int(0.1)
    assert table(land) == [
        ["value", "standard error", "90% interval"],
        ["a", f"{a:.2f}", f"{error_a:.2f}", "{:.2f} to {:.2f}".format(*ends_a)],
        ["b", f"{b:.3f}", f"{error_b:.3f}", "{:.3f} to {:.3f}".format(*ends_b)],
        ["twice", f"{2 * b:.2f}", f"{2 * error_b:.2f}", "{:.2f} to {:.2f}".format(*2 * ends_b)],
    ]
    assert len({line.index(" to ") for line in table_lines(land)[1:]}) == 1
    assert f"dof = 18, R² = {peer.rsquared:.4f}" in str(land)
    assert f"AIC = {peer.aic:.2f}, BIC = {peer.bic:.2f}" in str(land)
    assert re.findall(r"([\d.]+%): loss", str(land)) == ["68.27%", "95.45%", "99.73%"]
    assert "\n" not in repr(land)


def test_chi2_its_chance_and_what_constrains_the_fit():
    fields = {"penalty": "((b - 2)/10)^2", "bounds": {"a": (1, None)}, "intervals": True}
    land = lossmap.compute(DATA, "a + b*x", loss="chi2", sigma="e", **fields)
    slope = (4 * X @ (Y - 1) + 0.02) / (4 * X @ X + 0.01)
    chi2 = 4 * np.sum((1 + slope * X - Y) ** 2) + ((slope - 2) / 10) ** 2
    assert f"χ²/dof = {chi2:.1f}/19 = {chi2 / 19:.2f}, p = {stats.chi2.sf(chi2, 19):.2g}" in str(land)
    assert "Penalty   ((b - 2)/10)^2\nBounds    a: at least 1\n" in str(land)
    assert table(land)[1][:3] == ["a", "1", "at bound"]
    assert table(land)[1][3].startswith("1 (bound) to 1.0")


def test_an_end_that_the_data_do_not_find_is_open():
    data = {"x": [1, 2, 3, 4], "y": [0.9, 1.0, 0.8, 0.9], "e": [0.3] * 4}
    land = lossmap.compute(data, "exp(-x/tau)", loss="chi2", sigma="e", intervals=True, guess={"tau": 20})
    assert table(land)[1][-1].endswith(" to open")


@pytest.mark.parametrize(
    ("value", "error", "texts"),
    [
        (125.0912, 0.2549, ("125.09", "0.25")),
        (1.23456, 0.0996, ("1.23", "0.10")),
        (-0.0004, 0.52, ("0.00", "0.52")),
        (12345.6, 1234, ("12300", "1200")),
        (2.8988e-8, 2.1e-9, ("2.90e-8", "0.21e-8")),
        (6.02214e23, 3e19, ("6.02214e23", "0.00030e23")),
        (1700000000.123, 0.31, ("1700000000.12", "0.31")),
        (2.0000000000000004, 3e-16, ("2", "3e-16")),
        (1 / 3, None, ("0.333333", "")),
        (None, None, ("not finite", "")),
    ],
)
def test_digits_suit_the_error(value, error, texts):
    quantity = Quantity("a", value, error)
    assert (quantity.value_text, quantity.error_text) == texts


def test_an_end_is_not_rounded_to_zero():
    assert Quantity("a", 5, 4, (1e-9, 14)).end_text(1e-9) == "1e-09"


def test_a_level_is_named_as_it_is():
    sigmas = [percent(1 - 2 * stats.norm.sf(count)) for count in range(1, 6)]
    assert sigmas == ["68.27%", "95.45%", "99.73%", "99.9937%", "99.999943%"]
    assert [percent(level) for level in (0.95, 0.9, 0.999, 1e-6)] == ["95%", "90%", "99.9%", "0.0001%"]


def test_many_groups_are_cut_short_but_no_shared_or_derived_quantity():
    group = np.arange(180) // 3
    data = {"x": np.tile([0, 1, 2], 60), "g": group, "y": group + np.sin(np.arange(180))}
    fields = {"grid": {"b": {"num": 3}}, "profile": "rest", "descent": [], "derived": {"gap": "a[59] - a[0]"}}
    land = lossmap.compute(data, "a[g] + b*x", **fields)
    names = [row[0] for row in table(land)[1:]]
    assert names[:6] + names[7:] == ["b", *(f"a[{k}]" for k in range(5)), "gap"]
    assert names[6].startswith("… and 55 more of a, from ")
    assert len(str(land).splitlines()) < 25


def test_each_kind_of_loss_is_stated():
    grid = {"a": (1, 2, 3)}
    own = lossmap.compute(DATA, "a*x", loss={"formula": "abs(prediction - target)^3"}, grid=grid)
    assert "Loss      the mean of abs(prediction - target)^3 over 20 rows" in str(own)
    assert str(lossmap.compute(DATA, "exp(-x/a)/a", loss="nll", grid=grid)).startswith(
        "Density   exp(-x/a)/a\n"
    )
    assert str(lossmap.compute(objective="-a", grid=grid)).startswith("Objective -a\nSurface ")


def test_html_has_the_same_cells_and_names_stay_text():
    labels = ["<b>&amp;</b>", "\x1b[2J", "試験"]
    land = lossmap.compute(DATA | {"g": (labels * 7)[:20]}, "b[g]*x", intervals=True)
    assert "\x1b" not in str(land)
    wide, narrow = table_lines(land)[-1], table_lines(land)[-2]
    assert wide.index(" to ") + 2 == narrow.index(" to ")  # Each of two characters takes two cells.
    rows = ElementTree.fromstring(findings_html(land).replace("\x1b", "\\x1b")).findall(".//div/table/tr")
    assert [[cell.text.strip() for cell in row if cell.text] for row in rows] == table(land)


def test_printing_needs_no_plotting_or_scipy(tmp_path):
    land = lossmap.compute(DATA, "a + b*x", intervals=True)
    land.save(tmp_path / "land.npz")
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['matplotlib', 'plotly', 'scipy', 'rich', 'llvmlite']))\n"
        "import lossmap\n"
        "print(lossmap.load('land.npz'))"
    )
    command = [sys.executable, "-X", "utf8", "-c", script]
    assert subprocess.check_output(command, cwd=tmp_path, encoding="utf-8") == f"{land}\n"
