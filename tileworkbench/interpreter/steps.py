"""Turns each op that is not control flow into a step."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..ir import Function, Op, OpSpec, Trait, ops, types
from ..ir.errors import TileUnsupportedFeatureError
from ..ir.numerics import compact, held_dtype, to_bits
from . import combining, threads, transfers, views
from .batch import Batch, element_of, first_true
from .context import Context, Step

_WORTH_COMPACTING = 256


def prepare(op: Op, function: Function) -> Step:
    """The step that runs `op`. Tokens get no value: a block's ops already run in order."""
    if op.spec in _SPECIAL:
        return _SPECIAL[op.spec](op)
    if op.spec.has(Trait.COMBINES):
        return combining.combine(op, lambda inner: prepare(inner, function))
    if op.spec.has(Trait.WRITES):
        atomic = op.spec.has(Trait.READS)
        used = len(op.results) == 2 and op.result in function.users
        return transfers.atomic(op, used) if atomic else transfers.store(op)
    if op.spec.has(Trait.READS):
        return transfers.load(op)
    if op.spec.numpy:
        return _pure(op)
    if op.results and not op.regions and all(value.type == types.token for value in op.results):
        return lambda batch, context: None
    raise TileUnsupportedFeatureError(f"The interpreter cannot run {op.spec.name} here", op.loc)


def _pure(op: Op) -> Step:
    function, operands, result = op.spec.numpy, op.operands, op.result
    assert function is not None
    shape = result.type.shape

    def step(batch: Batch, context: Context) -> None:
        values = batch.values
        values[result] = function(op, *[values[operand] for operand in operands])

    def compacting_step(batch: Batch, context: Context) -> None:
        """Works once on elements that a broadcast repeats."""
        values = batch.values
        x = function(op, *[compact(values[operand]) for operand in operands])
        values[result] = x if x.shape[1:] == shape else np.broadcast_to(x, (len(x), *shape))

    large = op.spec.has(Trait.ELEMENTWISE) and result.type.size >= _WORTH_COMPACTING
    return compacting_step if large else step


def _constant(op: Op) -> Step:
    assert op.spec.numpy is not None
    with np.errstate(all="ignore"):
        tile = op.spec.numpy(op)
    return lambda batch, context: batch.values.__setitem__(op.result, tile)


def _alias(op: Op) -> Step:
    source, result = op.operands[0], op.result
    return lambda batch, context: batch.values.__setitem__(result, batch.values[source])


def _block_id(op: Op) -> Step:
    def step(batch: Batch, context: Context) -> None:
        for result, x, size in zip(op.results, context.coordinates(batch.blocks), context.grid):
            shared = size == 1 or (x == x[0]).all()
            batch.values[result] = (x[:1] if shared else x).astype(held_dtype(result.type.element))

    return step


def _grid_size(op: Op) -> Step:
    def step(batch: Batch, context: Context) -> None:
        for result, size in zip(op.results, context.grid):
            batch.values[result] = np.array([size], held_dtype(result.type.element))

    return step


def _address_cast(op: Op) -> Step:
    def step(batch: Batch, context: Context) -> None:
        convert = context.memory.pointers if op.spec is ops.int_to_ptr else context.memory.addresses
        batch.values[op.result] = convert(batch.values[op.operands[0]])

    return step


def _global(op: Op) -> Step:
    element = op.result.type.element.pointee
    initial = to_bits(np.array(op.get("value", 0), held_dtype(element), ndmin=1), element)

    def step(batch: Batch, context: Context) -> None:
        batch.values[op.result] = np.array([context.memory.variable(op["name"], initial)])

    return step


def _sub_tile(op: Op) -> Step:
    """`extract` and `insert`, with their indices checked."""
    inserts = op.spec is ops.insert
    part, whole = (op["source"], op.result) if inserts else (op.result, op["source"])
    compute = _pure(op)

    def step(batch: Batch, context: Context) -> None:
        for axis, (value, size, total) in enumerate(zip(op["indices"], part.type.shape, whole.type.shape)):
            index = batch.values[value]
            if (outside := (index < 0) | (index >= total // size)).any():
                lane, _ = first_true(outside)
                problem = (
                    f"This {op.spec.name} is out of bounds: its index on axis {axis} is "
                    f"{element_of(index, lane)}, where {total} elements make "
                    f"{total // size} sub-tiles of {size}"
                )
                fix = f"The index counts sub-tiles, not elements: keep it from 0 to below {total // size}."
                context.fault(
                    "out-of-bounds", op, batch, lane, problem, fix, (0,) * len(op["indices"]), value
                )
        compute(batch, context)

    return step


def _assert(op: Op) -> Step:
    problem = f"Assertion failed: {op['message']}" if op["message"] else "Assertion failed"
    fix = "Mend the arguments, or the code that computes the condition."

    def step(batch: Batch, context: Context) -> None:
        condition = batch.values[op["condition"]]
        if not condition.all():
            lane, element = first_true(~condition)
            context.fault("assertion", op, batch, lane, problem, fix, element)

    return step


def _print(op: Op) -> Step:
    def step(batch: Batch, context: Context) -> None:
        context.printer.print(batch.blocks, op["format"], [batch.values[value] for value in op["values"]])

    return step


_SPECIAL: dict[OpSpec, Callable[[Op], Step]] = {
    ops.constant: _constant,
    ops.iota: _constant,
    **dict.fromkeys(ops.having(Trait.ASSUMES | Trait.VIEWS), _alias),
    ops.make_tensor_view: views.make_tensor_view,
    ops.get_tensor_shape: views.view_shape,
    ops.get_index_space_shape: views.view_shape,
    ops.get_tile_block_id: _block_id,
    ops.get_num_tile_blocks: _grid_size,
    ops.int_to_ptr: _address_cast,
    ops.ptr_to_int: _address_cast,
    ops.get_global: _global,
    ops.extract: _sub_tile,
    ops.insert: _sub_tile,
    ops.assert_: _assert,
    ops.promise_inside: lambda op: lambda batch, context: None,
    ops.print_tko: _print,
    **threads.STEPS,
}
