"""`tw.check_awkward`: tries a kernel again on ragged sizes, size one, and strided and misaligned views."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

from tileworkbench import runtime
from tileworkbench.checking.effects import effects_of
from tileworkbench.checking.evidence import recorded
from tileworkbench.checking.judging import judge
from tileworkbench.checking.outputs import outputs_of
from tileworkbench.checking.poisoned_runs import poisoned_outputs
from tileworkbench.checking.references import Criteria, Expected, bound, expected_of, required_parameters
from tileworkbench.checking.result import Check
from tileworkbench.display.results import Shown
from tileworkbench.display.text import first_line, table
from tileworkbench.runtime import Launch, as_tensor, is_array, same_bits
from tileworkbench.runtime.sandbox import isolated, poison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARGIN = 256
"""Elements of poison before and after each array, where a stray load or store shows."""
AS_GIVEN = "as given"


@dataclass(frozen=True)
class Case:
    """One awkward input. `args` are as they were before the launch: pass them and `grid` to `tw.debug`."""

    kind: str
    description: str
    problem: str
    args: tuple[Any, ...] | None = None
    grid: tuple[int, ...] | None = None
    check: Check | None = None

    @property
    def passed(self) -> bool:
        return not self.problem


@dataclass(repr=False, eq=False)
class AwkwardCheck(Shown):
    """The result of `tw.check_awkward`. Only its failed cases keep their arguments."""

    cases: list[Case] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[Case]:
        return [case for case in self.cases if not case.passed]

    @property
    def passed(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    @property
    def headline(self) -> str:
        kinds = ", ".join(dict.fromkeys(case.kind for case in self.failures))
        return f"Awkward inputs failed: {kinds}" if kinds else "Awkward inputs passed"

    def details(self) -> list[str]:
        rows = [
            ["case", "input", "result"],
            *([c.kind, c.description, c.problem or "ok"] for c in self.cases),
        ]
        first = self._first_check()
        return [*table(rows), *([] if first is None else first.details()), *self.notes]

    def _first_check(self) -> Check | None:
        return self.failures[0].check if self.failures else None

    def figure(self) -> "Figure | None":
        """The error map of the first failed case."""
        first = self._first_check()
        return None if first is None else first.figure()

    def records(self) -> list[dict[str, Any]]:
        return [
            {"kind": c.kind, "input": c.description, "passed": c.passed, "problem": c.problem}
            for c in self.cases
        ]


Placing = Callable[[tuple[int, ...]], tuple[list[int], int]]
"""From a shape to its strides and its offset from an aligned address."""


def _strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _dense(shape: tuple[int, ...]) -> tuple[list[int], int]:
    return _strides(shape), 0


_PLACINGS: list[tuple[str, str, Placing]] = [
    ("strided", "every second element", lambda shape: ([2 * stride for stride in _strides(shape)], 0)),
    ("strided", "rows with a gap between", lambda shape: (_strides([n + 3 for n in shape]), 0)),
    ("strided", "column-major", lambda shape: (_strides(shape[::-1])[::-1], 0)),
    ("misaligned", "one element off", lambda shape: (_strides(shape), 1)),
]


class _Placed:
    """The leading part of a tensor, copied into the middle of a poisoned buffer."""

    def __init__(self, source: torch.Tensor, sizes: Mapping[int, int], placing: Placing) -> None:
        shape = tuple(sizes.get(n, n) for n in source.shape)
        strides, offset = placing(shape)
        reach = sum(max(n - 1, 0) * stride for n, stride in zip(shape, strides)) + 1
        self.buffer = source.new_empty(2 * MARGIN + offset + reach)
        poison(self.buffer)
        self.place = shape, strides, MARGIN + offset
        self.tensor = self.buffer.as_strided(*self.place)
        self.tensor.copy_(source[tuple(map(slice, shape))])

    def overrun(self) -> bool:
        """Whether anything outside the array was written."""
        clean = torch.empty_like(self.buffer)
        poison(clean)
        clean.as_strided(*self.place).copy_(self.tensor)
        return not bool(same_bits(clean, self.buffer).all())


def _ragged(size: int) -> int:
    """An odd size a little below `size`, which no tile divides."""
    return size - 2 if size % 2 else size - 3 if size > 8 else size - 1


def _resizings(sizes: Sequence[int]) -> Iterator[tuple[str, dict[int, int]]]:
    """Axes of equal size are taken to be one dimension of the problem, and change together."""
    large = [size for size in sizes if size > 3]
    for size in large:
        yield "ragged", {size: _ragged(size)}
    if len(large) > 1:
        yield "ragged", {size: _ragged(size) for size in large}
    for size in sizes:
        yield "size one", {size: 1}


def _fitted_grid(run: Launch, sizes: Mapping[int, int]) -> tuple[int, ...]:
    """The grid for new sizes. An axis that counted tiles along some axes of an array counts them anew."""
    accesses = sorted(effects_of(run).outline.accesses, key=lambda access: not access.writes)
    axes = [list(zip(a.layout.shape, a.tile)) for a in accesses if a.layout and a.tile]
    axes += [
        [(size, a.size)] for a in accesses if not a.layout for t in run.arrays.values() for size in t.shape
    ]
    axes += [[(size, 1) for size in tensor.shape] for tensor in run.arrays.values()]
    spans = [each[i:j] for each in axes for j in range(1, len(each) + 1) for i in reversed(range(j))]
    grid = []
    for count in run.grid:
        fits = (span for span in spans if math.prod(-(-n // tile) for n, tile in span) == count)
        span = next(fits, None) if count > 1 else None
        grid.append(math.prod(-(-sizes.get(n, n) // tile) for n, tile in span) if span else count)
        if span:  # so that the next axis of the grid prefers another
            spans = [other for other in spans if other != span] + [span]
    return tuple(grid)


class _Trials:
    """Runs a kernel, or a function that launches kernels, on variations of its arguments."""

    def __init__(self, subject: Any, grid: Any, args: Sequence[Any], reference: Any, given: Criteria) -> None:
        self.subject, self.grid, self.args, self.reference, self.given = subject, grid, args, reference, given
        self.is_kernel = isinstance(subject, runtime.Kernel)
        self.constant = [a.constant for a in subject.annotations] if self.is_kernel else []
        self.first: Launch | None = None
        self.fixed: Expected | None = None
        """What a reference that takes no arguments gives, or else the result on the inputs as given."""

    def vary(
        self, sizes: Mapping[int, int], placing: Placing | None
    ) -> tuple[tuple[Any, ...], list[_Placed]]:
        if placing is None:
            return runtime.copy_arguments(self.args), []
        placed: dict[int, _Placed] = {}

        def varied(arg: Any, constant: bool) -> Any:
            if is_array(arg):
                if id(arg) not in placed:
                    placed[id(arg)] = _Placed(as_tensor(arg), sizes, placing)
                return placed[id(arg)].tensor
            if type(arg) in (tuple, list):
                return type(arg)(varied(item, constant) for item in arg)
            is_tile_size = constant and isinstance(arg, int) and arg.bit_count() == 1
            return sizes.get(arg, arg) if type(arg) is int and not is_tile_size else arg

        flags = [*self.constant, *[False] * len(self.args)]
        return tuple(varied(arg, flag) for arg, flag in zip(self.args, flags)), list(placed.values())

    def grid_for(self, args: Sequence[Any], sizes: Mapping[int, int]) -> Any:
        if callable(self.grid):
            return bound(self.grid, self.subject, args)()
        return _fitted_grid(self.first, sizes) if self.first and sizes else self.grid

    def check(self, grid: Any, args: Sequence[Any], pristine: Sequence[Any], partial: bool) -> Check:
        if self.is_kernel:
            launch = runtime.prepare(self.subject, grid, args)
            with poisoned_outputs(launch, partial) as evidence:
                runtime.launch(None, grid, self.subject, args)
            self.first, result = self.first or launch, None
            outputs = {name: launch.tensors[name] for name in effects_of(launch).written}
            reference = bound(self.reference, self.subject, pristine)
        else:
            with isolated(), recorded() as evidence:
                result = self.subject(*args)
            outputs, reference = outputs_of(result, "What the function returns"), self.reference
            reference = functools.partial(reference, *pristine) if _takes_arguments(reference) else reference
        if _takes_arguments(self.reference):
            return judge(result, expected_of(reference, self.given), evidence)
        if self.fixed is None:
            self.fixed = expected_of(outputs if reference is None else reference, self.given)
        return judge(result, self.fixed, evidence)

    def case(
        self, kind: str, text: str, sizes: Mapping[int, int], placing: Placing | None, partial: bool
    ) -> Case:
        (args, placed), pristine = self.vary(sizes, placing), self.vary(sizes, placing)[0]
        grid, check = self.grid_for(args, sizes), None
        try:
            check = self.check(grid, args, pristine, partial)
            problem = "wrote outside an array" if any(each.overrun() for each in placed) else check.problem
        except Exception as error:
            if kind == AS_GIVEN:
                raise
            problem = first_line(error)
        text += f", grid {tuple(grid)}" if sizes and grid else ""
        return Case(kind, text, problem, pristine, grid, check) if problem else Case(kind, text, "")


def _takes_arguments(reference: Any) -> bool:
    return callable(reference) and bool(required_parameters(reference))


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
    trials = _Trials(subject, grid, tuple(args), reference, Criteria(rtol, atol, partial))
    shapes = [
        tuple(array.shape)
        for arg in args
        for array in (arg if isinstance(arg, (tuple, list)) else [arg])
        if is_array(array)
    ]
    sizes = [
        size for size in dict.fromkeys(n for shape in shapes for n in shape) if size > 1 and size not in keep
    ]
    result = AwkwardCheck()
    with runtime.guarded():
        result.cases.append(trials.case(AS_GIVEN, "", {}, None, partial))
        if _takes_arguments(reference):
            for kind, change in _resizings(sizes):
                text = ", ".join(f"{old} → {new}" for old, new in change.items())
                result.cases.append(trials.case(kind, text, change, _dense, partial))
        else:
            result.notes.append(
                "Sizes were not varied: that needs a reference with parameters, as in lambda x: ..."
            )
        for kind, text, placing in _PLACINGS:
            if any(placing(shape) != _dense(shape) for shape in shapes):
                result.cases.append(trials.case(kind, text, {}, placing, partial))
    return result
