"""Counts the bank conflicts of each instruction. CUPTI does so by patching a copy of the kernel."""

import contextlib
import ctypes
from collections import Counter
from collections.abc import Callable

from tileworkbench.runtime import gpu

from . import cupti

_PASSES = b"smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared"
_SIGNS = {_PASSES: 1, _PASSES + b"_ideal": -1}


class _Metric(ctypes.Structure):
    _fields_ = [("id", ctypes.c_uint64), ("granularity", ctypes.c_uint8)]


class _Value(ctypes.Structure):
    _fields_ = [("id", ctypes.c_uint64), ("value", ctypes.c_uint64)]


class _Instruction(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_uint64) for name in ("size", "private", "cubin_and_function_index")),
        ("function", ctypes.c_char_p),
        ("address", ctypes.c_uint32),
        ("values", ctypes.c_void_p),
    ]


def repeats(code: gpu.Code, launch: Callable[[gpu.Loaded], object]) -> dict[int, int]:
    """By address, the passes through shared memory beyond those that the instruction's bytes need.

    CUPTI does this only once in a process.
    """
    context, device, chip = cupti.context(), ctypes.c_uint32(cupti.device()), cupti.chip()
    signs = {
        cupti.call("SassMetricsGetProperties", chip=chip, name=ctypes.c_char_p(name), id=0, a=0, b=0).id: sign
        for name, sign in _SIGNS.items()
    }
    metrics = (_Metric * len(signs))(*map(_Metric, signs))
    with contextlib.ExitStack() as stack:
        cupti.call("SassMetricsSetConfig", count=len(metrics), metrics=metrics, device=device)
        stack.callback(cupti.call, "SassMetricsUnsetConfig", device=device)
        cupti.call("SassMetricsEnable", context=context, lazily=ctypes.c_uint8(True))
        stack.callback(cupti.call, "SassMetricsDisable", context=context, dropped=0)
        launch(gpu.load_afresh(code))
        sizes = cupti.call("SassMetricsGetDataProperties", context=context, count=0, each=0)
        values = (_Value * (sizes.each * len(metrics)) * sizes.count)()
        records = (_Instruction * sizes.count)(
            *(_Instruction(ctypes.sizeof(_Instruction), values=ctypes.addressof(row)) for row in values)
        )
        cupti.call(
            "SassMetricsFlushData", "each", context=context, count=sizes.count, each=sizes.each, to=records
        )
    found = Counter[int]()
    for record, row in zip(records, values):
        found[record.address] += sum(signs.get(each.id, 0) * each.value for each in row)
    return dict(+found)
