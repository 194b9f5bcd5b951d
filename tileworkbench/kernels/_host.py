"""What the host wrappers share: argument checks and the choice of row tiles."""

from typing import Any

import torch

import tileworkbench.tile as ct
from tileworkbench.kernels._fitting import Choice, first_fitting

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


def by_rows(whole: ct.kernel, chunked: ct.kernel, args: tuple[Any, ...]) -> Choice:
    """The launch of `whole` on the rows of `args[0]`, or of `chunked` if a row does not fit in registers."""
    rows, width = len(args[0]), power_of_two(args[0].shape[1])
    height = max(1, 2048 // width)  # enough to give a block a worthwhile amount of work

    def choice(chunk: int | None) -> Choice:
        if chunk:
            return Choice((rows,), chunked, (*args, chunk))
        return Choice((ct.cdiv(rows, height),), whole, (*args, height, width))

    chunks = [ROW_CHUNK, ROW_CHUNK // 4]
    return first_fitting(choice, chunks if width > WIDEST_ROW else [None, *chunks])
