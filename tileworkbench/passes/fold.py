"""Computes at compile time what needs no run-time value, and only where the GPU would get the same bits."""

import math

import numpy as np

from ..analysis.flow import carried_args
from ..ir import Function, Op, Trait, Value, ops, types
from ..ir.attributes import Number
from ..ir.edit import exits
from ..ir.numerics import held_dtype
from ..ir.rewriter import Replacement, Rewriter, rewrite, rule
from ..ir.semantics import evaluate
from .base import Context, Pass

_ELEMENTWISE = [spec for spec in ops.having(Trait.ELEMENTWISE) if spec.numpy]
_IEEE_TYPES = types.f16, types.bf16, types.f32, types.f64
_NEUTRAL = {
    ops.addi: 0, ops.subi: 0, ops.muli: 1, ops.divi: 1, ops.andi: -1, ops.ori: 0, ops.xori: 0,
    ops.shli: 0, ops.shri: 0, ops.offset: 0,
}  # fmt: skip
_ABSORBING = {ops.muli: 0, ops.andi: 0, ops.ori: -1}


def _obstacle(op: Op, numbers: list[Number]) -> str | None:
    """Why NumPy's result might not be the GPU's, if it might not."""
    element = op.result.type.element
    floats = [value.type.element for value in (*op.operands, op.result) if value.type.element.is_float]
    if floats:
        if not op.spec.has(Trait.EXACT) or any(each not in _IEEE_TYPES for each in floats):
            return "the GPU may round it differently"
        if op.get("flush_to_zero") or op.get("rounding") != op.spec.defaults.get("rounding"):
            return "it has its own rounding mode"
        if (
            op.spec is ops.ftoi
            and not -(op["signedness"] == "signed") <= numbers[0] / 2 ** (element.bits - 1) < 1
        ):
            return "the value may not fit the integer type"
    elif op.spec.has(Trait.DIVIDES):
        if numbers[1] == 0 or (numbers[1] == -1 and numbers[0] == -(1 << element.bits - 1)):
            return "its result is undefined"
    elif op.spec.has(Trait.UNDEFINED):
        return "its result may be undefined"
    elif op.spec in (ops.shli, ops.shri) and not 0 <= numbers[1] < element.bits:
        return "the shift is outside the type's width"
    return None


@rule(*_ELEMENTWISE)
def evaluate_constants(op: Op, rewriter: Rewriter) -> Replacement:
    numbers = []
    for operand in op.operands:
        if (number := rewriter.number(operand)) is None:
            return None
        numbers.append(number)
    if op.spec is ops.select or isinstance(op.result.type.element, types.Pointer):
        return None
    if obstacle := _obstacle(op, numbers):
        return rewriter.decline(f"{op.spec.name} of constants is left to run time: {obstacle}")
    arrays = [np.array([n], held_dtype(value.type.element)) for n, value in zip(numbers, op.operands)]
    with np.errstate(all="ignore"):
        result = evaluate(op, *arrays).item()
    if any(map(math.isnan, (result, *numbers))):
        return rewriter.decline(
            f"{op.spec.name} of constants is left to run time, which decides a NaN's bits"
        )
    rewriter.note(f"{op.spec.name} of constants is {result}")
    return rewriter.constant(result, op.result.type)


def _integer(value: Value, rewriter: Rewriter) -> Number | None:
    """A constant read as signed, so that `True` is all ones."""
    number = rewriter.number(value)
    return -number if number is not None and value.type.element is types.i1 else number


@rule(*_NEUTRAL)
def integer_identity(op: Op, rewriter: Rewriter) -> Replacement:
    x, y = op.operands
    for value, other in ((x, y), (y, x)) if op.spec.has(Trait.COMMUTATIVE) else ((x, y),):
        number = _integer(other, rewriter)
        if number == _NEUTRAL[op.spec]:
            rewriter.note(f"{op.spec.name} with {rewriter.number(other)} changes nothing")
            return value
        if number is not None and number == _ABSORBING.get(op.spec):
            rewriter.note(f"{op.spec.name} with {rewriter.number(other)} is constant")
            return other
    return None


@rule(ops.select)
def decided_select(op: Op, rewriter: Rewriter) -> Replacement:
    """A select that can only pick one value is that value"""
    condition, if_true, if_false = op.operands
    choice = True if if_true is if_false else rewriter.number(condition)
    return None if choice is None else if_true if choice else if_false


@rule(*(spec for spec in ops.having(Trait.REARRANGES) if not spec.has(Trait.UNDEFINED)))
def rearranged_constant(op: Op, rewriter: Rewriter) -> Replacement:
    """A constant in another shape is a constant"""
    number = rewriter.number(op.operands[0])
    return None if number is None else rewriter.emit(ops.constant, type=op.result.type, value=number)


@rule(ops.reshape, ops.broadcast)
def repeated_shape_change(op: Op, rewriter: Rewriter) -> Replacement:
    """Only the last of several changes of shape matters"""
    inner = rewriter.definition(op.operands[0], op.spec)
    source = (inner or op).operands[0]
    if source.type == op.result.type:
        return source
    return op.replace(source=source) if inner else None


@rule(ops.trunci)
def undone_widening(op: Op, rewriter: Rewriter) -> Replacement:
    """Widening an integer and narrowing it again changes nothing"""
    widening = rewriter.definition(op.operands[0], ops.exti)
    return widening.operands[0] if widening and widening.operands[0].type == op.result.type else None


@rule(ops.if_)
def decided_branch(op: Op, rewriter: Rewriter) -> Replacement:
    """The condition is constant, so only one branch remains"""
    condition = rewriter.number(op["condition"])
    if condition is None:
        return None
    *body, end = op.regions[0 if condition else 1].ops
    rewriter.ops.extend(body)
    if end.spec is ops.yield_:
        return end.operands
    rewriter.ops.append(end)
    return op.results


@rule(*ops.having(Trait.COUNTED))
def empty_loop(op: Op, rewriter: Rewriter) -> Replacement:
    """The loop's range is empty"""
    lower, upper = rewriter.number(op["lower"]), rewriter.number(op["upper"])
    if lower is None or upper is None or lower < upper or (op["unsigned"] and upper < 0):
        return None
    return op["values"]


RULES = (
    evaluate_constants, integer_identity, decided_select, rearranged_constant, repeated_shape_change,
    undone_widening, decided_branch, empty_loop,
)  # fmt: skip


def _unchanging(function: Function) -> dict[Value, Value]:
    """Loop arguments that keep their initial value, and results for which both branches give one value."""
    same: dict[Value, Value] = {}
    for op in function.ops:
        if op.spec is ops.if_:
            then, otherwise = (region.terminator for region in op.regions)
            if then.spec is otherwise.spec is ops.yield_:
                pairs = zip(op.results, then.operands, otherwise.operands)
                same.update((result, same.get(a, a)) for result, a, b in pairs if a is b)
        elif op.regions and op.spec.has(Trait.LOOP):
            repeats = [end for end in exits(op.regions[0]) if end.spec is ops.continue_]
            for i, (arg, initial) in enumerate(zip(carried_args(op), op["values"])):
                if all(end.operands[i] in (arg, initial) for end in repeats):
                    same[arg] = same.get(initial, initial)
                    if op.spec is ops.for_:
                        same[op.results[i]] = same[arg]
    return same


def fold(function: Function, context: Context) -> Function:
    if same := _unchanging(function):
        for value in filter(function.users.__contains__, same):
            context.applied(None, f"{value.name or 'A value'} is the same whichever way control flows")
        function = rewrite(function, (), substitutes=same)
    return rewrite(function, RULES, context.remarks)


PASS = Pass("fold", "Computes at compile time what does not depend on run-time values.", fold)
