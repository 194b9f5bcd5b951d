"""`tw.check_stages`: runs every stage of a kernel and the GPU, to find where its result first goes wrong."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

from tileworkbench import bytecode, debugger, interpreter, runtime
from tileworkbench.checking.float64 import Exact
from tileworkbench.checking.history import Run, named_arrays, unobserved
from tileworkbench.checking.judging import Check, Expected, given_tolerance
from tileworkbench.checking.poisoned_runs import (
    bound,
    check_run,
    expected_of,
    poison_outputs,
    poisoned_launch,
    require_kernel,
    unpoison_spared,
)
from tileworkbench.checking.tensors import same_bits
from tileworkbench.display.results import Shown
from tileworkbench.display.text import first_line, table
from tileworkbench.ir import Function
from tileworkbench.ir.errors import TileError, TileInternalError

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


@dataclass(repr=False, eq=False)
class StageCheck(Shown):
    """The result of `tw.check_stages`. `culprit` is "kernel", "pass", "back end", or None if all agree."""

    steps: list[Step] = field(default_factory=list)
    culprit: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def first(self) -> Step | None:
        """The first step that diverges."""
        return next((step for step in self.steps if not step.passed), None)

    @property
    def stage(self) -> str | None:
        return self.first.name if self.first else None

    @property
    def passed(self) -> bool:
        return self.first is None

    def __bool__(self) -> bool:
        return self.passed

    @property
    def headline(self) -> str:
        if self.passed:
            return "Every stage agrees"
        where = "the bytecode writer" if self.stage == BYTECODE else f"the pass '{self.stage}'"
        return f"Results first diverge in {where if self.culprit == 'pass' else f'the {self.culprit}'}"

    def details(self) -> list[str]:
        rows = [
            ["stage", "", "result"],
            *([s.name, "ok" if s.passed else "DIFFERS", s.note] for s in self.steps),
        ]
        explanation = self.first.check.details() if self.first and self.first.check is not None else []
        return [*table(rows), *explanation, *self.notes]

    def figure(self) -> "Figure | None":
        """The error map of the first step that diverges."""
        return self.first.check.figure() if self.first and self.first.check is not None else None

    def records(self) -> list[dict[str, Any]]:
        return [{"stage": step.name, "passed": step.passed, "note": step.note} for step in self.steps]


def _interpret(function: Function, template: Run, partial: bool) -> Run:
    """Runs one stage on poisoned copies of the arguments."""
    args = runtime.copy_arguments(template.args, to_host=True)
    values, memory = runtime.host_arguments(template.kernel, args)
    run = dataclasses.replace(template, args=args, values=values)
    earlier = poison_outputs(run)
    order = interpreter.TokenOrder(function, math.prod(run.grid))
    interpreter.run(function, run.grid, values, memory, output=lambda text: None, monitor=order)
    if gap := order.gap():
        raise TileInternalError(f"a token is missing: {gap}", gap.later.loc)
    unpoison_spared(run, earlier, partial)
    return run


def _functions(compilation: Any) -> Iterator[tuple[str, Function]]:
    for stage in compilation.stages:
        yield stage.name, stage.function
    yield BYTECODE, bytecode.read(compilation.bytecode).functions[0]


def _against_reference(name: str, run: Run, expected: Expected | None) -> Step:
    if expected is None:
        return Step(name, True, "no reference given: later stages are compared with this one")
    check = check_run(run, expected)
    return Step(
        name,
        check.passed,
        "matches the reference" if check else f"against the reference: {check.problem}",
        check,
    )


def _against_front_end(name: str, execute: Callable[[], Run], baseline: Expected) -> Step:
    try:
        run = execute()
    except TileError as error:
        return Step(name, False, first_line(error))
    if all(same_bits(run.arrays[n].cpu(), first).all() for n, first in baseline.outputs.items()):
        return Step(name, True, "the same bits")
    check = check_run(run, baseline)
    largest = max(output.max_error or 0 for output in check.outputs)
    close = f"within rounding ({largest:.2g})" if largest else "the same but for the signs of zeros or NaNs"
    note = close if check else f"against the front end: {check.problem}"
    return Step(name, check.passed, note, check)


def check_stages(
    kernel: Any,
    grid: Sequence[int],
    args: Sequence[Any],
    reference: Any = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    partial: bool = False,
    **compile_options: Any,
) -> StageCheck:
    """Says where a kernel's result first goes wrong: in the kernel itself, in a pass, or in the back end.

    The IR of every stage, and the bytecode read back, run on the interpreter; if the arrays are on a GPU, so
    does the cubin. Each runs on its own copies, and a stage whose tokens leave two dependent accesses
    unordered fails too. `reference`, `rtol`, `atol` and `partial` are as for `tw.check`;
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
    given = given_tolerance(rtol, atol)
    on_gpu = any(tensor.is_cuda for tensor in named_arrays(kernel, args).values())
    if on_gpu:
        torch.cuda.synchronize()
    with unobserved(), runtime.compile_options(**compile_options):
        compilation = runtime.compile(kernel, args)
        template = Run(kernel, tuple(grid), tuple(args), compilation, (), "cpu")
        (name, previous), *later = _functions(compilation)
        try:
            first = _interpret(previous, template, partial)
        except TileError as error:
            return StageCheck([Step(name, False, first_line(error))], "kernel", [str(error)])
        expected = None
        if reference is not None:
            expected = expected_of(bound(reference, kernel, args), [first], given, partial)
        result = StageCheck([_against_reference(name, first, expected)])
        outputs = {name: first.arrays[name] for name in _changed(first, template)}
        baseline = Expected(outputs, Exact(), given, partial=True)
        for name, function in later:
            if function is previous:
                result.steps.append(
                    Step(name, result.steps[-1].passed or len(result.steps) == 1, "IR unchanged")
                )
            else:
                result.steps.append(
                    _against_front_end(
                        name, functools.partial(_interpret, function, template, partial), baseline
                    )
                )
            previous = function
        if on_gpu:
            result.steps.append(_against_front_end(GPU, lambda: _launch(template, partial), baseline))
        else:
            result.notes.append("The back end was not tried: the arrays are not on a GPU.")
        _blame(result, template)
    return result


def _changed(run: Run, template: Run) -> list[str]:
    """The arrays that the front end's IR wrote, even if a faulty pass has since dropped their stores."""
    before = template.arrays
    return [
        n
        for n, after in run.arrays.items()
        if n in run.written or not same_bits(after, before[n].cpu()).all()
    ]


def _launch(template: Run, partial: bool) -> Run:
    with runtime.guarded():
        return poisoned_launch(template.kernel, template.grid, runtime.copy_arguments(template.args), partial)


def _blame(result: StageCheck, run: Run) -> None:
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
        result.notes.append(
            "The bytecode is right on the interpreter. Try planning=False, or opt_level=0 on the kernel."
        )
    else:
        result.culprit = "pass"
        result.notes.append("The explorer's diff of that stage shows what it changed.")
