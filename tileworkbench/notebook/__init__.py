"""The `%%tile` cell and its report. `cell.run_cell` gives a script the same report with no IPython."""

from typing import Any


def load_ipython_extension(shell: Any) -> None:
    """Register `%%tile`. This is what `%load_ext tileworkbench` calls."""
    from . import magic  # imports IPython, which scripts and the Jupyter server do without

    magic.load(shell)
