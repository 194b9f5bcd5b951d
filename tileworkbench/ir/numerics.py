"""How element types are held in NumPy: rounding, and conversion to and from their bits.

Integers are held signed, `i1` as bool, pointers as int64 addresses, and floats narrower than
32 bits as float32 values that the narrow type can represent.
"""

from typing import Any

import ml_dtypes
import numpy as np

from . import types
from .attributes import Number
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


def held_dtype(element: Element) -> np.dtype[Any]:
    """The NumPy dtype in which an element is computed."""
    if element.is_float:
        return np.dtype(np.float64 if element is types.f64 else np.float32)
    return np.dtype(np.int8) if element is types.i4 else stored_dtype(element)


def unsigned(x: Array) -> Array:
    """Held integers, read as unsigned."""
    return x.view(f"u{x.itemsize}")


def rounded(x: Array, element: Element) -> Array:
    """`x` rounded to nearest even, or wrapped, to `element`, in its held dtype."""
    held = held_dtype(element)
    if element is types.tf32:
        bits = x.astype(np.float32).view(np.uint32)
        nearest = ((bits + 0xFFF + (bits >> 13 & 1)) & np.uint32(0xFFFFE000)).view(np.float32)
        return np.where(np.isnan(x), np.float32("nan"), nearest)
    if element is types.i1 and x.dtype != held:
        return (x & 1).astype(held)
    return x.astype(stored_dtype(element), copy=False).astype(held, copy=False)


def to_bits(x: Array, element: Element) -> Array:
    """The bit patterns of held elements, as unsigned integers."""
    return unsigned(x.astype(stored_dtype(element), copy=False))


def from_bits(bits: Array, element: Element) -> Array:
    """The held elements that have these bit patterns."""
    return bits.view(stored_dtype(element)).astype(held_dtype(element), copy=False)


def representable(value: Number, element: Element) -> Number:
    """The Python number that a constant of this element type holds for `value`."""
    if element is types.i1:
        return bool(value)
    if not element.is_float:
        half = 1 << element.bits - 1
        return (int(value) + half) % (2 * half) - half
    with np.errstate(all="ignore"):
        return float(rounded(np.array([value], np.float64), element)[0])
