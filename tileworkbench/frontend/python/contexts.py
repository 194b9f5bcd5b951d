"""`with` blocks. A `@contextmanager` function is inlined in two halves, before and after its `yield`."""

import ast
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...ir.errors import TileTypeError
from ..library import arguments
from .branches import Step, run
from .callables import Manager
from .calls import open_frame
from .frame import Frame, handles
from .source import own_nodes
from .targets import assign

Steps = list[Callable[[], Any]]
_ONE_YIELD = "A @contextmanager function needs exactly one `yield`, as a statement outside loops and branches"


@dataclass
class Cleanup:
    """The second half of a context manager. It is inlined once for each way out of the block."""

    frame: Frame
    suspended: dict[str, Any]
    steps: Steps

    def rewind(self) -> None:
        self.frame.vars = dict(self.suspended)

    def __call__(self) -> None:
        loc = self.frame.cx.loc
        self.rewind()
        for step in self.steps:
            step()
        self.frame.cx.loc = loc


@handles(ast.Yield)
def _stray_yield(f: Frame, node: ast.Yield) -> None:
    f.at(node)
    raise TileTypeError(_ONE_YIELD)


def _enter(f: Frame, item: ast.withitem) -> Cleanup:
    manager = f.visit(item.context_expr)
    cx = f.at(item.context_expr)
    if not isinstance(manager, Manager):
        raise arguments.wrong(manager, "What follows `with`", "a call of a @contextmanager function")
    cx.expand()
    generator, node = open_frame(cx, manager.generator, manager.args, manager.kwargs)
    cx.dependencies.helper(manager.generator)
    generator.role = "generator"
    assert isinstance(node, ast.FunctionDef)
    value, steps = _until_yield(generator, node.body)
    if item.optional_vars:
        assign(f, item.optional_vars, value)
    return Cleanup(generator, dict(generator.vars), steps)


def _until_yield(f: Frame, body: Sequence[ast.stmt]) -> tuple[Any, Steps]:
    """Runs up to the `yield`. Gives the value yielded, and what remains to run."""
    for done, statement in enumerate(body, 1):
        rest = functools.partial(run, f, body[done:])
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Yield):
            return f.visit(statement.value.value) if statement.value.value else None, [rest]
        if isinstance(statement, ast.With) and any(
            isinstance(node, ast.Yield) for node in own_nodes(statement)
        ):
            cleanups = [_enter(f, item) for item in statement.items]
            value, steps = _until_yield(f, statement.body)
            return value, [*steps, *reversed(cleanups), rest]
        run(f, [statement])
    f.cx.loc = f.caller
    raise TileTypeError(_ONE_YIELD)


@handles(ast.With)
def _with(f: Frame, node: ast.With) -> bool:
    depth = len(f.cleanups)
    for item in node.items:
        f.cleanups.append(_enter(f, item))
    steps: list[Step] = [*node.body, *reversed(f.cleanups[depth:])]
    left = run(f, steps)
    for cleanup in f.cleanups[depth:]:
        cleanup.frame.running = False
    del f.cleanups[depth:]
    return left
