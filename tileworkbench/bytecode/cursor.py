"""Reads primitives from bytes, recording a labelled `Field` for each."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NoReturn, TypeVar

from ..ir import Op
from .wire import PADDING

T = TypeVar("T")

MAX_FIELDS = 1_000_000
"""Bounds the reader's time and memory. An op has about seven fields."""
_LONGEST_VALUE = 160


@dataclass(slots=True, eq=False)
class Field:
    """The bytes from `start` up to `end`, and what they mean. Children, if any, cover them exactly."""

    label: str
    start: int
    end: int
    value: str = ""
    children: Sequence[Field] = field(default=(), repr=False)
    op: Op | None = None
    """The innermost op that these bytes belong to."""

    def leaves(self) -> Iterator[Field]:
        pending = [self]
        while pending:
            current = pending.pop()
            if not current.children:
                yield current
            pending.extend(reversed(current.children))


class BytecodeError(ValueError):
    """Bytes that are not Tile IR bytecode, or are damaged."""

    fields: Sequence[Field] = ()
    """What had been read by then."""

    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message, offset)
        self.message, self.offset = message, offset

    def __str__(self) -> str:
        return f"{self.message}, at offset {self.offset} (0x{self.offset:x})"


def shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"


class Cursor:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0
        self.limit = len(data)
        self.fields: list[Field] = []
        """The children of the group being read."""
        self.last = Field("", 0, 0)
        self._count = 0

    def fail(self, message: str, offset: int | None = None) -> NoReturn:
        """Refuses the field just read, or the bytes at `offset`."""
        raise BytecodeError(message, self.last.start if offset is None else offset)

    def note(self, value: object) -> None:
        """Says what the field just read means."""
        self.last.value = shorten(str(value))

    def skip(self, label: str, size: int) -> Field:
        start = self.position
        if size > self.limit - start:
            whole = "the file" if self.limit == len(self.data) else "its enclosing part"
            self.fail(f"Cut short: {whole} ends inside the {label}", start)
        self._count += 1
        if self._count > MAX_FIELDS:
            self.fail(f"Too large to read: more than {MAX_FIELDS:,} fields", start)
        self.position += size
        self.last = Field(label, start, self.position)
        if size:
            self.fields.append(self.last)
        return self.last

    def take(self, label: str, size: int) -> bytes:
        return self.data[self.skip(label, size).start : self.position]

    def byte(self, label: str) -> int:
        [number] = self.take(label, 1)
        self.last.value = str(number)
        return number

    def varint(self, label: str) -> int:
        number = size = 0
        for size, byte in enumerate(self.data[self.position : self.position + 10], 1):
            number |= (byte & 0x7F) << 7 * (size - 1)
            if byte < 0x80:
                break
        else:
            size += 1
        self.skip(label, size)
        if size > 10 or number >> 64:
            self.fail(f"The {label} does not fit in 64 bits")
        self.last.value = str(number)
        return number

    def signed(self, label: str) -> int:
        zigzag = self.varint(label)
        number = ~(zigzag >> 1) if zigzag & 1 else zigzag >> 1
        self.note(number)
        return number

    def count(self, label: str, most: int = MAX_FIELDS) -> int:
        """How many items follow. Each takes at least a byte, which bounds what a damaged count can cost."""
        number = self.varint(label)
        if number > min(most, self.limit - self.position):
            self.fail(f"The {label} is {number}, more than can follow")
        return number

    def pick(self, label: str, choices: Sequence[T]) -> T:
        """The item that the next number indexes."""
        index = self.varint(label)
        if index >= len(choices):
            self.fail(f"The {label} refers to entry {index} of {len(choices)}")
        return choices[index]

    def name(self, label: str, choices: Sequence[str]) -> str:
        """Like `pick`, for text that is itself the field's meaning."""
        text = self.pick(label, choices)
        self.note(text)
        return text

    def flags(self, names: Sequence[str]) -> list[str]:
        """The names whose bits are set, lowest bit first."""
        bits = self.varint("flags")
        if bits >> len(names):
            self.fail(f"Unknown flags {bits:#x}")
        found = [name for i, name in enumerate(names) if bits >> i & 1]
        self.note(", ".join(found) or "none")
        return found

    def ints(
        self, label: str, code: str, most: int = MAX_FIELDS, origin: int | None = None
    ) -> tuple[int, ...]:
        """A count, then fixed-width numbers; with `origin`, they are aligned relative to it."""
        count, width = self.count(f"count of {label}", most), struct.calcsize(code)
        if origin is not None:
            self.pad(width, origin)
        numbers = struct.unpack(f"<{count}{code}", self.take(label, count * width))
        self.note(", ".join(map(str, numbers[:_LONGEST_VALUE])))
        return numbers

    def pad(self, alignment: int, origin: int = 0) -> None:
        if self.take("padding", (origin - self.position) % alignment).strip(bytes([PADDING])):
            self.fail(f"Padding must be 0x{PADDING:x} bytes")

    @contextmanager
    def group(self, label: str, size: int | None = None) -> Iterator[Field]:
        """Gathers the fields read inside under one. Given a `size`, they must fill just that many bytes."""
        whole = self.skip(label, size or 0)
        if not size:
            self.fields.append(whole)
        self.position = whole.start
        with self._inside(whole, self.limit if size is None else whole.end):
            try:
                yield whole
            finally:
                whole.end = self.position if size is None else whole.end
            self._check_filled(whole)

    @contextmanager
    def revisit(self, skipped: Field) -> Iterator[None]:
        """Reads the inside of a field that was skipped earlier."""
        self.position = skipped.start
        with self._inside(skipped, skipped.end):
            yield
            self._check_filled(skipped)

    @contextmanager
    def _inside(self, parent: Field, limit: int) -> Iterator[None]:
        outer = self.fields, self.limit
        parent.children = self.fields = []
        self.limit = limit
        try:
            yield
        finally:
            self.fields, self.limit = outer

    def _check_filled(self, whole: Field) -> None:
        if self.position != whole.end:
            self.fail(f"{whole.end - self.position} bytes are left over in the {whole.label}", self.position)

    def table(
        self, label: str, code: str = "I", origin: int = 0, first: int = 0
    ) -> Iterator[tuple[str, int]]:
        """The label and size of each entry of a table that runs to the end of the enclosing part."""
        offsets = self.ints(f"{label} offsets", code, origin=origin)
        ends = (*offsets[1:], self.limit - self.position)
        if offsets and (offsets[0] or any(end < start for start, end in zip(offsets, ends))):
            self.fail(f"The {label} offsets are out of order or past the end")
        return ((f"{label} {i}", end - start) for i, (start, end) in enumerate(zip(offsets, ends), first))
