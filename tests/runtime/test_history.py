"""A script's launches can be recalled from their arrays, whatever else has run."""

import dataclasses
import weakref

import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import runtime
from tileworkbench.runtime import history


@ct.kernel
def shift(x, out, amount):
    ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (4,)) + amount)


def zeros(*shape):
    return torch.zeros(*shape, device=tw.device())


def amounts(array):
    return [launch.args[2] for launch in runtime.launches_of(array)]


def test_unrelated_launches_evict_nothing_and_are_forgotten_with_their_arrays(monkeypatch):
    monkeypatch.setattr(history, "logs", {})
    monkeypatch.setattr(history, "_limit", 8)
    monkeypatch.setattr(history, "_FEWEST_BEFORE_PRUNING", 8)
    x, scratch, out = zeros(8), zeros(8), zeros(8)
    ct.launch(None, (2,), shift, (x, scratch, 1))
    ct.launch(None, (2,), shift, (scratch, out, 2))
    del x, scratch
    for offset in range(100):
        other = zeros(512)[4 * offset :][:8]
        ct.launch(None, (2,), shift, (other, other, 3))
    (last,) = runtime.launches_of(out)
    assert last.freed and last.args[0] is None and list(last.tensors) == ["out"]
    assert amounts(last.memories["x"]) == [1, 2] and len(history.logs) < 20


def test_parts_repeats_and_empty_grids():
    x, out = zeros(8), zeros(16)
    for grid, part, amount in [
        (2, out[:8], 1),
        (2, out[8:], 2),
        (2, out[:8], 3),
        (2, out[:8], 1),
        (0, out[8:], 4),
    ]:
        ct.launch(None, (grid,), shift, (x, part, amount))
    with runtime.hidden():
        ct.launch(None, (2,), shift, (x, out[:8], 5))
    assert amounts(out) == [2, 3, 1, 4] and amounts(out[8:]) == [2, 4]


@pytest.mark.parametrize("make", [torch.zeros, np.zeros])
def test_a_temporary_view_is_revived_and_nothing_is_kept_alive(make):
    out = make((2, 4))
    ct.launch(None, (2,), shift, (out.reshape(-1), out.reshape(-1), 1))
    assert runtime.launches_of(out[1])[0].tensors["out"].tolist() == [1] * 8
    reference = weakref.ref(out)
    del out
    assert reference() is None and not runtime.launches_of(make((2, 4)))


def test_nested_arguments_come_back():
    @dataclasses.dataclass(frozen=True)
    class Job:
        outs: list
        value: float

    @ct.kernel
    def fill(job, pair, TILE: ct.Constant[int]):
        ct.store(job.outs[1], (0,), ct.load(pair[0], (0,), (TILE,)) + job.value + pair[1])

    x, outs, seen = zeros(4), [zeros(4), zeros(4)], []
    with runtime.observe(seen.append):
        ct.launch(None, (1,), fill, (Job(outs, 2.5), (x, 7), 4))
    (launch,) = runtime.launches_of(outs[1])
    job, (same, seven), tile = launch.args
    assert (job.value, seven, tile) == (2.5, 7, 4) and same.is_set_to(x) and job.outs[1].is_set_to(outs[1])
    assert (launch.number, launch.memories, launch.values) == (
        seen[0].number,
        seen[0].memories,
        seen[0].values,
    )
    assert launch.may_write == ["job.outs[0]", "job.outs[1]"]
