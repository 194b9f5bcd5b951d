"""Times the interpreter beside Triton's and beside tw.debug, and its working memory as the grid grows.

Run: python benchmarks/interpreter.py. It needs no GPU, and leaves Triton out where it is not installed.
"""

import importlib.util
import os
import statistics
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import kernels, runtime

ROUNDS = 7
Launch = tuple[ct.kernel, tuple[int, ...], tuple[object, ...]]


@ct.kernel
def add(x, y, out, TILE: ct.Constant[int]):
    i = ct.bid(0)
    ct.store(out, (i,), ct.load(x, (i,), (TILE,)) + ct.load(y, (i,), (TILE,)))


@ct.kernel
def softmax(x, out, TILE: ct.Constant[int]):
    row = ct.load(x, (ct.bid(0), 0), (1, TILE), padding_mode=ct.PaddingMode.NEG_INF)
    e = ct.exp(row - ct.max(row, axis=1, keepdims=True))
    ct.store(out, (ct.bid(0), 0), e / ct.sum(e, axis=1, keepdims=True))


@ct.kernel
def matmul(a, b, out, TILE: ct.Constant[int]):
    i, j = ct.bid(0), ct.bid(1)
    acc = ct.zeros((TILE, TILE), ct.float32)
    for k in range(ct.num_tiles(a, 1, (TILE, TILE))):
        acc = ct.mma(ct.load(a, (i, k), (TILE, TILE)), ct.load(b, (k, j), (TILE, TILE)), acc)
    ct.store(out, (i, j), acc)


@ct.kernel
def ragged_in_place(x, TILE: ct.Constant[int]):
    row = ct.load(x, (ct.bid(0), 0), (1, TILE))
    ct.store(x, (ct.bid(0), 0), row / (1 + ct.abs(row)))


@ct.kernel
def locked_sum(x, locks, out, TILE: ct.Constant[int]):
    group = ct.bid(0) % locks.shape[0]
    row = ct.load(x, (ct.bid(0), 0), (1, TILE))
    while ct.atomic_cas(locks, group, 0, 1, memory_order=ct.MemoryOrder.ACQUIRE) == 1:
        pass
    ct.store(out, (group, 0), ct.load(out, (group, 0), (1, TILE)) + row)
    ct.atomic_xchg(locks, group, 0, memory_order=ct.MemoryOrder.RELEASE)


def cases(scale: int = 1) -> dict[str, tuple[Launch, Callable[[], torch.Tensor]]]:
    """Each launch, whose output is its last tensor, and its reference. `scale` multiplies the grid."""
    x, y, total = torch.randn(3, scale << 22)
    rows, normalised = torch.randn(2, scale * 4096, 1024)
    (a, product), b = torch.randn(2, scale * 1024, 1024), torch.randn(1024, 1024)
    return {
        "add": ((add, (scale * 4096,), (x, y, total, 1024)), lambda: x + y),
        "softmax": ((softmax, (scale * 4096,), (rows, normalised, 1024)), lambda: rows.softmax(1)),
        "matmul": ((matmul, (scale * 16, 16), (a, b, product, 64)), lambda: a @ b),
    }


def harder_to_check() -> dict[str, Launch]:
    """Launches in which the checks have more to follow: padding, masks, reads of outputs, locks."""
    launches = []
    with runtime.observe(launches.append):
        kernels.causal_attention(*torch.randn(3, 1, 4, 1000, 64).half())
    locks = torch.zeros(16, dtype=torch.int32)
    return {
        "ragged, in place": (ragged_in_place, (4096,), (torch.randn(4096, 1000), 1024)),
        "causal attention": (launches[0].kernel, launches[0].grid, launches[0].args),
        "spin locks": (locked_sum, (2048,), (torch.randn(2048, 1024), locks, torch.zeros(16, 1024), 1024)),
    }


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def medians(*calls: Callable[[], object]) -> list[float]:
    """The calls take turns; the first round, which compiles, is left out."""
    rounds = [[seconds(call) for call in calls] for _ in range(ROUNDS + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:])]


def launcher(launch: Launch) -> Callable[[], None]:
    kernel, grid, args = launch
    return partial(ct.launch, None, grid, kernel, args)


def against_triton() -> None:
    theirs = None
    if importlib.util.find_spec("triton"):
        os.environ["TRITON_INTERPRET"] = "1"
        theirs = importlib.import_module("interpreter_triton")
    print(f"{'case':18}{'ours, ms':>10}{'Triton, ms':>12}{'speed-up':>10}")
    for name, (launch, reference) in cases().items():
        _, grid, args = launch
        [ours] = medians(launcher(launch))
        torch.testing.assert_close(args[-2], reference(), atol=1e-3, rtol=1e-4)
        row = f"{name:18}{ours * 1e3:10.1f}"
        if theirs:
            args[-2].zero_()
            taken = seconds(partial(getattr(theirs, name)[grid], *args[:-1], args[0].shape[-1], args[-1]))
            torch.testing.assert_close(args[-2], reference(), atol=1e-3, rtol=1e-4)
            row += f"{taken * 1e3:12.0f}{taken / ours:9.0f}x"
        print(row)


def cost_of_checks() -> None:
    print(f"\n{'case':18}{'plain, ms':>10}{'debug, ms':>12}{'cost':>10}")
    for name, launch in ({name: case[0] for name, case in cases().items()} | harder_to_check()).items():
        assert tw.debug(*launch).passed
        plain, checked = medians(launcher(launch), partial(tw.debug, *launch))
        print(f"{name:18}{plain * 1e3:10.1f}{checked * 1e3:12.1f}{checked / plain:9.1f}x")


def working_memory() -> None:
    peaks: dict[str, list[float]] = {}
    for scale in 1, 10:
        for name, (launch, _) in cases(scale).items():
            tracemalloc.start()
            launcher(launch)()
            peaks.setdefault(name, []).append(tracemalloc.get_traced_memory()[1] / 2**20)
            tracemalloc.stop()
    print(f"\n{'case':18}{'peak, MiB':>10}{'grid x 10':>12}")
    for name, (small, large) in peaks.items():
        print(f"{name:18}{small:10.1f}{large:12.1f}")


if __name__ == "__main__":
    against_triton()
    cost_of_checks()
    working_memory()
