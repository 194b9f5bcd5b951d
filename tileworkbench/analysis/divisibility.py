"""The powers of two that divide integers and addresses. Unlike other divisors, they survive wrap-around."""

from ..ir import Op, Trait, Value, ops
from ..ir.attributes import DivBy
from .flow import Analysis

LARGEST = 1 << 32
"""Stands for every larger power of two as well, and is the divisor of zero."""


def power_of_two(number: int) -> int:
    """The largest power of two that divides `number`."""
    return min(number & -number or LARGEST, LARGEST)


def _constant(op: Op) -> int:
    return power_of_two(op["value"]) if type(op["value"]) is int else 1


def _assumed(op: Op, divisor: int) -> int:
    predicate = op["predicate"]
    if isinstance(predicate, DivBy) and predicate.every in (None, 1):
        return max(divisor, power_of_two(predicate.divisor))
    return divisor


def _offset(op: Op, address: int, elements: int) -> int:
    return min(address, max(elements * op.result.type.element.pointee.bits // 8, 1))


def _common(op: Op, *divisors: int) -> int:
    return min(divisors)


def _first(op: Op, divisor: int, *rest: int) -> int:
    return divisor


class Divisibility(Analysis[int]):
    """A power of two that divides every element of a value; for pointers, in bytes."""

    transfer = {
        **dict.fromkeys((ops.addi, ops.subi, ops.mini, ops.maxi, ops.remi, ops.ori, ops.xori), _common),
        **dict.fromkeys((ops.negi, ops.absi, ops.exti, ops.trunci, ops.shli), _first),
        **dict.fromkeys(ops.having(Trait.REARRANGES), _first),
        **dict.fromkeys((ops.int_to_ptr, ops.ptr_to_int, ops.ptr_to_ptr), _first),
        ops.constant: _constant,
        ops.known: lambda op, divisor: max(divisor, power_of_two(op["divisor"])),
        ops.assume: _assumed,
        ops.muli: lambda op, a, b: min(a * b, LARGEST),
        ops.andi: lambda op, a, b: max(a, b),
        ops.select: lambda op, condition, a, b: min(a, b),
        ops.offset: _offset,
        ops.for_: lambda op, lower, upper, step, *values: min(lower, step),
    }

    def unknown(self, value: Value) -> int:
        return 1

    def meet(self, a: int, b: int) -> int:
        return min(a, b)
