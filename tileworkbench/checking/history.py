"""The launches that led to a tensor: those of the present cell, or else the runtime's most recent."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.analysis.outline import Access, Outline, Reduction, outline
from tileworkbench.checking.tensors import arrays_in, as_tensor, overlap, span
from tileworkbench.ir import Function

MOST_RUNS, MOST_BYTES, FEWEST_RUNS = 64, 1 << 30, 4
"""How many distinct launches a recording keeps, and how much memory their tensors may hold."""


def named_arrays(kernel: Any, args: Sequence[Any]) -> dict[str, torch.Tensor]:
    """A launch's arrays, by the expression that names each in the kernel."""
    pairs = zip(kernel.parameter_names, args)
    return {path: as_tensor(array) for name, arg in pairs for path, array in arrays_in(arg, name)}


@dataclass(eq=False)
class Run:
    """A launch, and what it does to its arrays."""

    kernel: Any
    grid: tuple[int, ...]
    args: tuple[Any, ...]
    compilation: Any
    values: Sequence[Any]
    device: str
    freed: bool = False
    """Whether an array has been freed. `args` is then just the arrays that are left."""
    before: dict[str, torch.Tensor] = field(default_factory=dict)
    """The earlier contents of arrays that it updates in place."""
    repeats: int = 1

    @classmethod
    def of(cls, launch: Any) -> "Run":
        if isinstance(launch, Run):
            return launch
        freed = launch.freed
        args = tuple(launch.tensors.values()) if freed else launch.args
        return cls(launch.kernel, launch.grid, args, launch.compilation, launch.values, launch.device, freed)

    @property
    def name(self) -> str:
        return self.kernel.name

    @cached_property
    def identity(self) -> tuple[Any, ...]:
        addresses = (
            tensor.data_ptr() for tensor in self.arrays.values()
        )  # those in lists are not among values
        return self.compilation, tuple(self.grid), *self.values, *addresses

    @property
    def function(self) -> Function:
        """The lowered IR, before planning may turn loads of tiles into loads through pointers."""
        return next(stage.function for stage in reversed(self.compilation.stages) if stage.name != "planning")

    @cached_property
    def outline(self) -> Outline:
        return outline(self.function, self.grid, self.values)

    @cached_property
    def arrays(self) -> dict[str, torch.Tensor]:
        if self.freed:
            return {f"array {i}": as_tensor(owner) for i, owner in enumerate(self.args)}
        return named_arrays(self.kernel, self.args)

    @cached_property
    def spans(self) -> dict[str, range]:
        return {name: span(tensor) for name, tensor in self.arrays.items()}

    def accesses(self, name: str) -> list[Access]:
        """The accesses to an array. One through a pointer read from memory may reach any item of a list."""
        memory = self.spans[name]
        starts = {other.start for other in self.spans.values()} - {memory.start}

        def reaches(base: int | None) -> bool:
            return "[" in name if base is None else base in memory and base not in starts

        return [access for access in self.outline.accesses if reaches(access.base)]

    def freed_accesses(self) -> list[Access]:
        """The accesses to arrays that are gone, such as the scratch space between two kernels."""
        if not self.freed:
            return []
        return [
            a
            for a in self.outline.accesses
            if a.base and not any(a.base in memory for memory in self.spans.values())
        ]

    @cached_property
    def read(self) -> list[str]:
        return [name for name in self.arrays if any(access.reads for access in self.accesses(name))]

    @cached_property
    def written(self) -> list[str]:
        return [name for name in self.arrays if any(access.writes for access in self.accesses(name))]

    @property
    def updated(self) -> list[str]:
        """The arrays whose result depends on what they held before."""
        return [name for name in self.written if name in self.read]

    def reductions(self) -> set[Reduction]:
        """The kernel's own sums, and those that its blocks build up together with atomics."""
        found = set(self.outline.reductions)
        for name in self.written:
            adds = [access for access in self.accesses(name) if access.op.get("mode") == "addf"]
            if adds:
                length = round(sum(access.elements for access in adds) / self.arrays[name].numel())
                found.add(Reduction(adds[0].element, length, length))
        return found


class Recording:
    """The distinct launches seen so far, oldest first. It is a callback for `runtime.observe`."""

    def __init__(self) -> None:
        self._runs: dict[tuple[Any, ...], Run] = {}
        self._fresh: list[Run] = []
        self._updated: dict[Any, list[str]] = {}

    @property
    def runs(self) -> list[Run]:
        return list(self._runs.values())

    def take_fresh(self) -> list[Run]:
        """The launches since the last call."""
        fresh, self._fresh = self._fresh, []
        return fresh

    def __call__(self, launch: Any) -> None:
        run = Run.of(launch)
        earlier = self._runs.pop(run.identity, None)
        if earlier in self._fresh:
            run = earlier
            run.repeats += 1
        else:
            self._save_updated(run)
            self._fresh.append(run)
        self._runs[run.identity] = run
        while run is not earlier and self._is_too_full():
            oldest = self._runs.pop(next(iter(self._runs)))
            self._fresh = [other for other in self._fresh if other is not oldest]

    def _is_too_full(self) -> bool:
        if not FEWEST_RUNS < len(self._runs) <= MOST_RUNS:
            return len(self._runs) > MOST_RUNS
        return (
            sum(map(len, {memory for run in self._runs.values() for memory in run.spans.values()}))
            > MOST_BYTES
        )

    def _save_updated(self, run: Run) -> None:
        if run.compilation not in self._updated:
            self._updated[run.compilation] = run.updated
        for name in self._updated[run.compilation]:
            tensor = run.arrays.get(name)
            if tensor is None or (tensor.is_cuda and torch.cuda.is_current_stream_capturing()):
                continue
            if not any(run.spans[name] == other.spans[n] for other in self._fresh for n in other.before):
                run.before[name] = tensor.clone()


_watching: ContextVar[tuple[Recording | None, tuple[Callable[[Any], object], ...]]] = ContextVar(
    "watching", default=(None, ())
)


@contextlib.contextmanager
def _watch(recording: Recording | None, callbacks: tuple[Callable[[Any], object], ...]) -> Iterator[None]:
    token = _watching.set((recording, callbacks))
    try:
        with runtime.observe(recording):
            yield
    finally:
        _watching.reset(token)


def observe_checks(callback: Callable[[Any], object]) -> contextlib.AbstractContextManager[None]:
    """Inside the block, calls `callback` with each `Check`, and records the launches that lead to it."""
    return _watch(Recording(), (*_watching.get()[1], callback))


def unobserved() -> contextlib.AbstractContextManager[None]:
    """Hides the workbench's own launches and checks from whoever is watching the user's."""
    return _watch(None, ())


def announce(check: Any) -> None:
    for callback in _watching.get()[1]:
        callback(check)


@contextlib.contextmanager
def recorded() -> Iterator[Recording]:
    """Records the launches of a block that no one else should see."""
    recording = Recording()
    with unobserved(), runtime.observe(recording):
        yield recording


def known_runs() -> tuple[list[Run], list[Run]]:
    """All launches that can be traced, oldest first, and those that a cell made since its last check."""
    recording = _watching.get()[0]
    runs = [*map(Run.of, runtime.recent_launches()), *(recording.runs if recording else ())]
    latest = {run.identity: run for run in runs}
    return [run for run in runs if latest[run.identity] is run], recording.take_fresh() if recording else []


def _fills(run: Run, name: str, count: int) -> bool:
    return sum(access.elements for access in run.accesses(name) if access.writes) >= count


def producers(tensor: torch.Tensor, runs: Sequence[Run], given: Collection[int] = ()) -> list[Run]:
    """The launches that wrote `tensor`, and those that wrote what they read, oldest first.

    A launch whose output was then written again is an earlier attempt, and is left out. So is one that only
    made an array at one of the `given` addresses.
    """
    wanted = {span(tensor): tensor.numel()}
    begun: set[range] = set()
    found: list[Run] = []
    scratch: set[int | None] = set()
    for run in reversed(runs):
        near = [(name, w) for name, memory in run.spans.items() for w in wanted if overlap(memory, w)]
        hits = [(name, memory) for name, memory in near if name in run.written]
        filled = {memory for name, memory in hits if _fills(run, name, wanted[memory])}
        feeds_the_next = bool(scratch) and any(a.writes and a.base in scratch for a in run.freed_accesses())
        if feeds_the_next or any(memory not in filled & begun for _, memory in hits):
            found.insert(0, run)
        scratch = {a.base for a in run.freed_accesses() if a.reads} if run in found else set()
        begun |= {memory for name, memory in hits if not any(a.from_data for a in run.accesses(name))}
        wanted = {memory: count for memory, count in wanted.items() if memory not in filled}
        if run in found:
            inputs = {run.spans[name]: run.arrays[name].numel() for name in run.read}
            inputs = {
                memory: n for memory, n in inputs.items() if not any(address in memory for address in given)
            }
            wanted, begun = wanted | inputs, begun - inputs.keys()
    return found


def original_of(tensor: torch.Tensor, runs: Sequence[Run]) -> torch.Tensor:
    """The kernel's output of which `tensor` is a copy, as `out.cpu()` or `out.float()` is; else `tensor`."""
    if not any(overlap(memory, span(tensor)) for run in runs for memory in run.spans.values()):
        for run in reversed(runs[-4:]):
            for name, array in run.arrays.items():
                if array.shape == tensor.shape and name in run.written:
                    copy = array.to(tensor)
                    if bool(((copy == tensor) | (copy != copy)).all()):
                        return array
    return tensor
