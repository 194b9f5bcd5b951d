"""One launch on poisoned copies of its arguments, and references that are evaluated without a trace."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.checking.float64 import Exact
from tileworkbench.checking.history import Run, recorded, unobserved
from tileworkbench.checking.judging import Check, Expected, float64_outputs, judge_all
from tileworkbench.checking.tensors import is_array, outputs_of, overlap, poison, same_bits
from tileworkbench.checking.tolerance import Tolerance
from tileworkbench.checking.undo import required_parameters, silenced, watching


def require_kernel(kernel: Any, caller: str) -> None:
    if not isinstance(kernel, runtime.Kernel):
        raise TypeError(f"{caller} needs a function decorated with @ct.kernel, not {type(kernel).__name__}.")


def bound(function: Any, kernel: Any, args: Sequence[Any]) -> Any:
    """`function` with its parameters given the kernel's arguments by name, or else its first arrays."""
    names = required_parameters(function) if callable(function) else []
    by_name = dict(zip(kernel.parameter_names, args))
    if not names or names == ["*"]:
        return function
    if set(names) <= by_name.keys():
        return functools.partial(function, **{name: by_name[name] for name in names})
    arrays = [arg for arg in args if is_array(arg)]
    return functools.partial(function, *(arrays if len(names) <= len(arrays) else args)[: len(names)])


def expected_of(
    reference: Any, runs: Sequence[Run], given: Tolerance | None, partial: bool = False
) -> Expected:
    """What a reference gives. If it works in place, its changes are undone."""
    if not callable(reference):
        return Expected(outputs_of(reference, "The reference"), Exact(), given, partial)
    with unobserved(), silenced(), watching(reference):
        outputs = {k: v.clone() for k, v in outputs_of(reference(), "What the reference returns").items()}
    return Expected(outputs, float64_outputs(reference, runs), given, partial)


def outputs_for(run: Run, expected: Expected) -> dict[str, torch.Tensor]:
    """The arrays that answer a reference: those that its keys name, else the written ones of its shapes."""
    if expected.outputs.keys() <= run.arrays.keys():
        return {name: run.arrays[name] for name in expected.outputs}
    names = run.written
    if len(names) > len(expected.outputs):
        left, names = list(names), []
        for tensor in expected.outputs.values():
            names.append(next((name for name in left if run.arrays[name].shape == tensor.shape), left[0]))
            left.remove(names[-1])
    return {name: run.arrays[name] for name in names}


def poison_outputs(run: Run) -> dict[str, torch.Tensor]:
    """Poisons the arrays that a launch is about to write and never reads. Returns what they held."""
    inputs = [run.spans[name] for name in run.read]
    names = [name for name in run.written if not any(overlap(run.spans[name], s) for s in inputs)]
    earlier = {name: run.arrays[name].clone() for name in names}
    for name in names:
        poison(run.arrays[name])
    return earlier


def unpoison_spared(run: Run, earlier: Mapping[str, torch.Tensor], partial: bool) -> None:
    """Gives back their values to the elements that a kernel may leave alone, as a scatter does."""
    for name, contents in earlier.items():
        if partial or any(access.from_data for access in run.accesses(name)):
            tensor, poisoned = run.arrays[name], torch.empty_like(contents)
            poison(poisoned)
            tensor.copy_(torch.where(same_bits(tensor, poisoned), contents, tensor))


def poisoned_launch(kernel: Any, grid: Any, args: Sequence[Any], partial: bool = False) -> Run:
    """Launches on `args`, which must be copies, after poisoning the outputs among them."""
    earlier: dict[str, torch.Tensor] = {}

    def before(launch: runtime.Launch) -> None:
        earlier.update(poison_outputs(Run.of(launch)))

    with recorded() as recording, silenced(), runtime.observe(before):
        runtime.launch(None, grid, kernel, args)
    unpoison_spared(recording.runs[0], earlier, partial)
    return recording.runs[0]


def check_run(run: Run, expected: Expected) -> Check:
    outputs = outputs_for(run, expected)
    return Check(judge_all(outputs, expected, [run], outputs))
