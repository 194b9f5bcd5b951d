"""Reading and writing single elements: gather, scatter and raw memory."""

from dataclasses import dataclass
from typing import Any

from ...ir import OpSpec, Value, ops, types
from ...language import dtypes as dt
from ...language.dtypes import DType
from ..emitter import Emitter
from ..values import Array, RawArrayMemory, Tile
from . import arguments
from .access import hints, memory_op
from .arguments import Operand, Shape, dtype_of, operand, shape_of
from .arithmetic import ADD, AND, LT, MUL
from .conversion import cast, check_storable, coerce, common_shape, stretched
from .declare import builtin, method


@dataclass(frozen=True)
class Elements:
    """A tile of pointers into an array, and the mask of those to use."""

    cx: Emitter
    dtype: DType
    pointers: Value
    mask: Value | None

    @property
    def shape(self) -> Shape:
        return self.pointers.type.shape

    def each(self, value: Any, what: str) -> Value:
        """`value` as one element of the array's dtype per pointer."""
        return coerce(self.cx, check_storable(value, self.dtype, what), self.dtype, self.shape, what)

    def read(self, spec: OpSpec, **fields: Any) -> Tile:
        type = types.tile(self.dtype.element, self.shape)
        return Tile(
            self.cx, self.dtype, memory_op(self.cx, spec, type, self.pointers, mask=self.mask, **fields)
        )

    def load(self, padding_value: Any, latency: Any) -> Tile:
        padded = self.mask is not None and padding_value is not None
        if not padded and padding_value is not None:
            check_storable(padding_value, self.dtype, "padding_value")
        padding = self.each(padding_value, "padding_value") if padded else None
        return self.read(ops.load_ptr_tko, padding=padding, hints=hints(latency))

    def store(self, value: Any, latency: Any) -> None:
        stored = self.each(value, "The stored value")
        memory_op(self.cx, ops.store_ptr_tko, None, self.pointers, stored, self.mask, hints=hints(latency))


def _positions(value: Any, what: str) -> Operand:
    if not dtype_of(operand(value, what)).is_integer:
        raise arguments.wrong(value, what, "an integer or a tile of integers")
    return value


def _elements(
    cx: Emitter, memory: Array | RawArrayMemory, offsets: Any, shape: Shape, *masks: Any
) -> Elements:
    pointers = cx.emit(ops.offset, stretched(cx, memory.base, shape), coerce(cx, offsets, dt.uint64, shape))
    combined: Any = None
    for mask in masks:
        if mask is not None:
            if dtype_of(operand(mask, "mask")) is not dt.bool_:
                raise arguments.wrong(mask, "mask", "a bool_ tile")
            mask = Tile(cx, dt.bool_, coerce(cx, mask, dt.bool_, shape, "mask"))
            combined = mask if combined is None else AND(cx, combined, mask)
    return Elements(cx, memory.dtype, pointers, None if combined is None else combined.ir())


def indexed(cx: Emitter, array: Any, indices: Any, check_bounds: Any, mask: Any = None) -> Elements:
    array = arguments.array(array)
    entries = [_positions(entry, "An index") for entry in arguments.indices(indices, array.ndim, "indices")]
    shape = common_shape(*map(shape_of, entries))
    checked = arguments.flag(check_bounds, "check_bounds")
    offsets: Any = None
    masks = []
    # A negative index becomes huge, so one comparison checks both ends.
    positions = [cast(cx, entry, dt.uint64) for entry in entries]
    for position, size, stride in zip(positions, array.shape, array.strides):
        if checked:
            masks.append(LT(cx, position, cast(cx, size, dt.uint64)))
        step = MUL(cx, position, cast(cx, stride, dt.uint64))
        offsets = step if offsets is None else ADD(cx, offsets, step)
    elements = _elements(cx, array, 0 if offsets is None else offsets, shape, *masks, mask)
    if not checked and array.ndim > 1:
        for axis, pair in enumerate(zip(positions, array.shape)):
            index, limit = (coerce(cx, x, dt.uint64, shape) for x in pair)
            cx.op(ops.promise_inside, (), index, limit, elements.mask, axis=axis)
    return elements


def at_offsets(cx: Emitter, memory: RawArrayMemory, offset: Any, mask: Any) -> Elements:
    return _elements(cx, memory, _positions(offset, "offset"), shape_of(offset), mask)


@builtin
def gather(
    cx: Emitter,
    array: Any,
    indices: Any,
    /,
    *,
    mask: Any = None,
    padding_value: Any = 0,
    check_bounds: Any = True,
    latency: Any = None,
) -> Tile:
    """The elements at `indices`: an integer tile or scalar for each axis, broadcast together.

    Where an index is negative or too large, or `mask` is false, the result is `padding_value`.
    `check_bounds=False` promises that every unmasked index is inside.

    >>> print(ct.gather(vector, ct.astile((9, 2, -1, 10), dtype=ct.int32), padding_value=-7))
    [9, 2, -7, -7]
    """
    operand(padding_value, "padding_value")
    return indexed(cx, array, indices, check_bounds, mask).load(padding_value, latency)


@builtin
def scatter(
    cx: Emitter,
    array: Any,
    indices: Any,
    value: Any,
    /,
    *,
    mask: Any = None,
    check_bounds: Any = True,
    latency: Any = None,
) -> None:
    """Writes `value` to the elements at `indices`, given as for `gather`, unless outside or masked.

    >>> ct.scatter(vector, ct.astile((3, 0), dtype=ct.int32), -1)
    >>> print(ct.load(vector, (0,), (4,)))
    [-1, 1, 2, -1]
    """
    indexed(cx, array, indices, check_bounds, mask).store(value, latency)


@method(Array)
def get_raw_memory(cx: Emitter, self: Array) -> RawArrayMemory:
    """The array's memory, addressed by element offsets from its start, ignoring its shape and strides.

    >>> print(matrix.get_raw_memory().load_offset(6))
    6
    """
    return RawArrayMemory(self.dtype, self.base)


@method(RawArrayMemory)
def load_offset(
    cx: Emitter,
    self: RawArrayMemory,
    offset: Any,
    /,
    *,
    mask: Any = None,
    padding_value: Any = 0,
    latency: Any = None,
) -> Tile:
    """The elements at these offsets, or `padding_value` where `mask` is false. Nothing checks the bounds.

    >>> print(matrix.get_raw_memory().load_offset(ct.arange(4, dtype=ct.int32) * 5))
    [0, 5, 10, 15]
    """
    return at_offsets(cx, self, offset, mask).load(padding_value, latency)


@method(RawArrayMemory)
def store_offset(
    cx: Emitter, self: RawArrayMemory, offset: Any, value: Any, /, *, mask: Any = None, latency: Any = None
) -> None:
    """Writes `value` at these offsets, where `mask` holds. Nothing checks the bounds.

    >>> matrix.get_raw_memory().store_offset(5, -1)
    >>> print(ct.gather(matrix, (1, 1)))
    -1
    """
    at_offsets(cx, self, offset, mask).store(value, latency)
