"""The report of `lossmap check`: on this machine, with a back end that is wrong, and on an emulated card."""

import re
import sys

import pytest
from typer.testing import CliRunner

from lossmap_cli.check import report
from lossmap_cli.main import app
from lossmap_kernels import backends
from lossmap_kernels.backends.numpy import NumpyBackend


class Faulty(NumpyBackend):
    """Off in the ninth digit of its tall kernels, and unable to compile a wide one in float32."""

    name = "cpu"

    def bind(self, program, columns, scalars):
        if program.dtype == "float32" and not program.tall:
            raise RuntimeError("no such\ninstruction")
        kernel = super().bind(program, columns, scalars)
        return lambda *points: kernel(*points) * (1 + 1e-9 * program.tall)


def sections(capsys):
    return {text.split(":")[0]: text for text in capsys.readouterr().out.split("\n\n")}


def test_it_compares_and_times_what_is_here_and_explains_what_is_not(capsys, monkeypatch):
    monkeypatch.setitem(backends._probed, "cuda", "no driver")
    assert report()
    said = sections(capsys)
    assert said["cuda"] == "cuda: not available: no driver"
    assert said["cpu"].startswith("cpu: agrees with numpy in all 18 comparisons")
    for name in ("cpu", "numpy"):
        assert len(re.findall(r"float\d\d +[\d,]+ million rows", said[name])) == 2
    assert "auto takes cpu.\n" in said


def test_it_says_what_to_install(capsys, monkeypatch):
    monkeypatch.setattr(backends, "_probed", {"cpu": "ModuleNotFoundError: No module named 'llvmlite'"})
    monkeypatch.setattr("lossmap_kernels.backends.cuda.find_spec", lambda name: None)
    monkeypatch.setitem(sys.modules, "lossmap_kernels.backends.cuda.device", None)
    assert report()
    said = sections(capsys)
    assert 'pip install ".[cuda13]"' in said["cuda"] and "pip install ." in said["cpu"]


def test_it_names_each_kernel_that_is_wrong_and_gives_no_speed(capsys, monkeypatch):
    monkeypatch.setattr(backends, "_probed", {"cuda": "no driver", "cpu": Faulty()})
    assert not report()
    said = sections(capsys)["cpu"]
    assert re.search(r"tall, float64 +FAILED: it differs from numpy by 1.0e-09", said)
    assert re.search(r"wide, float32 +FAILED: RuntimeError: no such instruction", said)
    assert re.search(r"wide, float64 +equal", said)
    assert "million" not in said


@pytest.mark.parametrize(("cpu", "status"), [("absent", 0), (Faulty(), 1)])
def test_the_command_fails_only_for_a_wrong_answer(monkeypatch, cpu, status):
    monkeypatch.setattr(backends, "_probed", {"cuda": "no driver", "cpu": cpu})
    result = CliRunner().invoke(app, ["check"])
    assert result.exit_code == status and "numpy: the reference" in result.output


@pytest.mark.gpu
@pytest.mark.quick
def test_a_card_agrees_in_every_kind_of_kernel(card, capsys):
    assert report()
    said = sections(capsys)["cuda"]
    assert said.startswith("cuda: agrees with numpy in all 18 comparisons")
    assert "sm_90, 132 multiprocessors, 80.0 GiB" in said


@pytest.mark.gpu
@pytest.mark.quick
def test_a_card_that_fails_its_trial_is_reported_as_wrong_and_not_as_absent(card, capsys):
    card.runs_kernels = False
    assert not report()
    assert sections(capsys)["cuda"].startswith("cuda: FAILED: it failed the trial 'wide, hoisted, float64'")
