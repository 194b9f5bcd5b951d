"""What is wrong with values that are all within their tolerance, and when such a pass proves nothing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from tileworkbench.checking.compare import SHORTEST_ROW, Errors, compare, finite, sample
from tileworkbench.checking.objections import Objection
from tileworkbench.checking.outputs import region
from tileworkbench.checking.tolerance import Tolerance

FACTOR = "a consistent wrong factor"
RMS_TIMES, NARROW_SUM_TIMES, LARGEST_TIMES = 4, 2, 8
"""How many times the reference's own error ours may be: in RMS, the same after a 16-bit sum, and at worst."""
STANDARD_ERRORS = 6
"""How far a factor must stand out from the noise around it."""
LOST = 0.05
"""A small value that is off by this share of itself is wrong, whatever its neighbours allow."""


@dataclass(frozen=True)
class Comparison:
    """An output and its reference, with the `exact` values in float64 where those are known."""

    actual: torch.Tensor
    reference: torch.Tensor
    exact: torch.Tensor | None
    default: Tolerance
    given: Tolerance | None = None
    rounds: float = 0
    """The epsilon of a narrow type that the reference casts to on the way."""

    @property
    def truth(self) -> torch.Tensor:
        return self.reference if self.exact is None else self.exact


def about_values(name: str, values: Comparison, errors: Errors) -> Iterator[Objection]:
    if vacuous := _about_zeros(values):
        yield vacuous
    elif errors.largest and errors.scale is not None and values.actual.is_floating_point():
        yield from about_factor(values, errors, wrong=False)
        yield from _about_precision(values, errors.scale)
        yield from _about_small_values(name, values)


def _about_zeros(values: Comparison) -> Objection | None:
    reference = values.reference
    sizes = finite(reference.float() if reference.element_size() < 8 else reference.double()).abs_()
    if not (largest := float(sizes.max())):
        line = "Both sides hold only zeros, NaNs or infinities, which proves little. Try other inputs."
        return Objection("all NaNs or infinities" if reference.bool().all() else "all zeros", line)
    tolerance = values.given or values.default
    if largest * (1 - tolerance.rtol - tolerance.stol) > tolerance.atol and not tolerance.given:
        return None
    needed = (compare(torch.zeros_like(reference), reference, tolerance).excess > 1) & (sizes > 0)
    # A tolerance of the user's own does not follow the values' size, so a few large ones do not redeem it.
    if int(needed.sum()) > (0.1 * int((sizes > 0).sum()) if tolerance.given else 0):
        return None
    line = (
        f"The tolerance would accept zeros too, or nearly so: the reference's largest value is {largest:.2g}."
    )
    return Objection("a tolerance that would accept zeros", line)


def _slope(errors: torch.Tensor, values: torch.Tensor) -> tuple[float, float, float]:
    """The least-squares share of `values` in `errors`, its standard error, and the share that is left."""
    weight = float(values.square().sum()) or 1.0
    slope = float((errors * values).sum()) / weight
    rest = errors - slope * values
    return slope, float((rest * values).norm()) / weight, float(rest.norm()) / math.sqrt(weight)


def about_factor(values: Comparison, errors: Errors, *, wrong: bool) -> Iterator[Objection]:
    """Rounding errs both ways. An error that is a steady share of each value comes from a wrong formula."""
    if errors.scale is None or not values.actual.is_floating_point():
        return
    actual, reference, truth = sample(values.actual), sample(values.reference), sample(values.truth)
    size = reference.abs() + sample(errors.scale.expand(values.actual.shape))
    if len(truth.unique()) < SHORTEST_ROW:  # equal values round alike
        return
    truth_share = finite(truth / size)
    slope, noise, rest = _slope(finite((actual - truth) / size), truth_share)
    theirs = abs(_slope(finite((reference - truth) / size), truth_share)[0])
    excess, allowed = abs(slope) - 2 * theirs - STANDARD_ERRORS * noise, values.default.factor
    allowed = max(allowed, values.rounds / 4)
    line = (
        f"Ours is consistently {1 + slope:.6g} times the reference: "
        "look for a wrong factor, or padding that joins a sum."
    )
    if wrong and excess > allowed and 2 * rest < min(abs(slope), abs(1 + slope)):
        yield Objection("", line)
    elif not wrong and excess > allowed:
        yield Objection(FACTOR, line, fatal=values.given is None)
    elif not wrong and excess > allowed / 2 and values.default.causes and values.given is None:
        yield Objection(FACTOR, line)


def _about_precision(values: Comparison, scale: torch.Tensor) -> Iterator[Objection]:
    """The tolerance allows for the kernel's own roundings. Here the reference's error is the measure."""
    tolerance = values.default
    if values.given or max(tolerance.rtol, tolerance.stol) <= tolerance.fair * 1.01:
        return
    wide = torch.float64 if tolerance.fair < 1e-9 else torch.float32
    truth, reference = values.truth.to(wide), values.reference.to(wide)
    size = reference.abs().add_(scale).add_(tolerance.atol / tolerance.epsilon)

    def measures(x: torch.Tensor) -> tuple[float, float]:
        shares = finite(x.div_(size)).abs_()
        return float(shares.norm()), float(shares.max())

    ours, theirs = measures(values.actual.to(wide) - truth), measures(reference - truth)
    # Rounding the result alone costs this much. A reference whose error is unknown is given twice that.
    known = values.exact is not None or values.reference.dtype == torch.float64
    known |= tolerance.narrow_sum and tolerance.finer_reference
    unit = max(tolerance.epsilon, values.rounds) * (1 if known else 2)
    norm, most = measures(reference.abs().add_(tolerance.atol / tolerance.epsilon))
    rms, worst = ours[0] / max(theirs[0], unit * norm / 4), ours[1] / max(theirs[1], unit * most / 2)
    too_far = rms > (NARROW_SUM_TIMES if tolerance.narrow_sum else RMS_TIMES) or worst > LARGEST_TIMES
    if too_far and ours[1] > tolerance.fair:
        measure = "torch's own" if values.exact is not None else "what the result's type needs"
        cause = f", and passes only because of the kernel's {tolerance.causes}" if tolerance.causes else ""
        line = (
            f"The error is {max(rms, worst):,.0f} times {measure}{cause}. To accept it, give rtol= and atol=."
        )
        yield Objection("an error far above torch's own", line)


def _about_small_values(name: str, values: Comparison) -> Iterator[Objection]:
    """Cancellation spoils a small value here and there. It does not spoil a whole run of them."""
    truth, tolerance = values.truth, values.default
    truth = truth.float() if truth.element_size() < 4 else truth
    error, sizes = (values.actual.to(truth.dtype) - truth).abs_(), truth.abs()
    lost = error > (sizes * max(LOST, 4 * tolerance.rtol)).add_(tolerance.atol)
    if int(lost.sum()) < SHORTEST_ROW // 2:
        return
    counts = values.reference.to(truth.dtype) != 0
    lost &= counts & ((values.reference.to(truth.dtype) - truth).abs_() < error / 8)
    found = _in_runs(lost, counts) | (_in_runs(lost.mT, counts.mT).mT if lost.ndim > 1 else False)
    if bool(found.any()):
        share = float((error / sizes)[found].median())
        line = (
            f"The small values in {region(name, found)} are off by {min(share, 99):.0%} of themselves. "
            "They pass only by the size of the values around them."
        )
        yield Objection("small values that are wrong", line)


def _in_runs(lost: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    """The lost elements that make up most of those that count in a run of neighbours."""
    padding = (0, -lost.numel() % SHORTEST_ROW)
    runs, among = (
        torch.nn.functional.pad(x.flatten(), padding).view(-1, SHORTEST_ROW) for x in (lost, counts)
    )
    total = runs.sum(1, keepdim=True)
    whole = (total >= SHORTEST_ROW // 2) & (4 * total >= 3 * among.sum(1, keepdim=True))
    return (runs & whole).flatten()[: lost.numel()].view(lost.shape)
