"""A pretend GPU for torch, so that a script written for CUDA runs on the interpreter."""

import contextlib
import re
from collections.abc import Iterator

LABEL = "CUDA is emulated. Kernels run on the CPU interpreter, and no time says anything about a GPU."
_NO_CUDA = re.compile("not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|dummy base class", re.IGNORECASE)


@contextlib.contextmanager
def emulated_cuda(*, enabled: bool = True) -> Iterator[None]:
    """Inside the block, tensors meant for "cuda" are made on the CPU, and `torch.cuda` has one device."""
    if not enabled:
        yield
        return
    from . import placement, torch_cuda  # these load torch, which takes seconds

    with torch_cuda.patched(), placement.on_the_cpu():
        yield


def would_help(error: BaseException) -> bool:
    """Whether `error` is torch's complaint that it has no GPU."""
    return bool(_NO_CUDA.search(str(error)))
