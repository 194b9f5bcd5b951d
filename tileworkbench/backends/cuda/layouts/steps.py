"""How an integer or an address changes from one element of a tile to the next.

This tells which accesses are contiguous and aligned, and along which bits a tile of any type is constant.
Addresses count bytes.
"""

from collections.abc import Iterable
from typing import NamedTuple

from ....analysis.flow import Analysis
from ....analysis.ranges import Ranges
from ....ir import Function, Op, Trait, Value, ops, types
from ....ir.attributes import DivBy
from .layout import REARRANGING, bits_below, log2, source_bits

_ALL_BITS = 64
SHORT_SPAN = 1 << 30
"""An int32 that rises by less than this is negative at its end if it wraps round on the way."""


class Low(NamedTuple):
    """A number of which the lowest `known` bits are those of `value`."""

    value: int
    known: int = _ALL_BITS

    @property
    def exact(self) -> bool:
        return self.known == _ALL_BITS

    @property
    def zeros(self) -> int:
        """How many of the lowest bits are sure to be zero."""
        return log2(self.value & -self.value) if self.value else self.known

    def within(self, width: int) -> "Low":
        """As an integer of `width` bits, which is exact, and signed, if all of them are known."""
        if self.known >= width:
            half = 1 << width - 1
            return Low((self.value + half) % (2 * half) - half)
        return Low(self.value % (1 << self.known), self.known)

    def up_to(self, known: int) -> "Low":
        return Low(self.value, min(self.known, known)).within(_ALL_BITS)

    def plus(self, other: "Low") -> "Low":
        return Low(self.value + other.value, min(self.known, other.known)).within(_ALL_BITS)

    def times(self, other: "Low") -> "Low":
        known = min(self.known + other.zeros, other.known + self.zeros)
        return Low(self.value * other.value, known).within(_ALL_BITS)

    def either(self, other: "Low") -> "Low":
        return self.up_to(self.plus(other.times(Low(-1))).zeros)


ZERO, UNKNOWN = Low(0), Low(0, 0)


class Walk(NamedTuple):
    """Element 0, and for each bit of the tile, what setting that bit adds to any element."""

    first: Low
    steps: tuple[Low, ...]

    def step(self, bit: int) -> Low:
        return self.steps[bit.bit_length() - 1]

    def across(self, fixed: Iterable[int] = ()) -> Low:
        """What holds for every element in which the `fixed` bits are clear."""
        skipped = set(fixed)
        zeros = (step.zeros for k, step in enumerate(self.steps) if 1 << k not in skipped)
        return self.first.up_to(min(zeros, default=_ALL_BITS))

    @property
    def varying(self) -> int:
        """The bits along which the tile may change."""
        return sum(1 << k for k, step in enumerate(self.steps) if step != ZERO)

    @property
    def rising(self) -> list[int]:
        """The bits with a known, positive step, the smallest step first."""
        bits = (1 << k for k, step in enumerate(self.steps) if step.exact and step.value > 0)
        return sorted(bits, key=self.step)

    def aligned_run(self, zeros: int) -> list[int]:
        """The most bits along which the tile rises without passing a multiple of `2**zeros`."""
        bits = self.rising
        while bits:
            start = self.across(bits).up_to(zeros)
            if (
                start.value % (1 << start.known) + sum(self.step(bit).value for bit in bits)
                < 1 << start.known
            ):
                break
            bits.pop()
        return bits

    def within(self, op: Op) -> "Walk":
        width = op.result.type.element.bits
        return Walk(self.first.within(width), tuple(step.within(width) for step in self.steps))


def _opaque(op: Op, *operands: Walk) -> Walk:
    """An elementwise op's result is constant where all its operands are."""
    steps = zip(*(operand.steps for operand in operands))
    return Walk(UNKNOWN, tuple(ZERO if set(each) == {ZERO} else UNKNOWN for each in steps))


def _sum(op: Op, x: Walk, y: Walk, factor: int = 1) -> Walk:
    first, *steps = (a.plus(b.times(Low(factor))) for a, b in zip((x.first, *x.steps), (y.first, *y.steps)))
    return Walk(first, tuple(steps)).within(op)


def _product(op: Op, x: Walk, y: Walk) -> Walk:
    any_x, any_y = x.across(), y.across()
    steps = tuple(a.times(any_y).plus(b.times(any_x)) for a, b in zip(x.steps, y.steps))
    return Walk(x.first.times(y.first), steps).within(op)


def _shifted_left(op: Op, x: Walk, y: Walk) -> Walk:
    if not (count := y.across()).exact or not 0 <= count.value < op.result.type.element.bits:
        return _opaque(op, x, y)
    return _product(op, x, Walk(Low(1 << count.value), y.steps))


def _moved(op: Op, pointers: Walk, offsets: Walk) -> Walk:
    wide = _widened(offsets, op["offsets"].type.element.bits, signed=True)
    return _sum(op, pointers, wide, max(op.result.type.element.pointee.bits // 8, 1))


def _widened(x: Walk, width: int, signed: bool) -> Walk:
    """A step survives if the narrow number cannot wrap round on it.

    A signed int32 keeps its short rising steps in any case. Past a wrap it is below -2**30, where no array
    has an element.
    """
    if width == _ALL_BITS:
        return x
    if width == 1:
        return Walk(UNKNOWN, tuple(step if step == ZERO else UNKNOWN for step in x.steps))
    short = signed and width == 32 and sum(x.step(bit).value for bit in x.rising) < SHORT_SPAN
    kept = x.rising if short else x.aligned_run(width - 1)
    steps = (step if step == ZERO or 1 << k in kept else step.up_to(width) for k, step in enumerate(x.steps))
    first = Low(x.first.value % (1 << width)) if x.first.exact and not signed else x.first
    return Walk(first, tuple(steps))


def _either(op: Op, x: Walk, y: Walk) -> Walk:
    """Each element is that of `x` or of `y`."""
    common = x.across().either(y.across())
    steps = (step if step == ZERO else Low(0, common.known) for step in _opaque(op, x, y).steps)
    return Walk(common, tuple(steps))


def _select(op: Op, condition: Walk, x: Walk, y: Walk) -> Walk:
    mixed = Low(0, x.across().either(y.across()).known)
    steps = (a.either(b) if c == ZERO else mixed for c, a, b in zip(condition.steps, x.steps, y.steps))
    return Walk(x.first.either(y.first), tuple(steps))


def _wrapped(op: Op, x: Walk, y: Walk, zeros: int) -> Walk:
    """`x` modulo a positive multiple of `2**zeros` that `y` stands for."""
    run = [bit for bit in x.aligned_run(zeros) if y.step(bit) == ZERO]
    steps = (
        a if 1 << k in run or a == b == ZERO else a.up_to(zeros)
        for k, (a, b) in enumerate(zip(x.steps, y.steps))
    )
    return Walk(x.first.up_to(zeros), tuple(steps))


def _levelled(op: Op, x: Walk, y: Walk, zeros: int) -> Walk:
    """`x` over a positive multiple of `2**zeros` that `y` stands for, rounded down."""
    run = [bit for bit in x.aligned_run(zeros) if y.step(bit) == ZERO]
    return Walk(UNKNOWN, tuple(ZERO if 1 << k in run else s for k, s in enumerate(_opaque(op, x, y).steps)))


def _masked(op: Op, x: Walk, y: Walk) -> Walk:
    mask = y.across()
    if mask.exact and mask.value > 0 and (mask.value + 1).bit_count() == 1:
        return _wrapped(op, x, y, mask.value.bit_length())
    return _opaque(op, x, y)


def _shifted_right(op: Op, x: Walk, y: Walk) -> Walk:
    count = y.across()
    fits = count.exact and 0 <= count.value < op.result.type.element.bits
    return _levelled(op, x, y, count.value) if fits else _opaque(op, x, y)


def _compared(op: Op, x: Walk, y: Walk) -> Walk:
    """`x < y` cannot change between two multiples of what divides `y`."""
    if op["predicate"] in ("greater_than", "less_than_or_equal"):
        x, y = y, x
    elif op["predicate"] in ("equal", "not_equal"):
        return _opaque(op, x, y)
    return _levelled(op, x, y, min(y.across().zeros, op["lhs"].type.element.bits - 1))


def _constant(op: Op) -> Walk:
    bits = len(bits_below(op.result.type.size))
    if isinstance(op["value"], tuple):
        return Walk(UNKNOWN, (UNKNOWN,) * bits)
    return Walk(Low(op["value"]) if type(op["value"]) is int else UNKNOWN, (ZERO,) * bits)


def _assumed(op: Op, x: Walk) -> Walk:
    predicate = op["predicate"]
    if not isinstance(predicate, DivBy) or predicate.every not in (None, 1):
        return x
    multiple = Low(0, Low(predicate.divisor).zeros)
    first, *steps = (low if low.known >= multiple.known else multiple for low in (x.first, *x.steps))
    return Walk(first, tuple(steps))


def _rearranged(op: Op, x: Walk) -> Walk:
    sources = source_bits(op)
    bits = bits_below(op.result.type.size)
    return Walk(x.first, tuple(x.step(sources[bit]) if bit in sources else ZERO for bit in bits))


class Steps(Analysis[Walk]):
    def __init__(self, function: Function) -> None:
        self.function = function
        self.ranges = Ranges(function)
        self.transfer = {
            **{spec: _opaque for spec in ops.BY_NAME.values() if spec.has(Trait.ELEMENTWISE)},
            **dict.fromkeys(REARRANGING, _rearranged),
            **dict.fromkeys((ops.int_to_ptr, ops.ptr_to_int, ops.ptr_to_ptr), lambda op, x: x),
            **dict.fromkeys((ops.mini, ops.maxi), _either),
            **dict.fromkeys((ops.remi, ops.modi, ops.divi), self._divided),
            ops.constant: _constant,
            ops.iota: lambda op: Walk(ZERO, tuple(map(Low, bits_below(op.result.type.size)))).within(op),
            ops.assume: _assumed,
            ops.addi: _sum,
            ops.subi: lambda op, x, y: _sum(op, x, y, -1),
            ops.muli: _product,
            ops.shli: _shifted_left,
            ops.shri: _shifted_right,
            ops.andi: _masked,
            ops.offset: _moved,
            ops.exti: lambda op, x: _widened(x, op["source"].type.element.bits, op["signedness"] == "signed"),
            ops.trunci: lambda op, x: x.within(op),
            ops.select: _select,
            ops.cmpi: _compared,
            ops.for_: lambda op, lower, upper, step, *values: Walk(lower.first.up_to(step.first.zeros), ()),
        }
        super().__init__(function)

    def _divided(self, op: Op, x: Walk, y: Walk) -> Walk:
        floors = (
            op.spec is ops.modi or op.get("rounding") == "negative_inf" or self.ranges[op["lhs"]].low >= 0
        )
        if not floors or op.get("rounding") == "positive_inf" or self.ranges[op["rhs"]].low < 0:
            return _opaque(op, x, y)
        zeros = min(y.across().zeros, op.result.type.element.bits - 1)
        return (_levelled if op.spec is ops.divi else _wrapped)(op, x, y, zeros)

    def unknown(self, value: Value) -> Walk:
        size = value.type.size if isinstance(value.type, types.TileType) else 1
        return Walk(UNKNOWN, (UNKNOWN,) * log2(size))

    def meet(self, a: Walk, b: Walk) -> Walk:
        return Walk(a.first.either(b.first), tuple(x.either(y) for x, y in zip(a.steps, b.steps)))
