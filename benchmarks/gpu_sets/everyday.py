"""Everyday kernels that memory bounds, written the obvious way with no hints. We tune on these."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from gpu_cases import BF16, FP16, FP32, Case, everyday_case, integers, normal, positive
from torch import Tensor

import tileworkbench.tile as ct

Size = ct.Constant[int]
ZERO, NEG_INF = ct.PaddingMode.ZERO, ct.PaddingMode.NEG_INF
aten = torch.ops.aten


def floats(x: ct.Array, at: tuple, shape: tuple, padding: ct.PaddingMode = ZERO) -> ct.Tile:
    return ct.load(x, at, shape, padding_mode=padding).astype(ct.float32)


def width(x: Tensor) -> int:
    """The narrowest tile that holds a row."""
    return 1 << (x.shape[-1] - 1).bit_length()


def like(x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return torch.empty(x.shape, dtype=dtype or x.dtype, device=x.device)


# Element by element


@ct.kernel
def axpy_kernel(x: ct.Array, y: ct.Array, out: ct.Array, a: float, N: Size) -> None:
    at = (ct.bid(0),)
    ct.store(out, at, a * ct.load(x, at, (N,)) + ct.load(y, at, (N,)))


def axpy(x: Tensor, y: Tensor) -> Tensor:
    out = like(x)
    ct.launch(None, (ct.cdiv(len(x), 1024),), axpy_kernel, (x, y, out, 0.5, 1024))
    return out


@ct.kernel
def gelu_kernel(x: ct.Array, out: ct.Array, N: Size) -> None:
    v = ct.load(x, (ct.bid(0),), (N,)).astype(ct.float32)
    y = 0.5 * v * (1.0 + ct.tanh(0.7978845608 * (v + 0.044715 * v * v * v)))
    ct.store(out, (ct.bid(0),), y.astype(out.dtype))


def gelu(x: Tensor) -> Tensor:
    out = like(x)
    ct.launch(None, (ct.cdiv(len(x), 1024),), gelu_kernel, (x, out, 1024))
    return out


@ct.kernel
def swiglu_backward_kernel(
    dy: ct.Array, gate: ct.Array, up: ct.Array, dgate: ct.Array, dup: ct.Array, N: Size
) -> None:
    at, shape = (ct.bid(0), ct.bid(1)), (1, N)
    d, g, u = floats(dy, at, shape), floats(gate, at, shape), floats(up, at, shape)
    sigmoid = 1.0 / (1.0 + ct.exp(-g))
    ct.store(dgate, at, (d * u * sigmoid * (1.0 + g * (1.0 - sigmoid))).astype(dgate.dtype))
    ct.store(dup, at, (d * g * sigmoid).astype(dup.dtype))


def swiglu_backward(dy: Tensor, gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    dgate, dup = like(gate), like(up)
    grid = (len(dy), ct.cdiv(dy.shape[1], 1024))
    ct.launch(None, grid, swiglu_backward_kernel, (dy, gate, up, dgate, dup, 1024))
    return dgate, dup


@ct.kernel
def bias_relu_kernel(x: ct.Array, bias: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    i, j = ct.bid(0), ct.bid(1)
    ct.store(out, (i, j), ct.maximum(ct.load(x, (i, j), (M, N)) + ct.load(bias, (j,), (N,)), 0))


def bias_relu(x: Tensor, bias: Tensor) -> Tensor:
    out = like(x)
    grid = (ct.cdiv(x.shape[0], 16), ct.cdiv(x.shape[1], 256))
    ct.launch(None, grid, bias_relu_kernel, (x, bias, out, 16, 256))
    return out


# Casts and quantisation


@ct.kernel
def cast_kernel(x: ct.Array, out: ct.Array, N: Size) -> None:
    ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (N,)).astype(out.dtype))


def cast_slice(x: Tensor) -> Tensor:
    out = like(x, BF16)
    ct.launch(None, (ct.cdiv(len(x), 2048),), cast_kernel, (x, out, 2048))
    return out


@ct.kernel
def quantise_kernel(x: ct.Array, out: ct.Array, scales: ct.Array, N: Size) -> None:
    row = floats(x, (ct.bid(0), 0), (1, N))
    scale = ct.max(ct.abs(row), axis=1, keepdims=True) / 127.0
    ct.store(out, (ct.bid(0), 0), ct.floor(row / scale + 0.5).astype(ct.int8))
    ct.store(scales, (ct.bid(0), 0), scale)


def quantise(x: Tensor) -> tuple[Tensor, Tensor]:
    out, scales = like(x, torch.int8), like(x[:, :1], FP32)
    ct.launch(None, (len(x),), quantise_kernel, (x, out, scales, width(x)))
    return out, scales


def torch_quantise(x: Tensor) -> tuple[Tensor, Tensor]:
    scales = x.abs().amax(1, keepdim=True).float() / 127
    return (x / scales).round().to(torch.int8), scales


@ct.kernel
def dequantise_kernel(q: ct.Array, scales: ct.Array, out: ct.Array, M: Size, GROUP: Size) -> None:
    at = (ct.bid(0), ct.bid(1))
    ct.store(out, at, (floats(q, at, (M, GROUP)) * floats(scales, at, (M, 1))).astype(out.dtype))


def dequantise(q: Tensor, scales: Tensor) -> Tensor:
    out = like(q, scales.dtype)
    grid = (ct.cdiv(len(q), 32), scales.shape[1])
    ct.launch(None, grid, dequantise_kernel, (q, scales, out, 32, q.shape[1] // scales.shape[1]))
    return out


def torch_dequantise(q: Tensor, scales: Tensor) -> Tensor:
    return (q.view(*scales.shape, -1) * scales[..., None]).view(q.shape)


# Norms


@ct.kernel
def layer_norm_kernel(x: ct.Array, weight: ct.Array, bias: ct.Array, out: ct.Array, N: Size) -> None:
    row, n = floats(x, (ct.bid(0), 0), (1, N)), x.shape[1]
    centred = ct.where(ct.arange(N, dtype=ct.int32) < n, row - ct.sum(row, axis=1, keepdims=True) / n, 0.0)
    scale = ct.rsqrt(ct.sum(centred * centred, axis=1, keepdims=True) / n + 1e-5)
    y = centred * scale * floats(weight, (0,), (N,)) + floats(bias, (0,), (N,))
    ct.store(out, (ct.bid(0), 0), y.astype(out.dtype))


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    out = like(x)
    ct.launch(None, (len(x),), layer_norm_kernel, (x, weight, bias, out, width(x)))
    return out


@ct.kernel
def layer_norm_backward_kernel(
    dy: ct.Array, x: ct.Array, mean: ct.Array, rstd: ct.Array, weight: ct.Array, dx: ct.Array, N: Size
) -> None:
    at, n = (ct.bid(0), 0), x.shape[1]
    scale = ct.load(rstd, at, (1, 1))
    normalised = (floats(x, at, (1, N)) - ct.load(mean, at, (1, 1))) * scale
    g = floats(dy, at, (1, N)) * floats(weight, (0,), (N,))
    along = ct.sum(g * normalised, axis=1, keepdims=True) / n
    shift = ct.sum(g, axis=1, keepdims=True) / n
    ct.store(dx, at, ((g - normalised * along - shift) * scale).astype(dx.dtype))


def layer_norm_backward(dy: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor) -> Tensor:
    dx = like(x)
    ct.launch(None, (len(x),), layer_norm_backward_kernel, (dy, x, mean, rstd, weight, dx, width(x)))
    return dx


def torch_layer_norm_backward(dy: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor) -> Tensor:
    """The op that autograd runs, asked for the input's gradient alone."""
    wanted = [True, False, False]
    return aten.native_layer_norm_backward(dy, x, weight.shape, mean, rstd, weight, None, wanted)[0]


@ct.kernel
def add_rms_norm_kernel(
    x: ct.Array, residual: ct.Array, weight: ct.Array, out: ct.Array, total: ct.Array, N: Size
) -> None:
    at = (ct.bid(0), 0)
    row = floats(x, at, (1, N)) + floats(residual, at, (1, N))
    ct.store(total, at, row.astype(total.dtype))
    scale = ct.rsqrt(ct.sum(row * row, axis=1, keepdims=True) / x.shape[1] + 1e-6)
    ct.store(out, at, (row * scale * floats(weight, (0,), (N,))).astype(out.dtype))


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    out, total = like(x), like(x)
    ct.launch(None, (len(x),), add_rms_norm_kernel, (x, residual, weight, out, total, width(x)))
    return out, total


def torch_add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    total = x + residual
    return F.rms_norm(total, weight.shape, weight, 1e-6), total


@ct.kernel
def head_norm_kernel(x: ct.Array, weight: ct.Array, out: ct.Array, N: Size) -> None:
    row = floats(x, (ct.bid(0), 0), (1, N))
    scale = ct.rsqrt(ct.sum(row * row) / N + 1e-6)
    ct.store(out, (ct.bid(0), 0), (row * scale * floats(weight, (0,), (N,))).astype(out.dtype))


def head_norm(x: Tensor, weight: Tensor) -> Tensor:
    out = like(x)
    ct.launch(None, (len(x),), head_norm_kernel, (x, weight, out, x.shape[1]))
    return out


# Softmax and its relatives


@ct.kernel
def softmax_kernel(x: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    rows = floats(x, (ct.bid(0), 0), (M, N), NEG_INF)
    e = ct.exp(rows - ct.max(rows, axis=1, keepdims=True))
    ct.store(out, (ct.bid(0), 0), (e / ct.sum(e, axis=1, keepdims=True)).astype(out.dtype))


def softmax(x: Tensor) -> Tensor:
    out, rows = like(x), 8 if x.shape[1] <= 256 else 1
    ct.launch(None, (ct.cdiv(len(x), rows),), softmax_kernel, (x, out, rows, width(x)))
    return out


@ct.kernel
def softmax_backward_kernel(dy: ct.Array, y: ct.Array, dx: ct.Array, N: Size) -> None:
    at = (ct.bid(0), 0)
    d, p = floats(dy, at, (1, N)), floats(y, at, (1, N))
    ct.store(dx, at, (p * (d - ct.sum(d * p, axis=1, keepdims=True))).astype(dx.dtype))


def softmax_backward(dy: Tensor, y: Tensor) -> Tensor:
    dx = like(y)
    ct.launch(None, (len(y),), softmax_backward_kernel, (dy, y, dx, width(y)))
    return dx


def log_sum_exp(x: ct.Array, row: int, n: int) -> ct.Tile:
    peak, mass = ct.full((1, 1), -math.inf, ct.float32), ct.zeros((1, 1), ct.float32)
    for j in range(ct.cdiv(x.shape[1], n)):
        chunk = floats(x, (row, j), (1, n), NEG_INF)
        higher = ct.maximum(peak, ct.max(chunk, axis=1, keepdims=True))
        mass = mass * ct.exp(peak - higher) + ct.sum(ct.exp(chunk - higher), axis=1, keepdims=True)
        peak = higher
    return peak + ct.log(mass)


@ct.kernel
def log_softmax_kernel(x: ct.Array, out: ct.Array, N: Size) -> None:
    row = ct.bid(0)
    total = log_sum_exp(x, row, N)
    for j in range(ct.cdiv(x.shape[1], N)):
        ct.store(out, (row, j), (floats(x, (row, j), (1, N)) - total).astype(out.dtype))


def log_softmax(x: Tensor) -> Tensor:
    out = like(x)
    ct.launch(None, (len(x),), log_softmax_kernel, (x, out, 4096))
    return out


@ct.kernel
def cross_entropy_kernel(logits: ct.Array, labels: ct.Array, loss: ct.Array, N: Size) -> None:
    row = ct.bid(0)
    label = ct.load(labels, (row,), (1,)).astype(ct.int32)
    chosen = ct.gather(logits, (row, label)).astype(ct.float32)
    ct.store(loss, (row,), log_sum_exp(logits, row, N).reshape((1,)) - chosen)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    loss = like(labels, FP32)
    ct.launch(None, (len(logits),), cross_entropy_kernel, (logits, labels, loss, 2048))
    return loss


# Reductions and scans


@ct.kernel
def row_norms_kernel(x: ct.Array, out: ct.Array, N: Size) -> None:
    squares = ct.zeros((1, N), ct.float32)
    for j in range(ct.cdiv(x.shape[1], N)):
        chunk = floats(x, (ct.bid(0), j), (1, N))
        squares += chunk * chunk
    ct.store(out, (ct.bid(0),), ct.sqrt(ct.sum(squares, axis=1)))


def row_norms(x: Tensor) -> Tensor:
    out = like(x[:, 0], FP32)
    ct.launch(None, (len(x),), row_norms_kernel, (x, out, 1024))
    return out


@ct.kernel
def column_sums_kernel(x: ct.Array, out: ct.Array, M: Size, N: Size, STEPS: Size) -> None:
    first = ct.bid(1) * STEPS
    total = ct.zeros((M, N), ct.float32)
    for i in range(first, min(first + STEPS, ct.cdiv(x.shape[0], M))):
        total += floats(x, (i, ct.bid(0)), (M, N))
    ct.atomic_add(out, ct.bid(0) * N + ct.arange(N, dtype=ct.int32), ct.sum(total, axis=0))


def column_sums(x: Tensor) -> Tensor:
    out = torch.zeros(x.shape[1], device=x.device)
    grid = (ct.cdiv(x.shape[1], 128), ct.cdiv(len(x), 32 * 16))
    ct.launch(None, grid, column_sums_kernel, (x, out, 32, 128, 16))
    return out


@ct.kernel
def cumsum_kernel(x: ct.Array, out: ct.Array, N: Size) -> None:
    ct.store(out, (ct.bid(0), 0), ct.cumsum(floats(x, (ct.bid(0), 0), (1, N)), axis=1))


def cumsum(x: Tensor) -> Tensor:
    out = like(x)
    ct.launch(None, (len(x),), cumsum_kernel, (x, out, width(x)))
    return out


# Moving data about


@ct.kernel
def rope_kernel(x: ct.Array, cos: ct.Array, sin: ct.Array, out: ct.Array, HEADS: Size, HALF: Size) -> None:
    token, shape = ct.bid(0), (1, HEADS, HALF)
    c, s = floats(cos, (token, 0, 0), (1, 1, HALF)), floats(sin, (token, 0, 0), (1, 1, HALF))
    low, high = floats(x, (token, 0, 0), shape), floats(x, (token, 0, 1), shape)
    ct.store(out, (token, 0, 0), (low * c - high * s).astype(out.dtype))
    ct.store(out, (token, 0, 1), (high * c + low * s).astype(out.dtype))


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    out = like(x)
    ct.launch(None, (len(x),), rope_kernel, (x, cos, sin, out, x.shape[1], x.shape[2] // 2))
    return out


def torch_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, dim=-1)
    return torch.cat((low * cos - high * sin, high * cos + low * sin), dim=-1)


@ct.kernel
def transpose_kernel(x: ct.Array, out: ct.Array, N: Size) -> None:
    i, j = ct.bid(0), ct.bid(1)
    ct.store(out, (j, i), ct.transpose(ct.load(x, (i, j), (N, N))))


def transpose(x: Tensor) -> Tensor:
    out = like(x.T)
    ct.launch(None, (ct.cdiv(x.shape[0], 64), ct.cdiv(x.shape[1], 64)), transpose_kernel, (x, out, 64))
    return out


@ct.kernel
def channels_last_kernel(x: ct.Array, out: ct.Array, C: Size, N: Size) -> None:
    pixels, channels, image = ct.bid(0), ct.bid(1), ct.bid(2)
    tile = ct.load(x, (image, channels, pixels), (1, C, N))
    ct.store(out, (image, pixels, channels), ct.permute(tile, (0, 2, 1)))


def channels_last(x: Tensor) -> Tensor:
    out = like(x.mT)
    grid = (ct.cdiv(x.shape[2], 64), ct.cdiv(x.shape[1], 32), len(x))
    ct.launch(None, grid, channels_last_kernel, (x, out, 32, 64))
    return out


@ct.kernel
def embedding_kernel(table: ct.Array, ids: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    rows = ct.load(ids, (ct.bid(0),), (M,), padding_mode=ZERO)
    columns = ct.bid(1) * N + ct.arange(N, dtype=ct.int32)
    ct.store(out, (ct.bid(0), ct.bid(1)), ct.gather(table, (rows[:, None], columns[None, :])))


def embedding(table: Tensor, ids: Tensor) -> Tensor:
    out = torch.empty((len(ids), table.shape[1]), dtype=table.dtype, device=table.device)
    grid = (ct.cdiv(len(ids), 4), ct.cdiv(table.shape[1], 512))
    ct.launch(None, grid, embedding_kernel, (table, ids, out, 4, 512))
    return out


@ct.kernel
def causal_conv_kernel(x: ct.Array, weight: ct.Array, out: ct.Array, TAPS: Size, N: Size) -> None:
    channel = ct.bid(1)
    times = ct.bid(0) * N + ct.arange(N, dtype=ct.int32)
    y = ct.zeros((N,), ct.float32)
    for tap in ct.static_iter(range(TAPS)):
        earlier = ct.gather(x, (channel, times - (TAPS - 1 - tap))).astype(ct.float32)
        y += earlier * ct.load(weight, (channel, tap), ()).astype(ct.float32)
    ct.store(out, (channel, ct.bid(0)), (y / (1.0 + ct.exp(-y))).astype(out.dtype).reshape((1, N)))


def causal_conv(x: Tensor, weight: Tensor) -> Tensor:
    out = like(x)
    grid = (ct.cdiv(x.shape[1], 1024), len(x))
    ct.launch(None, grid, causal_conv_kernel, (x, weight, out, weight.shape[1], 1024))
    return out


def torch_causal_conv(x: Tensor, weight: Tensor) -> Tensor:
    padded = F.conv1d(x, weight[:, None], padding=weight.shape[1] - 1, groups=len(x))
    return F.silu(padded[:, : x.shape[1]])


# Few blocks, short columns and atomics


@ct.kernel
def persistent_rms_norm_kernel(x: ct.Array, weight: ct.Array, out: ct.Array, N: Size) -> None:
    gain = floats(weight, (0,), (N,))
    for i in range(ct.bid(0), x.shape[0], ct.num_blocks(0)):
        row = floats(x, (i, 0), (1, N))
        scale = ct.rsqrt(ct.sum(row * row) / x.shape[1] + 1e-6)
        ct.store(out, (i, 0), (row * scale * gain).astype(out.dtype))


def persistent_rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    out = like(x)
    ct.launch(None, (min(len(x), 264),), persistent_rms_norm_kernel, (x, weight, out, width(x)))
    return out


@ct.kernel
def dot_kernel(x: ct.Array, y: ct.Array, out: ct.Array, N: Size) -> None:
    ct.atomic_add(out, 0, ct.sum(floats(x, (ct.bid(0),), (N,)) * floats(y, (ct.bid(0),), (N,))))


def dot(x: Tensor, y: Tensor) -> Tensor:
    out = torch.zeros(1, device=x.device)
    ct.launch(None, (ct.cdiv(len(x), 4096),), dot_kernel, (x, y, out, 4096))
    return out


@ct.kernel
def argmax_kernel(x: ct.Array, out: ct.Array, N: Size) -> None:
    row = ct.load(x, (ct.bid(0), 0), (1, N), padding_mode=NEG_INF)
    ct.store(out, (ct.bid(0),), ct.argmax(row, axis=1).astype(out.dtype))


def argmax(x: Tensor) -> Tensor:
    out = like(x[:, 0], torch.int64)
    ct.launch(None, (len(x),), argmax_kernel, (x, out, width(x)))
    return out


@ct.kernel
def column_softmax_kernel(x: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    at = (ct.bid(1), 0, ct.bid(0))
    columns = floats(x, at, (1, M, N), NEG_INF)
    e = ct.exp(columns - ct.max(columns, axis=1, keepdims=True))
    ct.store(out, at, (e / ct.sum(e, axis=1, keepdims=True)).astype(out.dtype))


def column_softmax(x: Tensor) -> Tensor:
    out = like(x)
    ct.launch(None, (ct.cdiv(x.shape[2], 128), len(x)), column_softmax_kernel, (x, out, width(x.mT), 128))
    return out


def cases() -> Iterator[Case]:
    case = everyday_case

    def rows(dtype: torch.dtype, columns: int, matrices: int = 1, vectors: int = 0):
        return lambda n: [
            *(normal(dtype, n, columns) for _ in range(matrices)),
            *(normal(dtype, columns) for _ in range(vectors)),
        ]

    yield case(
        axpy,
        lambda x, y: torch.add(y, x, alpha=0.5),
        20_000_003,
        lambda n: [normal(FP32, n), normal(FP32, n)],
        small=5003,
        awkward=True,
    )
    yield case(
        gelu, lambda x: F.gelu(x, approximate="tanh"), 1 << 26, lambda n: [normal(BF16, n)], small=5008
    )
    yield case(
        swiglu_backward,
        lambda dy, gate, up: (aten.silu_backward(dy * up, gate), dy * F.silu(gate)),
        2048,
        rows(BF16, 11008, 3),
    )
    yield case(bias_relu, lambda x, bias: F.relu(x + bias), 20000, rows(FP16, 3001, 1, 1), awkward=True)
    yield case(
        cast_slice, Tensor.bfloat16, 40_000_000, lambda n: [normal(FP32, n + 1)[1:]], small=5008, awkward=True
    )
    yield case(quantise, torch_quantise, 16384, rows(BF16, 4096))
    yield case(
        dequantise,
        torch_dequantise,
        11008,
        lambda n: [integers(torch.int8, -127, 128, n, 8192), normal(FP16, n, 64)],
    )
    yield case(layer_norm, lambda x, w, b: F.layer_norm(x, w.shape, w, b), 65536, rows(BF16, 768, 1, 2))
    yield case(
        layer_norm_backward,
        torch_layer_norm_backward,
        16384,
        lambda n: [*rows(BF16, 2560, 2)(n), *rows(FP32, 1, 2)(n), normal(BF16, 2560)],
    )
    yield case(add_rms_norm, torch_add_rms_norm, 8192, rows(BF16, 5120, 2, 1))
    yield case(head_norm, lambda x, w: F.rms_norm(x, w.shape, w, 1e-6), 393216, rows(BF16, 128, 1, 1))
    yield case(softmax, lambda x: x.softmax(1), 262144, rows(BF16, 197), awkward=True)
    yield case(softmax, lambda x: x.softmax(1), 1024, rows(BF16, 65536), small=16)
    yield case(
        softmax_backward,
        lambda dy, y: aten._softmax_backward_data(dy, y, 1, y.dtype),
        32768,
        rows(BF16, 1500, 2),
        awkward=True,
    )
    yield case(log_softmax, lambda x: x.log_softmax(1), 2048, rows(BF16, 50257), small=16, awkward=True)
    yield case(
        cross_entropy,
        lambda logits, labels: F.cross_entropy(logits, labels, reduction="none"),
        4096,
        lambda n: [normal(BF16, n, 32000), integers(torch.int64, 0, 32000, n)],
        small=16,
    )
    yield case(
        row_norms,
        lambda x: torch.linalg.vector_norm(x, dim=1, dtype=FP32),
        4096,
        rows(FP16, 30011),
        small=16,
        awkward=True,
    )
    yield case(column_sums, lambda x: x.sum(0, dtype=FP32), 32768, rows(BF16, 4096), small=560)
    yield case(cumsum, lambda x: x.cumsum(1), 16384, rows(FP32, 2048))
    yield case(
        rope,
        torch_rope,
        16384,
        lambda n: [normal(BF16, n, 32, 128), normal(BF16, n, 1, 64), normal(BF16, n, 1, 64)],
    )
    yield case(transpose, lambda x: x.T.contiguous(), 5001, rows(FP16, 10003), small=73, awkward=True)
    yield case(
        channels_last,
        lambda x: x.mT.contiguous(),
        96,
        lambda n: [normal(FP32, n, 96, 55 * 55)],
        small=2,
        awkward=True,
    )
    yield case(
        embedding,
        lambda table, ids: F.embedding(ids, table),
        32768,
        lambda n: [normal(BF16, 4 * n, 2048), integers(torch.int32, 0, 4 * n, n)],
        moved=lambda inputs, outputs: inputs[1].nbytes + 2 * outputs[0].nbytes,
    )
    yield case(causal_conv, torch_causal_conv, 8192, lambda n: [normal(BF16, n, 8192), normal(BF16, n, 4)])
    yield case(
        persistent_rms_norm, lambda x, w: F.rms_norm(x, w.shape, w, 1e-6), 16384, rows(BF16, 4096, 1, 1)
    )
    yield case(
        dot,
        lambda x, y: torch.dot(x, y)[None],
        30_000_001,
        lambda n: [positive(FP32, n), positive(FP32, n)],
        small=9001,
        awkward=True,
    )
    yield case(argmax, lambda x: x.argmax(1), 32768, rows(BF16, 4000))
    yield case(column_softmax, lambda x: x.softmax(1), 256, lambda n: [normal(BF16, n, 64, 4096)], small=2)
    yield case(softmax, lambda x: x.softmax(1), 24576, rows(BF16, 2560))
