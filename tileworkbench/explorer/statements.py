"""A listing as statements: what each does, apart from the names of the values that it reads and writes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from .records import Pane, Statement

_STRING = r'"(?:[^"\\]|\\.)*"'
_IR_NAME = re.compile(rf'{_STRING}|(?P<name>%(?:{_STRING}|[^\s,:()\[\]"]+))')
_PTX_NAME = re.compile(r"(?P<name>%(?:r|rd|rs|p|f|fd|h|hh|rq)\d+\b|\$L__\w+)")
_PTX_INCIDENTAL = re.compile(r"^\s*\.(?:loc|file)\b.*|(?<=<)\d+(?=>;)|//.*")
_CUDA_NAME = re.compile(rf"{_STRING}|(?P<name>\b(?:t|\w+_)\d+\b)")
_CUDA_COMMENT = re.compile(rf"({_STRING})|//.*")
"""It matches strings too, which are kept, since they may hold two slashes."""
_NUMBERING = re.compile(r"(?<=%)\d+$|\.\d+$")

_SASS_NAME = re.compile(r"\bU?[RP]\d+\b|\bB\d+\b|\.L_x_\d+")
_SASS_INCIDENTAL = re.compile(r"/\*\w+\*/|\.reuse")
_SASS_RESULTS = re.compile(
    r"\s*(?:@\S+\s+)?(?!BAR|BRA|BRX|BREAK|BSYNC|CALL|JMX|NANOSLEEP|RET|WARPSYNC)(?P<opcode>[A-Z][\w.]*)\s+"
    r"(?P<results>U?[RPB]\w+(?:, U?P\w+)?)(?P<next>, U?R\w+)?"
)
"""An instruction writes its first operand, and a predicate that follows it."""
_SASS_PREDICATE_FIRST = re.compile(r"(?:SHFL|U?LOP3|ATOMG?|MATCH)\b")
"""These may put a predicate before the register that they write."""
_SASS_WIDTHS = {
    r"\.128|^LDSM.*\.4$|^[HIQ]MMA": 4,
    r"\.64|\.WIDE|^CS2R|^LDSM.*\.2$|^D(ADD|MUL|FMA)|^\w2\w\.[FSU]64": 2,
}
"""How many registers in a row an instruction writes, where it names only the first."""


def statements(pane: Pane) -> list[Statement]:
    if pane.statements is not None:
        return pane.statements
    texts = [row.text for row in pane.current_rows]
    if pane.language == "sass":
        return list(_sass(texts))
    if pane.language == "layouts":
        tiles = [replace(row.tile, line=None, where="") for row in pane.rows if row.tile]
        return [Statement(range(i, i + 1), repr(tile)) for i, tile in enumerate(tiles)]
    if pane.language == "cuda":
        return list(_named_once([_CUDA_COMMENT.sub(r"\1", text) for text in texts], _CUDA_NAME, _bank))
    if pane.language == "ptx":
        return list(_named_once([_PTX_INCIDENTAL.sub("", text) for text in texts], _PTX_NAME, _bank))
    return list(_named_once(texts, _IR_NAME, lambda name: _NUMBERING.sub("", name)))


def is_numbered(name: str) -> bool:
    """Whether a name was made up by counting, so that it shifts with any edit."""
    return bool(_NUMBERING.search(name)) or any(
        each.fullmatch(name) for each in (_CUDA_NAME, _PTX_NAME, _SASS_NAME)
    )


def _bank(register: str) -> str:
    return register.rstrip("0123456789_")


def _named_once(
    texts: list[str], pattern: re.Pattern[str], stem: Callable[[str], str]
) -> Iterator[Statement]:
    """For code in which a name means one thing throughout, so that its first mention defines it."""
    seen: set[str] = set()
    reads: list[str] = []
    writes: list[str] = []

    def blank(match: re.Match[str]) -> str:
        if (name := match["name"]) is None:
            return match[0]
        if name in seen:
            reads.append(name)
            return "%"
        seen.add(name)
        writes.append(name)
        return f"={stem(name)}"

    for i, text in enumerate(texts):
        shape = pattern.sub(blank, text)
        yield Statement(range(i, i + 1), shape, tuple(reads), tuple(writes))
        reads.clear()
        writes.clear()


def _sass(texts: list[str]) -> Iterator[Statement]:
    """A register holds many values in turn, so each instruction that writes it defines it anew."""
    labels: set[str] = set()
    for i, line in enumerate(texts):
        text = _SASS_INCIDENTAL.sub("", line)
        found = _SASS_RESULTS.match(text)
        results = range(*found.span("results")) if found else range(0)
        if found and "R" not in found["results"] and _SASS_PREDICATE_FIRST.match(found["opcode"]):
            results = range(results.start, found.end())
        reads, writes = [], []
        for match in _SASS_NAME.finditer(text):
            if found and match.start() in results:
                writes += _written(match[0], found["opcode"])
            elif match[0].startswith(".") and match[0] not in labels:
                labels.add(match[0])
                writes.append(match[0])
            else:
                reads.append(match[0])
        shape = _SASS_NAME.sub(lambda match: _bank(match[0]), text)
        yield Statement(range(i, i + 1), shape, tuple(reads), tuple(writes))


def _written(register: str, opcode: str) -> list[str]:
    bank = _bank(register)
    if not bank.endswith("R"):
        return [register]
    if tile := re.search(r"GMMA\.64x(\d+)", opcode):
        width = int(tile[1]) // 2
    else:
        width = next((width for pattern, width in _SASS_WIDTHS.items() if re.search(pattern, opcode)), 1)
    return [f"{bank}{int(register.removeprefix(bank)) + offset}" for offset in range(width)]
