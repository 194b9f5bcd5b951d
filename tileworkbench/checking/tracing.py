"""From an output back to the launches that made it."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.checking.call_site import Ancestry, Argument
from tileworkbench.checking.effects import described, effects_of, size_of
from tileworkbench.checking.evidence import Evidence, took
from tileworkbench.checking.gaps import read_gaps
from tileworkbench.checking.objections import UNWRITTEN, Objection
from tileworkbench.checking.provenance import Provenance
from tileworkbench.checking.references import Expected
from tileworkbench.checking.writers import Writers, names_of, writers_of
from tileworkbench.runtime import Launch
from tileworkbench.runtime.arrays import Array, Memory

LONGEST_CHAIN = 64
"""How many launches are followed back from one output."""
STALE = "an output that this run's launches did not write"


class Tracer:
    """Traces the outputs of one check. `told` is what the user gave as `launches=`."""

    def __init__(self, evidence: Evidence, expected: Expected, told: Sequence[Any] | None = None) -> None:
        self.evidence, self.expected, self.told = evidence, expected, told
        self.has_launched = bool(evidence.launches)
        self.since = evidence.start if self.has_launched and told is None else 0
        """A launch with a lower number is stale. A cell that launches nothing can only mean earlier ones."""
        self._known: dict[int, Launch] = {
            each.number: each for each in told or () if isinstance(each, Launch)
        }
        self._takers: dict[Any, list[Launch]] = {}

    def trace(self, name: str, tensor: torch.Tensor, argument: Argument) -> Provenance:
        found = Provenance(self.expected, argument)
        if not tensor.numel() or self.told is not None and not self.told:
            return found
        if idle := self._idle_taker(tensor):
            line = f"The latest launch to take {name}, of {idle.name}, never touched it. Is a store missing?"
            found.launches, found.objections = [idle], [Objection(STALE, line, fatal=True)]
        elif not self._follow(found, tensor):
            self._follow_other_code(found, name, tensor, argument.ancestry(self._is_written))
        given = [each for each in self.told or () if isinstance(each, Launch)]
        found.launches = sorted({*found.launches, *given}, key=lambda each: each.number)
        if found.launches and self.told is None and found.launches[-1].number < self.evidence.start:
            line = f"{name} was written before this cell ran. Launch here, or name its kernel in launches=."
            found.objections.append(Objection("an output of an earlier cell", line))
        return found

    def takers(self, array: torch.Tensor | Memory) -> list[Launch]:
        """The launches that took an array, oldest first. Each has one record, and so one outline."""
        key = array if isinstance(array, Memory) else runtime.span(array)
        if key not in self._takers:
            given = [each for each in self.told or () if isinstance(each, Launch) and took(each, array)]
            numbered = {each.number: each for each in (*self.evidence.launches_of(array), *given)}
            self._takers[key] = [self._known.setdefault(n, numbered[n]) for n in sorted(numbered)]
        return self._takers[key]

    def is_told(self, launch: Launch) -> bool:
        names = (launch.number, launch.kernel, launch.name)
        return self.told is None or any(getattr(each, "number", each) in names for each in self.told)

    def require_told(self, judged: Sequence[Launch]) -> None:
        """Raises if the user named a kernel of which no launch is among those `judged`."""
        known = {each for launch in judged for each in (launch.kernel, launch.name)}
        for each in self.told or ():
            if not isinstance(each, Launch) and each not in known:
                name = getattr(each, "name", each)
                raise ValueError(f"launches= names {name}, but it took neither this output nor its inputs.")

    def _present(self, tensor: torch.Tensor) -> list[Launch]:
        """The takers that may count as its writers."""
        return [each for each in self.takers(tensor) if each.number > self.since and self.is_told(each)]

    def _is_written(self, tensor: torch.Tensor) -> bool:
        return any(_writes(launch, tensor) for launch in reversed(self._present(tensor)))

    def _idle_taker(self, tensor: torch.Tensor) -> Launch | None:
        """The latest launch to take a tensor, if it never touched it and it was no mere filler."""
        *earlier, last = self._present(tensor) or [None]
        if last is None or names_of(
            described(tensor), last, [*effects_of(last).read, *effects_of(last).written]
        ):
            return None
        writer = next((each for each in reversed(earlier) if each and _writes(each, tensor)), None)
        is_filler = (
            self.evidence.watching and writer and effects_of(last).written and not _same_job(writer, last)
        )
        return None if is_filler else last

    def _follow(self, found: Provenance, tensor: torch.Tensor) -> bool:
        """Fills in the launches that wrote `tensor` itself, if there are any."""
        if not self._is_written(tensor):
            return False
        array = described(tensor)
        writers = writers_of(array, self._present(tensor), told=self.told is not None)
        if not writers.launches:
            return False
        writers.superseded = [
            each for each in self.takers(tensor) if each.number < writers.launches[0].number
        ]
        found.stored, found.writers = tensor, writers
        found.launches = self._with_feeders(writers.launches, found.objections)
        updated = [each.tensors.get(name) for each in writers.launches for name in effects_of(each).updated]
        found.overwritten = [tensor, *(each for each in updated if each is not None)]
        if writers.codes is None and not writers.updated:
            line = "Which elements were written is not known: the data that decided it are gone."
            found.objections.append(Objection("unknown stores" if self.evidence.watching else "", line))
        return True

    def _follow_other_code(
        self, found: Provenance, name: str, tensor: torch.Tensor, ancestry: Ancestry
    ) -> None:
        """For a tensor that no launch of this run wrote. Torch may have made it from one that was."""
        sources = [each for each in ancestry.arrays if self._is_written(each)]
        launches = [
            each
            for source in sources
            for each in writers_of(described(source), self._present(source)).launches
        ]
        guessed = not launches and (not ancestry.complete or self.told is not None)
        stale = [(array, each) for array in (tensor, *ancestry.arrays) for each in self._stale_takers(array)]
        if guessed and (ancestry.gradient or not any(array is tensor for array, _ in stale)):
            launches = self._likely_launches(ancestry)
            sources = [
                t
                for each in launches
                for n in effects_of(each).written
                if (t := each.tensors.get(n)) is not None
            ]
        if any(_is_copy(tensor, source) and self._follow(found, source) for source in reversed(sources)):
            found.argument = Argument()
        elif launches:
            found.launches = self._with_feeders(launches, found.objections)
            if self.evidence.watching or not guessed:
                found.objections += self._about_unfinished(launches, sources)
            how = "is taken to come" if guessed and self.told is None else "comes"
            found.objections.append(Objection("", f"{name} {how} from these launches by way of other code."))
        else:
            found.objections.append(self._about_no_launch(name, ancestry, found.argument, stale))
        if not launches and (readers := self._present(tensor)):  # the arguments may have been swapped
            last = readers[-1]
            found.overwritten = [last.tensors[n] for n in effects_of(last).written if n in last.tensors]

    def _stale_takers(self, tensor: torch.Tensor) -> list[Launch]:
        """Launches of earlier runs that wrote a tensor, and of this one that took it and wrote nothing."""
        takers = self.takers(tensor)
        earlier = [each for each in takers if each.number < self.since and _writes(each, tensor)]
        return earlier[-1:] + [each for each in self._present(tensor)[-1:] if not effects_of(each).written]

    def _about_no_launch(
        self, name: str, ancestry: Ancestry, argument: Argument, stale: Sequence[tuple[torch.Tensor, Launch]]
    ) -> Objection:
        if stale and (launch := stale[-1][1]).number > self.since:
            return Objection(STALE, f"{launch.name} wrote nothing at all. Is its store missing?", fatal=True)
        if stale:
            line = f"No launch here wrote {name}. It holds what {stale[0][1].name} left in an earlier run."
            return Objection(STALE, line, fatal=True)
        if self.evidence.watching and (self.has_launched and ancestry.complete or argument.uninitialised):
            line = f"No launch of this cell wrote {name}. To compare values only, pass launches=[]."
            return Objection(STALE, line, fatal=True)
        return Objection("", f"No launch is known to have written {name}, so this compares values only.")

    def _likely_launches(self, ancestry: Ancestry) -> list[Launch]:
        """The launches behind the result of code that we cannot read: those that used what it was given."""
        if self.evidence.alone:
            return self.evidence.launches
        inputs = [*ancestry.arrays, *self.expected.inputs]
        found = {each.number: each for tensor in inputs for each in self._present(tensor)[-1:]}
        found |= {each.number: each for each in self.told or () if isinstance(each, Launch)}
        if self.has_launched:
            latest = [each for each in self.evidence.latest if self.is_told(each)]
            related = [each for each in latest if any(took(each, tensor) for tensor in inputs)]
            related += [each for each in latest if ancestry.gradient and effects_of(each).in_backward]
            found |= {each.number: each for each in related or (() if found else latest)}
        launches = list(found.values())[-LONGEST_CHAIN:]
        for launch in launches:  # it grows by the launches that go on from each one's temporary outputs
            for memory in (launch.memories[name] for name in effects_of(launch).written):
                later = [
                    each for each in self.takers(memory) if each.number > launch.number and self.is_told(each)
                ]
                launches += [
                    each for each in later[:1] if each not in launches and len(launches) < LONGEST_CHAIN
                ]
        return sorted(launches, key=lambda each: each.number)

    def _with_feeders(self, launches: Sequence[Launch], objections: list[Objection]) -> list[Launch]:
        """The launches, and those that made what they read, as far back as the reference's own inputs."""
        found = list(dict.fromkeys(launches))
        for launch in found:
            for name in effects_of(launch).read if len(found) < LONGEST_CHAIN else ():
                array, updates = launch.arrays[name], name in effects_of(launch).updated
                if not updates and any(
                    runtime.overlap(array.span, runtime.span(t)) for t in self.expected.inputs
                ):
                    continue
                earlier = [each for each in self.takers(launch.memories[name]) if each.number < launch.number]
                earlier = [
                    each
                    for each in earlier
                    if self.is_told(each) and names_of(array, each, list(each.arrays))
                ]
                if not earlier or updates and not self._carries_over(earlier[-1], launch, name):
                    continue
                present = [each for each in earlier if each.number > self.since]
                writers = writers_of(array, present or earlier)
                writers.superseded = [each for each in earlier if each not in writers.launches]
                found += [each for each in writers.launches if each not in found]
                if present and not effects_of(present[-1]).written:
                    line = f"{launch.name} reads {name}, for which {present[-1].name} wrote nothing."
                    objections.append(Objection(STALE, line, fatal=True))
                elif present and effects_of(launch).elements_read(name) >= size_of(array):
                    objections += self._about_gaps(
                        array, launch.tensors.get(name), writers, f"what {launch.name} reads as {name}"
                    )
        if backward := [each for each in found if effects_of(each).in_backward]:
            found += self._forward_of(backward)
        return sorted(set(found), key=lambda each: each.number)

    def _carries_over(self, earlier: Launch, later: Launch, name: str) -> bool:
        """Whether an update in place goes on from what `earlier` left, and not from a fresh start."""
        left = effects_of(earlier).versions
        same = names_of(later.arrays[name], earlier, list(left))
        if same and name in effects_of(later).versions:
            return left[same[0]][1] == effects_of(later).versions[name][0]
        return earlier.number > self.since and not _same_job(earlier, later)

    def _forward_of(self, backward: Sequence[Launch]) -> list[Launch]:
        """The latest launch of each forward kernel that took an array which the backward pass used."""
        memories = {memory for launch in backward for memory in launch.memories.values()}
        takers = sorted(
            {each for memory in memories for each in self.takers(memory)}, key=lambda each: each.number
        )
        forward = [each for each in takers if self.since < each.number < backward[0].number]
        return list(
            {
                each.name: each for each in forward if not effects_of(each).in_backward and self.is_told(each)
            }.values()
        )

    def _about_unfinished(
        self, launches: Sequence[Launch], sources: Sequence[torch.Tensor]
    ) -> Iterator[Objection]:
        """Doubts about the arrays that torch code went on from."""
        for launch in launches:
            if not effects_of(launch).written:
                yield Objection(
                    "a launch that wrote nothing", f"{launch.name} wrote nothing at all.", explains=True
                )
        for source in {runtime.span(source): source for source in sources}.values():
            array = described(source)
            writers = writers_of(array, self._present(source))
            writers.superseded = [each for each in self.takers(source) if each not in writers.launches]
            yield from self._about_gaps(array, source, writers, "an array that the result was computed from")

    def _about_gaps(
        self, array: Array, tensor: torch.Tensor | None, writers: Writers, what: str
    ) -> Iterator[Objection]:
        gaps = writers.unwritten
        if gaps is None or not bool(gaps.any()) or self.expected.criteria.partial:
            return
        known = self.expected.inputs_known
        if read_gaps(array, tensor, gaps, writers, self.expected.inputs, inputs_known=known) == "stale":
            line = (
                f"{writers.launches[-1].name} left {int(gaps.sum()):,} of {gaps.numel():,} elements "
                f"unwritten in {what}. If that is meant, pass partial=True."
            )
            yield Objection(UNWRITTEN, line, explains=True)


def _writes(launch: Launch, tensor: torch.Tensor) -> bool:
    array = described(tensor)
    return bool(
        names_of(array, launch, launch.may_write) and names_of(array, launch, effects_of(launch).written)
    )


def _same_job(earlier: Launch, later: Launch) -> bool:
    """Whether two launches were given the same arrays, or are of two versions of one kernel."""
    same_arrays = set(earlier.memories.values()) == set(later.memories.values())
    return same_arrays or earlier.name == later.name and earlier.compilation is not later.compilation


def _is_copy(tensor: torch.Tensor, of: torch.Tensor) -> bool:
    """Whether `tensor` holds just what `of` does, as `of.cpu()` and `of.float()` do."""
    if of.shape != tensor.shape:
        return False
    copy = of.to(tensor)
    return bool(((copy == tensor) | (copy != copy) & (tensor != tensor)).all())
