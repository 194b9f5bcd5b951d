"""All that is known of one profiled launch, as plain data. What a profile says is worked out from this."""

import dataclasses
import gzip
import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SECTOR = 32
"""The fewest bytes that move between the caches and memory."""
APPROXIMATION = 4
"""The GPU's own `exp2`, `rsqrt` and the like take as long as this many instructions."""
ENTRY = "entry"
"""The op that stands for the kernel itself."""
FORMAT = 1


@dataclass(frozen=True)
class Traffic:
    """What a load, store or atomic moves in the whole launch. `sectors` are counted tile by tile."""

    verb: str
    array: str
    bytes: float
    sectors: float
    misalignment: str = ""
    """Why the array's rows are not whole, aligned groups of 16 bytes; "" if they are."""
    collisions: float = 1
    """For an atomic, the updates that each address gets."""

    @property
    def spread(self) -> float:
        """The bytes that it moves for each that it needs."""
        return self.sectors * SECTOR / max(self.bytes, 1)

    @property
    def is_strided(self) -> bool:
        """Whether it wastes about half of each sector or more."""
        return self.spread >= 1.9


@dataclass(frozen=True)
class Site:
    """One expression of the source. Its figures are estimates for the whole launch.

    `op` is its costliest op, and `callers` are the lines that called it, from the kernel inwards.
    """

    file: str
    line: int
    source: str
    callers: Sequence[int]
    op: str
    element: str = ""
    """The type that `op` works on."""
    cost: int = 1
    """The instructions that `op` takes for an element."""
    runs: float = 0
    """Over all blocks."""
    instructions: float = 0
    """Counted once for each warp."""
    arithmetic_cycles: float = 0
    memory_cycles: float = 0
    traffic: Traffic | None = None
    is_product: bool = False
    """Whether it multiplies matrices, with `mma` or as a sum of products."""
    elsewhere: str = ""
    """The name of its file or cell, if that is not the kernel's."""

    @property
    def label(self) -> str:
        return f"{self.line} of {self.elsewhere}" if self.elsewhere else str(self.line)

    @property
    def is_costly(self) -> bool:
        """Whether it takes longer than one of the GPU's own approximations."""
        return self.cost > APPROXIMATION


@dataclass(frozen=True)
class Instruction:
    """A line of SASS. `site` is an index, and `stalls` counts samples by CUPTI's reason."""

    address: int
    text: str
    site: int
    op: str = ""
    waits_for: Sequence[int] = ()
    """The addresses of the slow instructions whose results it needs."""
    stalls: dict[str, int] = field(default_factory=dict)
    repeats: int = 0
    """The passes through shared memory that its bank conflicts add, in one launch."""

    @property
    def opcode(self) -> str:
        """Such as "LDG.E.128"."""
        return next(word for word in self.text.split() if not word.startswith("@")).rstrip(";")


@dataclass(frozen=True)
class Trial:
    """A suggestion that was tried. It has a time if its result was right, and otherwise a problem."""

    change: str
    code: str
    seconds: float | None = None
    gain: float | None = None
    """The time of the unchanged launch, taken in the same search, over its own."""
    problem: str = ""


@dataclass(frozen=True)
class Evidence:
    """`sites[0]` is the kernel's `def`, which takes whatever has no place of its own."""

    kernel: str
    backend: str
    sites: Sequence[Site]
    instructions: Sequence[Instruction]
    blocks: int
    """Thread blocks."""
    bytes: float
    """The traffic that no cache can save."""
    flops: float
    """Of matrix products."""
    tile_blocks: int = 0
    resources: str = ""
    spill_bytes: int = 0
    launches: int = 1
    gpu: str = ""
    processors: int = 0
    seconds: float | None = None
    bandwidth: float = 0
    """Bytes a second of a copy on this GPU."""
    matmul_rate: float = 0
    issuing: float | None = None
    """The share of cycles in which a busy processor issued an instruction; None if nothing was sampled."""
    counters: dict[str, float] = field(default_factory=dict)
    trials: Sequence[Trial] = ()
    notes: Sequence[str] = ()

    @property
    def estimated(self) -> bool:
        return self.issuing is None


def save(launches: Sequence[Evidence], path: str | os.PathLike[str]) -> None:
    text = json.dumps({"format": FORMAT, "launches": [dataclasses.asdict(each) for each in launches]})
    Path(path).write_bytes(gzip.compress(text.encode(), mtime=0))


def load(path: str | os.PathLike[str]) -> list[Evidence]:
    data = Path(path).read_bytes()
    try:
        stored = json.loads(gzip.decompress(data))
        if stored["format"] != FORMAT:
            raise ValueError(f"it has format {stored['format']}, not {FORMAT}. Upgrade tileworkbench")
        launches = [_evidence(**fields) for fields in stored["launches"]]
        if not launches or not all(each.sites for each in launches):
            raise ValueError("it is empty")
        return launches
    except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{os.fspath(path)} cannot be read as a saved profile: {error}.") from None


def _evidence(*, sites: Any, instructions: Any, trials: Any, **rest: Any) -> Evidence:
    return Evidence(
        sites=[Site(**site | {"traffic": site["traffic"] and Traffic(**site["traffic"])}) for site in sites],
        instructions=[Instruction(**each) for each in instructions],
        trials=[Trial(**each) for each in trials],
        **rest,
    )
