"""The statements that print: `print_tko`, and the message of a failed assertion."""

import math
import re

from ....ir import Op, Value, ops, types
from .code import Code, Register
from .expressions import read_float, read_integer, tight

_CONVERSION = re.compile(r"(%(?:%|[-+ #0]*\d*(?:\.\d*)?(?:hh|h|ll|l)?[diuoxXeEfFgGaA]))")
_MOST_ARGUMENTS = 32


def string(text: str) -> str:
    """A C string of the text's UTF-8."""
    data = text.encode(errors="replace")
    escaped = (
        chr(b) if 32 <= b < 127 and b not in b'"\\?' else "\\n" if b == 10 else f"\\{b:03o}" for b in data
    )
    return f'"{"".join(escaped)}"'


def _field(conversion: str, x: str, element: types.Element) -> tuple[str, str]:
    """A conversion and an argument that agree, whatever length the format gave."""
    flags, letter = conversion[:-1].rstrip("hl"), conversion[-1]
    if element.is_float:
        return flags + letter, f"double({read_float(x, element)})"
    signed = letter in "di" and element is not types.i1
    return f"{flags}ll{letter}", f"u64({read_integer(x, element, 'signed' if signed else 'unsigned')})"


def _printf(format: str, arguments: list[str]) -> str:
    return f"printf({', '.join([string(format), *arguments])});"


def _print_tile(code: Code, conversion: str, value: Value) -> None:
    """In nested brackets."""
    shaped = code.function.definitions.get(value)
    source = shaped["source"] if shaped and shaped.spec is ops.reshape else value
    element = f"{code.array(source)}[i]" if source.type.size > 1 else code.at(source)
    sizes = [math.prod(value.type.shape[k:]) for k in range(len(value.type.shape))]
    format, argument = _field(conversion, element, value.type.element)
    code.add("#pragma unroll 1")
    with code.braces(f"for (int i = 0; i < {value.type.size}; ++i)"):
        code.add('if (i) printf(", ");')
        for size in sizes:
            code.add(f'if (i % {size} == 0) printf("[");')
        code.add(_printf(format, [argument]))
        for size in sizes:
            code.add(f'if ((i + 1) % {size} == 0) printf("]");')


def print_(code: Code, op: Op) -> None:
    values, format = iter(op["values"]), ""
    arguments: list[str] = []
    code.add("while (atomicCAS(&print_lock, 0, 1)) {}")
    for k, piece in enumerate(_CONVERSION.split(op["format"])):
        value = next(values) if k % 2 and piece != "%%" else None
        if (value and value.type.shape) or len(arguments) == _MOST_ARGUMENTS:
            code.add(_printf(format, arguments))
            format, arguments = "", []
        if value and value.type.shape:
            _print_tile(code, piece, value)
            continue
        if value:
            piece, argument = _field(piece, code.at(value), value.type.element)
            arguments.append(argument)
        format += piece
    code.add(_printf(format, arguments))
    code.add("__threadfence(); atomicExch(&print_lock, 0);")


def assert_each(code: Code, op: Op) -> None:
    """The message has the form that `tileiras` gives it, which the guard reads."""
    each, shape = Register.each(op["condition"].type.size), op["shape"]
    element = tight(code.at(op["elements"], each))
    position = [f"{element} / {math.prod(shape[k + 1 :])} % {size}" for k, size in enumerate(shape)]
    place, message = (str(text).replace("%", "%%") for text in (op.loc or "kernel:0", op["message"]))
    format = f"{place}: tile block: [%u, %u, %u], position: [{', '.join(['%u'] * len(shape))}]: {message}\n"
    with code.braces(f"{code.each(op['condition'].type.size)}if (!{tight(code.at(op['condition'], each))})"):
        code.add(_printf(format, ["block_x", "blockIdx.y", "blockIdx.z", *position]))
        code.add("__trap();")
