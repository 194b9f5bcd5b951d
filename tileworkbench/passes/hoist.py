"""Moves work that is the same in every iteration out of loops, never making it run where it would not have.

It follows tokens: a load that an iteration's store could affect takes a token from the loop, and so stays.
"""

from functools import cached_property

from ..analysis.ranges import Ranges
from ..ir import Block, Builder, Function, Op, Trait, Value, ops
from ..ir.edit import exits, fresh, with_body, with_ops, with_regions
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


def may_stop(op: Op) -> bool:
    """Whether what follows may rely on this op having let control through."""
    return op.spec in (ops.assert_, ops.loop)


class _Hoister:
    def __init__(self, function: Function, context: Context) -> None:
        self.function = function
        self.context = context

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.function)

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

    def invariants(self, loop: Op) -> tuple[list[Op], list[Op]]:
        """The ops that may run before the loop, and those that may only if the loop then runs."""
        [body] = loop.regions
        varying: set[Value] = set(body.args)
        provisional: set[Value] = set()
        free: list[Op] = []
        conditional: list[Op] = []
        reached = True
        for op in body.ops[:-1]:
            parts, leaves = _nested(op) if op.regions else [op], _may_leave(op)
            moves = not leaves and all(varying.isdisjoint(part.operands) and _movable(part) for part in parts)
            risky = moves and any(map(self.ranges.risky, parts))
            if risky and not reached:
                self.decline(op, "an iteration may end before it")
                moves = False
            if not moves:
                varying.update(op.results)
                reached = reached and not leaves and not any(map(may_stop, parts))
            elif (risky and not self.ranges.runs(loop)) or any(
                not provisional.isdisjoint(part.operands) for part in parts
            ):
                conditional.append(op)
                provisional.update(op.results)
            else:
                free.append(op)
        return free, conditional

    def decline(self, op: Op, why: str) -> None:
        if not op.spec.has(Trait.ASSUMES):
            self.context.declined(op, f"This {op.spec.name} is the same in every iteration, but stays: {why}")

    def loop(self, loop: Op) -> list[Op]:
        """The ops that take the loop's place."""
        free, conditional = self.invariants(loop)
        # A branch round the loop is worth it for a tile's load; the back end can look after scalars.
        if not any(op.spec.has(Trait.READS) and op.result.type.size > 1 for op in conditional):
            for op in filter(self.ranges.risky, conditional):
                self.decline(op, "the loop may run zero times")
            conditional = []
        moved = {*free, *conditional}
        if not moved:
            return [loop]
        [body] = loop.regions
        loop = with_regions(loop, [with_ops(body, [op for op in body.ops if op not in moved])])
        self.context.applied(loop, f"Moved {count(len(moved), 'op')} out of this loop")
        for group, when in (free, "before the loop"), (conditional, "before the loop and only if that runs"):
            for op in group:
                if op.spec.has(Trait.READS):
                    self.context.applied(
                        op, f"The loop cannot change what this loads, so it runs once, {when}"
                    )
        return [*free, *(_guarded(conditional, loop) if conditional else [loop])]


def _guarded(preamble: list[Op], loop: Op) -> list[Op]:
    """A branch that runs `preamble` and then the loop, unless the loop's range is empty."""
    outside, taken, skipped = (Builder(loop.loc, "guard-loop", (loop,)) for _ in range(3))
    taken.ops += [*preamble, loop.replace(results=fresh(loop.results))]
    taken.op(ops.yield_, (), taken.ops[-1].results)
    skipped.op(ops.yield_, (), loop["values"])
    sign = "unsigned" if loop["unsigned"] else "signed"
    runs = outside.compare("less_than", loop["lower"], loop["upper"], signedness=sign)
    outside.op(ops.if_, loop.results, runs, regions=(taken.block(), skipped.block()))
    return outside.ops


def hoist(function: Function, context: Context) -> Function:
    return with_body(function, _Hoister(function, context).block(function.body))


PASS = Pass("hoist", "Moves work that is the same in every iteration out of its loop.", hoist)
