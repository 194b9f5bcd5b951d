"""Any array, or any stretch of memory, as a torch tensor. torch loads on first use, as it takes seconds."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from .arrays import Array, byte_span, is_array, is_cupy, is_tensor, read_array
from .streams import await_producer

KEPT_ALIGNMENT = 256


def as_tensor(value: Any) -> Any:
    """An array or numbers as a tensor, sharing memory unless NumPy's is read-only or runs backwards."""
    import torch

    if is_tensor(value):
        return value.detach()
    if is_array(value) and not isinstance(value, np.ndarray):
        if is_cupy(value):  # which may have dtypes that no kernel takes
            return torch.from_dlpack(value)
        described = read_array(value)
        assert described
        await_producer(described)
        return tensor_of(described)
    array = np.asarray(value)
    if not array.flags.writeable or any(stride < 0 for stride in array.strides):
        array = array.copy()
    if array.dtype.isbuiltin == 2:  # one of ml_dtypes' narrow floats, which torch does not take
        return torch.from_numpy(array.view(f"u{array.itemsize}")).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)


def span(value: Any) -> range:
    """The addresses from an array's first byte to its last."""
    tensor = value if is_tensor(value) else as_tensor(value)
    return byte_span(tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.element_size())


def overlap(a: range, b: range) -> bool:
    return max(a.start, b.start) < min(a.stop, b.stop)


def same_bits(a: Any, b: Any) -> Any:
    """Where two tensors of one dtype hold the same bits, so that NaN equals NaN and 0 differs from -0."""
    import torch

    raw = getattr(torch, f"int{8 * a.element_size()}")
    return a.view(raw) == b.view(raw)


def bytes_at(memory: range, device: str, owner: Any = None) -> Any:
    """`memory` as a tensor of bytes, which keeps `owner` alive."""
    import torch

    if not memory:
        return torch.empty(0, dtype=torch.uint8, device=device)
    interface = {"version": 3, "data": (memory.start, False), "typestr": "|u1", "shape": (len(memory),)}
    if device == "cpu":
        return torch.from_numpy(np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)))
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface, owner=owner), device=device)


def duplicate(memory: range, device: str, to: str) -> Any:
    """A copy of `memory` on the device `to`, as a tensor of bytes that is aligned as the original is."""
    import torch

    spare = torch.empty(len(memory) + KEPT_ALIGNMENT, dtype=torch.uint8, device=to)
    start = (memory.start - spare.data_ptr()) % KEPT_ALIGNMENT
    return spare[start : start + len(memory)].copy_(bytes_at(memory, device))


def tensor_of(array: Array) -> Any:
    """A tensor that shows the very memory that `array` describes."""
    import torch

    if is_tensor(array.owner):
        return array.owner.detach()
    storage = array.owner
    if not isinstance(storage, torch.UntypedStorage):
        storage = bytes_at(array.span, array.device, array).untyped_storage()
    offset = (array.address - storage.data_ptr()) // array.itemsize if array.span else 0
    tensor = torch.empty(0, dtype=getattr(torch, array.dtype.name.rstrip("_")), device=array.device)
    return tensor.set_(storage, offset, array.shape, array.strides)
