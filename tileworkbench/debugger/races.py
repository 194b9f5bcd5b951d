"""Finds elements that two blocks touch, at least one to write, with nothing to order them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ..interpreter import Batch, Context, Memory
from ..interpreter.access import Access, Part, verb
from ..interpreter.memory import Region
from ..ir import Function, Op, Trait, Value, ops, types
from ..ir.numerics import Array
from .dependence import accesses, address
from .findings import Finding, loc_of
from .history import History
from .ordering import Ordering, is_shared
from .places import access_element, subscript
from .stamps import Stamps, of_part
from .waivers import Waivers

_CONFLICTS = {
    "read": ("write", "atomic write"),
    "write": ("read", "atomic read", "write", "atomic write"),
    "atomic read": ("write",),
    "atomic write": ("read", "write"),
}
_FIX = (
    "Give each block its own elements; or update them with an atomic such as ct.atomic_add; "
    "or hold a lock, taken with ACQUIRE and released with RELEASE order, around both accesses."
)


class Races:
    def __init__(
        self,
        function: Function,
        values: Sequence[bool | int | float],
        context: Context,
        waived: Waivers,
    ) -> None:
        self.context, self.waived = context, waived
        self.stamps = Stamps()
        self.ordering = Ordering(function, self.stamps)
        writing = [op for op in function.ops if op.spec.has(Trait.WRITES) and context.size > 1]
        plain = [op for op in accesses(function) if not is_shared(op)]
        self.watched = _regions_of(writing, function, values, context.memory)
        """A race needs a write, and an access that is not atomic."""
        self.watched &= _regions_of(plain, function, values, context.memory)
        self.histories: dict[tuple[Region, int], History] = {}
        self.found: dict[frozenset[Op], tuple[Region, Finding]] = {}
        """By the ops that race. A region is watched until it has a race that is not waived."""

    def accessing(self, op: Op, batch: Batch, access: Access) -> None:
        writes = op.spec.has(Trait.WRITES)
        parts = [part for part in access.parts if part.region in self.watched]
        if not parts and not self.ordering.concerns(op):
            return
        kind = "atomic " * is_shared(op) + ("write" if writes else "read")
        first = self.stamps.issue(op, batch)
        self.ordering.record(op, access, first)
        # Where all the blocks load the same tile, two of them stand for the rest.
        for lane in {0, len(batch) - access.shape[0]}:
            for part in parts:
                if part.region in self.watched:
                    self._touch(kind, access, part, first + lane)

    def _touch(self, kind: str, access: Access, part: Part, first: int) -> None:
        if (key := (part.region, access.element.bits)) not in self.histories:
            self.histories[key] = History(*key, part.partition)
        history = self.histories[key]
        cells = history.cells(part)
        mine = of_part(first, access, cells)
        for earlier_kind in _CONFLICTS[kind]:
            for stamps in history.stamps.get(earlier_kind, ()):
                if self._check(access, part, _per_box(cells.read(stamps)), mine):
                    return
        latest = history.notes(kind, 0)
        displaced = [] if kind == "write" else [_per_box(cells.read(latest)), mine]
        cells.write(latest, mine)
        # Lanes that touch one element at once overwrite each other's stamps.
        winner = mine if len(mine) == 1 else _per_box(cells.read(latest))
        for stamps in displaced:
            if (other := self._of_other_blocks(stamps, winner)).any():
                _write_where(cells, history.notes(kind, 1), other, stamps)
        if kind == "write":
            self._check(access, part, winner, mine)
            for stamps in (*history.stamps.get("read", ()), *history.stamps.get("atomic read", ())):
                cells.write(stamps, 0)

    def _of_other_blocks(self, stamps: Array, mine: Array) -> Array:
        candidates = (stamps != 0) & (stamps != mine)
        blocks = self.stamps.blocks
        return candidates & (blocks.take(stamps) != blocks.take(mine)) if candidates.any() else candidates

    def _check(self, access: Access, part: Part, earlier: Array, mine: Array) -> bool:
        """Reports the first of these accesses that is not ordered after the earlier one."""
        clashes = self._of_other_blocks(earlier, mine)
        if not clashes.any():
            return False
        pairs = (earlier.astype(np.int64) << 32 | mine)[clashes]
        distinct, firsts = np.unique(pairs, return_index=True)
        for pair, position in zip(distinct.tolist(), firsts.tolist()):
            theirs, ours = divmod(pair, 1 << 32)
            racing = frozenset(map(self.stamps.op, (theirs, ours)) if self.found else ())
            if racing not in self.found and not self.ordering.before(theirs, int(self.stamps.blocks[ours])):
                where = (*np.argwhere(clashes)[position].tolist(), *[0] * len(part.extents))[
                    : 1 + len(part.extents)
                ]
                finding = self._finding(access, part, where, theirs, ours)
                self.found[frozenset(map(self.stamps.op, (theirs, ours)))] = part.region, finding
                if finding not in self.waived:
                    self.watched.remove(part.region)
                    return True
        return False

    def _finding(self, access: Access, part: Part, where: tuple[int, ...], theirs: int, ours: int) -> Finding:
        def blame(stamp: int) -> tuple[bool, bool]:
            return not is_shared(self.stamps.op(stamp)), self.stamps.op(stamp).spec.has(Trait.WRITES)

        guilty, other = (ours, theirs) if blame(ours) >= blame(theirs) else (theirs, ours)
        op, other_op = self.stamps.op(guilty), self.stamps.op(other)
        block, other_block = (self.context.position(self.stamps.blocks[stamp]) for stamp in (guilty, other))
        offset = int(part.origins[where[0]]) + sum(i * stride for i, stride in zip(where[1:], part.strides))
        element = access_element(access, part, where)
        problem = (
            f"This {verb(op)} on line {loc_of(op).line} races with the {verb(other_op)} on line "
            f"{loc_of(other_op).line} in block {other_block}: both touch "
            f"{subscript(part.region, offset * access.width)}, and nothing orders them"
        )
        return Finding("race", loc_of(op), problem, _FIX, block, element, (loc_of(other_op),))


def _per_box(stamps: Array) -> Array:
    """One stamp for each box if every box has just one, which makes all later steps cheap."""
    corner = stamps[:, *[slice(1)] * (stamps.ndim - 1)]
    return corner if corner.size < stamps.size and (stamps == corner).all() else stamps


def _write_where(part: Part, notes: Array, chosen: Array, stamps: Array) -> None:
    chosen, stamps = np.broadcast_arrays(chosen, stamps)
    if chosen.size == len(chosen):
        boxes = chosen.reshape(-1)
        Part(part.region, part.rows, part.origins[boxes], part.extents, part.strides).write(
            notes, stamps[boxes]
        )
    else:
        notes[part.offsets()[chosen]] = stamps[chosen]


def _regions_of(
    memory_ops: Iterable[Op], function: Function, values: Sequence[bool | int | float], memory: Memory
) -> set[Region]:
    """The regions that these memory ops may touch."""
    given = dict(zip(function.params, values))
    pending: list[Value] = [address(op) for op in memory_ops]
    seen, regions = set(pending), set()
    while pending:
        value = pending.pop()
        source = function.definitions.get(value)
        if value in given:
            regions.add(memory.region_at(int(given[value])))
        elif source is None or not source.spec.pure or source.spec is ops.int_to_ptr:
            return set(memory.regions)
        else:
            fresh = [v for v in source.operands if v not in seen and _addresses(v)]
            seen.update(fresh)
            pending += fresh
    return {region for region in regions if region}


def _addresses(value: Value) -> bool:
    return not isinstance(value.type, types.TileType) or isinstance(value.type.element, types.Pointer)
