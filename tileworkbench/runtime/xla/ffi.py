"""A Python function as a handler of XLA's foreign function interface, whose C structs these are.

JAX's own callbacks would spare us them, but a program that holds one cannot be exported or cached on disk.
"""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

_VERSION = (0, 3)
_ASKS_FOR_METADATA, _STRING, _INTERNAL_ERROR = 1, 4, 13


def _struct(**fields: Any) -> Any:
    """A struct that starts, as XLA's do, with its size and a pointer to its extensions."""
    members = [("struct_size", c_size_t), ("extension", c_void_p), *fields.items()]
    return type("Struct", (ctypes.Structure,), {"_fields_": members})


class _Text(ctypes.Structure):
    _fields_ = (("start", c_void_p), ("length", c_size_t))

    def __bytes__(self) -> bytes:
        return ctypes.string_at(self.start, self.length)


_Version = _struct(major=c_int, minor=c_int)


class _Metadata(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("version", _Version), ("traits", ctypes.c_uint32))


class _Extension(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("kind", c_int), ("next", c_void_p), ("metadata", POINTER(_Metadata)))


_Buffer = _struct(dtype=c_int, data=c_void_p)
_Buffers = _struct(count=c_int64, kinds=c_void_p, items=POINTER(POINTER(_Buffer)))
_Texts = POINTER(POINTER(_Text))
_Attributes = _struct(count=c_int64, kinds=POINTER(c_int), names=_Texts, items=_Texts)
_NewError = _struct(message=c_char_p, code=c_int)
_StreamQuery = _struct(context=c_void_p, stream=c_void_p)
_Function = ctypes.CFUNCTYPE(c_void_p, c_void_p)
_Api = _struct(
    version=_Version, internal=c_void_p, new_error=_Function, unused=c_void_p * 3, stream=_Function
)
_Frame = _struct(
    api=POINTER(_Api),
    context=c_void_p,
    stage=c_int,
    inputs=_Buffers,
    outputs=_Buffers,
    attributes=_Attributes,
)


class Frame:
    """One call from XLA."""

    def __init__(self, raw: Any) -> None:
        self._raw = raw

    def addresses(self) -> list[int]:
        """Those of the inputs, then those of the outputs."""
        groups = (self._raw.inputs, self._raw.outputs)
        return [buffer.contents.data or 0 for group in groups for buffer in group.items[: group.count]]

    def attribute(self, name: bytes) -> bytes:
        """A string attribute; empty if there is none."""
        attributes = self._raw.attributes
        for i in range(attributes.count):
            if bytes(attributes.names[i].contents) == name and attributes.kinds[i] == _STRING:
                return bytes(attributes.items[i].contents)
        return b""

    def stream(self) -> int:
        query = _StreamQuery(ctypes.sizeof(_StreamQuery), None, self._raw.context)
        if self._raw.api.contents.stream(ctypes.addressof(query)):
            raise RuntimeError("XLA has no CUDA stream for this call.")
        return query.stream or 0


def handler(run: Callable[[Frame], None]) -> Any:
    """A C function for `jax.ffi.pycapsule`, which must be kept alive. What `run` raises, JAX reports."""

    def handle(address: int) -> int | None:
        raw = _Frame.from_address(address)
        if raw.extension and (extension := _Extension.from_address(raw.extension)).kind == _ASKS_FOR_METADATA:
            metadata = extension.metadata.contents
            metadata.version.major, metadata.version.minor = _VERSION
            metadata.traits = 0
            return None
        try:
            run(Frame(raw))
        except BaseException as error:  # ctypes would print it, and tell XLA that all went well
            message = f"{type(error).__name__}: {error}".encode(errors="replace")
            request = _NewError(ctypes.sizeof(_NewError), None, message, _INTERNAL_ERROR)
            return raw.api.contents.new_error(ctypes.addressof(request))
        return None

    return _Function(handle)
