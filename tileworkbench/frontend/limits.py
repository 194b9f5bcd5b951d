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

NESTING = 500
"""Run-time branches and loops inside one another. Passes may add a few levels."""

SIZE = 1 << 20
"""Items of a tuple, dict or dataclass, nested ones included; characters of a string; bits of an integer."""


def check_size(size: int) -> None:
    if size > SIZE:
        raise TileValueError(
            f"This constant is too large: it is over the limit of {SIZE:,} items, characters or bits"
        )
