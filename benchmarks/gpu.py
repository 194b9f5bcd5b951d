"""Our kernels' speed on a GPU, beside a copy, torch, torch.compile and cuTile.

    python benchmarks/gpu.py [--only REGEX] [--columns COLUMN ...] [--cutile CHECKOUT] [--json FILE]
    python benchmarks/gpu.py --only ^everyday --columns copy cuda "fast: backend=cuda fast_math=True"

Prints the tables of docs/benchmarks.md. Everything is first compiled in parallel, into empty caches. Then one
process checks and times each case, and is replaced if a kernel crashes or hangs it.
"""

import argparse
import contextlib
import functools
import json
import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path

import plain_kernels
import torch
from gpu_cases import Case
from gpu_columns import COLUMNS, Columns, Record, columns_for, measure, parse_column, precompile
from gpu_report import report
from gpu_sets import all_cases
from side_by_side import Recording

import tileworkbench as tw

FORK = multiprocessing.get_context("fork")
"""Children inherit torch. They cannot use CUDA if this process has, so it never even makes the cases."""
LAUNCHES = {"launch add, the same three tensors": 1, "launch add, other tensors each time": 4}
"""How many sets of tensors each takes in turn."""
OPTIONS = argparse.Namespace()


@functools.cache
def work() -> dict[str, tuple[Case, Columns]]:
    """The chosen cases, each with its columns."""
    cases = {key: case for key, case in all_cases().items() if re.search(OPTIONS.only, key)}
    return {key: (case, columns_for(case, dict(OPTIONS.columns))) for key, case in cases.items()}


def plan() -> dict[str, tuple[list[str], Record]]:
    """For each case, the columns to compile, and the start of its record."""
    return {
        key: (
            [name for name, compiler in columns.items() if compiler or name == "torch.compile"],
            {"awkward": case.awkward, "hints": case.hints, "compile_seconds": {}},
        )
        for key, (case, columns) in work().items()
    }


def warm_up() -> None:
    """Loads both back ends, which a user waits for once and not at each edit."""
    x = torch.empty(64, device="meta")
    for backend in ("cuda", "tileiras"):
        with contextlib.suppress(Exception):
            tw.compile(plain_kernels.add_kernel, (x, x, x, 64), backend=backend).assemble()


def compile_one(key: str, column: str) -> float | None:
    case, columns = work()[key]
    return precompile(case, columns[column])


def compile_all() -> dict[str, Record]:
    """The start of each case's record, with the seconds of compiling. A failure shows again when timed."""
    with ProcessPoolExecutor(min(len(os.sched_getaffinity(0)), 16), FORK, warm_up) as pool:
        cases = pool.submit(plan).result()
        jobs = [(key, column) for key, (columns, _) in cases.items() for column in columns]
        # The slowest go first. The default goes last, to find a forced back end's cubin in the cache.
        jobs.sort(key=lambda job: {"torch.compile": 0, "tileiras": 1, "default": 3}.get(job[1], 2))
        for (key, column), future in [(job, pool.submit(compile_one, *job)) for job in jobs]:
            if not future.exception() and future.result():
                cases[key][1]["compile_seconds"][column] = future.result()
    return {key: record for key, (_, record) in cases.items()}


def launch_time(sets: int, columns: Columns) -> Record:
    """The host's time for a cached launch that takes `sets` sets of tensors in turn."""
    pairs = [torch.randn(2, 1024, device="cuda") for _ in range(sets)]
    recordings = {
        name: Recording(
            Path(plain_kernels.__file__), compiler, lambda module: [module.add(*x) for x in pairs]
        )
        for name, compiler in columns.items()
        if compiler
    }
    times: dict[str, list[float]] = {name: [] for name in recordings}
    for _ in range(100):
        for name, recording in recordings.items():
            launch, batch = recording.launch, recording.launches * (200 // sets)  # too few to fill the queue
            torch.cuda.synchronize()
            with recording.compiler.chosen():
                start = time.perf_counter()
                for arguments in batch:
                    launch(*arguments)
                times[name].append((time.perf_counter() - start) / len(batch) * 1e6)
    return {"us": {name: statistics.median(each) for name, each in times.items()}, "failed": {}}


def time_in_child(keys: list[str], skip: dict[str, str], pipe: Connection) -> None:
    """Sends the name of each column as it starts, and each record. `skip` holds for the first case."""
    try:
        for key in keys:
            if key in LAUNCHES:
                record = launch_time(LAUNCHES[key], dict(OPTIONS.columns))
            else:
                case, columns = work()[key]
                left = {name: compiler for name, compiler in columns.items() if name not in skip}
                record = measure(case, left, OPTIONS.seconds, pipe.send)
            pipe.send(record | {"gpu": torch.cuda.get_device_name()})
            skip = {}
    except Exception as error:
        pipe.send(RuntimeError(repr(error)))


def time_all(keys: list[str]) -> Iterator[tuple[str, Record]]:
    """A record for each key. After a crash, a new process goes on without the column that caused it."""
    keys, crashed = list(keys), dict[str, str]()
    while keys:
        ours, theirs = FORK.Pipe(duplex=False)
        child = FORK.Process(target=time_in_child, args=(keys, crashed, theirs))
        child.start()
        theirs.close()
        column = None
        try:
            while keys:
                if not ours.poll(OPTIONS.patience):
                    raise TimeoutError(f"no answer in {OPTIONS.patience:g} s")
                message = ours.recv()
                if isinstance(message, Exception):
                    raise message
                if isinstance(message, dict):
                    yield keys.pop(0), message | {"failed": message["failed"] | crashed}
                    crashed = {}
                else:
                    column = message
        except (EOFError, TimeoutError, RuntimeError) as error:
            crashed[column or "all"] = str(error) or "the process died"
            if column is None:
                yield keys.pop(0), {"us": {}, "failed": crashed}
                crashed = {}
        finally:
            child.kill()
            child.join()


def parse_options() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--only", default="", metavar="REGEX", help="the cases whose 'set name' matches")
    add(
        "--columns",
        nargs="+",
        type=parse_column,
        default=list(COLUMNS.items()),
        metavar="COLUMN",
        help=f"of {', '.join(COLUMNS)};\nor 'NAME: KEY=VALUE ...' with options, hints and VARIABLES",
    )
    add("--cutile", metavar="CHECKOUT", help="also time the samples of github.com/NVIDIA/cutile-python")
    add("--seconds", type=float, default=0.015, help="of timing for each column of each case")
    add("--patience", type=float, default=30, help="seconds after which a column counts as hung")
    add("--json", "--records", type=Path, default=os.devnull, help="write each result here, a JSON line")
    parser.parse_args(namespace=OPTIONS)


def main() -> int:
    parse_options()
    if not torch.backends.cuda.is_built():
        sys.exit("This benchmark needs a GPU, and a build of torch for it.")
    if OPTIONS.cutile:
        os.environ["CUTILE_CHECKOUT"] = OPTIONS.cutile
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # the workers already fill the cores
    records, start = [], time.perf_counter()
    with tempfile.TemporaryDirectory() as cache, OPTIONS.json.open("w", buffering=1) as file:
        os.environ.update(TILEWORKBENCH_CACHE_DIR=cache, CUDA_CACHE_PATH=cache)
        cases = compile_all()
        compiled = time.perf_counter()
        launches = [key for key in LAUNCHES if re.search(OPTIONS.only, key)]
        for key, record in time_all([*cases, *launches]):
            record["set"], record["name"] = key.split(" ", 1)
            record.update(cases.get(key, {}))
            records.append(record)
            print(json.dumps(record), file=file)
    print(f"Compiled in {compiled - start:.0f} s, timed in {time.perf_counter() - compiled:.0f} s.")
    print(f"torch {torch.__version__}, {report(records)}")
    return 1 if any(record["failed"] for record in records) else 0


if __name__ == "__main__":
    sys.exit(main())
