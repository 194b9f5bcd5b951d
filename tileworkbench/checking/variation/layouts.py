"""Ways to lay a tensor out in memory, with poison all round it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from tileworkbench import runtime
from tileworkbench.runtime import sandbox

MARGIN = 256
"""Elements of poison before and after each array, where a stray load or store shows."""


class Layout(NamedTuple):
    """`strides` takes a shape whose axes are in the order in which the user's tensor has them in memory."""

    kind: str
    description: str
    strides: Callable[[Sequence[int]], list[int]]
    offset: int = 0

    def changes(self, shape: Sequence[int]) -> bool:
        return bool(self.offset) or self.strides(shape) != _packed(shape)


def _packed(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


DENSE = Layout("dense", "", _packed)
TRANSPOSED = Layout("strided", "column-major", lambda shape: _packed(shape[::-1])[::-1])
LAYOUTS = (
    Layout("strided", "every second element", lambda shape: [2 * stride for stride in _packed(shape)]),
    Layout("strided", "rows with a gap between", lambda shape: _packed([n + 3 for n in shape])),
    TRANSPOSED,
    Layout("misaligned", "one element off", _packed, 1),
)


class Placed:
    """A copy of `values` in the middle of a poisoned buffer. Its axes are ordered in memory as in `like`."""

    def __init__(self, values: torch.Tensor, like: torch.Tensor, layout: Layout) -> None:
        axes = list(range(like.ndim))
        if not like.is_contiguous() and 0 not in like.stride():
            axes.sort(key=lambda axis: -like.stride(axis))
        by_axis = dict(zip(axes, layout.strides([values.shape[axis] for axis in axes])))
        strides = [by_axis[axis] for axis in range(like.ndim)]
        reach = sum(max(n - 1, 0) * stride for n, stride in zip(values.shape, strides)) + 1
        self._buffer = values.new_empty(2 * MARGIN + layout.offset + reach)
        sandbox.poison(self._buffer)
        self._place = values.shape, strides, MARGIN + layout.offset
        self.tensor = self._buffer.as_strided(*self._place).copy_(values)

    def overrun(self) -> bool:
        """Whether anything outside the array was written."""
        clean = torch.empty_like(self._buffer)
        sandbox.poison(clean)
        clean.as_strided(*self._place).copy_(self.tensor)
        return not bool(runtime.same_bits(clean, self._buffer).all())
