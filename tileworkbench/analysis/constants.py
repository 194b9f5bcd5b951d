"""Which integers are constants, given the signature: also after casts, branches and loops."""

from ..ir import Op, Value, ops
from ..ir.numerics import representable
from .flow import Analysis


def _literal(op: Op) -> int | None:
    return op["value"] if type(op["value"]) is int and op.result.type.element.bits > 1 else None


def _wrapped(op: Op, number: int | None) -> int | None:
    element = op.result.type.element
    return None if number is None or element.bits == 1 else int(representable(number, element))


def _extended(op: Op, number: int | None) -> int | None:
    if number is None or op["signedness"] == "signed":
        return number
    return number & (1 << op.operands[0].type.element.bits) - 1


class Constants(Analysis[int | None]):
    """The integer in every element of a value, or `None`."""

    transfer = {
        ops.constant: _literal,
        ops.known: lambda op, number: number if op["constant"] is None else _wrapped(op, op["constant"]),
        ops.trunci: _wrapped,
        ops.exti: _extended,
    }

    def unknown(self, value: Value) -> int | None:
        return None

    def meet(self, a: int | None, b: int | None) -> int | None:
        return a if a == b else None
