"""Runs a torch reference in float64, to tell our rounding error from torch's own."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from tileworkbench import runtime
from tileworkbench.checking.outputs import outputs_of, tensors_in
from tileworkbench.display.results import observe_results
from tileworkbench.runtime import sandbox

MOST_FLOPS = {"cpu": 5e10, "cuda": 2e11}
"""A reference with more work than this in its products is not repeated in float64."""

_PRODUCTS = {
    "matmul": -1,
    "__matmul__": -1,
    "mm": -1,
    "bmm": -1,
    "linear": 0,
    "scaled_dot_product_attention": -2,
}
"""For each, the axis of its second operand that each element of the first meets."""
_CASTS = {"to", "type", "type_as", "float", "half", "bfloat16"}
_LEAVES_TORCH = {"data_ptr", "untyped_storage", "numpy", "__array__", "__dlpack__", "backward"}
_ONLY_ASKS = {"element_size", "is_floating_point", "size", "stride", "dim", "numel"}


class _NotPlainTorch(Exception):
    """The reference hands its tensors to code that would not notice a change of dtype, or costs too much."""


def _refuse(*_: object) -> None:
    raise _NotPlainTorch


class Exact(dict[str, torch.Tensor]):
    """A reference's outputs in float64."""

    rounds = 0.0
    """The epsilon of the narrowest type that it casts to on the way, if that has under 32 bits."""
    inputs: list[torch.Tensor] | None = None
    """The arrays that the reference starts from, if it ran to its end."""


class _InFloat64(TorchFunctionMode):
    """Widens every float that torch computes with.

    A cast that the reference spells out is part of its meaning, as in quantisation, so it still rounds.
    Only a cast that gives the final result is taken back.
    """

    def __init__(self) -> None:
        self.wide: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self.uncast: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self.rounds = self.flops = 0.0

    def widen(self, value: Any) -> Any:
        if isinstance(value, torch.dtype) and value.is_floating_point:
            return torch.float64
        if (
            not isinstance(value, torch.Tensor)
            or not value.is_floating_point()
            or value.dtype == torch.float64
        ):
            return value
        if id(value) in self.uncast and value.element_size() < 4:
            self.rounds = max(self.rounds, torch.finfo(value.dtype).eps)
        if id(value) not in self.wide:  # one twin for each tensor, so that updates in place are kept
            self.wide[id(value)] = value, value.double()
        return self.wide[id(value)][1]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in _LEAVES_TORCH:
            _refuse()
        if name in _PRODUCTS and len(args) > 1 and args[1].ndim > 1:
            self.flops += 2 * args[0].numel() * args[1].shape[_PRODUCTS[name]]
            if self.flops > MOST_FLOPS.get(args[0].device.type, 0):
                _refuse()
        if name in _ONLY_ASKS or (name == "__get__" and not isinstance(func(*args), torch.Tensor)):
            return func(*args, **kwargs)
        if name in _CASTS:
            source = self.widen(args[0])
            result = func(source, *args[1:], **kwargs)
            if isinstance(result, torch.Tensor) and result.is_floating_point():
                self.uncast[id(result)] = result, source
            return result
        result = func(*tree_map(self.widen, args), **tree_map(self.widen, kwargs))
        if name.endswith("_") and args:  # it may have changed in place, so the value before its cast is stale
            self.uncast.pop(id(args[0]), None)
        return result

    def unrounded(self, value: Any) -> Any:
        return self.uncast.get(id(value), self.wide.get(id(value), (None, value)))[1]


def in_float64(reference: Callable[[], Any]) -> Exact:
    """The outputs that `reference` gives in float64. Empty where it cannot be computed that way."""
    mode, exact = _InFloat64(), Exact()
    # It may meet an op with no float64 form, or run out of memory. A true fault shows in the plain run.
    with (
        contextlib.suppress(Exception),
        warnings.catch_warnings(action="ignore"),
        sandbox.isolated(),
        observe_results(None),
        sandbox.undoing(reference) as seen,
    ):
        with runtime.observe(_refuse), mode:
            result = reference()
        outputs = outputs_of(tree_map(mode.unrounded, result), "The reference")
        exact.update({label: out.clone() for label, out in outputs.items() if out.dtype == torch.float64})
        exact.rounds, exact.inputs = mode.rounds, tensors_in(seen.arrays)
    return exact
