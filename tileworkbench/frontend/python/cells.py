"""Gives a function from a notebook its cell's name and line numbers.

IPython compiles a cell under a temporary file's name, without its leading blank lines, and under `%%time` or
`%%prun` it keeps no source at all.
"""

import linecache
import sys
from types import CodeType, FunctionType

from ...ir.location import TYPED_CELLS, register_cell

_UNKEPT = ("<timed exec>", "<string>")


def adopt(function: FunctionType) -> None:
    """Makes the latest cell of IPython's history that defines this function the function's file."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    code = function.__code__
    kept = linecache.cache.get(code.co_filename, ())
    in_memory = len(kept) == 4 and kept[1] is None and code.co_filename not in (*TYPED_CELLS, *_UNKEPT)
    if shell is None or not (in_memory or code.co_filename in _UNKEPT):
        return
    cached = "".join(linecache.getlines(code.co_filename)).rstrip()
    for number, typed in reversed(list(enumerate(shell.history_manager.input_hist_raw))):
        if code.co_name.strip("<>") not in typed:
            continue
        lines = typed.split("\n")
        skipped = next((i for i, line in enumerate(lines) if line.strip()[:2] not in ("", "%%")), 0)
        python = shell.transform_cell("\n".join(lines[skipped:]))
        if python.rstrip() == cached if in_memory else _defines(python, code):
            file = register_cell(f"cell {number}", typed, "\n" * skipped + python)
            function.__code__ = code.replace(co_filename=file, co_firstlineno=code.co_firstlineno + skipped)
            return


def _defines(source: str, function: CodeType) -> bool:
    try:
        pending = [compile(source, function.co_filename, "exec", dont_inherit=True)]
    except SyntaxError:  # the body of another magic, such as %%bash
        return False
    for code in pending:
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return any(code.replace(co_flags=function.co_flags) == function for code in pending)
