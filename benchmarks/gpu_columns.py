"""The columns of gpu.py's tables: ways to compute a case, which are compiled, checked and timed alike."""

import ast
import contextlib
import functools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from gpu_cases import Case, tensors
from side_by_side import CUTILE, OURS, Compiler, Recording

from tileworkbench import runtime
from tileworkbench.language.hints import KernelHints
from tileworkbench.speed.timer import time_calls

Columns = Mapping[str, Compiler | None]
"""By name. A column with no compiler is torch's work."""
Record = dict[str, Any]

COLUMNS: Columns = {
    "default": Compiler(),
    "cuda": Compiler(options={"backend": "cuda", "fallback": False}),
    "tileiras": Compiler(options={"backend": "tileiras", "fallback": False}),
    "cuTile": Compiler(CUTILE),
    "copy": None,
    "torch": None,
    "torch.compile": None,
}


def parse_column(text: str) -> tuple[str, Compiler | None]:
    """One of COLUMNS, or "NAME: KEY=VALUE ..." with options, hints and, in capitals, variables."""
    if text in COLUMNS:
        return text, COLUMNS[text]
    name, settings = text.split(":", 1)
    options, hints, environment = {"fallback": False}, {}, {}
    for key, value in (setting.split("=", 1) for setting in settings.split()):
        if key.isupper():
            environment[key] = value
            continue
        with contextlib.suppress(ValueError, SyntaxError):
            value = ast.literal_eval(value)
        (hints if key in vars(KernelHints()) else options)[key] = value
    return name, Compiler(OURS, options, hints, environment)


def columns_for(case: Case, columns: Columns) -> Columns:
    """Those that apply to `case`. Its hints bring more beside cuTile's."""
    found = {
        name: compiler
        for name, compiler in columns.items()
        if compiler or (case.moved if name == "copy" else case.eager)
    }
    if case.hints and "cuTile" in found:
        found |= {f"cuTile hinted {n}": Compiler(CUTILE, hints=hints) for n, hints in enumerate(case.hints)}
        unplanned = {"backend": "tileiras", "planning": False}
        found["unplanned"] = Compiler(options=unplanned)
        found["unplanned hinted"] = Compiler(options=unplanned, hints=case.hints[0])
    return found


def _record(case: Case, compiler: Compiler, inputs: Sequence[Any]) -> Recording:
    return Recording(case.path, compiler, functools.partial(case.run, inputs=inputs))


def _torch_compiled(case: Case) -> Callable[..., Any]:
    torch.compiler.reset()  # or a function's second shape would count as a recompilation
    return torch.compile(case.eager, dynamic=False)


def precompile(case: Case, compiler: Compiler | None) -> float | None:
    """Fills the disk caches. Where ours needs no GPU for it, gives the seconds from source to cubin."""
    if compiler and compiler.language == OURS and case.small_inputs:
        launches = case.launches("meta")
        start = time.perf_counter()
        with compiler.chosen():
            built = [
                runtime.compile(kernel.replace_hints(**compiler.hints), args) for kernel, _, args in launches
            ]
            cached = None in [compilation.backend_seconds for compilation in built]
        return None if cached else time.perf_counter() - start
    inputs = case.make_inputs("cuda")
    _record(case, compiler, inputs) if compiler else _torch_compiled(case)(*inputs)
    del inputs
    torch.cuda.empty_cache()
    return None


def _facts(recording: Recording) -> Record:
    built = [compilation.final for compilation in recording.compilations()]
    return {
        "backend": "+".join(sorted({compilation.backend for compilation in built})),
        "registers": max(compilation.resources.registers for compilation in built),
        "spill_bytes": max(compilation.resources.spill_bytes for compilation in built),
    }


def measure(case: Case, columns: Columns, seconds: float, starting: Callable[[str | None], None]) -> Record:
    """Runs, checks and times `columns`. `starting` hears of each step, so that a crash can be blamed.

    An error that leaves the GPU usable is noted under "failed". Any other is raised.
    """
    inputs = case.make_inputs("cuda")
    calls: dict[str, Callable[[], object]] = {}
    outputs, facts, failed = {}, {}, {}
    # The kernels go first and keep their outputs, so that none finds the answer in recycled memory.
    for name, compiler in sorted(columns.items(), key=lambda column: column[1] is None):
        starting(name)
        try:
            if compiler:
                recording = _record(case, compiler, inputs)
                if compiler.language == OURS:
                    facts[name] = _facts(recording)
                outputs[name] = recording.output
                whole = compiler.language == OURS and not case.launches_only
                calls[name] = recording.rerun if whole else recording.replay
            elif name != "copy":
                call = functools.partial(case.eager if name == "torch" else _torch_compiled(case), *inputs)
                call()
                calls[name] = call
        except Exception as error:
            failed[name] = repr(error)
        torch.cuda.synchronize()
    starting(None)
    expected = case.reference(*inputs) if case.reference else _record(case, Compiler(CUTILE), inputs).output
    for name, output in outputs.items():
        if not (share := case.share_of_tolerance(output, expected)) <= 1:
            failed[name] = f"wrong: the error is {share:.3g} times what is allowed"
            del calls[name]
    if "copy" in columns:
        moved = case.moved(inputs, tensors(next(iter(outputs.values())) if outputs else case.eager(*inputs)))
        source, target = torch.randn(2, moved // 32 * 4, device="cuda")
        calls["copy"] = functools.partial(target.copy_, source)
    samples = time_calls(calls, seconds=seconds, warmup=seconds / 3)
    return {
        "us": {name: samples[name].median * 1e6 for name in columns if name in samples},
        "quartiles": {name: [each.low * 1e6, each.high * 1e6] for name, each in samples.items()},
        "includes_host": [name for name, each in samples.items() if each.includes_host],
        "facts": facts,
        "failed": failed,
    }
