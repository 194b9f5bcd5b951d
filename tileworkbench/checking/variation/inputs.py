"""The user's arguments as a flat list of named leaves."""

import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from tileworkbench import runtime


class Inputs:
    """Tuples, lists and dicts are opened. An array that is given twice is one input, at its first place."""

    def __init__(self, args: Sequence[Any], names: Sequence[str]) -> None:
        paths, self._tree = pytree.tree_flatten_with_path(tuple(args))
        self.leaves: list[Any] = [leaf for _, leaf in paths]
        self.positions: list[int] = [path[0].idx for path, _ in paths]
        """The argument that each leaf is in."""
        names = [*names, *(f"inputs[{i}]" for i in range(len(names), len(args)))]
        self.names = [names[path[0].idx] + pytree.keystr(path[1:]) for path, _ in paths]
        firsts: dict[int, int] = {}
        self._same = [
            firsts.setdefault(id(leaf), i) if runtime.is_array(leaf) else i
            for i, leaf in enumerate(self.leaves)
        ]
        self.tensors: dict[int, torch.Tensor] = {
            i: runtime.as_tensor(self.leaves[i]) for i in firsts.values()
        }
        self.needing_gradients = [i for i in self.tensors if getattr(self.leaves[i], "requires_grad", False)]

    def rebuilt(self, changed: dict[int, Any]) -> tuple[Any, ...]:
        """The arguments with some leaves replaced. A tensor becomes the kind of array that it replaces."""
        new = {
            i: _like(self.leaves[i], value) if i in self.tensors else value for i, value in changed.items()
        }
        return pytree.tree_unflatten([new.get(i, self.leaves[i]) for i in self._same], self._tree)

    def flat(self, args: Sequence[Any]) -> list[Any]:
        """The leaves of arguments that `rebuilt` made."""
        return pytree.tree_leaves(tuple(args))


def _like(original: Any, tensor: torch.Tensor) -> Any:
    if isinstance(original, torch.Tensor):
        return tensor.detach().requires_grad_(original.requires_grad)
    if isinstance(original, np.ndarray):
        return tensor.view(getattr(torch, f"int{8 * tensor.element_size()}")).numpy().view(original.dtype)
    is_cupy = type(original).__module__ == "cupy" and tensor.is_cuda
    return sys.modules["cupy"].from_dlpack(tensor) if is_cupy else tensor


def parameter_names(function: Callable[..., Any]) -> list[str]:
    """The names of a function's positional parameters, where it publishes them."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
