"""The part of `torch.cuda` that kernels' scripts use, for a GPU on which all work is done at once."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import psutil
import torch

from .placement import GPU, is_script, load, means_gpu
from .tensor_types import GPU_TYPES, set_default_tensor_type


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


@contextlib.contextmanager
def _no_change(*args: Any, **kwargs: Any) -> Iterator[None]:
    yield


def _constant(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class Event:
    """Its times are the CPU's."""

    wait = synchronize = _nothing
    query = _constant(True)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._time: float | None = None

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: "Event") -> float:
        if self._time is None or end._time is None:
            raise RuntimeError("Record both events before asking for the time between them.")
        return (end._time - self._time) * 1e3


class Stream:
    cuda_stream, device, priority = 0, GPU, 0
    __init__ = __exit__ = synchronize = wait_event = wait_stream = _nothing
    query, priority_range = _constant(True), _constant((0, 0))

    def __enter__(self) -> "Stream":
        return self

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


class _NoGraph:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise RuntimeError(
            "CUDA graphs cannot be emulated: run this part on a GPU, or launch without a graph."
        )


_PROPERTIES = SimpleNamespace(
    name="Emulated GPU (tileworkbench interpreter)",
    major=9,
    minor=0,
    multi_processor_count=132,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    warp_size=32,
    L2_cache_size=50 << 20,
    shared_memory_per_block=48 << 10,
    shared_memory_per_block_optin=227 << 10,
    shared_memory_per_multiprocessor=228 << 10,
    total_memory=psutil.virtual_memory().total,
)
"""Those of sm_90, the target for which kernels are compiled when there is no GPU."""
_REPLACEMENTS = {
    **dict.fromkeys(("init", "set_device", "set_stream", "synchronize", "empty_cache"), _nothing),
    **dict.fromkeys(("manual_seed", "manual_seed_all"), torch.default_generator.manual_seed),
    **dict.fromkeys(("current_stream", "default_stream"), _constant(Stream())),
    **dict.fromkeys(("stream", "device"), _no_change),
    **dict.fromkeys(("CUDAGraph", "graph", "make_graphed_callables"), _NoGraph),
    **dict.fromkeys(("current_device", "memory_allocated", "max_memory_allocated"), _constant(0)),
    **dict.fromkeys(("memory_reserved", "max_memory_reserved"), _constant(0)),
    **dict.fromkeys(("is_available", "is_initialized", "is_bf16_supported"), _constant(True)),
    **dict.fromkeys(("reset_peak_memory_stats", "reset_max_memory_allocated"), _nothing),
    **dict.fromkeys(("set_per_process_memory_fraction", "ipc_collect"), _nothing),
    **dict.fromkeys(("Stream", "ExternalStream"), Stream),
    **GPU_TYPES,
    "Event": Event,
    "get_rng_state": lambda device=None: torch.get_rng_state(),
    "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
    "initial_seed": torch.initial_seed,
    "memory_summary": _constant("The emulated GPU has no memory of its own."),
    "is_current_stream_capturing": _constant(False),
    "device_count": _constant(1),
    "mem_get_info": lambda device=None: (psutil.virtual_memory().available, _PROPERTIES.total_memory),
    "get_device_properties": _constant(_PROPERTIES),
    "get_device_name": _constant(_PROPERTIES.name),
    "get_device_capability": _constant((_PROPERTIES.major, _PROPERTIES.minor)),
}
_OF_ANY_ACCELERATOR = ("is_available", "device_count", "current_stream", "set_stream", "synchronize")


@contextlib.contextmanager
def _for_scripts(module: ModuleType, replacements: dict[str, Any]) -> Iterator[None]:
    """Changes what the script finds in a module. torch must not see it, or it would reach for the GPU."""

    def attribute(name: str) -> property:
        return property(
            lambda _: replacements[name] if is_script(sys._getframe(1)) else vars(module)[name],
            lambda _, value: vars(module).update({name: value}),
        )

    kind = type(module)
    module.__class__ = type(kind.__name__, (kind,), {name: attribute(name) for name in replacements})
    try:
        yield
    finally:
        module.__class__ = kind


class _Generators(type):
    """Makes the CPU's generators for a GPU, and still serves `isinstance`."""

    real = torch.Generator

    def __call__(cls, device: Any = "cpu") -> Any:
        return cls.real("cpu" if means_gpu(device) else device)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.real)


@contextlib.contextmanager
def patched() -> Iterator[None]:
    start_autocast = torch.autocast.__init__

    def autocast(self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        if device_type == "cuda":
            device_type, dtype = "cpu", dtype or torch.get_autocast_dtype("cuda")
        start_autocast(self, device_type, dtype, *args, **kwargs)

    current = {"current_accelerator": _constant(torch.device("cuda")), "current_device_index": _constant(0)}
    of_torch = {
        "Generator": _Generators("Generator", (), {}),
        "Stream": Stream,
        "Event": Event,
        "load": load,
        "set_default_tensor_type": set_default_tensor_type,
    }
    nvtx = dict.fromkeys(("range_push", "range_pop", "mark"), _nothing)
    with (
        _for_scripts(torch.cuda, _REPLACEMENTS),
        _for_scripts(torch.cuda.nvtx, nvtx | {"range": _no_change}),
        _for_scripts(torch.cuda.profiler, {"start": _nothing, "stop": _nothing, "profile": _no_change}),
        _for_scripts(torch, of_torch),
        _for_scripts(
            torch.accelerator, {name: _REPLACEMENTS[name] for name in _OF_ANY_ACCELERATOR} | current
        ),
        mock.patch.object(torch.autocast, "__init__", autocast),
    ):
        yield
