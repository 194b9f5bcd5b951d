"""The arrays that a kernel may touch, and nothing else.

Inside the interpreter a pointer's high bits say which region it was derived from. An access that
strays is therefore caught even when its host address happens to lie in a neighbouring array.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from types import SimpleNamespace

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..ir.numerics import Array

TAG_SHIFT = 44
_MIDDLE = 1 << TAG_SHIFT - 1
_KEPT_BITS = (1 << 32) - 1
"""The low bits of a host address stay, so that alignment does."""


class Layout:
    """Which bytes of a region one array covers. Offsets count from the region's first byte."""

    def __init__(self, array: Array, region_start: int) -> None:
        low, high = byte_bounds(array)
        self.array = array
        self.base = array.ctypes.data - region_start
        self.start = low - region_start
        self.length = high - low if array.size else 0
        self.run = array.itemsize
        """The length of the unbroken runs of bytes."""
        self.axes: list[tuple[int, int]] = []
        """The stride and size of each axis along which the runs repeat, innermost first."""
        for stride, size in sorted((abs(s), n) for s, n in zip(array.strides, array.shape) if n > 1):
            if stride <= self.run and not self.axes:
                self.run += stride * (size - 1)
            else:
                self.axes.append((stride, size))

    @cached_property
    def _nested(self) -> bool:
        reach = self.run
        for stride, size in self.axes:
            if stride < reach:
                return False
            reach += stride * (size - 1)
        return True

    @cached_property
    def distinct(self) -> bool:
        """Whether it is plain that no two elements share an address."""
        return self._nested and self.run * math.prod(size for _, size in self.axes) == self.array.nbytes

    @cached_property
    def _run_starts(self) -> Array:
        starts = np.zeros(1, np.int64)
        for stride, size in self.axes:
            starts = np.unique(np.add.outer(np.arange(size) * stride, starts))
        return starts

    def covers(self, offsets: Array, width: int) -> Array:
        """Whether the `width` bytes at each offset all belong to the array."""
        rest = offsets - self.start
        inside = (rest >= 0) & (rest <= self.length - width)
        if self._nested:
            for stride, size in reversed(self.axes):
                index, rest = np.divmod(rest, stride)
                inside &= index < size
        else:
            rest = rest - self._run_starts[np.searchsorted(self._run_starts, rest, side="right") - 1]
        return inside & (rest <= self.run - width) if self.axes else inside


class Region:
    """The arrays that start at one address, which is all that a pointer can tell apart."""

    def __init__(self, number: int, arrays: Mapping[str, Array], copy_on_write: bool = False) -> None:
        self.name, first = next(iter(arrays.items()))
        self.address: int = first.ctypes.data
        bounds = [byte_bounds(array) for array in arrays.values() if array.size]
        self.start: int = min((low for low, _ in bounds), default=self.address)
        self.length: int = max((high for _, high in bounds), default=self.start) - self.start
        self.layouts = {name: Layout(array, self.start) for name, array in arrays.items()}
        self.writeable = all(array.flags.writeable for array in arrays.values())
        self.dense = any(not one.axes and one.length == self.length for one in self.layouts.values())
        self.origin = (number << TAG_SHIFT) + _MIDDLE + (self.start & _KEPT_BITS)
        """The interpreter's pointer to the first byte."""
        self._copy_on_write = copy_on_write
        data = self.start, copy_on_write or not self.writeable
        interface = {"version": 3, "shape": (self.length,), "typestr": "|u1", "data": data}
        self._bytes = np.asarray(SimpleNamespace(__array_interface__=interface))

    def blank(self) -> None:
        """From now on the region holds private zeros, whose pages cost nothing until they are touched."""
        self._bytes, self._copy_on_write = np.zeros(self.length, np.uint8), False

    def cells(self, width: int, *, writing: bool = False) -> Array:
        """The region, gaps included, as unsigned integers of `width` bytes."""
        if writing and self._copy_on_write:
            self._bytes, self._copy_on_write = self._bytes.copy(), False
        return self._bytes[: self.length - self.length % width].view(f"u{width}")

    def covers(self, offsets: Array, width: int) -> Array:
        """Whether the `width` bytes at each offset belong to one of the arrays."""
        first, *others = (layout.covers(offsets, width) for layout in self.layouts.values())
        for other in others:
            first |= other
        return first

    def layout_of(self, offset: int, shape: list[int], strides: list[int], width: int) -> Layout | None:
        """The array, if any, that is exactly the view at this byte offset with these strides in elements."""
        for one in self.layouts.values():
            if (one.base, one.array.itemsize, list(one.array.shape)) == (offset, width, shape) and all(
                n <= 1 or s * width == t for n, s, t in zip(shape, strides, one.array.strides)
            ):
                return one
        return None


class Memory:
    """Regions are numbered from 1; number 0 is for pointers into none of them.

    With `copy_on_write`, the kernel writes to private copies and the arrays stay as they are.
    """

    def __init__(self, arrays: Mapping[str, Array], *, copy_on_write: bool = False) -> None:
        groups: dict[int, dict[str, Array]] = {}
        for name, array in arrays.items():
            groups.setdefault(array.ctypes.data, {})[name] = array
        self.regions = [
            Region(number, group, copy_on_write) for number, group in enumerate(groups.values(), 1)
        ]
        self._by_address = {region.address: region for region in self.regions}
        self._variables: dict[str, Region] = {}
        self.version = 0
        """Grows whenever memory may have changed, which is what a waiting block waits for."""

    def region(self, number: int) -> Region | None:
        return self.regions[number - 1] if 1 <= number <= len(self.regions) else None

    def region_at(self, address: int) -> Region | None:
        """The region that starts at a host address, or else one that holds it."""
        inside = (region for region in self.regions if 0 <= address - region.start <= region.length)
        return self._by_address.get(address) or next(inside, None)

    def variable(self, name: str, initial: Array) -> int:
        """The pointer to a variable of the module, which is made on first use."""
        if name not in self._variables:
            self._variables[name] = Region(len(self.regions) + 1, {name: initial.copy()})
            self.regions.append(self._variables[name])
        return self._variables[name].origin

    def pointers(self, addresses: Array) -> Array:
        """The interpreter's pointers for host addresses."""
        distinct, inverse = np.unique(addresses, return_inverse=True)
        found = []
        for address in distinct.tolist():
            region = self.region_at(address)
            found.append(address - region.start + region.origin if region else address % (1 << TAG_SHIFT))
        return np.array(found, np.int64)[inverse].reshape(addresses.shape)

    def addresses(self, pointers: Array) -> Array:
        """The host addresses of the interpreter's pointers."""
        shifts = np.array([0, *(region.origin - region.start for region in self.regions)])
        return pointers - shifts.take(pointers >> TAG_SHIFT, mode="clip")
