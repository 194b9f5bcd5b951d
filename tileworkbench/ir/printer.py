"""The IR as text, which `parser` reads back.

    kernel @scale(%x: tile<ptr<f32>>) hints={default: {occupancy: 2}} {
      %two = constant 2.0 : tile<f32>
      %old, %0 = load_ptr_tko %x : tile<f32>, token
      %new = mulf %old, %two, flush_to_zero : tile<f32>
      %1 = store_ptr_tko %x, %new, token=%0 : token
      return
    }

Operands come in the op table's order, optional ones by name. Attributes follow, unless at their default.
"""

import json
import math
import struct
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import types
from .attributes import Bounded, DivBy, SameElements, Typed
from .core import Block, Function, Op, Value
from .spec import Attr

UNLABELLED = ("value", "predicate")
"""Attributes that need no name before them."""


class Line(NamedTuple):
    """One indented line. The heading and closing braces belong to no op."""

    text: str
    op: Op | None


class Names:
    """Gives each value a unique label. Share one between stages, and a value keeps its label."""

    def __init__(self) -> None:
        self._labels: dict[Value, str] = {}
        self._taken: set[str] = set()
        self._counters: dict[str, int] = {}

    def copy(self) -> "Names":
        other = Names()
        other._labels, other._taken, other._counters = (
            dict(self._labels),
            set(self._taken),
            dict(self._counters),
        )
        return other

    def __getitem__(self, value: Value) -> str:
        """The label, such as `%acc`, `%acc.1` or `%7`."""
        if value not in self._labels:
            name = stem = value.name or ""
            while not name or name in self._taken:
                number = self._counters.get(stem, int(bool(stem)))
                self._counters[stem] = number + 1
                name = f"{stem}.{number}" if stem else str(number)
            self._taken.add(name)
            self._labels[value] = f"%{_identifier(name)}"
        return self._labels[value]

    def assign(self, function: Function) -> None:
        """Labels a function's values in program order, those with a name first."""
        values = list(function.params)
        for op in function.ops:
            values += op.results
            for region in op.regions:
                values += region.args
        for value in sorted(values, key=lambda value: not value.name):
            self[value]


def print_function(function: Function, names: Names | None = None) -> str:
    return "".join(f"{line.text}\n" for line in print_lines(function, names))


def print_lines(function: Function, names: Names | None = None) -> list[Line]:
    names = names or Names()
    names.assign(function)
    hints = f" hints={literal(function.hints)}" if function.hints else ""
    lines = [Line(f"kernel @{_identifier(function.name)}({_args(function.params, names)}){hints} {{", None)]
    _print_block(function.body, names, "  ", lines)
    return [*lines, Line("}", None)]


def print_op(op: Op, names: Names) -> str:
    """An op on one line, without its regions."""
    items = []
    for operand, entry in zip(op.spec.operands, op.inputs):
        if isinstance(entry, tuple):
            listed = ", ".join(names[value] for value in entry)
            items.append(listed if len(op.inputs) == 1 else f"[{listed}]")
        elif entry is not None:
            items.append(f"{operand.name}={names[entry]}" if operand.arity == "optional" else names[entry])
    items += [_attribute(op, attr) for attr in op.spec.attrs if op.attrs[attr.name] != attr.default]
    text = f"{op.spec.name} {', '.join(items)}".rstrip()
    if not op.results:
        return text
    results = ", ".join(names[value] for value in op.results)
    return f"{results} = {text} : {', '.join(str(value.type) for value in op.results)}"


def _print_block(block: Block, names: Names, indent: str, lines: list[Line]) -> None:
    for op in block.ops:
        head = print_op(op, names)
        for i, region in enumerate(op.regions):
            args = f" ({_args(region.args, names)})" if region.args else ""
            lines.append(Line(f"{indent}{'} else' if i else head}{args} {{", None if i else op))
            _print_block(region, names, indent + "  ", lines)
        lines.append(Line(indent + "}", None) if op.regions else Line(indent + head, op))


def _args(values: Iterable[Value], names: Names) -> str:
    return ", ".join(f"{names[value]}: {value.type}" for value in values)


def _attribute(op: Op, attr: Attr) -> str:
    value = op.attrs[attr.name]
    if attr.kind in ("flag", "bool"):
        return attr.name
    element = getattr(op.result.type, "element", None) if attr.kind == "elements" else None
    text = value if attr.kind == "enum" else literal(value, element)
    return text if attr.name in UNLABELLED else f"{attr.name}={text}"


def literal(value: Any, element: types.Element | None = None) -> str:
    """An attribute's value. A float has the fewest digits that give it back as an `element`."""
    match value:
        case None:
            return "?"
        case bool():
            return "true" if value else "false"
        case float():
            return _float(value, element)
        case str():
            quoted = json.dumps(value, ensure_ascii=False)
            return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in quoted)
        case tuple():
            return f"[{', '.join(literal(item, element) for item in value)}]"
        case Mapping():
            return f"{{{', '.join(f'{_identifier(key)}: {literal(item)}' for key, item in value.items())}}}"
        case Typed():
            return f"{value.element}({literal(value.value, value.element)})"
        case DivBy(divisor, None, None):
            return f"div_by({divisor})"
        case DivBy(divisor, every, along):
            return f"div_by({divisor}, {literal(every)}, {literal(along)})"
        case Bounded(lower, upper):
            return f"bounded({literal(lower)}, {literal(upper)})"
        case SameElements(runs):
            return f"same_elements({', '.join(map(str, runs))})"
    return str(value)


def _float(value: float, element: types.Element | None) -> str:
    if math.isnan(value):
        bits = struct.pack(">d", value)
        return "nan" if bits == struct.pack(">d", math.nan) else f"0x{bits.hex()}"
    if element in (None, types.f64):
        return repr(float(value))
    with np.errstate(over="ignore"):
        return str(np.float32(value))


def _identifier(name: str) -> str:
    return name if name and f"_{name.replace('.', '_')}".isidentifier() else literal(name)
