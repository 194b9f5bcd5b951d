"""Uses the ranges of integers to drop the sign fix-ups of `//`, `%` and `cdiv`, and to decide comparisons."""

from ..analysis.ranges import Range, Ranges
from ..ir import Function, Op, Value, ops, types
from ..ir.rewriter import Replacement, Rewriter, rewrite, rule
from .base import Context, Pass


def _exponent(divisor: Range) -> int | None:
    """n, if the divisor is the constant 2 to the n."""
    number = divisor.low
    return number.bit_length() - 1 if number == divisor.high > 0 and not number & number - 1 else None


def _doubt(op: Op, x: Range, y: Range) -> str:
    doubtful = [
        f"the {role} {value.name or ''}".strip()
        for role, value, interval in zip(("dividend", "divisor"), op.operands, (x, y))
        if interval.low < 0
    ]
    return f"The sign fix-up stays: {' and '.join(doubtful)} may be negative"


def _divide(op: Op, rewriter: Rewriter, x: Range, y: Range) -> Replacement:
    if op["signedness"] == "unsigned":
        return None
    (dividend, divisor), type, exponent = op.operands, op.result.type, _exponent(y)
    if op["rounding"] == "negative_inf" and exponent is not None:
        rewriter.note(f"// {y.low} is a shift, whatever the sign")
        return rewriter.emit(ops.shri, dividend, rewriter.constant(exponent, type))
    if min(x.low, y.low) < 0:
        return None if op["rounding"] == "zero" else rewriter.decline(_doubt(op, x, y))
    if op["rounding"] == "positive_inf":
        # Both are below half of the unsigned range, so their sum cannot wrap round.
        if y.low == y.high:
            slack = rewriter.constant(y.low - 1, type)
        else:
            slack = rewriter.emit(ops.subi, divisor, rewriter.constant(1, type))
        dividend = rewriter.emit(ops.addi, dividend, slack)
    rewriter.note("Neither operand is negative, so the division needs no sign fix-up")
    return rewriter.emit(ops.divi, dividend, divisor, signedness="unsigned")


def _modulo(op: Op, rewriter: Rewriter, x: Range, y: Range) -> Replacement:
    (dividend, divisor), type = op.operands, op.result.type
    if x.low >= 0 and x.high < y.low:
        rewriter.note("The dividend is below the divisor, so % changes nothing")
        return dividend
    if _exponent(y) is not None:
        rewriter.note(f"% {y.low} is a mask, whatever the sign")
        return rewriter.emit(ops.andi, dividend, rewriter.constant(y.low - 1, type))
    if y.low < 0:
        return rewriter.decline(_doubt(op, x, y))
    if x.low >= 0:
        rewriter.note("Neither operand is negative, so % needs no sign fix-up")
        return rewriter.emit(ops.remi, dividend, divisor, signedness="unsigned")
    rewriter.note("The divisor is not negative, so % needs only half of its sign fix-up")
    remainder, zero = rewriter.emit(ops.remi, dividend, divisor), rewriter.constant(0, type)
    negative = rewriter.compare("less_than", remainder, zero)
    return rewriter.select(negative, rewriter.emit(ops.addi, remainder, divisor), remainder)


def _outcome(predicate: str, x: Range, y: Range) -> bool | None:
    """The result of a signed comparison, if it is the same for all values in the ranges."""
    if predicate in ("equal", "not_equal"):
        return predicate == "not_equal" if x.high < y.low or y.high < x.low else None
    if predicate.startswith("greater"):
        x, y = y, x
    slack = predicate.endswith("or_equal")
    return True if x.high < y.low + slack else False if x.low >= y.high + slack else None


def _order(op: Op, rewriter: Rewriter, x: Range, y: Range) -> Replacement:
    if op["signedness"] == "unsigned" and min(x.low, y.low) < 0:
        return None
    if op.spec is ops.cmpi:
        outcome = _outcome(op["predicate"], x, y)
        rewriter.note(f"This comparison is always {outcome}")
        return None if outcome is None else rewriter.constant(outcome, op.result.type)
    if x.high > y.low and y.high > x.low:
        return None
    rewriter.note(f"This {op.spec.name} always picks the same operand")
    picked: Value = op.operands[(x.high <= y.low) == (op.spec is ops.maxi)]
    return picked


_SIMPLIFY = {ops.divi: _divide, ops.modi: _modulo, ops.cmpi: _order, ops.mini: _order, ops.maxi: _order}


def simplify(function: Function, context: Context) -> Function:
    if not any(op.spec in _SIMPLIFY for op in function.ops):
        return function
    ranges = Ranges(function)

    @rule(*_SIMPLIFY)
    def use_ranges(op: Op, rewriter: Rewriter) -> Replacement:
        x, y = function.definitions[op.result].operands
        return None if x.type.element is types.i1 else _SIMPLIFY[op.spec](op, rewriter, ranges[x], ranges[y])

    return rewrite(function, [use_ranges], context.remarks)


PASS = Pass(
    "ranges", "Drops the sign fix-ups of // and %, and comparisons, that ranges make needless.", simplify
)
