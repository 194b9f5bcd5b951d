"""Any array as a torch tensor, and the arrays inside results and arguments."""

import dataclasses
from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any

import ml_dtypes
import numpy as np
import torch

_NARROW_FLOATS = {
    np.dtype(getattr(ml_dtypes, name)): getattr(torch, name)
    for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu")
}


def is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def as_tensor(value: Any) -> torch.Tensor:
    """`value` as a tensor. It shares the array's memory, unless that is read-only or runs backwards."""
    if isinstance(value, torch.Tensor):
        return value.detach()
    if isinstance(value, torch.UntypedStorage):
        return torch.empty(0, dtype=torch.uint8, device=value.device).set_(value)
    if is_array(value) and not isinstance(value, np.ndarray):
        return (
            torch.from_dlpack(value)
            if hasattr(value, "__dlpack__")
            else torch.as_tensor(value, device="cuda")
        )
    array = np.asarray(value)
    if not array.flags.writeable or any(stride < 0 for stride in array.strides):
        array = array.copy()
    if array.dtype in _NARROW_FLOATS:
        return torch.from_numpy(array.view(f"u{array.itemsize}")).view(_NARROW_FLOATS[array.dtype])
    return torch.from_numpy(array)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def outputs_of(result: Any, role: str) -> dict[str, torch.Tensor]:
    """The tensors in a result, by label: "" for a lone one, else its key or position."""
    if is_array(result) or _is_numbers(result):
        return {"": as_tensor(result)}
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


def _is_numbers(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(_is_numbers, value))
    return isinstance(value, (Number, np.generic))


def arrays_in(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each array in an argument, with the expression that reaches it."""
    if is_array(value):
        yield path, value
    elif isinstance(value, (tuple, list, dict)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from arrays_in(item, f"{path}[{key!r}]")
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        for field in dataclasses.fields(value):
            yield from arrays_in(getattr(value, field.name), f"{path}.{field.name}")


def span(tensor: torch.Tensor) -> range:
    """The addresses from a tensor's first byte to its last."""
    if not tensor.numel():
        return range(0)
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride())) + 1
    return range(tensor.data_ptr(), tensor.data_ptr() + reach * tensor.element_size())


def overlap(a: range, b: range) -> bool:
    return max(a.start, b.start) < min(a.stop, b.stop)


def poison(tensor: torch.Tensor) -> None:
    """Fills a tensor with what a right result is unlikely to hold: NaN, or a far-off integer."""
    if tensor.is_floating_point():
        tensor.copy_(torch.tensor(float("nan")))
    elif tensor.dtype == torch.bool:
        tensor.copy_(torch.arange(tensor.numel(), device=tensor.device).view(tensor.shape) % 3 == 0)
    else:
        tensor.copy_(torch.tensor(min(torch.iinfo(tensor.dtype).max, 2**62) // 7 * 5))


def same_bits(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Where two tensors of one dtype hold the same bits, so that NaN equals NaN."""
    raw = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[a.element_size()]
    return a.view(raw) == b.view(raw)
