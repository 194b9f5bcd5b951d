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
import linecache
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.checking.outputs import tensors_in

LONGEST_NAME = 40
_ABOUT_LAYOUT = {"shape", "dtype", "device", "ndim", "size", "numel", "stride", "dim"}
_MAY_LAUNCH = {"ops", "backward", "autograd", "func", "compile", "vmap"}
_LIBRARIES = ("torch", "numpy", "cupy", "math", "builtins")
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
_SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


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

    def _values(self, node: ast.AST) -> Iterator[tuple[str, Any]]:
        """Each variable whose contents a node uses, with its value or the part of it that an index picks."""
        parts: dict[ast.AST, Any] = {}
        for each in _uses(node):
            if isinstance(each, ast.Subscript) and isinstance(each.value, ast.Name):
                parts[each.value] = self._part(self.variables.get(each.value.id), each.slice)
            elif isinstance(each, ast.Name):
                yield each.id, parts.get(each, self.variables.get(each.id))

    def _part(self, whole: Any, index: ast.expr) -> Any:
        """`whole[index]`, if it is an item or a view and looking it up can do no harm; else `whole`."""
        names = [self.variables.get(node.id) for node in ast.walk(index) if isinstance(node, ast.Name)]
        is_simple = all(isinstance(node, _PLAIN_INDEX) for node in ast.walk(index))
        is_data = type(whole) in (tuple, list, dict) or runtime.is_array(whole)
        if is_data and is_simple and all(isinstance(each, int | str) for each in names):
            with contextlib.suppress(
                LookupError, TypeError, ArithmeticError
            ):  # its variables may have changed
                lookup = ast.unparse(ast.Subscript(ast.Name("_"), index))
                return eval(lookup, {**self.variables, "_": whole})
        return whole

    def arrays_after_launch(self) -> list[torch.Tensor]:
        """The arrays that the expression reads, itself or through statements after all that could launch."""
        statements = (
            each for each in reversed(self.earlier) if _called(getattr(each, "value", each)) != "check"
        )
        late = list(
            itertools.takewhile(
                lambda each: all(_is_plain(value) for _, value in self._values(each)), statements
            )
        )
        found, pending = [], list[ast.AST]([self.node] if self.node else [])
        while pending:
            for name, value in self._values(pending.pop()):
                found += tensors_in(value) if runtime.is_array(value) else []
                makers = [each for each in late if isinstance(each, ast.Assign) and name in _changed_by(each)]
                pending += [each.value for each in makers]
                late = [each for each in late if each not in makers]
        return found

    def ancestry(self, is_source: Callable[[torch.Tensor], bool]) -> Ancestry:
        """Follows the expression back through the caller's statements, as far as arrays that are sources."""
        found = Ancestry(complete=self.node is not None)
        pending: list[ast.AST] = [self.node] if self.node else []
        followed: set[str] = set()
        while pending:
            node = pending.pop()
            found.gradient |= any(getattr(each, "attr", "") == "grad" for each in _uses(node))
            for name, value in self._values(node):
                tensors = tensors_in(value)
                found.arrays += tensors
                if name in followed or tensors and all(map(is_source, tensors)):
                    continue
                followed.add(name)
                makers = [each for each in self.earlier if name in _changed_by(each)]
                if not (callable(value) or inspect.ismodule(value)):
                    pending += makers
                hidden = any(_hides(each, name) for each in makers) or name in self.unexplained
                found.complete &= _is_plain(value) and (inspect.ismodule(value) or not hidden)
        found.complete &= not found.gradient
        return found

    def _mentions(self) -> list[ast.stmt]:
        """The earlier statements that name the argument, if that is a variable. The latest comes first."""
        name = getattr(self.node, "id", None)
        mentions = [s for s in self.earlier if any(getattr(node, "id", "") == name for node in ast.walk(s))]
        return [] if name in self.unexplained else mentions[::-1]

    @property
    def uninitialised(self) -> bool:
        """Whether the variable comes straight from `torch.empty` or a relative of it."""
        last = next(
            (each for each in self._mentions() if getattr(self.node, "id", "") in _changed_by(each)), None
        )
        if not isinstance(last, ast.Assign) or not isinstance(last.targets[0], ast.Name):
            return False
        return _called(last.value).removeprefix("new_").startswith("empty")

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


def _is_plain(value: Any) -> bool:
    """Whether a variable is data, or part of an array library, and so cannot launch a kernel."""
    if inspect.ismodule(value) or inspect.isroutine(value):
        home = value.__name__ if inspect.ismodule(value) else value.__module__ or ""
        return home.partition(".")[0] in _LIBRARIES
    return isinstance(value, int | float | str | torch.dtype | torch.device) or bool(tensors_in(value))


def _called(node: ast.AST) -> str:
    """The last name of the function that `node` calls, or "" if it is no call."""
    function = getattr(node, "func", None)
    return getattr(function, "attr", getattr(function, "id", ""))


def _uses(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes of an expression or a statement, less those of which only the layout matters."""
    yield node
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Attribute) and (node.attr in _ABOUT_LAYOUT or node.attr.startswith("new_")):
        children = []
    elif isinstance(node, ast.Attribute) and node.attr in _MAY_LAUNCH:
        children.append(ast.Name(""))  # no variable has this name, so it counts as code that we cannot read
    elif isinstance(node, ast.Call):
        if _called(node) in ("to", "len") or _called(node).endswith(("_like", "_as")):
            children = [node.func]
    elif isinstance(node, ast.keyword) and node.arg in _ABOUT_LAYOUT:
        children = []
    elif isinstance(node, ast.Assign):  # the other targets of `a, b = ...` are no inputs
        children = [node.value, *(target for target in node.targets if isinstance(target, ast.Subscript))]
    for child in children:
        yield from _uses(child)


def _changed_by(statement: ast.stmt) -> set[str]:
    """The variables that a statement binds, or may change in place."""
    if isinstance(statement, ast.Expr):
        parts = [] if _called(statement.value) in ("launch", "check", "print") else [statement]
    else:
        single = getattr(statement, "target", None)
        parts = getattr(statement, "targets", [single] if single else [])
    return {node.id for part in parts for node in ast.walk(part) if isinstance(node, ast.Name)}


def _hides(statement: ast.stmt, name: str) -> bool:
    """Whether a statement uses a value that is no longer there to be looked at, as `x = x + 1` does."""
    rebinds = isinstance(statement, ast.Assign) and any(
        isinstance(target, ast.Name) and target.id == name for target in statement.targets
    )
    reads = (node for node in _uses(statement) if isinstance(node, ast.Name))
    return rebinds and any(node.id == name for node in reads)


@functools.lru_cache(maxsize=16)
def _calls(source: str, function: str) -> dict[tuple[int | None, ...], tuple[ast.Call, Argument]]:
    """By where it ends, each call of the named function, with what its scope says of variables."""
    found = {}
    try:
        scopes: list[ast.AST] = [ast.parse(source)]
    except SyntaxError:  # the file has been edited since it was run
        return {}
    for scope in scopes:
        nodes = list(ast.iter_child_nodes(scope))
        for node in nodes:
            if isinstance(node, _SCOPES):
                scopes.append(node)
            else:
                nodes += ast.iter_child_nodes(node)
        if not (
            calls := [node for node in nodes if isinstance(node, ast.Call) and _called(node) == function]
        ):
            continue
        statements = sorted((node for node in nodes if isinstance(node, _SIMPLE)), key=_end)
        explained = {node for statement in statements for node in ast.walk(statement)}
        names = [node for node in nodes if isinstance(node, ast.Name)]
        stores = [name for name in names if isinstance(name.ctx, ast.Store)]
        unexplained = {name.id for name in stores if name not in explained}
        if not isinstance(scope, ast.Module):
            parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
            unexplained |= parameters | {name.id for name in names} - {name.id for name in stores}
        for call in calls:
            earlier = tuple(each for each in statements if _end(each) <= (call.lineno, call.col_offset))
            found[_end(call)] = call, Argument(None, earlier, {}, frozenset(unexplained))
    return found


def _end(node: Any) -> tuple[Any, ...]:
    return node.end_lineno, node.end_col_offset


def arguments_at(frame: types.FrameType, function: str, parameters: Sequence[str]) -> list[Argument]:
    """The arguments for the first `parameters` of the call to `function` that `frame` is making."""
    _, line, _, column = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    call, blank = _calls(source, function).get((line, column), (None, Argument()))
    if call is None or any(isinstance(arg, ast.Starred) for arg in call.args):
        return [Argument() for _ in parameters]
    nodes = {**dict(zip(parameters, call.args)), **{each.arg or "": each.value for each in call.keywords}}
    variables = {**frame.f_builtins, **frame.f_globals, **frame.f_locals}
    return [dataclasses.replace(blank, node=nodes.get(name), variables=variables) for name in parameters]
