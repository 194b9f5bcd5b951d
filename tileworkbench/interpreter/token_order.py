"""Checks that tokens order what they must, which a run alone cannot show: here, ops always run in order.

While the kernel runs, `TokenOrder` notes the path that a few blocks take and the elements that they touch.
It then follows the tokens along each path. A token is the set of operations that it waits for, held as bits.
"""

import contextlib
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..ir import Block, Function, Op, OpSpec, Trait, Value, ops, types
from ..ir.numerics import Array
from .access import Access, Part, verb
from .batch import Batch, element_of
from .context import Monitor
from .memory import Region

BLOCKS, EVENTS = 8, 2048
"""How many blocks are followed, and for how many branches, iterations and accesses each."""


class Gap(NamedTuple):
    """`later` must wait for `earlier`, but no chain of tokens leads from one to the other."""

    earlier: Op
    later: Op
    reason: str

    def __str__(self) -> str:
        return f"{_name(self.later)} does not wait for {_name(self.earlier)}, though {self.reason}"


def _name(op: Op) -> str:
    noun = verb(op) if op.spec.has(Trait.READS | Trait.WRITES) else op.spec.name.removesuffix("_tko")
    return f"the {noun} at line {op.loc.line}" if op.loc else f"a {noun}"


@dataclass
class _Elements:
    """What one block's access touches in one array."""

    part: Part

    @cached_property
    def bounds(self) -> tuple[int, int]:
        below, above = self.part.reach()
        return int(self.part.origins.min()) - below, int(self.part.origins.max()) + above

    def overlaps(self, other: "_Elements") -> bool:
        (low, high), (other_low, other_high) = self.bounds, other.bounds
        if high < other_low or other_high < low:
            return False
        return bool(np.isin(self.part.offsets(), other.part.offsets()).any())


class TokenOrder(Monitor):
    """A monitor for a run of `function` on a grid of `size` blocks. A stage without tokens yet passes."""

    def __init__(self, function: Function, size: int) -> None:
        self._function = function
        ordered = any(op.spec is ops.make_token for op in function.ops)
        chosen = np.linspace(0, size - 1, min(size, BLOCKS) if ordered else 0).round()
        self._paths: dict[int, deque[tuple[Op, Any]]] = {int(block): deque() for block in chosen}

    def _followed(self, batch: Batch) -> Iterator[tuple[int, deque[tuple[Op, Any]]]]:
        for block, path in self._paths.items():
            if len(path) < EVENTS and (here := batch.blocks == block).any():
                yield int(here.argmax()), path

    def entering(self, op: Op, batch: Batch) -> None:
        for lane, path in self._followed(batch):
            path.append((op, op.spec is ops.if_ and element_of(batch.values[op["condition"]], lane)))

    def iterating(self, op: Op, batch: Batch) -> None:
        for _, path in self._followed(batch):
            path.append((op, True))

    def accessing(self, op: Op, batch: Batch, access: Access) -> None:
        for lane, path in self._followed(batch):
            touched = []
            # The language takes arrays not to overlap, so one that is passed twice needs no order.
            for part in (part for part in access.parts if len(part.region.layouts) == 1):
                origins: Array = part.origins[access.lanes(part) == (lane if access.shape[0] > 1 else 0)]
                if len(origins):
                    touched.append(
                        _Elements(Part(part.region, part.rows, origins, part.extents, part.strides))
                    )
            path.append((op, touched))

    def gap(self) -> Gap | None:
        """The first missing order. Call it once, after the run."""
        gaps = (gap for path in self._paths.values() for gap in _Replay(path).gaps(self._function))
        return next(gaps, None)


class _PathEnds(Exception):
    """The block was followed no further."""


@dataclass
class _Replay:
    path: deque[tuple[Op, Any]]
    tokens: dict[Value, int] = field(default_factory=dict)
    done: list[Op] = field(default_factory=list)
    """The operations so far. An operation's position is its bit."""
    groups: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    touched: dict[tuple[Region, bool], list[tuple[int, _Elements]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """The reads, and the writes, of each array."""
    found: list[Gap] = field(default_factory=list)

    def gaps(self, function: Function) -> list[Gap]:
        with contextlib.suppress(_PathEnds):
            self.block(function.body)
        return self.found

    def event(self) -> Any:
        if self.found or not self.path:
            raise _PathEnds
        return self.path.popleft()[1]

    def assign(self, targets: tuple[Value, ...], tokens: list[int]) -> None:
        self.tokens.update(zip((value for value in targets if value.type == types.token), tokens))

    def read(self, op: Op) -> list[int]:
        return [self.tokens[value] for value in op.operands if value.type == types.token]

    def block(self, block: Block) -> tuple[OpSpec, list[int]]:
        """How control leaves the block, and with which tokens."""
        for op in block.ops[:-1]:
            if op.spec is ops.if_ or op.spec.has(Trait.LOOP):
                branches = op.spec is ops.if_
                end, tokens = self.block(op.regions[not self.event()]) if branches else self.loop(op)
                if end is not ops.yield_:
                    return end, tokens
                self.assign(op.results, tokens)
            elif op.results and op.results[-1].type == types.token:
                waits = 0
                for token in self.read(op):
                    waits |= token
                self.tokens[op.results[-1]] = waits if op.spec.pure else waits | self.operation(op, waits)
        return block.terminator.spec, self.read(block.terminator)

    def loop(self, op: Op) -> tuple[OpSpec, list[int]]:
        self.event()
        end, tokens = ops.continue_, self.read(op)
        while end is ops.continue_ and self.path and self.path[0] == (op, True):
            self.event()
            self.assign(op.regions[0].args, tokens)
            end, tokens = self.block(op.regions[0])
        return end if end is ops.return_ else ops.yield_, tokens

    def operation(self, op: Op, waits: int) -> int:
        """Checks one operation against all before it, and gives its bit."""
        position, order, writes = len(self.done), op.get("order", "weak"), op.spec.has(Trait.WRITES)
        for elements in self.event() if op.spec.has(Trait.READS | Trait.WRITES) else ():
            region = elements.part.region
            for earlier, other in self.touched[region, True] + (
                self.touched[region, False] if writes else []
            ):
                if not waits >> earlier & 1 and elements.overlaps(other):
                    reason = f"both touch the same elements of `{region.name}`"
                    self.found.append(Gap(self.done[earlier], op, reason))
                    break
            self.touched[region, writes].append((position, elements))

        prints = op.spec is ops.print_tko and op["token"] is not None
        acquires = order in ("acquire", "acq_rel") or op.spec is ops.gdc_wait_tko
        # Each rule: whether this op must wait for the rule's group, and whether it joins that group.
        for reason, bound, member in (
            ("all that follows an acquire must", op.spec is not ops.print_tko, acquires),
            ("a release must follow every access", order in ("release", "acq_rel"), "order" in op.attrs),
            ("atomic operations keep their order", order != "weak", order != "weak"),
            ("prints keep their order", prints, prints),
        ):
            if bound and (missed := self.groups[reason] & ~waits):
                self.found.append(Gap(self.done[missed.bit_length() - 1], op, reason))
            self.groups[reason] |= member << position
        self.done.append(op)
        return 1 << position
