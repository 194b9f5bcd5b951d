"""The picture of a search: a cell for each candidate."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tileworkbench.display import figures, palette
from tileworkbench.display.text import time_unit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_LABELLED = 24
"""Along an axis with more cells than this, only some have labels, and none its time."""
SLOWEST_SHADE = 4


def _split(configs: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[str]]:
    """The settings that vary, shared out in order between the rows and the columns so as to make a square."""
    names = list(dict.fromkeys(name for config in configs for name in config))
    names = [name for name in names if len(_combinations(configs, [name])) > 1] or names[:1]

    def longer_side(cut: int) -> int:
        return max(len(_combinations(configs, names[:cut])), len(_combinations(configs, names[cut:])))

    cut = min(range(len(names)), key=longer_side)
    return names[:cut], names[cut:]


def _label(config: Mapping[str, Any], names: Sequence[str]) -> str:
    return ", ".join("auto" if config.get(name) is None else str(config[name]) for name in names)


def _combinations(configs: Sequence[Mapping[str, Any]], names: Sequence[str]) -> list[str]:
    def order(config: Mapping[str, Any]) -> list[tuple[bool, Any, str]]:
        values = [config.get(name) for name in names]
        return [(v is not None, v if isinstance(v, int | float) else 0, str(v)) for v in values]

    return list(dict.fromkeys(_label(config, names) for config in sorted(configs, key=order)))


def tuning_map(
    cells: Sequence[tuple[Mapping[str, Any], float | str]], interpreted: bool, method: str
) -> "Figure":
    """`cells` pairs each config with its seconds, or with a word for why it has none."""
    from matplotlib.colors import LinearSegmentedColormap, LogNorm
    from matplotlib.patches import Rectangle

    configs = [config for config, _ in cells]
    down, across = _split(configs)
    rows, columns = _combinations(configs, down), _combinations(configs, across)
    outcomes = {(rows.index(_label(c, down)), columns.index(_label(c, across))): value for c, value in cells}
    best = min(value for value in outcomes.values() if not isinstance(value, str))
    slowdown = np.full((len(rows), len(columns)), np.nan)
    for place, value in outcomes.items():
        slowdown[place] = np.nan if isinstance(value, str) else value / best
    width, height = np.clip(2.2 + 0.55 * len(columns), 4.8, 9), np.clip(1.1 + 0.26 * len(rows), 1.5, 6.5)
    figure, (axes,) = figures.new_figure(width, height, caption=method)
    shades = LinearSegmentedColormap.from_list("speed", palette.BLUES[::-1], 24)
    top = float(np.clip(np.nanmax(slowdown), 1.25, SLOWEST_SHADE))
    norm = LogNorm(1, top)
    image = axes.imshow(
        slowdown, shades.with_extremes(bad="white"), norm, aspect="auto", interpolation="none"
    )
    scale, unit = time_unit(best)
    for (y, x), value in outcomes.items() if max(slowdown.shape) <= MOST_LABELLED else ():
        if isinstance(value, str):
            text, colour = (
                value,
                {"not tried": palette.GREY, "suspect": palette.AMBER}.get(value, palette.RED),
            )
        else:
            text = f"{value * scale:.3g}" if value * scale < 100 else f"{value * scale:.0f}"
            colour = "white" if norm(value / best) < 0.4 else palette.INK
        axes.text(x, y, text, ha="center", va="center", fontsize=7, color=colour)
    y, x = next(place for place, value in outcomes.items() if value == best)
    axes.add_patch(
        Rectangle(
            (x - 0.5, y - 0.5), 1, 1, fill=False, edgecolor=palette.GOLD, linewidth=2, clip_on=False, zorder=3
        )
    )
    for axis, labels in ((axes.xaxis, [name.replace(", ", "\n") for name in columns]), (axes.yaxis, rows)):
        step = -(-len(labels) // MOST_LABELLED)
        axis.set_ticks(range(0, len(labels), step), [figures.plain(name) for name in labels[::step]])
    axes.tick_params(length=0)
    title = (
        f"{'Interpreter time, not GPU speed' if interpreted else 'Time'}, in {unit}; the winner is outlined"
    )
    figures.label(axes, title, ", ".join(across), ", ".join(down))
    bar = figure.colorbar(image, ax=axes, aspect=15, pad=0.02)
    bar.set_ticks([1, top], labels=["best", f"{top:.3g}×{' +' if top == SLOWEST_SHADE else ''}"])
    bar.minorticks_off()
    bar.ax.tick_params(labelsize=7, labelcolor=palette.INK)
    return figure
