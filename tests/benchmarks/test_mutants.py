"""A seeded sample of `benchmarks/mutants.py`."""

import importlib
import random
from pathlib import Path

import pytest

from tests.small_kernels import device  # noqa: F401

SUBJECTS = ["softmax", "layer norm", "matmul", "decode attention", "7: column sums", "8: backward"]


@pytest.fixture
def mutants(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("mutants")


@pytest.mark.parametrize("subject", SUBJECTS)
def test_the_right_kernel_is_green_and_no_wrong_mutant_is(mutants, subject, device):  # noqa: F811
    assert mutants.right_statuses(subject, device) == ("passed", "passed")
    edits, wrong = mutants.setup(subject, "cpu").mutants, 0
    for number in random.Random(0).sample(range(len(edits)), len(edits)):
        if device != "cpu" and mutants.reason_to_stay(subject, number):
            continue
        word, *statuses = mutants.outcome(subject, number, device)
        assert "passed" not in statuses, edits[number][0]
        if (wrong := wrong + (word == "wrong")) == (8 if device == "cpu" else 2):
            return
    pytest.fail("too few of the mutants are wrong")


def test_a_mutant_whose_index_comes_from_a_division_by_zero_is_kept_from_the_gpu(mutants):
    edits = [text for text, _ in mutants.setup("batched matmul", "cpu").mutants]
    number = edits.index("banded, line 4: down - band * BAND -> band * BAND")
    assert mutants.reason_to_stay("batched matmul", number) == "undefined"
