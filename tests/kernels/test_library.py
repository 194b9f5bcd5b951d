"""Every kernel of the library against its reference in float64, on the interpreter and on the GPU."""

import math

import pytest
import torch

import tileworkbench as tw
from tileworkbench import kernels, runtime
from tileworkbench.kernels import _fitting, reference

CASES = [
    ("add", [(3, 1001)] * 2),
    ("transpose", [(70, 130)]),
    ("swiglu", [(3, 1001)] * 2),
    ("rope", [(2, 5, 18, 24), (5, 12), (5, 12)]),
    ("softmax", [(2, 19, 100)]),
    ("softmax", [(2, 4096)]),
    ("softmax", [(2, 33001)]),
    ("cumsum", [(3, 2500)]),
    ("rms_norm", [(19, 100), (100,)]),
    ("rms_norm", [(2, 33001), (33001,)]),
    ("layer_norm", [(19, 100), (100,), (100,)]),
    ("layer_norm", [(2, 33001), (33001,), (33001,)]),
    ("matmul", [(70, 90), (90, 130)]),
    ("persistent_matmul", [(2200, 24), (24, 264)]),
    ("batched_matmul", [(3, 70, 40), (3, 40, 72)]),
    ("causal_attention", [(2, 4, 150, 24), (2, 2, 150, 24), (2, 2, 150, 24)]),
    ("decode_attention", [(2, 6, 24), (2, 2, 150, 24), (2, 2, 150, 24)]),
]
IDS = [f"{name}-{'x'.join(map(str, shapes[0]))}" for name, shapes in CASES]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    torch.manual_seed(0)
    return request.param


def assert_matches(name, *inputs):
    actual = getattr(kernels, name)(*inputs)
    expected = getattr(reference, name)(
        *(x.cpu().double() if x.is_floating_point() else x.cpu() for x in inputs)
    )
    tensor_cores = "matmul" in name or "attention" in name
    precision = 2e-2 if actual.dtype == torch.bfloat16 else 3e-3 if tensor_cores else 2e-5
    typical = float(expected.square().mean().sqrt())
    torch.testing.assert_close(actual.cpu().double(), expected, rtol=precision, atol=2 * precision * typical)


def test_every_kernel_has_a_case():
    assert {name for name, _ in CASES} | {"cross_entropy", "reference"} == set(kernels.__all__)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("name", "shapes"), CASES, ids=IDS)
def test_ragged_sizes(name, shapes, dtype, device):
    assert_matches(name, *(torch.randn(shape, device=device).to(dtype) for shape in shapes))


@pytest.mark.parametrize(("name", "shapes"), CASES, ids=IDS)
def test_the_debugger_finds_nothing(name, shapes):
    reports = []
    with runtime.observe(lambda launch: reports.append(tw.debug(launch.kernel, launch.grid, launch.args))):
        getattr(kernels, name)(*(torch.randn(shape).half() for shape in shapes))
    assert reports
    assert [finding for report in reports for finding in report.findings] == []


@pytest.mark.parametrize("classes", [1, 100, 9001])
def test_cross_entropy_ignores_negative_labels(classes, device):
    labels = torch.tensor([0, classes - 1, -100, classes // 2], device=device)
    assert_matches("cross_entropy", 5 * torch.randn(4, classes, device=device), labels)


def test_long_softmax_of_a_row_that_starts_masked(device):
    x = torch.randn(2, 40000, device=device)
    x[0, :9000] = -math.inf
    assert_matches("softmax", x)


def test_long_layer_norm_far_from_zero(device):
    x, ones = 1000 + torch.randn(2, 40000, device=device), torch.ones(40000, device=device)
    expected = reference.layer_norm(x.double(), ones.double(), ones.double())
    torch.testing.assert_close(kernels.layer_norm(x, ones, ones).double(), expected, atol=1e-3, rtol=0)


def test_strided_inputs(device):
    x = torch.randn(40, 90, device=device).bfloat16()
    assert_matches("softmax", x[1::2, 3::2])
    assert_matches("add", x.T, x.T)
    assert_matches("matmul", x.T, x[:, 1:])


def test_empty_inputs():
    assert kernels.softmax(torch.empty(0, 8)).shape == (0, 8)
    assert kernels.add(torch.empty(0), torch.empty(0)).shape == (0,)
    assert torch.equal(kernels.matmul(torch.empty(2, 0), torch.empty(0, 3)), torch.zeros(2, 3))


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("add", [(3,), (4,)]),
        ("matmul", [(2, 3), (4, 5)]),
        ("rms_norm", [(2, 3), (4,)]),
        ("rope", [(1, 2, 3, 8), (2, 8), (2, 8)]),
        ("causal_attention", [(1, 3, 8, 16), (1, 2, 8, 16), (1, 2, 8, 16)]),
    ],
)
def test_shapes_that_do_not_fit_are_named(name, shapes):
    with pytest.raises(ValueError, match=f"{name} needs") as error:
        getattr(kernels, name)(*map(torch.zeros, shapes))
    assert str(shapes[1]) in str(error.value)


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("arch", "name", "shapes"),
    [
        ("sm_80", "matmul", [(4096, 4096)] * 2),
        ("sm_89", "transpose", [(8191, 8193)]),
        ("sm_120", "causal_attention", [(4, 16, 4096, 64)] * 3),
    ],
)
def test_default_tiles_do_not_spill_on_other_targets(arch, name, shapes, monkeypatch):
    launched = []
    monkeypatch.setattr(
        "tileworkbench.tile.launch", lambda _, grid, *rest: launched.append(tw.compile(*rest))
    )
    with runtime.compile_options(arch=arch):
        getattr(kernels, name)(*(torch.empty(shape, dtype=torch.bfloat16, device="meta") for shape in shapes))
    assert [(each.arch, each.resources.spill_bytes) for each in launched] == [(arch, 0)]


@pytest.mark.parametrize(
    ("name", "shapes"), [CASES[i] for i in (1, 5, 11, 12, 15, 16)], ids=lambda value: str(value)[:16]
)
def test_the_smallest_default_tiles_are_right_too(name, shapes, monkeypatch):
    monkeypatch.setattr(_fitting, "_chosen", {})
    monkeypatch.setattr(_fitting, "_least_spilling", lambda choices: (len(choices) - 1, True))
    with runtime.compile_options(arch="sm_80"):
        assert_matches(name, *map(torch.randn, shapes))
    assert _fitting._chosen
