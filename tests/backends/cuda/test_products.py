import pytest
import torch

import tileworkbench.tile as ct
from tileworkbench.ir import thread_ops

Size = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO


@ct.kernel
def matmul(a, b, c, M: Size, N: Size, K: Size, TF32: ct.Constant[bool]):
    acc = ct.zeros((M, N), c.dtype)
    for k in range(ct.cdiv(a.shape[1], K)):
        x = ct.load(a, (ct.bid(0), k), (M, K), padding_mode=ZERO)
        y = ct.load(b, (k, ct.bid(1)), (K, N), padding_mode=ZERO)
        if TF32:
            x, y = x.astype(ct.tfloat32), y.astype(ct.tfloat32)
        acc = ct.mma(x, y, acc)
    ct.store(c, (ct.bid(0), ct.bid(1)), acc)


def small(dtype, *shape):
    """Numbers whose products and sums are exact in every type."""
    return torch.randint(0 if dtype is torch.uint8 else -3, 4, shape).to(dtype)


def multiply(agrees, dtype, tile, sizes, *, order="rr", out=torch.float32, tf32=False, arch="sm_90"):
    m, n, k = sizes
    a = small(dtype, m, k) if order[0] == "r" else small(dtype, k, m).T
    b = small(dtype, k, n) if order[1] == "r" else small(dtype, n, k).T
    grid = ct.cdiv(m, tile[0]), ct.cdiv(n, tile[1])
    return agrees(matmul, grid, a, b, torch.zeros(m, n, dtype=out), *tile, tf32, arch=arch)


@pytest.mark.parametrize("order", ["rr", "rc", "cr"])
def test_operands_are_copied_ahead_and_loaded_as_matrices(agrees, count, order):
    compilation = multiply(agrees, torch.float16, (64, 64, 32), (80, 64, 208), order=order)
    assert count(compilation, thread_ops.copy_async) and count(compilation, thread_ops.load_matrices)
    assert count(compilation, thread_ops.mma_fragments) == 2


def test_a_block_of_one_thread_has_shared_memory_too(agrees):
    multiply(agrees, torch.float16, (1, 1, 1), (3, 2, 4))


def test_a_copy_stops_at_a_ragged_edge(agrees, count):
    a, b = small(torch.bfloat16, 20, 48)[:, :43], small(torch.bfloat16, 43, 24)[:, :19]
    compilation = agrees(matmul, (1, 1), a, b, torch.zeros(20, 19), 32, 32, 16, False)
    assert count(compilation, thread_ops.copy_async)


@pytest.mark.parametrize(
    ("dtype", "tile", "sizes", "more"),
    [
        (torch.float16, (128, 128, 64), (128, 128, 128), {"out": torch.float16}),
        (torch.bfloat16, (16, 8, 16), (17, 9, 33), {}),
        (torch.float32, (32, 32, 16), (32, 32, 48), {"tf32": True}),
        (torch.int8, (32, 32, 64), (32, 48, 128), {"out": torch.int32}),
        (torch.uint8, (32, 16, 32), (32, 16, 64), {"out": torch.int32, "order": "rc"}),
        (torch.float8_e4m3fn, (32, 32, 32), (32, 32, 64), {}),
        (torch.float16, (64, 32, 32), (64, 32, 64), {"arch": "sm_75"}),
        (torch.int8, (32, 32, 32), (32, 32, 64), {"out": torch.int32, "arch": "sm_75"}),
    ],
)
def test_each_type_reaches_tensor_cores(agrees, count, dtype, tile, sizes, more):
    assert count(multiply(agrees, dtype, tile, sizes, **more), thread_ops.mma_fragments)


@pytest.mark.parametrize(
    ("dtype", "tile", "more"),
    [
        (torch.float32, (32, 64, 8), {}),
        (torch.float64, (8, 8, 4), {"out": torch.float64}),
        (torch.float16, (2, 4, 8), {}),
        (torch.int8, (4, 4, 4), {"out": torch.int32}),
        (torch.bfloat16, (16, 16, 16), {"arch": "sm_75"}),
    ],
)
def test_other_products_are_multiplied_out(agrees, count, dtype, tile, more):
    assert not count(multiply(agrees, dtype, tile, (9, 11, 19), **more), thread_ops.mma_fragments)


def test_a_batched_product(agrees):
    @ct.kernel
    def batched(a, b, c):
        product = ct.mma(
            ct.load(a, (0, 0, 0), (4, 32, 16)),
            ct.load(b, (0, 0, 0), (4, 16, 16)),
            ct.ones((4, 32, 16), ct.float32),
        )
        ct.store(c, (0, 0, 0), product)

    agrees(
        batched,
        (1,),
        small(torch.float16, 4, 32, 16),
        small(torch.float16, 4, 16, 16),
        torch.zeros(4, 32, 16),
    )


def test_attention_keeps_its_scores_in_registers(agrees):
    @ct.kernel
    def attend(q, k, v, out):
        queries, acc = ct.load(q, (0, 0), (64, 32)), ct.zeros((64, 32), ct.float32)
        mass = ct.zeros((64, 1), ct.float32)
        for j in range(k.shape[0] // 32):
            scores = ct.mma(queries, ct.load(k, (j, 0), (32, 32)).transpose(), ct.zeros((64, 32), ct.float32))
            weights = ct.exp(scores / 8)
            mass += ct.sum(weights, 1, keepdims=True)
            acc = ct.mma(weights.astype(v.dtype), ct.load(v, (j, 0), (32, 32)), acc)
        ct.store(out, (0, 0), acc / mass)

    q, k, v = (torch.randn(n, 32).half() for n in (64, 96, 96))
    compilation = agrees(attend, (1,), q, k, v, torch.zeros(64, 32), tolerance=2e-3)
    assert all(
        "weights" not in each.op.loc.source()
        for each in compilation.stages[-1].function.exchanges
        if each.shape == (64, 32) and each.element.bits == 32
    )
