"""The 32-bit arithmetic that computes an offset, and the elements at which it wraps round.

Wrapping is defined, and hashes and random numbers rely on it. They pass through a remainder, a bitwise op
or an unsigned shift on their way to an address, so the arithmetic before those does not count as an offset.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..interpreter.batch import element_of
from ..interpreter.faults import Position
from ..ir import Function, Op, Trait, Value, ops, types
from ..ir.numerics import Array, compact, unsigned
from .dependence import Dependence, accesses, address
from .origins import ARITHMETIC, Origin

_EXACT = {
    ops.addi: ("+", np.add),
    ops.subi: ("-", np.subtract),
    ops.muli: ("*", np.multiply),
    ops.shli: ("<<", np.left_shift),
    ops.trunci: ("", np.positive),
}
_SCRAMBLING = {ops.andi, ops.ori, ops.xori, ops.remi, ops.modi, ops.mulhii, ops.cmpi, ops.ftoi, ops.bitcast}
_FIX = "Compute the offset in int64: convert an operand first, as in ct.astype(ct.bid(0), ct.int64) * width."


def _offset_operands(op: Op) -> Iterable[Value]:
    logical_shift = op.spec is ops.shri and op["signedness"] == "unsigned"
    return () if op.spec in _SCRAMBLING or logical_shift or op.spec.has(Trait.READS) else op.operands


def offset_arithmetic(function: Function) -> set[Op]:
    """The ops that may wrap on the way to an address or a loop's range."""
    ends = [value for op in accesses(function) for value in (address(op), *op.get("index", ()))]
    ends += [value for op in function.ops if op.spec.has(Trait.COUNTED) for value in op.operands[:3]]
    offsets = Dependence(function).sources(ends, _offset_operands)
    return {
        op
        for op in function.ops
        if op.spec in _EXACT and op.result in offsets and op.result.type.element is types.i32
    }


def wrapped(op: Op, operands: Sequence[Array], result: Array) -> Iterator[Origin]:
    """The elements of the result that differ from the exact one."""
    is_unsigned = op.result.unsigned
    if is_unsigned and op.spec is ops.subi:  # the usual way to put an index below zero out of bounds
        return
    sign, compute = _EXACT[op.spec]
    *given, got = (unsigned(x) if is_unsigned and x.itemsize == 4 else x for x in (*operands, result))
    mask = compute(*(compact(x).astype(np.int64) for x in given)) != compact(got)
    if op.spec is ops.shli:
        mask = mask & (unsigned(operands[1]) < 32)

    def describe(lane: int, element: Position) -> tuple[str, str]:
        text = f" {sign} ".join(str(element_of(x, lane, element)) for x in given)
        name = "uint32" if is_unsigned else "int32"
        return f"The offset {text} overflows {name} and wraps round to {element_of(got, lane, element)}", _FIX

    yield Origin(ARITHMETIC, np.broadcast_to(mask, result.shape), describe, "wrapped")
