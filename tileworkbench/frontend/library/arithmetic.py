"""Arithmetic, bitwise operations and comparisons on two operands."""

import builtins
import operator
from collections.abc import Callable
from typing import Any

from ...ir import Value, ops
from ...ir.errors import TileTypeError
from ...language import dtypes as dt
from ...language.dtypes import Category, DType
from ...language.modes import RoundingMode
from .. import limits
from ..emitter import Emitter
from ..values import Tile
from .arguments import Operand, dtype_of, known, operand, shape_of
from .conversion import cast, coerce, common_dtype, common_shape, constant, signedness
from .declare import Function, builtin, pure_builtin
from .elementwise import DIRECTED, Elementwise
from .folding import folded

TO_FLOAT = {Category.BOOL: dt.float32, Category.INTEGER: dt.float32}


def _floor_divide(cx: Emitter, dtype: DType, x: Value, y: Value) -> Value:
    if dtype.is_float:
        return cx.emit(ops.floor, cx.emit(ops.divf, x, y))
    rounding = "negative_inf" if dtype.signed else "zero"
    return cx.emit(ops.divi, x, y, signedness=signedness(dtype), rounding=rounding)


def _ceiling_divide(cx: Emitter, dtype: DType, x: Value, y: Value) -> Value:
    return cx.emit(ops.divi, x, y, signedness=signedness(dtype), rounding="positive_inf")


def _modulo(cx: Emitter, dtype: DType, x: Value, y: Value) -> Value:
    return cx.emit(ops.modi, x, y) if dtype.signed else cx.emit(ops.remi, x, y, signedness="unsigned")


def _ignoring_nan(pick: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, y: y if x != x else x if y != y else pick(x, y)


def _bounded(grow: Callable[..., Any]) -> Callable[..., Any]:
    """Refuses an integer constant so large that computing it would hang the compiler."""

    def fold(x: Any, y: Any) -> Any:
        if type(x) is int and type(y) is int:
            limits.check_size(y * (x.bit_length() - 1) if grow is operator.pow else y)
        return grow(x, y)

    return fold


ADD = Elementwise("+", operator.add, ops.addf, ops.addi, roundings=DIRECTED)
SUB = Elementwise("-", operator.sub, ops.subf, ops.subi, roundings=DIRECTED)
MUL = Elementwise("*", operator.mul, ops.mulf, ops.muli, roundings=DIRECTED)
_DIVISIONS = (*DIRECTED, RoundingMode.FULL, RoundingMode.APPROX)
DIV = Elementwise("/", operator.truediv, ops.divf, widens=TO_FLOAT, roundings=_DIVISIONS)
FLOORDIV = Elementwise("//", operator.floordiv, _floor_divide, _floor_divide)
CDIV = Elementwise("cdiv", lambda x, y: -(-x // y), integers=_ceiling_divide)
MOD = Elementwise("%", operator.mod, ops.modf, _modulo)
POW = Elementwise("**", _bounded(operator.pow), ops.pow)
MAX = Elementwise("max", _ignoring_nan(builtins.max), ops.maxf, ops.maxi)
MIN = Elementwise("min", _ignoring_nan(builtins.min), ops.minf, ops.mini)
AND = Elementwise("&", operator.and_, None, ops.andi, ops.andi)
OR = Elementwise("|", operator.or_, None, ops.ori, ops.ori)
XOR = Elementwise("^", operator.xor, None, ops.xori, ops.xori)
LSHIFT = Elementwise("<<", _bounded(operator.lshift), integers=ops.shli)
RSHIFT = Elementwise(">>", operator.rshift, integers=ops.shri)


def _comparison(symbol: str, fold: Callable[..., Any], predicate: str) -> Elementwise:
    return Elementwise(symbol, fold, ops.cmpf, ops.cmpi, ops.cmpi, predicate=predicate)


EQ = _comparison("==", operator.eq, "equal")
NE = _comparison("!=", operator.ne, "not_equal")
LT = _comparison("<", operator.lt, "less_than")
LE = _comparison("<=", operator.le, "less_than_or_equal")
GT = _comparison(">", operator.gt, "greater_than")
GE = _comparison(">=", operator.ge, "greater_than_or_equal")


def _doc(name: str, summary: str, second: object, result: str) -> str:
    return f"{summary}\n\n>>> print(ct.{name}(ct.arange(4, dtype=ct.int32), {second}))\n{result}"


def _plain(name: str, rule: Callable[..., Operand], *doc: Any) -> Function:
    def apply(cx: Emitter, x: Any, y: Any, /) -> Operand:
        return rule(cx, x, y)

    return pure_builtin(apply, name=name, doc=_doc(name, *doc))


def _rounded(name: str, rule: Elementwise, summary: str, *example: Any) -> Function:
    def apply(
        cx: Emitter, x: Any, y: Any, /, *, rounding_mode: Any = None, flush_to_zero: Any = False
    ) -> Operand:
        return rule(cx, x, y, rounding_mode=rounding_mode, flush_to_zero=flush_to_zero)

    modes = ", ".join(mode.name for mode in rule.roundings)
    summary += f"\n\nFloats take a `rounding_mode` ({modes}); float32 can also flush subnormals to zero."
    return pure_builtin(apply, name=name, doc=_doc(name, summary, *example))


def _extreme(name: str, rule: Elementwise, summary: str, *example: Any) -> Function:
    def apply(
        cx: Emitter, x: Any, y: Any, /, *, flush_to_zero: Any = False, propagate_nan: Any = False
    ) -> Operand:
        return rule(cx, x, y, flush_to_zero=flush_to_zero, propagate_nan=propagate_nan)

    summary += " A NaN loses to a number unless `propagate_nan` is set."
    return pure_builtin(apply, name=name, doc=_doc(name, summary, *example))


def _one_dtype(rule: Elementwise) -> Callable[..., Operand]:
    def apply(cx: Emitter, x: Any, y: Any) -> Operand:
        if isinstance(x, Tile) and isinstance(y, Tile) and x.dtype is not y.dtype:
            raise TileTypeError(f"{rule.name} needs one dtype on both sides, not {x.dtype} and {y.dtype}")
        return rule(cx, x, y)

    return apply


def _wrapping(rule: Elementwise) -> Callable[..., Operand]:
    def apply(cx: Emitter, x: Any, y: Any) -> Operand:
        typed = next((v for v in (x, y) if isinstance(v, Tile)), None)
        if typed is None or not all(dtype_of(operand(v)).is_integer for v in (x, y)):
            raise TileTypeError("Wrapping arithmetic needs integers, one of them with a dtype to wrap at")
        x, y = (v if isinstance(v, Tile) else constant(cx, v, typed.dtype) for v in (x, y))
        return _one_dtype(rule)(cx, x, y)

    return apply


def _shift(rule: Elementwise) -> Callable[..., Operand]:
    def apply(cx: Emitter, x: Any, y: Any) -> Operand:
        if any(isinstance(v, Tile) and v.dtype is dt.bool_ for v in (x, y)):
            raise TileTypeError(f"{rule.name} does not apply to bool_; convert it with .astype()")
        return rule(cx, x, y)

    return apply


_EXPONENTS = {dt.bool_: dt.int8, dt.int8: dt.int8, dt.uint8: dt.int16, dt.int16: dt.int16}
_EXPONENTS |= {dt.uint16: dt.int32, dt.int32: dt.int32}


def _power(cx: Emitter, x: Any, y: Any) -> Operand:
    exponent = _EXPONENTS.get(dtype_of(operand(y, "The exponent")))
    typed = isinstance(x, Tile) or isinstance(y, Tile)
    if not (exponent and typed and dtype_of(operand(x, "The base")).category is Category.FLOAT):
        return POW(cx, x, y)
    dtype, shape = common_dtype(x, y), common_shape(shape_of(x), shape_of(y))

    def emit() -> Tile:
        return Tile(cx, dtype, cx.emit(ops.powi, coerce(cx, x, dtype, shape), coerce(cx, y, exponent, shape)))

    return emit() if isinstance(known(x), Tile) or isinstance(known(y), Tile) else folded(cx, emit)


add = _rounded("add", ADD, "`x + y`, elementwise.", 10, "[10, 11, 12, 13]")
sub = _rounded("sub", SUB, "`x - y`, elementwise.", 1, "[-1, 0, 1, 2]")
mul = _rounded("mul", MUL, "`x * y`, elementwise.", 3, "[0, 3, 6, 9]")
truediv = _rounded(
    "truediv",
    DIV,
    "`x / y`, elementwise. Integers give float32.",
    2,
    "[0.000000, 0.500000, 1.000000, 1.500000]",
)
floordiv = _plain("floordiv", FLOORDIV, "`x // y`: the quotient, rounded down.", -2, "[0, -1, -1, -2]")
cdiv = _plain(
    "cdiv", CDIV, "The integer quotient, rounded up. It also works outside kernels.", 2, "[0, 1, 1, 2]"
)
mod = _plain("mod", MOD, "`x % y`: the remainder, with the sign of `y`.", -3, "[0, -2, -1, 0]")
pow = _plain(
    "pow", _power, "`x ** y`. One side must be a float.", 2.0, "[0.000000, 1.000000, 4.000000, 9.000000]"
)
maximum = _extreme("maximum", MAX, "The larger of each pair, as `max(x, y)` is.", 2, "[2, 2, 2, 3]")
minimum = _extreme("minimum", MIN, "The smaller of each pair, as `min(x, y)` is.", 2, "[0, 1, 2, 2]")
bitwise_and = _plain("bitwise_and", _one_dtype(AND), "`x & y`, on integers or masks.", 1, "[0, 1, 0, 1]")
bitwise_or = _plain("bitwise_or", _one_dtype(OR), "`x | y`, on integers or masks.", 1, "[1, 1, 3, 3]")
bitwise_xor = _plain("bitwise_xor", _one_dtype(XOR), "`x ^ y`, on integers or masks.", 1, "[1, 0, 3, 2]")
bitwise_lshift = _plain("bitwise_lshift", _shift(LSHIFT), "`x << y`, elementwise.", 2, "[0, 4, 8, 12]")
bitwise_rshift = _plain(
    "bitwise_rshift", _shift(RSHIFT), "`x >> y`, keeping a signed sign.", 1, "[0, 0, 1, 1]"
)
_WRAPS = "modulo the range of the integer dtype, which a literal is wrapped into too."
wrapping_add = _plain("wrapping_add", _wrapping(ADD), f"`x + y` {_WRAPS}", 2**32 - 1, "[-1, 0, 1, 2]")
wrapping_sub = _plain("wrapping_sub", _wrapping(SUB), f"`x - y` {_WRAPS}", 2**32 - 1, "[1, 2, 3, 4]")
wrapping_mul = _plain("wrapping_mul", _wrapping(MUL), f"`x * y` {_WRAPS}", 2**32 - 1, "[0, -1, -2, -3]")
equal = _plain("equal", EQ, "The mask `x == y`.", 2, "[0, 0, 1, 0]")
not_equal = _plain("not_equal", NE, "The mask `x != y`, which holds for a NaN.", 2, "[1, 1, 0, 1]")
less = _plain("less", LT, "The mask `x < y`.", 2, "[1, 1, 0, 0]")
less_equal = _plain("less_equal", LE, "The mask `x <= y`.", 2, "[1, 1, 1, 0]")
greater = _plain("greater", GT, "The mask `x > y`.", 2, "[0, 0, 0, 1]")
greater_equal = _plain("greater_equal", GE, "The mask `x >= y`.", 2, "[0, 0, 1, 1]")


@pure_builtin
def divmod(cx: Emitter, x: Any, y: Any, /) -> tuple[Operand, Operand]:
    """The pair `(x // y, x % y)`, for integers.

    >>> print(ct.divmod(ct.arange(4, dtype=ct.int32), 3))
    ([0, 0, 0, 1], [0, 1, 2, 0])
    """
    if any(dtype_of(operand(v)).is_float for v in (x, y)):
        raise TileTypeError("divmod applies to integers; use // and % for floats")
    return FLOORDIV(cx, x, y), MOD(cx, x, y)


@builtin
def where(cx: Emitter, cond: Any, x: Any, y: Any, /) -> Tile:
    """`x` where `cond` holds and `y` elsewhere. Both are computed, and all three broadcast.

    >>> t = ct.arange(4, dtype=ct.int32)
    >>> print(ct.where(t < 2, t, -1))
    [0, 1, -1, -1]
    """
    dtype = common_dtype(operand(x, "x"), operand(y, "y"))
    shape = common_shape(shape_of(operand(cond, "The condition")), shape_of(x), shape_of(y))
    mask = coerce(cx, cast(cx, cond, dt.bool_), dt.bool_, shape)
    values = [coerce(cx, v, dtype, shape) for v in (x, y)]
    return Tile(cx, dtype, cx.emit(ops.select, mask, *values, type=values[0].type))
