"""Computes on constants that have a dtype, by running the very ops that would compute at run time."""

from collections.abc import Callable

import numpy as np

from ...ir import Op, Value
from ...ir.attributes import Number
from ...ir.numerics import Array
from ...ir.semantics import evaluate
from ..emitter import Emitter
from ..values import Tile


def folded(cx: Emitter, emit: Callable[[], Tile]) -> Tile:
    """The constant scalar that `emit` computes from constants. The ops that it emits are dropped."""
    with cx.inside([]) as region:
        result = emit()
    values: dict[Value, Array] = {}
    with np.errstate(all="ignore"):
        for op in region:
            assert isinstance(op, Op)
            values[op.result] = evaluate(op, *(values[operand] for operand in op.operands))
    number: Number = values[result.ir()].item()
    if result.dtype.is_integer and not result.dtype.signed:
        number %= result.dtype.range.stop
    return Tile(cx, result.dtype, None, number)
