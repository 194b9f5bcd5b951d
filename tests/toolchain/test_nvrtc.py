"""NVRTC can be stopped, and its end is not ours."""

import concurrent.futures
import os
import signal
import threading
import time

import numpy as np
import psutil
import pytest

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import toolchain
from tileworkbench.toolchain import nvrtc, process, servers

pytestmark = pytest.mark.skipif(bool(nvrtc.missing()), reason="needs NVRTC")

SLOW = """
extern "C" __global__ void slow(double* x) {
  #pragma unroll
  for (int i = 0; i < 400; ++i) x[i] = pow(x[i + 1], sin(x[i]));
}"""


@pytest.fixture(autouse=True)
def no_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TILEWORKBENCH_CACHE_DIR", str(tmp_path))


def quick(number=1):
    return nvrtc.compile(f'extern "C" __global__ void quick(int* x) {{ *x = {number}; }}', "sm_80")


def busy_server():
    while not (running := list(process._running)):
        time.sleep(0.001)
    return running[0]


def test_one_process_serves_kernel_after_kernel_and_is_replaced_if_it_dies():
    assert quick(1).cubin.startswith(b"\x7fELF")
    server = servers._idle[-1]
    with pytest.raises(toolchain.ToolFailure, match="NVRTC failed") as caught:
        quick("é")
    assert "é" in caught.value.output and ".entry quick" in quick(2).ptx and servers._idle[-1] is server
    server.kill()
    server.wait()
    assert quick(3).cubin


def test_the_time_limit_holds():
    @ct.kernel
    def powers(x):
        tile = ct.load(x, (0,), (4096,))
        for _ in ct.static_iter(range(4)):
            tile = ct.pow(tile, ct.sin(tile)) + ct.sum(tile)
        ct.store(x, (0,), tile)

    compilation = tw.compile(powers, (np.zeros(4096),), backend="cuda")
    message = "(?s)NVRTC was stopped after 0.05 s on the kernel powers.*compiler_timeout"
    with ct.compiler_timeout(0.05), pytest.raises(ct.TileCompilerTimeoutError, match=message):
        compilation.assemble()
    with ct.compiler_timeout(float("inf")):
        assert quick().cubin


def test_an_interrupt_stops_it():
    seen = []

    def interrupt():
        seen.append(busy_server().pid)
        time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt).start()
        nvrtc.compile(SLOW, "sm_80")
    assert not psutil.pid_exists(seen[0])


def test_cancel_and_a_crash_reach_the_thread_that_waits():
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(nvrtc.compile, SLOW, "sm_80")
        busy_server()
        toolchain.cancel()
        assert isinstance(waiting.exception(), toolchain.Cancelled)
        waiting = pool.submit(nvrtc.compile, SLOW, "sm_80")
        busy_server().send_signal(signal.SIGUSR1)
        assert "NVRTC crashed" in str(waiting.exception())


@pytest.mark.filterwarnings("ignore:.*fork", "ignore::ResourceWarning")
def test_a_forked_child_starts_a_server_of_its_own():
    quick(1)
    server = servers._idle[-1]
    if not (child := os.fork()):
        try:
            os._exit(0 if quick(2).cubin and servers._idle[-1].pid != server.pid else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0 and quick(3).cubin and servers._idle[-1] is server
