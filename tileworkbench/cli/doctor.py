"""`tileworkbench doctor`: what works here, and what to do about what does not."""

import importlib.metadata
import importlib.util
import os
import platform
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from .. import __version__, runtime, toolchain
from .. import tile as ct
from ..backends import BACKENDS
from ..compiler import check_installation
from ..ir.errors import TileError
from ..runtime import devices, driver
from ..toolchain import cache, nvrtc, process


class Result(NamedTuple):
    """A note is a limit of this machine; a problem is something to mend."""

    status: Literal["ok", "note", "PROBLEM"]
    finding: str
    advice: str = ""


def _driver() -> Iterator[Result]:
    if sys.platform == "darwin":
        yield Result(
            "note", "macOS has no CUDA.", "For a GPU, run JupyterLab on a Linux machine and connect to it."
        )
        return
    try:
        version = driver.call("cuDriverGetVersion")
    except ImportError:
        yield Result("PROBLEM", "cuda-bindings is not installed.", "Run: pip install cuda-bindings")
    except driver.CudaError as error:
        advice = "Check that nvidia-smi lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it."
        yield Result("note" if error.name == "CUDA_ERROR_NO_DEVICE" else "PROBLEM", str(error), advice)
    except RuntimeError:
        yield Result(
            "note",
            "No NVIDIA driver is installed.",
            "If there is an NVIDIA GPU, install driver 580 or later.",
        )
    else:
        finding = f"It supports CUDA {devices.cuda_version(version)}"
        if not (left_out := [name for name, each in BACKENDS.items() if version < each.oldest_driver]):
            yield Result("ok", f"{finding}.")
        else:
            yield Result(
                "PROBLEM" if len(left_out) == len(BACKENDS) else "note",
                f"{finding}, too old for the back end {' and '.join(left_out)}.",
                "Driver 580 or later serves every back end.",
            )


def _gpus() -> Iterator[Result]:
    if not devices.gpus():
        yield Result("note", "There is none, so kernels run on the interpreter.")
    for gpu in devices.gpus():
        if gpu.problem:
            yield Result("note", f"{gpu.problem}, so kernels run on the interpreter.")
        else:
            served = " and ".join(each.name for each in gpu.backends)
            yield Result("ok", f"cuda:{gpu.index} is {gpu.name} ({gpu.arch}), served by {served}.")
            if gpu.exclusive:
                yield Result("note", "It is in exclusive-process mode, so launches cannot be tried first.")


def _torch() -> Iterator[Result]:
    import torch

    if devices.gpus() and not torch.cuda.is_available():
        advice = "Install a CUDA build of torch, as pytorch.org describes."
        yield Result("PROBLEM", f"{torch.__version__} cannot use the GPU.", advice)
    else:
        yield Result("ok", torch.__version__)


def _toolchain() -> Iterator[Result]:
    if sys.platform == "darwin":
        yield Result("note", "NVIDIA has none for macOS: there is IR and bytecode, but no PTX or SASS.")
        return
    gpu = next((gpu for gpu in devices.gpus() if not gpu.problem), None)
    usable = gpu.backends if gpu else list(BACKENDS.values())
    for backend in BACKENDS.values():
        if missing := backend.missing():
            status: Any = "PROBLEM" if all(each.missing() for each in usable) else "note"
            yield Result(status, *missing.split("\n", 1))
        elif backend.name == "tileiras":
            yield from _tileiras(gpu.arch if gpu and backend in usable else "sm_90")
        else:
            yield Result("ok", "NVRTC {}.{} compiles for the back end cuda.".format(*nvrtc.version()))
    if nvdisasm := toolchain.find_program("nvdisasm"):
        process.run([nvdisasm, "--version"], timeout=30)
        yield Result("ok", f"nvdisasm at {nvdisasm} shows SASS.")
    else:
        yield Result(
            "PROBLEM", "nvdisasm is missing, so there is no SASS.", "Run: pip install nvidia-cuda-nvdisasm"
        )


def _tileiras(arch: str) -> Iterator[Result]:
    assembler = toolchain.find_assembler()
    check_installation(arch, assembler.newest_version)
    yield Result("ok", f"tileiras {assembler.release} at {assembler.path} assembles for {arch}.")
    if home := os.environ.get("CUDA_HOME"):
        yield Result("ok", f"CUDA_HOME ({home}) is hidden from it, so an older toolkit there does no harm.")


def _cache() -> Iterator[Result]:
    folder = cache.directory()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        advice = "Set TILEWORKBENCH_CACHE_DIR to a folder that you can write to."
        yield Result("PROBLEM", f"{folder} cannot be written ({error.strerror}).", advice)
    else:
        yield Result("ok", str(folder))


def _extension() -> Iterator[Result]:
    if not importlib.util.find_spec("jupyterlab"):
        yield Result("PROBLEM", "JupyterLab is not installed.", "Run: pip install jupyterlab")
        return
    from jupyter_core.paths import jupyter_path

    folders = [Path(root) for root in jupyter_path("labextensions")]
    for name in ("tileworkbench-lab", "anywidget"):
        package = name.removesuffix("-lab")
        if any((folder / name / "package.json").is_file() for folder in folders):
            yield Result("ok", f"JupyterLab {importlib.metadata.version('jupyterlab')} finds {name}.")
        else:
            advice = (
                f"Reinstall {package} with pip, in the environment that runs JupyterLab, then restart Lab."
            )
            yield Result("PROBLEM", f"JupyterLab does not find {name}.", advice)


@runtime.Kernel
def _increment(x: Any) -> None:
    ct.store(x, (0,), ct.load(x, (0,), (16,)) + 1)


def _kernel() -> Iterator[Result]:
    import torch

    gpu = devices.current_gpu()
    on_gpu = gpu and not gpu.problem and not devices.software_problem(gpu)
    x = torch.zeros(16, device="cuda" if on_gpu else "cpu")
    with runtime.guarded():
        runtime.launch(None, (1,), _increment, (x,))
    where = "the GPU" if on_gpu else "the interpreter"
    if x.tolist() == [1] * 16:
        yield Result("ok", f"A test kernel ran on {where}.")
    else:
        yield Result("PROBLEM", f"A test kernel gave a wrong result on {where}.", "Please report this.")


_CHECKS: dict[str, Callable[[], Iterator[Result]]] = {
    "driver": _driver,
    "GPU": _gpus,
    "torch": _torch,
    "toolchain": _toolchain,
    "cache": _cache,
    "extension": _extension,
    "kernel": _kernel,
}


def _results(check: Callable[[], Iterator[Result]]) -> Iterator[Result]:
    try:
        yield from check()
    except TileError as error:
        yield Result("PROBLEM", *error.message.split("\n", 1))
    except Exception as error:
        yield Result("PROBLEM", f"{type(error).__name__}: {error}", "Mend the problems above, or reinstall.")


def main() -> int:
    """Prints the report. The status is 1 if there is something to mend."""
    print(f"tileworkbench {__version__}, Python {platform.python_version()}, {platform.platform(terse=True)}")
    problems = 0
    for name, check in _CHECKS.items():
        for status, finding, advice in _results(check):
            print(
                f"{status:<8}{name:<11}{finding}",
                *(" " * 19 + line for line in advice.splitlines()),
                sep="\n",
            )
            problems += status == "PROBLEM"
    return int(problems > 0)
