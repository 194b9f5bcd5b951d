"""Views of arrays, and the elements that a tile index selects from one.

A view of any kind is held as one row of integers per lane: the pointer, the sizes, the strides.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ir import Op, types
from ..ir.numerics import Array, held_dtype
from .access import Access, Part, Partition, runs, verb
from .batch import Batch, first_true
from .context import Context, Step
from .faults import Fault, TileOutside
from .memory import TAG_SHIFT
from .pointers import through_pointers


def _columns(scalars: Sequence[Array], lanes: int = 1) -> Array:
    """Batched integer scalars side by side."""
    table = np.empty((max([lanes, *map(len, scalars)]), len(scalars)), np.int64)
    for column, x in enumerate(scalars):
        table[:, column] = x
    return table


def make_tensor_view(op: Op) -> Step:
    type = op.result.type
    operands = iter(op.operands[1:])
    fields = [op["base"], *(next(operands) if n is None else n for n in type.shape + type.strides)]
    static = {n: np.array([n]) for n in fields if isinstance(n, int)}

    def step(batch: Batch, context: Context) -> None:
        view = _columns([static[f] if isinstance(f, int) else batch.values[f] for f in fields])
        batch.values[op.result] = view[:1] if len(view) > 1 and (view == view[0]).all() else view

    return step


def view_shape(op: Op) -> Step:
    """`get_tensor_shape` and `get_index_space_shape`."""
    type = op.operands[0].type
    rank = len(op.results)
    order = getattr(type, "dim_map", range(rank))
    steps = type.tile_shape if isinstance(type, types.PartitionView) else getattr(type, "steps", (1,) * rank)

    def step(batch: Batch, context: Context) -> None:
        view = batch.values[op.operands[0]]
        for result, axis, n in zip(op.results, order, steps):
            batch.values[result] = (-(-view[:, 1 + axis] // n)).astype(held_dtype(result.type.element))

    return step


def setting(op: Op, name: str) -> Any:
    """How an access cuts or pads its view: a surface op says so itself, any other in the view's type."""
    view = op["view"].type
    return op.get(name) if isinstance(view, types.TensorView) else getattr(view, name, None)


def _lies_inside(part: Part, width: int) -> bool:
    below, above = part.reach()
    if int(part.origins.min()) < below or int(part.origins.max()) + above >= part.region.length // width:
        return False
    return part.region.dense or bool(part.region.covers(part.offsets() * width, width).all())


class Tiling:
    """How a load, store or atomic cuts its view into tiles. All axes are in the tile's order."""

    def __init__(self, op: Op) -> None:
        self.op = op
        tile = (op.get("value") or op.result).type
        self.element, self.shape = tile.element, tile.shape
        view = op["view"].type
        rank = len(self.shape)

        self.sparse = isinstance(view, types.GatherScatterView)
        self.order = np.array(setting(op, "dim_map") or range(rank), np.intp)
        self.steps = np.array(setting(op, "steps") or self.shape, np.int64)
        self.sizes = np.array(self.shape, np.int64)
        self.adjacent = rank > 0 and (self.steps == self.sizes).all()
        self.unchecked = np.array(op["inbounds"], bool) if any(op["inbounds"]) else None

    def access(self, batch: Batch, context: Context, lanes: int) -> Access:
        """The access of a batch, with at least `lanes` lanes."""
        view = batch.values[self.op["view"]]
        rank = len(self.shape)
        sizes, strides = view[:, 1 + self.order], view[:, 1 + rank + self.order]
        indices = [batch.values[value] for value in self.op["index"]]
        lanes = max([lanes, len(view), *map(len, indices)])
        if self.sparse:
            positions = [
                x if x.ndim == 2 else x[:, None].astype(np.int64) + np.arange(n)
                for x, n in zip(indices, self.shape)
            ]
            return self._by_element(batch, context, lanes, view[:, 0], sizes, strides, positions)

        index = _columns(indices, lanes)
        outside = (index < 0) | (index > (sizes - 1) // self.steps)
        starts = index * self.steps
        extents = np.minimum(sizes - starts, self.sizes)
        failed = None
        if outside.any():
            self._report_outside(batch, context, index, sizes, outside)
            failed = outside.any(axis=1)
            extents[failed] = 0
        if self.unchecked is not None and (cut := (extents < self.sizes) & self.unchecked & ~outside).any():
            self._report_unchecked(batch, context, starts, sizes, cut)
            failed = cut.any(axis=1) | outside.any(axis=1)

        access = self._by_box(context, view, strides, index, extents)
        if access is None:
            positions = [
                np.where(np.arange(n) < extents[:, [axis]], starts[:, [axis]] + np.arange(n), -1)
                for axis, n in enumerate(self.shape)
            ]
            access = self._by_element(batch, context, lanes, view[:, 0], sizes, strides, positions)
        if failed is not None:
            access.fail(np.flatnonzero(failed.repeat(access.count // lanes)))
        return access

    def _by_box(
        self, context: Context, view: Array, strides: Array, index: Array, extents: Array
    ) -> Access | None:
        """The quick way, a box per lane; `None` unless every box plainly lies in its array."""
        if self.element.bits == 4:
            return None
        access = Access(self.element, (len(index), *self.shape), self.shape)
        rank, width, shared = len(self.shape), access.width, len(view) == 1
        corners = view[:, 0] + (index * self.steps * strides).sum(axis=1) * width
        for rows in runs(extents if shared else np.hstack([extents, strides, view[:, :1] >> TAG_SHIFT])):
            first = 0 if isinstance(rows, slice) else rows[0]
            if 0 in (extent := tuple(extents[first].tolist())):
                continue
            own = 0 if shared else first
            base, *fields = view[own].tolist()
            region = context.memory.region(base >> TAG_SHIFT)
            if region is None or not (region.writeable or verb(self.op) == "load"):
                return None
            offsets = corners[rows] - region.origin
            part = Part(region, rows, offsets // width, extent, tuple(strides[own].tolist()))
            layout = shared and region.layout_of(base - region.origin, fields[:rank], fields[rank:], width)
            if not layout and ((offsets % width).any() or not _lies_inside(part, width)):
                return None
            if layout and layout.distinct and self.adjacent:
                part.partition = Partition(layout, tuple(self.order.tolist()), self.shape)
                part.tiles = index[rows]
            access.parts.append(part)
        return access

    def _by_element(
        self,
        batch: Batch,
        context: Context,
        lanes: int,
        base: Array,
        sizes: Array,
        strides: Array,
        positions: Sequence[Array],
    ) -> Access:
        """The general way: a pointer per element, from each lane's positions along each axis."""
        rank = len(self.shape)
        offsets = np.zeros((lanes, *[1] * rank), np.int64)
        mask = np.ones(offsets.shape, bool)
        for axis, position in enumerate(positions):
            along = (-1, *(n if other == axis else 1 for other, n in enumerate(self.shape)))
            offsets = offsets + (position * strides[:, [axis]]).reshape(along)
            mask = mask & ((position >= 0) & (position < sizes[:, [axis]])).reshape(along)
        halves = offsets & 1 if self.element.bits == 4 else None
        offsets = offsets >> 1 if self.element.bits == 4 else offsets * types.bytes_of(self.element)
        pointers = base.reshape(-1, *[1] * rank) + offsets
        return through_pointers(self.op, batch, context, self.element, pointers, mask, halves)

    def _array_name(self, batch: Batch, context: Context, lane: int) -> str:
        base = int(batch.spread(batch.values[self.op["view"]])[lane, 0])
        region = context.memory.region(base >> TAG_SHIFT)
        return f"`{region.name}`" if region else "its array"

    def _report_outside(
        self, batch: Batch, context: Context, index: Array, sizes: Array, outside: Array
    ) -> None:
        # TMA computes a tile's place in 32 bits, where it may wrap round into the array.
        wrapped = (index * self.steps).astype(np.int32)
        hits = ((wrapped > -self.sizes) & (wrapped < sizes)).all(axis=1, keepdims=True)
        wraps = outside & hits & (wrapped != index * self.steps)
        lane, (axis,) = first_true(wraps if wraps.any() else outside)
        size, step, wrong = (
            int(batch.spread(sizes)[lane, axis]),
            int(self.steps[axis]),
            int(index[lane, axis]),
        )
        count = max(-(-size // step), 0)
        problem = (
            f"This {verb(self.op)} is out of bounds: tile index {wrong} on axis {axis} lies wholly outside "
            f"{self._array_name(batch, context, lane)}, where {size} elements make {count} "
            f"tile{'s' * (count != 1)} of {step}"
        )
        if wraps.any():
            problem += ", and so far outside that a GPU may wrap round into the array"
        if step > 1 and wrong > 0 and not (index[:, axis] % step).any():
            fix = (
                f"An index counts tiles, not elements: if {wrong} is an element offset, "
                f"pass {wrong // step}, without multiplying by the tile's size."
            )
        else:
            fix = (
                f"An index counts tiles: keep it from 0 to below {count}, and check the grid and loop limits."
            )
        element = (0,) * len(self.shape)
        block, culprit = context.position(batch.blocks[lane]), self.op["index"][axis]
        kind = TileOutside if self.unchecked is None and not wraps.any() else Fault
        context.monitor.fault(kind("out-of-bounds", self.op, problem, fix, block, element, culprit), batch)

    def _report_unchecked(
        self, batch: Batch, context: Context, starts: Array, sizes: Array, cut: Array
    ) -> None:
        lane, (axis,) = first_true(cut)
        size, start = int(batch.spread(sizes)[lane, axis]), int(starts[lane, axis])
        problem = (
            f"This {verb(self.op)} is out of bounds: with check_bounds=False it covers elements {start} to "
            f"{start + self.shape[axis] - 1} on axis {axis} of {self._array_name(batch, context, lane)}, "
            f"which has {size}"
        )
        fix = "Drop check_bounds=False, or make the array's size a multiple of the tile's."
        element = tuple(size - start if other == axis else 0 for other in range(len(self.shape)))
        context.fault("out-of-bounds", self.op, batch, lane, problem, fix, element)
