"""Writes constant sizes and strides into the types of views, which is where `tileiras` looks for them."""

import dataclasses
from collections.abc import Sequence

from ..ir import Op, Trait, Value, ops, types
from ..ir.rewriter import Replacement, Rewriter, rule
from .base import Pass

_ALIGNED_BITS = 128


def _extents(
    static: Sequence[int | None], operands: Sequence[Value], rewriter: Rewriter
) -> list[int | Value]:
    """Per axis, a number if a type can hold it, else the operand."""
    remaining = iter(operands)
    extents = [next(remaining) if extent is None else extent for extent in static]
    numbers = [rewriter.number(extent) if isinstance(extent, Value) else extent for extent in extents]
    return [int(number) if number and number > 0 else extent for number, extent in zip(numbers, extents)]


def _static(extents: Sequence[int | Value]) -> tuple[int | None, ...]:
    return tuple(None if isinstance(extent, Value) else extent for extent in extents)


def _dynamic(extents: Sequence[int | Value]) -> list[Value]:
    return [extent for extent in extents if isinstance(extent, Value)]


@rule(ops.make_tensor_view)
def static_extents(op: Op, rewriter: Rewriter) -> Replacement:
    old = op.result.type
    shape = _extents(old.shape, op["shape"], rewriter)
    strides = _extents(old.strides, op["strides"], rewriter)
    if (_static(shape), _static(strides)) == (old.shape, old.strides):
        return None
    for axis, (size, stride) in enumerate(zip(shape, strides)):
        if size == 1 and (stride == 1 or isinstance(stride, Value)):
            # No address depends on this stride. Were it 1, the axis could be taken for the contiguous one;
            # were it unknown, it would hide the alignment of the others.
            strides[axis] = rewriter.constant(_ALIGNED_BITS // old.element.bits, op.operands[1].type)
    new = types.TensorView(old.element, _static(shape), _static(strides))
    rewriter.note(f"The array's type becomes {new}")
    return op.replace(shape=_dynamic(shape), strides=_dynamic(strides), results=[Value(new, op.result.name)])


@rule(*(spec for spec in ops.having(Trait.VIEWS) if spec is not ops.make_tensor_view))
def retype_view(op: Op, rewriter: Rewriter) -> Replacement:
    tensor = op["source"].type
    if tensor == op.result.type.tensor:
        return None
    rewriter.note("")
    return op.replace(results=[Value(dataclasses.replace(op.result.type, tensor=tensor), op.result.name)])


PASS = Pass.from_rules(
    "static-views",
    "Writes constant sizes and strides into the types of views, where the back end looks for them.",
    static_extents,
    retype_view,
)
