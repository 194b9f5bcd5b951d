"""Whether a kernel meant to leave elements unwritten, or they are right only by what the memory held."""

from collections.abc import Sequence
from typing import Literal

import torch

from tileworkbench import runtime
from tileworkbench.checking.effects import described, effects_of, size_of
from tileworkbench.checking.writers import Writers, names_of, writers_of
from tileworkbench.runtime.arrays import Array

Reading = Literal["meant", "unknown", "stale"]


def contents_before(array: Array, launch: runtime.Launch) -> torch.Tensor | None:
    """What `array` held just before a launch, if that is on record."""
    for name, saved in effects_of(launch).before.items():
        whole = launch.arrays[name]
        if (
            whole.dtype == array.dtype
            and whole.address <= array.address
            and array.span.stop <= whole.span.stop
        ):
            offset = saved.storage_offset() + (array.address - whole.address) // array.itemsize
            return saved.as_strided(array.shape, array.strides, offset)
    return None


def _is_uniform(values: torch.Tensor) -> bool:
    return bool(runtime.same_bits(values, values[(0,) * values.ndim]).all())


def _left_by_earlier(array: Array, gaps: torch.Tensor, writers: Writers) -> bool:
    """Whether a superseded launch wrote where the present ones did not."""
    unwritten = writers_of(array, writers.superseded, told=True).unwritten
    return unwritten is not None and bool((gaps & ~unwritten).any())


def _stops_short(launch: runtime.Launch) -> bool:
    """Whether a launch leaves some of an index array unread, as a scatter with too small a grid does."""
    effects = effects_of(launch)
    indices = [name for name in effects.read if not launch.arrays[name].dtype.is_float]
    return effects.outline.exact and any(
        effects.elements_read(n) < size_of(launch.arrays[n]) for n in indices
    )


def _passed_through(
    tensor: torch.Tensor, gaps: torch.Tensor, inputs: Sequence[torch.Tensor], launch: runtime.Launch
) -> bool:
    """Whether the gaps hold what one of the reference's inputs holds there, as when it updates a cache."""
    for other in inputs:
        if (other.shape, other.dtype, other.device) != (tensor.shape, tensor.dtype, tensor.device):
            continue
        is_source = names_of(described(other), launch, effects_of(launch).read)
        if bool(runtime.same_bits(other, tensor)[gaps].all()) and not (is_source and _stops_short(launch)):
            return True
    return False


def read_gaps(
    array: Array,
    tensor: torch.Tensor | None,
    gaps: torch.Tensor,
    writers: Writers,
    inputs: Sequence[torch.Tensor],
    *,
    inputs_known: bool,
) -> Reading:
    """What to make of the `gaps` in an array, whose `tensor` may be gone. `inputs` are the reference's."""
    if writers.updated:
        return "meant"
    first, last = writers.launches[0], writers.launches[-1]
    before = contents_before(array, first)
    if before is not None and _is_uniform(before) and before.numel() > int(gaps.sum()):
        return "meant"  # it was filled, as by torch.zeros
    if (tensor := before if tensor is None else tensor) is None:
        return "unknown"
    left = tensor[gaps]
    zeros = not bool(left.double().any())
    if _is_uniform(left) and (zeros or len(left) > 1) and not _is_uniform(tensor):
        if zeros and before is None or not _left_by_earlier(array, gaps, writers):
            return "meant"
        return "stale"
    if not writers.steered:
        return "stale"
    if len(inputs) > 1 and _passed_through(tensor, gaps, inputs, last):
        return "meant"
    return (
        "stale" if inputs_known or _stops_short(last) or _left_by_earlier(array, gaps, writers) else "unknown"
    )
