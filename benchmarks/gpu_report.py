"""The records of gpu.py as Markdown tables. `python benchmarks/gpu_report.py FILE` prints saved ones."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

Record = dict[str, Any]


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(cells: Iterable[Any]) -> str:
        return "| " + " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells) + " |"

    body = [line(row) for row in rows]
    return "\n".join([f"### {title}", "", line(header), "|---" * len(header) + "|", *body]) if body else ""


def speedup(record: Record, over: str, of: str = "ours") -> float:
    return record["us"][over] / record["us"][of]


def times(ratio: float) -> str:
    return f"{ratio:.2f}×"


def best_hinted(record: Record) -> str:
    return min((name for name in record["us"] if name.startswith("cuTile")), key=record["us"].get)


def spelled(record: Record, contender: str) -> str:
    hints = record["hints"][int(contender.split()[-1])] if "hinted" in contender else {}
    return ", ".join(f"`{name}={value}`" for name, value in hints.items()) or "none"


def summary(title: str, ratios: Sequence[float]) -> list[Sequence[str]]:
    if not ratios:
        return []
    return [(title, str(len(ratios)), *map(times, (geometric_mean(ratios), min(ratios), max(ratios))))]


def report(records: Sequence[Record]) -> str:
    """A wrong result, or a failure, is listed and enters no figure."""
    baseline, library, samples, launch = (
        [record for record in records if record["group"] == group and record["right"]]
        for group in ("baseline", "library", "samples", "launch")
    )
    overview = [
        *summary("Baseline kernels, against cuTile", [speedup(r, "cuTile") for r in baseline]),
        *summary(
            "Baseline kernels, against cuTile's best hints", [speedup(r, best_hinted(r)) for r in baseline]
        ),
        *summary("Library, against cuTile", [speedup(r, "cuTile") for r in library]),
        *summary("cuTile's samples, against cuTile", [speedup(r, "cuTile") for r in samples]),
        *summary("Library and samples together", [speedup(r, "cuTile") for r in library + samples]),
    ]
    sections = [
        table("Speed-ups", ("Measure", "Cases", "Geometric mean", "Lowest", "Highest"), overview),
        table(
            "Baseline kernels",
            (
                "Kernel",
                "Ours",
                "cuTile",
                "Speed-up",
                "cuTile, best hints",
                "Speed-up",
                "Those hints",
                "torch",
            ),
            map(baseline_row, baseline),
        ),
        table(
            "Equal source and hints, planning off",
            ("Kernel", "Ours", "cuTile", "Ours, hinted", "cuTile, hinted", "Largest loss", "`HGMMA`"),
            map(parity_row, baseline),
        ),
        table(
            "Library",
            ("Kernel", "Ours", "cuTile", "Speed-up", "torch", "Speed-up", "Share of copy bandwidth"),
            map(library_row, library),
        ),
        table("cuTile's samples", ("Sample", "Ours", "cuTile", "Speed-up"), map(pair, samples)),
        table("Host time of a cached launch", ("Launch", "Ours", "cuTile", "Ratio"), map(launch_row, launch)),
        table(
            "Wrong or failed", ("Case", "Error"), ((r["name"], r["error"]) for r in records if not r["right"])
        ),
    ]
    return "\n\n".join(filter(None, sections))


def pair(record: Record) -> tuple[Any, ...]:
    return record["name"], record["us"]["ours"], record["us"]["cuTile"], times(speedup(record, "cuTile"))


def launch_row(record: Record) -> tuple[Any, ...]:
    return *pair(record)[:3], times(speedup(record, "ours", "cuTile"))


def baseline_row(record: Record) -> tuple[Any, ...]:
    best, us = best_hinted(record), record["us"]
    return *pair(record), us[best], times(speedup(record, best)), spelled(record, best), us["torch"]


def parity_row(record: Record) -> tuple[Any, ...]:
    us = [record["us"][name] for name in ("unplanned", "cuTile", "unplanned hinted", "cuTile hinted 0")]
    loss = max(us[0] / us[1], us[2] / us[3]) - 1
    return record["name"], *us, f"{loss:+.1%}", "yes" if record["hgmma"] else ""


def library_row(record: Record) -> tuple[Any, ...]:
    share = f"{speedup(record, 'copy'):.0%}" if "copy" in record["us"] else ""
    return *pair(record), record["us"]["torch"], times(speedup(record, "torch")), share


if __name__ == "__main__":
    print(report([json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]))
