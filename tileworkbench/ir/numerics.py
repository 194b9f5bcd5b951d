"""How element types are held in NumPy: rounding, and conversion to and from their bits.

Integers are held signed, `i1` as bool, pointers as int64 addresses, and floats narrower than
32 bits as float32 values that the narrow type can represent.
"""

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from . import types
from .attributes import Number
from .rounding import FORMATS, round_float
from .types import Element, Pointer

Array = np.ndarray[Any, Any]

_STORED: dict[Element, Any] = {
    types.i1: np.bool_,
    types.i4: ml_dtypes.int4,
    types.i8: np.int8,
    types.i16: np.int16,
    types.i32: np.int32,
    types.i64: np.int64,
    types.f16: np.float16,
    types.bf16: ml_dtypes.bfloat16,
    types.f32: np.float32,
    types.tf32: np.float32,
    types.f64: np.float64,
    types.f8E4M3FN: ml_dtypes.float8_e4m3fn,
    types.f8E5M2: ml_dtypes.float8_e5m2,
    types.f8E8M0FNU: ml_dtypes.float8_e8m0fnu,
    types.f4E2M1FN: ml_dtypes.float4_e2m1fn,
    types.f8E5M3FNU: np.uint8,
}


def stored_dtype(element: Element) -> np.dtype[Any]:
    """The NumPy dtype of an element in memory."""
    return np.dtype(np.int64 if isinstance(element, Pointer) else _STORED[element])


@cache
def held_dtype(element: Element) -> np.dtype[Any]:
    """The NumPy dtype in which an element is computed."""
    if element.is_float:
        return np.dtype(np.float64 if element is types.f64 else np.float32)
    return np.dtype(np.int8) if element is types.i4 else stored_dtype(element)


def unsigned(x: Array) -> Array:
    """Held integers, read as unsigned."""
    return x.view(f"u{x.itemsize}")


def compact(x: Array) -> Array:
    """`x` with each axis that a broadcast stretched cut back to length 1."""
    return x[tuple(slice(None if stride else 1) for stride in x.strides)] if 0 in x.strides else x


def rounded(x: Array, element: Element, mode: str = "nearest_even") -> Array:
    """`x` rounded, or wrapped, to `element`, in its held dtype."""
    if element in FORMATS:
        if x.dtype.kind != "f" or x.itemsize < 4:
            x = x.astype(np.float32 if element is types.f32 and mode == "nearest_even" else np.float64)
        return round_float(x, element, mode)
    held = held_dtype(element)
    if element is types.i1 and x.dtype != held:
        return (x & 1).astype(held)
    x = x.astype(held, copy=False)
    return x << 4 >> 4 if element is types.i4 else x


def to_bits(x: Array, element: Element) -> Array:
    """The bit patterns of held elements, as unsigned integers."""
    if element is types.bf16:
        return (unsigned(x) >> 16).astype(np.uint16)
    if element is types.f8E5M2:
        return (unsigned(x.astype(np.float16)) >> 8).astype(np.uint8)
    if element is types.f8E5M3FNU:
        return np.searchsorted(_decoding(element), x).astype(np.uint8)
    bits = unsigned(x.astype(stored_dtype(element), copy=False))
    return bits & 15 if element.bits == 4 else bits


def from_bits(bits: Array, element: Element) -> Array:
    """The held elements that have these bit patterns."""
    if element is types.i1:
        return bits != 0
    if element is types.bf16:
        return np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)
    if element.bits == 4 or element.is_float and element.bits <= 16:
        return _decoding(element).take(bits, mode="wrap")
    return bits.view(held_dtype(element))


@cache
def _decoding(element: Element) -> Array:
    """The value of every bit pattern. A NaN keeps its payload, so that a bitcast loses nothing."""
    bits = np.arange(1 << element.bits, dtype=np.uint16)
    if element is types.f8E5M3FNU:
        exponent, fraction = (bits >> 3).astype(int), bits & 7
        values = np.ldexp(fraction + 8.0 * (exponent > 0), np.maximum(exponent, 1) - 18)
        return np.append(values[:-1], np.nan).astype(np.float32)
    with np.errstate(invalid="ignore"):
        if element in (types.f16, types.f8E5M2):
            return (bits << 16 - element.bits).view(np.float16).astype(np.float32)
        return bits.astype(np.uint8).view(stored_dtype(element)).astype(held_dtype(element))


def representable(value: Number, element: Element) -> Number:
    """The Python number that a constant of this element type holds for `value`."""
    if element is types.i1:
        return bool(value)
    if not element.is_float:
        half = 1 << element.bits - 1
        return (int(value) + half) % (2 * half) - half
    with np.errstate(all="ignore"):
        return float(rounded(np.array([value], np.float64), element)[0])
