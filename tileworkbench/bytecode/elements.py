"""Numbers to and from the bit patterns that constants and identities hold."""

from collections.abc import Sequence

import numpy as np

from ..ir import numerics, types
from ..ir.attributes import Number
from ..ir.types import Scalar

Elements = Number | tuple[Number, ...]
_TF32_SHIFT = 13
"""tfloat32 is written as its 19 bits, without the zeros that fill it out to a float32."""


def to_patterns(numbers: Sequence[Number], element: Scalar) -> list[int]:
    if not element.is_float:
        return [int(number) & (1 << element.bits) - 1 for number in numbers]
    with np.errstate(all="ignore"):
        bits = numerics.to_bits(np.array(numbers, numerics.held_dtype(element)), element)
    return (bits >> _TF32_SHIFT if element is types.tf32 else bits).tolist()


def from_patterns(patterns: Sequence[int], element: Scalar) -> list[Number]:
    shift = _TF32_SHIFT if element is types.tf32 else 0
    patterns = [pattern << shift & (1 << element.bits) - 1 for pattern in patterns]
    if not element.is_float:
        return [numerics.representable(pattern, element) for pattern in patterns]
    with np.errstate(all="ignore"):
        return numerics.from_bits(np.array(patterns, f"u{(element.bits + 7) // 8}"), element).tolist()


def _width(element: Scalar) -> int:
    return 3 if element is types.tf32 else (element.bits + 7) // 8


def encode(value: Elements, element: Scalar) -> bytes:
    """A constant's data: one element if it fills the tile, else each of them, booleans a bit apiece."""
    numbers = value if isinstance(value, tuple) else (value,)
    if element is not types.i1:
        width = _width(element)
        return b"".join(pattern.to_bytes(width, "little") for pattern in to_patterns(numbers, element))
    if all(numbers) or not any(numbers):
        return b"\xff" if numbers[0] else b"\x00"
    return np.packbits(np.array(numbers, bool), bitorder="little").tobytes()


def decode(data: bytes, element: Scalar, size: int) -> Elements | None:
    """The value of a constant with `size` elements, or `None` if the data has the wrong length."""
    width = _width(element)
    if element is types.i1 and size > 1 and data not in (b"\x00", b"\xff") and len(data) == (size + 7) // 8:
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=size, bitorder="little")
        return tuple(bits.astype(bool).tolist())
    if not data or len(data) not in (width, width * size):
        return None
    patterns = [int.from_bytes(data[i : i + width], "little") for i in range(0, len(data), width)]
    numbers = from_patterns(patterns, element)
    return numbers[0] if len(numbers) == 1 else tuple(numbers)
