"""Runs that leave no trace: unseen, silent, and on copies."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..kernel import Kernel
from ..launcher import launch, prepare
from ..records import Launch
from ..scopes import hidden
from . import poisoning
from .copies import copy
from .muting import muted


@contextlib.contextmanager
def same_random_state() -> Iterator[None]:
    import torch

    with torch.random.fork_rng([torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
        yield


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Hides launches from observers and the history, drops prints, and puts torch's random state back."""
    with hidden(), muted(), same_random_state():
        yield


def run(
    kernel: Kernel,
    grid: Sequence[int],
    args: Sequence[Any],
    *,
    poison: Iterable[str] | Callable[[Launch], Iterable[str]] = (),
    to_host: bool = False,
) -> Launch:
    """Runs a kernel on copies of `args`, isolated. The launch that is returned has the results in `tensors`.

    `poison` names the arrays to poison first, or finds them from the launch. Inside `guarded`, the run is
    tried in the worker as any other is.
    """
    this = prepare(kernel, grid, copy(args, to_host=to_host) if isinstance(args, tuple | list) else args)
    with isolated():
        for name in poison(this) if callable(poison) else poison:
            poisoning.poison(this.tensors[name])
        launch(None, this.grid, kernel, this.args)
    return this
