"""A fourth set of everyday kernels that memory bounds, with no hints. We tune on these too."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from gpu_cases import BF16, FP8, FP16, FP32, Case, every_byte, everyday_case, integers, normal, positive
from torch import Tensor

import tileworkbench.tile as ct
from gpu_sets.everyday import like, width

# Only this file is rewritten to run under cuTile, so kernels can use nothing that another set defines.
Size = ct.Constant[int]
ZERO, NEG_INF = ct.PaddingMode.ZERO, ct.PaddingMode.NEG_INF
aten = torch.ops.aten

EPSILON = 1e-5
RATE, DECAY, MOMENTUM = 0.05, 0.99, 0.9
GUIDANCE, SIGNAL, NEXT_SIGNAL = 7.5, 0.5, 0.6
IGNORED = 255
FP8_MAX = 448.0
CHUNK = 64
BORDER = 3
PATCH = 14
REPEATS = 4


def floats(x: ct.Array, at: tuple, shape: tuple, padding: ct.PaddingMode = ZERO) -> ct.Tile:
    return ct.load(x, at, shape, padding_mode=padding).astype(ct.float32)


def scalar(x: ct.Array, at: tuple) -> ct.Tile:
    return ct.load(x, at, ()).astype(ct.float32)


def positions(block: int, n: int) -> ct.Tile:
    return block * n + ct.arange(n, dtype=ct.int32)


def sigmoid(x: ct.Tile) -> ct.Tile:
    return 1.0 / (1.0 + ct.exp(-x))


def standardise(row: ct.Tile, length: int, n: int) -> ct.Tile:
    """Mean 0 and variance 1, for a row of `length` that zeros pad to `n`."""
    centred = ct.where(positions(0, n) < length, row - ct.sum(row) / length, 0.0)
    return centred * ct.rsqrt(ct.sum(centred * centred) / length + EPSILON)


# Element by element


@ct.kernel
def gated_residual_kernel(x: ct.Array, branch: ct.Array, gate: ct.Array, out: ct.Array, N: Size) -> None:
    image, token, j = ct.bid(2), ct.bid(1), ct.bid(0)
    at, shape = (image, token, j), (1, 1, N)
    y = floats(x, at, shape) + floats(gate, (image, j), (1, N)) * floats(branch, at, shape)
    ct.store(out, at, y.astype(out.dtype))


def gated_residual(x: Tensor, branch: Tensor, gate: Tensor) -> Tensor:
    """The end of a diffusion transformer's block, where each image has its own gate."""
    out = like(x)
    grid = (ct.cdiv(x.shape[2], 1024), x.shape[1], len(x))
    ct.launch(None, grid, gated_residual_kernel, (x, branch, gate, out, 1024))
    return out


@ct.kernel
def squared_relu_backward_kernel(dy: ct.Array, x: ct.Array, dx: ct.Array, N: Size) -> None:
    at = (ct.bid(0),)
    g = 2.0 * ct.maximum(floats(x, at, (N,)), 0.0) * floats(dy, at, (N,))
    ct.store(dx, at, g.astype(dx.dtype))


def squared_relu_backward(dy: Tensor, x: Tensor) -> Tensor:
    dx = like(x)
    args = (dy.view(-1), x.view(-1), dx.view(-1), 2048)
    ct.launch(None, (ct.cdiv(x.numel(), 2048),), squared_relu_backward_kernel, args)
    return dx


@ct.kernel
def guided_step_kernel(
    x: ct.Array,
    plain: ct.Array,
    prompted: ct.Array,
    out: ct.Array,
    guidance: float,
    keep: float,
    step: float,
    N: Size,
) -> None:
    at = (ct.bid(0),)
    base = floats(plain, at, (N,))
    noise = base + guidance * (floats(prompted, at, (N,)) - base)
    ct.store(out, at, (keep * floats(x, at, (N,)) + step * noise).astype(out.dtype))


def ddim_coefficients() -> tuple[float, float]:
    keep = math.sqrt(NEXT_SIGNAL / SIGNAL)
    return keep, math.sqrt(1 - NEXT_SIGNAL) - keep * math.sqrt(1 - SIGNAL)


def guided_step(x: Tensor, plain: Tensor, prompted: Tensor) -> Tensor:
    """One step of DDIM sampling, with classifier-free guidance between two predictions of the noise."""
    out = like(x)
    args = (x.view(-1), plain.view(-1), prompted.view(-1), out.view(-1), GUIDANCE, *ddim_coefficients(), 1024)
    ct.launch(None, (ct.cdiv(x.numel(), 1024),), guided_step_kernel, args)
    return out


def torch_guided_step(x: Tensor, plain: Tensor, prompted: Tensor) -> Tensor:
    keep, step = ddim_coefficients()
    return torch.add(keep * x, torch.lerp(plain, prompted, GUIDANCE), alpha=step)


@ct.kernel
def snake_kernel(x: ct.Array, alpha: ct.Array, out: ct.Array, N: Size) -> None:
    at = (ct.bid(2), ct.bid(1), ct.bid(0))
    v, frequency = floats(x, at, (1, 1, N)), scalar(alpha, (ct.bid(1),))
    wave = ct.sin(frequency * v)
    ct.store(out, at, v + wave * wave * (1.0 / (frequency + EPSILON)))


def snake(x: Tensor, alpha: Tensor) -> Tensor:
    """The periodic activation of vocoders and audio codecs, with a frequency for each channel."""
    out = like(x)
    ct.launch(None, (ct.cdiv(x.shape[2], 1024), x.shape[1], len(x)), snake_kernel, (x, alpha, out, 1024))
    return out


def torch_snake(x: Tensor, alpha: Tensor) -> Tensor:
    frequency = alpha[:, None]
    return x + (frequency + EPSILON).reciprocal() * torch.sin(frequency * x).square()


@ct.kernel
def excite_kernel(x: ct.Array, logits: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    at = (ct.bid(0), 0)
    gate = sigmoid(floats(logits, (ct.bid(0),), (M,)))
    ct.store(out, at, (floats(x, at, (M, N)) * gate[:, None]).astype(out.dtype))


def excite(x: Tensor, logits: Tensor) -> Tensor:
    """The second half of squeeze-and-excitation, which gates each plane of NCHW images."""
    out, planes = like(x), x.view(logits.numel(), -1)
    args = (planes, logits.view(-1), out.view_as(planes), 4, width(planes))
    ct.launch(None, (ct.cdiv(len(planes), 4),), excite_kernel, args)
    return out


# Optimisers


@ct.kernel
def rmsprop_kernel(
    p: ct.Array,
    grad: ct.Array,
    squares: ct.Array,
    velocity: ct.Array,
    new_p: ct.Array,
    new_squares: ct.Array,
    new_velocity: ct.Array,
    rate: float,
    N: Size,
) -> None:
    at = (ct.bid(0),)
    g = ct.load(grad, at, (N,))
    average = DECAY * ct.load(squares, at, (N,)) + (1 - DECAY) * g * g
    step = MOMENTUM * ct.load(velocity, at, (N,)) + g / (ct.sqrt(average) + EPSILON)
    ct.store(new_p, at, ct.load(p, at, (N,)) - rate * step)
    ct.store(new_squares, at, average)
    ct.store(new_velocity, at, step)


def rmsprop(p: Tensor, grad: Tensor, squares: Tensor, velocity: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    new = like(p), like(p), like(p)
    ct.launch(None, (ct.cdiv(len(p), 1024),), rmsprop_kernel, (p, grad, squares, velocity, *new, RATE, 1024))
    return new


def torch_rmsprop(
    p: Tensor, grad: Tensor, squares: Tensor, velocity: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    squares = torch.addcmul(DECAY * squares, grad, grad, value=1 - DECAY)
    velocity = torch.addcdiv(MOMENTUM * velocity, grad, squares.sqrt() + EPSILON)
    return p.add(velocity, alpha=-RATE), squares, velocity


@ct.kernel
def adafactor_update_kernel(
    p: ct.Array, grad: ct.Array, rows: ct.Array, columns: ct.Array, out: ct.Array, M: Size, N: Size
) -> None:
    i, j = ct.bid(0), ct.bid(1)
    scale = ct.rsqrt(floats(rows, (i,), (M,)))[:, None] * ct.rsqrt(floats(columns, (j,), (N,)))[None, :]
    ct.store(out, (i, j), floats(p, (i, j), (M, N)) - RATE * scale * floats(grad, (i, j), (M, N)))


def adafactor_update(p: Tensor, grad: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """A step whose second moment is kept as a factor for each row and one for each column."""
    out = like(p)
    grid = (ct.cdiv(len(p), 32), ct.cdiv(p.shape[1], 128))
    ct.launch(None, grid, adafactor_update_kernel, (p, grad, rows, columns, out, 32, 128))
    return out


def torch_adafactor_update(p: Tensor, grad: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return p.addcmul(grad, rows.rsqrt()[:, None] * columns.rsqrt(), value=-RATE)


# Reductions


@ct.kernel
def attention_delta_kernel(o: ct.Array, do: ct.Array, delta: ct.Array, M: Size, N: Size) -> None:
    i, head, sequence = ct.bid(0), ct.bid(1), ct.bid(2)
    at, shape = (sequence, i, head, 0), (1, M, 1, N)
    sums = ct.sum(floats(o, at, shape) * floats(do, at, shape), axis=3)
    ct.store(delta, (sequence, head, i), sums.reshape((1, 1, M)))


def attention_delta(o: Tensor, do: Tensor) -> Tensor:
    """What flash attention's backward pass starts with: each query's sum of output times gradient."""
    sequences, tokens, heads, _ = o.shape
    delta = o.new_empty((sequences, heads, tokens), dtype=FP32)
    grid = (ct.cdiv(tokens, 64), heads, sequences)
    ct.launch(None, grid, attention_delta_kernel, (o, do, delta, 64, width(o)))
    return delta


@ct.kernel
def layer_scale_backward_kernel(
    dy: ct.Array, x: ct.Array, gamma: ct.Array, dx: ct.Array, dgamma: ct.Array, M: Size, N: Size, STEPS: Size
) -> None:
    j, first = ct.bid(0), ct.bid(1) * STEPS
    scale, products = floats(gamma, (j,), (N,)), ct.zeros((M, N), ct.float32)
    for i in range(first, min(first + STEPS, ct.cdiv(x.shape[0], M))):
        g = floats(dy, (i, j), (M, N))
        products += g * floats(x, (i, j), (M, N))
        ct.store(dx, (i, j), (g * scale).astype(dx.dtype))
    ct.atomic_add(dgamma, positions(j, N), ct.sum(products, axis=0))


def layer_scale_backward(dy: Tensor, x: Tensor, gamma: Tensor) -> tuple[Tensor, Tensor]:
    dx, dgamma = like(x), torch.zeros_like(gamma, dtype=FP32)
    grid = (ct.cdiv(x.shape[1], 256), ct.cdiv(len(x), 16 * 8))
    ct.launch(None, grid, layer_scale_backward_kernel, (dy, x, gamma, dx, dgamma, 16, 256, 8))
    return dx, dgamma


@ct.kernel
def state_space_step_kernel(
    state: ct.Array,
    x: ct.Array,
    dt: ct.Array,
    a: ct.Array,
    b: ct.Array,
    c: ct.Array,
    y: ct.Array,
    new_state: ct.Array,
    M: Size,
    N: Size,
) -> None:
    i, head, sequence = ct.bid(0), ct.bid(1), ct.bid(2)
    at, step = (sequence, head, i), scalar(dt, (sequence, head))
    written = (step * floats(x, at, (1, 1, M)))[:, :, :, None] * floats(b, (sequence, 0), (1, N))
    h = floats(state, (*at, 0), (1, 1, M, N)) * ct.exp(step * scalar(a, (head,))) + written
    ct.store(new_state, (*at, 0), h)
    ct.store(y, at, ct.sum(h * floats(c, (sequence, 0), (1, N)), axis=3).astype(y.dtype))


def state_space_step(
    state: Tensor, x: Tensor, dt: Tensor, a: Tensor, b: Tensor, c: Tensor
) -> tuple[Tensor, Tensor]:
    """Decodes one token with a Mamba-2 layer."""
    new = like(x), like(state)
    grid = (ct.cdiv(x.shape[2], 16), x.shape[1], len(x))
    ct.launch(None, grid, state_space_step_kernel, (state, x, dt, a, b, c, *new, 16, width(state)))
    return new


def torch_state_space_step(
    state: Tensor, x: Tensor, dt: Tensor, a: Tensor, b: Tensor, c: Tensor
) -> tuple[Tensor, Tensor]:
    decay = torch.exp(dt * a)[..., None, None]
    state = torch.addcmul(state * decay, (dt[..., None] * x)[..., None], b[:, None, None])
    return torch.einsum("bhpn,bn->bhp", state, c.float()).to(x.dtype), state


# Losses


@ct.kernel
def token_entropy_kernel(logits: ct.Array, out: ct.Array, N: Size) -> None:
    row = ct.bid(0)
    peak = ct.full((), -math.inf, ct.float32)
    mass, moment = ct.zeros((), ct.float32), ct.zeros((), ct.float32)
    for j in range(ct.cdiv(logits.shape[1], N)):
        x = floats(logits, (row, j), (1, N), NEG_INF)
        new_peak = ct.maximum(peak, ct.max(x))
        rescale, p = ct.exp(peak - new_peak), ct.exp(x - new_peak)
        mass = mass * rescale + ct.sum(p)
        moment = moment * rescale + ct.sum(ct.where(p > 0.0, p * x, 0.0))
        peak = new_peak
    ct.store(out, (row,), (peak + ct.log(mass) - moment / mass).astype(out.dtype))


def token_entropy(logits: Tensor) -> Tensor:
    """The entropy of each token's distribution, which reinforcement learning rewards."""
    out = like(logits[:, 0])
    ct.launch(None, (len(logits),), token_entropy_kernel, (logits, out, 4096))
    return out


@ct.kernel
def pixel_cross_entropy_kernel(logits: ct.Array, labels: ct.Array, out: ct.Array, C: Size, N: Size) -> None:
    j, image = ct.bid(0), ct.bid(1)
    x, label = floats(logits, (image, 0, j), (1, C, N), NEG_INF), ct.load(labels, (image, j), (1, N))
    peak = ct.max(x, axis=1)
    log_mass = peak + ct.log(ct.sum(ct.exp(x - peak), axis=1))
    chosen = ct.sum(ct.where(positions(0, C)[:, None] == label, x, 0.0), axis=1)
    ct.store(out, (image, j), ct.where(label == IGNORED, 0.0, log_mass - chosen))


def pixel_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Each pixel's loss in semantic segmentation, where the classes are the planes of NCHW images."""
    out, planes = like(labels, logits.dtype), logits.flatten(2)
    args = (planes, labels.flatten(1), out.flatten(1), width(planes.mT), 128)
    ct.launch(None, (ct.cdiv(planes.shape[2], 128), len(logits)), pixel_cross_entropy_kernel, args)
    return out


@ct.kernel
def huber_loss_kernel(x: ct.Array, target: ct.Array, loss: ct.Array, scale: float, N: Size) -> None:
    at = (ct.bid(0),)
    miss = ct.abs(floats(x, at, (N,)) - floats(target, at, (N,)))
    ct.atomic_add(loss, (0,), scale * ct.sum(ct.where(miss < 1.0, 0.5 * miss * miss, miss - 0.5)))


def huber_loss(x: Tensor, target: Tensor) -> Tensor:
    loss = x.new_zeros(())
    args = (x.view(-1), target.view(-1), loss.view(1), 1 / x.numel(), 4096)
    ct.launch(None, (ct.cdiv(x.numel(), 4096),), huber_loss_kernel, args)
    return loss


# Norms and their backward passes


@ct.kernel
def adaptive_layer_norm_kernel(x: ct.Array, shift: ct.Array, scale: ct.Array, out: ct.Array, N: Size) -> None:
    token, image = ct.bid(0), ct.bid(1)
    normalised = standardise(floats(x, (image, token, 0), (1, 1, N)), x.shape[2], N)
    y = normalised * (1.0 + floats(scale, (image, 0), (1, N))) + floats(shift, (image, 0), (1, N))
    ct.store(out, (image, token, 0), y.astype(out.dtype))


def adaptive_layer_norm(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """Layer norm with a shift and a scale for each image, as in diffusion transformers."""
    out = like(x)
    ct.launch(None, (x.shape[1], len(x)), adaptive_layer_norm_kernel, (x, shift, scale, out, width(x)))
    return out


def torch_adaptive_layer_norm(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift[:, None], F.layer_norm(x, x.shape[2:], eps=EPSILON), 1 + scale[:, None])


@ct.kernel
def gated_rms_norm_kernel(x: ct.Array, gate: ct.Array, weight: ct.Array, out: ct.Array, N: Size) -> None:
    at = (ct.bid(0), 0)
    z = floats(gate, at, (1, N))
    v = floats(x, at, (1, N)) * z * sigmoid(z)
    y = v * ct.rsqrt(ct.sum(v * v) / x.shape[1] + EPSILON) * floats(weight, (0,), (N,))
    ct.store(out, at, y.astype(out.dtype))


def gated_rms_norm(x: Tensor, gate: Tensor, weight: Tensor) -> Tensor:
    out = like(x)
    ct.launch(None, (len(x),), gated_rms_norm_kernel, (x, gate, weight, out, width(x)))
    return out


@ct.kernel
def instance_norm_kernel(x: ct.Array, weight: ct.Array, bias: ct.Array, out: ct.Array, N: Size) -> None:
    channel, image = ct.bid(0), ct.bid(1)
    normalised = standardise(floats(x, (image, channel, 0), (1, 1, N)), x.shape[2], N)
    y = normalised * scalar(weight, (channel,)) + scalar(bias, (channel,))
    ct.store(out, (image, channel, 0), y.astype(out.dtype))


def instance_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    out, planes = like(x), x.flatten(2)
    args = (planes, weight, bias, out.flatten(2), width(planes))
    ct.launch(None, (x.shape[1], len(x)), instance_norm_kernel, args)
    return out


@ct.kernel
def l2_norm_backward_kernel(
    dy: ct.Array, y: ct.Array, norms: ct.Array, dx: ct.Array, M: Size, N: Size
) -> None:
    at = (ct.bid(0), 0)
    g, unit = floats(dy, at, (M, N)), floats(y, at, (M, N))
    across = g - unit * ct.sum(g * unit, axis=1, keepdims=True)
    ct.store(dx, at, (across / floats(norms, at, (M, 1))).astype(dx.dtype))


def l2_norm_backward(dy: Tensor, y: Tensor, norms: Tensor) -> Tensor:
    """The gradient of scaling rows to length 1, from the scaled rows and their former lengths."""
    dx = like(y)
    ct.launch(None, (ct.cdiv(len(y), 16),), l2_norm_backward_kernel, (dy, y, norms, dx, 16, width(y)))
    return dx


@ct.kernel
def group_norm_backward_kernel(
    dy: ct.Array,
    x: ct.Array,
    mean: ct.Array,
    rstd: ct.Array,
    weight: ct.Array,
    dx: ct.Array,
    dweight: ct.Array,
    dbias: ct.Array,
    C: Size,
    N: Size,
) -> None:
    group, image = ct.bid(0), ct.bid(1)
    at, scale = (image, group, 0), scalar(rstd, (image, group))
    g = floats(dy, at, (1, C, N))
    normalised = (floats(x, at, (1, C, N)) - scalar(mean, (image, group))) * scale
    products, sums = ct.sum(g * normalised, axis=2).reshape((C,)), ct.sum(g, axis=2).reshape((C,))
    gain, count = floats(weight, (group,), (C,)), C * x.shape[2]
    along, shift = ct.sum(gain * products) / count, ct.sum(gain * sums) / count
    ct.store(dx, at, (g * gain[:, None] - shift - normalised * along) * scale)
    ct.atomic_add(dweight, positions(group, C), products)
    ct.atomic_add(dbias, positions(group, C), sums)


def group_norm_backward(
    dy: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    dx, dweight, dbias = like(x), torch.zeros_like(weight), torch.zeros_like(weight)
    planes, groups = x.flatten(2), mean.shape[1]
    arrays = (dy.flatten(2), planes, mean, rstd, weight, dx.flatten(2), dweight, dbias)
    args = (*arrays, len(weight) // groups, width(planes))
    ct.launch(None, (groups, len(x)), group_norm_backward_kernel, args)
    return dx, dweight, dbias


def torch_group_norm_backward(
    dy: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    sizes = (*x.flatten(2).shape, mean.shape[1])
    return aten.native_group_norm_backward(dy, x, mean, rstd, weight, *sizes, [True] * 3)


@ct.kernel
def sink_softmax_kernel(scores: ct.Array, sinks: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    at = (ct.bid(2), ct.bid(1), ct.bid(0), 0)
    x, sink = floats(scores, at, (1, 1, M, N), NEG_INF), scalar(sinks, (ct.bid(1),))
    peak = ct.maximum(ct.max(x, axis=3, keepdims=True), sink)
    p = ct.exp(x - peak)
    ct.store(out, at, (p / (ct.sum(p, axis=3, keepdims=True) + ct.exp(sink - peak))).astype(out.dtype))


def sink_softmax(scores: Tensor, sinks: Tensor) -> Tensor:
    """Attention weights, where a learnt score for each head takes its share and is dropped."""
    out = like(scores)
    grid = (ct.cdiv(scores.shape[2], 4), scores.shape[1], len(scores))
    ct.launch(None, grid, sink_softmax_kernel, (scores, sinks, out, 4, width(scores)))
    return out


def torch_sink_softmax(scores: Tensor, sinks: Tensor) -> Tensor:
    column = sinks[:, None, None].expand(*scores.shape[:3], 1)
    return torch.cat((scores, column), dim=3).softmax(3)[..., :-1].contiguous()


# Scans


@ct.kernel
def chunk_decays_kernel(gates: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    at = (ct.bid(2), ct.bid(1), ct.bid(0))
    ct.store(out, at, ct.cumsum(floats(gates, at, (1, M, N)), axis=1))


def chunk_decays(gates: Tensor) -> Tensor:
    """The sums of log-gates along time since each chunk began, for gated linear attention."""
    out = like(gates, FP32)
    grid = (ct.cdiv(gates.shape[2], 64), ct.cdiv(gates.shape[1], CHUNK), len(gates))
    ct.launch(None, grid, chunk_decays_kernel, (gates, out, CHUNK, 64))
    return out


@ct.kernel
def log_cumsum_exp_kernel(scores: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    x = floats(scores, (ct.bid(0), 0), (M, N), NEG_INF)
    peak = ct.max(x, axis=1, keepdims=True)
    ct.store(out, (ct.bid(0), 0), peak + ct.log(ct.cumsum(ct.exp(x - peak), axis=1)))


def log_cumsum_exp(scores: Tensor) -> Tensor:
    """The denominators of a listwise ranking loss."""
    out = like(scores)
    ct.launch(None, (ct.cdiv(len(out), 8),), log_cumsum_exp_kernel, (scores, out, 8, width(out)))
    return out


# Gathers and scatters


@ct.kernel
def dispatch_tokens_kernel(x: ct.Array, slots: ct.Array, out: ct.Array, K: Size, N: Size) -> None:
    token, j = ct.bid(0), ct.bid(1)
    row = ct.load(x, (token, j), (1, N))
    for k in range(K):
        ct.store(out, (ct.load(slots, (token, k), ()), j), row)


def dispatch_tokens(x: Tensor, slots: Tensor) -> Tensor:
    """Copies each token to its place in the input of each expert that it is routed to."""
    out = x.new_empty((slots.numel(), x.shape[1]))
    grid = (len(x), ct.cdiv(x.shape[1], 1024))
    ct.launch(None, grid, dispatch_tokens_kernel, (x, slots, out, slots.shape[1], 1024))
    return out


def torch_dispatch_tokens(x: Tensor, slots: Tensor) -> Tensor:
    out = x.new_empty((slots.numel(), x.shape[1]))
    out[slots] = x[:, None]
    return out


@ct.kernel
def embed_and_norm_kernel(
    ids: ct.Array,
    words: ct.Array,
    places: ct.Array,
    weight: ct.Array,
    bias: ct.Array,
    out: ct.Array,
    N: Size,
) -> None:
    place, sequence = ct.bid(0), ct.bid(1)
    word = ct.load(ids, (sequence, place), ())
    row = floats(words, (word, 0), (1, N)) + floats(places, (place, 0), (1, N))
    y = standardise(row, words.shape[1], N) * floats(weight, (0,), (N,)) + floats(bias, (0,), (N,))
    ct.store(out, (sequence, place, 0), y.astype(out.dtype).reshape((1, 1, N)))


def embed_and_norm(ids: Tensor, words: Tensor, places: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """An encoder's first layer: the embeddings of word and position, added and normalised."""
    out = words.new_empty((*ids.shape, words.shape[1]))
    args = (ids, words, places, weight, bias, out, width(words))
    ct.launch(None, (ids.shape[1], len(ids)), embed_and_norm_kernel, args)
    return out


def torch_embed_and_norm(ids: Tensor, words: Tensor, places: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(F.embedding(ids, words) + places, weight.shape, weight, bias, EPSILON)


@ct.kernel
def pair_scores_kernel(
    users: ct.Array, items: ct.Array, user_ids: ct.Array, item_ids: ct.Array, out: ct.Array, M: Size, N: Size
) -> None:
    at, columns = (ct.bid(0),), positions(0, N)[None, :]
    user = ct.gather(users, (ct.load(user_ids, at, (M,), padding_mode=ZERO)[:, None], columns))
    item = ct.gather(items, (ct.load(item_ids, at, (M,), padding_mode=ZERO)[:, None], columns))
    ct.store(out, at, ct.sum(user.astype(ct.float32) * item.astype(ct.float32), axis=1).astype(out.dtype))


def pair_scores(users: Tensor, items: Tensor, user_ids: Tensor, item_ids: Tensor) -> Tensor:
    """How well each sampled user and item agree, from the two tables of embeddings."""
    out = like(user_ids, users.dtype)
    args = (users, items, user_ids, item_ids, out, 4, width(users))
    ct.launch(None, (ct.cdiv(len(out), 4),), pair_scores_kernel, args)
    return out


@ct.kernel
def grid_sample_kernel(x: ct.Array, points: ct.Array, out: ct.Array, N: Size) -> None:
    j, image = ct.bid(0), ct.bid(1)
    u = ((floats(points, (image, j, 0), (1, N, 1)).reshape((N,)) + 1.0) * x.shape[3] - 1.0) * 0.5
    v = ((floats(points, (image, j, 1), (1, N, 1)).reshape((N,)) + 1.0) * x.shape[2] - 1.0) * 0.5
    left, top = ct.floor(u).astype(ct.int32), ct.floor(v).astype(ct.int32)
    across, down = u - ct.floor(u), v - ct.floor(v)
    for channel in range(x.shape[1]):
        upper = (1.0 - across) * ct.gather(x, (image, channel, top, left))
        upper += across * ct.gather(x, (image, channel, top, left + 1))
        lower = (1.0 - across) * ct.gather(x, (image, channel, top + 1, left))
        lower += across * ct.gather(x, (image, channel, top + 1, left + 1))
        ct.store(out, (image, channel, j), ((1.0 - down) * upper + down * lower).reshape((1, 1, N)))


def grid_sample(x: Tensor, points: Tensor) -> Tensor:
    """Warps NCHW features by bilinear sampling, with zeros outside them."""
    out, pixels = x.new_empty((*x.shape[:2], *points.shape[1:3])), points.flatten(1, 2)
    grid = (ct.cdiv(pixels.shape[1], 256), len(x))
    ct.launch(None, grid, grid_sample_kernel, (x, pixels, out.flatten(2), 256))
    return out


# Layouts


@ct.kernel
def repeat_kv_kernel(x: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    i, head, sequence = ct.bid(0), ct.bid(1), ct.bid(2)
    keys = ct.load(x, (sequence, head, i, 0), (1, 1, M, N))
    for k in range(REPEATS):
        ct.store(out, (sequence, head * REPEATS + k, i, 0), keys)


def repeat_kv(x: Tensor) -> Tensor:
    """A copy of each key head for every query head that shares it."""
    sequences, heads, tokens, features = x.shape
    out = x.new_empty((sequences, heads * REPEATS, tokens, features))
    ct.launch(None, (ct.cdiv(tokens, 32), heads, sequences), repeat_kv_kernel, (x, out, 32, width(x)))
    return out


@ct.kernel
def patchify_kernel(images: ct.Array, out: ct.Array, M: Size, P: Size) -> None:
    row, channel, image = ct.bid(0), ct.bid(1), ct.bid(2)
    strip = ct.load(images, (image, channel, row, 0, 0, 0), (1, 1, 1, P, M, P))
    ct.store(out, (image, row, 0, channel, 0, 0), ct.permute(strip, (0, 2, 4, 1, 3, 5)))


def patchify(images: Tensor) -> Tensor:
    """NCHW images as a vision transformer takes them: a row for each patch."""
    count, channels = images.shape[:2]
    rows, columns = images.shape[2] // PATCH, images.shape[3] // PATCH
    source = images.view(count, channels, rows, PATCH, columns, PATCH)
    out = images.new_empty((count, rows, columns, channels, PATCH, PATCH))
    args = (source, out, width(source.mT), width(source))
    ct.launch(None, (rows, channels, count), patchify_kernel, args)
    return out.view(count, rows * columns, -1)


def torch_patchify(images: Tensor) -> Tensor:
    patches = images.unflatten(3, (-1, PATCH)).unflatten(2, (-1, PATCH)).permute(0, 2, 4, 1, 3, 5)
    return patches.reshape(len(images), -1, images.shape[1] * PATCH * PATCH)


def reflect(i: ct.Tile, length: int) -> ct.Tile:
    return length - 1 - ct.abs(length - 1 - ct.abs(i))


@ct.kernel
def reflection_pad_kernel(x: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    j, i, plane = ct.bid(0), ct.bid(1), ct.bid(2)
    rows = reflect(positions(i, M) - BORDER, x.shape[1])
    columns = reflect(positions(j, N) - BORDER, x.shape[2])
    ct.store(out, (plane, i, j), ct.gather(x, (plane, rows[None, :, None], columns[None, None, :])))


def reflection_pad(x: Tensor) -> Tensor:
    images, channels, rows, columns = x.shape
    out = x.new_empty((images, channels, rows + 2 * BORDER, columns + 2 * BORDER))
    grid = (ct.cdiv(out.shape[3], 64), ct.cdiv(out.shape[2], 16), images * channels)
    ct.launch(None, grid, reflection_pad_kernel, (x.flatten(0, 1), out.flatten(0, 1), 16, 64))
    return out


@ct.kernel
def upsample_add_kernel(fine: ct.Array, coarse: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    at = (ct.bid(2), ct.bid(1), ct.bid(0))
    pixels = ct.load(coarse, at, (1, M, N)).reshape((M, 1, N, 1))
    doubled = ct.broadcast_to(pixels, (M, 2, N, 2)).reshape((1, 2 * M, 2 * N))
    ct.store(out, at, ct.load(fine, at, (1, 2 * M, 2 * N)) + doubled)


def upsample_add(fine: Tensor, coarse: Tensor) -> Tensor:
    """A step down a feature pyramid: the level above at twice its size, plus this one."""
    out, planes = like(fine), coarse.flatten(0, 1)
    grid = (ct.cdiv(planes.shape[2], 64), ct.cdiv(planes.shape[1], 8), len(planes))
    ct.launch(None, grid, upsample_add_kernel, (fine.flatten(0, 1), planes, out.flatten(0, 1), 8, 64))
    return out


# Quantisation


@ct.kernel
def channel_peaks_kernel(x: ct.Array, peaks: ct.Array, M: Size, N: Size, STEPS: Size) -> None:
    j, first = ct.bid(0), ct.bid(1) * STEPS
    largest = ct.zeros((M, N), ct.float32)
    for i in range(first, min(first + STEPS, ct.cdiv(x.shape[0], M))):
        largest = ct.maximum(largest, ct.abs(floats(x, (i, j), (M, N))))
    # Floats that are not negative have the order of their bits.
    ct.atomic_max(peaks, positions(j, N), ct.bitcast(ct.max(largest, axis=0), ct.int32))


def channel_peaks(x: Tensor) -> Tensor:
    """Each column's largest magnitude, which calibrates a quantiser."""
    peaks = x.new_zeros(x.shape[1], dtype=FP32)
    grid = (ct.cdiv(x.shape[1], 128), ct.cdiv(len(x), 32 * 16))
    ct.launch(None, grid, channel_peaks_kernel, (x, peaks.view(torch.int32), 32, 128, 16))
    return peaks


@ct.kernel
def rms_norm_fp8_kernel(x: ct.Array, weight: ct.Array, out: ct.Array, scales: ct.Array, N: Size) -> None:
    at = (ct.bid(0), 0)
    row = floats(x, at, (1, N))
    y = row * ct.rsqrt(ct.sum(row * row) / x.shape[1] + EPSILON) * floats(weight, (0,), (N,))
    scale = ct.maximum(ct.max(ct.abs(y), axis=1, keepdims=True), EPSILON) / FP8_MAX
    ct.store(out, at, (y * (1.0 / scale)).astype(out.dtype))
    ct.store(scales, at, scale)


def rms_norm_fp8(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """RMS norm whose result is in 8 bits, with a scale for each token."""
    new = like(x, FP8), like(x[:, :1], FP32)
    ct.launch(None, (len(x),), rms_norm_fp8_kernel, (x, weight, *new, width(x)))
    return new


def torch_rms_norm_fp8(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    y = F.rms_norm(x, weight.shape, weight, EPSILON)
    scales = y.abs().amax(1, keepdim=True).float().clamp(min=EPSILON) / FP8_MAX
    return (y / scales).to(FP8), scales


@ct.kernel
def decode_nf4_kernel(
    packed: ct.Array, peaks: ct.Array, levels: ct.Array, out: ct.Array, M: Size, N: Size
) -> None:
    at = (ct.bid(0), 0)
    pairs = ct.load(packed, at, (M, N)).astype(ct.int32)[:, :, None]
    codes = ct.cat((pairs >> 4, pairs & 15), 2).reshape((M, 2 * N))
    ct.store(out, at, (ct.gather(levels, codes) * floats(peaks, at, (M, 1))).astype(out.dtype))


def decode_nf4(packed: Tensor, peaks: Tensor, levels: Tensor) -> Tensor:
    """QLoRA's weights: four bits choose one of 16 levels, and each block, a row here, has a scale."""
    out = packed.new_empty((len(packed), 2 * packed.shape[1]), dtype=BF16)
    args = (packed, peaks, levels, out, 32, packed.shape[1])
    ct.launch(None, (ct.cdiv(len(packed), 32),), decode_nf4_kernel, args)
    return out


def torch_decode_nf4(packed: Tensor, peaks: Tensor, levels: Tensor) -> Tensor:
    codes = torch.stack((packed >> 4, packed & 15), dim=2).flatten(1)
    return (levels[codes.int()] * peaks).to(BF16)


# Stencils


@ct.kernel
def wave_step_kernel(
    u: ct.Array, before: ct.Array, courant: ct.Array, out: ct.Array, M: Size, N: Size
) -> None:
    at = (ct.bid(1), ct.bid(0))
    y, x = positions(ct.bid(1), M)[:, None], positions(ct.bid(0), N)[None, :]
    near = ct.gather(u, (y - 1, x)) + ct.gather(u, (y + 1, x))
    near += ct.gather(u, (y, x - 1)) + ct.gather(u, (y, x + 1))
    far = ct.gather(u, (y - 2, x)) + ct.gather(u, (y + 2, x))
    far += ct.gather(u, (y, x - 2)) + ct.gather(u, (y, x + 2))
    centre = ct.load(u, at, (M, N))
    laplacian = (4 / 3) * near - (1 / 12) * far - 5.0 * centre
    ct.store(out, at, 2.0 * centre - ct.load(before, at, (M, N)) + ct.load(courant, at, (M, N)) * laplacian)


def wave_step(u: Tensor, before: Tensor, courant: Tensor) -> Tensor:
    """One step of the wave equation, of fourth order in space. `courant` is (speed × dt / dx)²."""
    out = like(u)
    grid = (ct.cdiv(u.shape[1], 128), ct.cdiv(len(u), 8))
    ct.launch(None, grid, wave_step_kernel, (u, before, courant, out, 8, 128))
    return out


def torch_wave_step(u: Tensor, before: Tensor, courant: Tensor) -> Tensor:
    p = F.pad(u, (2, 2, 2, 2))
    near = p[1:-3, 2:-2] + p[3:-1, 2:-2] + p[2:-2, 1:-3] + p[2:-2, 3:-1]
    far = p[:-4, 2:-2] + p[4:, 2:-2] + p[2:-2, :-4] + p[2:-2, 4:]
    return 2 * u - before + courant * (4 / 3 * near - 1 / 12 * far - 5 * u)


def cases() -> Iterator[Case]:
    case = everyday_case

    def several(count: int, dtype: torch.dtype, *shape: int) -> list[Tensor]:
        return [normal(dtype, *shape) for _ in range(count)]

    def distinct(high: int, *shape: int) -> Tensor:
        """No row is named twice, so each must move."""
        return torch.randperm(high, dtype=torch.int32)[: math.prod(shape)].view(shape)

    def segmentation(n: int) -> list[Tensor]:
        side = 513 if n > 2 else 33
        labels = integers(torch.int64, 0, 22, n, side, side)
        return [normal(FP32, n, 21, side, side), labels.masked_fill(labels == 21, IGNORED)]

    def sentences(n: int) -> list[Tensor]:
        length = min(8 * n, 512)
        vocabulary = 2 * n * length
        tables = normal(FP16, vocabulary, 768), normal(FP16, length, 768)
        return [distinct(vocabulary, n, length), *tables, *several(2, FP16, 768)]

    def flow(n: int) -> list[Tensor]:
        """Each image is turned and shifted a little, and each point strays by a part of a pixel."""
        motion = torch.eye(2, 3) + normal(FP32, n, 2, 3) / 100
        points = F.affine_grid(motion, [n, 32, 64, 128], align_corners=False)
        return [normal(FP32, n, 32, 64, 128), points + normal(FP32, n, 64, 128, 2) / 500]

    yield case(
        gated_residual,
        lambda x, branch, gate: torch.addcmul(x, gate[:, None], branch),
        4096,
        lambda n: [*several(2, BF16, 4, n, 3072), normal(BF16, 4, 3072)],
        small=5,
    )
    yield case(
        squared_relu_backward,
        lambda dy, x: 2 * F.relu(x) * dy,
        16384,
        lambda n: several(2, BF16, n, 3072),
        small=5,
    )
    yield case(guided_step, torch_guided_step, 144, lambda n: several(3, FP16, n, 16, 128, 128), small=1)
    yield case(
        snake,
        torch_snake,
        22050,
        lambda n: [normal(FP32, 8, 192, n), positive(FP32, 192) + 0.5],
        small=50,
        awkward=True,
    )
    yield case(
        excite,
        lambda x, logits: x * logits.sigmoid()[..., None, None],
        256,
        lambda n: [normal(FP16, n, 816, 19, 19), normal(FP16, n, 816)],
        small=2,
        awkward=True,
    )
    yield case(
        rmsprop,
        torch_rmsprop,
        11_181_642,
        lambda n: [*several(2, FP32, n), positive(FP32, n), normal(FP32, n)],
        small=3001,
        awkward=True,
    )
    yield case(
        adafactor_update,
        torch_adafactor_update,
        10240,
        lambda n: [*several(2, FP32, n, 2560), positive(FP32, n) + 0.1, positive(FP32, 2560) + 0.1],
        small=40,
    )
    yield case(
        attention_delta,
        lambda o, do: (o * do).sum(3, dtype=FP32).transpose(1, 2).contiguous(),
        4096,
        lambda n: several(2, BF16, 4, n, 32, 128),
        small=70,
    )
    yield case(
        layer_scale_backward,
        lambda dy, x, gamma: (dy * gamma, (dy * x).sum(0, dtype=FP32)),
        49152,
        lambda n: [*several(2, BF16, n, 1024), normal(BF16, 1024)],
        small=150,
    )
    yield case(
        state_space_step,
        torch_state_space_step,
        64,
        lambda n: [
            normal(FP32, n, 80, 64, 128),
            normal(BF16, n, 80, 64),
            positive(FP32, n, 80) / 10,
            -positive(FP32, 80),
            *several(2, BF16, n, 128),
        ],
        small=2,
    )
    yield case(
        token_entropy,
        lambda logits: logits.logsumexp(1) - (logits.softmax(1) * logits).sum(1),
        3072,
        lambda n: [3 * normal(BF16, n, 50257)],
        small=5,
        awkward=True,
    )
    yield case(
        pixel_cross_entropy,
        lambda logits, labels: F.cross_entropy(logits, labels, ignore_index=IGNORED, reduction="none"),
        12,
        segmentation,
        small=2,
        awkward=True,
    )
    yield case(huber_loss, F.huber_loss, 192, lambda n: several(2, FP32, n, 3, 256, 256), small=1)
    yield case(
        adaptive_layer_norm,
        torch_adaptive_layer_norm,
        1024,
        lambda n: [normal(BF16, 64, n, 1152), *several(2, BF16, 64, 1152)],
        small=3,
    )
    yield case(
        gated_rms_norm,
        lambda x, gate, weight: F.rms_norm(x * F.silu(gate), weight.shape, weight, EPSILON),
        12288,
        lambda n: [*several(2, BF16, n, 4096), normal(BF16, 4096)],
    )
    yield case(
        instance_norm,
        lambda x, weight, bias: F.instance_norm(x, weight=weight, bias=bias, eps=EPSILON),
        192,
        lambda n: [normal(FP16, n, 128, 46, 62), *several(2, FP16, 128)],
        small=2,
        awkward=True,
    )
    yield case(
        l2_norm_backward,
        lambda dy, y, norms: (dy - y * (dy * y).sum(1, keepdim=True)) / norms,
        393216,
        lambda n: [normal(BF16, n, 128), F.normalize(normal(BF16, n, 128)), positive(BF16, n, 1) + 1],
        small=35,
    )
    yield case(
        group_norm_backward,
        torch_group_norm_backward,
        96,
        lambda n: [
            *several(2, FP32, n, 256, 32, 32),
            normal(FP32, n, 32),
            positive(FP32, n, 32),
            normal(FP32, 256),
        ],
        small=2,
    )
    yield case(
        sink_softmax,
        torch_sink_softmax,
        512,
        lambda n: [normal(BF16, 2, 64, n, 1024), normal(BF16, 64) + 6],
        small=6,
    )
    yield case(
        chunk_decays,
        lambda gates: gates.unflatten(1, (-1, CHUNK)).cumsum(2, dtype=FP32).flatten(1, 2),
        6144,
        lambda n: [-positive(BF16, 8, n, 1024) / 16],
        small=2 * CHUNK,
    )
    yield case(
        log_cumsum_exp,
        lambda scores: scores.logcumsumexp(1),
        150_000,
        lambda n: [normal(FP32, n, 250)],
        small=35,
        awkward=True,
    )
    yield case(
        dispatch_tokens,
        torch_dispatch_tokens,
        12288,
        lambda n: [normal(BF16, n, 4096), distinct(2 * n, n, 2)],
    )
    yield case(
        embed_and_norm,
        torch_embed_and_norm,
        192,
        sentences,
        small=3,
        moved=lambda inputs, outputs: every_byte([inputs[0], *inputs[2:]], outputs) + outputs[0].nbytes,
    )
    yield case(
        pair_scores,
        lambda users, items, user_ids, item_ids: (users[user_ids] * items[item_ids]).sum(1),
        250_000,
        lambda n: [*several(2, FP16, 2 * n, 300), distinct(2 * n, n), distinct(2 * n, n)],
        small=35,
        awkward=True,
        moved=lambda inputs, outputs: every_byte(inputs[2:], outputs) + every_byte(inputs[:2], ()) // 2,
    )
    yield case(
        grid_sample, lambda x, points: F.grid_sample(x, points, align_corners=False), 128, flow, small=2
    )
    yield case(
        repeat_kv,
        lambda x: x.repeat_interleave(REPEATS, dim=1),
        4096,
        lambda n: [normal(BF16, 8, 8, n, 128)],
        small=40,
    )
    yield case(patchify, torch_patchify, 512, lambda n: [normal(BF16, n, 3, 224, 224)], small=2, awkward=True)
    yield case(
        reflection_pad,
        lambda x: F.pad(x, (BORDER,) * 4, mode="reflect"),
        256,
        lambda n: [normal(FP16, 16, 64, n, n)],
        small=12,
        awkward=True,
    )
    yield case(
        upsample_add,
        lambda fine, coarse: fine + F.interpolate(coarse, scale_factor=2),
        16,
        lambda n: [normal(FP16, n, 256, 128, 128), normal(FP16, n, 256, 64, 64)],
        small=1,
    )
    yield case(
        channel_peaks,
        lambda x: torch.linalg.vector_norm(x, math.inf, dim=0, dtype=FP32),
        12288,
        lambda n: [normal(FP16, n, 11008)],
        small=530,
    )
    yield case(rms_norm_fp8, torch_rms_norm_fp8, 14336, lambda n: [normal(BF16, n, 7168), normal(BF16, 7168)])
    yield case(
        decode_nf4,
        torch_decode_nf4,
        1_835_008,
        lambda n: [integers(torch.uint8, 0, 256, n, 32), positive(FP32, n, 1), normal(FP32, 16)],
        small=70,
    )
    yield case(
        wave_step,
        torch_wave_step,
        2801,
        lambda n: [*several(2, FP32, n, 6801), positive(FP32, n, 6801) / 10],
        small=13,
        awkward=True,
    )
