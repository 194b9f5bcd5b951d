"""Who last touched each element of a region, kept per tile for as long as that loses nothing."""

from __future__ import annotations

import math

import numpy as np

from ..interpreter.access import Part, Partition
from ..interpreter.memory import Region
from ..ir.numerics import Array
from .stamps import blank, seen_through


class History:
    """Most kernels cut an array into tiles in one way only, and then a stamp per tile is enough."""

    def __init__(self, region: Region, bits: int, partition: Partition | None) -> None:
        self._region, self._bits, self._partition = region, bits, partition
        self.stamps: dict[str, list[Array]] = {}
        """For each kind of access, every cell's latest stamp, and perhaps an earlier one of another block."""

    def notes(self, kind: str, depth: int) -> Array:
        """The latest stamps at depth 0, the earlier ones at depth 1; made on first use."""
        kept = self.stamps.setdefault(kind, [])
        if len(kept) == depth:
            tiles = self._partition and math.prod(self._partition.counts)
            kept.append(np.zeros(tiles, np.int32) if tiles else blank(self._region, self._bits))
        return kept[depth]

    def cells(self, part: Part) -> Part:
        """Where a part's elements are in the notes."""
        if self._partition is None:
            return part
        if part.partition == self._partition and part.tiles is not None:
            return Part(
                part.region, part.rows, np.ravel_multi_index(tuple(part.tiles.T), self._partition.counts)
            )
        for kept in self.stamps.values():
            kept[:] = [self._per_element(self._partition, stamps) for stamps in kept]
        self._partition = None
        return part

    def _per_element(self, partition: Partition, stamps: Array) -> Array:
        notes = blank(self._region, self._bits)
        elements = seen_through(partition.layout, notes, self._bits).transpose(partition.order)
        tile_of = np.ix_(*(np.arange(size) // n for size, n in zip(elements.shape, partition.shape)))
        elements[...] = stamps.reshape(partition.counts)[tile_of]
        return notes
