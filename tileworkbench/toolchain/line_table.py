"""Reads and writes the DWARF line table of a cubin.

pyelftools skips NVIDIA's opcode for inlined calls, without which an instruction of a helper cannot be
traced to the line that called it.
"""

import functools
import io
import os
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from elftools.common.construct_utils import SLEB128, ULEB128

_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _CONST_ADD_PC, _FIXED_ADVANCE_PC = (
    0,
    1,
    2,
    3,
    4,
    8,
    9,
)
_END_SEQUENCE, _SET_ADDRESS, _INLINED_CALL = 1, 2, 0x90
_PREAMBLE = struct.Struct("<IHI")
"""The length of the table, its version, and the length of the rest of its header."""
_PARAMETERS = struct.Struct("<BBbBB")
_unsigned, _signed = ULEB128("").parse_stream, SLEB128("").parse_stream

Place = tuple[str, int]
"""A file's path, and a line."""


class Row(NamedTuple):
    """The instructions from `address` on come from `line` of the kernel itself, perhaps through calls."""

    address: int
    line: int
    ends: bool = False
    """The first address after a function."""


@functools.lru_cache(maxsize=32)
def read(table: bytes) -> tuple[Row, ...]:
    """A cell that runs again gets the same cubins from the cache, so their tables are kept."""
    return tuple(_rows(table))


def _rows(table: bytes) -> Iterator[Row]:
    if not table:
        return
    length, _, header_length = _PREAMBLE.unpack_from(table)
    step, _, line_base, line_range, first_special = _PARAMETERS.unpack_from(table, _PREAMBLE.size)
    operand_counts = table[_PREAMBLE.size + _PARAMETERS.size :]
    stream = io.BytesIO(table[_PREAMBLE.size + header_length : 4 + length])
    address, line, caller = 0, 1, 0
    outermost: list[int] = []
    while byte := stream.read(1):
        opcode = byte[0]
        if opcode >= first_special or opcode == _COPY:
            if opcode != _COPY:
                advance, lines = divmod(opcode - first_special, line_range)
                address, line = address + advance * step, line + line_base + lines
            outermost.append(outermost[caller - 1] if 0 < caller <= len(outermost) else line)
            yield Row(address, outermost[-1])
        elif opcode == _EXTENDED:
            kind, *operands = stream.read(_unsigned(stream))
            if kind == _END_SEQUENCE:
                yield Row(address, 0, ends=True)
                address, line, caller, outermost = 0, 1, 0, []
            elif kind == _SET_ADDRESS:
                address = int.from_bytes(operands, "little")
            elif kind == _INLINED_CALL:
                caller = _unsigned(io.BytesIO(bytes(operands)))
        elif opcode == _ADVANCE_PC:
            address += _unsigned(stream) * step
        elif opcode == _ADVANCE_LINE:
            line += _signed(stream)
        elif opcode == _CONST_ADD_PC:
            address += (255 - first_special) // line_range * step
        elif opcode == _FIXED_ADVANCE_PC:
            address += int.from_bytes(stream.read(2), "little")
        else:
            for _ in range(operand_counts[opcode - 1]):
                _unsigned(stream)


def relocated(table: bytes, place_of: Callable[[int], Place]) -> tuple[bytes, list[int]]:
    """`table` with each line replaced by its place, and the offset of each function's start address."""
    program, starts, files = bytearray(), [], dict[str, int]()
    address, file, line, started = 0, 1, 1, False
    for row in {row.address: row for row in read(table)}.values():  # of one address, the last row counts
        if not started:
            program += bytes([_EXTENDED, 9, _SET_ADDRESS])
            starts.append(len(program))
            program += bytes(8)
        program += bytes([_ADVANCE_PC]) + _leb128(row.address - address)
        if row.ends:
            program += bytes([_EXTENDED, 1, _END_SEQUENCE])
            address, file, line, started = 0, 1, 1, False
            continue
        path, number = place_of(row.line)
        if (index := files.setdefault(path, len(files) + 1)) != file:
            program += bytes([_SET_FILE]) + _leb128(index)
        program += bytes([_ADVANCE_LINE]) + _leb128(number - line) + bytes([_COPY])
        address, file, line, started = row.address, index, number, True

    header = _PARAMETERS.pack(1, 1, -5, 14, 10) + bytes([0, 1, 1, 1, 1, 0, 0, 0, 1])
    parts = [os.path.split(os.fsencode(path)) for path in files]
    header += b"".join((folder or b".") + b"\0" for folder, _ in parts) + b"\0"
    header += b"".join(name + b"\0" + _leb128(i) + bytes(2) for i, (_, name) in enumerate(parts, 1)) + b"\0"
    preamble = _PREAMBLE.pack(_PREAMBLE.size - 4 + len(header) + len(program), 2, len(header))
    return preamble + header + program, [len(preamble) + len(header) + start for start in starts]


def _leb128(number: int) -> bytes:
    """The signed form, which for a positive number also reads as the unsigned one."""
    if -64 <= number < 64:
        return bytes([number & 0x7F])
    return bytes([number & 0x7F | 0x80]) + _leb128(number >> 7)
