"""Stamps: one small integer that says which block touched an element, through which op, and when."""

from __future__ import annotations

import numpy as np

from ..interpreter import Batch
from ..interpreter.access import Access, Part
from ..interpreter.memory import Layout, Region
from ..ir import Op
from ..ir.numerics import Array


class Stamps:
    """Each memory op takes the next stamps, one per lane. Stamp 0 means that nothing happened."""

    def __init__(self) -> None:
        self.blocks = np.full(1024, -1, np.int64)
        """The block of each stamp."""
        self.ops: list[Op] = []
        self._firsts: list[int] = []
        self._next = 1

    def issue(self, op: Op, batch: Batch) -> int:
        """The stamp of the first lane; the other lanes' follow it."""
        first, self._next = self._next, self._next + len(batch)
        if self._next > len(self.blocks):
            self.blocks = np.resize(self.blocks, 2 * self._next)
        self.blocks[first : self._next] = batch.blocks
        self.ops.append(op)
        self._firsts.append(first)
        return first

    def turns(self, stamps: Array | int) -> Array:
        """The place in `ops` of each stamp's op, and -1 for stamp 0."""
        return np.searchsorted(self._firsts, stamps, side="right") - 1

    def op(self, stamp: int) -> Op:
        return self.ops[self.turns(stamp)]


def of_part(first: int, access: Access, part: Part) -> Array:
    """The stamp of each box of a part, shaped to broadcast over its elements."""
    return (first + access.lanes(part)).reshape(-1, *[1] * len(part.extents))


def blank(region: Region, bits: int, dtype: type = np.int32) -> Array:
    """A zero for each element of a region. The system only backs the pages that get touched."""
    return np.zeros(region.length * 8 // max(bits, 8) * (2 if bits == 4 else 1), dtype)


def seen_through(layout: Layout, notes: Array, bits: int) -> Array:
    """Notes on the elements of a region, in the shape of one of its arrays."""
    array, width = layout.array, max(bits // 8, 1)
    if not array.size:
        return np.zeros(array.shape, notes.dtype)
    scale = notes.itemsize * (2 if bits == 4 else 1)
    strides = [stride // width * scale for stride in array.strides]
    return np.ndarray(array.shape, notes.dtype, notes, layout.base // width * scale, strides)
