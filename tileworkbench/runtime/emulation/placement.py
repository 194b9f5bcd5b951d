"""Makes on the CPU the tensors that a script asks for on a GPU, and remembers which those are.

The script is told that they are on cuda:0, and moving one to or from there copies it, as it would. torch and
the workbench are told the truth.
"""

import contextlib
import sys
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device

from ..arguments import arrays_in
from ..scopes import current_scope
from .tensor_types import device_and_dtype

GPU = torch.device("cuda", 0)
_ANSWERS = {
    torch.Tensor.device.__get__: GPU,
    torch.Tensor.is_cuda.__get__: True,
    torch.Tensor.is_cpu.__get__: False,
    torch.Tensor.get_device: 0,
}
_emulated: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()


def is_script(frame: FrameType) -> bool:
    """Whether a frame is the user's, and so to be told that there is a GPU."""
    while frame.f_code.co_name == "__torch_function__" and frame.f_back:  # another mode, passing the call on
        frame = frame.f_back
    return frame.f_globals.get("__name__", "").partition(".")[0] not in ("torch", "tileworkbench")


def means_gpu(device: Any) -> bool:
    if type(device) is not int and not isinstance(device, str | torch.device):
        return False
    device = torch.device("cuda", device) if type(device) is int else torch.device(device)
    if device.type == "cuda" and device.index:
        raise RuntimeError(f"The emulation of CUDA has one GPU, so there is no {device}.")
    return device.type == "cuda"


def _storages(value: Any) -> Iterator[torch.UntypedStorage]:
    for _, array in arrays_in(value):
        if isinstance(array, torch.Tensor):
            with contextlib.suppress(RuntimeError):  # sparse tensors and the wrappers of vmap have none
                yield array.untyped_storage()


def _is_emulated(value: Any) -> bool:
    return any(storage in _emulated for storage in _storages(value))


def _marked(result: Any) -> Any:
    _emulated.update(_storages(result))
    return result


def load(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    if means_gpu(map_location):
        return _marked(torch.load(f, "cpu", *args, **kwargs))
    return torch.load(f, map_location, *args, **kwargs)


def _made_out_of_sight() -> bool:
    """Autograd's gradients and the workbench's copies are made where they cannot be marked."""
    return torch._C._current_graph_task_id() >= 0 or current_scope().hidden


class _Placement(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func in _ANSWERS:
            pretends = is_script(sys._getframe(1)) and (_is_emulated(args) or _made_out_of_sight())
            return _ANSWERS[func] if pretends else func(*args, **kwargs)
        if func in _MOVES:
            return _MOVES[func](*args, **kwargs)
        if func in (torch.device, torch._C._nn._parse_to):
            return func(*args, **kwargs)
        kwargs.pop("pin_memory", None)
        device = kwargs.get("device")
        if device is None and func in _device._device_constructors():
            device = _device.CURRENT_DEVICE
        if means_gpu(device):
            result = func(*args, **kwargs | {"device": "cpu"})
            shares = func in (torch.as_tensor, torch.asarray) and not _is_emulated(result)
            return _marked(result.clone() if shares else result)
        inherits = device is None and _is_emulated((args, kwargs))
        before = set(_storages((args, kwargs))) if inherits else set()
        result = func(*args, **kwargs)
        if inherits:  # `host.copy_(x)` returns a tensor that stays where it was
            _emulated.update(set(_storages(result)) - before)
        return result


def _to(tensor: torch.Tensor, *args: Any, copy: bool = False, **kwargs: Any) -> torch.Tensor:
    like = next((each for each in (*args[:1], kwargs.get("other")) if isinstance(each, torch.Tensor)), None)
    if args and type(args[0]) is int:
        args = (torch.device("cuda", args[0]), *args[1:])
    device, dtype, _, memory_format = torch._C._nn._parse_to(*args, **kwargs)
    there = _is_emulated(tensor)
    to_gpu = _is_emulated(like) if like is not None else there if device is None else means_gpu(device)
    result = tensor.to(
        device="cpu" if to_gpu else device,
        dtype=dtype,
        copy=copy or to_gpu != there,
        memory_format=memory_format or torch.preserve_format,
    )
    return _marked(result) if to_gpu else result


def _cuda(
    tensor: torch.Tensor, device: Any = None, non_blocking: bool = False, **kwargs: Any
) -> torch.Tensor:
    return _to(tensor, GPU if device is None else device, **kwargs)


def _type(tensor: torch.Tensor, dtype: Any = None, non_blocking: bool = False) -> torch.Tensor | str:
    if dtype is None:
        return tensor.type().replace("torch.", "torch.cuda.") if _is_emulated(tensor) else tensor.type()
    return _to(tensor, dtype) if isinstance(dtype, torch.dtype) else _to(tensor, *device_and_dtype(dtype))


_MOVES: dict[Any, Any] = {
    torch.Tensor.type: _type,
    torch.Tensor.type_as: lambda tensor, other: _to(tensor, other),
    torch.Tensor.to: _to,
    torch.Tensor.cuda: _cuda,
    torch.Tensor.cpu: lambda tensor, **kwargs: _to(tensor, "cpu", **kwargs),
    torch.Tensor.pin_memory: lambda tensor, device=None: tensor.clone(),
    torch.Tensor.record_stream: lambda tensor, stream: None,
}


@contextlib.contextmanager
def on_the_cpu() -> Iterator[None]:
    run_backward = torch.autograd._engine_run_backward

    def backward(*args: Any, **kwargs: Any) -> Any:
        with _Placement():  # torch suspends a mode inside the functions that it intercepts, such as backward
            return run_backward(*args, **kwargs)

    with mock.patch.object(torch.autograd, "_engine_run_backward", backward), _Placement():
        yield
