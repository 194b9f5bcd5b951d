"""Calls: the language's functions run their implementation, and the user's are inlined."""

import ast
import contextlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

from ...ir.errors import TileRecursionError, TileSyntaxError, TileTypeError
from .. import limits
from ..emitter import Emitter
from ..library.arguments import plain
from ..library.printing import is_record
from ..values import describe
from . import standard
from .branches import run
from .callables import BoundMethod, Manager
from .closure import Closure
from .constants import adopt
from .frame import ANY, RESULT, RETURNED, Frame, Unusable
from .source import Definition, bound_names, definition

_CONTEXT_MANAGER = contextlib.contextmanager(lambda: iter(())).__code__


def call(cx: Emitter, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if type(callee) is BoundMethod:
        return call(cx, callee.function, (callee.receiver, *args), kwargs)
    if type(callee) is FunctionType:
        marks = vars(callee)
        if "implementation" in marks and "__wrapped__" not in marks:
            named = {name: plain(value) for name, value in kwargs.items()}
            return _apply(cx, callee, marks["implementation"], plain(tuple(args)), named)
        if str(callee.__module__).startswith("cuda.tile"):
            raise TileTypeError(
                f"This {callee.__name__} is from NVIDIA's cuda.tile: import tileworkbench.tile in its place, "
                "or first import this code inside a %%tile cell"
            )
        if marks.get("tile_function", (None,))[0] is callee:
            if marks["tile_function"][1] is None:
                raise TileTypeError(
                    f"{callee.__name__} is declared with tile=False, so a kernel cannot call it"
                )
            return call(cx, marks["tile_function"][1], args, kwargs)
        if callee.__code__ is _CONTEXT_MANAGER:
            return Manager(marks["__wrapped__"], tuple(args), dict(kwargs))
    if is_record(callee) and callable(callee):
        cx.dependencies.attribute(type(callee), "__call__")
        return call(cx, type(callee).__call__, (callee, *args), kwargs)
    if implementation := standard.implementation(callee):
        return _apply(cx, callee, implementation, args, kwargs)
    if type(callee) in (FunctionType, Closure):
        return _inline(cx, callee, args, kwargs)
    advice = "; use ct's functions on tiles, or ct.static_eval on constants" if callable(callee) else ""
    raise TileTypeError(f"A kernel cannot call {describe(callee)}{advice}")


def _apply(
    cx: Emitter,
    callee: Any,
    implementation: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    try:
        return implementation(cx, *args, **kwargs)
    except TypeError as error:
        # Python's own complaint would count `cx` and name the implementation.
        name = getattr(callee, "__name__", describe(callee))
        try:
            inspect.signature(implementation).bind(cx, *args, **kwargs)
        except TypeError as mismatch:
            raise TileTypeError(f"{name}{getattr(callee, '__signature__', '()')}: {mismatch}") from None
        raise TileTypeError(f"{name}() cannot take these arguments: {error}") from error


def open_frame(
    cx: Emitter, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Frame, Definition]:
    """The frame of a call to a user's function, with its parameters bound."""
    if type(callee) is Closure:
        node, parent, function, defaults = callee.node, callee.scope, callee.scope.function, callee.defaults
    else:
        node, parent, function = definition(callee), None, callee
        names = [arg.arg for arg in node.args.posonlyargs + node.args.args]
        defaults = dict(zip(names[::-1], (callee.__defaults__ or ())[::-1])) | (callee.__kwdefaults__ or {})
    name = getattr(node, "name", "<lambda>")
    f = Frame(cx, function, name, cx.loc, bound_names(node), {RESULT: ANY, RETURNED: False}, parent)
    for parameter, value in _bind(cx, name, node.args, defaults, args, dict(kwargs)):
        f.write(parameter.arg, value)
        f.sight(parameter, value)
    return f, node


def _bind(
    cx: Emitter,
    name: str,
    spec: ast.arguments,
    defaults: Mapping[str, Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> list[tuple[ast.arg, Any]]:
    positional = spec.posonlyargs + spec.args
    bound = list(zip(positional, args))
    if spec.vararg:
        bound.append((spec.vararg, tuple(args[len(positional) :])))
    elif len(args) > len(positional):
        raise TileTypeError(
            f"{name}() takes {len(positional)} positional arguments, but is given {len(args)}"
        )
    if twice := [
        parameter.arg for parameter, _ in bound if parameter in spec.args and parameter.arg in kwargs
    ]:
        raise TileTypeError(f"{name}() is given its argument {twice[0]} twice")
    for parameter in positional[len(args) :] + spec.kwonlyargs:
        if parameter.arg in kwargs and parameter not in spec.posonlyargs:
            bound.append((parameter, kwargs.pop(parameter.arg)))
        elif parameter.arg in defaults:
            bound.append((parameter, adopt(cx, defaults[parameter.arg], f"The default of {parameter.arg}")))
        else:
            raise TileTypeError(f"{name}() is missing its argument {parameter.arg}")
    if spec.kwarg:
        bound.append((spec.kwarg, kwargs))
    elif kwargs:
        raise TileTypeError(f"{name}() has no parameter {next(iter(kwargs))}")
    return bound


def _inline(cx: Emitter, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    cx.expand()
    if cx.depth >= limits.CALL_DEPTH:
        raise TileRecursionError(
            f"Calls are nested more than {limits.CALL_DEPTH} deep. Every call is inlined, so recursion "
            "must end on a compile-time condition"
        )
    f, node = open_frame(cx, callee, args, kwargs)
    if type(callee) is FunctionType:
        cx.dependencies.helper(callee)
    cx.depth += 1
    if isinstance(node, ast.Lambda):
        result = f.visit(node.body)
    else:
        run(f, [*node.body, lambda: f.vars.update({RESULT: None, RETURNED: True})])
        result = f.vars[RESULT]
    cx.depth -= 1
    cx.loc, f.running = f.caller, False
    if type(result) is Unusable:
        raise result.error(result.message)
    return result


def inline_kernel(cx: Emitter, function: FunctionType, args: Callable[[], Sequence[Any]]) -> Any:
    """Emits a kernel's body, to its final `return`, and gives its `def` line. `args` makes its arguments."""
    node = definition(function)
    heading = ast.Pass(lineno=node.lineno, col_offset=node.col_offset, end_lineno=0, end_col_offset=0)
    loc = Frame(cx, function, function.__name__, None, (), {}).at(heading).loc
    if node.args.vararg or node.args.kwarg:
        raise TileSyntaxError("A kernel cannot take *args or **kwargs; pass a tuple")
    values = list(args())
    count = len(values) - len(node.args.kwonlyargs)
    f, _ = open_frame(
        cx, function, values[:count], {a.arg: v for a, v in zip(node.args.kwonlyargs, values[count:])}
    )
    f.caller, f.role = None, "kernel"
    body = [ast.Expr(node.body)] if isinstance(node, ast.Lambda) else node.body

    def finish() -> None:
        cx.loc, f.vars[RETURNED] = loc, True

    run(f, [*body, finish])
    return loc
