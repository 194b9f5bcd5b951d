"""A profile's figures as flat rows: one for each source line, each op of a line, or each instruction."""

from collections.abc import Iterator, Sequence
from typing import Any

from . import shares
from .evidence import Evidence

Record = dict[str, Any]
LEVELS = ("line", "op", "instruction")


def weights(launches: Sequence[Evidence]) -> list[float]:
    """Each launch's share of the time of all: measured if all were, and otherwise estimated."""
    if all(each.seconds for each in launches):
        costs = [each.launches * (each.seconds or 0) for each in launches]
    else:
        costs = [
            each.launches * sum(site.arithmetic_cycles + site.memory_cycles for site in each.sites)
            for each in launches
        ]
    return [cost / (sum(costs) or 1) for cost in costs]


def _rows(evidence: Evidence, weight: float, by: str) -> Iterator[Record]:
    rows: dict[tuple[Any, ...], Record] = {}

    def row(number: int, op: str = "", **instruction: Any) -> Record:
        site = evidence.sites[number]
        place = {"kernel": evidence.kernel, "file": site.file, "line": site.line}
        place |= {} if by == "line" else {"op": op or site.op} | instruction
        blank = {"source": site.source, "share": 0.0, "reasons": {}, "estimated": evidence.estimated}
        return rows.setdefault(tuple(place.values()), place | blank)

    for share, number, instruction, reasons in shares.standing(evidence):
        if instruction and by == "instruction":
            record = row(number, instruction.op, address=instruction.address, instruction=instruction.text)
        elif by == "instruction":
            record = row(number, address=None, instruction=None)
        else:
            record = row(number, instruction.op if instruction else "")
        record["share"] += share
        for words, part in reasons.items():
            record["reasons"][words] = record["reasons"].get(words, 0) + part * weight
    if by == "line":
        for (number, _), share in shares.blame(evidence).items():
            row(number)["caused"] = row(number).get("caused", 0) + share * weight
        for number, site in enumerate(evidence.sites):
            traffic = site.traffic
            figures = {
                "bytes": traffic.bytes if traffic else 0,
                "sectors": traffic.sectors if traffic else 0,
                "instructions": site.instructions,
            }
            if any(figures.values()):
                for name, figure in figures.items():
                    row(number)[name] = row(number).get(name, 0) + round(figure * evidence.launches)
    for record in rows.values():
        share, seconds = record["share"], evidence.seconds
        record["us"] = (
            None if evidence.estimated or not seconds else share * seconds * evidence.launches * 1e6
        )
        record["share"] = share * weight
        if by == "line":
            record.update(
                {name: record.get(name, 0) for name in ("caused", "bytes", "sectors", "instructions")}
            )
        yield record


def records(launches: Sequence[Evidence], by: str) -> list[Record]:
    """Launch by launch, in the order of the source, from the kernel's file on.

    An estimate has no instructions, so it gives its ops, with None for `address` and `instruction`.
    """
    if by not in LEVELS:
        raise ValueError(f"Records go by 'line', 'op' or 'instruction', not by {by!r}.")
    return [
        {"launch": number, **record}
        for number, (evidence, weight) in enumerate(zip(launches, weights(launches)))
        for record in sorted(
            _rows(evidence, weight, by),
            key=lambda row: (row["file"] != evidence.sites[0].file, row["file"], row["line"]),
        )
    ]
