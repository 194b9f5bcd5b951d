"""Timings of several candidates side by side, and the timing of a cell's launches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tileworkbench import runtime
from tileworkbench.checking.history import Run, named_arrays, recorded, unobserved
from tileworkbench.checking.undo import Snapshot, changes_of, same_random_state, silenced
from tileworkbench.display import speed_plots
from tileworkbench.display.results import Shown
from tileworkbench.display.text import duration, rate, table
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

    @property
    def label(self) -> str:
        return f"{self.name} (interpreter)" if self.interpreted else self.name

    @property
    def remark(self) -> str:
        if self.passed is False:
            return f"wrong result: {self.problem}" if self.samples else f"failed: {self.problem}"
        parts = ["reference"] if self.is_reference else [] if self.passed else ["not checked"]
        parts += [f"{self.speedup:.2f}× the reference's speed"] if self.speedup else []
        parts += ["waits for the host"] if self.samples and self.samples.includes_host else []
        return ", ".join(parts)


@dataclass(repr=False, eq=False)
class Timing(Shown):
    """The result of `tw.bench`, and of timing a cell. Every row is held to the same `work`."""

    title: str
    device: str
    rows: list[Row]
    work: Work | None = None
    method: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def headline(self) -> str:
        wrong = [row.name for row in self.rows if row.passed is False]
        return self.title + (f": {', '.join(wrong)} failed" if wrong else "")

    @property
    def passed(self) -> bool:
        """Whether every candidate ran, and none gave a wrong result."""
        return all(row.passed is not False for row in self.rows)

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
                "problem": row.problem,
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


def device_of(runs: Sequence[Run]) -> str:
    """The device of the launches' arrays, such as "cuda:1"."""
    tensors = [tensor for run in runs for tensor in run.arrays.values()]
    return str(tensors[0].device) if tensors else runs[0].device


def fill_in_times(
    timing: Timing, calls: Mapping[str, Callable[[], object]], snapshots: Sequence[Snapshot], **options: Any
) -> None:
    """Times the rows that `calls` name. The `snapshots` are restored before each run, and after the last."""

    def reset() -> None:
        for snapshot in snapshots:
            snapshot.restore()

    try:
        with unobserved(), runtime.guarded(enabled=False), silenced(), same_random_state():
            samples = time_calls(
                {name: Call(call, reset) for name, call in calls.items()}, timing.device, **options
            )
    finally:
        reset()
    for name, times in samples.items():
        timing[name].samples = times
    rounds = min(len(times.times) for times in samples.values())
    timing.method = describe_method(timing.device, rounds, flush_l2=options.get("flush_l2", True))
    if any(row.interpreted for row in timing.rows):
        timing.notes.append("Interpreter time, on the CPU: it says nothing about speed on a GPU.")
    reference = next((row for row in timing.rows if row.is_reference and not row.interpreted), None)
    for row in timing.rows:
        if reference and reference.samples and row.samples and row.passed and not row.interpreted:
            row.speedup = reference.samples.median / row.samples.median


def replay(runs: Sequence[Run]) -> tuple[Callable[[], None], Snapshot]:
    """A function that repeats launches on copies, and the snapshot that takes those back to the start."""
    flat = iter(runtime.copy_arguments(tuple(arg for run in runs for arg in run.args)))
    copies = [tuple(next(flat) for _ in run.args) for run in runs]
    snapshot = Snapshot()
    for run, args in reversed(list(zip(runs, copies))):
        for name, contents in run.before.items():
            named_arrays(run.kernel, args)[name].copy_(contents)
    for run, args in zip(runs, copies):
        for name in run.updated:
            snapshot.add(named_arrays(run.kernel, args)[name])
    launches = [(run.grid, run.kernel, args) for run, args in zip(runs, copies)]

    def launch_all() -> None:
        for grid, kernel, args in launches:
            runtime.launch(None, grid, kernel, args)

    return launch_all, snapshot


def time_launches(
    launches: Sequence[Any],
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
    runs = [Run.of(launch) for launch in launches]
    if not runs:
        return Timing("Timing", "cpu", [], notes=["Nothing to time: no launch is known."])
    name = " + ".join(dict.fromkeys(run.name for run in runs))
    timing = Timing(f"Timing of {name}", device_of(runs), [], work_of(runs))
    interpreted = timing.device == "cpu"
    if not interpreted and any(run.compilation.prints for run in runs):
        timing.notes.append("Not timed: the kernel prints, which would take most of its time.")
        return timing
    if not all(run.compilation.dependencies.unchanged() for run in runs):
        timing.notes.append(
            "Not timed: a global or a helper that the kernel reads has changed since its launch."
        )
        return timing
    timing.rows.append(Row(name, None, passed, "" if passed else "see the check", True, False, interpreted))
    ours, snapshot = replay(runs)
    calls: dict[str, Callable[[], object]] = {name: ours}
    snapshots = [snapshot]
    if reference is not None:
        with recorded() as theirs, silenced():
            snapshots.append(changes_of(reference))
        label = "reference" if theirs.runs or name == TORCH else TORCH
        timing.rows.append(Row(label, is_reference=True, interpreted=interpreted and bool(theirs.runs)))
        calls[label] = reference
    if any(run.repeats > 1 and run.updated for run in runs):
        timing.notes.append("A launch that was repeated is timed once.")
    built = runs[-1].compilation.options
    with runtime.compile_options(
        None, built.bytecode_version, built.planning, built.disabled_passes, built.extra_passes
    ):
        fill_in_times(timing, calls, snapshots, **options)
    if not comparable and reference is not None:
        timing.rows[0].speedup = None
        timing.notes.append("No speed-up is given: these launches do only part of the reference's work.")
    return timing
