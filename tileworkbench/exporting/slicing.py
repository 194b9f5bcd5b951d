"""Picks out the statements of a notebook that some names need, in their order and as they were written."""

import ast
import builtins
import copy
import dis
import functools
import importlib.metadata
import inspect
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType
from typing import Any

import tileworkbench
from tileworkbench import helpers, runtime, tile
from tileworkbench.frontend.python.source import own_nodes

from .session import ExportError

_CHANGING_METHODS = (
    "append",
    "extend",
    "insert",
    "update",
    "add",
    "setdefault",
    "pop",
    "remove",
    "register_",
)
_STAND_INS = {id(tile): "ct", id(tileworkbench): "tw", id(runtime): "tw", id(helpers): "tw.helpers"}
"""The name in an exported package for each of our modules."""
_OUR_IMPORT = re.compile(r" (tileworkbench|cuda\.tile|cuda import tile)\b")
_FOR_LOOK_UP = ("space", "key", "where", "missing", None)
_SHIPPED = ("autotune", "bucket", "compile_options", "device", "helpers", "torch_op")


@dataclass(eq=False)
class Statement:
    place: str
    node: ast.stmt
    text: str

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @cached_property
    def without_search(self) -> "Statement":
        """With only what a look-up needs left in `@tw.autotune(...)`, since a package never searches."""
        node, lines = copy.deepcopy(self.node), self.text.split("\n")
        above = len(lines) - (node.end_lineno or 0) - 1
        for call in reversed(getattr(node, "decorator_list", ())):
            if isinstance(call, ast.Call) and ast.unparse(call.func).rpartition(".")[2] == "autotune":
                call.keywords = [each for each in call.keywords if each.arg in _FOR_LOOK_UP]
                lines[above + call.lineno : above + (call.end_lineno or 0) + 1] = [f"@{ast.unparse(call)}"]
        return Statement(self.place, node, "\n".join(lines))

    @cached_property
    def _outer_nodes(self) -> list[ast.AST]:
        """What runs when the statement does, and not later in a call."""
        node = self.node
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            return [node, *(inner for each in node.decorator_list for inner in ast.walk(each))]
        return [node, *own_nodes(node)]

    @cached_property
    def binds(self) -> set[str]:
        names = set()
        for node in self._outer_nodes:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                names.add(node.name)
            elif isinstance(node, ast.alias):
                names.add(node.asname or node.name.partition(".")[0])
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                names.add(node.id)
        return names

    @cached_property
    def changes(self) -> set[str]:
        """The names of the objects that it changes in place, as `SPACE["TILE"] = ...` does."""
        names = set()
        for node in self._outer_nodes:
            calls = isinstance(node, ast.Attribute) and node.attr.startswith(_CHANGING_METHODS)
            if isinstance(node, ast.Attribute | ast.Subscript) and (calls or isinstance(node.ctx, ast.Store)):
                names |= {inner.id for inner in ast.walk(node.value) if isinstance(inner, ast.Name)}
        return names

    @cached_property
    def reads(self) -> list[tuple[str, bool]]:
        """The globals that it reads, each with whether it does so at once."""
        code = compile(ast.Module([self.node], []), self.place, "exec", dont_inherit=True)
        return list(dict.fromkeys(_reads(code, at_once=True)))


def _reads(code: CodeType, at_once: bool) -> Iterator[tuple[str, bool]]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            yield instruction.argval, at_once
    for inner in filter(inspect.iscode, code.co_consts):
        is_function = inner.co_flags & inspect.CO_OPTIMIZED and not inner.co_name.endswith(("comp>", "expr>"))
        yield from _reads(inner, at_once and not is_function)


def statements_of(cells: Mapping[str, str]) -> list[Statement]:
    """Each statement at the top level with the comments just above it, and each imported name apart."""
    statements = []
    for place, python in cells.items():
        lines, body = python.split("\n"), ast.parse(python).body
        for node in body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    single = copy.copy(node)
                    single.names = [alias]
                    statements.append(Statement(place, single, ast.unparse(single)))
                continue
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            if any(
                other is not node and {other.lineno, other.end_lineno} & {first, node.end_lineno}
                for other in body
            ):
                statements.append(
                    Statement(place, node, ast.unparse(node))
                )  # it shares a line, after a semicolon
                continue
            while first > 1 and lines[first - 2].startswith("#"):
                first -= 1
            statements.append(Statement(place, node, "\n".join(lines[first - 1 : node.end_lineno])))
    return statements


@dataclass
class Slice:
    """The statements that were found to be needed. `shipped` ones must do without the workbench."""

    statements: list[Statement]
    namespace: Mapping[str, Any]
    shipped: bool = True
    requirements: set[str] = field(default_factory=set)
    """The distributions that they import."""
    _texts: dict[int, list[str]] = field(default_factory=dict)
    _aliases: dict[str, str] = field(default_factory=dict)

    def add(self, names: Iterable[str]) -> None:
        """Takes in what the names mean at the notebook's end."""
        for name in names:
            self._need(name, len(self.statements), "the notebook")

    @property
    def imports(self) -> list[str]:
        return sorted({text for texts in self._texts.values() for text in texts if _is_import(text)})

    @property
    def body(self) -> list[str]:
        aliases = [f"{name} = {ours}" for name, ours in self._aliases.items() if name != ours]
        ordered = (text for _, texts in sorted(self._texts.items()) for text in texts)
        return aliases + [text for text in ordered if not _is_import(text)]

    def _need(self, name: str, before: int, reader: str) -> None:
        earlier = range(before - 1, -1, -1)
        at = next((i for i in earlier if name in self.statements[i].binds), None)
        is_last = not any(name in later.binds for later in self.statements[before:])
        value = self.namespace.get(name)
        if is_last and id(value) in _STAND_INS and (self.shipped or value in (tile, tileworkbench)):
            self._aliases[name] = _STAND_INS[id(value)]
        elif is_last and any(runtime.arrays_in(value)):
            raise ExportError(
                f"{reader} reads the array {name}, a variable of the notebook: make it a parameter."
            )
        elif at is None:
            if not hasattr(builtins, name) and name in self.namespace:
                raise ExportError(f"{reader} reads {name}, which no plain statement of the notebook defines.")
        elif is_last and is_literal(value) and not self._is_formula(self.statements[at]):
            self._write(at, f"{name} = {value!r}")
        else:
            for i in range(at, before):
                if i == at or name in self.statements[i].changes:
                    self._include(i)

    def _is_formula(self, statement: Statement) -> bool:
        """Whether it makes a constant of constants, which reads better than its value."""
        values = [self.namespace.get(read) for read, _ in statement.reads]
        simple = all(is_literal(value) or inspect.ismodule(value) for value in values)
        return simple and isinstance(statement.node, ast.Assign | ast.AnnAssign | ast.ImportFrom)

    def _write(self, at: int, text: str) -> bool:
        """Says whether the text is new."""
        texts = self._texts.setdefault(at, [])
        new = text not in texts
        texts += [text] * new
        return new

    def _include(self, at: int) -> None:
        statement = self.statements[at].without_search if self.shipped else self.statements[at]
        node = statement.node
        if isinstance(node, ast.Import | ast.ImportFrom):
            self._write(at, self._import(statement, node))
        elif self._write(at, statement.text):
            reader = f"{getattr(node, 'name', f'line {node.lineno}')} in {statement.place}"
            if self.shipped:
                self._check_uses(node, reader)
            for name, at_once in statement.reads:
                if not (
                    at_once
                    and name in statement.binds
                    and not any(name in s.binds for s in self.statements[:at])
                ):
                    self._need(name, at if at_once else len(self.statements), reader)

    def _import(self, statement: Statement, node: ast.Import | ast.ImportFrom) -> str:
        [alias], [name] = node.names, statement.binds
        module = (node.module or "") if isinstance(node, ast.ImportFrom) else alias.name
        top = module.partition(".")[0]
        if module in ("cuda.tile", "tileworkbench.tile") and isinstance(node, ast.ImportFrom):
            return f"{name} = ct.{alias.name}"
        if top == "tileworkbench" and not self.shipped:
            return statement.text
        if top == "tileworkbench" and alias.name in _SHIPPED:
            return f"{name} = tw.{alias.name}"
        if module.startswith("tileworkbench.helpers") and isinstance(node, ast.ImportFrom):
            return f"{name} = tw.helpers.{alias.name}"
        if top == "tileworkbench" or module.startswith("cuda.tile"):
            raise ExportError(
                f"{statement.place} has `{statement.text}`, which a package cannot do without the workbench: "
                "define what it needs in the notebook, and import the language as ct."
            )
        if top not in sys.stdlib_module_names:
            if top not in (installed := _distributions()):
                raise ExportError(
                    f"{statement.place} imports {module}, which is no installed package: move what is needed "
                    "from it into the notebook."
                )
            self.requirements.add("cuda-bindings" if top == "cuda" else installed[top][0])
        return statement.text

    def _check_uses(self, tree: ast.AST, reader: str) -> None:
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom) and _OUR_IMPORT.search(ast.unparse(node)):
                raise ExportError(f"{reader} has `{ast.unparse(node)}`: import that at the top of a cell.")
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                ours = _STAND_INS.get(id(self.namespace.get(node.value.id)))
                needs = {"tw": node.attr not in _SHIPPED, "ct": node.attr in ("tune", "compilation")}
                if needs.get(ours or ""):
                    raise ExportError(f"{reader} uses {ast.unparse(node)}, which needs the workbench.")


_distributions = functools.cache(importlib.metadata.packages_distributions)


def _is_import(text: str) -> bool:
    return text.startswith(("import ", "from "))


def is_literal(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(is_literal, value))
    return value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value))
