"""Reads a cubin of one kernel: its resources, its PTX and SASS, and the line that each came from."""

import bisect
import collections
import io
import itertools
import re
import struct
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from elftools.elf.elffile import ELFFile

from . import line_table, process
from .tools import ToolchainMissing, find_program

# Records of the .nv.info sections.
_SIZED_FORMAT = 4
_THREADS, _FRAME_SIZE, _REGISTERS, _ANNOTATIONS = 0x10, 0x11, 0x2F, 0x55
_SPILL_ANNOTATION = 1

NumberedLine = tuple[str, int]
"""A line of assembly, and the line that NVIDIA's compiler was given for it, or 0."""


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


@lru_cache(maxsize=32)
def _section_headers(data: bytes) -> Mapping[str, Any]:
    """By name. Each also has the `index` of its section."""
    sections = enumerate(ELFFile(io.BytesIO(data)).iter_sections())
    return {section.name: SimpleNamespace(**section.header, index=index) for index, section in sections}


class Cubin:
    def __init__(self, data: bytes, symbol: str) -> None:
        self.data = data
        self._symbol = symbol
        self._headers = _section_headers(data)

    def _section(self, name: str) -> bytes:
        header = self._headers.get(name)
        return self.data[header.sh_offset : header.sh_offset + header.sh_size] if header else b""

    @property
    def code(self) -> bytes:
        """The kernel's instructions."""
        return self._section(f".text.{self._symbol}")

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

    def spills_by_line(self) -> collections.Counter[int]:
        """How many instructions spill or reload a register, for each line."""
        return collections.Counter(map(self._line_at, self._spill_addresses))

    def _line_table(self, section: str) -> list[tuple[int, int]]:
        """Addresses in rising order, each with its line."""
        rows = line_table.read(self._section(section))
        return sorted({row.address: row.line for row in rows if not row.ends}.items())

    def with_symbol(self, symbol: str) -> bytes:
        """The cubin with its kernel renamed, in its symbols and sections. The name must not grow."""
        data, old = bytearray(self.data), self._symbol.encode()
        for header in (self._headers[".strtab"], self._headers[".shstrtab"]):
            span = slice(header.sh_offset, header.sh_offset + header.sh_size)
            data[span] = re.sub(
                rb"(?<=[.\0])%b(?=\0)" % old, symbol.encode().ljust(len(old), b"\0"), data[span]
            )
        return bytes(data)

    def with_places(self, place_of: Callable[[int], line_table.Place]) -> bytes:
        """The cubin, with a line table that names `place_of(line)` for each line. The code is the same."""
        old = self._headers.get(".debug_line")
        if old is None:
            return self.data
        table, starts = line_table.relocated(self._section(".debug_line"), place_of)
        file = ELFFile(io.BytesIO(self.data))
        data, elf, structs = bytearray(self.data), file.header, file.structs

        def change(offset: int, layout: Any, **fields: int) -> None:
            record = layout.parse(bytes(data[offset : offset + layout.sizeof()]))
            record.update(fields)
            data[offset : offset + layout.sizeof()] = layout.build(record)

        relocations = self._headers.get(".rela.debug_line") or self._headers[".rel.debug_line"]
        entries = range(
            relocations.sh_offset, relocations.sh_offset + relocations.sh_size, relocations.sh_entsize
        )
        for entry, start in zip(sorted(entries, key=lambda at: struct.unpack_from("<Q", data, at)), starts):
            struct.pack_into("<Q", data, entry, start)
        # A cubin is loaded with no length, and ends with its headers. So the new section goes before them.
        added = table.ljust(-(-len(table) // 8) * 8, b"\0")
        change(
            elf.e_shoff + old.index * elf.e_shentsize,
            structs.Elf_Shdr,
            sh_offset=elf.e_shoff,
            sh_size=len(table),
        )
        for i, segment in enumerate(file.iter_segments()):
            if segment["p_offset"] == elf.e_phoff:
                change(elf.e_phoff + i * elf.e_phentsize, structs.Elf_Phdr, p_offset=elf.e_phoff + len(added))
        change(0, structs.Elf_Ehdr, e_shoff=elf.e_shoff + len(added), e_phoff=elf.e_phoff + len(added))
        data[elf.e_shoff : elf.e_shoff] = added
        return bytes(data)

    @cached_property
    def _source_table(self) -> list[tuple[int, int]]:
        return self._line_table(".debug_line")

    @property
    def lines(self) -> set[int]:
        """The lines that gave any instruction."""
        return {line for _, line in self._source_table}

    def _line_at(self, address: int) -> int:
        row = bisect.bisect_right(self._source_table, address, key=lambda row: row[0])
        return self._source_table[row - 1][1] if row else 0

    @cached_property
    def embedded_ptx(self) -> str:
        embedded, _, _tile_ir = self._section(".nv_debug_ptx_txt").partition(b".nv_intermediate_source")
        return embedded.decode(errors="replace").replace("\0", "\n")

    def ptx(self) -> list[NumberedLine]:
        """The embedded PTX has blank lines in place of its `.loc` directives.

        So the instructions between two blanks share a source line, which their machine code tells.
        """
        text = self.embedded_ptx.split("\n")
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
