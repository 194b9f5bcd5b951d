"""The layout view: which thread holds each element of the tiles that our own back end has laid out."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..backends.cuda.layouts.coalescing import is_access
from ..backends.cuda.layouts.layout import Layout
from ..backends.cuda.layouts.plan import Planned
from ..backends.cuda.threads.lowering import Threaded
from ..backends.cuda.threads.shared import Exchange
from ..compiler import Compilation
from ..display.layout_map import Access, TileLayout, layout_figure
from ..display.png import image_html
from ..display.results import Shown
from ..display.text import counted
from ..ir import Op, Trait, ops, types
from .accesses import global_access, shared_access
from .source import place_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TILES_DRAWN = 4


class Layouts(Shown):
    """The layouts of some tiles of a kernel. It is a sequence of them, and displays as their pictures."""

    kind = "Layout"

    def __init__(self, kernel: str, tiles: Sequence[TileLayout]) -> None:
        self.kernel, self.tiles = kernel, list(tiles)

    def __getitem__(self, index: int) -> TileLayout:
        return self.tiles[index]

    def __len__(self) -> int:
        return len(self.tiles)

    @property
    def headline(self) -> str:
        return f"Layouts in {self.kernel}"

    def details(self, corners: int | None = None) -> list[str]:
        """Each tile in words and, for the first `corners` of them, the threads of its corner."""
        lines = []
        for number, tile in enumerate(self.tiles):
            title, *words = describe(tile)
            if corners is None or number < corners:
                words += [
                    f"The threads of its corner, with {tile.columns} elements to a row:",
                    *tile.corner(),
                ]
            lines += [title, *(f"  {line}" for line in words)]
        return lines

    def figure(self) -> Figure | None:
        """The picture of the first tile."""
        return layout_figure(self.tiles[0]) if self.tiles else None

    def records(self) -> list[dict[str, Any]]:
        """One for each tile. An access has the `sectors` or `passes` of one instruction of a warp."""
        return [
            {
                "name": tile.name,
                "line": tile.line,
                "shape": tile.shape,
                "dtype": tile.dtype,
                "threads": 1 << len(tile.threads),
                "registers": 1 << len(tile.registers),
                "bytes": tile.access and tile.access.width,
                "sectors": tile.access.cost if tile.access and tile.access.memory == "global" else None,
                "passes": tile.access.cost if tile.access and tile.access.memory == "shared" else None,
            }
            for tile in self.tiles
        ]

    def html(self) -> str:
        parts = []
        for number, tile in enumerate(self.tiles):
            title, *words = map(html.escape, describe(tile))
            picture = image_html(layout_figure(tile), tile.title) if number < _TILES_DRAWN else ""
            parts.append(f'<div style="margin:6px 0"><b>{title}</b><br>{" ".join(words)}<br>{picture}</div>')
        if (rest := len(self.tiles) - _TILES_DRAWN) > 0:
            parts.append(f"<div>To draw the last {counted(rest, 'tile')}, choose by name or line.</div>")
        return f"<div>{''.join(parts)}</div>"


def layout(compilation: Compilation, name: str | None = None, *, line: int | None = None) -> Layouts:
    """Which thread holds each element of a kernel's tiles, and what memory a warp touches for them.

    `name` chooses a variable, or one of "load", "store", "atomic", "shared write" and "shared read".
    `line` chooses a line of the source. It needs the back end "cuda", and no GPU.

    >>> @ct.kernel
    ... def copy(x, out):
    ...     tile = ct.load(x, (ct.bid(0),), (128,))
    ...     ct.store(out, (ct.bid(0),), tile)
    >>> x = np.zeros(1024, np.float32)
    >>> (load,) = tw.layout(tw.compile(copy, (x, x.copy()), arch="sm_90", backend="cuda"), "load")
    >>> load.holder(5), load.access.width
    (Holder(warp=0, lane=1, register=1), 16)
    """
    if not isinstance(compilation, Compilation):
        raise TypeError(f"tw.layout takes what tw.compile returns, not a {type(compilation).__name__}.")
    latest = compilation.latest
    if latest.backend != "cuda":
        raise latest.error or ValueError(
            f"{latest.name} was compiled by {latest.backend}, which does not tell its layouts. "
            "Compile it with backend='cuda'."
        )
    if not has_layouts(latest):
        latest.assemble()  # raises the error of the stage that failed
    tiles = [tile for tile, _ in tile_layouts(latest)]
    chosen = [
        tile
        for tile in tiles
        if name in (None, tile.name, *tile.name.split(" of ")) and line in (None, tile.line)
    ]
    if not chosen and (name, line) != (None, None):
        known = "; ".join(dict.fromkeys(f"{tile.name} ({tile.where})" for tile in tiles)) or "none"
        wanted = f" {name!r}" * (name is not None) + f" on line {line}" * (line is not None)
        raise ValueError(f"No tile{wanted} has a layout in {latest.name}. Those that do: {known}.")
    return Layouts(latest.name, chosen)


def describe(tile: TileLayout) -> list[str]:
    return [tile.title, tile.summary, *([tile.access.summary] if tile.access else [])]


def has_layouts(compilation: Compilation) -> bool:
    return any(isinstance(stage.function, Planned) for stage in compilation.stages)


def tile_layouts(compilation: Compilation) -> list[tuple[TileLayout, Op]]:
    """Each access, variable, product, reduction and trip through shared memory, with its op.

    What an unrolled loop repeats is listed once.
    """
    functions = [stage.function for stage in compilation.stages]
    planned = next(function for function in functions if isinstance(function, Planned))
    exchanges: dict[Op, list[Exchange]] = {}
    for exchange in next((each.exchanges for each in functions if isinstance(each, Threaded)), ()):
        exchanges.setdefault(exchange.op, []).append(exchange)
    found: dict[object, tuple[TileLayout, Op]] = {}
    for op in planned.ops:
        for tile in _tiles_of(op, planned, exchanges.get(op, [])):
            found.setdefault((tile.title, tile.registers, tile.threads), (tile, op))
    return list(found.values())


def _tiles_of(op: Op, planned: Planned, exchanges: list[Exchange]) -> Iterator[TileLayout]:
    def tile(
        name: str, shape: tuple[int, ...], dtype: object, held: Layout, access: Access | None
    ) -> TileLayout:
        held = held.without(())
        summary = f"Of {counted(1 << len(held.threads), 'thread')}, {held.describe(shape)}."
        if access and access.memory == "shared" and op.spec in (ops.reduce, ops.scan):
            summary += f" These are the warps' partial results of a {op.spec.name}."
        line = op.loc.line if op.loc else None
        where = place_name(op.loc, planned.loc and planned.loc.file) if op.loc else ""
        bits = held.registers, held.threads, held.origin
        return TileLayout(name, line, shape or (1,), str(dtype), *bits, summary, access, where)

    def through_shared() -> Iterator[TileLayout]:
        for each in exchanges:
            for name, held, reads in (
                ("shared write", each.writer, False),
                ("shared read", each.reader, True),
            ):
                yield tile(name, each.shape, each.element, held, shared_access(each, reads=reads))

    loads = is_access(op) and not op.spec.has(Trait.WRITES)
    if not loads:
        yield from through_shared()
    accessed = planned.layouts.get(op.results[-1]) if is_access(op) else None
    if accessed:
        verb = "load" if loads else "atomic" if op.spec.has(Trait.READS) else "store"
        variable = (op.result if loads else op["value"]).name
        pointers = op["pointers"].type
        access = global_access(op, accessed, planned.steps)
        name = f"{verb} of {variable}" if variable else verb
        yield tile(name, pointers.shape, pointers.element.pointee, accessed, access)
    if loads:
        yield from through_shared()
    for value in op.results:
        held = planned.layouts.get(value)
        notable = value.name or op.spec in (ops.mmaf, ops.mmai, ops.reduce, ops.scan)
        if held and held != accessed and notable and isinstance(value.type, types.TileType):
            yield tile(value.name or op.spec.name, value.type.shape, value.type.element, held, None)
