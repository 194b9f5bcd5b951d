"""A launch made ready for the interpreter, whose runs leave the arguments untouched."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import runtime
from ..interpreter import Context, Memory
from ..runtime.arguments import map_leaves
from ..runtime.arrays import Array, is_array, read_array


def prepare(kernel: Any, grid: Sequence[int], args: Sequence[Any]) -> runtime.Launch:
    grid, bound = runtime.checked_grid(grid), runtime.bind(kernel, args)
    device = "cpu" if bound.device() in ("cpu", None) else "cuda"
    return runtime.Launch(kernel, grid, tuple(args), None, runtime.compile(kernel, args), device, bound)


class Replay:
    """Arrays on a GPU are copied at once, and those on the CPU when a run first writes to them."""

    def __init__(
        self, launch: runtime.Launch, *, blank: Callable[[Array], bool] | None = None, keep: bool = False
    ) -> None:
        def blanked(leaf: Any) -> Any:
            if not (blank and is_array(leaf) and blank(array := read_array(leaf))):
                return leaf
            return np.zeros(array.shape, array.dtype.numpy)

        self._grid, args = launch.grid, map_leaves(launch.args, blanked)
        if keep or launch.device != "cpu":
            args = runtime.copy_arguments(args, to_host=True)
        self.values, self._arrays = runtime.host_arguments(launch.kernel, args)

    def context(self, **options: Any) -> Context:
        """The state for one run, which starts from the arguments as they were given."""
        return Context(self._grid, Memory(self._arrays, copy_on_write=True), **options)
