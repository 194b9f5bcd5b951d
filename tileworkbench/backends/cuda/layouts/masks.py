"""How a mask changes along some bits of its tile, so that a few of its elements can answer for all."""

from collections.abc import Iterable
from enum import IntEnum

from ....ir import Op, Value, ops
from .layout import REARRANGING, source_bits
from .steps import SHORT_SPAN, ZERO, Steps


class Pattern(IntEnum):
    """Each includes those before it. "First" has all the bits clear, and "last" has them all set."""

    CONSTANT = 0
    PREFIX = 1
    """All are true if the last is, and none is unless the first is."""
    RANGE = 2
    """All are true if the first and the last are."""
    ANY = 3


def pattern(mask: Value | None, bits: Iterable[int], steps: Steps) -> Pattern:
    """The pattern of `mask` along `bits`, whatever its other bits are."""
    changing = [bit for bit in bits if mask and steps[mask].step(bit) != ZERO]
    if mask is None or not changing:
        return Pattern.CONSTANT
    op = steps.function.definitions.get(mask)
    if op is None:
        return Pattern.ANY
    if op.spec in REARRANGING:
        return pattern(op["source"], map(source_bits(op).__getitem__, changing), steps)
    if op.spec in (ops.andi, ops.ori):
        both = max(pattern(operand, changing, steps) for operand in op.operands)
        return Pattern.ANY if op.spec is ops.ori and both is Pattern.RANGE else both
    return _compared(op, changing, steps) if op.spec is ops.cmpi else Pattern.ANY


def _compared(op: Op, bits: list[int], steps: Steps) -> Pattern:
    index, limit, below = op["lhs"], op["rhs"], op["predicate"].startswith("less")
    if steps[limit].varying & sum(bits):
        index, limit, below = limit, index, not below
    walk, width = steps[index], index.type.element.bits
    if "than" not in op["predicate"] or steps[limit].varying & sum(bits) or not set(bits) <= set(walk.rising):
        return Pattern.ANY
    if set(bits) <= set(walk.aligned_run(width - 1)):
        return Pattern.PREFIX if below else Pattern.RANGE
    # An index that wraps round on the way is negative at one end, so it fails an unsigned test.
    short = width >= 32 and sum(walk.step(bit).value for bit in bits) < SHORT_SPAN
    checks_both_ends = below and op["signedness"] == "unsigned" and steps.ranges[limit].low >= 0
    return Pattern.RANGE if short and checks_both_ends else Pattern.ANY
