"""Which thread holds each element of a tile, and the memory that one instruction of a warp touches."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from ..ir.thread_ops import WARP, spanned
from . import palette
from .figures import label, new_figure
from .text import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ROW_BYTES = 128
"""A line of the cache, and also the 32 banks of shared memory."""
CORNER = (8, 16)
_WIDEST = 128


class Holder(NamedTuple):
    warp: int
    lane: int
    register: int


class Span(NamedTuple):
    """The bytes that some lanes touch in one row of memory."""

    start: int
    length: int
    lanes: tuple[int, ...]


@dataclass(frozen=True)
class Access:
    """The first instruction of warp 0 for a load or a store."""

    memory: Literal["global", "shared"]
    width: int
    """The bytes that each lane addresses."""
    unit: int
    """The bytes of a sector, or of a bank."""
    rows: list[tuple[str, list[Span]]]
    """Each 128-byte line that it touches or, in shared memory, each pass through the banks."""
    cost: int
    """The sectors, or the passes."""
    least: int
    """The cost if the same bytes lay ideally."""
    summary: str


@dataclass(frozen=True)
class TileLayout:
    """Register r of thread t holds the element whose row-major number is `origin`, xor the entries of
    `registers` and `threads` for the bits that are set in r and in t."""

    name: str
    line: int | None
    shape: tuple[int, ...]
    dtype: str
    registers: tuple[int, ...]
    threads: tuple[int, ...]
    origin: int
    summary: str
    access: Access | None = None
    where: str = ""
    """`line` in words, with its file where that is not the kernel's."""

    @property
    def title(self) -> str:
        place = f"{self.name}, {self.where}" if self.where else self.name
        return f"{place}: {'x'.join(map(str, self.shape))} {self.dtype}"

    @property
    def columns(self) -> int:
        """How many elements are drawn in a row: those of the last axis, unless that is too long."""
        size, last = math.prod(self.shape), self.shape[-1]
        return min(last if last > 1 else size, WARP if size == last <= 8 * WARP else _WIDEST)

    def elements(self, thread: int) -> list[tuple[int, ...]]:
        """The index of the element in each of a thread's registers."""
        if not 0 <= thread < 1 << len(self.threads):
            raise IndexError(f"There is no thread {thread}: {self.name} has {1 << len(self.threads)}.")
        numbers = spanned(self.registers, spanned(self.threads, self.origin)[thread])
        return [tuple(map(int, np.unravel_index(number, self.shape))) for number in numbers]

    def holders(self) -> tuple[np.ndarray, np.ndarray]:
        """The first thread that holds each element, and its register; -1 where this is a part of a tile."""
        numbers = np.bitwise_xor.outer(spanned(self.threads, self.origin), spanned(self.registers))
        held, first = np.unique(numbers, return_index=True)
        threads, registers = np.full((2, math.prod(self.shape)), -1)
        threads[held], registers[held] = np.divmod(first, numbers.shape[1])
        return threads.reshape(self.shape), registers.reshape(self.shape)

    def holder(self, *index: int) -> Holder | None:
        thread, register = (int(each[index]) for each in self.holders())
        return Holder(*divmod(thread, WARP), register) if thread >= 0 else None

    def corner(self) -> list[str]:
        """The thread of each of the first elements, as lines of text."""
        threads = self.holders()[0].reshape(-1, self.columns)[: CORNER[0], : CORNER[1]]
        width = len(str(threads.max()))
        return [" ".join(f"{'.' if thread < 0 else thread:>{width}}" for thread in row) for row in threads]


def layout_figure(tile: TileLayout) -> Figure:
    """The whole tile by warp, its corner by lane and register, and the access if it has one."""
    figure, panels = new_figure(3.7 * (3 if tile.access else 2), 2.5, 3 if tile.access else 2)
    threads, registers = (each.reshape(-1, tile.columns) for each in tile.holders())
    warps = max((1 << len(tile.threads)) // WARP, 1)
    wrapped = f"wrapped after {tile.columns} elements" * (tile.columns != tile.shape[-1])
    if warps > 1:
        _paint(panels[0], threads // WARP * max(WARP // warps, 1))
        _name_warps(panels[0], threads // WARP)
    else:
        _paint(panels[0], threads)
    label(panels[0], f"{tile.title}, by {'warp' if warps > 1 else 'lane'}", wrapped)
    corner = threads[: CORNER[0], : CORNER[1]]
    _paint(panels[1], corner)
    for (row, column), thread in np.ndenumerate(corner):
        if thread >= 0:
            _write(panels[1], column, row - 0.15, thread, 7)
            _write(panels[1], column, row + 0.27, f"r{registers[row, column]}", 5, palette.CAPTION)
    label(panels[1], "Its corner: thread and register, coloured by lane")
    if tile.access:
        _draw_access(panels[2], tile.access)
    return figure


def _paint(axes: Axes, lanes: np.ndarray) -> None:
    colours = [tuple(bytes.fromhex(colour[1:])) for colour in (*palette.LANES, palette.BLANK)]
    pixels = np.array(colours, np.uint8)[np.where(lanes < 0, WARP, lanes % WARP)]
    axes.imshow(pixels, aspect="auto", interpolation="nearest")
    axes.locator_params(integer=True, min_n_ticks=1)


def _name_warps(axes: Axes, warps: np.ndarray) -> None:
    """Numbers the first few warps where each begins, if there is room."""
    for warp in range(min(int(warps.max()) + 1, 8)):
        for row, column in np.argwhere(warps == warp)[:1]:
            height, width = (
                int(np.cumprod(run == warp).sum()) for run in (warps[row:, column], warps[row, column:])
            )
            if height * 16 >= warps.shape[0] and width * 16 >= warps.shape[1]:
                _write(axes, column + (width - 1) / 2, row + (height - 1) / 2, warp, 7)


def _write(axes: Axes, x: float, y: float, text: object, size: float, colour: str = palette.INK) -> None:
    axes.text(x, y, str(text), fontsize=size, color=colour, ha="center", va="center")


def _draw_access(axes: Axes, access: Access) -> None:
    rows = access.rows
    for y, (_, spans) in enumerate(rows):
        axes.barh(y, ROW_BYTES, 0.86, color=palette.BLANK)
        for start, length, lanes in spans:
            first = start // access.unit * access.unit
            axes.barh(y, max(access.unit, length), 0.86, first, color=palette.GRID, zorder=1.1)
            axes.barh(y, length, 0.86, start, color=palette.LANES[lanes[0]], zorder=1.2)
            if len(rows) <= 16 and length >= 4:
                _write(axes, start + length / 2, y, lanes[0], 6.5 if length > 4 else 4.5)
    shared = access.memory == "shared"
    step = 16 if shared else access.unit
    axes.set_xticks(
        range(0, ROW_BYTES, step), [str(at // 4 if shared else at) for at in range(0, ROW_BYTES, step)]
    )
    named = range(0, len(rows), -(-len(rows) // 8))
    axes.set_yticks(named, [rows[y][0] for y in named])
    axes.set(xlim=(0, ROW_BYTES), ylim=(max(len(rows), 4) - 0.5, -0.5))
    axes.vlines(
        range(access.unit, ROW_BYTES, access.unit), -0.5, len(rows) - 0.5, "white", lw=0.3 if shared else 1
    )
    title = f"One instruction: {counted(access.cost, 'pass' if shared else 'sector')}, at best {access.least}"
    label(axes, title, "bank" if shared else "byte in a line of 4 sectors")
