"""Drops what hidden runs print, and nothing that other threads print meanwhile."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from ...locks import ProcessLock
from ..scopes import current_scope


class _Muted:
    """Stands in for `target` as `sys.stdout`, which all threads share, while it has `users`."""

    target: Any = None
    users = 0

    def write(self, text: str) -> int:
        return len(text) if current_scope().hidden or self.target is None else self.target.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.target, name)


_lock = ProcessLock()
_spare: list[_Muted] = []
"""None is ever freed: another thread may be inside `print`, which does not keep its file alive."""


@contextlib.contextmanager
def muted() -> Iterator[None]:
    with _lock:
        current: Any = sys.stdout
        stream = current if isinstance(current, _Muted) else _spare.pop() if _spare else _Muted()
        if stream is not current:
            stream.target, sys.stdout = current, stream
        stream.users += 1
    try:
        yield
    finally:
        with _lock:
            stream.users -= 1
            if not stream.users and sys.stdout is stream:
                sys.stdout = stream.target
                _spare.append(stream)
