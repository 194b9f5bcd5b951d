"""Looking inside one block: a tile's values in each iteration, and the parts of the arrays it touches."""

from __future__ import annotations

import base64
import html
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import runtime
from ..ir import Op
from ..ir.numerics import Array
from .findings import loc_of
from .ordering import is_shared
from .probes import Probe, Probes
from .recording import Recording
from .trial import Block, Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Line = int | tuple[str, int]


def inspect(
    kernel: Any,
    grid: Sequence[int],
    args: Sequence[Any],
    block: Block = 0,
    line: Line | None = None,
    op: Op | str | None = None,
) -> Inspection:
    """Runs one block on the interpreter, on copies of the arguments, and records one of its tiles.

    `line` is a line of the kernel or a helper, and `op` the name of a variable or an op. With neither, the
    tile is that of the last store. In a notebook the result shows heat maps, with a picker for all three.

    >>> import numpy as np, tileworkbench.tile as ct
    >>> @ct.kernel
    ... def total(x, out):
    ...     acc = ct.zeros((2,), ct.int64)
    ...     for k in range(2):
    ...         acc = acc + ct.load(x, (2 * ct.bid(0) + k,), (2,))
    ...     ct.store(out, (ct.bid(0),), acc)
    >>> look = inspect(total, (2,), (np.arange(8), np.zeros(4, int)), block=1, op="acc")
    >>> [(tile.label, tile.values.tolist()) for tile in look.tiles]
    [('k = 0', [4, 5]), ('k = 1', [10, 12])]
    >>> str(look.footprints["x"])
    'reads [4:8]'
    """
    trial = Trial(kernel, grid, runtime.copy_arguments(args, to_host=True))
    return Inspection(trial, Probes(trial.function), block, line, op)


class Inspection:
    """`tiles` has a `Snapshot` for each time that the op ran, and `footprints` a `Footprint` per array.

    The block runs alone, unless blocks read each other's atomics: then the whole grid runs.
    """

    def __init__(
        self, trial: Trial, probes: Probes, block: Block, line: Line | None, op: Op | Probe | str | None
    ) -> None:
        self._trial = trial
        self.probes = probes
        self.kernel: str = trial.name
        self.grid = trial.grid
        number = trial.number(block)
        place = None if line is None else probes.line(line)
        probe = probes.choose(place, op)
        if probe is None:
            raise ValueError(f"{self.kernel} computes no tile to look at.")
        self.probe = probe
        self.op = probe.op
        self.place = place or (loc_of(probe.op).file, loc_of(probe.op).line)
        self.line = self.place[1]

        function = trial.function
        listens = any(
            is_shared(each) and each.result in function.users
            for each in function.ops
            if len(each.results) == 2
        )
        copies = [other for other in probes.by_line[self.place] if other.site == probe.site]
        recording = Recording(trial, number, copies)
        self.block = recording.context.position(number)
        self.findings = recording.run(None if listens else [number])
        self.tiles = recording.snapshots
        self.times_run = recording.times_run
        """More than `len(tiles)` if the later tiles were too much to keep."""
        self.footprints = recording.footprints()

    def select(
        self, block: Block | None = None, line: Line | None = None, op: Op | Probe | str | None = None
    ) -> Inspection:
        """A look at another block, line or op of the same launch. What is left out stays as it is."""
        if line is None and op is None:
            line, op = self.place, self.probe
        return Inspection(self._trial, self.probes, self.block if block is None else block, line, op)

    @property
    def values(self) -> Array:
        """The tile's values, with a first axis for the times that its op ran."""
        shape = self.probe.value.type.shape
        return np.array([tile.values for tile in self.tiles]).reshape(len(self.tiles), *shape)

    @property
    def headline(self) -> str:
        return f"Inside {self.kernel}, line {self.line}"

    def details(self) -> list[str]:
        times = {0: "never runs", 1: "runs once"}.get(self.times_run, f"runs {self.times_run:,} times")
        kept = f" (the first {len(self.tiles):,} are kept)" if len(self.tiles) < self.times_run else ""
        lines = [f"In block {self.block}, `{self.probe.label}` {times}{kept}."]
        lines += [f"{name}: {footprint}" for name, footprint in self.footprints.items()]
        return lines + [f"{finding.title}: {finding.message}" for finding in self.findings]

    def figure(self, iteration: int | None = None) -> Figure:
        """Heat maps of `tiles[iteration]`, or of a few spread over the loop, and the block's footprints."""
        from .heat_maps import draw

        return draw(self, iteration)

    def png(self, iteration: int | None = None) -> bytes:
        from .heat_maps import png

        return png(self.figure(iteration))

    def widget(self) -> Any:
        """A picker of the block, line, op and iteration."""
        from .picker import Picker

        return Picker(self)

    def __repr__(self) -> str:
        return "\n".join([self.headline, *(f"| {line}" for line in self.details())])

    def html(self) -> str:
        title, details = html.escape(self.headline), html.escape("\n".join(self.details()))
        source = f"data:image/png;base64,{base64.b64encode(self.png()).decode()}"
        return (
            f'<div><b>{title}</b><pre style="white-space:pre-wrap;background:none">{details}</pre>'
            f'<img alt="{title}" style="max-width:100%" src="{source}"></div>'
        )

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return self.widget()._repr_mimebundle_() | {"text/plain": repr(self)}
