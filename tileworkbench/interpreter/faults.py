"""What a running kernel did wrong, and where."""

from __future__ import annotations

from ..ir import Op, Value
from ..ir.errors import TileRuntimeError

Position = tuple[int, ...]


class Fault(TileRuntimeError):
    """An out-of-bounds access, a failed assertion, or a loop that cannot end.

    `kind` is one of the debugger's finding kinds, `element` a position in the op's tile, and
    `culprit` the operand that was wrong, where one alone was.
    """

    def __init__(
        self,
        kind: str,
        op: Op,
        problem: str,
        fix: str,
        block: Position,
        element: Position = (),
        culprit: Value | None = None,
    ) -> None:
        super().__init__(f"{problem} ({place(block, element)}). {fix}", op.loc)
        self.kind = kind
        self.op = op
        self.problem = problem
        self.fix = fix
        self.block = block
        self.element = element
        self.culprit = culprit

    def __reduce__(self) -> tuple[object, ...]:
        return TileRuntimeError, (self.message, self.loc)


class TileOutside(Fault):
    """A bounds-checked tile that lies wholly outside its array. It is undefined, yet a GPU only clips it."""


def place(block: Position, element: Position) -> str:
    """A block and an element of its tile, in words."""
    return f"block {block}" + (f", element {list(element)}" if element else "")
