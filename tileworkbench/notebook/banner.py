"""A verdict as text and as HTML.

In the text, each line that can differ between machines starts with `|`, so that a test of a stored
notebook can leave those out. The HTML has inline styles only, which is all that GitHub keeps.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal

from tileworkbench.display import palette

Tone = Literal["good", "warning", "bad", "neutral"]

_COLOURS: dict[Tone, str] = {
    "good": palette.GREEN,
    "warning": palette.AMBER,
    "bad": palette.RED,
    "neutral": palette.OURS,
}
_LINES_SHOWN = 30
_LINE_LENGTH = 500


@dataclass(frozen=True)
class Entry:
    """`kind` and `title` are the same on every machine. `details` and `code` need not be."""

    kind: str
    title: str
    details: Sequence[str] = ()
    code: str = ""
    tone: Tone = "neutral"

    def lines(self) -> list[str]:
        heading = " ".join(filter(None, [self.kind, self.title]))
        body = [f"| {line}".rstrip() for line in _clipped([*self.details, *self.code.splitlines()])]
        # Timings arrive after the verdict is first shown, so none of their lines counts as fixed.
        return [f"| {heading}", *body] if self.kind == "Timing" else [heading, *body]

    def html(self) -> str:
        colour = "" if self.tone == "neutral" else f' style="color:{_COLOURS[self.tone]}"'
        title = f"<b{colour}>{escape(self.title)}</b> &nbsp;" if self.title else ""
        details = "<br>".join(map(escape, _clipped(self.details)))
        code = escape("\n".join(_clipped(self.code.splitlines())))
        if code:
            code = (
                '<pre style="margin:4px 0;padding:6px 10px;white-space:pre-wrap;word-break:normal;'
                f'line-height:1.4;background-color:rgba(128,128,128,0.1)">{code}</pre>'
            )
        return (
            '<div style="display:flex;margin-top:4px">'
            f'<div style="min-width:64px;opacity:0.65">{escape(self.kind)}</div>'
            f'<div style="min-width:0;flex-grow:1">{title}{details}{code}</div></div>'
        )


@dataclass(frozen=True)
class Verdict:
    outcome: str
    tone: Tone
    headline: str
    device: str
    entries: Sequence[Entry]

    def text(self) -> str:
        device = [f"| {self.device}"] if self.device else []
        entries = [line for entry in self.entries for line in entry.lines()]
        return "\n".join([f"{self.outcome}: {self.headline}", *device, *entries])

    def html(self) -> str:
        colour = _COLOURS[self.tone]
        red, green, blue = bytes.fromhex(colour[1:])  # a translucent ground suits light and dark pages
        return (
            f'<div class="tw-verdict" style="margin:4px 0;padding:8px 12px;border-left:4px solid {colour};'
            f"border-radius:4px;background-color:rgba({red},{green},{blue},0.08);font-size:13px;"
            'line-height:1.5;overflow-wrap:anywhere"><div style="font-size:14px">'
            f'<b style="padding:2px 8px;border-radius:4px;color:white;background-color:{colour}">'
            f"{escape(self.outcome)}</b> &nbsp;<b>{escape(self.headline)}</b> &nbsp;"
            f'<span style="opacity:0.75">{escape(self.device)}</span></div>'
            f"{''.join(entry.html() for entry in self.entries)}</div>"
        )


def _clipped(lines: Sequence[str]) -> list[str]:
    kept = [line if len(line) <= _LINE_LENGTH else line[:_LINE_LENGTH] + "…" for line in lines[:_LINES_SHOWN]]
    return kept + [f"… {len(lines) - _LINES_SHOWN} more lines"] * (len(lines) > _LINES_SHOWN)
