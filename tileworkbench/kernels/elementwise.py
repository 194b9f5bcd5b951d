"""Kernels in which an output element depends on one or two inputs: add, transpose, SwiGLU and RoPE."""

import torch

import tileworkbench.tile as ct
from tileworkbench.kernels._fitting import Choice, first_fitting
from tileworkbench.kernels._host import power_of_two, require


@ct.kernel
def add_kernel(a: ct.Array, b: ct.Array, out: ct.Array, TILE: ct.Constant[int]) -> None:
    at = (ct.bid(0),)
    ct.store(out, at, ct.load(a, at, (TILE,)) + ct.load(b, at, (TILE,)))


def add(a: torch.Tensor, b: torch.Tensor, *, tile: int = 1024) -> torch.Tensor:
    """The sum of two tensors of one shape."""
    require(a.shape == b.shape, "add needs two tensors of one shape", a, b)
    out = a.new_empty(a.shape)
    if out.numel():
        grid = (ct.cdiv(out.numel(), tile),)
        ct.launch(None, grid, add_kernel, (a.reshape(-1), b.reshape(-1), out.view(-1), tile))
    return out


@ct.kernel
def transpose_kernel(x: ct.Array, out: ct.Array, TILE: ct.Constant[int]) -> None:
    across = ct.num_tiles(x, 1, (TILE, TILE))
    i, j = ct.bid(0) // across, ct.bid(0) % across
    ct.store(out, (j, i), ct.transpose(ct.load(x, (i, j), (TILE, TILE))))


def transpose(x: torch.Tensor, *, tile: int | None = None) -> torch.Tensor:
    """A contiguous copy of a matrix's transpose."""
    require(x.ndim == 2, "transpose needs a matrix", x)
    out = x.new_empty(x.shape[::-1])

    def choice(side: int) -> Choice:
        grid = (ct.cdiv(x.shape[0], side) * ct.cdiv(x.shape[1], side),)
        return Choice(grid, transpose_kernel, (x, out, side))

    if out.numel():
        ct.launch(
            None, *first_fitting(choice, [tile] if tile else [128, 64] if x.element_size() <= 2 else [64, 32])
        )
    return out


@ct.kernel
def swiglu_kernel(gate: ct.Array, up: ct.Array, out: ct.Array, TILE: ct.Constant[int]) -> None:
    at = (ct.bid(0),)
    g = ct.load(gate, at, (TILE,)).astype(ct.float32)
    u = ct.load(up, at, (TILE,)).astype(ct.float32)
    silu = ct.truediv(g, 1.0 + ct.exp(-g), rounding_mode=ct.RoundingMode.APPROX)
    ct.store(out, at, (silu * u).astype(out.dtype))


def swiglu(gate: torch.Tensor, up: torch.Tensor, *, tile: int = 2048) -> torch.Tensor:
    """`silu(gate) * up`."""
    require(gate.shape == up.shape, "swiglu needs two tensors of one shape", gate, up)
    out = gate.new_empty(gate.shape)
    if out.numel():
        grid = (ct.cdiv(out.numel(), tile),)
        ct.launch(None, grid, swiglu_kernel, (gate.reshape(-1), up.reshape(-1), out.view(-1), tile))
    return out


@ct.kernel
def rope_kernel(
    x: ct.Array, cos: ct.Array, sin: ct.Array, out: ct.Array, HEADS: ct.Constant[int], HALF: ct.Constant[int]
) -> None:
    """`x` and `out` are (token, head, 2, half): the third axis picks a half of the head."""
    token, heads = ct.bid(0), ct.bid(1)
    position = token % cos.shape[0]
    c = ct.load(cos, (position, 0), (1, HALF)).astype(ct.float32)
    s = ct.load(sin, (position, 0), (1, HALF)).astype(ct.float32)
    low = ct.load(x, (token, heads, 0, 0), (1, HEADS, 1, HALF)).astype(ct.float32)
    high = ct.load(x, (token, heads, 1, 0), (1, HEADS, 1, HALF)).astype(ct.float32)
    ct.store(out, (token, heads, 0, 0), (low * c - high * s).astype(out.dtype))
    ct.store(out, (token, heads, 1, 0), (high * c + low * s).astype(out.dtype))


def rope(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    """Rotary position embedding, pairing element `i` of a head with element `i + dim / 2`.

    `x` is (batch, sequence, heads, dim); `cos` and `sin` are (sequence, dim / 2).
    """
    fits = x.ndim == 4 and x.shape[3] % 2 == 0 and cos.shape == sin.shape == (x.shape[1], x.shape[3] // 2)
    require(
        fits, "rope needs x (batch, sequence, heads, dim) and two (sequence, dim / 2) tables", x, cos, sin
    )
    out = x.new_empty(x.shape)
    if out.numel():
        batch, sequence, heads, dim = x.shape
        halves = (batch * sequence, heads, 2, dim // 2)
        tile_heads = min(power_of_two(heads), 16)
        args = (x.reshape(halves), cos, sin, out.view(halves), tile_heads, power_of_two(dim // 2))
        ct.launch(None, (batch * sequence, ct.cdiv(heads, tile_heads)), rope_kernel, args)
    return out
