"""The top of a report: the outcome in a word and a sentence, then one entry for each thing that ran."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from tileworkbench import runtime, toolchain
from tileworkbench.compiler import Compilation
from tileworkbench.display.text import counted, duration, first_line
from tileworkbench.ir.errors import TileCompilerExecutionError, TileError, TileRuntimeError
from tileworkbench.runtime.devices import gpus

from .banner import Entry, Tone, Verdict
from .recording import CheckRuns, KernelRuns

if TYPE_CHECKING:
    from .report import Report

ENTRIES_OF_A_KIND = 8


def judge(report: Report) -> Verdict:
    outcome, tone, headline = _outcome(report)
    if report.failed_as_expected:
        outcome += " (expected)"
    devices = _devices(report.devices)
    checks = sorted(report.checks, key=lambda runs: not runs.failures)
    entries = [
        *_error(report),
        *_few(_findings(report), "finding"),
        *[Entry("Stopped", "before that launch, which would have done harm")] * report.refused,
        *_few((_check(runs) for runs in checks), "check"),
        *_timings(report),
        *_few((_kernel(report, runs) for runs in report.kernels), "kernel"),
        *_few((_compiled(report, each) for each in report.compiled if each.error is None), "compilation"),
        *_few((_how_to_compile(name, kernel) for name, kernel in report.defined.items()), "kernel"),
    ]
    return Verdict(outcome, tone, headline, f"ran on {devices}" if devices else "", entries)


def _outcome(report: Report) -> tuple[str, Tone, str]:
    error, launched = report.error, [runs.name for runs in report.kernels]
    if report.findings:
        kinds = _listed(sorted({finding.kind for finding in report.findings}))
        return "FAILED", "bad", f"The debugger found {kinds} in {_listed(launched)}"
    if isinstance(error, TileRuntimeError | runtime.KernelFault):
        return "FAILED", "bad", "A kernel stopped with an error"
    if isinstance(error, TileCompilerExecutionError):
        return "COMPILE ERROR", "bad", "The back end could not assemble a kernel"
    if isinstance(error, TileError):
        name = error.loc.chain()[0].function if error.loc else ""
        return "COMPILE ERROR", "bad", f"{name or 'A kernel'} does not compile"
    if error is not None:
        return "ERROR", "bad", f"The cell raised {type(error).__name__}"
    if wrong := [runs for runs in report.checks if runs.failures]:
        return "FAILED", "bad", f"The result{_of(wrong)} does not match the reference"
    if report.checks:
        return "PASSED", "good", f"The result{_of(report.checks)} matches the reference"
    if launched and report.options.debug:
        return "NO FINDINGS", "good", f"The debugger found nothing in {_listed(launched)}"
    if launched:
        return (
            "NOT CHECKED",
            "neutral",
            f"Launched {_listed(launched)}; tw.check(out, reference) gives a verdict",
        )
    if report.compiled:
        return "COMPILED", "neutral", f"Compiled {_listed(each.name for each in report.compiled)}"
    if report.defined:
        return "DEFINED", "neutral", "A kernel is compiled when it is given arguments"
    return "NOT CHECKED", "neutral", "The cell made no launch and no check of its own"


def _devices(devices: set[str]) -> str:
    names = ["the CPU interpreter"] * ("cpu" in devices)
    if "cuda" in devices:
        models = {gpu.name for gpu in gpus()}
        names.insert(0, f"the GPU ({models.pop()})" if len(models) == 1 else "the GPU")
    return " and ".join(names)


def _of(checks: list[CheckRuns]) -> str:
    names = _listed(name for runs in checks for name in runs.kernels)
    return f" of {names}" if names else ""


def _listed(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    if len(unique) > 4:
        unique[3:] = [f"{len(unique) - 3} more"]
    return " and ".join(filter(None, [", ".join(unique[:-1]), *unique[-1:]]))


def _few(entries: Iterable[Entry], noun: str) -> list[Entry]:
    kept = list(entries)
    if (more := len(kept) - ENTRIES_OF_A_KIND) > 0:
        kept[ENTRIES_OF_A_KIND:] = [Entry("", f"and {counted(more, 'more ' + noun)}")]
    return kept


def _error(report: Report) -> Iterator[Entry]:
    error = report.error
    if isinstance(error, TileError):
        ran = isinstance(error, TileRuntimeError | runtime.KernelFault)
        # How a run fails depends on the device, so its message counts as a measurement.
        title = "stopped" if ran else f"{type(error).__name__} on line {error.loc.line}" if error.loc else ""
        title = title or type(error).__name__
        if report.failed_as_expected:
            yield Entry("Error", title, code=str(error), tone="bad")
        else:  # the cell goes on to raise it, which shows the source lines
            yield Entry("Error", title, error.message.splitlines()[:1], tone="bad")


def _findings(report: Report) -> Iterator[Entry]:
    for finding in report.findings:
        yield Entry("Finding", finding.title, code=finding.details(), tone="bad")


def _check(runs: CheckRuns) -> Entry:
    details = "\n".join(runs.shown.details()).splitlines()
    if runs.count > 1:
        which = "the first failure" if runs.failures else "the last"
        details.insert(0, f"{runs.count - runs.failures:,} of {runs.count:,} passed; this is {which}.")
    title = f"{'failed' if runs.failures else 'passed'} on line {runs.line}"
    return Entry("Check", title, details, tone="bad" if runs.failures else "good")


def _timings(report: Report) -> Iterator[Entry]:
    for line, timing in report.timings.items():
        if isinstance(timing, Exception):
            details = [f"Not timed: {first_line(timing)}"]
        else:
            rows = [(row, duration(row.samples.median)) for row in timing.rows if row.samples]
            times = [f"{row.label} {time}" + f" ({row.remark})" * bool(row.speedup) for row, time in rows]
            details = [" ".join([f"{', '.join(times)}."] * bool(times) + timing.notes)]
        yield Entry("Timing", f"line {line}" if len(report.timings) > 1 else "", details)


def _kernel(report: Report, runs: KernelRuns) -> Entry:
    facts = [counted(runs.count, "launch"), f"{'last ' * (runs.count > 1)}grid {runs.last_grid}"]
    if len(runs.launches) > 1:
        facts.insert(1, counted(len(runs.launches), "specialisation"))
    if len(report.devices) > 1:
        facts.append(f"on {_devices(runs.devices)}")
    if report.options.debug and runs.debugged < runs.count:
        facts.append(f"the first {runs.debugged} debugged")
    if report.options.blocks:
        facts.append(f"at most {counted(report.options.blocks, 'block')} debugged")
    return _with_cubin(report, list(runs.launches)[-1], facts)


def _compiled(report: Report, compilation: Compilation) -> Entry:
    return _with_cubin(report, compilation, ["not launched"])


def _with_cubin(report: Report, compilation: Compilation, facts: list[str]) -> Entry:
    cubin = report.cubins.get(compilation)
    target = f"Tile IR {compilation.bytecode_version} for {compilation.arch}"
    if isinstance(cubin, TileError):
        details = [f"{', '.join(facts)}; {target}; no cubin, so it would not run on that GPU"]
        return Entry("Kernel", compilation.name, details, code=cubin.message)
    if cubin is not None:
        target += f", cubin of {len(cubin) / 1000:.0f} kB"
    elif not toolchain.available():
        target += ", no cubin (tileiras is not installed)"
    return Entry("Kernel", compilation.name, [f"{', '.join(facts)}; {target}"])


def _how_to_compile(name: str, kernel: runtime.Kernel) -> Entry:
    parameters = kernel.parameter_names
    args = f"({', '.join(parameters)}{',' * (len(parameters) == 1)})"
    calls = f"tw.compile({name}, {args})  # see its stages\nct.launch(None, grid, {name}, {args})  # run it"
    return Entry("Kernel", f"{name} is defined, but was not launched", code=calls)
