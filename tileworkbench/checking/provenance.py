"""How one output came to hold its values, and what that says against it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import torch

from tileworkbench import runtime
from tileworkbench.checking.call_site import Argument
from tileworkbench.checking.compare import compare
from tileworkbench.checking.effects import described, effects_of
from tileworkbench.checking.gaps import contents_before, read_gaps
from tileworkbench.checking.objections import UNWRITTEN, Objection
from tileworkbench.checking.outputs import region
from tileworkbench.checking.references import Expected
from tileworkbench.checking.restarts import about_unknown_start
from tileworkbench.checking.tolerance import Tolerance
from tileworkbench.checking.writers import Writers, names_of, writers_of
from tileworkbench.display.text import counted
from tileworkbench.runtime.arrays import Array


@dataclass
class Provenance:
    """`stored` is the memory in which `writers` left the output. Both are None if other code made it.

    `launches` are those writers and the launches that fed them, oldest first; or, for an output of other
    code, the launches behind what that code started from.
    """

    expected: Expected
    argument: Argument
    stored: torch.Tensor | None = None
    writers: Writers | None = None
    launches: list[runtime.Launch] = field(default_factory=list)
    objections: list[Objection] = field(default_factory=list)
    overwritten: list[torch.Tensor] = field(default_factory=list)
    """Arrays that a reference must not read once the launches have run."""
    other_outputs: list[torch.Tensor] = field(default_factory=list)
    """All that the writers wrote. A reference may lean on these, but is then no independent judge."""

    @cached_property
    def _array(self) -> Array:
        return described(self.stored)

    @cached_property
    def unwritten(self) -> torch.Tensor | None:
        """The elements that neither a launch nor, as far as we know, torch code after it wrote."""
        gaps = self.writers.unwritten if self.writers else None
        if self.writers is None or self.stored is None or gaps is None or not bool(gaps.any()):
            return gaps
        gaps = gaps & ~self.argument.assigned(gaps)
        before = contents_before(self._array, self.writers.launches[0])
        return gaps if before is None else gaps & runtime.same_bits(before, self.stored)

    @property
    def changed_by_torch(self) -> bool:
        """Whether torch is known to have written somewhere in the output since the last launch did."""
        if not self.writers or self.stored is None:
            return False
        last = self.writers.launches[-1]
        versions = effects_of(last).versions
        names = [name for name in names_of(self._array, last, list(versions)) if name in last.tensors]
        return not self.stored.is_inference() and any(self.stored._version > versions[n][1] for n in names)

    def traced_writers(self) -> Writers | None:
        """The writers, with the block behind each element even of a scatter, if that is affordable."""
        if (
            self.writers is None
            or self.writers.codes is not None
            and all(s.traced for s in self.writers.stores)
        ):
            return self.writers
        return writers_of(self._array, self.writers.launches, told=True, thorough=True)

    def about_gaps(self, name: str, wrong: torch.Tensor) -> Iterator[Objection]:
        gaps = self.unwritten
        if self.writers is None or gaps is None or not bool(gaps.any()):
            return
        line = f"No block wrote {counted(int(gaps.sum()), 'element')}, in {region(name, gaps)}."
        if bool((gaps & wrong.to(gaps.device)).any()):
            yield Objection("", f"{line} Does the grid cover the array? ct.cdiv(size, tile) rounds up.")
            return
        reading = read_gaps(self._array, self.stored, gaps, self.writers, self.expected)
        if reading == "meant" or self.expected.criteria.partial:
            yield Objection("", f"{line} They keep their earlier values, which match.")
        elif reading == "unknown" or self.changed_by_torch:
            line += (
                " Nothing shows where their matching values came from; if that is meant, pass partial=True."
            )
            yield Objection(UNWRITTEN, line)
        else:
            line += (
                " They match only because the memory held those values; if that is meant, pass partial=True."
            )
            yield Objection(UNWRITTEN, line, fatal=True)

    def _added_to(self) -> runtime.Launch | None:
        """The first of the launches to write the output, if it only adds to what it finds there."""
        for launch in self.launches if self.writers else ():
            if names := names_of(self._array, launch, effects_of(launch).written):
                effects = effects_of(launch)
                return (
                    launch
                    if all(len(effects.additions(n)) == len(effects.stores(n)) for n in names)
                    else None
                )
        return None

    def about_additions(self, name: str) -> Iterator[Objection]:
        """Why atomic sums may be wrong."""
        if (launch := self._added_to()) is None:
            return
        before, line = contents_before(self._array, launch), f"{launch.name} adds into {name} with atomics"
        if effects_of(launch).repeats > 1:
            yield Objection(
                "", f"{line}, and ran {effects_of(launch).repeats} times: zero it before each launch."
            )
        elif before is None:
            yield Objection("", f"{line}, so what it held before the launch is in the result. Was it zeroed?")
        elif bool(before.double().any()):
            yield Objection("", f"{line}, which was not zeroed before the launch. Start it from torch.zeros.")

    def about_earlier_contents(
        self, name: str, reference: torch.Tensor, tolerance: Tolerance
    ) -> Iterator[Objection]:
        """What an output that is updated in place owes to what it held."""
        if not (self.writers and self.writers.updated):
            return
        launch = self._added_to()
        if launch and (
            self.argument.uninitialised or names_of(self._array, launch, effects_of(launch).uninitialised)
        ):
            line = f"{launch.name} adds into {name}, which comes from empty() and held zeros only by chance."
            yield Objection("sums into memory that was not zeroed", line)
        first = self.writers.launches[0]
        # Of like launches that go on from each other, only the first has the array on record.
        like = [
            each for each in self.launches if (each.compilation, each.grid) == (first.compilation, first.grid)
        ]
        records = (contents_before(self._array, each) for each in (first, *like[::-1]))
        before = next((record for record in records if record is not None), None)

        def is_right(values: torch.Tensor) -> bool:
            return not compare(values.to(reference.device), reference, tolerance).excess.gt(1).any()

        if before is None:
            assert self.stored is not None
            yield from [*self._about_unread_inputs(name)] or about_unknown_start(
                name, self.stored, self.writers, self.expected.inputs, is_right
            )
        elif is_right(before):
            line = (
                f"Before {first.name} read it, {name} held the right values, so doing nothing would pass too."
            )
            yield Objection("an output that was right before the launch", line)

    def _about_unread_inputs(self, name: str) -> Iterator[Objection]:
        """With no record of what the output held, an input that is never read shows that it did the work."""
        last = self.launches[-1]
        for unread in last.arrays.keys() - {*effects_of(last).read, *effects_of(last).written}:
            array = last.arrays[unread]
            is_input = any(runtime.overlap(array.span, runtime.span(each)) for each in self.expected.inputs)
            if is_input and not any(names_of(array, each, effects_of(each).read) for each in self.launches):
                line = f"{last.name} reads {name} and never {unread}, which the reference uses."
                yield Objection("an output that was right before the launch", line)
