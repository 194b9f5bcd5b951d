"""What each bytecode version and architecture accepts, from Python source."""

import io
import warnings

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import bytecode
from tileworkbench.ir import Version

APPROX = ct.RoundingMode.APPROX


def applying(function, **hints):
    @ct.kernel(**hints)
    def kernel(x):
        ct.store(x, 0, function(ct.load(x, 0, 64)))

    return kernel


def build(kernel, version, dtype=torch.float32, arch="sm_90"):
    data = tw.compile(kernel, (torch.zeros(64, dtype=dtype),), arch=arch, bytecode_version=version).bytecode
    module = bytecode.read(data)
    assert str(module.version) == version
    return module.functions[0]


def only(function, name):
    [op] = [op for op in function.ops if op.spec.name == name]
    return op


@pytest.mark.parametrize(
    ("function", "op", "feature", "first"),
    [
        (lambda t: ct.atan2(t, t), "atan2", "atan2", "13.2"),
        (lambda t: ct.tanh(t, rounding_mode=APPROX), "tanh", "tanh rounding_mode=approx", "13.2"),
        (lambda t: ct.exp(t, rounding_mode=APPROX), "exp", "exp rounding_mode=approx", "13.3"),
        (lambda t: ct.insert(t, (1,), ct.extract(t, (0,), (8,))), "insert", "insert", "13.4"),
    ],
)
@pytest.mark.parametrize("version", list(map(str, Version)))
def test_a_feature_needs_its_version(function, op, feature, first, version):
    if version >= first:
        assert only(build(applying(function), version), op).get("rounding", "approx") == "approx"
        return
    with pytest.raises(
        ct.TileUnsupportedFeatureError, match=f"{feature} requires tileiras {first}"
    ) as caught:
        build(applying(function), version)
    assert f"ct.{op}(" in caught.value.loc.source()
    assert version in caught.value.message


@pytest.mark.parametrize("name", ["tanh", "exp"])
def test_plain_tanh_and_exp_work_on_the_oldest_version(name):
    assert only(build(applying(getattr(ct, name)), "13.1"), name)["rounding"] == "full"


def test_unchecked_bounds_need_13_4():
    @ct.kernel
    def kernel(x):
        ct.store(x, 0, ct.load(x, 0, 64, check_bounds=False) + 1)

    assert only(build(kernel, "13.4"), "load_view_tko")["inbounds"] == (True,)
    with pytest.raises(ct.TileUnsupportedFeatureError, match="check_bounds=False requires tileiras 13.4"):
        build(kernel, "13.3")


def worker_warps(function):
    return [hints["num_worker_warps_per_cta"] for hints in function.hints.values() if len(hints) > 1]


@pytest.mark.parametrize("version", ["13.1", "13.2"])
def test_worker_warps_are_dropped_below_13_3(version):
    with pytest.warns(UserWarning, match=f"num_worker_warps is ignored.*13.3.*{version}") as caught:
        function = build(applying(ct.exp, num_worker_warps=8, occupancy=2), version)
    assert function.hints == {"sm_90": {"occupancy": 2}}
    assert len(caught) == 1


@pytest.mark.parametrize("version", ["13.3", "13.4", "13.5"])
@pytest.mark.parametrize("warps", [1, 2, 4, 8, 16, 32])
def test_worker_warps_from_13_3(version, warps):
    kernel = applying(ct.exp, num_worker_warps=warps, occupancy=2)
    if warps in (4, 8) or version == "13.5":
        with warnings.catch_warnings(action="error"):
            assert worker_warps(build(kernel, version)) == [warps]
    else:
        with pytest.raises(ct.TileUnsupportedFeatureError, match=f"={warps} requires tileiras 13.5"):
            build(kernel, version)


@pytest.mark.parametrize(
    ("dtype", "arch", "version", "message"),
    [
        (torch.float8_e4m3fn, "sm_80", "13.5", "float8_e4m3fn is not supported on sm_80"),
        (torch.float8_e5m2, "sm_89", "13.4", "float8_e5m2 is not supported on sm_89"),
        (torch.float8_e8m0fnu, "sm_100", "13.1", "float8_e8m0fnu requires tileiras 13.2"),
    ],
)
def test_a_dtype_needs_its_target(dtype, arch, version, message):
    with pytest.raises(ct.TileUnsupportedFeatureError, match=message):
        build(applying(lambda t: t), version, dtype, arch)
    assert only(build(applying(lambda t: t), "13.5", dtype, "sm_100"), "store_view_tko")


@pytest.mark.toolchain
@pytest.mark.parametrize("version", list(map(str, Version)))
def test_every_version_exports_a_cubin(version):
    @ct.kernel(occupancy=2)
    def kernel(x):
        t = ct.load(x, 0, 4, latency=3, allow_tma=False)
        for i in range(x.shape[0]):
            ct.store(x, i, t**i)

    signature = tw.compile(kernel, (torch.zeros(64),)).signature
    file = io.BytesIO()
    ct.compilation.export_kernel(
        kernel, [signature], file, gpu_code="sm_90", output_format="cubin", bytecode_version=version
    )
    assert file.getvalue().startswith(b"\x7fELF")
