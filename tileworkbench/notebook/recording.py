"""What a cell launched and checked, in space that does not grow with its loops."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tileworkbench import checking, debugger, runtime
from tileworkbench.compiler import Compilation

from .options import Options

DEBUGGED_LAUNCHES = 16
"""How many launches of each compilation `--debug` checks."""


class LaunchRefused(BaseException):
    """Ends a cell whose next launch `--debug` found would fault, hang or do what is undefined."""


@dataclass
class KernelRuns:
    """The launches of all the kernels that have one name."""

    name: str
    launches: dict[Compilation, int] = field(default_factory=dict)
    devices: set[str] = field(default_factory=set)
    last_grid: tuple[int, ...] = ()
    debugged: int = 0

    @property
    def count(self) -> int:
        return sum(self.launches.values())


@dataclass
class CheckRuns:
    """The checks made on one line. `shown` is the first that failed, or else the last."""

    line: int
    shown: checking.Check
    reference: Callable[[], Any] | None = None
    kernels: dict[str, None] = field(default_factory=dict)
    count: int = 0
    failures: int = 0


class Recording:
    def __init__(self, file: str, options: Options) -> None:
        self.kernels: dict[str, KernelRuns] = {}
        self.checks: dict[int, CheckRuns] = {}
        self.findings: dict[tuple[str, str, int], debugger.Finding] = {}
        self._file = file
        self._options = options

    @contextmanager
    def listening(self) -> Iterator[None]:
        with runtime.observe(self._on_launch), checking.observe_checks(self._on_check):
            yield

    def _on_launch(self, launch: runtime.Launch) -> None:
        compilation = launch.compilation
        runs = self.kernels.setdefault(compilation.name, KernelRuns(compilation.name))
        runs.last_grid = tuple(launch.grid)
        if runs.launches.setdefault(compilation, 0) < DEBUGGED_LAUNCHES and self._options.debug:
            runs.debugged += 1
            self._debug(launch)
        runs.launches[compilation] += 1
        runs.devices.add(launch.device)

    def _debug(self, launch: runtime.Launch) -> None:
        report = debugger.debug_launch(launch, blocks=self._options.blocks)
        for finding in report.findings:
            self.findings.setdefault((finding.kind, finding.loc.file, finding.line), finding)
        if report.harmful:
            raise LaunchRefused

    def _on_check(self, check: checking.Check) -> None:
        line = self._current_line()
        runs = self.checks.setdefault(line, CheckRuns(line, check))
        if not runs.failures:
            runs.shown = check
            runs.reference = _frozen(check.reference)
        runs.kernels.update(dict.fromkeys(launch.compilation.name for launch in check.launches))
        runs.count += 1
        runs.failures += not check.passed

    def _current_line(self) -> int:
        """The line of the cell's top level that is running."""
        line, frame = 0, inspect.currentframe()
        while frame is not None:
            if frame.f_code.co_filename == self._file:
                line = frame.f_lineno
            frame = frame.f_back
        return line


def _frozen(reference: Any) -> Any:
    """A function that keeps the variables it sees now, though the cell rebinds them before it is timed."""
    if not isinstance(reference, types.FunctionType):
        return reference
    closure = tuple(_copy_cell(cell) for cell in reference.__closure__ or ())
    frozen = types.FunctionType(
        reference.__code__, dict(reference.__globals__), reference.__name__, reference.__defaults__, closure
    )
    frozen.__kwdefaults__ = reference.__kwdefaults__
    return frozen


def _copy_cell(cell: types.CellType) -> types.CellType:
    return cell if cell == types.CellType() else types.CellType(cell.cell_contents)
