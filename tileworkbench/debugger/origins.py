"""The ops that can make a suspect element: undetermined padding, undefined arithmetic, infinity and NaN."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..interpreter.access import Access
from ..interpreter.batch import element_of
from ..interpreter.faults import Position
from ..interpreter.views import setting
from ..ir import Op, Trait, ops, types
from ..ir.numerics import Array, compact, unsigned
from ..ir.rounding import FORMATS
from . import flow

PADDING, ARITHMETIC, NON_FINITE = "undefined-padding", "undefined-arithmetic", "non-finite"

_NAMES = {
    ops.addf: "addition",
    ops.subf: "subtraction",
    ops.mulf: "multiplication",
    ops.divf: "division",
    ops.ftof: "conversion",
    ops.itof: "conversion",
    ops.mmaf: "matrix product",
    ops.mmaf_scaled: "matrix product",
    ops.reduce: "reduction",
    ops.modf: "remainder",
    ops.remf: "remainder",
}
_TYPE_NAMES = {types.f16: "float16", types.bf16: "bfloat16", types.f32: "float32", types.f64: "float64"}
_KEEPS_FINITE = {ops.select, ops.maxf, ops.minf, ops.absf, ops.negf, ops.floor, ops.ceil, ops.bitcast}
_COMBINING = Trait.PRODUCT | Trait.COMBINES


Nature = Literal["plain", "from infinities", "exponential", "log of zero", "wrapped"]
"""What decides where suspect elements matter. `taint` has the rules."""
_NATURES: dict[object, Nature] = {
    **dict.fromkeys((ops.exp, ops.exp2, ops.cosh, ops.sinh), "exponential"),
    **dict.fromkeys((ops.log, ops.log2), "log of zero"),
}


class Origin(NamedTuple):
    """Suspect elements of an op's result. `describe(lane, element)` gives the problem and its fix."""

    kind: str
    mask: Array
    describe: Callable[[int, Position], tuple[str, str]]
    nature: Nature = "plain"


def is_unpadded(op: Op) -> bool:
    """Whether a load says nothing of the elements that it cannot read."""
    return not (setting(op, "padding") if op.get("view") else op["padding"])


def padding(op: Op, access: Access) -> Origin | None:
    """The elements of a load that get no value."""
    view = op.get("view")
    if access.whole or not is_unpadded(op):
        return None
    mask = ~access.touched()
    if access.failed is not None:
        access.boxes(mask)[access.failed] = False
    source = f"`{access.parts[0].region.name}`" if access.parts else "its array"
    if view:
        problem = f"This load reaches past the edge of {source} with no padding mode, so it holds garbage"
        fix = (
            "Pass padding_mode=ct.PaddingMode.ZERO (NEG_INF before a maximum), "
            "or replace those elements with ct.where; adding or multiplying by a mask is not enough."
        )
    else:
        problem = f"This load from {source} has no padding value, so its masked elements are undetermined"
        fix = "Pass a padding_value, or replace those elements with ct.where."
    return Origin(PADDING, mask, lambda lane, element: (problem, fix))


def can_make(op: Op) -> bool:
    """Whether a pure op, reduce or scan can be an origin at all."""
    if op.spec in _UNDEFINED:
        return True
    computes = op.spec.has(_COMBINING) or op.spec.has(Trait.ELEMENTWISE) and op.spec not in _KEEPS_FINITE
    return computes and any(result.type.element.is_float for result in op.results)


def made(op: Op, operands: Sequence[Array], results: Sequence[Array]) -> Iterator[Origin]:
    """The suspect elements that an op makes, if `can_make` holds for it."""
    if op.spec in _UNDEFINED:
        return _UNDEFINED[op.spec](op, *operands)
    floats = [x for x in results if x.dtype.kind == "f" and not np.isfinite(compact(x)).all()]
    return _non_finite(op, operands, floats[0]) if floats else iter(())


def _shown(x: Array, lane: int, element: Position) -> str:
    number = element_of(x, lane, element)
    return f"{number:.6g}" if isinstance(number, float) else str(number)


def _non_finite(op: Op, operands: Sequence[Array], result: Array) -> Iterator[Origin]:
    def describe(lane: int, element: Position) -> tuple[str, str]:
        type = op.result.type.element
        name = f"{_TYPE_NAMES.get(type, type)} {_NAMES.get(op.spec, op.spec.name)}"
        given = [_shown(x, lane, element) for x in operands] if not op.spec.has(_COMBINING) else []
        fresh = element_of(from_finite, lane, element)
        source = " and ".join(given) or ("finite values" if fresh else "infinities")
        return f"This {name} makes {_shown(result, lane, element)} from {source}", _remedy(op, bool(fresh))

    from_finite = ~np.isfinite(result)
    from_finite = from_finite & ~flow.carry(op, operands, [~np.isfinite(x) for x in operands])
    yield Origin(NON_FINITE, from_finite, describe, _NATURES.get(op.spec, "plain"))
    if (nan := np.isnan(result)).any():
        nan = nan & ~flow.carry(op, operands, [np.isnan(x) for x in operands])
        yield Origin(NON_FINITE, nan & ~from_finite, describe, "from infinities")


def _remedy(op: Op, from_finite: bool) -> str:
    type = op.result.type.element
    if not from_finite:
        return "If a whole row can be -inf, guard it with ct.where, or mask with a finite value."
    if op.spec in (ops.divf, ops.modf, ops.remf):
        return "Keep the divisor away from zero: add an epsilon, or guard the result with ct.where."
    if op.spec in (ops.log, ops.log2, ops.sqrt, ops.rsqrt, ops.pow):
        return (
            "Keep the operand in the function's domain: add an epsilon, clamp it, or guard it with ct.where."
        )
    limit = f"The type holds at most {FORMATS[type].largest:.5g}: " if type in FORMATS else "It overflows: "
    if op.spec in (ops.exp, ops.exp2):
        return limit + "subtract the maximum first, or clamp the exponent."
    if op.spec in (ops.ftof, ops.itof):
        return limit + "scale or clamp the values first, or keep them in the wider type."
    return (
        limit
        + ("compute and accumulate in float32, or " if type is types.f16 else "")
        + "scale the operands."
    )


def _division(op: Op, x: Array, y: Array) -> Iterator[Origin]:
    def by_zero(lane: int, element: Position) -> tuple[str, str]:
        fix = "Make the divisor non-zero there, for example with ct.where(divisor == 0, 1, divisor)."
        return f"This divides the integer {_shown(x, lane, element)} by zero", fix

    def overflow(lane: int, element: Position) -> tuple[str, str]:
        problem = f"This divides {_shown(x, lane, element)} by -1, which overflows"
        return problem, "Convert to a wider integer type first."

    yield Origin(ARITHMETIC, y == 0, by_zero)
    if op.get("signedness") != "unsigned" and x.dtype.kind == "i" and (negative := y == -1).any():
        yield Origin(ARITHMETIC, negative & (x == np.iinfo(x.dtype).min), overflow)


def _shift(op: Op, x: Array, y: Array) -> Iterator[Origin]:
    bits = op.result.type.element.bits

    def describe(lane: int, element: Position) -> tuple[str, str]:
        problem = f"This shifts a {bits}-bit integer by {_shown(y, lane, element)}"
        return problem, f"Keep the shift from 0 to {bits - 1}, or convert to a wider integer type first."

    yield Origin(ARITHMETIC, unsigned(y) >= bits, describe)


def _float_to_integer(op: Op, x: Array) -> Iterator[Origin]:
    bits = op.result.type.element.bits
    low = 0 if op["signedness"] == "unsigned" else -(1 << bits - 1)

    def describe(lane: int, element: Position) -> tuple[str, str]:
        problem = f"This converts {_shown(x, lane, element)} to an integer type that cannot hold it"
        return problem, f"Clamp it to between {low} and {low + (1 << bits) - 1} first, or use a wider type."

    if not op["saturating"] and bits > 1:
        whole = np.trunc(x)
        yield Origin(ARITHMETIC, ~((whole >= float(low)) & (whole < float(low + (1 << bits)))), describe)


_UNDEFINED: dict[object, Callable[..., Iterator[Origin]]] = {
    ops.divi: _division,
    ops.remi: _division,
    ops.modi: _division,
    ops.shli: _shift,
    ops.shri: _shift,
    ops.ftoi: _float_to_integer,
}
