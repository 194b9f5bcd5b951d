"""More everyday kernels that memory bounds, with no hints. All but `max_unpool` are held out of tuning."""

import math
from collections.abc import Iterator, Sequence
from typing import TypeVar

import torch
import torch.nn.functional as F
from gpu_cases import BF16, FP16, FP32, Case, every_byte, everyday_case, integers, normal, positive
from torch import Tensor

import tileworkbench.tile as ct
from gpu_sets.everyday import like, width

# Only this file is rewritten to run under cuTile, so kernels can use nothing that another set defines.
Size = ct.Constant[int]
Values = TypeVar("Values", ct.Tile, Tensor)
ZERO, NEG_INF = ct.PaddingMode.ZERO, ct.PaddingMode.NEG_INF
aten = torch.ops.aten

EPSILON = 1e-5
RATE, MOMENTUM, L1, L2 = 0.05, 0.9, 0.5, 1.0
CAP = 30.0
CLIP, KL_WEIGHT = 0.2, 0.04
TIME_STEP = 0.1
OCTAVES = 10
TEMPERATURE = 0.05
HALF_LOG_TAU = 0.5 * math.log(math.tau)
CROP = 224
HOP = 256
GROUP = 32
TAPS = 12


def floats(x: ct.Array, at: tuple, shape: tuple, padding: ct.PaddingMode = ZERO) -> ct.Tile:
    return ct.load(x, at, shape, padding_mode=padding).astype(ct.float32)


def scalar(x: ct.Array, at: tuple) -> ct.Tile:
    return ct.load(x, at, ()).astype(ct.float32)


def positions(block: int, n: int) -> ct.Tile:
    return block * n + ct.arange(n, dtype=ct.int32)


def clamp(x: ct.Tile, low: float, high: float) -> ct.Tile:
    return ct.minimum(ct.maximum(x, low), high)


# Element by element


@ct.kernel
def ftrl_kernel(
    p: ct.Array,
    grad: ct.Array,
    linear: ct.Array,
    squares: ct.Array,
    new_p: ct.Array,
    new_linear: ct.Array,
    new_squares: ct.Array,
    rate: float,
    N: Size,
) -> None:
    at = (ct.bid(0),)
    g, before = ct.load(grad, at, (N,)), ct.load(squares, at, (N,))
    after = before + g * g
    root = ct.sqrt(after)
    z = ct.load(linear, at, (N,)) + g - (root - ct.sqrt(before)) / rate * ct.load(p, at, (N,))
    ct.store(new_p, at, (clamp(z, -L1, L1) - z) / (root / rate + L2))
    ct.store(new_linear, at, z)
    ct.store(new_squares, at, after)


def ftrl(p: Tensor, grad: Tensor, linear: Tensor, squares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A step of follow-the-regularised-leader, which keeps the weights of a click model sparse."""
    new = like(p), like(p), like(p)
    ct.launch(None, (ct.cdiv(len(p), 1024),), ftrl_kernel, (p, grad, linear, squares, *new, RATE, 1024))
    return new


def torch_ftrl(p: Tensor, grad: Tensor, linear: Tensor, squares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    after = torch.addcmul(squares, grad, grad)
    root = after.sqrt()
    z = torch.addcmul(linear + grad, root - squares.sqrt(), p, value=-1 / RATE)
    return F.softshrink(z, L1) / (root / -RATE - L2), z, after


@ct.kernel
def softcap_backward_kernel(dy: ct.Array, x: ct.Array, dx: ct.Array, cap: float, N: Size) -> None:
    at = (ct.bid(0),)
    t = ct.tanh(floats(x, at, (N,)) / cap)
    ct.store(dx, at, (floats(dy, at, (N,)) * (1.0 - t * t)).astype(dx.dtype))


def softcap_backward(dy: Tensor, x: Tensor) -> Tensor:
    """The gradient of cap × tanh(x / cap), which keeps logits in bounds."""
    dx = like(x)
    args = (dy.view(-1), x.view(-1), dx.view(-1), CAP, 2048)
    ct.launch(None, (ct.cdiv(x.numel(), 2048),), softcap_backward_kernel, args)
    return dx


@ct.kernel
def add_noise_kernel(
    x: ct.Array,
    noise: ct.Array,
    steps: ct.Array,
    schedule: ct.Array,
    noisy: ct.Array,
    velocity: ct.Array,
    N: Size,
) -> None:
    at = (ct.bid(1), ct.bid(0))
    power = ct.gather(schedule, ct.load(steps, (ct.bid(1),), ()))
    signal, spread = ct.sqrt(power), ct.sqrt(1.0 - power)
    clean, e = ct.load(x, at, (1, N)), ct.load(noise, at, (1, N))
    ct.store(noisy, at, signal * clean + spread * e)
    ct.store(velocity, at, signal * e - spread * clean)


def add_noise(x: Tensor, noise: Tensor, steps: Tensor, schedule: Tensor) -> tuple[Tensor, Tensor]:
    """A diffusion model's input and target in training, where each image has its own time step."""
    noisy, velocity = like(x), like(x)
    args = (x.flatten(1), noise.flatten(1), steps, schedule, noisy.flatten(1), velocity.flatten(1), 1024)
    ct.launch(None, (ct.cdiv(x[0].numel(), 1024), len(x)), add_noise_kernel, args)
    return noisy, velocity


def torch_add_noise(x: Tensor, noise: Tensor, steps: Tensor, schedule: Tensor) -> tuple[Tensor, Tensor]:
    power = schedule[steps].view(-1, 1, 1, 1)
    signal, spread = power.sqrt(), (1 - power).sqrt()
    return torch.addcmul(signal * x, spread, noise), torch.addcmul(signal * noise, -spread, x)


@ct.kernel
def sample_latents_kernel(
    mean: ct.Array, log_variance: ct.Array, noise: ct.Array, out: ct.Array, N: Size
) -> None:
    at = (ct.bid(1), ct.bid(0))
    spread = ct.exp(0.5 * clamp(floats(log_variance, at, (1, N)), -30.0, 20.0))
    ct.store(out, at, (floats(mean, at, (1, N)) + spread * floats(noise, at, (1, N))).astype(out.dtype))


def sample_latents(moments: Tensor, noise: Tensor) -> Tensor:
    """Draws from a variational encoder, whose channels are the means and then the log-variances."""
    out = like(noise)
    args = (*moments.flatten(1).chunk(2, dim=1), noise.flatten(1), out.flatten(1), 1024)
    ct.launch(None, (ct.cdiv(out[0].numel(), 1024), len(out)), sample_latents_kernel, args)
    return out


def torch_sample_latents(moments: Tensor, noise: Tensor) -> Tensor:
    mean, log_variance = moments.chunk(2, dim=1)
    return torch.addcmul(mean, torch.exp(0.5 * log_variance.clamp(-30, 20)), noise)


@ct.kernel
def token_shift_kernel(
    x: ct.Array, key_mix: ct.Array, gate_mix: ct.Array, keys: ct.Array, gates: ct.Array, N: Size
) -> None:
    j, token, sequence = ct.bid(0), ct.bid(1), ct.bid(2)
    at, shape = (sequence, token, j), (1, 1, N)
    now = floats(x, at, shape)
    change = -now
    if token > 0:
        change += floats(x, (sequence, token - 1, j), shape)
    ct.store(keys, at, (now + change * floats(key_mix, (j,), (N,))).astype(keys.dtype))
    ct.store(gates, at, (now + change * floats(gate_mix, (j,), (N,))).astype(gates.dtype))


def token_shift(x: Tensor, key_mix: Tensor, gate_mix: Tensor) -> tuple[Tensor, Tensor]:
    """RWKV's two blends of each token with the one before it."""
    new = like(x), like(x)
    grid = (ct.cdiv(x.shape[2], 1024), x.shape[1], len(x))
    ct.launch(None, grid, token_shift_kernel, (x, key_mix, gate_mix, *new, 1024))
    return new


def torch_token_shift(x: Tensor, key_mix: Tensor, gate_mix: Tensor) -> tuple[Tensor, Tensor]:
    before = F.pad(x[:, :-1], (0, 0, 1, 0))
    return torch.lerp(x, before, key_mix), torch.lerp(x, before, gate_mix)


@ct.kernel
def policy_loss_kernel(
    new: ct.Array,
    old: ct.Array,
    frozen: ct.Array,
    advantages: ct.Array,
    mask: ct.Array,
    out: ct.Array,
    N: Size,
) -> None:
    at = (ct.bid(0), ct.bid(1))
    log_p, advantage = ct.load(new, at, (1, N)), scalar(advantages, (ct.bid(0),))
    ratio, drift = ct.exp(log_p - ct.load(old, at, (1, N))), ct.load(frozen, at, (1, N)) - log_p
    gain = ct.minimum(ratio * advantage, clamp(ratio, 1 - CLIP, 1 + CLIP) * advantage)
    loss = KL_WEIGHT * (ct.exp(drift) - drift - 1.0) - gain
    ct.store(out, at, ct.where(ct.load(mask, at, (1, N)), loss, 0.0))


def policy_loss(new: Tensor, old: Tensor, frozen: Tensor, advantages: Tensor, mask: Tensor) -> Tensor:
    """Each token's clipped loss in GRPO, from its log-probabilities under three policies."""
    out = like(new)
    args = (new, old, frozen, advantages, mask, out, 1024)
    ct.launch(None, (len(new), ct.cdiv(new.shape[1], 1024)), policy_loss_kernel, args)
    return out


def torch_policy_loss(new: Tensor, old: Tensor, frozen: Tensor, advantages: Tensor, mask: Tensor) -> Tensor:
    ratio, drift, advantage = torch.exp(new - old), frozen - new, advantages[:, None]
    gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
    return (KL_WEIGHT * (drift.expm1() - drift) - gain) * mask


@ct.kernel
def polar_spectrum_kernel(log_size: ct.Array, phase: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    at = (ct.bid(0), ct.bid(1))
    size, angle = ct.minimum(ct.exp(floats(log_size, at, (M, N))), 100.0), floats(phase, at, (M, N))
    real, imaginary = size * ct.cos(angle), size * ct.sin(angle)
    ct.store(out, (*at, 0), ct.cat((real[:, :, None], imaginary[:, :, None]), 2))


def polar_spectrum(x: Tensor) -> Tensor:
    """A vocoder's head: each frame's log-magnitudes and phases, as real and imaginary parts."""
    log_size, phase = x.chunk(2, dim=1)
    out = x.new_empty((*phase.shape, 2))
    grid = (ct.cdiv(len(x), 8), ct.cdiv(phase.shape[1], 128))
    ct.launch(None, grid, polar_spectrum_kernel, (log_size, phase, out, 8, 128))
    return out


def torch_polar_spectrum(x: Tensor) -> Tensor:
    log_size, phase = x.chunk(2, dim=1)
    size = log_size.exp().clamp(max=100)
    return torch.stack((size * phase.cos(), size * phase.sin()), dim=2)


@ct.kernel
def runge_kutta_kernel(
    y: ct.Array, k1: ct.Array, k2: ct.Array, k3: ct.Array, k4: ct.Array, out: ct.Array, dt: float, N: Size
) -> None:
    at = (ct.bid(0),)
    ends = ct.load(k1, at, (N,)) + ct.load(k4, at, (N,))
    middles = ct.load(k2, at, (N,)) + ct.load(k3, at, (N,))
    ct.store(out, at, ct.load(y, at, (N,)) + dt / 6.0 * (ends + 2.0 * middles))


def runge_kutta(y: Tensor, k1: Tensor, k2: Tensor, k3: Tensor, k4: Tensor) -> Tensor:
    """The end of a step of the classic method, which weighs its four slopes."""
    out = like(y)
    flat = [x.view(-1) for x in (y, k1, k2, k3, k4, out)]
    ct.launch(None, (ct.cdiv(y.numel(), 512),), runge_kutta_kernel, (*flat, TIME_STEP, 512))
    return out


def corners(boxes: ct.Array, block: int, n: int) -> tuple[ct.Tile, ct.Tile, ct.Tile, ct.Tile]:
    i = positions(block, n)
    return (
        ct.gather(boxes, (i, 0)),
        ct.gather(boxes, (i, 1)),
        ct.gather(boxes, (i, 2)),
        ct.gather(boxes, (i, 3)),
    )


@ct.kernel
def box_overlaps_kernel(boxes: ct.Array, anchors: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    i, j = ct.bid(0), ct.bid(1)
    left, top, right, bottom = corners(boxes, i, M)
    x0, y0, x1, y1 = corners(anchors, j, N)
    across = ct.minimum(right[:, None], x1[None, :]) - ct.maximum(left[:, None], x0[None, :])
    down = ct.minimum(bottom[:, None], y1[None, :]) - ct.maximum(top[:, None], y0[None, :])
    shared = ct.maximum(across, 0.0) * ct.maximum(down, 0.0)
    areas = ((right - left) * (bottom - top))[:, None] + ((x1 - x0) * (y1 - y0))[None, :]
    ct.store(out, (i, j), shared / (areas - shared))


def box_overlaps(boxes: Tensor, anchors: Tensor) -> Tensor:
    """Intersection over union, for every box with every anchor."""
    out = boxes.new_empty((len(boxes), len(anchors)))
    grid = (ct.cdiv(len(boxes), 32), ct.cdiv(len(anchors), 128))
    ct.launch(None, grid, box_overlaps_kernel, (boxes, anchors, out, 32, 128))
    return out


def torch_box_overlaps(boxes: Tensor, anchors: Tensor) -> Tensor:
    def area(low: Tensor, high: Tensor) -> Tensor:
        sides = (high - low).clamp(min=0)
        return sides[..., 0] * sides[..., 1]

    (low, high), (anchor_low, anchor_high) = boxes[:, None].chunk(2, dim=2), anchors.chunk(2, dim=1)
    shared = area(torch.maximum(low, anchor_low), torch.minimum(high, anchor_high))
    return shared / (area(low, high) + area(anchor_low, anchor_high) - shared)


@ct.kernel
def fourier_features_kernel(points: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    i, column = ct.bid(0), positions(0, N)[None, :]
    frequency = (1 << (column // 3)).astype(ct.float32)
    angle = ct.gather(points, (positions(i, M)[:, None], column % 3)) * frequency
    ct.store(out, (i, 0, 0), ct.sin(angle)[:, None, :])
    ct.store(out, (i, 1, 0), ct.cos(angle)[:, None, :])


def fourier_features(points: Tensor) -> Tensor:
    """A radiance field's encoding of points in space: sines, then cosines, at doubling frequencies."""
    out = points.new_empty((len(points), 2, 3 * OCTAVES))
    ct.launch(None, (ct.cdiv(len(out), 32),), fourier_features_kernel, (points, out, 32, width(out)))
    return out.flatten(1)


def torch_fourier_features(points: Tensor) -> Tensor:
    frequencies = 1 << torch.arange(OCTAVES, device=points.device)
    angles = (points[:, None] * frequencies[:, None]).flatten(1)
    return torch.cat((angles.sin(), angles.cos()), dim=1)


@ct.kernel
def mish_kernel(x: ct.Array, out: ct.Array, N: Size) -> None:
    v = floats(x, (ct.bid(0),), (N,))
    ct.store(out, (ct.bid(0),), (v * ct.tanh(ct.log(1.0 + ct.exp(v)))).astype(out.dtype))


def mish(x: Tensor) -> Tensor:
    out = like(x)
    ct.launch(None, (ct.cdiv(x.numel(), 1024),), mish_kernel, (x.view(-1), out.view(-1), 1024))
    return out


@ct.kernel
def yuv_to_rgb_kernel(luma: ct.Array, chroma: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    j, i, frame = ct.bid(0), ct.bid(1), ct.bid(2)
    rows, columns = positions(i, M)[:, None] // 2, positions(j, N)[None, :] // 2
    y = floats(luma, (frame, i, j), (1, M, N)).reshape((1, 1, M, N)) * (1 / 255)
    u = (ct.gather(chroma, (frame, rows, columns, 0)).astype(ct.float32) - 128.0) * (1 / 255)
    v = (ct.gather(chroma, (frame, rows, columns, 1)).astype(ct.float32) - 128.0) * (1 / 255)
    ct.store(out, (frame, 0, i, j), clamp(y + 1.402 * v, 0.0, 1.0).astype(out.dtype))
    ct.store(out, (frame, 1, i, j), clamp(y - 0.344 * u - 0.714 * v, 0.0, 1.0).astype(out.dtype))
    ct.store(out, (frame, 2, i, j), clamp(y + 1.772 * u, 0.0, 1.0).astype(out.dtype))


def yuv_to_rgb(luma: Tensor, chroma: Tensor) -> Tensor:
    """A video decoder's NV12 frames, with a colour for each 2×2 pixels, as planes from 0 to 1."""
    frames, rows, columns = luma.shape
    out = luma.new_empty((frames, 3, rows, columns), dtype=FP16)
    grid = (ct.cdiv(columns, 128), ct.cdiv(rows, 8), frames)
    ct.launch(None, grid, yuv_to_rgb_kernel, (luma, chroma, out, 8, 128))
    return out


def torch_yuv_to_rgb(luma: Tensor, chroma: Tensor) -> Tensor:
    y = luma / 255
    u, v = F.interpolate((chroma.permute(0, 3, 1, 2) - 128.0) / 255, scale_factor=2).unbind(1)
    return torch.stack((y + 1.402 * v, y - 0.344 * u - 0.714 * v, y + 1.772 * u), dim=1).clamp(0, 1).half()


@ct.kernel
def dynamic_tanh_kernel(
    x: ct.Array, alpha: ct.Array, weight: ct.Array, bias: ct.Array, out: ct.Array, M: Size, N: Size
) -> None:
    i, j = ct.bid(0), ct.bid(1)
    t = ct.tanh(scalar(alpha, (0,)) * floats(x, (i, j), (M, N)))
    ct.store(out, (i, j), (t * floats(weight, (j,), (N,)) + floats(bias, (j,), (N,))).astype(out.dtype))


def dynamic_tanh(x: Tensor, alpha: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """What stands in for layer norm in transformers that have no statistics."""
    out = like(x)
    grid = (ct.cdiv(len(x), 8), ct.cdiv(x.shape[1], 512))
    ct.launch(None, grid, dynamic_tanh_kernel, (x, alpha, weight, bias, out, 8, 512))
    return out


@ct.kernel
def transducer_joint_kernel(audio: ct.Array, text: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    j, frame, utterance = ct.bid(0), ct.bid(1), ct.bid(2)
    heard = ct.load(audio, (utterance, frame, j), (1, 1, N))
    for i in range(ct.cdiv(text.shape[1], M)):
        joint = ct.maximum(heard + ct.load(text, (utterance, i, j), (1, M, N)), 0.0)
        ct.store(out, (utterance, frame, i, j), joint.reshape((1, 1, M, N)))


def transducer_joint(audio: Tensor, text: Tensor) -> Tensor:
    """The hidden layer of a speech transducer, for every pair of a frame and a token."""
    out = audio.new_empty((*audio.shape[:2], *text.shape[1:]))
    grid = (ct.cdiv(audio.shape[2], 128), audio.shape[1], len(audio))
    ct.launch(None, grid, transducer_joint_kernel, (audio, text, out, 16, 128))
    return out


# Norms


@ct.kernel
def demodulate_kernel(weight: ct.Array, styles: ct.Array, out: ct.Array, C: Size, K: Size) -> None:
    channel, image = ct.bid(0), ct.bid(1)
    w = floats(weight, (channel, 0, 0), (1, C, K)) * floats(styles, (image, 0), (1, C))[:, :, None]
    ct.store(out, (image, channel, 0, 0), (w * ct.rsqrt(ct.sum(w * w) + EPSILON)).reshape((1, 1, C, K)))


def demodulate(weight: Tensor, styles: Tensor) -> Tensor:
    """StyleGAN's filters for each image: scaled by its style, then brought back to length 1."""
    out, filters = weight.new_empty((len(styles), *weight.shape)), weight.flatten(2)
    args = (filters, styles, out.flatten(3), width(styles), width(filters))
    ct.launch(None, (len(weight), len(styles)), demodulate_kernel, args)
    return out


def torch_demodulate(weight: Tensor, styles: Tensor) -> Tensor:
    w = weight * styles[:, None, :, None, None]
    return w * torch.rsqrt(w.square().sum((2, 3, 4), keepdim=True) + EPSILON)


@ct.kernel
def sandwich_norm_kernel(
    x: ct.Array,
    residual: ct.Array,
    after: ct.Array,
    before: ct.Array,
    out: ct.Array,
    stream: ct.Array,
    N: Size,
) -> None:
    at = (ct.bid(0), 0)
    branch = floats(x, at, (1, N))
    branch *= ct.rsqrt(ct.sum(branch * branch) / x.shape[1] + EPSILON)
    h = floats(residual, at, (1, N)) + branch * (1.0 + floats(after, (0,), (N,)))
    ct.store(stream, at, h.astype(stream.dtype))
    y = h * ct.rsqrt(ct.sum(h * h) / x.shape[1] + EPSILON) * (1.0 + floats(before, (0,), (N,)))
    ct.store(out, at, y.astype(out.dtype))


def sandwich_norm(x: Tensor, residual: Tensor, after: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
    """Between two of Gemma's blocks: the norm after one, the residual, and the norm before the next."""
    new = like(x), like(x)
    ct.launch(None, (len(x),), sandwich_norm_kernel, (x, residual, after, before, *new, width(x)))
    return new


def torch_sandwich_norm(x: Tensor, residual: Tensor, after: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
    stream = residual + F.rms_norm(x, after.shape, 1 + after, EPSILON)
    return F.rms_norm(stream, before.shape, 1 + before, EPSILON), stream


@ct.kernel
def weight_norm_kernel(v: ct.Array, gains: ct.Array, out: ct.Array, N: Size) -> None:
    at = (ct.bid(0), 0)
    row = floats(v, at, (1, N))
    ct.store(out, at, row * (scalar(gains, at) / ct.sqrt(ct.sum(row * row))))


def weight_norm(v: Tensor, gains: Tensor) -> Tensor:
    out = like(v)
    ct.launch(None, (len(v),), weight_norm_kernel, (v, gains, out, width(v)))
    return out


@ct.kernel
def normalise_utterances_kernel(x: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    utterance, frames = ct.bid(0), x.shape[1]
    sums, squares = ct.zeros((1, M, N), ct.float32), ct.zeros((1, M, N), ct.float32)
    for i in range(ct.cdiv(frames, M)):
        v = floats(x, (utterance, i, 0), (1, M, N))
        sums += v
        squares += v * v
    mean = ct.sum(sums, axis=1, keepdims=True) / frames
    scale = ct.rsqrt(ct.sum(squares, axis=1, keepdims=True) / frames - mean * mean + EPSILON)
    for i in range(ct.cdiv(frames, M)):
        ct.store(out, (utterance, i, 0), (floats(x, (utterance, i, 0), (1, M, N)) - mean) * scale)


def normalise_utterances(x: Tensor) -> Tensor:
    """Gives each mel band mean 0 and variance 1 over the frames of its utterance."""
    out = like(x)
    ct.launch(None, (len(x),), normalise_utterances_kernel, (x, out, 32, width(x)))
    return out


def torch_normalise_utterances(x: Tensor) -> Tensor:
    variance, mean = torch.var_mean(x, dim=1, correction=0, keepdim=True)
    return (x - mean) * torch.rsqrt(variance + EPSILON)


@ct.kernel
def rejection_distribution_kernel(target: ct.Array, draft: ct.Array, out: ct.Array, N: Size) -> None:
    row, steps = ct.bid(0), ct.cdiv(target.shape[1], N)
    sums = ct.zeros((1, N), ct.float32)
    for j in range(steps):
        sums += ct.maximum(floats(target, (row, j), (1, N)) - floats(draft, (row, j), (1, N)), 0.0)
    scale = 1.0 / ct.sum(sums)
    for j in range(steps):
        excess = ct.maximum(floats(target, (row, j), (1, N)) - floats(draft, (row, j), (1, N)), 0.0)
        ct.store(out, (row, j), excess * scale)


def rejection_distribution(target: Tensor, draft: Tensor) -> Tensor:
    """What speculative decoding samples from when it rejects a drafted token."""
    out = like(target)
    ct.launch(None, (len(out),), rejection_distribution_kernel, (target, draft, out, 4096))
    return out


# Backward passes that reduce


@ct.kernel
def prelu_backward_kernel(
    dy: ct.Array, x: ct.Array, slopes: ct.Array, dx: ct.Array, dslopes: ct.Array, N: Size
) -> None:
    channel, image = ct.bid(0), ct.bid(1)
    slope, sums = scalar(slopes, (channel,)), ct.zeros((1, 1, N), ct.float32)
    for j in range(ct.cdiv(x.shape[2], N)):
        at = (image, channel, j)
        g, v = floats(dy, at, (1, 1, N)), floats(x, at, (1, 1, N))
        ct.store(dx, at, ct.where(v > 0.0, g, slope * g).astype(dx.dtype))
        sums += g * ct.minimum(v, 0.0)
    ct.atomic_add(dslopes, (channel,), ct.sum(sums))


def prelu_backward(dy: Tensor, x: Tensor, slopes: Tensor) -> tuple[Tensor, Tensor]:
    dx, dslopes = like(x), torch.zeros_like(slopes, dtype=FP32)
    args = (dy.flatten(2), x.flatten(2), slopes, dx.flatten(2), dslopes, 1024)
    ct.launch(None, (x.shape[1], len(x)), prelu_backward_kernel, args)
    return dx, dslopes


def torch_prelu_backward(dy: Tensor, x: Tensor, slopes: Tensor) -> tuple[Tensor, Tensor]:
    dx, products = aten._prelu_kernel_backward(dy, x, slopes.view(1, -1, 1, 1))
    return dx, products.sum((0, 2, 3), dtype=FP32)


@ct.kernel
def log_softmax_backward_kernel(dy: ct.Array, y: ct.Array, dx: ct.Array, N: Size) -> None:
    row, steps = ct.bid(0), ct.cdiv(y.shape[1], N)
    sums = ct.zeros((1, N), ct.float32)
    for j in range(steps):
        sums += floats(dy, (row, j), (1, N))
    total = ct.sum(sums)
    for j in range(steps):
        g = floats(dy, (row, j), (1, N)) - ct.exp(floats(y, (row, j), (1, N))) * total
        ct.store(dx, (row, j), g.astype(dx.dtype))


def log_softmax_backward(dy: Tensor, y: Tensor) -> Tensor:
    dx = like(y)
    ct.launch(None, (len(y),), log_softmax_backward_kernel, (dy, y, dx, 2048))
    return dx


@ct.kernel
def mixture_backward_kernel(
    dy: ct.Array, x: ct.Array, weights: ct.Array, dx: ct.Array, dweights: ct.Array, K: Size, N: Size
) -> None:
    token = ct.bid(0)
    g = floats(dy, (token, 0), (1, N))
    for k in range(K):
        ct.store(dweights, (token, k), ct.sum(g * floats(x, (token, k, 0), (1, 1, N))))
        ct.store(dx, (token, k, 0), (g * scalar(weights, (token, k))).astype(dx.dtype).reshape((1, 1, N)))


def mixture_backward(dy: Tensor, x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of a token's weighted sum of experts, for their outputs and for the router."""
    new = like(x), like(weights)
    ct.launch(None, (len(x),), mixture_backward_kernel, (dy, x, weights, *new, x.shape[1], width(x)))
    return new


def torch_mixture_backward(dy: Tensor, x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    g = dy[:, None]
    return g * weights[..., None].to(x.dtype), (g * x).sum(2, dtype=FP32)


# Reductions and losses


@ct.kernel
def target_ranks_kernel(scores: ct.Array, targets: ct.Array, out: ct.Array, N: Size) -> None:
    user = ct.bid(0)
    wanted = ct.gather(scores, (user, ct.load(targets, (user,), ()).astype(ct.int32)))
    counts = ct.zeros((1, N), ct.int32)
    for j in range(ct.cdiv(scores.shape[1], N)):
        counts += (floats(scores, (user, j), (1, N), NEG_INF) > wanted).astype(ct.int32)
    ct.store(out, (user,), ct.sum(counts))


def target_ranks(scores: Tensor, targets: Tensor) -> Tensor:
    """How many items a recommender puts above the one that each user chose."""
    out = like(targets, torch.int32)
    ct.launch(None, (len(out),), target_ranks_kernel, (scores, targets, out, 2048))
    return out


@ct.kernel
def dice_loss_kernel(logits: ct.Array, masks: ct.Array, out: ct.Array, N: Size) -> None:
    i = ct.bid(0)
    shared, both = ct.zeros((1, N), ct.float32), ct.zeros((1, N), ct.float32)
    for j in range(ct.cdiv(logits.shape[1], N)):
        p = 1.0 / (1.0 + ct.exp(-floats(logits, (i, j), (1, N), NEG_INF)))
        truth = floats(masks, (i, j), (1, N))
        shared += p * truth
        both += p + truth
    ct.store(out, (i,), 1.0 - (2.0 * ct.sum(shared) + 1.0) / (ct.sum(both) + 1.0))


def dice_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """How badly each predicted mask overlaps the true one."""
    out = logits.new_empty(len(logits), dtype=FP32)
    ct.launch(None, (len(out),), dice_loss_kernel, (logits.flatten(1), masks.flatten(1), out, 2048))
    return out


def torch_dice_loss(logits: Tensor, masks: Tensor) -> Tensor:
    p = logits.sigmoid()
    shared, both = (p * masks).sum((1, 2), dtype=FP32), (p + masks).sum((1, 2), dtype=FP32)
    return 1 - (2 * shared + 1) / (both + 1)


@ct.kernel
def channel_pool_kernel(x: ct.Array, out: ct.Array, C: Size, N: Size) -> None:
    j, image = ct.bid(0), ct.bid(1)
    sums, peaks = ct.zeros((1, C, N), ct.float32), ct.full((1, C, N), -math.inf, ct.float32)
    for i in range(ct.cdiv(x.shape[1], C)):
        v = floats(x, (image, i, j), (1, C, N))
        sums += v
        peaks = ct.maximum(peaks, v)
    ct.store(out, (image, 0, j), (ct.sum(sums, axis=1, keepdims=True) / x.shape[1]).astype(out.dtype))
    ct.store(out, (image, 1, j), ct.max(peaks, axis=1, keepdims=True).astype(out.dtype))


def channel_pool(x: Tensor) -> Tensor:
    """Each pixel's mean and peak over NCHW channels, a multiple of 16, for spatial attention."""
    out, planes = like(x[:, :2]), x.flatten(2)
    grid = (ct.cdiv(planes.shape[2], 128), len(x))
    ct.launch(None, grid, channel_pool_kernel, (planes, out.flatten(2), 16, 128))
    return out


@ct.kernel
def soft_argmax_kernel(heat: ct.Array, out: ct.Array, H: Size, W: Size) -> None:
    i = ct.bid(0)
    x = floats(heat, (i, 0, 0), (1, H, W), NEG_INF).reshape((H, W))
    p = ct.exp(x - ct.max(x))
    mass = ct.sum(p)
    ct.store(out, (i, 0), ct.sum(p * ct.arange(W, dtype=ct.float32)[None, :]) / mass)
    ct.store(out, (i, 1), ct.sum(p * ct.arange(H, dtype=ct.float32)[:, None]) / mass)


def soft_argmax(heat: Tensor) -> Tensor:
    """The expected column and row of each joint in pose estimation, from its heat map."""
    out, maps = heat.new_empty((*heat.shape[:2], 2), dtype=FP32), heat.flatten(0, 1)
    ct.launch(None, (len(maps),), soft_argmax_kernel, (maps, out.view(-1, 2), width(maps.mT), width(maps)))
    return out


def torch_soft_argmax(heat: Tensor) -> Tensor:
    p = heat.flatten(2).softmax(2, dtype=FP32).view(heat.shape)
    rows, columns = (torch.arange(n, device=heat.device) for n in heat.shape[2:])
    return torch.stack(((p.sum(2) * columns).sum(2), (p.sum(3) * rows).sum(2)), dim=2)


@ct.kernel
def ensemble_spread_kernel(x: ct.Array, spreads: ct.Array, means: ct.Array, N: Size) -> None:
    j, members = ct.bid(0), x.shape[0]
    mean, squares = ct.zeros((N,), ct.float32), ct.zeros((N,), ct.float32)
    for member in range(members):
        v = floats(x, (member, j), (1, N)).reshape((N,))
        miss = v - mean
        mean += miss / (member + 1)
        squares += miss * (v - mean)
    ct.store(spreads, (j,), ct.sqrt(squares / (members - 1)))
    ct.store(means, (j,), mean)


def ensemble_spread(x: Tensor) -> tuple[Tensor, Tensor]:
    """The standard deviation and mean of several forecasts at each place, by Welford's method."""
    spreads, means = like(x[0]), like(x[0])
    args = (x.flatten(1), spreads.view(-1), means.view(-1), 1024)
    ct.launch(None, (ct.cdiv(means.numel(), 1024),), ensemble_spread_kernel, args)
    return spreads, means


@ct.kernel
def action_log_prob_kernel(
    actions: ct.Array, means: ct.Array, log_spreads: ct.Array, out: ct.Array, M: Size, N: Size
) -> None:
    at, log_spread = (ct.bid(0), 0), floats(log_spreads, (0,), (N,))
    z = (floats(actions, at, (M, N)) - floats(means, at, (M, N))) * ct.exp(-log_spread)
    ct.store(out, (ct.bid(0),), -ct.sum(0.5 * z * z + log_spread, axis=1) - HALF_LOG_TAU * actions.shape[1])


def action_log_prob(actions: Tensor, means: Tensor, log_spreads: Tensor) -> Tensor:
    """The log-density of each action under a Gaussian policy with independent joints."""
    out = like(actions[:, 0])
    args = (actions, means, log_spreads, out, 64, width(actions))
    ct.launch(None, (ct.cdiv(len(out), 64),), action_log_prob_kernel, args)
    return out


def torch_action_log_prob(actions: Tensor, means: Tensor, log_spreads: Tensor) -> Tensor:
    z = (actions - means) * torch.exp(-log_spreads)
    return -0.5 * z.square().sum(1) - (log_spreads + HALF_LOG_TAU).sum()


@ct.kernel
def sinkhorn_step_kernel(costs: ct.Array, prices: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    i = ct.bid(0)
    peak, mass = ct.full((M,), -math.inf, ct.float32), ct.zeros((M,), ct.float32)
    for j in range(ct.cdiv(costs.shape[1], N)):
        x = (floats(prices, (j,), (N,), NEG_INF) - floats(costs, (i, j), (M, N))) * (1 / TEMPERATURE)
        new_peak = ct.maximum(peak, ct.max(x, axis=1))
        mass = mass * ct.exp(peak - new_peak) + ct.sum(ct.exp(x - new_peak[:, None]), axis=1)
        peak = new_peak
    ct.store(out, (i,), -TEMPERATURE * (peak + ct.log(mass)))


def sinkhorn_step(costs: Tensor, prices: Tensor) -> Tensor:
    """The rows' potentials from the columns', in entropic optimal transport."""
    out = like(costs[:, 0])
    ct.launch(None, (ct.cdiv(len(out), 8),), sinkhorn_step_kernel, (costs, prices, out, 8, 512))
    return out


@ct.kernel
def patch_loss_kernel(predicted: ct.Array, pixels: ct.Array, out: ct.Array, N: Size) -> None:
    at, length = (ct.bid(0), 0), pixels.shape[1]
    row = floats(pixels, at, (1, N))
    centred = ct.where(positions(0, N) < length, row - ct.sum(row) / length, 0.0)
    miss = floats(predicted, at, (1, N)) - centred * ct.rsqrt(ct.sum(centred * centred) / length + EPSILON)
    ct.store(out, (ct.bid(0),), ct.sum(miss * miss) / length)


def patch_loss(predicted: Tensor, pixels: Tensor) -> Tensor:
    """A masked autoencoder's squared error for each patch, against its standardised pixels."""
    out = like(pixels[..., 0])
    args = (predicted.flatten(0, 1), pixels.flatten(0, 1), out.view(-1), width(pixels))
    ct.launch(None, (out.numel(),), patch_loss_kernel, args)
    return out


def torch_patch_loss(predicted: Tensor, pixels: Tensor) -> Tensor:
    return (predicted - F.layer_norm(pixels, pixels.shape[2:], eps=EPSILON)).square().mean(2)


# Scans


@ct.kernel
def segment_decays_kernel(gates: ct.Array, out: ct.Array, N: Size) -> None:
    chunk = ct.bid(0)
    later, earlier = positions(0, N)[:, None], positions(0, N)[None, :]
    steps = ct.where(later > earlier, floats(gates, (chunk, 0), (1, N)).reshape((N, 1)), 0.0)
    decays = ct.where(later >= earlier, ct.exp(ct.cumsum(steps, axis=0)), 0.0)
    ct.store(out, (chunk, 0, 0), decays.reshape((1, N, N)))


def segment_decays(gates: Tensor) -> Tensor:
    """How much of each token's state is left at each later token of its chunk, in a state space model."""
    out, chunks = gates.new_empty((*gates.shape, gates.shape[-1])), gates.flatten(0, -2)
    ct.launch(None, (len(chunks),), segment_decays_kernel, (chunks, out.flatten(0, -3), width(gates)))
    return out


@ct.kernel
def integral_image_kernel(images: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    image, above = ct.bid(0), ct.zeros((1, 1, N), ct.int32)
    for i in range(ct.cdiv(images.shape[1], M)):
        strip = ct.load(images, (image, i, 0), (1, M, N), padding_mode=ZERO).astype(ct.int32)
        across = ct.cumsum(strip, axis=2)
        ct.store(out, (image, i, 0), above + ct.cumsum(across, axis=1))
        above += ct.sum(across, axis=1, keepdims=True)


def integral_image(images: Tensor) -> Tensor:
    """The sum of the rectangle from the first pixel to each pixel."""
    out = like(images, torch.int32)
    ct.launch(None, (len(images),), integral_image_kernel, (images, out, 8, width(images)))
    return out


@ct.kernel
def cumulative_norm_kernel(
    x: ct.Array, weight: ct.Array, bias: ct.Array, out: ct.Array, C: Size, N: Size
) -> None:
    clip = ct.bid(0)
    gain, shift = floats(weight, (0,), (C,))[:, None], floats(bias, (0,), (C,))[:, None]
    total, energy = ct.zeros((), ct.float32), ct.zeros((), ct.float32)
    for j in range(ct.cdiv(x.shape[2], N)):
        v = floats(x, (clip, 0, j), (1, C, N)).reshape((C, N))
        sums, squares = ct.sum(v, axis=0), ct.sum(v * v, axis=0)
        count = (positions(j, N) + 1) * x.shape[1]
        mean = (total + ct.cumsum(sums, axis=0)) / count
        variance = (energy + ct.cumsum(squares, axis=0)) / count - mean * mean
        y = (v - mean) * ct.rsqrt(variance + EPSILON) * gain + shift
        ct.store(out, (clip, 0, j), y.astype(out.dtype).reshape((1, C, N)))
        total += ct.sum(sums)
        energy += ct.sum(squares)


def cumulative_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """The causal norm of speech separation, over all the channels of the frames so far."""
    out = like(x)
    ct.launch(None, (len(x),), cumulative_norm_kernel, (x, weight, bias, out, width(weight), 64))
    return out


def torch_cumulative_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    count = x.shape[1] * torch.arange(1, x.shape[2] + 1, device=x.device)
    mean = x.sum(1, keepdim=True, dtype=FP32).cumsum(2) / count
    variance = x.square().sum(1, keepdim=True, dtype=FP32).cumsum(2) / count - mean.square()
    normalised = (x - mean.to(x.dtype)) * torch.rsqrt(variance + EPSILON).to(x.dtype)
    return torch.addcmul(bias[:, None], normalised, weight[:, None])


@ct.kernel
def forward_fill_kernel(x: ct.Array, out: ct.Array, N: Size) -> None:
    row = ct.bid(0)
    seen = ct.where(ct.isnan(floats(x, (row, 0), (1, N))), 0, positions(0, N))
    latest = ct.scan(seen, 1, lambda a, b: ct.maximum(a, b), 0)
    ct.store(out, (row, 0), ct.gather(x, (row, latest)))


def forward_fill(x: Tensor) -> Tensor:
    """Replaces each NaN of a time series with the last reading before it."""
    out = like(x)
    ct.launch(None, (len(x),), forward_fill_kernel, (x, out, width(x)))
    return out


def torch_forward_fill(x: Tensor) -> Tensor:
    seen = torch.where(x.isnan(), 0, torch.arange(x.shape[1], device=x.device))
    return x.gather(1, seen.cummax(1).values)


# Gathers, scatters and layouts


@ct.kernel
def crop_and_flip_kernel(
    images: ct.Array, offsets: ct.Array, flips: ct.Array, out: ct.Array, M: Size, N: Size
) -> None:
    i, channel, image = ct.bid(0), ct.bid(1), ct.bid(2)
    rows = ct.load(offsets, (image, 0), ()) + positions(i, M)
    across = ct.where(ct.load(flips, (image,), ()), CROP - 1 - positions(0, N), positions(0, N))
    columns = ct.load(offsets, (image, 1), ()) + across
    pixels = ct.gather(images, (image, channel, rows[:, None], columns[None, :]))
    ct.store(out, (image, channel, i, 0), pixels.reshape((1, 1, M, N)))


def crop_and_flip(images: Tensor, offsets: Tensor, flips: Tensor) -> Tensor:
    """The usual augmentation: each image is cropped at its own offset, and some are mirrored."""
    out = images.new_empty((*images.shape[:2], CROP, CROP))
    grid = (ct.cdiv(CROP, 16), images.shape[1], len(images))
    ct.launch(None, grid, crop_and_flip_kernel, (images, offsets, flips, out, 16, width(out)))
    return out


def torch_crop_and_flip(images: Tensor, offsets: Tensor, flips: Tensor) -> Tensor:
    image, channel, steps = (torch.arange(n, device=images.device) for n in (*images.shape[:2], CROP))
    rows = offsets[:, :1] + steps
    columns = offsets[:, 1:] + torch.where(flips[:, None], CROP - 1 - steps, steps)
    return images[
        image.view(-1, 1, 1, 1), channel.view(-1, 1, 1), rows[:, None, :, None], columns[:, None, None]
    ]


@ct.kernel
def unfold_kernel(x: ct.Array, out: ct.Array, N: Size) -> None:
    j, channel, image = ct.bid(0), ct.bid(1), ct.bid(2)
    rows, columns = positions(j, N) // x.shape[3], positions(j, N) % x.shape[3]
    for down in range(3):
        for across in range(3):
            pixels = ct.gather(x, (image, channel, rows + down - 1, columns + across - 1))
            ct.store(out, (image, 9 * channel + 3 * down + across, j), pixels.reshape((1, 1, N)))


def unfold(x: Tensor) -> Tensor:
    """Each pixel's 3×3 neighbourhood as a column, with zeros outside the image."""
    images, channels, rows, columns = x.shape
    out = x.new_empty((images, 9 * channels, rows * columns))
    ct.launch(None, (ct.cdiv(rows * columns, 512), channels, images), unfold_kernel, (x, out, 512))
    return out


@ct.kernel
def overlap_add_kernel(frames: ct.Array, window: ct.Array, out: ct.Array, K: Size, M: Size) -> None:
    i, clip = ct.bid(0), ct.bid(1)
    hops, samples = positions(i, M)[:, None], ct.zeros((M, HOP), ct.float32)
    for k in range(K):
        part = ct.gather(frames, (clip, hops - k, positions(k, HOP)[None, :]))
        samples += part * ct.load(window, (k,), (HOP,))
    ct.store(out, (clip, i, 0), samples.reshape((1, M, HOP)))


def overlap_add(frames: Tensor, window: Tensor) -> Tensor:
    """The end of an inverse short-time Fourier transform, which sums the windowed frames."""
    overlap = len(window) // HOP
    out = frames.new_empty((len(frames), frames.shape[1] + overlap - 1, HOP))
    grid = (ct.cdiv(out.shape[1], 4), len(out))
    ct.launch(None, grid, overlap_add_kernel, (frames, window, out, overlap, 4))
    return out.flatten(1)


def torch_overlap_add(frames: Tensor, window: Tensor) -> Tensor:
    length = (frames.shape[1] - 1) * HOP + len(window)
    return F.fold((frames * window).mT, (1, length), (1, len(window)), stride=(1, HOP)).flatten(1)


@ct.kernel
def relative_shift_kernel(content: ct.Array, distance: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    j, i, head = ct.bid(0), ct.bid(1), ct.bid(2)
    queries, keys = positions(i, M)[:, None], positions(j, N)[None, :]
    shifted = ct.gather(distance, (head, queries, content.shape[1] - 1 - queries + keys))
    ct.store(out, (head, i, j), ct.load(content, (head, i, j), (1, M, N)) + shifted)


def relative_shift(content: Tensor, distance: Tensor) -> Tensor:
    """A Conformer's attention scores: those by content, plus those by each key's distance from the query."""
    out, heads = like(content), content.flatten(0, 1)
    grid = (ct.cdiv(heads.shape[2], 128), ct.cdiv(heads.shape[1], 16), len(heads))
    ct.launch(None, grid, relative_shift_kernel, (heads, distance.flatten(0, 1), out.flatten(0, 1), 16, 128))
    return out


def torch_relative_shift(content: Tensor, distance: Tensor) -> Tensor:
    n = content.shape[2]
    return content + distance.flatten(2)[..., n - 1 : -1].unflatten(2, (n, -1))[..., :n]


@ct.kernel
def max_unpool_kernel(x: ct.Array, indices: ct.Array, out: ct.Array, N: Size) -> None:
    plane, j = ct.bid(0), ct.bid(1)
    places = ct.load(indices, (plane, j), (1, N)).astype(ct.int32)
    inside = positions(j, N)[None, :] < x.shape[1]
    ct.scatter(out, (plane, places), ct.load(x, (plane, j), (1, N)), mask=inside)


def max_unpool(x: Tensor, indices: Tensor) -> Tensor:
    """Puts each peak of a 2×2 max pool back where it came from, among zeros."""
    images, channels, rows, columns = x.shape
    out, planes = x.new_zeros((images, channels, 2 * rows, 2 * columns)), images * channels
    args = (x.view(planes, -1), indices.view(planes, -1), out.view(planes, -1), 1024)
    ct.launch(None, (planes, ct.cdiv(rows * columns, 1024)), max_unpool_kernel, args)
    return out


@ct.kernel
def lower_triangle_kernel(x: ct.Array, pairs: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    i, j = ct.bid(0), ct.bid(1)
    rows = ct.load(pairs, (0, j), (1, N), padding_mode=ZERO)
    columns = ct.load(pairs, (1, j), (1, N), padding_mode=ZERO)
    ct.store(out, (i, j), ct.gather(x, (positions(i, M)[:, None], rows, columns)))


def lower_triangle(x: Tensor, pairs: Tensor) -> Tensor:
    """Keeps each pair of features once, from a recommender's symmetric matrices of interactions."""
    out = x.new_empty((len(x), pairs.shape[1]))
    grid = (ct.cdiv(len(out), 16), ct.cdiv(out.shape[1], 128))
    ct.launch(None, grid, lower_triangle_kernel, (x, pairs, out, 16, 128))
    return out


@ct.kernel
def edge_features_kernel(x: ct.Array, neighbours: ct.Array, out: ct.Array, K: Size, N: Size) -> None:
    point = ct.bid(0)
    near = ct.load(neighbours, (point, 0), (1, K), padding_mode=ZERO)
    centre = ct.broadcast_to(ct.load(x, (point, 0), (1, N)), (1, K, N))
    others = ct.gather(x, (near[:, :, None], positions(0, N)[None, None, :]))
    ct.store(out, (point, 0, 0), ct.cat((others - centre, centre), 2))


def edge_features(x: Tensor, neighbours: Tensor) -> Tensor:
    """An edge convolution's input: each neighbour less the point, then the point. Rows are a power of 2."""
    out = x.new_empty((*neighbours.shape, 2 * x.shape[1]))
    ct.launch(None, (len(x),), edge_features_kernel, (x, neighbours, out, width(neighbours), x.shape[1]))
    return out


def torch_edge_features(x: Tensor, neighbours: Tensor) -> Tensor:
    others = x[neighbours]
    centre = x[:, None].expand_as(others)
    return torch.cat((others - centre, centre), dim=2)


@ct.kernel
def permute_columns_kernel(x: ct.Array, order: ct.Array, out: ct.Array, N: Size) -> None:
    j, row = ct.bid(0), ct.bid(1)
    columns = ct.load(order, (j,), (N,), padding_mode=ZERO)
    ct.store(out, (row, j), ct.gather(x, (row, columns[None, :])))


def permute_columns(x: Tensor, order: Tensor) -> Tensor:
    """Puts activations in the order in which a layer's weights were quantised."""
    out = like(x)
    ct.launch(None, (ct.cdiv(len(order), 1024), len(x)), permute_columns_kernel, (x, order, out, 1024))
    return out


@ct.kernel
def temporal_shift_kernel(x: ct.Array, out: ct.Array, fold: int, N: Size) -> None:
    channel, frame, clip = ct.bid(0), ct.bid(1), ct.bid(2)
    source = frame
    if channel < fold:
        source = frame + 1
    elif channel < 2 * fold:
        source = frame - 1
    plane = ct.zeros((1, 1, 1, N), x.dtype)
    if source >= 0 and source < x.shape[1]:
        plane = ct.load(x, (clip, source, channel, 0), (1, 1, 1, N))
    ct.store(out, (clip, frame, channel, 0), plane)


def temporal_shift(x: Tensor) -> Tensor:
    """Moves an eighth of a video's channels one frame back, and an eighth one frame on."""
    out, planes = like(x), x.flatten(3)
    args = (planes, out.flatten(3), x.shape[2] // 8, width(planes))
    ct.launch(None, (x.shape[2], x.shape[1], len(x)), temporal_shift_kernel, args)
    return out


def torch_temporal_shift(x: Tensor) -> Tensor:
    fold = x.shape[2] // 8
    blank = torch.zeros_like(x[:, :1, :fold])
    back = torch.cat((x[:, 1:, :fold], blank), dim=1)
    on = torch.cat((blank, x[:, :-1, fold : 2 * fold]), dim=1)
    return torch.cat((back, on, x[:, :, 2 * fold :]), dim=2)


# Quantisation


@ct.kernel
def compress_signs_kernel(
    grad: ct.Array, error: ct.Array, new_error: ct.Array, packed: ct.Array, scales: ct.Array, N: Size
) -> None:
    at = (ct.bid(0), 0)
    v = ct.load(grad, at, (1, N)) + ct.load(error, at, (1, N))
    scale, up = ct.sum(ct.abs(v)) / N, v >= 0.0
    bits = up.astype(ct.int32).reshape((1, N // 8, 8)) << positions(0, 8)
    ct.store(new_error, at, v - ct.where(up, scale, -scale))
    ct.store(packed, at, ct.sum(bits, axis=2).astype(ct.uint8))
    ct.store(scales, at, scale)


def compress_signs(grad: Tensor, error: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A bit for each gradient and a scale for each block, a row here. What is lost joins the next step."""
    new = like(error), like(grad[:, ::8], torch.uint8), like(grad[:, :1])
    ct.launch(None, (len(grad),), compress_signs_kernel, (grad, error, *new, grad.shape[1]))
    return new


def torch_compress_signs(grad: Tensor, error: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    v = grad + error
    scales, up = v.abs().mean(1, keepdim=True), v >= 0
    bits = up.unflatten(1, (-1, 8)).byte() << torch.arange(8, dtype=torch.uint8, device=v.device)
    return v - torch.where(up, scales, -scales), bits.sum(2, dtype=torch.uint8), scales


@ct.kernel
def quantise_keys_kernel(keys: ct.Array, codes: ct.Array, scales: ct.Array, lows: ct.Array, N: Size) -> None:
    at = (ct.bid(2), ct.bid(1), ct.bid(0), 0)
    x = floats(keys, at, (1, 1, GROUP, N))
    low = ct.min(x, axis=2, keepdims=True)
    scale = ct.maximum(ct.max(x, axis=2, keepdims=True) - low, EPSILON) / 255.0
    ct.store(codes, at, ct.floor((x - low) / scale + 0.5).astype(ct.uint8))
    ct.store(scales, at, scale.astype(scales.dtype))
    ct.store(lows, at, low.astype(lows.dtype))


def quantise_keys(keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A key cache in bytes, where each channel has a range for each whole group of tokens."""
    groups = keys[:, :, ::GROUP]
    new = like(keys, torch.uint8), like(groups), like(groups)
    grid = (groups.shape[2], keys.shape[1], len(keys))
    ct.launch(None, grid, quantise_keys_kernel, (keys, *new, width(keys)))
    return new


def torch_quantise_keys(keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    x = keys.unflatten(2, (-1, GROUP))
    lows, highs = x.aminmax(dim=3, keepdim=True)
    scales = (highs - lows).clamp(min=EPSILON) / 255
    return ((x - lows) / scales).round().byte().flatten(2, 3), scales.squeeze(3), lows.squeeze(3)


@ct.kernel
def momentum_8bit_kernel(
    p: ct.Array,
    grad: ct.Array,
    codes: ct.Array,
    scales: ct.Array,
    new_p: ct.Array,
    new_codes: ct.Array,
    new_scales: ct.Array,
    rate: float,
    M: Size,
    N: Size,
) -> None:
    at = (ct.bid(0), 0)
    velocity = MOMENTUM * floats(scales, at, (M, 1)) * floats(codes, at, (M, N)) + floats(grad, at, (M, N))
    scale = ct.maximum(ct.max(ct.abs(velocity), axis=1, keepdims=True), EPSILON) / 127.0
    ct.store(new_p, at, floats(p, at, (M, N)) - rate * velocity)
    ct.store(new_codes, at, ct.floor(velocity / scale + 0.5).astype(ct.int8))
    ct.store(new_scales, at, scale)


def momentum_8bit(p: Tensor, grad: Tensor, codes: Tensor, scales: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A step whose momentum is kept in bytes, with a scale for each block, a row here."""
    new = like(p), like(codes), like(scales)
    args = (p, grad, codes, scales, *new, RATE, 8, width(p))
    ct.launch(None, (ct.cdiv(len(p), 8),), momentum_8bit_kernel, args)
    return new


def torch_momentum_8bit(
    p: Tensor, grad: Tensor, codes: Tensor, scales: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    velocity = MOMENTUM * scales * codes + grad
    scales = velocity.abs().amax(1, keepdim=True).clamp(min=EPSILON) / 127
    return p.add(velocity, alpha=-RATE), (velocity / scales).round().to(torch.int8), scales


# Stencils, geometry and graphs


@ct.kernel
def sobel_kernel(images: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    j, i, image = ct.bid(0), ct.bid(1), ct.bid(2)
    rows, columns = positions(i, M)[:, None], positions(j, N)[None, :]

    def pixel(down: int, across: int) -> ct.Tile:
        return ct.gather(images, (image, rows + down, columns + across))

    falling, rising = pixel(1, 1) - pixel(-1, -1), pixel(-1, 1) - pixel(1, -1)
    dx = falling + rising + 2.0 * (pixel(0, 1) - pixel(0, -1))
    dy = falling - rising + 2.0 * (pixel(1, 0) - pixel(-1, 0))
    ct.store(out, (image, i, j), ct.sqrt(dx * dx + dy * dy).reshape((1, M, N)))


def sobel(images: Tensor) -> Tensor:
    """The strength of the edge at each pixel, with zeros outside the image."""
    out = like(images)
    grid = (ct.cdiv(images.shape[2], 64), ct.cdiv(images.shape[1], 16), len(images))
    ct.launch(None, grid, sobel_kernel, (images, out, 16, 64))
    return out


def torch_sobel(images: Tensor) -> Tensor:
    p = F.pad(images, (1, 1, 1, 1))
    falling, rising = p[:, 2:, 2:] - p[:, :-2, :-2], p[:, :-2, 2:] - p[:, 2:, :-2]
    dx = torch.add(falling + rising, p[:, 1:-1, 2:] - p[:, 1:-1, :-2], alpha=2)
    dy = torch.add(falling - rising, p[:, 2:, 1:-1] - p[:, :-2, 1:-1], alpha=2)
    return torch.hypot(dx, dy)


@ct.kernel
def decimate_kernel(x: ct.Array, taps: ct.Array, out: ct.Array, N: Size) -> None:
    j, row = ct.bid(0), ct.bid(1)
    first, y = 2 * positions(j, N)[None, :] - (TAPS // 2 - 1), ct.zeros((1, N), ct.float32)
    for k in range(TAPS):
        y += scalar(taps, (k,)) * ct.gather(x, (row, first + k)).astype(ct.float32)
    ct.store(out, (row, j), y.astype(out.dtype))


def decimate(x: Tensor, taps: Tensor) -> Tensor:
    """Halves the sample rate of every channel behind a low-pass filter, as vocoders do against aliasing."""
    out = x.new_empty((*x.shape[:2], x.shape[2] // 2))
    rows = out.flatten(0, 1)
    grid = (ct.cdiv(rows.shape[1], 1024), len(rows))
    ct.launch(None, grid, decimate_kernel, (x.flatten(0, 1), taps, rows, 1024))
    return out


def torch_decimate(x: Tensor, taps: Tensor) -> Tensor:
    channels = x.shape[1]
    return F.conv1d(x, taps.expand(channels, 1, TAPS), stride=2, padding=TAPS // 2 - 1, groups=channels)


def inner(u: tuple[Values, ...], v: tuple[Values, ...]) -> Values:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


def covariance(w: Values, x: Values, y: Values, z: Values, a: Values, b: Values, c: Values) -> tuple:
    """The upper triangle, for radii a, b and c turned by the quaternion (w, x, y, z)."""
    s = 2.0 / (w * w + x * x + y * y + z * z)
    top = (a * (1.0 - s * (y * y + z * z)), b * s * (x * y - w * z), c * s * (x * z + w * y))
    mid = (a * s * (x * y + w * z), b * (1.0 - s * (x * x + z * z)), c * s * (y * z - w * x))
    low = (a * s * (x * z - w * y), b * s * (y * z + w * x), c * (1.0 - s * (x * x + y * y)))
    return (
        inner(top, top),
        inner(top, mid),
        inner(top, low),
        inner(mid, mid),
        inner(mid, low),
        inner(low, low),
    )


@ct.kernel
def splat_covariances_kernel(turns: ct.Array, log_sizes: ct.Array, out: ct.Array, N: Size) -> None:
    i = positions(ct.bid(0), N)
    w, x = ct.gather(turns, (i, 0)), ct.gather(turns, (i, 1))
    y, z = ct.gather(turns, (i, 2)), ct.gather(turns, (i, 3))
    a = ct.exp(ct.gather(log_sizes, (i, 0)))
    b = ct.exp(ct.gather(log_sizes, (i, 1)))
    c = ct.exp(ct.gather(log_sizes, (i, 2)))
    entries = covariance(w, x, y, z, a, b, c)
    for k in ct.static_iter(range(6)):
        ct.scatter(out, (i, k), entries[k])


def splat_covariances(turns: Tensor, log_sizes: Tensor) -> Tensor:
    """Each Gaussian splat's covariance, from its quaternion and the logarithms of its three radii."""
    out = turns.new_empty((len(turns), 6))
    ct.launch(None, (ct.cdiv(len(out), 256),), splat_covariances_kernel, (turns, log_sizes, out, 256))
    return out


def torch_splat_covariances(turns: Tensor, log_sizes: Tensor) -> Tensor:
    return torch.stack(covariance(*turns.unbind(1), *log_sizes.exp().unbind(1)), dim=1)


@ct.kernel
def propagate_labels_kernel(edges: ct.Array, labels: ct.Array, out: ct.Array, N: Size) -> None:
    # Padding makes edges from node 0 to itself, which change nothing.
    sources = ct.load(edges, (0, ct.bid(0)), (1, N), padding_mode=ZERO)
    targets = ct.load(edges, (1, ct.bid(0)), (1, N), padding_mode=ZERO)
    ct.atomic_min(out, targets, ct.gather(labels, sources))


def propagate_labels(edges: Tensor, labels: Tensor) -> Tensor:
    """A round of finding connected components: each node takes the least label that reaches it."""
    out = labels.clone()
    ct.launch(None, (ct.cdiv(edges.shape[1], 1024),), propagate_labels_kernel, (edges, labels, out, 1024))
    return out


def cases() -> Iterator[Case]:
    case = everyday_case

    def several(count: int, dtype: torch.dtype, *shape: int) -> list[Tensor]:
        return [normal(dtype, *shape) for _ in range(count)]

    def coins(*shape: int) -> Tensor:
        return integers(torch.uint8, 0, 2, *shape)

    def noising(n: int) -> list[Tensor]:
        schedule = torch.cumprod(1 - torch.linspace(1e-4, 0.02, 1000), 0)
        return [*several(2, FP32, n, 4, 64, 64), integers(torch.int64, 0, 1000, n), schedule]

    def rollouts(n: int) -> list[Tensor]:
        new = -positive(FP32, n, 3001)
        others = [new + noise / 5 for noise in several(2, FP32, n, 3001)]
        return [new, *others, normal(FP32, n), torch.arange(3001) < integers(torch.int64, 1500, 3002, n, 1)]

    def boxes(n: int) -> Tensor:
        low = 200 * positive(FP32, n, 2)
        return torch.cat((low, low + 8 + 100 * positive(FP32, n, 2)), dim=1)

    def video(n: int) -> list[Tensor]:
        rows, columns = (1080, 1920) if n > 2 else (20, 160)
        luma = integers(torch.uint8, 0, 256, n, rows, columns)
        return [luma, integers(torch.uint8, 0, 256, n, rows // 2, columns // 2, 2)]

    def readings(n: int) -> list[Tensor]:
        """A fifth are missing, but never the first of a series."""
        missing = (integers(torch.uint8, 0, 5, n, 1024) == 0) & (torch.arange(1024) > 0)
        return [normal(FP32, n, 1024).masked_fill(missing, math.nan)]

    def crops(n: int) -> list[Tensor]:
        images = integers(torch.uint8, 0, 256, n, 3, 256, 256)
        return [images, integers(torch.int32, 0, 257 - CROP, n, 2), coins(n).bool()]

    def clouds(n: int) -> list[Tensor]:
        """Each point's 20 neighbours are in its own cloud."""
        size = min(n, 1024)
        first = torch.arange(n, dtype=torch.int32)[:, None] // size * size
        return [normal(FP32, n, 64), first + integers(torch.int32, 0, size, n, 20)]

    def graph(n: int) -> list[Tensor]:
        """Seven edges leave each node, and they are listed in the order of their sources."""
        edges = torch.stack((torch.arange(7 * n) // 7, integers(torch.int64, 0, n, 7 * n)))
        return [edges, torch.arange(n, dtype=torch.int32)]

    def as_much_as_written(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        """Only the elements of the first input that are copied have to be read."""
        return every_byte(inputs[1:], outputs) + outputs[0].nbytes

    yield case(
        ftrl,
        torch_ftrl,
        10_700_003,
        lambda n: [*several(3, FP32, n), positive(FP32, n) + 0.1],
        small=3001,
        awkward=True,
    )
    yield case(
        softcap_backward,
        lambda dy, x: aten.tanh_backward(dy, torch.tanh(x / CAP)),
        256_000,
        lambda n: [normal(BF16, 192, n), 10 * normal(BF16, 192, n)],
    )
    yield case(add_noise, torch_add_noise, 1152, noising, small=2)
    yield case(
        sample_latents,
        torch_sample_latents,
        128,
        lambda n: [normal(FP16, 144 if n > 12 else 2, channels, n, n) for channels in (32, 16)],
        small=12,
    )
    yield case(
        token_shift,
        torch_token_shift,
        3072,
        lambda n: [normal(BF16, 8, n, 2048), *(mix.sigmoid() for mix in several(2, BF16, 2048))],
        small=3,
    )
    yield case(policy_loss, torch_policy_loss, 5888, rollouts, small=4, awkward=True)
    yield case(
        polar_spectrum,
        torch_polar_spectrum,
        36_000,
        lambda n: [normal(FP32, n, 2 * 513)],
        small=11,
        awkward=True,
    )
    yield case(
        runge_kutta,
        lambda y, k1, k2, k3, k4: y.add((k1 + k4).add(k2 + k3, alpha=2), alpha=TIME_STEP / 6),
        384,
        lambda n: several(5, torch.float64, n, 128, 128),
        small=1,
    )
    yield case(
        box_overlaps,
        torch_box_overlaps,
        3300,
        lambda n: [boxes(n), boxes(22743 if n > 35 else 301)],
        small=35,
        awkward=True,
    )
    yield case(
        fourier_features,
        torch_fourier_features,
        1_179_648,
        lambda n: [normal(FP32, n, 3).tanh()],
        small=70,
        awkward=True,
    )
    yield case(mish, F.mish, 152, lambda n: [normal(FP16, 48, 64, n, n)], small=2)
    yield case(yuv_to_rgb, torch_yuv_to_rgb, 20, video, small=2)
    yield case(
        dynamic_tanh,
        lambda x, alpha, weight, bias: torch.addcmul(bias, torch.tanh(alpha * x), weight),
        18432,
        lambda n: [normal(BF16, n, 4096), torch.full((1,), 0.5, dtype=BF16), *several(2, BF16, 4096)],
        small=11,
    )
    yield case(
        transducer_joint,
        lambda audio, text: F.relu(audio[:, :, None] + text[:, None]),
        300,
        lambda n: [normal(BF16, 16 if n > 3 else 2, length, 640) for length in (n, 48)],
        small=3,
    )
    yield case(
        demodulate,
        torch_demodulate,
        512,
        lambda n: [normal(FP32, n, n, 3, 3), 1 + normal(FP32, n // 16, n) / 2],
        small=36,
        awkward=True,
    )
    yield case(
        sandwich_norm,
        torch_sandwich_norm,
        10240,
        lambda n: [*several(2, BF16, n, 3584), *(weight / 4 for weight in several(2, BF16, 3584))],
        small=5,
    )
    yield case(
        weight_norm,
        lambda v, gains: torch._weight_norm(v, gains, 0),
        12288,
        lambda n: [normal(FP32, n, 3072), positive(FP32, n, 1) + 0.5],
        small=5,
    )
    yield case(
        normalise_utterances,
        torch_normalise_utterances,
        288,
        lambda n: [3 * normal(FP32, n, 1600, 80) - 5],
        small=2,
    )
    yield case(
        rejection_distribution,
        lambda target, draft: F.normalize(F.relu(target - draft), p=1, dim=1),
        192,
        lambda n: [logits.softmax(1) for logits in several(2, FP32, n, 128_256)],
        small=2,
    )
    yield case(
        prelu_backward,
        torch_prelu_backward,
        256,
        lambda n: [*several(2, FP16, n, 64 if n > 2 else 5, 56, 56), positive(FP16, 64 if n > 2 else 5) / 4],
        small=2,
    )
    yield case(
        log_softmax_backward,
        lambda dy, y: aten._log_softmax_backward_data(dy, y, 1, y.dtype),
        1536,
        lambda n: [normal(BF16, n, 32000), (2 * normal(BF16, n, 32000)).log_softmax(1)],
        small=3,
    )
    yield case(
        mixture_backward,
        torch_mixture_backward,
        8192,
        lambda n: [normal(BF16, n, 2048), normal(BF16, n, 4, 2048), normal(FP32, n, 4).softmax(1)],
        small=5,
    )
    yield case(
        target_ranks,
        lambda scores, targets: (scores > scores.gather(1, targets[:, None])).sum(1, dtype=torch.int32),
        1280,
        lambda n: [normal(FP32, n, 59047), integers(torch.int64, 0, 59047, n)],
        small=3,
        awkward=True,
    )
    yield case(
        dice_loss, torch_dice_loss, 1536, lambda n: [normal(BF16, n, 256, 256), coins(n, 256, 256)], small=2
    )
    yield case(
        channel_pool,
        lambda x: torch.stack((x.mean(1), x.amax(1)), dim=1),
        56,
        lambda n: [normal(FP16, 192 if n > 12 else 2, 256, n, n)],
        small=12,
    )
    yield case(soft_argmax, torch_soft_argmax, 2880, lambda n: [4 * normal(FP16, n, 17, 64, 48)], small=1)
    yield case(
        ensemble_spread,
        lambda x: torch.std_mean(x, dim=0),
        1201,
        lambda n: [15 + 3 * normal(FP32, 51, n, n)],
        awkward=True,
    )
    yield case(
        action_log_prob,
        torch_action_log_prob,
        2_097_152,
        lambda n: [*several(2, FP32, n, 17), normal(FP32, 17) / 4],
        small=150,
        awkward=True,
    )
    yield case(
        sinkhorn_step,
        lambda costs, prices: -TEMPERATURE * torch.logsumexp((prices - costs) / TEMPERATURE, 1),
        7500,
        lambda n: [positive(FP32, n, 10000), normal(FP32, 10000) / 10],
        small=11,
    )
    yield case(
        patch_loss,
        torch_patch_loss,
        196,
        lambda n: [normal(dtype, 320 if n > 5 else 2, n, 768) for dtype in (BF16, FP32)],
        small=5,
    )
    yield case(
        segment_decays,
        lambda gates: gates[..., None].expand(*gates.shape, gates.shape[-1]).tril(-1).cumsum(-2).exp().tril(),
        96,
        lambda n: [-positive(FP32, 8, 24 if n > 2 else 2, n, 64) / 10],
        small=2,
    )
    yield case(
        integral_image,
        lambda images: images.cumsum(2, dtype=torch.int32).cumsum(1, dtype=torch.int32),
        192,
        lambda n: [integers(torch.uint8, 0, 256, n, 480, 640)],
        small=2,
    )
    yield case(
        cumulative_norm,
        torch_cumulative_norm,
        288,
        lambda n: [normal(FP16, n, 128, 1999), *several(2, FP16, 128)],
        small=2,
        awkward=True,
    )
    yield case(forward_fill, torch_forward_fill, 36864, readings, small=5)
    yield case(
        crop_and_flip, torch_crop_and_flip, 1024, crops, small=3, awkward=True, moved=as_much_as_written
    )
    yield case(
        unfold,
        lambda x: F.unfold(x, 3, padding=1),
        72,
        lambda n: [normal(FP16, n, 64 if n > 2 else 2, 56, 56)],
        small=2,
    )
    yield case(
        overlap_add,
        torch_overlap_add,
        1840,
        lambda n: [normal(FP32, 32 if n > 10 else 2, n, 1024), torch.hann_window(1024)],
        small=10,
    )
    yield case(
        relative_shift,
        torch_relative_shift,
        375,
        lambda n: [normal(BF16, 44 if n > 19 else 2, 8, n, keys) for keys in (n, 2 * n - 1)],
        small=19,
        awkward=True,
        moved=lambda inputs, outputs: 3 * outputs[0].nbytes,
    )
    yield case(
        max_unpool,
        lambda x, indices: F.max_unpool2d(x, indices, 2),
        128,
        lambda n: F.max_pool2d(normal(FP16, n // 2, n // 2, n, n), 2, return_indices=True),
        small=12,
    )
    yield case(
        lower_triangle,
        lambda x, pairs: x[:, pairs[0], pairs[1]],
        196_608,
        lambda n: [normal(FP16, n, 27, 27), torch.tril_indices(27, 27, -1, dtype=torch.int32)],
        small=35,
        awkward=True,
        moved=as_much_as_written,
    )
    yield case(edge_features, torch_edge_features, 28 * 1024, clouds)
    yield case(
        permute_columns,
        lambda x, order: x.index_select(1, order),
        18432,
        lambda n: [normal(FP16, n, 4096), torch.randperm(4096, dtype=torch.int32)],
        small=5,
    )
    yield case(
        temporal_shift,
        torch_temporal_shift,
        512,
        lambda n: [normal(FP16, 24 if n > 8 else 2, 8, n, 28, 28)],
        small=8,
        # Of 8 frames, one is dropped in a quarter of the channels.
        moved=lambda inputs, outputs: every_byte(inputs, outputs) - inputs[0].nbytes // 32,
    )
    yield case(compress_signs, torch_compress_signs, 24576, lambda n: several(2, FP32, n, 1024), small=5)
    yield case(
        quantise_keys,
        torch_quantise_keys,
        24576,
        lambda n: [normal(FP16, 4, 8, n, 128)],
        small=2 * GROUP,
    )
    yield case(
        momentum_8bit,
        torch_momentum_8bit,
        98304,
        lambda n: [
            normal(FP32, n, 256),
            normal(BF16, n, 256),
            integers(torch.int8, -127, 128, n, 256),
            positive(FP32, n, 1) / 50,
        ],
        small=19,
    )
    yield case(
        sobel,
        torch_sobel,
        240,
        lambda n: [normal(FP32, n, 321 if n > 2 else 19, 481)],
        small=2,
        awkward=True,
    )
    yield case(
        decimate,
        torch_decimate,
        96,
        lambda n: [normal(FP16, n // 4, n, 44099 if n > 8 else 2101), normal(FP16, TAPS) / 4],
        small=4,
        awkward=True,
    )
    yield case(
        splat_covariances,
        torch_splat_covariances,
        5_834_783,
        lambda n: [normal(FP32, n, 4), normal(FP32, n, 3) / 4],
        small=601,
        awkward=True,
    )
    yield case(
        propagate_labels,
        lambda edges, labels: labels.scatter_reduce(0, edges[1], labels[edges[0]], "amin"),
        2_449_029,
        graph,
        small=301,
        awkward=True,
    )
