"""The format's constants and its primitive encodings."""

import struct
from collections.abc import Sequence
from enum import IntEnum
from itertools import accumulate

MAGIC = b"\x7fTileIR\x00"
PADDING = 0xCB
ALIGNED = 0x80
"""Set in a section's id when an alignment follows its length."""
DYNAMIC = -(1 << 63)
"""A size or stride that is only known at run time."""
IS_KERNEL = 0x02
HAS_HINTS = 0x04


class Section(IntEnum):
    END = 0
    STRINGS = 1
    FUNCTIONS = 2
    DEBUG = 3
    CONSTANTS = 4
    TYPES = 5
    GLOBALS = 6
    PRODUCER = 7


class TypeTag(IntEnum):
    """Element types carry their own tags."""

    POINTER = 12
    TILE = 13
    TENSOR_VIEW = 14
    PARTITION_VIEW = 15
    FUNCTION = 16
    TOKEN = 17
    GATHER_SCATTER_VIEW = 20
    STRIDED_VIEW = 21


class AttributeTag(IntEnum):
    INTEGER = 1
    FLOAT = 2
    BOOL = 3
    TYPE = 4
    STRING = 5
    ARRAY = 6
    DENSE_ELEMENTS = 7
    DIV_BY = 8
    SAME_ELEMENTS = 9
    DICTIONARY = 10
    HINTS = 11
    BOUNDED = 12


class DebugTag(IntEnum):
    UNKNOWN = 0
    COMPILE_UNIT = 1
    FILE = 2
    LEXICAL_BLOCK = 3
    LOCATION = 4
    SUBPROGRAM = 5
    CALL_SITE = 6


def put_varint(out: bytearray, number: int) -> None:
    """Append an unsigned LEB128 number."""
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)


def put_signed(out: bytearray, number: int) -> None:
    """Append a number in zigzag form: the sign is the lowest bit."""
    put_varint(out, -2 * number - 1 if number < 0 else 2 * number)


def put_ints(out: bytearray, code: str, numbers: Sequence[int]) -> None:
    """Append a count, then numbers of the fixed width that the `struct` code names."""
    put_varint(out, len(numbers))
    out += struct.pack(f"<{len(numbers)}{code}", *numbers)


def varints(*numbers: int) -> bytes:
    out = bytearray()
    for number in numbers:
        put_varint(out, number)
    return bytes(out)


def pad(out: bytearray, alignment: int) -> None:
    out += bytes([PADDING]) * (-len(out) % alignment)


def put_aligned_ints(out: bytearray, code: str, numbers: Sequence[int]) -> None:
    """Like `put_ints`, with the numbers aligned to their width."""
    put_varint(out, len(numbers))
    pad(out, struct.calcsize(code))
    out += struct.pack(f"<{len(numbers)}{code}", *numbers)


class Table(dict[bytes, int]):
    """Numbers each distinct entry in order of first use."""

    def __missing__(self, entry: bytes) -> int:
        index = self[entry] = len(self)
        return index

    def encode(self, out: bytearray, offset_code: str = "I") -> bytearray:
        """Append the count, each entry's offset, and the entries."""
        put_aligned_ints(out, offset_code, list(accumulate(map(len, self), initial=0))[:-1])
        out += b"".join(self)
        return out


class Strings(Table):
    def index(self, text: str) -> int:
        return self[text.encode(errors="backslashreplace")]
