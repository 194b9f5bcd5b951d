"""Copies of a launch's arguments that specialise, and overlap, just as the originals do."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arguments import map_leaves
from ..arrays import Array, is_cupy, merged_spans, moved, read_array
from ..streams import await_producer
from ..tensors import bytes_at, duplicate, tensor_of


def copy(args: Sequence[Any], *, to_host: bool = False) -> tuple[Any, ...]:
    """Deep copies that keep strides, alignment and overlap, on the arrays' own device or on the CPU.

    NumPy arrays stay NumPy's and CuPy arrays on a GPU stay CuPy's; any other array becomes a tensor.
    """
    found: dict[int, Array | None] = {}
    map_leaves(tuple(args), lambda leaf: found.setdefault(id(leaf), _read(leaf)))
    copies = {}
    for device in {array.device for array in found.values() if array}:
        arrays = {key: array for key, array in found.items() if array and array.device == device}
        place, spans = "cpu" if to_host else device, merged_spans(list(arrays.values()))
        for array in arrays.values():
            await_producer(array)
        blocks = [duplicate(span, device, place) for span in spans]
        starts = [block.data_ptr() for block in blocks]
        storages = {span: block.untyped_storage() for span, block in zip(spans, blocks)}
        for key, array in arrays.items():
            storage = next((storages[span] for span in spans if array.span and array.address in span), None)
            copies[key] = _like(
                array.owner, moved(array, spans, starts)._replace(device=place, owner=storage)
            )
    return map_leaves(tuple(args), lambda leaf: copies.get(id(leaf), leaf))


def _like(original: Any, array: Array) -> Any:
    """`array` as an object of the library that `original` belongs to."""
    if isinstance(original, np.ndarray):
        data = bytes_at(array.span, "cpu", array.owner).numpy()
        return np.ndarray(original.shape, original.dtype, data, strides=original.strides)
    stays_cupy = is_cupy(original) and array.device != "cpu"
    return sys.modules["cupy"].from_dlpack(tensor_of(array)) if stays_cupy else tensor_of(array)


def _read(leaf: Any) -> Array | None:
    """An array that no kernel can take is left as it is, for the launch to name."""
    try:
        array = read_array(leaf)
    except (TypeError, ValueError):
        return None
    is_usable = array and min(array.strides, default=0) >= 0 and array.device.startswith(("cpu", "cuda"))
    return array if array and is_usable and array.allocated else None
