"""A progress bar that leaves nothing behind: in a notebook's output, on a terminal, or nowhere."""

import sys
from typing import Any

from tqdm import tqdm


class _CellLine:
    """A file that shows its latest line in a cell. tqdm's own widget would stay in a saved notebook."""

    encoding = "utf-8"

    def __init__(self, ipython: Any) -> None:
        self._display = ipython.display.display({"text/plain": ""}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        self._display.update({"text/plain": text.strip()}, raw=True)


class Progress(tqdm):
    monitor_interval = 0  # no thread of its own

    def __init__(self, *, quiet: bool = False) -> None:
        ipython = sys.modules.get("IPython")
        in_cell = not quiet and ipython and hasattr(ipython.get_ipython(), "kernel")
        # With `disable=None`, tqdm keeps quiet on a stream that is not a terminal.
        super().__init__(
            file=_CellLine(ipython) if in_cell else sys.stderr,
            disable=quiet or None,
            leave=False,
            bar_format="{bar:24} {n}/{total_fmt} {desc} [{elapsed}]",
        )

    def show(self, done: int, total: int, text: str) -> None:
        self.n, self.total = done, total
        self.set_description_str(text)
