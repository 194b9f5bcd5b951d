"""A few random kernels. `benchmarks/random_kernels.py` runs thousands.

Set TILEWORKBENCH_EXAMPLES for a longer run here, which also shrinks what fails.
"""

import dataclasses
import math
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import bytecode
from tileworkbench.backends.choice import BACKENDS
from tileworkbench.ir import Version

from .harness import assert_same, compare_gpu, compare_stages, define, interpreted, peer_bytecode
from .programs import GRID, programs, seeded

quick = settings(
    max_examples=int(os.environ.get("TILEWORKBENCH_EXAMPLES", 15)),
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
    compare_stages(program, bytecode_version=version, backend="tileiras")


@pytest.mark.parametrize("seed", range(3))
def test_every_stage_of_our_back_end_gives_the_same_result(seed):
    compare_stages(seeded(seed), backend="cuda", fallback=False)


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
    kernel, args = define(program.source, ct), program.arguments()
    compilation = tw.compile(kernel, args, bytecode_version=version, backend="tileiras", fallback=False)
    assert compilation.cubin.startswith(b"\x7fELF")


@pytest.mark.gpu
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", range(12))
def test_the_gpu_agrees_with_the_interpreter(seed, backend):
    compare_gpu(seeded(seed), backend)


def test_the_comparison_sees_the_sign_of_zero_and_stray_bytes_but_not_the_kind_of_nan():
    program = dataclasses.replace(seeded(0), dtypes=("float32",))
    ours, theirs = program.arguments(), program.arguments()
    ours[1][0, 0], theirs[1][0, 0] = math.nan, -math.nan
    assert_same(ours, theirs, "run")
    ours[0][0] += 1
    with pytest.raises(AssertionError, match="between the arrays"):
        assert_same(ours, theirs, "run")
    ours[3][1, 2] = -0.0
    with pytest.raises(AssertionError, match=r"first at \(1, 2\): -0.0, not 0.0"):
        assert_same(ours, theirs, "run")
