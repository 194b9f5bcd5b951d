"""Flash attention: causal, over whole sequences, and decoding, for one new token."""

# The front end gives tiles their operators and methods, so mypy cannot see them.
# mypy: disable-error-code="operator, attr-defined, call-overload"

import math

import torch

import tileworkbench.tile as ct
from tileworkbench.kernels._fitting import Choice, first_fitting, has_large_tiles
from tileworkbench.kernels._host import power_of_two, require

State = tuple[ct.Tile, ct.Tile, ct.Tile]
"""For each query: its highest score so far, its sum of weights, and its weighted sum of values."""


def load_head(x: ct.Array, batch: int, head: int, step: int, rows: int, dim: int) -> ct.Tile:
    tile = ct.load(x, (batch, head, step, 0), (1, 1, rows, dim), padding_mode=ct.PaddingMode.ZERO)
    return tile.reshape((rows, dim))


def operand(x: ct.Tile) -> ct.Tile:
    return x.astype(ct.tfloat32) if x.dtype == ct.float32 else x


def score(queries: ct.Tile, keys: ct.Tile) -> ct.Tile:
    zero = ct.zeros((queries.shape[0], keys.shape[0]), ct.float32)
    return ct.mma(operand(queries), operand(ct.transpose(keys)), zero)


def empty_state(rows: int, dim: int) -> State:
    peak = ct.full((rows, 1), -math.inf, ct.float32)
    return peak, ct.zeros((rows, 1), ct.float32), ct.zeros((rows, dim), ct.float32)


def absorb(state: State, scores: ct.Tile, values: ct.Tile, scale: float) -> State:
    """One step of the online softmax. `scale` includes log2(e), since the weights are powers of two."""
    peak, mass, total = state
    higher = ct.maximum(peak, ct.max(scores, axis=1, keepdims=True) * scale)
    weights = ct.exp2(scores * scale - higher, flush_to_zero=True)
    fade = ct.exp2(peak - higher, flush_to_zero=True)
    mass = mass * fade + ct.sum(weights, axis=1, keepdims=True)
    return higher, mass, ct.mma(operand(weights.astype(values.dtype)), operand(values), total * fade)


@ct.kernel
def causal_attention_kernel(
    q: ct.Array,
    k: ct.Array,
    v: ct.Array,
    out: ct.Array,
    scale: float,
    N: ct.Constant[int],
    DIM: ct.Constant[int],
) -> None:
    i = ct.num_blocks(0) - 1 - ct.bid(0)  # the last queries have most keys, so they start first
    head, batch = ct.bid(1), ct.bid(2)
    shared = head // (q.shape[1] // k.shape[1])
    queries = load_head(q, batch, head, i, N, DIM)
    state = empty_state(N, DIM)
    for j in range(i):
        scores = score(queries, load_head(k, batch, shared, j, N, DIM))
        state = absorb(state, scores, load_head(v, batch, shared, j, N, DIM), scale)
    # Only the tile on the diagonal needs a mask, which also hides the keys past the end.
    positions = ct.arange(N, dtype=ct.int32)
    scores = score(queries, load_head(k, batch, shared, i, N, DIM))
    scores = ct.where(positions <= positions[:, None], scores, -math.inf)
    _, mass, total = absorb(state, scores, load_head(v, batch, shared, i, N, DIM), scale)
    ct.store(out, (batch, head, i, 0), (total * (1.0 / mass)).astype(out.dtype).reshape((1, 1, N, DIM)))


def _scale(dim: int) -> float:
    return math.log2(math.e) / math.sqrt(dim)


def _heads_fit(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> bool:
    if k.ndim != 4 or k.shape != v.shape or k.shape[1] == 0:
        return False
    return (q.shape[0], q.shape[-1]) == (k.shape[0], k.shape[3]) and q.shape[1] % k.shape[1] == 0


def causal_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, tile: int | None = None
) -> torch.Tensor:
    """Causal self-attention on (batch, heads, sequence, dim). `tile` counts queries, and keys.

    `k` and `v` may have fewer heads than `q`; each then serves a group of neighbouring query heads.
    """
    fits = q.ndim == 4 and _heads_fit(q, k, v) and q.shape[2] == k.shape[2]
    need = "causal_attention needs q, k and v as (batch, heads, sequence, dim), k's heads dividing q's"
    require(fits, need, q, k, v)
    out = q.new_empty(q.shape)
    batch, heads, sequence, dim = q.shape

    def choice(rows: int) -> Choice:
        args = (q, k, v, out, _scale(dim), rows, max(16, power_of_two(dim)))
        return Choice((ct.cdiv(sequence, rows), heads, batch), causal_attention_kernel, args)

    if out.numel():
        large = dim <= 128 and q.element_size() <= 2 and has_large_tiles(q)
        ct.launch(None, *first_fitting(choice, [tile] if tile else [128] * large + [64, 32, 16]))
    return out


@ct.kernel
def decode_part_kernel(
    q: ct.Array,
    k: ct.Array,
    v: ct.Array,
    parts: ct.Array,
    log_masses: ct.Array,
    scale: float,
    steps: int,
    GROUP: ct.Constant[int],
    N: ct.Constant[int],
    DIM: ct.Constant[int],
) -> None:
    """Attends from the query heads that share one key head to `steps` tiles of the cache."""
    part, head, batch = ct.bid(0), ct.bid(1), ct.bid(2)
    length = k.shape[2]
    queries = load_head(q, batch, head, 0, GROUP, DIM)
    state = empty_state(GROUP, DIM)
    for j in range(part * steps, min((part + 1) * steps, ct.cdiv(length, N))):
        scores = score(queries, load_head(k, batch, head, j, N, DIM))
        scores = ct.where(j * N + ct.arange(N, dtype=ct.int32) < length, scores, -math.inf)
        state = absorb(state, scores, load_head(v, batch, head, j, N, DIM), scale)
    peak, mass, total = state
    ct.store(parts, (batch, head, 0, part, 0), (total * (1.0 / mass)).reshape((1, 1, GROUP, 1, DIM)))
    ct.store(log_masses, (batch, head, 0, part), (peak + ct.log2(mass)).reshape((1, 1, GROUP, 1)))


@ct.kernel
def decode_merge_kernel(
    parts: ct.Array, log_masses: ct.Array, out: ct.Array, PARTS: ct.Constant[int], DIM: ct.Constant[int]
) -> None:
    """Averages one head's partial results, each weighted by its share of the softmax."""
    head = ct.bid(0)
    logs = ct.load(log_masses, (head, 0), (1, PARTS), padding_mode=ct.PaddingMode.NEG_INF)
    shares = ct.exp2(logs - ct.max(logs))
    results = ct.load(parts, (head, 0, 0), (1, PARTS, DIM), padding_mode=ct.PaddingMode.ZERO)
    total = ct.sum(results * shares[:, :, None], axis=1)
    ct.store(out, (head, 0), (total / ct.sum(shares)).astype(out.dtype))


def decode_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *, tile: int | None = None
) -> torch.Tensor:
    """Attention from one token, `q` (batch, heads, dim), to a cache (batch, key heads, length, dim).

    The cache is split between blocks, so that a small batch still fills the GPU.
    """
    fits = q.ndim == 3 and _heads_fit(q, k, v) and k.shape[2] > 0
    need = "decode_attention needs q (batch, heads, dim) and a cache (batch, key heads, length, dim)"
    require(fits, need, q, k, v)
    out = q.new_empty(q.shape)
    if not out.numel():
        return out
    batch, shared, length, dim = k.shape
    group, width = q.shape[1] // shared, max(16, power_of_two(dim))
    tiles = [tile] if tile else [64, 32, 16]
    keys = tiles[0] * ct.cdiv(ct.cdiv(length, tiles[0]), min(64, ct.cdiv(256, batch * shared)))
    count = ct.cdiv(length, keys)
    parts = q.new_empty((batch, shared, group, count, dim), dtype=torch.float32)
    log_masses = parts.new_empty(parts.shape[:-1])
    args = (q.reshape(batch, shared, group, dim), k, v, parts, log_masses, _scale(dim))

    def choice(rows: int) -> Choice:
        sizes = (keys // rows, max(16, power_of_two(group)), rows, width)
        return Choice((count, shared, batch), decode_part_kernel, (*args, *sizes))

    ct.launch(None, *first_fitting(choice, tiles))
    merged = (parts.view(-1, count, dim), log_masses.view(-1, count), out.view(-1, dim))
    ct.launch(None, (batch * q.shape[1],), decode_merge_kernel, (*merged, power_of_two(count), width))
    return out
