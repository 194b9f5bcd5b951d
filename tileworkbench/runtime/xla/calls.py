"""A launch as the attributes of an XLA custom call, and how such a call is run.

The attributes hold all that is needed, so an exported program runs in a process that lacks the kernel's
source: `launch` is JSON, `bytecode` is for the interpreter, and `image` is for the GPU.
"""

import dataclasses
import functools
import hashlib
import json
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from ... import bytecode, interpreter
from ...backends import LaunchShape
from ...compiler import Compilation
from ...language import dtypes
from .. import gpu
from ..arguments import ArrayArgument, Bound, Leaf, ListArgument, Slot
from ..arrays import Array
from ..driver import CudaError, api, call
from ..host import host_values
from ..records import Launch
from ..specialise import ALIGNMENT
from .ffi import Frame, handler

FORMAT = 1
MOST_KEPT = 4096


def attributes(launch: Launch, buffers: Mapping[str, int]) -> dict[str, Any]:
    """`buffers` gives each array's position among the call's inputs and then outputs."""
    compilation, on_gpu = launch.compilation, launch.device == "cuda"
    code = {"bytecode": _bytecode(compilation), "image": compilation.image if on_gpu else b""}

    def array(name: str) -> list[Any]:
        each = launch.arrays[name]
        return [buffers[name], each.shape, each.strides, each.dtype.name]

    def leaf(leaf: Leaf) -> dict[str, Any]:
        if isinstance(leaf, Slot):
            return {"scalar": leaf.value, "code": leaf.code}
        if isinstance(leaf, ArrayArgument):
            return {"name": leaf.name, "array": array(leaf.name), "code": leaf.index_code}
        return {"name": leaf.name, "list": [array(f"{leaf.name}[{i}]") for i in range(len(leaf.arrays))]}

    description = {
        "format": FORMAT,
        "digest": hashlib.sha256(b"".join(code.values())).hexdigest(),
        "symbol": compilation.symbol,
        "shape": dataclasses.asdict(compilation.launch_shape) if on_gpu else {},
        "grid": launch.grid,
        "leaves": list(map(leaf, launch.bound.leaves)),
    }
    return {"launch": json.dumps(description), **code}


@functools.lru_cache(maxsize=256)
def _bytecode(compilation: Compilation) -> bytes:
    return bytecode.write([compilation.interpreted], compilation.bytecode_version)


def _array(buffer: int, shape: Sequence[int], strides: Sequence[int], dtype: str) -> Array:
    return Array(buffer, tuple(shape), tuple(strides), dtypes.BY_NAME[dtype], "cpu")


def _leaf(stored: Mapping[str, Any]) -> Leaf:
    if "scalar" in stored:
        return Slot(stored["code"], stored["scalar"])
    if "array" in stored:
        return ArrayArgument(stored["name"], _array(*stored["array"]), stored["code"])
    return ListArgument(stored["name"], tuple(_array(*array) for array in stored["list"]))


class _Decoded:
    """One call's attributes. The arrays of `bound` have their buffers' positions for addresses."""

    def __init__(self, frame: Frame) -> None:
        description = json.loads(frame.attribute(b"launch") or "{}")
        if description.get("format") != FORMAT:
            raise ValueError(
                "This program was exported by cuTile or by a later tileworkbench: export it again."
            )
        self.grid = tuple(description["grid"])
        self.bound = Bound((), tuple(map(_leaf, description["leaves"])))
        self.code = gpu.Code(
            frame.attribute(b"image"), description["symbol"], LaunchShape(**description["shape"])
        )
        self._bytecode = frame.attribute(b"bytecode")
        self.calls: dict[tuple[int, int], gpu.Call] = {}

    @functools.cached_property
    def function(self) -> Any:
        return bytecode.read(self._bytecode).functions[0]

    def bound_to(self, addresses: Sequence[int]) -> Bound:
        if any(address % ALIGNMENT for address in addresses):
            raise ValueError(
                f"XLA gave {self.code.symbol} a buffer that is not aligned to {ALIGNMENT} bytes."
            )
        return self.bound.with_arrays(lambda array: array._replace(address=addresses[array.address]))


_decoded: dict[bytes, _Decoded] = {}


def _decode(frame: Frame) -> _Decoded:
    key = frame.attribute(b"launch")
    if (found := _decoded.get(key)) is None:
        if len(_decoded) >= MOST_KEPT:
            _decoded.clear()
        found = _decoded[key] = _Decoded(frame)
    return found


def run_on_cpu(frame: Frame) -> None:
    decoded = _decode(frame)
    if 0 not in decoded.grid:
        interpreter.run(decoded.function, decoded.grid, *host_values(decoded.bound_to(frame.addresses())))


def run_on_gpu(frame: Frame) -> None:
    decoded, stream = _decode(frame), frame.stream()
    if not decoded.code.image:
        raise RuntimeError(
            f"{decoded.code.symbol} was traced where tile kernels had no GPU: see `tileworkbench doctor`."
        )
    if 0 in decoded.grid:
        return
    bound, key = decoded.bound_to(frame.addresses()), (threading.get_ident(), stream)
    call("cuCtxPushCurrent", call("cuStreamGetCtx", stream))
    try:
        if (ready := decoded.calls.get(key)) is None:
            decoded.calls[key] = gpu.enqueue(gpu.load(decoded.code), decoded.grid, stream, bound)
            return
        ready.pack(*bound.varying())
        if status := ready.submit(ready.config, ready.function, ready.table, 0)[0]:
            raise CudaError("Launching the kernel", status.name)
    finally:
        api().cuCtxPopCurrent()


HANDLERS = {"cpu": handler(run_on_cpu), "CUDA": handler(run_on_gpu)}
