"""What the source of a call to `tw.check` says: the names of its arguments, and the arrays they come from.

Launches are seen as they happen, but torch code between a launch and its check is not. Its source is what
links `out + 1` to `out`.
"""

import ast
import contextlib
import dataclasses
import functools
import inspect
import itertools
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from tileworkbench.checking.outputs import tensors_in
from tileworkbench.checking.reach import is_plain, named_in
from tileworkbench.checking.syntax import (
    BRANCHES,
    SCOPES,
    Position,
    called,
    changed_by,
    end,
    end_of_instruction,
    start,
    tree_of,
    uses,
)

LONGEST_NAME = 40
_SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr)
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


@dataclass
class Ancestry:
    """The arrays that a value was computed from. It is `complete` if we could read all the code."""

    arrays: list[torch.Tensor] = field(default_factory=list)
    complete: bool = True
    gradient: bool = False


@dataclass(frozen=True)
class Argument:
    """An argument as it is written. `node` is None where the source cannot be had."""

    node: ast.expr | None = None
    earlier: tuple[ast.stmt, ...] = ()
    """The simple statements of the caller that come before the call, in order."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    unexplained: frozenset[str] = frozenset()
    """Variables that got their values in some other way: parameters, the targets of loops, and so on."""
    steps: tuple[ast.AST, ...] = ()
    """The `earlier` statements, the calls between them, as in a condition, and the call's first argument."""
    parameters: tuple[str, ...] = ()
    """The caller's own."""
    position: Position = (0, 0)
    frame: types.FrameType | None = None
    optional: frozenset[ast.AST] = frozenset()
    """Those of the `earlier` statements that a branch may have skipped."""

    def item(self, label: str) -> "Argument":
        """The part of a tuple, list or dict that is written out, by its label in `outputs_of`."""
        parts: dict[str, ast.expr] = {}
        if isinstance(self.node, ast.Tuple | ast.List):
            items = itertools.takewhile(lambda item: not isinstance(item, ast.Starred), self.node.elts)
            parts = {str(i): item for i, item in enumerate(items)}
        elif isinstance(self.node, ast.Dict):
            pairs = zip(self.node.keys, self.node.values)
            parts = {str(key.value): item for key, item in pairs if isinstance(key, ast.Constant)}
        return dataclasses.replace(self, node=parts[label]) if label in parts else self

    def name(self, label: str) -> str | None:
        """What to call the output with this label, if the source has a short name for it."""
        part = self.item(label)
        if part.node is None or isinstance(part.node, ast.Call) and (part.node.args or part.node.keywords):
            return None
        text = ast.unparse(part.node)
        if not isinstance(part.node, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
            text = f"({text})"
        text += f"[{label}]" if label and part is self else ""
        return text if len(text) <= LONGEST_NAME else None

    def is_in(self, code: types.CodeType) -> bool:
        """Whether some code is the caller's. That of a cell comes in pieces."""
        ours = self.frame and self.frame.f_code
        return ours is not None and (code.co_filename, code.co_qualname) == (
            ours.co_filename,
            ours.co_qualname,
        )

    def in_caller(self, names: Collection[str]) -> list["Argument"]:
        """What the caller was itself given for some of its parameters. Empty if that call cannot be read."""
        if self.frame is None or self.frame.f_back is None:
            return []
        parameters = [name for name in self.parameters if name not in ("self", "cls")]
        *given, site = arguments_at(self.frame.f_back, self.frame.f_code.co_name, [*parameters, ""])
        return [site, *(each for name, each in zip(parameters, given) if name in names)] if site.frame else []

    def ancestry(self, is_source: Callable[[torch.Tensor], bool]) -> Ancestry:
        """Follows the expression back through the caller's statements, as far as arrays that are sources."""
        found = Ancestry(complete=self.node is not None)
        pending: list[ast.AST] = [self.node] if self.node else []
        followed: set[str] = set()
        while pending:
            node = pending.pop()
            found.gradient |= any(getattr(each, "attr", "") == "grad" for each in uses(node))
            for name, value in named_in(node, self.variables):
                tensors = tensors_in(value)
                found.arrays += tensors
                if name in followed or tensors and all(map(is_source, tensors)):
                    continue
                followed.add(name)
                makers = [each for each in self.earlier if name in changed_by(each)]
                if not (callable(value) or inspect.ismodule(value)):
                    pending += makers
                hidden = any(_hides(each, name) for each in makers) or name in self.unexplained
                found.complete &= is_plain(value) and (inspect.ismodule(value) or not hidden)
        found.complete &= not found.gradient
        return found

    def _mentions(self) -> list[ast.stmt]:
        """The earlier statements that name the argument, if that is a variable. The latest comes first."""
        name = getattr(self.node, "id", None)
        mentions = [s for s in self.earlier if any(getattr(node, "id", "") == name for node in ast.walk(s))]
        return [] if name in self.unexplained else mentions[::-1]

    @property
    def uninitialised(self) -> bool:
        """Whether the variable comes straight from `torch.empty` or a relative of it, by every branch."""
        changes = [each for each in self._mentions() if getattr(self.node, "id", "") in changed_by(each)]
        last_sure = next((i for i, each in enumerate(changes) if each not in self.optional), len(changes))
        return bool(changes) and all(map(_makes_empty, changes[: last_sure + 1]))

    def assigned(self, like: torch.Tensor) -> torch.Tensor:
        """The elements that were set last of all by statements such as `out[n:] = ...`."""
        mask = torch.zeros_like(like, dtype=torch.bool)
        for statement in self._mentions():
            target = statement.targets[0] if isinstance(statement, ast.Assign) else None
            if not isinstance(target, ast.Subscript) or ast.dump(target.value) != ast.dump(
                self.node or target
            ):
                break
            if not any(
                isinstance(node, ast.Call) for node in ast.walk(target.slice)
            ):  # which might do anything
                place = ast.Subscript(ast.Name("_", ast.Load()), target.slice, ast.Store())
                with contextlib.suppress(Exception):  # its variables may have changed since
                    exec(f"{ast.unparse(place)} = True", {**self.variables, "_": mask})
        return mask


def _makes_empty(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.Assign) or not isinstance(statement.targets[0], ast.Name):
        return False
    return called(statement.value).removeprefix("new_").startswith("empty")


def _hides(statement: ast.stmt, name: str) -> bool:
    """Whether a statement uses a value that is no longer there to be looked at, as `x = x + 1` does."""
    rebinds = isinstance(statement, ast.Assign) and any(
        isinstance(target, ast.Name) and target.id == name for target in statement.targets
    )
    reads = (node for node in uses(statement) if isinstance(node, ast.Name))
    return rebinds and any(node.id == name for node in reads)


@functools.lru_cache(maxsize=32)
def _calls(tree: ast.Module, function: str) -> dict[Position, tuple[ast.Call, Argument]]:
    """By where it ends, each call of the named function, with what its scope says of variables."""
    found = {}
    scopes: list[ast.AST] = [tree]
    for scope in scopes:
        nodes = list(ast.iter_child_nodes(scope))
        for node in nodes:
            if isinstance(node, SCOPES):
                scopes.append(node)
            else:
                nodes += ast.iter_child_nodes(node)
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        if not any(called(call) == function for call in calls):
            continue
        statements = sorted((node for node in nodes if isinstance(node, _SIMPLE)), key=end)
        explained = {node for statement in statements for node in ast.walk(statement)}
        names = [node for node in nodes if isinstance(node, ast.Name)]
        stores = [name for name in names if isinstance(name.ctx, ast.Store)]
        unexplained = {name.id for name in stores if name not in explained}
        parameters = tuple(node.arg for node in sorted((n for n in nodes if isinstance(n, ast.arg)), key=end))
        if not isinstance(scope, ast.Module):
            unexplained |= {*parameters} | {name.id for name in names} - {name.id for name in stores}
        branches = [
            (end(n), {*ast.walk(n)}.intersection(statements)) for n in nodes if isinstance(n, BRANCHES)
        ]
        loose = [call for call in calls if call not in explained]
        for call in (call for call in calls if called(call) == function):
            earlier = tuple(each for each in statements if end(each) <= start(call))
            steps = [*earlier, *(each for each in loose if end(each) <= start(call)), *call.args[:1]]
            blank = Argument(None, earlier, {}, frozenset(unexplained), tuple(sorted(steps, key=end)))
            optional = frozenset().union(*(inside for stop, inside in branches if stop <= start(call)))
            found[end(call)] = (
                call,
                dataclasses.replace(blank, parameters=parameters, position=end(call), optional=optional),
            )
    return found


def arguments_at(frame: types.FrameType, function: str, parameters: Sequence[str]) -> list[Argument]:
    """The arguments for the first `parameters` of the call to `function` that `frame` is making."""
    calls = _calls(tree_of(frame.f_code, frame.f_globals), function)
    call, blank = calls.get(end_of_instruction(frame.f_code, frame.f_lasti), (None, Argument()))
    if call is None or any(isinstance(arg, ast.Starred) for arg in call.args):
        return [Argument() for _ in parameters]
    nodes = {**dict(zip(parameters, call.args)), **{each.arg or "**": each.value for each in call.keywords}}
    variables = {**frame.f_builtins, **frame.f_globals, **frame.f_locals}
    while frame.f_code.co_name in _COMPREHENSIONS and frame.f_back:
        frame = frame.f_back
    blank = dataclasses.replace(blank, variables=variables, frame=frame)
    return [dataclasses.replace(blank, node=nodes.get(name)) for name in parameters]
