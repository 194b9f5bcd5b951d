"""`tw.check_awkward`: tries a kernel again on ragged sizes, size one, and strided and misaligned views."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from tileworkbench import runtime
from tileworkbench.checking.effects import effects_of
from tileworkbench.checking.outputs import outputs_of
from tileworkbench.checking.references import Criteria, Expected, bound, required_parameters
from tileworkbench.checking.result import Check
from tileworkbench.checking.variation import dimensions, plan
from tileworkbench.checking.variation.cases import Case, Runner, Tensors, case_table
from tileworkbench.checking.variation.inputs import Inputs, parameter_names
from tileworkbench.checking.variation.variants import AS_GIVEN, Maker, Variant
from tileworkbench.display.results import Shown, reported
from tileworkbench.runtime import sandbox

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(repr=False, eq=False)
class AwkwardCheck(Shown):
    """The result of `tw.check_awkward`. Pass a failed case's `grid` and `args` to `tw.debug`."""

    kind: ClassVar[str] = "Awkward inputs"

    cases: list[Case] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[Case]:
        return [case for case in self.cases if not case.passed]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def judged(self) -> bool:
        return not self.notes

    @property
    def doubts(self) -> Sequence[str]:
        return list(dict.fromkeys(doubt for case in self.cases for doubt in case.doubts))

    @property
    def headline(self) -> str:
        if kinds := ", ".join(dict.fromkeys(case.kind for case in self.failures)):
            return f"Awkward inputs failed: {kinds}"
        return (
            f"Awkward inputs are suspect: {'; '.join(self.doubts)}"
            if self.doubts
            else "Awkward inputs passed"
        )

    def details(self) -> list[str]:
        first = self._first_check()
        return [*case_table(self.cases), *([] if first is None else first.details()), *self.notes]

    def _first_check(self) -> Check | None:
        return (self.failures or [case for case in self.cases if case.doubts] or self.cases)[0].check

    def figure(self) -> "Figure | None":
        """The error map of the first failed case."""
        first = self._first_check()
        return None if first is None else first.figure()

    def records(self) -> list[dict[str, Any]]:
        return [case.record() for case in self.cases]


def _fitted_grid(launch: runtime.Launch, sizes: Mapping[int, int]) -> tuple[int, ...]:
    """The grid for new sizes. An axis that counted tiles along some axes of an array counts them anew."""
    accesses = sorted(effects_of(launch).outline.accesses, key=lambda access: not access.writes)
    axes = [list(zip(a.layout.shape, a.tile)) for a in accesses if a.layout and a.tile]
    axes += [
        [(size, a.size)] for a in accesses if not a.layout for t in launch.arrays.values() for size in t.shape
    ]
    axes += [[(size, 1) for size in tensor.shape] for tensor in launch.arrays.values()]
    spans = [each[i:j] for each in axes for j in range(1, len(each) + 1) for i in reversed(range(j))]
    grid = []
    for count in launch.grid:
        fits = (span for span in spans if math.prod(-(-n // tile) for n, tile in span) == count)
        span = next(fits, None) if count > 1 else None
        grid.append(math.prod(-(-sizes.get(n, n) // tile) for n, tile in span) if span else count)
        if span:  # so that the next axis of the grid prefers another
            spans = [other for other in spans if other != span] + [span]
    return tuple(grid)


class _KernelRunner(Runner):
    """Launches a bare kernel, on a grid that suits each variant."""

    def __init__(
        self,
        kernel: Any,
        grid: Any,
        args: Sequence[Any],
        reference: Callable[..., Any],
        maker: Maker,
        criteria: Criteria,
    ) -> None:
        super().__init__(
            lambda *args: runtime.launch(None, self._latest_grid, kernel, args), reference, maker, criteria
        )
        self._kernel, self._grid = kernel, grid
        self._as_given = runtime.prepare(
            kernel, bound(grid, kernel, args)() if callable(grid) else grid, args
        )
        self._latest_grid = self._as_given.grid

    def run(self, variant: Variant) -> Case:
        case = super().run(variant)
        grid = f", grid {self._latest_grid}" * bool(variant.sizes and not case.skipped)
        return dataclasses.replace(case, description=case.description + grid, grid=self._latest_grid)

    def attempt(self, variant: Variant, tensors: Tensors, args: Sequence[Any], expected: Expected) -> Case:
        if callable(self._grid):
            self._latest_grid = tuple(bound(self._grid, self._kernel, args)())
        else:
            self._latest_grid = _fitted_grid(
                self._as_given, {old.size: new for old, new in variant.sizes.items()}
            )
        return super().attempt(variant, tensors, args, expected)


def _first_result(subject: Any, grid: Any, args: Sequence[Any]) -> Any:
    """What the subject gives on copies of the arguments as they are."""
    if not isinstance(subject, runtime.Kernel):
        with sandbox.isolated():
            return outputs_of(subject(*sandbox.copy(args)), "What the function returns")
    launch = sandbox.run(subject, bound(grid, subject, args)() if callable(grid) else grid, args)
    return {name: launch.tensors[name] for name in effects_of(launch).written}


def _runner(subject: Any, grid: Any, args: Sequence[Any], reference: Any, criteria: Criteria) -> Runner:
    is_kernel = isinstance(subject, runtime.Kernel)
    reference = _first_result(subject, grid, args) if reference is None else reference

    def expected(*given: Any) -> Any:
        if not _takes_arguments(reference):
            return reference() if callable(reference) else reference
        return bound(reference, subject, given)() if is_kernel else reference(*given)

    if not is_kernel:
        return Runner(subject, expected, Maker(Inputs(args, parameter_names(subject))), criteria)
    inputs = Inputs(args, subject.parameter_names)
    constants = [i for i, position in enumerate(inputs.positions) if subject.annotations[position].constant]
    tile_sizes = {i for i in constants if isinstance(n := inputs.leaves[i], int) and n.bit_count() == 1}
    return _KernelRunner(subject, grid, args, expected, Maker(inputs, tile_sizes), criteria)


def _takes_arguments(reference: Any) -> bool:
    return callable(reference) and bool(required_parameters(reference))


@reported
def check_awkward(
    subject: Any,
    *inputs: Any,
    reference: Any = None,
    keep: Sequence[int] = (),
    rtol: float | None = None,
    atol: float | None = None,
    partial: bool = False,
) -> AwkwardCheck:
    """Tries a kernel on ragged sizes, size one, and strided and misaligned views of your own data.

    Call it as `check_awkward(kernel, grid, args, reference)`, or, for a function that launches kernels and
    returns their result, as `check_awkward(function, args, reference)`. `reference` takes the arguments
    that its parameters name. `grid` may be such a function too; a tuple is refitted to each new size. Axes
    of equal size shrink together, with the integer arguments that equal them; sizes in `keep` stay.

    >>> import torch
    >>> @ct.kernel
    ... def total(x, out):
    ...     row = ct.load(x, (0,), (8,), padding_mode=ct.PaddingMode.ZERO)
    ...     ct.store(out, (0,), ct.sum(row, keepdims=True))
    >>> tw.check_awkward(total, (1,), (torch.rand(8), torch.empty(1)), lambda x: x.sum()).passed
    True
    """
    inputs = inputs if isinstance(subject, runtime.Kernel) else (None, *inputs)
    if not callable(subject) and not isinstance(subject, runtime.Kernel) or len(inputs) not in (2, 3):
        raise TypeError(
            "Call tw.check_awkward(kernel, grid, args, reference) or (function, args, reference)."
        )
    grid, args, reference = (*inputs, reference)[:3]
    if not isinstance(args, (tuple, list)):
        raise TypeError(f"The arguments must be a tuple, such as (x, out), not {type(args).__name__}.")
    result = AwkwardCheck()
    with runtime.guarded():
        runner = _runner(subject, grid, args, reference, Criteria(rtol, atol, partial))
        variants = [Variant(AS_GIVEN)]
        if _takes_arguments(reference):
            variants += plan.smaller_sizes(dimensions.by_size(runner.maker.inputs, keep))
        else:
            result.notes.append(
                "Sizes were not varied: that needs a reference with parameters, as in lambda x: ..."
            )
        result.cases += map(runner.run, [*variants, *plan.layouts(runner.maker)])
    return result
