"""Runs parts of a kernel as plain Python: `static_eval` and its relatives."""

import ast
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ...ir.errors import (
    StaticException,
    TileError,
    TileStaticAssertionError,
    TileStaticEvalError,
    TileSyntaxError,
    TileTypeError,
    TileUndefinedVariableError,
)
from .. import limits
from ..emitter import Emitter
from ..library import arguments
from ..library.arguments import known
from ..library.compile_time import static_assert, static_eval, static_exception, static_iter
from ..library.declare import HostCallError, builtin
from ..values import Tile, describe
from .constants import adopt
from .frame import Frame, handles
from .merging import structure
from .source import mentioned_names


def keyword_call(
    f: Frame, node: ast.expr | None, keyword: Callable[..., Any], most: int = 1
) -> list[ast.expr] | None:
    """The argument expressions, if `node` calls `keyword` by its global name."""
    if not isinstance(node, ast.Call):
        return None
    root = node.func
    while isinstance(root, ast.Attribute):
        root = root.value
    if not isinstance(root, ast.Name) or f.owner(root.id) or f.visit(node.func) is not keyword:
        return None
    if node.keywords or not 1 <= len(node.args) <= most or any(isinstance(a, ast.Starred) for a in node.args):
        f.at(node)
        raise TileSyntaxError(
            f"{keyword.__name__} takes {'one expression' if most == 1 else 'one or two expressions'}"
        )
    return node.args


@contextmanager
def _as_python(f: Frame, node: ast.expr) -> Iterator[None]:
    f.at(node)
    try:
        yield
    except TileError:
        raise
    except HostCallError as error:
        raise TileStaticEvalError(f"{error.name}() cannot be called in compile-time Python") from None
    except Exception as error:
        if isinstance(error, NameError) and error.name in mentioned_names(node):
            f.read(error.name)
        raise StaticException(f"Compile-time Python raised {type(error).__name__}: {error}") from error


def evaluate(f: Frame, node: ast.expr) -> Any:
    """Whatever Python makes of an expression that sees the kernel's variables."""
    f.at(node)
    if any(isinstance(child, ast.NamedExpr) for child in ast.walk(node)):
        raise TileSyntaxError("A compile-time expression cannot assign to a variable")
    code = compile(ast.Expression(node), f.function.__code__.co_filename, "eval")
    namespace = {}
    for name in mentioned_names(node):
        try:
            namespace[name] = f.read(name) if f.owner(name) else f.outer(name)
        except (TileUndefinedVariableError, TileTypeError):
            continue  # the expression may bind the name itself, or never reach it
    f.cx.reach.expression(code, namespace)
    with _as_python(f, node):
        return eval(code, namespace)


def special_form(f: Frame, node: ast.Call, callee: Any) -> tuple[Any] | None:
    """The value of a call of `static_eval` or `static_assert`; `None` for any other call."""
    if callee is static_eval and (args := keyword_call(f, node, static_eval)):
        return (adopt(f.cx, evaluate(f, args[0]), "The result of static_eval"),)
    if callee is static_assert and (args := keyword_call(f, node, static_assert, 2)):
        if not arguments.flag(
            adopt(f.cx, evaluate(f, args[0]), "The condition"), "static_assert's condition"
        ):
            message = evaluate(f, args[1]) if args[1:] else None
            f.at(node)
            raise TileStaticAssertionError(
                "Static assertion failed" + ("" if message is None else f": {message}")
            )
        return (None,)
    return None


def unrolled_items(f: Frame, node: ast.expr) -> list[Any] | None:
    """The items to unroll over, if `node` is a call of `static_iter`."""
    if not (args := keyword_call(f, node, static_iter)):
        return None
    iterable = evaluate(f, args[0])
    try:
        iterator = iter(iterable)
    except TypeError:
        raise TileTypeError(f"static_iter needs an iterable, not {describe(iterable)}") from None
    with _as_python(f, args[0]):
        items = list(itertools.islice(iterator, limits.UNROLLED_ITEMS + 1))
    if len(items) > limits.UNROLLED_ITEMS:
        raise TileStaticEvalError(
            f"static_iter unrolls at most {limits.UNROLLED_ITEMS:,} items; use a run-time loop"
        )
    try:
        return [adopt(f.cx, item, "An item of static_iter") for item in items]
    except TileTypeError as error:
        raise TileStaticEvalError(error.message) from None


@handles(ast.Raise)
def _raise(f: Frame, node: ast.Raise) -> None:
    args = keyword_call(f, node.exc, static_exception)
    error = evaluate(f, args[0]) if args else None
    f.at(node)
    if not args or node.cause:
        raise TileSyntaxError("A kernel raises only at compile time, as `raise ct.static_exception(error)`")
    error = error() if isinstance(error, type) and issubclass(error, BaseException) else error
    if not isinstance(error, BaseException):
        raise arguments.wrong(error, "static_exception's argument", "an exception")
    raise StaticException(f"The kernel raised {type(error).__name__}: {error}") from error


def _is_constant(value: Any) -> bool:
    shape = structure(value)
    return all(map(_is_constant, shape[1])) if shape else not isinstance(known(value), Tile)


@builtin
def ensure_constant(cx: Emitter, value: Any, /) -> Any:
    """`value`, after checking that it is known at compile time, so that a branch on it costs nothing.

    >>> print(ct.ensure_constant(matrix.ndim * 2))
    4
    """
    if not _is_constant(value):
        raise TileStaticAssertionError(
            f"This must be a compile-time constant, but is a run-time {describe(value)}"
        )
    return value
