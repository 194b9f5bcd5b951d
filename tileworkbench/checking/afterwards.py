"""`tw.check`: judges launches that have already run, against a reference that is computed after them."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.checking.call_site import arguments_at
from tileworkbench.checking.evidence import Evidence, current_evidence
from tileworkbench.checking.float64 import Exact
from tileworkbench.checking.hindsight import about_reference
from tileworkbench.checking.judging import judge_all, trace_all
from tileworkbench.checking.objections import Objection
from tileworkbench.checking.outputs import is_same, outputs_of
from tileworkbench.checking.provenance import Provenance
from tileworkbench.checking.references import (
    RETURNED,
    Criteria,
    Expected,
    rehearsed,
    required_parameters,
)
from tileworkbench.checking.result import Check
from tileworkbench.checking.tracing import Tracer
from tileworkbench.display.results import observe_results, reported


def _about_same_code(found: Provenance, theirs: Sequence[runtime.Launch]) -> Iterator[Objection]:
    def job(launch: runtime.Launch) -> tuple[Any, ...]:
        return launch.compilation, launch.grid, *(array.shape for array in launch.arrays.values())

    if found.launches and {*map(job, found.launches)} <= {*map(job, theirs)}:
        line = f"The reference launches {found.launches[-1].name} just as it was launched for the output."
        yield Objection("a reference that runs the same kernel", line)


def _told(launches: Any) -> list[Any] | None:
    if launches is None:
        return None
    told = list(launches) if isinstance(launches, tuple | list) else [launches]
    for each in told:
        if not isinstance(each, runtime.Launch | runtime.Kernel | str):
            raise TypeError(
                f"launches= takes kernels, their names or launches, but not {type(each).__name__}."
            )
    return told


def _require_judged(told: Sequence[Any], judged: Sequence[runtime.Launch]) -> None:
    known = {each for launch in judged for each in (launch, launch.kernel, launch.name)}
    for name in (getattr(each, "name", each) for each in told if each not in known):
        raise ValueError(f"launches= names {name}, but it took neither this output nor its inputs.")


@reported
def check(
    actual: Any,
    reference: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    partial: bool = False,
    float64: bool = True,
    compare: Callable[[Any, Any], Any] | None = None,
    launches: Any = None,
) -> Check:
    """Compares a kernel's output with a reference, and explains any difference.

    `actual` is an array, or a tuple, list or dict of arrays. `reference` is the same, or a function of no
    arguments that returns it; a `%%tile` cell also times such a function, and unless `float64` is false it
    is run once more in float64, to show our error beside torch's. The result's `.status` is "passed",
    "suspect" or "failed", and `.passed` is false only for the last.

    The tolerance follows from the dtypes and from what the kernel computes. Giving `rtol` or `atol` replaces
    it by `atol + rtol * abs(reference)`, and `compare(actual, expected)` by a rule of your own, which returns
    a bool or a mask. `partial=True` says that the kernel is meant to leave part of its output unwritten.
    `launches` lists the kernels, or the launches, that made the output; by default they are traced.

    >>> import torch
    >>> x = torch.arange(4.0)
    >>> tw.check(x + x, lambda: 2 * x).passed
    True
    """
    criteria, told = Criteria(rtol, atol, partial, compare), _told(launches)
    outputs = outputs_of(actual, "The first argument of tw.check")
    if callable(reference) and required_parameters(reference) not in ([], ["*"]):
        raise TypeError("The reference of tw.check takes no arguments: write it as lambda: function(x).")
    for device in {tensor.device for tensor in outputs.values() if tensor.is_cuda}:
        torch.cuda.synchronize(device)  # the kernel may be on another stream
    ours, theirs = arguments_at(
        sys._getframe(2), "check", ("actual", "reference")
    )  # past the frame of `reported`
    evidence = current_evidence()
    if callable(reference):
        exact, inputs = rehearsed(reference, float64=float64)
        expected = Expected({}, exact, criteria, inputs, inputs_known=True)
    else:
        values = outputs_of(reference, "The reference")
        inputs = theirs.ancestry(lambda tensor: False).arrays
        inputs = [each for each in inputs if not any(is_same(each, value) for value in values.values())]
        expected = Expected(values, Exact(), criteria, inputs)
    tracer = Tracer(evidence, expected, told)
    traced = trace_all(outputs, ours, tracer)
    _require_judged(told or (), [each for _, found in traced.values() for each in found.launches])
    for label, (name, found) in traced.items():
        found.objections[:0] = about_reference(name, outputs[label], found, reference, theirs.item(label))
    places, their_launches = outputs, list[runtime.Launch]()
    if callable(reference):
        outputs = {label: tensor.clone() for label, tensor in outputs.items()}  # it may work in place on them
        with runtime.hidden(), runtime.observe(their_launches.append):
            expected = dataclasses.replace(expected, outputs=outputs_of(reference(), RETURNED))
    for label, (name, found) in traced.items():
        found.objections += _about_same_code(found, their_launches)
        if any(
            is_same(value, places[label]) and value.stride() == places[label].stride()
            for value in expected.outputs.values()
        ):
            line = f"The reference is the very memory of {name}, so any values would pass."
            found.objections[:] = [
                Objection("a reference that is the output itself", line, bool(found.launches))
            ]
    result = judge_all(actual, outputs, expected, traced)
    result.reference, result.watched = reference if callable(reference) else None, evidence.watching
    evidence.checked()
    return result


@contextlib.contextmanager
def observe_checks(callback: Callable[[Check], object]) -> Iterator[None]:
    """Records evidence inside the block, as a cell does, and calls `callback` with each `Check`."""
    with (
        runtime.observe(Evidence()),
        observe_results(lambda result: isinstance(result, Check) and callback(result)),
    ):
        yield
