"""Notes what one block does in a checked run: a chosen tile's values, and the memory it touches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..interpreter import Batch, Context
from ..interpreter.access import Access
from ..interpreter.memory import Region
from ..ir import Function, Op, Trait, ops
from ..ir.numerics import Array, unsigned
from .checker import Checker
from .probes import Probe
from .stamps import blank, seen_through

_MOST_RECORDED_BYTES = 256 << 20


@dataclass(frozen=True)
class Snapshot:
    """A tile as it was one time that its op ran."""

    values: Array
    undefined: Array
    """Which elements depend on undetermined padding or undefined arithmetic."""
    iteration: tuple[int, ...]
    """For each loop around the op, outermost first: a `for`'s counter, or a `while`'s count from 0."""
    label: str
    """The iteration in words, such as "k = 3"."""


@dataclass(frozen=True)
class Footprint:
    """Masks in the shape of an array: the elements that the block read, and those that it wrote."""

    read: Array
    written: Array

    def __str__(self) -> str:
        parts = [
            f"{verb} {_box(mask)}"
            for verb, mask in (("reads", self.read), ("writes", self.written))
            if mask.any()
        ]
        return ", ".join(parts) or "untouched"


def _box(mask: Array) -> str:
    """The smallest slice that holds a mask's elements, with their count if they do not fill it."""
    axes = range(mask.ndim)
    hits = [np.flatnonzero(mask.any(axis=tuple(a for a in axes if a != axis))) for axis in axes]
    text = f"[{', '.join(f'{hit[0]}:{hit[-1] + 1}' if len(hit) > 1 else str(hit[0]) for hit in hits)}]"
    count = np.count_nonzero(mask)
    return text if count == np.prod([hit[-1] + 1 - hit[0] for hit in hits]) else f"{count:,} of {text}"


class BlockWatcher(Checker):
    def __init__(
        self,
        function: Function,
        values: Sequence[bool | int | float],
        context: Context,
        block: int,
        probes: Sequence[Probe],
    ) -> None:
        super().__init__(function, values, context)
        self.block = block
        self.probes = {probe.op: probe for probe in probes}
        self.snapshots: list[Snapshot] = []
        self.times_run = 0
        self._stores_unsigned: set[Op] = set()
        self._counts: dict[Op, int] = {}
        self._masks: dict[tuple[Region, Trait], tuple[Array, int]] = {}

    def _lane(self, batch: Batch) -> int | None:
        lanes = np.flatnonzero(batch.blocks == self.block)
        return int(lanes[0]) if len(lanes) else None

    def entering(self, op: Op, batch: Batch) -> None:
        super().entering(op, batch)
        if self._lane(batch) is not None:
            self._counts[op] = -1

    def iterating(self, op: Op, batch: Batch) -> None:
        if (lane := self._lane(batch)) is None:
            return
        if op.spec is ops.loop:
            self._counts[op] += 1
        else:
            self._counts[op] = int(batch.spread(batch.values[op.regions[0].args[0]])[lane])

    def computed(self, op: Op, batch: Batch) -> None:
        super().computed(op, batch)
        if op not in self.probes or (lane := self._lane(batch)) is None:
            return
        probe = self.probes[op]
        values = np.array(batch.spread(batch.values[probe.value])[lane])
        if probe.value.unsigned if probe.value in op.results else op in self._stores_unsigned:
            values = unsigned(values)
        self.times_run += 1
        if self.times_run * values.nbytes <= _MOST_RECORDED_BYTES or not self.snapshots:
            undefined = np.zeros(values.shape, bool)
            if probe.value in batch.shadows:
                undefined = self.taint.undefined(batch.spread(batch.shadows[probe.value]))[lane]
            iteration = tuple(self._counts[loop] for loop in probe.loops)
            label = ", ".join(map(_iteration_label, probe.loops, iteration))
            self.snapshots.append(Snapshot(values, undefined, iteration, label))

    def accessing(self, op: Op, batch: Batch, access: Access) -> None:
        super().accessing(op, batch, access)
        lane, bits = self._lane(batch), access.element.bits
        for part in access.parts:
            if part.region.layouts[part.region.name].array.dtype.kind == "u":
                self._stores_unsigned.add(op)
            if lane is not None:
                own = replace(
                    part, origins=part.origins[access.lanes(part) == min(lane, access.shape[0] - 1)]
                )
                for trait in filter(op.spec.has, (Trait.READS, Trait.WRITES)):
                    if (part.region, trait) not in self._masks:
                        self._masks[part.region, trait] = blank(part.region, bits, bool), bits
                    own.write(self._masks[part.region, trait][0], True)

    def footprints(self) -> dict[str, Footprint]:
        def mask(region: Region, name: str, trait: Trait) -> Array:
            layout = region.layouts[name]
            if (region, trait) not in self._masks:
                return np.broadcast_to(False, layout.array.shape)
            return seen_through(layout, *self._masks[region, trait])

        return {
            name: Footprint(mask(region, name, Trait.READS), mask(region, name, Trait.WRITES))
            for region in self.context.memory.regions
            for name in region.layouts
        }


def _iteration_label(loop: Op, count: int) -> str:
    name = None if loop.spec is ops.loop else loop.regions[0].args[0].name
    return f"{name} = {count}" if name else f"iteration {count}"
