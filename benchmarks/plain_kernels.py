"""Seven kernels as a newcomer writes them, with no hints: the baseline table of docs/benchmarks.md.

To try load hints on the same source, a benchmark loads this file again and sets the two globals below.
"""

import math

import torch

import tileworkbench.tile as ct

ALLOW_TMA: bool | None = None
LATENCY: int | None = None

Size = ct.Constant[int]


def load(x: ct.Array, at: tuple, shape: tuple, padding: ct.PaddingMode = ct.PaddingMode.ZERO) -> ct.Tile:
    return ct.load(x, at, shape, padding_mode=padding, allow_tma=ALLOW_TMA, latency=LATENCY)


def store(x: ct.Array, at: tuple, tile: ct.Tile) -> None:
    ct.store(x, at, tile.astype(x.dtype), allow_tma=ALLOW_TMA)


@ct.kernel
def add_kernel(a: ct.Array, b: ct.Array, out: ct.Array, N: Size) -> None:
    at = (ct.bid(0),)
    store(out, at, load(a, at, (N,)) + load(b, at, (N,)))


def add(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(a)
    ct.launch(None, (ct.cdiv(len(a), 1024),), add_kernel, (a, b, out, 1024))
    return out


@ct.kernel
def transpose_kernel(x: ct.Array, out: ct.Array, N: Size) -> None:
    store(out, (ct.bid(1), ct.bid(0)), ct.transpose(load(x, (ct.bid(0), ct.bid(1)), (N, N))))


def transpose(x: torch.Tensor) -> torch.Tensor:
    out = x.new_empty(x.shape[::-1])
    ct.launch(None, (ct.cdiv(x.shape[0], 128), ct.cdiv(x.shape[1], 128)), transpose_kernel, (x, out, 128))
    return out


@ct.kernel
def softmax_kernel(x: ct.Array, out: ct.Array, N: Size) -> None:
    row = load(x, (ct.bid(0), 0), (1, N), ct.PaddingMode.NEG_INF).astype(ct.float32)
    e = ct.exp(row - ct.max(row, axis=1, keepdims=True))
    store(out, (ct.bid(0), 0), e / ct.sum(e, axis=1, keepdims=True))


def softmax(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    ct.launch(None, (len(x),), softmax_kernel, (x, out, x.shape[1]))
    return out


@ct.kernel
def rms_norm_kernel(x: ct.Array, weight: ct.Array, out: ct.Array, N: Size) -> None:
    row = load(x, (ct.bid(0), 0), (1, N)).astype(ct.float32)
    scale = ct.rsqrt(ct.sum(row * row, axis=1, keepdims=True) / N + 1e-6)
    store(out, (ct.bid(0), 0), row * scale * load(weight, (0,), (N,)).astype(ct.float32))


def rms_norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    ct.launch(None, (len(x),), rms_norm_kernel, (x, weight, out, x.shape[1]))
    return out


@ct.kernel
def matmul_kernel(a: ct.Array, b: ct.Array, out: ct.Array, M: Size, N: Size, K: Size) -> None:
    across = ct.cdiv(out.shape[1], N)
    band, within = ct.bid(0) // (8 * across), ct.bid(0) % (8 * across)
    height = min(8, ct.cdiv(out.shape[0], M) - 8 * band)
    i, j = 8 * band + within % height, within // height
    total = ct.zeros((M, N), ct.float32)
    for step in range(ct.cdiv(a.shape[1], K)):
        total = ct.mma(load(a, (i, step), (M, K)), load(b, (step, j), (K, N)), total)
    store(out, (i, j), total)


def matmul(a: torch.Tensor, b: torch.Tensor, *, tile: tuple[int, int, int]) -> torch.Tensor:
    out = a.new_empty(a.shape[0], b.shape[1])
    blocks = ct.cdiv(out.shape[0], tile[0]) * ct.cdiv(out.shape[1], tile[1])
    ct.launch(None, (blocks,), matmul_kernel, (a, b, out, *tile))
    return out


@ct.kernel
def causal_attention_kernel(
    q: ct.Array, k: ct.Array, v: ct.Array, out: ct.Array, scale: float, N: Size, D: Size
) -> None:
    i, head = ct.bid(0), ct.bid(1)
    queries = load(q, (head, i, 0), (1, N, D)).reshape((N, D))
    positions = ct.arange(N, dtype=ct.int32)
    peak = ct.full((N, 1), -math.inf, ct.float32)
    mass, total = ct.zeros((N, 1), ct.float32), ct.zeros((N, D), ct.float32)
    for j in range(i + 1):
        keys = load(k, (head, j, 0), (1, N, D)).reshape((N, D))
        scores = ct.mma(queries, ct.transpose(keys), ct.zeros((N, N), ct.float32))
        if j >= i:
            scores = ct.where(positions <= positions[:, None], scores, -math.inf)
        higher = ct.maximum(peak, ct.max(scores, axis=1, keepdims=True) * scale)
        weights = ct.exp2(scores * scale - higher, flush_to_zero=True)
        fade = ct.exp2(peak - higher, flush_to_zero=True)
        values = load(v, (head, j, 0), (1, N, D)).reshape((N, D))
        total = ct.mma(weights.astype(v.dtype), values, total * fade)
        peak, mass = higher, mass * fade + ct.sum(weights, axis=1, keepdims=True)
    store(out, (head, i, 0), (total / mass).reshape((1, N, D)))


def causal_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(q)
    arrays = [x.flatten(0, 1) for x in (q, k, v, out)]
    heads, length, dim = arrays[0].shape
    scale = math.log2(math.e) / math.sqrt(dim)
    ct.launch(None, (ct.cdiv(length, 128), heads), causal_attention_kernel, (*arrays, scale, 128, dim))
    return out
