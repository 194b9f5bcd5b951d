"""Reads the tensor inside a DLPack capsule.

No library that we can depend on does this: torch drops the read-only flag and aborts the process at a
negative stride, and NumPy takes neither GPU memory nor bfloat16.
"""

import ctypes
from typing import Any

CPU_DEVICES = (1, 3)
CUDA_DEVICES = (2, 13)
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_READ_ONLY, _IS_COPY = 1, 2
_EXACT_TYPES = {6: "bool_", 10: "float8_e4m3fn", 12: "float8_e5m2", 14: "float8_e8m0fnu"}


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )

    @property
    def dtype_name(self) -> str:
        family = _FAMILIES.get(self.type_code, f"DLPack type {self.type_code} of ")
        name = _EXACT_TYPES.get(self.type_code, f"{family}{self.bits}")
        return name if self.lanes == 1 else f"{name}x{self.lanes}"


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(array: Any, stream: int | None) -> tuple[Tensor, bool, Any]:
    """The array's description, whether it is read-only, and the capsule that keeps it valid.

    On a GPU, the producer makes `stream` wait for the array's data. -1 asks for no wait, and None leaves
    the way to it.
    """
    on_host = hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in CPU_DEVICES
    options = (
        {} if on_host else {"stream": 1 if stream == 0 else stream}
    )  # DLPack's number for the null stream is 1
    try:
        capsule = array.__dlpack__(**options, max_version=(1, 0))
    except TypeError:  # a producer from before DLPack had versions
        capsule = array.__dlpack__(**options)
    if _name(capsule) != b"dltensor_versioned":
        return Tensor.from_address(_pointer(capsule, b"dltensor")), False, capsule
    managed = _Versioned.from_address(_pointer(capsule, b"dltensor_versioned"))
    if managed.major != 1:
        raise TypeError(f"is exported as DLPack {managed.major}.{managed.minor}: pass an array of version 1")
    return managed.tensor, bool(managed.flags & (_READ_ONLY | _IS_COPY)), capsule
