"""Writes the winning launch of `tw.tune` as code, in the caller's own words."""

import ast
import enum
import math
import types
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.checking.call_site import arguments_at
from tileworkbench.language.dtypes import DType
from tileworkbench.speed.search import Candidate
from tileworkbench.standalone.names import plain


class Variables:
    """Writes values as code, in the names that `frame` has for them."""

    def __init__(self, frame: types.FrameType) -> None:
        variables = {**frame.f_globals, **frame.f_locals}
        self.variables = {name: value for name, value in variables.items() if not name.startswith("_")}

    def _keywords(self, values: Mapping[str, Any]) -> str:
        return ", ".join(f"{name}={self.expression(value) or repr(value)}" for name, value in values.items())

    def name(self, value: Any) -> str | None:
        return next((name for name, known in self.variables.items() if known is value), None)

    def expression(self, value: Any) -> str | None:
        """Code that gives `value` itself, or the very same view of the same memory."""
        if type(value) is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or type(value) in (bool, int, float, str) or isinstance(value, torch.dtype):
            return repr(value)
        if isinstance(value, DType):
            return f"ct.{value.name}"
        if isinstance(value, enum.Enum):
            return "ct." * type(value).__module__.startswith("tileworkbench") + plain(value)
        if name := self.name(value):
            return name
        if type(value) in (tuple, list):
            items = [self.expression(item) for item in value]
            inner = ", ".join(filter(None, items))
            return None if None in items else f"[{inner}]" if type(value) is list else f"({inner},)"
        if isinstance(value, torch.Tensor):
            return self._view(value)
        return None if any(runtime.arrays_in(value)) else repr(value)

    def _view(self, view: torch.Tensor) -> str | None:
        for name, base in self.variables.items():
            if type(base) is type(view) and base.layout == view.layout and base.dtype == view.dtype:
                if base.ndim >= 2 and base.mT.is_set_to(view):
                    return f"{name}.{'T' if base.ndim == 2 else 'mT'}"
                if base.untyped_storage() is view.untyped_storage():
                    return f"{name}.as_strided({tuple(view.shape)}, {view.stride()}, {view.storage_offset()})"
        return None


class CallSite(Variables):
    """The call of `tw.tune` that `frame` is making, with this `kernel` and these `args`."""

    def __init__(self, frame: types.FrameType, kernel: Any, args: Any) -> None:
        super().__init__(frame)
        self.kernel, self.args = kernel, args
        written = arguments_at(frame, "tune", ("kernel", "grid", "args"))
        self.kernel_node, _, self.args_node = (argument.node for argument in written)

    def code(
        self, winner: Candidate, arguments: Sequence[Any], options: Mapping[str, Any], zeroed: Sequence[str]
    ) -> str:
        """`zeroed` are the kernel's names for the arrays that started from zeros."""
        lines, names = [f"# {winner.config}"], self.kernel.parameter_names
        kernel = (
            ast.unparse(self.kernel_node) if self.kernel_node else self.name(self.kernel) or self.kernel.name
        )
        hints = {
            n: hint for n, hint in vars(winner.kernel.hints).items() if hint != getattr(self.kernel.hints, n)
        }
        if hints:
            lines.append(f"tuned_{self.kernel.name} = {kernel}.replace_hints({self._keywords(hints)})")
            kernel = f"tuned_{self.kernel.name}"
        written = self._written(winner.config)
        texts = [written.get(name) or self.expression(value) for name, value in zip(names, arguments)]
        is_made = any(text and "(" in text for name, text in zip(names, texts) if name in zeroed)
        if None in texts and callable(self.args) and self.args_node:
            call = ast.Call(self.args_node, [], [])
            lines.append(f"tuned_args = {ast.unparse(call)[:-2]}({self._settings(winner.config)})")
        else:
            unknown = [name for name, text in zip(names, texts) if text is None]
            lines += [f"# No variable holds {name}: put it in place of its dots." for name in unknown]
            listed = f"({', '.join(text or '...' for text in texts)}{',' * (len(texts) == 1)})"
            lines += [f"tuned_args = {listed}"] * is_made
        if lines[-1].startswith("tuned_args"):
            listed, texts = "tuned_args", [f"tuned_args[{i}]" for i in range(len(names))]
        for array in zeroed:
            [(name, text)] = [
                pair for pair in zip(names, texts) if pair[0] == array.replace(".", "[").split("[")[0]
            ]
            lines.append(f"{text or '...'}{array.removeprefix(name)}[...] = 0")
        launch = f"ct.launch(None, {tuple(winner.grid)}, {kernel}, {listed})"
        if chosen := {name: value for name, value in options.items() if value is not None}:
            launch = f"with tw.compile_options({self._keywords(chosen)}):\n    {launch}"
        return "\n".join([*lines, launch])

    def _written(self, config: Mapping[str, Any]) -> dict[str, str]:
        """The source of each argument that is not searched."""
        if callable(self.args) or self.args_node is None:
            return {}
        names, node = self.kernel.parameter_names, self.args_node
        fixed = names if len(self.args) == len(names) else [name for name in names if name not in config]
        if isinstance(node, ast.Tuple | ast.List) and not any(isinstance(e, ast.Starred) for e in node.elts):
            texts = list(map(ast.unparse, node.elts))
        else:
            items = [ast.unparse(ast.Subscript(node, ast.Constant(i))) for i in range(len(fixed))]
            texts = [self.expression(value) or item for value, item in zip(self.args, items)]
        return {name: text for name, text in zip(fixed, texts) if name not in config}

    def _settings(self, config: Any) -> str:
        """What the function `args` was called with."""
        if (names := config.names_for(self.args)) is not None:
            return self._keywords({name: config[name] for name in names})
        return f"tw.Config({self._keywords(config)})"
