"""Assembling the candidates of a search side by side."""

import threading

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench.compiler import assembly
from tileworkbench.speed.search import Candidate, Subject, _assembled


@ct.kernel
def fill(out, TILE: ct.Constant[int]):
    ct.store(out, (ct.bid(0),), ct.full((TILE,), 3.0, ct.float32))


class Fill(Subject):
    device = "cuda"
    try_out = timed = None

    def compile(self, candidate):
        candidate.kernel = tw.compile(fill, (torch.empty(64), candidate.config), backend="tileiras")
        return [candidate.kernel]


@pytest.mark.toolchain
def test_every_candidate_comes_back_assembled_or_with_its_error(monkeypatch):
    ready = {each.config: each for each in _assembled(Fill(), list(map(Candidate, [16, 24, 32])))}
    assert isinstance(ready.pop(24).error, ct.TileTypeError)
    monkeypatch.setattr(assembly, "best_attempt", lambda *args: pytest.fail("assembled again"))
    assert [each.kernel.cubin[1:4] for each in ready.values()] == [b"ELF", b"ELF"]


@pytest.mark.toolchain
def test_leaving_early_ends_the_assemblers():
    before = set(threading.enumerate())
    ready = _assembled(Fill(), list(map(Candidate, [64, 128, 256, 512, 1024, 3])))
    next(ready)
    ready.close()
    for thread in set(threading.enumerate()) - before:
        thread.join(5)
        assert not thread.is_alive()
