"""Statements, other than `if`, `with` and `raise`."""

import ast
from typing import Any

from ...ir import ops
from ...ir.errors import TileSyntaxError, TileTypeError
from ..library import arguments
from ..values import Range, Tile
from . import operators, static
from .branches import branch, jump, run
from .expressions import condition, make_closure
from .frame import RESULT, RETURNED, Frame, Loop, handles
from .loops import emit_loop
from .targets import assign


@handles(ast.Pass, ast.Global)
def _nothing(f: Frame, node: ast.Pass | ast.Global) -> None:
    if assigned := [name for name in getattr(node, "names", ()) if name in f.locals]:
        f.at(node)
        raise TileSyntaxError(f"A kernel cannot assign to the global {assigned[0]}")


@handles(ast.Expr)
def _expression(f: Frame, node: ast.Expr) -> None:
    f.visit(node.value)


@handles(ast.Assign)
def _assign(f: Frame, node: ast.Assign) -> None:
    value = f.visit(node.value)
    for target in node.targets:
        assign(f, target, value)


@handles(ast.AnnAssign)
def _annotated(f: Frame, node: ast.AnnAssign) -> None:
    if node.value:
        assign(f, node.target, f.visit(node.value))


@handles(ast.AugAssign)
def _augmented(f: Frame, node: ast.AugAssign) -> None:
    op, target = operators.BINARY[type(node.op)], node.target
    if isinstance(target, ast.Subscript):
        container, key = f.visit(target.value), f.visit(target.slice)
        x, y = operators.get_item(f.at(target), container, key), f.visit(node.value)
        operators.set_item(f.at(node), container, key, operators.binary(f.cx, op, x, y))
    else:
        x, y = f.visit(target), f.visit(node.value)
        assign(f, target, operators.binary(f.at(node), op, x, y))


@handles(ast.FunctionDef)
def _define(f: Frame, node: ast.FunctionDef) -> None:
    if node.decorator_list:
        f.at(node.decorator_list[0])
        raise TileSyntaxError("A function defined inside a kernel cannot have decorators")
    f.write(node.name, make_closure(f, node))


def _refuse_else(f: Frame, node: ast.For | ast.While) -> None:
    if node.orelse:
        f.at(node.orelse[0])
        raise TileSyntaxError("A loop in a kernel cannot have an `else`")


@handles(ast.For)
def _for(f: Frame, node: ast.For) -> bool:
    _refuse_else(f, node)
    if (items := static.unrolled_items(f, node.iter)) is not None:
        return _unroll(f, node, items)
    bounds = f.visit(node.iter)
    f.at(node.iter)
    if not isinstance(bounds, Range):
        raise arguments.wrong(bounds, "What a loop runs over", "range(...), or ct.static_iter(...) to unroll")

    def body(counter: Tile) -> bool:
        assign(f, node.target, counter)
        return run(f, node.body)

    emit_loop(f, node, bounds, body)
    return False


def _unroll(f: Frame, node: ast.For, items: list[Any]) -> bool:
    outer, f.loop = f.loop, Loop(len(f.cleanups), f.loop, unrolled=True)
    for item in items:
        f.at(node.iter).expand()
        assign(f, node.target, item)
        run(f, node.body)
    f.loop = outer
    return False


@handles(ast.While)
def _while(f: Frame, node: ast.While) -> None:
    def body(counter: None) -> bool:
        return branch(f, condition(f, node.test), lambda: False, lambda: jump(f, ops.break_)) or run(
            f, node.body
        )

    _refuse_else(f, node)
    f.at(node.test)
    emit_loop(f, node, None, body)


def _unwind(f: Frame, node: ast.stmt, depth: int) -> None:
    """Closes the `with` blocks that a jump leaves."""
    if f.loop and (f.loop.unrolled or (isinstance(node, ast.Return) and f.loop.within_unrolled)):
        f.at(node)
        raise TileSyntaxError(
            f"A loop over ct.static_iter cannot `{type(node).__name__.lower()}`; use an `if`"
        )
    for cleanup in reversed(f.cleanups[depth:]):
        cleanup()
    f.at(node)


@handles(ast.Break, ast.Continue)
def _jump(f: Frame, node: ast.Break | ast.Continue) -> bool:
    assert f.loop
    _unwind(f, node, f.loop.cleanups)
    return jump(f, ops.break_ if isinstance(node, ast.Break) else ops.continue_)


@handles(ast.Return)
def _return(f: Frame, node: ast.Return) -> None:
    value = f.visit(node.value) if node.value else None
    f.at(node)
    if f.role == "generator":
        raise TileSyntaxError("A @contextmanager function cannot `return` in a kernel")
    if f.role == "kernel" and value is not None:
        raise TileTypeError("A kernel returns nothing; store its results in an array")
    _unwind(f, node, 0)
    f.vars.update({RESULT: value, RETURNED: True})
