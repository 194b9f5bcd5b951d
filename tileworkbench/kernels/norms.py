"""Layer norm and RMSNorm over the last axis, computed in float32."""

# The front end gives tiles their operators and methods, so mypy cannot see them.
# mypy: disable-error-code="operator, attr-defined, call-overload"

import torch

import tileworkbench.tile as ct
from tileworkbench.kernels._host import by_rows, require, rows_of


def load_float(x: ct.Array, at: tuple[int, ...], shape: tuple[int, ...]) -> ct.Tile:
    return ct.load(x, at, shape, padding_mode=ct.PaddingMode.ZERO).astype(ct.float32)


@ct.kernel
def rms_norm_kernel(
    x: ct.Array, weight: ct.Array, out: ct.Array, eps: float, ROWS: ct.Constant[int], WIDTH: ct.Constant[int]
) -> None:
    rows = load_float(x, (ct.bid(0), 0), (ROWS, WIDTH))
    scale = ct.rsqrt(ct.sum(rows * rows, axis=1, keepdims=True) / x.shape[1] + eps)
    ct.store(out, (ct.bid(0), 0), (rows * scale * load_float(weight, (0,), (WIDTH,))).astype(out.dtype))


@ct.kernel
def long_rms_norm_kernel(
    x: ct.Array, weight: ct.Array, out: ct.Array, eps: float, CHUNK: ct.Constant[int]
) -> None:
    row, chunks = ct.bid(0), ct.num_tiles(x, 1, (1, CHUNK))
    squares = ct.zeros((1, CHUNK), ct.float32)
    for j in range(chunks):
        chunk = load_float(x, (row, j), (1, CHUNK))
        squares += chunk * chunk
    scale = ct.rsqrt(ct.sum(squares) / x.shape[1] + eps)
    for j in range(chunks):
        scaled = load_float(x, (row, j), (1, CHUNK)) * scale * load_float(weight, (j,), (CHUNK,))
        ct.store(out, (row, j), scaled.astype(out.dtype))


def rms_norm(x: torch.Tensor, weight: torch.Tensor, eps: float = 1e-6) -> torch.Tensor:
    """`x / sqrt(mean(x ** 2) + eps) * weight`."""
    rows = rows_of(x)
    require(weight.shape == x.shape[-1:], "rms_norm needs one weight for each column", x, weight)
    out = rows.new_empty(rows.shape)
    if out.numel():
        ct.launch(None, *by_rows(rms_norm_kernel, long_rms_norm_kernel, (rows, weight, out, float(eps))))
    return out.view(x.shape)


@ct.kernel
def layer_norm_kernel(
    x: ct.Array,
    weight: ct.Array,
    bias: ct.Array,
    out: ct.Array,
    eps: float,
    ROWS: ct.Constant[int],
    WIDTH: ct.Constant[int],
) -> None:
    columns = x.shape[1]
    rows = load_float(x, (ct.bid(0), 0), (ROWS, WIDTH))
    mean = ct.sum(rows, axis=1, keepdims=True) / columns
    centred = ct.where(ct.arange(WIDTH, dtype=ct.int32) < columns, rows - mean, 0.0)
    scale = ct.rsqrt(ct.sum(centred * centred, axis=1, keepdims=True) / columns + eps)
    result = centred * scale * load_float(weight, (0,), (WIDTH,)) + load_float(bias, (0,), (WIDTH,))
    ct.store(out, (ct.bid(0), 0), result.astype(out.dtype))


@ct.kernel
def long_layer_norm_kernel(
    x: ct.Array, weight: ct.Array, bias: ct.Array, out: ct.Array, eps: float, CHUNK: ct.Constant[int]
) -> None:
    row, columns, chunks = ct.bid(0), x.shape[1], ct.num_tiles(x, 1, (1, CHUNK))
    # Both moments are taken about the first chunk's mean, so that the variance does not cancel.
    origin = ct.sum(load_float(x, (row, 0), (1, CHUNK))) / min(columns, CHUNK)
    sums = ct.zeros((1, CHUNK), ct.float32)
    squares = ct.zeros((1, CHUNK), ct.float32)
    for j in range(chunks):
        inside = ct.arange(CHUNK, dtype=ct.int32) < columns - j * CHUNK
        offsets = ct.where(inside, load_float(x, (row, j), (1, CHUNK)) - origin, 0.0)
        sums += offsets
        squares += offsets * offsets
    drift = ct.sum(sums) / columns
    scale = ct.rsqrt(ct.sum(squares) / columns - drift * drift + eps)
    for j in range(chunks):
        normal = (load_float(x, (row, j), (1, CHUNK)) - (origin + drift)) * scale
        result = normal * load_float(weight, (j,), (CHUNK,)) + load_float(bias, (j,), (CHUNK,))
        ct.store(out, (row, j), result.astype(out.dtype))


def layer_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, eps: float = 1e-5) -> torch.Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`."""
    rows = rows_of(x)
    fits = weight.shape == bias.shape == x.shape[-1:]
    require(fits, "layer_norm needs one weight and one bias for each column", x, weight, bias)
    out = rows.new_empty(rows.shape)
    if out.numel():
        ct.launch(
            None, *by_rows(layer_norm_kernel, long_layer_norm_kernel, (rows, weight, bias, out, float(eps)))
        )
    return out.view(x.shape)
