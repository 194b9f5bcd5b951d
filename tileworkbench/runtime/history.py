"""The latest launches that took each array, for as long as its memory lives. It keeps no array alive."""

import collections
import dataclasses
import itertools
import operator
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .arrays import Array, Memory
from .records import Launch
from .tensors import span, tensor_of

MOST_PER_ARRAY = 64
"""Launches of one compilation that are remembered for one array and parameter."""
MOST_FREED_STEPS = 8
"""How far back launches are kept that lead to a living array only through freed ones."""
_FEWEST_BEFORE_PRUNING = 1024
_NUMBER = operator.attrgetter("number")
_CALL = operator.attrgetter("grid", "varying")
_patterns: weakref.WeakValueDictionary[Any, Launch] = weakref.WeakValueDictionary()


@dataclass(slots=True, eq=False)
class Trace:
    """A launch that keeps no array alive, in the least that a repeated launch can afford to note.

    `key` is a pattern, which is a launch with the same code and layouts, and then each array's address.
    `varying` are the scalars and addresses, and `memories` are the references of each array's `Memory`.
    """

    key: tuple[Any, ...]
    grid: tuple[int, ...]
    varying: tuple[bool | int | float, ...]
    memories: tuple[weakref.ref[Any], ...]
    number: int = 0
    ordinal: int = 0
    """How many launches have had its key, up to its latest repeat."""

    @classmethod
    def of(cls, launch: Launch) -> "Trace":
        arrays = launch.arrays.values()
        layouts = tuple((array.shape, array.strides, array.device) for array in arrays)
        if (pattern := _patterns.get((launch.compilation, launch.device, layouts))) is None:
            bound = launch.bound.with_arrays(lambda array: array._replace(owner=None, lease=None))
            pattern = Launch(launch.kernel, (), (), launch.compilation, bound, launch.device, {})
            _patterns[launch.compilation, launch.device, layouts] = pattern
        key = (pattern, *(array.address for array in arrays))
        memories = tuple(memory.reference for memory in launch.memories.values())
        return cls(key, launch.grid, launch.bound.varying(), memories, launch.number)

    def living(self) -> Iterator[tuple[int, Array]]:
        """The arrays whose memory is still there, with their positions."""
        for position, (array, reference) in enumerate(zip(_arrays(self.key), self.memories)):
            if (owner := Memory(reference).holder_of(array.span)) is not None:
                yield position, array._replace(owner=owner)

    def recall(self) -> Launch:
        """The launch again. Its arrays are tensors, or None where the memory has been freed."""
        pattern, living, positions = self.key[0], dict(self.living()), itertools.count()
        bound = pattern.bound.with_varying(self.varying)
        bound = bound.with_arrays(lambda array: living.get(next(positions), array))
        return dataclasses.replace(
            pattern,
            grid=self.grid,
            args=bound.arguments(lambda array: None if array.owner is None else tensor_of(array)),
            bound=bound,
            memories=dict(zip(pattern.arrays, map(Memory, self.memories))),
            number=self.number,
        )


def _arrays(key: tuple[Any, ...]) -> Iterator[Array]:
    return (array._replace(address=address) for array, address in zip(key[0].arrays.values(), key[1:]))


Log = collections.deque[Trace]
"""The latest traces with one key. A repeat of the last one need only raise its number."""
NO_TRACE = Trace((), (), (), ())
logs: dict[tuple[Any, ...], Log] = {}
_limit = _FEWEST_BEFORE_PRUNING


def add(trace: Trace) -> Log:
    global _limit
    if (log := logs.get(trace.key)) is not None:
        trace.ordinal = log[-1].ordinal + 1
        log.append(trace)
        return log
    if len(logs) > _limit:
        _prune()
        _limit = max(_FEWEST_BEFORE_PRUNING, 2 * len(logs))
    trace.ordinal = 1
    log = logs[trace.key] = Log([trace], MOST_PER_ARRAY)
    return log


def _traces(keys: Iterable[tuple[Any, ...]]) -> list[Trace]:
    """Newest first. Other threads may be launching meanwhile."""
    traces = {trace for key in keys for trace in tuple(logs.get(key, ()))}
    return sorted(traces, key=_NUMBER, reverse=True)


def _latest(traces: Sequence[Trace]) -> Iterator[tuple[Trace, int]]:
    """Each trace that is among the latest for one of its living arrays, with that array's position."""
    counts: collections.Counter[Any] = collections.Counter()
    for trace in traces:
        for position, reference in enumerate(trace.memories):
            if reference() is not None:
                use = trace.key[0].compilation, position, trace.key[1 + position]
                counts[use] += 1
                if counts[use] <= MOST_PER_ARRAY:
                    yield trace, position


def _prune() -> None:
    """Forgets the launches that `launches_of` can no longer reach."""
    keys = tuple(logs)
    traces = _traces(keys)
    wanted = found = {trace for trace, _ in _latest(traces)}
    takers = collections.defaultdict(list)
    for trace in traces:
        for reference in trace.memories:
            takers[id(reference)].append(trace)
    for _ in range(MOST_FREED_STEPS):
        freed = {id(reference) for trace in found for reference in trace.memories if reference() is None}
        found = {trace for each in freed for trace in takers[each][:MOST_PER_ARRAY]} - wanted
        wanted = wanted | found
    for key in set(keys) - {trace.key for trace in wanted}:
        if log := logs.pop(key, None):
            log.append(NO_TRACE)  # so a launch that still holds this log adds its trace again


def launches_of(array: Any) -> list[Launch]:
    """The launches that took any part of an array, or of one of a launch's `memories`, oldest first.

    Of launches with the same code, grid and values, only the latest is given. Launches of other arrays never
    change the answer, and hidden launches are left out.
    """
    if isinstance(array, Memory):
        traces = [trace for trace in _traces(tuple(logs)) if array in map(Memory, trace.memories)]
    else:
        wanted = span(array)
        near = {
            key: [
                max(start, wanted.start) < min(start + n, wanted.stop)
                for start, n in zip(key[1:], key[0].extents)
            ]
            for key in tuple(logs)
        }
        traces = [
            trace
            for trace, position in _latest(_traces(key for key in near if any(near[key])))
            if near[trace.key][position] and position in dict(trace.living())
        ]
    distinct = {(trace.key, trace.grid, trace.varying): trace for trace in reversed(traces)}
    return [trace.recall() for trace in sorted(distinct.values(), key=_NUMBER)]


def times_made(launch: Launch) -> int:
    """How often a launch of the history has been made, with these very arrays and values.

    Once the older launches on its arrays are forgotten, they are taken to have gone round the same loop.
    """
    ours = Trace.of(launch)
    log = tuple(logs.get(ours.key, ()))
    memories = [*map(Memory, ours.memories)]
    same = [i for i, trace in enumerate(log) if [*map(Memory, trace.memories)] == memories]
    repeats = [i for i in same if _CALL(log[i]) == _CALL(ours)]
    if repeats and len(same) == MOST_PER_ARRAY:
        return -(-log[repeats[-1]].ordinal // len(set(map(_CALL, log))))
    return sum(max(log[i].ordinal - (log[i - 1].ordinal if i else 0), 1) for i in repeats)
