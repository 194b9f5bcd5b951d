"""The facts that a verdict rests on, recorded as each launch happens."""

import contextlib
import math
import sys
import traceback
import types
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from tileworkbench import runtime
from tileworkbench.checking.call_site import arguments_at
from tileworkbench.checking.effects import EFFECTS, Effects, effects_of, size_of
from tileworkbench.checking.outputs import is_dense
from tileworkbench.display.results import observe_results
from tileworkbench.runtime import sandbox
from tileworkbench.runtime.arrays import Memory, is_tensor
from tileworkbench.runtime.records import clock

MOST_HELD, MOST_BYTES, FEWEST_HELD = 64, 1 << 30, 4
"""How many launches a cell keeps the arrays of, in order to time them, and how much memory those may take."""
MOST_RELEASED = 1024
"""How many more it remembers for each kernel and output, without their arrays."""


class _WorthSaving(NamedTuple):
    """Arrays whose contents before a launch matter to a verdict."""

    outputs: list[str]
    """Those that it updates in place or may fill only in part."""
    steering: list[str]
    """Those that may decide where it reads or writes."""
    summed: list[str]
    """The outputs that it adds to with atomics."""
    reworks: bool
    """Whether it works in place, so that it matters which other arrays are older."""


class Evidence(runtime.Observer):
    """The launches of one run: of a cell, or of a function under test.

    A run that is `alone` knows of no other launch. Any other also consults the runtime's history, which
    remembers launches for as long as their arrays live. That is all that a bare script has: an `Evidence`
    that is not `watching`.
    """

    def __init__(self, *, watching: bool = True, alone: bool = False) -> None:
        self.watching, self.alone = watching, alone
        self.start = next(clock) if watching and not alone else 0
        """Launches with a lower number belong to an earlier run."""
        self._last_check = self._batch_start = self.start
        self._held: dict[tuple[Any, ...], runtime.Launch] = {}
        self._released: dict[tuple[Any, ...], dict[tuple[Any, ...], tuple[runtime.Trace, Effects]]] = {}
        """By compilation and outputs, and then by identity."""
        self._saved: set[tuple[Any, ...]] = set()
        self._plans: weakref.WeakKeyDictionary[Any, dict[Any, _WorthSaving]] = weakref.WeakKeyDictionary()

    @property
    def launches(self) -> list[runtime.Launch]:
        """Oldest first. Of equal launches on the same arrays, the last stands for all."""
        return list(self._held.values())

    @property
    def latest(self) -> list[runtime.Launch]:
        """The launches since the last check, or, if there are none, those before that check."""
        return [launch for launch in self.launches if launch.number > self._batch_start]

    def launches_of(self, array: torch.Tensor | Memory) -> list[runtime.Launch]:
        """The launches that took any part of a tensor or of an allocation, oldest first."""
        found = {} if self.alone else {launch.number: launch for launch in runtime.launches_of(array)}
        for place, records in self._released.items():
            for trace, effects in records.values() if _holds(place[1:], array) else ():
                if took(launch := trace.recall(), array):
                    found[launch.number], EFFECTS[launch] = launch, effects
        found.update((launch.number, launch) for launch in self._held.values() if took(launch, array))
        return [found[number] for number in sorted(found)]

    def times_made(self, launch: runtime.Launch) -> int:
        """How often this very launch was made: in this run if it is being recorded, and else ever."""
        return effects_of(launch).times_made if self.watching else runtime.times_made(launch)

    def checked(self) -> None:
        """Notes a check. Launches after it start afresh from what the arrays hold now."""
        self._last_check = next(clock)
        self._saved.clear()

    def before(self, launch: runtime.Launch) -> None:
        effects = effects_of(launch)
        effects.in_backward = torch._C._current_graph_task_id() >= 0
        effects.versions = {name: (version, version) for name, version in _versions(launch)}
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
        effects.stack = [(frame.f_code, frame.f_lasti) for frame in frames]
        if launch.captured:
            return
        earlier = self._held.get(_identity(launch))
        _, released = self._released.get(_place(launch), {}).get(_identity(launch), (None, None))
        if previous := effects_of(earlier) if earlier else released:
            effects.times_made = previous.times_made + 1
        if earlier and earlier.number > self._last_check:
            first = effects_of(earlier)
            if all(first.versions[name][1] == now for name, (now, _) in effects.versions.items()):
                effects.before, effects.versions = dict(first.before), dict(first.versions)
                effects.repeats, effects.older = first.repeats + 1, first.older
                return
        plan = self._plan(launch)
        uses = {
            n: (launch.memories[n], launch.arrays[n].span, launch.compilation, launch.grid)
            for n in plan.outputs
        }
        unsaved = [name for name, use in uses.items() if use not in self._saved]
        self._saved.update(uses.values())
        for name in {*(plan.outputs if earlier else unsaved), *plan.steering}:
            (effects.before[name],) = sandbox.copy((launch.tensors[name],))
        if summed := [name for name in plan.summed if name in effects.before]:
            effects.uninitialised = _from_empty(launch, summed, frames)
        if plan.reworks:
            values = (value for frame in frames for value in list(frame.f_locals.values()))
            effects.older = {Memory.of(value) for value in values if is_dense(value)}

    def after(self, launch: runtime.Launch) -> None:
        effects = effects_of(launch)
        effects.versions = {name: (effects.versions[name][0], now) for name, now in _versions(launch)}
        self._batch_start = self._last_check
        self._held.pop(_identity(launch), None)
        self._released.get(_place(launch), {}).pop(_identity(launch), None)
        self._held[_identity(launch)] = launch
        if not self.alone and len(self._held) > FEWEST_HELD and self._is_too_full():
            self._release()

    def _plan(self, launch: runtime.Launch) -> _WorthSaving:
        """It takes the launch's outline, which a loop of like launches should pay for only once."""
        arrays = launch.arrays
        distinct = len({array.address for array in arrays.values()})
        key = launch.grid, distinct, tuple(array.shape for array in arrays.values())
        plans = self._plans.setdefault(launch.compilation, {})
        if key not in plans:
            effects = effects_of(launch)
            counts = {n: sum(store.elements for store in effects.stores(n)) for n in effects.written}
            partly = [name for name, count in counts.items() if count < size_of(arrays[name])]
            steering = effects.indices if effects.follows_data else []
            summed = [name for name in effects.written if effects.additions(name)]
            plans[key] = _WorthSaving([*effects.updated, *partly], steering, summed, bool(effects.reworked))
        return plans[key]

    def _is_too_full(self) -> bool:
        if len(self._held) > MOST_HELD:
            return True
        spans = {array.span for launch in self._held.values() for array in launch.arrays.values()}
        saved = [copy.nbytes for launch in self._held.values() for copy in effects_of(launch).before.values()]
        return sum(map(len, spans)) + sum(saved) > MOST_BYTES

    def _release(self) -> None:
        """Lets go of the older launches' arrays. What was recorded of them stays while their outputs live."""
        for key in list(self._held)[: min(math.ceil(len(self._held) / 2), len(self._held) - FEWEST_HELD)]:
            launch = self._held.pop(key)
            records = self._released.setdefault(_place(launch), {})
            records[key] = runtime.Trace.of(launch), effects_of(launch)
            if len(records) > MOST_RELEASED:
                del records[next(iter(records))]
        self._released = {key: kept for key, kept in self._released.items() if any(map(_lives, key[1:]))}
        self._saved = {use for use in self._saved if _lives(use[0])}


def _identity(launch: runtime.Launch) -> tuple[Any, ...]:
    addresses = (array.address for array in launch.arrays.values())  # those in lists are not among the values
    return launch.compilation, launch.grid, *launch.values, *addresses


def _place(launch: runtime.Launch) -> tuple[Any, ...]:
    return launch.compilation, *(launch.memories[name] for name in launch.may_write)


def _from_empty(launch: runtime.Launch, names: Sequence[str], frames: Sequence[types.FrameType]) -> list[str]:
    """Those of some arrays that the source of the call to `ct.launch` shows to be uninitialised."""
    caller = next((frame.f_back for frame in frames if frame.f_code is runtime.launch.__code__), None)
    if caller is None:
        return []
    args = arguments_at(caller, "launch", ("stream", "grid", "kernel", "args"))[-1]
    items = {name: args.item(str(i)) for i, name in enumerate(launch.kernel.parameter_names)}
    return [name for name in names if name in items and items[name].uninitialised]


def _lives(memory: Memory) -> bool:
    return memory.reference() is not None


def _holds(memories: Sequence[Memory], array: torch.Tensor | Memory) -> bool:
    """Whether a tensor may lie in one of some allocations. One that shows a NumPy array has no identity."""
    if isinstance(array, Memory):
        return array in memories
    return Memory.of(array) in memories or any(runtime.is_array(each.reference()) for each in memories)


def took(launch: runtime.Launch, array: torch.Tensor | Memory) -> bool:
    if isinstance(array, Memory):
        return array in launch.memories.values()
    return any(runtime.overlap(each.span, runtime.span(array)) for each in launch.arrays.values())


def _versions(launch: runtime.Launch) -> Iterator[tuple[str, int]]:
    for name in launch.may_write:
        if is_tensor(owner := launch.arrays[name].owner) and not owner.is_inference():
            yield name, owner._version


def current_evidence() -> Evidence:
    """That of the innermost run that is being recorded, or else what a bare script has."""
    return next(reversed(runtime.observers(Evidence)), None) or Evidence(watching=False)


@contextlib.contextmanager
def recorded() -> Iterator[Evidence]:
    """Records the launches of a block, and hides them and its results from the cell around it."""
    evidence = Evidence(alone=True)
    with runtime.hidden(), observe_results(None), runtime.observe(evidence):
        yield evidence
