"""The shared memory of the blocks that thread IR is running on, and the races in it.

The threads of a block take each step together here, which would hide a missing barrier. So every byte
remembers who has touched it since the last one.
"""

import numpy as np

from ..ir.numerics import Array

_NOBODY, _SEVERAL, _ARRIVED = -1, -2, -1
_GARBAGE = 0xFF


class Race(Exception):
    """Its arguments are what happened, and the row of the access that did it."""


class SharedMemory:
    """An access gives `slots` and `threads`, one for each row of `offsets`, which count bytes."""

    def __init__(self, slots: int, size: int) -> None:
        self.slots, self.size = slots, size
        self._bytes = np.zeros((slots, size), np.uint8)
        self._writer, self._reader = np.zeros((2, slots, size), np.int16)
        self._group = np.zeros((slots, size), np.int32)
        """The group of the asynchronous copy that is on its way to each byte."""
        self._committed = np.zeros(slots, np.int32)

    def begin(self, slots: Array) -> None:
        self._bytes[slots], self._group[slots], self._committed[slots] = _GARBAGE, _ARRIVED, 0
        self._writer[slots] = self._reader[slots] = _NOBODY

    def barrier(self, slots: Array) -> None:
        self._reader[slots] = _NOBODY
        self._writer[slots] = np.where(self._group[slots] == _ARRIVED, _NOBODY, self._writer[slots])

    def await_stores(self, slots: Array, span: slice) -> bool:
        """Lets all threads read these bytes. Gives whether each of them has been written."""
        written = bool((self._writer[slots, span] != _NOBODY).all())
        self._writer[slots, span] = _NOBODY
        return written

    def commit(self, slots: Array) -> None:
        self._committed[slots] += 1

    def await_copies(self, slots: Array, pending: int) -> None:
        groups = self._group[slots]
        self._group[slots] = np.where(groups < self._committed[slots, None] - pending, _ARRIVED, groups)

    def _checked(self, slots: Array, threads: Array, offsets: Array) -> tuple[tuple[Array, Array], Array]:
        _forbid((offsets < 0) | (offsets >= self.size), "goes outside the block's shared memory")
        _forbid(offsets[:, :1] % offsets.shape[1] != 0, "is not aligned to its size")
        where, me = (slots[:, None], offsets), threads[:, None]
        _forbid(self._group[where] != _ARRIVED, "touches bytes that a copy is still on its way to")
        _forbid(
            _another(self._writer[where], me),
            "touches bytes that another thread wrote, with no barrier since",
        )
        return where, me

    def read(self, slots: Array, threads: Array, offsets: Array) -> Array:
        where, me = self._checked(slots, threads, offsets)
        several = _another(self._reader[where], me)
        self._reader[where] = me
        several |= self._reader[where] != me
        self._reader[np.broadcast_to(where[0], offsets.shape)[several], offsets[several]] = _SEVERAL
        return self._bytes[where]

    def write(
        self, slots: Array, threads: Array, offsets: Array, data: Array, *, later: bool = False
    ) -> None:
        where, me = self._checked(slots, threads, offsets)
        _forbid(
            _another(self._reader[where], me),
            "overwrites bytes that another thread read, with no barrier since",
        )
        self._writer[where], self._bytes[where] = me, data
        _forbid(self._bytes[where] != data, "has two threads write different values to one byte")
        if later:
            self._group[where] = self._committed[slots, None]


def _another(threads: Array, me: Array) -> Array:
    return (threads != _NOBODY) & (threads != me)


def _forbid(wrong: Array, problem: str) -> None:
    if wrong.any():
        raise Race(problem, int(wrong.any(axis=1).argmax()))
