"""Tracebacks that show the user's code, and not the workbench's."""

import itertools
import os
import sys
import traceback
from types import FrameType, TracebackType
from typing import Any

import tileworkbench

from .report import CellFailed

_PACKAGE = os.path.dirname(tileworkbench.__file__) + os.sep


def without_our_frames(error: BaseException, shell: Any) -> BaseException:
    """The exception to raise for `error`, which IPython will show from the cell's own frame on."""
    if hasattr(error, "_render_traceback_"):
        return error
    frames = list(itertools.dropwhile(_is_ours, traceback.walk_tb(error.__traceback__)))
    if isinstance(error, TypeError | ValueError | KeyboardInterrupt):
        # A refused argument or an interrupt. Any other error in our code is a fault, and keeps its frames.
        frames = list(itertools.filterfalse(_is_ours, frames))
    if isinstance(error, KeyboardInterrupt):
        frames = list(itertools.filterfalse(_is_pythons, frames))
    if isinstance(error, SyntaxError) and not frames:
        # IPython lists every frame of a SyntaxError, so another exception stands in for it.
        lines = "".join(traceback.format_exception_only(error)).splitlines()
        error = CellFailed(f"{type(error).__name__}: {error}")
    else:
        kept = None
        for frame, line in reversed(frames):
            kept = TracebackType(kept, frame, frame.f_lasti, line)
        lines = shell.InteractiveTB.structured_traceback(type(error), error, kept, tb_offset=0)
    vars(error)["_render_traceback_"] = lambda: lines
    return error


def _is_ours(place: tuple[FrameType, int]) -> bool:
    return place[0].f_code.co_filename.startswith(_PACKAGE)


def _is_pythons(place: tuple[FrameType, int]) -> bool:
    return str(place[0].f_globals.get("__name__")).partition(".")[0] in sys.stdlib_module_names
