import dataclasses
import types

import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import runtime
from tileworkbench.runtime import devices

X = torch.zeros(8)


@ct.kernel
def add(x, amount):
    ct.store(x, (ct.bid(0),), ct.load(x, (ct.bid(0),), (4,)) + amount)


def test_host_arrays_of_every_kind_are_updated_in_place():
    tensor, array, exported = (
        torch.zeros(8, requires_grad=True),
        np.zeros(16, "f4"),
        torch.zeros(8).bfloat16(),
    )
    dlpack = types.SimpleNamespace(
        __dlpack__=exported.__dlpack__, __dlpack_device__=exported.__dlpack_device__
    )
    for x in (tensor, array[::2], dlpack):
        ct.launch(None, (2,), add, (x, True))
    assert tensor.tolist() == exported.tolist() == [1] * 8 and array.tolist() == [1, 0] * 8


def test_dataclass_arguments():
    @dataclasses.dataclass(frozen=True)
    class Job:
        out: object
        value: float

    @ct.kernel
    def fill(job, dtype: ct.Constant):
        ct.store(job.out, (0,), ct.full((8,), job.value, dtype))

    out = torch.zeros(8)
    ct.launch(None, (1,), fill, (Job(out, 2.5), torch.float16))
    assert out.tolist() == [2.5] * 8


@pytest.mark.parametrize(
    ("call", "error", "advice"),
    [
        ((None, (8 / 4,), add, (X, 1)), TypeError, "ct.cdiv"),
        ((None, 2, add, (X, 1)), TypeError, r"such as \(2,\)"),
        ((None, (-1,), add, (X, 1)), ValueError, "negative"),
        ((None, (1, 1, 1, 1), add, (X, 1)), ValueError, "at most 3"),
        ((None, (2**24,), add, (X, 1)), ValueError, "larger tiles"),
        ((None, (1,), add, (X,)), TypeError, "add a value for 'amount'"),
        ((None, (1,), add, (X, 1, 2)), TypeError, "remove 1"),
        ((None, (1,), add, X), TypeError, r"as a tuple, \(x, amount\)"),
        ((None, (1,), add.function, (X, 1)), TypeError, "put @ct.kernel"),
        (((1,), add, (X, 1)), TypeError, r"\(stream, grid, kernel, args\)"),
        (("cuda", (1,), add, (X, 1)), TypeError, "or None for the current one"),
        ((None, (1,), add, X, 1), TypeError, "as one tuple"),
        ((None, (1,), add, (X, X.to("meta"))), ValueError, "'x' is on cpu but 'amount' is on meta"),
        ((None, (1,), add, (X.to("meta"), 1)), ValueError, "not on meta"),
    ],
)
def test_a_bad_launch_gets_one_sentence(call, error, advice):
    with pytest.raises(error, match=advice) as caught:
        ct.launch(*call)
    assert "\n" not in str(caught.value) and not X.any()


def test_calling_a_kernel_says_how_to_launch_it():
    with pytest.raises(TypeError, match=r"ct.launch\(None, grid, add, args\)"):
        add[(1,)](X, 1)


def test_an_empty_grid_runs_nothing():
    ct.launch(None, (0,), add, (X, 1))
    assert not X.any()


def test_compilations_are_shared_until_a_closure_cell_changes():
    step = 1

    @ct.kernel
    def kernel(x):
        ct.store(x, (0,), ct.load(x, (0,), (8,)) + step)

    x = torch.zeros(8)
    first = tw.compile(kernel, (x,))
    assert tw.compile(kernel, (torch.ones(24),)) is first
    step = 5
    ct.launch(None, (1,), kernel, (x,))
    assert x[0] == 5 and tw.compile(kernel, (x,)) is not first


def test_observers_nest_pause_and_cancel():
    x, outer, inner = torch.zeros(8), [], []
    with runtime.observe(lambda launch: outer.append((launch.device, launch.values[-1], x[0].item()))):
        ct.launch(None, (1,), add, (x, 1))
        with runtime.observe(None), runtime.observe(inner.append):
            ct.launch(None, (1,), add, (x, 2))
        with runtime.observe(lambda launch: 1 / 0), pytest.raises(ZeroDivisionError):
            ct.launch(None, (1,), add, (x, 4))
    assert outer == [("cpu", 1, 0), ("cpu", 4, 3)] and len(inner) == 1 and x[0] == 3
    assert [launch.values[-1] for launch in runtime.launches_of(x)] == [1]


def test_compile_options_reach_launches():
    seen = []
    with runtime.compile_options(arch="sm_120", bytecode_version="13.2"), runtime.observe(seen.append):
        ct.launch(None, (1,), add, (torch.zeros(8), 1))
    assert (seen[0].compilation.arch, str(seen[0].compilation.bytecode_version)) == ("sm_120", "13.2")


@pytest.mark.parametrize(
    ("gpu", "sentence"),
    [
        (devices.Gpu(0, "V100", "sm_70", 12040), "The V100 is sm_70, and tile kernels run on sm_"),
        (devices.Gpu(0, "H100", "sm_90", 11080), "supports CUDA 11.8, and tile kernels need 1"),
    ],
)
def test_an_unsupported_gpu_means_the_interpreter(monkeypatch, gpu, sentence):
    monkeypatch.setattr(devices, "current_gpu", lambda: gpu)
    with pytest.warns(UserWarning, match=f"{sentence}.*run on the interpreter"):
        assert tw.device() == "cpu"


def test_torch_compile_breaks_its_graph_at_a_launch():
    @torch.compile(backend="eager")
    def model(x):
        y = x + 1
        ct.launch(None, (2,), add, (y, 2.0))
        return y * 3

    assert model(torch.ones(8, device=tw.device())).tolist() == [12] * 8


def test_only_the_arrays_that_a_store_can_reach_count_as_written():
    def chosen(first, second, flag, i):
        if flag:
            if i > 1:
                return first
            i = 0
        return second

    @ct.kernel
    def kernel(x, sliced, viewed, raw, scattered, counted, either, other, listed, unused, flag):
        tile, index = ct.load(x, (0,), (4,)), ct.arange(4, dtype=ct.int32)
        ct.store(sliced.slice(0, 4, 8), (0,), tile)
        viewed.tiled_view((4,)).store((0,), tile)
        raw.get_raw_memory().store_offset(index, tile)
        ct.scatter(scattered, index, tile)
        ct.atomic_add(counted, index, tile)
        for i in range(len(listed)):
            ct.store(chosen(either, other, flag, i), (i,), ct.load(listed[i], (0,), (4,)))

    launch = runtime.prepare(kernel, (1,), (*[X] * 8, [X], X, True))
    assert launch.may_write == ["sliced", "viewed", "raw", "scattered", "counted", "either", "other"]
