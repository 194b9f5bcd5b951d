"""From an output to the launches that made it, with an objection wherever a link is missing."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.checking.call_site import Ancestry, Argument
from tileworkbench.checking.effects import described, effects_of, size_of
from tileworkbench.checking.evidence import Evidence
from tileworkbench.checking.gaps import is_padding, read_gaps
from tileworkbench.checking.lineage import Lineage, in_order
from tileworkbench.checking.objections import UNWRITTEN, Objection
from tileworkbench.checking.outputs import region
from tileworkbench.checking.provenance import Provenance
from tileworkbench.checking.references import Expected
from tileworkbench.checking.tolerance import Tolerance
from tileworkbench.checking.writers import Writers, writers_of
from tileworkbench.runtime import Launch
from tileworkbench.runtime.arrays import Array

STALE = "an output that this run's launches did not write"


class Tracer:
    """Traces the outputs of one check. `told` is what the user gave as `launches=`."""

    def __init__(self, evidence: Evidence, expected: Expected, told: Sequence[Any] | None = None) -> None:
        self.evidence, self.expected, self.told = evidence, expected, told
        self.lineage = Lineage(evidence, expected.inputs, told)

    def trace(self, name: str, tensor: torch.Tensor, argument: Argument) -> Provenance:
        found = Provenance(self.expected, argument)
        if not tensor.numel() or self.told is not None and not self.told:
            return found
        if not self._is_idle(found, name, tensor) and not self._follow(found, tensor):
            self._follow_other_code(found, name, tensor)
        found.launches = in_order([*found.launches, *self.lineage.given])
        if found.launches and self.told is None and found.launches[-1].number < self.evidence.start:
            line = f"{name} was written before this cell ran. Launch here, or name its kernel in launches=."
            found.objections.append(Objection("an output of an earlier cell", line))
        return found

    def _is_idle(self, found: Provenance, what: str, tensor: torch.Tensor) -> bool:
        """Fails an output for an array that its latest launch never touched, if there is one."""
        if idle := self.lineage.idle_taker(tensor):
            line = f"{idle.name} was the last to be given {what}, and never touched it. Is a store missing?"
            found.launches, found.objections = [idle], [Objection(STALE, line, fatal=True)]
        return idle is not None

    def _follow(self, found: Provenance, tensor: torch.Tensor) -> bool:
        """Fills in the launches that wrote `tensor` itself, if there are any."""
        if not self.lineage.is_written(tensor) or not (writers := self.lineage.writers(tensor)).launches:
            return False
        found.stored, found.writers = tensor, writers
        found.overwritten = [tensor, *_tensors(writers.launches, "updated")]
        found.other_outputs = _tensors(writers.launches, "written")
        self._add_feeders(found, writers.launches)
        if found.changed_by_torch:
            found.objections.append(Objection("", "Torch has changed it in place since the launch."))
        found.objections += self._about_leftovers(tensor, writers)
        if writers.codes is None and not writers.updated:
            line = "Which elements were written is not known: the data that decided it are gone."
            line += " Keep them until the check, or check in a cell." * (not self.evidence.watching)
            found.objections.append(Objection("unknown stores", line))
        return True

    def _about_leftovers(self, tensor: torch.Tensor, writers: Writers) -> Iterator[Objection]:
        if not self.expected.criteria.partial and (pair := self.lineage.left_behind(tensor, writers)):
            gaps = writers_of(described(tensor), pair[:1]).unwritten
            place = "" if gaps is None or bool(gaps.all()) else f", at {region('', ~gaps) or '[:]'},"
            line = (
                f"The part that {pair[0].name} wrote{place} may be left from an earlier round: "
                f"{pair[1].name} has rewritten other parts since. If that is meant, pass partial=True."
            )
            yield Objection("a part that is left from an earlier round", line)

    def _follow_other_code(self, found: Provenance, name: str, tensor: torch.Tensor) -> None:
        """For a tensor that no launch of this run wrote. Torch may have made it from one that was."""
        lineage = self.lineage
        ancestry = found.argument.ancestry(lineage.is_written)
        sources = list(
            {runtime.span(each): each for each in ancestry.arrays if lineage.is_written(each)}.values()
        )
        if any(self._is_idle(found, f"the array behind {name}", source) for source in sources):
            return
        launches = [each for source in sources for each in lineage.writers(source).launches]
        found.overwritten = [*(sources if len(sources) == 1 else ()), *_tensors(launches, "updated")]
        if guessed := not launches:
            ancestry = found.argument.ancestry(lambda each: lineage.stale_writer(each) is not None)
            is_stale = lineage.stale_writer(tensor) and not ancestry.gradient
            if not is_stale and (not ancestry.complete or self.told is not None):
                launches = lineage.likely(ancestry.arrays, gradient=ancestry.gradient)
                sources = _tensors(launches, "written")
        if any(_is_copy(tensor, source) and self._follow(found, source) for source in reversed(sources)):
            found.argument = Argument()  # what its source says of `tensor` does not hold for the original
        elif launches:
            self._add_feeders(found, launches)
            found.objections += self._about_unfinished(launches, sources, tensor)
            found.objections += () if guessed else self._about_idle_updates(found, name, sources)
            how = "is taken to come" if guessed and self.told is None else "comes"
            found.objections.append(
                Objection("", f"{name} {how} from the launches below, by way of other code.")
            )
        else:
            found.objections.append(self._about_no_launch(name, tensor, ancestry, found.argument))
        if found.stored is None and guessed:
            found.overwritten += _tensors(
                lineage.present(tensor)[-1:], "written"
            )  # as if arguments are swapped

    def _about_no_launch(
        self, name: str, tensor: torch.Tensor, ancestry: Ancestry, argument: Argument
    ) -> Objection:
        for array in (tensor, *ancestry.arrays):
            if stale := self.lineage.stale_writer(array):
                line = f"No launch here wrote {name}. It has what {stale.name} left in an earlier run."
                return Objection(STALE, line, fatal=True)
            if (
                (idle := self.lineage.idle_taker(array))
                and self.evidence.watching
                and not effects_of(idle).written
            ):
                return Objection(STALE, f"{idle.name} wrote nothing at all. Is a store missing?", fatal=True)
        if self.evidence.watching and (
            self.evidence.launches and ancestry.complete or argument.uninitialised
        ):
            line = f"No launch of this cell wrote {name}. To compare values only, pass launches=[]."
            return Objection(STALE, line, fatal=True)
        in_cell = self.evidence.watching and not self.evidence.alone
        return Objection(
            "no launch behind the output" * in_cell,
            f"No launch is known to have written {name}, so this compares values only.",
        )

    def _add_feeders(self, found: Provenance, launches: Sequence[Launch]) -> None:
        """A right result proves little if it came from scratch memory that still held right values."""
        found.launches, handovers = self.lineage.with_feeders(launches)
        for giver, reader, name, writers in handovers:
            array = reader.arrays[name]
            if not effects_of(giver).written:
                line = f"{reader.name} reads {name}, for which {giver.name} wrote nothing."
                found.objections.append(Objection(STALE, line, fatal=True))
            elif effects_of(reader).elements_read(name) >= size_of(array):
                what = f"what {reader.name} reads as {name}"
                found.objections += self._about_gaps(array, reader.tensors.get(name), writers, what)

    def _about_unfinished(
        self, launches: Sequence[Launch], sources: Sequence[torch.Tensor], result: torch.Tensor
    ) -> Iterator[Objection]:
        """Doubts about the arrays that torch code went on from."""
        for launch in launches:
            if not effects_of(launch).written:
                yield Objection("a launch that wrote nothing", f"{launch.name} wrote nothing.", explains=True)
        for source in sources:
            what = "an array that the result was computed from"
            writers, is_cut = self.lineage.writers(source), source.numel() != result.numel()
            yield from self._about_gaps(described(source), source, writers, what, may_be_padded=is_cut)
            yield from self._about_leftovers(source, writers)

    def _about_idle_updates(
        self, found: Provenance, name: str, sources: Sequence[torch.Tensor]
    ) -> Iterator[Objection]:
        """Torch code may go on from an array that an update in place left as it was."""
        for source in sources:
            behind = Provenance(
                self.expected, Argument(), source, self.lineage.writers(source), found.launches
            )
            yield from behind.about_earlier_contents(
                f"the array behind {name}", source, Tolerance(0, 0, 0, "")
            )

    def _about_gaps(
        self,
        array: Array,
        tensor: torch.Tensor | None,
        writers: Writers,
        what: str,
        may_be_padded: bool = True,
    ) -> Iterator[Objection]:
        gaps = writers.unwritten
        if gaps is None or not bool(gaps.any()) or self.expected.criteria.partial:
            return
        if may_be_padded and is_padding(array, gaps, writers):
            return
        if read_gaps(array, tensor, gaps, writers, self.expected) == "stale":
            count = f"{int(gaps.sum()):,} of {gaps.numel():,} elements"
            line = f"{writers.launches[-1].name} left {count} unwritten in {what}."
            yield Objection(UNWRITTEN, f"{line} If that is meant, pass partial=True.", explains=True)


def _tensors(launches: Sequence[Launch], kind: str) -> list[torch.Tensor]:
    """The living arrays that the launches have "written" or "updated"."""
    named = (launch.tensors.get(name) for launch in launches for name in getattr(effects_of(launch), kind))
    return [tensor for tensor in named if tensor is not None]


def _is_copy(tensor: torch.Tensor, of: torch.Tensor) -> bool:
    """Whether `tensor` holds just what `of` does, as `of.cpu()` and `of.float()` do."""
    if of.shape != tensor.shape:
        return False
    copy = of.to(tensor)
    return bool(((copy == tensor) | (copy != copy) & (tensor != tensor)).all())
