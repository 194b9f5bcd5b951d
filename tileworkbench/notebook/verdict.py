"""The top of a report: the outcome in a word and a sentence, then one entry for each thing that ran."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tileworkbench import checking, debugger, runtime, toolchain
from tileworkbench.compiler import Compilation
from tileworkbench.display.results import Status
from tileworkbench.display.text import counted, duration, first_line
from tileworkbench.ir.errors import TileCompilerExecutionError, TileError, TileRuntimeError
from tileworkbench.ir.location import Loc
from tileworkbench.runtime import emulation
from tileworkbench.runtime.devices import gpus

from .banner import Entry, Tone, Verdict
from .cell_record import CellRecord
from .recording import KernelRuns, ResultRuns

ENTRIES_OF_A_KIND = 8
_TONES: dict[Status, Tone] = {"failed": "bad", "suspect": "warning", "passed": "good"}


def judge(report: CellRecord) -> Verdict:
    outcome, tone, headline = _outcome(report)
    if report.failed_as_expected:
        outcome += " (expected)"
    devices = _devices(report.devices)
    results = [runs for status in _TONES for runs in report.with_status(status)]
    entries = [
        *_error(report),
        *_emulation(report),
        *_few(_findings(report), "finding"),
        *[Entry("Stopped", "before that launch, which would have done harm")] * report.refused,
        *[Entry("Stopped", "by an interrupt")] * (report.interrupt is not None),
        *_few((_result(report, runs) for runs in results), "result"),
        *_timings(report),
        *_few((_kernel(report, runs) for runs in report.kernels), "kernel"),
        *_few((_compiled(report, each) for each in report.compiled if each.error is None), "compilation"),
        *_few((_how_to_compile(name, kernel) for name, kernel in report.defined.items()), "kernel"),
    ]
    return Verdict(outcome, tone, headline, f"ran on {devices}" if devices else "", entries)


def _outcome(report: CellRecord) -> tuple[str, Tone, str]:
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
        helper = f": the fault is in {error.loc.function}" if error.loc and error.loc.caller else ""
        return "COMPILE ERROR", "bad", f"{name or 'A kernel'} does not compile{helper}"
    if error is not None:
        return "ERROR", "bad", f"The cell raised {type(error).__name__}"
    if failed := report.with_status("failed"):
        return "FAILED", "bad", _sentence(failed)
    if suspect := report.with_status("suspect"):
        return "SUSPECT", "warning", _sentence(suspect)
    if report.interrupt is not None:
        return "INTERRUPTED", "neutral", "The cell did not reach its end"
    if judged := [runs for runs in report.results if runs.shown.judged]:
        return "PASSED", "good", _sentence(judged)
    if debugged := [runs for runs in report.results if isinstance(runs.shown, debugger.Report)]:
        return "NO FINDINGS", "good", _sentence(debugged)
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


def _emulation(report: CellRecord) -> Iterator[Entry]:
    if report.options.emulate_cuda:
        yield Entry("No GPU", emulation.LABEL)
    elif report.error is not None and emulation.would_help(report.error):
        yield Entry("No GPU", "%%tile --emulate-cuda runs this cell on the interpreter.")


def _devices(devices: set[str]) -> str:
    names = ["the CPU interpreter"] * ("cpu" in devices)
    if "cuda" in devices:
        models = {gpu.name for gpu in gpus()}
        names.insert(0, f"the GPU ({models.pop()})" if len(models) == 1 else "the GPU")
    return " and ".join(names)


def _sentence(results: list[ResultRuns]) -> str:
    """What results of one status have to say. The checks among them share a clause."""
    checks = [runs for runs in results if isinstance(runs.shown, checking.Check)]
    others = list(dict.fromkeys(runs.shown.headline for runs in results if runs not in checks))
    clauses = ([_of_checks(checks)] if checks else []) + others
    return "; ".join(clauses if len(clauses) <= 3 else [*clauses[:2], f"and {len(clauses) - 2} more"])


def _of_checks(checks: list[ResultRuns]) -> str:
    names = _listed(name for runs in checks for name in runs.kernels)
    subject, first = f"The result of {names}" if names else "The result", checks[0].shown
    if any(runs.shown.differs for runs in checks):
        return f"{subject} does not match the reference"
    if not first.passed:
        return f"{subject} fails its check: {first.problem}"
    if doubts := [doubt for runs in checks for doubt in runs.shown.doubts]:
        return f"{subject} is in doubt: {_listed(doubts)}"
    return f"{subject} matches the reference"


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


def _place(report: CellRecord, loc: Loc) -> str:
    """A line of the kernel itself needs no more. That of a helper gets its name, and its cell."""
    return loc.where(report.source.file if loc.caller else loc.file)


def _error(report: CellRecord) -> Iterator[Entry]:
    error = report.error
    if isinstance(error, TileError):
        ran = isinstance(error, TileRuntimeError | runtime.KernelFault)
        # How a run fails depends on the device, so its message counts as a measurement.
        place = f" on {_place(report, error.loc)}" if error.loc else ""
        title = "stopped" if ran else type(error).__name__ + place
        if report.failed_as_expected:
            yield Entry("Error", title, code=str(error), tone="bad")
        else:  # the cell goes on to raise it, which shows the source lines
            yield Entry("Error", title, error.message.splitlines()[:1], tone="bad")


def _findings(report: CellRecord) -> Iterator[Entry]:
    for finding in report.findings:
        title = f"{finding.kind} on {_place(report, finding.loc)}"
        yield Entry("Finding", title, code=finding.details(), tone="bad")


def _result(report: CellRecord, runs: ResultRuns) -> Entry:
    result, status = runs.shown, runs.shown.status
    is_check = isinstance(result, checking.Check)
    details = [] if is_check else [result.headline]
    if runs.count > 1:
        which = {"failed": "the first failure", "suspect": "the first suspect one", "passed": "the last"}
        details.insert(
            0, f"{runs.count - runs.failures:,} of {runs.count:,} passed; this is {which[status]}."
        )
    lines = "\n".join(result.details())
    if is_check:
        return Entry(
            "Check", f"{status} on line {runs.line}", details + lines.splitlines(), tone=_TONES[status]
        )
    if status == "passed" and not result.judged:
        return Entry(result.kind, f"on line {runs.line}", details)
    code = "" if status == "passed" or report.displays_itself(runs) else lines
    return Entry(result.kind, f"{status} on line {runs.line}", details, code, _TONES[status])


def _timings(report: CellRecord) -> Iterator[Entry]:
    for line, timing in report.timings.items():
        if isinstance(timing, Exception):
            details = [f"Not timed: {first_line(timing)}"]
        else:
            rows = [(row, duration(row.samples.median)) for row in timing.rows if row.samples]
            times = [f"{row.label} {time}" + f" ({row.remark})" * bool(row.speedup) for row, time in rows]
            details = [" ".join([f"{', '.join(times)}."] * bool(times) + timing.notes)]
        yield Entry("Timing", f"line {line}" if len(report.timings) > 1 else "", details)


def _kernel(report: CellRecord, runs: KernelRuns) -> Entry:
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


def _compiled(report: CellRecord, compilation: Compilation) -> Entry:
    return _with_cubin(report, compilation, ["not launched"])


def _with_cubin(report: CellRecord, compilation: Compilation, facts: list[str]) -> Entry:
    cubin = report.cubins.get(compilation)
    target = f"Tile IR {compilation.bytecode_version} for {compilation.arch}"
    if isinstance(cubin, TileError):
        details = [f"{', '.join(facts)}; {target}; no cubin, so it would not run on that GPU"]
        return Entry("Kernel", compilation.name, details, code=cubin.message)
    if cubin is not None:
        target += f", cubin of {len(cubin) / 1000:.0f} kB from the back end {compilation.latest.backend}"
    elif not toolchain.available():
        target += ", no cubin (tileiras is not installed)"
    return Entry("Kernel", compilation.name, [f"{', '.join(facts)}; {target}"])


def _how_to_compile(name: str, kernel: runtime.Kernel) -> Entry:
    parameters = kernel.parameter_names
    args = f"({', '.join(parameters)}{',' * (len(parameters) == 1)})"
    calls = f"tw.compile({name}, {args})  # see its stages\nct.launch(None, grid, {name}, {args})  # run it"
    return Entry("Kernel", f"{name} is defined, but was not launched", code=calls)
