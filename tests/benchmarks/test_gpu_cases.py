"""The GPU benchmark's cases are right, its judge sees one wrong element, and its summary is fair."""

import importlib
from pathlib import Path

import pytest
import torch


@pytest.fixture
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module


@pytest.mark.parametrize("name", ["everyday", "everyday_more", "everyday_third", "everyday_fourth", "unseen"])
def test_everyday_kernels_match_torch_on_the_interpreter(benchmarks, name):
    everyday = benchmarks(f"gpu_sets.{name}")
    for case in everyday.cases():
        inputs = case.make_inputs("cpu")
        actual, expected = case.run(everyday, inputs), case.reference(*inputs)
        assert case.share_of_tolerance(actual, expected) <= 1, case.name
        first = benchmarks("gpu_cases").tensors(actual)[0].view(-1)
        first[-1] = -100 if first[-1].item() > 0 else 100
        assert case.share_of_tolerance(actual, expected) > 1, case.name


def test_one_wrong_truth_value_is_too_many(benchmarks):
    mask = torch.tensor([True, False])
    assert benchmarks("gpu_cases").worst_error(mask, torch.ones_like(mask)) > 1


def test_the_summary_takes_the_better_rival_and_counts_failures(benchmarks):
    times = [{"cuda": 10, "torch": 40, "torch.compile": 20}, {"cuda": 10, "torch": 5, "torch.compile": 30}]
    records = [{"us": us} for us in [*times, {"torch": 1, "torch.compile": 1}]]
    row = next(benchmarks("gpu_report").summary("everyday", records))
    assert row[2:] == ("the better of torch and torch.compile", "2 of 3", "1.25×", "1.00×", "0.50×", "2.00×")
