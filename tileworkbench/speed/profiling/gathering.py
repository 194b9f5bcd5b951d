"""Runs a launch under the timer, the sampler and the counters, and collects its evidence."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch

from tileworkbench import runtime, toolchain
from tileworkbench.checking.effects import effects_of
from tileworkbench.compiler import Compilation
from tileworkbench.ir import Loc, Op
from tileworkbench.runtime import devices, gpu, sandbox
from tileworkbench.speed.timer import Call, time_calls
from tileworkbench.speed.work import copy_bandwidth, matmul_rate, work_of

from . import cupti, findings, owners, sass
from .estimates import estimate
from .evidence import Evidence, Instruction
from .probes import Probe
from .sampling import Samples

NO_GPU = "Times, counters and advice need arrays on a supported GPU."
SLOWDOWN = 100
"""At most about how many times a kernel's own time a probe takes."""


class Gathered(NamedTuple):
    """`places` has the place of each site, and `ops` the op behind the instruction at each address."""

    evidence: Evidence
    compilation: Compilation
    places: list[Loc]
    ops: Mapping[int, Op | None]
    refusal: str = ""
    """The note, if CUPTI would take no samples."""


def assembled(launch: runtime.Launch) -> Compilation | None:
    """The compilation behind the launch's machine code; None where the tools to read that are missing."""
    try:
        return launch.compilation.final if launch.compilation.sass_lines else None
    except toolchain.ToolchainMissing:
        return None


def gather(launch: runtime.Launch, *, count: bool, refusal: str = "") -> Gathered:
    """What can be learnt of a launch whose arrays are ours. The notes explain what cannot.

    `count` asks for the counters. They are also read where only they can tell the cause. With the `refusal`
    of an earlier launch, CUPTI is not tried again.
    """
    if launch.device == "cpu":
        readable = assembled(launch)
        found = _estimated(launch, readable or launch.compilation)
        return _changed(_with_code(found, launch.grid) if readable else found, NO_GPU)
    target = devices.gpu_of(launch.bound.device())
    sandbox.warm_up(target)
    timed = _timed(launch, target)
    study = functools.partial(_study, launch, target, timed["seconds"])
    with ThreadPoolExecutor(1) as disassembler, ThreadPoolExecutor(1) as prober:
        listing = disassembler.submit(assembled, launch)
        sampling = None if refusal else prober.submit(study, Probe.sample)
        if sampling and count:
            counting = prober.submit(lambda: sampling.exception() or study(Probe.count))
        if target.exclusive:  # the probes run on the arrays that the estimates read
            prober.shutdown()
        found = _changed(_estimated(launch, launch.compilation.final), **timed)
    found = _with_code(found, launch.grid) if listing.result() else found
    if not sampling:
        return _changed(found, refusal)._replace(refusal=refusal)
    missing = "No samples were taken"
    try:
        found = _with_samples(found, sampling.result())
        missing = "No counters were read"
        if count or findings.need_counters(found.evidence):
            found = _changed(found, counters=counting.result() if count else study(Probe.count))
        missing = "Bank conflicts were not counted by line"
        if findings.conflict_weight(found.evidence):
            found = _with_repeats(found, study(Probe.find_repeats))
    except (cupti.Unavailable, sandbox.Unavailable) as reason:
        note = f"{missing}: {reason}."
        return _changed(found, note)._replace(refusal=note if found.evidence.estimated else "")
    return found


def _changed(found: Gathered, *notes: str, **fields: Any) -> Gathered:
    evidence = found.evidence
    return found._replace(evidence=dataclasses.replace(evidence, notes=[*evidence.notes, *notes], **fields))


def _study(launch: runtime.Launch, target: devices.Gpu, seconds: float, method: Callable[..., Any]) -> Any:
    """The result of a method of `Probe`."""
    length = len(launch.compilation.assemble().reader.code) // sass.LENGTH
    study = functools.partial(method, Probe(cupti.find(), effects_of(launch).updated, seconds, length))
    if not target.exclusive:
        return sandbox.study_in_worker(launch, study, SLOWDOWN * seconds, last=method is Probe.find_repeats)
    with target.current():  # no worker can use this GPU, and no other process can disturb it
        return study(gpu.Code.of(launch.compilation), launch.grid, launch.bound)


def _timed(launch: runtime.Launch, target: devices.Gpu) -> dict[str, Any]:
    """The fields of the evidence that need a GPU but no permission."""
    device, unit = f"cuda:{target.index}", work_of([launch]).unit.replace("float32", "TF32")
    snapshot = sandbox.Snapshot(*(launch.tensors[name] for name in effects_of(launch).updated))
    call = Call(lambda: runtime.launch(None, launch.grid, launch.kernel, launch.args), snapshot.restore)
    try:
        call.run()  # under the caller's guard, if there is one
        with runtime.guarded(enabled=False):
            seconds = time_calls({0: call}, device, seconds=0.02, warmup=0.01)[0].median
    finally:
        call.reset()
        torch.cuda.synchronize(device)
    multiplies = effects_of(launch).outline.matrix_flops
    return {
        "gpu": target.name,
        "processors": torch.cuda.get_device_properties(device).multi_processor_count,
        "seconds": seconds,
        "bandwidth": copy_bandwidth(device),
        "matmul_rate": matmul_rate(device, unit) if multiplies else 0,
    }


def _estimated(launch: runtime.Launch, compilation: Compilation) -> Gathered:
    estimated = estimate(launch, compilation)
    evidence = Evidence(
        kernel=launch.name,
        backend=str(compilation.backend),
        sites=list(estimated.sites.values()),
        instructions=[],
        blocks=math.prod(launch.grid),
        tile_blocks=math.prod(launch.grid),
        bytes=estimated.bytes,
        flops=estimated.flops,
        notes=estimated.notes,
    )
    return Gathered(evidence, compilation, list(estimated.sites), {})


def _with_code(found: Gathered, grid: tuple[int, ...]) -> Gathered:
    compilation = found.compilation
    shape, (first, *others) = compilation.launch_shape, grid or (1,)
    return _changed(
        _with_instructions(found, {}),
        blocks=-(-first // shape.blocks_per_group) * shape.cluster * math.prod(others),
        resources=str(compilation.resources),
        spill_bytes=compilation.resources.spill_bytes,
    )


def _with_instructions(found: Gathered, stalls: Mapping[int, Mapping[str, int]]) -> Gathered:
    compilation, sites = found.compilation, {place: number for number, place in enumerate(found.places)}
    lines = owners.attributed(compilation.sass_lines, stalls)
    waits, names = sass.dependencies(compilation.assemble().reader.code), owners.op_names(compilation, lines)
    instructions = [
        Instruction(
            at,
            line.text,
            sites.get(line.loc, 0) if line.loc else 0,
            names[at],
            waits[at],
            dict(stalls.get(at, {})),
        )
        for at, line in lines.items()
    ]
    return _changed(found, instructions=instructions)._replace(
        ops={at: line.op for at, line in lines.items()}
    )


def _with_samples(found: Gathered, samples: Samples) -> Gathered:
    if not found.evidence.instructions:
        return _changed(found, "Samples need nvdisasm: run `pip install nvidia-cuda-nvdisasm`.")
    if not samples.stalls:
        return _changed(found, "No sample fell in the kernel: give it more work.")
    return _changed(_with_instructions(found, samples.stalls), issuing=samples.issuing)


def _with_repeats(found: Gathered, repeats: Mapping[int, int]) -> Gathered:
    instructions = found.evidence.instructions
    counted = [dataclasses.replace(each, repeats=repeats.get(each.address, 0)) for each in instructions]
    return _changed(found, instructions=counted)
