"""What a launch assumes about an array: the facts that cuTile specialises on, and its rows' alignment."""

import functools
import math
from collections.abc import Sequence

from ..language.annotations import ArrayAnnotation
from ..language.constraints import ArrayConstraint
from ..language.dtypes import DType
from ..language.signature import static_axes
from ..standalone.signatures import overlaps_itself
from .arrays import Array

ALIGNMENT = 16
"""Bytes for addresses and strides, elements for sizes."""
MOST_SPECIALISED_AXES = 5
"""cuTile assumes nothing about the sizes and strides of an array with more."""
_Layout = tuple[tuple[int, ...], tuple[int, ...]]


def array_constraint(
    arrays: Sequence[Array], annotation: ArrayAnnotation, *, unit_sizes: bool, like_cutile: bool
) -> ArrayConstraint:
    """What holds for all of `arrays`. With `unit_sizes`, a size of 1 becomes a constant.

    Unless `like_cutile`, it covers any number of axes, and rows that are aligned to only 2, 4 or 8 bytes.
    """
    first = arrays[0]
    if any((array.dtype, len(array.shape)) != (first.dtype, len(first.shape)) for array in arrays):
        raise TypeError("holds arrays that differ in dtype or rank: pass those as a tuple")
    # TMA cannot describe an empty array, and tileiras uses it only on one that is said to be aligned.
    aligned = all(array.address % ALIGNMENT == 0 and 0 not in array.shape for array in arrays)
    layouts = frozenset((array.shape, array.strides) for array in arrays)
    return _constraint(first.dtype, len(first.shape), layouts, aligned, annotation, unit_sizes, like_cutile)


@functools.lru_cache(maxsize=4096)
def _constraint(
    dtype: DType,
    ndim: int,
    layouts: frozenset[_Layout],
    aligned: bool,
    hint: ArrayAnnotation,
    unit_sizes: bool,
    like_cutile: bool,
) -> ArrayConstraint:
    sizes = [{shape[axis] for shape, _ in layouts} for axis in range(ndim)]
    strides = [{steps[axis] for _, steps in layouts} for axis in range(ndim)]
    every = set().union(*sizes, *strides)
    if min(every, default=0) < 0:
        raise ValueError("has a negative stride, which kernels cannot follow: pass a contiguous copy")
    if max(every, default=0) not in hint.index_dtype.range:
        raise OverflowError(
            f"has a size or stride of {max(every)}, beyond int32: annotate the parameter ct.IndexedWithInt64"
        )
    specialised = ndim <= MOST_SPECIALISED_AXES or not like_cutile

    def divisors(axes: list[set[int]], divisor: int) -> list[int]:
        return [divisor if specialised and not any(n % divisor for n in axis) else 1 for axis in axes]

    vector = ALIGNMENT * 8 // dtype.bitwidth
    of_strides, of_sizes = divisors(strides, vector), divisors(sizes, ALIGNMENT)
    if not like_cutile and aligned and ndim > 1 and strides.count({1}) == 1:
        # One number serves all the axes, so that there are few kinds of array to compile for.
        row = strides.index({1})
        common = math.gcd(vector, *set().union(*strides[:row], *strides[row + 1 :]))
        of_strides = [known if axis == row else max(known, common) for axis, known in enumerate(of_strides)]
        of_sizes[row] = max(of_sizes[row], math.gcd(common, *sizes[row]))

    return ArrayConstraint(
        dtype,
        ndim,
        index_dtype=hint.index_dtype,
        stride_lower_bound_incl=0,
        alias_groups=(),
        may_alias_internally=any(overlaps_itself(*layout) for layout in layouts),
        stride_constant=_constants("stride", strides, hint.static_stride_dims, specialised),
        shape_constant=_constants("size", sizes, hint.static_shape_dims, specialised and unit_sizes),
        stride_divisible_by=of_strides,
        shape_divisible_by=of_sizes,
        base_addr_divisible_by=ALIGNMENT if aligned else 1,
    )


def _constants(what: str, axes: list[set[int]], static: tuple[int, ...], find_ones: bool) -> list[int | None]:
    """The annotated axes if there are any; otherwise those that are 1."""
    if not static:
        return [1 if find_ones and axis == {1} else None for axis in axes]
    try:
        chosen = static_axes(static, len(axes))
    except TypeError as error:
        raise ValueError(f"does not fit: {error}") from None
    for axis in chosen:
        if len(axes[axis]) > 1:
            raise ValueError(
                f"is annotated with a static {what} on axis {axis}, but has {sorted(axes[axis])}"
            )
    return [min(values) if axis in chosen else None for axis, values in enumerate(axes)]
