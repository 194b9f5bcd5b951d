"""Which arrays a pointer or view may reach. Arrays do not overlap unless the signature says that they may."""

from typing import NamedTuple

from ..ir import Op, Trait, Value, ops
from .flow import Analysis


class Memory(NamedTuple):
    regions: frozenset[str] | None
    """The signature's names for the memory; `None` if it may be anywhere."""
    overlaps_itself: bool
    """Whether two different indices may mean one address."""


ANYWHERE = Memory(None, True)


def _either(a: Memory, b: Memory) -> Memory:
    if a.regions is None or b.regions is None:
        return ANYWHERE
    return Memory(a.regions | b.regions, a.overlaps_itself or b.overlaps_itself)


def _known(op: Op, source: Memory) -> Memory:
    return Memory(frozenset(op["memory"]), op["overlaps_itself"]) if op["memory"] else source


_DERIVED = ops.offset, ops.ptr_to_ptr, *ops.having(Trait.ASSUMES | Trait.REARRANGES | Trait.VIEWS)


class Aliasing(Analysis[Memory]):
    """The memory that each pointer or view may reach."""

    transfer = {
        **dict.fromkeys(_DERIVED, lambda op, source, *rest: source),
        ops.known: _known,
        ops.select: lambda op, condition, a, b: _either(a, b),
    }

    def unknown(self, value: Value) -> Memory:
        return ANYWHERE

    def meet(self, a: Memory, b: Memory) -> Memory:
        return _either(a, b)

    def accessed(self, op: Op) -> Memory:
        """The memory that a load, store or atomic may touch."""
        return self[op.get("view") or op["pointers"]]
