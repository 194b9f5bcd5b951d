"""The explorer without scripts or style sheets: what GitHub, nbconvert and a reopened notebook show."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from itertools import groupby

from ..display.text import counted
from .base_view import BaseView
from .heat import percent
from .layouts import Layouts
from .rail import CUDA, LAYOUT_VIEW, SASS, TILE_IR
from .records import Note, Row, StageSummary
from .syntax import tokens
from .workspace import Subject, Workspace, as_subjects

# Mid-tones, legible on white and on black, since the page's theme is unknown.
_COLOURS = {"op": "#96d", "keyword": "#d55", "type": "#299", "number": "#c72", "+": "#2a5", "-": "#d55"}
_MUTED = "color:#888"
_CODE = (
    "margin:4px 0 8px;padding:6px 10px;max-height:380px;overflow:auto;white-space:pre;font-size:12px;"
    "line-height:1.5;background-color:rgba(128,128,128,.07)"
)
_MOST_KERNELS = 6
_MOST_REMARKS = 6
_HOTTEST_ROWS = 8
_BYTES_PER_CORNER = 800
"""About three times what a layout takes in words."""
_MOST_OPS_DIFFED = 1500
_LONGEST_LINE = 240
_BYTES_PER_SAVED_LINE = 12


def static_html(subjects: Subject | Iterable[Subject], budget: int = 40_000) -> str:
    """The stages and the IR of some compilations, in about `budget` bytes. It assembles nothing."""
    workspace = Workspace()
    for subject in as_subjects(subjects):
        workspace.add(subject)
    return workspace_html(workspace, budget)


def workspace_html(workspace: Workspace, budget: int = 40_000) -> str:
    entries = [entry for entry in workspace.catalog(live=False)["entries"] if not entry["earlier"]]
    entries.sort(key=lambda entry: (not entry["failed"], not entry["profiles"]))
    shown = [entry for entry in entries if not entry["deferred"]][
        : max(1, min(_MOST_KERNELS, budget // 8_000))
    ]
    parts = [
        _view_html(
            workspace.views[entry["view"]], entry["label"], budget // len(shown), is_open=len(shown) == 1
        )
        for entry in shown
    ]
    if len(entries) > len(shown):
        parts.append(f'<p style="{_MUTED}">and {counted(len(entries) - len(shown), "more compilation")}</p>')
    return f'<div class="twx-static">{"".join(parts)}</div>'


def summary_text(subjects: Subject | Iterable[Subject]) -> str:
    """One line for each kernel, the same on every machine."""
    outcomes = ((getattr(s, "name", "bytecode"), getattr(s, "error", None)) for s in as_subjects(subjects))
    lines = (f"{name}: {'failed' if error else 'compiled'}" for name, error in outcomes)
    return "\n".join(dict.fromkeys(lines))


def _view_html(view: BaseView, label: str, budget: int, *, is_open: bool) -> str:
    overview = view.overview()
    backend = overview.get("backend") and f"back end {overview['backend']}"
    facts = [overview.get("arch"), backend, overview["version"] and f"bytecode {overview['version']}"]
    head = f'<b>{_text(label)}</b> <span style="{_MUTED}">{_text(" · ".join(filter(None, facts)))}</span>'
    error = f'<pre style="{_CODE};color:#d55">{escape(overview["error"][:2000])}</pre>' if view.error else ""
    final = _listing(_folded(view.pane(view.opening).current_rows), budget // 2, highlight=True)
    above = error + _choice_html(overview["notes"]) + _heat_html(view, budget // 4)
    above += _threads_html(view, budget // 4)
    stages = _stages_html(view, overview["notes"], budget - _size(head + above + final))
    return _details(head, f'<div style="margin:4px 0 4px 16px">{above}{stages}{final}</div>', is_open)


def _choice_html(notes: list[Note]) -> str:
    return "".join(f'<div style="{_MUTED}">{_text(n.message)}</div>' for n in notes if n.stage == TILE_IR)


def _threads_html(view: BaseView, budget: int) -> str:
    """What our own back end made: each layout with the threads of its corner, and the CUDA."""
    done = [stage.name for stage in view.stages if stage.status == "done"]
    listings = {}
    if LAYOUT_VIEW in done:
        tiles = [row.tile for row in view.pane(LAYOUT_VIEW).rows if row.tile]
        corners = budget // 2 // _BYTES_PER_CORNER - len(tiles) // 3
        listings[LAYOUT_VIEW] = [Row(text) for text in Layouts(view.name, tiles).details(corners)]
    if CUDA in done:
        listings[CUDA] = view.pane(CUDA).rows[view.pane(CUDA).top :]
    parts = ((name, _listing(rows, budget // 2, highlight=False)) for name, rows in listings.items())
    return "".join(_details(name, listing, False) for name, listing in parts if listing)


def _heat_html(view: BaseView, budget: int) -> str:
    """The source with each line's time, then the ops and instructions that take most."""
    if view.heat is None:
        return ""
    source = [Row(row.text, row.label, heat=row.heat, why=row.why) for row in view.sources.rows]
    if sum(_size(_heated(row, 1)) for row in source) > budget // 2:
        source = _hottest(source)
    listings = {"": source, "The ops that take most time": _hottest(view.pane(view.opening).current_rows)}
    if view.heat.by_address():
        listings["The instructions that take most time"] = _hottest(view.pane(SASS).rows)
    title = "Estimated, not measured" if view.heat.estimated else "Profile"
    parts = [f"<div><b>{title}</b> {escape(view.heat.summary)}</div>"]
    for heading, rows in listings.items():
        if most := max((row.heat or 0 for row in rows), default=0):
            lines = "\n".join(_heated(row, most) for row in rows)
            listing = f'<pre style="{_CODE}">{lines}</pre>'
            parts.append(_details(heading, listing, False) if heading else listing)
    return "".join(parts)


def _hottest(rows: list[Row]) -> list[Row]:
    hot = sorted((row for row in rows if row.heat), key=lambda row: -(row.heat or 0))
    return [row.but(text=row.text.strip()) for row in hot[:_HOTTEST_ROWS]]


def _heated(row: Row, most: float) -> str:
    text = _text(f"{row.label or '':>4}  {row.text}")
    if not row.heat:
        return f"     {text}"
    style = f"background-color:rgba(255,130,20,{0.05 + 0.5 * row.heat / most:.2f})"
    share = _text(percent(row.heat).rjust(4))
    return f'<span style="{style}" title="{escape(row.why or "")}">{share} {text}</span>'


def _stages_html(view: BaseView, notes: list[Note], budget: int) -> str:
    """The rail in one line, which opens to each stage's account and changes."""
    stages = [s for s in view.stages if s.kind in ("ir", "bytecode") and s.status != "skipped"]
    busy = [s for s in stages if s.size or s.added or s.removed or s.changed or s.status != "done"]
    rail = " → ".join(map(_heading, busy))
    bodies = {stage.name: _account(view, stage, notes) for stage in stages}

    def html() -> str:
        inner = "".join(_details(_heading(stage), bodies[stage.name], False) for stage in stages)
        return _details(rail, f'<div style="margin:4px 0 4px 16px">{inner}</div>', False)

    budget -= _size(html())
    if budget < 0:
        return f"<div>{rail}</div>"
    listed = [
        s for s in busy if s.kind == "ir" and not s.is_lowering and (s.is_pass or s.name != view.opening)
    ]
    if all(
        len(view.listings.functions[s.index].ops) <= _MOST_OPS_DIFFED for s in listed if s.index is not None
    ):
        # The shortest go first, and pass on the room that they leave.
        listed.sort(key=lambda stage: (not stage.is_pass, stage.added + stage.removed + stage.changed))
        for i, stage in enumerate(listed):
            rows = view.pane(stage.name).rows
            rows = [row for row in rows if row.sign] if stage.is_pass else _folded(rows)
            listing = _listing(rows, budget // (len(listed) - i), highlight=False)
            bodies[stage.name] += listing
            budget -= _size(listing)
    return html()


def _folded(rows: list[Row]) -> list[Row]:
    folded = []
    rows = [row.but(text=row.brief) if row.brief else row for row in rows]
    for is_assumption, group in groupby(rows, key=lambda row: row.assumption):
        run = list(group)
        indent = run[0].text.removesuffix(run[0].text.lstrip())
        folded += [Row(f"{indent}… {counted(len(run), 'assumption')}")] if is_assumption and run[1:] else run
    return folded


def _heading(stage: StageSummary) -> str:
    tally = [
        _coloured("+", f"+{stage.added}") * bool(stage.added),
        _coloured("-", f"−{stage.removed}") * bool(stage.removed),
    ]
    status = "" if stage.status == "done" else stage.status
    detail = (
        status
        or stage.size
        or " ".join(filter(None, tally))
        or (f"~{stage.changed}" if stage.changed else "unchanged")
    )
    return f'{_text(stage.name)} <span style="{_MUTED}">{detail}</span>'


def _account(view: BaseView, stage: StageSummary, notes: list[Note]) -> str:
    notes = [note for note in notes if note.stage == stage.name != TILE_IR and note.kind]
    items = [
        f"<li>{_text(', '.join(filter(None, [note.kind, view.sources.describe([note.loc])])))}: "
        f"{_text(note.message)}</li>"
        for note in notes[:_MOST_REMARKS]
    ]
    if len(notes) > _MOST_REMARKS:
        items.append(f"<li>and {len(notes) - _MOST_REMARKS} more</li>")
    remarks = f'<ul style="margin:2px 0">{"".join(items)}</ul>' if items else ""
    return f'<div style="{_MUTED}">{_text(stage.purpose)} {_text(stage.outcome)}</div>{remarks}'


def _listing(rows: list[Row], budget: int, *, highlight: bool) -> str:
    """As many rows as fit. Highlighting goes first when room is short."""
    lines: list[str] = []
    room = budget - len(_CODE)
    for row in rows:
        line = _line(row, highlight)
        room -= _size(line) + _BYTES_PER_SAVED_LINE
        if room < 0 and highlight:
            return _listing(rows, budget, highlight=False)
        if room < 0:
            lines.append(f"… {counted(len(rows) - len(lines), 'more line')}")
            break
        lines.append(line)
    text = "\n".join(lines)
    return f'<pre style="{_CODE}">{text}</pre>' if lines and budget > 2 * len(_CODE) else ""


def _line(row: Row, highlight: bool) -> str:
    if row.fields:
        return _text(f"{row.label}  {' '.join(field[0] for field in row.fields):23}  {row.text}")
    if highlight:
        return "".join(_coloured(kind, text) for kind, text in tokens(_cut(row.text), "ir"))
    return _coloured(row.sign or "", f"{row.sign or ''}{row.brief or row.text}")


def _details(summary: str, body: str, is_open: bool) -> str:
    return f'<details{" open" * is_open}><summary style="cursor:pointer">{summary}</summary>{body}</details>'


def _coloured(kind: str, text: str) -> str:
    return f'<span style="color:{_COLOURS[kind]}">{_text(text)}</span>' if kind in _COLOURS else _text(text)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}…"


def _text(text: object) -> str:
    return escape(_cut(str(text)), quote=False)


def _size(html: str) -> int:
    """Bytes in a saved notebook, where quotes are escaped."""
    return len(html.encode()) + html.count('"')
