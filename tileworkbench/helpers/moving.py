"""Moves elements along an axis of a tile. Every move is a few swaps of pairs a power of 2 apart."""

import math
from typing import Any

import tileworkbench.tile as ct

_SAME_WIDTH = {8: ct.int8, 16: ct.int16, 32: ct.int32, 64: ct.int64}
_BEYOND_INT32 = (ct.uint32, ct.int64, ct.uint64)


def length(x: ct.Tile, axis: int) -> int:
    ct.static_assert(hasattr(x, "ndim"), f"This helper takes a tile, not {x}")
    ct.static_assert(-x.ndim <= axis < x.ndim, f"Axis {axis} is out of range for a tile of shape {x.shape}")
    return x.shape[axis]


def require_power_of_2(name: str, count: int) -> None:
    ct.static_assert(
        isinstance(count, int) and count > 0 and count & (count - 1) == 0,
        f"{name} must be a constant power of 2, not {count}",
    )


def with_length(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return ct.static_eval(tuple(size if i == axis % len(shape) else n for i, n in enumerate(shape)))


def positions(x: ct.Tile, axis: int) -> ct.Tile:
    """Each element's index along the axis, in a shape that broadcasts to `x`."""
    size = length(x, axis)
    return ct.arange(size, dtype=ct.int32).reshape(with_length(ct.static_eval((1,) * x.ndim), axis, size))


def paired(x: ct.Tile, axis: int, distance: int) -> ct.Tile:
    """`x` in three dimensions, with the elements that are `distance` apart along the middle one."""
    return x.reshape((-1, 2, ct.static_eval(distance * math.prod(x.shape[axis:][1:]))))


def swapped(x: ct.Tile, axis: int, distance: int) -> ct.Tile:
    """Element `i` of the result is element `i ^ distance` of `x`, to the bit."""
    if x.dtype == ct.bool_:
        return swapped(x.astype(ct.int8), axis, distance).astype(ct.bool_)
    pairs = paired(ct.bitcast(x, ct.static_eval(_SAME_WIDTH[x.dtype.bitwidth])), axis, distance)
    both = ct.reduce(pairs, 1, lambda a, b: a ^ b, 0, keepdims=True)
    return ct.bitcast((pairs ^ both).reshape(x.shape), x.dtype)


def _signed(places: Any) -> Any:
    """A distance or a start, in a type that holds its negative and any index."""
    if ct.static_eval(isinstance(places, int)):
        return places
    ct.static_assert("int" in str(getattr(places, "dtype", "")), f"Distances are integers, not {places}")
    return places.astype(ct.static_eval(ct.int64 if places.dtype in _BEYOND_INT32 else ct.int32))


def flip(x: ct.Tile, axis: int = -1) -> ct.Tile:
    """The tile with an axis reversed.

    >>> print(helpers.flip(ct.arange(4, dtype=ct.int32)))
    [3, 2, 1, 0]
    """
    size = length(x, axis)
    for bit in ct.static_iter(range(size.bit_length() - 1)):
        x = swapped(x, axis, 1 << bit)
    return x


def roll(x: ct.Tile, by: Any, axis: int = -1) -> ct.Tile:
    """The tile moved `by` places towards the end of an axis. What leaves at one end enters at the other.

    `by` may be negative, a run-time scalar, or a tile of size 1 along the axis that gives each row its own.

    >>> print(helpers.roll(ct.arange(4, dtype=ct.int32), 1))
    [3, 0, 1, 2]
    """
    size, index = length(x, axis), positions(x, axis)
    ct.static_assert(
        len(getattr(by, "shape", ())) < x.ndim - axis % x.ndim or by.shape[axis % x.ndim - x.ndim] == 1,
        f"The distance must be the same all along axis {axis}, but has shape {by.shape}",
    )
    by = _signed(by) % size
    if not ct.static_eval(isinstance(by, int)):
        by = by.astype(ct.int32)
    # Each step gives every element one more bit of its final index, from the lowest up.
    for step in ct.static_iter(1 << bit for bit in range(size.bit_length() - 1)):
        if not ct.static_eval(isinstance(by, int) and by % (2 * step) == 0):
            carry = (index & (step - 1)) < (by & (step - 1))
            x = ct.where(carry != ((by & step) != 0), swapped(x, axis, step), x)
    return x


def shift(x: ct.Tile, by: Any, axis: int = -1, fill: Any = 0) -> ct.Tile:
    """Like `roll`, but what leaves is dropped, and the places left empty hold `fill`.

    >>> t = ct.arange(4, dtype=ct.int32)
    >>> print(helpers.shift(t, 1, fill=9), helpers.shift(t, -2))
    [9, 0, 1, 2] [2, 3, 0, 0]
    """
    index, by = positions(x, axis), _signed(by)
    inside = (index >= by) & (index - length(x, axis) < by)
    return ct.where(inside, roll(x, by, axis), ct.astype(fill, x.dtype))


def narrow(x: ct.Tile, axis: int, start: Any, size: int) -> ct.Tile:
    """The `size` elements from `start` along an axis: what `x[start : start + size]` would be in NumPy.

    `size` is a constant power of 2. `start` is any position, given as `by` is for `roll`; at run time, a
    slice that passes the end goes on from the beginning.

    >>> print(helpers.narrow(ct.arange(8, dtype=ct.int32), 0, 3, 4))
    [3, 4, 5, 6]
    """
    whole, constant = length(x, axis), ct.static_eval(isinstance(start, int))
    require_power_of_2("size", size)
    ct.static_assert(
        size <= whole and (not constant or 0 <= start <= whole - size),
        f"{size} elements from {start} do not fit the {whole} of axis {axis}",
    )
    index = ct.static_eval((0,) * x.ndim)
    if ct.static_eval(constant and start % size == 0):
        return ct.extract(x, with_length(index, axis, start // size), with_length(x.shape, axis, size))
    return ct.extract(roll(x, -_signed(start), axis), index, with_length(x.shape, axis, size))
