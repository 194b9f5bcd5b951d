"""`tw.bench` and `tw.sweep`: kernels and other callables, checked and then timed side by side."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tileworkbench import runtime
from tileworkbench.checking import Criteria, bound, expected_of
from tileworkbench.checking.references import Expected
from tileworkbench.display import speed_plots
from tileworkbench.display.results import Shown, reported
from tileworkbench.display.text import duration, first_line, table
from tileworkbench.runtime import sandbox
from tileworkbench.runtime.progress import Progress
from tileworkbench.speed import timer
from tileworkbench.speed.entrant import Entrant, Zero, accumulation_advice, refuse_circular, zero_items
from tileworkbench.speed.timings import TORCH, Row, Timing, fill_in_speedups, fill_in_times, outcome_of
from tileworkbench.speed.work import Work, ceilings, work_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _is_launch(candidate: Any) -> bool:
    return isinstance(candidate, tuple) and len(candidate) == 3 and isinstance(candidate[0], runtime.Kernel)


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
    for name, candidate in candidates.items():
        if not _is_launch(candidate) and (isinstance(candidate, runtime.Kernel) or not callable(candidate)):
            raise TypeError(
                f"The candidate {name!r} must be a function of no arguments, or (kernel, grid, args)."
            )
    if callable(reference):
        name = next(
            (n for n, c in candidates.items() if c is reference),
            "reference" if TORCH in candidates else TORCH,
        )
        return {**candidates, name: reference}, name
    if isinstance(reference, str) and reference not in candidates:
        raise ValueError(f"The reference {reference!r} is none of the candidates: {', '.join(candidates)}.")
    return candidates, TORCH if reference is None and TORCH in candidates else reference


@contextlib.contextmanager
def _zeroed(zero: Zero, candidates: Mapping[str, Any]) -> Iterator[None]:
    """A function finds its own arrays, so for functions the arrays themselves are zeros for a while."""
    arrays = [runtime.as_tensor(each) for each in zero_items(zero) if not isinstance(each, str)]
    if len(arrays) < len(zero_items(zero)) and not any(map(_is_launch, candidates.values())):
        raise TypeError("Only a kernel's arrays have names. For a function, give zero the array itself.")
    saved = sandbox.Snapshot(*arrays)
    try:
        for array in arrays:
            array.data.zero_()
        yield
    finally:
        saved.restore()


def _enter(candidate: Any, expected: Expected | None, zero: Zero) -> Entrant:
    if _is_launch(candidate):
        kernel, grid, args = candidate
        return Entrant.of_launch(kernel, grid, args, expected, zero)
    return Entrant.of_function(candidate, expected)


def _enter_all(
    candidates: Mapping[str, Any], rows: Mapping[str, Row], reference: Any, criteria: Criteria, zero: Zero
) -> dict[str, Entrant]:
    """Runs and judges each candidate once. One that raises is left out, and its row says why."""
    entrants, errors, expected = {}, [], None
    if isinstance(reference, str):
        first = entrants[reference] = _enter(candidates[reference], None, zero)
        if first.values:
            reference = candidates[reference] if first.returns else first.values
    if reference is not None and not isinstance(reference, str):
        expected = expected_of(reference, criteria)
    for name, row in rows.items():
        if not row.is_reference:
            try:
                entrants[name] = _enter(candidates[name], expected, zero)
            except Exception as error:
                row.passed, row.problem = False, first_line(error)
                errors.append(error)
                continue
            own = (
                [runtime.prepare(*candidates[name])]
                if _is_launch(candidates[name])
                else entrants[name].launches
            )
            if expected:
                refuse_circular(reference, expected, own)
    if errors and all(rows[name].is_reference for name in entrants):
        raise errors[0]
    return {name: entrants[name] for name in rows if name in entrants}


@reported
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
    compare: Callable[[Any, Any], Any] | None = None,
    zero: Zero = (),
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
    is timed for about `seconds`. Every timed run is checked too. `zero` gives the arrays that a candidate
    adds to, or their names in the kernel; each run finds them zeroed. `rtol`, `atol`, `partial` and `compare`
    are those of `tw.check`.

    >>> import torch
    >>> x = torch.ones(64)
    >>> result = tw.bench({"sum": lambda: x + x, "torch": lambda: 2 * x}, seconds=0.01)
    >>> [(record["name"], record["passed"]) for record in result.records()]
    [('sum', True), ('torch', None)]
    """
    criteria = Criteria(rtol, atol, partial, compare)
    candidates, reference = _gather(subject, grid, args, reference, others or {})
    rows = {
        name: Row(name, is_reference=isinstance(reference, str) and name == reference) for name in candidates
    }
    with _zeroed(zero, candidates):
        entrants = _enter_all(candidates, rows, reference, criteria, zero)
        for name, entrant in entrants.items():
            rows[name].is_kernel = bool(entrant.launches)
            rows[name].interpreted = any(launch.device == "cpu" for launch in entrant.launches)
        timing = Timing(f"Benchmark of {', '.join(rows)}", _device(entrants.values()), list(rows.values()))
        try:
            calls = {name: entrant.timed() for name, entrant in entrants.items()}
            fill_in_times(timing, calls, seconds=seconds, flush_l2=flush_l2)
        finally:
            for entrant in entrants.values():
                entrant.snapshot.restore()
    for name, entrant in entrants.items():
        if entrant.check is not None:
            row = rows[name]
            row.problem, row.doubts = entrant.problem, entrant.doubts
            row.passed = not row.problem
            timing.notes += (
                accumulation_advice(entrant.accumulated) if row.problem and not zero_items(zero) else []
            )
    if not timing.judged:
        why = "give reference=" if reference is None else "the candidates must return their results"
        timing.notes.append(f"These are times of results that may be wrong: to check them, {why}.")
    fill_in_speedups(timing)
    ours = [
        each.launches for name, each in entrants.items() if each.launches and rows[name].passed is not False
    ]
    timing.work = work_of(ours[0]) if ours else None
    if bytes is not None or flops is not None:
        counts: dict[str, Any] = {key: n for key, n in (("bytes", bytes), ("flops", flops)) if n is not None}
        timing.work = dataclasses.replace(timing.work or Work(0, 0), **counts)
    return timing


def _device(entrants: Iterable[Entrant]) -> str:
    """The GPU that any candidate uses, else the CPU."""
    devices = []
    for entrant in entrants:
        devices += [launch.bound.device() or launch.device for launch in entrant.launches]
        devices += [str(tensor.device) for tensor in entrant.values.values()]
        devices += entrant.snapshot.devices
    return next((device for device in devices if device.startswith("cuda")), "cpu")


@dataclass(repr=False, eq=False)
class Sweep(Shown):
    """The result of `tw.sweep`: a `Timing` for each size."""

    kind = "Sweep"

    axis: str
    timings: list[tuple[Any, Timing]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """Whether every size ran, and no candidate failed at any."""
        return not self.notes and all(timing.passed for _, timing in self.timings)

    @property
    def judged(self) -> bool:
        return any(timing.judged for _, timing in self.timings)

    @property
    def doubts(self) -> list[str]:
        return list(dict.fromkeys(doubt for _, timing in self.timings for doubt in timing.doubts))

    @property
    def headline(self) -> str:
        rows = [row for _, timing in self.timings for row in timing.rows]
        names = ", ".join(dict.fromkeys(row.name for row in rows))
        return f"Sweep of {names}" + (outcome_of(rows) or (": some sizes did not run" if self.notes else ""))

    def details(self) -> list[str]:
        labels = {row.name: row.label for _, timing in self.timings for row in timing.rows}
        cells = [[self.axis, *labels.values()]]
        for size, timing in self.timings:
            own = {row.name: _cell(row) for row in timing.rows}
            cells.append([str(size), *(own.get(name, "") for name in labels)])
        notes = dict.fromkeys(note for _, timing in self.timings for note in timing.notes)
        return [*table(cells), *(f"Suspect {doubt}." for doubt in self.doubts), *notes, *self.notes]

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


@reported
def sweep(make: Callable[[Any], Any], sizes: Iterable[Any], *, axis: str = "size", **options: Any) -> Sweep:
    """Runs `tw.bench` on `make(size)`, a dict of candidates, for each size. An interrupt keeps those done.

    `options` go to `tw.bench`; `bytes`, `flops` and `zero` may be functions of the size. `axis` names the
    sizes.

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
            try:
                candidates = make(size)
                own = {k: options[k](size) for k in ("bytes", "flops", "zero") if callable(options.get(k))}
                result.timings.append((size, bench(candidates, **options | own)))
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
