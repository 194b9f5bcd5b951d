"""torch's older way to name a dtype and a device at once, as in `torch.cuda.FloatTensor`."""

from typing import Any

import torch


class _GpuTensorType(type):
    dtype: torch.dtype

    def __call__(cls, *args: Any, device: Any = None) -> torch.Tensor:
        return getattr(torch, cls.__name__)(*args).cuda(device)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.type() == f"torch.cuda.{cls.__name__}"


GPU_TYPES = {
    name: _GpuTensorType(name, (), {"__module__": "torch.cuda", "dtype": kind.dtype, "is_cuda": True})
    for name, kind in vars(torch.cuda).items()
    if isinstance(kind, type(torch.FloatTensor))
}


def device_and_dtype(kind: Any) -> tuple[str, torch.dtype]:
    """What a tensor type, or its name, stands for."""
    name = kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"
    on_cpu = name.replace("torch.cuda.", "torch.")
    with torch._C.DisableTorchFunction():
        return "cpu" if on_cpu == name else "cuda", torch.empty(0).type(on_cpu).dtype


def set_default_tensor_type(kind: Any) -> None:
    device, dtype = device_and_dtype(kind)
    torch.set_default_dtype(dtype)
    torch.set_default_device(None if device == "cpu" else device)
