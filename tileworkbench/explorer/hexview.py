"""Bytecode as an annotated hex listing, in which every byte stands exactly once."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

from ..bytecode import BytecodeError, Field, Module
from ..display.text import counted
from ..ir import Op
from .hex_statements import HexStatements
from .records import Pane, Row

ROW_BYTES = 8
_ROW_CHARACTERS = 60
_BYTES_AROUND_ERROR = 256

Piece = tuple[int, int, str, str]
"""The start, end, name and value of as much of a field as fits in a row."""


def hex_pane(data: bytes, module: Module, link: Callable[[Row, Op], object]) -> Pane:
    """The listing of a module that was read from `data`. `link` ties a row to the op it encodes."""
    sections: list[dict[str, Any]] = []
    pane = Pane("bytecode", sections=sections, data=base64.b64encode(data).decode())
    reader = HexStatements(data, module)
    pane.statements = []
    for section in module.fields:
        name = section.label.removesuffix(" section")
        sections.append({"name": name, "size": section.end - section.start, "row": len(pane.rows)})
        for field, leaves, rows in _runs(data, section, 0):
            positions = range(len(pane.rows), len(pane.rows) + len(rows))
            if statement := reader.statement(section, field, leaves, positions):
                pane.statements.append(statement)
            pane.rows += rows
            if field.op:
                pane.meanings[field.op.spec.name] = field.op.spec.doc
                for row in rows:
                    link(row, field.op)
    return pane


def error_pane(data: bytes, error: BytecodeError) -> Pane:
    """The bytes around the place where reading stopped."""
    offset = min(error.offset, len(data))
    start = max(0, offset - _BYTES_AROUND_ERROR) // ROW_BYTES * ROW_BYTES
    end = min(len(data), offset + _BYTES_AROUND_ERROR)
    before = [_row(data, [piece], 0) for piece in _split(start, offset, "", "")]
    remark = "reading stopped here" if offset < len(data) else "the file ends here"
    after = [_row(data, [piece], 0) for piece in _split(offset, end, remark, "") or [(end, end, remark, "")]]
    outcome = (
        f"Reading stopped at offset {error.offset} (0x{error.offset:x}) of {counted(len(data), 'byte')}."
    )
    whole = base64.b64encode(data).decode()
    return Pane("bytecode", before + after, error=str(error), outcome=outcome, focus=len(before), data=whole)


def _runs(data: bytes, field: Field, depth: int) -> Iterator[tuple[Field, list[Field], list[Row]]]:
    """Each run of leaves, with the field that holds it and its rows.

    The leaves share rows, the first of which bears the field's title. Its groups follow, indented.
    """
    if not field.children:
        yield field, [field], [_row(data, pieces, depth) for pieces in _pack([field], None)]
        return
    repeats = any(child.value == field.value for child in field.children)
    title: str | None = field.label if repeats else f"{field.label} {field.value}".strip()
    for is_group, run in groupby(field.children, key=lambda child: bool(child.children)):
        children, rows = list(run), []
        if not is_group:
            for pieces in _pack(children, title):
                rows.append(_row(data, pieces, depth if title else depth + 1, title))
                title = None
            yield field, children, rows
            continue
        if title:
            yield field, [], [_row(data, [(field.start, field.start, "", "")], depth, title)]
            title = None
        for child in children:
            yield from _runs(data, child, depth + 1)


def _split(start: int, end: int, name: str, value: str) -> list[Piece]:
    return [
        (at, min(at + ROW_BYTES, end), *((name, value) if at == start else ("", "")))
        for at in range(start, end, ROW_BYTES)
    ]


def _pack(leaves: Iterable[Field], title: str | None) -> list[list[Piece]]:
    """Fills rows with fields, as far as there is room both for their bytes and for their words."""
    rows: list[list[Piece]] = []
    width = len(title or "")
    for leaf in leaves:
        for piece in _split(leaf.start, leaf.end, leaf.label, "" if leaf.value == title else leaf.value):
            words = len(piece[2]) + len(piece[3]) + 3
            if not rows:
                rows.append([])
            elif piece[1] - rows[-1][0][0] > ROW_BYTES or width + words > _ROW_CHARACTERS:
                rows.append([])
                width = 0
            rows[-1].append(piece)
            width += words
    return rows


def _row(data: bytes, pieces: list[Piece], depth: int, title: str | None = None) -> Row:
    words = [title, *(f"{name} {value}".rstrip() for _, _, name, value in pieces)]
    return Row(
        " " * depth + "  ".join(filter(None, words)),
        f"{pieces[0][0]:04x}",
        title=title,
        depth=depth or None,
        fields=[(data[start:end].hex(" "), name, value) for start, end, name, value in pieces],
    )
