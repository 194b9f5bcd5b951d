"""Lines of source as an HTML table with a bar for each, which needs no style sheet or script."""

import html
from collections.abc import Sequence

from tileworkbench.display import palette

_CELL = "padding:1px 10px 1px 0;text-align:left;vertical-align:middle;background:none;border:none"
_BAR_PIXELS = 110


def heat_table(header: Sequence[str], rows: Sequence[Sequence[str]], bars: Sequence[Sequence[float]]) -> str:
    """The last column is source. A row has one bar, or a grey one for before and a second for after."""
    longest = max((length for lengths in bars for length in lengths), default=0) or 1

    def bar(lengths: Sequence[float]) -> str:
        return "".join(
            f'<div style="height:{10 // len(lengths)}px;margin:1px 0;background:{colour};'
            f'width:{_BAR_PIXELS * length / longest:.0f}px"></div>'
            for length, colour in zip(lengths, (palette.GREY, palette.ORANGE)[-len(lengths) :])
        )

    def row(tag: str, texts: Sequence[str], picture: str) -> str:
        first, *middle, source = map(html.escape, texts)
        last = (
            f'<code style="background:none;white-space:pre-wrap">{source}</code>' if tag == "td" else source
        )
        cells = "".join(
            f'<{tag} style="{_CELL};white-space:nowrap">{x}</{tag}>' for x in (first, picture, *middle)
        )
        return f'<tr style="background:none">{cells}<{tag} style="{_CELL}">{last}</{tag}></tr>'

    body = "".join(row("td", texts, bar(lengths)) for texts, lengths in zip(rows, bars))
    style = "margin:6px 0;border-collapse:collapse;table-layout:auto"
    return f'<table style="{style}">{row("th", header, "")}{body}</table>'
