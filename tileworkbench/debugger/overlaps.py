"""Finds arguments that share memory in a way that can change the result.

The compiler assumes that arrays do not overlap, so nothing orders a store through one argument and an access
through another. Working in place is still safe where one block reads an element and then stores a value that
it computed from that load.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from ..analysis.aliasing import Aliasing
from ..interpreter import Batch, Context
from ..interpreter.access import Access, Part, verb
from ..interpreter.memory import Region
from ..ir import Function, Op, Trait, Value
from ..ir.numerics import Array
from .dependence import Dependence, accesses
from .findings import Finding, loc_of
from .ordering import is_shared
from .places import access_element

_FIX = "The language assumes that arrays do not overlap: pass a copy, or use one parameter for both."


@dataclass
class _Touches:
    """For each byte of a region, the highest and the lowest block that one op took to it, counted from 1."""

    highest: Array
    lowest_from_end: Array


@dataclass
class Overlaps:
    function: Function
    context: Context
    touches: dict[tuple[Op, Region], _Touches] = field(default_factory=dict)
    found: list[Finding] = field(default_factory=list)
    spoiled: set[Region] = field(default_factory=set)
    """The regions that have a finding."""
    _feeding: dict[Op, set[Value]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.neighbours: dict[Region, set[Region]] = {}
        for a, b in _sharing(self.context.memory.regions):
            self.neighbours.setdefault(a, set()).add(b)
            self.neighbours.setdefault(b, set()).add(a)

    @cached_property
    def _names(self) -> dict[Op, frozenset[str]]:
        """The parameters that each access may go through."""
        aliasing = Aliasing(self.function)
        return {op: aliasing.accessed(op).regions or frozenset() for op in accesses(self.function)}

    def _ordered(self, a: Op, b: Op) -> bool:
        """Whether the compiler knows that two accesses may meet, and so keeps them in order."""
        x, y = self._names[a], self._names[b]
        return not (x and y and x.isdisjoint(y))

    def _may_conflict(self, op: Op, region: Region, other: Op, other_region: Region) -> bool:
        if (
            not (op.spec.has(Trait.WRITES) or other.spec.has(Trait.WRITES))
            or is_shared(op)
            and is_shared(other)
        ):
            return False
        # What one parameter does to one region is the race detector's to judge.
        return region is not other_region or not self._ordered(op, other)

    def _follows(self, op: Op, earlier: Op) -> bool:
        """Whether, in one block, `op` cannot overtake `earlier`."""
        if op not in self._feeding:
            self._feeding[op] = Dependence(self.function).sources(op.operands)
        loads_only = not earlier.spec.has(Trait.WRITES)
        return self._ordered(op, earlier) or loads_only and earlier.result in self._feeding[op]

    def accessing(self, op: Op, batch: Batch, access: Access) -> None:
        for part in access.parts if self.neighbours else ():
            if part.region in self.neighbours and part.region not in self.spoiled:
                offsets = part.offsets() // (2 if access.element.bits == 4 else 1) * access.width
                # Where all the blocks load the same tile, two of them stand for the rest.
                for lane in {0, len(batch) - access.shape[0]}:
                    blocks = batch.blocks[access.lanes(part) + lane].reshape(-1, *[1] * len(part.extents))
                    self._touch(op, access, part, offsets, np.broadcast_to(blocks + 1, offsets.shape))

    def _touch(self, op: Op, access: Access, part: Part, offsets: Array, blocks: Array) -> None:
        region, end = part.region, self.context.size + 1
        for (other, other_region), touches in self.touches.items():
            if other_region not in self.neighbours[region]:
                continue
            if not self._may_conflict(op, region, other, other_region):
                continue
            theirs = offsets + (region.start - other_region.start)
            highest = touches.highest.take(theirs, mode="clip")
            clashes = (highest != 0) & (theirs >= 0) & (theirs < other_region.length)
            lowest = end - touches.lowest_from_end.take(theirs, mode="clip")
            if self._follows(op, other):
                clashes &= (highest != blocks) | (lowest != blocks)
            if clashes.any():
                where = np.unravel_index(clashes.argmax(), clashes.shape)
                other_block = highest[where] if highest[where] != blocks[where] else lowest[where]
                element = access_element(access, part, tuple(map(int, where)))
                mine = op, region, int(blocks[where]) - 1, element
                self._report(mine, (other, other_region, int(other_block) - 1, ()))
                return
        if (op, region) not in self.touches:
            self.touches[op, region] = _Touches(*np.zeros((2, region.length), np.min_scalar_type(-end - 1)))
        touches = self.touches[op, region]
        numbers = blocks.astype(touches.highest.dtype).reshape(-1)
        np.maximum.at(touches.highest, offsets.reshape(-1), numbers)
        np.maximum.at(touches.lowest_from_end, offsets.reshape(-1), end - numbers)

    def _report(self, *sides: tuple[Op, Region, int, tuple[int, ...]]) -> None:
        """Blames the side that writes."""
        writer, other = sorted(sides, key=lambda side: not side[0].spec.has(Trait.WRITES))
        (op, region, block, element), (other_op, other_region, other_block, _) = writer, other
        who = "this block" if block == other_block else f"block {self.context.position(other_block)}"
        problem = (
            f"The arguments `{self._name(other_op, other_region)}` and `{self._name(op, region)}` overlap: "
            f"this {verb(op)} writes an element that the {verb(other_op)} on line {loc_of(other_op).line} "
            f"touches in {who}, and nothing orders them"
        )
        element = element or (0,) * len(op["value"].type.shape)
        position = self.context.position(block)
        finding = Finding("race", loc_of(op), problem, _FIX, position, element, (loc_of(other_op),))
        self.found.append(finding)
        self.spoiled |= {region, other_region}

    def _name(self, op: Op, region: Region) -> str:
        names = self._names[op]
        return next((name for name in region.layouts if name in names), region.name)


def _sharing(regions: list[Region]) -> Iterator[tuple[Region, Region]]:
    """The pairs of regions whose bytes meet. One that holds two arguments pairs with itself."""
    for a, b in combinations_with_replacement(regions, 2):
        meet = a.start < b.start + b.length and b.start < a.start + a.length
        if meet and (a is not b or len(a.layouts) > 1):
            yield a, b
