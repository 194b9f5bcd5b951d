"""What the JupyterLab extension reads from a report: see `labextension/src/run.ts`."""

from __future__ import annotations

import json
import linecache
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tileworkbench import explorer
from tileworkbench.display.text import duration
from tileworkbench.ir.errors import TileError
from tileworkbench.ir.location import Loc
from tileworkbench.speed.timings import Timing

from .report import Report

SPAN_BUDGET = 20_000
"""Characters of underlines and hovers that a saved cell keeps; errors come first, and types last."""


def metadata(report: Report) -> dict[str, str]:
    """Output metadata for the verdict. It is one string, which a saved notebook keeps on one line."""
    verdict = report.verdict
    run = {
        "id": f"{report.source.file} {report.started}",
        "started": report.started,
        "outcome": verdict.outcome,
        "tone": verdict.tone,
        "headline": verdict.headline,
        "device": verdict.device,
        "code": report.source.body,
        "timings": [
            {"name": row.label, "seconds": row.samples.median, "text": duration(row.samples.median)}
            for timing in report.timings.values()
            if isinstance(timing, Timing)
            for row in timing.rows
            if row.samples
        ],
        "sources": _sources(report),
    }
    return {"tileworkbench": json.dumps(run, separators=(",", ":"), ensure_ascii=False)}


def _sources(report: Report) -> list[dict[str, Any]]:
    spans: dict[str, dict[tuple[Any, ...], None]] = {report.source.file: {}}
    room = SPAN_BUDGET
    for loc, level, text in _marks(report):
        span = (*_position(loc), level, text)
        # Code from a file on disk has no cell to be underlined in.
        if loc.file not in spans and not Path(loc.file).is_file():
            spans[loc.file] = {}
        if loc.file in spans and span not in spans[loc.file] and (room := room - len(text) - 30) > 0:
            spans[loc.file][span] = None
    return [{"file": file, **_text(report, file), "spans": list(found)} for file, found in spans.items()]


def _marks(report: Report) -> Iterator[tuple[Loc, str, str]]:
    error = report.error
    if isinstance(error, TileError) and error.loc:
        *callers, innermost = error.loc.chain()
        yield innermost, "error", error.message
        for caller in callers:
            yield caller, "error", f"In this call: {error.message}"
    for finding in report.findings:
        for loc in (finding.loc, *finding.related):
            yield loc, "error", f"{finding.kind}: {finding.message}\nFix: {finding.fix}"
    latest = {compilation.name: compilation for compilation in report.compilations}.values()
    for compilation in latest:
        view = explorer.View(compilation)
        assembled = isinstance(report.cubins.get(compilation), bytes)
        for note in [*view.notes(), *(view.backend().notes if assembled else ())]:
            if note.loc and note.level != "error":
                yield (
                    note.loc,
                    note.level,
                    "\n".join(filter(None, [f"{note.stage}: {note.message}", note.advice])),
                )
    for compilation in latest:
        for variable in compilation.variables:
            yield variable.loc, "type", f"{variable.name}: {variable.type}"


def _text(report: Report, file: str) -> dict[str, Any]:
    """A cell's code with no blank lines around it, and the number of its first line."""
    own = file == report.source.file
    text = report.source.body if own else "".join(linecache.getlines(file))
    blank = text[: len(text) - len(text.lstrip())].count("\n")
    first_line = (report.source.first_line if own else 1) + blank
    return {"text": text.split("\n", blank)[-1].rstrip(), "firstLine": first_line}


def _position(loc: Loc) -> tuple[int, int, int]:
    """A span's first line, with columns in the UTF-16 units that the editor counts."""
    line = loc.source().encode()
    whole_line = loc.end_line == 0
    start = len(line) - len(line.lstrip()) if whole_line else loc.column
    end = loc.end_column if loc.end_line == loc.line else len(line)
    first, last = (len(line[:stop].decode(errors="ignore").encode("utf-16-le")) // 2 for stop in (start, end))
    return loc.line, first, last
