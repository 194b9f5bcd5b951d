"""How deep regions may nest, and the room on Python's stack that walking them takes."""

import sys

MAX_NESTING = 600
"""How deep regions may nest in text or bytecode that is read."""

_FRAMES_PER_REGION, _OTHER_FRAMES = 8, 500


def make_room(depth: int) -> None:
    """Raises Python's recursion limit, for good, if IR that nests this deep needs it.

    Whatever makes such IR calls this, so that passes, printers and back ends may simply recurse.
    """
    needed = _OTHER_FRAMES + depth * _FRAMES_PER_REGION
    if needed > sys.getrecursionlimit():
        sys.setrecursionlimit(needed)
