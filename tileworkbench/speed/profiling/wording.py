"""A launch's profile as sentences and a table, for text and HTML alike."""

import html
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tileworkbench.display.heat_table import heat_table
from tileworkbench.display.text import counted, duration, table

from . import limits
from .evidence import Evidence
from .findings import Finding, findings
from .records import Record

LEAST_SHOWN = 0.01
"""A line with a smaller share of its kernel's time is left out of tables."""
MOST_FINDINGS = 3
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


def _table(evidence: Evidence, records: Sequence[Record]) -> Table:
    total = sum(record["share"] for record in records)
    shown = [each for each in records if max(each["share"], each["caused"]) >= LEAST_SHOWN * total]

    def cells(record: Record) -> list[str]:
        if evidence.estimated:
            moved = [limits.size(record["bytes"]), f"{record['sectors']:,}"] if record["bytes"] else ["", ""]
            return [*moved, f"{record['instructions']:,}"]
        reasons = record["reasons"]
        return [f"{record['caused']:.0%}", max(reasons, key=reasons.get, default="")]

    figures = ["bytes", "sectors", "instructions"] if evidence.estimated else ["causes", "mostly"]
    return Table(
        ["line", "estimate" if evidence.estimated else "time", *figures, "source"],
        [[str(each["line"]), f"{each['share']:.0%}", *cells(each), each["source"]] for each in shown],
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


def parts(evidence: Evidence, records: Sequence[Record]) -> Iterator[Part]:
    """`records` are the launch's own, by line."""
    timed = f"{duration(evidence.seconds)} on the {evidence.gpu}" if evidence.seconds else "not timed"
    repeats = f", launched {evidence.launches:,} times" * (evidence.launches > 1)
    each = f" of {evidence.resources}" if evidence.resources else ""
    yield (
        f"{evidence.kernel}: {timed}{repeats}; back end {evidence.backend}, "
        f"{counted(evidence.blocks, 'block')}{each}."
    )
    yield from evidence.notes
    if evidence.estimated:
        yield "The findings and all figures by line are estimates."
    yield limits.bound(evidence)
    yield from findings(evidence)[:MOST_FINDINGS]
    yield _table(evidence, records)
    yield from limits.counter_lines(evidence)
    yield from _advice(evidence)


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
        title, words = (f"<b>{part.title}:</b> ", part.message) if isinstance(part, Finding) else ("", part)
        pieces = html.escape(words).split("`")
        text = "".join(f"<code>{piece}</code>" if i % 2 else piece for i, piece in enumerate(pieces))
        return f'<div style="margin:2px 0">{title}{text}</div>'

    return f"<div><b>{html.escape(headline)}</b>{''.join(map(fragment, found))}</div>"
