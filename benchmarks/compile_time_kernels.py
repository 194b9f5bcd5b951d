"""The kernels that `compile_time.py` compiles. It also loads this text with `cuda.tile` as the language."""

import math

import tileworkbench.tile as ct

Int = ct.Constant[int]


@ct.kernel
def add(a: ct.Array, b: ct.Array, out: ct.Array, TILE: Int) -> None:
    at = (ct.bid(0),)
    ct.store(out, at, ct.load(a, at, (TILE,)) + ct.load(b, at, (TILE,)))


@ct.kernel
def matmul(a: ct.Array, b: ct.Array, out: ct.Array, M: Int, N: Int, K: Int) -> None:
    rows, columns = ct.cdiv(a.shape[0], M), ct.cdiv(b.shape[1], N)
    band, place = ct.bid(0) // (8 * columns), ct.bid(0) % (8 * columns)
    height = min(rows - 8 * band, 8)
    i, j = 8 * band + place % height, place // height
    total = ct.zeros((M, N), ct.float32)
    for step in range(ct.cdiv(a.shape[1], K)):
        left = ct.load(a, (i, step), (M, K), padding_mode=ct.PaddingMode.ZERO)
        right = ct.load(b, (step, j), (K, N), padding_mode=ct.PaddingMode.ZERO)
        total = ct.mma(left, right, total)
    ct.store(out, (i, j), total.astype(out.dtype))


@ct.kernel
def attention(
    q: ct.Array, k: ct.Array, v: ct.Array, out: ct.Array, scale: float, M: Int, DIM: Int, HEADS: Int
) -> None:
    """Causal attention, written out once for each of a block's `HEADS` heads."""
    i, batch = ct.bid(0), ct.bid(2)
    for nth in ct.static_iter(range(HEADS)):
        head = ct.bid(1) * HEADS + nth
        queries = ct.load(q, (batch, head, i, 0), (1, 1, M, DIM)).reshape((M, DIM))
        positions = i * M + ct.arange(M, dtype=ct.int32)[:, None]
        peak = ct.full((M, 1), -math.inf, ct.float32)
        mass, total = ct.zeros((M, 1), ct.float32), ct.zeros((M, DIM), ct.float32)
        for j in range(ct.cdiv(min((i + 1) * M, k.shape[2]), M)):
            keys = ct.load(k, (batch, head, 0, j), (1, 1, DIM, M), order=(0, 1, 3, 2)).reshape((DIM, M))
            scores = ct.mma(queries, keys, ct.zeros((M, M), ct.float32))
            if j >= i:
                scores = ct.where(j * M + ct.arange(M, dtype=ct.int32) <= positions, scores, -math.inf)
            higher = ct.maximum(peak, ct.max(scores, axis=1, keepdims=True) * scale)
            weights, fade = ct.exp2(scores * scale - higher), ct.exp2(peak - higher)
            values = ct.load(v, (batch, head, j, 0), (1, 1, M, DIM)).reshape((M, DIM))
            total = ct.mma(weights.astype(v.dtype), values, total * fade)
            peak, mass = higher, mass * fade + ct.sum(weights, axis=1, keepdims=True)
        ct.store(out, (batch, head, i, 0), (total / mass).astype(out.dtype).reshape((1, 1, M, DIM)))
