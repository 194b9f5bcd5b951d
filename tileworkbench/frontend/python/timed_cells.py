"""Recovers the source of functions defined under `%%time` or `%%prun`, which IPython does not register."""

import linecache
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType


def register(function: FunctionType) -> None:
    """Makes the cell of IPython's history that compiles to this function the function's file."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None:
        return
    code = function.__code__
    for number, cell in reversed(list(enumerate(shell.history_manager.input_hist_raw))):
        while cell.lstrip().startswith("%%"):
            cell = cell.lstrip().partition("\n")[2]
            source = shell.transform_cell(cell)
            if any(other.replace(co_flags=code.co_flags) == code for other in _functions(source, code)):
                file = f"<body of cell {number}>"
                linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
                function.__code__ = code.replace(co_filename=file)
                return


def _functions(source: str, like: CodeType) -> Iterator[CodeType]:
    """The functions in `source` that have the name of `like`."""
    try:
        pending = [compile(source, like.co_filename, "exec", dont_inherit=True)]
    except SyntaxError:  # the body of another magic, such as %%bash
        return
    for code in pending:
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        if code.co_name == like.co_name:
            yield code
