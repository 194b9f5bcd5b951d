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
from tileworkbench.display.results import Shown, observe_results

from .options import Options
from .print_limit import PrintLimit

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


@dataclass(eq=False)
class ResultRuns:
    """The results of one tool on one line. `shown` is the first of the worst, or the last if all pass."""

    line: int
    shown: Any
    reference: Callable[[], Any] | None = None
    kernels: dict[str, None] = field(default_factory=dict)
    count: int = 0
    failures: int = 0


class Recording:
    def __init__(self, file: str, options: Options) -> None:
        self.kernels: dict[str, KernelRuns] = {}
        self.results: dict[tuple[int, type], ResultRuns] = {}
        self.findings: dict[tuple[str, str, int], debugger.Finding] = {}
        self._file = file
        self._options = options

    @contextmanager
    def listening(self) -> Iterator[None]:
        with (
            runtime.observe(self._on_launch),
            runtime.observe(checking.Evidence()),
            runtime.observe(PrintLimit()),
            observe_results(self._on_result),
        ):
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

    def _on_result(self, result: Shown) -> None:
        line = self._current_line()
        runs = self.results.setdefault((line, type(result)), ResultRuns(line, result))
        if not runs.count or runs.shown.status == "passed" or runs.shown.passed and not result.passed:
            runs.shown = result
            runs.reference = _frozen(result.reference) if isinstance(result, checking.Check) else None
        if isinstance(result, checking.Check):
            runs.kernels.update(dict.fromkeys(launch.name for launch in result.launches))
        runs.count += 1
        runs.failures += not result.passed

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
