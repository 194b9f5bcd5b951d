"""Runs a launch under the timer, the sampler and the counters, and collects its evidence."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch

from tileworkbench import runtime, toolchain
from tileworkbench.checking.effects import effects_of
from tileworkbench.compiler import Compilation
from tileworkbench.ir import Loc
from tileworkbench.runtime import devices, gpu, sandbox
from tileworkbench.speed.timer import Call, time_calls
from tileworkbench.speed.work import copy_bandwidth, matmul_rate, work_of

from . import counters, cupti, sampling, sass
from .estimates import estimate
from .evidence import Evidence, Instruction

SAMPLED_SECONDS = 0.005
MOST_RUNS = 20
RESET_SECONDS = 100e-6
"""About how long it takes to empty the L2 cache."""
NO_GPU = "Times, counters and advice need arrays on a supported GPU."


def repeatable(launch: runtime.Launch) -> Call:
    """A launch whose arrays are ours to change. What it updates in place is put back before each run."""
    snapshot = sandbox.Snapshot(*(launch.tensors[name] for name in effects_of(launch).updated))
    return Call(lambda: runtime.launch(None, launch.grid, launch.kernel, launch.args), snapshot.restore)


def assembled(launch: runtime.Launch) -> Compilation | None:
    """The compilation behind the launch's machine code; None where the tools to read that are missing."""
    try:
        return launch.compilation.final if launch.compilation.sass_lines else None
    except toolchain.ToolchainMissing:
        return None


def _instructions(compilation: Compilation, places: Mapping[Loc | None, int]) -> list[Instruction]:
    waits = sass.dependencies(compilation.assemble().reader.code)
    return [
        Instruction(
            address, text, places.get(line.loc, 0), line.op.spec.name if line.op else "", waits[address]
        )
        for address, text, line in sass.addressed(compilation.sass_lines)
    ]


def gather(launch: runtime.Launch, *, count: bool) -> tuple[Evidence, list[Loc]]:
    """The evidence of a launch whose arrays are ours, and the place of each of its sites.

    `count` asks for the counters. What cannot be measured is explained in the notes.
    """
    compilation = assembled(launch)
    sites = estimate(launch, compilation or launch.compilation)
    evidence = Evidence(
        kernel=launch.name,
        backend=str((compilation or launch.compilation).backend),
        sites=list(sites.values()),
        instructions=[],
        blocks=math.prod(launch.grid),
        bytes=work_of([launch]).bytes,
        flops=sum(effects_of(launch).outline.matrix_flops.values()),
    )
    if compilation:
        shape, (first, *others) = compilation.launch_shape, launch.grid or (1,)
        evidence = dataclasses.replace(
            evidence,
            instructions=_instructions(compilation, {loc: number for number, loc in enumerate(sites)}),
            blocks=-(-first // shape.blocks_per_group) * shape.cluster * math.prod(others),
            resources=str(compilation.resources),
            spill_bytes=compilation.resources.spill_bytes,
        )
    if launch.device == "cpu":
        return dataclasses.replace(evidence, notes=[NO_GPU]), list(sites)
    call = repeatable(launch)
    try:
        call.run()  # under the caller's guard, if there is one
        with runtime.guarded(enabled=False):
            return _measured(evidence, launch, call, count), list(sites)
    finally:
        call.reset()


def _cold(call: Call, device: str, l2_bytes: int) -> Callable[[], None]:
    """Resets `call`, and empties L2 by reading: bytes written here would be counted as the kernel's."""
    filler = torch.empty(l2_bytes, dtype=torch.float32, device=device)

    def reset() -> None:
        call.reset()
        filler.sum()
        torch.cuda.synchronize(device)

    return reset


def _sample(
    launch: runtime.Launch, reset: Callable[[], None], seconds: float, length: int
) -> sampling.Samples:
    code, runs = gpu.Code.of(launch.compilation), min(math.ceil(SAMPLED_SECONDS / seconds), MOST_RUNS)

    def work() -> None:
        loaded = gpu.load_afresh(code)  # after its first use, CUPTI misses what is loaded while it is off
        with gpu.printed_to(0, len) if launch.compilation.prints else contextlib.nullcontext():
            for _ in range(runs):
                reset()
                gpu.enqueue(loaded, launch.grid, 0, launch.bound)
                torch.cuda.synchronize()

    return sampling.sample(work, runs * (seconds + RESET_SECONDS), code.symbol, length)


def _measured(evidence: Evidence, launch: runtime.Launch, call: Call, count: bool) -> Evidence:
    target = devices.gpu_of(launch.bound.device())
    device, properties = f"cuda:{target.index}", torch.cuda.get_device_properties(target.index)
    seconds = time_calls({0: call}, device, seconds=0.02, warmup=0.01)[0].median
    unit = work_of([launch]).unit
    found: dict[str, Any] = {
        "gpu": target.name,
        "processors": properties.multi_processor_count,
        "seconds": seconds,
        "bandwidth": copy_bandwidth(device),
        "matmul_rate": evidence.flops and matmul_rate(device, "TF32" if unit == "float32" else unit),
    }
    reset = _cold(call, device, properties.L2_cache_size)

    def once() -> None:
        call.run()
        torch.cuda.synchronize()

    with torch.cuda.device(target.index), target.current():
        reset()
        try:
            if not evidence.instructions:
                raise cupti.Unavailable("Samples need nvdisasm: run `pip install nvidia-cuda-nvdisasm`.")
            stalls, found["issuing"] = _sample(launch, reset, seconds, len(evidence.instructions))
            found["instructions"] = [
                dataclasses.replace(each, stalls=dict(stalls.get(each.address, {})))
                for each in evidence.instructions
            ]
            if count:
                found["counters"] = counters.count(once, reset, target.index)
        except cupti.Unavailable as error:
            found["notes"] = [f"{'No counters were' if 'issuing' in found else 'Nothing was'} read. {error}"]
    return dataclasses.replace(evidence, **found)
