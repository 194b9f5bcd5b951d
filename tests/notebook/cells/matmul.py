# ruff: noqa: B023
import torch

import tileworkbench as tw
import tileworkbench.tile as ct

ZERO = ct.PaddingMode.ZERO


@ct.kernel
def matmul(a, b, out, TM: ct.Constant[int], TN: ct.Constant[int], TK: ct.Constant[int]):
    i, j = ct.bid(0), ct.bid(1)
    total = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(a.shape[1], TK)):
        left = ct.load(a, (i, k), (TM, TK), padding_mode=ZERO)
        right = ct.load(b, (k, j), (TK, TN), padding_mode=ZERO)
        total = ct.mma(left, right, total)
    ct.store(out, (i, j), total.astype(out.dtype))


sizes = [(130, 77, 99), (128, 256, 192)] if tw.device() == "cpu" else [(1000, 777, 999), (2048, 2048, 2048)]
for m, n, k in sizes:
    a = torch.randn(m, k, dtype=torch.bfloat16, device=tw.device())
    b = torch.randn(k, n, dtype=torch.bfloat16, device=tw.device())
    out = a.new_empty(m, n)
    ct.launch(None, (ct.cdiv(m, 128), ct.cdiv(n, 128)), matmul, (a, b, out, 128, 128, 64))
    tw.check(out, lambda: a @ b)
