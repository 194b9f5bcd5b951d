"""How close does `tw.autotune`'s search come to the exhaustive best, in a fifth of the trials?

    python benchmarks/search_quality.py compile        # fills the cubin cache, and tries each cubin under the
    guard python benchmarks/search_quality.py record FILE    # times every candidate on the GPU python
    benchmarks/search_quality.py replay FILE    # runs searches against those times; needs no GPU

`record` carries on from where a FILE ends.
"""

import argparse
import json
import math
import os
import random
import statistics
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import torch
from search_kernels import OPS

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import runtime
from tileworkbench.speed.guide import Guide, default_trials
from tileworkbench.speed.space import Space
from tileworkbench.speed.timer import time_calls

CLOSE = 1.03


def compile_all(ops):
    """Raises if a candidate faults or hangs, so that `record` need not pay for the guard."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        pending = {}
        for launch, make_inputs, space, sizes in map(OPS.get, ops):
            inputs, _ = make_inputs("cuda", *sizes[1])
            launches = [launch(*inputs, **config) for config in Space(space)]
            for compilation, each in {tw.compile(*each[1:]): each for each in launches}.items():
                pending[pool.submit(compilation.assemble)] = each
        for future in as_completed(pending):
            if not future.exception():
                with runtime.guarded(2):
                    ct.launch(None, *pending[future])


def microseconds(launch, inputs, expected):
    """None for a candidate that does not compile or is wrong."""
    try:
        inputs[-1].zero_()
        ct.launch(None, *launch)
    except ct.TileError:
        return None
    if not (inputs[-1] - expected).norm() < 0.01 * expected.norm():
        return None
    samples = time_calls({0: lambda: ct.launch(None, *launch)}, seconds=0.002, warmup=0.001)[0]
    return round(samples.median * 1e6, 1)


def record(path, ops):
    recorded = json.loads(path.read_text()) if path.exists() else {}
    for name, size in [(op, each) for op in ops for each in OPS[op][-1]]:
        launch, make_inputs, space, _ = OPS[name]
        if label(name, size) not in recorded:
            inputs, expected = make_inputs("cuda", *size)
            times = [microseconds(launch(*inputs, **config), inputs, expected) for config in Space(space)]
            gpu = torch.cuda.get_device_name()
            recorded[label(name, size)] = {"gpu": gpu, "space": space, "microseconds": times}
            lines = (f"{json.dumps(key)}: {json.dumps(case)}" for key, case in sorted(recorded.items()))
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def label(name, size):
    return f"{name} {'x'.join(map(str, size))}"


def searched(space, times, trials, seed):
    """The best time that a search finds."""
    guide, tried = Guide(space, trials, seed), []
    while configs := guide(tried):
        tried += [(config, times[space.point(config)]) for config in configs]
    return min(time for _, time in tried)


def replay(path, seeds):
    print("| Case | Candidates | Within 3% | Trials | Searches within 3% | Median | Worst | At random |")
    print("|---|---|---|---|---|---|---|---|")
    for name, case in json.loads(path.read_text()).items():
        space = Space(case["space"])
        times = {space.point(config): time or math.inf for config, time in zip(space, case["microseconds"])}
        best, trials = min(times.values()), default_trials(space.size)
        found = [searched(space, times, trials, seed) / best for seed in range(seeds)]
        blind = [min(random.Random(seed).sample(list(times.values()), trials)) / best for seed in range(1000)]
        good = sum(time <= CLOSE * best for time in times.values())
        print(
            f"| {name} | {space.size} | {good} | {trials} "
            f"| {sum(each <= CLOSE for each in found)} of {seeds} "
            f"| {statistics.median(found):.3f}× | {max(found):.3f}× "
            f"| {statistics.mean(each <= CLOSE for each in blind):.0%} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["compile", "record", "replay"])
    parser.add_argument("file", type=Path, nargs="?", default=Path(__file__).with_name("search_times.json"))
    parser.add_argument("--ops", nargs="+", choices=OPS, default=list(OPS))
    parser.add_argument("--seeds", type=int, default=50)
    options = parser.parse_args()
    with runtime.compile_options(backend="tileiras", fallback=False):
        if options.step == "compile":
            compile_all(options.ops)
        elif options.step == "record":
            record(options.file, options.ops)
        else:
            replay(options.file, options.seeds)
