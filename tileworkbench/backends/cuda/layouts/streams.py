"""Which array each access goes to, and which arrays a block passes over more than once."""

from ....ir import Function, Op, Trait, Value, ops
from .layout import REARRANGING

_DERIVING = *REARRANGING, ops.offset, ops.assume, *ops.having(Trait.VIEWS)


def array_of(access: Op, function: Function) -> Value:
    """The pointer from which an access's own are derived."""
    value = access.get("view") or access["pointers"]
    while (op := function.definitions.get(value)) and op.spec in _DERIVING:
        value = op.operands[0]
    return value


def last_passes(function: Function) -> set[Op]:
    """The accesses of the last loop, if it reads again what an earlier loop has read.

    The L2 cache can serve that pass, if few blocks run at a time and that pass leaves nothing in it.
    """
    loops = [op for op in function.body.ops if op.spec.has(Trait.LOOP)]
    passes = [
        [op for op in loop.regions[0].walk() if op.spec.has(Trait.READS | Trait.WRITES)] for loop in loops
    ]
    *earlier, last = [
        {array_of(op, function) for op in accesses if not op.spec.has(Trait.WRITES)}
        for accesses in [[], *passes]
    ]
    return set(passes[-1]) if any(last & arrays for arrays in earlier) else set()
