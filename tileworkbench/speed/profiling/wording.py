"""A launch's profile as sentences and a table, for text and HTML alike."""

import html
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tileworkbench.display.heat_table import heat_table
from tileworkbench.display.text import counted, duration, table
from tileworkbench.explorer.heat import percent

from . import limits
from .evidence import Evidence
from .findings import Finding, findings
from .records import Record, records, weights

LEAST_SHOWN = 0.01
"""A line with a smaller share of its kernel's time is left out of tables."""
NOTABLE = 0.1
MOST_FINDINGS = 3
MOST_SECTIONS = 6
"""Lighter launches get a line each."""
ESTIMATES = "The findings and all figures by line are estimates."
WORTHWHILE = 1.03
"""A smaller gain may be noise."""


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    bars: Sequence[Sequence[float]]


class Code(str):
    """Lines to paste."""


Part = str | Finding | Table


def names(launches: Sequence[Evidence]) -> str:
    return ", ".join(dict.fromkeys(each.kernel for each in launches))


def _table(evidence: Evidence, rows: Sequence[Record]) -> Table:
    shown = [each for each in rows if max(each["share"], each["caused"]) >= LEAST_SHOWN]
    labels = {(site.file, site.line): site.label for site in evidence.sites}

    def cells(record: Record) -> list[str]:
        if evidence.estimated:
            moved = [limits.size(record["bytes"]), f"{record['sectors']:,}"] if record["bytes"] else ["", ""]
            return [*moved, f"{record['instructions']:,}"]
        reasons = record["reasons"]
        return [f"{record['caused']:.0%}", max(reasons, key=reasons.get, default="")]

    figures = ["bytes", "sectors", "instructions"] if evidence.estimated else ["causes", "mostly"]
    return Table(
        ["line", "estimate" if evidence.estimated else "time", *figures, "source"],
        [
            [labels[each["file"], each["line"]], f"{each['share']:.0%}", *cells(each), each["source"]]
            for each in shown
        ],
        [[each["share"]] for each in shown],
    )


def _advice(evidence: Evidence) -> Iterator[str]:
    gains = [trial for trial in evidence.trials if (trial.gain or 0) >= WORTHWHILE]
    for trial in gains:
        yield f"{trial.gain:.2f}× as fast, at {duration(trial.seconds or 0)}, with {trial.change}:"
        yield Code(trial.code)
    if others := [trial for trial in evidence.trials if trial not in gains]:
        outcomes = (f"{each.change} ({each.problem or f'{each.gain:.2f}×'})" for each in others)
        yield f"Tried with no gain: {'; '.join(outcomes)}."


def _heading(evidence: Evidence, weight: float | None) -> str:
    timed = f"{duration(evidence.seconds)} on the {evidence.gpu}" if evidence.seconds else "not timed"
    repeats = f", launched {evidence.launches:,} times" * (evidence.launches > 1)
    part = "" if weight is None else f", {percent(weight)} of the total"
    blocks = counted(evidence.blocks, "block")
    if evidence.tile_blocks not in (0, evidence.blocks):
        blocks = (
            f"{counted(evidence.tile_blocks, 'tile block')} in {counted(evidence.blocks, 'thread block')}"
        )
    each = f" of {evidence.resources}" if evidence.resources else ""
    return f"{evidence.kernel}: {timed}{repeats}{part}; back end {evidence.backend}, {blocks}{each}."


def _section(evidence: Evidence) -> Iterator[Part]:
    rows, entry = records([evidence], "line"), evidence.sites[0]
    yield limits.bound(evidence)
    yield from findings(evidence)[:MOST_FINDINGS]
    yield _table(evidence, rows)
    if any((r["file"], r["line"]) == (entry.file, entry.line) and r["share"] >= NOTABLE for r in rows):
        yield f"Line {entry.line} stands for code with no line of its own, such as a block's start and end."
    yield from limits.counter_lines(evidence)
    yield from _advice(evidence)


def parts(launches: Sequence[Evidence]) -> Iterator[Part]:
    """The heaviest launch comes first, and no note is given twice."""
    ranked = sorted(zip(weights(launches), launches), key=lambda pair: -pair[0])
    said: set[str] = set()
    for rank, (weight, evidence) in enumerate(ranked):
        yield _heading(evidence, weight if len(launches) > 1 else None)
        notes = [*evidence.notes, *[ESTIMATES] * evidence.estimated]
        yield from (note for note in notes if note not in said)
        said.update(notes)
        if rank < MOST_SECTIONS and weight >= LEAST_SHOWN:
            yield from _section(evidence)


def as_text(found: Sequence[Part]) -> list[str]:
    def lines(part: Part) -> list[str]:
        if isinstance(part, Table):
            return table([part.header, *part.rows])
        return [f"    {line}" for line in part.splitlines()] if isinstance(part, Code) else [str(part)]

    return [line for part in found for line in lines(part)]


def as_html(headline: str, found: Sequence[Part]) -> str:
    def fragment(part: Part) -> str:
        if isinstance(part, Table):
            return heat_table(*part)
        if isinstance(part, Code):
            return f'<pre style="margin:2px 0 4px 2em;white-space:pre-wrap">{html.escape(part)}</pre>'
        title, words = (
            (f"<b>{html.escape(part.title)}:</b> ", part.message) if isinstance(part, Finding) else ("", part)
        )
        pieces = html.escape(words).split("`")
        text = "".join(f"<code>{piece}</code>" if i % 2 else piece for i, piece in enumerate(pieces))
        return f'<div style="margin:2px 0">{title}{text}</div>'

    return f"<div><b>{html.escape(headline)}</b>{''.join(map(fragment, found))}</div>"
