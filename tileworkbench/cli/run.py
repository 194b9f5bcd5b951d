"""`tileworkbench run`: a script written for cuTile, on our compiler."""

import os
import runpy
import shlex
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

from ..ir.errors import TileError
from ..runtime import emulation
from ..tile.alias import as_cuda_tile

_PACKAGE = str(Path(__file__).parent.parent) + os.sep
_FOR_CHILDREN = str(Path(__file__).with_name("children"))
"""A child process lacks our `sys.modules`. It gets `sys.path` from multiprocessing, and else PYTHONPATH."""


def main(script: Path, args: Sequence[str], *, planning: bool, emulate_cuda: bool = False) -> int:
    if not script.is_file():
        print(
            f"tileworkbench run: there is no file {script}; give the path of a Python script.",
            file=sys.stderr,
        )
        return 2
    if not planning:
        os.environ["TILEWORKBENCH_PLANNING"] = "0"
    sys.argv = [str(script), *args]
    sys.path[:0] = str(script.resolve().parent), _FOR_CHILDREN
    if emulate_cuda:
        print(f"tileworkbench run: {emulation.LABEL}", file=sys.stderr)
    path = os.pathsep.join(filter(None, [_FOR_CHILDREN, os.environ.get("PYTHONPATH")]))
    with (
        as_cuda_tile(),
        emulation.emulated_cuda(enabled=emulate_cuda),
        mock.patch.dict(os.environ, PYTHONPATH=path),
    ):
        try:
            runpy.run_path(os.path.abspath(script), run_name="__main__")
        except Exception as error:
            _report(error)
            if not emulate_cuda and emulation.would_help(error):
                print(
                    "With no GPU, try: tileworkbench run --emulate-cuda",
                    shlex.quote(str(script)),
                    file=sys.stderr,
                )
            return 1
    return 0


def _report(error: Exception) -> None:
    """Prints the traceback from the script's first frame; for a kernel's error, without the compiler's."""
    report = traceback.TracebackException.from_exception(error)
    stack = report.stack
    while stack and (
        stack[0].filename.startswith(_PACKAGE) or stack[0].filename == runpy.run_path.__code__.co_filename
    ):
        del stack[0]
    if isinstance(error, TileError):
        stack[:] = [frame for frame in stack if not frame.filename.startswith(_PACKAGE)]
        heading = ["Traceback (most recent call last):\n", *stack.format()]
        print(*heading, f"{type(error).__name__}: {error}", sep="", file=sys.stderr)
    else:
        print(*report.format(), sep="", end="", file=sys.stderr)
