"""Python's operators on every kind of value: tiles, tuples, strings and dataclasses."""

import ast
import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ...ir.errors import TileTypeError
from .. import limits
from ..emitter import Emitter
from ..library import arguments, functions
from ..library import arithmetic as lib
from ..library.arguments import known, plain, shape_of
from ..library.printing import is_record, is_written, join
from ..library.products import matmul
from ..library.shapes import subscript
from ..values import LITERALS, Array, ArrayList, Text, Tile, TiledView, describe
from .branches import truth
from .parameters import list_item


@dataclasses.dataclass(frozen=True)
class Operator:
    symbol: str
    name: str
    """As in its special method's name."""
    on_tiles: Callable[..., Any]


def _operator(symbol: str, name: str, function: Any) -> Operator:
    return Operator(symbol, name, function.implementation)


BINARY: dict[type, Operator] = {
    ast.Add: Operator("+", "add", lib.ADD),
    ast.Sub: Operator("-", "sub", lib.SUB),
    ast.Mult: Operator("*", "mul", lib.MUL),
    ast.Div: Operator("/", "truediv", lib.DIV),
    ast.FloorDiv: Operator("//", "floordiv", lib.FLOORDIV),
    ast.Mod: Operator("%", "mod", lib.MOD),
    ast.Pow: _operator("**", "pow", lib.pow),
    ast.MatMult: _operator("@", "matmul", matmul),
    ast.BitAnd: _operator("&", "and", lib.bitwise_and),
    ast.BitOr: _operator("|", "or", lib.bitwise_or),
    ast.BitXor: _operator("^", "xor", lib.bitwise_xor),
    ast.LShift: _operator("<<", "lshift", lib.bitwise_lshift),
    ast.RShift: _operator(">>", "rshift", lib.bitwise_rshift),
}
COMPARISONS: dict[type, Operator] = {
    ast.Eq: Operator("==", "eq", lib.EQ),
    ast.NotEq: Operator("!=", "ne", lib.NE),
    ast.Lt: Operator("<", "lt", lib.LT),
    ast.LtE: Operator("<=", "le", lib.LE),
    ast.Gt: Operator(">", "gt", lib.GT),
    ast.GtE: Operator(">=", "ge", lib.GE),
}
UNARY: dict[type, Operator] = {
    ast.USub: _operator("-", "neg", functions.negative),
    ast.UAdd: Operator("+", "pos", functions.POS),
    ast.Invert: Operator("~", "invert", functions.NOT),
}
DIVMOD = _operator("divmod", "divmod", lib.divmod)
_EQ, _NE = COMPARISONS[ast.Eq], COMPARISONS[ast.NotEq]
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_NUMERIC = (Tile, *LITERALS)
_INSTEAD_OF_ASSIGNING = {
    Array: "write to it with ct.store or ct.scatter",
    TiledView: "write to it with .store(index, tile)",
    Tile: "it is immutable, so make a new tile with ct.insert, or with ct.where and a mask",
}


def special(cx: Emitter, receiver: Any, name: str, *args: Any) -> Any:
    """The result of a dataclass's own special method, or `NotImplemented`."""
    if not is_record(receiver):
        return NotImplemented
    cx.dependencies.attribute(type(receiver), f"__{name}__")
    method = getattr(type(receiver), f"__{name}__", None)
    return cx.call(method, receiver, *args) if is_written(method) else NotImplemented


def _unsupported(op: Operator, *operands: Any) -> Exception:
    for value in operands:
        if arguments.is_python_builtin(value):
            return arguments.wrong(value, "The operand", "a tile")
    advice = "; load a tile from it first" if any(isinstance(value, Array) for value in operands) else ""
    return TileTypeError(f"{op.symbol} does not apply to {' and '.join(map(describe, operands))}{advice}")


def unary(cx: Emitter, op: Operator, x: Any) -> Any:
    if type(x) is bool and op.name == "invert":
        raise TileTypeError("~ on a constant True or False gives an integer in Python; write `not`")
    result = op.on_tiles(cx, plain(x)) if type(plain(x)) in _NUMERIC else special(cx, x, op.name)
    if result is NotImplemented:
        raise _unsupported(op, x)
    return result


def negate(cx: Emitter, x: Any) -> Any:
    """`not x`, which on a tile is elementwise."""
    return lib.EQ(cx, x, False) if isinstance(x, Tile) and x.shape else functions.NOT(cx, truth(cx, x))


def binary(cx: Emitter, op: Operator, x: Any, y: Any) -> Any:
    if type(plain(x)) in _NUMERIC and type(plain(y)) in _NUMERIC:
        return op.on_tiles(cx, plain(x), plain(y))
    if op.name == "add" and isinstance(x, tuple) and isinstance(y, tuple):
        return x + y
    if op.name == "add" and isinstance(x, str | Text) and isinstance(y, str | Text):
        return join([x, y])
    items, count = (x, known(plain(y))) if isinstance(x, tuple | str) else (y, known(plain(x)))
    if op.name == "mul" and type(items) in (tuple, str) and type(count) is int:
        limits.check_size(len(items) * count)
        return items * count
    result = special(cx, x, op.name, y)
    if result is NotImplemented and (result := special(cx, y, f"r{op.name}", x)) is NotImplemented:
        raise _unsupported(op, x, y)
    return result


def compare(cx: Emitter, op: Operator, x: Any, y: Any) -> Any:
    if type(plain(x)) in _NUMERIC and type(plain(y)) in _NUMERIC:
        return op.on_tiles(cx, plain(x), plain(y))
    for receiver, name, other in ((x, op.name, y), (y, _MIRRORED[op.name], x)):
        if (result := special(cx, receiver, name, other)) is not NotImplemented:
            return result
    if op is _NE:
        return negate(cx, compare(cx, _EQ, x, y))
    if (
        is_record(x)
        and type(x) is type(y)
        and getattr(x.__dataclass_params__, "eq" if op is _EQ else "order")
    ):
        names = [field.name for field in dataclasses.fields(x) if field.compare]
        return _in_order(cx, op, [(getattr(x, name), getattr(y, name)) for name in names])
    if op is _EQ and isinstance(x, tuple) and isinstance(y, tuple):
        return len(x) == len(y) and _in_order(cx, op, list(zip(x, y)))
    if op is _EQ and (is_record(x) or is_record(y)) and type(x) is not type(y):
        return False
    static = not any(
        isinstance(v, Tile | Array | ArrayList | TiledView | Text) or is_record(v) for v in (x, y)
    )
    if (op is _EQ and static) or any(isinstance(x, kind) and isinstance(y, kind) for kind in (str, int)):
        return getattr(operator, op.name)(x, y)
    raise _unsupported(op, x, y)


def _scalar_comparison(cx: Emitter, op: Operator, x: Any, y: Any) -> Any:
    result = compare(cx, op, x, y)
    if shape_of(result):
        raise TileTypeError(f"Tuples and `in` compare scalars, not tiles of shape {result.shape}")
    return known(result)


def _in_order(cx: Emitter, op: Operator, pairs: Sequence[tuple[Any, Any]]) -> Any:
    """Compares two sequences as Python does: by their first pair that differs."""
    result: Any = op.name in ("eq", "le", "ge")
    for x, y in reversed(pairs):
        same = _scalar_comparison(cx, _EQ, x, y)
        if op is _EQ:
            result = known(lib.AND(cx, same, result))
        elif same is not True:
            decided = _scalar_comparison(cx, op, x, y)
            result = decided if same is False else cx.call(lib.where, same, result, decided)
    return result


def contains(cx: Emitter, item: Any, container: Any) -> Any:
    if isinstance(container, dict) or (isinstance(container, str) and isinstance(item, str)):
        return dict_key(item) in container
    if not isinstance(container, tuple):
        raise arguments.wrong(container, "The right side of `in`", "a tuple or a dict")
    found: Any = False
    for other in container:
        if (same := _scalar_comparison(cx, _EQ, item, other)) is True:
            return True
        found = same if found is False else lib.OR(cx, found, same)
    return found


def identical(x: Any, y: Any) -> bool:
    if x is not None and y is not None and any(isinstance(v, Tile | Array | tuple) for v in (x, y)):
        raise TileTypeError("`is` compares run-time values only with None; use ==")
    return x is y


def dict_key(key: Any) -> Any:
    if isinstance(known(key), Tile | dict):
        raise arguments.wrong(key, "A dict's key", "a constant")
    return known(key)


def get_item(cx: Emitter, container: Any, key: Any) -> Any:
    if isinstance(container, tuple | str):
        if isinstance(key, slice):
            return container[key]
        if (
            not -len(container)
            <= (position := arguments.integer(plain(key), "A tuple's index"))
            < len(container)
        ):
            raise TileTypeError(f"Index {position} is out of range for {len(container)} items")
        return container[position]
    if isinstance(container, Tile):
        return subscript(cx, container, key)
    if isinstance(container, ArrayList):
        return list_item(cx, container, key)
    if isinstance(container, dict):
        if dict_key(key) not in container:
            raise TileTypeError(f"There is no key {key!r}; the keys are {', '.join(map(repr, container))}")
        return container[dict_key(key)]
    if (result := special(cx, container, "getitem", key)) is NotImplemented:
        reader = {Array: "ct.load or ct.gather", TiledView: ".load(index)"}.get(type(container))
        advice = f"; read it with {reader}" if reader else ""
        raise TileTypeError(f"{describe(container)} cannot be indexed{advice}")
    return result


def set_item(cx: Emitter, container: Any, key: Any, value: Any) -> None:
    if special(cx, container, "setitem", key, value) is NotImplemented:
        advice = _INSTEAD_OF_ASSIGNING.get(type(container), "it is immutable")
        raise TileTypeError(f"{describe(container)} has no item assignment: {advice}")


def _install_on_tiles() -> None:
    """Gives `Tile` Python's operators, so that compile-time Python can compute with it."""

    def method(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
        def apply(self: Tile, *others: Any) -> Any:
            if function is not subscript and not all(type(other) in _NUMERIC for other in others):
                return NotImplemented
            return function(self.cx, *((*others, self) if reflected else (self, *others)))

        return apply

    for op in (*BINARY.values(), DIVMOD, *COMPARISONS.values(), *UNARY.values()):
        setattr(Tile, f"__{op.name}__", method(op.on_tiles))
    for op in (*BINARY.values(), DIVMOD):
        setattr(Tile, f"__r{op.name}__", method(op.on_tiles, reflected=True))
    for name, function in {"getitem": subscript, "abs": vars(functions.abs)["implementation"]}.items():
        setattr(Tile, f"__{name}__", method(function))


_install_on_tiles()
