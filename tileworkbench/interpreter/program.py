"""A function flattened into straight runs of steps, so that a batch can stop and resume anywhere."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..analysis.polling import waits_for_blocks
from ..ir import Block, Function, Op, Trait, Value, ops, types
from .combining import captured
from .context import Step
from .loops import Counter, Progress
from .steps import prepare


@dataclass(slots=True)
class Instruction:
    step: Step
    reads: tuple[Value, ...]
    writes: tuple[Value, ...]
    op: Op | None = None
    """`None` for the bookkeeping of control flow."""
    dead: tuple[Value, ...] = ()
    """Values not needed afterwards. Dropping them at once keeps the working set in the cache."""


@dataclass(eq=False, slots=True)
class Segment:
    """Instructions, then a jump: to `next`, or for lanes whose `condition` is false, to `otherwise`."""

    order: int = -1
    """Its place in the source. Earlier segments run first, so lanes meet again where their paths do."""
    instructions: list[Instruction] = field(default_factory=list)
    next: Segment | None = None
    condition: Value | None = None
    otherwise: Segment | None = None
    pause: Literal["stuck", "turn over"] | None = None
    """Why lanes that get here let others run before they go on."""
    loop: Op | None = None
    live: frozenset[Value] = frozenset()


class _Exit(NamedTuple):
    """Where a terminator goes, and the values that take its operands."""

    segment: Segment
    values: Sequence[Value]


def _data(values: Iterable[Value]) -> tuple[Value, ...]:
    return tuple(value for value in values if not isinstance(value.type, types.TokenType))


class Program:
    def __init__(self, function: Function) -> None:
        self.segments: list[Segment] = []
        self.entry = self._begin(Segment())
        self._block(function, function.body, {})
        _find_live_values(self.segments)
        tiles = (value.type for op in function.ops for value in op.results)
        self.largest_tile = max((type.size for type in tiles if isinstance(type, types.TileType)), default=1)
        self.synchronises = waits_for_blocks(function)

    def _begin(self, segment: Segment) -> Segment:
        segment.order = len(self.segments)
        self.segments.append(segment)
        return segment

    def _add(
        self, step: Step, reads: Iterable[Value], writes: Iterable[Value] = (), op: Op | None = None
    ) -> None:
        self.segments[-1].instructions.append(Instruction(step, _data(reads), _data(writes), op))

    def _jump(self, to: Segment, targets: Sequence[Value] = (), sources: Sequence[Value] = ()) -> None:
        if written := _data(targets):
            read = _data(sources)
            self._add(lambda batch, context: batch.assign(written, read), read, written)
        self.segments[-1].next = to

    def _branch(self, condition: Value, if_true: Segment, if_false: Segment) -> None:
        current = self.segments[-1]
        current.condition, current.next, current.otherwise = condition, if_true, if_false

    def _block(self, function: Function, block: Block, exits: dict[object, _Exit]) -> None:
        for op in block.ops[:-1]:
            if op.spec is ops.if_ or op.spec.has(Trait.LOOP):
                self._add(_notify("entering", op), op.operands)
                build = self._if if op.spec is ops.if_ else self._while if op.spec is ops.loop else self._for
                build(function, op, exits)
            else:
                reads = (*op.operands, *captured(op)) if op.regions else op.operands
                self._add(prepare(op, function), reads, op.results, op)
        if block.terminator.spec is not ops.return_:
            self._jump(*exits[block.terminator.spec], block.terminator.operands)

    def _if(self, function: Function, op: Op, exits: dict[object, _Exit]) -> None:
        arms, after = (Segment(), Segment()), Segment()
        self._branch(op["condition"], *arms)
        for arm, region in zip(arms, op.regions):
            self._begin(arm)
            self._block(function, region, {**exits, ops.yield_: _Exit(after, op.results)})
        self._begin(after)

    def _body(
        self, function: Function, op: Op, carried: Sequence[Value], end: Segment, after: Segment
    ) -> None:
        self._add(_notify("iterating", op), op.regions[0].args)
        exits: dict[object, _Exit] = {
            ops.continue_: _Exit(end, carried),
            ops.break_: _Exit(after, op.results),
        }
        self._block(function, op.regions[0], exits)
        self._begin(end)

    def _for(self, function: Function, op: Op, exits: dict[object, _Exit]) -> None:
        test, body, end, done, after = (Segment() for _ in range(5))
        counter, arguments = Counter(op), op.regions[0].args
        self._add(counter.start, op.operands[:3], [counter.more])
        self._jump(test, arguments, [op["lower"], *op["values"]])
        self._begin(test)
        self._branch(counter.more, body, done)
        self._begin(body)
        self._body(function, op, arguments[1:], end, after)
        self._add(counter.advance, [counter.value, op["upper"], op["step"]], [counter.value, counter.more])
        self._jump(test)
        self._begin(done)
        self._jump(after, op.results, arguments[1:])
        self._begin(after)

    def _while(self, function: Function, op: Op, exits: dict[object, _Exit]) -> None:
        body, end, moving, after = (Segment() for _ in range(4))
        stuck, turn_over = Segment(pause="stuck", loop=op), Segment(pause="turn over", loop=op)
        watch, arguments = Progress(op), op.regions[0].args
        self._add(watch.start, (), [watch.count])
        self._jump(body, arguments, op["values"])
        # These come before the body, so that lanes step aside before any other lane changes memory.
        for pause in stuck, turn_over:
            self._begin(pause)
            self._jump(body)
        self._begin(body)
        self._add(watch.remember, watch.steering, [watch.version, *watch.before])
        self._body(function, op, arguments, end, after)
        state = [watch.version, watch.count, *watch.before, *watch.steering]
        self._add(watch.compare, state, [watch.count, watch.stuck, watch.turn_over])
        self._branch(watch.stuck, stuck, moving if watch.polls else body)
        if watch.polls:
            self._begin(moving)
            self._branch(watch.turn_over, turn_over, body)
        self._begin(after)


def _notify(hook: str, op: Op) -> Step:
    return lambda batch, context: getattr(context.monitor, hook)(op, batch)


def _find_live_values(segments: Sequence[Segment]) -> None:
    """Fills in what each segment needs on entry, and what each instruction is the last to need."""
    changed = True
    while changed:
        changed = False
        for segment in reversed(segments):
            live = {segment.condition} if segment.condition else set()
            live.update(*(target.live for target in (segment.next, segment.otherwise) if target))
            for instruction in reversed(segment.instructions):
                instruction.dead = tuple({*instruction.reads, *instruction.writes} - live)
                live.difference_update(instruction.writes)
                live.update(instruction.reads)
            if live != segment.live:
                segment.live = frozenset(live)
                changed = len(segments) > 1
