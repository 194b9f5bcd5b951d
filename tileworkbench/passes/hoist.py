"""Moves work that is the same in every iteration out of loops, never making it run where it would not have.

It follows tokens: a load that an iteration's store could affect takes a token from the loop, and so stays.
"""

from functools import cached_property

from ..analysis.ranges import Ranges
from ..ir import Block, Function, Op, Trait, Value, ops
from ..ir.edit import exits, with_body, with_ops, with_regions
from .base import Context, Pass, count


def _nested(op: Op) -> list[Op]:
    return [op, *(inner for region in op.regions for inner in region.walk())]


def _movable(op: Op) -> bool:
    if op.spec.has(Trait.READS):
        return op["order"] == "weak" and op["token"] is not None
    return not op.spec.has(Trait.WRITES | Trait.EFFECT) and op.spec is not ops.loop


def _may_leave(op: Op) -> bool:
    """Whether a branch may skip the rest of the iteration."""
    return op.spec is ops.if_ and any(True for region in op.regions for _ in exits(region))


def _may_stop(op: Op) -> bool:
    """Whether what follows may rely on this op having let control through."""
    return op.spec in (ops.assert_, ops.loop)


class _Hoister:
    def __init__(self, function: Function, context: Context) -> None:
        self.function = function
        self.context = context

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.function)

    def risky(self, op: Op) -> bool:
        """Whether the op is undefined for some of the operands that it might get."""
        if not op.spec.has(Trait.UNDEFINED):
            return False
        if op.spec in (ops.divi, ops.remi):
            return self.ranges[op["rhs"]].low <= 0
        if op.spec is ops.extract:
            axes = zip(op["indices"], op["source"].type.shape, op.result.type.shape)
            return not all(self.ranges[i].low >= 0 and self.ranges[i].high < n // m for i, n, m in axes)
        return True

    def block(self, block: Block) -> Block:
        done: list[Op] = []
        for op in block.ops:
            if op.regions:
                op = with_regions(op, [self.block(region) for region in op.regions])
                if op.spec.has(Trait.LOOP):
                    done += self.loop(op)
                    continue
            done.append(op)
        return with_ops(block, done)

    def loop(self, loop: Op) -> list[Op]:
        """The ops that take the loop's place."""
        [body] = loop.regions
        varying: set[Value] = set(body.args)
        hoisted: list[Op] = []
        staying: list[Op] = []
        reached = True
        for op in body.ops[:-1]:
            parts, leaves = _nested(op) if op.regions else [op], _may_leave(op)
            moves = not leaves and all(varying.isdisjoint(part.operands) and _movable(part) for part in parts)
            if moves and any(map(self.risky, parts)) and not (reached and self.ranges.runs(loop)):
                why = "the loop may run zero times" if reached else "an iteration may end before it"
                self.context.declined(
                    op, f"This {op.spec.name} is the same in every iteration, but stays: {why}"
                )
                moves = False
            if moves:
                hoisted.append(op)
            else:
                staying.append(op)
                varying.update(op.results)
                reached = reached and not leaves and not any(map(_may_stop, parts))
        if not hoisted:
            return [loop]
        loop = with_regions(loop, [with_ops(body, [*staying, body.terminator])])
        self.context.applied(loop, f"Moved {count(len(hoisted), 'op')} out of this loop")
        for op in hoisted:
            if op.spec.has(Trait.READS):
                self.context.applied(op, "This load now runs once, before the loop, which cannot change it")
        return [*hoisted, loop]


def hoist(function: Function, context: Context) -> Function:
    return with_body(function, _Hoister(function, context).block(function.body))


PASS = Pass("hoist", "Moves work that is the same in every iteration out of its loop.", hoist)
