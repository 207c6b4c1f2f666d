"""The `lossmap` command."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib import rc_context
from scipy.stats import linregress, norm
from scipy.stats import t as student
from typer.testing import CliRunner

import lossmap
from lossmap.schema.request import Request
from lossmap_cli.main import app
from lossmap_cli.options import request_fields
from tests.servers import running_server

ROOT = Path(__file__).parents[2]
X = np.array([0.1, 1.2, 2.4, 3.2, 4.1, 5.7, 6.5])
Y = np.array([1.7, 2.4, 3.5, 3.0, 6.1, 9.4, 8.2])
LINE = "line.csv --model a+b*x --grid a=-1:3:200 --grid b=-1:3:200"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("line.csv", np.c_[X, Y], delimiter=",")


def run(arguments):
    return CliRunner().invoke(app, ["run", *shlex.split(arguments)], catch_exceptions=False)


def printed(arguments):
    result = run(arguments)
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout


def reply(arguments):
    return json.loads(printed(f"{arguments} --json"))


def process(*arguments, **options):
    command = [sys.executable, "-m", "lossmap_cli", *arguments]
    return subprocess.run(command, capture_output=True, check=True, timeout=120, **options)


def test_every_field_of_a_request_has_an_option():
    text = CliRunner().invoke(app, ["run", "--help"]).stdout
    lacking = {name for name in Request.model_fields if f"--{name.replace('_', '-')} " not in text}
    assert lacking == {"data", "dataset", "surface"}, "these come as FILE, in --request and as --no-surface"


def test_the_surface():
    a, b = np.meshgrid(np.linspace(-1, 3, 200), np.linspace(-1, 3, 200), indexing="ij")
    expected = ((a[..., None] + b[..., None] * X - Y) ** 2).mean(axis=-1)
    np.testing.assert_allclose(reply(LINE)["loss"], expected, rtol=1e-9)
    assert "loss 0.948383 at a = 0.829146, b = 1.23116, cell [91, 111]" in printed(LINE)


def test_the_summary_of_a_fit():
    fit, text = linregress(X, Y), printed("line.csv")
    assert re.search(rf"intercept +{fit.intercept:.2f} +{fit.intercept_stderr:.2f}\n", text)
    assert re.search(rf"w_x +{fit.slope:.2f} +{fit.stderr:.2f}\n", text)
    assert text.splitlines()[:-1] == str(lossmap.compute("line.csv")).splitlines()[:-1]  # But for the time.


def test_the_summary_of_a_profile():
    fit, arguments = linregress(X, Y), "line.csv --model a+b*x --grid b --profile a"
    text = printed(arguments)
    assert re.search(r"^Profile +b \(", text, re.MULTILINE)
    assert "refitting a" in text
    half = student.ppf(0.5 + reply(arguments)["confidence"][0]["probability"] / 2, len(X) - 2) * fit.stderr
    ends = re.search(r"Interval .* b from (\S+) to (\S+)", text).groups()
    np.testing.assert_allclose(list(map(float, ends)), [fit.slope - half, fit.slope + half], rtol=1e-4)


def test_the_summary_of_a_slice_with_a_split():
    text = printed(
        "line.csv --model a+b*x --grid b=5:6:3 --fixed a=1 --split 0.3,seed=1 --descent gd,steps=1"
    )
    for words in ("Slice", "holding a = 1", "4 training rows, with 3", "test loss", "Descent   gd", "Note"):
        assert words in text


def test_the_summary_of_several_minima():
    Path("two.csv").write_text("x,y\n1,1.1\n2,1.9\n3,3.1\n")
    text = printed("two.csv --model a*a*x --grid a=-2:2:40 --polish --basins gd")
    assert sorted(round(float(a)) for a in re.findall(r"loss \S+ at a = (\S+)$", text, re.MULTILINE)) == [
        -1,
        1,
    ]
    assert "Basins" in text


@pytest.mark.parametrize(
    ("option", "text", "field"),
    [
        ("grid", ["a"], [{"name": "a"}]),
        ("grid", ["a=auto:51"], [{"name": "a", "num": 51}]),
        ("grid", ["a=1,2,-5"], [{"name": "a", "values": [1, 2, -5]}]),
        ("grid", ["a=1e-3:1:50:log"], [{"name": "a", "start": 1e-3, "stop": 1, "num": 50, "scale": "log"}]),
        ("directions", "random,seed=3", {"kind": "random", "seed": "3"}),
        ("fixed", ["a=1, b=-2", "c=3"], {"a": 1, "b": -2, "c": 3}),
        ("profile", ["a,b", "c"], ["a", "b", "c"]),
        ("descent", ["none"], []),
        ("grid", ["top[a=1, 2:3]"], [{"name": "top[a=1, 2:3]"}]),
        ("grid", ["top[high dose]=1,2"], [{"name": "top[high dose]", "values": [1, 2]}]),
        ("fixed", ["top[a, b]=1,c=2"], {"top[a, b]": 1, "c": 2}),
        ("profile", ["rest"], "rest"),
        ("bounds", ["a=0:,top[1:2]=:-1e3", "c=1:2"], {"a": [0, None], "top[1:2]": [None, -1e3], "c": [1, 2]}),
        ("loss", "nll", {"name": "nll"}),
        ("loss", "huber,delta=1e+3", {"name": "huber", "delta": "1e+3"}),
        ("loss", "max(prediction, target)", {"formula": "max(prediction, target)"}),
        ("loss", "prediction - target", {"formula": "prediction - target"}),
        ("penalty", "l2=0.5, l1=1", {"l1": 1, "l2": 0.5}),
        ("penalty", "l1*max(a, b)", "l1*max(a, b)"),
        ("derived", ["r = max(a, b)*(a >= 1)"], {"r": "max(a, b)*(a >= 1)"}),
        ("intervals", "99.9%", 0.999),
        ("levels", ["0.5,2sigma"], [0.5, pytest.approx(1 - 2 * norm.sf(2))]),
    ],
)
def test_options(option, text, field):
    assert request_fields(**{option: text}) == {option: field}


def test_options_mean_what_the_fields_mean():
    found = reply(
        "line.csv --model a+b*x --grid a=0:2:3 --grid b=0:2:5 --loss huber,delta=0.5 --weights x "
        "--dtype float32 --backend numpy --descent adam,learning-rate=0.1,steps=3,betas=0.5:0.6,start.a=1"
    )
    land = lossmap.compute(
        {"x": X, "y": Y},
        "a+b*x",
        grid={"a": (0, 2, 3), "b": (0, 2, 5)},
        loss={"name": "huber", "delta": 0.5},
        weights="x",
        dtype="float32",
        backend="numpy",
        descent=[
            {"optimizer": "adam", "learning_rate": 0.1, "steps": 3, "betas": (0.5, 0.6), "start": {"a": 1}}
        ],
    )
    expected = json.loads(land.to_json())
    assert (found["loss"], found["descent"]) == (expected["loss"], expected["descent"])


def test_an_objective_needs_no_file():
    text = printed("--objective '(1-a)^2 + 100*(b-a^2)^2 - 5' --bounds a=:0.5 --plot out.png")
    assert re.search(r"Optimum +loss -4.75\n.*\n +a +0.5 +at bound\n +b +0.25\n", text)
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_a_density_a_written_loss_and_a_penalty():
    assert reply("line.csv --model exp(-x/m)/m --loss nll")["optimum"]["params"] == {
        "m": pytest.approx(X.mean())
    }
    ridge = reply("line.csv --model b*x --loss (prediction-target)^2 --penalty 3*b^2")["optimum"]
    assert ridge["params"]["b"] == pytest.approx(X @ Y / (X @ X + 3 * len(X)))
    lasso = reply("line.csv --penalty l1=20")["optimum"]["params"]
    assert lasso == {"intercept": pytest.approx(Y.mean()), "w_x": 0}


@pytest.mark.parametrize(
    ("arguments", "level"),
    [("--intervals line.csv", 0.95), ("line.csv --intervals", 0.95), ("line.csv --intervals 90%", 0.9)],
)
def test_intervals_with_a_level_or_without(arguments, level):
    fit, found = linregress(X, Y), reply(f"--derived twice=2*w_x {arguments}")["optimum"]["intervals"]
    np.testing.assert_allclose(
        found["twice"], student.interval(level, 5, 2 * fit.slope, 2 * fit.stderr), 1e-5
    )


def groups_file():
    rows = (f'{x},{y},"{arm}"' for x, y, arm in zip(X, Y, ["low", "high, late"] * 4, strict=False))
    Path("arms.csv").write_text("\n".join(["x,y,arm", *rows]))
    return "arms.csv --model b[arm]*x --grid 'b[high, late]' --profile rest --bounds 'b[low]=2:' --intervals"


def test_groups_and_the_options_of_their_figure():
    options = "--plot-option residuals=false,xscale=log --plot-option 'title=Slopes, by arm'"
    with rc_context({"svg.fonttype": "none"}):
        text = printed(f"{groups_file()} --no-surface --plot out.svg --plot-kind fit {options}")
    assert re.search(r"b\[low\] +2 +at bound +2 \(bound\) to", text)
    drawn = Path("out.svg").read_text()
    assert ">Slopes, by arm<" in drawn and ">high, late<" in drawn and ">residual<" not in drawn


def test_a_logistic_model_of_a_text_target():
    Path("colours.csv").write_text("u,v,Y\n1,9,red\n2,3,blue\n3,4,red\n,1,red\n4,1,blue\n5,0,blue\n")
    text = printed("colours.csv --model logistic --features u --missing drop")
    for words in ("log_loss over 5 rows", "'red' is 1", "Dropped 1 of 6", "accuracy"):
        assert words in text
    assert "w_v" not in text


def test_a_request_file_with_an_option_over_it():
    fields = {"data": {"x": [1, 2], "y": [2, 4]}, "model": "b*x", "loss": "mse", "grid": {"b": [0, 2]}}
    Path("request.json").write_text(json.dumps(fields))
    assert reply("--request request.json --loss sse")["loss"] == pytest.approx([20, 0], rel=1e-9, abs=1e-20)


def test_files_are_written():
    expected = reply(f"{LINE} -o out.npz --plot out.png")["loss"]
    assert np.load("out.npz")["loss"].tolist() == expected
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    printed(f"{LINE} -o out.json --no-surface")
    assert json.loads(Path("out.json").read_text())["argmin"]["index"] == [91, 111]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give a FILE"),
        ("absent.csv", "cannot open 'absent.csv'"),
        ("line.csv --grid a=0:5", "a start, a stop and a number of points"),
        ("line.csv --grid a=0:five:9", "'five' is not a number"),
        ("line.csv --grid 0:5:9", "not one axis with a name"),
        ("line.csv --grid a=0:5:2.5", "grid[0].num"),
        ("line.csv --fixed a", "NAME=VALUE"),
        ("line.csv --fixed a=1 --fixed a=2", "'a' is given twice"),
        ("line.csv --descent adam,rate=1", "descent[0].rate: unknown field"),
        ("line.csv --loss msee", "loss"),
        ("line.csv --objective a^2", "reads no FILE"),
        ("line.csv --bounds w_x=1", "NAME=LOW:HIGH"),
        ("line.csv --bounds w_x=2:1", "not below the high bound"),
        ("line.csv --derived w_x*2", "NAME=FORMULA"),
        ("line.csv --intervals 95", "not a probability"),
        ("line.csv --levels most", "'most' is not a number"),
        ("line.csv --penalty l1=1,l3=2", "penalty.l3: unknown field"),
        ("line.csv --target z", "there is no column 'z'"),
        ("line.csv --model a*x --features x", "--features"),
        ("line.csv --request line.csv", "not valid JSON"),
        ("line.csv --request cluster.json", "cluster: unknown field"),
        # The data is absent too, so these show that paths are checked first.
        ("absent.csv -o nowhere/out.npz", "no folder 'nowhere'"),
        ("absent.csv -o .", "it is a folder"),
        ("absent.csv -o out.csv", ".npz, .json"),
        ("absent.csv --plot out.bmp", ".png"),
        ("absent.csv --plot out.png --plot-kind pie", "no kind 'pie'"),
        ("absent.csv --plot out.png --no-surface", "nothing to draw"),
        ("absent.csv --plot out.png --plot-option band=none", "Add --plot-kind fit"),
        ("absent.csv --plot out.png --plot-kind fit --plot-option band=wide", "band: input should be"),
        ("cluster.json -o ./cluster.json", "it is an input"),
    ],
)
def test_an_error_is_one_message(arguments, message):
    Path("cluster.json").write_text('{"cluster": null}')
    result = run(arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_a_bad_setting_is_one_message():
    with pytest.raises(subprocess.CalledProcessError) as failure:
        process("run", "line.csv", env=os.environ | {"LOSSMAP_MAX_ROWS": "many"}, text=True)
    assert re.fullmatch(r"error: .*LOSSMAP_MAX_ROWS.*\n", failure.value.stderr)


def test_a_file_cannot_send_escape_sequences_to_the_terminal():
    Path("sly.csv").write_text("x,\x1b[2Jy\n" + "1,2\n" * 20)
    assert "\\x1b[2Jy" in run("sly.csv").stderr


def test_standard_input_in_an_ascii_locale():
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = process("run", "-", input="µ,y\n0,1\n1,3\n2,5.5\n".encode(), env=environment)
    assert re.search(rb"w_\\xb5 +2.25 +0.14\n.* R2 = ", result.stdout)


def test_on_a_server(tmp_path):
    with running_server(tmp_path / "store", LOSSMAP_API_KEY="a-long-enough-secret-key") as server:
        found = reply(f"{LINE} --url {server.url} --api-key a-long-enough-secret-key")
        refused = run(f"{LINE} --url {server.url} --api-key wrong")
        for arguments in (groups_file(), "--objective (a-1)^2+b^2-3 --levels 0.9 --derived c=a+b"):
            there = printed(f"{arguments} --url {server.url} --api-key a-long-enough-secret-key")
            assert there.splitlines()[:-1] == printed(arguments).splitlines()[:-1]
    assert found["loss"] == reply(LINE)["loss"]
    assert refused.exit_code == 1
    assert "key" in refused.stderr


def test_help_and_version_load_nothing_heavy():
    result = process("run", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, text=True)
    assert "--grid" in result.stdout
    assert not re.search(r"\| +(numpy|fastapi|rich)$", result.stderr, re.MULTILINE)
    assert process("--version", text=True).stdout == f"lossmap {lossmap.__version__}\n"


def test_the_examples_in_the_manual():
    (script,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/cli.md").read_text(), re.DOTALL)
    setup, *commands = [line for line in script.replace("\\\n", "").splitlines() if line and line[0] != "#"]
    subprocess.run(setup, shell=True, check=True)
    for command in commands:
        assert "Argmin" in printed(command.removeprefix("lossmap run"))


@pytest.mark.parametrize(
    ("name", "options", "loading"),
    [
        ("ex1data1.txt", "", {}),
        ("ex1data2.txt", "", {}),
        ("ex2data1.txt", "", {}),
        ("weight-height.csv", "--target weight", {"skiprows": 1, "usecols": (1, 2)}),
    ],
)
def test_course_files(shared, name, options, loading):
    path = shared / "courses" / name
    *features, y = np.loadtxt(path, delimiter=",", **loading).T
    expected = np.linalg.lstsq(np.column_stack([np.ones_like(y), *features]), y)[0]
    found = reply(f"{shlex.quote(str(path))} {options}")["optimum"]["params"]
    np.testing.assert_allclose(list(found.values()), expected, rtol=1e-8)
