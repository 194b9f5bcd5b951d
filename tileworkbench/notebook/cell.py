"""Runs a cell's body and gathers its report."""

from __future__ import annotations

import ast
import contextlib
import time
from types import ModuleType
from typing import Any, cast

import tileworkbench
from tileworkbench import debugger, runtime, tile
from tileworkbench.compiler import Compilation
from tileworkbench.display.results import Shown
from tileworkbench.ir.errors import TileError
from tileworkbench.speed.profiling.profiles import Profiler

from .options import Options
from .recording import LaunchRefused, Recording
from .report import Report
from .source import CellSource, clean, unindent
from .surroundings import surroundings

_RESULTS = (Shown, debugger.Inspection)
"""What the tools return that run a kernel out of the report's sight, such as `tw.bench` and `tw.inspect`."""


def run_cell(code: str, flags: str = "", namespace: dict[str, Any] | None = None) -> Report:
    """Run `code` as `%%tile` would, and return the whole report. A failure is reported, not raised."""
    source = CellSource.register(clean(code), label="cell", python=unindent(clean(code)))
    report = execute(
        source, Options.parse(flags), {"__name__": "__main__"} if namespace is None else namespace
    )
    if report.interrupt is not None:
        report.interrupt.add_note(report.verdict.text())
        raise report.interrupt
    report.run_profiler()
    report.assemble()
    report.time()
    return report


def execute(source: CellSource, options: Options, namespace: dict[str, Any]) -> Report:
    """Run a body in `namespace`. The report has no cubins and no timings yet."""
    recording = Recording(source.file, options)
    started, value, refused = time.time(), None, False
    error: Exception | None = None
    interrupt: KeyboardInterrupt | None = None
    profiler = Profiler() if options.profile else None
    profiled = runtime.observe(profiler) if profiler else contextlib.nullcontext()
    with surroundings(options), recording.listening(), profiled:
        _supply_names(namespace)
        before = _products(namespace)
        try:
            with runtime.guarded(options.timeout, enabled=options.guard):
                value = _run(source, namespace)
        except LaunchRefused:
            refused = True
        except KeyboardInterrupt as raised:
            interrupt = raised
        except SystemExit as stop:
            if stop.code:
                error = RuntimeError(f"the script exited with {stop.code!r}").with_traceback(
                    stop.__traceback__
                )
        except Exception as raised:
            error = raised

    bound = {name: each for name, each in _products(namespace).items() if each is not before.get(name)}
    launched = [compilation for runs in recording.kernels.values() for compilation in runs.launches]
    made = [*bound.values(), value, error.compilation if isinstance(error, TileError) else None]
    compiled = list({each: None for each in made if isinstance(each, Compilation) and each not in launched})
    shows_more = recording.results or any(isinstance(each, _RESULTS) for each in made)
    idle = not (launched or compiled or error or interrupt or shows_more)
    defined = {name: each for name, each in bound.items() if isinstance(each, runtime.Kernel) and idle}
    return Report(
        source=source,
        options=options,
        started=started,
        kernels=list(recording.kernels.values()),
        results=list(recording.results.values()),
        findings=list(recording.findings.values()),
        compiled=compiled,
        defined=defined,
        refused=refused,
        error=error,
        interrupt=interrupt,
        value=value,
        profiler=profiler,
    )


def _supply_names(namespace: dict[str, Any]) -> None:
    """Bind `ct` and `tw`, unless the user has made one a variable (`tw` could be a tile's width)."""
    for name, module in (("ct", tile), ("tw", tileworkbench)):
        if isinstance(namespace.get(name, module), ModuleType):
            namespace[name] = module


def _products(namespace: dict[str, Any]) -> dict[str, Any]:
    """The workbench's own objects among the variables. Holding the rest would keep old tensors alive."""
    kinds = (runtime.Kernel, Compilation, *_RESULTS)
    return {name: each for name, each in list(namespace.items()) if issubclass(type(each), kinds)}


def _run(source: CellSource, namespace: dict[str, Any]) -> Any:
    """Run the statements, and return the value of the last if it is an expression."""
    # Not `ast.parse`, whose frame would appear in the traceback of a SyntaxError.
    module = cast(ast.Module, compile(source.python, source.file, "exec", ast.PyCF_ONLY_AST))
    last = module.body[-1] if module.body else None
    if not isinstance(last, ast.Expr):
        return exec(compile(module, source.file, "exec", dont_inherit=True), namespace)
    statements = compile(ast.Module(module.body[:-1], []), source.file, "exec", dont_inherit=True)
    expression = compile(ast.Expression(last.value), source.file, "eval", dont_inherit=True)
    exec(statements, namespace)
    return eval(expression, namespace)
