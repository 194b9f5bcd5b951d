"""Failures of tileiras, staged by wrapping it. The probe of the installation has no --lineinfo."""

import concurrent.futures
import dataclasses
import os
import re
import shlex
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import bytecode, passes, toolchain
from tileworkbench.compiler import BrokenInstallation

pytestmark = pytest.mark.toolchain


def increment(x):
    ct.store(x, (0,), ct.load(x, (0,), (64,)) + 1)


def compiled(**options):
    return tw.compile(
        ct.kernel(increment),
        (torch.zeros(64),),
        **{"planning": False, "backend": "tileiras", "fallback": False, **options},
    )


def test_a_broken_installation_is_not_blamed_on_the_kernel(tileiras):
    tileiras("echo 'error: failed to compile Tile IR program' >&2; exit 5")
    with pytest.raises(BrokenInstallation, match="(?s)not your kernel.*ptxas and libnvvm.*pip install"):
        compiled().assemble()


def test_a_crash_is_retried_at_lower_levels_and_leaves_a_reproducer(tileiras):
    runs = tileiras('case "$*" in *-O[23]\\ --lineinfo*) kill -SEGV $$;; esac')
    compilation = compiled()
    with pytest.raises(ct.TileCompilerExecutionError, match=r"(?s)crashed.*opt_level=1") as caught:
        compilation.assemble()
    failed = caught.value.compilation
    assert failed is compilation.latest and failed.failed_stage == "tileiras" and failed.stages[-1].text
    assert compilation.error is None
    before = runs()
    with pytest.raises(ct.TileCompilerExecutionError):
        compilation.assemble()
    assert runs() == before

    folder = Path(re.search("saved in (.*)", caught.value.message)[1])
    assert bytecode.read((folder / "kernel.tileirbc").read_bytes()).functions[0].name == "increment"
    assert subprocess.run(["sh", folder / "reproduce.sh"], capture_output=True).returncode == 128 + 11


def test_a_place_that_tileiras_names_becomes_the_source_line(tileiras):
    compilation = compiled()
    line = 2 + next(i for i, op in enumerate(compilation.function.ops) if op.spec.name == "addf")
    complaint = f'loc("{"kernel".ljust(200, "_")}":{line}:0): error: no such addition'
    tileiras(f"case \"$*\" in *--lineinfo*) echo '{complaint}' >&2; exit 5;; esac")
    with pytest.raises(
        ct.TileCompilerExecutionError, match="(?s)> error: no such addition.*levels too"
    ) as caught:
        compilation.assemble()
    assert "+ 1" in caught.value.loc.source()


def test_a_plan_that_fails_is_dropped_with_a_warning(tileiras):
    def plan(function, context):
        return (
            dataclasses.replace(function, hints={"sm_90": {"occupancy": 2}}) if context.planning else function
        )

    tileiras("if grep -q occupancy kernel.tileirbc; then exit 5; fi")
    compilation = compiled(
        planning=True, arch="sm_90", extra_passes=[passes.Pass("plan", "", plan, after="planning")]
    )
    with pytest.warns(RuntimeWarning, match="assembles without them"):
        assert compilation.cubin
    assert not compilation.final.function.hints


def test_a_timeout_says_what_works_and_a_longer_limit_tries_again(tileiras):
    tileiras('case "$*" in *-O3\\ --lineinfo*) exec sleep 30;; esac')
    compilation = compiled()
    with ct.compiler_timeout(1.5), pytest.raises(ct.TileCompilerTimeoutError, match="(?s)1.5 s.*opt_level=0"):
        compilation.assemble()
    tileiras()
    assert compilation.cubin and compilation.latest.error is None


def test_interrupting_the_wait_for_another_threads_assembler_stops_it(tileiras):
    runs, compilation = tileiras("exec sleep 30"), compiled()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        background = pool.submit(compilation.assemble)
        while not runs():
            time.sleep(0.01)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            compilation.assemble()
        assert isinstance(background.exception(), toolchain.Cancelled) and compilation.error is None


def test_one_failure_of_the_machine_is_not_blamed_on_the_kernel(tileiras, tmp_path):
    once = shlex.quote(str(tmp_path / "once"))
    runs = tileiras(f"if [ ! -e {once} ]; then touch {once}; kill -KILL $$; fi")
    assert compiled().cubin and runs() == 2


def test_a_killed_assembler_is_not_remembered(tileiras):
    tileiras("kill -KILL $$")
    compilation = compiled()
    with pytest.raises(ct.TileCompilerExecutionError, match="killed from outside"):
        compilation.assemble()
    tileiras()
    assert compilation.cubin


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_assembly_assembles_too_and_leaves_its_parents_assembler_alone(
    tileiras, tmp_path
):
    first, gate = (shlex.quote(str(tmp_path / name)) for name in ("first", "gate"))
    runs = tileiras(f"if mkdir {first}; then until [ -e {gate} ]; do sleep 0.02; done; fi")
    compilation = compiled()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        background = pool.submit(compilation.assemble)
        while not (tmp_path / "first").exists():
            time.sleep(0.01)
        if not (child := os.fork()):
            try:
                signal.alarm(20)
                toolchain.cancel()  # as at its exit
                os._exit(0 if compilation.cubin else 1)
            finally:
                os._exit(1)
        status = os.waitpid(child, 0)[1]
        (tmp_path / "gate").touch()
        assert status == 0 and background.result() and runs() == 2
