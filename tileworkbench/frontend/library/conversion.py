"""Promotion, casts and broadcasting: how operands are brought to one dtype and shape."""

import math
from itertools import zip_longest
from typing import Any

from ...ir import Value, ops, types
from ...ir.attributes import Number
from ...ir.errors import TileTypeError, TileValueError
from ...ir.numerics import representable
from ...language import dtypes as dt
from ...language.dtypes import Category, DType
from ...language.modes import RoundingMode
from ..emitter import Emitter
from ..values import Tile, describe, literal_dtype
from .arguments import Operand, Shape, dtype_of, known, operand, shape_of, within_limit
from .folding import folded


def signedness(dtype: DType) -> str:
    return "signed" if dtype.signed else "unsigned"


def _promoted(a: DType, b: DType) -> DType | None:
    if a is b:
        return a
    if Category.RESTRICTED in (a.category, b.category):
        return None
    if a.category != b.category:
        return a if a.category > b.category else b
    if a.signed != b.signed or a.bitwidth == b.bitwidth:
        return None
    return a if a.bitwidth > b.bitwidth else b


def _check_range(literal: Number, dtype: DType) -> None:
    if type(literal) is int and dtype.is_integer and literal not in dtype.range:
        raise TileValueError(f"The constant {literal} is out of range for {dtype}")


def common_dtype(x: Operand, y: Operand) -> DType:
    """The dtype in which two operands meet. A literal takes the other's dtype, within its own category."""
    if isinstance(x, Tile) != isinstance(y, Tile):
        tile, literal = (x, y) if isinstance(x, Tile) else (y, x)
        if dtype_of(literal).category > dtype_of(tile).category:
            return dtype_of(literal)
        _check_range(known(literal), dtype_of(tile))
        return dtype_of(tile)
    dtype = _promoted(dtype_of(x), dtype_of(y))
    if dtype is None:
        raise TileTypeError(f"{dtype_of(x)} and {dtype_of(y)} do not mix; convert one with .astype()")
    return dtype


def common_shape(*shapes: Shape) -> Shape:
    result = shapes[0] if shapes else ()
    for shape in shapes[1:]:
        if shape != result:
            pairs = list(zip_longest(reversed(result), reversed(shape), fillvalue=1))
            if any(a != b and 1 not in (a, b) for a, b in pairs):
                raise TileTypeError(f"Shapes {result} and {shape} do not broadcast together")
            result = within_limit(tuple(max(pair) for pair in reversed(pairs)))
    return result


def exact(value: Number, dtype: DType) -> Number:
    """What a scalar of `dtype` holds when given `value`: rounded once, or wrapped."""
    if dtype.is_float:
        if not dtype.signed and math.copysign(1, value) < 0:
            raise TileValueError(f"{dtype} has no sign, so it cannot hold {value}")
        if dtype is dt.float4_e2m1fn and math.isnan(value):
            raise TileValueError(f"{dtype} has no NaN")
        return representable(value, dtype.element)
    if dtype is dt.bool_:
        return bool(value)
    if not math.isfinite(value):
        raise TileValueError(f"{dtype} cannot hold {value}")
    values = dtype.range
    return (int(value) - values.start) % (values.stop - values.start) + values.start


def constant(cx: Emitter, value: Number, dtype: DType, shape: Shape = ()) -> Tile:
    if not shape:
        return Tile(cx, dtype, None, exact(value, dtype))
    return Tile(cx, dtype, cx.constant(exact(value, dtype), types.tile(dtype.element, shape)))


def as_tile(cx: Emitter, value: Any, what: str = "The operand") -> Tile:
    x = operand(value, what)
    return x if isinstance(x, Tile) else constant(cx, x, literal_dtype(x))


_WIDE = (dt.float64, dt.float32, dt.tfloat32, dt.float8_e8m0fnu, dt.float8_e5m3fnu)


def _roundings(source: DType, target: DType) -> list[RoundingMode]:
    """The rounding modes that the hardware offers for a conversion between floats."""
    R = RoundingMode
    if target is dt.float8_e8m0fnu:
        return [R.RZ, R.RP]
    if target.bitwidth <= 8:
        return [R.RN]
    directed = {
        dt.float64: True,
        dt.float32: source is not dt.float8_e8m0fnu,
        dt.float16: source not in _WIDE,
    }.get(target, False)
    away = source not in (dt.float64, dt.float8_e8m0fnu) if target in (dt.float32, dt.tfloat32) else directed
    return [R.RN, R.RZ, *[R.RM, R.RP] * directed, *[R.RA] * away]


def cast(cx: Emitter, x: Operand, dtype: DType, rounding: RoundingMode | None = None) -> Tile:
    if isinstance(x, Tile) and x.dtype is dtype:
        return x
    if rounding is not None or isinstance(known(x), Tile):
        return _converted(cx, as_tile(cx, x), dtype, rounding)
    plain = constant(cx, known(x), dtype)
    if isinstance(x, Tile) and (x.dtype.is_float or dtype.is_float) and dtype is not dt.float8_e8m0fnu:
        return folded(cx, lambda: _converted(cx, x, dtype, None))
    return plain


def _converted(cx: Emitter, x: Tile, dtype: DType, rounding: RoundingMode | None) -> Tile:
    if x.dtype is dtype:
        return x
    source, result = x.dtype, types.tile(dtype.element, x.shape)
    if dtype is dt.bool_:
        x = cast(cx, x, dt.float32) if source.category is Category.RESTRICTED else x
        test = {"ordering": "unordered"} if source.is_float else {}
        spec, zero = ops.cmpf if source.is_float else ops.cmpi, cx.constant(0, x.ir().type)
        value = cx.emit(spec, x.ir(), zero, type=result, predicate="not_equal", **test)
    elif source.is_float and dtype.is_float:
        mode, offered = rounding or RoundingMode.RN, _roundings(source, dtype)
        if mode not in offered:
            names = " or ".join(f"RoundingMode.{mode.name}" for mode in offered)
            raise TileTypeError(f"Converting {source} to {dtype} needs rounding_mode={names}")
        value = cx.emit(ops.ftof, x.ir(), type=result, rounding=mode.value)
    elif source.is_float:
        value = cx.emit(ops.ftoi, x.ir(), type=result, signedness=signedness(dtype))
    elif dtype.is_float:
        value = cx.emit(ops.itof, x.ir(), type=result, signedness=signedness(source))
    elif source.element.bits < dtype.element.bits:
        value = cx.emit(ops.exti, x.ir(), type=result, signedness=signedness(source))
    elif source.element.bits > dtype.element.bits:
        value = cx.emit(ops.trunci, x.ir(), type=result)
    else:
        value = x.ir()
    return Tile(cx, dtype, value)


def check_storable(value: Any, dtype: DType, what: str) -> Operand:
    """`value`, if memory of `dtype` takes it without an explicit cast, which it does only to widen."""
    x = operand(value, what)
    if isinstance(x, Tile):
        fits = _promoted(x.dtype, dtype) is dtype
    elif dtype is dt.bool_:
        fits = type(x) is not float and x in (0, 1)
    else:
        fits = literal_dtype(x).category <= dtype.category
        _check_range(x, dtype)
        if fits and not math.isfinite(x) and repr(exact(x, dtype)) != repr(x):
            raise TileValueError(f"{what} is {x}, which {dtype} cannot hold")
    if not fits:
        raise TileTypeError(
            f"{what} ({describe(x)}) does not widen to the array's {dtype}; convert it with .astype()"
        )
    return x


def reshaped(cx: Emitter, value: Value, shape: Shape) -> Value:
    if value.type.shape == shape:
        return value
    return cx.emit(ops.reshape, value, type=types.tile(value.type.element, shape))


def stretched(cx: Emitter, value: Value, shape: Shape) -> Value:
    """`value` broadcast to a shape that is known to suit it."""
    value = reshaped(cx, value, (1,) * (len(shape) - len(value.type.shape)) + value.type.shape)
    if value.type.shape == shape:
        return value
    return cx.emit(ops.broadcast, value, type=types.tile(value.type.element, shape))


def coerce(cx: Emitter, x: Operand, dtype: DType, shape: Shape, what: str = "The tile") -> Value:
    """`x` cast to `dtype` and broadcast to `shape`. A constant is written directly in that type."""
    if not isinstance(known(x), Tile):
        return constant(cx, known(cast(cx, x, dtype) if isinstance(x, Tile) else x), dtype, shape).ir()
    own = shape_of(x)
    if own != shape and (
        len(own) > len(shape) or any(a not in (1, b) for a, b in zip(own[::-1], shape[::-1]))
    ):
        raise TileTypeError(f"{what} has shape {own}, which does not broadcast to {shape}")
    return stretched(cx, cast(cx, x, dtype).ir(), shape)
