import concurrent.futures
import dataclasses

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import bytecode, passes, toolchain
from tileworkbench.ir import ops

from ..nvdisasm import places_for_a_profiler

pytestmark = pytest.mark.usefixtures("through_tileiras")

X = torch.zeros(64)
SOURCE = """\
SHIFT = 1.0
def helper(t):
    return ct.exp2(t) + SHIFT
@ct.kernel
def kernel(x):
    t = ct.load(x, (0,), (64,))
    ct.assert_(t < 100, "too large")
    ct.store(x, (0,), helper(t))
"""


@ct.kernel
def double(x):
    ct.store(x, (0,), ct.load(x, (0,), (64,)) * 2)


@ct.kernel
def product(a, b, c, N: ct.Constant[int]):
    acc = ct.zeros((128, N), ct.float32)
    for k in range(ct.num_tiles(a, 1, (128, 64))):
        acc = ct.mma(ct.load(a, (0, k), (128, 64)), ct.load(b, (k, 0), (64, N)), acc)
    ct.store(c, (0, 0), acc.astype(c.dtype))


def test_stages_follow_the_pipeline_and_keep_their_text():
    compilation = tw.compile(double, (X,), disabled_passes=["cse"])
    names = [stage.name for stage in compilation.stages]
    assert names == [
        "front end",
        *(step.name for step in passes.PIPELINE if step.name != "cse"),
        "workarounds",
        "planning",
    ]
    assert "load_view_tko" in compilation.stages[-1].text and "array_load" in compilation.stages[0].text
    assert "cse" in [stage.name for stage in compilation.recompile(disabled_passes=()).stages]


def test_a_failure_keeps_the_earlier_stages():
    def broken(function, context):
        return 1 / 0

    with pytest.raises(ct.TileError, match="'broken' raised ZeroDivisionError") as caught:
        tw.compile(double, (X,), extra_passes=[broken])
    failed = caught.value.compilation
    assert failed.failed_stage == "broken" and failed.stages[0].text and "1 / 0" in str(failed.error)


@pytest.mark.parametrize(
    "options",
    [
        {"arch": "sm_70"},
        {"backend": "triton"},
        {"bytecode_version": "12.9"},
        {"disabled_passes": ["no such pass"]},
    ],
)
def test_bad_options_list_the_choices(options):
    with pytest.raises(ValueError, match="choose"):
        tw.compile(double, (X,), **options)


def test_hints_are_resolved_for_the_target():
    kernel = double.replace_hints(occupancy=ct.ByTarget(sm_100=4, default=2), num_ctas=ct.ByTarget(sm_100=2))
    for arch, hints in [("sm_90", {"occupancy": 2}), ("sm_100", {"occupancy": 4, "num_cta_in_cga": 2})]:
        module = bytecode.read(tw.compile(kernel, (X,), arch=arch, planning=False).bytecode)
        assert module.functions[0].hints == {arch: hints}


def test_worker_warps_by_bytecode_version():
    def written(count, version):
        kernel = double.replace_hints(num_worker_warps=count)
        compilation = tw.compile(kernel, (X,), arch="sm_90", bytecode_version=version, planning=False)
        return bytecode.read(compilation.bytecode).functions[0].hints

    with pytest.warns(UserWarning, match=r"13\.3.*13\.2"):
        assert not written(8, "13.2")
    for count, version in [(4, "13.3"), (8, "13.3"), *((n, "13.5") for n in (1, 2, 16, 32))]:
        assert written(count, version) == {"sm_90": {"num_worker_warps_per_cta": count}}
    with pytest.raises(ct.TileUnsupportedFeatureError, match=r"requires tileiras 13\.5"):
        written(16, "13.4")


def test_planning_switch(monkeypatch):
    assert tw.compile(double, (X,)).planning
    monkeypatch.setenv("TILEWORKBENCH_PLANNING", "0")
    assert not tw.compile(double, (X,)).planning and tw.compile(double, (X,), planning=True).planning


def test_a_dtype_that_the_target_lacks_is_an_error_at_its_line_but_interprets():
    @ct.kernel
    def narrow(x):
        tile = ct.load(x, (0,), (64,)).astype(ct.float4_e2m1fn)
        ct.store(x, (0,), tile.astype(ct.float32))

    x = torch.full((64,), 2.9)
    with pytest.raises(ct.TileUnsupportedFeatureError, match="not supported on sm_90") as caught:
        tw.compile(narrow, (x,), arch="sm_90")
    assert "float4_e2m1fn" in caught.value.loc.source()
    ct.launch(None, (1,), narrow, (x,))
    assert x[0] == 3


@pytest.mark.toolchain
def test_moving_a_kernel_reuses_the_cubin_and_maps_to_the_new_lines(tileiras, define, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_HOME", "/an/older/toolkit")
    runs = tileiras()
    tw.compile(define(SOURCE)["kernel"], (X,)).assemble()
    moved = define("# moved\n" * 10 + SOURCE.replace("    t = ", "    # a comment\n    t  =  "), "moved.py")
    compilation = tw.compile(moved["kernel"], (X,))
    for lines, mnemonic in [(compilation.sass_lines, "MUFU.EX2"), (compilation.ptx_lines, "ex2.")]:
        line = next(line for line in lines if mnemonic in line.text)
        assert (line.loc.line, line.loc.caller.line, line.op.spec) == (13, 19, ops.exp2)
    assert b"moved.py:18: tile block" in compilation.cubin
    assert runs() == 1 and compilation.backend_seconds is None
    profiled = places_for_a_profiler(compilation.cubin)
    assert profiled["MUFU.EX2"] == (str(tmp_path / "moved.py"), 13)
    assert {file for file, _ in profiled.values()} == {str(tmp_path / "moved.py")}

    moved["SHIFT"] = 2.0
    assert tw.compile(moved["kernel"], (X,)).cubin != compilation.cubin and runs() == 2


@pytest.mark.toolchain
def test_threads_assemble_once(tileiras):
    runs, kernel = tileiras(), double.replace_hints()
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        cubins = set(pool.map(lambda _: tw.compile(kernel, (X,), backend="tileiras").cubin, range(3)))
    assert len(cubins) == runs() == 1


@pytest.mark.toolchain
@pytest.mark.parametrize("name", ["größe", "_"])
def test_names_that_ptx_forbids(define, name):
    kernel = define(f"@ct.kernel\ndef {name}(x):\n    ct.store(x, (0,), 1.0)")[name]
    assert tw.compile(kernel, (X,)).resources.registers > 0


@pytest.mark.toolchain
def test_a_spill_is_read_from_the_cubin_and_replanned():
    def more_warps_after_a_spill(function, context):
        hints = {"sm_90": {"num_worker_warps_per_cta": 8 if context.spills else 4}}
        return dataclasses.replace(function, hints=hints)

    args = (*[torch.empty(1024, 1024, dtype=torch.bfloat16, device="meta")] * 3, 256)
    options = {
        "arch": "sm_90",
        "extra_passes": [passes.Pass("plan", "", more_warps_after_a_spill, after="planning")],
    }
    compilation = tw.compile(product, args, **options, disabled_passes=["planning"])
    stages, bytecode = compilation.stages, compilation.bytecode
    assert compilation.latest is compilation and compilation.resources.spill_bytes == 0
    assert (compilation.stages, compilation.bytecode) == (stages, bytecode)
    final = compilation.final
    assert final is compilation.latest is final.final and final.cubin == compilation.cubin
    assert final.function.hints["sm_90"]["num_worker_warps_per_cta"] == 8 and "HGMMA" in compilation.sass
    with pytest.raises(dataclasses.FrozenInstanceError):
        compilation.options = None
    remark = next(remark for remark in compilation.backend_remarks if "Tensor Cores" in remark.message)
    assert "ct.mma" in remark.loc.source()

    spilling = compilation.recompile(planning=False)
    assert spilling.resources.spill_bytes > 0 and spilling.resources.registers == 255
    assert any("spill" in remark.message for remark in spilling.backend_remarks)


def test_without_the_toolchain_there_is_still_bytecode(monkeypatch):
    monkeypatch.setattr(toolchain.tools, "find_program", lambda name: None)
    compilation = tw.compile(double.replace_hints(), (X,))
    assert compilation.bytecode.startswith(b"\x7fTileIR")
    with pytest.raises(toolchain.ToolchainMissing, match="pip install"):
        compilation.assemble()
