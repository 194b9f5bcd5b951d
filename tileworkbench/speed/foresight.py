"""What a host function would launch, found without running anything on a device."""

import contextlib
import contextvars
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses import FakeTensorMode

from tileworkbench import runtime
from tileworkbench.compiler import Compilation
from tileworkbench.runtime.arguments import map_leaves
from tileworkbench.standalone.dry_run import dry_run


def hollow(values: Sequence[Any], device: str = "meta") -> tuple[Any, ...]:
    """`values` with empty tensors of the same layouts for its arrays. On "meta" they take no memory."""

    def empty(value: Any) -> Any:
        if not runtime.is_array(value):
            return value
        tensor = value if isinstance(value, torch.Tensor) else runtime.as_tensor(value)
        length = tensor.untyped_storage().nbytes() // tensor.element_size()
        memory = torch.empty(length, dtype=tensor.dtype, device=device)
        return memory.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    return map_leaves(tuple(values), empty)


def compilations_of(function: Callable[..., Any], inputs: Sequence[Any], device: str) -> list[Compilation]:
    """The compilations that `function(*inputs)` launches on `device`, as far as shapes decide them.

    It runs on torch's fake tensors, and so stops where it reads a value or fails. A real call meets that.
    """
    launches = []

    def note(kernel: Any, args: Sequence[Any]) -> None:
        launches.append((contextvars.copy_context(), kernel, args))  # which holds the compiler's options

    with contextlib.suppress(Exception), FakeTensorMode(allow_non_fake_inputs=True), dry_run(note):
        function(*hollow(inputs, device))
    return [context.run(runtime.compile, kernel, hollow(args)) for context, kernel, args in launches]
