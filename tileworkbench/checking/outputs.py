"""The tensors in what a kernel or a reference gives, and how to speak of them."""

import contextlib
from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np
import torch

from tileworkbench import runtime
from tileworkbench.runtime.sandbox.snapshot import storage_span


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def outputs_of(result: Any, role: str) -> dict[str, torch.Tensor]:
    """The tensors in a result, by label: "" for a lone one, else its key or position."""
    if runtime.is_array(result) or _is_numbers(result):
        return {"": runtime.as_tensor(result)}
    if not isinstance(result, (Mapping, tuple, list)) or not result:
        got = (
            "None"
            if result is None
            else f"{'an empty' if result in ((), [], {}) else 'a'} {type(result).__name__}"
        )
        raise TypeError(f"{role} must be an array or a tuple, list or dict of arrays, but it is {got}.")
    items = result.items() if isinstance(result, Mapping) else enumerate(result)
    return {
        f"{key}.{label}" if label else str(key): tensor
        for key, item in items
        for label, tensor in outputs_of(item, role).items()
    }


def tensors_in(value: Any) -> list[torch.Tensor]:
    """The arrays in a value that a launch could have taken, as tensors."""
    found = []
    for _, array in runtime.arrays_in(value):
        with contextlib.suppress(TypeError, RuntimeError):  # sparse, or of strings
            runtime.span(array)
            found.append(runtime.as_tensor(array))
    return found


def is_dense(value: object) -> bool:
    """Whether it is an array with memory of its own. Asking its type runs no code of the user's."""
    return type(value) is np.ndarray or issubclass(type(value), torch.Tensor) and bool(storage_span(value))


def is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether two tensors span the same memory."""
    return bool(a.numel()) and runtime.span(a) == runtime.span(b)


def _is_numbers(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(_is_numbers, value))
    return isinstance(value, (Number, np.generic))


def region(name: str, mask: torch.Tensor) -> str:
    """The smallest slice that holds all that is true in `mask`."""
    parts = []
    for axis, size in enumerate(mask.shape):
        hit = mask.movedim(axis, 0).reshape(size, -1).any(1).nonzero()
        low, high = int(hit[0]), int(hit[-1]) + 1
        parts.append(str(low) if high - low == 1 else ":" if high - low == size else f"{low}:{high}")
    return f"{name}[{', '.join(parts)}]" if set(parts) - {":"} else name


def arranged_like(result: Any, tensors: Mapping[str, torch.Tensor]) -> Any:
    """The reverse of `outputs_of`: tensors in the tuples and dicts that `result` has its arrays in."""
    remaining = iter(tensors.values())

    def arranged(part: Any) -> Any:
        if runtime.is_array(part) or _is_numbers(part):
            return next(remaining)
        if isinstance(part, Mapping):
            return {key: arranged(item) for key, item in part.items()}
        return tuple(map(arranged, part))

    return arranged(result)
