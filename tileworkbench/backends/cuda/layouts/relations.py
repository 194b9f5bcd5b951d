"""Which tiles need a layout, and how each op ties the layouts of its operands and results together."""

from collections.abc import Iterator
from typing import NamedTuple

from ....analysis.flow import merges
from ....ir import Block, Function, Op, Trait, Value, ops, types
from .coalescing import is_access
from .layout import REARRANGING, BitMap, axis_bits, bit_map, bits_below, inverse, source_bits

UNROLLED = "one-copy-per-length"
"""The rule of a loop that only stands for copies of its body, of which one runs."""
_SHORT_ROW = 4


def made_by(op: Op) -> str:
    """The rule that made an op, before any later change of its operands or regions."""
    return op.rule or (made_by(op.parents[0]) if op.parents else "")


class Tie(NamedTuple):
    """No element changes threads if `part` has the layout of `whole`, carried over by `bits`."""

    whole: Value
    part: Value
    bits: BitMap
    op: Op | None

    @property
    def one_to_one(self) -> bool:
        return self.op is None or (1 << len(self.bits) == size_of(self.whole, self.op))


def size_of(value: Value, op: Op | None = None) -> int:
    """The elements of a tile. The token of an access stands for the access, and has as many."""
    if isinstance(value.type, types.TileType):
        return value.type.size
    return op["pointers"].type.size if op and is_access(op) else 1


def is_computed(op: Op) -> bool:
    """Whether each element of the result follows from one element of each operand."""
    return op.spec.has(Trait.ELEMENTWISE) or op.spec in (*REARRANGING, ops.assume, ops.iota, ops.constant)


def transposes(op: Op) -> bool:
    """Whether `op` permutes a tile with long rows before and after. One thread can hold a short row whole."""
    return op.spec is ops.permute and min(x.type.shape[-1] for x in (op["source"], op.result)) > _SHORT_ROW


def computed_anywhere(function: Function) -> set[Value]:
    """The tiles that come from scalars, constants and `iota` alone. Any thread can work out any element."""
    free: set[Value] = set()
    for op in function.ops:
        if is_computed(op) and all(operand in free or size_of(operand) == 1 for operand in op.operands):
            free.add(op.result)
    return free


def combined_bits(op: Op) -> list[int]:
    """The bits of the axis of a `reduce` or a `scan`, lowest first."""
    return axis_bits(op.operands[0].type.shape)[op["dim"]]


def reduced_bits(op: Op) -> BitMap:
    """From the operands of a `reduce` to its results."""
    shape = op.operands[0].type.shape
    return bit_map(shape, op.result.type.shape, (axis for axis in range(len(shape)) if axis != op["dim"]))


def _same(whole: Value, parts: tuple[Value, ...] | list[Value], size: int, op: Op | None) -> Iterator[Tie]:
    bits = {bit: bit for bit in bits_below(size)}
    return (Tie(whole, part, bits, op) for part in parts if isinstance(part.type, types.TileType))


def _ties_of(op: Op) -> Iterator[Tie]:
    spec = op.spec
    if is_access(op):
        yield from _same(op.results[-1], op.operands + op.results, op["pointers"].type.size, op)
    elif spec.has(Trait.ELEMENTWISE) or spec in (ops.assume, ops.scan):
        yield from _same(op.result, op.operands + op.results[1:], size_of(op.result), op)
    elif spec.has(Trait.PRODUCT):
        yield from _same(op.result, [op["acc"]], size_of(op.result), op)
    elif spec in REARRANGING:
        yield Tie(op.result, op["source"], source_bits(op), op)
    elif spec is ops.reduce:
        yield from _same(op.operands[0], op.operands[1:], size_of(op.operands[0]), op)
        yield from _same(op.result, op.results[1:], size_of(op.result), None)
        yield from (Tie(operand, op.result, reduced_bits(op), op) for operand in op.operands)
    elif spec is ops.cat:
        yield from (Tie(op.result, x, bit_map(op.result.type.shape, x.type.shape), op) for x in op.operands)
    elif spec is ops.extract:
        yield Tie(
            op["source"], op.result, inverse(bit_map(op.result.type.shape, op["source"].type.shape)), op
        )


def ties(function: Function) -> Iterator[Tie]:
    for op in function.ops:
        yield from _ties_of(op)
    for target, sources in merges(function).items():
        yield from _same(target, sources, size_of(target), None)


def loop_depths(block: Block, depth: int = 0) -> dict[Op, int]:
    """How many loops are round each op."""
    depths = dict.fromkeys(block.ops, depth)
    for op in block.ops:
        for region in op.regions:
            depths |= loop_depths(region, depth + (op.spec.has(Trait.LOOP) and op.rule != UNROLLED))
    return depths
