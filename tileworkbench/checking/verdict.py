"""The verdict on one output: whether it is right, and if not, where it goes wrong and who wrote that."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from tileworkbench.checking.compare import Errors, compare
from tileworkbench.checking.history import Run
from tileworkbench.checking.tensors import dtype_name, same_bits
from tileworkbench.checking.tolerance import Tolerance
from tileworkbench.checking.writers import NOBODY, Origin, Writers, writers_of
from tileworkbench.display.error_map import ErrorMap, error_map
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

    @property
    def passed(self) -> bool:
        return not self.problem


def _index(flat: int | torch.Tensor, shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(int(flat), shape)))


def _region(name: str, mask: torch.Tensor) -> str:
    """The smallest slice that holds all that is true in `mask`."""
    parts = []
    for axis, size in enumerate(mask.shape):
        hit = mask.movedim(axis, 0).reshape(size, -1).any(1).nonzero()
        low, high = int(hit[0]), int(hit[-1]) + 1
        parts.append(str(low) if high - low == 1 else ":" if high - low == size else f"{low}:{high}")
    return f"{name}[{', '.join(parts)}]" if set(parts) - {":"} else name


def _is_fill(actual: torch.Tensor, unwritten: torch.Tensor) -> bool:
    """Whether the unwritten elements hold one value that sets them apart, as after `torch.zeros`."""
    filled = same_bits(actual, actual[_index(unwritten.flatten().byte().argmax(), actual.shape)])
    several = int(unwritten.sum()) > 1 or not bool(actual.double()[unwritten].any())
    return several and bool(filled[unwritten].all()) and not bool(filled.all())


def mismatched_shapes(name: str, actual: torch.Tensor, reference: torch.Tensor) -> Verdict:
    ours, theirs = tuple(actual.shape), tuple(reference.shape)
    line = f"{name} has shape {ours}, but the reference has shape {theirs}."
    if ours == theirs[::-1]:
        line += " One looks like the other transposed."
    elif actual.numel() == reference.numel():
        line += " They hold equally many elements: reshape one if that is meant."
    return Verdict(name, ours, "the shapes differ", [line])


def judge(
    name: str,
    actual: torch.Tensor,
    reference: torch.Tensor,
    tolerance: Tolerance,
    exact: torch.Tensor | None,
    *,
    stored: torch.Tensor,
    runs: Sequence[Run],
    partial: bool,
) -> Verdict:
    """Compares an output with its reference. `stored` is the memory in which `runs` left it."""
    errors = compare(actual, reference, tolerance, exact)
    wrong = errors.excess > 1
    verdict = Verdict(name, tuple(actual.shape), tolerance=tolerance, wrong=int(wrong.sum()))
    verdict.max_error, verdict.float64_error, verdict.torch_float64_error = (
        errors.largest,
        errors.ours,
        errors.torchs,
    )
    heading = f"{name}: {dtype_name(actual.dtype)} {verdict.shape}"
    if not actual.numel():
        verdict.lines.append(f"{heading}, empty.")
        return verdict
    writers = writers_of(stored, runs, thorough=bool(verdict.wrong))
    not_finite = torch.zeros_like(wrong)
    if verdict.wrong:
        not_finite = wrong & ~actual.double().isfinite()
        verdict.problem = "NaN or infinity" if int(not_finite.sum()) == verdict.wrong else "wrong values"
        verdict.lines.append(
            f"{heading}, {verdict.wrong:,} of {actual.numel():,} wrong, in {_region(name, wrong)}."
        )
        _explain_wrong(verdict, actual, reference, errors, not_finite, writers)
    else:
        share = float(errors.excess.max())
        error = f"largest error {errors.largest:.2g}, at most {share:.0%} of the tolerance"
        verdict.lines.append(f"{heading}, {error if errors.largest else 'equal to the reference'}.")
    if abs(errors.bias) > max(tolerance.rtol / 8, 1e-5):
        verdict.lines.append(
            f"Ours is consistently {1 + errors.bias:.6g} times the reference: "
            "look for a wrong factor, or padding that joins a sum."
        )
    unwritten = None
    if writers:
        unwritten = (writers.codes == NOBODY).to(actual.device)
        verdict.unwritten = int(unwritten.sum())
        if verdict.unwritten:
            _explain_unwritten(verdict, actual, unwritten, wrong, partial or writers.selective)
    verdict.lines.append(f"Tolerance: {tolerance}.")
    if errors.ours is not None:
        verdict.lines.append(
            f"Largest error against float64: ours {errors.ours:.2g}, torch's {errors.torchs:.2g}."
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


def _explain_wrong(
    verdict: Verdict,
    actual: torch.Tensor,
    reference: torch.Tensor,
    errors: Errors,
    not_finite: torch.Tensor,
    writers: Writers | None,
) -> None:
    wrong, excess = errors.excess > 1, errors.excess
    if writers:  # an element that a store got wrong says more than one that none wrote
        excess = torch.where(wrong & (writers.codes == NOBODY).to(wrong.device), 1.0, excess)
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


def _explain_unwritten(
    verdict: Verdict, actual: torch.Tensor, unwritten: torch.Tensor, wrong: torch.Tensor, allowed: bool
) -> None:
    line = (
        f"No block wrote {counted(verdict.unwritten or 0, 'element')}, in {_region(verdict.name, unwritten)}."
    )
    if bool((unwritten & wrong).any()):
        line += " Does the grid cover the array? ct.cdiv(size, tile) rounds up."
        if not bool((wrong & ~unwritten).any()):
            verdict.problem = "elements that no block wrote"
    elif allowed or _is_fill(actual, unwritten):
        line += " They keep their earlier values, which match."
    else:
        line += " They match only because the memory held those values; if that is meant, pass partial=True."
        verdict.problem = verdict.problem or "elements that no block wrote"
    verdict.lines.append(line)
