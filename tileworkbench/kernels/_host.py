"""What the host wrappers share: argument checks and the choice of row tiles."""

import torch

WIDEST_ROW = 32768
"""The most elements of a row that a block keeps in registers. Longer rows are read twice, in chunks."""

ROW_CHUNK = 4096


def power_of_two(n: int) -> int:
    """The smallest power of two that is at least `n`."""
    return 1 << max(n - 1, 0).bit_length()


def require(condition: bool, need: str, *tensors: torch.Tensor) -> None:
    """Raises ValueError, saying what is needed and which shapes were given."""
    if not condition:
        raise ValueError(f"{need}; got {', '.join(str(tuple(t.shape)) for t in tensors)}")


def rows_of(x: torch.Tensor) -> torch.Tensor:
    """`x` as a matrix whose rows run along its last axis."""
    require(x.ndim >= 1, "the input needs at least one axis", x)
    return x.reshape(x.shape[:-1].numel(), x.shape[-1])


def row_tile(columns: int) -> tuple[int, int]:
    """A tile of whole rows, with enough of them to give a block a worthwhile amount of work."""
    width = power_of_two(columns)
    return max(1, 2048 // width), width
