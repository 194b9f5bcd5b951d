"""What statements and expressions use and change, as far as their syntax tells."""

import ast
import functools
import itertools
import linecache
import types
from collections.abc import Iterator
from typing import Any

Position = tuple[int, int]
"""A line and a column."""

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
BRANCHES = (ast.If, ast.IfExp, ast.Match)
_ABOUT_LAYOUT = {"shape", "dtype", "device", "ndim", "size", "numel", "stride", "dim"}
_MAY_LAUNCH = {"ops", "backward", "autograd", "func", "compile", "vmap"}


def called(node: ast.AST) -> str:
    """The last name of the function that `node` calls, or "" if it is no call."""
    function = getattr(node, "func", None)
    return getattr(function, "attr", getattr(function, "id", ""))


def used_parts(node: ast.AST) -> list[ast.AST]:
    """A node's children, less those of which only the layout matters."""
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Attribute(attr=name) if name in _ABOUT_LAYOUT or name.startswith("new_"):
            return []
        case ast.Attribute(attr=name) if name in _MAY_LAUNCH:
            return [*children, ast.Name("")]  # no variable has this name, so it is code that we cannot read
        case ast.Call() if called(node) in ("to", "len") or called(node).endswith(("_like", "_as")):
            return [node.func]
        case ast.keyword(arg=name) if name in _ABOUT_LAYOUT:
            return []
        case ast.Assign():  # the other targets of `a, b = ...` are no inputs
            return [node.value, *(target for target in node.targets if isinstance(target, ast.Subscript))]
    return children


def uses(node: ast.AST) -> Iterator[ast.AST]:
    """A node, and its used parts at any depth."""
    yield node
    for child in used_parts(node):
        yield from uses(child)


def own_names(node: ast.AST) -> set[str]:
    """The variables of a comprehension or an inner function, which hide the outer ones of those names.

    One that starts from its namesake, as in `lambda x=x: x`, is left out.
    """
    outer: list[Any]
    if isinstance(node, ast.Lambda | ast.FunctionDef):
        names = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        outer = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
    elif loops := getattr(node, "generators", None):
        names = set().union(*(names_in(loop.target) for loop in loops))
        outer = [loops[0].iter]
    else:
        return set()
    return names.difference(*map(names_in, outer))


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def targets_of(statement: ast.AST) -> list[ast.expr]:
    single = getattr(statement, "target", None)
    return getattr(statement, "targets", [single] if single else [])


def changed_by(statement: ast.stmt) -> set[str]:
    """The variables that a statement binds, or may change in place."""
    parts: list[Any] = targets_of(statement)
    if isinstance(statement, ast.Expr) and called(statement.value) not in ("launch", "check", "print"):
        parts = [statement]
    return set().union(*map(names_in, parts))


def start(node: Any) -> Position:
    return node.lineno, node.col_offset


def end(node: Any) -> Position:
    return node.end_lineno, node.end_col_offset


def end_of_instruction(code: types.CodeType, offset: int) -> Position:
    _, line, _, column = next(itertools.islice(code.co_positions(), offset // 2, None))
    return line or 0, column or 0


def tree_of(code: types.CodeType, module_globals: dict[str, Any]) -> ast.Module:
    """The file or cell that some code is from. It is empty where the source cannot be had."""
    return _parsed("".join(linecache.getlines(code.co_filename, module_globals)))


@functools.lru_cache(maxsize=32)
def _parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError:  # the file has been edited since it was run
        return ast.Module([], [])


def body_of(function: types.FunctionType) -> list[ast.AST] | None:
    """The statements of a function, or the expression of a lambda, if its source can be had."""
    code = function.__code__
    return _bodies(tree_of(code, function.__globals__)).get((code.co_firstlineno, code.co_name))


@functools.lru_cache(maxsize=32)
def _bodies(tree: ast.Module) -> dict[tuple[int, str], list[ast.AST] | None]:
    """By first line and name. Two lambdas on one line cannot be told apart."""
    found: dict[tuple[int, str], list[ast.AST] | None] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            found[start((*node.decorator_list, node)[0])[0], node.name] = [*node.body]
        elif isinstance(node, ast.Lambda):
            found[node.lineno, "<lambda>"] = None if (node.lineno, "<lambda>") in found else [node.body]
    return found
