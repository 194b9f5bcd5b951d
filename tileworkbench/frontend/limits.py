"""Limits far above real kernels, past which the front end refuses at once rather than hang."""

from ..ir.errors import TileValueError

CALL_DEPTH = 200
"""Nested calls, recursive ones included."""

UNROLLED_ITEMS = 4096
"""Items of one `static_iter`."""

EXPANSIONS = 20_000
"""Inlined calls plus unrolled iterations in one kernel."""

TILE_ELEMENTS = 1 << 22
"""Elements of one tile."""

LENGTH = 1 << 22
"""Items of one tuple, or characters of one string."""


def check_length(length: int) -> None:
    """Call it before making a tuple or a string from others."""
    if length > LENGTH:
        raise TileValueError(f"This tuple or string would be over the limit of {LENGTH:,} items")
