"""The bookkeeping of loops: counting for `for`, and for `while`, noticing that a block only waits."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..analysis.polling import polls
from ..ir import Block, Op, Trait, Value, ops, types
from ..ir.numerics import Array, unsigned
from .batch import Batch, element_of, first_true
from .context import Context
from .faults import Fault

_TURN = 256
"""The iterations after which a loop that talks to other blocks lets them run."""


class Counter:
    """The induction variable of a `for`, and `more`: whether each lane has another iteration to run."""

    def __init__(self, op: Op) -> None:
        self.op = op
        self.value = op.regions[0].args[0]
        self.more = Value(types.tile(types.i1))

    def start(self, batch: Batch, context: Context) -> None:
        lower, upper, step = (batch.values[value] for value in self.op.operands[:3])
        if self.op["unsigned"]:
            lower, upper, step = unsigned(lower), unsigned(upper), unsigned(step)
        more = lower < upper
        if (endless := more & (step <= 0)).any():
            lane, _ = first_true(endless)
            problem = f"This loop never ends: its step is {element_of(step, lane)}"
            context.fault("no-progress", self.op, batch, lane, problem, "A range's step must be positive.")
            more = more & ~endless
        batch.values[self.more] = more

    def advance(self, batch: Batch, context: Context) -> None:
        values = batch.values
        counter, step = values[self.value], values[self.op["step"]]
        # The distance left cannot overflow, as the next value of the counter can.
        values[self.more] = unsigned(values[self.op["upper"]] - counter) > unsigned(step)
        values[self.value] = counter + step


class Progress:
    """Watches a `while` loop.

    An iteration that changes neither memory nor any variable that steers the loop will repeat itself
    until another block changes memory; such a lane is `stuck`.
    """

    def __init__(self, op: Op) -> None:
        self.op = op
        self.polls = polls(op)
        self.steering = _steering(op)
        self.before = tuple(Value(value.type) for value in self.steering)
        self.version, self.count = Value(types.tile(types.i64)), Value(types.tile(types.i64))
        self.stuck, self.turn_over = Value(types.tile(types.i1)), Value(types.tile(types.i1))

    def start(self, batch: Batch, context: Context) -> None:
        batch.values[self.count] = np.zeros(1, np.int64)

    def remember(self, batch: Batch, context: Context) -> None:
        batch.values[self.version] = np.array([context.memory.version])
        batch.values.update(zip(self.before, [batch.values[value] for value in self.steering]))

    def compare(self, batch: Batch, context: Context) -> None:
        values = batch.values
        stuck = values[self.version] == context.memory.version
        for old, new in zip(self.before, self.steering):
            if stuck.any():
                stuck = stuck & _unchanged(values[old], values[new])
        if context.threads > 1:
            blocks = batch.blocks // context.threads
            stuck = ~np.isin(blocks, blocks[~batch.spread(stuck)])
        values[self.stuck] = stuck
        values[self.count] = count = values[self.count] + 1
        values[self.turn_over] = count % _TURN == 0
        if context.max_iterations is not None and count.max() >= context.max_iterations:
            problem = f"This loop is still running after {context.max_iterations:,} iterations"
            fix = "Check that its condition can become false, or raise max_iterations."
            raise Fault("no-progress", self.op, problem, fix, context.position(batch.blocks[count.argmax()]))


def deadlock(loop: Op, batch: Batch, context: Context) -> Fault:
    """The fault of blocks that are stuck in a loop when no other block is left to run."""
    if any(op.spec.has(Trait.READS) for op in loop.regions[0].walk()):
        problem = "This loop never ends: it waits for a change in memory, and no block is left to make one"
        fix = "Release the lock, or set the flag, on every path; and check its value at launch."
    else:
        problem = "This loop never ends: an iteration changes nothing that its condition depends on"
        fix = "Update the condition's variables on every path through the loop."
    return Fault("no-progress", loop, problem, fix, context.position(batch.blocks.min()))


def _unchanged(old: Array, new: Array) -> Array:
    same = (old == new) | ((old != old) & (new != new))
    return same.reshape(len(same), -1).all(axis=1)


def _own_ops(block: Block) -> Iterator[Op]:
    """The ops of a loop's body and of its branches, without those of inner loops and reductions."""
    for op in block.ops:
        yield op
        if op.spec is ops.if_:
            for region in op.regions:
                yield from _own_ops(region)


def _steering(loop: Op) -> tuple[Value, ...]:
    """The carried values that can affect a branch or memory. A mere count of attempts is not one."""
    body = loop.regions[0]
    sources: dict[Value, list[Value]] = {}
    pending: list[Value] = []
    for op in _own_ops(body):
        if op.spec.pure:
            sources.update((result, list(op.operands)) for result in op.results)
        elif op.spec is ops.continue_:
            for argument, value in zip(body.args, op.operands):
                sources.setdefault(argument, []).append(value)
        elif op.spec is ops.if_:
            pending += op.operands
            exits = [region.terminator for region in op.regions if region.terminator.spec is ops.yield_]
            sources.update(
                (result, [end.operands[i] for end in exits]) for i, result in enumerate(op.results)
            )
        elif not op.spec.has(Trait.TERMINATOR):
            pending += op.operands
            pending += [value for region in op.regions for inner in region.walk() for value in inner.operands]
    reached: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in reached:
            reached.add(value)
            pending += sources.get(value, ())
    return tuple(value for value in body.args if value in reached and value.type != types.token)
