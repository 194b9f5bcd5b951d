"""Which launches took an array, which of them belong to the run that is judged, and which fed which."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from tileworkbench import runtime
from tileworkbench.checking.effects import described, effects_of
from tileworkbench.checking.evidence import Evidence, took
from tileworkbench.checking.writers import Writers, is_another_attempt, names_of, writers_of
from tileworkbench.runtime import Launch
from tileworkbench.runtime.arrays import Memory

LONGEST_CHAIN = 64
"""How many launches are followed back from one output."""


class Handover(NamedTuple):
    """An array that a launch reads as `name`, after `giver`, a launch of the same run, last took it."""

    giver: Launch
    reader: Launch
    name: str
    writers: Writers


class Lineage:
    """`told` is what the user gave as `launches=`. `inputs` are the reference's, where the search ends."""

    def __init__(
        self, evidence: Evidence, inputs: Sequence[torch.Tensor], told: Sequence[Any] | None
    ) -> None:
        self.evidence, self.inputs, self.told = evidence, inputs, told
        self.given = [each for each in told or () if isinstance(each, Launch)]
        self.since = evidence.start if evidence.launches and told is None else 0
        """A launch with a lower number is stale. A cell that launches nothing can only mean earlier ones."""
        self._records = {each.number: each for each in self.given}
        self._takers: dict[Any, list[Launch]] = {}

    def takers(self, array: torch.Tensor | Memory) -> list[Launch]:
        """The launches that took an array, oldest first. Each has one record, and so one outline."""
        key = array if isinstance(array, Memory) else runtime.span(array)
        if key not in self._takers:
            found = [*self.evidence.launches_of(array), *(each for each in self.given if took(each, array))]
            self._takers[key] = in_order(self._records.setdefault(each.number, each) for each in found)
        return self._takers[key]

    def counts(self, launch: Launch) -> bool:
        """Whether a launch belongs to the run that is judged."""
        names = (launch.number, launch.kernel, launch.name)
        is_told = self.told is None or any(getattr(each, "number", each) in names for each in self.told)
        return is_told and launch.number > self.since

    def present(self, array: torch.Tensor | Memory) -> list[Launch]:
        return list(filter(self.counts, self.takers(array)))

    def is_written(self, tensor: torch.Tensor) -> bool:
        return any(writes(launch, tensor) for launch in reversed(self.present(tensor)))

    def stale_writer(self, tensor: torch.Tensor) -> Launch | None:
        earlier = (each for each in reversed(self.takers(tensor)) if each.number < self.since)
        return next((launch for launch in earlier if writes(launch, tensor)), None)

    def idle_taker(self, tensor: torch.Tensor) -> Launch | None:
        """The latest launch to take a tensor, if it never touched it."""
        if not (takers := self.present(tensor)):
            return None
        last, effects = takers[-1], effects_of(takers[-1])
        if names_of(described(tensor), last, [*effects.read, *effects.written]):
            return None
        # In a cell we know enough to tell when another kernel got it only to fill an unused parameter.
        writer = next((each for each in reversed(takers) if writes(each, tensor)), None)
        is_filler = self.evidence.watching and writer and effects.written and not _same_job(writer, last)
        return None if is_filler else last

    def writers(self, tensor: torch.Tensor) -> Writers:
        found = writers_of(described(tensor), self.present(tensor), told=self.told is not None)
        first = found.launches[0].number if found.launches else 0
        found.superseded = [each for each in self.takers(tensor) if each.number < first]
        return found

    def left_behind(self, tensor: torch.Tensor, writers: Writers) -> tuple[Launch, Launch] | None:
        """A launch that wrote one part, and a later one that has since rewritten another part.

        That is how a loop looks which ran again, and missed a slice.
        """
        if len(writers.launches) < 2 or writers.updated or self.told is not None:
            return None
        array, rounds = described(tensor), collections.Counter[Any]()

        def part(launch: Launch) -> tuple[Any, ...]:
            spans = [launch.arrays[name].span for name in names_of(array, launch, launch.may_write)]
            return *spans, *(arg for arg in launch.args if isinstance(arg, int))

        for launch in self.present(tensor):
            rounds[part(launch)] += self.evidence.times_made(launch)
        counts = [(launch, rounds[part(launch)]) for launch in writers.launches]
        for (first, fewer), (second, more) in itertools.pairwise(counts):
            if fewer < more and (first.name == second.name or is_another_attempt(first, second)):
                return first, second
        return None

    def likely(self, arrays: Sequence[torch.Tensor], *, gradient: bool) -> list[Launch]:
        """The launches behind the result of code that we cannot read, which was given these `arrays`."""
        if self.evidence.alone:
            return self.evidence.launches
        arrays = [*arrays, *self.inputs]
        found = [*self.given, *(each for tensor in arrays for each in self.present(tensor)[-1:])]
        latest = list(filter(self.counts, self.evidence.latest))
        found += [each for each in latest if any(took(each, tensor) for tensor in arrays)]
        found += [each for each in latest if gradient and effects_of(each).in_backward]
        found = in_order(found or latest)[-LONGEST_CHAIN:]
        for launch in found:  # it grows by the launch that goes on from each one's outputs
            for name in effects_of(launch).written if len(found) < LONGEST_CHAIN else ():
                later = [each for each in self.present(launch.memories[name]) if each.number > launch.number]
                found += [each for each in later[:1] if each not in found]
        return in_order(found)

    def with_feeders(self, launches: Sequence[Launch]) -> tuple[list[Launch], list[Handover]]:
        """The launches with those that made what they read, and the arrays that passed between them."""
        found, handovers = in_order(launches), []
        for launch in found:
            for handover in self._handovers(launch) if len(found) < LONGEST_CHAIN else ():
                found += [each for each in handover.writers.launches if each not in found]
                handovers += [handover] if self.counts(handover.giver) else []
        if backward := [each for each in in_order(found) if effects_of(each).in_backward]:
            found += self._forward_of(backward)
        return in_order(found), handovers

    def _handovers(self, launch: Launch) -> Iterator[Handover]:
        effects = effects_of(launch)
        for name in effects.read:
            array, updates = launch.arrays[name], name in effects.updated
            if not updates and any(runtime.overlap(array.span, runtime.span(each)) for each in self.inputs):
                continue
            takers = (
                self.takers(launch.memories[name])
                if self.told is None
                else self.present(launch.memories[name])
            )
            earlier = [
                each for each in takers if each.number < launch.number and names_of(array, each, each.arrays)
            ]
            if earlier and (not updates or self._carries_over(earlier[-1], launch, name)):
                writers = writers_of(array, list(filter(self.counts, earlier)) or earlier)
                writers.superseded = [each for each in earlier if each not in writers.launches]
                yield Handover(earlier[-1], launch, name, writers)

    def _carries_over(self, earlier: Launch, later: Launch, name: str) -> bool:
        """Whether an update in place goes on from what `earlier` left, and not from a fresh start."""
        left, found = effects_of(earlier).versions, effects_of(later).versions
        if name in found and (same := names_of(later.arrays[name], earlier, left)):
            return left[same[0]][1] == found[name][0]
        return self.counts(earlier) and not _same_job(earlier, later)

    def _forward_of(self, backward: Sequence[Launch]) -> list[Launch]:
        """The latest launch of each forward kernel that took an array which the backward pass used."""
        takers = (
            each
            for launch in backward
            for memory in launch.memories.values()
            for each in self.present(memory)
        )
        forward = [each for each in in_order(takers) if each.number < backward[0].number]
        return list({each.name: each for each in forward if not effects_of(each).in_backward}.values())


def in_order(launches: Iterable[Launch]) -> list[Launch]:
    """Each once, oldest first."""
    return sorted(set(launches), key=lambda launch: launch.number)


def writes(launch: Launch, tensor: torch.Tensor) -> bool:
    array = described(tensor)
    return bool(
        names_of(array, launch, launch.may_write) and names_of(array, launch, effects_of(launch).written)
    )


def _same_job(earlier: Launch, later: Launch) -> bool:
    """Whether two launches were given the same arrays, or are of two versions of one kernel."""
    same_arrays = set(earlier.memories.values()) == set(later.memories.values())
    return same_arrays or earlier.name == later.name and earlier.compilation is not later.compilation
