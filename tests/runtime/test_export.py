import io

import pytest

import tileworkbench.tile as ct
from tileworkbench import bytecode, runtime, toolchain
from tileworkbench.tile.compilation import (
    ArrayConstraint,
    CallingConvention,
    KernelSignature,
    ScalarConstraint,
    export_kernel,
)

V1, V2 = CallingConvention.cutile_python_v1(), CallingConvention.cutile_python_v2()


def vector(**facts):
    defaults = {"stride_lower_bound_incl": 0, "alias_groups": (), "may_alias_internally": False}
    return ArrayConstraint(ct.float32, 1, index_dtype=ct.int32, **{**defaults, **facts})


@ct.kernel(occupancy=ct.ByTarget(sm_100=4, default=2))
def fill(out, value, N: ct.Constant[int]):
    ct.store(out, (0,), ct.full((N,), value, out.dtype))


SIGNATURES = [
    KernelSignature([vector(), ScalarConstraint(ct.float32), 16], V1),
    KernelSignature([vector(shape_constant=(64,)), 1.5, 64], V2, "fill64"),
]


@pytest.mark.toolchain
@pytest.mark.parametrize("debug_info", ["line", "full", "none"])
def test_a_cubin_holds_every_signature(tmp_path, debug_info):
    path = tmp_path / "a file.cubin"
    export_kernel(fill, SIGNATURES, path, gpu_code="sm_90", output_format="cubin", debug_info=debug_info)
    for symbol in ("fill_Kt1_A1f32_1l0_Sf32_I16", "fill64"):
        assert toolchain.Cubin(path.read_bytes(), symbol).resources.threads > 0
    assert (b"test_export.py" in path.read_bytes()) == (debug_info != "none")


def test_portable_bytecode_keeps_the_hints_of_every_target():
    file = io.BytesIO()
    with runtime.compile_options(arch="sm_80"):
        export_kernel(fill, SIGNATURES, file, output_format="tileir_bytecode", bytecode_version="13.3")
    first, second = bytecode.read(file.getvalue()).functions
    assert first.hints == {"default": {"occupancy": 2}, "sm_100": {"occupancy": 4}}
    assert (len(first.params), len(second.params)) == (4, 3)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"output_format": "cubin"}, ValueError, "gpu_code is required"),
        ({"output_format": "ptx"}, ValueError, "'cubin' or 'tileir_bytecode'"),
        ({"bytecode_version": "13.2"}, ct.TileUnsupportedFeatureError, "13.3 or later"),
        ({"signatures": []}, ValueError, "at least one"),
        ({"signatures": SIGNATURES[:1] * 2}, ValueError, "Two signatures"),
        ({"signatures": [KernelSignature([vector()], V1)]}, TypeError, "takes 3 parameters"),
        ({"signatures": [KernelSignature([vector(), 1, vector()], V1)]}, TypeError, "'N'.*Constant"),
        (
            {"signatures": [KernelSignature([vector(stride_lower_bound_incl=None), 1, 1], V1)]},
            TypeError,
            "stride_lower_bound_incl=0",
        ),
    ],
)
def test_a_bad_export_leaves_the_file_alone(tmp_path, changes, error, message):
    path = tmp_path / "kernel"
    path.write_text("earlier")
    with pytest.raises(error, match=message):
        export_kernel(
            fill,
            output_file=path,
            **{"signatures": SIGNATURES, "output_format": "tileir_bytecode", **changes},
        )
    assert path.read_text() == "earlier"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: KernelSignature([(1,)], V1), "use cutile_python_v2"),
        (lambda: KernelSignature(["text"], V2), "use cutile_python_v3"),
        (lambda: KernelSignature([vector(alias_groups=["a"])], V1), "Only one parameter"),
        (lambda: vector(stride_constant=(1,), stride_divisible_by=4), "does not divide"),
        (lambda: vector(shape_constant=(1, 2)), "2 entries"),
    ],
)
def test_contradictory_signatures(make, message):
    with pytest.raises(ValueError, match=message):
        make()
