"""The CUDA driver through cuda-python, loaded on first use, with failures raised as exceptions."""

import ctypes
import functools
from typing import Any


class CudaError(RuntimeError):
    """A call to the driver failed. `name` is the status, such as CUDA_ERROR_ILLEGAL_ADDRESS."""

    def __init__(self, call: str, name: str) -> None:
        super().__init__(call, name)
        self.call = call
        self.name = name

    def __str__(self) -> str:
        advice = (
            " An earlier kernel has broken CUDA for this process: restart it, and run that kernel under "
            "tw.debug or in a %%tile cell."
        )
        return f"{self.call} failed with {self.name}.{advice if self.name in FAULTS else ''}"


FAULTS = {
    "CUDA_ERROR_ILLEGAL_ADDRESS": "reached an address outside its arrays",
    "CUDA_ERROR_MISALIGNED_ADDRESS": "reached a misaligned address",
    "CUDA_ERROR_ASSERT": "failed an assertion",
    "CUDA_ERROR_LAUNCH_FAILED": "stopped with an error",
    "CUDA_ERROR_ILLEGAL_INSTRUCTION": "gave the hardware an invalid operation",
    "CUDA_ERROR_LAUNCH_TIMEOUT": "was stopped by the display's watchdog",
}
"""The statuses after which a process cannot use the GPU again, and what the kernel did."""


@functools.cache
def api() -> Any:
    """The module `cuda.bindings.driver`, initialised."""
    from cuda.bindings import driver

    if status := driver.cuInit(0)[0]:
        raise CudaError("cuInit", status.name)
    return driver


def call(name: str, *args: Any) -> Any:
    """Calls the driver, and returns what it gave back besides its status."""
    status, *results = getattr(api(), name)(*args)
    if status:
        raise CudaError(name, status.name)
    return results[0] if results else None


@functools.cache
def installed() -> bool:
    """Whether the machine has a driver. Unlike `api`, this leaves CUDA_VISIBLE_DEVICES open to change."""
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False
