"""Runs a grid in cache-sized batches.

A batch splits at a branch on which its lanes disagree, and the parts merge where their paths meet,
so no lane enters a branch that it does not take. Lanes that wait for another block step aside.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from ..ir import Function, Value, types
from ..ir.numerics import Array, held_dtype, representable
from ..ir.thread_ops import SHARED_BYTES, THREADS, block_shape
from .batch import Batch, merge
from .context import Context
from .loops import deadlock
from .program import Program, Segment
from .shared_memory import SharedMemory

_BATCH_ELEMENTS = 1 << 18
"""How many elements the largest tile of a batch should have."""
_MOST_LANES = 8192
_MOST_WAITING_LANES = 256
"""Blocks that queue for one lock retry together, which costs the square of their number."""

# Freeing one large, untouched buffer teaches glibc to keep freed tiles for the next batch. Otherwise it
# hands their pages back to the system each time, which can cost several times the arithmetic.
np.empty(30 << 20, np.uint8)

_programs: WeakKeyDictionary[Function, Program] = WeakKeyDictionary()


def execute(
    function: Function,
    values: Sequence[bool | int | float],
    context: Context,
    blocks: Sequence[int] | None = None,
) -> None:
    """Runs the numbered `blocks` of the context's grid; by default, all of them."""
    if len(values) != len(function.params):
        raise TypeError(f"{function.name} takes {len(function.params)} flat parameters, not {len(values)}")
    program = _programs.get(function) or _programs.setdefault(function, Program(function))
    most = _MOST_WAITING_LANES if program.synchronises else _MOST_LANES
    lanes = min(max(_BATCH_ELEMENTS // program.largest_tile, 1), most)
    numbers = range(context.size) if blocks is None else blocks
    if shape := block_shape(function):
        context.threads, lanes = shape[THREADS], max(lanes // shape[THREADS], 1)
        at_once = context.size if program.synchronises or blocks is not None else lanes
        context.shared = SharedMemory(at_once, shape[SHARED_BYTES])
    with np.errstate(all="ignore"):
        arguments = {p: _argument(p, value, context) for p, value in zip(function.params, values)}
        batches = (
            Batch(_begin(numbers[start : start + lanes], context), dict(arguments))
            for start in range(0, len(numbers), lanes)
        )
        try:
            _Scheduler(program, context).run(batches)
        finally:
            context.printer.flush()


def _begin(blocks: Sequence[int], context: Context) -> Array:
    """Gives these blocks fresh shared memory, and returns their lanes."""
    numbers = np.array(blocks, np.int64)
    if context.shared.size:
        context.shared.begin(numbers % context.shared.slots)
    return (numbers[:, None] * context.threads + np.arange(context.threads)).reshape(-1)


def _argument(parameter: Value, value: bool | int | float, context: Context) -> Array:
    element = parameter.type.element
    if isinstance(element, types.Pointer):
        return context.memory.pointers(np.array([value], np.int64))
    return np.array([representable(value, element)], held_dtype(element))


class _Scheduler:
    def __init__(self, program: Program, context: Context) -> None:
        self.program = program
        self.context = context
        self.ready: dict[int, list[Batch]] = {}
        """Batches that can run, by the order of the segment they have reached."""
        self.stuck: list[tuple[Segment, Batch, int]] = []
        """Batches that wait for memory to change from the version that they last saw."""
        self.resting: list[tuple[Segment, Batch]] = []

    def run(self, unstarted: Iterator[Batch]) -> None:
        while self._wake() or self._admit(next(unstarted, None)):
            while self.ready:
                segment = self.program.segments[min(self.ready)]
                self._advance(segment, merge(self.ready.pop(segment.order), segment.live))
            self.context.printer.flush()
        if self.stuck:
            segment, batch, _ = min(self.stuck, key=lambda entry: entry[1].blocks.min())
            assert segment.loop is not None
            raise deadlock(segment.loop, batch, self.context)

    def _wake(self) -> bool:
        """Readies the stuck batches that have something new to see."""
        waiting, self.stuck = self.stuck, []
        for segment, batch, version in waiting:
            if version == self.context.memory.version:
                self.stuck.append((segment, batch, version))
            else:
                self._send(segment.next, batch)
        return bool(self.ready)

    def _admit(self, fresh: Batch | None) -> bool:
        """Readies the next batch of the grid, and those that only paused to be fair."""
        if fresh is not None:
            self._send(self.program.entry, fresh)
        while self.resting:
            segment, batch = self.resting.pop()
            self._send(segment.next, batch)
        return bool(self.ready)

    def _send(self, segment: Segment | None, batch: Batch) -> None:
        if segment is not None:
            self.ready.setdefault(segment.order, []).append(batch)

    def _advance(self, segment: Segment, batch: Batch) -> None:
        """Runs one segment and sends the lanes on."""
        context, values, shadows = self.context, batch.values, batch.shadows
        if context.deadline is not None and time.monotonic() > context.deadline:
            raise TimeoutError("The kernel ran past its time limit on the interpreter")
        computed = context.monitor.computed
        for instruction in segment.instructions:
            instruction.step(batch, context)
            if instruction.op is not None:
                computed(instruction.op, batch)
            for value in instruction.dead:
                del values[value]
                if shadows:
                    shadows.pop(value, None)

        if segment.pause == "stuck":
            self.stuck.append((segment, batch, context.memory.version))
        elif segment.pause:
            self.resting.append((segment, batch))
        elif segment.condition is None:
            self._send(segment.next, batch)
        else:
            condition = values[segment.condition]
            agreeing = np.count_nonzero(condition)
            if agreeing in (0, len(condition)):
                self._send(segment.next if agreeing else segment.otherwise, batch)
                return
            for target, chosen in (segment.next, condition), (segment.otherwise, ~condition):
                assert target is not None
                self._send(target, batch.take(np.flatnonzero(chosen), target.live))
