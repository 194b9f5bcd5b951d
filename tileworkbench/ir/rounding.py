"""Rounding float32 and float64 arrays to the values of a narrower float format, in every mode."""

from typing import Any, NamedTuple

import numpy as np

from . import types

Array = np.ndarray[Any, Any]


class Format(NamedTuple):
    fraction_bits: int
    min_exponent: int
    """Of the smallest normal number."""
    largest: float
    overflow: float = np.inf
    """What a number past the largest becomes."""
    signed: bool = True


FORMATS: dict[types.Element, Format] = {
    types.f32: Format(23, -126, (2 - 2**-23) * 2.0**127),
    types.tf32: Format(10, -126, (2 - 2**-10) * 2.0**127),
    types.bf16: Format(7, -126, (2 - 2**-7) * 2.0**127),
    types.f16: Format(10, -14, 65504.0),
    types.f8E5M2: Format(2, -14, 57344.0),
    types.f8E4M3FN: Format(3, -6, 448.0, np.nan),
    types.f8E5M3FNU: Format(3, -14, 114688.0, np.nan, signed=False),
    types.f8E8M0FNU: Format(0, -127, 2.0**127, np.nan, signed=False),
    types.f4E2M1FN: Format(1, 0, 6.0, 6.0),
}
DIRECTED = ("zero", "negative_inf", "positive_inf")
_TO_WHOLE: dict[str, Any] = {
    "zero": np.trunc,
    "negative_inf": np.floor,
    "positive_inf": np.ceil,
    "nearest_away": lambda x: np.trunc(x + np.copysign(0.5, x)),
}


def round_float(x: Array, element: types.Element, mode: str = "nearest_even") -> Array:
    """The float32 values that `element` holds for `x`. Call it with NumPy's warnings off."""
    format = FORMATS[element]
    if not x.ndim:
        return round_float(x[None], element, mode).reshape(())
    if mode in _TO_WHOLE or element is types.f8E8M0FNU:
        result = _by_scaling(x.astype(np.float64), format, mode)
    elif element is types.f32:
        return x.astype(np.float32, copy=False)
    elif x.dtype == np.float32 and format.min_exponent == -126:
        return _by_dropping_bits(x, 23 - format.fraction_bits)
    else:
        result = _by_adding(x, format)
    magnitude = np.abs(result)
    if (too_large := magnitude > format.largest).any():
        result = np.where(too_large, np.copysign(format.overflow, result), result)
    if not format.signed:
        result = np.abs(result) if format.fraction_bits else np.maximum(np.abs(result), 2.0**-127)
    return result.astype(np.float32, copy=False)


def _by_dropping_bits(x: Array, dropped: int) -> Array:
    """To nearest even, for a format with float32's exponents."""
    bits = x.view(np.uint32)
    result = bits >> dropped
    result &= 1
    result += (1 << dropped - 1) - 1
    result += bits
    result &= 0xFFFFFFFF << dropped & 0xFFFFFFFF
    if (nan := np.isnan(x)).any():
        result[nan] = 0x7FC00000
    return result.view(np.float32)


def _by_adding(x: Array, format: Format) -> Array:
    """To nearest even: adding a number whose last bit is the format's last bit makes the hardware round."""
    info = np.finfo(x.dtype)
    exponent_mask = (1 << info.nexp) - 1 << info.nmant
    offset = (x.view(f"u{x.itemsize}") & exponent_mask).view(x.dtype)
    offset.clip(2.0**format.min_exponent, 2.0 ** np.frexp(format.largest)[1].item(), out=offset)
    offset *= 1.5 * 2.0 ** (info.nmant - format.fraction_bits)
    result = x + offset
    result -= offset
    return np.copysign(result, x, out=result)


def _by_scaling(x: Array, format: Format, mode: str) -> Array:
    last_bit = np.maximum(np.frexp(x)[1] - 1, format.min_exponent) - format.fraction_bits
    result = np.ldexp(_TO_WHOLE.get(mode, np.rint)(np.ldexp(x, -last_bit)), last_bit)
    lower = -format.largest if mode in ("zero", "positive_inf") else -np.inf
    upper = format.largest if mode in ("zero", "negative_inf") else np.inf
    return np.where(np.isfinite(x), result.clip(lower, upper), x)


def flushed(x: Array) -> Array:
    """`x` with each subnormal float32 replaced by a zero of its sign."""
    return x * (np.abs(x) >= 2.0**-126) if x.dtype == np.float32 else x


def toward(nearest: Array, error: Array, mode: str) -> Array:
    """A float64 result in a directed mode, from the nearest one and the sign of `exact - nearest`."""
    if mode == "zero":
        return np.where(np.sign(error) * np.sign(nearest) < 0, np.nextafter(nearest, 0.0), nearest)
    limit = np.inf if mode == "positive_inf" else -np.inf
    return np.where(np.sign(error) == np.sign(limit), np.nextafter(nearest, limit), nearest)


def exact_sum(x: Array, y: Array) -> tuple[Array, Array]:
    """The nearest float64 sum, and what it lacks."""
    total = x + y
    part = total - x
    return total, (x - (total - part)) + (y - part)


def exact_product(x: Array, y: Array) -> tuple[Array, Array]:
    """The nearest float64 product, and what it lacks. Only the fractions are split, so nothing overflows."""
    (a, a_exponent), (b, b_exponent) = np.frexp(x), np.frexp(y)
    a_high, b_high = (np.rint(fraction * 2.0**26) / 2.0**26 for fraction in (a, b))
    a_low, b_low = a - a_high, b - b_high
    error = a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low
    return x * y, np.ldexp(error, a_exponent + b_exponent)
