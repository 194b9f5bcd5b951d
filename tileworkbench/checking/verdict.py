"""The verdict on one output: whether it is right, and if not, where it goes wrong and who wrote that."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from tileworkbench.checking import suspicion
from tileworkbench.checking.compare import Errors, compare
from tileworkbench.checking.objections import UNWRITTEN, Objection
from tileworkbench.checking.outputs import dtype_name, region
from tileworkbench.checking.provenance import Provenance
from tileworkbench.checking.suspicion import Comparison
from tileworkbench.checking.tolerance import Tolerance
from tileworkbench.checking.writers import Origin, Writers
from tileworkbench.display.error_map import ErrorMap, error_map
from tileworkbench.display.results import Status
from tileworkbench.display.text import counted

MOST_LISTED = 100
"""How many wrong elements a verdict keeps."""


@dataclass(frozen=True)
class WrongElement:
    index: tuple[int, ...]
    actual: float
    expected: float
    origin: Origin | None
    """Its block and store; None if no block wrote it, or that is not known."""


@dataclass
class Verdict:
    """`wrong` counts elements outside the tolerance, and `unwritten` those that no block wrote (None where
    that is not known). `elements` lists the first wrong ones, after the worst.
    """

    name: str
    shape: tuple[int, ...]
    problem: str = ""
    """Why it failed, in a few words that hold no figure. Empty if it passed."""
    lines: list[str] = field(default_factory=list)
    tolerance: Tolerance | None = None
    wrong: int = 0
    unwritten: int | None = None
    elements: list[WrongElement] = field(default_factory=list)
    max_error: float | None = None
    float64_error: float | None = None
    torch_float64_error: float | None = None
    picture: ErrorMap | None = None
    doubts: list[str] = field(default_factory=list)
    """Why a pass is suspect, each in a few words that hold no figure."""
    differs: bool = False
    """Whether it failed on its values, and not only on how they came about."""

    @property
    def passed(self) -> bool:
        return not self.problem

    @property
    def status(self) -> Status:
        return "failed" if self.problem else "suspect" if self.doubts else "passed"

    def note(self, objections: Sequence[Objection]) -> None:
        """The first that is fatal names the problem. Doubts are left out once it has failed."""
        self.problem = self.problem or next((each.problem for each in objections if each.fatal), "")
        for objection in dict.fromkeys(objections):
            if objection.fatal or not objection.problem or self.passed or objection.explains:
                self.lines.append(objection.line)
            if objection.problem and self.passed and objection.problem not in self.doubts:
                self.doubts.append(objection.problem)


def _index(flat: int | torch.Tensor, shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(int(flat), shape)))


def mismatched_shapes(name: str, actual: torch.Tensor, reference: torch.Tensor) -> Verdict:
    ours, theirs = tuple(actual.shape), tuple(reference.shape)
    line = f"{name} has shape {ours}, but the reference has shape {theirs}."
    if ours == theirs[::-1]:
        line += " One looks like the other transposed."
    elif actual.numel() == reference.numel():
        line += " They hold equally many elements: reshape one if that is meant."
    return Verdict(name, ours, "the shapes differ", [line], differs=True)


def verdict_on(
    name: str, values: Comparison, provenance: Provenance, accepted: torch.Tensor | None
) -> Verdict:
    """Compares an output with its reference. A custom comparison's `accepted` replaces the tolerance."""
    actual, reference, tolerance = values.actual, values.reference, values.given or values.default
    errors = compare(actual, reference, tolerance, values.exact)
    if accepted is not None:
        errors.excess.clamp_(max=1).masked_fill_(~accepted, torch.inf)
    wrong = errors.excess > 1
    verdict = Verdict(name, tuple(actual.shape), tolerance=tolerance, wrong=int(wrong.sum()))
    verdict.max_error, verdict.float64_error = errors.largest, errors.ours
    verdict.torch_float64_error = errors.torchs
    heading = f"{name}: {dtype_name(actual.dtype)} {verdict.shape}"
    if not actual.numel():
        verdict.note([Objection("nothing to compare", f"{heading}, empty.")])
        return verdict
    writers = provenance.traced_writers() if verdict.wrong else provenance.writers
    unwritten = None if provenance.unwritten is None else provenance.unwritten.to(actual.device)
    verdict.unwritten = None if unwritten is None else int(unwritten.sum())
    objections = [*provenance.objections, *provenance.about_gaps(name, wrong)]
    not_finite = wrong & ~actual.double().isfinite() if verdict.wrong else wrong
    if verdict.wrong:
        verdict.lines.append(
            f"{heading}, {verdict.wrong:,} of {actual.numel():,} wrong, in {region(name, wrong)}."
        )
        _explain_wrong(verdict, actual, reference, errors, not_finite, writers)
        objections += [*suspicion.about_factor(values, errors, wrong=True), *provenance.about_additions(name)]
        # Values that no launch wrote, or that meet a spoiled reference, are wrong for that reason.
        verdict.problem = next((each.problem for each in provenance.objections if each.fatal), "")
        verdict.differs = not verdict.problem
        if unwritten is not None and not bool((wrong & ~unwritten).any()):
            verdict.problem = verdict.problem or UNWRITTEN
        all_special = int(not_finite.sum()) == verdict.wrong
        verdict.problem = verdict.problem or ("NaN or infinity" if all_special else "wrong values")
    else:
        objections += suspicion.about_values(name, values, errors) if accepted is None else []
        objections += provenance.about_earlier_contents(name, reference, tolerance)
        verdict.differs = any(each.problem == suspicion.FACTOR and each.fatal for each in objections)
        verdict.lines.append(f"{heading}, {_agreement(errors, objections, accepted is not None)}.")
    verdict.note(objections)
    if accepted is None:
        verdict.lines.append(f"Tolerance: {tolerance}.")
    if errors.ours is not None and accepted is None:
        which = "finite error" if verdict.wrong and bool(not_finite.any()) else "error"
        verdict.lines.append(
            f"Largest {which} against float64: ours {errors.ours:.2g}, torch's {errors.torchs:.2g}."
        )
    worst = verdict.elements[0] if verdict.elements else None
    note = f"{list(worst.index)}" if worst else ""
    if worst and worst.origin:
        note += f": block {worst.origin.block}, line {worst.origin.line}"
    tile = writers.tile if writers else None
    verdict.picture = error_map(
        f"Error of {name}", errors.excess, not_finite, unwritten, tile, worst.index if worst else None, note
    )
    return verdict


def _agreement(errors: Errors, objections: Sequence[Objection], custom: bool) -> str:
    """What to say of values that are all accepted. It must not read as a pass if they fail all the same."""
    if problem := next((each.problem for each in objections if each.fatal), ""):
        return f"fails for {problem}" if problem in (suspicion.FACTOR, UNWRITTEN) else f"fails: {problem}"
    if custom or not errors.largest:
        return "accepted by compare" if custom else "equal to the reference"
    return f"largest error {errors.largest:.2g}, at most {float(errors.excess.max()):.0%} of the tolerance"


def _explain_wrong(
    verdict: Verdict,
    actual: torch.Tensor,
    reference: torch.Tensor,
    errors: Errors,
    not_finite: torch.Tensor,
    writers: Writers | None,
) -> None:
    wrong, excess = errors.excess > 1, errors.excess
    if (
        writers and (unwritten := writers.unwritten) is not None
    ):  # an element that a store got wrong says more than one that none wrote
        excess = torch.where(wrong & unwritten.to(wrong.device), 1.0, excess)
    worst = int(excess.masked_fill(~wrong, 0).argmax())
    first = wrong.flatten().nonzero()[:MOST_LISTED, 0].tolist()
    for flat in list(dict.fromkeys([worst, *first]))[:MOST_LISTED]:
        at = _index(flat, actual.shape)
        verdict.elements.append(
            WrongElement(at, actual[at].item(), reference[at].item(), writers.origin(at) if writers else None)
        )
    element = verdict.elements[0]
    ours, theirs = (f"{x:.7g}" if isinstance(x, float) else x for x in (element.actual, element.expected))
    verdict.lines.append(
        f"Worst: {verdict.name}{list(element.index) or ''} is {ours}, and should be {theirs}."
    )
    if writers and (origin := element.origin):
        source = f": {origin.loc.source().strip()}" if origin.loc and origin.loc.source() else "."
        verdict.lines.append(
            f"Block {origin.block} of {origin.kernel} stored it at line {origin.line}{source}"
        )
    if count := int(not_finite.sum()):
        nans = int(actual.double().isnan()[wrong].sum())
        kinds = [f"{n:,} {kind}" for n, kind in ((nans, "NaN"), (count - nans, "infinite")) if n]
        verdict.lines.append(
            f"Of the wrong elements, {' and '.join(kinds)}; tw.debug finds the op that made them."
        )
    if count := int((wrong & ~not_finite & ~reference.double().isfinite()).sum()):
        verdict.lines.append(
            f"The reference is NaN or infinite at {counted(count, 'element')} where ours is finite."
        )
