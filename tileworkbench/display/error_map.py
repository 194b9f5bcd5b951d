"""The picture of a check: each element's error against its tolerance, on the grid of stored tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from tileworkbench.display import figures, palette

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_ROWS, MOST_COLUMNS, MOST_LINES = 64, 128, 40
_LIMITS = (0, 0.01, 0.1, 1)
_KINDS = (
    ("exact", palette.BLANK),
    ("within 1%", palette.BLUES[0]),
    ("within 10%", palette.BLUES[1]),
    ("within tolerance", palette.BLUES[2]),
    ("wrong", palette.RED),
    ("NaN or infinity", palette.WINE),
    ("no block wrote", palette.GOLD),
)
_WRONG, _NOT_FINITE, _UNWRITTEN = 4, 5, 6


@dataclass(frozen=True)
class ErrorMap:
    """An output laid out as a matrix and shrunk to `cells`, each the worst kind among its elements."""

    title: str
    cells: np.ndarray
    cell: tuple[int, int]
    size: tuple[int, int]
    axis_names: tuple[str, str]
    row_lines: Sequence[int]
    column_lines: Sequence[int]
    folded: bool
    mark: tuple[int, int] | None
    note: str


def _power_of_two(at_least: float) -> int:
    return 1 << max(math.ceil(math.log2(at_least)), 0)


def error_map(
    title: str,
    excess: torch.Tensor,
    not_finite: torch.Tensor,
    unwritten: torch.Tensor | None,
    tile: tuple[int, ...] | None,
    worst: tuple[int, ...] | None,
    note: str,
) -> ErrorMap:
    """The last axis runs across and the others down. A vector is folded into rows of whole tiles."""
    kinds = torch.zeros_like(excess, dtype=torch.int8)
    for limit in _LIMITS:
        kinds += excess > limit
    kinds.masked_fill_(not_finite, _NOT_FINITE)
    if unwritten is not None:
        kinds = kinds.masked_fill(unwritten, _UNWRITTEN)
    shape, count = tuple(excess.shape), excess.numel()
    folded = len(shape) < 2
    if folded:
        width = min(max(_power_of_two(math.sqrt(count)), *(tile or (1,))), count)
        row_lines = list(range(-(-count // width))) if tile and count <= width * MOST_LINES else []
        names = ("index of the row's first element", "offset in the row")
    else:
        width, height = shape[-1], shape[-2]
        down = count // width
        step = min(tile[-2], height) if tile else 0
        row_lines = (
            [top + i for top in range(0, down, height) for i in range(0, height, step)]
            if down <= MOST_LINES * step
            else []
        )
        names = ("row" if len(shape) == 2 else f"axes 0 to {len(shape) - 2}, flattened", "column")
    rows = -(-count // width)
    cell = _power_of_two(rows / MOST_ROWS), _power_of_two(width / MOST_COLUMNS)
    pad = torch.nn.functional.pad
    matrix = pad(kinds.flatten(), (0, rows * width - count), value=-1).view(rows, width)
    matrix = pad(matrix, (0, -width % cell[1], 0, -rows % cell[0]), value=-1)
    cells = matrix.view(len(matrix) // cell[0], cell[0], -1, cell[1]).amax((1, 3)).cpu().numpy()
    column_lines = range(0, width, tile[-1]) if tile and width <= MOST_LINES * tile[-1] else ()
    if worst is None and unwritten is not None and unwritten.any():  # a few would be easy to overlook
        worst = tuple(map(int, np.unravel_index(int(unwritten.flatten().byte().argmax()), shape)))
        note = f"{list(worst)}: no block wrote"
    mark = None if worst is None else divmod(int(np.ravel_multi_index(worst, shape)) if shape else 0, width)
    if tile:
        title += f", tiles of {' × '.join(map(str, tile))}"
    return ErrorMap(title, cells, cell, (rows, width), names, row_lines, column_lines, folded, mark, note)


def _draw(axes: "Axes", picture: ErrorMap) -> None:
    from matplotlib.colors import ListedColormap
    from matplotlib.ticker import FuncFormatter, MaxNLocator

    (rows, width), (tall, wide) = picture.size, picture.cell
    colours = ListedColormap(["white", *(colour for _, colour in _KINDS)])
    extent = (0, picture.cells.shape[1] * wide, picture.cells.shape[0] * tall, 0)
    axes.imshow(
        picture.cells,
        colours,
        vmin=-1.5,
        vmax=len(_KINDS) - 0.5,
        aspect="auto",
        extent=extent,
        interpolation="none",
    )
    dense = len(picture.row_lines) + len(picture.column_lines) > MOST_LINES
    style: dict[str, Any] = {"colors": palette.INK, "linewidths": 0.5, "alpha": 0.18 if dense else 0.4}
    axes.hlines(picture.row_lines, 0, width, **style)
    axes.vlines(picture.column_lines, 0, rows, **style)
    axes.set(xlim=(0, width), ylim=(rows, 0))
    axes.spines[:].set(visible=True, color=palette.GREY)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    for axis, lines in ((axes.xaxis, picture.column_lines), (axes.yaxis, picture.row_lines)):
        if len(lines) > 1:
            axis.set_ticks(list(lines)[:: _power_of_two(len(lines) / 6)])
    axes.yaxis.set_major_formatter(
        FuncFormatter(lambda row, _: f"{row * (width if picture.folded else 1):,.0f}")
    )
    figures.label(axes, picture.title, picture.axis_names[1], picture.axis_names[0])
    if picture.mark:
        y, x = (place + 0.5 for place in picture.mark)
        axes.plot(x, y, "o", markersize=11, markerfacecolor="none", color=palette.INK, clip_on=False)
        right, low = x > width / 2, y > rows / 2
        axes.annotate(
            figures.plain(picture.note),
            (x, y),
            (-9 if right else 9, 9 if low else -9),
            textcoords="offset points",
            ha="right" if right else "left",
            va="bottom" if low else "top",
            fontsize=7,
            color=palette.INK,
            bbox={
                "boxstyle": "round,pad=0.25",
                "facecolor": "white",
                "edgecolor": palette.GREY,
                "linewidth": 0.5,
            },
            in_layout=False,
        )


def draw_error_maps(pictures: Sequence[ErrorMap]) -> "Figure":
    from matplotlib.patches import Patch

    figure, panels = figures.new_figure(2 + 2.9 * len(pictures), 2.3, len(pictures), layout=None)
    # Every re-run of a cell draws this, and solving for a layout would take twice as long as the drawing.
    width, longest = (
        figure.get_figwidth(),
        max(len(f"{math.prod(each.size) if each.folded else each.size[0]:,}") for each in pictures),
    )
    margin = 0.36 + 0.065 * longest
    panel = (width - 1.5) / len(pictures) - margin
    figure.subplots_adjust(margin / width, 0.19, 1 - 1.5 / width, 0.89, margin / panel)
    for axes, picture in zip(panels, pictures):
        _draw(axes, picture)
    present = {int(kind) for picture in pictures for kind in np.unique(picture.cells)}
    shown = [kind for i, kind in enumerate(_KINDS) if i < _WRONG or i in present]
    swatches = [Patch(facecolor=colour, edgecolor=palette.GREY, linewidth=0.4) for _, colour in shown]
    names = [f"≤ {name[7:]} of tolerance" if "%" in name else name for name, _ in shown]
    figures.legend(panels[-1], swatches, names, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)
    return figure
