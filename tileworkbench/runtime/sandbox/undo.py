"""Finds what a callable changes in place, so that it can be run again and again without a trace."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ..arguments import arrays_in
from ..arrays import is_tensor
from ..scopes import observe
from .runs import same_random_state
from .snapshot import Snapshot, storage_span

DEEPEST_CALL = 3
"""How far to follow the functions that a callable names, looking for arrays that torch never sees."""


@contextlib.contextmanager
def undoing(function: Callable[..., Any]) -> Iterator[Snapshot]:
    """Saves the arrays that `function` touches when it is called inside the block, and undoes its changes.

    After the block the snapshot holds only what changed, so restoring it again is cheap.
    """
    snapshot = Snapshot()
    watcher = _watcher()(snapshot)
    for value in _named_values(function, DEEPEST_CALL):
        watcher.save([array for _, array in arrays_in(value) if not is_tensor(array)])
    try:
        with eagerly(), same_random_state(), observe(lambda launch: watcher.save(launch.args)), watcher:
            yield snapshot
    finally:
        snapshot.forget_unchanged()
        snapshot.restore()


def changes_of(function: Callable[[], Any]) -> Snapshot:
    """Calls `function` once, leaving no trace. Returns the snapshot that undoes a further call."""
    with undoing(function) as snapshot:
        function()
    return snapshot


def eagerly() -> contextlib.AbstractContextManager[Any]:
    """Runs `torch.compile`d functions as plain Python, so that watching them does not recompile them."""
    if "torch._dynamo" not in sys.modules:
        return contextlib.nullcontext()
    return sys.modules["torch"].compiler.set_stance("force_eager")


@functools.cache
def _watcher() -> type[Any]:
    import torch

    class Watcher(torch.overrides.TorchFunctionMode):
        """Saves each tensor that is older than the call, before torch or a launch first touches it."""

        def __init__(self, snapshot: Snapshot) -> None:
            self.snapshot = snapshot
            self.young: set[range] = set()
            self.old: set[range] = {range(0)}

        def save(self, values: Any) -> None:
            with torch._C.DisableTorchFunction():
                for _, array in arrays_in(values):
                    memory = storage_span(array) if is_tensor(array) else range(0)
                    if memory not in self.young:
                        self.old.add(memory)
                        self.snapshot.add(array)

        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            self.save((args, kwargs))
            result = func(*args, **(kwargs or {}))
            self.young |= {storage_span(a) for _, a in arrays_in(result) if is_tensor(a)} - self.old
            return result

    return Watcher


def _named_values(function: Any, depth: int) -> Iterator[Any]:
    """What a function can reach by name: its defaults, closure and globals, and theirs in turn."""
    if isinstance(function, functools.partial):
        values = [function.func, function.args, function.keywords]
    elif inspect.isfunction(function):
        values = [function.__defaults__, *(function.__globals__.get(n) for n in function.__code__.co_names)]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # a cell that is not bound yet
                values.append(cell.cell_contents)
    else:
        return
    for value in values:
        if not isinstance(value, type) and not inspect.ismodule(value):
            yield value
            if depth:
                yield from _named_values(value, depth - 1)
