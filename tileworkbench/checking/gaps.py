"""Whether a kernel meant to leave elements unwritten, or they are right only by what the memory held."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch

from tileworkbench import runtime
from tileworkbench.checking.effects import described, effects_of, size_of
from tileworkbench.checking.references import Expected
from tileworkbench.checking.writers import Writers, names_of, writers_of
from tileworkbench.runtime.arrays import Array
from tileworkbench.runtime.history import MOST_PER_ARRAY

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


def _left_by_earlier(array: Array, gaps: torch.Tensor, earlier: Sequence[runtime.Launch]) -> bool:
    """Whether an earlier launch wrote where the present ones did not."""
    unwritten = writers_of(array, earlier, told=True).unwritten
    return unwritten is not None and bool((gaps & ~unwritten).any())


def _stops_short(launch: runtime.Launch) -> bool:
    """Whether a launch leaves some of an index array unread, as a scatter with too small a grid does."""
    effects = effects_of(launch)
    return effects.outline.exact and any(
        effects.elements_read(n) < size_of(launch.arrays[n]) for n in effects.indices
    )


def _passed_through(tensor: torch.Tensor, gaps: torch.Tensor, expected: Expected, writers: Writers) -> bool:
    """Whether the gaps hold what one of the reference's inputs holds there, as when it updates a cache."""
    launch, updates = writers.launches[-1], len(expected.inputs) > 1
    for other in expected.inputs:
        if (other.shape, other.dtype, other.device) != (tensor.shape, tensor.dtype, tensor.device):
            continue
        same = runtime.same_bits(other, tensor)
        if names_of(described(other), launch, effects_of(launch).read):  # then copying it may be the job
            is_base = writers.steered and not _stops_short(launch)
        elif runtime.span(other) == runtime.span(tensor):  # the reference began as a copy of the output
            is_base = (
                updates
                and not _stops_short(launch)
                and not _left_by_earlier(described(tensor), gaps, writers.superseded)
            )
        else:  # one that equals the whole result may just be the answer, as in `expected.clone()`
            is_base = not same.all() or writers.steered and updates and expected.inputs_known
        if is_base and same[gaps].all():
            return True
    return False


def is_padding(array: Array, gaps: torch.Tensor, writers: Writers) -> bool:
    """Whether a workspace is just larger than its job: all inputs went into a box at its start."""
    written = ~gaps
    box = [int(written.movedim(axis, 0).reshape(n, -1).any(1).sum()) for axis, n in enumerate(gaps.shape)]
    last, effects = writers.launches[-1], effects_of(writers.launches[-1])
    if not (effects.read and all(box) and bool(written[tuple(map(slice, box))].all())):
        return False
    stores = [store for name in names_of(array, last, effects.written) for store in effects.stores(name)]
    inputs = [last.arrays[name] for name in effects.read]
    attempts = [e for e in writers.superseded if any(names_of(a, e, effects_of(e).read) for a in inputs)]
    return (
        bool(np.sum([store.times for store in stores], 0).all())  # each block stores
        and all(map(effects.reads_all, effects.read))
        and not _left_by_earlier(array, gaps, attempts)
    )


def read_gaps(
    array: Array, tensor: torch.Tensor | None, gaps: torch.Tensor, writers: Writers, expected: Expected
) -> Reading:
    """What to make of the `gaps` in an array, whose `tensor` may be gone."""
    if writers.updated:
        return "meant"
    last, before = writers.launches[-1], contents_before(array, writers.launches[0])
    was_filled = before is not None and _is_uniform(before)  # as by torch.zeros
    if tensor is None:
        return "meant" if was_filled else "unknown" if before is None else "stale"
    left = tensor[gaps]
    zeros = not bool(left.double().any())
    if was_filled and (zeros or not _is_uniform(tensor)):
        return "meant"
    if _is_uniform(left) and (zeros or len(left) > 1) and not _is_uniform(tensor):
        # With no record of the array, zeros are taken for a fill even over an earlier launch's results.
        return (
            "meant"
            if zeros and before is None or not _left_by_earlier(array, gaps, writers.superseded)
            else "stale"
        )
    if _passed_through(tensor, gaps, expected, writers):
        return "meant"
    if len(writers.launches) >= MOST_PER_ARRAY:  # earlier parts may have been forgotten
        return "unknown"
    if not writers.steered:
        return "stale"
    is_stale = (
        expected.inputs_known or _stops_short(last) or _left_by_earlier(array, gaps, writers.superseded)
    )
    return "stale" if is_stale else "unknown"
