"""Fills arrays with what a right result is unlikely to hold, so that an element left unwritten shows."""

import functools
from contextlib import AbstractContextManager
from typing import Any

from ..tensors import as_tensor, same_bits

_ALLOCATORS = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}


def poison(array: Any) -> None:
    """Fills an array with NaN, a far-off integer, or for booleans a pattern."""
    tensor = as_tensor(array)
    values = _poison_for(tensor).expand(tensor.shape)
    once = tuple(
        slice(None if stride else 1) for stride in tensor.stride()
    )  # an expanded axis repeats itself
    tensor.data[once].copy_(values[once])


def is_poison(array: Any) -> Any:
    """Where an array holds the very bits that `poison` gives it. A freshly computed NaN has others."""
    tensor = as_tensor(array)
    return same_bits(tensor, _poison_for(tensor))


def _poison_for(tensor: Any) -> Any:
    import torch

    if tensor.dtype == torch.bool:
        return torch.arange(tensor.numel(), device=tensor.device).view(tensor.shape) % 3 == 0
    value = torch.nan if tensor.is_floating_point() else min(torch.iinfo(tensor.dtype).max, 2**62) // 7 * 5
    poisoned = torch.tensor(value, device="cpu", dtype=tensor.dtype)
    if tensor.is_floating_point() and tensor.element_size() > 1:
        # A payload tells it from the NaN that 0 / 0 or float("nan") gives.
        poisoned.view(getattr(torch, f"int{8 * tensor.element_size()}")).bitwise_or_(0x15)
    return poisoned.to(tensor.device, non_blocking=True)


def poisoned_allocations() -> AbstractContextManager[Any]:
    """Inside the block, `torch.empty` and its relatives return poison, in backward passes too."""
    return _poisoner()()


@functools.cache
def _poisoner() -> type[Any]:
    from torch.utils._python_dispatch import TorchDispatchMode

    class Poisoner(TorchDispatchMode):
        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # true would import torch's compiler, which takes seconds

        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = func(*args, **(kwargs or {}))
            is_new = func.overloadpacket.__name__ in _ALLOCATORS
            if is_new and not (result.is_meta or result.is_complex() or result.is_sparse):
                poison(result)
            return result

    return Poisoner
