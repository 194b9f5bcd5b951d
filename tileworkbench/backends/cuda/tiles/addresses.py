"""Turns each access through a view into one through a tile of pointers and a mask."""

import math
from typing import NamedTuple

from ....ir import Function, Op, Trait, Value, ops, types
from ....ir.errors import TileUnsupportedFeatureError
from ....ir.rewriter import Replacement, Rewriter, rewrite, rule
from ....passes import Context, Pass
from ....passes.cleanup import clean_up
from ..layouts.relations import made_by
from .shapes import both, counting, join_bits, resized, split_bits, stretched

# Undetermined padding is zero, as TMA makes it: published kernels rely on that.
_PADDING = {None: 0, "zero": 0, "neg_zero": -0.0, "nan": math.nan, "pos_inf": math.inf, "neg_inf": -math.inf}
_WIDE = types.tile(types.i64)


def is_tile_of_view(pointers: Value, function: Function) -> bool:
    """Whether these pointers are a scalar plus a multiple of each coordinate, and reach no element twice."""
    op = function.definitions.get(pointers)
    return op is not None and made_by(op) == address_elements.name


class _Axis(NamedTuple):
    """One axis of a tile in its array. `size` and `stride` are int64, and `step` is between two tiles."""

    size: Value
    stride: Value
    extent: int
    step: int


def _maker(view: Value, rewriter: Rewriter) -> Op:
    """The `make_tensor_view` behind a view."""
    op = rewriter.definition(view)
    assert op is not None
    return op if op.spec is ops.make_tensor_view else _maker(op["source"], rewriter)


def _is_derived(x: Value, rewriter: Rewriter) -> bool:
    op = rewriter.definition(x)
    return op is not None and (op.spec is not ops.assume or _is_derived(op["source"], rewriter))


def _axes(view: Value, rewriter: Rewriter) -> list[_Axis]:
    maker, type = _maker(view, rewriter), view.type
    tensor, given = maker.result.type, iter(maker.operands[1:])

    def field(number: int | None, is_size: bool) -> Value:
        """Strides are never negative. The size of a slice that ends before it starts is taken as 0."""
        if number is not None:
            return rewriter.constant(number, _WIDE)
        x = next(given)
        x = (
            rewriter.emit(ops.maxi, x, rewriter.constant(0, x.type))
            if is_size and _is_derived(x, rewriter)
            else x
        )
        return resized(rewriter, x, types.i64, "unsigned")

    fields = [field(n, True) for n in tensor.shape] + [field(n, False) for n in tensor.strides]
    rank = len(tensor.shape)
    extents = getattr(type, "tile_shape", (1,) * rank)
    steps = extents if isinstance(type, types.PartitionView) else getattr(type, "steps", (1,) * rank)
    order = getattr(type, "dim_map", range(rank))
    return [
        _Axis(fields[k], fields[rank + k], extent, step) for k, extent, step in zip(order, extents, steps)
    ]


def _tiles(size: Value, step: int, rewriter: Rewriter) -> Value:
    """How many tiles start inside an axis."""
    padded = rewriter.emit(ops.addi, size, rewriter.constant(step - 1, size.type))
    return rewriter.emit(ops.divi, padded, rewriter.constant(step, size.type), signedness="unsigned")


@rule(ops.get_tensor_shape, ops.get_index_space_shape)
def count_tiles(op: Op, rewriter: Rewriter) -> Replacement:
    rewriter.note("")
    return [
        resized(rewriter, _tiles(axis.size, axis.step, rewriter), result.type.element)
        for axis, result in zip(_axes(op["source"], rewriter), op.results)
    ]


def _inside(index: Value, start: Value, axis: _Axis, rewriter: Rewriter) -> Value:
    """Which of a tile's positions along an axis lie in the array. A tile that starts outside has none."""
    left = size = resized(rewriter, axis.size, start.type.element)
    if rewriter.number(index) != 0:
        index, tiles = resized(rewriter, index, start.type.element), _tiles(size, axis.step, rewriter)
        begins = rewriter.compare("less_than", index, tiles, signedness="unsigned")
        if axis.extent == 1:
            return begins
        left = rewriter.select(begins, rewriter.emit(ops.subi, size, start), rewriter.constant(0, size.type))
    if left.type == _WIDE:
        left = rewriter.emit(ops.mini, left, rewriter.constant(axis.extent, _WIDE))
    limits = stretched(rewriter, resized(rewriter, left, types.i32), (axis.extent,))
    return rewriter.compare("less_than", counting(rewriter, axis.extent), limits)


def _pointers(op: Op, base: Value, axes: list[_Axis], rewriter: Rewriter) -> tuple[Value, Value | None]:
    shape, maker = tuple(axis.extent for axis in axes), _maker(op["view"], rewriter)
    narrow = all(field.type.element.bits <= 32 for field in maker.operands[1:]) and all(
        size is None or size < 1 << 31 for size in maker.result.type.shape
    )
    sparse = isinstance(op["view"].type, types.GatherScatterView)
    terms, mask, corner = [], None, rewriter.constant(0, _WIDE)
    for k, (axis, index) in enumerate(zip(axes, op["index"])):
        start = first = resized(
            rewriter,
            index,
            types.i32 if narrow and not sparse and index.type.element.bits <= 32 else types.i64,
        )
        flat = (axis.extent,)
        if not sparse:
            # Where this wraps round, the tile is outside the array, and its addresses are not used.
            first = rewriter.emit(ops.muli, start, rewriter.constant(axis.step, start.type))
            start = resized(rewriter, first, types.i64, "unsigned")
        positions = start if index.type.shape else counting(rewriter, axis.extent, types.i64)
        if not index.type.shape:
            corner = rewriter.emit(ops.addi, corner, rewriter.emit(ops.muli, start, axis.stride))
        if axis.extent > 1 or index.type.shape:
            moves = rewriter.emit(ops.muli, positions, stretched(rewriter, axis.stride, flat))
            terms.append(stretched(rewriter, moves, shape, k))
        if sparse:
            if not index.type.shape:
                positions = rewriter.emit(ops.addi, positions, stretched(rewriter, start, flat))
            limits = stretched(rewriter, axis.size, flat)
            inside = rewriter.compare("less_than", positions, limits, signedness="unsigned")
        elif op["inbounds"] and op["inbounds"][k]:
            continue
        else:
            inside = _inside(index, first, axis, rewriter)
        mask = both(rewriter, mask, stretched(rewriter, inside, shape, k))
    pointers = stretched(rewriter, rewriter.emit(ops.offset, base, corner), shape)
    for term in terms:
        pointers = rewriter.emit(ops.offset, pointers, term)
    return pointers, mask


def _in_bytes(op: Op, axes: list[_Axis], rewriter: Rewriter) -> tuple[list[_Axis], int]:
    """The axes of an array of 4-bit elements, read as bytes; and the one along which a byte holds two."""
    view = op["view"].type
    strides = [view.tensor.strides[k] for k in getattr(view, "dim_map", ())]
    paired = next((k for k, stride in enumerate(strides) if stride == 1 and axes[k].extent > 1), None)
    if paired is None or axes[paired].step % 2:
        raise TileUnsupportedFeatureError(
            "A tile of 4-bit elements must cover whole bytes of its array", op.loc
        )
    one = rewriter.constant(1, _WIDE)
    return [
        _Axis(rewriter.emit(ops.shri, axis.size, one), axis.stride, axis.extent // 2, axis.step // 2)
        if k == paired
        else axis._replace(stride=rewriter.emit(ops.shri, axis.stride, one))
        for k, axis in enumerate(axes)
    ], paired


def _access(op: Op, rewriter: Rewriter) -> Replacement:
    rewriter.note("")
    base, axes, paired = _maker(op["view"], rewriter)["base"], _axes(op["view"], rewriter), None
    element, value = base.type.element.pointee, op.get("value")
    padding = _PADDING[op["view"].type.padding]
    if element.bits == 4:
        axes, paired = _in_bytes(op, axes, rewriter)
        base = rewriter.emit(ops.ptr_to_ptr, base, type=types.tile(types.Pointer(types.i8)))
        value, padding = (
            value and join_bits(rewriter, value, types.i8, paired),
            0x88 * (math.copysign(1, padding) < 0),
        )
    pointers, mask = _pointers(op, base, axes, rewriter)
    moved = types.tile(base.type.element.pointee, pointers.type.shape)
    fields = {"mask": mask, **{name: op[name] for name in ("token", "order", "scope")}}
    if op.spec.has(Trait.WRITES) and op.spec.has(Trait.READS):
        updated = rewriter.op(
            ops.atomic_rmw_tko, (moved, *op.results), pointers, value, mode=op["mode"], **fields
        )
        return updated.results[1]
    if op.spec.has(Trait.WRITES):
        return rewriter.op(ops.store_ptr_tko, op.results, pointers, value, **fields)
    fill = mask and rewriter.constant(padding, moved)
    if paired is None:
        return rewriter.op(ops.load_ptr_tko, op.results, pointers, padding=fill, **fields)
    pairs, token = rewriter.op(
        ops.load_ptr_tko, (moved, types.token), pointers, padding=fill, **fields
    ).results
    return split_bits(rewriter, pairs, element, paired), token


_VIEW_ACCESSES = [
    spec for spec in ops.BY_NAME.values() if "view" in spec.position and spec.opcode is not None
]


@rule(*_VIEW_ACCESSES)
def address_elements(op: Op, rewriter: Rewriter) -> Replacement:
    return None if isinstance(op["view"].type, types.GatherScatterView) else _access(op, rewriter)


@rule(*_VIEW_ACCESSES)
def address_chosen_elements(op: Op, rewriter: Rewriter) -> Replacement:
    return _access(op, rewriter)


def address(function: Function, context: Context) -> Function:
    rules = [address_elements, address_chosen_elements, count_tiles]
    return clean_up(rewrite(function, rules, context.remarks), Context())


PASS = Pass("addresses", "Gives every element of a load or store its own address and mask.", address)
