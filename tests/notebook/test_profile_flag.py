"""`%%tile --profile`."""

import pytest

import tileworkbench as tw

pytestmark = pytest.mark.xdist_group("profiler")

CELL = """
import torch

@ct.kernel
def column(x, out):
    tile = ct.load(x, (0, ct.bid(0)), (256, 1))
    ct.store(out, (ct.bid(0),), ct.sum(tile, axis=0))

x, out = torch.ones(256, 64, device=tw.device()), torch.empty(64, device=tw.device())
for _ in range(2):
    ct.launch(None, (64,), column, (x, out))
"""


@pytest.mark.parametrize("flag", ["--profile", "--counters"])
def test_the_launches_of_a_cell_are_profiled(flag):
    report = tw.run_cell(CELL, flag)
    [evidence] = report.profile.launches
    assert (evidence.kernel, evidence.launches, report.kernels[0].count) == ("column", 2, 2)
    [load] = [record for record in report.profile.records() if record["bytes"] > 1000]
    assert load["source"].startswith("tile = ct.load") and load["sectors"] == 2 * 256 * 64
    assert list(report.heats) == report.compilations
    assert not report.profiler.taken, "the copies are let go"


def test_a_cell_that_raises_is_not_profiled():
    report = tw.run_cell(CELL + "1 / 0", "--profile")
    assert isinstance(report.error, ZeroDivisionError) and report.profile is None and not report.heats
