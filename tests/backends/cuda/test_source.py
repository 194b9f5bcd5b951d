import math

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import bytecode, interpreter, runtime
from tileworkbench.backends import BACKENDS, Program
from tileworkbench.ir import verify
from tileworkbench.ir.parser import parse_function
from tileworkbench.passes import Context
from tileworkbench.toolchain import nvrtc

from .conftest import assert_close, interpreted, on_gpu

needs_nvrtc = pytest.mark.skipif(bool(nvrtc.missing()), reason="needs NVRTC")


@ct.kernel
def norm(x, out, float, größe: ct.Constant[int]):
    row = ct.load(x, (ct.bid(0), 0), (1, größe)).astype(ct.float32)
    max = ct.max(row)  # a name that CUDA has, and a comment that ends in \
    ct.store(out, (ct.bid(0), 0), (row / max * float).astype(out.dtype))


def rows():
    return torch.rand(3, 2048).bfloat16(), torch.zeros(3, 2048).bfloat16(), 2.0, 2048


def test_the_source_has_the_kernels_names_and_lines():
    lines = tw.compile(norm, rows(), backend="cuda").cuda_lines
    [declared] = [line for line in lines if line.text.lstrip().startswith("float row[")]
    assert "row = ct.load" in declared.loc.source()
    quoted = [line.text for line in lines if "max = ct.max(row)" in line.text]
    assert quoted and not any(text.endswith("\\") for text in quoted)


@needs_nvrtc
def test_names_that_cuda_reserves_are_no_obstacle(agrees):
    compilation = agrees(norm, (3,), *rows())
    assert compilation.symbol == "norm" and compilation.assemble().reader.code
    assert {line.loc.line for line in compilation.sass_lines if line.loc} >= {
        norm.function.__code__.co_firstlineno + 3
    }


@needs_nvrtc
@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_120"])
def test_other_targets_assemble(arch):
    assert tw.compile(norm, rows(), arch=arch, backend="cuda", fallback=False).resources.registers


@pytest.mark.gpu
def test_the_code_for_turing_runs_through_ptx(agrees):
    agrees(norm, (3,), *rows(), arch="sm_75")


@needs_nvrtc
def test_only_fast_math_approximates():
    exact, fast = (tw.compile(norm, rows(), backend="cuda", fast_math=each).ptx for each in (False, True))
    assert "div.rn.f32" in exact and "div.approx" not in exact
    assert "div.rn.f32" not in fast


def test_every_stage_is_valid_and_reads_back_from_its_text():
    compilation = tw.compile(norm, args := rows(), backend="cuda")
    expected = interpreted(compilation.interpreted, norm, (3,), args)
    for stage in compilation.stages[len(compilation.tile_stages) :]:
        verify(function := parse_function(stage.text))
        assert_close(interpreted(function, norm, (3,), args), expected, 0)


def test_decoded_bytecode_is_lowered_too():
    compilation = tw.compile(norm, args := rows(), backend="tileiras")
    [decoded] = bytecode.read(compilation.bytecode).functions
    threads = Program.of(BACKENDS["cuda"], decoded, Context("sm_90")).lowered.stages[-1].function
    assert_close(interpreted(threads, norm, (3,), args), interpreted(decoded, norm, (3,), args), 0)


@ct.kernel
def report(x):
    tile = ct.load(x, (ct.bid(0), 0), (2, 64))
    print(
        f'100% "é??/" {ct.sum(tile):.1f}',
        ct.extract(tile, (0, 1), (2, 2)),
        ct.extract(tile, (1, 1), (1, 1)),
        ct.max(tile.astype(ct.int64)) > 3,
    )
    ct.assert_(tile != 300, "50% wrong")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_printing_and_asserting(device, capsys):
    x = torch.arange(384.0).reshape(6, 64)
    compilation, expected = tw.compile(report, (x,), backend="cuda"), []
    interpreted(compilation.interpreted, report, (2,), (x,), expected.append)

    def launch(blocks):
        if device == "cpu":
            return interpreted(compilation.stages[-1].function, report, (blocks,), (x,))
        with runtime.compile_options(backend="cuda", fallback=False), runtime.guarded():
            ct.launch(None, (blocks,), report, (x.cuda(),))

    launch(2)
    assert nvrtc.missing() or compilation.cubin
    assert sorted(capsys.readouterr().out.splitlines()) == sorted("".join(expected).splitlines())
    with pytest.raises(
        (interpreter.Fault, runtime.KernelFault),
        match=r"(?s)(?=.*50% wrong).*block \(2, 0, 0\), element \[0, 44\]",
    ):
        launch(3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", ["float4_e2m1fn", "float8_e8m0fnu", "float8_e5m3fnu"])
def test_the_floats_of_newer_gpus(name, device):
    """Their conversions are plain C++, so Hopper can check them."""
    dtype = getattr(ct, name)
    mode = ct.RoundingMode.RZ if "e8m0" in name else ct.RoundingMode.RN

    @ct.kernel
    def narrow(x, packed, out):
        small = ct.astype(ct.load(x, 0, (512,)), dtype, rounding_mode=mode)
        ct.store(packed, 0, ct.pack_to_bytes(small))
        ct.store(out, 0, ct.unpack_from_bytes(ct.pack_to_bytes(small), dtype).astype(ct.float32))

    x = torch.randn(512).abs() * torch.logspace(-7, 7, 512) if "fnu" in name else torch.linspace(-7, 7, 512)
    args = x, torch.zeros(512, dtype=torch.uint8), torch.zeros(512)
    compilation = tw.compile(narrow, args, arch="sm_107", backend="cuda")
    threads = compilation.stages[-1].function
    if device == "cpu":
        actual = interpreted(threads, narrow, (1,), args)
    else:
        code = BACKENDS["cuda"].assemble(
            threads, compilation.cuda_lines, Context(tw.compile(norm, rows()).arch)
        )
        actual = [on_gpu(each) for each in args]
        loaded = runtime.gpu.load(runtime.gpu.Code(code.cubin, compilation.symbol, code.launch_shape))
        runtime.gpu.enqueue(loaded, (1,), 0, runtime.bind(narrow, actual))
    assert_close(actual, interpreted(compilation.interpreted, narrow, (1,), args), 0)


@needs_nvrtc
def test_tables_and_narrowed_integers_keep_their_values(agrees):
    @ct.kernel
    def odd(x, out):
        i1 = ct.load(x, 0, ())
        table = ct.astile((0.0, -math.inf, math.nan, 0.1), dtype=ct.float32)
        ct.store(out, 0, ct.load(out, 0, (4,)) + table + i1.astype(ct.int32).astype(ct.float32))

    compilation = agrees(odd, (1,), torch.tensor([-1]), torch.zeros(4))
    assert "cvt.rn.f32.s32" in compilation.ptx
