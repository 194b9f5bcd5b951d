"""Elementwise functions of one operand, and `atan2`."""

import builtins
import math
import operator
from collections.abc import Callable
from typing import Any

from ...ir import OpSpec, Value, ops
from ...ir.errors import TileTypeError
from ...language import dtypes as dt
from ...language.dtypes import Category, DType
from ...language.modes import RoundingMode
from ..emitter import Emitter
from ..values import Tile
from .arguments import Operand, operand
from .arithmetic import NE, TO_FLOAT
from .declare import Function, builtin, pure_builtin
from .elementwise import DIRECTED, Elementwise

_ACCURACIES = (RoundingMode.FULL, RoundingMode.APPROX)
_FLUSH = " In float32, `flush_to_zero` treats subnormals as zero."


def _doc(name: str, summary: str, x: float, fold: Callable[[float], float]) -> str:
    return f'{summary}\n\n>>> print(f"{{ct.{name}(ct.full((1,), {x}, ct.float32)):.3f}}")\n[{fold(x):.3f}]'


def _real(
    spec: OpSpec,
    fold: Callable[..., Any],
    summary: str,
    x: float = 0.5,
    widens: dict[Category, DType] = TO_FLOAT,
) -> Function:
    """A function of floats that takes no modes. By default, integers become float32."""
    rule = Elementwise(spec.name, fold, spec, widens=widens)

    def apply(cx: Emitter, x: Any, /) -> Operand:
        return rule(cx, x)

    return builtin(apply, name=spec.name, doc=_doc(spec.name, summary, x, fold))


def _approximable(spec: OpSpec, fold: Callable[..., Any], summary: str) -> Function:
    rule = Elementwise(spec.name, fold, spec, widens=TO_FLOAT, roundings=_ACCURACIES)

    def apply(cx: Emitter, x: Any, /, *, rounding_mode: Any = None) -> Operand:
        return rule(cx, x, rounding_mode=rounding_mode)

    summary += " In float32, `rounding_mode=ct.RoundingMode.APPROX` trades accuracy for speed."
    return builtin(apply, name=spec.name, doc=_doc(spec.name, summary, 0.5, fold))


def _flushable(spec: OpSpec, fold: Callable[..., Any], summary: str) -> Function:
    rule = Elementwise(spec.name, fold, spec, widens=TO_FLOAT)

    def apply(cx: Emitter, x: Any, /, *, flush_to_zero: Any = False) -> Operand:
        return rule(cx, x, flush_to_zero=flush_to_zero)

    return builtin(apply, name=spec.name, doc=_doc(spec.name, summary + _FLUSH, 4.0, fold))


sin = _real(ops.sin, math.sin, "The sine of each angle, in radians.")
cos = _real(ops.cos, math.cos, "The cosine of each angle, in radians.")
tan = _real(ops.tan, math.tan, "The tangent of each angle, in radians.")
sinh = _real(ops.sinh, math.sinh, "The hyperbolic sine of each element.")
cosh = _real(ops.cosh, math.cosh, "The hyperbolic cosine of each element.")
log = _real(ops.log, math.log, "The natural logarithm of each element.", 10.0)
log2 = _real(ops.log2, math.log2, "The logarithm to base 2 of each element.", 8.0)
exp = _approximable(ops.exp, math.exp, "e to the power of each element.")
tanh = _approximable(ops.tanh, math.tanh, "The hyperbolic tangent of each element.")
exp2 = _flushable(ops.exp2, lambda x: 2**x, "2 to the power of each element, which is cheaper than `exp`.")
rsqrt = _flushable(ops.rsqrt, lambda x: 1 / math.sqrt(x), "One over the square root of each element.")
floor = _real(ops.floor, math.floor, "Each float rounded down to a whole number.", -1.5, widens={})
ceil = _real(ops.ceil, math.ceil, "Each float rounded up to a whole number.", -1.5, widens={})


def _magnitude(cx: Emitter, dtype: DType, x: Value) -> Value:
    return cx.emit(ops.absi, x) if dtype.signed else x


def _complement(cx: Emitter, dtype: DType, x: Value) -> Value:
    return cx.emit(ops.xori, x, cx.constant(-1, x.type))


def _same(cx: Emitter, dtype: DType, x: Value) -> Value:
    return x


_COUNTS = {Category.BOOL: dt.int32}
_SQRT = Elementwise("sqrt", math.sqrt, ops.sqrt, widens=TO_FLOAT, roundings=(*DIRECTED, RoundingMode.APPROX))
_ABS = Elementwise("abs", builtins.abs, ops.absf, _magnitude, _magnitude)
_ATAN2 = Elementwise("atan2", math.atan2, ops.atan2)
_NEG = Elementwise("-", operator.neg, ops.negf, ops.negi, widens=_COUNTS)
POS = Elementwise("+", operator.pos, _same, _same, widens=_COUNTS)
NOT = Elementwise("~", lambda x: not x if type(x) is bool else ~x, None, _complement, _complement)


@builtin
def sqrt(cx: Emitter, x: Any, /, *, rounding_mode: Any = None, flush_to_zero: Any = False) -> Operand:
    """The square root of each element. It takes the rounding modes of `add`, and in float32 `APPROX`.

    >>> print(ct.sqrt(ct.full((1,), 9, ct.float32)))
    [3.000000]
    """
    return _SQRT(cx, x, rounding_mode=rounding_mode, flush_to_zero=flush_to_zero)


@builtin
def atan2(cx: Emitter, x1: Any, x2: Any, /) -> Operand:
    """The angle, in radians, of the point at height `x1` and distance `x2`.

    >>> print(f"{ct.atan2(ct.ones((1,), ct.float32), -1.0):.3f}")
    [2.356]
    """
    return _ATAN2(cx, x1, x2)


@pure_builtin
def abs(cx: Emitter, x: Any, /) -> Operand:
    """The magnitude of each element.

    >>> print(ct.abs(ct.arange(4, dtype=ct.int32) - 2))
    [2, 1, 0, 1]
    """
    return _ABS(cx, x)


@pure_builtin
def negative(cx: Emitter, x: Any, /) -> Operand:
    """`-x`, elementwise.

    >>> print(ct.negative(ct.arange(4, dtype=ct.int32)))
    [0, -1, -2, -3]
    """
    return _NEG(cx, x)


@pure_builtin
def bitwise_not(cx: Emitter, x: Any, /) -> Operand:
    """`~x`: flips every bit of integers, or every element of a mask.

    >>> print(ct.bitwise_not(ct.arange(4, dtype=ct.int32) < 1))
    [0, 1, 1, 1]
    """
    return NOT(cx, x)


@builtin
def isnan(cx: Emitter, x: Any, /) -> Operand:
    """The mask of the floats that are NaN.

    >>> print(ct.isnan(ct.sqrt(ct.astile((4.0, -4.0), dtype=ct.float32))))
    [0, 1]
    """
    if isinstance(operand(x), Tile) and not x.dtype.is_float:
        raise TileTypeError(f"isnan applies to floats, not to {x.dtype}")
    return NE(cx, x, x)
