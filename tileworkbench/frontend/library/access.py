"""What every memory operation shares: views, hints, padding and ordering."""

from collections.abc import Sequence
from typing import Any

from ...ir import OpSpec, Value, ops, types
from ...ir.errors import TileTypeError, TileValueError
from ...language import dtypes as dt
from ...language.dtypes import DType
from ...language.modes import MemoryOrder, MemoryScope, PaddingMode
from ..emitter import Emitter
from ..values import Array
from . import arguments
from .conversion import coerce

_SCOPES = {MemoryScope.BLOCK: "tl_blk", MemoryScope.DEVICE: "device", MemoryScope.SYS: "sys"}
_P = PaddingMode
_PADDINGS = {
    dt.float8_e4m3fn: (_P.ZERO, _P.NEG_ZERO, _P.NAN),
    dt.float8_e5m3fnu: (_P.ZERO, _P.NAN),
    dt.float8_e8m0fnu: (_P.ZERO, _P.NAN),  # its zero bits stand for its smallest value
    dt.float4_e2m1fn: (_P.ZERO, _P.NEG_ZERO),
}
"""The padding values that exist in the floats that lack some."""


def memory_op(
    cx: Emitter, spec: OpSpec, loaded: types.TileType | None, *operands: Any, **attrs: Any
) -> Value:
    """Emits an op with effects, leaving its token to the ordering pass. Gives its first result."""
    cx.forbid_while_combining("loads, stores or other effects")
    return cx.op(spec, (loaded, types.token) if loaded else (types.token,), *operands, **attrs).result


def tensor_view(cx: Emitter, array: Array) -> Value:
    """Tile IR cannot cut an array of rank 0 into tiles, so that is viewed as a vector of one element."""
    sizes, strides = [size.ir() for size in array.shape], [stride.ir() for stride in array.strides]
    if not array.ndim:
        sizes = strides = [coerce(cx, 1, array.index_dtype, ())]
    dynamic = (None,) * len(sizes)
    type = types.TensorView(array.dtype.element, dynamic, dynamic)
    return cx.emit(ops.make_tensor_view, array.base, sizes, strides, type=type)


def tile_index(cx: Emitter, array: Array, index: Any) -> list[Value]:
    entries = arguments.indices(index, array.ndim) or (0,)
    return [coerce(cx, arguments.index(entry), array.index_dtype, ()) for entry in entries]


def hints(latency: Any, allow_tma: Any = None) -> Any:
    given: dict[str, int | bool] = {}
    if allow_tma is not None:
        given["allow_tma"] = arguments.flag(allow_tma, "allow_tma")
    if latency is not None:
        given["latency"] = arguments.integer(latency, "latency")
        if not 1 <= given["latency"] <= 10:
            raise TileValueError(f"latency runs from 1 to 10, not {given['latency']}")
    return {"default": given} if given else None


def padding(value: Any, dtype: DType) -> str | None:
    mode = arguments.member(value, PaddingMode, "padding_mode")
    if mode is _P.UNDETERMINED:
        return None
    offered = _PADDINGS.get(dtype, tuple(_P) if dtype.is_float else (_P.ZERO,))
    if mode not in offered:
        names = " or ".join(mode.name for mode in offered)
        raise TileTypeError(
            f"PaddingMode.{mode.name} is no value of {dtype}; pad with {names}, or mask with ct.where"
        )
    return mode.value


def inbounds(check_bounds: Any, rank: int) -> tuple[bool, ...]:
    return () if arguments.flag(check_bounds, "check_bounds") else (True,) * rank


def ordering(
    memory_order: Any, memory_scope: Any, refused: Sequence[MemoryOrder], what: str
) -> dict[str, Any]:
    """The IR attributes of an access that takes every memory order but the `refused`."""
    order = arguments.member(memory_order, MemoryOrder, "memory_order")
    scope = arguments.member(memory_scope, MemoryScope, "memory_scope")
    if order in refused:
        offered = ", ".join(other.name for other in MemoryOrder if other not in refused)
        raise TileTypeError(f"The memory_order of {what} is one of {offered}, not {order.name}")
    if order is MemoryOrder.WEAK and scope is not MemoryScope.NONE:
        raise TileTypeError("A WEAK access has no memory_scope; give it a memory_order too")
    if order is not MemoryOrder.WEAK and scope not in _SCOPES:
        raise TileTypeError(f"MemoryOrder.{order.name} needs a memory_scope of BLOCK, DEVICE or SYS")
    return {"order": order.value, "scope": _SCOPES.get(scope)}
