"""Zeros, NaNs and subnormals give one answer on the interpreter and on both back ends."""

import math

import pytest
import torch

import tileworkbench.tile as ct
from tileworkbench import runtime

NAN, INF = math.nan, math.inf


@pytest.fixture(params=["cpu", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda", "tileiras"))])
def device(request):
    with runtime.compile_options(backend=None if request.param == "cpu" else request.param):
        yield "cpu" if request.param == "cpu" else "cuda"


@ct.kernel
def reductions(x, out, N: ct.Constant[int]):
    t = ct.load(x, (ct.bid(0), 0), (1, N))
    results = ct.max(t), ct.min(t), ct.sum(t), ct.cumsum(t, 1).extract((0, N - 1), ()), ct.argmax(t)
    ct.store(out, (ct.bid(0), 0), ct.astile(((*results, 0, 0, 0),), dtype=out.dtype))


@pytest.mark.parametrize(
    ("dtype", "size"), [(torch.float32, 4), (torch.float32, 512), (torch.bfloat16, 1024)]
)
def test_reductions(dtype, size, device):
    # The first element and all the others; then max, min, sum, the end of cumsum, and argmax.
    rows = [
        (0.0, -0.0, [0.0, -0.0, 0.0, 0.0, 0.0]),
        (-0.0, 0.0, [0.0, -0.0, 0.0, 0.0, 0.0]),
        (-0.0, -0.0, [-0.0, -0.0, -0.0, -0.0, 0.0]),
        (NAN, -0.0, [-0.0, -0.0, NAN, NAN, 1.0]),
        (-NAN, 0.0, [0.0, 0.0, NAN, NAN, 1.0]),
        (NAN, NAN, [NAN, NAN, NAN, NAN, 0.0]),
        (NAN, -INF, [-INF, -INF, NAN, NAN, 1.0]),
    ]
    x = torch.tensor([[first] + [rest] * (size - 1) for first, rest, _ in rows], dtype=dtype, device=device)
    out = torch.ones(len(rows), 5, device=device)
    ct.launch(None, (len(rows),), reductions, (x, out, size))
    assert repr(out.tolist()) == repr([expected for *_, expected in rows])


@ct.kernel
def accumulate(x, update, old):
    ct.store(old, 0, ct.atomic_add(x, ct.arange(4, dtype=ct.int32), ct.load(update, 0, 4)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_only_float32_atomics_flush_subnormals(dtype, device):
    tiny = torch.finfo(dtype).tiny
    before, update = [0.5, 1.5, -1.5, 1.0], [0.5, -1.0, 1.0, 0.5]
    x, update = (torch.tensor(each, dtype=dtype).mul(tiny).to(device) for each in (before, update))
    old = torch.empty_like(x)
    ct.launch(None, (1,), accumulate, (x, update, old))
    expected = [0.0, 0.0, -0.0, 1.0] if dtype is torch.float32 else [1.0, 0.5, -0.5, 1.5]
    assert repr([each / tiny for each in x.tolist()]) == repr(expected)
    assert [each / tiny for each in old.tolist()] == before


@ct.kernel
def copy_and_overwrite(x, out, i):
    ct.store(out, (0, 0), ct.load(x, (i, 0), (64, 64), padding_mode=ct.PaddingMode.ZERO))
    ct.store(x, (i, 0), ct.zeros((64, 64), x.dtype))


@pytest.mark.filterwarnings("ignore:.*wholly outside")
def test_a_tile_wholly_outside_is_padded_or_dropped(device):
    whole = torch.ones(256, 64, device=device)
    with runtime.guarded():
        for index in 2, -1, 2**25, 2**31 - 1:
            out = torch.ones(64, 64, device=device)
            ct.launch(None, (1,), copy_and_overwrite, (whole[64:192], out, index))
            assert whole.all() and not out.any(), index
