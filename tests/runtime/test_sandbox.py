"""Copying, poisoning, running and restoring leave the user's arrays as they were."""

import contextvars
import sys

import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import interpreter, runtime
from tileworkbench.runtime import sandbox


@ct.kernel
def increment(x, out):
    ct.printf("running\n")
    ct.store(out, (0,), ct.load(x, (0,), (4,)) + 1)


def arrays():
    return torch.ones(8, device=tw.device()), torch.zeros(8, device=tw.device())


def test_a_run_shows_what_was_left_unwritten_and_leaves_no_trace(capsys):
    (x, out), seen = arrays(), []
    with runtime.observe(seen.append):
        result = sandbox.run(increment, (1,), (x, out), poison=lambda launch: launch.may_write).tensors["out"]
    assert result[:4].tolist() == [2] * 4 and sandbox.is_poison(result).tolist() == [False] * 4 + [True] * 4
    assert not (out.any() or seen or runtime.launches_of(x) or capsys.readouterr().out)


@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "float8_e4m3fn", "int8", "uint32", "int64", "bool"])
def test_poison_of_each_dtype(dtype):
    with sandbox.poisoned_allocations():
        empty = torch.empty(2, 3, dtype=getattr(torch, dtype), device=tw.device())
        ones = torch.ones(2, 3, device=tw.device()).to(empty.dtype)
    assert sandbox.is_poison(empty).all() and not sandbox.is_poison(ones).all()
    assert not empty.is_floating_point() or empty.float().isnan().all()


def test_a_computed_nan_is_not_poison():
    assert not sandbox.is_poison(torch.tensor([float("nan"), -float("nan")], device=tw.device())).any()


def test_a_snapshot_gives_back_contents_versions_and_gradients():
    (x, out), host = arrays(), np.zeros(8)[::-2]
    snapshot = sandbox.Snapshot(x.requires_grad_(), out[2:], host)
    ct.launch(None, (1,), increment, (x, out))
    x.sum().backward()
    host += 1
    assert snapshot.contents(out[1::2]).tolist() == [0] * 4 and snapshot.contents(torch.ones(1)) is None
    snapshot.restore()
    assert not (out.any() or host.any() or out._version) and x.grad is None


def test_a_functions_changes_are_undone():
    (x, out), host, state = arrays(), np.zeros(2), torch.get_rng_state()

    def function():
        ct.launch(None, (1,), increment, (x.mul_(2), out))
        host[:] = torch.rand(2).numpy()

    snapshot = sandbox.changes_of(function)
    assert torch.equal(state, torch.get_rng_state())
    function()
    snapshot.restore()
    assert x.tolist() == [1] * 8 and not (out.any() or host.any())


@pytest.mark.parametrize(("options", "first"), [({"keep": True}, 2), ({"blank": lambda array: True}, 1)])
def test_each_replay_starts_afresh(options, first):
    x, _ = arrays()
    replay = sandbox.Replay(runtime.prepare(increment, (1,), (x, x)), **options)
    x.fill_(7)
    for _ in range(2):
        context = replay.context()
        interpreter.execute(replay.launch.compilation.interpreted, replay.values, context)
        assert context.memory.regions[-1].cells(4).view("f4")[0] == first
    assert x.tolist() == [7] * 8


def test_runs_that_overlap_on_two_threads_mute_only_themselves(capsys):
    before, first, second = sys.stdout, sandbox.isolated(), sandbox.isolated()
    one, other = contextvars.Context(), contextvars.Context()
    one.run(first.__enter__)
    other.run(second.__enter__)
    print("heard")
    one.run(first.__exit__, None, None, None)
    other.run(print, "muted")
    other.run(second.__exit__, None, None, None)
    assert sys.stdout is before and capsys.readouterr().out == "heard\n"


def test_a_slice_of_a_tensor_without_memory_is_neither_copied_nor_launched():
    def launch(x):
        ct.launch(None, (1,), increment, sandbox.copy((x[1:], torch.zeros(4))))

    with pytest.raises(ValueError, match="'x' of increment has elements but no memory"):
        torch.func.functionalize(launch)(torch.ones(8))
