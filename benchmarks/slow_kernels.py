"""Eight kernels, each made slow in one way. A comment names the cause on the line that has it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import tileworkbench.tile as ct

Size = ct.Constant[int]


class Launch(NamedTuple):
    kernel: ct.kernel
    grid: tuple[int, ...]
    args: tuple[Any, ...]


@ct.kernel
def column_sums(x: ct.Array, out: ct.Array, N: Size) -> None:
    column = ct.load(x, (0, ct.bid(0)), (N, 1))  # strided-access
    total = ct.sum(column, axis=0)
    ct.store(out, (ct.bid(0),), total)


@ct.kernel(num_worker_warps=4)
def wide_matmul(a: ct.Array, b: ct.Array, out: ct.Array, M: Size, N: Size, K: Size) -> None:
    total = ct.zeros((M, N), ct.float32)
    for k in range(ct.cdiv(a.shape[1], K)):
        left = ct.load(a, (ct.bid(0), k), (M, K))
        right = ct.load(b, (k, ct.bid(1)), (K, N))
        total = ct.mma(left, right, total)  # spill
    ct.store(out, (ct.bid(0), ct.bid(1)), total.astype(out.dtype))


@ct.kernel
def row_sums(x: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    rows = ct.bid(0)  # small-grid
    total = ct.zeros((M, N), ct.float32)
    for j in range(ct.cdiv(x.shape[1], N)):
        total += ct.load(x, (rows, j), (M, N))
    ct.store(out, (rows,), ct.sum(total, axis=1))


@ct.kernel
def histogram(values: ct.Array, counts: ct.Array, N: Size) -> None:
    bins = ct.load(values, (ct.bid(0),), (N,))
    ct.atomic_add(counts, bins, 1.0, memory_order=ct.MemoryOrder.RELAXED)  # atomic-contention


@ct.kernel
def gamma(x: ct.Array, out: ct.Array, exponent: float, N: Size) -> None:
    pixels = ct.load(x, (ct.bid(0),), (N,)).astype(ct.float32)
    corrected = ct.pow(pixels, exponent)  # slow-math
    ct.store(out, (ct.bid(0),), corrected.astype(out.dtype))


@ct.kernel
def brightest(x: ct.Array, out: ct.Array, N: Size) -> None:
    row = ct.load(x, (ct.bid(0), 0), (1, N))  # misaligned
    peak = ct.max(row, axis=1)
    ct.store(out, (ct.bid(0),), peak)


@ct.kernel
def float_matmul(a: ct.Array, b: ct.Array, out: ct.Array, M: Size, K: Size) -> None:
    total = ct.zeros((M, M), ct.float32)
    for k in range(ct.cdiv(a.shape[1], K)):
        left = ct.load(a, (ct.bid(0), k), (M, K))
        right = ct.load(b, (k, ct.bid(1)), (K, M))
        total = ct.mma(left, right, total)  # no-tensor-cores
    ct.store(out, (ct.bid(0), ct.bid(1)), total)


@ct.kernel
def damp_columns(x: ct.Array, out: ct.Array, M: Size, N: Size, STEPS: Size) -> None:
    tile = ct.load(x, (ct.bid(0), 0), (M, N))
    for _ in range(STEPS):
        sums = ct.sum(tile, axis=0, keepdims=True)  # bank-conflicts
        tile = tile - 0.05 * sums
    ct.store(out, (ct.bid(0), 0), tile)


def random(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype).random_(0, 8)


def _halves(*shapes: tuple[int, ...]) -> list[torch.Tensor]:
    return [random(*shape, dtype=torch.float16) for shape in shapes]


LAUNCHES: dict[str, Callable[[], Launch]] = {
    "strided-access": lambda: Launch(column_sums, (8192,), (random(4096, 8192), random(8192), 4096)),
    "spill": lambda: Launch(wide_matmul, (16, 8), (*_halves(*[(2048, 2048)] * 3), 128, 256, 64)),
    "small-grid": lambda: Launch(row_sums, (8,), (random(512, 65536), random(512), 64, 64)),
    "atomic-contention": lambda: Launch(
        histogram, (2048,), (random(1 << 21, dtype=torch.int32), random(8), 1024)
    ),
    "slow-math": lambda: Launch(gamma, (32768,), (*_halves((1 << 25,), (1 << 25,)), 2.2, 1024)),
    "misaligned": lambda: Launch(
        brightest,
        (32768,),
        (random(32768, 4097, dtype=torch.uint8)[:, 1:], random(32768, dtype=torch.uint8), 4096),
    ),
    "no-tensor-cores": lambda: Launch(float_matmul, (32, 32), (*(random(2048, 2048) for _ in "abc"), 64, 16)),
    "bank-conflicts": lambda: Launch(
        damp_columns, (8192,), (random(131072, 128), random(131072, 128), 16, 128, 8)
    ),
}
"""By the kind of finding that should come first. Each makes its arrays on torch's default device."""
FAST_UNDER_CUDA = {"spill", "misaligned", "bank-conflicts"}
"""Our own back end gives these kernels more threads, wide loads, and other places in shared memory."""
