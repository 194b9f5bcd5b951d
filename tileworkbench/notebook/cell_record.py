"""What a cell did, as a plain value."""

from dataclasses import dataclass, field
from typing import Any

from tileworkbench import checking, debugger, explorer, runtime
from tileworkbench.compiler import Compilation
from tileworkbench.display.results import Status
from tileworkbench.ir.errors import TileError
from tileworkbench.speed.profiling.profiles import Profile, Profiler
from tileworkbench.speed.timings import Timing

from .options import Options
from .recording import KernelRuns, ResultRuns
from .source import CellSource


@dataclass(eq=False, repr=False)
class CellRecord:
    """A cell's launches, results, findings and error."""

    source: CellSource
    options: Options
    started: float
    kernels: list[KernelRuns]
    results: list[ResultRuns]
    """What `tw.check`, `tw.bench`, `tw.debug` and the other tools returned, by line."""
    findings: list[debugger.Finding]
    compiled: list[Compilation]
    """Compilations that the cell made and did not launch."""
    defined: dict[str, runtime.Kernel]
    """The kernels that the cell bound to a name, if it launched and compiled none."""
    refused: bool
    """Whether `--debug` stopped the cell before a launch that would have done harm."""
    error: Exception | None
    interrupt: KeyboardInterrupt | None
    value: Any
    """The value of the last expression."""
    profiler: Profiler | None = None
    """Holds the launches that `--profile` has yet to profile."""
    profile: Profile | None = None
    cubins: dict[Compilation, bytes | TileError] = field(default_factory=dict)
    timings: dict[int, Timing | Exception] = field(default_factory=dict)
    """By the line of the check whose launches were timed."""

    @property
    def checks(self) -> list[ResultRuns]:
        return [runs for runs in self.results if isinstance(runs.shown, checking.Check)]

    def with_status(self, status: Status) -> list[ResultRuns]:
        return [runs for runs in self.results if runs.shown.status == status]

    @property
    def compilations(self) -> list[Compilation]:
        return [*(each for runs in self.kernels for each in runs.launches), *self.compiled]

    @property
    def heats(self) -> dict[Compilation, explorer.Heat]:
        """Where each kernel's time goes, from the latest profile of it."""
        shown = [*(runs.shown for runs in self.results), self.profile]
        return {each: heat for one in shown if isinstance(one, Profile) for each, heat in one.heats.items()}

    @property
    def devices(self) -> set[str]:
        checked = {launch.device for runs in self.checks for launch in runs.shown.launches}
        return checked.union(*(runs.devices for runs in self.kernels))

    @property
    def empty(self) -> bool:
        """Whether there is nothing to report. A sound result that ends the cell displays itself."""
        unseen = [
            runs for runs in self.results if runs.shown is not self.value or runs.shown.status != "passed"
        ]
        return not (
            self.compilations or self.checks or unseen or self.defined or isinstance(self.error, TileError)
        )

    @property
    def failed(self) -> bool:
        """Whether a result failed or `--strict` refuses it, `--debug` found something, or the cell raised."""
        doubted = self.options.strict and self.with_status("suspect")
        return self.error is not None or bool(self.findings or self.with_status("failed") or doubted)

    @property
    def failed_as_expected(self) -> bool:
        """A mistake in the host code is never the failure that a tutorial means to show."""
        return self.options.expect_failure and self.failed and isinstance(self.error, TileError | None)

    def displays_itself(self, runs: ResultRuns) -> bool:
        """Whether a result appears in full below the report, as the value of a cell that raises nothing."""
        ends_well = self.failed_as_expected if self.options.expect_failure else not self.failed
        return runs.shown is self.value and runs not in self.checks and ends_well
