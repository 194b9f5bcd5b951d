"""Copies of a launch's arguments that specialise, and overlap, just as the originals do."""

import bisect
import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .arguments import map_leaves
from .arrays import Array, merged_spans, read_array

KEPT_ALIGNMENT = 256


def copy_arguments(args: Sequence[Any], *, to_host: bool = False) -> tuple[Any, ...]:
    """Deep copies that keep strides, alignment and overlap, on the arrays' own device or on the CPU.

    NumPy arrays stay NumPy's and CuPy arrays on a GPU stay CuPy's; any other array becomes a tensor.
    """
    return Copies(args, to_host=to_host).args


class Copies:
    def __init__(self, args: Sequence[Any], *, to_host: bool) -> None:
        found: dict[int, Array | None] = {}
        map_leaves(tuple(args), lambda leaf: found.setdefault(id(leaf), _read(leaf)))
        self._arrays = {key: array for key, array in found.items() if array is not None}
        self._to_host = to_host
        self._blocks = {
            device: [
                (span, self._duplicate(span, device))
                for span in merged_spans([array for array in self._arrays.values() if array.device == device])
            ]
            for device in {array.device for array in self._arrays.values()}
        }
        self.args: tuple[Any, ...] = map_leaves(tuple(args), self._copy_of)

    def write_back(self) -> None:
        """Gives the originals the contents of the copies."""
        for device, blocks in self._blocks.items():
            for span, block in blocks:
                _bytes_at(span, device).copy_(block)

    def _duplicate(self, span: range, device: str) -> Any:
        import torch

        spare = torch.empty(len(span) + KEPT_ALIGNMENT, dtype=torch.uint8, device=self._place(device))
        start = (span.start - spare.data_ptr()) % KEPT_ALIGNMENT
        return spare[start : start + len(span)].copy_(_bytes_at(span, device))

    def _place(self, device: str) -> str:
        return "cpu" if self._to_host else device

    def _copy_of(self, leaf: Any) -> Any:
        import torch

        array = self._arrays.get(id(leaf))
        if array is None:
            return leaf
        place = self._place(array.device)
        if array.span:
            blocks = self._blocks[array.device]
            span, block = blocks[bisect.bisect_right(blocks, array.address, key=lambda b: b[0].start) - 1]
            data = block[array.address - span.start :][: len(array.span)]
        else:
            data = torch.empty(0, dtype=torch.uint8, device=place)
        if isinstance(leaf, np.ndarray):
            return np.ndarray(leaf.shape, leaf.dtype, data.numpy(), strides=leaf.strides)
        copy = torch.empty(0, dtype=getattr(torch, array.dtype.name.rstrip("_")), device=place)
        copy.set_(data.untyped_storage(), data.storage_offset() // array.itemsize, array.shape, array.strides)
        is_cupy = type(leaf).__module__ == "cupy" and place != "cpu"
        return sys.modules["cupy"].from_dlpack(copy) if is_cupy else copy


def _read(leaf: Any) -> Array | None:
    """An array that no kernel can take is left as it is, for the launch to name."""
    try:
        array = read_array(leaf)
    except (TypeError, ValueError):
        return None
    is_usable = array and min(array.strides, default=0) >= 0 and array.device.startswith(("cpu", "cuda"))
    return array if is_usable else None


def _bytes_at(span: range, device: str) -> Any:
    """The memory at `span` as a tensor of bytes."""
    import torch

    interface = {"version": 3, "data": (span.start, False), "typestr": "|u1", "shape": (len(span),)}
    if device == "cpu":
        return torch.from_numpy(np.asarray(SimpleNamespace(__array_interface__=interface)))
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=device)
