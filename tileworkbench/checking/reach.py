"""The values that a piece of source uses, itself and through the user's functions that it names."""

import ast
import contextlib
import inspect
import types
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.checking.outputs import tensors_in
from tileworkbench.checking.syntax import BRANCHES, body_of, names_in, own_names, used_parts

MOST_FUNCTIONS = 64
"""How many of the user's functions are read for one expression."""
_LIBRARIES = ("torch", "numpy", "cupy", "math", "builtins")
_TOOLS = tuple(f"tileworkbench.{part}." for part in ("runtime", "checking", "debugger", "frontend"))
_PLAIN_INDEX = (
    ast.Slice,
    ast.Tuple,
    ast.Constant,
    ast.Name,
    ast.Load,
    ast.BinOp,
    ast.UnaryOp,
    ast.operator,
    ast.unaryop,
)
_ABSENT = object()


def is_plain(value: Any) -> bool:
    """Whether a variable is data, or part of an array library, and so cannot launch a kernel."""
    if inspect.ismodule(value) or inspect.isroutine(value):
        home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None) or ""
        return home.partition(".")[0] in _LIBRARIES
    return isinstance(value, int | float | str | torch.dtype | torch.device) or bool(tensors_in(value))


def may_launch(value: Any) -> bool:
    """Whether a call that `reached` this value could have launched a kernel through it."""
    if type(value) in (tuple, list, dict):
        return any(map(may_launch, value.values() if isinstance(value, dict) else value))
    is_library_class = isinstance(value, type) and value.__module__.partition(".")[0] in _LIBRARIES
    return not (is_plain(value) or is_library_class)


def named_in(node: ast.AST, variables: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each variable whose contents a node uses, with its value or the part of it that an index picks."""
    if isinstance(node, ast.Name):
        yield node.id, variables.get(node.id)
    elif isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name):
        yield node.value.id, _part(variables.get(node.value.id), node.slice, variables)
        yield from named_in(node.slice, variables)
    else:
        hidden = own_names(node)
        for child in used_parts(node):
            yield from (each for each in named_in(child, variables) if each[0] not in hidden)


def _part(whole: Any, index: ast.expr, variables: Mapping[str, Any]) -> Any:
    """`whole[index]`, if it is an item or a view and looking it up can do no harm; else `whole`."""
    names = {name: variables.get(name) for name in names_in(index)}
    is_simple = all(isinstance(node, _PLAIN_INDEX) for node in ast.walk(index))
    is_data = type(whole) in (tuple, list, dict) or runtime.is_array(whole)
    if is_data and is_simple and all(isinstance(each, int | str) for each in names.values()):
        with contextlib.suppress(LookupError, TypeError, ArithmeticError):  # its variables may have changed
            return eval(ast.unparse(ast.Subscript(ast.Name("_"), index)), {**names, "_": whole})
    return whole


def reached(
    node: ast.AST, variables: Mapping[str, Any], seen: set[Any] | None = None, *, surely: bool = False
) -> Iterator[Any]:
    """The values of variables, attributes and items. A function of the user's gives those that it uses.

    With `surely`, one that branches gives none, since a call may not go near them.
    """
    seen = set() if seen is None else seen
    if (value := _looked_up(node, variables)) is _ABSENT:
        if hidden := own_names(node):
            variables = {**variables, **dict.fromkeys(hidden, _ABSENT)}
        for child in used_parts(node):
            yield from reached(child, variables, seen, surely=surely)
        return
    if isinstance(value, torch.nn.Module):
        yield [*value.parameters(), *value.buffers()]
        value = value.forward
    function: Any = value.__func__ if inspect.ismethod(value) else value
    is_readable = inspect.isfunction(function) and not is_plain(function) and len(seen) < MOST_FUNCTIONS
    if inspect.isfunction(function) and (function.__module__ or "").startswith(_TOOLS):
        yield from [value] * (function is runtime.launch)  # the others launch only on copies
    elif not is_readable or (body := body_of(function)) is None:
        yield value
    elif surely and any(isinstance(each, BRANCHES) for part in body for each in ast.walk(part)):
        return
    elif (function, id(owner := getattr(value, "__self__", _ABSENT))) not in seen:
        seen.add((function, id(owner)))
        inside = _variables_of(function, owner)
        yield from (each for part in body for each in reached(part, inside, seen, surely=surely))


def _looked_up(node: ast.AST, variables: Mapping[str, Any]) -> Any:
    """The value of a name, or of a chain of attributes and items, if that runs no code of the user's."""
    if isinstance(node, ast.Name):
        return variables.get(node.id, _ABSENT) if node.id else None
    if not isinstance(node, ast.Attribute | ast.Subscript) or used_parts(node)[:1] != [node.value]:
        return _ABSENT
    whole = _looked_up(node.value, variables)
    if isinstance(node, ast.Subscript):
        part = _part(whole, node.slice, variables)
        return _ABSENT if part is whole else part
    if runtime.is_array(whole):
        return whole.grad if node.attr == "grad" and getattr(whole, "is_leaf", False) else _ABSENT
    if whole is _ABSENT or is_plain(whole) and inspect.ismodule(whole):
        return _ABSENT
    found: Any = inspect.getattr_static(whole, node.attr, _ABSENT)
    if found is _ABSENT and isinstance(whole, torch.nn.Module):
        return getattr(whole, node.attr, _ABSENT)
    is_of_class = found is getattr(type(whole), node.attr, _ABSENT)
    if is_of_class and inspect.isfunction(found):
        return types.MethodType(found, whole)
    return _ABSENT if hasattr(found, "__get__") and not inspect.isfunction(found) else found


def _variables_of(function: types.FunctionType, owner: Any) -> Mapping[str, Any]:
    """What the names in a function stand for. Its locals are absent, but for the `owner` of a method."""
    code = function.__code__
    own = dict.fromkeys((*code.co_varnames, *code.co_cellvars), _ABSENT)
    own.update(zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1]))
    own.update(dict.fromkeys(code.co_varnames[:1], owner) if owner is not _ABSENT else {})
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # a cell that is not bound yet
            own[name] = cell.cell_contents
    return ChainMap(own, function.__globals__)
