"""Each mix gives the right answer or says why it has no meaning, and no field is passed over.

The suite tries every field alone, and a seeded sample of the pairs. With `MIXES=9999` it tries them all.
"""

import os
import re

import pytest

import lossmap
from lossmap.engine.kinds import KINDS
from lossmap.schema.request import Request
from lossmap_kernels.symbolic.losses import LOSSES
from tests.service.combinations.checks import check
from tests.service.combinations.choices import choices
from tests.service.combinations.mixes import Mix, pairs, singles
from tests.service.combinations.subjects import SUBJECTS

COUNT = int(os.environ.get("MIXES", 12))
REGRESSIONS = [
    "formula, bounds=axis, intervals=level, derived=one",
    "function, loss=log_loss, profile=rest",
    "formula, loss=mae, grid=line, profile=rest",
    "logistic, loss=mae, grid=chosen, profile=rest",
]
"""Each of these once gave a wrong answer."""


def test_every_field_kind_and_loss_has_an_entry():
    offered = choices(SUBJECTS["formula"])
    assert offered.keys() == {*Request.model_fields, "test_data"}
    assert {subject.kind for subject in SUBJECTS.values()} == KINDS.keys()
    assert offered["loss"].keys() == LOSSES.keys() - {"nll"} | {"own"}, "nll is the density's own"


def is_right_or_refused(mix, folder):
    if not (faults := mix.faults()):
        check(mix, lossmap.compute(**mix.arguments(folder)))
        return
    with pytest.raises(lossmap.InputError) as refusal:
        lossmap.compute(**mix.arguments(folder))
    assert re.match(r"\w+", str(refusal.value))[0] in faults


@pytest.mark.parametrize("text", REGRESSIONS)
def test_a_chosen_mix(text, tmp_path):
    is_right_or_refused(Mix(text), tmp_path)


NAMES = [pytest.param(name, marks=[pytest.mark.references] * (name == "torch")) for name in SUBJECTS]


@pytest.mark.parametrize("name", NAMES)
def test_each_mix_is_right_or_refused_with_a_reason(name, tmp_path):
    for text in [*singles(name), *pairs(name, COUNT)]:
        try:
            is_right_or_refused(Mix(text), tmp_path)
        except (Exception, pytest.fail.Exception) as error:
            error.add_note(f"in the mix {text!r}")
            raise
