"""Draws an inspection: a row of heat maps of the tile, above a row of the block's footprints."""

from __future__ import annotations

import io
import linecache
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..ir.numerics import Array
from .recording import Footprint, Snapshot

if TYPE_CHECKING:
    from .inspection import Inspection

_MOST_TILES, _MOST_ARRAYS, _MOST_CELLS = 4, 6, 128
_SPECIAL = {"undefined": "#b8bec5", "NaN": "#ff00c8", "+inf": "#ff9500", "-inf": "#101418"}
_TOUCH = {"untouched": "#eef0f2", "read": "#1f6fb5", "written": "#e08a1e", "both": "#8e5bb5"}
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.edgecolor": "#8a9199",
    "legend.frameon": False,
    "text.parse_math": False,
}


def draw(inspection: Inspection, iteration: int | None) -> Figure:
    tiles = inspection.tiles
    if iteration is not None:
        tiles = [tiles[iteration]]
    elif len(tiles) > _MOST_TILES:
        tiles = [tiles[i] for i in np.linspace(0, len(tiles) - 1, _MOST_TILES).round().astype(int)]
    source = linecache.getline(*inspection.place).strip()
    with rc_context(_STYLE):
        figure = Figure((8.4, 4.9), dpi=100, facecolor="white", layout="constrained")
        top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(3, 2)).flat
        title = (
            f"Line {inspection.line}:  {source[:110]}\n{inspection.probe.label}, in block {inspection.block}"
        )
        top.suptitle(title, x=0.01, ha="left", fontsize=8.5)
        _draw_tiles(top, tiles, _scale(inspection.tiles))
        _draw_footprints(bottom, inspection.footprints)
    return figure


def png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png")
    return file.getvalue()


def _as_matrix(x: Array) -> Array:
    """The last axis that is longer than 1 runs across; all the others are stacked downwards."""
    if x.ndim == 2:
        return x
    return x.reshape(-1, x.squeeze().shape[-1] if x.size > 1 else 1)


def _scale(tiles: list[Snapshot]) -> tuple[Normalize, str]:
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


def _draw_tiles(canvas: Any, tiles: list[Snapshot], scale: tuple[Normalize, str]) -> None:
    if not tiles:
        canvas.text(0.5, 0.45, "This block never runs that op.", ha="center")
        return
    norm, colours = scale
    rows, columns = _as_matrix(tiles[0].values).shape
    stacked = columns > 4 * rows
    panels = canvas.subplots(
        *((len(tiles), 1) if stacked else (1, len(tiles))), squeeze=False, sharex=True, sharey=True
    )
    seen: set[int] = set()
    for axes, tile in zip(panels.flat, tiles):
        x, undefined = _as_matrix(tile.values).astype(np.float64), _as_matrix(tile.undefined)
        special = np.select([undefined, np.isnan(x), x == np.inf, x == -np.inf], range(4), -1)
        seen.update(np.unique(special).tolist())
        drawn = {"aspect": "auto", "interpolation": "nearest"}
        image = axes.imshow(np.ma.masked_where(special >= 0, x), cmap=colours, norm=norm, **drawn)
        marks = ListedColormap(list(_SPECIAL.values()))
        rare = np.ma.masked_less(_pooled(special + 1, np.maximum) - 1, 0)
        axes.imshow(rare, cmap=marks, vmin=-0.5, vmax=3.5, extent=image.get_extent(), **drawn)
        axes.set_title(tile.label, loc="left")
        _mark_axes(axes, tile.values)
        if rows * (len(tiles) if stacked else 1) <= 8 and columns * (1 if stacked else len(tiles)) <= 16:
            for (row, column), number in np.ndenumerate(x):
                red, green, blue, _ = colormaps[colours](norm(number))
                ink = "white" if red + green + blue < 1.4 else "black"
                if special[row, column] < 0:
                    axes.text(column, row, f"{number:.4g}", ha="center", va="center", fontsize=6.5, color=ink)
    canvas.colorbar(image, ax=panels, fraction=0.03, pad=0.015)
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


def _draw_footprints(canvas: Any, footprints: dict[str, Footprint]) -> None:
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
