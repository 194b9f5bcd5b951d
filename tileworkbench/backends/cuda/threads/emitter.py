"""Emits thread IR: register moves, index arithmetic, regions, and barriers with their reasons."""

import contextlib
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ....ir import Block, Builder, Op, OpSpec, Value, ops, thread_ops, types
from ....ir.numerics import held_dtype, to_bits
from ....ir.thread_ops import registers, spanned
from ..layouts.layout import BitMap, Layout, bits_below, bits_in, log2, mapped

INDEX = types.tile(types.i32)


class Wait(NamedTuple):
    """What a barrier is for. It may go if nothing that it waits `on` can have happened since the last one."""

    on: Callable[[Any], bool]
    reason: str


class Emitter(Builder):
    """`events` says what some ops do that a later barrier may have to wait for."""

    def __init__(self, threads: int) -> None:
        super().__init__(rule="threads")
        self.threads = threads
        self.events: dict[Op, Hashable] = {}
        self.waits: dict[Op, Wait] = {}
        self._made: dict[Value, Op] = {}
        self.thread = self.emit(thread_ops.thread_id, type=Value(INDEX, "thread"))

    def op(self, spec: OpSpec, results: Sequence[Any], *operands: Any, **fields: Any) -> Op:
        op = super().op(spec, results, *operands, **fields)
        self._made.update(dict.fromkeys(op.results, op))
        return op

    @contextlib.contextmanager
    def standing_for(self, op: Op) -> Iterator[None]:
        """What is emitted inside has the place of `op`, and `op` as its parent."""
        outer, self.loc, self.parents = (self.loc, self.parents), op.loc, (op,)
        yield
        self.loc, self.parents = outer

    def region(self, fill: Callable[[], object], args: Sequence[Value] = ()) -> Block:
        outer, self.ops = self.ops, []
        fill()
        block, self.ops = self.block(args), outer
        return block

    def branch(self, condition: Value, *arms: Callable[[], Value | None]) -> Value | None:
        """An `if` with two arms, which both give a value or both none."""

        def arm(fill: Callable[[], Value | None]) -> Block:
            return self.region(lambda: self.op(ops.yield_, (), [value] if (value := fill()) else []))

        regions = [arm(fill) for fill in arms]
        made = self.op(ops.if_, [x.type for x in regions[0].terminator.operands], condition, regions=regions)
        return made.result if made.results else None

    def barrier(self, on: Callable[[Any], bool], reason: str) -> None:
        if self.threads > 1:
            self.waits[self.op(thread_ops.barrier, ())] = Wait(on, reason)

    def happened(self, event: Hashable) -> None:
        """Records what the last op does."""
        self.events[self.ops[-1]] = event

    def integers(self, numbers: Sequence[int], element: types.Scalar = types.i32) -> Value:
        type = registers(element, len(numbers))
        if len(set(numbers)) == 1:
            return self.constant(numbers[0], type)
        return self.emit(ops.constant, type=type, value=tuple(numbers))

    def pick(self, x: Value, bits: Sequence[int], first: int = 0) -> Value:
        if list(bits) == bits_below(x.type.size) and not first:
            return x
        if (inner := self._made.get(x)) and inner.spec is thread_ops.pick:
            to_source = dict(zip(bits_below(x.type.size), inner["bits"]))
            moved = [mapped(bit, to_source) for bit in bits]
            return self.pick(inner["source"], moved, mapped(first, to_source) ^ inner["first"])
        type = registers(x.type.element, 1 << len(bits))
        return self.emit(thread_ops.pick, x, type=type, bits=tuple(bits), first=first)

    def splat(self, x: Value, count: int) -> Value:
        return x if x.type.size == count else self.pick(x, [0] * log2(count))

    def rearranged(self, x: Value, held: Layout, wanted: Layout) -> Value:
        """The registers of `wanted`, from those of a layout that holds them."""
        number = {bit: 1 << k for k, bit in enumerate(held.registers) if bit}
        return self.pick(
            x, [number.get(bit, 0) for bit in wanted.registers], mapped(held.origin ^ wanted.origin, number)
        )

    def concat(self, *parts: Value) -> Value:
        type = registers(parts[0].type.element, sum(part.type.size for part in parts))
        return self.emit(thread_ops.concat, parts, type=type)

    def choose(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        return self.select(self.splat(condition, if_true.type.size), if_true, if_false)

    def with_number(self, spec: OpSpec, x: Value, number: int, **fields: Any) -> Value:
        return self.emit(spec, x, self.constant(number, x.type), **fields)

    def has_bits(self, x: Value, bits: int, expected: int) -> Value:
        """Whether those bits of `x` are as in `expected`."""
        return self.compare("equal", self.with_number(ops.andi, x, bits), self.constant(expected, x.type))

    def also(self, mask: Value | None, condition: Value | None, count: int) -> Value | None:
        """`count` registers of `mask`, and a condition for the whole thread. None stands for true."""
        if condition is None:
            return mask
        spread = self.splat(condition, count)
        return spread if mask is None else self.emit(ops.andi, mask, spread)

    def first_holder(self, layout: Layout) -> Value | None:
        """Whether this is the first of the threads that hold the same elements."""
        return self.has_bits(self.thread, layout.repeated, 0) if layout.repeated else None

    def moved_bits(self, x: Value, images: Sequence[int]) -> Value | None:
        """The exclusive or of `images[k]` for each bit k that `x` has set, where it has no higher ones."""
        by_shift: dict[int, int] = defaultdict(int)
        for k, image in enumerate(images):
            for bit in bits_in(image):
                by_shift[log2(bit) - k] |= 1 << k
        total, covered = None, 0
        for shift, mask in by_shift.items():
            term = x if mask == (1 << len(images)) - 1 else self.with_number(ops.andi, x, mask)
            if shift > 0:
                term = self.with_number(ops.muli, term, 1 << shift)
            elif shift < 0:
                term = self.with_number(ops.shri, term, -shift, signedness="unsigned")
            reached = mask << shift if shift > 0 else mask >> -shift
            total = (
                term if total is None else self.emit(ops.xori if covered & reached else ops.addi, total, term)
            )
            covered |= reached
        return total

    def positions(self, layout: Layout, bits: BitMap | None = None, moved_by: Value | None = None) -> Value:
        """The number of the element in each register, carried over by `bits`, and xor `moved_by`."""
        placed = layout if bits is None else layout.through(bits)
        start, numbers = (
            self.moved_bits(self.thread, placed.threads),
            spanned(placed.registers, placed.origin),
        )
        shared = reduce(operator.or_, placed.threads, 0)
        if moved_by is not None:
            start, shared = moved_by if start is None else self.emit(ops.xori, start, moved_by), -1
        if start is None:
            return self.integers(numbers)
        # A sum is the same where no bits overlap, and becomes an instruction's constant offset.
        result = self.splat(start, layout.count)
        for spec, part in (ops.xori, shared), (ops.addi, ~shared):
            if any(chosen := [number & part for number in numbers]):
                result = self.emit(spec, result, self.integers(chosen))
        return result

    def to_words(self, x: Value) -> Value:
        """Registers of elements narrower than a word, packed; any others as they are."""
        element, maker = x.type.element, self._made.get(x)
        if element.bits >= 32:
            return x
        if maker and maker.spec is thread_ops.from_words:
            return maker["source"]
        type = registers(types.i32, x.type.size * element.bits // 32)
        if maker and maker.spec is thread_ops.pick and (source := self._made.get(maker["source"])):
            maker = source if source.spec is ops.constant else maker
        if maker and maker.spec is ops.constant and not isinstance(maker["value"], tuple):
            bits = to_bits(np.full(32 // element.bits, maker["value"], held_dtype(element)), element)
            return self.constant(int(bits.view(np.int32)[0]), type)
        rounds = maker and maker.spec is ops.ftof and maker["rounding"] == "nearest_even"
        paired = element.name in thread_ops.ROUNDED_IN_PAIRS
        if maker and rounds and paired and maker["source"].type.element is types.f32:
            return self.emit(thread_ops.to_words, maker["source"], type=type, rounded_to=element.name)
        return self.emit(thread_ops.to_words, x, type=type)

    def from_words(self, words: Value, element: types.Element) -> Value:
        if words.type.element == element:
            return words
        type = registers(element, words.type.size * 32 // element.bits)
        return self.emit(ops.bitcast if element.bits == 32 else thread_ops.from_words, words, type=type)


def in_words(element: types.Element, run: int) -> bool:
    """Whether a run of elements travels packed. Unpacking on arrival would wait for the load."""
    return 8 <= element.bits < 32 <= run * element.bits


def moved_type(element: types.Element, count: int, run: int) -> types.TileType:
    """The registers in which `count` elements arrive, in runs of `run`."""
    return (
        registers(types.i32, count * element.bits // 32)
        if in_words(element, run)
        else registers(element, count)
    )
