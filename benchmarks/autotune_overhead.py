"""What `tw.autotune` adds to a call whose settings are known: the best of many runs, less the bare call."""

import tempfile
import timeit
from pathlib import Path

import torch

import tileworkbench as tw
import tileworkbench.tile as ct

CALLS = 200


@ct.kernel
def add(x, y, out, TILE: ct.Constant[int]):
    at = (ct.bid(0),)
    ct.store(out, at, ct.load(x, at, (TILE,)) + ct.load(y, at, (TILE,)))


def vector_add(x, y, launch, *, TILE, occupancy):
    """With a `launch` of 0.0 it does nothing, so that a launch's own noise stays out of the difference."""
    if launch:
        out = torch.empty_like(x)
        ct.launch(None, (ct.cdiv(len(x), TILE),), add.replace_hints(occupancy=occupancy), (x, y, out, TILE))
        return out


def microseconds(call):
    return min(timeit.repeat(call, number=CALLS, repeat=1000)) / CALLS * 1e6


def main(folder):
    x, y = torch.rand(2, 1000, device=tw.device())
    keys = {
        "a size in buckets": lambda x: tw.bucket(x.shape[0]),
        "two shapes": lambda x, y: (x.shape, y.shape),
        "every shape, the default": None,
    }
    bare = microseconds(lambda: vector_add(x, y, 0.0, TILE=256, occupancy=2))
    for number, (name, key) in enumerate(keys.items()):
        store, space = folder / f"{number}.json", {"TILE": [256], "occupancy": [2]}
        tuned = tw.autotune(space, key=key, reference=lambda x, y: x + y, store=store)(vector_add)
        tuned(x, y, 1.0)
        print(f"Key of {name}: {microseconds(lambda: tuned(x, y, 0.0)) - bare:.2f} µs")  # noqa: B023


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
