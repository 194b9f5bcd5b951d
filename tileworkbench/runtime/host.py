"""Launches on the CPU: shows the user's arrays to the interpreter as NumPy views."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import interpreter
from .arguments import Bound, bind
from .arrays import Array, merged_spans, moved
from .kernel import Kernel
from .records import Launch
from .tensors import bytes_at, duplicate

NamedArrays = dict[str, np.ndarray[Any, Any]]


def numpy_view(array: Array) -> np.ndarray[Any, Any]:
    """The memory of a host array, without copying it."""
    if isinstance(array.owner, np.ndarray):
        return array.owner.view(np.ndarray)
    if not array.span:
        return np.empty(array.shape, array.dtype.numpy)
    interface = {
        "version": 3,
        "data": (array.address, array.read_only),
        "typestr": f"<u{array.itemsize}",
        "shape": array.shape,
        "strides": tuple(stride * array.itemsize for stride in array.strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, array=array)).view(array.dtype.numpy)


def host_values(bound: Bound) -> tuple[list[bool | int | float], NamedArrays]:
    def viewed(array: Array) -> Array:
        view = numpy_view(array)
        return array._replace(address=view.ctypes.data, owner=view)

    bound = bound.with_arrays(viewed)
    memory = {name: array.owner for name, array in bound.named_arrays()}
    memory |= {argument.name: argument.table() for argument in bound.lists}
    return [slot.value for slot in bound.slots(lambda argument: memory[argument.name].ctypes.data)], memory


def copied_to_host(bound: Bound, chosen: Callable[[Array], bool]) -> Bound:
    """`bound` with copies on the CPU in place of the `chosen` arrays, which are all on one device."""
    arrays = list(filter(chosen, bound.arrays))
    spans = merged_spans(arrays)
    blocks = [duplicate(span, arrays[0].device, "cpu") for span in spans]
    starts = [block.data_ptr() for block in blocks]
    return bound.with_arrays(
        lambda a: moved(a, spans, starts)._replace(device="cpu", lease=blocks) if chosen(a) else a
    )


def interpret(launch: Launch, deadline: float | None) -> None:
    """Runs a launch on the CPU. Arrays on a GPU are copied there and back."""
    bound = copied_to_host(launch.bound, lambda array: array.device != "cpu")
    interpreter.run(launch.compilation.interpreted, launch.grid, *host_values(bound), deadline=deadline)
    for (name, array), copy in zip(launch.arrays.items(), bound.arrays):
        if array.device != "cpu" and name in launch.may_write:
            bytes_at(array.span, array.device).copy_(bytes_at(copy.span, "cpu"))


def host_arguments(kernel: Kernel, args: Sequence[Any]) -> tuple[list[bool | int | float], NamedArrays]:
    """The flat parameters and the named memory that `interpreter.run` takes. They share the arrays' data."""
    bound = bind(kernel, args)
    if bound.device() not in ("cpu", None):
        raise ValueError(
            f"The interpreter cannot reach {bound.device()}: use sandbox.copy(args, to_host=True)."
        )
    return host_values(bound)
