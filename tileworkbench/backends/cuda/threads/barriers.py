"""Removes the barriers that have nothing to wait for, and then what else is unused or repeated."""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable

from ....ir import Block, Function, Op, Trait, ops, thread_ops
from ....ir.rewriter import Replacement, Rewriter, rewrite, rule
from ....ir.thread_ops import SHARED_BYTES, block_shape
from ....passes import Context, Pass
from ....passes.base import count
from ....passes.cse import share
from ....passes.dead_code import remove_dead_code
from ..layouts.relations import UNROLLED
from ..target import number_of, shared_limit
from .lowering import Threaded

Pending = frozenset[Hashable]
"""What threads may have done since the last barrier."""


class _Needed:
    """Follows what is pending through the function, again and again until no loop brings anything new."""

    def __init__(self, function: Threaded) -> None:
        self.function = function
        self.barriers: set[Op] = set()
        self._reaching: dict[tuple[Op, object], Pending] = defaultdict(frozenset)
        """What is pending at the ends of an op's regions, by kind of terminator."""
        self._changed = True
        while self._changed:
            self._changed = False
            self._walk(function.body, frozenset(), {})

    def _walk(self, block: Block, pending: Pending, owners: dict[object, Op]) -> None:
        for op in block.ops:
            if wait := self.function.waits.get(op):
                if op in self.barriers or any(map(wait.on, pending)):
                    self.barriers.add(op)
                    pending = frozenset()
            elif op.spec is ops.if_:
                self._reaching[op, ops.yield_] = frozenset()
                for region in op.regions:
                    self._walk(region, pending, owners | {ops.yield_: op})
                pending = self._reaching[op, ops.yield_]
            elif op.spec.has(Trait.LOOP):
                repeated = self._reaching[op, ops.continue_]
                self._walk(
                    op.regions[0],
                    pending if op.rule == UNROLLED else pending | repeated,
                    {ops.continue_: op, ops.break_: op},
                )
                self._changed |= repeated != self._reaching[op, ops.continue_]
                ended = pending | self._reaching[op, ops.continue_] if op.spec is ops.for_ else frozenset()
                pending = ended | self._reaching[op, ops.break_]
            elif op.spec in owners:
                self._reaching[owners[op.spec], op.spec] |= pending
            if op in self.function.events:
                pending |= {self.function.events[op]}


def remove_barriers(function: Function, context: Context) -> Function:
    assert isinstance(function, Threaded)
    needed = _Needed(function).barriers

    @rule(thread_ops.barrier)
    def drop_barrier(op: Op, rewriter: Rewriter) -> Replacement:
        if op in needed:
            return rewriter.decline(f"This barrier stays: {function.waits[op].reason}")
        rewriter.note("")
        return ()

    if dropped := len(function.waits) - len(needed):
        context.applied(None, f"Removed {count(dropped, 'barrier')} with nothing to wait for")
    fewer = rewrite(function, [drop_barrier], context.remarks)
    body = remove_dead_code(share(fewer, Context()), Context()).body
    group = function.team.blocks_per_group(has_barriers=bool(needed))
    while (
        group > 1 and group * block_shape(function)[SHARED_BYTES] > shared_limit(number_of(context.arch)) // 2
    ):
        group //= 2
    return dataclasses.replace(function, body=body, blocks_per_group=group, waits={}, events={})


PASS = Pass("barriers", "Keeps only the barriers that tokens and shared memory need.", remove_barriers)
