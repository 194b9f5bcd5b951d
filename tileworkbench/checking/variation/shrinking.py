"""Finds a small case that still fails."""

import dataclasses
import time
from collections.abc import Callable, Sequence

from tileworkbench.checking.variation.cases import Case
from tileworkbench.checking.variation.dimensions import Dimension
from tileworkbench.checking.variation.variants import Variant

MOST_RUNS, MOST_SECONDS = 80, 60.0
"""On a GPU a new size may need a compilation, so time bounds the search as well."""


def shrunk(
    variant: Variant, case: Case, dimensions: Sequence[Dimension], run: Callable[[Variant], Case]
) -> Case:
    """Takes each dimension in turn to the least size at which the function still fails."""
    runs, deadline = 0, time.monotonic() + MOST_SECONDS
    # The dimension that broke it goes last, when runs have become cheap.
    for dimension in sorted(dimensions, key=lambda each: (each in variant.sizes, -each.size)):
        for size in _candidates(variant.sizes.get(dimension, dimension.size)):
            if (runs := runs + 1) > MOST_RUNS or time.monotonic() > deadline:
                return case
            smaller = dataclasses.replace(variant, sizes={**variant.sizes, dimension: size})
            if not (outcome := run(smaller)).passed:
                variant, case = smaller, outcome
                break
    return case


def _candidates(size: int) -> list[int]:
    """The sizes below `size` at which faults begin: the powers of two, and one more than each."""
    return sorted(
        {n for power in range(size.bit_length()) for n in (1 << power, (1 << power) + 1) if n < size}
    )
