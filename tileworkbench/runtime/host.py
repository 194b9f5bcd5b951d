"""Launches on the CPU: shows the user's arrays to the interpreter as NumPy views."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .arguments import Bound, bind
from .arrays import Array
from .kernel import Kernel

Memory = dict[str, np.ndarray[Any, Any]]


def numpy_view(array: Array) -> np.ndarray[Any, Any]:
    """The memory of a host array, without copying it."""
    if isinstance(array.owner, np.ndarray):
        return array.owner.view(np.ndarray)
    if not array.span:
        return np.empty(array.shape, array.dtype.numpy)
    interface = {
        "version": 3,
        "data": (array.address, False),
        "typestr": f"<u{array.itemsize}",
        "shape": array.shape,
        "strides": tuple(stride * array.itemsize for stride in array.strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, array=array)).view(array.dtype.numpy)


def host_values(bound: Bound) -> tuple[list[bool | int | float], Memory]:
    def viewed(array: Array) -> Array:
        view = numpy_view(array)
        return array._replace(address=view.ctypes.data, owner=view)

    bound = bound.with_arrays(viewed)
    memory = {name: array.owner for name, array in bound.named_arrays()}
    memory |= {argument.name: argument.table() for argument in bound.lists}
    return [slot.value for slot in bound.slots(lambda argument: memory[argument.name].ctypes.data)], memory


def host_arguments(kernel: Kernel, args: Sequence[Any]) -> tuple[list[bool | int | float], Memory]:
    """The flat parameters and the named memory that `interpreter.run` takes. They share the arrays' data."""
    bound = bind(kernel, args)
    if bound.device() not in ("cpu", None):
        raise ValueError(
            f"The interpreter cannot reach {bound.device()}: use copy_arguments(args, to_host=True)."
        )
    return host_values(bound)
