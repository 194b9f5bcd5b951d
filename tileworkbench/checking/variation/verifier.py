"""One case of `tw.verify`: the forward pass under the debugger, the inputs after it, and the gradients."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tileworkbench import debugger, runtime
from tileworkbench.analysis.polling import waits_for_blocks
from tileworkbench.checking.effects import effects_of
from tileworkbench.checking.evidence import Evidence, recorded
from tileworkbench.checking.judging import judge
from tileworkbench.checking.outputs import outputs_of
from tileworkbench.checking.references import Criteria, Expected, expected_of
from tileworkbench.checking.result import Check
from tileworkbench.checking.variation import rounding, values
from tileworkbench.checking.variation.block_order import reversed_blocks
from tileworkbench.checking.variation.cases import Case, Runner, Tensors, case_of
from tileworkbench.checking.variation.gradients import NoGradient, gradients_of
from tileworkbench.checking.variation.variants import AS_GIVEN, Maker, Unbuildable, Variant, generator_for
from tileworkbench.display.text import first_line
from tileworkbench.ir.errors import TileError, TileInternalError, TileRuntimeError
from tileworkbench.runtime import sandbox

DEBUGGED_ELEMENTS = 1 << 22
"""A launch that moves more is debugged on a sample of its blocks, and only in a few cases."""
_REFUSALS = (TileError, ValueError, TypeError, AssertionError, RuntimeError)
"""How an op says that it does not take an input. That is loud, and so does no harm."""


class _Harmful(BaseException):
    """Ends a call before a launch that the debugger found would fault, hang or do what is undefined."""


class Verifier(Runner):
    """`waive` is None where the debugger is off. `overwrites` are the leaves that the function may spoil."""

    def __init__(
        self,
        function: Callable[..., Any],
        reference: Callable[..., Any],
        maker: Maker,
        criteria: Criteria,
        *,
        waive: Collection[int] | None,
        overwrites: Collection[int],
        gradients: bool,
    ) -> None:
        super().__init__(function, self._with_updates(reference), maker, criteria)
        self.inputs, self.waive, self.overwrites = maker.inputs, waive, overwrites
        self.differentiated = self.inputs.needing_gradients if gradients else []
        self.kernels: dict[str, None] = {}
        self.written: set[int] = set()
        """The leaves that the function has been seen to change."""
        self.scatters = False
        """Whether data have decided where a launch writes."""
        self.sampled = False
        """Whether the debugger has had to leave blocks out."""
        self._sizes_as_given: dict[str, float] = {}
        self._finite_as_given = True
        given = Variant(AS_GIVEN)
        args = self.plain_arguments(given, self.inputs.tensors)
        with sandbox.isolated():
            reference(*args)
        self.updated = self._changed(args, self.inputs.tensors)
        """The leaves that the reference changes, which count as outputs."""

    def _with_updates(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args: self._outputs(function(*args), args, self.updated)

    def _changed(self, args: Sequence[Any], tensors: Tensors) -> list[int]:
        leaves = self.inputs.flat(args)
        return [i for i, x in tensors.items() if not runtime.same_bits(runtime.as_tensor(leaves[i]), x).all()]

    def _outputs(self, result: Any, args: Sequence[Any], updated: Collection[int]) -> Any:
        """The result, followed by the `updated` inputs that it does not show."""
        parts, leaves = pytree.tree_leaves(result), self.inputs.flat(args)
        extra = [leaves[i] for i in updated if not _shows(parts, leaves[i])]
        if not extra and all(part is not None for part in parts):
            return result
        outputs = [part for part in (*parts, *extra) if part is not None]
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def expected(self, variant: Variant, tensors: Tensors) -> Expected:
        expected = super().expected(variant, tensors)
        finite = all(x.float().isfinite().all() for x in expected.outputs.values())
        if variant.is_given:
            self._finite_as_given = finite
        elif self._finite_as_given and not finite:
            raise Unbuildable("the reference gives NaN or infinity")
        return expected

    def attempt(self, variant: Variant, tensors: Tensors, args: Sequence[Any], expected: Expected) -> Case:
        findings: list[debugger.Finding] = []
        order = reversed_blocks() if variant.reverse_blocks else contextlib.nullcontext()
        watching = runtime.observe(functools.partial(self._before, variant, findings))
        try:
            with sandbox.isolated(), recorded() as evidence, order, watching:
                case = self._forward_and_backward(variant, tensors, args, expected, evidence)
        except _Harmful:
            case = case_of(variant, "stopped")
        # Where the result is right, an infinity on the way did no harm.
        findings = [finding for finding in findings if case.problem or finding.kind != "non-finite"]
        if not findings:
            return case
        problem = "; ".join(dict.fromkeys(finding.title for finding in findings))
        return dataclasses.replace(case, problem=problem, findings=debugger.distinct(findings), skipped="")

    def _before(self, variant: Variant, findings: list[debugger.Finding], launch: runtime.Launch) -> None:
        self.kernels[launch.name] = None
        self.scatters |= bool(effects_of(launch).steered)
        if self.waive is None or variant.reverse_blocks:
            return
        size, blocks = math.prod(launch.grid), None
        work = sum(access.elements for access in effects_of(launch).outline.accesses)
        if work > DEBUGGED_ELEMENTS:
            self.sampled = True
            if variant.kind not in (AS_GIVEN, "ragged") or waits_for_blocks(launch.compilation.interpreted):
                return
            # Neighbours are the likeliest to race, and the last block to pass an edge.
            count = max(int(size * DEBUGGED_ELEMENTS / work) // 2, 1)
            blocks = {*range(min(count + 1, size)), *range(size - count, size)}
        report = debugger.debug_launch(launch, blocks=blocks, waive=self.waive)
        findings += report.findings
        if report.harmful:
            raise _Harmful

    def _forward_and_backward(
        self, variant: Variant, tensors: Tensors, args: Sequence[Any], expected: Expected, evidence: Evidence
    ) -> Case:
        with sandbox.poisoned_allocations():
            result = self.function(*args)
        changed = self._changed(args, tensors)
        self.written.update(changed)
        spoilt = [i for i in changed if i not in self.overwrites]
        outputs = self._outputs(result, args, self.updated or (spoilt if result is None else ()))
        if outputs is None:
            return case_of(variant, "returns nothing and changes no input")
        case = self._judged(variant, tensors, outputs, expected, evidence, self.reference)
        if case.problem:
            return case
        leaves, shown = self.inputs.flat(args), pytree.tree_leaves(outputs)
        if names := [self.inputs.names[i] for i in spoilt if not _shows(shown, leaves[i])]:
            return case_of(
                variant, f"overwrites its input {', '.join(names)}, which the reference leaves alone"
            )
        if not self.differentiated:
            return case
        backward = self._backward(variant, tensors, args, outputs, evidence)
        return backward if backward.problem or backward.doubts or backward.skipped else case

    def _backward(
        self, variant: Variant, tensors: Tensors, args: Sequence[Any], outputs: Any, evidence: Evidence
    ) -> Case:
        def reference(*given: Any) -> dict[str, torch.Tensor]:
            with torch.enable_grad():
                return gradients_of(self.reference(*given), self._differentiated(given), variant.seed or 0)

        criteria = Criteria(self.criteria.rtol, self.criteria.atol)
        try:
            expected = expected_of(
                functools.partial(reference, *self.plain_arguments(variant, tensors)), criteria
            )
        except NoGradient:
            return case_of(variant)
        if self._finite_as_given and not all(x.isfinite().all() for x in expected.outputs.values()):
            return case_of(variant, skipped="the reference's gradient is NaN or infinite")
        try:
            with sandbox.poisoned_allocations():
                gradients = gradients_of(
                    outputs, self._differentiated(args), variant.seed or 0, variant.layout
                )
        except NoGradient:
            advice = "give it a backward pass, or pass gradients=False"
            return case_of(variant, f"the result has no gradient, though inputs need one: {advice}")
        case = self._judged(variant, tensors, gradients, expected, evidence, reference)
        return dataclasses.replace(case, problem=case.problem and f"{case.problem} in a gradient")

    def _differentiated(self, args: Sequence[Any]) -> dict[str, torch.Tensor]:
        leaves = self.inputs.flat(args)
        return {self.inputs.names[i]: leaves[i] for i in self.differentiated}

    def _judged(
        self,
        variant: Variant,
        tensors: Tensors,
        outputs: Any,
        expected: Expected,
        evidence: Evidence,
        reference: Callable[..., Any],
    ) -> Case:
        check = judge(outputs, expected, evidence)
        pairs = _paired(check, outputs_of(outputs, "What the function returns"), expected)
        if variant.is_given:
            self._sizes_as_given |= {label: rounding.size(theirs) for label, (_, _, theirs) in pairs.items()}
        wrong = {label: pair for label, pair in pairs.items() if not pair[0].passed}

        def nudged(seed: int) -> dict[str, torch.Tensor]:
            epsilon = rounding.coarsest_product(evidence.launches)
            moved = {
                i: values.jittered(tensors[i], epsilon, generator_for(tensors[i], seed, i))
                for i in self.maker.measured()
            }
            args = self.plain_arguments(variant, {**tensors, **moved})
            return dict(expected_of(functools.partial(reference, *args), float64=False).outputs)

        if wrong and not variant.is_given and rounding.explains(variant, wrong, nudged, self._sizes_as_given):
            return case_of(variant, skipped="the error is no more than rounding explains")
        doubts = check.doubts if variant.is_given or variant.kind == "seed" else ()
        shown = {verdict.name: (ours, theirs) for verdict, ours, theirs in wrong.values()}
        return case_of(variant, check.problem, check=check, doubts=doubts, values=shown)

    def raised(self, variant: Variant, error: Exception) -> Case:
        if isinstance(error, TileRuntimeError):
            return case_of(variant, first_line(error))
        if variant.is_given:
            raise error
        if isinstance(error, _REFUSALS) and not isinstance(error, TileInternalError):
            return case_of(variant, skipped=f"the function refuses it with {first_line(error)}")
        return case_of(variant, f"raises {first_line(error)}")


def _shows(outputs: Sequence[Any], array: Any) -> bool:
    """Whether one of the outputs lies in the array's memory."""
    memory = runtime.span(runtime.as_tensor(array))
    return any(
        runtime.is_array(x) and runtime.overlap(runtime.span(runtime.as_tensor(x)), memory) for x in outputs
    )


def _paired(check: Check, ours: dict[str, torch.Tensor], expected: Expected) -> dict[str, rounding.Compared]:
    """By the reference's label: the verdict, our output and the reference's."""
    if not len(check.outputs) == len(ours) == len(expected.outputs):
        return {}
    labels = ours if ours.keys() == expected.outputs.keys() else expected.outputs
    return {
        label: (verdict, x, expected.outputs[label])
        for label, verdict, x in zip(labels, check.outputs, ours.values())
    }
