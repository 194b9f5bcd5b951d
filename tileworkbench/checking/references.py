"""What an output is held against: a reference's values, what it read to get them, and the user's criteria."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.checking.effects import effects_of
from tileworkbench.checking.float64 import Exact, in_float64
from tileworkbench.checking.outputs import outputs_of, tensors_in
from tileworkbench.checking.tolerance import Tolerance
from tileworkbench.display.results import observe_results
from tileworkbench.runtime import sandbox

RETURNED = "What the reference returns"


@dataclass(frozen=True)
class Criteria:
    """The arguments of `tw.check` that say what counts as right."""

    rtol: float | None = None
    atol: float | None = None
    partial: bool = False
    compare: Callable[[Any, Any], Any] | None = None

    def __post_init__(self) -> None:
        if not ((self.rtol or 0) >= 0 and (self.atol or 0) >= 0):
            raise ValueError(
                f"rtol and atol must not be negative or NaN, but they are {self.rtol} and {self.atol}."
            )
        if self.compare is not None and not callable(self.compare):
            raise TypeError("compare must be a function of (actual, expected).")
        if self.compare is not None and self.tolerance:
            raise ValueError("compare replaces the tolerance, so leave out rtol and atol.")

    @property
    def tolerance(self) -> Tolerance | None:
        if self.rtol is None and self.atol is None:
            return None
        return Tolerance(self.rtol or 0, 0, self.atol or 0, "as given", given=True)


@dataclass(frozen=True)
class Expected:
    """A reference's outputs, with their float64 values where those are known."""

    outputs: Mapping[str, torch.Tensor]
    exact: Exact = field(default_factory=Exact)
    criteria: Criteria = Criteria()
    inputs: Sequence[torch.Tensor] = ()
    """Arrays that it was computed from."""
    inputs_known: bool = False
    """Whether it was seen being computed, so that it has no other inputs."""


def _undone(reference: Callable[[], Any]) -> tuple[dict[str, torch.Tensor], list[torch.Tensor]]:
    """The outputs and the inputs of a call that leaves no trace."""
    with sandbox.isolated(), observe_results(None), sandbox.undoing(reference) as seen:
        outputs = {label: tensor.clone() for label, tensor in outputs_of(reference(), RETURNED).items()}
    return outputs, tensors_in(seen.arrays)


def expected_of(reference: Any, criteria: Criteria | None = None, *, float64: bool = True) -> Expected:
    """What a reference, a value or a function of no arguments, gives. Its changes in place are undone."""
    if not callable(reference):
        return Expected(outputs_of(reference, "The reference"), Exact(), criteria or Criteria())
    outputs, inputs = _undone(reference)
    return Expected(
        outputs, in_float64(reference) if float64 else Exact(), criteria or Criteria(), inputs, True
    )


def rehearsed(reference: Callable[[], Any], *, float64: bool) -> tuple[Exact, list[torch.Tensor]]:
    """A reference's float64 outputs and its inputs, from calls that leave no trace. One is mostly enough."""
    exact = in_float64(reference) if float64 else Exact()
    if exact.inputs is not None:
        return exact, exact.inputs
    with contextlib.suppress(Exception):  # a fault in it shows when it is called in earnest
        return exact, _undone(reference)[1]
    return exact, []


def depends_on(reference: Callable[[], Any], tensor: torch.Tensor) -> bool:
    """Whether the values in `tensor` matter to a reference, as they do not to `torch.zeros_like(tensor)`."""
    first, saved = _undone(reference)[0], sandbox.Snapshot(tensor)
    try:
        if tensor.is_floating_point():
            sandbox.poison(tensor)
        else:  # these may be indices, and must stay valid ones
            tensor.data.fill_(not bool(tensor.bool().any()))
        second = _undone(reference)[0]
    except Exception:
        return True
    finally:
        saved.restore()
    return not all(map(_alike, first.values(), second.values()))


def _alike(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Loosely equal: sums by atomics differ from call to call."""
    if a.shape != b.shape or not a.is_floating_point() or not a.numel():
        return a.shape == b.shape and torch.equal(a, b)
    slack = min(64 * torch.finfo(a.dtype).eps, 0.05) * float(a.double().nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(a.double(), b.double(), rtol=0, atol=slack, equal_nan=True)


def required_parameters(function: Callable[..., Any]) -> list[str]:
    """The parameters that a call must fill; "*" stands for positional ones that have no names."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # torch's own functions publish no signature
        return ["*"]
    fixed = [
        p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    return fixed or ["*" for p in parameters if p.kind is p.VAR_POSITIONAL][:1]


def bound(function: Any, kernel: Any, args: Sequence[Any]) -> Any:
    """`function` with its parameters given the kernel's arguments by name, or else its first arrays."""
    names = required_parameters(function) if callable(function) else []
    by_name = dict(zip(kernel.parameter_names, args))
    if not names or names == ["*"]:
        return function
    if set(names) <= by_name.keys():
        return functools.partial(function, **{name: by_name[name] for name in names})
    arrays = [arg for arg in args if runtime.is_array(arg)]
    return functools.partial(function, *(arrays if len(names) <= len(arrays) else args)[: len(names)])


def outputs_for(launch: runtime.Launch, expected: Expected) -> dict[str, torch.Tensor]:
    """The arrays that answer a reference: those that its keys name, else the written ones of its shapes."""
    tensors = launch.tensors
    if expected.outputs.keys() <= tensors.keys():
        return {name: tensors[name] for name in expected.outputs}
    effects = effects_of(launch)
    untouched = [name for name in tensors if name not in (*effects.read, *effects.written)]
    left = list({launch.arrays[name].words: name for name in effects.written}.values())
    if len(left) == len(expected.outputs):
        return {name: tensors[name] for name in left}
    # With too few, a store is missing, and the arrays that were left alone include its target.
    left += untouched[::-1] if len(left) < len(expected.outputs) else []
    names = []
    for tensor in list(expected.outputs.values())[: len(left)]:
        names.append(next((name for name in left if tensors[name].shape == tensor.shape), left[0]))
        left.remove(names[-1])
    return {name: tensors[name] for name in names}
