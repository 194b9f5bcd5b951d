"""Source locations, with their chains of calls, to and from the debug section.

The section lists one entry number per function and per op, in program order, then the entries. 0 is unknown.
"""

import os
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from ..ir import Function, Loc, Version
from .cursor import Cursor, shorten
from .wire import DebugTag, Strings, Table, put_aligned_ints, varints

MAX_CALL_DEPTH = 10_000


class DebugWriter:
    def __init__(self, strings: Strings, version: Version, enabled: bool) -> None:
        self.strings = strings
        self.version = version
        self.enabled = enabled
        self.table = Table()
        self.functions: list[list[int]] = []
        self._kernel = 0
        self._helpers: dict[tuple[str, str], int] = {}
        self._places: dict[int, int] = {}

    def begin(self, function: Function) -> int:
        """Starts a function, and returns the number by which its header refers to its locations."""
        loc = function.loc or next((op.loc.chain()[0] for op in function.ops if op.loc), None)
        self._places.clear()
        self.functions.append([0])
        self._kernel = 0
        if loc and self.enabled:
            self._kernel = self._subprogram(loc, loc.function or function.name, function.name)
            self.functions[-1][0] = self._location(loc, self._kernel)
        return len(self.functions)

    def add(self, loc: Loc | None) -> None:
        """Records the place of the next op."""
        self.functions[-1].append(self._places.get(id(loc)) or self._place(loc) if self._kernel else 0)

    def _place(self, loc: Loc | None) -> int:
        # Places are remembered by identity: hashing one would walk its whole chain of callers.
        unseen = []
        while loc and id(loc) not in self._places:
            unseen.append(loc)
            loc = loc.caller
        entry = self._places.get(id(loc), 0)
        for place in reversed(unseen):
            if place.caller:
                entry = self._entry(DebugTag.CALL_SITE, self._location(place, self._helper(place)), entry)
            else:
                entry = self._location(place, self._kernel)
            self._places[id(place)] = entry
        return entry

    def _helper(self, loc: Loc) -> int:
        key = loc.file, loc.function
        if key not in self._helpers:
            self._helpers[key] = self._subprogram(loc, loc.function, f"helper@{len(self._helpers)}")
        return self._helpers[key]

    def _subprogram(self, loc: Loc, name: str, symbol: str) -> int:
        text = self.strings.index
        directory, base = os.path.split(loc.file)
        file = self._entry(DebugTag.FILE, text(base), text(directory))
        unit = self._entry(DebugTag.COMPILE_UNIT, file)
        flags = (0,) if self.version >= Version.V13_5 else ()
        return self._entry(
            DebugTag.SUBPROGRAM, file, loc.line, text(name), text(symbol), unit, loc.line, *flags
        )

    def _location(self, loc: Loc, scope: int) -> int:
        return self._entry(DebugTag.LOCATION, scope, self.strings.index(loc.file), loc.line, loc.column)

    def _entry(self, *numbers: int) -> int:
        return self.table[varints(*numbers)] + 1

    def encode(self) -> bytearray:
        out = bytearray()
        put_aligned_ints(out, "I", list(accumulate(map(len, self.functions), initial=0))[:-1])
        put_aligned_ints(out, "Q", [entry for entries in self.functions for entry in entries])
        if not self.table:
            self._entry(DebugTag.UNKNOWN)  # NVIDIA's reader refuses an empty table.
        return self.table.encode(out)


_ENTRY_FIELDS = {
    DebugTag.UNKNOWN: (),
    DebugTag.COMPILE_UNIT: ("file entry",),
    DebugTag.FILE: ("file name", "directory name"),
    DebugTag.LEXICAL_BLOCK: ("scope entry", "file entry", "line", "column"),
    DebugTag.LOCATION: ("scope entry", "file name", "line", "column"),
    DebugTag.SUBPROGRAM: ("file entry", "line", "function name", "symbol name", "unit entry", "first line"),
    DebugTag.CALL_SITE: ("callee entry", "caller entry"),
}


class DebugReader:
    def __init__(self, cursor: Cursor, strings: list[str], version: Version) -> None:
        self.cursor = cursor
        self.strings = strings
        self.version = version
        self._starts: tuple[int, ...] = ()
        self._indices: tuple[int, ...] = ()
        self._entries: list[Loc | str | None] = [None]
        """A place, the name of the function that a scope is in, or neither."""
        self._depths = [0]

    def read_section(self) -> None:
        cursor, origin = self.cursor, self.cursor.position
        self._starts = cursor.ints("function starts", "I", origin=origin)
        self._indices = cursor.ints("entries of functions and ops", "Q", origin=origin)
        indices = cursor.last
        for label, size in cursor.table("debug entry", origin=origin, first=1):
            with cursor.group(label, size) as group:
                entry = self._entry()
            self._entries.append(entry)
            if isinstance(entry, Loc):
                group.value = f"{shorten(entry.file)}:{entry.line}"
            else:
                group.value = shorten(entry or group.children[0].value)
        if max(self._indices, default=0) >= len(self._entries):
            cursor.fail("An op refers to a debug entry that does not exist", indices.start)

    def places(self) -> Iterator[Loc | None]:
        """Reads a function's reference to this section. Gives its own place, then that of each op."""
        start = self.cursor.pick("debug index", range(len(self._starts) + 1))
        positions = range(self._starts[start - 1], len(self._indices)) if start else ()
        entries = (self._entries[self._indices[position]] for position in positions)
        return (entry if isinstance(entry, Loc) else None for entry in entries)

    def _entry(self) -> Loc | str | None:
        cursor = self.cursor
        tag = cursor.pick("debug tag", list(DebugTag))
        cursor.note(tag.name.lower())
        values: list[Any] = [self._field(label) for label in _ENTRY_FIELDS[tag]]
        if tag == DebugTag.SUBPROGRAM and self.version >= Version.V13_5:
            cursor.varint("flags")
        self._depths.append(self._depths[values[1]] + 1 if tag == DebugTag.CALL_SITE else 0)
        if self._depths[-1] > MAX_CALL_DEPTH:
            cursor.fail(f"Calls nest more than {MAX_CALL_DEPTH:,} deep")
        if tag == DebugTag.SUBPROGRAM:
            return values[2]
        if tag == DebugTag.CALL_SITE:
            callee, caller = (self._entries[index] for index in values)
            if isinstance(callee, Loc) and isinstance(caller, Loc):
                return callee._replace(caller=caller)
        if tag in (DebugTag.LEXICAL_BLOCK, DebugTag.LOCATION):
            scope, file, line, column = self._entries[values[0]], *values[1:]
            function = scope if isinstance(scope, str) else ""
            return Loc(file, line, column, function=function) if tag == DebugTag.LOCATION else function
        return None

    def _field(self, label: str) -> str | int:
        if label.endswith(" name"):
            return self.cursor.name(label, self.strings)
        if label.endswith(" entry"):
            return self.cursor.pick(label, range(len(self._entries)))
        return self.cursor.varint(label)
