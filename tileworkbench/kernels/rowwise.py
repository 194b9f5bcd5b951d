"""Kernels that reduce or scan along the last axis: softmax, cross-entropy and cumulative sum."""

# The front end gives tiles their operators and methods, so mypy cannot see them.
# mypy: disable-error-code="operator, attr-defined, call-overload"

import math

import torch

import tileworkbench.tile as ct
from tileworkbench.kernels._host import ROW_CHUNK, by_rows, power_of_two, require, rows_of

LOG2_E = math.log2(math.e)
LOWEST = torch.finfo(torch.float32).min


def exp(x: ct.Tile) -> ct.Tile:
    """`e ** x` as one multiplication and one hardware instruction."""
    return ct.exp2(x * LOG2_E, flush_to_zero=True)


def load_scores(x: ct.Array, at: tuple[int, int], shape: tuple[int, int]) -> ct.Tile:
    return ct.load(x, at, shape, padding_mode=ct.PaddingMode.NEG_INF).astype(ct.float32)


def peak_and_mass(x: ct.Array, row: int, chunk: int) -> tuple[ct.Tile, ct.Tile]:
    """A row's maximum, and its sum of `exp(x - maximum)`, in one pass."""
    peak = ct.full((1, 1), LOWEST, ct.float32)  # finite, so that a chunk of -inf adds nothing
    mass = ct.zeros((1, chunk), ct.float32)
    for j in range(ct.num_tiles(x, 1, (1, chunk))):
        scores = load_scores(x, (row, j), (1, chunk))
        higher = ct.maximum(peak, ct.max(scores, axis=1, keepdims=True))
        mass = mass * exp(peak - higher) + exp(scores - higher)
        peak = higher
    return peak, ct.sum(mass, axis=1, keepdims=True)


@ct.kernel
def softmax_kernel(x: ct.Array, out: ct.Array, ROWS: ct.Constant[int], WIDTH: ct.Constant[int]) -> None:
    scores = load_scores(x, (ct.bid(0), 0), (ROWS, WIDTH))
    weights = exp(scores - ct.max(scores, axis=1, keepdims=True))
    scale = 1.0 / ct.sum(weights, axis=1, keepdims=True)
    ct.store(out, (ct.bid(0), 0), (weights * scale).astype(out.dtype))


@ct.kernel
def long_softmax_kernel(x: ct.Array, out: ct.Array, CHUNK: ct.Constant[int]) -> None:
    row = ct.bid(0)
    peak, mass = peak_and_mass(x, row, CHUNK)
    scale = 1.0 / mass
    for j in range(ct.num_tiles(x, 1, (1, CHUNK))):
        weights = exp(load_scores(x, (row, j), (1, CHUNK)) - peak)
        ct.store(out, (row, j), (weights * scale).astype(out.dtype))


def softmax(x: torch.Tensor) -> torch.Tensor:
    """Softmax over the last axis."""
    rows = rows_of(x)
    out = rows.new_empty(rows.shape)
    if out.numel():
        ct.launch(None, *by_rows(softmax_kernel, long_softmax_kernel, (rows, out)))
    return out.view(x.shape)


@ct.kernel
def cross_entropy_kernel(logits: ct.Array, labels: ct.Array, loss: ct.Array, CHUNK: ct.Constant[int]) -> None:
    row = ct.bid(0)
    label = ct.load(labels, (row,), (1,)).astype(ct.int32)
    chosen = ct.gather(logits, (row, label)).astype(ct.float32)
    peak, mass = peak_and_mass(logits, row, CHUNK)
    surprise = peak.reshape((1,)) - chosen + ct.log(mass).reshape((1,))
    ct.store(loss, (row,), ct.where(label < 0, 0.0, surprise))


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Each row's loss, in float32. A row whose label is negative is ignored: its loss is 0."""
    fits = logits.ndim == 2 and logits.shape[1] > 0 and labels.shape == logits.shape[:1]
    require(fits, "cross_entropy needs logits (rows, classes) and labels (rows,)", logits, labels)
    loss = logits.new_empty(labels.shape, dtype=torch.float32)
    if loss.numel():
        chunk = min(power_of_two(logits.shape[1]), ROW_CHUNK)
        ct.launch(None, (len(loss),), cross_entropy_kernel, (logits, labels, loss, chunk))
    return loss


@ct.kernel
def cumsum_kernel(x: ct.Array, out: ct.Array, CHUNK: ct.Constant[int]) -> None:
    row = ct.bid(0)
    before = ct.zeros((1, 1), ct.float32)
    for j in range(ct.num_tiles(x, 1, (1, CHUNK))):
        chunk = ct.load(x, (row, j), (1, CHUNK), padding_mode=ct.PaddingMode.ZERO).astype(ct.float32)
        ct.store(out, (row, j), (before + ct.cumsum(chunk, axis=1)).astype(out.dtype))
        before += ct.sum(chunk, axis=1, keepdims=True)


def cumsum(x: torch.Tensor) -> torch.Tensor:
    """The running sum of floats along the last axis, accumulated in float32."""
    rows = rows_of(x)
    out = rows.new_empty(rows.shape)
    if out.numel():
        ct.launch(None, (len(rows),), cumsum_kernel, (rows, out, min(power_of_two(rows.shape[1]), 1024)))
    return out.view(x.shape)
