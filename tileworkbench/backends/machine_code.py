"""What a back end ends with: a cubin, how to launch it, and the op behind each of its instructions."""

import linecache
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from .. import toolchain
from ..ir import Loc, Op
from ..passes import Remark
from ..toolchain import cache

Origin = Callable[[int], tuple[Loc | None, Op | None]]
"""From a line that NVIDIA's compiler was given to the place and the op behind it."""


class AssemblyLine(NamedTuple):
    """A line of CUDA, PTX or SASS, with the source and the op of the last stage that it came from."""

    text: str
    loc: Loc | None = None
    op: Op | None = None


@dataclass(frozen=True)
class LaunchShape:
    """How a grid of tile blocks becomes a CUDA launch. The defaults are those of `tileiras`."""

    threads: int = 1
    """`blockDim.x`. The driver replaces 1 with the size that a cubin of `tileiras` records."""
    shared_bytes: int = 0
    """Dynamic shared memory."""
    blocks_per_group: int = 1
    """Tile blocks along axis 0 in one thread block. Above 1, `grid[0]` is one more int32 parameter."""
    cluster: int = 1
    """Thread blocks that share a tile block. `gridDim.x` is `cdiv(grid[0], blocks_per_group) * cluster`."""


class MachineCode:
    """A kernel's cubin. A back end may add `remarks` of its own, and find a `fault` in the code."""

    fault: str | None = None
    """Why the code must not run, to follow "code that"."""

    def __init__(
        self,
        assembled: toolchain.Assembled,
        symbol: str,
        origin: Origin,
        launch_shape: LaunchShape = LaunchShape(),
        loc: Loc | None = None,
    ) -> None:
        self.assembled, self.origin, self.launch_shape = assembled, origin, launch_shape
        self.loc = loc
        """The kernel's own place, to which a profiler charges what belongs to no op."""
        self.seconds = assembled.seconds
        self.reader = toolchain.Cubin(assembled.cubin, symbol)

    @cached_property
    def cubin(self) -> bytes:
        """With the Python source's files and lines, which is what Nsight Compute then shows."""
        locs = {line: self.origin(line)[0] for line in sorted(self.reader.lines)}
        default = self.loc or next(filter(None, locs.values()), None)
        if default is None:
            return self.assembled.cubin
        places = {line: loc or default for line, loc in locs.items()}
        paths = {file: _on_disk(file) for file in {loc.file for loc in places.values()}}
        return self.reader.with_places(lambda line: (paths[places[line].file], places[line].line))

    @property
    def resources(self) -> toolchain.Resources:
        declared, shape = self.reader.resources, self.launch_shape
        return replace(
            declared,
            threads=max(declared.threads, shape.threads),
            shared_bytes=declared.shared_bytes + shape.shared_bytes,
        )

    @cached_property
    def ptx_lines(self) -> list[AssemblyLine]:
        return [AssemblyLine(text, *self.origin(line)) for text, line in self.reader.ptx()]

    @cached_property
    def sass_lines(self) -> list[AssemblyLine]:
        return [AssemblyLine(text, *self.origin(line)) for text, line in self.reader.sass()]

    @property
    def remarks(self) -> list[Remark]:
        """The three ops where it spills most."""
        advice = "Try smaller tiles, more num_worker_warps or a lower occupancy."
        return [
            Remark(
                "declined",
                f"Registers spill to memory here ({count} instructions). {advice}",
                *self.origin(line),
            )
            for line, count in self.reader.spills_by_line().most_common(3)
        ]


def _on_disk(file: str) -> str:
    """A path at which a profiler can read the source. A notebook's cell has none of its own."""
    if os.path.isfile(file):
        return os.path.abspath(file)
    return str(cache.source_file(text)) if (text := "".join(linecache.getlines(file))) else file
