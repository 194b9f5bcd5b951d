"""Finds a function's syntax tree, and the names that a piece of it binds."""

import ast
import inspect
import linecache
import weakref
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType

from ...ir.errors import TileSyntaxError
from . import cells

Definition = ast.FunctionDef | ast.Lambda
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)
_BIND_NOTHING = (*_SCOPES, ast.Name, ast.Call, ast.BinOp, ast.Compare, ast.Constant)
"""Nothing under these binds a name outside them, as the language has no `:=`."""
_parsed: weakref.WeakKeyDictionary[FunctionType, tuple[CodeType, Definition]] = weakref.WeakKeyDictionary()


def definition(function: FunctionType) -> Definition:
    """The function's tree, with the line and column numbers of its file."""
    code = function.__code__
    if function not in _parsed or _parsed[function][0] is not code:
        cells.adopt(function)
        code = function.__code__
        linecache.checkcache(code.co_filename)
        lines = linecache.getlines(code.co_filename, function.__globals__)
        node = _lambda(code, lines) if code.co_name == "<lambda>" else _def(code, lines)
        if node is None:
            raise TileSyntaxError(
                f"The source of {code.co_name} is not in {code.co_filename}. Define it in a file or a "
                "notebook cell, and if the file has changed, import it again"
            )
        _parsed[function] = code, node
    return _parsed[function][1]


def _def(code: CodeType, lines: list[str]) -> Definition | None:
    text = "".join(inspect.getblock(lines[code.co_firstlineno - 1 :])).removeprefix("\ufeff")
    indented = text[:1].isspace()
    tree = _parse("\n" * (code.co_firstlineno - 1 - indented) + "if 1:\n" * indented + text)
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    return next((node for node in nodes if node.name == code.co_name), None)


def _lambda(code: CodeType, lines: list[str]) -> Definition | None:
    """Of the lambdas on the code's line, the innermost whose body spans all its instructions."""
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if a and b and c is not None and d]
    found = None
    for node in ast.walk(_parse("".join(lines))):
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            start, end = (node.body.lineno, node.body.col_offset), (node.end_lineno, node.end_col_offset)
            if all(start <= first and last <= end for first, last in spans):
                found = node
    return found


@lru_cache(maxsize=64)
def _parse(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError:
        return ast.Module([], [])


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes under `node`, without those inside nested functions and comprehensions."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from own_nodes(child)


def _binds(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.FunctionDef):
        yield node.name
    elif isinstance(node, ast.arg):
        yield node.arg
    elif isinstance(node, ast.Return):
        yield "return"


def bound_names(node: ast.AST) -> dict[str, None]:
    """The names bound under `node`, in order. "return" is among them if it holds a `return`."""
    memo = vars(node)
    if "bound_names" not in memo:
        names: dict[str, None] = {}
        for child in ast.iter_child_nodes(node):
            names.update(dict.fromkeys(_binds(child)))
            if not isinstance(child, _BIND_NOTHING):
                names.update(bound_names(child))
        memo["bound_names"] = names
    return memo["bound_names"]


def mentioned_names(node: ast.AST) -> list[str]:
    return list(dict.fromkeys(child.id for child in ast.walk(node) if isinstance(child, ast.Name)))
