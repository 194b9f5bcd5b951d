"""Runs a tool so that neither it nor its children outlive a time limit, an interrupt or this process."""

import atexit
import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT")
_OUTPUT_LINES_SHOWN = 12
_KILLED = (-9, -15)
_running: dict[subprocess.Popen[Any], bool] = {}
"""The tools now running, and whether each has been cancelled."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)  # or the child's exit would end its parent's tools


@dataclass
class ToolFailure(Exception):
    """A tool that did not succeed. `status` is negative for a signal, and None if time ran out."""

    command: Sequence[str]
    status: int | None
    output: str
    timeout: float | None = None

    @property
    def killed(self) -> bool:
        """Whether another process, or the system, ended it."""
        return self.status in _KILLED

    @property
    def quoted(self) -> str:
        """The start of the output, to stand in a message."""
        return "".join(f"  > {line[:300]}\n" for line in self.output.splitlines()[:_OUTPUT_LINES_SHOWN])

    def __str__(self) -> str:
        name = Path(self.command[0]).name
        if self.status is None:
            return f"{name} was stopped after {self.timeout:g} s"
        if self.killed:
            return f"{name} was killed"
        if self.status < 0:
            return f"{name} crashed ({signal.strsignal(-self.status)})"
        return f"{name} failed with status {self.status}"


class Cancelled(KeyboardInterrupt):
    """Raised in a thread whose tool was stopped by `cancel`."""


def run(command: Sequence[str], *, timeout: float | None = None, cwd: str | None = None) -> str:
    """The standard output of `command`."""
    # tileiras would take ptxas and libnvvm from the toolkit these name, however old, instead of its own.
    env = {name: value for name, value in os.environ.items() if name not in _TOOLKIT_VARIABLES}
    env["PATH"] = os.pathsep.join([str(Path(command[0]).parent), *os.get_exec_path()])
    with start(command, env, stdin=subprocess.DEVNULL, cwd=cwd, errors="replace") as process:
        try:
            with cancellable(process):
                output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise ToolFailure(command, None, "", timeout) from None
        finally:
            kill(process)
            process.wait()
    if process.returncode:
        raise ToolFailure(command, process.returncode, errors.strip())
    return output


def start(command: Sequence[str], env: Mapping[str, str], **options: Any) -> subprocess.Popen[Any]:
    """A tool in a session of its own, which Ctrl-C does not reach and `kill` ends whole."""
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(command, stdout=pipe, stderr=pipe, env=env, start_new_session=True, **options)
    except OSError as error:
        raise ToolFailure(command, 126, str(error)) from None


@contextlib.contextmanager
def cancellable(process: subprocess.Popen[Any]) -> Iterator[None]:
    """Within the block `cancel` ends the process, and the block then raises Cancelled."""
    try:
        _running[process] = False
        yield
    finally:
        if _running.pop(process, False):
            raise Cancelled from None


def kill(process: subprocess.Popen[Any]) -> None:
    if process.returncode == 0:
        return
    with contextlib.suppress(ProcessLookupError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()


@atexit.register
def cancel() -> None:
    """Stops the tools of every thread. An interrupt reaches only the main one."""
    for process in list(_running):
        _running[process] = True
        kill(process)
