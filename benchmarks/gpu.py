"""Our kernels' speed on a GPU, side by side with cuTile, cuBLAS, cuDNN and a copy.

    python benchmarks/gpu.py [--cutile CHECKOUT] [--only REGEX] [--records FILE]

Prints the tables of docs/benchmarks.md. It needs the cuda-tile package; the samples are read from a checkout
of github.com/NVIDIA/cutile-python.
"""

import argparse
import contextlib
import functools
import importlib.metadata
import json
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from gpu_cases import PLAIN_KERNELS, Case, all_cases
from gpu_report import Record, report
from side_by_side import CUTILE, OURS, Recording, record, relative_error
from torch.nn.attention import SDPBackend, sdpa_kernel

from tileworkbench.kernels import reference
from tileworkbench.runtime.timing import time_calls

TOLERANCE = 2e-2
"""On the norm of the error over the norm of the result. Rounding to bfloat16 gives about 3e-3."""
STREAMING = ("add", "transpose", "softmax", "rms_norm")


def contenders(case: Case, inputs: Sequence[Any]) -> dict[str, Callable[[], Recording]]:
    """Ways to compile and run one source. Each compiles when it is called."""
    under = functools.partial(record, case.path, run=lambda module: case.run(module, inputs))
    found = {"ours": functools.partial(under, OURS), "cuTile": functools.partial(under, CUTILE)}
    for number, hints in enumerate(case.hints):
        found[f"cuTile hinted {number}"] = functools.partial(under, CUTILE, hints=hints)
    if case.hints:
        found["unplanned"] = functools.partial(under, OURS, planning=False)
        found["unplanned hinted"] = functools.partial(under, OURS, hints=case.hints[0], planning=False)
    return dict(found)


def fill_caches(checkout: Path | None, number: int) -> None:
    """Compiles one case in a worker process, so that timing finds its cubins on disk."""
    case = all_cases(checkout)[number]
    for contender in contenders(case, case.inputs()).values():
        contender()
    torch.cuda.empty_cache()


def torch_call(case: Case, inputs: Sequence[Any]) -> Callable[[], torch.Tensor]:
    def call() -> torch.Tensor:
        cudnn = case.function == "causal_attention"
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION) if cudnn else contextlib.nullcontext():
            return getattr(reference, str(case.function))(*inputs)

    return call


def measure(case: Case, seconds: float) -> Record:
    torch.manual_seed(0)
    inputs = case.inputs()
    recordings = {name: contender() for name, contender in contenders(case, inputs).items()}
    calls: dict[str, Callable[[], object]] = dict(recordings)
    expected = recordings["cuTile"].output
    if case.group != "samples":
        calls["torch"] = torch_call(case, inputs)
        expected = torch_call(case, inputs)()
    error = max(relative_error(each.output, expected) for each in recordings.values())
    if case.group == "library" and case.function in STREAMING:
        moved = sum(x.nbytes for x in (*inputs, expected))
        source, target = torch.randn(2, moved // 32 * 4, device="cuda")
        calls["copy"] = functools.partial(target.copy_, source)
    samples = time_calls(calls, seconds=seconds, warmup=seconds / 3)
    ours = recordings["ours"].compilations()
    return {
        "group": case.group,
        "name": case.name,
        "error": error,
        "right": error < TOLERANCE,
        "us": {name: each.median * 1e6 for name, each in samples.items()},
        "quartiles": {name: [each.low * 1e6, each.high * 1e6] for name, each in samples.items()},
        "hints": list(case.hints),
        "hgmma": "HGMMA" in ours[0].sass if case.hints else None,
        "plans": [sorted({r.message.split(":")[0] for r in c.stages[-1].remarks}) for c in ours],
        "spills": [each.resources.spill_bytes for each in ours],
    }


def launch_time(name: str, sets: int) -> Record:
    """The host's time for a cached launch that takes `sets` sets of tensors in turn."""
    pairs = [torch.randn(2, 1024, device="cuda") for _ in range(sets)]
    recordings = {
        contender: record(PLAIN_KERNELS, language, lambda module: [module.add(*pair) for pair in pairs])
        for contender, language in (("ours", OURS), ("cuTile", CUTILE))
    }
    times: dict[str, list[float]] = {contender: [] for contender in recordings}
    for _ in range(100):
        for contender, recording in recordings.items():
            launch, batch = recording.launch, recording.launches * (200 // sets)  # too few to fill the queue
            torch.cuda.synchronize()
            start = time.perf_counter()
            for arguments in batch:
                launch(*arguments)
            times[contender].append((time.perf_counter() - start) / len(batch) * 1e6)
    medians = {contender: statistics.median(each) for contender, each in times.items()}
    return {"group": "launch", "name": name, "right": True, "us": medians}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--cutile", type=Path, metavar="CHECKOUT", help="also time the samples in this checkout"
    )
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases whose 'group name' matches")
    parser.add_argument("--seconds", type=float, default=0.1, help="of timing for each contender")
    parser.add_argument(
        "--records", type=Path, default=os.devnull, help="write each result here, a JSON line"
    )
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this benchmark needs a GPU")
    cases = all_cases(options.cutile)
    chosen = [i for i, case in enumerate(cases) if re.search(options.only, f"{case.group} {case.name}")]
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 14), multiprocessing.get_context("spawn")) as pool:
        for number in chosen:
            pool.submit(fill_caches, options.cutile, number)  # a failure shows again below, with its case

    records = [launch_time("add, the same three tensors", 1), launch_time("add, other tensors each time", 4)]
    with options.records.open("w", buffering=1) as file:
        print(*map(json.dumps, records), sep="\n", file=file)
        for case in (cases[number] for number in chosen):
            try:
                records.append(measure(case, options.seconds))
            except Exception as error:
                records.append({"group": case.group, "name": case.name, "right": False, "error": repr(error)})
            print(json.dumps(records[-1]), file=file)
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("cuda-tile", "torch"))
    print(f"{torch.cuda.get_device_name()}, {versions}\n\n{report(records)}")
    return 0 if all(each["right"] for each in records) else 1


if __name__ == "__main__":
    sys.exit(main())
