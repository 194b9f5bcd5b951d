"""The code and the constants that a host function reaches, and a digest that changes when they do."""

import ast
import dis
import functools
import hashlib
import inspect
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.frontend.python.source import definition, mentioned_names
from tileworkbench.standalone.names import is_constant, plain
from tileworkbench.standalone.tuned import Tuned

_UNCOUNTED = ("decorator_list", "type_comment", "kind", "ctx")


@dataclass
class Reach:
    """What some functions reach by name. `bindings` are the globals through which they do."""

    package: str
    functions: list[FunctionType] = field(default_factory=list)
    kernels: list[runtime.Kernel] = field(default_factory=list)
    tuned: list[Tuned] = field(default_factory=list)
    bindings: list[tuple[dict[str, Any], str, Any]] = field(default_factory=list)
    facts: list[Any] = field(default_factory=list)

    @property
    def digest(self) -> str:
        """The same in any file, cell or version of Python, and whatever the comments and docstrings say."""
        return hashlib.sha256(json.dumps(self.facts).encode()).hexdigest()[:12]

    def follow(self, value: Any) -> bool:
        """Takes in a value, if it is code or a constant, and says whether it was."""
        if isinstance(value, runtime.Kernel):
            self.kernels += [value] * (value not in self.kernels)
            self.facts.append(
                {name: repr(hint) for name, hint in vars(value.hints).items() if hint is not None}
            )
            self.follow(value.function)
        elif isinstance(value, Tuned):
            self.tuned += [value] * (value not in self.tuned)
            self.follow(value.function)
        elif isinstance(value, torch.library.CustomOpDef):
            self.follow(getattr(value, "host_functions", (value._init_fn, value._backward_fn)))
        elif isinstance(value, functools.partial):
            self.follow((value.func, *value.args, *value.keywords.items()))
        elif is_constant(value):
            self.facts.append(plain(value))
        elif isinstance(value, tuple | list | dict):
            for item in value.items() if isinstance(value, dict) else value:
                self.follow(item)
        elif (
            callable(value)
            and inspect.isfunction(function := inspect.unwrap(value))
            and _is_users(function, self.package)
        ):
            self._function(function)
        elif isinstance(value, type) and _is_users(value, self.package):
            self.follow([member for name, member in vars(value).items() if not name.startswith("__")])
        else:
            return False
        return True

    def _function(self, function: FunctionType) -> None:
        if function in self.functions:
            return
        self.functions.append(function)
        tree = definition(function)
        self.facts.append(_structure(tree))
        self.follow((function.__defaults__, function.__kwdefaults__))
        for namespace, name, value in _named(function, tree, self.package):
            # A list or a dict counts only under a constant's name: otherwise it is a log or a cache.
            counts = name.isupper() or not isinstance(value, list | dict)
            if counts and self.follow(value) and namespace is not None:
                self.bindings.append((namespace, name, value))


def reach_of(*values: Any) -> Reach:
    homes = (value.__module__ or "" for value in values if inspect.isfunction(value))
    reach = Reach(next(homes, "").partition(".")[0])
    reach.follow(values)
    return reach


def _is_users(value: Any, package: str) -> bool:
    """Whether a module, class or function is the user's own. A library's changes with each upgrade.

    Installed code is the user's if it is in `package`, where the search began, or is written with the
    language.
    """
    name = getattr(value, "__module__", None) or getattr(value, "__name__", "")
    top, members = name.partition(".")[0], vars(sys.modules[name]) if name in sys.modules else {}
    if top == "tileworkbench":
        return name.startswith(("tileworkbench.kernels", "tileworkbench.helpers"))
    if top == package or (
        top not in sys.stdlib_module_names and "-packages" not in (members.get("__file__") or "")
    ):
        return True
    return any(each is sys.modules.get("tileworkbench.tile", name) for each in members.values())


def _named(
    function: FunctionType, tree: ast.AST, package: str
) -> Iterator[tuple[dict[str, Any] | None, str, Any]]:
    """The globals, members of modules and closure variables that a function reads and never assigns."""
    code, namespace = function.__code__, function.__globals__
    body = ast.Module(tree.body, []) if isinstance(tree, ast.FunctionDef) else tree
    assigned = {
        n for node in ast.walk(body) if isinstance(node, ast.Global | ast.Nonlocal) for n in node.names
    }
    cells = dict(zip(code.co_freevars, function.__closure__ or ()))
    used = set(global_names(code))
    for name in mentioned_names(body):
        if name in assigned:
            continue
        if name in cells:
            yield None, name, cells[name].cell_contents
        elif name in used and name in namespace:
            yield namespace, name, namespace[name]
    for node in ast.walk(body):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            module = namespace.get(node.value.id)
            if inspect.ismodule(module) and _is_users(module, package) and node.attr in vars(module):
                yield vars(module), node.attr, vars(module)[node.attr]


def global_names(code: Any) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for constant in filter(inspect.iscode, code.co_consts):
        yield from global_names(constant)


def _structure(node: Any) -> Any:
    """A syntax tree as nested lists, without docstrings, decorators or the empty fields that versions add."""
    if isinstance(node, list):
        strings = (n for n in node if isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant))
        skipped = set(map(id, strings))
        return [_structure(item) for item in node if id(item) not in skipped]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = ((name, value) for name, value in ast.iter_fields(node) if name not in _UNCOUNTED)
    return [
        type(node).__name__,
        *([name, _structure(value)] for name, value in fields if value not in (None, [])),
    ]
