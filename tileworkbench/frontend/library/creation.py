"""Making tiles, and changing their dtype."""

import math
from typing import Any

from ...ir import Value, ops, types
from ...ir.errors import TileTypeError
from ...ir.numerics import representable
from ...language import dtypes as dt
from ...language.dtypes import Category, DType
from ...language.modes import RoundingMode
from ..emitter import Emitter
from ..values import Tile
from . import arguments
from .arguments import Shape, dtype_of, known, operand, scalar, tile_shape
from .arithmetic import ADD, MUL
from .conversion import as_tile, cast, coerce, constant, reshaped
from .declare import builtin, method


@builtin
def full(cx: Emitter, shape: Any, fill_value: Any, dtype: Any) -> Tile:
    """A tile with one scalar, constant or not, in every element.

    >>> print(ct.full((2, 2), 7, ct.int32))
    [[7, 7], [7, 7]]
    """
    shape, dtype, fill = tile_shape(shape), arguments.dtype(dtype), scalar(fill_value, "fill_value")
    return Tile(cx, dtype, coerce(cx, fill, dtype, shape)) if shape else cast(cx, fill, dtype)


@builtin
def zeros(cx: Emitter, shape: Any, dtype: Any) -> Tile:
    """A tile of zeros.

    >>> print(ct.zeros((4,), ct.int32))
    [0, 0, 0, 0]
    """
    return constant(cx, 0, arguments.dtype(dtype), tile_shape(shape))


@builtin
def ones(cx: Emitter, shape: Any, dtype: Any) -> Tile:
    """A tile of ones.

    >>> print(ct.ones((2,), ct.float16))
    [1.000000, 1.000000]
    """
    return constant(cx, 1, arguments.dtype(dtype), tile_shape(shape))


def iota(cx: Emitter, size: int, dtype: DType) -> Tile:
    counter = dtype if dtype.is_integer and size <= 1 << dtype.bitwidth else dt.int32
    return cast(cx, Tile(cx, counter, cx.emit(ops.iota, type=types.tile(counter.element, (size,)))), dtype)


@builtin
def arange(cx: Emitter, size: Any, /, *, dtype: Any, start: Any = 0, step: Any = 1) -> Tile:
    """The `size` values `start + i * step`. Only `size` must be a constant, and a power of 2.

    >>> print(ct.arange(4, dtype=ct.int32, start=10, step=-2))
    [10, 8, 6, 4]
    """
    dtype = arguments.dtype(dtype)
    [size] = tile_shape(arguments.integer(size, "arange's size"), "arange's size")
    working = dt.float32 if dtype.category is Category.RESTRICTED else dtype
    result: Any = iota(cx, size, working)
    for rule, value, what, neutral in ((MUL, step, "step", 1), (ADD, start, "start", 0)):
        if isinstance(known(operand(value, what)), Tile) or known(value) != neutral:
            result = rule(cx, result, cast(cx, value, working))
    return cast(cx, result, dtype)


def _nested(value: Any) -> tuple[Shape, list[Any]]:
    """The shape of nested tuples, and their scalars in order."""
    if not isinstance(value, tuple):
        return (), [scalar(value, "Each element given to astile")]
    rows = [_nested(item) for item in value]
    tile_shape(len(rows), "The length of a tuple given to astile")
    if any(shape != rows[0][0] for shape, _ in rows):
        raise TileTypeError(
            "The tuples given to astile must be nested evenly, with equal lengths at each level"
        )
    return (len(rows), *rows[0][0]), [x for _, row in rows for x in row]


def _joined(cx: Emitter, parts: list[Value]) -> Value:
    while len(parts) > 1:
        doubled = types.tile(parts[0].type.element, (2 * parts[0].type.size,))
        parts = [cx.emit(ops.cat, a, b, type=doubled, dim=0) for a, b in zip(parts[::2], parts[1::2])]
    return parts[0]


@builtin
def astile(cx: Emitter, value: Any, /, *, dtype: Any) -> Tile:
    """A tile from a scalar or from nested tuples of scalars.

    >>> print(ct.astile(((1, 2), (3, ct.bid(0))), dtype=ct.int32))
    [[1, 2], [3, 0]]
    """
    dtype, (shape, scalars) = arguments.dtype(dtype), _nested(value)
    if not shape:
        return cast(cx, value, dtype)
    if any(isinstance(known(x), Tile) for x in scalars):
        return Tile(
            cx, dtype, reshaped(cx, _joined(cx, [coerce(cx, x, dtype, (1,)) for x in scalars]), shape)
        )
    numbers = tuple(representable(known(cast(cx, x, dtype)), dtype.element) for x in scalars)
    type = types.tile(dtype.element, shape)
    return Tile(
        cx, dtype, cx.emit(ops.constant, type=type, value=numbers if len(numbers) > 1 else numbers[0])
    )


@method(Tile)
def astype(cx: Emitter, x: Any, /, dtype: Any, *, rounding_mode: Any = None) -> Tile:
    """The same values in another dtype. Floats lose their fraction to become integers; integers wrap.

    `rounding_mode` applies between floats, where the default is to nearest even.

    >>> print(ct.astile((1.75, -1.75), dtype=ct.float32).astype(ct.int32))
    [1, -1]
    """
    dtype, x = arguments.dtype(dtype), operand(x)
    if rounding_mode is not None:
        arguments.member(rounding_mode, RoundingMode, "rounding_mode")
        if not (dtype_of(x).is_float and dtype.is_float):
            raise TileTypeError(f"rounding_mode applies between floats, not from {dtype_of(x)} to {dtype}")
    return cast(cx, x, dtype, rounding_mode)


def _reinterpret(cx: Emitter, x: Tile, dtype: DType) -> Tile:
    if dt.bool_ in (x.dtype, dtype):
        raise TileTypeError("A bool_ has no bits to reinterpret; use .astype()")
    if x.dtype.bitwidth != dtype.bitwidth:
        raise TileTypeError(f"{x.dtype} has {x.dtype.bitwidth} bits but {dtype} has {dtype.bitwidth}")
    if x.dtype.element is dtype.element:
        return Tile(cx, dtype, x.ir())
    return Tile(cx, dtype, cx.emit(ops.bitcast, x.ir(), type=types.tile(dtype.element, x.shape)))


@builtin
def bitcast(cx: Emitter, x: Any, /, dtype: Any) -> Tile:
    """The same bits, read as another dtype of the same width.

    >>> print(f"{ct.bitcast(ct.ones((1,), ct.float32), ct.uint32):#x}")
    [0x3f800000]
    """
    return _reinterpret(cx, as_tile(cx, x), arguments.dtype(dtype))


def _repack(cx: Emitter, x: Tile, dtype: DType) -> Tile:
    """All of `x`'s bits as a flat tile of `dtype`, where one of the two dtypes is uint8."""
    size = math.prod(x.shape)
    flat = Tile(cx, x.dtype, reshaped(cx, x.ir(), (size,)))
    if x.dtype.bitwidth == dtype.bitwidth:
        return _reinterpret(cx, flat, dtype)
    count, spare = divmod(size * x.dtype.bitwidth, dtype.bitwidth)
    if spare:
        raise TileTypeError(f"{size} elements of {x.dtype} do not make a whole number of {dtype}")
    spec = ops.pack if dtype is dt.uint8 else ops.unpack
    return Tile(cx, dtype, cx.emit(spec, flat.ir(), type=types.tile(dtype.element, (count,))))


@builtin
def pack_to_bytes(cx: Emitter, x: Any, /) -> Tile:
    """A tile's bits as a flat uint8 tile, lowest byte first.

    >>> print(ct.pack_to_bytes(ct.astile((1, 258), dtype=ct.int16)))
    [1, 0, 2, 1]
    """
    return _repack(cx, as_tile(cx, x), dt.uint8)


@builtin
def unpack_from_bytes(cx: Emitter, x: Any, /, dtype: Any) -> Tile:
    """A flat uint8 tile's bits as a flat tile of `dtype`; the inverse of `pack_to_bytes`.

    >>> print(ct.unpack_from_bytes(ct.astile((1, 0, 2, 1), dtype=ct.uint8), ct.int16))
    [1, 258]
    """
    data = as_tile(cx, x)
    if data.dtype is not dt.uint8 or data.ndim != 1:
        raise arguments.wrong(data, "The bytes", "a one-dimensional uint8 tile")
    return _repack(cx, data, arguments.dtype(dtype))
