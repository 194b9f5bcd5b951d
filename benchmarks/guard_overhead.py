"""What trying a new launch in the warm worker adds, by the size of its arguments. Needs a GPU.

Each figure is the median of 9 wall-clock times of one launch and a synchronisation, with the kernel already
assembled: inside a fresh `guarded` block, less the same outside one.
"""

import contextlib
import statistics
import time

import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import runtime

TILE = 1024


@ct.kernel
def double(x, out):
    ct.store(out, (ct.bid(0),), 2 * ct.load(x, (ct.bid(0),), (TILE,)))


def seconds(x, out, scope):
    torch.cuda.synchronize()
    start = time.perf_counter()
    with scope():
        ct.launch(None, (ct.cdiv(len(x), TILE),), double, (x, out))
    torch.cuda.synchronize()
    return time.perf_counter() - start


def main():
    if tw.device() != "cuda":
        raise SystemExit("This benchmark needs a supported GPU.")
    print(torch.cuda.get_device_name())
    x = torch.ones(TILE, device="cuda")
    seconds(x, x, contextlib.nullcontext)
    print(f"starting the worker: {seconds(x, x, runtime.guarded):.2f} s")
    for megabytes in (1, 100, 1000):
        x, out = (torch.ones(megabytes * 10**6 // 8, device="cuda") for _ in range(2))
        plain, guarded = (
            statistics.median(seconds(x, out, scope) for _ in range(9))
            for scope in (contextlib.nullcontext, runtime.guarded)
        )
        print(f"{megabytes:5} MB of arguments: {(guarded - plain) * 1e3:6.1f} ms added")


if __name__ == "__main__":
    main()
