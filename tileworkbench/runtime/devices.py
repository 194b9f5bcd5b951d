"""Which GPUs there are, and whether tile kernels can run on them."""

import contextlib
import functools
import importlib.util
import uuid
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..backends import ARCHITECTURES, BACKENDS, Backend
from .driver import api, call


def cuda_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    arch: str
    driver_version: int

    @property
    def backends(self) -> list[Backend]:
        """The back ends whose code this GPU and its driver can run, installed or not."""
        return [each for each in self._targeting if each.oldest_driver <= self.driver_version]

    @property
    def _targeting(self) -> list[Backend]:
        return [each for each in BACKENDS.values() if self.arch in each.architectures]

    @property
    def problem(self) -> str | None:
        """Why tile kernels cannot run here, as the start of a sentence."""
        if not self._targeting:
            first, *_, last = ARCHITECTURES
            return f"The {self.name} is {self.arch}, and tile kernels run on {first} to {last}"
        if not self.backends:
            needed = cuda_version(min(each.oldest_driver for each in self._targeting))
            supported = cuda_version(self.driver_version)
            return f"The driver supports CUDA {supported}, and tile kernels need {needed}"
        return None

    @functools.cached_property
    def uuid(self) -> str:
        """Its name in CUDA_VISIBLE_DEVICES."""
        raw = call("cuDeviceGetUuid", call("cuDeviceGet", self.index)).bytes
        return f"{'MIG' if 'MIG' in self.name else 'GPU'}-{uuid.UUID(bytes=bytes(raw))}"

    @functools.cached_property
    def exclusive(self) -> bool:
        """Whether only one process at a time may use it."""
        mode = api().CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_MODE
        return bool(call("cuDeviceGetAttribute", mode, call("cuDeviceGet", self.index)))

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
    """Where to put arrays: "cuda" given a GPU that a back end can serve, else "cpu" for the interpreter.

    >>> torch.zeros(4, device=tw.device()).device.type in ("cuda", "cpu")
    True
    """
    gpu = current_gpu()
    if gpu is None:
        return "cpu"
    if problem := gpu.problem or software_problem(gpu):
        warnings.warn(f"{problem}, so kernels run on the interpreter.", stacklevel=2)
        return "cpu"
    return "cuda"


def software_problem(gpu: Gpu) -> str | None:
    """What keeps a supported GPU from being used, as the start of a sentence."""
    if all(backend.missing() for backend in gpu.backends):
        return "There is a GPU but no compiler for it (`tileworkbench doctor` says what to install)"
    if importlib.util.find_spec("torch"):
        import torch

        if not torch.cuda.is_available():
            return f"There is a GPU, but torch {torch.__version__} cannot use it"
    return None
