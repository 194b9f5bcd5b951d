"""The registers of each tile, in whatever layout an op asks for."""

import contextlib
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ....ir import Block, Op, Value, ops, thread_ops, types
from ....ir.thread_ops import WARP, registers
from ....ir.types import bytes_of
from ....passes import Context
from ..layouts.exchanges import Way, way
from ..layouts.layout import REARRANGING, BitMap, Layout, bits_in, everywhere, log2, source_bits, sums
from ..layouts.masks import Pattern, pattern
from ..layouts.plan import Planned
from ..layouts.relations import computed_anywhere, loop_depths
from ..layouts.steps import SHORT_SPAN
from ..layouts.streams import last_passes
from ..target import number_of, shared_limit
from ..tiles.shapes import resized
from .emitter import Emitter
from .shared import Buffer, Shared

_MOST_EXCHANGED = 32 << 10
"""A larger tile goes through shared memory in parts, so that several blocks still fit on a processor."""
DIVIDED_TOGETHER = 8
"""The quotients that share one test for numbers that are too large or too small for the quick way."""


class Held(NamedTuple):
    layout: Layout
    registers: Value


class Tiles(Emitter):
    """Most ops are lowered where they stand, in their result's layout. Those that only rearrange a tile, and
    tiles that any thread can work out, wait until they are asked for.
    """

    def __init__(self, function: Planned, context: Context) -> None:
        super().__init__(function.team.threads)
        self.function, self.context, self.steps = function, context, function.steps
        self.target = number_of(context.arch)
        signals = function.team.cluster > 1 and not any(loop_depths(function.body).values())
        self.shared = Shared(self, shared_limit(self.target), signals)
        self.free = computed_anywhere(function)
        self.last_passes = last_passes(function)
        self.buffers: dict[Value, Buffer] = {}
        """The tiles that are in shared memory, and in no registers."""
        self._held: ChainMap[Value, tuple[Held, ...]] = ChainMap()

    def region(self, fill: Callable[[], object], args: Sequence[Value] = ()) -> Block:
        with self.apart():
            return super().region(fill, args)

    @contextlib.contextmanager
    def apart(self) -> Iterator[None]:
        """Forgets afterwards what has been computed inside."""
        self._held = self._held.new_child()
        yield
        self._held = self._held.parents

    def home(self, value: Value) -> Layout:
        return self.function.layouts.get(value) or everywhere(self.threads)

    def is_deferred(self, op: Op) -> bool:
        return op.spec in (*REARRANGING, ops.assume) or (
            op.spec.pure and op.result in self.free and op.result.type.size > 1
        )

    def define(self, value: Value, layout: Layout, x: Value) -> Value:
        self._held[value] = (Held(layout, x), *self._held.get(value, ()))
        if x.name is None and (maker := self._made.get(x)) and maker.spec is not ops.constant:
            x.name = value.name
        return x

    def scalar(self, value: Value) -> Value:
        return self.get(value, everywhere(self.threads))

    def get(self, value: Value, layout: Layout) -> Value:
        """Moves elements between threads if it must, so every thread of the block has to get here."""
        varying = {bit: bit for bit in bits_in(self.steps[value].varying)}
        wanted = layout.through(varying)
        for held in self._held.get(value, ()):
            if (have := held.layout.through(varying)).without(()).holds(wanted):
                return self.rearranged(held.registers, have, wanted)
        op, least = self.function.definitions.get(value), wanted.without(())
        if op and self.is_deferred(op):
            x = self.compute(op, least)
        else:
            source = self._held[value][-1]
            x = self.exchange(source.registers, value.type, source.layout.through(varying), least)
        return self.rearranged(self.define(value, least, x), least, wanted)

    def underlying(self, value: Value) -> tuple[Value, BitMap]:
        """The tile that `value` only rearranges, and the map to its bits."""
        bits = {bit: bit for bit in bits_in(value.type.size - 1)}
        while (op := self.function.definitions.get(value)) and op.spec in REARRANGING:
            onwards = source_bits(op)
            value, bits = op["source"], {bit: onwards[to] for bit, to in bits.items() if to in onwards}
        return value, bits

    def any_registers(self, value: Value) -> Held:
        """All of a tile, as it is at hand."""
        layout = self.function.layouts.get(value) or everywhere(self.threads).completed(value.type.size)
        return (
            self._held[value][-1]
            if value in self._held and value not in self.free
            else Held(layout, self.get(value, layout))
        )

    def compute(self, op: Op, layout: Layout) -> Value:
        """The result of an op that needs no other thread, unless its operands do."""
        with self.standing_for(op):
            element = op.result.type.element
            type = registers(element, layout.count)
            if op.spec in REARRANGING:
                return self.get(op["source"], layout.through(source_bits(op)))
            if op.spec is ops.assume:
                return self.get(op["source"], layout)
            if op.spec is ops.iota:
                positions = self.positions(layout)
                widen = ops.exti if element.bits > 32 else ops.trunci
                fields = {"signedness": "unsigned"} if element.bits > 32 else {}
                return positions if element is types.i32 else self.emit(widen, positions, type=type, **fields)
            if op.spec is ops.constant and isinstance(op["value"], tuple):
                return self.emit(thread_ops.lookup, self.positions(layout), type=type, value=op["value"])
            if op.spec is ops.divf and (quotients := self._divide_runs(op, layout)):
                return quotients
            if op.spec is ops.cmpi and (mask := self._compare_distances(op, layout)):
                return mask
            return self.emit(op.spec, *(self.get(x, layout) for x in op.operands), type=type, **op.attrs)

    def _compare_distances(self, op: Op, layout: Layout) -> Value | None:
        """`first + distance < limit` as `distance < limit - first`, with no add for each register."""
        bits, walk = layout.registers, self.steps[op["lhs"]]
        plain = op["predicate"] == "less_than" and op["lhs"].type.element.bits >= 32
        if len(bits) < 2 or not plain or (layout.origin | self.steps[op["rhs"]].varying) & sum(bits):
            return None
        distances = sums(walk.step(bit).value for bit in bits)
        if pattern(op.result, bits, self.steps) is not Pattern.PREFIX or distances[-1] >= SHORT_SPAN:
            return None
        first, limit = (self.get(x, layout.with_registers()) for x in op.operands)
        begins, rest = (
            self.emit(ops.cmpi, first, limit, type=types.tile(types.i1), **op.attrs),
            self.emit(ops.subi, limit, first),
        )
        left = self.select(begins, rest, self.constant(0, rest.type))
        if left.type.element.bits > 32:
            left = resized(
                self, self.with_number(ops.mini, left, SHORT_SPAN, signedness="unsigned"), types.i32
            )
        return self.compare(
            "less_than", self.integers(distances), self.splat(left, layout.count), signedness="unsigned"
        )

    def _divide_runs(self, op: Op, layout: Layout) -> Value | None:
        """A shared divisor needs its reciprocal only once. NVRTC's own division is also slow for a zero."""
        shared = [bit for bit in layout.registers if not bit & self.steps[op["rhs"]].varying]
        run = shared[: log2(DIVIDED_TOGETHER)] if len(shared) > 1 else []
        plain = op.result.type.element is types.f32 and op.attrs == op.spec.defaults
        if layout.count < 4 or not plain or self.context.fast_math:
            return None
        if len(shared) < 2 and self._is_one(op["lhs"]):
            return self.emit(thread_ops.reciprocals, self.get(op["rhs"], layout))
        ordered = layout.leading(run)
        lhs, rhs = self.get(op["lhs"], ordered), self.get(op["rhs"], layout.without(run))
        return self.rearranged(self.emit(thread_ops.divide_runs, lhs, rhs), ordered, layout)

    def _is_one(self, value: Value) -> bool:
        op = self.function.definitions.get(self.underlying(value)[0])
        return op is not None and op.spec is ops.constant and op["value"] == 1

    def exchange(self, x: Value, type: types.TileType, held: Layout, wanted: Layout) -> Value:
        """The registers of `wanted`, from those of a layout with the whole tile, by the cheapest way."""
        if 0 in held.registers:
            x, held = self.rearranged(x, held, held.without(())), held.without(())
        if (cheapest := way(held, wanted)) is Way.SHARED:
            return self._through_shared(x, type, held, wanted)
        if cheapest is Way.SHUFFLES:
            return self._shuffled(x, held, wanted)
        for k, (have, want) in enumerate(zip(held.threads, wanted.threads)):
            if have != want:
                x, held = self._halved(x, held, k, want)
        return self.rearranged(x, held, wanted)

    def _halved(self, x: Value, held: Layout, k: int, bit: int) -> tuple[Value, Layout]:
        """Threads that held the same registers each keep the half that bit k of their number names."""
        low = held.without([bit])
        halves = [self.rearranged(x, held, half) for half in (low.at(bit), low)]
        mine = self.choose(self.has_bits(self.thread, 1 << k, 1 << k), *halves)
        return mine, replace(low, threads=(*held.threads[:k], bit, *held.threads[k + 1 :]))

    def _shuffled(self, x: Value, held: Layout, wanted: Layout) -> Value:
        lane_of = {bit: 1 << k for k, bit in enumerate(held.lanes) if bit}
        by_register = any(bit in lane_of for bit in wanted.registers)
        source = self.positions(wanted if by_register else wanted.with_registers(), lane_of)
        self.context.choice(self.parents[0], "Elements change lanes here, by warp shuffles")
        picked = self.rearranged(x, held, wanted)
        return self.emit(thread_ops.shuffle, picked, source)

    def _through_shared(self, x: Value, type: types.TileType, held: Layout, wanted: Layout) -> Value:
        bits = sum(set(wanted.registers + wanted.threads))
        size = bytes_of(x.type.element) << bits.bit_count()
        if (
            size > min(self.shared.room, _MOST_EXCHANGED // self.function.team.blocks_per_group(True))
            and wanted.registers
        ):
            last = max(wanted.registers, key=lambda bit: (bit in held.registers, bit))
            low = wanted.without([last])
            both = self.concat(*(self._through_shared(x, type, held, half) for half in (low, low.at(last))))
            return self.rearranged(both, low.with_registers(*low.registers, last), wanted)
        where = "warp" if self.threads <= WARP else "block"
        self.context.choice(
            self.parents[0], f"Elements change threads here, through the {where}'s shared memory"
        )
        return self.shared.read(self.shared.write(x, type, held, wanted, bits), wanted)


def is_tile(value: Value) -> bool:
    return isinstance(value.type, types.TileType)
