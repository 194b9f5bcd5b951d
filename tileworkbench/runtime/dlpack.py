"""Reads the tensor inside a DLPack capsule."""

import ctypes
from typing import Any

CPU_DEVICES = (1, 3)
CUDA_DEVICES = (2, 13)
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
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


_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(Tensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(array: Any) -> tuple[Tensor, Any]:
    """The array's description, and the capsule that keeps it valid."""
    on_host = hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in CPU_DEVICES
    capsule = array.__dlpack__() if on_host else array.__dlpack__(stream=-1)  # -1: do not synchronise
    return _pointer(capsule, b"dltensor").contents, capsule
