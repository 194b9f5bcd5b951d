"""What the JupyterLab extension reads from a report: see `labextension/src/run.ts`."""

from __future__ import annotations

import json
import linecache
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tileworkbench import explorer
from tileworkbench.compiler import Compilation
from tileworkbench.display.text import duration
from tileworkbench.explorer.labels import distinct_labels
from tileworkbench.ir.errors import TileError
from tileworkbench.ir.location import TYPED_CELLS, Loc
from tileworkbench.speed.timings import Timing

from .report import Report

SPAN_BUDGET = 20_000
"""Characters of underlines and hovers that a saved cell keeps; errors come first, and types last."""
TYPES_SHOWN = 8


def metadata(report: Report, *, notes: bool = True) -> dict[str, str]:
    """Output metadata for the verdict. It is one string, which a saved notebook keeps on one line.

    The compiler's `notes` take all of the back end's stages, for which a first verdict should not wait.
    """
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
        "sources": _sources(report, notes),
    }
    return {"tileworkbench": json.dumps(run, separators=(",", ":"), ensure_ascii=False)}


def _sources(report: Report, notes: bool) -> list[dict[str, Any]]:
    spans: dict[str, dict[tuple[Any, ...], None]] = {report.source.file: {}}
    room = SPAN_BUDGET
    for loc, level, text in _marks(report, notes):
        span = (*_position(loc), level, text)
        # Code from a file on disk has no cell to be underlined in.
        if loc.file not in spans and not Path(loc.file).is_file():
            spans[loc.file] = {}
        if loc.file in spans and span not in spans[loc.file] and (room := room - len(text) - 30) > 0:
            spans[loc.file][span] = None
    heat = _heat(report)
    return [
        {"file": file, **_text(report, file), "spans": list(spans.get(file, ())), "heat": heat.get(file, [])}
        for file in {**spans, **heat}
    ]


def _heat(report: Report) -> dict[str, list[tuple[int, float, str, bool]]]:
    """Each cell's profiled lines. A helper's line has its share in the kernel where that is largest."""
    heat: dict[str, list[tuple[int, float, str, bool]]] = {}
    shares = sorted(
        (share, place, compilation.name, each.estimated)
        for compilation, each in report.heats.items()
        for place, share in each.by_line().items()
    )
    for share, (file, line), name, estimated in {each[1]: each for each in shares}.values():
        if not Path(file).is_file():
            heat.setdefault(file, []).append((line, share.heat, f"{name}: {share.why}", estimated))
    return heat


def _marks(report: Report, notes: bool) -> Iterator[tuple[Loc, str, str]]:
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
    for compilation in latest if notes else ():
        view = explorer.View(compilation)
        assembled = isinstance(report.cubins.get(compilation), bytes)
        for note in [*view.notes(), *(view.backend().notes if assembled else ())]:
            if note.loc and note.level != "error":
                yield (
                    _function_name(note.loc) if note.loc == compilation.loc else note.loc,
                    note.level,
                    "\n".join(filter(None, [f"{note.stage}: {note.message}", note.advice])),
                )
    yield from _types(report.compilations)


def _function_name(loc: Loc) -> Loc:
    """The name in a kernel's `def`. Remarks on the whole kernel stand there, clear of its parameters."""
    found = re.search(rb"\bdef\s+([^\s(]+)", loc.source().encode())
    return loc._replace(column=found.start(1), end_line=loc.line, end_column=found.end(1)) if found else loc


def _types(compilations: list[Compilation]) -> Iterator[tuple[Loc, str, str]]:
    """Each variable's type or, where specialisations differ, each of its types and who has it."""
    seen: dict[tuple[Loc, str], dict[str, list[str]]] = {}
    for compilation, label in zip(compilations, distinct_labels(compilations)):
        for variable in compilation.variables:
            seen.setdefault((variable.loc, variable.name), {}).setdefault(variable.type, []).append(label)
    for (loc, name), types in seen.items():
        lines = [f"{name}: {type}" for type in types]
        if len(types) > 1:
            owners = (first + f" and {len(rest)} more" * bool(rest) for first, *rest in types.values())
            lines = [f"{line}    in {owner}" for line, owner in zip(lines, owners)]
        if len(lines) > TYPES_SHOWN:
            lines[TYPES_SHOWN:] = [f"and {len(lines) - TYPES_SHOWN} more"]
        yield loc, "type", "\n".join(lines)


def _text(report: Report, file: str) -> dict[str, Any]:
    """A cell's code with no blank lines around it, and the number of its first line."""
    own = file == report.source.file
    text = report.source.body if own else TYPED_CELLS.get(file) or "".join(linecache.getlines(file))
    blank = text[: len(text) - len(text.lstrip())].count("\n")
    first_line = (report.source.first_line if own else 1) + blank
    return {"text": text.split("\n", blank)[-1].rstrip(), "firstLine": first_line}


def _position(loc: Loc) -> tuple[int, int, int]:
    """A span's first line, with columns in the UTF-16 units that the editor counts."""
    typed, shift = loc.typed()
    line = typed.encode()
    whole_line = loc.end_line == 0
    start = len(line) - len(line.lstrip()) if whole_line else loc.column + shift
    end = loc.end_column + shift if loc.end_line == loc.line else len(line)
    first, last = (len(line[:stop].decode(errors="ignore").encode("utf-16-le")) // 2 for stop in (start, end))
    return loc.line, first, last
