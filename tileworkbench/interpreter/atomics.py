"""Many atomic updates at once, with the results of doing them one after another.

`cells` holds the bits of a region's elements, and several of the `offsets` may be equal.
"""

from __future__ import annotations

import numpy as np

from ..ir.numerics import Array, from_bits, rounded, stored_dtype, to_bits, unsigned
from ..ir.rounding import flushed
from ..ir.types import Scalar, f32

_COMBINE: dict[str, np.ufunc] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "add": np.add,
    "addf": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "umax": np.maximum,
    "umin": np.minimum,
}


def update(
    cells: Array, offsets: Array, element: Scalar, mode: str, values: Array, want_old: bool
) -> Array | None:
    """Combines each value into its cell. Gives what each update found there, if that is wanted."""
    flushes = mode == "addf" and element is f32  # A GPU's float32 atomic takes and gives subnormals as zero.
    values = flushed(values) if flushes else values
    old = _old_values(cells, offsets, element, mode, values) if want_old else None
    bits = to_bits(values, element)
    if mode == "xchg":
        cells[offsets] = bits
        return old
    numbers = cells.view(cells.dtype if mode in ("umax", "umin") else stored_dtype(element))
    if flushes:
        numbers[offsets] = flushed(numbers[offsets])
    _COMBINE[mode].at(numbers, offsets, bits.view(numbers.dtype))
    if flushes:
        numbers[offsets] = flushed(numbers[offsets])
    return old


def _old_values(cells: Array, offsets: Array, element: Scalar, mode: str, values: Array) -> Array:
    """A scan over the updates of each cell, in as many rounds as the busiest cell's count has bits."""
    old = from_bits(cells[offsets], element)
    order = np.argsort(offsets, kind="stable")
    cell = offsets[order]
    follows = cell[1:] == cell[:-1]
    if not follows.any():
        return old
    running = old[order]
    running[1:][follows] = values[order][:-1][follows]
    view = unsigned(running) if mode in ("umax", "umin") else running
    distance = 1
    while mode != "xchg" and (same := cell[distance:] == cell[:-distance]).any():
        view[distance:][same] = _COMBINE[mode](view[:-distance][same], view[distance:][same])
        distance *= 2
    old[order] = rounded(running, element)
    return old


def compare_and_swap(cells: Array, offsets: Array, element: Scalar, expected: Array, values: Array) -> Array:
    """In each round, every cell serves its waiting updates up to the first one that changes it."""
    wanted, new = to_bits(expected, element), to_bits(values, element)
    old = np.empty(len(offsets), cells.dtype)
    waiting = np.arange(len(offsets))
    while len(waiting):
        where = offsets[waiting]
        old[waiting] = found = cells[where]
        changing = waiting[(found == wanted[waiting]) & (found != new[waiting])]
        if not len(changing):
            break
        changed, first = np.unique(offsets[changing], return_index=True)
        winners = changing[first]
        cells[changed] = new[winners]
        slot = np.searchsorted(changed, where).clip(max=len(changed) - 1)
        waiting = waiting[(changed[slot] == where) & (waiting > winners[slot])]
    return from_bits(old, element)
