"""Set TILEWORKBENCH_EXAMPLES for a longer run."""

import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import bytecode
from tileworkbench.ir import Version, verify

from .harness import assert_same, define, false_promises, interpreted, peer_bytecode
from .programs import GRID, programs

quick = settings(
    max_examples=int(os.environ.get("TILEWORKBENCH_EXAMPLES", 20)),
    suppress_health_check=list(HealthCheck),
    report_multiple_bugs=False,
)
versions = st.sampled_from([str(version) for version in reversed(Version)])


def run_bytecode(data, kernel, args):
    [function] = bytecode.read(data).functions
    return interpreted(function, GRID, kernel, args)


@quick
@given(programs(), versions)
def test_every_stage_gives_the_same_result(program, version):
    kernel, args = define(program.source, ct), program.arguments()
    compilation = tw.compile(kernel, args, arch="sm_90", bytecode_version=version)
    expected = run_bytecode(compilation.bytecode, kernel, args)
    for function, name in {stage.function: stage.name for stage in reversed(compilation.stages)}.items():
        verify(function)
        assert_same(interpreted(function, GRID, kernel, args), expected, f"{name} against the bytecode")
    assert not false_promises(compilation.stages[-1].function, GRID, kernel, args)


@quick
@given(programs(), versions)
def test_cutiles_bytecode_gives_the_same_result(program, version):
    peer = pytest.importorskip("cuda.tile")
    kernel, args = define(program.source, ct), program.arguments()
    compilation = tw.compile(kernel, args, arch="sm_90", bytecode_version=version)
    theirs = peer_bytecode(peer, define(program.source, peer), compilation)
    expected = run_bytecode(theirs, kernel, args)
    assert_same(run_bytecode(compilation.bytecode, kernel, args), expected, "ours against cuTile's")


@pytest.mark.toolchain
@settings(quick, max_examples=quick.max_examples // 5)
@given(programs(), versions)
def test_tileiras_accepts_the_bytecode(program, version):
    compilation = tw.compile(define(program.source, ct), program.arguments(), bytecode_version=version)
    assert compilation.cubin.startswith(b"\x7fELF")


@pytest.mark.gpu
@quick
@given(programs())
def test_the_gpu_agrees_with_the_interpreter(program):
    kernel, on_gpu, on_cpu = define(program.source, ct), program.arguments("cuda"), program.arguments()
    ct.launch(None, GRID, kernel, on_gpu)
    ct.launch(None, GRID, kernel, on_cpu)
    assert_same(on_gpu, on_cpu, "the GPU against the interpreter")
