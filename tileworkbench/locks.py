"""A lock that survives a fork."""

from __future__ import annotations

import os
import threading


class ProcessLock:
    """A re-entrant lock that a forked child finds open: the thread that held it does not exist there."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __enter__(self) -> None:
        self._own().acquire()

    def __exit__(self, *exception: object) -> None:
        self._own().release()

    def _own(self) -> threading.RLock:
        return self._locks.get(os.getpid()) or self._locks.setdefault(os.getpid(), threading.RLock())
