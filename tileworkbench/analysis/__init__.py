"""Read-only facts about a function's values: constants, divisibility, ranges and aliasing."""
