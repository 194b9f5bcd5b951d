"""Launches the cubins of an exported package, with torch and cuda-bindings alone."""

import contextlib
import ctypes
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch

from . import signatures
from .dry_run import substitute
from .names import identity
from .signatures import MOST_BLOCKS

MANIFEST = "kernels.json"
"""For each kernel, its variants: a cubin with its target, hints, options, signature and launch shape."""
DEFAULT_OPTIONS = {"backend": None, "fast_math": False}

Variant = dict[str, Any]
_CTYPES = {
    "bool": ctypes.c_int32,
    "int32": ctypes.c_int32,
    "int64": ctypes.c_int64,
    "float32": ctypes.c_float,
}
_options = ContextVar("options", default=tuple(DEFAULT_OPTIONS.items()))


class NotExported(LookupError):
    """A launch for which the package has no cubin."""


class Kernel:
    """Stands for `@ct.kernel`. Its function is never run; it only names the cubins."""

    def __new__(cls, function: Callable[..., Any] | None = None, /, **hints: Any) -> Any:
        return functools.partial(cls, **hints) if function is None else super().__new__(cls)

    def __init__(self, function: Any = None, /, **hints: Any) -> None:
        self.__qualname__ = function.__qualname__
        self.function, self.name, self.hints = function, identity(function), {"opt_level": 3} | hints
        self._variants: dict[Any, Kernel] = {}

    def replace_hints(self, **hints: Any) -> "Kernel":
        if (key := tuple(hints.items())) not in self._variants:
            self._variants[key] = Kernel(self.function, **self.hints | hints)
        return self._variants[key]

    def hints_on(self, arch: str) -> dict[str, int]:
        chosen = {name: h.select(arch) if hasattr(h, "select") else h for name, h in self.hints.items()}
        return {name: hint for name, hint in chosen.items() if hint is not None}


@contextlib.contextmanager
def compile_options(**options: Any) -> Iterator[None]:
    """Chooses among cubins of one signature that were exported with different options."""
    token = _options.set(tuple((name, options.get(name, old)) for name, old in _options.get()))
    try:
        yield
    finally:
        _options.reset(token)


@functools.cache
def _driver() -> Any:
    from cuda.bindings import driver

    return driver


def _call(name: str, *args: Any) -> Any:
    status, *results = getattr(_driver(), name)(*args)
    if status:
        raise RuntimeError(f"{name} failed with {status.name}.")
    return results[0] if results else None


@functools.cache
def _gpu(index: int) -> tuple[str, Any]:
    """The architecture of a GPU, and the context that torch uses on it."""
    major, minor = torch.cuda.get_device_capability(index)
    return f"sm_{major}{minor}", _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", index))


@functools.cache
def _load(cubin: Path, symbol: str, shared_bytes: int, gpu: int) -> Any:
    """A kernel's function in the context of `gpu`, which is current."""
    library = _call("cuLibraryLoadData", cubin.read_bytes(), [], [], 0, [], [], 0)
    function = _call("cuKernelGetFunction", _call("cuLibraryGetKernel", library, symbol.encode()))
    attribute = _driver().CUfunction_attribute
    if shared_bytes:
        most = attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        _call("cuFuncSetAttribute", function, most, shared_bytes)
    # This allows clusters of 16 blocks. A GPU that has no clusters may refuse, which does no harm.
    _driver().cuFuncSetAttribute(function, attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
    return function


class Launcher:
    """Stands for `ct.launch` in the package at `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.variants: dict[str, list[Variant]] = json.loads((folder / MANIFEST).read_bytes())
        self.choose = functools.lru_cache(maxsize=4096, typed=True)(self._choose)

    def _choose(self, kernel: Kernel, arch: str, options: tuple[Any, ...], *outlines: Any) -> Variant:
        """The first variant that fits, as the most specialised ones come first."""
        variants = self.variants.get(kernel.name, [])
        targets = sorted({variant["arch"] for variant in variants})
        if targets and arch not in targets:
            raise NotExported(
                f"{kernel.name} was exported for {', '.join(targets)}, and this GPU is {arch}: export it "
                f"again with --arch {arch}."
            )
        hints, closest = kernel.hints_on(arch), list[str]()
        for variant in sorted(variants, key=lambda each: sum(each[name] != value for name, value in options)):
            if variant["arch"] == arch:
                problems = signatures.broken_promises(variant["signature"], outlines)
                problems += [f"its hints are {hints}, not {variant['hints']}"] * (hints != variant["hints"])
                if not problems:
                    return variant
                closest = min(problems, closest or problems, key=len)
        why = f"For the closest, {'; '.join(closest)}." if closest else "The notebook never launched it."
        raise NotExported(
            f"{self.folder.name} has no cubin of {kernel.name} for this signature. {why} Make such a call in "
            "the notebook, and export it again."
        )

    def __call__(
        self,
        stream: Any,
        grid: Sequence[int],
        kernel: Kernel,
        args: Sequence[Any],
        *,
        programmatic_dependent_launch: bool = False,
    ) -> None:
        if substitute():
            return
        if torch.compiler.is_dynamo_compiling():  # it must break its graph here
            launch = torch.compiler.disable(self.__call__)
            return launch(
                stream, grid, kernel, args, programmatic_dependent_launch=programmatic_dependent_launch
            )
        values = list(signatures.flattened(args))
        gpu = _gpu_of(kernel, values)
        arch, context = _gpu(gpu)
        variant = self.choose(kernel, arch, _options.get(), *map(signatures.outline, values))
        if len(grid) > 3 or not all(0 <= count <= most for count, most in zip(grid, MOST_BLOCKS)):
            raise ValueError(f"A grid has up to three counts, from 0 to {MOST_BLOCKS}; this one is {grid}.")
        if 0 in grid:
            return
        handle = (
            torch._C._cuda_getCurrentRawStream(gpu)
            if stream is None
            else getattr(stream, "cuda_stream", stream)
        )
        config, blocks = _config(variant, grid, handle, programmatic_dependent_launch)
        tables: list[torch.Tensor] = []
        words = [*_parameters(variant["signature"], values, handle, tables), *blocks]
        _call("cuCtxPushCurrent", context)
        try:
            function = _load(self.folder / variant["cubin"], variant["symbol"], variant["shared_bytes"], gpu)
            _call("cuLaunchKernelEx", config, function, tuple(zip(*words)) or 0, 0)
        finally:
            _driver().cuCtxPopCurrent()


def _gpu_of(kernel: Kernel, values: Sequence[Any]) -> int:
    arrays = [each for value in values for each in (value if type(value) is list else (value,))]
    devices = {each.device for each in arrays if isinstance(each, torch.Tensor)}
    if len(devices) > 1 or any(device.type != "cuda" for device in devices):
        raise NotExported(
            f"The exported {kernel.name} takes tensors on one GPU, not on {' and '.join(map(str, devices))}. "
            "To run it anywhere, install tileworkbench and set TILEWORKBENCH_FROM_SOURCE=1."
        )
    return devices.pop().index if devices else torch.cuda.current_device()


def _config(variant: Variant, grid: Sequence[int], stream: int, dependent: bool) -> tuple[Any, list[Any]]:
    """The launch's shape. If a thread block runs several tile blocks, their count is one more parameter."""
    driver, group = _driver(), variant["blocks_per_group"]
    config = driver.CUlaunchConfig()
    blocks, config.gridDimY, config.gridDimZ = (*grid, 1, 1, 1)[:3]
    config.gridDimX = -(-blocks // group) * variant["cluster"]
    config.blockDimX, config.blockDimY, config.blockDimZ = variant["threads"], 1, 1
    config.sharedMemBytes, config.hStream = variant["shared_bytes"], stream
    if dependent:
        attribute = driver.CUlaunchAttribute()
        attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        attribute.value.programmaticStreamSerializationAllowed = 1
        config.attrs, config.numAttrs = [attribute], 1
    return config, [(blocks, ctypes.c_int32)] * (group > 1)


def _parameters(
    signature: Sequence[signatures.Promises], values: Sequence[Any], stream: int, tables: list[torch.Tensor]
) -> Iterator[tuple[Any, Any]]:
    """Each flat parameter with its C type. The tables of lists go into `tables`, to live until the launch."""
    for promises, value in zip(signature, values):
        if promises["kind"] == "scalar":
            yield value, _CTYPES[promises["dtype"]]
        elif promises["kind"] == "array":
            yield value.data_ptr(), ctypes.c_uint64
            yield from ((n, _CTYPES[promises["index"]]) for n in (*value.shape, *value.stride()))
        elif promises["kind"] == "list":
            words = [[each.data_ptr(), *each.shape, *each.stride()] for each in value]
            device = value[0].device
            own = torch.cuda.ExternalStream(stream, device) if stream else torch.cuda.default_stream(device)
            with torch.cuda.stream(own):
                tables.append(torch.tensor(words, dtype=torch.int64, device=device))
            yield from ((tables[-1].data_ptr(), ctypes.c_uint64), (len(value), ctypes.c_int32))
