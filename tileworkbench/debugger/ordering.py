"""Whether one block's access happens before another's, through a chain of releases and acquires."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ..interpreter.access import Access
from ..ir import Function, Op
from ..ir.numerics import Array
from .stamps import Stamps, of_part


def is_shared(op: Op) -> bool:
    """Whether a memory op is atomic as seen from other blocks."""
    return op.get("order", "weak") != "weak" and op["scope"] != "tl_blk"


class Ordering:
    """A log of the atomics, which is only indexed when two accesses turn out to conflict."""

    def __init__(self, function: Function, stamps: Stamps) -> None:
        self.stamps = stamps
        shared = [op for op in function.ops if is_shared(op)]
        # An acquire whose result nobody looks at may as well run first, so it orders nothing.
        looked_at = [op for op in shared if len(op.results) == 2 and op.result in function.users]
        self.acquiring = {op for op in looked_at if op["order"] in ("acquire", "acq_rel")}
        self.releasing = {op for op in shared if op["order"] in ("release", "acq_rel") and self.acquiring}
        self._log: list[tuple[Op, Array, Array]] = []
        self._indexed = 0
        self._acquired: dict[int, dict[int, int]] = defaultdict(dict)
        self._released: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._knowledge: dict[int, dict[int, int]] = {}

    def concerns(self, op: Op) -> bool:
        return op in self.acquiring or op in self.releasing

    def record(self, op: Op, access: Access, first: int) -> None:
        if self.concerns(op):
            for part in access.parts:
                addresses = part.region.origin + part.offsets() * access.width
                stamps = np.broadcast_to(of_part(first, access, part), addresses.shape)
                self._log.append((op, stamps.reshape(-1), addresses.reshape(-1)))

    def _events(self, stamps: Array, addresses: Array) -> Iterator[tuple[int, int, int]]:
        return zip(stamps.tolist(), self.stamps.blocks[stamps].tolist(), addresses.tolist())

    def _index(self) -> None:
        for op, stamps, addresses in self._log[self._indexed :]:
            for stamp, block, address in self._events(stamps, addresses) if op in self.acquiring else ():
                self._acquired[block][address] = stamp
            for stamp, block, address in self._events(stamps, addresses) if op in self.releasing else ():
                self._released[block][address].append(stamp)
            self._knowledge.clear()
        self._indexed = len(self._log)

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
            for op, stamps, addresses in reversed(self._log):
                acquires, releases = op in self.acquiring, op in self.releasing
                for stamp, other, address in self._events(stamps[::-1], addresses[::-1]):
                    if releases and address in heard_at:
                        known.setdefault(other, stamp)
                    if acquires and other in known:
                        heard_at.add(address)
        return self._knowledge[block]
