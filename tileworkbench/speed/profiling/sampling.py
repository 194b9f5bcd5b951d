"""PC sampling: at a fixed period each processor notes where one of its warps is, and why it waits."""

import contextlib
import ctypes
import functools
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from tileworkbench.runtime import gpu

from . import cupti

SAMPLES_PER_PROCESSOR = 4000
CYCLES_PER_SECOND = 1.7e9
"""A typical clock."""
OTHER_INSTRUCTIONS = 256
"""Room for those of the kernels that reset the arrays and empty the cache."""

_PERIOD, _REASONS, _MODE, _START_STOP, _BUFFER = 1, 2, 5, 6, 8
_CONTINUOUS = 1
_PREFIX, _IDLE = "smsp__pcsamp_warps_issue_stalled_", "_not_issued"
_LONGEST_NAME = 128


class Samples(NamedTuple):
    """`stalls` counts samples by address and CUPTI's reason. `issuing` is the share of cycles not idle."""

    stalls: dict[int, Counter[str]]
    issuing: float


class _Attribute(ctypes.Structure):
    _fields_ = [("kind", ctypes.c_int), ("status", ctypes.c_int), ("words", ctypes.c_uint64 * 3)]


class _Stall(ctypes.Structure):
    _fields_ = [("reason", ctypes.c_uint32), ("samples", ctypes.c_uint32)]


class _Instruction(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_uint64) for name in ("size", "cubin", "address", "function_index")),
        ("function", ctypes.c_char_p),
        ("count", ctypes.c_size_t),
        ("stalls", ctypes.c_void_p),
        ("correlation", ctypes.c_uint32),
    ]


class _Data(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_uint64) for name in ("size", "room", "total", "dropped", "count", "left", "range")),
        ("instructions", ctypes.c_void_p),
        ("of_others", ctypes.c_uint64),
        ("overflowed", ctypes.c_uint8),
    ]


def _reasons(context: int) -> dict[int, str]:
    """The names of the reasons to stall, by their numbers."""
    count = (ctypes.c_size_t * 1)()
    cupti.call("PCSamplingGetNumStallReasons", context=context, count=count)
    numbers = (ctypes.c_uint32 * count[0])()
    names = [ctypes.create_string_buffer(_LONGEST_NAME) for _ in numbers]
    places = (ctypes.c_void_p * count[0])(*map(ctypes.addressof, names))
    cupti.call("PCSamplingGetStallReasons", context=context, count=count[0], numbers=numbers, names=places)
    return {number: name.value.decode() for number, name in zip(numbers, names)}


class _Buffer:
    """Memory that CUPTI fills with up to `room` instructions."""

    def __init__(self, room: int, reasons: int) -> None:
        self.stalls = (_Stall * reasons * room)()
        self.instructions = (_Instruction * room)()
        for instruction, stalls in zip(self.instructions, self.stalls):
            instruction.size, instruction.stalls = ctypes.sizeof(_Instruction), ctypes.addressof(stalls)
        self.data = _Data(ctypes.sizeof(_Data), room, instructions=ctypes.addressof(self.instructions))

    def drain(self, symbol: str, counts: dict[int, Counter[int]]) -> None:
        for instruction, stalls in zip(self.instructions[: self.data.count], self.stalls):
            if instruction.function == symbol.encode():
                for stall in stalls[: instruction.count]:
                    counts[instruction.address][stall.reason] += stall.samples
        self.data.count = 0


@functools.cache
def _seen_copy(context: int, code: gpu.Code) -> gpu.Loaded:
    """CUPTI misses a kernel that is loaded while it is off, so each is loaded once more while it is on.

    The copy must stay: CUPTI would charge a later kernel at its address to this one.
    """
    return gpu.load_afresh(code)


def sample(code: gpu.Code, work: Callable[[gpu.Loaded], object], seconds: float, length: int) -> Samples:
    """Samples a kernel of `length` instructions, while `work` launches it and waits for it.

    `seconds` is about how long that keeps the GPU busy.
    """
    period = min(max(round(math.log2(seconds * CYCLES_PER_SECOND / SAMPLES_PER_PROCESSOR)), 5), 31)
    counts: dict[int, Counter[int]] = defaultdict(Counter)
    context = cupti.context()
    cupti.call("PCSamplingEnable", context=context)
    try:
        names = _reasons(context)
        numbers = (ctypes.c_uint32 * len(names))(*names)
        buffer = _Buffer(length + OTHER_INSTRUCTIONS, len(names))
        settings = {
            _PERIOD: (period,),
            _REASONS: (len(numbers), ctypes.addressof(numbers)),
            _MODE: (_CONTINUOUS,),
            _START_STOP: (True,),
            _BUFFER: (ctypes.addressof(buffer.data),),
        }
        table = (_Attribute * len(settings))(
            *(_Attribute(kind, 0, words) for kind, words in settings.items())
        )
        cupti.call("PCSamplingSetConfigurationAttribute", context=context, count=len(table), table=table)
        cupti.call("PCSamplingStart", context=context)
        try:
            work(_seen_copy(context, code))
        finally:
            cupti.call("PCSamplingStop", context=context)
        buffer.drain(code.symbol, counts)  # stopping has filled it, and asking for data overwrites it
        while buffer.data.left:
            cupti.call("PCSamplingGetData", context=context, data=ctypes.addressof(buffer.data))
            buffer.drain(code.symbol, counts)
    finally:
        with contextlib.suppress(cupti.Unavailable):  # it fails if starting did, and would hide the reason
            cupti.call("PCSamplingDisable", context=context)
    return _named(counts, names)


def _named(counts: dict[int, Counter[int]], names: dict[int, str]) -> Samples:
    """CUPTI counts a sample again, under a second name, if its scheduler issued nothing in that cycle."""
    stalls: dict[int, Counter[str]] = defaultdict(Counter)
    idle = 0
    for address, found in counts.items():
        for number, samples in found.items():
            if names[number].endswith(_IDLE):
                idle += samples
            elif names[number].startswith(_PREFIX) and samples:
                stalls[address][names[number].removeprefix(_PREFIX)] += samples
    total = sum(found.total() for found in stalls.values())
    return Samples(dict(stalls), 1 - idle / max(total, 1))
