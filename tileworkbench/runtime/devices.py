"""Which GPUs there are, and whether tile kernels can run on them."""

import contextlib
import functools
import importlib.util
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .. import toolchain
from .driver import api, call

OLDEST_DRIVER = 13000
"""CUDA 13.0, which is driver 580."""


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    arch: str
    driver_version: int

    @property
    def problem(self) -> str | None:
        """Why tile kernels cannot run here, as the start of a sentence."""
        if self.arch not in toolchain.ARCHITECTURES:
            first, *_, last = toolchain.ARCHITECTURES
            return f"The {self.name} is {self.arch}, and tile kernels run on {first} to {last}"
        if self.driver_version < OLDEST_DRIVER:
            return (
                f"The driver supports CUDA {self.cuda_version}, and tile kernels need driver 580 (CUDA 13.0)"
            )
        return None

    @property
    def cuda_version(self) -> str:
        return f"{self.driver_version // 1000}.{self.driver_version % 1000 // 10}"

    @functools.cached_property
    def _primary_context(self) -> Any:
        return call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", self.index))

    @contextlib.contextmanager
    def current(self, stream: int = 0) -> Iterator[None]:
        """Makes the context in which `stream` runs on this GPU current."""
        status, context = api().cuStreamGetCtx(stream)
        is_default = stream <= 2  # the null, legacy and per-thread streams mean one of the current context
        if status and not is_default:
            raise ValueError(f"{stream:#x} is not a CUDA stream ({status.name}).")
        if status:  # a new thread, which CUDA's runtime would leave with the first GPU's context too
            context = self._primary_context
            if self.index == 0:
                call("cuCtxSetCurrent", context)
        call("cuCtxPushCurrent", context)
        try:
            if (index := int(call("cuCtxGetDevice"))) != self.index:
                if not is_default:
                    raise ValueError(
                        f"The stream is on cuda:{index} but the arrays are on cuda:{self.index}: "
                        "pass a stream of their device, or None."
                    )
                call("cuCtxSetCurrent", self._primary_context)
            yield
        finally:
            api().cuCtxPopCurrent()


@functools.cache
def gpus() -> tuple[Gpu, ...]:
    """Empty where there is no driver, no GPU, or no cuda-python."""
    try:
        return tuple(map(_describe, range(call("cuDeviceGetCount"))))
    except (ImportError, RuntimeError):
        return ()


def _describe(index: int) -> Gpu:
    handle, attributes = call("cuDeviceGet", index), api().CUdevice_attribute
    major = call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle)
    minor = call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle)
    name = call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode()
    return Gpu(index, name, f"sm_{major}{minor}", call("cuDriverGetVersion"))


def gpu_at(index: int) -> Gpu:
    if index >= len(gpus()):
        raise RuntimeError(
            f"cuda-python cannot see cuda:{index}; run `tileworkbench doctor` to find out why."
        )
    return gpus()[index]


def gpu_of(place: str | None) -> Gpu:
    """The GPU that torch calls `place`. None, the place of a launch with no arrays, is the current one."""
    return gpu_at(int(place.removeprefix("cuda:"))) if place else current_gpu() or gpu_at(0)


def current_gpu() -> Gpu | None:
    """The GPU of this thread's context, else the first."""
    if not gpus():
        return None
    status, index = api().cuCtxGetDevice()
    return gpus()[0 if status else int(index)]


def device() -> str:
    """Where to put arrays: "cuda" given a supported GPU and the toolchain, else "cpu" for the interpreter.

    >>> torch.zeros(4, device=tw.device()).device.type in ("cuda", "cpu")
    True
    """
    gpu = current_gpu()
    if gpu is None:
        return "cpu"
    if problem := gpu.problem or software_problem():
        warnings.warn(f"{problem}, so kernels run on the interpreter.", stacklevel=2)
        return "cpu"
    return "cuda"


def software_problem() -> str | None:
    """What keeps a supported GPU from being used, as the start of a sentence."""
    if not toolchain.available():
        return "There is a GPU but no working tileiras (`tileworkbench doctor` says what to install)"
    if importlib.util.find_spec("torch"):
        import torch

        if not torch.cuda.is_available():
            return f"There is a GPU, but torch {torch.__version__} cannot use it"
    return None
