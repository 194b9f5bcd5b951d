"""Small kernels and inputs for the tests of checking, timing and tuning."""

from types import SimpleNamespace

import pytest
import torch

import tileworkbench.tile as ct

ZERO = ct.PaddingMode.ZERO


@ct.kernel
def add(x, y, out, TILE: ct.Constant[int]):
    i = ct.bid(0)
    ct.store(out, (i,), ct.load(x, (i,), (TILE,)) + ct.load(y, (i,), (TILE,)))


@ct.kernel
def increment(x, TILE: ct.Constant[int]):
    ct.store(x, (ct.bid(0),), ct.load(x, (ct.bid(0),), (TILE,)) + 1)


@ct.kernel
def atomic_total(x, out, TILE: ct.Constant[int]):
    ct.atomic_add(out, 0, ct.sum(ct.load(x, (ct.bid(0),), (TILE,), padding_mode=ZERO)))


@ct.kernel
def scatter_double(x, out, TILE: ct.Constant[int]):
    at = ct.bid(0) * TILE + ct.arange(TILE, dtype=ct.int32)
    ct.scatter(out, at, 2 * ct.gather(x, at))


@ct.kernel
def matmul(a, b, out, TILE: ct.Constant[int], TF32: ct.Constant[bool]):
    i, j = ct.bid(0), ct.bid(1)
    total = ct.zeros((TILE, TILE), ct.float32)
    for k in range(ct.num_tiles(a, 1, (TILE, TILE))):
        left = ct.load(a, (i, k), (TILE, TILE), padding_mode=ZERO)
        right = ct.load(b, (k, j), (TILE, TILE), padding_mode=ZERO)
        if TF32:
            left, right = left.astype(ct.tfloat32), right.astype(ct.tfloat32)
        total = ct.mma(left, right, total)
    ct.store(out, (i, j), total.astype(out.dtype))


@ct.kernel
def softmax(x, out, N: ct.Constant[int], PADDING: ct.Constant[ct.PaddingMode]):
    row = ct.load(x, (ct.bid(0), 0), (1, N), padding_mode=PADDING)
    e = ct.exp(row - ct.max(row, axis=1, keepdims=True))
    ct.store(out, (ct.bid(0), 0), e / ct.sum(e, axis=1, keepdims=True))


@pytest.fixture
def kernels():
    return SimpleNamespace(
        **{name: value for name, value in globals().items() if isinstance(value, ct.kernel)}
    )


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def randn(device):
    generator = torch.Generator().manual_seed(0)
    return lambda *shape, dtype=torch.float32: torch.randn(shape, generator=generator).to(device, dtype)
