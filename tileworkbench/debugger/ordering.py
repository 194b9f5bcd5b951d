"""Whether one block's access happens before another's, through a chain of releases and acquires."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ..interpreter.access import Access
from ..ir import Function, Op
from ..ir.numerics import Array
from .stamps import Stamps, of_part


def is_shared(op: Op) -> bool:
    """Whether a memory op is atomic as seen from other blocks."""
    return op.get("order", "weak") != "weak" and op["scope"] != "tl_blk"


class _Event(NamedTuple):
    stamp: int
    block: int
    address: int
    acquires: bool
    releases: bool


class Ordering:
    """A log of the atomics, which is only indexed when two accesses turn out to conflict."""

    def __init__(self, function: Function, stamps: Stamps) -> None:
        self.stamps = stamps
        shared = [op for op in function.ops if is_shared(op)]
        # An acquire whose result nobody looks at may as well run first, so it orders nothing.
        looked_at = [op for op in shared if len(op.results) == 2 and op.result in function.users]
        self.acquiring = {op for op in looked_at if op["order"] in ("acquire", "acq_rel")}
        self.releasing = {op for op in shared if op["order"] in ("release", "acq_rel") and self.acquiring}
        self._pending: list[tuple[Op, Array, Array]] = []
        self._events: list[_Event] = []
        self._acquired: dict[int, dict[int, int]] = defaultdict(dict)
        self._released: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._knowledge: dict[int, dict[int, int]] = {}

    def record(self, op: Op, access: Access, first: int) -> None:
        if op in self.acquiring or op in self.releasing:
            for part in access.parts:
                addresses = part.region.origin + part.offsets() * access.width
                stamps = np.broadcast_to(of_part(first, access, part), addresses.shape)
                self._pending.append((op, stamps.reshape(-1), addresses.reshape(-1)))

    def _index(self) -> None:
        for op, stamps, addresses in self._pending:
            acquires, releases = op in self.acquiring, op in self.releasing
            for stamp, block, address in zip(
                stamps.tolist(), self.stamps.blocks[stamps].tolist(), addresses.tolist()
            ):
                self._events.append(_Event(stamp, block, address, acquires, releases))
                if acquires:
                    self._acquired[block][address] = stamp
                    self._knowledge.pop(block, None)
                if releases:
                    self._released[block][address].append(stamp)
        self._pending.clear()

    def before(self, stamp: int, block: int) -> bool:
        """Whether the access with this stamp happens before what `block` does now."""
        self._index()
        other = int(self.stamps.blocks[stamp])
        acquired, released = self._acquired[block], self._released[other]
        for address in acquired.keys() & released.keys():
            later = bisect_left(released[address], stamp)
            if later < len(released[address]) and released[address][later] < acquired[address]:
                return True
        return bool(acquired) and stamp <= self._known_to(block).get(other, 0)

    def _known_to(self, block: int) -> dict[int, int]:
        """For each other block, the stamp up to which `block` has heard of it through any chain."""
        if block not in self._knowledge:
            known = self._knowledge[block] = {block: len(self.stamps.blocks)}
            heard_at: set[int] = set()
            for event in reversed(self._events):
                if event.releases and event.address in heard_at:
                    known.setdefault(event.block, event.stamp)
                if event.acquires and event.block in known:
                    heard_at.add(event.address)
        return self._knowledge[block]
