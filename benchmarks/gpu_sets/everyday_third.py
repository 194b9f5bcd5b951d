"""A third set of everyday kernels that memory bounds, with no hints. We tune on these too."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from gpu_cases import BF16, FP16, FP32, Case, everyday_case, integers, normal, positive
from torch import Tensor

import tileworkbench.tile as ct
from gpu_sets.everyday import like, width

# Only this file is rewritten to run under cuTile, so kernels can use nothing that another set defines.
Size = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO
aten = torch.ops.aten

EPSILON = 1e-5
RATE = 0.05
ALPHA = 0.25
DIFFUSION = 0.1


def floats(x: ct.Array, at: tuple, shape: tuple) -> ct.Tile:
    return ct.load(x, at, shape, padding_mode=ZERO).astype(ct.float32)


def positions(block: int, n: int) -> ct.Tile:
    return block * n + ct.arange(n, dtype=ct.int32)


def sigmoid(x: ct.Tile) -> ct.Tile:
    return 1.0 / (1.0 + ct.exp(-x))


# Element by element


@ct.kernel
def bias_gelu_backward_kernel(dy: ct.Array, x: ct.Array, bias: ct.Array, dx: ct.Array, N: Size) -> None:
    at = (ct.bid(0), ct.bid(1))
    v = floats(x, at, (1, N)) + floats(bias, (ct.bid(1),), (N,))
    t = ct.tanh(0.7978845608 * (v + 0.044715 * v * v * v))
    slope = 0.5 * (1.0 + t) + 0.5 * v * (1.0 - t * t) * 0.7978845608 * (1.0 + 3 * 0.044715 * v * v)
    ct.store(dx, at, (floats(dy, at, (1, N)) * slope).astype(dx.dtype))


def bias_gelu_backward(dy: Tensor, x: Tensor, bias: Tensor) -> Tensor:
    dx = like(x)
    ct.launch(None, (len(x), ct.cdiv(x.shape[1], 1024)), bias_gelu_backward_kernel, (dy, x, bias, dx, 1024))
    return dx


@ct.kernel
def lstm_cell_kernel(gates: ct.Array, c: ct.Array, new_h: ct.Array, new_c: ct.Array, N: Size) -> None:
    row, j = ct.bid(0), ct.bid(1)
    admit = sigmoid(floats(gates, (row, 0, j), (1, 1, N)))
    forget = sigmoid(floats(gates, (row, 1, j), (1, 1, N)))
    candidate = ct.tanh(floats(gates, (row, 2, j), (1, 1, N)))
    emit = sigmoid(floats(gates, (row, 3, j), (1, 1, N)))
    cell = forget * floats(c, (row, j), (1, N)) + admit * candidate
    ct.store(new_h, (row, j), (emit * ct.tanh(cell)).astype(new_h.dtype).reshape((1, N)))
    ct.store(new_c, (row, j), cell.astype(new_c.dtype).reshape((1, N)))


def lstm_cell(gates: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    new = like(c), like(c)
    grid = (len(c), ct.cdiv(c.shape[1], 512))
    ct.launch(None, grid, lstm_cell_kernel, (gates.view(len(c), 4, -1), c, *new, 512))
    return new


def torch_lstm_cell(gates: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    admit, forget, candidate, emit = gates.chunk(4, dim=1)
    cell = forget.sigmoid() * c + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell


@ct.kernel
def batch_norm_add_relu_kernel(
    x: ct.Array,
    residual: ct.Array,
    mean: ct.Array,
    variance: ct.Array,
    weight: ct.Array,
    bias: ct.Array,
    out: ct.Array,
    C: Size,
    N: Size,
) -> None:
    at, channels = (ct.bid(1), ct.bid(0), 0), (ct.bid(0),)
    scale = floats(weight, channels, (C,)) * ct.rsqrt(floats(variance, channels, (C,)) + EPSILON)
    shift = floats(bias, channels, (C,)) - floats(mean, channels, (C,)) * scale
    y = floats(x, at, (1, C, N)) * scale[:, None] + shift[:, None] + floats(residual, at, (1, C, N))
    ct.store(out, at, ct.maximum(y, 0.0).astype(out.dtype))


def batch_norm_add_relu(x: Tensor, residual: Tensor, *statistics: Tensor) -> Tensor:
    """The end of a ResNet block at inference. `statistics` are the mean, variance, weight and bias."""
    out, planes = like(x), x.flatten(2)
    args = (planes, residual.flatten(2), *statistics, out.flatten(2), 8, width(planes))
    ct.launch(None, (ct.cdiv(x.shape[1], 8), len(x)), batch_norm_add_relu_kernel, args)
    return out


@ct.kernel
def merge_attention_kernel(
    a: ct.Array,
    b: ct.Array,
    lse_a: ct.Array,
    lse_b: ct.Array,
    out: ct.Array,
    lse: ct.Array,
    HEADS: Size,
    N: Size,
) -> None:
    at, shape = (ct.bid(0), ct.bid(1)), (1, HEADS)
    first, second = floats(lse_a, at, shape), floats(lse_b, at, shape)
    peak = ct.maximum(first, second)
    mass_a, mass_b = ct.exp(first - peak), ct.exp(second - peak)
    share = (mass_a / (mass_a + mass_b))[:, :, None]
    merged = share * floats(a, (*at, 0), (*shape, N)) + (1.0 - share) * floats(b, (*at, 0), (*shape, N))
    ct.store(out, (*at, 0), merged.astype(out.dtype))
    ct.store(lse, at, peak + ct.log(mass_a + mass_b))


def merge_attention(a: Tensor, b: Tensor, lse_a: Tensor, lse_b: Tensor) -> tuple[Tensor, Tensor]:
    """Attention over two sets of keys, from each set's own result and log-sum-exp."""
    out, lse = like(a), like(lse_a)
    grid = (len(a), ct.cdiv(a.shape[1], 8))
    ct.launch(None, grid, merge_attention_kernel, (a, b, lse_a, lse_b, out, lse, 8, a.shape[2]))
    return out, lse


def torch_merge_attention(a: Tensor, b: Tensor, lse_a: Tensor, lse_b: Tensor) -> tuple[Tensor, Tensor]:
    share = torch.sigmoid(lse_a - lse_b)[..., None].to(a.dtype)
    return torch.lerp(b, a, share), torch.logaddexp(lse_a, lse_b)


# Reductions


@ct.kernel
def rowwise_adagrad_kernel(
    p: ct.Array, grad: ct.Array, state: ct.Array, new_p: ct.Array, new_state: ct.Array, M: Size, N: Size
) -> None:
    at = (ct.bid(0), 0)
    g = floats(grad, at, (M, N))
    squares = floats(state, (ct.bid(0),), (M,)) + ct.sum(g * g, axis=1) / p.shape[1]
    step = RATE / (ct.sqrt(squares) + EPSILON)
    ct.store(new_p, at, floats(p, at, (M, N)) - step[:, None] * g)
    ct.store(new_state, (ct.bid(0),), squares)


def rowwise_adagrad(p: Tensor, grad: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    new = like(p), like(state)
    ct.launch(None, (ct.cdiv(len(p), 16),), rowwise_adagrad_kernel, (p, grad, state, *new, 16, width(p)))
    return new


def torch_rowwise_adagrad(p: Tensor, grad: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    state = state + grad.square().mean(1)
    return p.addcdiv(grad, state.sqrt()[:, None] + EPSILON, value=-RATE), state


@ct.kernel
def cosine_similarity_kernel(x: ct.Array, y: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    a, b = floats(x, (ct.bid(0), 0), (M, N)), floats(y, (ct.bid(0), 0), (M, N))
    norms = ct.sqrt(ct.sum(a * a, axis=1) * ct.sum(b * b, axis=1))
    ct.store(out, (ct.bid(0),), (ct.sum(a * b, axis=1) / ct.maximum(norms, 1e-8)).astype(out.dtype))


def cosine_similarity(x: Tensor, y: Tensor) -> Tensor:
    out = like(x[:, 0])
    ct.launch(None, (ct.cdiv(len(x), 4),), cosine_similarity_kernel, (x, y, out, 4, width(x)))
    return out


@ct.kernel
def weighted_pool_kernel(x: ct.Array, weights: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    user = ct.bid(0)
    items = floats(x, (user, 0, 0), (1, M, N)) * floats(weights, (user, 0), (1, M))[:, :, None]
    ct.store(out, (user, 0), ct.sum(items, axis=1).astype(out.dtype))


def weighted_pool(x: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of the items in each user's history."""
    out = like(x[:, 0])
    ct.launch(None, (len(x),), weighted_pool_kernel, (x, weights, out, width(weights), width(x)))
    return out


# Norms and their backward passes


@ct.kernel
def channel_norm_kernel(
    x: ct.Array, weight: ct.Array, bias: ct.Array, out: ct.Array, C: Size, N: Size
) -> None:
    at = (ct.bid(1), 0, ct.bid(0))
    pixels = floats(x, at, (1, C, N))
    centred = pixels - ct.sum(pixels, axis=1, keepdims=True) / C
    scale = ct.rsqrt(ct.sum(centred * centred, axis=1, keepdims=True) / C + EPSILON)
    y = centred * scale * floats(weight, (0,), (C,))[:, None] + floats(bias, (0,), (C,))[:, None]
    ct.store(out, at, y.astype(out.dtype))


def channel_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Layer norm over the channels of NCHW images, as in ConvNeXt."""
    out, planes = like(x), x.flatten(2)
    grid = (ct.cdiv(planes.shape[2], 64), len(x))
    ct.launch(None, grid, channel_norm_kernel, (planes, weight, bias, out.flatten(2), x.shape[1], 64))
    return out


def torch_channel_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    normalised = F.layer_norm(x.permute(0, 2, 3, 1), weight.shape, weight, bias, EPSILON)
    return normalised.permute(0, 3, 1, 2).contiguous()


@ct.kernel
def layer_norm_weight_gradients_kernel(
    dy: ct.Array,
    x: ct.Array,
    mean: ct.Array,
    rstd: ct.Array,
    dweight: ct.Array,
    dbias: ct.Array,
    M: Size,
    N: Size,
    STEPS: Size,
) -> None:
    j, first = ct.bid(0), ct.bid(1) * STEPS
    products, sums = ct.zeros((M, N), ct.float32), ct.zeros((M, N), ct.float32)
    for i in range(first, min(first + STEPS, ct.cdiv(x.shape[0], M))):
        normalised = (floats(x, (i, j), (M, N)) - floats(mean, (i, 0), (M, 1))) * floats(rstd, (i, 0), (M, 1))
        g = floats(dy, (i, j), (M, N))
        products += g * normalised
        sums += g
    ct.atomic_add(dweight, positions(j, N), ct.sum(products, axis=0))
    ct.atomic_add(dbias, positions(j, N), ct.sum(sums, axis=0))


def layer_norm_weight_gradients(
    dy: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    totals = torch.zeros_like(weight), torch.zeros_like(weight)
    grid = (ct.cdiv(x.shape[1], 128), ct.cdiv(len(x), 32 * 16))
    ct.launch(None, grid, layer_norm_weight_gradients_kernel, (dy, x, mean, rstd, *totals, 32, 128, 16))
    return totals


def torch_layer_norm_weight_gradients(
    dy: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    """The op that autograd runs, asked for the parameters' gradients alone. It reads neither parameter."""
    wanted = [False, True, True]
    return aten.native_layer_norm_backward(dy, x, weight.shape, mean, rstd, weight, weight, wanted)[1:]


@ct.kernel
def batch_norm_backward_kernel(
    dy: ct.Array,
    x: ct.Array,
    weight: ct.Array,
    mean: ct.Array,
    rstd: ct.Array,
    dx: ct.Array,
    dweight: ct.Array,
    dbias: ct.Array,
    M: Size,
    N: Size,
) -> None:
    channel, shape = ct.bid(0), (M, 1, N)
    centre, scale = ct.load(mean, (channel,), ()), ct.load(rstd, (channel,), ())
    products, sums = ct.zeros(shape, ct.float32), ct.zeros(shape, ct.float32)
    for i in range(ct.cdiv(x.shape[0], M)):
        g = floats(dy, (i, channel, 0), shape)
        products += g * (floats(x, (i, channel, 0), shape) - centre)
        sums += g
    along, shift = ct.sum(products) * scale, ct.sum(sums)
    ct.store(dweight, (channel,), along)
    ct.store(dbias, (channel,), shift)
    count, gain = x.shape[0] * x.shape[2], ct.load(weight, (channel,), ()) * scale
    for i in range(ct.cdiv(x.shape[0], M)):
        at = (i, channel, 0)
        normalised = (floats(x, at, shape) - centre) * scale
        g = floats(dy, at, shape) - shift / count - normalised * (along / count)
        ct.store(dx, at, (g * gain).astype(dx.dtype))


def batch_norm_backward(
    dy: Tensor, x: Tensor, weight: Tensor, mean: Tensor, rstd: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    dx, dweight, dbias, planes = like(x), like(weight), like(weight), x.flatten(2)
    args = (dy.flatten(2), planes, weight, mean, rstd, dx.flatten(2), dweight, dbias, 4, width(planes))
    ct.launch(None, (x.shape[1],), batch_norm_backward_kernel, args)
    return dx, dweight, dbias


def torch_batch_norm_backward(
    dy: Tensor, x: Tensor, weight: Tensor, mean: Tensor, rstd: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    return aten.native_batch_norm_backward(dy, x, weight, None, None, mean, rstd, True, EPSILON, [True] * 3)


# Losses


@ct.kernel
def cross_entropy_backward_kernel(
    log_p: ct.Array, labels: ct.Array, dlogits: ct.Array, scale: float, N: Size
) -> None:
    row, j = ct.bid(0), ct.bid(1)
    p = ct.exp(floats(log_p, (row, j), (1, N)))
    g = ct.where(positions(j, N) == ct.load(labels, (row,), ()), p - 1.0, p)
    ct.store(dlogits, (row, j), (g * scale).astype(dlogits.dtype))


def cross_entropy_backward(log_p: Tensor, labels: Tensor) -> Tensor:
    """The gradient of the mean loss, from the log-probabilities that the forward pass saved."""
    dlogits = like(log_p)
    grid = (len(log_p), ct.cdiv(log_p.shape[1], 2048))
    ct.launch(None, grid, cross_entropy_backward_kernel, (log_p, labels, dlogits, 1 / len(log_p), 2048))
    return dlogits


def torch_cross_entropy_backward(log_p: Tensor, labels: Tensor) -> Tensor:
    p = log_p.exp()
    p[torch.arange(len(p), device=p.device), labels] -= 1
    return p / len(p)


@ct.kernel
def focal_loss_kernel(logits: ct.Array, targets: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    x, t = floats(logits, (ct.bid(0), 0), (M, N)), floats(targets, (ct.bid(0), 0), (M, N))
    entropy = ct.maximum(x, 0.0) - x * t + ct.log(1.0 + ct.exp(-ct.abs(x)))
    p = sigmoid(x)
    miss = 1.0 - (p * t + (1.0 - p) * (1.0 - t))
    loss = (ALPHA * t + (1 - ALPHA) * (1.0 - t)) * entropy * miss * miss
    ct.store(out, (ct.bid(0),), ct.sum(ct.where(positions(0, N) < logits.shape[1], loss, 0.0), axis=1))


def focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Each anchor's sigmoid focal loss, summed over the classes."""
    out = like(logits[:, 0])
    ct.launch(None, (ct.cdiv(len(out), 16),), focal_loss_kernel, (logits, targets, out, 16, width(logits)))
    return out


def torch_focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    entropy = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    p = logits.sigmoid()
    miss = 1 - (p * targets + (1 - p) * (1 - targets))
    return ((ALPHA * targets + (1 - ALPHA) * (1 - targets)) * entropy * miss**2).sum(1)


# Scans


@ct.kernel
def ray_weights_kernel(density: ct.Array, steps: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    at = (ct.bid(0), 0)
    depth = floats(density, at, (M, N)) * floats(steps, at, (M, N))
    ct.store(out, at, (1.0 - ct.exp(-depth)) * ct.exp(depth - ct.cumsum(depth, axis=1)))


def ray_weights(density: Tensor, steps: Tensor) -> Tensor:
    """What each sample along a ray adds to its pixel, in volume rendering."""
    out = like(density)
    ct.launch(None, (ct.cdiv(len(out), 8),), ray_weights_kernel, (density, steps, out, 8, width(out)))
    return out


def torch_ray_weights(density: Tensor, steps: Tensor) -> Tensor:
    depth = density * steps
    return (1 - torch.exp(-depth)) * torch.exp(depth - depth.cumsum(1))


@ct.kernel
def drawdown_kernel(prices: ct.Array, out: ct.Array, N: Size) -> None:
    row = floats(prices, (ct.bid(0), 0), (1, N))
    peak = ct.scan(row, 1, lambda a, b: ct.maximum(a, b), 0.0)
    ct.store(out, (ct.bid(0), 0), 1.0 - row / peak)


def drawdown(prices: Tensor) -> Tensor:
    """How far each price lies below the highest so far."""
    out = like(prices)
    ct.launch(None, (len(prices),), drawdown_kernel, (prices, out, width(prices)))
    return out


# Gathers and scatters


@ct.kernel
def embedding_bag_kernel(table: ct.Array, ids: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    total = ct.zeros((M, N), ct.float32)
    for k in range(ids.shape[1]):
        rows = ct.load(ids, (ct.bid(0), k), (M, 1), padding_mode=ZERO)
        total += ct.gather(table, (rows, positions(0, N)[None, :]))
    ct.store(out, (ct.bid(0), 0), total)


def embedding_bag(table: Tensor, ids: Tensor) -> Tensor:
    out = table.new_empty((len(ids), table.shape[1]))
    ct.launch(None, (ct.cdiv(len(ids), 8),), embedding_bag_kernel, (table, ids, out, 8, width(table)))
    return out


@ct.kernel
def scatter_add_kernel(messages: ct.Array, targets: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    i, j = ct.bid(0), ct.bid(1)
    rows = ct.load(targets, (i,), (M,), padding_mode=ZERO)
    ct.atomic_add(out, (rows[:, None], positions(j, N)[None, :]), floats(messages, (i, j), (M, N)))


def scatter_add(messages: Tensor, targets: Tensor, nodes: int) -> Tensor:
    """The sum of the messages that reach each node of a graph."""
    out = messages.new_zeros((nodes, messages.shape[1]))
    grid = (ct.cdiv(len(messages), 8), ct.cdiv(messages.shape[1], 128))
    ct.launch(None, grid, scatter_add_kernel, (messages, targets, out, 8, 128))
    return out


def torch_scatter_add(messages: Tensor, targets: Tensor, nodes: int) -> Tensor:
    return messages.new_zeros((nodes, messages.shape[1])).index_add_(0, targets, messages)


@ct.kernel
def sparse_matvec_kernel(
    values: ct.Array, columns: ct.Array, x: ct.Array, out: ct.Array, M: Size, N: Size
) -> None:
    at = (ct.bid(0), 0)
    chosen = ct.gather(x, ct.load(columns, at, (M, N), padding_mode=ZERO))
    ct.store(out, (ct.bid(0),), ct.sum(floats(values, at, (M, N)) * chosen, axis=1))


def sparse_matvec(values: Tensor, columns: Tensor, x: Tensor) -> Tensor:
    """The product of a vector and a matrix with the same number of entries in every row."""
    out = like(values[:, 0])
    args = (values, columns, x, out, 32, width(values))
    ct.launch(None, (ct.cdiv(len(out), 32),), sparse_matvec_kernel, args)
    return out


# Layouts and quantisation


@ct.kernel
def normalise_images_kernel(images: ct.Array, mean: ct.Array, std: ct.Array, out: ct.Array, N: Size) -> None:
    i, image = ct.bid(0), ct.bid(1)
    pixels = floats(images, (image, i, 0), (1, N, 4))
    y = (pixels - floats(mean, (0,), (4,))) / floats(std, (0,), (4,))
    ct.store(out, (image, 0, i), ct.permute(y.astype(out.dtype), (0, 2, 1)))


def normalise_images(images: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """Decoded RGB images, as a network takes them: in planes of floats."""
    out, pixels = like(images.permute(0, 3, 1, 2), mean.dtype), images.flatten(1, 2)
    grid = (ct.cdiv(pixels.shape[1], 512), len(images))
    ct.launch(None, grid, normalise_images_kernel, (pixels, mean, std, out.flatten(2), 512))
    return out


def torch_normalise_images(images: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    return (images.permute(0, 3, 1, 2).contiguous() - mean[:, None, None]) / std[:, None, None]


@ct.kernel
def pixel_shuffle_kernel(x: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    at = (ct.bid(2), ct.bid(1), ct.bid(0))
    planes = ct.load(x, at, (4, M, N)).reshape((2, 2, M, N))
    ct.store(out, at, ct.permute(planes, (2, 0, 3, 1)).reshape((1, 2 * M, 2 * N)))


def pixel_shuffle(x: Tensor) -> Tensor:
    images, channels, rows, columns = x.shape
    out = x.new_empty((images, channels // 4, 2 * rows, 2 * columns))
    grid = (ct.cdiv(columns, 64), ct.cdiv(rows, 8), images * channels // 4)
    ct.launch(None, grid, pixel_shuffle_kernel, (x.flatten(0, 1), out.flatten(0, 1), 8, 64))
    return out


@ct.kernel
def unpack_int4_kernel(
    packed: ct.Array, scales: ct.Array, zeros: ct.Array, out: ct.Array, M: Size, GROUP: Size
) -> None:
    at = (ct.bid(0), ct.bid(1))
    pairs = ct.load(packed, at, (M, GROUP // 2))[:, :, None]
    q = ct.cat((pairs & 15, pairs >> 4), 2).reshape((M, GROUP)).astype(ct.float32)
    ct.store(out, at, ((q - floats(zeros, at, (M, 1))) * floats(scales, at, (M, 1))).astype(out.dtype))


def unpack_int4(packed: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    """Weights from two to a byte, with a scale and a zero point for each group."""
    out = scales.new_empty((len(packed), 2 * packed.shape[1]))
    args = (packed, scales, zeros, out, 32, out.shape[1] // scales.shape[1])
    ct.launch(None, (ct.cdiv(len(out), 32), scales.shape[1]), unpack_int4_kernel, args)
    return out


def torch_unpack_int4(packed: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    q = torch.stack((packed & 15, packed >> 4), dim=-1).view(*scales.shape, -1)
    return ((q - zeros[..., None]) * scales[..., None]).flatten(1)


# Stencils


@ct.kernel
def depthwise_conv_kernel(x: ct.Array, weight: ct.Array, out: ct.Array, W: Size, C: Size) -> None:
    row, image = ct.bid(1), ct.bid(2)
    columns, channels = positions(ct.bid(0), W)[:, None], positions(0, C)[None, :]
    y = ct.zeros((1, W, C), ct.float32)
    for i in range(3):
        for j in range(3):
            pixels = ct.gather(x, (image, row + i - 1, columns + j - 1, channels)).astype(ct.float32)
            y += pixels * floats(weight, (i, j, 0), (1, 1, C))
    ct.store(out, (image, row, ct.bid(0), 0), y.astype(out.dtype).reshape((1, 1, W, C)))


def depthwise_conv(x: Tensor, weight: Tensor) -> Tensor:
    """A 3×3 filter for each channel of NHWC images."""
    out = like(x)
    grid = (ct.cdiv(x.shape[2], 8), x.shape[1], len(x))
    ct.launch(None, grid, depthwise_conv_kernel, (x, weight, out, 8, width(x)))
    return out


def torch_depthwise_conv(x: Tensor, weight: Tensor) -> Tensor:
    filters = weight.permute(2, 0, 1)[:, None]
    return F.conv2d(x.permute(0, 3, 1, 2), filters, padding=1, groups=len(filters)).permute(0, 2, 3, 1)


@ct.kernel
def diffuse_kernel(u: ct.Array, out: ct.Array, M: Size, N: Size) -> None:
    z, y, x = ct.bid(2) + 1, positions(ct.bid(1), M)[:, None] + 1, positions(ct.bid(0), N)[None, :] + 1
    around = ct.gather(u, (z - 1, y, x)) + ct.gather(u, (z + 1, y, x))
    around += ct.gather(u, (z, y - 1, x)) + ct.gather(u, (z, y + 1, x))
    around += ct.gather(u, (z, y, x - 1)) + ct.gather(u, (z, y, x + 1))
    centre = ct.gather(u, (z, y, x))
    updated = centre + DIFFUSION * (around - 6.0 * centre)
    ct.store(out, (ct.bid(2), ct.bid(1), ct.bid(0)), updated.reshape((1, M, N)))


def diffuse(u: Tensor) -> Tensor:
    """One step of the heat equation, for the inside of a box."""
    out = like(u[1:-1, 1:-1, 1:-1])
    grid = (ct.cdiv(out.shape[2], 64), ct.cdiv(out.shape[1], 8), len(out))
    ct.launch(None, grid, diffuse_kernel, (u, out, 8, 64))
    return out


def torch_diffuse(u: Tensor) -> Tensor:
    centre = u[1:-1, 1:-1, 1:-1]
    around = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    around = around + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:]
    return centre + DIFFUSION * (around - 6 * centre)


def cases() -> Iterator[Case]:
    case = everyday_case

    def several(count: int, dtype: torch.dtype, *shape: int) -> list[Tensor]:
        return [normal(dtype, *shape) for _ in range(count)]

    def bags(n: int) -> list[Tensor]:
        """No row is named twice, so each must be read."""
        return [normal(FP32, 40 * n, 128), torch.randperm(40 * n, dtype=torch.int32)[: 20 * n].view(n, 20)]

    def banded(n: int) -> list[Tensor]:
        columns = torch.arange(n, dtype=torch.int32)[:, None] + integers(torch.int32, -500, 501, n, 27)
        return [normal(FP32, n, 27), columns % n, normal(FP32, n)]

    yield case(
        bias_gelu_backward,
        lambda dy, x, bias: aten.gelu_backward(dy, x + bias, approximate="tanh"),
        16384,
        lambda n: [*several(2, BF16, n, 3072), normal(BF16, 3072)],
    )
    yield case(
        lstm_cell,
        torch_lstm_cell,
        12288,
        lambda n: [normal(FP16, n, 4 * 1500), normal(FP16, n, 1500)],
        awkward=True,
    )
    yield case(
        batch_norm_add_relu,
        lambda x, residual, *statistics: F.relu(F.batch_norm(x, *statistics, eps=EPSILON) + residual),
        256,
        lambda n: [
            *several(2, FP16, n, 1024, 14, 14),
            normal(FP32, 1024),
            positive(FP32, 1024) + 0.5,
            *several(2, FP32, 1024),
        ],
        small=2,
        awkward=True,
    )
    yield case(
        merge_attention,
        torch_merge_attention,
        12288,
        lambda n: [*several(2, BF16, n, 32, 128), *several(2, FP32, n, 32)],
    )
    yield case(
        rowwise_adagrad,
        torch_rowwise_adagrad,
        400_000,
        lambda n: [*several(2, FP32, n, 64), positive(FP32, n)],
        small=70,
    )
    yield case(cosine_similarity, F.cosine_similarity, 200_000, lambda n: several(2, FP16, n, 384), small=35)
    yield case(
        weighted_pool,
        lambda x, weights: torch.einsum("bt,btd->bd", weights, x),
        32768,
        lambda n: [normal(FP16, n, 50, 64), positive(FP16, n, 50)],
    )
    yield case(
        channel_norm,
        torch_channel_norm,
        192,
        lambda n: [normal(BF16, n, 128, 56, 56), *several(2, BF16, 128)],
        small=2,
    )
    yield case(
        layer_norm_weight_gradients,
        torch_layer_norm_weight_gradients,
        32768,
        lambda n: [*several(2, FP32, n, 1024), normal(FP32, n, 1), positive(FP32, n, 1), normal(FP32, 1024)],
        small=560,
    )
    yield case(
        batch_norm_backward,
        torch_batch_norm_backward,
        256,
        lambda n: [*several(2, FP16, n, 256, 28, 28), *several(2, FP32, 256), positive(FP32, 256)],
        small=6,
    )
    yield case(
        cross_entropy_backward,
        torch_cross_entropy_backward,
        1536,
        lambda n: [normal(BF16, n, 50265).log_softmax(1), integers(torch.int64, 0, 50265, n)],
        small=6,
        awkward=True,
    )
    yield case(
        focal_loss,
        torch_focal_loss,
        400_000,
        lambda n: [normal(FP32, n, 91), (integers(torch.int8, 0, 91, n, 91) == 0).float()],
        small=70,
        awkward=True,
    )
    yield case(
        ray_weights,
        torch_ray_weights,
        262144,
        lambda n: [positive(FP32, n, 96), positive(FP32, n, 96) / 16],
        small=35,
    )
    yield case(
        drawdown,
        lambda prices: 1 - prices / prices.cummax(1).values,
        25000,
        lambda n: [positive(FP32, n, 1261) + 1],
        awkward=True,
    )
    yield case(
        embedding_bag,
        lambda table, ids: F.embedding_bag(ids, table, mode="sum"),
        24576,
        bags,
        small=35,
        moved=lambda inputs, outputs: inputs[1].nbytes + (inputs[1].shape[1] + 1) * outputs[0].nbytes,
    )
    yield case(
        scatter_add,
        torch_scatter_add,
        100_000,
        lambda n: [normal(FP32, n, 602), integers(torch.int64, 0, n // 10, n), n // 10],
        small=70,
        awkward=True,
    )
    yield case(
        sparse_matvec,
        lambda values, columns, x: (values * x[columns]).sum(1),
        1_200_000,
        banded,
        small=1001,
        awkward=True,
    )
    yield case(
        normalise_images,
        torch_normalise_images,
        320,
        lambda n: [
            integers(torch.uint8, 0, 256, n, 299, 299, 3),
            torch.tensor([123.7, 116.3, 103.5], dtype=FP16),
            torch.tensor([58.4, 57.1, 57.4], dtype=FP16),
        ],
        small=2,
        awkward=True,
    )
    yield case(
        pixel_shuffle,
        lambda x: F.pixel_shuffle(x, 2),
        16,
        lambda n: [normal(FP16, n, 256, 128, 128)],
        small=1,
    )
    yield case(
        unpack_int4,
        torch_unpack_int4,
        24576,
        lambda n: [
            integers(torch.uint8, 0, 256, n, 2048),
            positive(FP16, n, 32),
            integers(FP16, 0, 16, n, 32),
        ],
        small=40,
    )
    yield case(
        depthwise_conv,
        torch_depthwise_conv,
        160,
        lambda n: [normal(FP16, n, 56, 56, 128), normal(FP16, 3, 3, 128)],
        small=1,
    )
    yield case(
        diffuse, torch_diffuse, 257, lambda n: [normal(torch.float64, n, n, n)], small=21, awkward=True
    )
