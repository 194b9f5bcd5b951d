"""The parts of the CUPTI binding that need no GPU."""

import ctypes
from collections import Counter
from types import SimpleNamespace

import pytest

from tileworkbench.runtime import gpu
from tileworkbench.speed.profiling import cupti, sampling


def test_parameters_are_laid_out_as_in_c(monkeypatch):
    monkeypatch.setattr(cupti, "_library", SimpleNamespace(cuptiStop=lambda parameters: 0))
    parameters = cupti.call("Stop", handle=7, kind=ctypes.c_int(1), step=2, last=ctypes.c_uint8(3))
    assert (parameters.size, type(parameters).step.offset, parameters.last) == (41, 32, 3)


def test_a_refusal_says_how_to_allow_the_counters(monkeypatch):
    def name_of(status, text):
        text._obj.value = b"CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"

    refusing = SimpleNamespace(cuptiPCSamplingEnable=lambda parameters: 35, cuptiGetResultString=name_of)
    monkeypatch.setattr(cupti, "_library", refusing)
    monkeypatch.setattr(cupti, "context", lambda: 1)
    with pytest.raises(cupti.Unavailable, match="only root may.*NVreg_RestrictProfilingToAdminUsers=0"):
        sampling.sample(None, pytest.fail, 0.001, 10)


def test_samples_of_idle_cycles_are_not_counted_twice():
    stalled = "smsp__pcsamp_warps_issue_stalled_"
    names = ["smsp__pcsamp_sample_count", f"{stalled}wait", f"{stalled}wait_not_issued", f"{stalled}selected"]
    samples = sampling._named({16: Counter({0: 10, 1: 8, 2: 4, 3: 2})}, dict(enumerate(names)))
    assert samples == ({16: {"wait": 8, "selected": 2}}, 0.6)


def test_a_kernel_is_loaded_once_and_while_sampling_is_on(monkeypatch):
    events, code = [], gpu.Code(b"image", "kernel", None)
    monkeypatch.setattr(cupti, "call", lambda function, **fields: events.append(function))
    monkeypatch.setattr(cupti, "context", lambda: 1)
    monkeypatch.setattr(gpu, "load_afresh", lambda code: events.append("load"))
    for _ in range(2):
        sampling.sample(code, lambda loaded: None, 0.001, 10)
    assert events.count("load") == 1 and events[events.index("load") - 1] == "PCSamplingStart"
