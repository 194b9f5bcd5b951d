"""Runs a launch on the interpreter any number of times, leaving its arrays untouched."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...interpreter import Context, Memory
from ..arrays import Array
from ..host import copied_to_host, host_values
from ..records import Launch
from ..tensors import KEPT_ALIGNMENT


class Replay:
    """Give `values` and a `context()` to `interpreter.execute`, with any stage of the launch's kernel.

    Arrays on a GPU are copied at once, and with `keep` so are those on the CPU, which are otherwise copied
    when a run first writes to them. Those that `blank` picks are never copied: each run has zeros for them.
    """

    def __init__(
        self, launch: Launch, *, keep: bool = False, blank: Callable[[Array], bool] = lambda array: False
    ) -> None:
        self.launch = launch
        bound = launch.bound.with_arrays(lambda array: _zeros_like(array) if blank(array) else array)
        self._blanks = {name for name, array in launch.arrays.items() if blank(array)}
        kept = {id(array) for name, array in bound.named_arrays() if name not in self._blanks}
        bound = copied_to_host(bound, lambda array: id(array) in kept and (keep or array.device != "cpu"))
        self.values, self.arrays = host_values(bound)

    def context(self, output: Callable[[str], object] = len, **limits: Any) -> Context:
        """The state for one run, which starts from the arrays as they were. It drops prints by default."""
        memory = Memory(self.arrays, copy_on_write=True)
        for region in memory.regions:
            if region.layouts.keys() <= self._blanks:
                region.blank()
        return Context(self.launch.grid, memory, output=output, **limits)


def _zeros_like(array: Array) -> Array:
    """The system gives the pages of these zeros only when they are touched."""
    spare = np.zeros(len(array.span) + KEPT_ALIGNMENT, np.uint8)
    address = spare.ctypes.data + (array.address - spare.ctypes.data) % KEPT_ALIGNMENT
    return array._replace(address=address, device="cpu", read_only=False, owner=None, lease=spare)
