"""Writes the ops that have no form of their own on threads in terms of those that have."""

import math
from functools import cache

from ....analysis.ranges import Ranges
from ....ir import Function, Op, OpSpec, Value, ops, types
from ....ir.rewriter import Replacement, Rewriter, rewrite, rule
from ....passes import Context, Pass
from .reductions import reduce_axes_together, reduce_one_element
from .shapes import as_floats, both, counting, join_bits, reshaped, split_bits, stretched


@rule(ops.pack, ops.unpack)
def repack_by_shifts(op: Op, rewriter: Rewriter) -> Replacement:
    """Elements are cut up, or put together, with shifts"""
    x, element = op["source"], op.result.type.element
    return (split_bits if element.bits < x.type.element.bits else join_bits)(rewriter, x, element)


@rule(ops.insert)
def insert_by_select(op: Op, rewriter: Rewriter) -> Replacement:
    """The sub-tile is repeated, and chosen where the indices say"""
    part, whole = op["source"], op["destination"]
    counts = [total // size for size, total in zip(part.type.shape, whole.type.shape)]
    grid = tuple(n for pair in zip(counts, part.type.shape) for n in pair)
    chosen = None
    for k, (index, count) in enumerate(zip(op["indices"], counts)):
        here = rewriter.compare("equal", counting(rewriter, count), stretched(rewriter, index, (count,)))
        chosen = both(rewriter, chosen, stretched(rewriter, here, grid, 2 * k))
    if chosen is None:
        return part
    copies = stretched(
        rewriter, reshaped(rewriter, part, tuple(n for s in part.type.shape for n in (1, s))), grid
    )
    return reshaped(
        rewriter, rewriter.select(chosen, copies, reshaped(rewriter, whole, grid)), whole.type.shape
    )


def _multiplied(op: Op, lhs: Value, rhs: Value, rewriter: Rewriter) -> Value:
    acc = as_floats(rewriter, op["acc"], types.f32)
    return as_floats(rewriter, rewriter.emit(ops.mmaf, lhs, rhs, acc, type=acc.type), op.result.type.element)


@rule(ops.mmaf)
def widen_product(op: Op, rewriter: Rewriter) -> Replacement:
    """The product accumulates in float32, from operands of at least 16 bits"""
    element = op["lhs"].type.element
    if element.bits >= 16 and op["acc"].type.element.bits >= 32:
        return None
    wider = element if element.bits >= 16 else types.f32 if element.name.endswith("FNU") else types.f16
    return _multiplied(
        op, as_floats(rewriter, op["lhs"], wider), as_floats(rewriter, op["rhs"], wider), rewriter
    )


@rule(ops.mmaf_scaled)
def scale_operands(op: Op, rewriter: Rewriter) -> Replacement:
    """The operands are scaled in float32, then multiplied"""

    def scaled(x: Value, scales: Value, axis: int) -> Value:
        before, after = scales.type.shape[: axis + 1], scales.type.shape[axis + 1 :]
        wide = reshaped(rewriter, as_floats(rewriter, scales, types.f32), (*before, 1, *after))
        runs = stretched(rewriter, wide, (*before, x.type.size // scales.type.size, *after))
        return rewriter.emit(
            ops.mulf, as_floats(rewriter, x, types.f32), reshaped(rewriter, runs, x.type.shape)
        )

    rank = len(op["lhs"].type.shape)
    lhs, rhs = scaled(op["lhs"], op["lhs_scale"], rank - 1), scaled(op["rhs"], op["rhs_scale"], rank - 2)
    return _multiplied(op, lhs, rhs, rewriter)


@rule(ops.divf)
def divide_in_float32(op: Op, rewriter: Rewriter) -> Replacement:
    """A GPU divides 16-bit floats in float32, which rounds to the same result"""
    if op.result.type.element.bits != 16 or op["rounding"] != "nearest_even":
        return None
    quotient = rewriter.emit(ops.divf, *(as_floats(rewriter, x, types.f32) for x in op.operands))
    return as_floats(rewriter, quotient, op.result.type.element)


@rule(ops.divf)
def divide_by_power_of_two(op: Op, rewriter: Rewriter) -> Replacement:
    """The divisor is a power of two, so a product gives the same result"""
    divisor, type = rewriter.number(op["rhs"]), op.result.type
    if divisor is None or abs(math.frexp(divisor)[0]) != 0.5 or not 2**-100 < abs(divisor) < 2**100:
        return None
    if type.element.bits < 32 or op.attrs != op.spec.defaults:
        return None
    return rewriter.emit(ops.mulf, op["lhs"], rewriter.constant(1 / divisor, type))


def _made(value: Value, spec: OpSpec, rewriter: Rewriter, **fields: object) -> Op | None:
    maker = rewriter.definition(value, spec)
    return maker if maker and all(maker[name] == field for name, field in fields.items()) else None


def _against_zero(mask: Value, predicate: str, rewriter: Rewriter) -> Value | None:
    """The signed integers that `mask` compares with 0."""
    test = _made(mask, ops.cmpi, rewriter, predicate=predicate, signedness="signed")
    return test["lhs"] if test and rewriter.number(test["rhs"]) == 0 else None


def expand(function: Function, context: Context) -> Function:
    ranges = cache(lambda: Ranges(function))

    @rule(ops.select)
    def recognise_modulo(op: Op, rewriter: Rewriter) -> Replacement:
        """This is Python's %, which is easier to follow as one op"""
        rest, wrong = op["if_false"], op["condition"]
        division = _made(rest, ops.remi, rewriter, signedness="signed")
        if not division or not _made(op["if_true"], ops.addi, rewriter, lhs=rest, rhs=division["rhs"]):
            return None
        if tests := _made(wrong, ops.andi, rewriter):
            signs = _against_zero(tests["lhs"], "less_than", rewriter)
            differ = signs and _made(signs, ops.xori, rewriter, lhs=rest, rhs=division["rhs"])
            found = bool(differ) and _against_zero(tests["rhs"], "not_equal", rewriter) is rest
        else:
            found = _against_zero(wrong, "less_than", rewriter) is rest and ranges()[division["rhs"]].low >= 0
        return rewriter.emit(ops.modi, *division.operands) if found else None

    rules = [repack_by_shifts, insert_by_select, widen_product, scale_operands, divide_in_float32]
    rules += [divide_by_power_of_two, reduce_one_element, reduce_axes_together, recognise_modulo]
    return rewrite(function, rules, context.remarks)


PASS = Pass("expand", "Writes packing, inserting and the rarer products with simpler ops.", expand)
