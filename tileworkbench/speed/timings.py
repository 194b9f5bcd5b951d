"""Timings of several candidates side by side, and the timing of a cell's launches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tileworkbench import runtime
from tileworkbench.checking import recorded
from tileworkbench.checking.effects import effects_of
from tileworkbench.display import speed_plots
from tileworkbench.display.results import Shown
from tileworkbench.display.text import duration, rate, table
from tileworkbench.runtime import sandbox
from tileworkbench.runtime.scopes import changed
from tileworkbench.speed.timer import Call, Samples, describe_method, time_calls
from tileworkbench.speed.work import Work, ceilings, work_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TORCH = "torch"


@dataclass
class Row:
    """A candidate. `passed` is None if it was not checked, and `samples` if it could not run."""

    name: str
    samples: Samples | None = None
    passed: bool | None = None
    problem: str = ""
    is_kernel: bool = False
    is_reference: bool = False
    interpreted: bool = False
    speedup: float | None = None
    doubts: Sequence[str] = ()

    @property
    def label(self) -> str:
        return f"{self.name} (interpreter)" if self.interpreted else self.name

    @property
    def remark(self) -> str:
        if self.passed is False:
            return f"wrong result: {self.problem}" if self.samples else f"failed: {self.problem}"
        parts = ["reference"] if self.is_reference else [] if self.passed else ["not checked"]
        parts += [f"suspect: {doubt}" for doubt in self.doubts]
        parts += [f"{self.speedup:.2f}× the reference's speed"] if self.speedup else []
        parts += ["waits for the host"] if self.samples and self.samples.includes_host else []
        return ", ".join(parts)


@dataclass(repr=False, eq=False)
class Timing(Shown):
    """The result of `tw.bench`, and of timing a cell. Every row is held to the same `work`."""

    kind = "Bench"

    title: str
    device: str
    rows: list[Row]
    work: Work | None = None
    method: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def headline(self) -> str:
        return self.title + outcome_of(self.rows)

    @property
    def passed(self) -> bool:
        """Whether every candidate ran, and none gave a wrong result."""
        return all(row.passed is not False for row in self.rows)

    @property
    def judged(self) -> bool:
        return any(row.passed is not None for row in self.rows)

    @property
    def doubts(self) -> list[str]:
        return [f"{row.name}: {doubt}" for row in self.rows for doubt in row.doubts]

    @property
    def seconds(self) -> float | None:
        """The median time of the first candidate."""
        return self.rows[0].samples.median if self.rows and self.rows[0].samples else None

    def __getitem__(self, name: str) -> Row:
        return {row.name: row for row in self.rows}[name]

    def rates(self, row: Row) -> tuple[float | None, float | None]:
        """Bytes and FLOPs a second. A wrong result has neither."""
        if not (self.work and row.samples) or row.passed is False:
            return None, None
        return self.work.bytes / row.samples.median or None, self.work.flops / row.samples.median or None

    def details(self) -> list[str]:
        cells = [["", "median", "quartiles", "launch", "traffic", "arithmetic", ""]]
        for row in self.rows:
            times, (traffic, arithmetic) = row.samples, self.rates(row)
            cells.append(
                [
                    row.label,
                    duration(times.median) if times else "",
                    f"{duration(times.low)} to {duration(times.high)}" if times else "",
                    duration(times.launch) if times and times.launch else "",
                    rate(traffic, "B") if traffic and not row.interpreted else "",
                    rate(arithmetic, "FLOP") if arithmetic and not row.interpreted else "",
                    row.remark,
                ]
            )
        return [*table(cells), *self.notes]

    def __repr__(self) -> str:
        return super().__repr__() + (f"\n| {self.method}" if self.method else "")

    def records(self) -> list[dict[str, Any]]:
        """A flat dict for each candidate, ready for `json`, `csv` or `pandas.DataFrame`."""
        return [
            {
                "name": row.name,
                "device": "interpreter" if row.interpreted else self.device,
                **sample_fields(row.samples),
                "passed": row.passed,
                "problem": row.problem or "; ".join(row.doubts),
                "speedup": row.speedup,
                "bytes": self.work and self.work.bytes,
                "flops": self.work and self.work.flops,
                **dict(zip(("bytes_per_second", "flops_per_second"), self.rates(row))),
            }
            for row in self.rows
        ]

    def figure(self) -> "Figure | None":
        """A bar for each candidate, with the method under it."""
        return speed_plots.bars(self) if any(row.samples for row in self.rows) else None

    def roofline(self) -> "speed_plots.Plot":
        """The candidates against this device's measured bandwidth and matmul rate."""
        return speed_plots.roofline({"": self}, ceilings)


def sample_fields(samples: Samples | None) -> dict[str, Any]:
    """The columns that all records of times share."""
    times = {f"{name}_us": samples and getattr(samples, name) for name in ("median", "low", "high", "launch")}
    micro = {name: seconds and seconds * 1e6 for name, seconds in times.items()}
    return {**micro, "runs": len(samples.times) if samples else 0}


def outcome_of(rows: Sequence[Row]) -> str:
    """The end of a headline: which candidates failed, else which are suspect, else which were not checked."""
    ours = [row for row in rows if not row.is_reference]
    if rows and all(row.passed is None for row in ours):
        return ": nothing was checked"
    groups = {
        "failed": [row.name for row in ours if row.passed is False],
        "suspect": [row.name for row in ours if row.passed and row.doubts],
        "not checked": [row.name for row in ours if row.passed is None],
    }
    return next(
        (f": {', '.join(dict.fromkeys(names))} {what}" for what, names in groups.items() if names), ""
    )


def fill_in_times(timing: Timing, calls: Mapping[str, Call], **options: Any) -> None:
    """Times the rows that `calls` name."""
    with sandbox.isolated(), runtime.guarded(enabled=False):
        samples = time_calls(calls, timing.device, **options)
    for name, times in samples.items():
        timing[name].samples = times
    rounds = min(len(times.times) for times in samples.values())
    timing.method = describe_method(timing.device, rounds, flush_l2=options.get("flush_l2", True))
    if any(row.interpreted for row in timing.rows):
        timing.notes.append("Interpreter time, on the CPU: it says nothing about speed on a GPU.")


def fill_in_speedups(timing: Timing) -> None:
    """Only a row that was checked, is beyond doubt and ran at full speed gets one."""
    reference = next((row for row in timing.rows if row.is_reference and not row.interpreted), None)
    for row in timing.rows:
        if (
            reference
            and reference.samples
            and row.samples
            and row.passed
            and not (row.interpreted or row.doubts)
        ):
            row.speedup = reference.samples.median / row.samples.median


def _replay(launches: Sequence[runtime.Launch]) -> Call:
    """Repeats launches on copies, which start each time from what the arrays held before the first."""
    flat = iter(sandbox.copy(tuple(arg for launch in launches for arg in launch.args)))
    copies = [runtime.prepare(each.kernel, each.grid, [next(flat) for _ in each.args]) for each in launches]
    pairs = [(effects_of(launch), copy.tensors) for launch, copy in zip(launches, copies)]
    for effects, tensors in reversed(pairs):
        for name in effects.before.keys() & effects.updated:
            tensors[name].copy_(effects.before[name])
    snapshot = sandbox.Snapshot(*(tensors[name] for effects, tensors in pairs for name in effects.updated))

    def launch_all() -> None:
        for copy in copies:
            runtime.launch(None, copy.grid, copy.kernel, copy.args)

    return Call(launch_all, afterwards=snapshot.restore)


def time_launches(
    launches: Sequence[runtime.Launch],
    reference: Callable[[], object] | None = None,
    *,
    passed: bool = True,
    comparable: bool = True,
    **options: Any,
) -> Timing:
    """Times a sequence of launches, on copies of their arguments, against a torch `reference`.

    What the reference changes in place is put back. `passed` is the verdict on the launches' result:
    a wrong one gets no speed-up, nor do launches that are not `comparable`, as they do only part of the
    reference's work. `options` are those of `timer.time_calls`.
    """
    if not launches:
        return Timing("Timing", "cpu", [], notes=["Nothing to time: no launch is known."])
    if any(launch.freed for launch in launches):
        return Timing("Timing", "cpu", [], notes=["Not timed: an array of these launches has been freed."])
    name, last = " + ".join(dict.fromkeys(launch.name for launch in launches)), launches[-1]
    timing = Timing(f"Timing of {name}", last.bound.device() or last.device, [], work_of(launches))
    interpreted = last.device == "cpu"
    if not interpreted and any(launch.compilation.prints for launch in launches):
        timing.notes.append("Not timed: the kernel prints, which would take most of its time.")
        return timing
    if not all(launch.compilation.dependencies.unchanged() for launch in launches):
        timing.notes.append(
            "Not timed: a global or a helper that the kernel reads has changed since its launch."
        )
        return timing
    timing.rows.append(Row(name, None, passed, "" if passed else "see the check", True, False, interpreted))
    with changed(options=last.compilation.options):
        calls, changes = {name: _replay(launches)}, sandbox.Snapshot()
        if reference is not None:
            with sandbox.isolated(), recorded() as theirs:
                changes = sandbox.changes_of(reference)
            label = "reference" if theirs.launches or name == TORCH else TORCH
            timing.rows.append(
                Row(label, is_reference=True, interpreted=interpreted and bool(theirs.launches))
            )
            calls[label] = Call(reference, afterwards=changes.restore)
        if any(effects.repeats > 1 and effects.updated for effects in map(effects_of, launches)):
            timing.notes.append("A launch that was repeated is timed once.")
        try:
            fill_in_times(timing, calls, **options)
        finally:
            changes.restore()
    if comparable:
        fill_in_speedups(timing)
    elif reference is not None:
        timing.notes.append("No speed-up is given: these launches do only part of the reference's work.")
    return timing
