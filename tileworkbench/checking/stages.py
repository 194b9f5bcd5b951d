"""`tw.check_stages`: runs every stage of a kernel and the GPU, to find where its result first goes wrong."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

from tileworkbench import backends, bytecode, debugger, interpreter, runtime, toolchain
from tileworkbench.checking.effects import effects_of
from tileworkbench.checking.evidence import Evidence
from tileworkbench.checking.judging import judge
from tileworkbench.checking.poisoned_runs import poisoned_outputs, require_kernel
from tileworkbench.checking.references import Criteria, Expected, bound, expected_of
from tileworkbench.checking.result import Check
from tileworkbench.display.results import Shown, reported
from tileworkbench.display.text import first_line, table
from tileworkbench.ir import Function
from tileworkbench.ir.errors import TileError, TileInternalError, TileUnsupportedFeatureError
from tileworkbench.runtime import sandbox

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GPU, BYTECODE = "GPU", "bytecode"


@dataclass(frozen=True)
class Step:
    """A stage's result. The front end's is held against the reference, and the others against it."""

    name: str
    passed: bool
    note: str
    check: Check | None = None
    backend: str | None = None
    """The back end that the stage belongs to, if it is not common to all."""


@dataclass(repr=False, eq=False)
class StageCheck(Shown):
    """The result of `tw.check_stages`. `culprit` is "kernel", "pass", "back end", or None if all agree.

    `steps` are those of the back end that a launch would use, and `other_steps` the other one's own.
    """

    steps: list[Step] = field(default_factory=list)
    culprit: str | None = None
    notes: list[str] = field(default_factory=list)
    other_steps: list[Step] = field(default_factory=list)

    kind = "Stages"

    @property
    def first(self) -> Step | None:
        """The first step that diverges."""
        return next((step for step in (*self.steps, *self.other_steps) if not step.passed), None)

    @property
    def stage(self) -> str | None:
        return self.first.name if self.first else None

    @property
    def backend(self) -> str | None:
        """The back end in whose own stages, or GPU code, results first diverge."""
        return self.first.backend if self.first and self.culprit != "kernel" else None

    @property
    def passed(self) -> bool:
        return self.first is None

    @property
    def doubts(self) -> list[str]:
        return self.steps[0].check.doubts if self.steps and self.steps[0].check is not None else []

    @property
    def judged(self) -> bool:
        return bool(self.steps) and self.steps[0].check is not None

    @property
    def headline(self) -> str:
        if self.passed:
            return "Every stage agrees" + f", but it is suspect: {'; '.join(self.doubts)}" * bool(self.doubts)
        where = "the bytecode writer" if self.stage == BYTECODE else f"the pass '{self.stage}'"
        if self.culprit != "pass":
            return f"Results first diverge in the {self.culprit} {self.backend or ''}".rstrip()
        return f"Results first diverge in {where}" + f" of the back end {self.backend}" * bool(self.backend)

    def details(self) -> list[str]:
        rows = [["back end", "stage", "", "result"]] + [
            [step.backend or "", step.name, "ok" if step.passed else "DIFFERS", step.note]
            for step in (*self.steps, *self.other_steps)
        ]
        shown = self.first or (self.steps[0] if self.doubts else None)
        explanation = shown.check.details() if shown and shown.check is not None else []
        return [*table(rows), *explanation, *self.notes]

    def figure(self) -> "Figure | None":
        """The error map of the first step that diverges."""
        return self.first.check.figure() if self.first and self.first.check is not None else None

    def records(self) -> list[dict[str, Any]]:
        return [
            {"stage": step.name, "backend": step.backend, "passed": step.passed, "note": step.note}
            for step in (*self.steps, *self.other_steps)
        ]


@dataclass(frozen=True)
class _Runner:
    """Runs one launch in several ways, each on poisoned copies of its arguments."""

    launch: runtime.Launch
    options: dict[str, Any]
    partial: bool

    def _on_copies(self, to_host: bool) -> runtime.Launch:
        """It has none of the options, so that a faulty extra pass cannot change what it is said to write."""
        return runtime.prepare(
            self.launch.kernel, self.launch.grid, sandbox.copy(self.launch.args, to_host=to_host)
        )

    def interpret(self, function: Function, *, has_tokens: bool = True) -> Evidence:
        launch = self._on_copies(to_host=True)
        order = interpreter.TokenOrder(function, math.prod(launch.grid)) if has_tokens else None
        with poisoned_outputs(launch, self.partial) as evidence:
            interpreter.run(
                function, launch.grid, *runtime.host_arguments(launch.kernel, launch.args), monitor=order
            )
        if order and (gap := order.gap()):
            raise TileInternalError(f"a token is missing: {gap}", gap.later.loc)
        return evidence

    def on_gpu(self) -> Evidence:
        launch = self._on_copies(to_host=False)
        with (
            runtime.guarded(),
            runtime.compile_options(**self.options),
            poisoned_outputs(launch, self.partial) as evidence,
        ):
            runtime.launch(None, launch.grid, launch.kernel, launch.args)
        return evidence


def _against_reference(name: str, evidence: Evidence, expected: Expected | None) -> Step:
    if expected is None:
        return Step(name, True, "no reference given: later stages are compared with this one")
    check = judge(None, expected, evidence)
    return Step(
        name,
        check.passed,
        "matches the reference" if check else f"against the reference: {check.problem}",
        check,
    )


def _against_front_end(baseline: Expected, name: str, execute: Callable[[], Evidence]) -> Step:
    try:
        evidence = execute()
    except toolchain.ToolchainMissing as error:
        return Step(name, True, f"not tried: {error.message}")
    except TileError as error:
        return Step(name, False, first_line(error))
    tensors = evidence.launches[0].tensors
    if all(runtime.same_bits(tensors[n].cpu(), first).all() for n, first in baseline.outputs.items()):
        return Step(name, True, "the same bits")
    check = judge(None, baseline, evidence)
    largest = max(output.max_error or 0 for output in check.outputs)
    close = f"within rounding ({largest:.2g})" if largest else "the same but for the signs of zeros or NaNs"
    note = close if check else f"against the front end: {check.problem}"
    return Step(name, check.passed, note, check)


def _steps(runner: _Runner, baseline: Expected, *, shared: bool, agrees: bool = True) -> list[Step]:
    """One back end's stages after the front end, its bytecode and its GPU code; or only what is its own.

    `agrees` says whether the stage before the first of these does.
    """
    compilation = runner.launch.compilation
    owned = {each.name for each in backends.BACKENDS[str(compilation.backend)].passes}
    against = functools.partial(_against_front_end, baseline)
    steps: list[Step] = []
    for previous, stage in itertools.pairwise(compilation.stages):
        is_tile_ir = any(stage is each for each in compilation.tile_stages)
        backend = compilation.backend if stage.name in owned or not is_tile_ir else None
        if not shared and not backend:
            continue
        if stage.function is previous.function:
            step = Step(stage.name, steps[-1].passed if steps else agrees, "IR unchanged")
        else:
            step = against(
                stage.name, functools.partial(runner.interpret, stage.function, has_tokens=is_tile_ir)
            )
        steps.append(dataclasses.replace(step, backend=backend))
    if shared or owned:
        (decoded, *_) = bytecode.read(compilation.bytecode).functions
        step = against(BYTECODE, functools.partial(runner.interpret, decoded))
        steps.append(step if shared else dataclasses.replace(step, backend=compilation.backend))
    if runner.launch.device == "cuda":
        steps.append(dataclasses.replace(against(GPU, runner.on_gpu), backend=compilation.backend))
    return steps


def _add_other_backends(result: StageCheck, runner: _Runner, baseline: Expected) -> None:
    launch = runner.launch
    common = [step.passed for step in result.steps[1:] if not step.backend and step.name != BYTECODE]
    for name in sorted(backends.BACKENDS.keys() - {launch.compilation.backend}):
        options = {**runner.options, "backend": name, "fallback": False}
        try:
            with runtime.compile_options(**options):
                other = _Runner(
                    runtime.prepare(launch.kernel, launch.grid, launch.args), options, runner.partial
                )
            result.other_steps += _steps(other, baseline, shared=False, agrees=all(common[-1:]))
        except TileUnsupportedFeatureError as error:
            result.notes.append(f"Not compared with {name}: {error.message}")


@reported
def check_stages(
    kernel: Any,
    grid: Sequence[int],
    args: Sequence[Any],
    reference: Any = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    partial: bool = False,
    backend: str | None = None,
    **compile_options: Any,
) -> StageCheck:
    """Says where a kernel's result first goes wrong: in the kernel itself, in a pass, or in the back end.

    The IR of every stage, and the bytecode read back, run on the interpreter; if the arrays are on a GPU, so
    does the cubin. Each runs on its own copies, and a stage whose tokens leave two dependent accesses
    unordered fails too. Both back ends are tried, unless `backend` names one.

    `reference`, `rtol`, `atol` and `partial` are as for `tw.check`;
    `compile_options`, such as `extra_passes` or `planning`, are those of `tw.compile`.

    >>> import torch
    >>> @ct.kernel
    ... def double(x, out):
    ...     ct.store(out, (0,), 2 * ct.load(x, (0,), (4,)))
    >>> x = torch.arange(4.0)
    >>> tw.check_stages(double, (1,), (x, torch.empty(4)), lambda: 3 * x).culprit
    'kernel'
    """
    require_kernel(kernel, "tw.check_stages")
    criteria = Criteria(rtol, atol, partial)
    compile_options["backend"] = backend
    with runtime.compile_options(**compile_options):
        runner = _Runner(runtime.prepare(kernel, grid, args), compile_options, partial)
    if on_gpu := runner.launch.device == "cuda":
        torch.cuda.synchronize()
    front_end = runner.launch.compilation.tile_stages[0]
    try:
        evidence = runner.interpret(front_end.function)
    except TileError as error:
        return StageCheck([Step(front_end.name, False, first_line(error))], "kernel", [str(error)])
    expected = None if reference is None else expected_of(bound(reference, kernel, args), criteria)
    result = StageCheck([_against_reference(front_end.name, evidence, expected)])
    baseline = Expected(
        _changed(evidence.launches[0], runner.launch), criteria=Criteria(rtol, atol, partial=True)
    )
    result.steps += _steps(runner, baseline, shared=True)
    if backend is None:
        _add_other_backends(result, runner, baseline)
    if not on_gpu:
        result.notes.append("No GPU code was run: the arrays are not on a GPU.")
    _blame(result, runner.launch)
    return result


def _changed(run: runtime.Launch, original: runtime.Launch) -> dict[str, torch.Tensor]:
    """The arrays that the front end's IR wrote, even if a faulty pass has since dropped their stores."""
    return {
        name: after
        for name, after in run.tensors.items()
        if name in effects_of(run).written or not runtime.same_bits(after, original.tensors[name].cpu()).all()
    }


def _blame(result: StageCheck, run: runtime.Launch) -> None:
    """Names the culprit. Where a kernel's behaviour is undefined, stages may differ with none at fault."""
    if result.first is None:
        return
    findings = debugger.debug(run.kernel, run.grid, run.args).findings
    undefined = [finding for finding in findings if finding.kind != "non-finite"]
    if result.first is result.steps[0] or undefined:
        result.culprit = "kernel"
        result.notes += [
            f"tw.debug: {finding.kind} at line {finding.line}: {finding.message}" for finding in findings
        ]
    elif result.stage == GPU:
        result.culprit = "back end"
        agreeing = [s.backend for s in (*result.steps, *result.other_steps) if s.name == GPU and s.passed]
        advice = f"backend={agreeing[0]!r}" if agreeing else "planning=False, or opt_level=0 on the kernel"
        result.notes.append(f"Every stage before it is right on the interpreter. Try {advice}.")
    else:
        result.culprit = "pass"
        result.notes.append("The explorer's diff of that stage shows what it changed.")
