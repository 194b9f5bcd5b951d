"""Compares one output with its reference, element by element."""

import math
from dataclasses import dataclass

import torch

from tileworkbench.measure.tolerance import Tolerance

SHORTEST_ROW = 16
"""Fewer values than this say too little about the size of their neighbours."""
TORCH_ERRORS = 4
"""With float64 at hand, how many times torch's own RMS error ours may be, on top of the tolerance."""
SAME_FUNCTION = 0.1
"""A float64 run further than this from the reference, as a share of its size, computed something else."""


@dataclass(frozen=True)
class Errors:
    """How far an output is from its reference.

    `excess` is each element's error as a multiple of its tolerance, and infinite where a NaN, an infinity
    or an integer differs. `ours` and `torchs` are the largest errors against float64, where it is known.
    """

    excess: torch.Tensor
    largest: float
    ours: float | None = None
    torchs: float | None = None


def _finite(x: torch.Tensor) -> torch.Tensor:
    return x.nan_to_num(0.0, 0.0, 0.0)


def _rms(x: torch.Tensor, axis: int | None = None) -> torch.Tensor:
    count = x.numel() if axis is None else x.shape[axis]
    norm = torch.linalg.vector_norm(x, dim=axis, keepdim=True, dtype=torch.float64)
    return (norm / math.sqrt(count)).to(x.dtype)


def _rms_nearby(x: torch.Tensor) -> torch.Tensor:
    """For each element, the RMS of its row or of its column, whichever is larger."""
    axes = [axis for axis in range(x.ndim) if x.shape[axis] >= SHORTEST_ROW][-2:]
    return torch.maximum(_rms(x, axes[0]), _rms(x, axes[-1])) if axes else _rms(x)


def _scale(actual: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """The size of the values near each element. Huge ones that match exactly, as masks do, do not count."""
    sizes = _finite(reference).abs()
    sample = sizes.flatten()[:: sizes.numel() // 4096 | 1]
    sample = sample[sample > 0]
    huge = 1000 * max(float(sample.quantile(0.25)) if len(sample) else 0, 1)
    return _rms_nearby(sizes.masked_fill_((sizes > huge) & (actual == reference), 0))


def _excess(error: torch.Tensor, allowed: torch.Tensor) -> torch.Tensor:
    return (error / allowed).nan_to_num(math.inf, math.inf).masked_fill(error == 0, 0)


def agrees_roughly(reference: torch.Tensor, exact: torch.Tensor | None) -> bool:
    """Whether `exact` is plausibly the same function as `reference`, computed more precisely."""
    if exact is None or exact.shape != reference.shape or not exact.numel():
        return False
    error = _finite(reference.to(exact) - exact)
    return bool(_rms(error) <= SAME_FUNCTION * _rms(_finite(exact)))


def compare(
    actual: torch.Tensor, reference: torch.Tensor, tolerance: Tolerance, exact: torch.Tensor | None = None
) -> Errors:
    """The errors of `actual`, which has the shape and the device of `reference`."""
    if not actual.numel():
        return Errors(torch.zeros(actual.shape), 0.0)
    if not actual.is_floating_point() and not reference.is_floating_point() and not tolerance.given:
        differs = actual.long() != reference.long()
        largest = (actual.double() - reference.double()).abs().max()
        return Errors(torch.where(differs, math.inf, 0.0), float(largest))
    narrow = all(x.is_floating_point() and x.element_size() < 8 for x in (actual, reference))
    actual, reference = (x.to(torch.float32 if narrow else torch.float64) for x in (actual, reference))
    same = (actual == reference) | (actual.isnan() & reference.isnan())
    error = (actual - reference).abs().masked_fill(same, 0)
    allowed = _finite(reference).abs() * tolerance.rtol + tolerance.atol
    scale = _scale(actual, reference)
    allowed = allowed + tolerance.stol * scale
    excess = _excess(error, allowed)
    largest = float(_finite(error).max())
    if exact is None:
        return Errors(excess.float(), largest)
    ours, torchs = ((x - exact.to(x.device)).abs().to(x.dtype) for x in (actual, reference))
    if not tolerance.given:
        # Being as near the truth as torch is cannot be wrong, however ill-conditioned the problem.
        slack = torch.minimum(TORCH_ERRORS * _rms_nearby(_finite(torchs)), SAME_FUNCTION / 4 * scale)
        excess = torch.minimum(excess, _excess(ours, allowed + slack))
    return Errors(excess.float(), largest, float(_finite(ours).max()), float(_finite(torchs).max()))
