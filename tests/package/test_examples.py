"""The examples in the docstrings of `tw.*` run, and print what they say."""

import doctest

import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct

NAMES = {"ct": ct, "tw": tw, "np": np, "torch": torch}
EXAMPLES = {
    test.name: test
    for name in tw.__all__
    for test in doctest.DocTestFinder().find(getattr(tw, name), f"tw.{name}", globs=NAMES)
    if test.examples
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(EXAMPLES[name]).failed == 0


def test_the_main_functions_have_examples():
    assert {
        f"tw.{name}" for name in ("compile", "check", "debug", "bench", "sweep", "tune")
    } <= EXAMPLES.keys()
