import threading

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench.compiler import assembly
from tileworkbench.speed.search import Candidate, _assembled


@ct.kernel
def fill(out, TILE: ct.Constant[int]):
    ct.store(out, (ct.bid(0),), ct.full((TILE,), 3.0, ct.float32))


def candidates(tiles):
    return [Candidate(tile, fill, (1,), lambda tile=tile: (torch.empty(64), tile)) for tile in tiles]


@pytest.mark.toolchain
def test_every_candidate_comes_back_assembled_or_with_its_error(monkeypatch):
    ready = {candidate.config: candidate for candidate in _assembled(candidates([16, 24, 32]), True)}
    assert isinstance(ready.pop(24).error, ct.TileTypeError)
    monkeypatch.setattr(assembly, "best_attempt", lambda *args: pytest.fail("assembled again"))
    assert [tw.compile(fill, each.make_args()).cubin[1:4] for each in ready.values()] == [b"ELF", b"ELF"]


@pytest.mark.toolchain
def test_leaving_early_ends_the_assemblers():
    before = set(threading.enumerate())
    ready = _assembled(candidates([64, 128, 256, 512, 1024, 3]), True)
    next(ready)
    ready.close()
    for thread in set(threading.enumerate()) - before:
        thread.join(5)
        assert not thread.is_alive()
