"""The stages `reverse` and `prefetch`, which only change what the caches hold."""

import dataclasses

import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import interpreter, runtime
from tileworkbench.backends.cuda.tiles import l2_prefetch
from tileworkbench.ir import ops, thread_ops

ZERO = ct.PaddingMode.ZERO


def stage(compilation, name):
    return next(each for each in compilation.stages if each.name == name)


def is_reversed(compilation):
    return any(remark.kind == "applied" for remark in stage(compilation, "reverse").remarks)


def first_pass(x):
    total = ct.zeros((32,), x.dtype)
    for j in range(ct.cdiv(x.shape[0], 32)):
        total += ct.load(x, j, (32,), padding_mode=ZERO)
    return total


@pytest.mark.parametrize(
    "bounds", [(0, 10, 1), (1, 10, 3), (2, 9, 3), (4, 5, 2**31 - 9), (5, 5, 1), (7, 2, 1)]
)
def test_a_second_pass_runs_backwards_over_the_same_iterations(agrees, bounds):
    @ct.kernel
    def centre(x, out, start, stop, step):
        total = first_pass(x)
        for j in range(start, stop, step):
            ct.store(out, j, ct.load(x, j, (32,)) * j - total)

    x = torch.randint(99, (315,), dtype=torch.int32)
    assert is_reversed(agrees(centre, (1,), x, torch.zeros_like(x), *bounds))


@pytest.mark.parametrize("tie", ["total", "place", "neighbour", "atomic"])
def test_a_second_pass_keeps_an_order_that_matters(agrees, tie):
    @ct.kernel
    def ordered(x, out):
        total = first_pass(x)
        for j in range(ct.cdiv(x.shape[0], 32) - 1):
            tile = ct.load(x, j, (32,)) + total
            if ct.static_eval(tie == "total"):
                total = tile
                ct.store(out, j, tile)
            elif ct.static_eval(tie == "place"):
                ct.store(out, 0, tile)
            elif ct.static_eval(tie == "neighbour"):
                ct.store(x, j + 1, tile)
            else:
                ct.atomic_xchg(out, ct.arange(32, dtype=ct.int32), tile)

    x = torch.randint(99, (320,), dtype=torch.int32)
    assert not is_reversed(agrees(ordered, (1,), x, torch.zeros_like(x)))


@pytest.mark.parametrize("source", ["same", "next", "wider", "gathered", "sliced"])
def test_a_second_pass_still_works_in_place(source):
    @ct.kernel
    def centre(x, out):
        total = first_pass(x)
        for j in range(4):
            if ct.static_eval(source == "wider"):
                tile = ct.sum(ct.load(x, j, (64,)).reshape((32, 2)), 1)
            elif ct.static_eval(source == "gathered"):
                tile = ct.gather(x, 32 * j + 5 + ct.arange(32, dtype=ct.int32))
            elif ct.static_eval(source == "sliced"):
                tile = ct.load(x.slice(0, 32, 320), j, (32,))
            else:
                tile = ct.load(x, j + 1 if source == "next" else j, (32,))
            ct.store(out, j, tile - total)

    x = torch.randint(99, (320,), dtype=torch.int32)
    compilation = tw.compile(centre, (x, x), backend="cuda")
    results = x.clone(), x.clone()
    for function, y in zip((compilation.interpreted, compilation.stages[-1].function), results):
        interpreter.run(function, (1,), *runtime.host_arguments(centre, (y, y)))
    assert torch.equal(*results) and is_reversed(compilation) == (source == "same")


@pytest.fixture
def prefetched(monkeypatch):
    """The elements of the first argument that the thread IR prefetches, in rising order."""

    def run(compilation, kernel, grid, *args):
        found, not_yet_run = [], dataclasses.replace(compilation.stages[-1].function)

        def record(op):
            def step(batch, context):
                addresses, mask = np.broadcast_arrays(*(batch.values[x] for x in op.operands))
                on_host = context.memory.addresses(addresses[mask])
                found.extend((on_host - args[0].data_ptr()) // args[0].element_size())

            return step

        monkeypatch.setitem(interpreter.steps._SPECIAL, thread_ops.prefetch, record)
        interpreter.run(not_yet_run, grid, *runtime.host_arguments(kernel, args))
        return sorted(found)

    return run


@pytest.mark.parametrize("grid", [(12, 1, 1), (4, 3, 1), (2, 3, 2)])
def test_each_block_but_the_first_few_has_its_lines_prefetched_once(agrees, prefetched, monkeypatch, grid):
    @ct.kernel
    def centre(x, out):
        at = (ct.bid(2), ct.bid(1), ct.bid(0), 0)
        row = ct.load(x, at, (1, 1, 1, 256), padding_mode=ZERO)
        ct.store(out, at, row - ct.max(row))

    monkeypatch.setattr(l2_prefetch, "_BYTES_AHEAD", 5 * 256 * 4)
    x = torch.randn(*grid[::-1], 160)
    compilation = agrees(centre, grid, x, out := torch.zeros_like(x))
    assert prefetched(compilation, centre, grid, x, out) == list(range(5 * 160, 12 * 160, 32))


def test_a_loop_prefetches_only_iterations_that_exist(agrees, prefetched):
    @ct.kernel
    def peak(x, out, tiles):
        total = ct.zeros((), ct.float32)
        for j in range(tiles):
            total = total * 0.5 + ct.max(ct.load(x, j, (4096,), check_bounds=False).astype(ct.float32))
        ct.store(out, 0, total)

    args = torch.randn(9 * 4096 + 1).half()[1:], torch.zeros(1), 9
    lines = prefetched(agrees(peak, (1,), *args), peak, (1,), *args)
    assert lines[0] >= 4096 and lines == list(range(lines[0], 9 * 4096, 64))


@pytest.mark.parametrize(("arch", "inputs", "expected"), [("sm_90", 1, 1), ("sm_90", 2, 0), ("sm_86", 1, 0)])
def test_only_a_lone_input_is_prefetched_and_only_into_a_large_cache(count, arch, inputs, expected):
    @ct.kernel
    def squash(x, y, out):
        tile = ct.load(x, ct.bid(0), (1024,)) + (ct.load(y, ct.bid(0), (1024,)) if inputs == 2 else 0)
        ct.store(out, ct.bid(0), ct.tanh(tile))

    compilation = tw.compile(squash, tuple(torch.empty(3, 4096)), backend="cuda", arch=arch)
    assert count(compilation, thread_ops.prefetch) == expected
    assert ("prefetch.global.L2" in compilation.cuda) == expected


def test_no_address_is_prefetched_past_the_test_that_keeps_it_inside(agrees, count):
    @ct.kernel
    def guarded(x, out, blocks):
        if ct.bid(0) >= blocks:
            return
        ct.store(out, ct.bid(0), ct.exp2(ct.tanh(ct.load(x, ct.bid(0), (1024,), check_bounds=False))))

    compilation = agrees(guarded, (4,), torch.randn(2048), torch.zeros(2048), 2, tolerance=1e-5)
    assert count(compilation, ops.if_) and not count(compilation, thread_ops.prefetch)
