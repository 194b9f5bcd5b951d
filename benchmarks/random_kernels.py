"""Compares thousands of random kernels on the GPU with the interpreter, to the bit.

    python benchmarks/random_kernels.py --count 10000 --jobs 16 --backend cuda --seconds 120

Most kernels are small, since compiling them is nearly all of the time; `--large-every 1` makes all large.
Without a GPU it compares each kernel's stages with each other, and assembles it if a back end is named.
Kernels run under the guard, and a job that dies or stalls is replaced. Each failing program is saved as a
script that repeats the failure. The generator is in tests/differential.
"""

import argparse
import collections
import gc
import linecache
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
import warnings
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")
TESTS = Path(__file__).resolve().parent.parent / "tests"
sys.path[:0] = [str(TESTS.parent), str(TESTS)]

from differential import harness, programs  # noqa: E402

import tileworkbench as tw  # noqa: E402
import tileworkbench.tile as ct  # noqa: E402
from tileworkbench import runtime  # noqa: E402

AGREE = "agree"
OUTCOMES = {
    AssertionError: "differ",
    runtime.KernelTimeout: "hang",
    runtime.KernelFault: "fault",
    ct.TileUnsupportedFeatureError: "refused",
    ct.TileCompilerExecutionError: "assembler fails",
    Exception: "error",
}
SCRIPT = '''\
"""Seed {seed}: {outcome}. Run it with the checkout and its tests folder on PYTHONPATH."""

from differential.harness import compare
from differential.programs import Program

{notes}
compare({program!r}, {backend!r})
'''


def program(seed, options):
    return programs.seeded(seed, programs.SMALL if seed % options.large_every else programs.LARGE)


def serve(channel, options):
    """Answers each seed with where it ran, its outcome, and the error's text."""
    warnings.filterwarnings("error", message=".* runs unguarded")
    gc.set_threshold(50_000)
    device = tw.device()
    while True:
        seed = channel.recv()
        try:
            harness.compare(program(seed, options), options.backend, device)
            channel.send((device, AGREE, ""))
        except Exception as error:
            outcome = next(name for kind, name in OUTCOMES.items() if isinstance(error, kind))
            channel.send((device, outcome, f"{error}\n{traceback.format_exc() * (outcome == 'error')}"))
            if outcome == "error":  # CUDA may be broken in this process
                return
        linecache.clearcache()


@dataclass
class Job:
    process: multiprocessing.Process
    channel: Connection
    seed: int | None = None
    since: float = 0.0

    @classmethod
    def start(cls, options):
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(target=serve, args=(theirs, options))
        process.start()
        theirs.close()
        return cls(process, ours)

    def give(self, seed):
        self.seed, self.since = seed, time.monotonic()
        self.channel.send(seed)

    def answer(self, patience):
        """None while the job is at work."""
        try:
            if self.channel.poll():
                return self.channel.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            return None, "crash", f"The process ended with status {self.process.exitcode}."
        return (
            (None, "stall", f"No answer in {patience} s.")
            if time.monotonic() > self.since + patience
            else None
        )

    def stop(self):
        self.process.kill()
        self.process.join()


def results(options):
    """Yields each seed with its job's answer, until the seeds or the seconds run out."""
    seeds = iter(range(options.first, options.first + options.count))
    deadline, jobs = time.monotonic() + options.seconds, []
    try:
        for _, seed in zip(range(options.jobs), seeds):
            jobs.append(Job.start(options))
            jobs[-1].give(seed)
        while jobs and time.monotonic() < deadline:
            wait([job.channel for job in jobs], 0.5)
            for job in list(jobs):
                if not (answer := job.answer(options.patience)):
                    continue
                yield job.seed, *answer
                seed = next(seeds, None)
                if seed is None or answer[1] in ("error", "crash", "stall"):
                    job.stop()
                    jobs.remove(job)
                    if seed is None:
                        continue
                    jobs.append(job := Job.start(options))
                job.give(seed)
    finally:
        for job in jobs:
            job.stop()


def save(seed, outcome, text, options):
    options.out.mkdir(parents=True, exist_ok=True)
    notes = "".join(f"# {line}".rstrip() + "\n" for line in text.strip().splitlines())
    script = SCRIPT.format(
        seed=seed,
        outcome=outcome,
        notes=notes,
        program=program(seed, options),
        backend=options.backend,
    )
    (options.out / f"{outcome.replace(' ', '_')}_{seed}.py").write_text(script)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--count", type=int, default=1000, help="how many kernels")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--large-every", type=int, default=25, help="one kernel in this many is a large one")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes")
    parser.add_argument("--backend", choices=["cuda", "tileiras"], help="by default, chosen for each kernel")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="when to stop, done or not")
    parser.add_argument("--patience", type=float, default=60, help="the seconds that one kernel may take")
    parser.add_argument("--out", type=Path, default=Path("failing_kernels"), help="where failures are saved")
    options = parser.parse_args()

    tally, devices, start = collections.Counter(), set(), time.monotonic()
    gc.freeze()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TILEWORKBENCH_CACHE_DIR"] = cache
        for seed, device, outcome, text in results(options):
            tally[outcome] += 1
            devices.add(device)
            if outcome != AGREE and tally[outcome] <= 200:
                save(seed, outcome, text, options)
                if tally[outcome] <= 20:
                    print(f"seed {seed}: {outcome}: {text.partition(chr(10))[0][:200]}", flush=True)
    seconds, done = time.monotonic() - start, tally.total()
    compared = "the GPU against the interpreter" if "cuda" in devices else "stage against stage, with no GPU"
    print(f"{done:,} of {options.count:,} kernels in {seconds:.0f} s, {compared}:")
    for outcome, count in tally.most_common():
        print(f"{count:8,}  {outcome}")
    if tally[AGREE] < done:
        print(f"Up to 200 of each failure are saved in {options.out}")
    return int(tally[AGREE] < done or not done)


if __name__ == "__main__":
    sys.exit(main())
