"""`tw.check`: is a kernel's output right?"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from tileworkbench.checking import history
from tileworkbench.checking.compare import agrees_roughly
from tileworkbench.checking.float64 import Exact, in_float64
from tileworkbench.checking.history import Run
from tileworkbench.checking.tensors import outputs_of, overlap, span
from tileworkbench.checking.tolerance import Tolerance, tolerance_for
from tileworkbench.checking.undo import required_parameters, silenced
from tileworkbench.checking.verdict import Verdict, judge, mismatched_shapes
from tileworkbench.display.error_map import draw_error_maps
from tileworkbench.display.results import Shown
from tileworkbench.display.text import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_FLOAT64_FLOPS = {"cpu": 5e10, "cuda": 2e11}
"""Past this much work in the kernel, its reference is not repeated in float64."""
MOST_MAPS = 3


@dataclass(repr=False, eq=False)
class Check(Shown):
    """The result of `tw.check`: a `Verdict` for each output. It is true if all passed."""

    outputs: list[Verdict]
    reference: Callable[[], Any] | None = None
    launches: Sequence[Run] = ()

    @property
    def passed(self) -> bool:
        return all(output.passed for output in self.outputs)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def problem(self) -> str:
        return "; ".join(dict.fromkeys(output.problem for output in self.outputs if output.problem))

    @property
    def headline(self) -> str:
        return "Check passed" if self.passed else f"Check failed: {self.problem}"

    def details(self) -> list[str]:
        return [line for output in self.outputs for line in output.lines]

    def figure(self) -> "Figure | None":
        """The error maps, those of failed outputs first. None if no output could be compared."""
        ranked = sorted(self.outputs, key=lambda output: output.passed)
        pictures = [output.picture for output in ranked if output.picture][:MOST_MAPS]
        return draw_error_maps(pictures) if pictures else None

    def records(self) -> list[dict[str, Any]]:
        fields = "name shape passed problem wrong unwritten max_error float64_error torch_float64_error"
        return [{name: getattr(output, name) for name in fields.split()} for output in self.outputs]


@dataclass(frozen=True)
class Expected:
    """A reference's outputs, with their float64 values where those are known, and the user's tolerance."""

    outputs: Mapping[str, torch.Tensor]
    exact: Exact
    given: Tolerance | None = None
    partial: bool = False


def given_tolerance(rtol: float | None, atol: float | None) -> Tolerance | None:
    if rtol is None and atol is None:
        return None
    if not ((rtol or 0) >= 0 and (atol or 0) >= 0):
        raise ValueError(f"rtol and atol must not be negative or NaN, but they are {rtol} and {atol}.")
    return Tolerance(rtol or 0, 0, atol or 0, "as given", given=True)


def float64_outputs(reference: Any, runs: Sequence[Run]) -> Exact:
    """The reference's outputs in float64, if it is a callable and that is affordable."""
    if not callable(reference):
        return Exact()
    if any(sum(run.outline.matrix_flops.values()) > MOST_FLOAT64_FLOPS[run.device] for run in runs):
        return Exact()
    with history.unobserved(), silenced():
        return in_float64(reference)


def _name(label: str, stored: torch.Tensor, runs: Sequence[Run]) -> str:
    """The user's key for an output, else the name that the kernel gives it."""
    if label and not label[0].isdigit():
        return label
    named = [run for run in reversed(runs) if not run.freed]
    names = (name for run in named for name in run.written if overlap(run.spans[name], span(stored)))
    return next(names, f"output {label}" if label else "output")


def judge_all(
    actual: Mapping[str, torch.Tensor],
    expected: Expected,
    runs: Sequence[Run],
    stored: Mapping[str, torch.Tensor],
) -> list[Verdict]:
    """A verdict on each output. `stored` are their places in the memory that `runs` wrote."""
    theirs = list(expected.outputs)
    if len(actual) != len(theirs):
        line = f"We have {counted(len(actual), 'output')}, but the reference has {len(theirs)}."
        return [Verdict("outputs", (), "the outputs differ in number", [line])]
    sources = {label: history.producers(place, runs) for label, place in stored.items()}
    traced, verdicts = any(sources.values()), []
    for label, key in zip(actual, actual if set(actual) == set(theirs) else theirs):
        ours, place = actual[label], stored[label]
        own = sources[label] if traced else runs
        name, reference = _name(label, place, own), expected.outputs[key].to(ours.device)
        if ours.is_complex() or reference.is_complex():
            raise TypeError(f"{name} or its reference is complex; compare torch.view_as_real of each.")
        if ours.numel() == reference.numel() == 1:
            reference = reference.reshape(ours.shape)
        if ours.shape != reference.shape:
            verdicts.append(mismatched_shapes(name, ours, reference))
            continue
        exact = expected.exact.get(key)
        if (
            not ours.is_floating_point()
            or reference.dtype == torch.float64
            or not agrees_roughly(reference, exact)
        ):
            exact = None
        precise = exact is not None and not expected.exact.rounds
        narrowest = (
            place if place.is_floating_point() and place.element_size() < ours.element_size() else ours
        )
        tolerance = expected.given or tolerance_for(
            narrowest, reference, own, traced=traced, has_float64=precise
        )
        verdicts.append(
            judge(
                name,
                ours,
                reference,
                tolerance,
                exact,
                stored=place,
                runs=own,
                partial=expected.partial,
            )
        )
    return verdicts


def check(
    actual: Any,
    reference: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    partial: bool = False,
    float64: bool = True,
) -> Check:
    """Compares a kernel's output with a reference, and explains any difference.

    `actual` is an array, or a tuple, list or dict of arrays. `reference` is the same, or a function of no
    arguments that returns it; a `%%tile` cell also times such a function, and unless `float64` is false it
    is run once more in float64, to show our error beside torch's.

    The tolerance follows from the dtypes and from what the kernel computes. Giving `rtol` or `atol` replaces
    it by `atol + rtol * abs(reference)`. `partial=True` says that the kernel is meant to leave part of its
    output unwritten.

    >>> import torch
    >>> x = torch.arange(4.0)
    >>> tw.check(x + x, lambda: 2 * x).passed
    True
    """
    given = given_tolerance(rtol, atol)
    outputs = outputs_of(actual, "The first argument of tw.check")
    for device in {tensor.device for tensor in outputs.values() if tensor.is_cuda}:
        torch.cuda.synchronize(device)  # the kernel may be on another stream
    known, fresh = history.known_runs()
    stored = {label: history.original_of(tensor, known) for label, tensor in outputs.items()}

    def behind(given: Collection[int]) -> list[Run]:
        sources = {run for tensor in stored.values() for run in history.producers(tensor, known, given)}
        return [run for run in known if run in sources] or fresh

    exact = Exact()
    if callable(reference):
        if required_parameters(reference) not in ([], ["*"]):
            raise TypeError("The reference of tw.check takes no arguments: write it as lambda: function(x).")
        outputs = {label: tensor.clone() for label, tensor in outputs.items()}  # it may work in place on them
        exact = float64_outputs(reference, behind(())) if float64 else exact
        with history.unobserved():
            theirs = outputs_of(reference(), "What the reference returns")
    else:
        theirs = outputs_of(reference, "The reference")
    runs = behind(exact.inputs)
    verdicts = judge_all(outputs, Expected(theirs, exact, given, partial), runs, stored)
    result = Check(
        verdicts, reference if callable(reference) else None, [] if any(run.freed for run in runs) else runs
    )
    history.announce(result)
    return result
