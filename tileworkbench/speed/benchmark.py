"""`tw.bench` and `tw.sweep`: kernels and other callables, checked and then timed side by side."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

from tileworkbench import runtime
from tileworkbench.checking.history import Run, recorded
from tileworkbench.checking.judging import Check, Expected, float64_outputs, given_tolerance, judge_all
from tileworkbench.checking.poisoned_runs import bound, expected_of, outputs_for, require_kernel
from tileworkbench.checking.tensors import arrays_in, as_tensor, outputs_of
from tileworkbench.checking.undo import Snapshot, changes_of, same_random_state, silenced
from tileworkbench.display import speed_plots
from tileworkbench.display.results import Shown
from tileworkbench.display.text import duration, first_line, table
from tileworkbench.runtime.progress import Progress
from tileworkbench.speed import timer
from tileworkbench.speed.timings import TORCH, Row, Timing, device_of, fill_in_times
from tileworkbench.speed.work import Work, ceilings, work_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _as_callable(name: str, candidate: Any) -> Callable[[], Any]:
    if isinstance(candidate, tuple) and len(candidate) == 3:
        kernel, grid, args = candidate
        require_kernel(kernel, f"The candidate {name!r}")
        return functools.partial(runtime.launch, None, grid, kernel, runtime.copy_arguments(args))
    if isinstance(candidate, runtime.Kernel) or not callable(candidate):
        raise TypeError(
            f"The candidate {name!r} must be a function of no arguments, or (kernel, grid, args)."
        )
    return candidate


def _gather(
    subject: Any, grid: Any, args: Any, reference: Any, others: Mapping[str, Any]
) -> tuple[dict, Any]:
    """All candidates by name, and the reference: the name of one of them, a value, or None."""
    if isinstance(subject, runtime.Kernel):
        if grid is None or args is None:
            raise TypeError(
                "tw.bench(kernel, grid, args) needs the grid and the arguments, as ct.launch does."
            )
        candidates = {subject.name: (subject, grid, args)}
        reference = bound(reference, subject, args)
    elif grid is not None or args is not None:
        raise TypeError(
            "Only a kernel takes a grid and arguments; name the others, as in reference=function."
        )
    elif isinstance(subject, Mapping):
        candidates = {str(name): candidate for name, candidate in subject.items()}
    else:
        name = getattr(subject, "__name__", "")
        candidates = {name if name.isidentifier() else "ours": subject}
    for name in candidates.keys() & others.keys():
        raise ValueError(f"Two candidates are called {name!r}.")
    candidates |= others
    if not candidates:
        raise ValueError("There is no candidate to time.")
    if callable(reference):
        name = next(
            (n for n, c in candidates.items() if c is reference),
            "reference" if TORCH in candidates else TORCH,
        )
        return {**candidates, name: reference}, name
    if isinstance(reference, str) and reference not in candidates:
        raise ValueError(f"The reference {reference!r} is none of the candidates: {', '.join(candidates)}.")
    return candidates, TORCH if reference is None and TORCH in candidates else reference


@dataclass
class _Tried:
    """One run of a candidate. The arrays that it changed stay so until `snapshot` is restored."""

    result: Any
    runs: list[Run]
    snapshot: Snapshot

    def outputs(self, expected: Expected | None) -> dict[str, torch.Tensor]:
        """What it returned, or else what its last launch wrote."""
        if any(arrays_in(self.result)) or isinstance(self.result, (int, float)):
            return outputs_of(self.result, "What a candidate returns")
        if not self.runs:
            return {}
        last = self.runs[-1]
        return outputs_for(last, expected) if expected else {name: last.arrays[name] for name in last.written}


def _try(call: Callable[[], Any]) -> _Tried:
    with recorded(), silenced():
        snapshot = changes_of(call)
    with recorded() as recording, silenced(), same_random_state():
        return _Tried(call(), recording.runs, snapshot)


def bench(
    subject: Any,
    grid: Any = None,
    args: Any = None,
    *,
    reference: Any = None,
    others: Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    partial: bool = False,
    bytes: float | None = None,
    flops: float | None = None,
    seconds: float = timer.SECONDS,
    flush_l2: bool = True,
) -> Timing:
    """Checks candidates against a reference, then times them side by side. Your tensors are not changed.

    `subject` is a kernel, with its `grid` and `args`; or a function of no arguments; or a dict that names
    several, each a function or `(kernel, grid, args)`. `others` names more. A function returns its result.
    `reference` is a function, which is timed too, a value, or a candidate's name; it defaults to the
    candidate called "torch". `bytes` and `flops` replace the counts derived from the IR, and each candidate
    is timed for about `seconds`. `rtol`, `atol` and `partial` are those of `tw.check`.

    >>> import torch
    >>> x = torch.ones(64)
    >>> result = tw.bench({"sum": lambda: x + x, "torch": lambda: 2 * x}, seconds=0.01)
    >>> [(record["name"], record["passed"]) for record in result.records()]
    [('sum', True), ('torch', None)]
    """
    given = given_tolerance(rtol, atol)
    candidates, reference = _gather(subject, grid, args, reference, others or {})
    calls = {name: _as_callable(name, candidate) for name, candidate in candidates.items()}
    rows = {name: Row(name, is_reference=isinstance(reference, str) and name == reference) for name in calls}
    expected = (
        None
        if reference is None or isinstance(reference, str)
        else expected_of(reference, (), given, partial)
    )
    tried: dict[str, _Tried] = {}
    errors = []
    for name, row in sorted(rows.items(), key=lambda item: not item[1].is_reference):
        try:
            attempt = tried[name] = _try(calls[name])
        except Exception as error:
            if row.is_reference:
                raise
            row.passed, row.problem = False, first_line(error)
            errors.append(error)
            continue
        try:
            outputs = attempt.outputs(expected)
            if row.is_reference:
                values = {label: tensor.clone() for label, tensor in outputs.items()}
            elif expected and outputs:
                check = Check(judge_all(outputs, expected, attempt.runs, outputs))
                row.passed, row.problem = check.passed, check.problem
        finally:
            attempt.snapshot.restore()
        if row.is_reference and values:
            expected = Expected(values, float64_outputs(calls[name], attempt.runs), given, partial)
        row.is_kernel = bool(attempt.runs)
        row.interpreted = any(run.device == "cpu" for run in attempt.runs)
    if errors and all(rows[name].is_reference for name in tried):
        raise errors[0]
    ours = [
        tried[name].runs
        for name in calls
        if name in tried and tried[name].runs and rows[name].passed is not False
    ]
    work = work_of(ours[0]) if ours else None
    if bytes is not None or flops is not None:
        counts: dict[str, Any] = {key: n for key, n in (("bytes", bytes), ("flops", flops)) if n is not None}
        work = dataclasses.replace(work or Work(0, 0), **counts)
    timing = Timing(f"Benchmark of {', '.join(calls)}", _device(tried.values()), list(rows.values()), work)
    runnable = {name: call for name, call in calls.items() if name in tried}
    snapshots = [attempt.snapshot for attempt in tried.values()]
    fill_in_times(timing, runnable, snapshots, seconds=seconds, flush_l2=flush_l2)
    return timing


def _device(attempts: Iterable[_Tried]) -> str:
    """The GPU that any candidate uses, else the CPU."""
    devices = []
    for attempt in attempts:
        devices += [device_of(attempt.runs)] if attempt.runs else []
        devices += [str(as_tensor(array).device) for _, array in arrays_in(attempt.result)]
        devices += attempt.snapshot.devices
    return next((device for device in devices if device.startswith("cuda")), "cpu")


@dataclass(repr=False, eq=False)
class Sweep(Shown):
    """The result of `tw.sweep`: a `Timing` for each size."""

    axis: str
    timings: list[tuple[Any, Timing]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """Whether every size ran, and no candidate failed at any."""
        return not self.notes and all(timing.passed for _, timing in self.timings)

    @property
    def headline(self) -> str:
        rows = [row for _, timing in self.timings for row in timing.rows]
        wrong = dict.fromkeys(row.name for row in rows if row.passed is False)
        names = ", ".join(dict.fromkeys(row.name for row in rows))
        return f"Sweep of {names}" + (f": {', '.join(wrong)} failed" if wrong else "")

    def details(self) -> list[str]:
        labels = {row.name: row.label for _, timing in self.timings for row in timing.rows}
        cells = [[self.axis, *labels.values()]]
        for size, timing in self.timings:
            own = {row.name: _cell(row) for row in timing.rows}
            cells.append([str(size), *(own.get(name, "") for name in labels)])
        return [*table(cells), *self.timings[-1][1].notes, *self.notes]

    def records(self) -> list[dict[str, Any]]:
        """A flat dict for each size and candidate."""
        return [{"size": size, **record} for size, timing in self.timings for record in timing.records()]

    def figure(self) -> "Figure":
        """Time and throughput over the sizes, with the method under them."""
        return speed_plots.curves(self.timings, self.axis)

    def roofline(self) -> speed_plots.Plot:
        """Every size of every candidate against this device's measured ceilings."""
        return speed_plots.roofline(
            {f"{self.axis} {size}": timing for size, timing in self.timings}, ceilings
        )


def _cell(row: Row) -> str:
    if row.samples is None:
        return "failed"
    remark = " (wrong)" if row.passed is False else f" ({row.speedup:.2f}×)" if row.speedup else ""
    return duration(row.samples.median) + remark


def sweep(make: Callable[[Any], Any], sizes: Iterable[Any], *, axis: str = "size", **options: Any) -> Sweep:
    """Runs `tw.bench` on `make(size)`, a dict of candidates, for each size. An interrupt keeps those done.

    `options` go to `tw.bench`; `bytes` and `flops` may be functions of the size. `axis` names the sizes.

    >>> import torch
    >>> def make(n):
    ...     x = torch.ones(n)
    ...     return {"sum": lambda: x + x, "torch": lambda: 2 * x}
    >>> len(tw.sweep(make, [16, 256], seconds=0.01).records())
    4
    """
    sizes = list(sizes)
    if not callable(make) or isinstance(make, runtime.Kernel) or not sizes:
        raise TypeError(
            "tw.sweep(make, sizes) needs a function from a size to a dict of candidates, and some sizes."
        )
    result, errors = Sweep(axis), []
    with Progress() as progress:
        for done, size in enumerate(sizes):
            progress.show(done, len(sizes), f"timing {axis} {size}")
            counts = {key: options[key](size) for key in ("bytes", "flops") if callable(options.get(key))}
            try:
                result.timings.append((size, bench(make(size), **options | counts)))
            except KeyboardInterrupt:
                if not result.timings:
                    raise
                result.notes.append(f"Interrupted at {axis} {size}.")
                break
            except Exception as error:
                errors.append(error)
                result.notes.append(f"Skipped {axis} {size}: {first_line(error)}")
    if not result.timings:
        raise errors[0]
    return result
