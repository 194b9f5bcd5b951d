"""What a cell did, as a plain value."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tileworkbench import checking, debugger, explorer, runtime, toolchain
from tileworkbench.compiler import Compilation
from tileworkbench.ir.errors import TileError
from tileworkbench.speed.timings import Timing, time_launches

from .banner import Verdict
from .options import Options
from .recording import CheckRuns, KernelRuns
from .source import CellSource
from .surroundings import surroundings
from .verdict import judge

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ASSEMBLED_KERNELS = 8
TIMED_CHECKS = 3
PLOTTED_CHECKS = 3


class CellFailed(Exception):
    """Stops "Run all" after a report has shown what is wrong."""

    def _render_traceback_(self) -> list[str]:
        return [f"{type(self).__name__}: {self}"]


@dataclass(eq=False, repr=False)
class Report:
    """A cell's launches, checks, findings and error. `assemble` and `time` add the slow parts."""

    source: CellSource
    options: Options
    started: float
    kernels: list[KernelRuns]
    checks: list[CheckRuns]
    findings: list[debugger.Finding]
    compiled: list[Compilation]
    """Compilations that the cell made and did not launch."""
    defined: dict[str, runtime.Kernel]
    """The kernels that the cell bound to a name, if it launched and compiled none."""
    refused: bool
    """Whether `--debug` stopped the cell before a launch that would have done harm."""
    error: Exception | None
    value: Any
    """The value of the last expression."""
    cubins: dict[Compilation, bytes | TileError] = field(default_factory=dict)
    timings: dict[int, Timing | Exception] = field(default_factory=dict)
    """By the line of the check whose launches were timed."""

    @property
    def compilations(self) -> list[Compilation]:
        return [*(each for runs in self.kernels for each in runs.launches), *self.compiled]

    @property
    def devices(self) -> set[str]:
        checked = {launch.device for runs in self.checks for launch in runs.shown.launches}
        return checked.union(*(runs.devices for runs in self.kernels))

    @property
    def empty(self) -> bool:
        return not (self.compilations or self.checks or self.defined or isinstance(self.error, TileError))

    @property
    def failed(self) -> bool:
        """Whether a check failed, `--debug` found something, or the cell raised."""
        return self.error is not None or bool(self.findings) or any(runs.failures for runs in self.checks)

    @property
    def failed_as_expected(self) -> bool:
        """A mistake in the host code is never the failure that a tutorial means to show."""
        return self.options.expect_failure and self.failed and isinstance(self.error, TileError | None)

    @property
    def verdict(self) -> Verdict:
        return judge(self)

    def failure(self) -> Exception | None:
        """What the cell raises once its report is shown."""
        if self.failed_as_expected:
            return None
        if self.error is not None:
            return self.error
        if self.failed:
            return CellFailed(f"{self.verdict.headline}. To show this on purpose, add --expect-failure.")
        if self.options.expect_failure:
            return CellFailed("Nothing failed in this cell, so remove --expect-failure.")
        return None

    def assemble(self) -> None:
        """Build the cubin of each kernel's latest compilation. This needs the toolchain, but no GPU."""
        if not toolchain.available() or isinstance(self.error, TileError):
            return
        latest = {each.name: each for each in self.compilations if each.error is None}
        for compilation in list(latest.values())[:ASSEMBLED_KERNELS]:
            try:
                self.cubins[compilation] = compilation.cubin
            except TileError as error:
                self.cubins[compilation] = error

    def time(self) -> None:
        """Time the launches behind the last checks against their references, on copies."""
        if self.failed or not self.options.timing:
            return
        latest = {tuple(runs.kernels): runs for runs in self.checks if runs.shown.launches}
        for runs in list(latest.values())[-TIMED_CHECKS:]:
            try:
                with surroundings(self.options):
                    self.timings[runs.line] = time_launches(runs.shown.launches, runs.reference)
            except Exception as error:  # the reference is the user's code, and the verdict stands without it
                self.timings[runs.line] = error

    def figures(self) -> list[Figure]:
        """Error plots, of the failed checks or else of the last ones, each followed by its timing plot."""
        chosen = [runs for runs in self.checks if runs.failures][:PLOTTED_CHECKS]
        chosen = chosen or [runs for runs in self.checks if runs.line in self.timings] or self.checks[-1:]
        results = [result for runs in chosen for result in (runs.shown, self.timings.get(runs.line))]
        figures = [each.figure() for each in results if isinstance(each, checking.Check | Timing)]
        return [figure for figure in figures if figure is not None]

    def _repr_html_(self) -> str:
        return self.verdict.html() + (explorer.static_html(self.compilations) if self.compilations else "")

    def __repr__(self) -> str:
        return self.verdict.text()
