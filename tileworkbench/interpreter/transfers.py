"""The steps that touch memory: loads, stores and atomics, through views or pointers."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..ir import Op, Trait, ops
from ..ir.numerics import Array, representable
from . import atomics
from .access import Access
from .batch import Batch
from .context import Context, Step
from .pointers import through_pointers
from .views import Tiling, setting

# Undetermined padding reads as zero here and as garbage on a GPU; `tw.debug` finds code that relies on it.
_PADDING = {None: 0, "zero": 0, "neg_zero": -0.0, "nan": math.nan, "pos_inf": math.inf, "neg_inf": -math.inf}


def _locator(op: Op) -> Callable[[Batch, Context], Access]:
    """Finds the op's elements. Blocks that load the same tile share one lane; all else is done per block."""
    shared = not op.spec.has(Trait.WRITES) and op["order"] == "weak"
    tiling = Tiling(op) if op.get("view") else None

    def locate(batch: Batch, context: Context) -> Access:
        lanes = 1 if shared else len(batch)
        if tiling:
            access = tiling.access(batch, context, lanes)
        else:
            lanes = max(lanes, *(len(batch.values[v]) for v in op.operands if v is not op["token"]))
            pointers = batch.values[op["pointers"]]
            pointers = np.broadcast_to(pointers, (lanes, *pointers.shape[1:]))
            element = op["pointers"].type.element.pointee
            access = through_pointers(op, batch, context, element, pointers, batch.values.get(op["mask"]))
        context.monitor.accessing(op, batch, access)
        return access

    return locate


def load(op: Op) -> Step:
    locate = _locator(op)
    fill = representable(_PADDING[setting(op, "padding") if op.get("view") else None], op.result.type.element)
    padding = op["padding"] if op.spec is ops.load_ptr_tko else None

    def step(batch: Batch, context: Context) -> None:
        batch.values[op.result] = locate(batch, context).load(batch.values[padding] if padding else fill)

    return step


def store(op: Op) -> Step:
    locate = _locator(op)

    def step(batch: Batch, context: Context) -> None:
        locate(batch, context).store(batch.values[op["value"]])
        context.memory.version += 1

    return step


def atomic(op: Op, result_used: bool) -> Step:
    """Blocks take their turns in the order of their lanes, and a tile's elements in row-major order."""
    locate = _locator(op)

    def step(batch: Batch, context: Context) -> None:
        access = locate(batch, context)
        values = access.boxes(batch.values[op["value"]])
        expected = access.boxes(batch.values[op["expected"]]) if op.spec is ops.atomic_cas_tko else None
        old = np.zeros(values.shape, values.dtype) if expected is None else expected.copy()
        for part in access.parts:
            cells, offsets = part.region.cells(access.width, writing=True), part.offsets().reshape(-1)
            given = values[part.key]
            before = cells[offsets]
            seen: Array | None
            if expected is not None:
                seen = atomics.compare_and_swap(
                    cells, offsets, access.element, expected[part.key].reshape(-1), given.reshape(-1)
                )
            else:
                seen = atomics.update(
                    cells, offsets, access.element, op["mode"], given.reshape(-1), result_used
                )
            if seen is not None:
                old[part.key] = seen.reshape(given.shape)
            context.memory.version += bool((cells[offsets] != before).any())
        if len(op.results) == 2:
            batch.values[op.result] = old.reshape(access.shape)

    return step
