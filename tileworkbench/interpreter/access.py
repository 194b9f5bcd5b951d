"""The elements of memory that one op touches in a batch."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..ir import Op, Trait, types
from ..ir.numerics import Array, from_bits, held_dtype, to_bits
from .memory import Layout, Region

ALL = slice(None)


class Partition(NamedTuple):
    """A whole array cut into tiles that share no element. Tile axis `i` is the array's axis `order[i]`."""

    layout: Layout
    order: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def counts(self) -> tuple[int, ...]:
        """The number of tiles along each axis."""
        return tuple(-(-self.layout.array.shape[axis] // n) for axis, n in zip(self.order, self.shape))


@dataclass(slots=True)
class Part:
    """Boxes of one size and strides in one region. Origins and strides count elements."""

    region: Region
    rows: Array | slice
    """Which of the access's boxes these are."""
    origins: Array
    extents: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    partition: Partition | None = None
    tiles: Array | None = None
    """Where the boxes are tiles of a `partition`, their indices in it."""

    @property
    def key(self) -> tuple[Any, ...]:
        """Where these elements are in `Access.boxes`."""
        return self.rows, *map(slice, self.extents)

    def reach(self) -> tuple[int, int]:
        """How far a box extends below and above its origin."""
        spans = [(extent - 1) * stride for extent, stride in zip(self.extents, self.strides)]
        return -sum(span for span in spans if span < 0), sum(span for span in spans if span > 0)

    def _windows(self, cells: Array) -> tuple[Array, Array]:
        if not self.extents:
            return cells, self.origins
        below, above = self.reach()
        width = cells.itemsize
        shape = (len(cells) - below - above, *self.extents)
        strides = (width, *(stride * width for stride in self.strides))
        windows = np.ndarray(shape, cells.dtype, cells, below * width, strides)
        return windows, self.origins - below if below else self.origins

    def read(self, cells: Array) -> Array:
        """The boxes' entries in `cells`: the region, or any flat array with an entry per element."""
        windows, index = self._windows(cells)
        return windows[index]

    def write(self, cells: Array, values: Array | int) -> None:
        windows, index = self._windows(cells)
        windows[index] = values

    def offsets(self) -> Array:
        """The place in the region of every element."""
        offsets = self.origins
        for extent, stride in zip(self.extents, self.strides):
            offsets = offsets[..., None] + np.arange(extent) * stride
        return offsets


@dataclass(slots=True)
class Access:
    """A batched tile, seen as a row of boxes: one per lane for a view, one per element for pointers."""

    element: types.Scalar
    shape: tuple[int, ...]
    box: tuple[int, ...]
    parts: list[Part] = field(default_factory=list)
    failed: Array | None = None
    """The boxes that faulted."""

    @property
    def width(self) -> int:
        """The bytes that an element occupies."""
        return types.bytes_of(self.element)

    @property
    def count(self) -> int:
        return math.prod(self.shape) // math.prod(self.box)

    @property
    def whole(self) -> bool:
        """Whether one part covers every element, with none padded, masked or clipped."""
        return len(self.parts) == 1 and self.parts[0].rows is ALL and self.parts[0].extents == self.box

    def boxes(self, tile: Array) -> Array:
        """A batched tile, in the shape that a part's key indexes."""
        return (tile if tile.shape == self.shape else np.broadcast_to(tile, self.shape)).reshape(
            -1, *self.box
        )

    def lanes(self, part: Part) -> Array:
        """The lane of each of a part's boxes."""
        return np.arange(self.shape[0], dtype=np.int32).repeat(self.count // self.shape[0])[part.rows]

    def touched(self) -> Array:
        """Which elements of the tile are really read or written."""
        mask = np.zeros((self.count, *self.box), bool)
        for part in self.parts:
            mask[part.key] = True
        return mask.reshape(self.shape)

    def fail(self, rows: Array) -> None:
        if self.failed is None:
            self.failed = np.zeros(self.count, bool)
        self.failed[rows] = True

    def load(self, padding: Array | float) -> Array:
        if self.whole:
            return self._read(self.parts[0]).reshape(self.shape)
        tile = np.empty(self.shape, held_dtype(self.element))
        tile[...] = padding
        for part in self.parts:
            self.boxes(tile)[part.key] = self._read(part)
        return tile

    def _read(self, part: Part) -> Array:
        cells = part.region.cells(self.width)
        if self.element.bits == 4:
            shifts = (part.origins % 2 * 4).astype(np.uint8)
            return from_bits(cells[part.origins // 2] >> shifts & 15, self.element)
        return from_bits(part.read(cells), self.element)

    def store(self, tile: Array) -> None:
        bits = self.boxes(to_bits(tile, self.element))
        for part in self.parts:
            cells = part.region.cells(self.width, writing=True)
            if self.element.bits != 4:
                part.write(cells, bits[part.key])
                continue
            for half in 0, 1:
                chosen = part.origins % 2 == half
                where = part.origins[chosen] // 2
                cells[where] = cells[where] & (0xF0 >> 4 * half) | bits[part.key][chosen] << 4 * half


def runs(keys: Array) -> Iterator[Array | slice]:
    """The groups of equal rows in a matrix, each as the rows' indices."""
    if len(keys) == 1 or (keys == keys[0]).all():
        yield ALL
        return
    order = np.lexsort(keys.T)
    ordered = keys[order]
    yield from np.split(order, np.flatnonzero((ordered[1:] != ordered[:-1]).any(axis=1)) + 1)


def verb(op: Op) -> str:
    """What a memory op is called in messages."""
    if not op.spec.has(Trait.WRITES):
        return "load"
    return "atomic" if op.spec.has(Trait.READS) else "store"
