"""Profiles eight slow kernels, and holds each profile against the known cause and against Nsight Compute.

    python benchmarks/gpu_profile.py [--only REGEX] [--save FOLDER]

It also times what `--profile` adds to a cell. It needs an idle GPU and `ncu`. `--save` writes the profiles,
which is how those of the tests were made.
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
from typing import NamedTuple

import torch
from gpu_report import table
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from slow_kernels import FAST_UNDER_CUDA, LAUNCHES, Launch

import tileworkbench as tw
import tileworkbench.tile as ct

SAMPLES, REPEATS = "# Samples", "L1 Wavefronts Shared Excessive"
CELL = """
import torch

@ct.kernel
def softmax(x, out, N: ct.Constant[int]):
    row = ct.load(x, (ct.bid(0), 0), (1, N), padding_mode=ct.PaddingMode.NEG_INF)
    e = ct.exp(row - ct.max(row, axis=1, keepdims=True))
    ct.store(out, (ct.bid(0), 0), e / ct.sum(e, axis=1, keepdims=True))

x = torch.randn(16384, 1000, device="cuda")
out = torch.empty_like(x)
ct.launch(None, (16384,), softmax, (x, out, 1024))
tw.check(out, lambda: torch.softmax(x, dim=1))
"""


class Case(NamedTuple):
    backend: str
    cause: str
    launch: Launch

    @property
    def marked_line(self) -> int:
        lines, first = inspect.getsourcelines(self.launch.kernel.function)
        return next(number for number, text in enumerate(lines, first) if text.endswith(f"# {self.cause}\n"))

    def run(self) -> None:
        with tw.compile_options(backend=self.backend, fallback=False):
            ct.launch(None, self.launch.grid, self.launch.kernel, self.launch.args)
        torch.cuda.synchronize()


class Nsight(NamedTuple):
    """One launch as Nsight Compute reports it, with each of its columns by line."""

    name: str
    columns: dict[str, Counter[int]]


def compiled_cases(only: str) -> list[Case]:
    with torch.device("cuda"):
        launches = {cause: make() for cause, make in LAUNCHES.items()}
    cases = [Case("tileiras", *each) for each in launches.items()]
    cases += [Case("cuda", *each) for each in launches.items() if each[0] not in FAST_UNDER_CUDA]
    cases = [case for case in cases if re.search(only, f"{case.backend}-{case.cause}")]
    compilations = [tw.compile(kernel, args, backend=backend) for backend, _, (kernel, _, args) in cases]
    with ThreadPoolExecutor() as pool:
        list(pool.map(tw.Compilation.assemble, compilations))
    return cases


def nsight_report(cases: list[Case]) -> str:
    """Runs this script again under `ncu`, which finds the names and the lines in our cubins by itself."""
    names = "|".join(case.launch.kernel.name for case in cases)
    options = "--clock-control none --section SourceCounters --page source --print-source cuda,sass --csv"
    command = ["ncu", *options.split(), "--kernel-name", f"regex:^({names})$", sys.executable, *sys.argv]
    done = subprocess.run([*command, "--launch"], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"ncu failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def nsight_launches(report: str) -> list[Nsight]:
    found: list[Nsight] = []
    for row in csv.reader(report.splitlines()):
        if row[:1] == ["Function Name"]:
            found.append(Nsight(row[1], {SAMPLES: Counter(), REPEATS: Counter()}))
        elif SAMPLES in row:
            header = row
        elif row and row[0].isdigit():
            for name, figure in zip(header, row):
                if name in found[-1].columns and figure.isdigit():
                    found[-1].columns[name][int(row[0])] += int(figure)
    return found


def names_in_torch_profiler(cases: list[Case]) -> list[str]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True) as trace:
        for case in cases:
            case.run()
    return [event.name for event in trace.events() if event.device_type == torch.autograd.DeviceType.CUDA]


def cell_seconds() -> dict[str, float]:
    """What a flag adds to a cell in IPython. The first profile of a process also starts CUPTI."""
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "tileworkbench")

    def seconds(flag: str) -> float:
        start = time.perf_counter()
        with capture_output() as shown:
            shell.run_cell_magic("tile", flag, CELL)
        elapsed = time.perf_counter() - start
        if flag and not any("causes" in each.data.get("text/plain", "") for each in shown.outputs):
            sys.exit(f"The cell took no samples:\n{[each.data.get('text/plain') for each in shown.outputs]}")
        return elapsed

    plain = min(seconds("") for _ in range(2))
    flags = {"first": "--profile", "later": "--profile", "with counters": "--counters"}
    return {name: seconds(flag) - plain for name, flag in flags.items()}


def judged(case: Case, profile: tw.Profile, nsight: Nsight) -> tuple[list[str], bool]:
    """A row of the table, and whether all of it agrees."""
    finding = next(((each.kind, each.line) for each in profile.findings), ("none", 0))
    ours, samples = max(profile.records(), key=lambda row: row["share"]), nsight.columns[SAMPLES]
    [(line, count)] = samples.most_common(1)
    right = finding == (case.cause, case.marked_line) and not profile.estimated
    right &= (ours["line"], case.launch.kernel.name) == (line, nsight.name)
    if case.cause == "bank-conflicts":
        right &= nsight.columns[REPEATS].most_common(1)[0][0] == case.marked_line
    cells = [f"{case.cause}, line {case.marked_line}", case.backend, "{}, line {}".format(*finding)]
    return [*cells, f"{ours['line']} ({ours['share']:.0%})", f"{line} ({count / samples.total():.0%})"], right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", metavar="REGEX", help="cases such as cuda-slow-math")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="write each profile here")
    parser.add_argument("--launch", action="store_true", help="only launch each kernel, for ncu")
    options = parser.parse_args()
    cases = compiled_cases(options.only)
    if options.launch:
        for case in cases:
            case.run()
        return 0
    added = cell_seconds()
    print("Seconds added to a cell:", "; ".join(f"{name} {s:.2f}" for name, s in added.items()), flush=True)
    profiles, seconds = [], []
    for case in cases:
        start = time.perf_counter()
        with tw.compile_options(backend=case.backend, fallback=False):
            profiles.append(tw.profile(*case.launch, counters=bool(options.save)))
        seconds.append(f"{time.perf_counter() - start:.2f}")
        print(profiles[-1], end="\n\n", flush=True)
        if options.save:
            profiles[-1].save(options.save / f"{case.backend}-{case.cause}.profile")
    nsight = nsight_launches(nsight_report(cases))
    rows, rights = zip(*(judged(*each) for each in zip(cases, profiles, nsight, strict=True)))
    header = ("Cause", "Back end", "Top finding", "Hottest line", "In Nsight Compute", "Seconds")
    print(table(torch.cuda.get_device_name(), header, [[*row, s] for row, s in zip(rows, seconds)]))
    named = names_in_torch_profiler(cases) == [case.launch.kernel.name for case in cases]
    print(
        f"{sum(rights)} of {len(cases)} agree. torch.profiler shows {'the true' if named else 'other'} names."
    )
    return 0 if all(rights) and named else 1


if __name__ == "__main__":
    sys.exit(main())
