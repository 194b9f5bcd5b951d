"""A progress bar that leaves nothing behind: in a notebook's output, on a terminal, or nowhere."""

import sys
from typing import Any

WIDTH = 24


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        ipython = sys.modules.get("IPython")
        self._display: Any = None
        if not quiet and ipython and hasattr(ipython.get_ipython(), "kernel"):
            self._display = ipython.display.display({"text/plain": ""}, raw=True, display_id=True)
        self._terminal = not quiet and self._display is None and sys.stderr.isatty()

    def show(self, done: int, total: int, text: str) -> None:
        filled = WIDTH * done // max(total, 1)
        self._write(f"{'█' * filled}{'░' * (WIDTH - filled)} {done}/{total} {text}")

    def _write(self, line: str) -> None:
        if self._display is not None:
            self._display.update({"text/plain": line}, raw=True)
        elif self._terminal:
            print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._write("")
