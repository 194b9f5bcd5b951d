# ruff: noqa: B023
import torch

import tileworkbench as tw
import tileworkbench.tile as ct


@ct.kernel
def softmax(x, out, N: ct.Constant[int]):
    row = ct.load(x, (ct.bid(0), 0), (1, N), padding_mode=ct.PaddingMode.NEG_INF)
    e = ct.exp(row - ct.max(row, axis=1, keepdims=True))
    ct.store(out, (ct.bid(0), 0), e / ct.sum(e, axis=1, keepdims=True))


rows = 33 if tw.device() == "cpu" else 4096
for columns in (1024, 1000):
    x = torch.randn(rows, columns, device=tw.device())
    out = torch.empty_like(x)
    ct.launch(None, (rows,), softmax, (x, out, 1024))
    tw.check(out, lambda: torch.softmax(x, dim=1))
