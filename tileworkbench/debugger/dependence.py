"""The values from which a value is computed, followed back through branches and round loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ..analysis.flow import merges
from ..ir import Function, Op, Trait, Value


def address(op: Op) -> Value:
    """The view or the pointers of a load, store or atomic."""
    return op.get("view") or op["pointers"]


def accesses(function: Function) -> list[Op]:
    return [op for op in function.ops if op.spec.has(Trait.READS | Trait.WRITES)]


class Dependence:
    def __init__(self, function: Function) -> None:
        self._definitions = function.definitions
        self._merges = merges(function)

    def sources(
        self, values: Iterable[Value], through: Callable[[Op], Iterable[Value]] = lambda op: op.operands
    ) -> set[Value]:
        """`values` and all that they come from. `through(op)` says which of an op's operands to follow."""
        pending, found = list(values), set()
        while pending:
            if (value := pending.pop()) in found:
                continue
            found.add(value)
            if value in self._merges:
                pending += self._merges[value]
            elif value in self._definitions:
                pending += through(self._definitions[value])
        return found
