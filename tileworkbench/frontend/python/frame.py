"""One inlined call: its variables, and the dispatch from syntax to handlers."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field, fields
from types import FunctionType
from typing import Any, Literal, TypeVar

from ...ir import Loc
from ...ir.errors import TileError, TileSyntaxError, TileUndefinedVariableError
from .. import limits
from ..emitter import Draft, Emitter
from ..library.printing import is_record
from ..values import LITERALS, Text, Tile
from .constants import adopt

H = TypeVar("H", bound=Callable[..., Any])
_HANDLERS: dict[type, Callable[..., Any]] = {}
_ADVICE = {
    ast.List: "use a tuple",
    ast.ListComp: "write tuple(... for item in ct.static_iter(items))",
    ast.GeneratorExp: "write tuple(... for item in ct.static_iter(items))",
    ast.Assert: "use ct.assert_ at run time, or ct.static_assert at compile time",
    ast.NamedExpr: "assign in a statement of its own",
    ast.Import: "import outside the kernel",
    ast.ImportFrom: "import outside the kernel",
    ast.Nonlocal: "return the value instead",
}
_FLAT = {Tile, *LITERALS}

ANY: Any = object()
"""The value of a variable on a path where it no longer matters."""

RESULT, RETURNED = "the return value", "returned?"
"""Variables of every frame. `RETURNED` is a run-time scalar where only some paths have returned."""


def handles(*kinds: type) -> Callable[[H], H]:
    """Registers a handler. An expression's gives its value; a statement's, whether control has left."""

    def register(handler: H) -> H:
        _HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


@dataclass(frozen=True)
class Unusable:
    """What a variable holds after paths that disagree on it. Only reading it is an error."""

    error: type[TileError]
    message: str


@dataclass
class Loop:
    cleanups: int
    """How many `with` blocks were open when it began."""
    outer: Loop | None
    unrolled: bool = False
    jumps: list[tuple[Draft, dict[str, Any]]] = field(default_factory=list)
    """Each `continue` and `break`, with the variables as they were there."""

    @property
    def within_unrolled(self) -> bool:
        return self.unrolled or (self.outer is not None and self.outer.within_unrolled)


def _size(value: Any, sizes: dict[int, int]) -> int:
    """The measure that `limits.SIZE` bounds. `sizes` remembers parts, which may occur exponentially often."""
    if type(value) is int:
        return value.bit_length()
    if isinstance(value, str | Text):
        return len(value if isinstance(value, str) else value.format)
    if not isinstance(value, tuple | dict) and not is_record(value):
        return 1
    if id(value) not in sizes:
        if is_record(value):
            parts: Any = [getattr(value, each.name) for each in fields(value)]
        else:
            parts = value.values() if isinstance(value, dict) else value
        nested = () if _FLAT.issuperset(map(type, parts)) else (p for p in parts if type(p) not in _FLAT)
        sizes[id(value)] = len(parts) + sum(_size(part, sizes) for part in nested)
    return sizes[id(value)]


@dataclass(eq=False)
class Frame:
    cx: Emitter
    function: FunctionType
    """The outermost Python function around this code, whose globals and cells it reads."""
    name: str
    caller: Loc | None
    locals: Container[str]
    vars: dict[str, Any]
    parent: Frame | None = None
    role: Literal["kernel", "helper", "generator"] = "helper"
    running: bool = True
    loop: Loop | None = None
    cleanups: list[Any] = field(default_factory=list)

    def at(self, node: Any) -> Emitter:
        """Points the ops and errors that follow at `node`."""
        self.cx.loc = Loc(
            self.function.__code__.co_filename,
            node.lineno,
            node.col_offset,
            node.end_lineno,
            node.end_col_offset,
            self.name,
            self.caller,
        )
        return self.cx

    def visit(self, node: ast.AST) -> Any:
        handler = _HANDLERS.get(type(node))
        if handler is None:
            self.at(node)
            advice = f"; {_ADVICE[type(node)]}" if type(node) in _ADVICE else ""
            raise TileSyntaxError(
                f"This Python syntax ({type(node).__name__}) is not in the tile language{advice}"
            )
        return handler(self, node)

    def scopes(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.parent

    def owner(self, name: str) -> Frame | None:
        """The frame in which `name` is a local variable."""
        return self if name in self.locals else self.parent and self.parent.owner(name)

    def read(self, name: str) -> Any:
        owner = self.owner(name)
        if owner is None:
            return adopt(self.cx, self.outer(name), name)
        if name not in owner.vars:
            raise TileUndefinedVariableError(f"Undefined variable {name}: it is read before it is assigned")
        value = owner.vars[name]
        if type(value) is Unusable:
            raise value.error(value.message)
        return value

    def outer(self, name: str) -> Any:
        """The Python object that a closure variable, global or builtin names."""
        function, dependencies = self.function, self.cx.dependencies
        try:
            if name in (free := function.__code__.co_freevars):
                cell = (function.__closure__ or ())[free.index(name)]
                dependencies.cell(cell)
                return cell.cell_contents
            dependencies.name(function.__globals__, name)
            if name in function.__globals__:
                return function.__globals__[name]
            if not callable(vars(builtins)[name]):  # someone keeps a setting there
                dependencies.name(vars(builtins), name)
            return vars(builtins)[name]
        except (KeyError, ValueError):
            raise TileUndefinedVariableError(f"Undefined variable {name}: nothing has that name") from None

    def write(self, name: str, value: Any) -> None:
        if type(value) is not Tile:
            limits.check_size(_size(value, {}))  # a value can keep doubling only by way of a variable
        elif value.value and not value.value.name:
            value.value.name = name
        self.vars[name] = value

    def sight(self, node: Any, value: Any) -> None:
        """Remembers what a name in the source held, for the editor's hover."""
        place = self.function.__code__.co_filename, node.lineno, node.col_offset
        self.cx.sightings.setdefault(place, (node, self.name, value))
