"""Matrix products on the tensor cores: plain, persistent and batched. float32 is multiplied as TF32."""

import torch

import tileworkbench.tile as ct
from tileworkbench.kernels._fitting import Choice, first_fitting, has_large_tiles
from tileworkbench.kernels._host import require

BAND = 16
"""Output tiles are visited in bands this many rows high, so that neighbours share operands in L2."""

Tile = tuple[int, int, int]


def banded(number: int, down: int, across: int) -> tuple[int, int]:
    """The row and column of output tile `number`, counting down each column of a band."""
    band, within = number // (BAND * across), number % (BAND * across)
    height = min(BAND, down - band * BAND)
    return band * BAND + within % height, within // height


def load_operand(x: ct.Array, at: tuple[int, ...], rows: int, columns: int) -> ct.Tile:
    """A tile of the last two axes, zero past the edges."""
    shape = (rows, columns) if x.ndim == 2 else (1, rows, columns)
    tile = ct.load(x, at, shape, padding_mode=ct.PaddingMode.ZERO).reshape((rows, columns))
    return tile.astype(ct.tfloat32) if x.dtype == ct.float32 else tile


def product_tile(
    a: ct.Array, b: ct.Array, out: ct.Array, batch: tuple[int, ...], number: int, tile: Tile
) -> None:
    """Computes and stores one output tile. `batch` indexes the axes before the last two."""
    m, n, k = tile
    i, j = banded(number, ct.cdiv(out.shape[-2], m), ct.cdiv(out.shape[-1], n))
    total = ct.zeros((m, n), ct.float32)
    for step in range(ct.cdiv(a.shape[-1], k)):
        total = ct.mma(
            load_operand(a, batch + (i, step), m, k), load_operand(b, batch + (step, j), k, n), total
        )
    ct.store(out, batch + (i, j), total.astype(out.dtype).reshape((m, n) if out.ndim == 2 else (1, m, n)))


@ct.kernel
def matmul_kernel(
    a: ct.Array, b: ct.Array, out: ct.Array, M: ct.Constant[int], N: ct.Constant[int], K: ct.Constant[int]
) -> None:
    product_tile(a, b, out, (), ct.bid(0), (M, N, K))


@ct.kernel
def persistent_matmul_kernel(
    a: ct.Array, b: ct.Array, out: ct.Array, M: ct.Constant[int], N: ct.Constant[int], K: ct.Constant[int]
) -> None:
    tiles = ct.cdiv(out.shape[0], M) * ct.cdiv(out.shape[1], N)
    for number in range(ct.bid(0), tiles, ct.num_blocks(0)):
        product_tile(a, b, out, (), number, (M, N, K))


@ct.kernel
def batched_matmul_kernel(
    a: ct.Array, b: ct.Array, out: ct.Array, M: ct.Constant[int], N: ct.Constant[int], K: ct.Constant[int]
) -> None:
    tiles = ct.cdiv(out.shape[1], M) * ct.cdiv(out.shape[2], N)
    product_tile(a, b, out, (ct.bid(0) // tiles,), ct.bid(0) % tiles, (M, N, K))


def _processors(x: torch.Tensor) -> int:
    return torch.cuda.get_device_properties(x.device).multi_processor_count if x.is_cuda else 4


def _count_tiles(out: torch.Tensor, tile: Tile) -> int:
    return out.shape[:-2].numel() * ct.cdiv(out.shape[-2], tile[0]) * ct.cdiv(out.shape[-1], tile[1])


def _tiles(out: torch.Tensor) -> list[Tile]:
    """From the largest that is mostly inside the matrix and leaves few processors idle."""
    depth = 128 // out.element_size()
    tiles = [
        (128, 256, depth),
        (128, 128, depth),
        (64, 64, depth),
        (64, 64, depth // 2),
        (32, 32, depth // 2),
    ]
    for first in range(0 if has_large_tiles(out) else 1, 2):
        inside = 2 * out.shape[-2] > tiles[first][0] and 2 * out.shape[-1] > tiles[first][1]
        if inside and _count_tiles(out, tiles[first]) >= 0.9 * _processors(out):
            return tiles[first:]
    return tiles[2:]


def _multiply(kernel: ct.kernel, a: torch.Tensor, b: torch.Tensor, tile: Tile | None) -> torch.Tensor:
    out = a.new_empty((*a.shape[:-1], b.shape[-1]))
    if not a.numel() or not b.numel():
        return out.zero_()

    def choice(tile: Tile) -> Choice:
        blocks = _count_tiles(out, tile)
        if kernel is persistent_matmul_kernel:
            blocks = min(blocks, _processors(a))
        return Choice((blocks,), kernel, (a, b, out, *tile))

    ct.launch(None, *first_fitting(choice, [tile] if tile else _tiles(out)))
    return out


def matmul(a: torch.Tensor, b: torch.Tensor, *, tile: Tile | None = None) -> torch.Tensor:
    """`a @ b`, with a block for each output tile. `tile` is (rows, columns, depth)."""
    require(a.ndim == b.ndim == 2 and a.shape[1] == b.shape[0], "matmul needs (m, k) and (k, n)", a, b)
    return _multiply(matmul_kernel, a, b, tile)


def persistent_matmul(a: torch.Tensor, b: torch.Tensor, *, tile: Tile | None = None) -> torch.Tensor:
    """`a @ b`, with a block for each processor, which loads its next tile while it stores the last."""
    require(a.ndim == b.ndim == 2 and a.shape[1] == b.shape[0], "matmul needs (m, k) and (k, n)", a, b)
    return _multiply(persistent_matmul_kernel, a, b, tile)


def batched_matmul(a: torch.Tensor, b: torch.Tensor, *, tile: Tile | None = None) -> torch.Tensor:
    """`a[i] @ b[i]` for each `i`."""
    fits = a.ndim == b.ndim == 3 and a.shape[0] == b.shape[0] and a.shape[2] == b.shape[1]
    require(fits, "batched_matmul needs (batch, m, k) and (batch, k, n)", a, b)
    return _multiply(batched_matmul_kernel, a, b, tile)
