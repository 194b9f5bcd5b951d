"""Atomic updates, through indices, raw offsets and tiled views."""

from dataclasses import dataclass
from typing import Any

from ...ir import ops
from ...ir.errors import TileTypeError
from ...language import dtypes as dt
from ...language.dtypes import DType
from ...language.modes import MemoryOrder, MemoryScope
from ..emitter import Emitter
from ..values import RawArrayMemory, Tile, TiledView
from . import access
from .arguments import operand
from .arrays import view_value
from .conversion import check_storable, coerce, reshaped
from .declare import Function, builtin, method
from .pointers import Elements, at_offsets, indexed

_INTEGERS = (dt.int32, dt.int64, dt.uint32, dt.uint64)
_WORDS = (*_INTEGERS, dt.float32, dt.float64)
_ORDER, _SCOPE = MemoryOrder.ACQ_REL, MemoryScope.DEVICE


def _require(dtype: DType, offered: tuple[DType, ...], name: str) -> None:
    if dtype not in offered:
        raise TileTypeError(f"An atomic {name} works on {', '.join(map(str, offered))}, not on {dtype}")


def _ordering(memory_order: Any, memory_scope: Any) -> dict[str, Any]:
    return access.ordering(memory_order, memory_scope, (MemoryOrder.WEAK,), "an atomic")


@dataclass(frozen=True)
class _Update:
    name: str
    action: str
    result: int
    """What the manual's example leaves when it updates a 6 with a 3."""
    dtypes: tuple[DType, ...] = _INTEGERS

    def mode(self, dtype: DType, update: Any) -> str:
        _require(dtype, self.dtypes, self.name)
        if (
            self.name in ("and", "or", "xor")
            and isinstance(operand(update), Tile)
            and update.dtype is not dtype
        ):
            raise TileTypeError(
                f"An atomic {self.name} needs an update of the array's {dtype}, not {update.dtype}"
            )
        if self.name in ("max", "min") and not dtype.signed:
            return f"u{self.name}"
        return "addf" if self.name == "add" and dtype.is_float else self.name

    def apply(self, elements: Elements, update: Any, memory_order: Any, memory_scope: Any) -> Tile:
        mode, value = self.mode(elements.dtype, update), elements.each(update, "The update")
        return elements.read(
            ops.atomic_rmw_tko, value=value, mode=mode, **_ordering(memory_order, memory_scope)
        )

    def doc(self, where: str, call: str, old: str = "6 ") -> str:
        example = (
            f">>> print({call}, ct.gather(vector, 6))"
            if old
            else f">>> {call}\n>>> print(ct.gather(vector, 6))"
        )
        return f"Atomically {self.action}, {where}.\n\n{example}\n{old}{self.result}"


def _declare(update_kind: _Update) -> Function:
    """Declares one kind of update in all its forms, and gives the form that takes indices."""

    def by_index(
        cx: Emitter,
        array: Any,
        indices: Any,
        update: Any,
        /,
        *,
        check_bounds: Any = True,
        memory_order: Any = _ORDER,
        memory_scope: Any = _SCOPE,
    ) -> Tile:
        return update_kind.apply(
            indexed(cx, array, indices, check_bounds), update, memory_order, memory_scope
        )

    def by_offset(
        cx: Emitter,
        self: RawArrayMemory,
        offset: Any,
        update: Any,
        /,
        *,
        mask: Any = None,
        memory_order: Any = _ORDER,
        memory_scope: Any = _SCOPE,
    ) -> Tile:
        return update_kind.apply(at_offsets(cx, self, offset, mask), update, memory_order, memory_scope)

    def by_tile(cx: Emitter, self: TiledView, index: Any, update: Any, /) -> None:
        mode, position = update_kind.mode(self.dtype, update), access.tile_index(cx, self.array, index)
        value = coerce(cx, check_storable(update, self.dtype, "The update"), self.dtype, self.tile_shape)
        view = view_value(cx, self)
        value = reshaped(cx, value, view.type.tile_shape)
        ordering = _ordering(MemoryOrder.RELAXED, _SCOPE)
        access.memory_op(cx, ops.atomic_red_view_tko, None, view, position, value, mode=mode, **ordering)

    kind, doc = update_kind.name, update_kind.doc
    name = f"atomic_{kind}_offset"
    call = f"vector.get_raw_memory().{name}(6, 3)"
    method(RawArrayMemory, name=name, doc=doc("at each offset, and gives the old values", call))(by_offset)
    if kind != "xchg":
        name = f"atomic_store_{kind}"
        call = f"vector.tiled_view((2,)).{name}((3,), 3)"
        method(TiledView, name=name, doc=doc("over the tile at `index`, in relaxed order", call, ""))(by_tile)
    where = "at each of `indices` (given as for `gather`), and gives the old values"
    return builtin(by_index, name=f"atomic_{kind}", doc=doc(where, f"ct.atomic_{kind}(vector, 6, 3)"))


atomic_xchg = _declare(_Update("xchg", "writes `update`", 3, _WORDS))
atomic_add = _declare(_Update("add", "adds `update`", 9, (*_WORDS, dt.float16, dt.bfloat16)))
atomic_max = _declare(_Update("max", "keeps the larger of an integer and `update`", 6))
atomic_min = _declare(_Update("min", "keeps the smaller of an integer and `update`", 3))
atomic_and = _declare(_Update("and", "clears the bits that `update` lacks", 2))
atomic_or = _declare(_Update("or", "sets the bits that `update` has", 7))
atomic_xor = _declare(_Update("xor", "flips the bits that `update` has", 5))


def _compare_and_swap(elements: Elements, expected: Any, desired: Any, *ordering: Any) -> Tile:
    _require(elements.dtype, _WORDS, "compare-and-swap")
    values = {"expected": elements.each(expected, "expected"), "value": elements.each(desired, "desired")}
    return elements.read(ops.atomic_cas_tko, **values, **_ordering(*ordering))


@builtin
def atomic_cas(
    cx: Emitter,
    array: Any,
    indices: Any,
    expected: Any,
    desired: Any,
    /,
    *,
    check_bounds: Any = True,
    memory_order: Any = _ORDER,
    memory_scope: Any = _SCOPE,
) -> Tile:
    """Atomically writes `desired` at those of `indices` that hold `expected`, and gives the old values.

    >>> print(ct.atomic_cas(vector, 6, 6, -1), ct.gather(vector, 6))
    6 -1
    """
    return _compare_and_swap(
        indexed(cx, array, indices, check_bounds), expected, desired, memory_order, memory_scope
    )


@method(RawArrayMemory)
def atomic_cas_offset(
    cx: Emitter,
    self: RawArrayMemory,
    offset: Any,
    expected: Any,
    desired: Any,
    /,
    *,
    mask: Any = None,
    memory_order: Any = _ORDER,
    memory_scope: Any = _SCOPE,
) -> Tile:
    """Atomically writes `desired` at those offsets that hold `expected`, and gives the old values.

    >>> print(vector.get_raw_memory().atomic_cas_offset(6, 6, -1), ct.gather(vector, 6))
    6 -1
    """
    return _compare_and_swap(
        at_offsets(cx, self, offset, mask), expected, desired, memory_order, memory_scope
    )
