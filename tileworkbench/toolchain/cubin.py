"""Reads a cubin of one kernel: its resources, its PTX and SASS, and the line that each came from."""

import bisect
import collections
import io
import itertools
import math
import re
import struct
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from elftools.dwarf.lineprogram import LineProgram
from elftools.dwarf.structs import DWARFStructs
from elftools.elf.elffile import ELFFile

from . import process
from .tools import ToolchainMissing, find_program

# Records of the .nv.info sections.
_SIZED_FORMAT = 4
_THREADS, _FRAME_SIZE, _REGISTERS, _ANNOTATIONS = 0x10, 0x11, 0x2F, 0x55
_SPILL_ANNOTATION = 1

NumberedLine = tuple[str, int]
"""A line of assembly, and the line of the bytecode's debug information behind it, or 0."""


@dataclass(frozen=True)
class Resources:
    """What one block occupies. Registers and spills are for each thread."""

    registers: int
    shared_bytes: int
    spill_bytes: int
    threads: int

    def __str__(self) -> str:
        spills = f"{self.spill_bytes:,} bytes spilled" if self.spill_bytes else "no spills"
        return (
            f"{self.threads} threads, {self.registers} registers each, "
            f"{self.shared_bytes:,} bytes of shared memory, {spills}"
        )


class Cubin:
    def __init__(self, data: bytes, symbol: str) -> None:
        self.data = data
        self._symbol = symbol
        self._headers = {
            section.name: section.header for section in ELFFile(io.BytesIO(data)).iter_sections()
        }

    def _section(self, name: str) -> bytes:
        header = self._headers.get(name)
        return self.data[header.sh_offset : header.sh_offset + header.sh_size] if header else b""

    @cached_property
    def _records(self) -> dict[int, list[tuple[int, ...]]]:
        """The 32-bit words of each record that has a payload, by attribute."""
        records = collections.defaultdict(list)
        stream = io.BytesIO(self._section(".nv.info") + self._section(f".nv.info.{self._symbol}"))
        while head := stream.read(4):
            form, attribute, size = struct.unpack("<BBH", head)
            if form == _SIZED_FORMAT:
                records[attribute].append(struct.unpack_from(f"<{size // 4}I", stream.read(size)))
        return records

    @cached_property
    def _spill_addresses(self) -> list[int]:
        pairs = (pair for words in self._records[_ANNOTATIONS] for pair in zip(words[::2], words[1::2]))
        return [address for kind, address in pairs if kind == _SPILL_ANNOTATION]

    @cached_property
    def resources(self) -> Resources:
        def largest(attribute: int, word: int) -> int:
            return max((words[word] for words in self._records[attribute]), default=0)

        shared = self._headers.get(f".nv.shared.{self._symbol}")
        return Resources(
            registers=largest(_REGISTERS, 1),
            shared_bytes=shared.sh_size if shared else 0,
            # A kernel that prints has a stack frame without spilling.
            spill_bytes=largest(_FRAME_SIZE, 1) if self._spill_addresses else 0,
            threads=largest(_THREADS, 0),
        )

    def registers_short(self, worker_warps: int) -> int:
        """How many registers the workers would wait for in vain; 0 unless the kernel is sure to hang.

        A block with helper warps starts with equal shares. The helpers then give registers back, and the
        workers wait until they can take their larger share from that pool. Given an occupancy, `tileiras`
        13.5 sizes the share for one group of helpers even where it made two.
        """
        found = re.findall(rb"setmaxnreg\.(inc|dec)\S*\s+(\d+)", self._section(".nv_debug_ptx_txt"))
        taken, kept = ([int(count) for kind, count in found if kind == way] for way in (b"inc", b"dec"))
        if not taken:
            return 0
        threads, workers = self.resources.threads, 32 * max(worker_warps, 4)
        needed = workers * min(taken) + (threads - workers) * min(kept, default=0)
        return max(needed - threads * math.ceil(self.resources.registers / 8) * 8, 0)

    def spills_by_line(self) -> collections.Counter[int]:
        """How many instructions spill or reload a register, for each line."""
        return collections.Counter(map(self._line_at, self._spill_addresses))

    def _line_table(self, section: str) -> list[tuple[int, int]]:
        """Addresses in rising order, each with its line."""
        if not (data := self._section(section)):
            return []
        stream, structs = io.BytesIO(data), DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
        header = structs.Dwarf_lineprog_header.parse_stream(stream)
        program = LineProgram(header, stream, structs, 10 + header.header_length, 4 + header.unit_length)
        states = (entry.state for entry in program.get_entries() if entry.state)
        return sorted({state.address: state.line for state in states if not state.end_sequence}.items())

    @cached_property
    def _source_table(self) -> list[tuple[int, int]]:
        return self._line_table(".debug_line")

    def _line_at(self, address: int) -> int:
        row = bisect.bisect_right(self._source_table, address, key=lambda row: row[0])
        return self._source_table[row - 1][1] if row else 0

    def ptx(self) -> list[NumberedLine]:
        """The embedded PTX has blank lines in place of its `.loc` directives.

        So the instructions between two blanks share a source line, which their machine code tells.
        """
        embedded, _, _tile_ir = self._section(".nv_debug_ptx_txt").partition(b".nv_intermediate_source")
        text = embedded.decode(errors="replace").split("\0")
        votes = collections.defaultdict(list)
        for address, ptx_line in self._line_table(".nv_debug_line_sass"):
            votes[ptx_line].append(self._line_at(address))
        lines: list[NumberedLine] = []
        for filled, group in itertools.groupby(enumerate(text, 1), key=lambda row: bool(row[1])):
            if not filled:
                continue
            run = list(group)
            tally = collections.Counter(line for number, _ in run for line in votes[number])
            source = tally.most_common(1)[0][0] if tally else 0
            for _, line in run:
                is_instruction = line.endswith(";") and not line.startswith(".")
                lines.append((f"    {line}".expandtabs(4), source) if is_instruction else (line, 0))
        return lines

    def sass(self) -> list[NumberedLine]:
        nvdisasm = find_program("nvdisasm")
        if nvdisasm is None:
            raise ToolchainMissing("Showing SASS needs nvdisasm; run: pip install nvidia-cuda-nvdisasm")
        with tempfile.TemporaryDirectory(prefix="tileworkbench-") as folder:
            Path(folder, "kernel.cubin").write_bytes(self.data)
            try:
                listing = process.run([nvdisasm, "--print-code", "kernel.cubin"], cwd=folder)
            except process.ToolFailure as failure:
                raise ToolchainMissing(
                    f"{nvdisasm} cannot read this cubin ({failure.output or failure}); "
                    "run: pip install --upgrade nvidia-cuda-nvdisasm"
                ) from None
        targets = set(re.findall(r"`\((\S+?)\)", listing)) | {self._symbol}
        lines: list[NumberedLine] = []
        for line in listing.splitlines():
            if match := re.match(r"\s*/\*([0-9a-f]+)\*/\s*(.*)", line):
                instruction = " ".join(match[2].split())
                lines.append((f"    /*{match[1]}*/  {instruction}", self._line_at(int(match[1], 16))))
            elif line.removesuffix(":") in targets:
                lines.append((line, 0))
        return lines
