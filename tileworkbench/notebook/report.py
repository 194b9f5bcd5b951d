"""A cell's report: its verdict, cubins, timings and plots."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tileworkbench import explorer, toolchain
from tileworkbench.display.results import Shown
from tileworkbench.ir.errors import TileError
from tileworkbench.speed.timings import time_launches

from .banner import Verdict
from .cell_record import CellRecord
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


class Report(CellRecord):
    """A cell's record with its verdict. `run_profiler`, `assemble` and `time` add the slow parts."""

    @property
    def verdict(self) -> Verdict:
        return judge(self)

    def failure(self) -> BaseException | None:
        """What the cell raises once its report is shown."""
        if self.interrupt is not None:
            return self.interrupt
        if self.failed_as_expected:
            return None
        if self.error is not None:
            return self.error
        if self.failed and not (self.findings or self.with_status("failed")):
            return CellFailed(f"{self.verdict.headline}. Without --strict, that would not fail the cell.")
        if self.failed:
            return CellFailed(f"{self.verdict.headline}. To show this on purpose, add --expect-failure.")
        if self.options.expect_failure:
            return CellFailed("Nothing failed in this cell, so remove --expect-failure.")
        return None

    def run_profiler(self) -> None:
        """Profile the launches that `--profile` kept, unless the cell stopped early."""
        if self.profiler and not (self.error or self.interrupt or self.refused):
            self.profile = self.profiler.profile(counters=self.options.counters, advice=self.options.advice)
        elif self.profiler:
            self.profiler.taken.clear()

    def assemble(self) -> None:
        """Build the cubin of each kernel's latest compilation. This needs the toolchain, but no GPU."""
        if self.interrupt or isinstance(self.error, TileError):
            return
        latest = {each.name: each for each in self.compilations if each.error is None}
        for compilation in list(latest.values())[:ASSEMBLED_KERNELS]:
            try:
                self.cubins[compilation] = compilation.cubin
            except toolchain.ToolchainMissing:
                continue
            except TileError as error:
                self.cubins[compilation] = error

    def time(self) -> None:
        """Time the launches behind the last checks against their references, on copies."""
        if self.failed or self.interrupt or not self.options.timing:
            return
        whole = [runs for runs in self.checks if not any(launch.freed for launch in runs.shown.launches)]
        latest = {tuple(runs.kernels): runs for runs in whole if runs.shown.launches}
        for runs in list(latest.values())[-TIMED_CHECKS:]:
            try:
                with surroundings(self.options):
                    self.timings[runs.line] = time_launches(
                        runs.shown.launches, runs.reference, comparable=runs.shown.comparable
                    )
            except Exception as error:  # the reference is the user's code, and the verdict stands without it
                self.timings[runs.line] = error

    def figures(self) -> list[Figure]:
        """Plots of the results that are not green, or else of the last checks, each with its timing."""
        troubled = [*self.with_status("failed"), *self.with_status("suspect")]
        chosen = [runs for runs in troubled if not self.displays_itself(runs)][:PLOTTED_CHECKS]
        chosen = chosen or [runs for runs in self.checks if runs.line in self.timings] or self.checks[-1:]
        results = [result for runs in chosen for result in (runs.shown, self.timings.get(runs.line))]
        figures = [each.figure() for each in results if isinstance(each, Shown)]
        return [figure for figure in figures if figure is not None]

    def _repr_html_(self) -> str:
        heats = self.heats
        views = [
            explorer.View(each, heat=heats.get(each)) for each in dict.fromkeys([*self.compilations, *heats])
        ]
        return self.verdict.html() + (explorer.static_html(views) if views else "")

    def __repr__(self) -> str:
        return self.verdict.text()
