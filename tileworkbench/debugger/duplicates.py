"""Finds a store that sends different values of one tile to one element."""

from __future__ import annotations

import numpy as np

from ..interpreter import Batch, Context
from ..interpreter.access import Access, Part
from ..ir import Op
from ..ir.numerics import to_bits
from .findings import Finding, loc_of
from .places import access_element, subscript

_FIX = (
    "To combine the values, use an atomic such as ct.atomic_add; "
    "otherwise mask off all but one of the elements that share an index."
)


def duplicate(op: Op, batch: Batch, access: Access, context: Context) -> Finding | None:
    """The finding of a plain store, if it has one. Equal values give the same result in any order."""
    for part in access.parts:
        if part.partition is None and (pair := _clash(op, batch, access, part)):
            first, second = (access_element(access, part, where) for where in pair)
            target = subscript(part.region, int(part.offsets()[pair[0]]) * access.width)
            problem = (
                f"This store has duplicate indices: elements {list(first)} and {list(second)} of the tile "
                f"differ and both go to {target}, so which of them stays is undefined"
            )
            block = context.position(batch.blocks[access.lanes(part)[pair[0][0]]])
            return Finding("race", loc_of(op), problem, _FIX, block, second)
    return None


def _clash(op: Op, batch: Batch, access: Access, part: Part) -> list[tuple[int, ...]]:
    """Two places in the part that one block fills differently, though they are one element."""
    offsets = part.offsets()
    lanes = access.lanes(part).astype(np.int64).reshape(-1, *[1] * len(part.extents))
    keys = (lanes * 2 * part.region.length + offsets).reshape(-1)
    if (keys[1:] > keys[:-1]).all():
        return []
    order = np.argsort(keys, kind="stable")
    bits = access.boxes(to_bits(batch.values[op["value"]], access.element))[part.key].reshape(-1)[order]
    keys = keys[order]
    clashes = np.flatnonzero((keys[1:] == keys[:-1]) & (bits[1:] != bits[:-1]))
    pair = order[clashes[0] :][:2] if len(clashes) else ()
    return [tuple(map(int, np.unravel_index(flat, offsets.shape))) for flat in pair]
