"""The records of gpu.py as Markdown tables.

`python benchmarks/gpu_report.py FILE...` prints saved ones. A later file adds columns to an earlier one, or
replaces them.
"""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

Record = dict[str, Any]
Row = Sequence[Any]

TORCH = ("torch", "torch.compile")
RIVALS = {
    "copy": ("copy",),
    "the better of torch and torch.compile": TORCH,
    "torch": ("torch",),
    "tileiras": ("tileiras",),
    "cuTile": ("cuTile",),
}
"""A rival's time is the least of its columns, all of which must have been timed."""


def table(title: str, header: Sequence[str], rows: Iterable[Row]) -> str:
    def line(cells: Iterable[Any]) -> str:
        return "| " + " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells) + " |"

    body = [line(row) for row in rows]
    return "\n".join([f"### {title}", "", line(header), "|---" * len(header) + "|", *body]) if body else ""


def speedup(record: Record, column: str, rival: Sequence[str]) -> float | None:
    us = record["us"]
    return min(us[name] for name in rival) / us[column] if {column, *rival} <= us.keys() else None


def spelled(ratio: float | None, rival: str = "") -> str:
    return "" if ratio is None else f"{ratio:.0%}" if rival == "copy" else f"{ratio:.2f}×"


def timed_columns(records: Sequence[Record]) -> list[str]:
    """Those of hints have tables of their own."""
    names = dict.fromkeys(name for record in records for name in record["us"])
    return [name for name in names if not name.startswith(("cuTile hinted", "unplanned"))]


def our_columns(records: Sequence[Record]) -> list[str]:
    return [name for name in timed_columns(records) if name not in ("copy", "cuTile", *TORCH)]


def summary(title: str, records: Sequence[Record]) -> Iterator[Row]:
    for column in our_columns(records):
        for rival, names in RIVALS.items():
            ratios = [ratio for record in records if (ratio := speedup(record, column, names))]
            if ratios and column != rival:
                figures = (spelled(figure(ratios), rival) for figure in (median, geometric_mean, min, max))
                yield title, column, rival, f"{len(ratios)} of {len(records)}", *figures


def set_table(title: str, records: Sequence[Record]) -> str:
    """Every time, and how the first of our columns compares."""
    columns, first = timed_columns(records), next(iter(our_columns(records)), "")
    rivals = {
        rival: names
        for rival, names in RIVALS.items()
        if rival != first and any(speedup(record, first, names) for record in records)
    }

    def cell(record: Record, column: str) -> str:
        if column not in record["us"]:
            return "failed" if column in record["failed"] else ""
        chosen = f" ({record['facts'][column]['backend']})" if column == "default" else ""
        return f"{record['us'][column]:.1f}{chosen}" + " with host time" * (column in record["includes_host"])

    rows = (
        (
            record["name"] + ", awkward" * record["awkward"],
            *(cell(record, column) for column in columns),
            *(spelled(speedup(record, first, names), rival) for rival, names in rivals.items()),
        )
        for record in records
    )
    return table(f"{title}, µs", ("Kernel", *columns, *(f"Against {rival}" for rival in rivals)), rows)


def compile_rows(records: Sequence[Record]) -> Iterator[Row]:
    seconds = [record.get("compile_seconds", {}) for record in records]
    for column in our_columns(records):
        if column != "default" and (own := [each[column] for each in seconds if column in each]):
            ratios = [
                each[column] / each["tileiras"] for each in seconds if {column, "tileiras"} <= set(each)
            ]
            against = (spelled(figure(ratios)) if ratios else "" for figure in (median, max))
            yield column, len(own), f"{median(own):.2f}", f"{max(own):.2f}", *against


def hint_rows(records: Sequence[Record]) -> Iterator[Row]:
    for record in records:
        us = record["us"]
        if {"default", "cuTile", "cuTile hinted 0"} <= us.keys():
            best = min((name for name in us if name.startswith("cuTile")), key=us.get)
            hints = record["hints"][int(best.split()[-1])] if "hinted" in best else {}
            words = ", ".join(f"`{name}={value}`" for name, value in hints.items()) or "none"
            yield record["name"], us["default"], us[best], spelled(us[best] / us["default"]), words


def parity_rows(records: Sequence[Record]) -> Iterator[Row]:
    for record in records:
        us = [
            record["us"].get(name) for name in ("unplanned", "cuTile", "unplanned hinted", "cuTile hinted 0")
        ]
        if all(us):
            yield record["name"], *us, f"{max(us[0] / us[1], us[2] / us[3]) - 1:+.1%}"


def report(records: Sequence[Record]) -> str:
    """A wrong result, or a failure, is listed and enters no figure."""
    sets: dict[str, list[Record]] = {}
    for record in records:
        sets.setdefault(record["set"], []).append(record)
    launches = [record for record in sets.pop("launch", []) if record["us"]]
    everyday = [each for each in sets.values() if any(record["awkward"] for record in each)]
    together = {"the everyday sets together": sum(everyday, [])} if len(everyday) > 1 else {}
    sections = [
        ", ".join({record["gpu"] for record in records if "gpu" in record}),
        table(
            "Speed against others",
            ("Set", "Ours", "Against", "Cases", "Median", "Geometric mean", "Lowest", "Highest"),
            (row for title, each in (sets | together).items() for row in summary(title, each)),
        ),
        *(set_table(title, each) for title, each in sets.items()),
        table(
            "Edit to machine code, with every core compiling",
            ("Ours", "Cases", "Median, s", "Slowest, s", "Median time over tileiras's", "Highest"),
            compile_rows(records),
        ),
        table(
            "Against cuTile's best hints",
            ("Kernel", "Ours", "cuTile", "Speed-up", "Those hints"),
            hint_rows(records),
        ),
        table(
            "Equal source and hints, planning off",
            ("Kernel", "Ours", "cuTile", "Ours, hinted", "cuTile, hinted", "Largest loss"),
            parity_rows(records),
        ),
        table(
            "Host time of a cached launch, µs",
            ("Launch", *timed_columns(launches)),
            ((record["name"], *record["us"].values()) for record in launches),
        ),
        table(
            "Wrong or failed",
            ("Case", "Column", "Error"),
            ((r["name"], name, error[:300]) for r in records for name, error in r["failed"].items()),
        ),
    ]
    return "\n\n".join(filter(None, sections))


def merged(records: Iterable[Record]) -> list[Record]:
    """One record for each case, with the last result of each column."""
    found: dict[tuple[str, str], Record] = {}
    for record in records:
        earlier = found.get((record["set"], record["name"]), {})
        for part in ("us", "facts", "failed", "compile_seconds"):
            kept = earlier.get(part, {}).items()
            fresh = record["us"].keys() | record["failed"].keys()
            earlier[part] = {name: value for name, value in kept if name not in fresh} | record.get(part, {})
        found[record["set"], record["name"]] = record | earlier
    return list(found.values())


if __name__ == "__main__":
    lines = (line for path in sys.argv[1:] for line in Path(path).read_text().splitlines())
    print(report(merged(map(json.loads, lines))))
