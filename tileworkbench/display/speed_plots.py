"""Plots of timings: bars, curves over sizes, and the roofline."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from numbers import Real
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from tileworkbench.display import figures, palette
from tileworkbench.display.figures import plain
from tileworkbench.display.results import Shown
from tileworkbench.display.text import duration, rate, time_unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure


MARKERS = "osD^vph"
"""They are hollow and differ in shape, so that candidates of one speed do not hide each other."""
WIDE_RANGE = 30
"""Bars that differ by more than this factor are drawn on a logarithmic axis."""


class Row(Protocol):
    """What the plots read of one candidate."""

    name: str
    samples: Any
    passed: bool | None
    is_reference: bool
    interpreted: bool
    speedup: float | None

    @property
    def label(self) -> str: ...


class Timing(Protocol):
    """What the plots read of candidates that were timed side by side."""

    device: str
    rows: list[Any]
    work: Any
    method: str

    def rates(self, row: Any) -> tuple[float | None, float | None]: ...


@dataclass(repr=False, eq=False)
class Plot(Shown):
    """A figure that shows itself in a notebook, with its numbers as text."""

    title: str
    lines: list[str]
    drawing: "Figure"

    @property
    def headline(self) -> str:
        return self.title

    def details(self) -> list[str]:
        return self.lines

    def figure(self) -> "Figure":
        return self.drawing


def _colours(rows: Sequence[Row]) -> dict[str, str]:
    series = cycle(palette.SERIES)
    unique = {row.name: row for row in rows}.values()
    return {row.name: palette.GREY if row.is_reference else next(series) for row in unique}


def _styles(rows: Sequence[Row]) -> dict[str, dict[str, Any]]:
    return {
        name: {"color": colour, "marker": marker, "markerfacecolor": "none", "markersize": 6}
        for (name, colour), marker in zip(_colours(rows).items(), cycle(MARKERS))
    }


def _short(text: str) -> str:
    return text if len(text) <= 28 else f"{text[:27]}…"


def bars(timing: Timing) -> "Figure":
    rows = [(row, row.samples) for row in timing.rows if row.samples]
    figure, (axes,) = figures.new_figure(4.6, max(0.9 + 0.36 * len(rows), 2.05), caption=timing.method)
    longest, colours = max(times.high for _, times in rows), _colours(timing.rows)
    scale, unit = time_unit(longest)
    for y, (row, times) in enumerate(rows):
        wrong = row.passed is False
        axes.barh(
            y,
            times.median * scale,
            0.55,
            xerr=[[(times.median - times.low) * scale], [(times.high - times.median) * scale]],
            color=palette.RED if wrong else colours[row.name],
            hatch="///" if row.interpreted else None,
            edgecolor="white",
            error_kw={"ecolor": palette.INK, "elinewidth": 0.8, "capsize": 2, "capthick": 0.8},
        )
        text = duration(times.median) + (
            ", wrong" if wrong else f", {row.speedup:.2f}×" if row.speedup else ""
        )
        text += f"\nlaunch {duration(times.launch)}" if times.launch else ""
        place: dict[str, Any] = {"xytext": (5, 0), "textcoords": "offset points", "va": "center"}
        axes.annotate(text, (times.high * scale, y), fontsize=7.5, color=palette.INK, **place)
    names = [_short(row.name) + ("\n(interpreter)" if row.interpreted else "") for row, _ in rows]
    axes.set_yticks(range(len(rows)), [plain(name) for name in names])
    axes.set(xlim=(0, 1.45 * longest * scale), ylim=(len(rows) - 0.4, -0.6))
    if longest > WIDE_RANGE * (start := min(times.median for _, times in rows)) > 0:
        axes.set_xlim(start * scale / 3, longest * scale * (3 * longest / start) ** 0.45)
        axes.set_xscale("log")
        axes.minorticks_off()
        _format(axes.xaxis, "{:g}".format)
        unit += ", on a logarithmic scale"
    interpreted = any(row.interpreted for row, _ in rows)
    figures.label(axes, "CPU time, not GPU speed" if interpreted else "Time, lower is better", unit)
    return figure


def _format(axis: "Axis", text: Any) -> None:
    """Plain labels on a logarithmic axis, and enough of them on a short one."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    low, high = sorted(axis.get_view_interval())
    if axis.get_scale() == "log":
        axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5), numticks=12))
        axis.set_minor_formatter(NullFormatter())
    axis.set_major_formatter(FuncFormatter(lambda value, _: text(value) if value > 0 else "0"))


def _curve(axes: "Axes", points: list[tuple[float, float | None, Row]], style: Mapping[str, Any]) -> Any:
    right = [(x, y) for x, y, row in points if y and row.passed is not False]
    wrong = [(x, y) for x, y, row in points if y and row.passed is False]
    dashes = "--" if any(row.interpreted for _, _, row in points) else "-"
    axes.plot([x for x, _ in wrong], [y for _, y in wrong], "x", color=palette.RED, markersize=7)
    return axes.plot([x for x, _ in right], [y for _, y in right], dashes, **style)[0]


def curves(timings: Sequence[tuple[Any, Timing]], axis_name: str) -> "Figure":
    """Time over sizes, and the rate that suits the kernel: arithmetic for products, else traffic."""
    sizes, last = [size for size, _ in timings], timings[-1][1]
    numeric = all(isinstance(size, Real) and float(size) > 0 for size in sizes)
    places = sizes if numeric else list(range(len(sizes)))
    rows = [row for _, timing in timings for row in timing.rows]
    wrong = " A red cross is a wrong result." if any(row.passed is False for row in rows) else ""
    figure, panels = figures.new_figure(
        8 if last.work else 5, 2.6, 2 if last.work else 1, last.method + wrong
    )
    arithmetic = bool(last.work and last.work.flops > 20 * last.work.bytes)
    handles = {}
    for name, style in _styles(rows).items():
        own = [(x, t, row) for x, (_, t) in zip(places, timings) for row in t.rows if row.name == name]
        timed = [(x, row.samples) for x, _, row in own if row.samples and row.passed is not False]
        spread = [x for x, _ in timed], [s.low for _, s in timed], [s.high for _, s in timed]
        panels[0].fill_between(*spread, color=style["color"], alpha=0.2, linewidth=0)
        points = [(x, row.samples.median if row.samples else None, row) for x, _, row in own]
        handles[own[0][2].label] = _curve(panels[0], points, style)
        if last.work:
            _curve(panels[1], [(x, timing.rates(row)[arithmetic], row) for x, timing, row in own], style)
    panels[0].set_yscale("log")
    _format(panels[0].yaxis, duration)
    figures.label(panels[0], "Time, lower is better", axis_name)
    figures.legend(panels[0], handles.values(), handles)
    if last.work:
        panels[1].set_ylim(bottom=0)
        _format(panels[1].yaxis, lambda value: rate(value, "FLOP" if arithmetic else "B"))
        figures.label(
            panels[1], f"{'Arithmetic' if arithmetic else 'Memory traffic'}, higher is better", axis_name
        )
    step = -(-len(sizes) // 6)
    for axes in panels:
        axes.set_xscale("log" if numeric else "linear")
        axes.set_xticks(places[::step], [plain(size) for size in sizes[::step]])
        axes.set_xticks([], minor=True)
        axes.grid(axis="y", color=palette.GRID, linewidth=0.6)
    return figure


def roofline(timings: Mapping[str, Timing], ceilings: Callable[[str, str], tuple[float, float]]) -> Plot:
    """Each right candidate as a point under the ceilings. Keys name the sizes, if there are several.

    `ceilings` gives the bandwidth and the matmul rate of a device and a dtype.
    """
    points = [
        (size, row, timing.work, *timing.rates(row))
        for size, timing in timings.items()
        for row in timing.rows
        if timing.work and timing.rates(row)[0]
    ]
    if not points:
        raise ValueError(
            "A roofline needs a right result and its bytes: bench a kernel, or pass bytes= and flops=."
        )
    last, work = list(timings.values())[-1], points[-1][2]
    unit = "float32" if last.device == "cpu" else work.unit
    bandwidth, peak = ceilings(last.device, unit)
    caption = f"{last.method} Ceilings measured here, with torch's copy and its {unit} matmul."
    if len(timings) > 1:
        caption += " The last size has a filled mark."
    if not work.exact:
        caption += " Bytes and FLOPs are estimates: the kernel's data decide how much it does."
    lines = [f"Ceilings: copy {rate(bandwidth, 'B')}, {unit} matmul {rate(peak, 'FLOP')}."]
    reached = {}
    for size, row, _, traffic, arithmetic in points:
        shares = {"copy": (traffic or 0) / bandwidth, "matmul": (arithmetic or 0) / peak}
        bound = max(shares, key=lambda name: shares[name])
        reached[row.name] = shares[bound]
        lines.append(
            f"{row.label}{f' at {size}' if size else ''}: {shares[bound]:.1%} of the {bound} ceiling."
        )
    figure, (axes,) = figures.new_figure(5.6, 2.9, caption=caption)
    handles = {}
    for name, style in _styles([row for timing in timings.values() for row in timing.rows]).items():
        own = [point for point in points if point[1].name == name]
        if not own:
            continue
        if work.flops:
            curve = [(each.flops / each.bytes, arithmetic, row) for _, row, each, _, arithmetic in own]
        else:  # with no arithmetic, only the slope of the roof is left
            curve = [(each.bytes, traffic, row) for _, row, each, traffic, _ in own]
        label = own[0][1].label
        label += f", {reached[name]:.0%} of the roof" * (len(timings) == 1)
        handles[label] = _curve(axes, curve, style | {"linewidth": 0.7, "markeredgewidth": 1.3, "zorder": 3})
        if len(timings) > 1:
            _curve(axes, curve[-1:], style | {"markerfacecolor": style["color"], "zorder": 3})
    axes.set(xscale="log", yscale="log")
    roof: dict[str, Any] = {"color": palette.INK, "linewidth": 1.2}
    if work.flops:
        ridge, intensities = peak / bandwidth, [each.flops / each.bytes for _, _, each, *_ in points]
        x = np.array([min(*intensities, ridge) / 4, ridge, max(*intensities, ridge) * 6])
        name = f"{rate(bandwidth, 'B')}, {rate(peak, 'FLOP')} ({unit})"
        handles[name] = axes.plot(x, np.minimum(x * bandwidth, peak), **roof)[0]
        figures.label(axes, "Roofline", "FLOPs per byte")
    else:
        handles[f"copy, {rate(bandwidth, 'B')}"] = axes.axhline(bandwidth, **roof)
        axes.margins(0.3)
        figures.label(axes, "Roofline of a kernel with no arithmetic", "bytes moved")
    axes.grid(color=palette.GRID, linewidth=0.6)
    _format(axes.xaxis, "{:g}".format if work.flops else lambda value: rate(value, "B").removesuffix("/s"))
    _format(axes.yaxis, lambda value: rate(value, "FLOP" if work.flops else "B"))
    figures.legend(axes, handles.values(), handles, loc="best")
    return Plot("Roofline", lines, figure)
