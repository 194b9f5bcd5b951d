"""Reads hardware counters. The GPU has few of them, so the kernel runs once for each group."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any

from . import cupti

METRICS = {
    "dram_bytes": "dram__bytes.sum",
    "l2_bytes": "lts__t_bytes.sum",
    "occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "tensor_cores": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "bank_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
    "shared_passes": "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "dram_busy": "dram__throughput.avg.pct_of_peak_sustained_elapsed",
    "l2_busy": "lts__throughput.avg.pct_of_peak_sustained_elapsed",
    "l1_busy": "l1tex__throughput.avg.pct_of_peak_sustained_elapsed",
}
"""By our names, with NVIDIA's, which Nsight Compute shows too."""

_RANGE_PROFILER, _A_RANGE_FOR_EACH_KERNEL, _WE_REPLAY = 0, 1, 3


@contextlib.contextmanager
def _evaluator(metrics: ctypes.Array[ctypes.c_char_p]) -> Iterator[tuple[int, Any]]:
    """CUPTI's object that knows a chip's metrics, and its plan for counting them."""
    host = cupti.call(
        "ProfilerHostInitialize",
        kind=ctypes.c_int(_RANGE_PROFILER),
        chip=cupti.chip(),
        availability=0,
        host=0,
    ).host
    try:
        cupti.call("ProfilerHostConfigAddMetrics", host=host, metrics=metrics, count=len(metrics))
        length = cupti.call("ProfilerHostGetConfigImageSize", host=host, length=0).length
        plan = cupti.buffer(length)
        cupti.call("ProfilerHostGetConfigImage", host=host, length=length, plan=plan)
        yield host, plan
    finally:
        cupti.call("ProfilerHostDeinitialize", host=host)


@contextlib.contextmanager
def _profiler() -> Iterator[int]:
    profiler = cupti.call("RangeProfilerEnable", context=cupti.context(), profiler=0).profiler
    try:
        yield profiler
    finally:
        cupti.call("RangeProfilerDisable", profiler=profiler)


def count(launch: Callable[[], object], reset: Callable[[], object]) -> dict[str, float]:
    """The METRICS of the one kernel that `launch` starts. Percentages come as shares of 1."""
    metrics = (ctypes.c_char_p * len(METRICS))(*(name.encode() for name in METRICS.values()))
    values = (ctypes.c_double * len(METRICS))()
    with _evaluator(metrics) as (host, plan), _profiler() as profiler:
        length = cupti.call(
            "RangeProfilerGetCounterDataSize",
            profiler=profiler,
            metrics=metrics,
            count=len(metrics),
            ranges=1,
            nodes=ctypes.c_uint32(1),
            length=0,
        ).length
        data = cupti.buffer(length)
        cupti.call("RangeProfilerCounterDataImageInitialize", profiler=profiler, length=length, data=data)
        cupti.call(
            "RangeProfilerSetConfig",
            profiler=profiler,
            plan_length=ctypes.sizeof(plan),
            plan=plan,
            length=length,
            data=data,
            ranges=ctypes.c_int(_A_RANGE_FOR_EACH_KERNEL),
            replay=ctypes.c_int(_WE_REPLAY),
            most_ranges=1,
            levels=ctypes.c_uint16(1),
            first_level=ctypes.c_uint16(1),
            step=0,
            level=ctypes.c_uint16(1),
        )
        for _ in range(
            cupti.call("ProfilerHostGetNumOfPasses", length=ctypes.sizeof(plan), plan=plan, runs=0).runs
        ):
            reset()
            cupti.call("RangeProfilerStart", profiler=profiler)
            try:
                launch()
            finally:
                cupti.call("RangeProfilerStop", profiler=profiler, step=0, level=0, last=ctypes.c_uint8())
        cupti.call("RangeProfilerDecodeData", profiler=profiler, dropped=0)
        cupti.call(
            "ProfilerHostEvaluateToGpuValues",
            host=host,
            data=data,
            length=length,
            range=0,
            metrics=metrics,
            count=len(metrics),
            values=values,
        )
    return {name: value / 100 if ".pct" in METRICS[name] else value for name, value in zip(METRICS, values)}
