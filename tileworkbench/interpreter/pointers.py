"""Accesses through a tile of pointers, each checked against the arrays."""

import numpy as np

from ..ir import Op, types
from ..ir.numerics import Array
from .access import ALL, Access, Part, runs, verb
from .batch import Batch, first_true
from .context import Context
from .memory import TAG_SHIFT, Region


def through_pointers(
    op: Op,
    batch: Batch,
    context: Context,
    element: types.Scalar,
    pointers: Array,
    mask: Array | None,
    halves: Array | None = None,
) -> Access:
    """The access through a tile of pointers. For 4-bit elements, `halves` says which half of each byte."""
    access = Access(element, pointers.shape, ())
    flat = pointers.reshape(-1)
    active: Array | slice = ALL if mask is None or mask.all() else np.flatnonzero(access.boxes(mask))
    flat = flat[active]
    if not len(flat):
        return access
    lowest, highest = int(flat.min()), int(flat.max())
    for group in [ALL] if lowest >> TAG_SHIFT == highest >> TAG_SHIFT else runs(flat[:, None] >> TAG_SHIFT):
        rows = active if group is ALL else np.arange(access.count)[active][group]
        region = context.memory.region(int(flat[group][0]) >> TAG_SHIFT)
        offsets = flat[group] - (region.origin if region else 0)
        if region is None or not (region.writeable or verb(op) == "load"):
            inside = np.zeros(len(offsets), bool)
        elif (
            region.dense
            and lowest >= region.origin
            and highest + access.width <= region.origin + region.length
        ):
            inside = np.ones(len(offsets), bool)
        else:
            inside = region.covers(offsets, access.width)
        if np.bitwise_or.reduce(offsets) % access.width:
            inside &= offsets % access.width == 0
        if not inside.all():
            rows = np.arange(access.count)[rows]
            _report_stray(op, batch, context, access, region, rows[~inside], int(offsets[inside.argmin()]))
            rows, offsets = rows[inside], offsets[inside]
        if region and len(offsets):
            origins = offsets >> access.width.bit_length() - 1
            if element.bits == 4:
                origins = 2 * origins + (0 if halves is None else access.boxes(halves)[rows])
            access.parts.append(Part(region, rows, origins))
    return access


def _report_stray(
    op: Op, batch: Batch, context: Context, access: Access, region: Region | None, rows: Array, offset: int
) -> None:
    access.fail(rows)
    stray = np.zeros(access.count, bool)
    stray[rows[0]] = True
    lane, element = first_true(stray.reshape(access.shape))
    if region is None:
        problem = f"This {verb(op)} goes to an address that is in none of the arguments"
        fix = "Check how its index is computed."
    elif not region.writeable and verb(op) != "load":
        problem = f"This {verb(op)} writes to `{region.name}`, which is read-only"
        fix = "Pass a writeable copy."
    else:
        layout = region.layouts[region.name]
        problem = (
            f"This {verb(op)} is out of bounds: it goes {(offset - layout.base) // access.width} elements "
            f"from the start of `{region.name}`, whose shape is {layout.array.shape}"
        )
        fix = (
            "Keep its indices, and the limits of any slice, inside the array; "
            "or leave check_bounds on, or mask off the elements past the edge."
        )
    context.fault("out-of-bounds", op, batch, lane, problem, fix, element)
