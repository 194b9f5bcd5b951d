"""Breaks the library's and the tutorials' kernels by one edit each, and counts the wrong ones that are green.

Whether a mutant is wrong is decided without `tw.check`. It runs on fresh, poisoned outputs, and is wrong if
its largest error against float64 is over 8 times the right kernel's and over 1e-4 of the largest value.

Each wrong one then runs after the right version, into the same tensors: in a `%%tile` cell, and in a bare
script. For a GPU, the interpreter tries it first, and one that faults, goes outside an array or divides by
zero stays there. The others are compiled into the disk cache by all the jobs. Only a few processes use the
GPU, since they must take turns on it.
"""

import argparse
import collections
import functools
import multiprocessing
import random
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import torch
from mutant_edits import definitions_of, edits_of, kernels_in
from mutant_subjects import SUBJECTS

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import runtime
from tileworkbench.notebook.cell import execute
from tileworkbench.notebook.options import Options
from tileworkbench.notebook.source import CellSource
from tileworkbench.runtime import sandbox

TIMES_THE_RIGHT_ERROR, LEAST_ERROR = 8, 1e-4
SECONDS = 2
"""The interpreter's limit for one mutant."""
CELL = CellSource.register("run()\ntw.check(result, reference)", label="mutant cell")
GRIDS = {"a block too few": lambda n: n - 1, "half the blocks": lambda n: n // 2}


def tensors_in(result):
    return list(result) if isinstance(result, tuple) else [result]


class Setup:
    """One right run of a subject, whose launches can be repeated with other kernels and grids."""

    def __init__(self, name, device):
        subject, self.launches = SUBJECTS[name], []
        inputs = subject.inputs(device)
        with runtime.observe(self.launches.append):
            self.result = subject.function(*inputs)
        self.right = [(launch.grid, launch.kernel) for launch in self.launches]
        self.reference = lambda: subject.reference(*inputs)
        self.truth = tensors_in(
            subject.reference(*(x.double() if x.is_floating_point() else x for x in inputs))
        )
        self.inputs = sandbox.Snapshot(*inputs)
        self.outputs = [launch.tensors[name] for launch in self.launches for name in launch.may_write]
        self.accumulates = any("atomic" in op.spec.name for op in self.launches[-1].compilation.function.ops)
        self.limits = [
            max(TIMES_THE_RIGHT_ERROR * error, LEAST_ERROR * float(truth.abs().max()))
            for error, truth in zip(self.errors(), self.truth)
        ]

    def errors(self):
        return [
            float((x.double() - truth).abs().max()) for x, truth in zip(tensors_in(self.result), self.truth)
        ]

    def run(self, version):
        self.inputs.restore()
        for output in self.outputs if self.accumulates else ():
            output.zero_()
        for (grid, kernel), launch in zip(version, self.launches):
            ct.launch(None, grid, kernel, launch.args)

    def is_wrong(self, version):
        for output in self.outputs:
            sandbox.poison(output)
        with runtime.hidden():
            self.run(version)
        return not all(error <= limit for error, limit in zip(self.errors(), self.limits))

    def has_undefined_arithmetic(self, version):
        """Dividing by zero gives 0 here. A GPU may get a negative index, at which a TMA store faults."""
        self.inputs.restore()
        pairs = zip(version, self.launches)
        reports = (tw.debug(kernel, grid, launch.args) for (grid, kernel), launch in pairs)
        return any(each.kind == "undefined-arithmetic" for report in reports for each in report.findings)

    def in_a_cell(self, version):
        """The colour of the cell's report, as a status."""
        names = {"run": lambda: self.run(version), "result": self.result, "reference": self.reference}
        report = execute(CELL, Options(guard=False), names)
        if report.error:
            raise report.error
        return {"good": "passed", "warning": "suspect", "bad": "failed"}[report.verdict.tone]

    def in_a_script(self, version):
        self.run(version)
        return tw.check(self.result, self.reference).status

    @functools.cached_property
    def mutants(self):
        """Each as (description, function that gives its grids and kernels)."""
        module, variables = definitions_of([kernel for _, kernel in self.right])

        def edited(source):
            kernels = kernels_in(source(), variables)
            return [(grid, kernels[kernel.name]) for grid, kernel in self.right]

        found = [(text, functools.partial(edited, source)) for text, source in edits_of(module)]
        for i, (grid, kernel) in enumerate(self.right):
            for axis in range(len(grid)):
                for text, change in GRIDS.items():
                    shorter = (*grid[:axis], change(grid[axis]), *grid[axis + 1 :])
                    version = [*self.right[:i], (shorter, kernel), *self.right[i + 1 :]]
                    found.append((f"{kernel.name}: {text} along axis {axis}", version.copy))
        return found


setup = functools.cache(Setup)


def outcome(name, number, device):
    """What became of one mutant: a word, and for a wrong one its status in a cell and in a script."""
    here = setup(name, device)
    with warnings.catch_warnings(action="ignore"):
        try:
            version = here.mutants[number][1]()
            with runtime.guarded(SECONDS, enabled=device == "cpu"):
                if not here.is_wrong(version):
                    return ("harmless",)
        except (ct.TileError, runtime.KernelFault):
            return ("refused",)
        except torch.AcceleratorError as error:
            error.add_note(f"The mutant is {name}: {here.mutants[number][0]}")
            raise
        statuses = []
        for judged in (here.in_a_cell, here.in_a_script):
            here.run(here.right)
            statuses.append(judged(version))
    return "wrong", *statuses


def reason_to_stay(name, number):
    """Why a mutant is not for the GPU, in a word. If it is, this compiles it and gives None."""
    here = setup(name, "cpu")
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            version = here.mutants[number][1]()
            with runtime.guarded(SECONDS):
                if not here.is_wrong(version):
                    return "harmless"
            goes_outside = any(each.category is RuntimeWarning for each in caught)
            if goes_outside or here.has_undefined_arithmetic(version):
                return "undefined"
            for (_, kernel), launch in zip(version, here.launches):
                tw.compile(kernel, launch.args).assemble()
        except (ct.TileError, runtime.KernelFault):
            return "refused"
    return None


def outcomes_of(chosen, device, pool, judges):
    """Each mutant's outcome, in order. The `judges` start on a mutant as soon as the `pool` has it ready."""
    if device == "cpu":
        yield from pool.map(outcome, *zip(*chosen), [device] * len(chosen), chunksize=4)
        return
    pending = collections.deque()
    for mutant, word in zip(chosen, pool.map(reason_to_stay, *zip(*chosen), chunksize=2)):
        pending.append(word or judges.submit(outcome, *mutant, device))
        while pending and (isinstance(pending[0], str) or pending[0].done()):
            yield _settled(pending.popleft())
    yield from map(_settled, pending)


def _settled(entry):
    return (entry,) if isinstance(entry, str) else entry.result()


def right_statuses(name, device):
    here = setup(name, device)
    return here.in_a_cell(here.right), here.in_a_script(here.right)


def processes(count):
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), torch.set_num_threads, (1,))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("subjects", nargs="*", default=list(SUBJECTS), help="by default, all")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--gpu-jobs", type=int, default=4, help="more processes, which use the GPU")
    parser.add_argument("--sample", type=int, metavar="N", help="try only N mutants, drawn with --seed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default=tw.device())
    options, started = parser.parse_args(), time.monotonic()
    if unknown := set(options.subjects) - set(SUBJECTS):
        parser.error(f"no subject is called {unknown.pop()!r}; they are: {', '.join(SUBJECTS)}")
    chosen = [(name, n) for name in options.subjects for n in range(len(setup(name, "cpu").mutants))]
    if options.sample:
        chosen = sorted(random.Random(options.seed).sample(chosen, min(options.sample, len(chosen))))
    with processes(options.jobs) as pool, processes(options.gpu_jobs) as on_gpu:
        judges = pool if options.device == "cpu" else on_gpu
        rights = judges.map(right_statuses, options.subjects, [options.device] * len(options.subjects))
        outcomes = outcomes_of(chosen, options.device, pool, judges)
        counts = collections.Counter()
        for done, ((name, number), (word, *statuses)) in enumerate(zip(chosen, outcomes), 1):
            counts.update([word, *zip(("cell", "script"), statuses)])
            if done % 100 == 0:
                progress = f"{done} of {len(chosen)} tried, {counts['wrong']} wrong"
                print(f"{progress}, at {time.monotonic() - started:.0f} s", file=sys.stderr, flush=True)
            if "passed" in statuses:
                print(f"GREEN {statuses}: {name}: {setup(name, 'cpu').mutants[number][0]}", flush=True)
        doubted = {name: each for name, each in zip(options.subjects, rights) if set(each) != {"passed"}}
    green = len(options.subjects) - len(doubted)
    print(f"{green} of {len(options.subjects)} right versions are green", doubted or "")
    kinds = ", ".join(f"{counts[word]} {word}" for word in ("refused", "undefined", "harmless", "wrong"))
    print(f"{len(chosen)} mutants on {options.device}, in {time.monotonic() - started:.0f} s: {kinds}")
    for place in ("cell", "script"):
        print(
            f"In a {place}: " + ", ".join(f"{counts[place, s]} {s}" for s in ("failed", "suspect", "passed"))
        )
    return bool(doubted or counts["cell", "passed"] or counts["script", "passed"])


if __name__ == "__main__":
    sys.exit(main())
