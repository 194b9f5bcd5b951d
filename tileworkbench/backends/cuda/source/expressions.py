"""The C++ expression for one element of each elementwise op."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ....ir import Op, OpSpec, ops, thread_ops, types
from ....ir.numerics import held_dtype, to_bits
from ....ir.rounding import DIRECTED, FORMATS
from ....ir.types import Element
from .prelude import Prelude

_PLAIN_TYPES = {types.i1: "bool", types.i4: "u8", types.f32: "float", types.f64: "double"}
_MODES = {"nearest_even": "rn", "zero": "rz", "negative_inf": "rm", "positive_inf": "rp"}
_GRID_MODES = {"zero": "toward_zero", "negative_inf": "downward", "positive_inf": "upward"}
_SIGNS = {
    **{ops.addf: "+", ops.subf: "-", ops.mulf: "*", ops.divf: "/"},
    **{ops.addi: "+", ops.subi: "-", ops.muli: "*", ops.andi: "&", ops.ori: "|", ops.xori: "^"},
}
_INSTRUCTIONS = {
    **{ops.addf: "add", ops.subf: "sub", ops.mulf: "mul", ops.divf: "div", ops.fma: "fma"},
    **{ops.sqrt: "sqrt", ops.tanh: "tanh"},
}
_FUNCTIONS = {ops.absf: "fabs", ops.remf: "fmod", ops.maxf: "fmax", ops.minf: "fmin"}
_COMPARISONS = {
    **{"equal": "==", "not_equal": "!=", "less_than": "<", "less_than_or_equal": "<="},
    **{"greater_than": ">", "greater_than_or_equal": ">="},
}
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_ROUNDED_BY_PRELUDE = (types.f16, types.bf16, types.tf32, types.f8E4M3FN, types.f8E5M2)
"""The types whose `to_` function rounds any float to nearest. The others' take only exact numbers."""
_BRACKETED = re.compile(r"\([^()]*\)|\[[^][]*\]")


def c_type(element: Element) -> str:
    if isinstance(element, types.Pointer):
        return f"{c_type(element.pointee)}*"
    return _PLAIN_TYPES.get(element) or (str(element) if element.is_float else f"u{element.bits}")


def tight(text: str) -> str:
    """An expression in a form that binds more tightly than any binary operator."""
    outside, removed = text, 1
    while removed:
        outside, removed = _BRACKETED.subn("", outside)
    return f"({text})" if " " in outside or text.startswith("-") else text


def literal(number: Any, element: Element) -> str:
    if element is types.i1:
        return "true" if number else "false"
    if not element.is_float:
        if element.bits < 32:
            return f"{c_type(element)}({number & 15 if element is types.i4 else number})"
        return f"{number}{'u' if element.bits == 32 else 'ull'}"
    bits = int(to_bits(np.array([number], held_dtype(element)), element)[0])
    if element not in _PLAIN_TYPES:
        return f"{element}{{{bits:#x}}}"
    if not math.isfinite(number):
        return f"bit_cast<{c_type(element)}>({bits:#x}{'u' if element.bits == 32 else 'ull'})"
    return repr(float(number)) if element is types.f64 else f"{np.float32(number)!s}f"


def number_in(text: str) -> int | None:
    """The integer that an expression is the literal of."""
    match = re.fullmatch(r"(-?\d+)u(?:ll)?|u\d+\((-?\d+)\)", text)
    return int(match[1] or match[2]) if match else None


def read_integer(x: str, element: Element, signedness: str) -> str:
    """An integer as an op with this signedness reads it."""
    if signedness == "unsigned":
        return tight(x)
    if element is types.i1:
        return f"(-i32({x}))"
    if element is types.i4:
        return f"(i8({tight(x)} << 4) >> 4)"
    if counted := re.fullmatch(r"u32\((i(?: [-+*/%] (?:i|-?\d+))*)\)", x):
        return tight(counted[1])
    number = number_in(x)
    return (
        tight(str(number))
        if number is not None and element.bits == 32 and abs(number) < 1 << 31
        else f"i{element.bits}({x})"
    )


def read_float(x: str, element: Element) -> str:
    return x if element in _PLAIN_TYPES else f"from_{element}({x})"


def _wrapped(x: str, element: Element) -> str:
    if element.bits < 8:
        return f"{c_type(element)}({tight(x)} & {(1 << element.bits) - 1})"
    return f"{c_type(element)}({x})"


def rounded(x: str, source: Element, target: Element, mode: str = "nearest_even") -> str:
    """A float or a double, as any float type."""
    if target is types.f64 or target is source:
        return x if target is source else f"double({x})"
    if mode == "nearest_even" and target is types.f32:
        return f"float({x})"
    if mode != "nearest_even" or source is types.f64 or target not in _ROUNDED_BY_PRELUDE:
        format = FORMATS[target]
        x = f"saturated({x}, {format.largest!r})" if target.bits <= 8 else x
        grid = format.fraction_bits, format.min_exponent, repr(format.largest), _GRID_MODES.get(mode, mode)
        x = f"float(on_grid({x}, {', '.join(map(str, grid))}))"
    return x if target is types.f32 else f"to_{target}({x})"


class Expressions:
    """`target` is the architecture's number."""

    def __init__(self, prelude: Prelude, target: int) -> None:
        self.prelude, self.target = prelude, target
        self._by_spec: dict[OpSpec, Callable[..., str]] = {
            ops.cmpi: self._compare_integers,
            ops.cmpf: self._compare_floats,
            ops.select: lambda op, *xs: "{} ? {} : {}".format(*map(tight, xs)),
            ops.offset: self._offset,
            thread_ops.rows_on: lambda op, *xs: f"rows_on({', '.join(xs)})",
            ops.exti: self._resize,
            ops.trunci: self._resize,
            ops.ftof: self._convert_float,
            ops.itof: self._integer_to_float,
            ops.ftoi: self._float_to_integer,
            ops.bitcast: self._bitcast,
            **dict.fromkeys((ops.int_to_ptr, ops.ptr_to_int, ops.ptr_to_ptr), self._bitcast),
        }

    def __call__(self, op: Op, *xs: str) -> str:
        usual = self._float if op.result.type.element.is_float else self._integer
        return self._by_spec.get(op.spec, usual)(op, *xs)

    def _bitcast(self, op: Op, x: str) -> str:
        return f"bit_cast<{c_type(op.result.type.element)}>({x})"

    def _offset(self, op: Op, pointer: str, elements: str) -> str:
        element = op["offsets"].type.element
        signedness = "signed" if element.bits < 64 else "unsigned"
        return f"{tight(pointer)} + {read_integer(elements, element, signedness)}"

    def _resize(self, op: Op, x: str) -> str:
        signed = op.get("signedness") == "signed"
        return _wrapped(
            read_integer(x, op["source"].type.element, "signed") if signed else x, op.result.type.element
        )

    def _convert_float(self, op: Op, x: str) -> str:
        source = op["source"].type.element
        held = types.f64 if source is types.f64 else types.f32
        return rounded(read_float(x, source), held, op.result.type.element, op["rounding"])

    def _integer_to_float(self, op: Op, x: str) -> str:
        source, target = op["source"].type.element, op.result.type.element
        # Rounding twice goes wrong only for integers that float32 cannot hold but the target can reach.
        exact = (
            source.bits <= 16
            or target is types.f32
            or (target in FORMATS and FORMATS[target].largest < 1 << 24)
        )
        held = types.f32 if exact else types.f64
        return rounded(f"{c_type(held)}({read_integer(x, source, op['signedness'])})", held, target)

    def _float_to_integer(self, op: Op, x: str) -> str:
        source, target = op["source"].type.element, op.result.type.element
        x, letter = read_float(x, source), "u" if op["signedness"] == "unsigned" else "i"
        if target is types.i1:
            return f"{tight(x)} != 0"
        if source is types.f64 or target.bits == 64:
            return _wrapped(f"whole_part<{letter}{max(target.bits, 8)}>({x})", target)
        # The GPU's own conversion saturates, and takes NaN to 0.
        convert = self.prelude.instruction(
            f"cvt.rzi.{letter.replace('i', 's')}{max(target.bits, 8)}.f32", "u32", ["float"]
        )
        return _wrapped(f"{convert}({x})", target)

    def _compare_integers(self, op: Op, *xs: str) -> str:
        signedness = "unsigned" if op["predicate"] in ("equal", "not_equal") else op["signedness"]
        x, y = (read_integer(x, op["lhs"].type.element, signedness) for x in xs)
        return f"{x} {_COMPARISONS[op['predicate']]} {y}"

    def _compare_floats(self, op: Op, *xs: str) -> str:
        x, y = (tight(read_float(x, op["lhs"].type.element)) for x in xs)
        sign, unordered = _COMPARISONS[op["predicate"]], op["ordering"] == "unordered"
        if unordered == (sign == "!="):
            return f"{x} {sign} {y}"
        if sign in _OPPOSITES:
            return f"!({x} {_OPPOSITES[sign]} {y})"
        return f"{'!' * unordered}({x} < {y} || {x} > {y})"

    def _integer(self, op: Op, *xs: str) -> str:
        element, spec = op.result.type.element, op.spec
        narrow, signedness = element.bits < 32, op.get("signedness", "signed")
        x, y = (tight(each) for each in (*xs, "")[:2])
        read = [read_integer(each, element, signedness) for each in xs]
        if element is types.i1 and spec in (ops.andi, ops.ori, ops.xori):
            return f"{x} {_SIGNS[spec]} {y}"
        if spec in _SIGNS:
            text = f"{f'u32({xs[0]})' if narrow else x} {_SIGNS[spec]} {y}"
        elif spec is ops.negi:
            text = f"0u - {x}"
        elif spec is ops.absi:
            text = f"{read[0]} < 0 ? 0u - {x} : {x}"
        elif spec is ops.mulhii:
            text = (
                f"u32({x}) * {y} >> {element.bits}"
                if narrow
                else f"__umul{'64' * (element.bits == 64)}hi({x}, {y})"
            )
        elif spec in (ops.shli, ops.shri):
            text = self._shift(op, read[0] if spec is ops.shri else f"u32({x})" if narrow else x, y)
        else:
            return _wrapped(self._signed_pair(op, *read), element)
        return _wrapped(text, element) if narrow or (spec is ops.shri and signedness == "signed") else text

    def _shift(self, op: Op, x: str, count: str) -> str:
        """A count past the width shifts everything out, where C++ would leave it undefined."""
        bits, sign = op.result.type.element.bits, "<<" if op.spec is ops.shli else ">>"
        if (number := number_in(count)) is not None and 0 <= number < bits:
            return f"{x} {sign} {number}"
        beyond = f"{x} >> {bits - 1}" if op.get("signedness") == "signed" else "0"
        return f"{count} < {bits} ? {x} {sign} {count} : {beyond}"

    def _signed_pair(self, op: Op, x: str, y: str) -> str:
        letter = "u" if op.get("signedness") == "unsigned" else "i"
        type = f"{letter}{max(op.result.type.element.bits, 32)}"
        if op.spec is ops.remi or op.get("rounding") == "zero":
            return f"{x} {'%' if op.spec is ops.remi else '/'} {y}"
        if op.spec in (ops.mini, ops.maxi):
            x, y = (each if op.result.type.element.bits >= 32 else f"{type}({each})" for each in (x, y))
            return f"{op.spec.name[:3]}({x}, {y})"
        name = (
            "modulo"
            if op.spec is ops.modi
            else "divide_up"
            if op["rounding"] == "positive_inf"
            else "divide_down"
        )
        return f"{name}<{type}>({x}, {y})"

    def _float(self, op: Op, *xs: str) -> str:
        element, mode = op.result.type.element, op.get("rounding", "nearest_even")
        if element in _PLAIN_TYPES:
            return self._wide(op, element, *xs)
        first_target = 75 if element is types.f16 else 80 if op.spec is ops.fma else 90
        if (
            op.spec in (ops.addf, ops.subf, ops.mulf, ops.fma)
            and mode not in DIRECTED
            and self.target >= first_target
        ):
            opcode, type = f"{_INSTRUCTIONS[op.spec]}.rn.{element}", c_type(element)
            return f"{self.prelude.instruction(opcode, type, [type] * len(xs))}({', '.join(xs)})"
        if op.spec in (ops.maxf, ops.minf) and self.target >= 80:
            opcode, type = f"{op.spec.name[:3]}{'.NaN' * op['propagate_nan']}.{element}", c_type(element)
            return f"{self.prelude.instruction(opcode, type, [type] * 2)}({', '.join(xs)})"
        held = types.f64 if op.spec is ops.fma else types.f32
        floats = [read_float(x, element) for x in xs[: 1 if op.spec is ops.powi else None]]
        result = self._wide(op, held, *floats, *xs[len(floats) :])
        return rounded(result, held, element, mode if mode in DIRECTED else "nearest_even")

    def _wide(self, op: Op, element: Element, *xs: str) -> str:
        """In float or in double."""
        spec, mode, suffix = op.spec, op.get("rounding"), "f" * (element is types.f32)
        type, flushes = c_type(element), op.get("flush_to_zero")
        if spec in _INSTRUCTIONS and (mode != spec.defaults["rounding"] or flushes):
            opcode = f"{_INSTRUCTIONS[spec]}.{_MODES.get(mode, mode)}{'.ftz' * bool(flushes)}.{element}"
            return f"{self.prelude.instruction(opcode, type, [type] * len(xs))}({', '.join(xs)})"
        if flushes and spec in (ops.exp2, ops.rsqrt):
            opcode = f"{'ex2' if spec is ops.exp2 else 'rsqrt'}.approx.ftz.f32"
            return f"{self.prelude.instruction(opcode, type, [type])}({xs[0]})"
        xs = tuple(f"flushed({x})" for x in xs) if flushes else xs
        if spec in _SIGNS:
            return f"{tight(xs[0])} {_SIGNS[spec]} {tight(xs[1])}"
        if spec is ops.negf:
            return f"-{tight(xs[0])}"
        if spec in (ops.pow, ops.powi) and (times := re.fullmatch(r"([23])(\.0f?|u)", xs[1])):
            return " * ".join([tight(xs[0])] * int(times[1]))
        if spec is ops.powi:
            exponent = read_integer(xs[1], op["rhs"].type.element, "signed")
            return f"{type}(pow(double({xs[0]}), double({exponent})))"
        if op.get("propagate_nan"):
            if element is types.f32 and self.target >= 80:
                name = self.prelude.instruction(f"{spec.name[:3]}.NaN.f32", type, [type] * 2)
            else:
                name = f"{spec.name[:3]}_or_nan<{type}>"
        else:
            name = "__expf" if mode == "approx" else _FUNCTIONS.get(spec, spec.name) + suffix
        arguments = (
            xs if element is types.f32 else (f"double({x})" if x.startswith("from_") else x for x in xs)
        )
        return f"{name}({', '.join(arguments)})"
