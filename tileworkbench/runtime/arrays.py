"""One description of an array, whether it comes from torch, NumPy, DLPack or the CUDA array interface."""

import bisect
import functools
import math
import operator
import sys
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..language import dtypes
from ..language.dtypes import DType
from . import dlpack, driver
from .devices import gpus


class Array(NamedTuple):
    """Strides count elements. `device` is written as torch writes it; `lease` keeps `address` valid."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType
    device: str
    read_only: bool = False
    owner: Any = None
    lease: Any = None

    @property
    def itemsize(self) -> int:
        return self.dtype.bitwidth // 8

    @property
    def span(self) -> range:
        """The addresses from its first byte to its last."""
        return byte_span(self.address, self.shape, self.strides, self.itemsize)

    @property
    def allocated(self) -> bool:
        """False for a tensor with elements but no memory: one whose storage was freed, or a mere wrapper."""
        if not (size := len(self.span)) or not self.address:
            return not size
        if not is_tensor(self.owner):
            return True
        offset = self.owner.storage_offset() * self.itemsize  # which torch adds to a null address too
        return self.address != offset and offset + size <= self.owner.untyped_storage().nbytes()

    @property
    def words(self) -> tuple[int, ...]:
        """What the kernel receives."""
        return (self.address, *self.shape, *self.strides)


class Memory:
    """Stands for one allocation without keeping it alive. A later one at the same address differs."""

    __slots__ = ("reference",)

    def __init__(self, reference: weakref.ref[Any]) -> None:
        self.reference = reference

    @classmethod
    def of(cls, array: Any) -> "Memory":
        """The memory behind an array, which outlives a view such as `out.view(-1)`."""
        while not is_tensor(array) and is_array(getattr(array, "base", None)):
            array = array.base
        holder = array.untyped_storage() if is_tensor(array) else array
        return cls(
            weakref.ref(holder if type(holder).__weakrefoffset__ else set())
        )  # the set is gone at once

    def holder_of(self, span: range) -> Any:
        """The array or torch storage, if it lives and has not been resized away from `span`; else None."""
        holder = self.reference()
        if holder is None or is_array(holder) or not span:
            return holder
        return holder if 0 <= span.start - holder.data_ptr() <= holder.nbytes() - len(span) else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Memory) and self.reference is other.reference

    def __hash__(self) -> int:
        return id(self.reference)


def byte_span(address: int, shape: Sequence[int], strides: Sequence[int], itemsize: int) -> range:
    last = sum(map(operator.mul, shape, strides)) - sum(strides)
    return range(address, address + (0 if 0 in shape else (last + 1) * itemsize))


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: Any) -> bool:
    if isinstance(value, type | np.generic):
        return False
    try:
        return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")
    except KeyError:  # a dict that gives its items as attributes
        return False


def is_cupy(value: Any) -> bool:
    return type(value).__module__ == "cupy" and hasattr(value, "strides")


def is_jax(value: Any) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.Array)


def is_foreign(value: Any) -> bool:
    """Whether an array is known only through DLPack or the CUDA array interface."""
    return not (is_tensor(value) or isinstance(value, np.ndarray) or is_cupy(value))


def read_array(value: Any) -> Array | None:
    """None if `value` is not an array. An error's message continues the sentence "the argument ..."."""
    if is_tensor(value):
        return _from_torch(value)
    if isinstance(value, np.ndarray):
        array = _from_bytes(value, value.ctypes.data, value.shape, value.strides, value.dtype, "cpu")
        return array if value.flags.writeable else array._replace(read_only=True)
    if not is_array(value):
        return None
    if is_cupy(value):
        device = f"cuda:{value.device.id}"
        return _from_bytes(value, value.data.ptr, value.shape, value.strides, value.dtype, device)
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    return _from_interface(value, value.__cuda_array_interface__)


@functools.cache
def _dtype(foreign: Any) -> DType:
    dtype = dtypes.BY_NAME.get(foreign) if isinstance(foreign, str) else dtypes.from_foreign(foreign)
    if dtype is None or not getattr(foreign, "isnative", True):
        raise TypeError(f"has the dtype {foreign}, which kernels cannot read: convert it first")
    if dtype.bitwidth < 8:
        raise TypeError(f"has the dtype {dtype}: pack it two to a byte, and use ct.unpack_from_bytes")
    return dtype


def _from_torch(tensor: Any) -> Array:
    if str(tensor.layout) != "torch.strided" or tensor.is_nested:
        raise TypeError("is a sparse or nested tensor: pass a dense one")
    if tensor.is_neg():
        raise ValueError("is a view whose sign torch has yet to flip: pass its .resolve_neg()")
    shape, device = tuple(tensor.shape), str(tensor.device)
    return Array(tensor.data_ptr(), shape, tensor.stride(), _dtype(tensor.dtype), device, owner=tensor)


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _require_aligned(dtype: DType, *offsets: int) -> None:
    if any(offset % (dtype.bitwidth // 8) for offset in offsets):
        raise ValueError(f"is not aligned to its {dtype.bitwidth // 8}-byte elements: pass a copy")


def _from_bytes(
    owner: Any, address: int, shape: Sequence[int], strides: Sequence[int] | None, foreign: Any, device: str
) -> Array:
    """An array whose strides are given in bytes."""
    dtype = _dtype(foreign)
    itemsize = dtype.bitwidth // 8
    _require_aligned(dtype, address, *(strides or ()))
    steps = row_major(shape) if strides is None else tuple(stride // itemsize for stride in strides)
    return Array(address, tuple(shape), steps, dtype, device, owner=owner)


def _from_interface(owner: Any, interface: dict[str, Any]) -> Array:
    try:
        (address, read_only), shape, typestr = interface["data"], interface["shape"], interface["typestr"]
    except KeyError as missing:
        raise TypeError(f"has a __cuda_array_interface__ with no {missing}") from None
    index = 0
    if address and len(gpus()) > 1:
        ordinal = driver.api().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        index = int(driver.call("cuPointerGetAttribute", ordinal, address))
    foreign = "bfloat16" if typestr[1:] == "V2" else np.dtype(typestr)
    if interface.get("mask") is not None:
        raise TypeError("is a masked array: pass its data and its mask as two arrays")
    array = _from_bytes(owner, address, shape, interface.get("strides"), foreign, f"cuda:{index}")
    return array._replace(read_only=bool(read_only))


def _from_dlpack(owner: Any) -> Array:
    try:
        tensor, read_only, capsule = dlpack.export(owner, None if is_jax(owner) else -1)  # JAX fails on -1
    except BufferError as refusal:
        raise ValueError(f"refuses to be exported through DLPack ({str(refusal).rstrip('.')})") from None
    if tensor.device_type not in (*dlpack.CPU_DEVICES, *dlpack.CUDA_DEVICES):
        raise ValueError("is neither on a CUDA device nor on the CPU: move it to one")
    device = "cpu" if tensor.device_type in dlpack.CPU_DEVICES else f"cuda:{tensor.device_id}"
    shape = tuple(tensor.shape[: tensor.ndim]) if tensor.ndim else ()
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else row_major(shape)
    address = (tensor.data or 0) + tensor.byte_offset
    dtype = _dtype(tensor.dtype_name)
    _require_aligned(dtype, address)
    return Array(address, shape, strides, dtype, device, read_only or is_jax(owner), owner, capsule)


def merged_spans(arrays: Sequence[Array]) -> list[range]:
    """The memory that `arrays` cover, in order, with overlapping arrays in one span."""
    spans: list[range] = []
    for span in sorted((array.span for array in arrays if array.span), key=lambda span: span.start):
        if spans and span.start < spans[-1].stop:
            spans[-1] = range(spans[-1].start, max(spans[-1].stop, span.stop))
        else:
            spans.append(span)
    return spans


def moved(array: Array, spans: Sequence[range], starts: Sequence[int]) -> Array:
    """`array` once each of the merged `spans` has been copied to its address in `starts`. It has no owner."""
    i = bisect.bisect_right(spans, array.address, key=lambda span: span.start) - 1
    address = starts[i] + array.address - spans[i].start if array.span else 0
    return array._replace(address=address, read_only=False, owner=None, lease=None)
