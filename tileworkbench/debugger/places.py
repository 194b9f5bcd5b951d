"""Where an element of an access lies: in the op's tile, and in the user's array."""

from __future__ import annotations

import numpy as np

from ..interpreter.access import Access, Part
from ..interpreter.memory import Region


def access_element(access: Access, part: Part, where: tuple[int, ...]) -> tuple[int, ...]:
    """The position in the op's tile of an element, given its box in the part and its place in that box."""
    if access.box:
        return where[1:]
    row = np.arange(access.count)[part.rows][where[0]]
    return tuple(map(int, np.unravel_index(row, access.shape)[1:]))


def subscript(region: Region, offset: int) -> str:
    """The element at a byte offset, as `name[i, j]`."""
    layout = region.layouts[region.name]
    array, rest = layout.array, offset - layout.base
    index = [0] * array.ndim
    for axis in sorted(range(array.ndim), key=lambda axis: -array.strides[axis]):
        if array.shape[axis] > 1 and array.strides[axis] > 0:
            index[axis], rest = divmod(rest, array.strides[axis])
    return f"{region.name}[{', '.join(map(str, index))}]"
