"""Bytecode as statements to compare: what its fields decode to, apart from where things lie."""

from __future__ import annotations

import re
from collections.abc import Hashable

from ..bytecode import Field, Module
from ..ir import Op, Value
from ..ir.printer import Names
from .records import Statement

_DEBUG, _STRINGS = "debug section", "strings section"
_PLACEMENT = re.compile(r"padding|(section|body) length|.* offsets")
"""Fields that follow from the sizes of others."""
_ENTRY_NUMBER = re.compile(r" \d+$")


class HexStatements:
    """Reads the runs of a module's fields, in the order of the file."""

    def __init__(self, data: bytes, module: Module) -> None:
        self._data = data
        self._functions = iter(module.functions)
        self._names = Names()
        self._defined: set[Op] = set()
        code = (section for section in module.fields if section.label not in (_DEBUG, _STRINGS))
        self._strings_used = {leaf.value for section in code for leaf in section.leaves()}

    def statement(self, section: Field, field: Field, leaves: list[Field], rows: range) -> Statement | None:
        """None for the debug section, which moving a kernel or running its cell again changes."""
        if section.label == _DEBUG:
            return None
        shape: list[Hashable] = [_ENTRY_NUMBER.sub("", field.label)]
        reads = []
        for leaf in leaves:
            label = _ENTRY_NUMBER.sub("", leaf.label)
            if _PLACEMENT.fullmatch(label) or (label == "string" and leaf.value not in self._strings_used):
                continue
            if label.startswith("operand "):
                reads.append(leaf.value)
                shape.append(label)
            else:
                is_cut = label == "data" or leaf.value.endswith("…")
                shape.append((label, self._data[leaf.start : leaf.end] if is_cut else leaf.value))
        writes = tuple(self._names[value] for value in self._defines(field, leaves))
        return Statement(rows, tuple(shape), tuple(reads), writes)

    def _defines(self, field: Field, leaves: list[Field]) -> list[Value]:
        """A function's first run defines its parameters; an op's, its results and its regions' arguments."""
        if field.label == "function" and leaves and leaves[0] is field.children[0]:
            function = next(self._functions)
            self._names = Names()
            self._names.assign(function)
            return list(function.params)
        if field.op is None or field.op in self._defined:
            return []
        self._defined.add(field.op)
        return [*field.op.results, *(value for region in field.op.regions for value in region.args)]
