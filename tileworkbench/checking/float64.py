"""Runs a torch reference in float64, to tell our rounding error from torch's own."""

import contextlib
import warnings
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from tileworkbench import runtime
from tileworkbench.checking.tensors import outputs_of
from tileworkbench.checking.undo import watching

_CASTS = {"to", "type", "type_as", "float", "half", "bfloat16"}
_LEAVES_TORCH = {"data_ptr", "untyped_storage", "numpy", "__array__", "__dlpack__", "backward"}
_ONLY_ASKS = {"element_size", "is_floating_point", "size", "stride", "dim", "numel"}


class _NotPlainTorch(Exception):
    """The reference hands its tensors to code that would not notice a change of dtype."""


def _refuse(*_: object) -> None:
    raise _NotPlainTorch


class Exact(dict[str, torch.Tensor]):
    """A reference's outputs in float64. It `rounds` if it casts to a narrow type on the way."""

    rounds = False
    inputs: Collection[int] = ()
    """The addresses of the arrays that the reference starts from."""


class _InFloat64(TorchFunctionMode):
    """Widens every float that torch computes with.

    A cast that the reference spells out is part of its meaning, as in quantisation, so it still rounds.
    Only a cast that gives the final result is taken back.
    """

    def __init__(self) -> None:
        self.wide: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self.uncast: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self.rounds = False

    def widen(self, value: Any) -> Any:
        if isinstance(value, torch.dtype) and value.is_floating_point:
            return torch.float64
        if (
            not isinstance(value, torch.Tensor)
            or not value.is_floating_point()
            or value.dtype == torch.float64
        ):
            return value
        self.rounds |= id(value) in self.uncast and value.element_size() < 4
        if id(value) not in self.wide:  # one twin for each tensor, so that updates in place are kept
            self.wide[id(value)] = value, value.double()
        return self.wide[id(value)][1]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in _LEAVES_TORCH:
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
        watching(reference) as seen,
    ):
        exact.inputs = seen.addresses
        with runtime.observe(_refuse), mode:
            result = reference()
        outputs = outputs_of(tree_map(mode.unrounded, result), "The reference")
        exact.update({label: out.clone() for label, out in outputs.items() if out.dtype == torch.float64})
        exact.rounds = mode.rounds
    return exact
