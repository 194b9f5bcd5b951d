# ruff: noqa: B023
import torch

import tileworkbench as tw
import tileworkbench.tile as ct


@ct.kernel
def add(x, y, out, TILE: ct.Constant[int]):
    block = (ct.bid(0),)
    ct.store(out, block, ct.load(x, block, (TILE,)) + ct.load(y, block, (TILE,)))


for n in (1, 1000, 4096) if tw.device() == "cpu" else (1, 1_000_003, 2**24):
    x, y = torch.randn(2, n, device=tw.device())
    out = torch.empty_like(x)
    ct.launch(None, (ct.cdiv(n, 1024),), add, (x, y, out, 1024))
    tw.check(out, lambda: x + y)
