"""Keeps kernels that print without end from flooding a cell's output. What host code prints is left alone."""

import contextlib
import io
import sys
from typing import TextIO

from tileworkbench import runtime

MOST_LINES, MOST_CHARACTERS = 1000, 200_000


class _Limited(io.TextIOBase):
    """Passes on the first lines that it is given, and then one that says so."""

    def __init__(self) -> None:
        self.target: TextIO = sys.stdout
        self._lines, self._characters, self._full = MOST_LINES, MOST_CHARACTERS, False

    def write(self, text: str) -> int:
        if not self._full:
            kept = "".join(text[: self._characters].splitlines(keepends=True)[: self._lines])
            self._lines -= kept.count("\n")
            self._characters -= len(kept)
            if len(kept) < len(text):
                self._full = True
                kept += (
                    "\n" * (kept[-1:] not in "\n")
                    + "… the rest of what this cell's kernels print is left out.\n"
                )
            self.target.write(kept)
        return len(text)


class PrintLimit(runtime.Observer):
    def __init__(self) -> None:
        self._output, self._redirect = _Limited(), contextlib.ExitStack()

    def before(self, launch: runtime.Launch) -> None:
        if launch.compilation.prints:
            self._output.target = sys.stdout
            self._redirect.enter_context(contextlib.redirect_stdout(self._output))

    def after(self, launch: runtime.Launch) -> None:
        self._redirect.close()

    def failed(self, launch: runtime.Launch, error: BaseException) -> None:
        self._redirect.close()
