"""Matrix products."""

from collections.abc import Sequence
from typing import Any

from ...ir import OpSpec, ops
from ...ir.errors import TileTypeError
from ...language import dtypes as dt
from ...language.dtypes import DType
from ..emitter import Emitter
from ..values import Tile
from . import arguments
from .arguments import Shape
from .conversion import as_tile, cast, coerce, common_dtype, common_shape, constant, reshaped, signedness
from .declare import builtin, pure_builtin
from .shapes import with_shape

_FLOAT8 = (dt.float8_e4m3fn, dt.float8_e5m2)
_ACCUMULATORS: dict[DType, tuple[DType, ...]] = {
    **dict.fromkeys((*_FLOAT8, dt.float16), (dt.float16, dt.float32)),
    **dict.fromkeys((dt.bfloat16, dt.tfloat32, dt.float32), (dt.float32,)),
    **dict.fromkeys((dt.int8, dt.uint8), (dt.int32,)),
    dt.float64: (dt.float64,),
}
_SCALED_RUNS = {
    **{(dtype, dt.float8_e8m0fnu): (32,) for dtype in _FLOAT8},
    (dt.float4_e2m1fn, dt.float8_e8m0fnu): (16, 32),
    (dt.float4_e2m1fn, dt.float8_e5m3fnu): (16, 32),
    (dt.float4_e2m1fn, dt.float8_e4m3fn): (16,),
}
"""How many elements of the inner axis may share a scale, by the dtypes of elements and scales."""


def _accumulators(x: DType, y: DType) -> tuple[DType, ...]:
    if x is not y and {x, y} != {dt.int8, dt.uint8}:
        raise TileTypeError(f"A matrix product needs one dtype on both sides, not {x} and {y}")
    if x not in _ACCUMULATORS:
        raise TileTypeError(f"A matrix product takes {', '.join(map(str, _ACCUMULATORS))}, not {x}")
    return _ACCUMULATORS[x]


def _product_shape(x: Tile, y: Tile) -> Shape:
    if x.ndim < 2 or y.ndim < 2 or x.shape[-1] != y.shape[-2]:
        raise TileTypeError(
            f"A matrix product needs shapes (..., M, K) and (..., K, N), not {x.shape} and {y.shape}"
        )
    return arguments.within_limit((*common_shape(x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-1]))


def _emit(
    cx: Emitter, spec: OpSpec, x: Tile, y: Tile, acc: Tile, scales: Sequence[Tile] = (), **attrs: Any
) -> Tile:
    """The op takes at most one batch axis, so several are merged around it."""
    if acc.shape != (shape := _product_shape(x, y)):
        raise TileTypeError(f"The accumulator must have the product's shape {shape}, not {acc.shape}")
    batch = shape[:-2]
    merged = (acc.ir().type.size // (shape[-2] * shape[-1]),) if batch else ()
    values = [
        reshaped(cx, coerce(cx, tile, tile.dtype, batch + tile.shape[-2:]), merged + tile.shape[-2:])
        for tile in (x, y, acc, *scales)
    ]
    return Tile(cx, acc.dtype, reshaped(cx, cx.emit(spec, *values, type=values[2].type, **attrs), shape))


@builtin
def mma(cx: Emitter, x: Any, y: Any, /, acc: Any, *, use_fast_acc: Any = False) -> Tile:
    """`x @ y + acc`, on the tensor cores, in the accumulator's dtype. Leading axes are a batch.

    float16 and float8 accumulate in float16 or float32; bfloat16, tfloat32 and float32 in float32; 8-bit
    integers in int32. float32 inputs skip the tensor cores: convert them to tfloat32 to use those.
    `use_fast_acc` gives up some accuracy of float8 products for speed.

    >>> t = ct.load(matrix, (0, 0), (2, 2)).astype(ct.int8)
    >>> print(ct.mma(t, t, ct.ones((2, 2), ct.int32)))
    [[5, 6], [21, 30]]
    """
    x, y, acc = as_tile(cx, x, "x"), as_tile(cx, y, "y"), as_tile(cx, acc, "The accumulator")
    if acc.dtype not in (allowed := _accumulators(x.dtype, y.dtype)):
        raise TileTypeError(
            f"Products of {x.dtype} accumulate in {' or '.join(map(str, allowed))}, not {acc.dtype}"
        )
    if (fast := arguments.flag(use_fast_acc, "use_fast_acc")) and x.dtype not in _FLOAT8:
        raise TileTypeError(f"use_fast_acc applies to float8 inputs, not to {x.dtype}")
    if x.dtype.is_float:
        return _emit(cx, ops.mmaf, x, y, acc, fast_acc=fast)
    return _emit(
        cx, ops.mmai, x, y, acc, signedness_lhs=signedness(x.dtype), signedness_rhs=signedness(y.dtype)
    )


@pure_builtin
def matmul(cx: Emitter, x: Any, y: Any, /) -> Tile:
    """`x @ y`, with NumPy's rules for shapes, in the operands' common dtype. To accumulate wider, use `mma`.

    >>> t = ct.arange(4, dtype=ct.float32)
    >>> print(ct.matmul(t, t))
    14.000000
    """
    if not (
        isinstance(arguments.operand(x), Tile)
        and isinstance(arguments.operand(y), Tile)
        and x.ndim
        and y.ndim
    ):
        raise TileTypeError("A matrix product needs two tiles that are not scalars")
    dtype = common_dtype(x, y)
    left = with_shape(cx, cast(cx, x, dtype), x.shape if x.ndim > 1 else (1, *x.shape))
    right = with_shape(cx, cast(cx, y, dtype), y.shape if y.ndim > 1 else (*y.shape, 1))
    *batch, rows, columns = shape = _product_shape(left, right)
    product = cx.call(mma, left, right, constant(cx, 0, _accumulators(dtype, dtype)[0], shape))
    return with_shape(
        cx, cast(cx, product, dtype), (*batch, *[rows] * (x.ndim > 1), *[columns] * (y.ndim > 1))
    )


@builtin
def mma_scaled(cx: Emitter, x: Any, x_scale: Any, y: Any, y_scale: Any, /, acc: Any) -> Tile:
    """`mma` on float8 or float4 tiles in which each run of 16 or 32 elements of the inner axis has a scale.

    The accumulator is float32. On a GPU it needs Blackwell or later.

    >>> x, y = ct.ones((2, 32), ct.float8_e4m3fn), ct.ones((32, 1), ct.float8_e4m3fn)
    >>> x_scale, y_scale = ct.full((2, 1), 2, ct.float8_e8m0fnu), ct.full((1, 1), 4, ct.float8_e8m0fnu)
    >>> print(ct.mma_scaled(x, x_scale, y, y_scale, ct.zeros((2, 1), ct.float32)))
    [[256.000000], [256.000000]]
    """
    x, x_scale, y, y_scale, acc = tiles = [as_tile(cx, tile) for tile in (x, x_scale, y, y_scale, acc)]
    if any(tile.ndim not in (2, 3) for tile in tiles):
        raise TileTypeError("mma_scaled takes tiles of two or three dimensions")
    runs = _SCALED_RUNS.get((x.dtype, x_scale.dtype))
    if not runs or (y.dtype, y_scale.dtype, acc.dtype) != (x.dtype, x_scale.dtype, dt.float32):
        offered = ", ".join(f"{elements} scaled by {scales}" for elements, scales in _SCALED_RUNS)
        raise TileTypeError(f"mma_scaled takes a float32 accumulator and, on both sides, one of: {offered}")
    for name, tile, scale, inner in (("x", x, x_scale, x.ndim - 1), ("y", y, y_scale, y.ndim - 2)):
        shapes = [tuple(n // run if i == inner else n for i, n in enumerate(tile.shape)) for run in runs]
        if scale.shape not in shapes:
            raise TileTypeError(
                f"{name}_scale must have shape {' or '.join(map(str, shapes))}, not {scale.shape}"
            )
    return _emit(cx, ops.mmaf_scaled, x, y, acc, (x_scale, y_scale))
