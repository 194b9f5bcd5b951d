"""Writes a suggestion as code, in the names of the function that made the launch."""

import os
import sys

from tileworkbench import runtime
from tileworkbench.speed.launch_code import Variables

from .suggestions import Grid, Suggestion, keywords

_OUR_CALLERS = ("tileworkbench.runtime", "tileworkbench.speed", "tileworkbench.display")


class Caller:
    """How the function that is making `launch` would write it. This keeps none of its values."""

    def __init__(self, launch: runtime.Launch) -> None:
        frame = sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(_OUR_CALLERS):
            frame = frame.f_back
        variables, kernel, code = Variables(frame), launch.kernel, frame.f_code
        self._arguments = dict(zip(kernel.parameter_names, map(variables.expression, launch.args)))
        self._written = set(launch.may_write)
        alike = {
            name: value
            for name, value in variables.variables.items()
            if isinstance(value, runtime.Kernel) and value.function is kernel.function
        }
        self._kernel = variables.name(kernel) or next(iter(alike), launch.name)
        named = alike.get(self._kernel, kernel).hints
        self._hints = {
            name: hint for name, hint in vars(kernel.hints).items() if hint != getattr(named, name)
        }
        place = f"line {frame.f_lineno} of {os.path.basename(code.co_filename).strip('<>')}"
        self._heading = [f"# In {code.co_name}, at {place}:"] * (code.co_name != "<module>")

    def code(self, suggestion: Suggestion, grid: Grid) -> str:
        given = self._arguments | {name: str(value) for name, value in suggestion.constants.items()}
        lines = [
            f"# No variable holds {name}: put it in place of its dots." for name in given if not given[name]
        ]
        texts = {name: text or "..." for name, text in given.items()}
        for name, (_, remake) in suggestion.layouts.items():
            old = texts[name]
            texts[name] = old if old.isidentifier() else f"new_{name}"
            remark = "  # the result goes to this new array" * (name in self._written)
            lines.append(f"{texts[name]} = {remake.format(old if given[name] else '(...)')}{remark}")
        kernel = self._kernel
        if hints := self._hints | dict(suggestion.hints):
            kernel += f".replace_hints({keywords(hints)})"
        launch = f"ct.launch(None, {grid}, {kernel}, ({', '.join(texts.values())}{',' * (len(texts) == 1)}))"
        if suggestion.options:
            launch = f"with tw.compile_options({keywords(suggestion.options)}):\n    {launch}"
        return "\n".join([*self._heading, *lines, launch])
