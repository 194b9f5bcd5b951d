"""Python's own functions, as far as a kernel can call them."""

import dataclasses
import functools
import inspect
import math
import operator
from collections.abc import Callable
from enum import Enum
from typing import Any

from ...ir.errors import TileTypeError, TileValueError
from ...language import dtypes as dt
from ...language.dtypes import DType
from .. import limits
from ..emitter import Emitter
from ..library import arguments, arithmetic, functions, printing
from ..library.arguments import dtype_of, known
from ..library.conversion import cast
from ..library.printing import is_record, is_written
from ..values import ArrayList, Range, Slice, Tile, describe
from . import operators
from .attributes import attribute
from .branches import truth
from .constants import adopt, make_record, record_fields


def _range(cx: Emitter, *bounds: Any) -> Range:
    if not 1 <= len(bounds) <= 3:
        raise TileTypeError(f"range takes 1 to 3 arguments, not {len(bounds)}")
    bounds = arguments.plain(bounds)
    kinds = [dtype_of(arguments.signed(bound, "An argument of range")) for bound in bounds]
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if not isinstance(known(step), Tile) and known(step) < 1:
        raise TileTypeError(f"A run-time loop counts upwards, so its step must be positive, not {step}")
    return Range(
        *(cast(cx, bound, dt.int64 if dt.int64 in kinds else dt.int32) for bound in (start, stop, step))
    )


def _len(cx: Emitter, value: Any, /) -> Any:
    if isinstance(value, tuple | dict | str):
        return len(value)
    length = value.length if isinstance(value, ArrayList) else operators.special(cx, value, "len")
    if length is NotImplemented:
        raise TileTypeError(f"{describe(value)} has no len()")
    return arguments.index(length, "A length")


def _extreme(rule: Callable[..., Any]) -> Callable[..., Any]:
    def apply(cx: Emitter, first: Any, /, *rest: Any) -> Any:
        if not rest and not (isinstance(first, tuple) and first):
            raise TileTypeError("min and max compare two or more values; reduce a tile with ct.min or ct.max")
        return functools.reduce(
            functools.partial(rule, cx), arguments.plain((first, *rest) if rest else first)
        )

    return apply


def _on_constants(function: Any) -> Callable[..., Any]:
    def apply(cx: Emitter, *args: Any) -> Any:
        values = [known(arg) for arg in args]
        if any(isinstance(value, Tile) for value in values):
            raise TileTypeError(
                f"{function.__name__}() takes constants only; for tiles, use .astype() and ct's functions"
            )
        if function in (math.factorial, math.perm, math.comb) and values and type(values[-1]) is int:
            limits.check_size(values[-1] * values[-1].bit_length())
        try:
            return function(*values)
        except (TypeError, ValueError, ArithmeticError) as error:
            raise TileTypeError(f"{function.__name__}() fails: {error}") from None

    return apply


def _tuple(cx: Emitter, items: Any = (), /) -> tuple[Any, ...]:
    if not isinstance(items, tuple):
        raise arguments.wrong(items, "tuple's argument", "a tuple or a comprehension over ct.static_iter")
    return tuple(items)


def make_slice(cx: Emitter, *bounds: Any) -> slice:
    if any(isinstance(known(bound), Tile) for bound in bounds):
        raise TileTypeError(
            "A slice's bounds must be constants; at a run-time position, take part of a tile with "
            "ct.extract or helpers.narrow, and part of an array with .slice(axis, start, stop)"
        )
    return slice(
        *(None if b is None else arguments.integer(b, "A slice's bound") for b in arguments.plain(bounds))
    )


def _replace(cx: Emitter, record: Any, /, **changes: Any) -> Any:
    if not is_record(record):
        raise arguments.wrong(record, "replace's first argument", "a dataclass instance")
    fields = {name: getattr(record, name) for name in record_fields(type(record))}
    return _new_record(cx, type(record), **(fields | changes))


def _new_record(cx: Emitter, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    names = record_fields(kind)
    if not kind.__dataclass_params__.init or is_written(kind.__init__):
        raise TileTypeError(
            f"A kernel can make a {kind.__name__} only by the __init__ that dataclass generates"
        )
    try:
        bound = inspect.signature(kind).bind(*args, **kwargs)
    except TypeError as error:
        raise TileTypeError(f"{kind.__name__}(): {error}") from None
    bound.apply_defaults()
    record = make_record(kind, [adopt(cx, bound.arguments[name], name) for name in names])
    operators.special(cx, record, "post_init")
    return record


def _new_member(cx: Emitter, kind: Any, value: Any, /) -> Any:
    if isinstance(known(value), Tile):
        raise arguments.wrong(value, f"The value of a {kind.__name__}", "a constant")
    try:
        return kind(known(value))
    except ValueError as error:
        raise TileValueError(str(error)) from None


def _new_scalar(cx: Emitter, dtype: DType, value: Any = 0, /) -> Tile:
    if dtype.bitwidth < 8:
        raise TileTypeError(
            f"{dtype} has no scalars, as it is narrower than a byte; make a tile with ct.full"
        )
    if isinstance(value, str):
        value = _on_constants(float if dtype.is_float else int)(cx, value)
    return cast(cx, arguments.scalar(arguments.plain(value), f"The argument of {dtype}()"), dtype)


def _applying(apply: Callable[..., Any], op: operators.Operator) -> Callable[..., Any]:
    return lambda cx, *operands: apply(cx, op, *operands)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    range: _range,
    len: _len,
    min: _extreme(arithmetic.MIN),
    max: _extreme(arithmetic.MAX),
    abs: lambda cx, x, /: cx.call(functions.abs, x),
    pow: lambda cx, x, y, /: cx.call(arithmetic.pow, x, y),
    divmod: _applying(operators.binary, operators.DIVMOD),
    bool: lambda cx, x=False, /: truth(cx, x),
    str: lambda cx, x="", /: printing.to_string(cx, x),
    repr: printing.to_repr,
    print: lambda cx, *args, **options: cx.call(printing.print_, *args, **options),
    tuple: _tuple,
    slice: make_slice,
    getattr: lambda cx, value, name, /: attribute(cx, value, arguments.string(name, "An attribute's name")),
    isinstance: lambda cx, value, kind, /: isinstance(value, kind),
    str.join: lambda cx, separator, parts, /: printing.join(_tuple(cx, parts), separator),
    dict.get: lambda cx, items, key, default=None, /: (
        items[known(key)] if operators.contains(cx, key, items) else default
    ),
    dict.keys: lambda cx, items, /: tuple(items),
    dict.values: lambda cx, items, /: tuple(items.values()),
    dict.items: lambda cx, items, /: tuple(items.items()),
    dataclasses.replace: _replace,
    Slice: lambda cx, start, length, /: Slice(
        arguments.index(arguments.plain(start), "start"), arguments.index(arguments.plain(length), "length")
    ),
    operator.not_: operators.negate,
    operator.getitem: operators.get_item,
    operator.setitem: operators.set_item,
    operator.is_: lambda cx, x, y, /: operators.identical(x, y),
    operator.is_not: lambda cx, x, y, /: not operators.identical(x, y),
    **{
        function: _on_constants(function)
        for function in (int, float, round, *filter(inspect.isbuiltin, vars(math).values()))
    },
}
for _apply, _table in (
    (operators.binary, operators.BINARY),
    (operators.compare, operators.COMPARISONS),
    (operators.unary, operators.UNARY),
):
    for _op in _table.values():
        for _name in {f"__{_op.name}__", f"__i{_op.name}__"} & vars(operator).keys():
            _FUNCTIONS[getattr(operator, _name)] = _applying(_apply, _op)


def implementation(callee: Any) -> Callable[..., Any] | None:
    """What calling one of Python's functions, a dtype or a class does, given `cx` and the arguments."""
    if isinstance(callee, DType):
        make: Any = _new_scalar
    elif isinstance(callee, type) and issubclass(callee, Enum):
        make = _new_member
    elif isinstance(callee, type) and issubclass(callee, tuple) and hasattr(callee, "_fields"):
        return lambda cx, *args, **kwargs: callee(*args, **kwargs)
    elif isinstance(callee, type) and dataclasses.is_dataclass(callee) and callee is not Slice:
        make = _new_record
    else:
        return _FUNCTIONS.get(callee) if callable(callee) else None
    return lambda cx, /, *args, **kwargs: make(cx, callee, *args, **kwargs)
