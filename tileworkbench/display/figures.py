"""The look that all figures share. matplotlib is imported on first use, because that takes a while."""

import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

from tileworkbench.display.palette import CAPTION, GREY, INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DPI = 110


def plain(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def new_figure(
    width: float,
    height: float,
    columns: int = 1,
    caption: str = "",
    layout: Literal["constrained"] | None = "constrained",
) -> tuple["Figure", list["Axes"]]:
    """A figure on its own white ground, which reads alike in light and dark themes."""
    from matplotlib.figure import Figure

    lines = textwrap.wrap(caption, int(width * 19))
    figure = Figure((width, height + 0.12 * len(lines)), dpi=DPI, facecolor="white", layout=layout)
    if lines:
        figure.supxlabel(plain("\n".join(lines)), x=0.01, ha="left", fontsize=6.8, color=CAPTION)
    panels = list(figure.subplots(1, columns, squeeze=False, subplot_kw={"facecolor": "white"})[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(which="both", labelsize=7.5, color=GREY, labelcolor=INK)
    return figure, panels


def add_heading(figure: "Figure", text: str) -> None:
    """Makes a figure with a fixed layout taller, and writes a line in the room above its titles."""
    height, margins = figure.get_figheight(), figure.subplotpars
    share = height / (height + 0.2)
    figure.set_figheight(height / share)
    figure.subplots_adjust(bottom=margins.bottom * share, top=margins.top * share)
    figure.suptitle(plain(text), x=0.01, ha="left", fontsize=8.5, color=INK, weight="bold")


def label(axes: "Axes", title: str, x: str = "", y: str = "") -> None:
    axes.set_title(plain(title), fontsize=8.5, color=INK, loc="left")
    axes.set_xlabel(plain(x), fontsize=7.5, color=INK)
    axes.set_ylabel(plain(y), fontsize=7.5, color=INK)


def legend(axes: "Axes", handles: Iterable[Any], names: Iterable[str], **options: Any) -> None:
    axes.legend(
        list(handles), [plain(n) for n in names], fontsize=7, frameon=False, labelcolor=INK, **options
    )
