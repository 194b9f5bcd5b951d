"""A user's own rule for what is right, as for a top-k whose ties may fall either way."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

from tileworkbench import runtime
from tileworkbench.checking.objections import Objection
from tileworkbench.checking.outputs import arranged_like
from tileworkbench.display.text import first_line

Tensors = Mapping[str, torch.Tensor]


class Ruling(NamedTuple):
    accepted: dict[str, torch.Tensor]
    """A mask for each output."""
    objections: list[Objection]


def ruling(compare: Callable[[Any, Any], Any], actual: Any, outputs: Tensors, references: Tensors) -> Ruling:
    """Asks `compare`, which gets the outputs and the references arranged as `actual` is.

    It answers with a bool or a mask, or raises AssertionError as `torch.testing.assert_close` does.
    """
    references = {label: tensor.to(outputs[label].device) for label, tensor in references.items()}

    def ask(tensors: Tensors) -> tuple[torch.Tensor, list[Objection]]:
        try:
            answer = compare(arranged_like(actual, tensors), arranged_like(actual, references))
        except AssertionError as error:
            return torch.tensor(False), [Objection("", f"compare raised {first_line(error)}")]
        is_one = answer is None or isinstance(answer, tuple | list | Mapping | str)
        if is_one and answer is not None or not is_one and runtime.as_tensor(answer).dtype != torch.bool:
            raise TypeError(f"compare must return a bool or a mask of bools, but it returned {answer!r:.60}.")
        return runtime.as_tensor(True if answer is None else answer), []

    answer, objections = ask(outputs)
    if answer.all() and ask({label: torch.zeros_like(tensor) for label, tensor in outputs.items()})[0].all():
        line = "compare accepts outputs of zeros too. Does it return its answer?"
        objections.append(Objection("a comparison that would accept zeros", line))
    accepted = {}
    for label, tensor in outputs.items():
        mask = answer.to(tensor.device)
        if not mask.all() and mask.shape != tensor.shape:
            # It does not say where. Blame the elements that differ at all, or failing that every one.
            mask = tensor.double() == references[label].double().reshape(tensor.shape)
            others = (not torch.equal(outputs[k].double(), references[k].double()) for k in outputs)
            mask &= any(others)
        accepted[label] = mask if mask.shape == tensor.shape else mask.all().expand(tensor.shape)
    return Ruling(accepted, objections)
