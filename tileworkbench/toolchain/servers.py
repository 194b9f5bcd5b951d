"""Tools that stay between requests, which saves the time that they take to start."""

import atexit
import contextlib
import os
import pickle
import subprocess
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from . import process

MOST_IDLE = 2
_idle: list[subprocess.Popen[bytes]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # they answer to the parent


def ask(
    name: str, command: Sequence[str], env: Mapping[str, str], request: Any, timeout: float | None
) -> Any:
    """The answer of a process of `command`, which reads and writes pickles until its input ends.

    Each thread gets a process to itself. One that does not answer is ended, and ToolFailure calls it `name`.
    """
    server = _take_idle(command) or process.start(command, env, stdin=subprocess.PIPE)
    assert server.stdin and server.stdout and server.stderr
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        process.kill(server)

    timer = threading.Timer(timeout or 0, expire)
    timer.daemon = True
    try:
        with process.cancellable(server):
            if timeout is not None:
                timer.start()
            pickle.dump(request, server.stdin)
            server.stdin.flush()
            answer = pickle.load(server.stdout)
    except (EOFError, OSError, pickle.UnpicklingError):
        output, status = server.stderr.read().decode(errors="replace").strip(), server.wait()
        _stop(server)
        raise process.ToolFailure([name], None if expired.is_set() else status, output, timeout) from None
    except BaseException:
        _stop(server)
        raise
    finally:
        timer.cancel()
    if len(_idle) < MOST_IDLE and not expired.is_set():
        _idle.append(server)
    else:
        _stop(server)
    return answer


def _take_idle(command: Sequence[str]) -> subprocess.Popen[bytes] | None:
    with contextlib.suppress(IndexError):  # other threads take them too
        while (server := _idle.pop()).args != command or server.poll() is not None:
            _stop(server)
        return server
    return None


def _stop(server: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError), server:
        process.kill(server)


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _stop(_idle.pop())
