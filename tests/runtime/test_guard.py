"""A faulty kernel raises, and leaves the process, the GPU and the user's arrays as they were."""

import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest
import torch

import tileworkbench.tile as ct
from tileworkbench import runtime
from tileworkbench.ir.errors import TileRuntimeError
from tileworkbench.runtime.sandbox import faults, guard, worker_client

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
SLOW = 2**30
"""Iterations that take seconds on a GPU, so that even a broken guard lets the test end."""


@ct.kernel
def poke(x, position):
    ct.store(x, (0,), ct.load(x, (0,), (16,)) + 1)
    ct.scatter(x, position, 5.0, check_bounds=False)


@ct.kernel
def positive(x):
    values = ct.load(x, (0,), (16,))
    ct.store(x, (0,), values + 1)
    ct.assert_(values >= 0, "needs positive values")


@ct.kernel
def spin(x, count):
    values = ct.load(x, (0,), (16,))
    ct.store(x, (0,), values + 1)
    for _ in range(count):
        values = values * 0.5 + 1
    ct.store(x, (0,), values)


@ct.kernel
def gather_firsts(arrays, out):
    for i in range(len(arrays)):
        ct.scatter(out, i, ct.gather(arrays[i], 0))


def assert_intact_and_usable(x):
    assert not x.any()
    with runtime.guarded():
        ct.launch(None, (1,), poke, (x, 15))
    assert x[:16].tolist() == [1] * 15 + [5]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("position", [2**30, 1 << 20, 21, -3])
def test_a_stray_store(device, position):
    x = torch.zeros(20, device=device)
    with runtime.guarded(), pytest.raises(TileRuntimeError) as caught:
        ct.launch(None, (1,), poke, (x, position))
    assert "ct.scatter" in caught.value.loc.source()
    assert_intact_and_usable(x)


@pytest.mark.parametrize("device", DEVICES)
def test_an_assertion_that_fails_only_on_later_data(device):
    x = torch.zeros(16, device=device)
    with runtime.guarded():
        ct.launch(None, (1,), positive, (x,))
        x[3] = -4
        with pytest.raises(TileRuntimeError, match="needs positive values") as caught:
            ct.launch(None, (1,), positive, (x,))
    assert "ct.assert_" in caught.value.loc.source() and "[3]" in caught.value.message
    assert x[:4].tolist() == [1, 1, 1, -4]
    assert_intact_and_usable(x.zero_())


@pytest.mark.parametrize("device", DEVICES)
def test_a_kernel_past_its_time_limit(device):
    x = torch.zeros(16, device=device)
    with runtime.guarded(timeout=0.2), pytest.raises(runtime.KernelTimeout, match="limit of 0.2 s") as caught:
        ct.launch(None, (1,), spin, (x, SLOW))
    assert caught.value.launch.args[0] is x and "for _ in" in caught.value.loc.source()
    assert_intact_and_usable(x)


@pytest.mark.parametrize("device", DEVICES)
def test_lists_views_and_empty_arrays_pass_their_trial_and_run_once(device):
    base = torch.arange(64.0, device=device)
    arrays = [base[3::2], base[7:], base[:0], *(torch.full((5,), float(i), device=device) for i in range(40))]
    out = torch.zeros(len(arrays), device=device)
    with runtime.guarded():
        ct.launch(None, (1,), gather_firsts, (arrays, out))
        ct.launch(None, (1,), positive, (base,))
    assert out.tolist() == [3, 7, 0, *range(40)] and base[:2].tolist() == [1, 2]


@pytest.mark.gpu
def test_repeats_are_not_tried_again(monkeypatch):
    trials, original = [], worker_client.run_in_worker
    monkeypatch.setattr(worker_client, "run_in_worker", lambda *args: trials.append(1) or original(*args))
    x = torch.zeros(16, device="cuda")
    with runtime.guarded():
        for _ in range(50):
            ct.launch(None, (1,), spin, (x, 1))
        assert len(trials) == 1
        for count in range(50):
            ct.launch(None, (1,), spin, (x, count))
        with runtime.guarded(enabled=False):
            ct.launch(None, (2,), spin, (x, 1))
    assert len(trials) == guard.TRIES_PER_LAYOUT


def test_entering_a_guard_leaves_cuda_alone(monkeypatch):
    monkeypatch.setattr(runtime.driver, "installed", lambda: True)
    monkeypatch.setattr(runtime.driver, "api", lambda: pytest.fail("CUDA was started"))
    worker_client.stop_workers()
    with runtime.guarded():
        ct.launch(None, (1,), spin, (torch.zeros(16), 1))
        assert list(worker_client._workers) == [None]
    worker_client.stop_workers()


@pytest.mark.gpu
def test_a_gpu_in_exclusive_process_mode_gets_no_worker(monkeypatch):
    x = torch.zeros(16, device="cuda")
    monkeypatch.setitem(vars(runtime.devices.gpu_at(0)), "exclusive", True)
    with runtime.guarded(), pytest.warns(RuntimeWarning, match="unguarded.*exclusive-process"):
        ct.launch(None, (1,), poke, (x, 15))
    assert x[15] == 5 and not worker_client._workers


@pytest.mark.gpu
def test_an_interrupt_leaves_no_process():
    x = torch.zeros(16, device="cuda")
    with pytest.raises(KeyboardInterrupt), runtime.guarded():
        ct.launch(None, (1,), spin, (x.clone(), 1))
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        ct.launch(None, (1,), spin, (x, SLOW))
    assert not [child for child in psutil.Process().children() if "worker" in " ".join(child.cmdline())]
    assert_intact_and_usable(x)


@pytest.mark.skipif(sys.platform != "linux", reason="the worker needs Linux")
def test_the_worker_ends_with_a_parent_that_is_killed():
    script = (
        "import os; from tileworkbench.runtime.sandbox import worker_client\n"
        "worker = worker_client._started(None)\n"
        "print(worker._process.pid, flush=True); os.kill(os.getpid(), 9)"
    )
    pid = int(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout)
    deadline = time.monotonic() + 20
    with pytest.raises(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        raise psutil.NoSuchProcess(pid)


def test_the_line_behind_a_gpus_fault_is_found_on_copies():
    def as_if_on_a_gpu(launch):
        raise faults.gpu_fault(launch, "CUDA_ERROR_ILLEGAL_ADDRESS", "")

    x = torch.zeros(16)
    for position, line in [(99, "ct.scatter"), (3, None)]:
        with runtime.observe(as_if_on_a_gpu), pytest.raises(runtime.KernelFault, match="outside") as caught:
            ct.launch(None, (2,), poke, (x, position))
        assert line in caught.value.loc.source() if line else "tw.debug" in caught.value.message
    assert not x.any()


def test_a_bad_time_limit():
    with pytest.raises(ValueError, match="positive number of seconds"), runtime.guarded(timeout=0):
        pass
