"""The contents of arrays at one moment, to be read or put back later."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import is_foreign, is_tensor, read_array
from ..tensors import as_tensor, bytes_at, span


class _Saved(NamedTuple):
    live: Any
    contents: Any
    """Both are tensors of bytes."""


class Snapshot:
    """Of a tensor, the whole storage is kept, with its version counter and, for a leaf, its gradient."""

    def __init__(self, *arrays: Any) -> None:
        self.devices: set[str] = set()
        self.arrays: dict[int, Any] = {}
        """Each array that was ever added, by its id."""
        self._saved: dict[tuple[str, range], _Saved] = {}
        self._versions: dict[int, tuple[Any, int]] = {}
        self._gradients: dict[int, tuple[Any, Any]] = {}
        for array in arrays:
            self.add(array)

    def add(self, array: Any) -> None:
        """Saves an array, unless its memory has been saved already."""
        self.arrays[id(array)] = array
        if isinstance(array, np.ndarray):
            if array.flags.writeable and not array.dtype.hasobject:
                self._save(range(*np.lib.array_utils.byte_bounds(array)), "cpu", array)
            return
        if is_foreign(array) and (described := read_array(array)) and described.read_only:
            return
        tensor = array if is_tensor(array) else as_tensor(array)
        self.devices.add(str(tensor.device))
        if memory := storage_span(tensor):
            self._save(memory, str(tensor.device), tensor.untyped_storage())
            if not tensor.is_inference():
                self._versions.setdefault(id(tensor), (tensor, tensor._version))
        if tensor.requires_grad and tensor.is_leaf and id(tensor) not in self._gradients:
            self._gradients[id(tensor)] = tensor, tensor.grad
            if tensor.grad is not None:
                self.add(tensor.grad)

    def _save(self, memory: range, device: str, owner: Any) -> None:
        import torch

        if memory and (device, memory) not in self._saved:
            with torch.inference_mode(False):
                if isinstance(owner, torch.UntypedStorage):  # which may be resized, and so move
                    live = torch.empty(0, dtype=torch.uint8, device=device).set_(owner)
                else:
                    live = bytes_at(memory, device, owner)
                self._saved[device, memory] = _Saved(live, live.clone())

    def contents(self, array: Any) -> Any:
        """What `array` held when its memory was first saved, as a tensor. None if it never was."""
        tensor = as_tensor(array)
        wanted = span(tensor)
        for (device, memory), saved in self._saved.items():
            if device == str(tensor.device) and memory.start <= wanted.start <= wanted.stop <= memory.stop:
                offset = (wanted.start - memory.start) // tensor.element_size()
                return tensor.new_empty(0).set_(
                    saved.contents.untyped_storage(), offset, tensor.shape, tensor.stride()
                )
        return None

    def forget_unchanged(self) -> None:
        """Keeps only the memory that differs from what was saved, so that restoring is cheap."""
        self._saved = {
            key: saved for key, saved in self._saved.items() if not saved.live.equal(saved.contents)
        }

    def restore(self) -> None:
        import torch

        # Of two overlapping arrays, the one saved first holds the older contents.
        for live, contents in reversed(self._saved.values()):
            live.copy_(contents)
        if self._versions:
            torch._C._autograd._unsafe_set_version_counter(*zip(*reversed(self._versions.values())))
        for leaf, gradient in self._gradients.values():
            leaf.grad = gradient


def storage_span(tensor: Any) -> range:
    """The addresses of a tensor's storage. Sparse tensors and the wrappers of vmap have none of their own."""
    try:
        storage = tensor.untyped_storage()
        start = storage.data_ptr()
    except RuntimeError:
        return range(0)
    return range(start, start + storage.nbytes() if start else 0)
