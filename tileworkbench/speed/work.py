"""The bytes and FLOPs of launches, and the measured ceilings that they are held against."""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

import torch

from tileworkbench import runtime
from tileworkbench.analysis.outline import Access
from tileworkbench.checking.effects import effects_of, size_of
from tileworkbench.ir import types
from tileworkbench.runtime.arrays import merged_spans
from tileworkbench.speed.timer import time_calls

_UNITS = {types.f16: "float16", types.tf32: "TF32", types.f32: "float32", types.f64: "float64"}


@dataclass(frozen=True)
class Work:
    """`bytes` is the traffic that no cache can save: each element read or written counts once.

    `unit` is the dtype of the products that dominate `flops`. `exact` is false where the kernel's data decide
    how much it does.
    """

    bytes: float
    flops: float
    unit: str = "float32"
    exact: bool = True


def least_bytes(launch: runtime.Launch, asked: Mapping[str, float]) -> float:
    """What must move of the bytes `asked` of each array: no byte twice, even where arrays overlap."""
    arrays = {name: launch.arrays[name] for name in asked}
    sizes = {name: min(asked[name], size_of(array) * array.itemsize) for name, array in arrays.items()}
    return sum(
        min(len(span), sum(sizes[name] for name, array in arrays.items() if array.span.start in span))
        for span in merged_spans(list(arrays.values()))
    )


def _bytes(accesses: Iterable[Access]) -> float:
    return sum(access.elements * max(access.element.bits, 4) / 8 for access in accesses)


def work_of(launches: Sequence[runtime.Launch]) -> Work:
    moved, matrix = 0.0, Counter[types.Scalar]()
    outlines = [effects_of(launch).outline for launch in launches]
    for launch, outline in zip(launches, outlines):
        matrix.update(outline.matrix_flops)
        for way in map(attrgetter, ("reads", "writes")):
            asked = {name: _bytes(filter(way, effects_of(launch).accesses(name))) for name in launch.arrays}
            # An access to a list is asked of each item that it may reach, but happens once.
            moved += min(least_bytes(launch, asked), _bytes(filter(way, outline.accesses)))
    exact = all(outline.exact for outline in outlines)
    if not matrix:
        return Work(moved, sum(outline.vector_flops for outline in outlines), "float32", exact)
    # Beside tensor cores, other arithmetic runs on separate units, and by convention is not counted.
    return Work(moved, sum(matrix.values()), _UNITS.get(matrix.most_common(1)[0][0], "bfloat16"), exact)


def ceilings(device: str, unit: str) -> tuple[float, float]:
    return copy_bandwidth(device), matmul_rate(device, unit)


@functools.cache
def copy_bandwidth(device: str) -> float:
    """Bytes a second, read plus written, of torch's copy of an array far larger than the caches."""
    source = torch.zeros(1 << (24 if device == "cpu" else 27), dtype=torch.int32, device=device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / time_calls({0: lambda: target.copy_(source)}, device, seconds=0.05)[0].best


@functools.cache
def matmul_rate(device: str, unit: str) -> float:
    """FLOPs a second of a large torch matmul in `unit`."""
    size = 768 if device == "cpu" else 4096
    dtype = getattr(torch, unit, torch.float32)
    a = torch.randn(size, size, device=device, generator=torch.Generator(device).manual_seed(0)).to(dtype)
    out = torch.empty_like(a)
    settings = torch.backends.cuda.matmul
    before, settings.fp32_precision = settings.fp32_precision, "tf32" if unit == "TF32" else "ieee"
    try:
        return 2 * size**3 / time_calls({0: lambda: torch.mm(a, a, out=out)}, device, seconds=0.05)[0].best
    finally:
        settings.fp32_precision = before
