"""A look inside a block: a row of heat maps of a tile, above a row of the block's footprints."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..ir.numerics import Array
from . import palette

_MOST_TILES, _MOST_ARRAYS, _MOST_CELLS = 4, 6, 128
_ROWS_OF_TEXT, _CHARACTERS_ACROSS, _MOST_READ_OUT = 16, 136, 8
_SPECIAL = {"undefined": palette.UNDEFINED, "NaN": palette.NAN, "+inf": palette.GOLD, "-inf": palette.INK}
_TOUCH = {"untouched": palette.GRID, "read": palette.OURS, "written": palette.ORANGE, "both": palette.PURPLE}
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.edgecolor": palette.GREY,
    "legend.frameon": False,
    "text.parse_math": False,
}


class Tile(Protocol):
    @property
    def values(self) -> Array: ...
    @property
    def undefined(self) -> Array: ...
    @property
    def label(self) -> str: ...


class Touched(Protocol):
    """Masks in the shape of an array. Its `str` says the same in words."""

    @property
    def read(self) -> Array: ...
    @property
    def written(self) -> Array: ...


class Panel(NamedTuple):
    """Where a tile is in an image, as shares of the image's width and height from its top left."""

    tile: Tile
    left: float
    top: float
    width: float
    height: float
    pixels: int
    """Its width in pixels."""


def draw(title: str, tiles: Sequence[Tile], only: int | None, footprints: Mapping[str, Touched]) -> Figure:
    """`tiles[only]`, or a few of the tiles, on one colour scale that suits them all."""
    shown = tiles if only is None else [tiles[only]]
    if len(shown) > _MOST_TILES:
        shown = [tiles[i] for i in np.linspace(0, len(tiles) - 1, _MOST_TILES).round().astype(int)]
    with rc_context(_STYLE):
        figure = Figure((8.4, 4.9), dpi=100, facecolor="white", layout="constrained")
        top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(3, 2)).flat
        top.suptitle(title, x=0.01, ha="left", fontsize=8.5)
        _draw_tiles(top, shown, _scale(tiles))
        _draw_footprints(bottom, footprints)
    return figure


def panels(figure: Figure, tiles: Sequence[Tile]) -> list[Panel]:
    """The places of the heat maps in a figure that has been rendered, given the tiles that it shows."""
    width, height = figure.bbox.size
    boxes = [axes.get_window_extent() for axes in figure.axes if axes.get_gid() == "tile"]
    return [
        Panel(
            tile, box.x0 / width, 1 - box.y1 / height, box.width / width, box.height / height, int(box.width)
        )
        for tile, box in zip(tiles, boxes)
    ]


def readout(shown: Sequence[Panel], x: float, y: float) -> str:
    """The elements at a point of the image, one to a line. Several may share a pixel."""
    for panel in shown:
        across, down = (x - panel.left) / panel.width, (y - panel.top) / panel.height
        if 0 <= across < 1 and 0 <= down < 1:
            values, undefined = panel.tile.values, panel.tile.undefined
            rows, columns = _as_matrix(values).shape
            first, count = int(across * columns), min(math.ceil(columns / panel.pixels), _MOST_READ_OUT)
            flat = (
                int(down * rows) * columns + column for column in range(first, min(first + count, columns))
            )
            places = [tuple(map(int, np.unravel_index(each, values.shape))) for each in flat]
            return "\n".join(
                f"{list(at)} = {'undefined' if undefined[at] else str(values[at])}" for at in places
            )
    return ""


def numerals(numbers: Array) -> list[str]:
    """Whole numbers in full, and the others with enough digits that no two different ones look alike."""
    given = numbers.reshape(-1).tolist()
    if numbers.dtype.kind != "f":
        return [str(int(number)) for number in given]
    for digits in itertools.count(4):
        texts = [f"{n:.0f}" if 1000 <= abs(n) < 1e9 and n.is_integer() else f"{n:.{digits}g}" for n in given]
        if len(set(texts)) >= len(np.unique(numbers)):
            break
    return texts


def _as_matrix(x: Array) -> Array:
    """The last axis that is longer than 1 runs across; all the others are stacked downwards."""
    if x.ndim == 2:
        return x
    return x.reshape(-1, x.squeeze().shape[-1] if x.size > 1 else 1)


def _scale(tiles: Sequence[Tile]) -> tuple[Normalize, str]:
    """One colour scale for all iterations; around zero where there are both signs."""
    ordinary = (tile.values[np.isfinite(tile.values) & ~tile.undefined] for tile in tiles)
    limits = [float(limit) for x in ordinary if x.size for limit in (x.min(), x.max())] or [0.0]
    low, high = min(limits), max(limits)
    if low < 0 < high:
        return Normalize(-max(-low, high), max(-low, high)), "RdBu_r"
    return Normalize(low, high if high > low else low + max(abs(low), 1)), "YlGnBu"


def _mark_axes(axes: Any, x: Array) -> None:
    for axis, size in zip((axes.yaxis, axes.xaxis), _as_matrix(x).shape):
        axis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 4, 8], min_n_ticks=1))
        axis.set_visible(size > 1)
    long = x.squeeze().shape
    if len(long) > 2:
        axes.set_yticks([])
        axes.set_ylabel(" × ".join(map(str, long[:-1])) + ", stacked", fontsize=7)


def _draw_tiles(canvas: Any, tiles: Sequence[Tile], scale: tuple[Normalize, str]) -> None:
    if not tiles:
        canvas.text(0.5, 0.45, "This block never runs that op.", ha="center")
        return
    norm, colours = scale
    rows, columns = _as_matrix(tiles[0].values).shape
    stacked = columns > 4 * rows
    grid = canvas.subplots(
        *((len(tiles), 1) if stacked else (1, len(tiles))), squeeze=False, sharex=True, sharey=True
    )
    seen: set[int] = set()
    for axes, tile in zip(grid.flat, tiles):
        x, undefined = _as_matrix(tile.values).astype(np.float64), _as_matrix(tile.undefined)
        special = np.select([undefined, np.isnan(x), x == np.inf, x == -np.inf], range(4), -1)
        seen.update(np.unique(special).tolist())
        drawn = {"aspect": "auto", "interpolation": "nearest"}
        image = axes.imshow(np.ma.masked_where(special >= 0, x), cmap=colours, norm=norm, **drawn)
        marks = ListedColormap(list(_SPECIAL.values()))
        rare = np.ma.masked_less(_pooled(special + 1, np.maximum) - 1, 0)
        axes.imshow(rare, cmap=marks, vmin=-0.5, vmax=3.5, extent=image.get_extent(), **drawn)
        axes.set_title(tile.label, loc="left")
        axes.set_gid("tile")
        _mark_axes(axes, tile.values)
        down, across = (rows * len(tiles), columns) if stacked else (rows, columns * len(tiles))
        if down <= _ROWS_OF_TEXT and 2 * across <= _CHARACTERS_ACROSS:
            texts = numerals(_as_matrix(tile.values)[special < 0])
            if across * (1 + max(map(len, texts), default=0)) <= _CHARACTERS_ACROSS:
                for (row, column), text in zip(np.argwhere(special < 0), texts):
                    red, green, blue, _ = colormaps[colours](norm(x[row, column]))
                    ink = "white" if red + green + blue < 1.4 else "black"
                    axes.text(column, row, text, ha="center", va="center", fontsize=6.5, color=ink)
    bar = canvas.colorbar(image, ax=grid, fraction=0.03, pad=0.015)
    bar.formatter.set_useOffset(False)
    keys = [Patch(color=colour, label=name) for i, (name, colour) in enumerate(_SPECIAL.items()) if i in seen]
    if keys:
        canvas.legend(
            handles=keys,
            loc="upper right",
            bbox_to_anchor=(1, 0.94),
            ncols=len(keys),
            borderpad=0,
            borderaxespad=0.2,
        )


def _pooled(x: Array, combine: np.ufunc) -> Array:
    """A matrix shrunk to what a panel can show, so that a lone element does not vanish."""
    for axis, size in enumerate(x.shape):
        if size > _MOST_CELLS:
            x = combine.reduceat(x, np.linspace(0, size, _MOST_CELLS, endpoint=False).astype(int), axis)
    return x


def _draw_footprints(canvas: Any, footprints: Mapping[str, Touched]) -> None:
    touched = [(name, f) for name, f in footprints.items() if f.read.any() or f.written.any()]
    more = f" ({len(touched) - _MOST_ARRAYS} more arrays not shown)" * (len(touched) > _MOST_ARRAYS)
    canvas.suptitle(
        f"What the block touches{more if touched else ': nothing'}", x=0.01, ha="left", fontsize=8.5
    )
    shown = touched[:_MOST_ARRAYS]
    for axes, (name, footprint) in zip(
        canvas.subplots(1, len(shown), squeeze=False).flat if shown else (), shown
    ):
        read, written = (_as_matrix(mask) for mask in (footprint.read, footprint.written))
        codes = _pooled(read, np.logical_or) + 2 * _pooled(written, np.logical_or)
        extent = (-0.5, read.shape[1] - 0.5, read.shape[0] - 0.5, -0.5)
        colours = ListedColormap(list(_TOUCH.values()))
        axes.imshow(
            codes, cmap=colours, vmin=-0.5, vmax=3.5, extent=extent, aspect="auto", interpolation="nearest"
        )
        axes.spines[:].set_visible(False)
        shape = " × ".join(map(str, footprint.read.shape))
        text = str(footprint).replace("], ", "]\n")
        axes.set_title(f"{name}: {shape}\n{text}", loc="left", fontsize=7.5 - 0.5 * max(len(shown) - 4, 0))
        _mark_axes(axes, footprint.read)
    keys = [Patch(color=colour, label=name) for name, colour in _TOUCH.items()]
    canvas.legend(handles=keys[1:], loc="upper right", ncols=3, borderpad=0)
