# ruff: noqa: B023
import math

import torch

import tileworkbench as tw
import tileworkbench.tile as ct


def rows(array, head, index, count, depth):
    tile = ct.load(array, (head, index, 0), (1, count, depth), padding_mode=ct.PaddingMode.ZERO)
    return tile.reshape((count, depth))


@ct.kernel
def attention(q, k, v, out, scale, T: ct.Constant[int], D: ct.Constant[int]):
    i, head = ct.bid(0), ct.bid(1)
    queries = rows(q, head, i, T, D)
    position = ct.arange(T, dtype=ct.int32)
    peak = ct.full((T, 1), -math.inf, ct.float32)
    mass = ct.zeros((T, 1), ct.float32)
    mixed = ct.zeros((T, D), ct.float32)
    for j in range(i + 1):
        scores = ct.mma(queries, ct.transpose(rows(k, head, j, T, D)), ct.zeros((T, T), ct.float32)) * scale
        if j == i:
            scores = ct.where(position[:, None] >= position[None, :], scores, -math.inf)
        new_peak = ct.maximum(peak, ct.max(scores, axis=1, keepdims=True))
        weights, decay = ct.exp(scores - new_peak), ct.exp(peak - new_peak)
        mass = mass * decay + ct.sum(weights, axis=1, keepdims=True)
        mixed = ct.mma(weights.astype(v.dtype), rows(v, head, j, T, D), mixed * decay)
        peak = new_peak
    ct.store(out, (head, i, 0), (mixed / mass).astype(out.dtype).reshape((1, T, D)))


heads, lengths = (2, (150, 128)) if tw.device() == "cpu" else (16, (1000, 2048))
for length in lengths:
    q, k, v = torch.randn(3, heads, length, 64, dtype=torch.float16, device=tw.device())
    out = torch.empty_like(q)
    ct.launch(None, (ct.cdiv(length, 64), heads), attention, (q, k, v, out, 64**-0.5, 64, 64))
    tw.check(out, lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True))
