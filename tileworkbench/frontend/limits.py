"""Limits far above real kernels, past which the front end refuses at once rather than hang."""

CALL_DEPTH = 200
"""Nested calls, recursive ones included."""

UNROLLED_ITEMS = 4096
"""Items of one `static_iter`."""

EXPANSIONS = 20_000
"""Inlined calls plus unrolled iterations in one kernel."""

TILE_ELEMENTS = 1 << 22
"""Elements of one tile."""
