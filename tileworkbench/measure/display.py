"""What all results share: their text and HTML forms, and the look of their figures."""

import base64
import html
import io
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

OURS, GREY, RED, INK = "#1f6fb5", "#8a9199", "#d1242f", "#24292f"
SERIES = (OURS, "#e08a1e", "#2a9d8f", "#8e5bb5", "#a9714b", "#c9569b", "#6b7f1f")
DPI = 110


class Shown:
    """A result that prints as a headline, which holds no measurement, and lines of detail."""

    @property
    def headline(self) -> str:
        raise NotImplementedError

    def details(self) -> list[str]:
        raise NotImplementedError

    def figure(self) -> "Figure | None":
        return None

    @property
    def summary(self) -> str:
        return "\n".join([self.headline, *self.details()])

    def html(self) -> str:
        """The summary and the figure, with no style sheet or script, so that a saved notebook shows them."""
        figure = self.figure()
        details = html.escape("\n".join(self.details()))
        return (
            f"<div><b>{html.escape(self.headline)}</b>"
            f'<pre style="margin:4px 0;white-space:pre-wrap;background:none">{details}</pre>'
            f"{image_html(figure, self.headline) if figure else ''}</div>"
        )

    def _repr_html_(self) -> str:
        return self.html()

    def __repr__(self) -> str:
        lines = "\n".join(self.details()).splitlines()
        return "\n".join([self.headline, *(f"| {line}".rstrip() for line in lines)])


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    value = seconds * scale
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def rate(per_second: float, unit: str) -> str:
    scale, prefix = next(
        (s, p) for s, p in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (0, "")) if per_second >= s
    )
    return f"{float(f'{per_second / (scale or 1):.3g}'):g} {prefix}{unit}/s"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def first_line(error: BaseException) -> str:
    """An error in one line, for a list of cases."""
    text = getattr(error, "message", None) or str(error)
    loc = getattr(error, "loc", None)
    return (
        f"{type(error).__name__}: {text.strip().partition(chr(10))[0]}{f' (line {loc.line})' if loc else ''}"
    )


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Rows as aligned lines. Columns that are empty below their heading are left out."""
    columns = [column for column in zip(*rows) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    return [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in zip(*columns)
    ]


def plain(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def new_figure(
    width: float, height: float, columns: int = 1, caption: str = ""
) -> tuple["Figure", list["Axes"]]:
    """A figure on its own white ground, which reads alike in light and dark themes."""
    from matplotlib.figure import Figure

    lines = textwrap.wrap(caption, int(width * 19))
    figure = Figure((width, height + 0.12 * len(lines)), dpi=DPI, facecolor="white", layout="constrained")
    if lines:
        figure.supxlabel(plain("\n".join(lines)), x=0.01, ha="left", fontsize=6.8, color="#57606a")
    panels = list(figure.subplots(1, columns, squeeze=False, subplot_kw={"facecolor": "white"})[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(which="both", labelsize=7.5, color=GREY, labelcolor=INK)
    return figure, panels


def label(axes: "Axes", title: str, x: str = "", y: str = "") -> None:
    axes.set_title(plain(title), fontsize=8.5, color=INK, loc="left")
    axes.set_xlabel(plain(x), fontsize=7.5, color=INK)
    axes.set_ylabel(plain(y), fontsize=7.5, color=INK)


def legend(axes: "Axes", handles: Iterable[Any], names: Iterable[str], **options: Any) -> None:
    axes.legend(
        list(handles), [plain(n) for n in names], fontsize=7, frameon=False, labelcolor=INK, **options
    )


def image_html(figure: "Figure", alt: str) -> str:
    """A figure as an inline PNG. A palette makes it a third of the size."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    png = io.BytesIO()
    Image.frombytes("RGBA", size, pixels).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        png, "PNG"
    )
    data = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{html.escape(alt)}" style="max-width:100%" src="data:image/png;base64,{data}">'
