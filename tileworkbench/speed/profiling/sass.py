"""What the profile reads in machine code: the unit that an instruction uses, and what it waits for."""

import re

LENGTH = 16
"""Bytes in an instruction, since Volta."""

MEMORY, SPILLS, SHARED, TENSOR, BARRIERS, ARITHMETIC, FETCH = (
    "memory", "spills", "shared memory", "tensor cores", "barriers", "arithmetic", "fetching",
)  # fmt: skip
_UNITS = {
    MEMORY: r"LDG|STG|LDGSTS|LD|ST|ATOMG?|REDG?|MEMBAR|ERRBAR|CCTL|L?D?G?DEPBAR|UTMA\w+|UBLK\w+|SYNCS",
    SPILLS: r"LDL|STL",
    SHARED: r"LDSM?|STSM?|ATOMS",
    TENSOR: r"\w+MMA|WARPGROUP",
    BARRIERS: r"BAR|UCGABAR\w*",
}
_WIDTHS = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16, "256": 32}


def unit(opcode: str) -> str:
    name = opcode.partition(".")[0]
    return next((unit for unit, names in _UNITS.items() if re.fullmatch(names, name)), ARITHMETIC)


def width(opcode: str) -> int | None:
    """The bytes that a thread moves to or from global memory with this instruction, if it does."""
    name, *suffixes = opcode.split(".")
    if name not in ("LDG", "STG", "LDGSTS"):
        return None
    return next((_WIDTHS[suffix] for suffix in suffixes if suffix in _WIDTHS), 4)


def dependencies(code: bytes) -> dict[int, list[int]]:
    """For each address, those of the earlier instructions that it waits for.

    An instruction of unknown duration takes one of six scoreboards for its result (bits 110 to 112) and one
    for its operands (113 to 115). Bits 116 to 121 say which scoreboards must be clear before another starts.
    """
    pending: list[list[int]] = [[] for _ in range(8)]  # 7 stands for none
    cleared: list[list[int]] = [[] for _ in range(6)]
    found = {}
    for address in range(0, len(code), LENGTH):
        control = int.from_bytes(code[address : address + LENGTH], "little") >> 110
        waits = [board for board in range(6) if control >> 6 + board & 1]
        for board in waits:  # a branch may have skipped the last wait, so that one's instructions still count
            cleared[board], pending[board] = pending[board] or cleared[board], []
        found[address] = sorted({earlier for board in waits for earlier in cleared[board]})
        for board in {control & 7, control >> 3 & 7}:
            pending[board].append(address)
    return found
