"""Expressions."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from ...ir.errors import TileError, TileSyntaxError, TileTypeError
from ..library import arguments, printing
from ..library.arguments import known
from ..values import Text, Tile
from . import operators, static
from .attributes import attribute
from .branches import choose, truth
from .calls import call
from .closure import Closure
from .constants import adopt
from .frame import Frame, handles
from .source import Definition, bound_names
from .standard import make_slice
from .targets import assign


@handles(ast.Constant)
def _constant(f: Frame, node: ast.Constant) -> Any:
    return (
        adopt(f.at(node), node.value, "This literal")
        if isinstance(node.value, bytes | complex)
        else node.value
    )


@handles(ast.Name)
def _name(f: Frame, node: ast.Name) -> Any:
    try:
        value = f.read(node.id)
    except TileError:
        f.at(node)
        raise
    if f.owner(node.id):
        f.sight(node, value)
    return value


@handles(ast.Attribute)
def _attribute(f: Frame, node: ast.Attribute) -> Any:
    value = f.visit(node.value)
    return attribute(f.at(node), value, node.attr)


def _items(f: Frame, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
    items: list[Any] = []
    for node in nodes:
        if not isinstance(node, ast.Starred):
            items.append(f.visit(node))
        elif isinstance(value := f.visit(node.value), tuple):
            items += value
        else:
            f.at(node)
            raise arguments.wrong(value, "What follows *", "a tuple")
    return tuple(items)


def _entries(f: Frame, pairs: Sequence[tuple[Any, ast.expr]]) -> dict[Any, Any]:
    """A dict from keys and value expressions, where the key `None` stands for `**`."""
    entries: dict[Any, Any] = {}
    for key, node in pairs:
        value = f.visit(node)
        f.at(node)
        if key is None and not isinstance(value, dict):
            raise arguments.wrong(value, "What follows **", "a dict")
        added = value if key is None else {key: value}
        if repeated := entries.keys() & added.keys():
            raise TileTypeError(f"{repeated.pop()} is given twice")
        entries |= added
    return entries


@handles(ast.Tuple)
def _tuple(f: Frame, node: ast.Tuple) -> tuple[Any, ...]:
    return _items(f, node.elts)


@handles(ast.Dict)
def _dict(f: Frame, node: ast.Dict) -> dict[Any, Any]:
    entries: dict[Any, Any] = {}
    for key, value in zip(node.keys, node.values):
        entries |= _entries(f, [(key and operators.dict_key(f.visit(key)), value)])
    return entries


@handles(ast.Subscript)
def _subscript(f: Frame, node: ast.Subscript) -> Any:
    container, key = f.visit(node.value), f.visit(node.slice)
    return operators.get_item(f.at(node), container, key)


@handles(ast.Slice)
def _slice(f: Frame, node: ast.Slice) -> slice:
    bounds = [part and f.visit(part) for part in (node.lower, node.upper, node.step)]
    return make_slice(f.at(node), *bounds)


@handles(ast.UnaryOp)
def _unary(f: Frame, node: ast.UnaryOp) -> Any:
    x = f.visit(node.operand)
    if isinstance(node.op, ast.Not):
        return operators.negate(f.at(node), x)
    return operators.unary(f.at(node), operators.UNARY[type(node.op)], x)


@handles(ast.BinOp)
def _binary(f: Frame, node: ast.BinOp) -> Any:
    x, y = f.visit(node.left), f.visit(node.right)
    return operators.binary(f.at(node), operators.BINARY[type(node.op)], x, y)


def condition(f: Frame, node: ast.expr) -> bool | Tile:
    value = f.visit(node)
    return truth(f.at(node), value)


@handles(ast.BoolOp)
def _and_or(f: Frame, node: ast.BoolOp, start: int = 0) -> Any:
    first = condition(f, node.values[start])
    if start + 1 == len(node.values):
        return first
    arms = [lambda: _and_or(f, node, start + 1), lambda: isinstance(node.op, ast.Or)]
    return choose(f, first, *(arms if isinstance(node.op, ast.And) else arms[::-1]))


@handles(ast.IfExp)
def _conditional(f: Frame, node: ast.IfExp) -> Any:
    test = condition(f, node.test)
    f.at(node)
    return choose(f, test, lambda: f.visit(node.body), lambda: f.visit(node.orelse))


@handles(ast.Compare)
def _compare(f: Frame, node: ast.Compare) -> Any:
    def link(x: Any, position: int) -> Any:
        op, y = type(node.ops[position]), f.visit(node.comparators[position])
        cx = f.at(node)
        if op in operators.COMPARISONS:
            result = operators.compare(cx, operators.COMPARISONS[op], x, y)
        else:
            result = operators.identical(x, y) if op in (ast.Is, ast.IsNot) else operators.contains(cx, x, y)
            result = operators.negate(cx, result) if op in (ast.IsNot, ast.NotIn) else result
        if position + 1 == len(node.ops):
            return result
        return choose(f, truth(cx, result), lambda: link(y, position + 1), lambda: False)

    return link(f.visit(node.left), 0)


@handles(ast.Call)
def _call(f: Frame, node: ast.Call) -> Any:
    callee = f.visit(node.func)
    if special := static.special_form(f, node, callee):
        return special[0]
    if callee is tuple and len(node.args) == 1 and isinstance(node.args[0], ast.GeneratorExp | ast.ListComp):
        return _comprehension(f, node.args[0])
    args, kwargs = (
        _items(f, node.args),
        _entries(f, [(keyword.arg, keyword.value) for keyword in node.keywords]),
    )
    return call(f.at(node), callee, args, kwargs)


def _comprehension(outer: Frame, node: ast.GeneratorExp | ast.ListComp) -> tuple[Any, ...]:
    f = Frame(outer.cx, outer.function, outer.name, outer.caller, bound_names(node), {}, outer)

    def walk(level: int) -> Iterator[Any]:
        if level == len(node.generators):
            yield f.visit(node.elt)
            return
        clause = node.generators[level]
        items = static.unrolled_items(f if level else outer, clause.iter)
        if items is None:
            f.at(clause.iter)
            raise TileSyntaxError("A comprehension is unrolled, so wrap its iterable in ct.static_iter")
        for item in items:
            f.cx.expand()
            assign(f, clause.target, item)
            if all(
                arguments.flag(known(condition(f, test)), "A comprehension's condition")
                for test in clause.ifs
            ):
                yield from walk(level + 1)

    result = tuple(walk(0))
    f.running = False
    return result


@handles(ast.Lambda)
def make_closure(f: Frame, node: Definition) -> Closure:
    spec = node.args
    named = [*zip((spec.posonlyargs + spec.args)[::-1], spec.defaults[::-1])][::-1]
    named += [(arg, default) for arg, default in zip(spec.kwonlyargs, spec.kw_defaults) if default]
    return Closure(node, f, {arg.arg: f.visit(default) for arg, default in named})


@handles(ast.JoinedStr)
def _f_string(f: Frame, node: ast.JoinedStr) -> str | Text:
    return printing.join([f.visit(part) for part in node.values])


@handles(ast.FormattedValue)
def _field(f: Frame, node: ast.FormattedValue) -> str | Text:
    value, spec = f.visit(node.value), f.visit(node.format_spec) if node.format_spec else ""
    cx = f.at(node)
    if node.conversion != -1:
        value = (printing.to_string if node.conversion == ord("s") else printing.to_repr)(cx, value)
    return printing.formatted(cx, value, arguments.string(spec, "A format"))
