"""Something to time. Its first run is judged against the reference, and each timed run against that one."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.checking import Check, Evidence, Expected, judge, recorded
from tileworkbench.checking.effects import effects_of
from tileworkbench.checking.outputs import outputs_of
from tileworkbench.checking.poisoned_runs import poisoned_outputs
from tileworkbench.checking.references import depends_on, outputs_for
from tileworkbench.runtime import sandbox
from tileworkbench.speed.timer import Call

Zero = str | Any | Iterable[str | Any]
"""Arrays that a kernel adds to, or the names of their parameters."""

CACHED = "it returns a result kept from an earlier call"


class ToBeTimed(runtime.Observer):
    """Marks a run that is about to be timed, so that an autotuned function in it gets its best settings."""


def zero_items(zero: Zero) -> list[Any]:
    return [zero] if isinstance(zero, str) or runtime.is_array(zero) else list(zero)


def names_to_zero(zero: Zero, arrays: Mapping[str, Any]) -> list[str]:
    """The names of those among `arrays` that `zero` names, or that lie in one of its arrays."""
    names, spans = [], {name: runtime.span(runtime.as_tensor(array)) for name, array in arrays.items()}
    for each in zero_items(zero):
        if not isinstance(each, str):
            memory = runtime.span(runtime.as_tensor(each))
            names += [name for name, span in spans.items() if runtime.overlap(memory, span)]
        elif each in arrays:
            names.append(each)
        else:
            raise ValueError(f"zero has {each!r}, which is none of the arrays: {', '.join(arrays)}.")
    return names


def accumulation_advice(names: Sequence[str]) -> list[str]:
    """What to tell the author of a wrong kernel that adds to these arrays."""
    return [
        f"The kernel adds to {name}. If that must start from zeros, pass zero={name!r}." for name in names
    ]


def refuse_circular(reference: Any, expected: Expected, launches: Iterable[runtime.Launch]) -> None:
    """Raises if a reference is, or is made from, what these launches overwrite: any kernel would match it."""
    for launch in () if expected.criteria.partial else launches:
        effects = effects_of(launch)
        for name in set(effects.written).difference(effects.read, effects.steered):
            if any(runtime.overlap(launch.arrays[name].span, launch.arrays[n].span) for n in effects.read):
                continue
            sources = expected.inputs if callable(reference) else expected.outputs.values()
            for source in sources:
                is_output = runtime.overlap(launch.arrays[name].span, runtime.span(source))
                if is_output and (not callable(reference) or depends_on(reference, source)):
                    raise ValueError(
                        f"The reference is made from {name}, the output of {launch.name}, and so "
                        "proves nothing: compute it from the inputs."
                    )


class Entrant:
    """Runs `call` once and judges it, leaving no trace. Without `expected` there is no `check`.

    `snapshot` holds the arrays that the call may change, and `recording` surrounds that first run.
    """

    def __init__(
        self,
        call: Callable[[], Any],
        expected: Expected | None,
        snapshot: sandbox.Snapshot,
        recording: contextlib.AbstractContextManager[Evidence],
    ) -> None:
        self._call, self._expected, self.snapshot = call, expected, snapshot
        self.check: Check | None = None
        self.doubts: list[str] = []
        self._result: Any = None
        self._is_stale = False
        self._strays: list[torch.Tensor] = []
        try:
            with recording as evidence:
                result = call()
            self.launches = evidence.launches
            self.returns = any(runtime.arrays_in(result)) or isinstance(result, int | float)
            outputs = self._outputs(result)
            self.values = {label: tensor.clone() for label, tensor in outputs.items()}
            snapshot.forget_unchanged()
            if expected and outputs:
                self.check = judge(result if self.returns else None, expected, evidence)
                self.doubts += self.check.doubts
                if self.check.passed and self.returns and self._is_kept(outputs):
                    self._is_stale = bool(self.launches)
                    self.doubts.append(CACHED)
        finally:
            snapshot.restore()

    @classmethod
    def of_launch(
        cls, kernel: Any, grid: Any, args: Sequence[Any], expected: Expected | None, zero: Zero = ()
    ) -> "Entrant":
        """A launch on copies of `args`."""
        names = names_to_zero(zero, runtime.prepare(kernel, grid, args).tensors)
        launch = runtime.prepare(kernel, grid, sandbox.copy(args))
        for name in names:
            launch.tensors[name].zero_()
        snapshot = sandbox.Snapshot(*(launch.tensors[name] for name in launch.may_write))
        call = functools.partial(runtime.launch, None, launch.grid, kernel, launch.args)
        return cls(
            call, expected, snapshot, poisoned_outputs(launch, bool(expected and expected.criteria.partial))
        )

    @classmethod
    def of_function(cls, function: Callable[[], Any], expected: Expected | None) -> "Entrant":
        """A function that finds its own arrays. An extra call shows which of those it changes.

        If it launches none of our kernels it gets no poison, so that `torch.compile`d code is what is judged.
        """
        with first_run(poison=False) as evidence:
            snapshot = sandbox.changes_of(function)
        return cls(function, expected, snapshot, first_run(poison=bool(evidence.launches)))

    def _outputs(self, result: Any) -> dict[str, torch.Tensor]:
        """What it returned, or else what its last launch wrote."""
        if self.returns:
            return outputs_of(result, "What a candidate returns")
        if not self.launches:
            return {}
        last = self.launches[-1]
        if self._expected:
            return outputs_for(last, self._expected)
        return {name: last.tensors[name] for name in effects_of(last).written}

    def _is_kept(self, outputs: dict[str, torch.Tensor]) -> bool:
        """Whether another call returns the same memory without writing to it."""
        tensors = [tensor for tensor in outputs.values() if tensor.numel()]
        if not tensors or any(self.snapshot.contents(tensor) is not None for tensor in tensors):
            return False  # the call changed them
        written = [
            launch.arrays[name].span for launch in self.launches for name in effects_of(launch).written
        ]
        if any(runtime.overlap(runtime.span(tensor), span) for tensor in tensors for span in written):
            return False

        def untouched() -> bool:
            versions = [tensor.is_inference() or tensor._version for tensor in tensors]
            with sandbox.isolated():
                again = {tensor.data_ptr() for tensor in self._outputs(self._call()).values()}
            unchanged = versions == [tensor.is_inference() or tensor._version for tensor in tensors]
            return unchanged and all(tensor.data_ptr() in again for tensor in tensors)

        if not untouched():
            return False
        saved = sandbox.Snapshot(*tensors)
        try:  # code that torch does not see, such as a CUDA graph, may still write them
            for tensor in tensors:
                sandbox.poison(tensor)
            return untouched() and all(sandbox.is_poison(tensor).all() for tensor in tensors)
        finally:
            saved.restore()

    def timed(self) -> Call:
        """A call that starts from the same arrays and random state each time."""
        generators = [torch.default_generator, *torch.cuda.default_generators]
        states = [generator.get_state() for generator in generators]
        watched = (
            self.check is not None
            and self.check.passed
            and self._expected
            and not self._expected.criteria.compare
        )
        limits = self._limits() if watched else {}

        def reset() -> None:
            for generator, state in zip(generators, states):
                generator.set_state(state)

        def run() -> None:
            self._result = self._call()

        def afterwards() -> None:
            result, self._result = self._result, None
            if limits:
                now = self._outputs(result)
                same = [_agrees(now.get(label), self.values[label], *limits[label]) for label in limits]
                self._strays.append(~functools.reduce(torch.logical_and, same))
            self.snapshot.restore()

        return Call(run, reset, afterwards)

    def _limits(self) -> dict[str, tuple[float, float]]:
        """The `rtol` and `atol` between two right runs of each output, as sums by atomics differ."""
        verdicts = self.check.outputs if self.check is not None else []
        tolerances = [verdict.tolerance for verdict in verdicts if verdict.tolerance]
        rtol, stol, atol = (
            max([0, *(getattr(each, n) for each in tolerances)]) for n in ("rtol", "stol", "atol")
        )
        atol += max([0, *(verdict.max_error or 0 for verdict in verdicts)])
        return {label: (2 * rtol, 2 * (atol + stol * _rms(first))) for label, first in self.values.items()}

    @property
    def accumulated(self) -> list[str]:
        """The arrays that its launches add to with atomics."""
        effects = map(effects_of, self.launches)
        return list(dict.fromkeys(name for each in effects for name in each.written if each.additions(name)))

    @property
    def problem(self) -> str:
        """What is wrong with its first run, or with the runs that have been timed; "" if nothing is."""
        if self.check is not None and not self.check.passed:
            return self.check.problem
        if self._is_stale:
            return "it returns an older array, which its launches did not write"
        strays = sum(map(bool, self._strays))
        return f"its first run was right, but {strays} of {len(self._strays)} timed runs differ" * bool(
            strays
        )


@contextlib.contextmanager
def first_run(*, poison: bool) -> Iterator[Evidence]:
    """Records a run of a function that leaves no trace but in its arrays. `poison` fills `torch.empty`."""
    with (
        sandbox.isolated(),
        recorded() as evidence,
        runtime.observe(ToBeTimed()),
        contextlib.ExitStack() as stack,
    ):
        if poison:
            stack.enter_context(sandbox.eagerly())
            stack.enter_context(sandbox.poisoned_allocations())
        yield evidence


def _rms(tensor: torch.Tensor) -> float:
    return float(tensor.double().nan_to_num(0, 0, 0).square().mean().nan_to_num().sqrt())


def _agrees(now: torch.Tensor | None, first: torch.Tensor, rtol: float, atol: float) -> torch.Tensor:
    """A tensor on their device, so that the host need not wait for the GPU between runs."""
    if now is None or (now.shape, now.dtype, now.device) != (first.shape, first.dtype, first.device):
        return torch.zeros((), dtype=torch.bool, device=first.device)
    if not first.is_floating_point():
        return (now == first).all()
    if first.element_size() == 1:
        now, first = now.float(), first.float()
    return torch.isclose(now, first, rtol, atol, equal_nan=True).all()
