"""The kernels of interpreter.py in Triton, with the same tiles and grids. Matrices are square and dense."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, TILE: tl.constexpr):
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def softmax(x, out, n, TILE: tl.constexpr):
    column = tl.arange(0, TILE)
    i = tl.program_id(0) * n + column
    row = tl.load(x + i, column < n, -float("inf"))
    e = tl.exp(row - tl.max(row, 0))
    tl.store(out + i, e / tl.sum(e, 0), column < n)


@triton.jit
def matmul(a, b, out, n: tl.constexpr, TILE: tl.constexpr):
    inner = tl.arange(0, TILE)
    rows = (tl.program_id(0) * TILE + inner)[:, None] * n
    columns = (tl.program_id(1) * TILE + inner)[None, :]
    left, right = a + rows + inner[None, :], b + inner[:, None] * n + columns
    acc = tl.zeros((TILE, TILE), tl.float32)
    for _ in range(0, n, TILE):
        acc = tl.dot(tl.load(left), tl.load(right), acc)
        left += TILE
        right += TILE * n
    tl.store(out + rows + columns, acc)
