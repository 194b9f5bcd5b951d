"""The interface, through a small back end of the test's own, which scales an array with NVRTC."""

import dataclasses
import linecache
from pathlib import Path

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import backends, runtime, toolchain
from tileworkbench.backends import AssemblyLine, BackendWarning, LaunchShape, MachineCode
from tileworkbench.ir import ops
from tileworkbench.passes import Pass
from tileworkbench.toolchain import nvrtc

from ..nvdisasm import places_for_a_profiler

X = torch.zeros(64)
needs_nvrtc = pytest.mark.skipif(nvrtc.missing() is not None, reason="needs NVRTC")


def power(x):
    ct.store(x, (0,), ct.exp2(ct.load(x, (0,), (64,))))


class Toy(backends.Backend):
    name = "toy"
    architectures = toolchain.ARCHITECTURES
    refusal = None
    statement = "x[threadIdx.x] = power(x[threadIdx.x]);"

    def __init__(self):
        self.lowered = 0
        self.lowering = (Pass("threads", "Copies the function.", self.lower),)

    def lower(self, function, context):
        self.lowered += 1
        context.choice(None, f"fast_math={context.fast_math}")
        return dataclasses.replace(function)

    def missing(self):
        return nvrtc.missing()

    def objection(self, function, context):
        return self.refusal

    def source(self, function, context):
        op = next(op for op in function.ops if op.spec is ops.exp2)
        return [
            AssemblyLine("__device__ float power(float x) { return exp2f(x); }"),
            AssemblyLine(f'extern "C" __global__ void {function.name}(float* x, int size, int stride) {{'),
            AssemblyLine(f"  // {op.loc}"),
            AssemblyLine(self.statement, op.loc, op),
            AssemblyLine("}"),
        ]

    def assemble(self, function, source, context):
        built = nvrtc.compile("\n".join(line.text for line in source), context.arch)
        return MachineCode(built, function.name, lambda line: source[line - 1][1:], LaunchShape(threads=64))


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setitem(backends.BACKENDS, "toy", Toy())
    return backends.BACKENDS["toy"]


def compiled(**options):
    return tw.compile(ct.kernel(power), (X,), **options)


def test_own_stages_follow_the_tile_ir_and_wait_until_they_are_needed(toy):
    with runtime.compile_options(backend="toy", fast_math=True):
        ct.launch(None, (1,), ct.kernel(power), (X.clone(),))
        compilation = compiled(disabled_passes=["planning"])
    assert compilation.bytecode and compilation.tile_stages[-1].name == "legalize" and toy.lowered == 0
    assert [stage.name for stage in compilation.stages[-2:]] == ["legalize", "threads"]
    assert [remark.message for remark in compilation.remarks[-2:]] == [
        "fast_math=True",
        "backend=toy, because you chose it",
    ]
    assert "__global__" in compilation.cuda and toy.lowered == 1


def test_every_route_chooses(toy, monkeypatch):
    assert compiled(backend="tileiras").recompile(backend="toy").backend == "toy"
    assert [each.backend for each in in_a_cell("--backend toy --no-timing")] == ["toy"]
    assert [each.options.fast_math for each in in_a_cell("--fast-math --no-timing")] == [True]
    monkeypatch.setenv("TILEWORKBENCH_BACKEND", "toy")
    assert compiled().backend == "toy" and compiled(backend="tileiras").backend == "tileiras"
    monkeypatch.setenv("TILEWORKBENCH_BACKEND", "ptx")
    with pytest.raises(ValueError, match="TILEWORKBENCH_BACKEND cannot be 'ptx': choose"):
        compiled()


def in_a_cell(flags):
    names = {"kernel": ct.kernel(power), "x": X.clone()}
    return tw.run_cell("ct.launch(None, (1,), kernel, (x,))", flags, names).compilations


def test_a_back_end_that_objects_is_replaced(toy):
    toy.refusal = "it is a toy"
    with pytest.warns(BackendWarning, match="toy cannot compile power, as it is a toy"):
        compilation = compiled(backend="toy")
    assert compilation.backend != "toy" and "it is a toy" in compilation.choice.message
    with pytest.raises(ct.TileUnsupportedFeatureError, match="it is a toy"):
        compiled(backend="toy", fallback=False)


@needs_nvrtc
def test_a_back_end_that_fails_is_replaced(toy):
    toy.statement = "no such statement;"
    compilation = compiled(backend="toy")
    with pytest.warns(BackendWarning, match="(?s)toy failed on power.*takes over.*undefined"):
        assert compilation.cubin
    assert compilation.backend == "toy" != compilation.final.backend
    with pytest.raises(ct.TileCompilerExecutionError, match="NVRTC failed") as caught:
        compiled(backend="toy", fallback=False).assemble()
    assert caught.value.compilation.failed_stage == "toy"


@needs_nvrtc
def test_a_crash_in_an_own_stage_keeps_the_earlier_ones(toy):
    toy.lowering += (Pass("broken", "Raises.", lambda function, context: 1 / 0),)
    with pytest.raises(ct.TileError, match="'broken' raised ZeroDivisionError") as caught:
        compiled(backend="toy", fallback=False).assemble()
    failed = caught.value.compilation
    assert (failed.stages[-1].name, failed.failed_stage) == ("threads", "broken")


@needs_nvrtc
@pytest.mark.toolchain
def test_machine_code_leads_back_to_the_source_of_a_cell_wherever_that_moves(toy):
    source = "def power(x):\n    ct.store(x, (0,), ct.exp2(ct.load(x, (0,), (64,))))\n"
    for file, text in [("<first cell>", source), ("<second cell>", "\n\n" + source)]:
        linecache.cache[file], names = (len(text), None, text.splitlines(keepends=True), file), {"ct": ct}
        exec(compile(text, file, "exec"), names)
        compilation = tw.compile(ct.kernel(names["power"]), (X,), backend="toy")
        for lines, mnemonic in [(compilation.sass_lines, "MUFU.EX2"), (compilation.ptx_lines, "ex2.")]:
            assert next(line for line in lines if mnemonic in line.text).op.spec is ops.exp2
        path, line = places_for_a_profiler(compilation.cubin)["MUFU.EX2"]
        assert "ct.exp2" in Path(path).read_text().splitlines()[line - 1]
    assert compilation.backend_seconds is None and compilation.resources.threads == 64


@needs_nvrtc
def test_a_virtual_architecture_loads_ptx(toy):
    compilation = compiled(backend="toy", arch="compute_80")
    assert compilation.arch == "sm_80" and b".target sm_80" in compilation.image[:400]
    assert compilation.options.for_gpu("sm_90", 13000).arch == "sm_80"
    assert compiled(arch="compute_80", planning=False).backend == "cuda"
    assert compiled(backend="toy", arch="sm_80").image.startswith(b"\x7fELF")


@pytest.mark.gpu
@pytest.mark.parametrize("arch", [None, "compute_80"])
def test_it_runs(toy, arch):
    x = torch.full((64,), 3.0, device="cuda")
    with runtime.compile_options(arch, backend="toy", fallback=False):
        ct.launch(None, (1,), ct.kernel(power), (x,))
    assert (x == 8).all()


@ct.kernel
def double(x):
    ct.store(x, (0,), ct.load(x, (0,), (64,)) * 2)


@needs_nvrtc
def test_a_kernel_keeps_a_name_that_cpp_forbids():
    compilation = tw.compile(double, (X,), backend="cuda", fallback=False)
    assert compilation.symbol == "double" and toolchain.Cubin(compilation.cubin, "double").code
    assert b".entry double(" in compilation.recompile(arch="compute_75").image


@pytest.mark.gpu
@pytest.mark.parametrize(("backend", "arch"), [("tileiras", None), ("cuda", None), ("cuda", "compute_75")])
def test_torchs_profiler_shows_the_kernels_name(backend, arch):
    x = torch.ones(64, device="cuda")
    with runtime.compile_options(arch, backend=backend, fallback=False), torch.profiler.profile() as profile:
        ct.launch(None, (1,), double, (x,))
        assert (x == 2).all()
    assert "double" in [event.key for event in profile.key_averages()]
