"""From the worker's answers to a profile. The machine code is real, and the GPU is pretended."""

import dataclasses
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import explorer
from tileworkbench.runtime import sandbox
from tileworkbench.speed.profiling import gathering, profiles
from tileworkbench.speed.profiling.sampling import Samples

pytestmark = pytest.mark.toolchain


@ct.kernel
def normalise(x):
    row = ct.load(x, (ct.bid(0), 0), (1, 128))
    ct.store(x, (ct.bid(0), 0), row / ct.sum(row, axis=1, keepdims=True))


@pytest.fixture
def profile_with(monkeypatch):
    """Takes the worker's answer to each method of a probe."""
    timed = {"gpu": "H100", "processors": 132, "seconds": 1e-4, "bandwidth": 3e12}
    monkeypatch.setattr(gathering, "_timed", lambda launch, target: timed)
    monkeypatch.setattr(gathering.devices, "gpu_of", lambda place: SimpleNamespace(exclusive=False))
    monkeypatch.setattr(gathering.cupti, "find", Path)
    monkeypatch.setattr(sandbox, "warm_up", lambda target: None)
    monkeypatch.setattr(
        profiles,
        "gather",
        lambda launch, **given: gathering.gather(dataclasses.replace(launch, device="cuda"), **given),
    )

    def profile(counters=False, grids=((8,),), **answers):
        monkeypatch.setattr(
            sandbox, "study_in_worker", lambda launch, study, _, last: answers[study.func.__name__](launch)
        )
        x = torch.ones(8, 128)
        with tw.compile_options(backend="cuda"):
            return tw.profile(lambda: [ct.launch(None, g, normalise, (x,)) for g in grids], counters=counters)

    return profile


def everywhere(launch):
    addresses = range(0, len(launch.compilation.assemble().reader.code), 16)
    return Samples({address: Counter(wait=1) for address in addresses}, 0.5)


def lost(launch):
    raise sandbox.Unavailable("the measured run ended with CUDA_ERROR_LAUNCH_FAILED")


def test_all_time_reaches_an_op_of_every_stage(profile_with):
    profile = profile_with(sample=everywhere)
    [(compilation, heat)] = profile.heats.items()
    tiled = {op.spec.name for op in compilation.function.ops}
    assert {record["op"] for record in profile.records("op")} <= {"entry", *tiled}
    view = explorer.View(compilation, heat=heat)
    for stage in ("front end", "Tile IR", "threads", "CUDA C++"):
        assert sum(row.heat or 0 for row in view.pane(stage).current_rows) == pytest.approx(1, abs=1e-3)


def test_a_subroutine_is_charged_to_its_call(profile_with):
    returns = [r for r in profile_with(sample=everywhere).records("instruction") if "RET" in r["instruction"]]
    assert returns and all(record["op"] == "divf" and "row /" in record["source"] for record in returns)


def test_a_lost_worker_leaves_the_time_and_estimates(profile_with):
    asked = []
    profile = profile_with(grids=[(8,), (4,)], sample=lambda launch: lost(asked.append(launch)))
    assert len(asked) == 1, "each try costs a new worker"
    assert profile.estimated and profile.seconds == 1e-4
    assert "No samples were taken: the measured run ended with CUDA_ERROR_LAUNCH_FAILED." in profile.details()


def test_refused_counters_leave_the_samples(profile_with):
    profile = profile_with(counters=True, sample=everywhere, count=lost)
    assert not profile.estimated and not profile.counters and "No counters were read" in profile.summary
