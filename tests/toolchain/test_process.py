import concurrent.futures
import os
import signal
import threading
import time

import psutil
import pytest

from tileworkbench import toolchain
from tileworkbench.toolchain import process


@pytest.fixture
def family(tmp_path):
    """A tool that starts a child and hangs, a wait for that child, and a check that it has gone."""
    record = tmp_path / "pid"

    def child():
        while not (record.exists() and record.read_text()):
            time.sleep(0.01)
        return int(record.read_text())

    yield ["/bin/sh", "-c", 'sleep 30 & echo $! > "$0"; wait', str(record)], child
    deadline = time.monotonic() + 10
    with pytest.raises(psutil.NoSuchProcess):
        while psutil.Process(child()).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
        raise psutil.NoSuchProcess(child())


def test_a_time_limit_stops_the_tools_children(family):
    with pytest.raises(toolchain.ToolFailure, match="stopped after 0.5 s"):
        process.run(family[0], timeout=0.5)


def test_an_interrupt_stops_them(family):
    command, child = family
    with pytest.raises(KeyboardInterrupt):
        threading.Thread(
            target=lambda: (child(), time.sleep(0.1), os.kill(os.getpid(), signal.SIGINT))
        ).start()
        process.run(command)


def test_cancel_reaches_other_threads(family):
    command, child = family
    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = pool.submit(process.run, command)
        child()
        while not running.done():
            toolchain.cancel()
        assert isinstance(running.exception(), toolchain.Cancelled)
