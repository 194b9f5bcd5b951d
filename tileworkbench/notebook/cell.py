"""Runs a cell's body and gathers its report."""

from __future__ import annotations

import ast
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import tileworkbench
from tileworkbench import runtime, tile
from tileworkbench.compiler import Compilation
from tileworkbench.ir.errors import TileError
from tileworkbench.tile.alias import as_cuda_tile

from .options import FlagError, Options
from .recording import LaunchRefused, Recording
from .report import Report
from .source import CellSource, clean


def run_cell(code: str, flags: str = "", namespace: dict[str, Any] | None = None) -> Report:
    """Run `code` as `%%tile` would, and return the whole report. A failure is reported, not raised."""
    source = CellSource.register(clean(code), label="cell")
    report = execute(
        source, Options.parse(flags), {"__name__": "__main__"} if namespace is None else namespace
    )
    report.assemble()
    report.time()
    return report


def execute(source: CellSource, options: Options, namespace: dict[str, Any]) -> Report:
    """Run a body in `namespace`. The report has no cubins and no timings yet."""
    recording = Recording(source.file, options)
    started, value, error = time.time(), None, None
    with _cell_context(options), recording.listening():
        namespace.update(ct=tile, tw=tileworkbench)
        before = dict(namespace)
        try:
            value = _run(source, namespace)
        except LaunchRefused:
            pass
        except SystemExit as stop:
            if stop.code:
                error = RuntimeError(f"the script exited with {stop.code!r}").with_traceback(
                    stop.__traceback__
                )
        except Exception as raised:
            error = raised

    bound = {name: each for name, each in namespace.items() if each is not before.get(name)}
    launched = [compilation for runs in recording.kernels.values() for compilation in runs.launches]
    made = [*bound.values(), value, error.compilation if isinstance(error, TileError) else None]
    compiled = list({each: None for each in made if isinstance(each, Compilation) and each not in launched})
    used = {compilation.name for compilation in (*launched, *compiled)}
    defined = {
        name: each
        for name, each in bound.items()
        if isinstance(each, runtime.Kernel) and not used and error is None
    }
    return Report(
        source=source,
        options=options,
        started=started,
        kernels=list(recording.kernels.values()),
        checks=list(recording.checks.values()),
        findings=list(recording.findings.values()),
        compiled=compiled,
        defined=defined,
        error=error,
        value=value,
    )


@contextmanager
def _cell_context(options: Options) -> Iterator[None]:
    with ExitStack() as stack:
        planning = None if options.planning else False
        try:
            stack.enter_context(
                runtime.compile_options(
                    arch=options.arch, bytecode_version=options.bytecode_version, planning=planning
                )
            )
        except ValueError as error:
            raise FlagError(str(error)) from None
        if options.guard:
            stack.enter_context(runtime.guarded(timeout=options.timeout))
        stack.enter_context(as_cuda_tile())
        # A pasted script that parses its arguments must not see the Jupyter kernel's.
        stack.callback(setattr, sys, "argv", sys.argv)
        sys.argv = ["%%tile"]
        yield


def _run(source: CellSource, namespace: dict[str, Any]) -> Any:
    """Run the statements, and return the value of the last if it is an expression."""
    module = compile(source.python, source.file, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    last = module.body[-1] if module.body else None
    if not isinstance(last, ast.Expr):
        return exec(compile(module, source.file, "exec", dont_inherit=True), namespace)
    statements = compile(ast.Module(module.body[:-1], []), source.file, "exec", dont_inherit=True)
    expression = compile(ast.Expression(last.value), source.file, "eval", dont_inherit=True)
    exec(statements, namespace)
    return eval(expression, namespace)
