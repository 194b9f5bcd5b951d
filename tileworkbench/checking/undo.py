"""Finds what a callable changes in place, so that it can be run again and again without a trace."""

import contextlib
import functools
import inspect
import io
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from tileworkbench import runtime
from tileworkbench.checking.tensors import arrays_in, as_tensor

DEEPEST_CALL = 3
"""How far to follow the functions that a callable names, looking for arrays that torch never sees."""


class Snapshot:
    """The contents of some arrays, to be put back later. A tensor's whole storage is kept."""

    def __init__(self) -> None:
        self.devices: set[str] = set()
        self.addresses: set[int] = set()
        """Where each array that was ever added starts."""
        self._saved: dict[object, tuple[Any, Any]] = {}
        self._leaves: dict[int, tuple[torch.Tensor, torch.Tensor | None]] = {}

    def add(self, array: Any) -> None:
        if isinstance(array, np.ndarray):
            self.addresses.add(array.ctypes.data)
            if array.flags.writeable and id(array) not in self._saved:
                self._saved[id(array)] = array, array.copy()
            return
        tensor = array if isinstance(array, torch.Tensor) else as_tensor(array)
        key = _storage_key(tensor)
        self.devices.add(str(tensor.device))
        if key is not None:
            self.addresses.add(tensor.data_ptr())
        if key is not None and key not in self._saved:
            raw = as_tensor(tensor.untyped_storage())
            self._saved[key] = raw, raw.clone()
        if tensor.requires_grad and tensor.is_leaf and id(tensor) not in self._leaves:
            self._leaves[id(tensor)] = tensor, tensor.grad
            if tensor.grad is not None:
                self.add(tensor.grad)

    def forget_unchanged(self) -> None:
        self._saved = {key: pair for key, pair in self._saved.items() if not _equal(*pair)}

    def restore(self) -> None:
        # Of two overlapping arrays, the one saved first holds the older contents.
        for array, contents in reversed(self._saved.values()):
            array[...] = contents
        for leaf, grad in self._leaves.values():
            leaf.grad = grad


def _equal(array: Any, contents: Any) -> bool:
    return (
        array.tobytes() == contents.tobytes()
        if isinstance(array, np.ndarray)
        else torch.equal(array, contents)
    )


def _storage_key(tensor: torch.Tensor) -> tuple[torch.device, int] | None:
    try:
        address = tensor.untyped_storage().data_ptr()
    except RuntimeError:  # sparse tensors and the wrappers of vmap have no memory of their own
        return None
    return (tensor.device, address) if address else None


class _Watcher(TorchFunctionMode):
    """Saves each tensor that is older than the call, before torch or a launcher first touches it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.young: set[object] = set()
        self.old: set[object] = set()

    def save(self, values: Any) -> None:
        with torch._C.DisableTorchFunction():
            for _, array in arrays_in(values):
                key = _storage_key(array) if isinstance(array, torch.Tensor) else None
                if key is None or key not in self.young:
                    self.old.add(key)
                    self.snapshot.add(array)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.save((args, kwargs))
        result = func(*args, **(kwargs or {}))
        made = {_storage_key(array) for _, array in arrays_in(result) if isinstance(array, torch.Tensor)}
        self.young |= made - self.old
        return result


def required_parameters(function: Callable[..., Any]) -> list[str]:
    """The parameters that a call must fill; "*" stands for positional ones that have no names."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # torch's own functions publish no signature
        return ["*"]
    fixed = [
        p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    return fixed or ["*" for p in parameters if p.kind is p.VAR_POSITIONAL][:1]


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


def silenced() -> contextlib.AbstractContextManager[Any]:
    """Drops what a repeated run prints."""
    return contextlib.redirect_stdout(io.StringIO())


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """Runs `torch.compile`d functions as plain Python, so that watching them does not recompile them."""
    with (
        torch.compiler.set_stance("force_eager")
        if "torch._dynamo" in sys.modules
        else contextlib.nullcontext()
    ):
        yield


@contextlib.contextmanager
def same_random_state() -> Iterator[None]:
    with torch.random.fork_rng([torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
        yield


@contextlib.contextmanager
def watching(function: Callable[..., Any]) -> Iterator[Snapshot]:
    """Saves the arrays that `function` touches when it is called inside the block, and undoes its changes.

    After the block the snapshot holds only what changed, so restoring it again is cheap.
    """
    watcher = _Watcher(Snapshot())
    for value in _named_values(function, DEEPEST_CALL):
        watcher.save([array for _, array in arrays_in(value) if not isinstance(array, torch.Tensor)])
    try:
        with (
            eagerly(),
            same_random_state(),
            runtime.observe(lambda launch: watcher.save(launch.args)),
            watcher,
        ):
            yield watcher.snapshot
    finally:
        watcher.snapshot.forget_unchanged()
        watcher.snapshot.restore()


def changes_of(function: Callable[[], Any]) -> Snapshot:
    """Calls `function` once, leaving no trace. Returns the snapshot that undoes a further call."""
    with watching(function) as snapshot:
        function()
    return snapshot
