"""Runs a function and its reference on one variant of the inputs, and says how that went."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.checking.evidence import recorded
from tileworkbench.checking.judging import judge
from tileworkbench.checking.references import Criteria, Expected, expected_of
from tileworkbench.checking.result import Check
from tileworkbench.checking.undefined import UNDEFINED
from tileworkbench.checking.variation.layouts import DENSE
from tileworkbench.checking.variation.variants import Maker, Unbuildable, Variant
from tileworkbench.debugger import Finding
from tileworkbench.display.text import first_line, table
from tileworkbench.runtime import sandbox

MOST_PROBED_ELEMENTS = 1 << 24

Tensors = Mapping[int, torch.Tensor]


@dataclass(frozen=True)
class Case:
    """One set of inputs. Only a failed or suspect case keeps its `args`, as they were before the call."""

    kind: str
    description: str
    problem: str
    args: tuple[Any, ...] | None = None
    grid: tuple[int, ...] | None = None
    check: Check | None = None
    findings: Sequence[Finding] = ()
    doubts: Sequence[str] = ()
    skipped: str = ""
    """Why it says nothing about the function."""
    values: Mapping[str, tuple[torch.Tensor, torch.Tensor]] = dataclasses.field(default_factory=dict)
    """Of each wrong output, ours and the reference's."""

    @property
    def passed(self) -> bool:
        return not self.problem

    @property
    def result(self) -> str:
        doubts = f"suspect: {'; '.join(self.doubts)}" if self.doubts else ""
        return self.problem or doubts or (f"skipped: {self.skipped}" if self.skipped else "ok")

    def record(self) -> dict[str, Any]:
        facts = {"kind": self.kind, "input": self.description, "passed": self.passed, "problem": self.problem}
        return facts | {"skipped": self.skipped}


def case_table(cases: Sequence[Case]) -> list[str]:
    return table(
        [["case", "input", "result"], *([case.kind, case.description, case.result] for case in cases)]
    )


def case_of(variant: Variant, problem: str = "", **facts: Any) -> Case:
    return Case(variant.kind, variant.description, problem, **facts)


class Runner:
    """Both functions take the arguments. Each call gets fresh copies, and `torch.empty` gives it poison."""

    def __init__(
        self, function: Callable[..., Any], reference: Callable[..., Any], maker: Maker, criteria: Criteria
    ) -> None:
        self.function, self.reference, self.maker, self.criteria = function, reference, maker, criteria

    def run(self, variant: Variant) -> Case:
        """An integer that equals a size may be something else, such as a tile's, so it is tried both ways."""
        case = self._run(variant)
        if (case.problem or case.skipped) and self.maker.numbers(variant):
            other = self._run(dataclasses.replace(variant, numbers_follow=False))
            return other if other.passed and not other.skipped else case
        return case

    def _run(self, variant: Variant) -> Case:
        try:
            tensors = self.maker.tensors(variant)
            self._probe(variant, tensors)
            expected = self.expected(variant, tensors)
        except Exception as error:
            if variant.is_given:
                raise
            why = (
                str(error) if isinstance(error, Unbuildable) else f"the reference raises {first_line(error)}"
            )
            return case_of(variant, skipped=why)
        args, placed = self.maker.arguments(variant, tensors)
        try:
            case = self.attempt(variant, tensors, args, expected)
        except Exception as error:
            case = self.raised(variant, error)
        if any(each.overrun() for each in placed):
            case = dataclasses.replace(case, problem="wrote outside an array", skipped="")
        if not (case.problem or case.doubts):
            return case_of(variant, skipped=case.skipped, grid=case.grid)
        return dataclasses.replace(case, args=self.maker.arguments(variant, tensors)[0])

    def plain_arguments(self, variant: Variant, tensors: Tensors) -> tuple[Any, ...]:
        """Arguments for the reference, which need not cope with odd layouts."""
        return self.maker.arguments(dataclasses.replace(variant, layout=DENSE), tensors)[0]

    def expected(self, variant: Variant, tensors: Tensors) -> Expected:
        return expected_of(
            functools.partial(self.reference, *self.plain_arguments(variant, tensors)), self.criteria
        )

    def attempt(self, variant: Variant, tensors: Tensors, args: Sequence[Any], expected: Expected) -> Case:
        with sandbox.isolated(), recorded() as evidence, sandbox.poisoned_allocations():
            result = self.function(*args)
        check = judge(result, expected, evidence)
        # Other doubts are about the values, of which a cut may leave too few to tell anything.
        doubts = [doubt for doubt in check.doubts if variant.is_given or doubt in UNDEFINED]
        return case_of(variant, check.problem, check=check, doubts=doubts)

    def raised(self, variant: Variant, error: Exception) -> Case:
        if variant.is_given:
            raise error
        return case_of(variant, first_line(error))

    def accepts(self, variant: Variant) -> bool:
        """Whether the reference can be called on a variant."""
        for each in variant, dataclasses.replace(variant, numbers_follow=False):
            try:
                tensors = self.maker.tensors(each)
                self._probe(each, tensors)
                expected_of(
                    functools.partial(self.reference, *self.plain_arguments(each, tensors)), float64=False
                )
            except Exception:
                continue
            return True
        return False

    def _probe(self, variant: Variant, tensors: Tensors) -> None:
        """Calls the reference on the CPU first, where a bad index or probability raises an error.

        On a GPU it would fail an assertion, which breaks CUDA for the whole process.
        """
        risky = variant.scaling or variant.sizes and not all(x.is_floating_point() for x in tensors.values())
        if risky and self._can_probe:
            self._on_host(variant, tensors)

    @functools.cached_property
    def _can_probe(self) -> bool:
        given = self.maker.inputs.tensors
        if (
            not any(x.is_cuda for x in given.values())
            or sum(map(torch.numel, given.values())) > MOST_PROBED_ELEMENTS
        ):
            return False
        if all(
            x.is_floating_point() and x.numel() and (x.float().min() < 0 or x.float().max() > 1)
            for x in given.values()
        ):
            return False
        try:
            self._on_host(Variant("probe"), given)
        except Exception:  # it has tensors of its own on the GPU
            return False
        return True

    def _on_host(self, variant: Variant, tensors: Tensors) -> None:
        narrow = [leaf for leaf, x in tensors.items() if x.is_floating_point() and x.element_size() < 4]
        moved = {leaf: x.cpu().float() if leaf in narrow else x.cpu() for leaf, x in tensors.items()}
        with sandbox.isolated(), runtime.observe(_refuse_launch):
            self.reference(*self.plain_arguments(variant, moved))


def _refuse_launch(launch: runtime.Launch) -> None:
    raise RuntimeError("A reference that launches kernels is not probed on the interpreter.")
