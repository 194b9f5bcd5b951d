"""Which block, and which of its stores, last wrote each element."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..interpreter import Batch, Fault, Memory, Monitor, execute
from ..interpreter.access import Access
from ..interpreter.memory import Region
from ..ir import Op, Trait
from ..ir.numerics import Array
from ..runtime import prepare
from ..runtime.sandbox import Replay
from .stamps import Stamps, blank, of_part, seen_through


@dataclass(frozen=True)
class Writes:
    """Arrays in the shape of one argument, holding -1 where no block wrote."""

    block: Array
    """The block's number: x + gx * (y + gy * z) in a grid (gx, gy, gz)."""
    store: Array
    """The store's place in `stores`."""
    stores: list[Op]


class _Recorder(Monitor, Mapping[str, Writes]):
    """Notes stamps during the run, and works out an array's `Writes` when asked for it."""

    def __init__(self, memory: Memory) -> None:
        self.regions = {name: region for region in memory.regions for name in region.layouts}
        self.stamps = Stamps()
        self.latest: dict[Region, tuple[Array, int]] = {}

    def fault(self, fault: Fault, batch: Batch) -> None:
        """A bad access writes nothing, and the run goes on."""

    def accessing(self, op: Op, batch: Batch, access: Access) -> None:
        if op.spec.has(Trait.WRITES):
            first, bits = self.stamps.issue(op, batch), access.element.bits
            for part in access.parts:
                if part.region not in self.latest:
                    self.latest[part.region] = blank(part.region, bits), bits
                part.write(self.latest[part.region][0], of_part(first, access, part))

    def __getitem__(self, name: str) -> Writes:
        region = self.regions[name]
        layout = region.layouts[name]
        stamps = np.zeros(layout.array.shape, np.int32)
        if region in self.latest:
            stamps = seen_through(layout, *self.latest[region])
        places = {op: place for place, op in enumerate(dict.fromkeys(self.stamps.ops))}
        place_of_turn = np.array([*(places[op] for op in self.stamps.ops), -1], np.int32)
        place_of_stamp = place_of_turn[self.stamps.turns(np.arange(len(self.stamps.blocks)))]
        return Writes(self.stamps.blocks[stamps], place_of_stamp[stamps], list(places))

    def __iter__(self) -> Iterator[str]:
        return iter(self.regions)

    def __len__(self) -> int:
        return len(self.regions)


def writes(kernel: Any, grid: Sequence[int], args: Sequence[Any]) -> Mapping[str, Writes]:
    """For each array argument, by its parameter's name, who last wrote each element in a run on copies."""
    launch = prepare(kernel, grid, args)
    replay = Replay(launch)
    context = replay.context(output=len)
    context.monitor = recorder = _Recorder(context.memory)
    execute(launch.compilation.tile_stages[0].function, replay.values, context)
    return recorder
