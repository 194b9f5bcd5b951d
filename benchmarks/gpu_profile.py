"""Profiles eight slow kernels, and holds each profile against the known cause and against Nsight Compute.

    python benchmarks/gpu_profile.py [--backend NAME] [--only REGEX] [--save FOLDER]

It needs a GPU and `ncu`. `--save` writes the profiles, which is how those of the tests were made.
"""

import argparse
import csv
import inspect
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from gpu_report import table
from slow_kernels import LAUNCHES, Launch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import runtime

SAMPLES = "# Samples"


def marked_line(launch: Launch, cause: str) -> int:
    lines, first = inspect.getsourcelines(launch.kernel.function)
    return next(number for number, text in enumerate(lines, first) if text.endswith(f"# {cause}\n"))


def nsight_report(launches: dict[str, Launch]) -> str:
    """Runs this script again under `ncu`, which finds the source lines in our cubins by itself."""
    names = "|".join(launch.kernel.name for launch in launches.values())
    command = [
        "ncu",
        "--clock-control",
        "none",
        "--section",
        "SourceCounters",
        "--kernel-name",
        f"regex:{names}",
    ]
    command += [
        "--page",
        "source",
        "--print-source",
        "cuda,sass",
        "--csv",
        sys.executable,
        *sys.argv,
        "--launch",
    ]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def nsight_lines(report: str) -> dict[str, Counter[int]]:
    """For each kernel, the samples on each line."""
    found: dict[str, Counter[int]] = {}
    for row in csv.reader(report.splitlines()):
        if row[:1] == ["Function Name"]:
            samples = found.setdefault(row[1], Counter())
        elif SAMPLES in row:
            column = row.index(SAMPLES)
        elif row and row[0].isdigit() and row[column].isdigit():
            samples[int(row[0])] += int(row[column])
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--backend", default="tileiras", help="under which the kernels are slow")
    parser.add_argument("--only", default="", metavar="REGEX", help="the causes that match")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="write each profile here")
    parser.add_argument("--launch", action="store_true", help="only launch each kernel, for ncu")
    options = parser.parse_args()
    with torch.device("cuda"):
        launches = {cause: make() for cause, make in LAUNCHES.items() if re.search(options.only, cause)}
    with runtime.compile_options(backend=options.backend, fallback=False):
        compilations = [tw.compile(kernel, args) for kernel, _, args in launches.values()]
        with ThreadPoolExecutor() as pool:
            list(pool.map(tw.Compilation.assemble, compilations))
        if options.launch:
            for kernel, grid, args in launches.values():
                ct.launch(None, grid, kernel, args)
            torch.cuda.synchronize()
            return 0
        profiles, seconds = {}, {}
        for cause, launch in launches.items():
            start = time.perf_counter()
            profiles[cause] = tw.profile(*launch, counters=True)
            seconds[cause] = time.perf_counter() - start
            print(profiles[cause], end="\n\n", flush=True)
            if options.save:
                profiles[cause].save(options.save / f"{cause}.profile")
    nsight, rows, right = nsight_lines(nsight_report(launches)), [], True
    for cause, profile in profiles.items():
        finding = next(((each.kind, each.line) for each in profile.findings), ("none", 0))
        ours, theirs = (
            max(profile.records(), key=lambda row: row["share"]),
            nsight[launches[cause].kernel.name],
        )
        [(line, samples)] = theirs.most_common(1)
        right &= finding == (cause, marked_line(launches[cause], cause)) and ours["line"] == line
        rows.append(
            (
                f"{cause}, line {marked_line(launches[cause], cause)}",
                "{}, line {}".format(*finding),
                f"{ours['line']} ({ours['share']:.0%})",
                f"{line} ({samples / theirs.total():.0%})",
                f"{seconds[cause]:.2f}",
            )
        )
    header = ("Cause", "Top finding", "Hottest line", "In Nsight Compute", "Seconds, with counters")
    print(table(f"{torch.cuda.get_device_name()}, back end {options.backend}", header, rows))
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
