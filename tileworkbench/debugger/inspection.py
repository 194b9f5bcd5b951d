"""Looking inside one block: a tile's values in each iteration, and the parts of the arrays it touches."""

from __future__ import annotations

import contextlib
import copy
import html
import linecache
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import runtime
from ..display.png import image_html, png
from ..ir import Op
from ..ir.numerics import Array
from ..runtime import prepare
from ..runtime.sandbox import Replay
from .blocks import Block, block_number, three_axes
from .findings import loc_of
from .host_functions import each_launch, split_call
from .limits import MAX_ITERATIONS, deadline, time_limit, timed_out
from .ordering import is_shared
from .probes import Probe, Probes
from .watching import BlockWatcher, Snapshot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Line = int | tuple[str, int]


def inspect(
    kernel: Any,
    grid: Sequence[Any] | None = None,
    args: Sequence[Any] | None = None,
    block: Block = 0,
    line: Line | None = None,
    op: Op | str | None = None,
    *,
    launch: int | str = 0,
    timeout: float | None = None,
) -> Inspection:
    """Runs one block on the interpreter, on copies of the arguments, and records one of its tiles.

    `line` is a line of the kernel or a helper, and `op` the name of a variable or an op. With neither, the
    tile is that of the last store. In a notebook the result shows heat maps, with a picker for all three.
    `inspect(function, args)` looks inside the `launch` of a host function that has that number, from 0, or
    that kernel's name. `timeout` is the seconds that a run may take, by default the cell's limit.

    >>> import numpy as np, tileworkbench.tile as ct
    >>> @ct.kernel
    ... def total(x, out):
    ...     acc = ct.zeros((2,), ct.int64)
    ...     for k in range(2):
    ...         acc = acc + ct.load(x, (2 * ct.bid(0) + k,), (2,))
    ...     ct.store(out, (ct.bid(0),), acc)
    >>> look = tw.inspect(total, (2,), (np.arange(8), np.zeros(4, int)), block=1, op="acc")
    >>> [(tile.label, tile.values.tolist()) for tile in look.tiles]
    [('k = 0', [4, 5]), ('k = 1', [10, 12])]
    >>> str(look.footprints["x"])
    'reads [4:8]'
    """
    seconds = time_limit(timeout)

    def look(chosen: runtime.Launch) -> Inspection:
        return Inspection(chosen, seconds, block, line, op)

    function, grid, args = split_call("tw.inspect", kernel, grid, args)
    return look(prepare(kernel, grid, args)) if function is None else _inside(function, args, launch, look)


class _Reached(BaseException):
    """Ends a host function at the launch that was asked for."""


def _inside(
    function: Callable[..., Any],
    args: Sequence[Any],
    wanted: int | str,
    look: Callable[[runtime.Launch], Inspection],
) -> Inspection:
    passed: list[str] = []
    found: list[Inspection] = []

    def before(launch: runtime.Launch) -> None:
        if wanted in (len(passed), launch.kernel.name):
            found.append(look(launch))
            raise _Reached
        passed.append(launch.kernel.name)

    with contextlib.suppress(_Reached):
        each_launch(function, args, before)
    if not found:
        known = ", ".join(f"{number}: {name}" for number, name in enumerate(passed[:12]))
        raise ValueError(f"The function makes no launch {wanted!r}; its launches are {known}.")
    return found[0]


class Inspection:
    """`tiles` has a `Snapshot` for each time that the op ran, and `footprints` a `Footprint` per array.

    The block runs alone, unless blocks read each other's atomics: then the whole grid runs.
    """

    def __init__(
        self,
        launch: runtime.Launch,
        seconds: float | None,
        block: Block,
        line: Line | None,
        op: Op | str | None,
    ) -> None:
        self._compilation, self._seconds = launch.compilation, seconds
        self._replay: Replay | None = Replay(launch, keep=True)
        self._picker: Any = None
        self.probes = Probes(launch.compilation.tile_stages[0].function)
        self.kernel: str = launch.compilation.name
        self.grid = three_axes(launch.grid)
        self.iteration = 0
        """The place in `tiles` of the one that the picker shows."""
        self.move(block, line, op)

    def move(self, block: Block, line: Line | None, op: Op | Probe | str | None) -> None:
        """Turns this inspection to another block, line and op, as its picker does."""
        if self._replay is None:
            raise ValueError("This inspection is closed, as its cell has run again: call tw.inspect anew.")
        probes = self.probes
        number = block_number(self.grid, block)
        place = None if line is None else probes.line(line)
        probe = probes.choose(place, op)
        if probe is None:
            raise ValueError(f"{self.kernel} computes no tile to look at.")
        place = place or (loc_of(probe.op).file, loc_of(probe.op).line)

        function = self._compilation.tile_stages[0].function
        listens = any(
            is_shared(each) and each.result in function.users
            for each in function.ops
            if len(each.results) == 2
        )
        copies = [other for other in probes.by_line[place] if other.site == probe.site]
        context = self._replay.context(
            output=len, max_iterations=MAX_ITERATIONS, deadline=deadline(self._seconds)
        )
        watcher = BlockWatcher(function, self._replay.values, context, number, copies)
        try:
            findings = watcher.run(None if listens else [number])
        except TimeoutError:
            raise timed_out(self._compilation, self._seconds, "use smaller arrays") from None

        self.probe, self.op, self.place, self.line = probe, probe.op, place, place[1]
        self.block = context.position(number)
        self.findings = [finding for finding in findings if finding not in watcher.waivers]
        self.tiles = watcher.snapshots
        self.times_run = watcher.times_run
        """More than `len(tiles)` if the later tiles were too much to keep."""
        self.footprints = watcher.footprints()
        self.iteration = min(self.iteration, max(len(self.tiles) - 1, 0))

    def select(
        self, block: Block | None = None, line: Line | None = None, op: Op | Probe | str | None = None
    ) -> Inspection:
        """A look at another block, line or op of the same launch. What is left out stays as it is."""
        if line is None and op is None:
            line, op = self.place, self.probe
        other = copy.copy(self)
        other._picker, other.iteration = None, 0
        other.move(self.block if block is None else block, line, op)
        return other

    def close(self) -> None:
        """Frees the picker, the copies of the arguments and the footprints. The tiles stay."""
        if self._picker is not None:
            self._picker.close()
        self._replay, self._picker, self.footprints = None, None, {}

    @property
    def choices(self) -> list[Probe]:
        """The ops of the chosen line, each once."""
        sites = {probe.site: probe for probe in self.probes.by_line[self.place]}
        return list((sites | {self.probe.site: self.probe}).values())

    @property
    def tile(self) -> Snapshot | None:
        """The tile that the picker shows, if the op ran."""
        return self.tiles[self.iteration] if self.tiles else None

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
        from ..display.tile_maps import draw  # matplotlib takes a while to import

        source = linecache.getline(*self.place).strip()
        title = f"Line {self.line}:  {source[:110]}\n{self.probe.label}, in block {self.block}"
        return draw(title, self.tiles, iteration, self.footprints)

    def png(self, iteration: int | None = None) -> bytes:
        return png([self.figure(iteration)])

    def widget(self) -> Any:
        """The picker of the block, line, op and iteration. It changes this inspection."""
        from ..display.picker import Picker  # and so does ipywidgets

        self._picker = self._picker or Picker(self)
        return self._picker

    def __repr__(self) -> str:
        return "\n".join([self.headline, *(f"| {line}" for line in self.details())])

    def html(self) -> str:
        title, details = html.escape(self.headline), html.escape("\n".join(self.details()))
        return (
            f'<div><b>{title}</b><pre style="white-space:pre-wrap;background:none">{details}</pre>'
            f"{image_html(self.figure(), self.headline)}</div>"
        )

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        live = {"text/html": self.html()} if self._replay is None else self.widget()._repr_mimebundle_()
        return live | {"text/plain": repr(self)}
