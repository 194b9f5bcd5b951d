"""More everyday kernels that memory bounds, with no hints. We tune on these too."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from gpu_cases import BF16, FP8, FP16, FP32, Case, everyday_case, integers, normal, positive
from torch import Tensor

import tileworkbench.tile as ct
from gpu_sets.everyday import like, width

# Only this file is rewritten to run under cuTile, so kernels can use nothing that another set defines.
Size = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO

RATE, BETA1, BETA2, DECAY, STEP = 1e-2, 0.9, 0.95, 0.1, 10
KEEP = 0.9
GROUPS = 32
FP8_BLOCK, FP8_MAX = 128, 448.0


# Element by element


@ct.kernel
def adamw_kernel(
    p: ct.Array,
    grad: ct.Array,
    m: ct.Array,
    v: ct.Array,
    new_p: ct.Array,
    new_m: ct.Array,
    new_v: ct.Array,
    correction1: float,
    correction2: float,
    N: Size,
) -> None:
    at = (ct.bid(0),)
    g = ct.load(grad, at, (N,))
    mean = BETA1 * ct.load(m, at, (N,)) + (1 - BETA1) * g
    square = BETA2 * ct.load(v, at, (N,)) + (1 - BETA2) * g * g
    update = mean / correction1 / (ct.sqrt(square / correction2) + 1e-8)
    ct.store(new_p, at, ct.load(p, at, (N,)) * (1 - RATE * DECAY) - RATE * update)
    ct.store(new_m, at, mean)
    ct.store(new_v, at, square)


def adamw(p: Tensor, grad: Tensor, m: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    new = like(p), like(m), like(v)
    args = (p, grad, m, v, *new, 1 - BETA1**STEP, 1 - BETA2**STEP, 1024)
    ct.launch(None, (ct.cdiv(len(p), 1024),), adamw_kernel, args)
    return new


def torch_adamw(p: Tensor, grad: Tensor, m: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    m = m.lerp(grad, 1 - BETA1)
    v = (v * BETA2).addcmul_(grad, grad, value=1 - BETA2)
    denominator = (v / (1 - BETA2**STEP)).sqrt_().add_(1e-8)
    return (p * (1 - RATE * DECAY)).addcdiv_(m, denominator, value=-RATE / (1 - BETA1**STEP)), m, v


@ct.kernel
def geglu_kernel(gate: ct.Array, up: ct.Array, out: ct.Array, N: Size) -> None:
    at = (ct.bid(0), ct.bid(1))
    g = ct.load(gate, at, (1, N)).astype(ct.float32)
    activated = 0.5 * g * (1.0 + ct.tanh(0.7978845608 * (g + 0.044715 * g * g * g)))
    ct.store(out, at, (activated * ct.load(up, at, (1, N))).astype(out.dtype))


def geglu(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, dim=1)
    out = like(gate)
    ct.launch(None, (len(x), ct.cdiv(out.shape[1], 1024)), geglu_kernel, (gate, up, out, 1024))
    return out


def torch_geglu(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, dim=1)
    return F.gelu(gate, approximate="tanh") * up


@ct.kernel
def dropout_add_kernel(
    x: ct.Array, residual: ct.Array, kept: ct.Array, out: ct.Array, scale: float, N: Size
) -> None:
    at = (ct.bid(0),)
    dropped = ct.where(ct.load(kept, at, (N,)), ct.load(x, at, (N,)).astype(ct.float32) * scale, 0.0)
    ct.store(out, at, (dropped + ct.load(residual, at, (N,))).astype(out.dtype))


def dropout_add(x: Tensor, residual: Tensor, kept: Tensor) -> Tensor:
    out = like(x)
    flat = [each.view(-1) for each in (x, residual, kept, out)]
    ct.launch(None, (ct.cdiv(x.numel(), 2048),), dropout_add_kernel, (*flat, 1 / KEEP, 2048))
    return out


@ct.kernel
def fp8_blocks_kernel(x: ct.Array, out: ct.Array, scales: ct.Array, N: Size) -> None:
    at = (ct.bid(0), ct.bid(1))
    block = ct.load(x, at, (N, N)).astype(ct.float32)
    scale = ct.max(ct.abs(block), keepdims=True) / FP8_MAX
    ct.store(out, at, (block / scale).astype(out.dtype))
    ct.store(scales, at, scale)


def fp8_blocks(x: Tensor) -> tuple[Tensor, Tensor]:
    out, scales = like(x, FP8), like(x[::FP8_BLOCK, ::FP8_BLOCK], FP32)
    ct.launch(None, tuple(scales.shape), fp8_blocks_kernel, (x, out, scales, FP8_BLOCK))
    return out, scales


def torch_fp8_blocks(x: Tensor) -> tuple[Tensor, Tensor]:
    blocks = x.view(len(x) // FP8_BLOCK, FP8_BLOCK, -1, FP8_BLOCK)
    scales = blocks.abs().amax((1, 3)).float() / FP8_MAX
    return (blocks / scales[:, None, :, None]).to(FP8).view(x.shape), scales


# Norms and statistics


@ct.kernel
def group_norm_silu_kernel(
    x: ct.Array, weight: ct.Array, bias: ct.Array, out: ct.Array, CHANNELS: Size, N: Size
) -> None:
    image, first = ct.bid(1), ct.bid(0) * CHANNELS
    sums, squares = ct.zeros((1, 1, N), ct.float32), ct.zeros((1, 1, N), ct.float32)
    for c in range(first, first + CHANNELS):
        plane = ct.load(x, (image, c, 0), (1, 1, N), padding_mode=ZERO).astype(ct.float32)
        sums += plane
        squares += plane * plane
    count = CHANNELS * x.shape[2]
    mean = ct.sum(sums) / count
    scale = ct.rsqrt(ct.sum(squares) / count - mean * mean + 1e-5)
    for c in range(first, first + CHANNELS):
        plane = ct.load(x, (image, c, 0), (1, 1, N)).astype(ct.float32)
        y = (plane - mean) * scale * ct.load(weight, (c,), ()) + ct.load(bias, (c,), ())
        ct.store(out, (image, c, 0), (y / (1.0 + ct.exp(-y))).astype(out.dtype))


def group_norm_silu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    out, planes = like(x), x.flatten(2)
    args = (planes, weight, bias, out.flatten(2), x.shape[1] // GROUPS, width(planes))
    ct.launch(None, (GROUPS, len(x)), group_norm_silu_kernel, args)
    return out


@ct.kernel
def rms_norm_backward_kernel(
    dy: ct.Array, x: ct.Array, rstd: ct.Array, weight: ct.Array, dx: ct.Array, N: Size
) -> None:
    at = (ct.bid(0), 0)
    scale = ct.load(rstd, at, (1, 1))
    normalised = ct.load(x, at, (1, N), padding_mode=ZERO).astype(ct.float32) * scale
    g = ct.load(dy, at, (1, N), padding_mode=ZERO).astype(ct.float32)
    g *= ct.load(weight, (0,), (N,), padding_mode=ZERO)
    along = ct.sum(g * normalised, axis=1, keepdims=True) / x.shape[1]
    ct.store(dx, at, ((g - normalised * along) * scale).astype(dx.dtype))


def rms_norm_backward(dy: Tensor, x: Tensor, rstd: Tensor, weight: Tensor) -> Tensor:
    dx = like(x)
    ct.launch(None, (len(x),), rms_norm_backward_kernel, (dy, x, rstd, weight, dx, width(x)))
    return dx


def torch_rms_norm_backward(dy: Tensor, x: Tensor, rstd: Tensor, weight: Tensor) -> Tensor:
    normalised, g = x * rstd, dy * weight
    return ((g - normalised * (g * normalised).mean(1, keepdim=True)) * rstd).to(x.dtype)


@ct.kernel
def batch_statistics_kernel(x: ct.Array, variance: ct.Array, mean: ct.Array, M: Size, N: Size) -> None:
    channel = ct.bid(0)
    sums, squares = ct.zeros((M, 1, N), ct.float32), ct.zeros((M, 1, N), ct.float32)
    for i in range(ct.cdiv(x.shape[0], M)):
        planes = ct.load(x, (i, channel, 0), (M, 1, N), padding_mode=ZERO).astype(ct.float32)
        sums += planes
        squares += planes * planes
    count = x.shape[0] * x.shape[2]
    average = ct.sum(sums) / count
    ct.store(variance, (channel,), ct.sum(squares) / count - average * average)
    ct.store(mean, (channel,), average)


def batch_statistics(x: Tensor) -> tuple[Tensor, Tensor]:
    planes = x.flatten(2)
    variance, mean = like(planes[0, :, 0]), like(planes[0, :, 0])
    ct.launch(None, (x.shape[1],), batch_statistics_kernel, (planes, variance, mean, 4, width(planes)))
    return variance, mean


# Attention and losses


@ct.kernel
def masked_softmax_kernel(
    scores: ct.Array, visible: ct.Array, out: ct.Array, scale: float, M: Size, N: Size
) -> None:
    batch = ct.bid(2)
    at = (batch, ct.bid(1), ct.bid(0), 0)
    keys = ct.load(visible, (batch, 0), (1, N), padding_mode=ZERO)
    rows = ct.where(keys, ct.load(scores, at, (1, 1, M, N)).astype(ct.float32) * scale, -math.inf)
    e = ct.exp(rows - ct.max(rows, axis=3, keepdims=True))
    ct.store(out, at, (e / ct.sum(e, axis=3, keepdims=True)).astype(out.dtype))


def masked_softmax(scores: Tensor, visible: Tensor) -> Tensor:
    out = like(scores)
    grid = (ct.cdiv(scores.shape[2], 4), scores.shape[1], len(scores))
    ct.launch(None, grid, masked_softmax_kernel, (scores, visible, out, 0.125, 4, width(scores)))
    return out


def torch_masked_softmax(scores: Tensor, visible: Tensor) -> Tensor:
    return torch.where(visible[:, None, None], scores * 0.125, -math.inf).softmax(-1)


@ct.kernel
def interleaved_rope_kernel(
    x: ct.Array, cos: ct.Array, sin: ct.Array, out: ct.Array, HEADS: Size, PAIRS: Size
) -> None:
    token, shape = ct.bid(0), (HEADS, PAIRS, 1)
    at = (token, ct.bid(1), 0)
    c = ct.load(cos, (token, 0, 0), (1, 1, PAIRS)).reshape((1, PAIRS, 1))
    s = ct.load(sin, (token, 0, 0), (1, 1, PAIRS)).reshape((1, PAIRS, 1))
    pairs = ct.load(x, at, (1, HEADS, 2 * PAIRS)).astype(ct.float32).reshape((HEADS, PAIRS, 2))
    even, odd = ct.extract(pairs, (0, 0, 0), shape), ct.extract(pairs, (0, 0, 1), shape)
    turned = ct.cat((even * c - odd * s, odd * c + even * s), 2)
    ct.store(out, at, turned.reshape((1, HEADS, 2 * PAIRS)).astype(out.dtype))


def interleaved_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    out = like(x)
    grid = (len(x), ct.cdiv(x.shape[1], 8))
    ct.launch(None, grid, interleaved_rope_kernel, (x, cos, sin, out, 8, x.shape[2] // 2))
    return out


def torch_interleaved_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    even, odd = x[..., 0::2], x[..., 1::2]
    return torch.stack((even * cos - odd * sin, odd * cos + even * sin), dim=-1).flatten(2).to(x.dtype)


@ct.kernel
def kl_divergence_kernel(student: ct.Array, teacher: ct.Array, out: ct.Array, N: Size) -> None:
    row = ct.bid(0)
    total = ct.zeros((1, N), ct.float32)
    for j in range(ct.cdiv(student.shape[1], N)):
        log_q = ct.load(student, (row, j), (1, N), padding_mode=ZERO).astype(ct.float32)
        log_p = ct.load(teacher, (row, j), (1, N), padding_mode=ZERO).astype(ct.float32)
        total += ct.exp(log_p) * (log_p - log_q)
    ct.store(out, (row,), ct.sum(total, axis=1))


def kl_divergence(student: Tensor, teacher: Tensor) -> Tensor:
    out = like(student[:, 0], FP32)
    ct.launch(None, (len(student),), kl_divergence_kernel, (student, teacher, out, 2048))
    return out


def torch_kl_divergence(student: Tensor, teacher: Tensor) -> Tensor:
    return F.kl_div(student, teacher, reduction="none", log_target=True).sum(1, dtype=FP32)


# Pools and stencils


@ct.kernel
def max_pool_kernel(x: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    plane = ct.bid(1)
    rows = 2 * (ct.bid(0) * M + ct.arange(M, dtype=ct.int32))[:, None]
    columns = 2 * ct.arange(N, dtype=ct.int32)[None, :]
    best = ct.full((M, N), -math.inf, x.dtype)
    for i in range(-1, 2):
        for j in range(-1, 2):
            best = ct.maximum(best, ct.gather(x, (plane, rows + i, columns + j), padding_value=-math.inf))
    ct.store(out, (plane, ct.bid(0), 0), best.reshape((1, M, N)))


def max_pool(x: Tensor) -> Tensor:
    out = like(x[:, :, ::2, ::2])
    grid = (ct.cdiv(out.shape[2], 8), x.shape[0] * x.shape[1])
    ct.launch(None, grid, max_pool_kernel, (x.flatten(0, 1), out.flatten(0, 1), 8, width(out)))
    return out


@ct.kernel
def global_pool_kernel(x: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    planes = ct.load(x, (ct.bid(0), 0), (M, N), padding_mode=ZERO).astype(ct.float32)
    ct.store(out, (ct.bid(0),), (ct.sum(planes, axis=1) / x.shape[1]).astype(out.dtype))


def global_pool(x: Tensor) -> Tensor:
    out = like(x[:, :, 0, 0])
    planes = x.view(out.numel(), -1)
    grid = (ct.cdiv(len(planes), 32),)
    ct.launch(None, grid, global_pool_kernel, (planes, out.view(-1), 32, width(planes)))
    return out


@ct.kernel
def jacobi_kernel(
    north: ct.Array, south: ct.Array, west: ct.Array, east: ct.Array, out: ct.Array, M: Size, N: Size
) -> None:
    at, shape = (ct.bid(0), ct.bid(1)), (M, N)
    vertical = ct.load(north, at, shape) + ct.load(south, at, shape)
    ct.store(out, at, 0.25 * (vertical + ct.load(west, at, shape) + ct.load(east, at, shape)))


def jacobi(u: Tensor) -> Tensor:
    out = like(u[1:-1, 1:-1])
    neighbours = u[:-2, 1:-1], u[2:, 1:-1], u[1:-1, :-2], u[1:-1, 2:]
    grid = (ct.cdiv(out.shape[0], 16), ct.cdiv(out.shape[1], 128))
    ct.launch(None, grid, jacobi_kernel, (*neighbours, out, 16, 128))
    return out


def torch_jacobi(u: Tensor) -> Tensor:
    return 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


# Moving data about


@ct.kernel
def gather_pages_kernel(cache: ct.Array, table: ct.Array, out: ct.Array, TOKENS: Size, N: Size) -> None:
    i, head = ct.bid(0), ct.bid(1)
    page = ct.load(cache, (ct.load(table, (i,), ()), 0, head, 0), (1, TOKENS, 1, N))
    ct.store(out, (head, i, 0), page.reshape((1, TOKENS, N)))


def gather_pages(cache: Tensor, table: Tensor) -> Tensor:
    """The pages of a KV cache that `table` names, as one sequence for each head."""
    _, tokens, heads, n = cache.shape
    out = cache.new_empty((heads, len(table) * tokens, n))
    ct.launch(None, (len(table), heads), gather_pages_kernel, (cache, table, out, tokens, n))
    return out


@ct.kernel
def concatenate_kernel(
    left: ct.Array, right: ct.Array, out_left: ct.Array, out_right: ct.Array, M: Size, L: Size, R: Size
) -> None:
    at = (ct.bid(0), 0)
    ct.store(out_left, at, ct.load(left, at, (M, L)))
    ct.store(out_right, at, ct.load(right, at, (M, R)))


def concatenate(left: Tensor, right: Tensor) -> Tensor:
    widths = [left.shape[1], right.shape[1]]
    out = left.new_empty((len(left), sum(widths)))
    args = (left, right, *out.split(widths, dim=1), 8, width(left), width(right))
    ct.launch(None, (ct.cdiv(len(out), 8),), concatenate_kernel, args)
    return out


def cases() -> Iterator[Case]:
    case = everyday_case

    def mask(*shape: int) -> Tensor:
        """True for nine elements in ten."""
        return integers(torch.int8, 0, 10, *shape).bool()

    yield case(
        adamw,
        torch_adamw,
        4096 * 4096,
        lambda n: [normal(FP32, n), normal(FP32, n), normal(FP32, n), positive(FP32, n)],
        small=5008,
    )
    yield case(geglu, torch_geglu, 16384, lambda n: [normal(BF16, n, 2 * 2730)], awkward=True)
    yield case(
        dropout_add,
        lambda x, residual, kept: residual + x * kept / KEEP,
        49152,
        lambda n: [normal(FP16, n, 1024), normal(FP16, n, 1024), mask(n, 1024)],
    )
    yield case(fp8_blocks, torch_fp8_blocks, 18432, lambda n: [normal(BF16, n, 7168)], small=256)
    yield case(
        group_norm_silu,
        lambda x, weight, bias: F.silu(F.group_norm(x, GROUPS, weight, bias)),
        96,
        lambda n: [normal(FP16, n, 640, 32, 32), normal(FP16, 640), normal(FP16, 640)],
        small=2,
    )
    yield case(
        rms_norm_backward,
        torch_rms_norm_backward,
        16384,
        lambda n: [normal(BF16, n, 3584), normal(BF16, n, 3584), positive(FP32, n, 1), normal(BF16, 3584)],
    )
    yield case(
        batch_statistics,
        lambda x: torch.var_mean(x, (0, 2, 3), correction=0),
        256,
        lambda n: [positive(FP32, n, 512, 28, 28)],
        small=6,
    )
    yield case(
        masked_softmax,
        torch_masked_softmax,
        16,
        lambda n: [normal(FP16, n, n, 577, 577), mask(n, 577)],
        small=2,
        awkward=True,
    )
    yield case(
        interleaved_rope,
        torch_interleaved_rope,
        18432,
        lambda n: [normal(BF16, n, 24, 128), normal(FP32, n, 1, 64), normal(FP32, n, 1, 64)],
    )
    yield case(
        kl_divergence,
        torch_kl_divergence,
        3072,
        lambda n: [normal(BF16, n, 30522).log_softmax(1) for _ in range(2)],
        small=8,
        awkward=True,
    )
    yield case(
        max_pool, lambda x: F.max_pool2d(x, 3, 2, 1), 128, lambda n: [normal(FP16, n, 64, 112, 112)], small=1
    )
    yield case(
        global_pool,
        lambda x: x.mean((2, 3)),
        1024,
        lambda n: [normal(FP16, n, 2048, 7, 7)],
        small=2,
        awkward=True,
    )
    yield case(jacobi, torch_jacobi, 6145, lambda n: [normal(FP32, n, n)], small=145, awkward=True)
    yield case(
        gather_pages,
        lambda cache, table: cache[table].flatten(0, 1).transpose(0, 1).contiguous(),
        4096,
        lambda n: [normal(BF16, 2 * n, 16, 8, 128), torch.randperm(2 * n, dtype=torch.int32)[:n]],
        moved=lambda inputs, outputs: inputs[1].nbytes + 2 * outputs[0].nbytes,
    )
    yield case(
        concatenate,
        lambda left, right: torch.cat((left, right), dim=1),
        131072,
        lambda n: [normal(FP16, n, 128), normal(FP16, n, 351)],
        small=35,
        awkward=True,
    )
