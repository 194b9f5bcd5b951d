"""Reshaping, joining and cutting tiles."""

import math
from typing import Any

from ...ir import Value, ops, types
from ...ir.errors import TileTypeError
from ...language import dtypes as dt
from ..emitter import Emitter
from ..values import Tile, describe
from . import arguments
from .arguments import Shape, known, tile_shape
from .conversion import as_tile, coerce, reshaped
from .declare import builtin, method


def with_shape(cx: Emitter, x: Tile, shape: Shape) -> Tile:
    return x if x.shape == shape else Tile(cx, x.dtype, reshaped(cx, x.ir(), shape))


@method(Tile, pure=True)
def reshape(cx: Emitter, x: Any, /, shape: Any) -> Tile:
    """The same elements in another shape, in row-major order. One size may be -1, to be inferred.

    >>> print(ct.arange(4, dtype=ct.int32).reshape((2, -1)))
    [[0, 1], [2, 3]]
    """
    x, wanted = as_tile(cx, x), arguments.integers(shape, "A tile's size")
    size, given = math.prod(x.shape), math.prod(n for n in wanted if n != -1)
    shape = tuple(size // max(given, 1) if n == -1 else n for n in wanted)
    if wanted.count(-1) > 1 or math.prod(shape) != size:
        raise TileTypeError(f"A tile of shape {x.shape} cannot be reshaped to {wanted}")
    return with_shape(cx, x, tile_shape(shape))


@method(Tile, pure=True)
def item(cx: Emitter, x: Any, /) -> Tile:
    """The only element of a tile, as a scalar.

    >>> print(ct.load(vector, (3,), (1,)).item())
    3
    """
    x = as_tile(cx, x)
    if math.prod(x.shape) != 1:
        raise TileTypeError(f"item() needs a tile of one element, not one of shape {x.shape}")
    return with_shape(cx, x, ())


@builtin
def expand_dims(cx: Emitter, x: Any, /, axis: Any) -> Tile:
    """The tile with a new axis of size 1, as `x[:, None]` gives.

    >>> print(ct.expand_dims(ct.arange(2, dtype=ct.int32), 1))
    [[0], [1]]
    """
    x = as_tile(cx, x)
    axis = arguments.axis(axis, x.ndim + 1)
    return with_shape(cx, x, (*x.shape[:axis], 1, *x.shape[axis:]))


def subscript(cx: Emitter, x: Tile, key: Any) -> Tile:
    """`x[key]`, where the key only adds axes."""
    entries = key if isinstance(key, tuple) else (key,)
    whole = [e for e in entries if isinstance(e, slice) and e.start is e.stop is e.step is None]
    rests = [e for e in entries if e is ...]
    added = sum(e is None for e in entries)
    if len(whole) + len(rests) + added != len(entries) or 0 < len(entries) == len(whole) < x.ndim:
        raise TileTypeError(
            "Indexing a tile only adds axes, as in t[:, None]. Take one of its equal parts with ct.extract, "
            "any slice with helpers.narrow, or chosen elements of an array with ct.gather"
        )
    if len(whole) > x.ndim or len(rests) > 1:
        raise TileTypeError(f"Too many indices for a tile of shape {x.shape}")
    sizes, shape = iter(x.shape), []
    for entry in entries:
        if entry is None:
            shape.append(1)
        else:
            shape += [next(sizes) for _ in range(x.ndim - len(whole) if entry is ... else 1)]
    return with_shape(cx, x, (*shape, *sizes))


@builtin
def broadcast_to(cx: Emitter, x: Any, /, shape: Any) -> Tile:
    """The tile repeated along new leading axes and along its axes of size 1.

    >>> print(ct.broadcast_to(ct.arange(2, dtype=ct.int32), (2, 2)))
    [[0, 1], [0, 1]]
    """
    x, shape = as_tile(cx, x), tile_shape(shape)
    return x if x.shape == shape else Tile(cx, x.dtype, coerce(cx, x, x.dtype, shape))


def _permuted(cx: Emitter, x: Tile, order: Shape) -> Tile:
    if order == tuple(range(x.ndim)):
        return x
    type = types.tile(x.dtype.element, tuple(x.shape[axis] for axis in order))
    return Tile(cx, x.dtype, cx.emit(ops.permute, x.ir(), type=type, permutation=order))


@method(Tile)
def permute(cx: Emitter, x: Any, /, axes: Any) -> Tile:
    """The tile with its axes reordered: axis `i` of the result is axis `axes[i]` of `x`.

    >>> print(ct.zeros((2, 4, 8), ct.int32).permute((2, 0, 1)).shape)
    (8, 2, 4)
    """
    x = as_tile(cx, x)
    return _permuted(cx, x, arguments.permutation(axes, x.ndim, "axes"))


@method(Tile)
def transpose(cx: Emitter, x: Any, /, axis0: Any = None, axis1: Any = None) -> Tile:
    """The tile with two axes swapped. They may be left out for a two-dimensional tile.

    >>> print(ct.load(matrix, (0, 0), (2, 2)).transpose())
    [[0, 4], [1, 5]]
    """
    x = as_tile(cx, x)
    if x.ndim == 2 and axis0 is None and axis1 is None:
        axis0, axis1 = 0, 1
    if x.ndim < 2 or axis0 is None or axis1 is None:
        raise TileTypeError(
            f"transpose needs a two-dimensional tile, or two axes of a larger one, not {x.shape}"
        )
    a, b = arguments.axis(axis0, x.ndim), arguments.axis(axis1, x.ndim)
    return _permuted(cx, x, tuple({a: b, b: a}.get(axis, axis) for axis in range(x.ndim)))


@builtin
def cat(cx: Emitter, tiles: Any, /, axis: Any) -> Tile:
    """Two tiles of one shape and dtype, joined along an axis.

    >>> t = ct.arange(2, dtype=ct.int32)
    >>> print(ct.cat((t, t + 10), 0))
    [0, 1, 10, 11]
    """
    if not isinstance(tiles, tuple) or len(tiles) not in (1, 2):
        raise arguments.wrong(tiles, "cat's first argument", "a tuple of two tiles")
    x, y = as_tile(cx, tiles[0]), as_tile(cx, tiles[-1])
    if len(tiles) == 1:
        return x
    if (x.dtype, x.shape) != (y.dtype, y.shape):
        raise TileTypeError(f"cat needs tiles of one dtype and shape, not {describe(x)} and {describe(y)}")
    axis = arguments.axis(axis, x.ndim)
    shape = tile_shape(tuple(2 * size if i == axis else size for i, size in enumerate(x.shape)))
    return Tile(
        cx, x.dtype, cx.emit(ops.cat, x.ir(), y.ir(), type=types.tile(x.dtype.element, shape), dim=axis)
    )


def _position(cx: Emitter, x: Tile, part: Shape, index: Any) -> list[Value]:
    """The index of a sub-tile of shape `part`, checked as far as it is constant."""
    if len(part) != x.ndim or any(m > n for m, n in zip(part, x.shape)):
        raise TileTypeError(f"Sub-tiles of shape {part} do not divide a tile of shape {x.shape}")
    entries = [arguments.index(entry) for entry in arguments.indices(index, x.ndim)]
    for axis, (entry, m, n) in enumerate(zip(map(known, entries), part, x.shape)):
        if not isinstance(entry, Tile) and not 0 <= entry < n // m:
            raise TileTypeError(
                f"Index {entry} is out of range: axis {axis} has {n // m} sub-tiles, and the index counts "
                "sub-tiles, not elements"
            )
    return [coerce(cx, entry, dt.int32, ()) for entry in entries]


@method(Tile)
def extract(cx: Emitter, x: Any, /, index: Any, shape: Any) -> Tile:
    """One of the equal sub-tiles of `shape` that make up `x`. `index` counts sub-tiles, not elements.

    >>> print(ct.arange(8, dtype=ct.int32).extract((1,), (4,)))
    [4, 5, 6, 7]
    """
    x = as_tile(cx, x)
    shape = arguments.window(shape, x.ndim)
    part = shape or (1,) * x.ndim
    value = cx.emit(
        ops.extract, x.ir(), _position(cx, x, part, index), type=types.tile(x.dtype.element, part)
    )
    return Tile(cx, x.dtype, reshaped(cx, value, shape))


@method(Tile)
def insert(cx: Emitter, x: Any, /, index: Any, value: Any) -> Tile:
    """A copy of `x` with one of its equal sub-tiles replaced by `value`. `index` counts sub-tiles.

    >>> print(ct.zeros((4,), ct.int32).insert((1,), ct.ones((2,), ct.int32)))
    [0, 0, 1, 1]
    """
    x, part = as_tile(cx, x), as_tile(cx, value, "value")
    if part.dtype is not x.dtype:
        raise TileTypeError(f"value is {part.dtype} but the tile is {x.dtype}; convert it with .astype()")
    part = with_shape(cx, part, part.shape or (1,) * x.ndim)
    whole = x.ir()
    position = _position(cx, x, part.shape, index)
    return Tile(cx, x.dtype, cx.emit(ops.insert, part.ir(), whole, position, type=whole.type))
