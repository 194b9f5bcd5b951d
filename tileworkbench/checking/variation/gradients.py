"""The gradients of a random mix of a function's outputs."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tileworkbench.checking.variation.layouts import DENSE, Layout, Placed
from tileworkbench.checking.variation.variants import generator_for


class NoGradient(Exception):
    """No output depends, for autograd, on an input that needs a gradient."""


def gradients_of(
    outputs: Any, inputs: Mapping[str, torch.Tensor], seed: int, layout: Layout = DENSE
) -> dict[str, torch.Tensor]:
    """The mix depends only on `seed` and the outputs' shapes. It reaches the backward pass in `layout`."""
    parts = enumerate(pytree.tree_leaves(outputs))
    ends = {i: x for i, x in parts if isinstance(x, torch.Tensor) and x.requires_grad}
    if not ends:
        raise NoGradient
    weights = [_weights(x, generator_for(x, seed, -2 - i), layout) for i, x in ends.items()]
    found = torch.autograd.grad(list(ends.values()), list(inputs.values()), weights, allow_unused=True)
    return {
        f"{name}.grad": torch.zeros_like(x) if gradient is None else gradient
        for (name, x), gradient in zip(inputs.items(), found)
    }


def _weights(output: torch.Tensor, generator: torch.Generator, layout: Layout) -> torch.Tensor:
    """Multiples of 1/32, which are exact in 16 bits, so that a float64 reference is given the same."""
    steps = torch.randint(-96, 97, output.shape, generator=generator, device=output.device)
    weights = steps.to(output.dtype) / 32
    return weights if layout is DENSE else Placed(weights, weights, layout).tensor
