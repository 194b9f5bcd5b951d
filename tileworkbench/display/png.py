"""The one PNG encoder: figures as a small image."""

from __future__ import annotations

import base64
import html
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

from PIL import Image

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROW_WIDTH = 1250
BYTE_BUDGET = 55_000
"""With base64's third on top, half of what a saved cell may take."""


def png(figures: Sequence[Figure]) -> bytes:
    """The figures in rows, as a PNG with as many colours as the budget allows."""
    placed, x, y, bottom = [], 0, 0, 0
    for image in map(_pixels, figures):
        if x and x + image.width > ROW_WIDTH:
            x, y = 0, bottom
        placed.append((image, x, y))
        x, bottom = x + image.width, max(bottom, y + image.height)
    whole = Image.new("RGB", (max(left + image.width for image, left, _ in placed), bottom), "white")
    for image, left, top in placed:
        whole.paste(image, (left, top))
    for colours in (256, 64, 16):
        file = io.BytesIO()
        whole.quantize(colours, Image.Quantize.MAXCOVERAGE).save(file, "PNG")
        if file.tell() <= BYTE_BUDGET:
            break
    return file.getvalue()


def image_html(figure: Figure, alt: str) -> str:
    """A figure as an inline image."""
    data = base64.b64encode(png([figure])).decode()
    return f'<img alt="{html.escape(alt)}" style="max-width:100%" src="data:image/png;base64,{data}">'


def _pixels(figure: Figure) -> Image.Image:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    return Image.frombytes("RGBA", size, pixels)
