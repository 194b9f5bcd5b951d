"""Compares one output with its reference, element by element."""

import math
from dataclasses import dataclass

import torch

from tileworkbench.checking.tolerance import Tolerance

SHORTEST_ROW = 16
"""Fewer values than this say too little about the size of their neighbours."""
SAMPLE = 4096
TORCH_ERRORS = 4
"""With float64 at hand, how many times torch's own RMS error ours may be, on top of the tolerance."""
SAME_FUNCTION = 0.1
"""A float64 run further than this from the reference, as a share of its size, computed something else."""


@dataclass(frozen=True)
class Errors:
    """How far an output is from its reference.

    `excess` is each element's error as a multiple of its tolerance, and infinite where a NaN, an infinity
    or an integer differs. `ours` and `torchs` are the largest errors against float64, where it is known.
    `scale` is the size of the values around each element; integers that are compared exactly have none.
    """

    excess: torch.Tensor
    largest: float
    ours: float | None = None
    torchs: float | None = None
    scale: torch.Tensor | None = None


def finite(x: torch.Tensor) -> torch.Tensor:
    return x.nan_to_num(0.0, 0.0, 0.0)


def sample(x: torch.Tensor) -> torch.Tensor:
    """A few thousand elements from all over `x`, in float64."""
    return x.flatten()[:: x.numel() // SAMPLE | 1].double()


def _rms_nearby(sizes: torch.Tensor) -> torch.Tensor:
    """For each element, the RMS of its row or of its column, whichever is larger. It overwrites `sizes`."""
    peak = float(sizes.max()) or 1.0
    squares = sizes.div_(peak).square_()
    axes = [axis for axis in range(sizes.ndim) if sizes.shape[axis] >= SHORTEST_ROW][-2:]
    means = [squares.mean(axis, keepdim=True) for axis in axes] or [squares.mean()]
    return torch.maximum(*(means[i].sqrt() * peak for i in (0, -1)))


def _scale(sizes: torch.Tensor, same: torch.Tensor) -> torch.Tensor:
    """The size of the values near each element. Huge ones that match exactly, as masks do, do not count."""
    some = sample(sizes)
    some = some[some > 0]
    huge = 1000 * max(float(some.quantile(0.25)) if len(some) else 0, 1)
    if sizes.max() > huge:
        sizes.masked_fill_((sizes > huge) & same, 0)
    return _rms_nearby(sizes)


def agrees_roughly(reference: torch.Tensor, exact: torch.Tensor | None) -> bool:
    """Whether `exact` is plausibly the same function as `reference`, computed more precisely."""
    if exact is None or exact.shape != reference.shape or not exact.numel():
        return False
    plain, precise = sample(reference), sample(exact).to(reference.device)
    return bool(finite(plain - precise).norm() <= SAME_FUNCTION * finite(precise).norm())


def compare(
    actual: torch.Tensor, reference: torch.Tensor, tolerance: Tolerance, exact: torch.Tensor | None = None
) -> Errors:
    """The errors of `actual`, which has the shape and the device of `reference`.

    Outputs may be large, so this works in place where it can.
    """
    if not actual.numel():
        return Errors(torch.zeros(actual.shape), 0.0)
    if not actual.is_floating_point() and not reference.is_floating_point() and not tolerance.given:
        differs = actual.long() != reference.long()
        largest = (actual.double() - reference.double()).abs().max()
        return Errors(torch.where(differs, math.inf, 0.0), float(largest))
    narrow = all(x.is_floating_point() and x.element_size() < 8 for x in (actual, reference))
    actual, reference = (x.to(torch.float32 if narrow else torch.float64) for x in (actual, reference))
    same = (actual == reference) | (actual.isnan() & reference.isnan())
    sizes = finite(reference).abs_()
    allowed = (sizes * tolerance.rtol).add_(tolerance.atol)
    scale = _scale(sizes, same)
    allowed.add_(scale, alpha=tolerance.stol)
    error = torch.sub(actual, reference, out=sizes).abs_()
    excess = (error / allowed).nan_to_num_(math.inf, math.inf).masked_fill_(same, 0)
    largest = float(error.nan_to_num_(0.0, 0.0).max())
    if exact is None:
        return Errors(excess, largest, scale=scale)
    exact = exact.to(actual.device)
    wide = reference.double().sub_(exact).abs_().nan_to_num_(0.0, 0.0)
    torchs = float(wide.max())
    slack = None
    if not tolerance.given and excess.max() > 1:
        # Being as near the truth as torch is cannot be wrong, however ill-conditioned the problem.
        slack = torch.minimum(TORCH_ERRORS * _rms_nearby(wide), SAME_FUNCTION / 4 * scale)
    wide.copy_(actual).sub_(exact).abs_()
    if slack is not None:
        excess = torch.fmin(excess, wide / slack.add(allowed))
    return Errors(excess, largest, float(wide.nan_to_num_(0.0, 0.0).max()), torchs, scale)
