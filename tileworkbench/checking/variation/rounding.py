"""Tells a wrong result from an ill-conditioned case, which varied inputs can make by accident.

Scores of attention in the thousands, a sum that cancels, or a tie in an argmax turn one rounding into a large
error in any implementation. There the reference moves as far when its inputs are nudged by one rounding.
"""

from collections.abc import Callable, Iterable, Mapping

import torch

from tileworkbench import runtime
from tileworkbench.checking.effects import effects_of
from tileworkbench.checking.variation.variants import Variant
from tileworkbench.checking.verdict import Verdict
from tileworkbench.ir.rounding import FORMATS

NUDGES, SLACK = 3, 4
FEW_ELEMENTS = 32
"""A smaller output has too few elements to show the scale that its tolerance should have."""
FINEST = 2.0**-21

Compared = tuple[Verdict, torch.Tensor, torch.Tensor]
"""A verdict, our output and the reference's."""


def size(tensor: torch.Tensor) -> float:
    """The root mean square of the finite elements."""
    return float(tensor.double().nan_to_num(0, 0, 0).square().mean().sqrt()) if tensor.numel() else 0


def coarsest_product(launches: Iterable[runtime.Launch]) -> float:
    """The rounding step of the narrowest type that a matrix product takes, such as tfloat32."""
    operands = (type for launch in launches for type in effects_of(launch).outline.matrix_flops)
    return max([FINEST, *(2.0 ** -FORMATS[type].fraction_bits for type in operands if type in FORMATS)])


def explains(
    variant: Variant,
    wrong: Mapping[str, Compared],
    nudged: Callable[[int], Mapping[str, torch.Tensor]],
    sizes_as_given: Mapping[str, float],
) -> bool:
    """Whether rounding accounts for all the `wrong` outputs. `nudged(seed)` runs the reference again."""
    for verdict, ours, theirs in wrong.values():
        delicate = variant.scaling or ours.numel() < FEW_ELEMENTS or not ours.is_floating_point()
        if not (delicate and verdict.wrong and not verdict.unwritten and ours.numel() == theirs.numel()):
            return False
        if not (ours.double().isfinite().flatten() == theirs.double().isfinite().flatten()).all():
            return False
    others = [nudged(seed) for seed in range(NUDGES)]
    for label, (verdict, ours, theirs) in wrong.items():
        allowed = SLACK * max(_distance(other[label], theirs) for other in others)
        if verdict.tolerance and not verdict.tolerance.given:
            # The result may be far smaller than it was as given, such as the gradient of a softmax over one
            # element, or exp(x) - 1 near zero. Noise that did not matter then does not matter now.
            allowed = max(allowed, verdict.tolerance.rtol * sizes_as_given.get(label, 0))
        if _distance(ours, theirs) > allowed:
            return False
    return True


def _distance(a: torch.Tensor, b: torch.Tensor) -> float:
    if a.shape != b.shape and a.numel() != b.numel():
        return 0
    return float((a.double().flatten() - b.double().flatten().to(a.device)).nan_to_num(0, 0, 0).abs().max())
