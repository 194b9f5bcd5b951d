"""The interval in which each integer lies, read as signed. Arithmetic that may wrap round proves nothing."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..ir import Op, Trait, Value, ops
from ..ir.attributes import Bounded
from .flow import Analysis

MAX_BLOCKS = 2**24 - 1
"""Tile IR's limit on each axis of the grid."""


class Range(NamedTuple):
    """Both ends are included."""

    low: int
    high: int


@cache
def _whole(bits: int) -> Range:
    return Range(-(1 << bits - 1), (1 << bits - 1) - 1)


def _any(value: Value) -> Range:
    element = getattr(value.type, "element", None)
    return _whole(element.bits if element else 64)


def _span(op: Op, *ends: int) -> Range:
    """The interval round these exact results, unless one of them does not fit the op's type."""
    low, high, whole = min(ends), max(ends), _any(op.result)
    return Range(low, high) if whole.low <= low and high <= whole.high else whole


def _hull(a: Range, b: Range) -> Range:
    return Range(min(a.low, b.low), max(a.high, b.high))


def _within(x: Range, low: int | None, high: int | None) -> Range:
    narrowed = Range(x.low if low is None else max(x.low, low), x.high if high is None else min(x.high, high))
    return narrowed if narrowed.low <= narrowed.high else x


def _signed(transfer: Callable[..., Range]) -> Callable[..., Range]:
    """Extends a rule for signed operands to unsigned ones, which read the same when they are not negative."""

    def either(op: Op, *operands: Range) -> Range:
        if op["signedness"] == "unsigned" and any(x.low < 0 for x in operands):
            return _any(op.result)
        return transfer(op, *operands)

    return either


def _constant(op: Op) -> Range:
    return _span(op, op["value"]) if type(op["value"]) is int else _any(op.result)


def _assumed(op: Op, x: Range) -> Range:
    predicate = op["predicate"]
    return _within(x, predicate.lower, predicate.upper) if isinstance(predicate, Bounded) else x


def _quotient(op: Op, x: Range, y: Range) -> Range:
    if y.low < 0:
        return _span(op, -max(-x.low, x.high), max(-x.low, x.high))
    pairs = [(a, max(b, 1)) for a in x for b in y]
    floors, ceilings = [a // b for a, b in pairs], [-(-a // b) for a, b in pairs]
    if op["rounding"] == "negative_inf" or (op["rounding"] == "zero" and x.low >= 0):
        return _span(op, *floors)
    return _span(op, *ceilings) if op["rounding"] == "positive_inf" else _span(op, *floors, *ceilings)


def _remainder(op: Op, x: Range, y: Range) -> Range:
    largest = max(-y.low, y.high, 1) - 1
    return Range(max(min(x.low, 0), -largest), min(max(x.high, 0), largest))


def _modulo(op: Op, x: Range, y: Range) -> Range:
    high = max(y.high - 1, 0)
    return Range(min(y.low + 1, 0), min(high, x.high) if x.low >= 0 else high)


def _masked(op: Op, x: Range, y: Range) -> Range:
    limits = [operand.high for operand in (x, y) if operand.low >= 0]
    return Range(0, min(limits)) if limits else _any(op.result)


def _mixed(op: Op, x: Range, y: Range) -> Range:
    if min(x.low, y.low) < 0:
        return _any(op.result)
    return Range(0, (1 << max(x.high, y.high).bit_length()) - 1)


def _shifted(op: Op, x: Range, by: Range) -> Range:
    if by.low < 0 or by.high >= op.result.type.element.bits:
        return _any(op.result)
    return _span(op, *(a << n if op.spec is ops.shli else a >> n for a in x for n in by))


def _extended(op: Op, x: Range) -> Range:
    if op["signedness"] == "signed" or x.low >= 0:
        return x
    return Range(0, (1 << op.operands[0].type.element.bits) - 1)


def _counter(op: Op, lower: Range, upper: Range, *rest: Range) -> Range:
    if op["unsigned"] and min(lower.low, upper.low) < 0:
        return _any(op["lower"])
    return Range(lower.low, max(upper.high - 1, lower.low))


def _first(op: Op, x: Range, *rest: Range) -> Range:
    return x


class Ranges(Analysis[Range]):
    """An interval that holds every element of an integer value."""

    transfer = {
        **dict.fromkeys(ops.having(Trait.REARRANGES), _first),
        **dict.fromkeys(ops.having(Trait.COUNTED), _counter),
        **dict.fromkeys((ops.ori, ops.xori), _mixed),
        ops.constant: _constant,
        ops.iota: lambda op: _span(op, 0, op.result.type.size - 1),
        ops.known: lambda op, x: _within(x, op["lower"], None),
        ops.assume: _assumed,
        ops.get_tile_block_id: lambda op: Range(0, MAX_BLOCKS - 1),
        ops.get_num_tile_blocks: lambda op: Range(1, MAX_BLOCKS),
        ops.get_index_space_shape: lambda op, view: Range(0, _any(op.result).high),
        ops.addi: lambda op, x, y: _span(op, x.low + y.low, x.high + y.high),
        ops.subi: lambda op, x, y: _span(op, x.low - y.high, x.high - y.low),
        ops.muli: lambda op, x, y: _span(op, *(a * b for a in x for b in y)),
        ops.negi: lambda op, x: _span(op, -x.low, -x.high),
        ops.absi: lambda op, x: _span(op, max(x.low, -x.high, 0), max(-x.low, x.high)),
        ops.divi: _signed(_quotient),
        ops.remi: _signed(_remainder),
        ops.modi: _modulo,
        ops.mini: _signed(lambda op, x, y: Range(min(x.low, y.low), min(x.high, y.high))),
        ops.maxi: _signed(lambda op, x, y: Range(max(x.low, y.low), max(x.high, y.high))),
        ops.andi: _masked,
        ops.shli: _shifted,
        ops.shri: _signed(_shifted),
        ops.exti: _extended,
        ops.trunci: lambda op, x: _span(op, *x),
        ops.select: lambda op, condition, x, y: _hull(x, y),
    }

    def unknown(self, value: Value) -> Range:
        return _any(value)

    def meet(self, a: Range, b: Range) -> Range:
        return _hull(a, b)

    def widen(self, value: Value, old: Range, new: Range) -> Range:
        whole = _any(value)
        low = old.low if new.low == old.low else 0 if new.low >= 0 else whole.low
        return Range(low, old.high if new.high == old.high else whole.high)

    def risky(self, op: Op) -> bool:
        """Whether the op is undefined, or as a loop all but endless, for some operands that it might get."""
        if not op.spec.has(Trait.UNDEFINED):
            return False
        if op.spec.has(Trait.DIVIDES):
            return self[op["rhs"]].low <= 0
        if op.spec is ops.extract:
            axes = zip(op["indices"], op["source"].type.shape, op.result.type.shape)
            return not all(self[i].low >= 0 and self[i].high < n // m for i, n, m in axes)
        return True

    def runs(self, loop: Op) -> bool:
        """Whether a loop's body is sure to be entered."""
        if loop.spec is ops.loop:
            return True
        lower, upper = self[loop["lower"]], self[loop["upper"]]
        return lower.high < upper.low and (lower.low >= 0 or not loop["unsigned"])
