"""The host's time for one `ct.launch` of a kernel that has run before, by what changes between launches.

    python benchmarks/launch_overhead.py

It needs a GPU. Each figure is the median of interleaved batches, which are too short to fill the queue.
"""

import statistics
import time

import torch

import tileworkbench.tile as ct

BATCHES, LAUNCHES = 100, 200


@ct.kernel
def axpy(x, y, out, a, TILE: ct.Constant[int]):
    i = ct.bid(0)
    ct.store(out, (i,), a * ct.load(x, (i,), (TILE,)) + ct.load(y, (i,), (TILE,)))


def cases():
    sets = [tuple(torch.ones(1024, device="cuda") for _ in range(3)) for _ in range(4)]
    x, y, out = sets[0]
    return {
        "the same arguments": lambda i: ct.launch(None, (1,), axpy, (x, y, out, 2, 1024)),
        "four sets of tensors in turn": lambda i: ct.launch(None, (1,), axpy, (*sets[i % 4], 2, 1024)),
        "a new scalar": lambda i: ct.launch(None, (1,), axpy, (x, y, out, i, 1024)),
        "a new output, with its allocation": lambda i: ct.launch(
            None, (1,), axpy, (x, y, torch.empty_like(x), 2, 1024)
        ),
    }


def microseconds(launches):
    times = {name: [] for name in launches}
    for _ in range(BATCHES):
        for name, launch in launches.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for i in range(LAUNCHES):
                launch(i)
            times[name].append((time.perf_counter() - start) / LAUNCHES * 1e6)
    return {name: statistics.median(each) for name, each in times.items()}


if __name__ == "__main__":
    for name, us in microseconds(cases()).items():
        print(f"{us:6.1f} µs  {name}")
