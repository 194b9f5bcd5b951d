"""A matmul and an attention with many settings each, for `search_quality.py`."""

import math

import torch

import tileworkbench.tile as ct
from tileworkbench.kernels import attention as parts

ZERO = ct.PaddingMode.ZERO


@ct.kernel
def matmul_kernel(a, b, out, band, TM: ct.Constant[int], TN: ct.Constant[int], TK: ct.Constant[int]):
    down, across = ct.cdiv(out.shape[0], TM), ct.cdiv(out.shape[1], TN)
    first, within = ct.bid(0) // (band * across) * band, ct.bid(0) % (band * across)
    height = min(band, down - first)
    i, j = first + within % height, within // height
    total = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(a.shape[1], TK)):
        left = ct.load(a, (i, k), (TM, TK), padding_mode=ZERO)
        total = ct.mma(left, ct.load(b, (k, j), (TK, TN), padding_mode=ZERO), total)
    ct.store(out, (i, j), total.astype(out.dtype))


def matmul(a, b, out, *, TM, TN, TK, band, **hints):
    """The grid, the kernel and the arguments of one candidate."""
    blocks = ct.cdiv(out.shape[0], TM) * ct.cdiv(out.shape[1], TN)
    return (blocks,), matmul_kernel.replace_hints(**hints), (a, b, out, band, TM, TN, TK)


def matmul_inputs(device, m, n, k):
    a, b, out = (torch.randn(shape, device=device).bfloat16() for shape in ((m, k), (k, n), (m, n)))
    return (a, b, out), a @ b


@ct.kernel
def attention_kernel(q, k, v, out, scale, by_head, TM: ct.Constant[int], TN: ct.Constant[int]):
    i, head = (ct.bid(1), ct.bid(0)) if by_head else (ct.bid(0), ct.bid(1))
    queries, state = parts.load_head(q, 0, head, i, TM, 128), parts.empty_state(TM, 128)
    for j in range(ct.cdiv(k.shape[2], TN)):
        scores = parts.score(queries, parts.load_head(k, 0, head, j, TN, 128))
        state = parts.absorb(state, scores, parts.load_head(v, 0, head, j, TN, 128), scale)
    _, mass, total = state
    ct.store(out, (0, head, i, 0), (total * (1.0 / mass)).astype(out.dtype).reshape((1, 1, TM, 128)))


def attention(q, k, v, out, *, TM, TN, by_head, **hints):
    grid = (ct.cdiv(q.shape[2], TM), q.shape[1])[:: -1 if by_head else 1]
    scale = math.log2(math.e) / math.sqrt(128)
    return grid, attention_kernel.replace_hints(**hints), (q, k, v, out, scale, by_head, TM, TN)


def attention_inputs(device, heads, length):
    q, k, v, out = (torch.randn(1, heads, length, 128, device=device).bfloat16() for _ in range(4))
    return (q, k, v, out), torch.nn.functional.scaled_dot_product_attention(q, k, v)


HINTS = {"occupancy": [None, 1, 2], "num_worker_warps": [4, 8]}
OPS = {
    "matmul": (
        matmul,
        matmul_inputs,
        {"TM": [64, 128, 256], "TN": [64, 128, 256], "TK": [32, 64, 128], "band": [1, 8], **HINTS},
        [(4096, 4096, 4096), (1024, 1024, 4096), (8192, 1024, 512), (256, 8192, 2048)],
    ),
    "attention": (
        attention,
        attention_inputs,
        {"TM": [32, 64, 128, 256], "TN": [16, 32, 64, 128], "by_head": [False, True], **HINTS},
        [(16, 2048), (64, 512), (4, 4096), (32, 1024)],
    ),
}
"""For each op: its launch, its inputs, its space, and the sizes to record."""
